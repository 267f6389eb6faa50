"""Which of a plugin's cases are about which of its skills, agents and commands."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from liftcheck.checks import CallOrder, Calls, Triggers
from liftcheck.model.content import File
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.text import split_frontmatter

# What lies on these is loaded only when it is called for, unlike hooks and rules.
_ON_DEMAND = ("skills", "agents", "commands")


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
    hooks = (file for file in new.files if file.path.startswith("hooks/") and not file.is_binary)
    if any(_reference(reached).search(hook.text) for hook in hooks):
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


def _asks_for(case: Case, names: set[str]) -> bool:
    """Tells whether the case's prompt calls one of these components, or a check names one."""
    texts = []
    for rule in (check.rule for check in case.checks):
        if isinstance(rule, Triggers):
            texts.append(rule.skill or "")
        elif isinstance(rule, Calls | CallOrder):
            calls = (rule.call,) if isinstance(rule, Calls) else rule.calls
            texts += (f"{call.input_match} {call.arguments}" for call in calls)
    is_checked = any(name in text for name in names for text in texts)
    return is_checked or bool(_reference(names).search(case.agent_input.prompt))
