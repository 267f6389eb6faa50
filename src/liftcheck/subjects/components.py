"""Which of a plugin's cases are about which of its skills, agents and commands."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from liftcheck.checks import CallOrder, Calls, Triggers
from liftcheck.model.content import File
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects.flattening import is_for_people
from liftcheck.subjects.mentions import PROSE, module_name
from liftcheck.subjects.reading import MANIFESTS
from liftcheck.text import split_frontmatter

# What lies on these is loaded only when it is called for, unlike hooks and rules.
_ON_DEMAND = ("skills", "agents", "commands")
# An agent may read or run these in any session.
_ALWAYS_ON = (
    *("hooks", "rules", "output-styles", "monitors", "bin", ".mcp.json", ".lsp.json"),
    *(*MANIFESTS, "plugin.json", "GEMINI.md"),
)
# A path that code puts together, and that may end in any component.
_ANY_COMPONENT = re.compile(r"""\b(?:skills|agents|commands)(?:/[*${]|/?["'`](?!:))""")


def affected(suite: Suite, old_arm: Arm, new_arm: Arm) -> tuple[set[str], set[str]] | None:
    """Finds the components that changed, and the ids of the cases that they can bear on.

    Returns None where the change may bear on any case.
    """
    old, new = old_arm.subject, new_arm.subject
    if not (old and new and new.kind == "plugin" and old_arm.toolset == new_arm.toolset):
        return None
    before, after = ({file.path: file for file in subject.files} for subject in (old, new))
    changed = set()
    for path in before.keys() | after.keys():
        if before.get(path) != after.get(path):
            name = _component(path, new)
            is_relisted = _listing(path, before.get(path)) != _listing(path, after.get(path))
            if not name or not _is_on_demand(path, new) or is_relisted:
                return None
            changed.add(name)
    if not changed:
        return None
    components = {name for path in after if (name := _component(path, new))}
    owners = {case.id: components.intersection(_labels(case, suite)) for case in suite.cases}
    reached = set(changed)
    while callers := _callers(reached, new) - reached:
        reached |= callers
    # A hook may put a skill's page into every session.
    if any(_reads(file, reached) for file in _shared_files(new)):
        return None
    chosen = {
        case.id
        for case in suite.cases
        if not owners[case.id] or owners[case.id] & reached or _asks_for(case, reached)
    }
    # A skill with no cases of its own may be tested through any other's.
    return (changed, chosen) if changed <= set().union(*owners.values()) else None


def _is_shelved_skill(path: str, plugin: Subject) -> bool:
    """Tells whether the plugin is a bare folder of skills, and the file one of a skill's."""
    return plugin.own_names and path.partition("/")[0] in plugin.skills


def _is_on_demand(path: str, plugin: Subject) -> bool:
    return path.partition("/")[0] in _ON_DEMAND or _is_shelved_skill(path, plugin)


def _component(path: str, plugin: Subject) -> str | None:
    top, *below = path.split("/")
    if _is_shelved_skill(path, plugin):
        return top
    return None if not below else below[0] if below[1:] else PurePosixPath(below[0]).stem


def _listing(path: str, file: File | None) -> str | None:
    """Gives what the agent is told of a component before it picks one, which all cases see."""
    is_main = path.endswith("/SKILL.md") or path.startswith(("agents/", "commands/"))
    return split_frontmatter(file.text)[0] if file and is_main else None


def _labels(case: Case, suite: Suite) -> Iterator[str]:
    """Yields the case's tags, and the names of the folders that it lies in."""
    yield from (tag.rpartition(":")[2] for tag in case.tags)
    folder = Path(case.place.file).absolute().parent
    yield from folder.relative_to(suite.root).parts if suite.root in folder.parents else ()


def _reference(names: set[str]) -> re.Pattern[str]:
    """Matches a call, as in `/kit:ship` or "the ship skill", or a path into the component."""
    name = f"(?:{'|'.join(map(re.escape, names))})"
    return re.compile(
        rf"(?:[/$`@]|\w:){name}(?![\w-])|(?<![\w-]){name}[`*\"']* (?:skill|agent|command)\b"
    )


def _callers(names: set[str], plugin: Subject) -> set[str]:
    """Finds the skills, agents and commands that call any of these, or read their files."""
    reference = _reference(names)
    return {
        name
        for file in plugin.files
        if _is_on_demand(file.path, plugin) and not file.is_binary and reference.search(file.text)
        if (name := _component(file.path, plugin))
    }


def _reads(file: File, names: set[str]) -> bool:
    """Tells whether a file may put one of these components before the agent."""
    text = _without_lists(file)
    if file.path.endswith(PROSE) and not file.path.startswith("hooks/"):
        # A rule that only routes work to a skill has cases of its own for that.
        return any(f"{shelf}/{name}" in text for shelf in _ON_DEMAND for name in names)
    return bool(_reference(names).search(text) or _ANY_COMPONENT.search(text))


def _shared_files(plugin: Subject) -> Iterator[File]:
    """Yields the files that are no component's, and are always on or named by a file in use."""
    unused: list[File] = []
    in_use: list[File] = []
    for file in plugin.files:
        is_on = file.path in _ALWAYS_ON or file.path.partition("/")[0] in _ALWAYS_ON
        if not (file.is_binary or is_for_people(file.path)):
            (in_use if is_on or _is_on_demand(file.path, plugin) else unused).append(file)
    by_name = defaultdict(list)
    for file in unused:
        for name in filter(None, (Path(file.path).name, module_name(Path(file.path)))):
            by_name[name].append(file)
    for file in in_use:
        if not _is_on_demand(file.path, plugin):
            yield file
        text = _without_lists(file)
        words = {*re.findall(r"[\w-]+", text), *re.findall(r"[\w.-]*\w", text)}
        in_use += (named for word in words for named in by_name.pop(word, ()))


def _without_lists(file: File) -> str:
    """Gives a file's text; a manifest's without the components that it only lists."""
    if file.path in (*MANIFESTS, "plugin.json"):
        with suppress(msgspec.DecodeError):
            keys = msgspec.json.decode(file.text, type=dict[str, object])
            return str(
                [keys[key] for key in ("hooks", "mcpServers", "contextFileName") if key in keys]
            )
    return file.text


def _asks_for(case: Case, names: set[str]) -> bool:
    """Tells whether a prompt of the case calls one of these components, or a check names one."""
    texts = []
    for rule in (check.rule for check in case.checks):
        if isinstance(rule, Triggers):
            texts.append(rule.skill or "")
        elif isinstance(rule, Calls | CallOrder):
            calls = (rule.call,) if isinstance(rule, Calls) else rule.calls
            texts += (f"{call.input_match} {call.arguments}" for call in calls)
    is_checked = any(name in text for name in names for text in texts)
    prompts = (case.agent_input.prompt, *case.agent_input.follow_ups)
    return is_checked or any(map(_reference(names).search, prompts))
