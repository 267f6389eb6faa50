"""One case folder, as a Case: its `case.yaml` and its `prompt.md` merged."""

import os
import re
from pathlib import Path

from msgspec import Struct, structs

from liftcheck.diagnostics import Place, Problem, closest, shown
from liftcheck.formats import locate
from liftcheck.formats.claude_session import read_session
from liftcheck.formats.documents import read_data, read_markdown
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.plugin_eval.folders import CASE_FILES, require_inside
from liftcheck.formats.plugin_eval.graders import read_checks
from liftcheck.formats.plugin_eval.mocks import Mocks
from liftcheck.formats.values import Fields, Value, has_errors
from liftcheck.model.suite import Case, CaseInput
from liftcheck.model.transcript import Message

_DEFAULT_TURNS = 10

_TOP = ("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome")
_RUN = (
    "model",
    "max_turns",
    "timeout_seconds",
    "allowed_tools",
    "disallowed_tools",
    "append_system_prompt",
    "env",
    "artifact_publish",
    "growthbook_overrides",
)
_SECTIONS = {
    "": (*_TOP, "graders", "execution", "context"),
    "execution": ("prompt", *_RUN),
    "context": ("scaffold_script", "history_file", "add_dirs"),
}
_HOMES = {key: section for section, keys in _SECTIONS.items() for key in keys}


class CaseFolder(Struct):
    """What is known of a case folder. `case` is None where it has an error."""

    folder: Path
    subject: Path | None
    check_only: list[Problem]
    case: Case | None = None
    # The rest is None where the case's settings could not be read.
    id: tuple[str, Place] | None = None
    tags: tuple[tuple[str, ...], Place] | None = None


def read_case(
    files: CaseFiles, subject: Path | None, mocks: Mocks, top: Path, problems: list[Problem]
) -> CaseFolder:
    entry, before = CaseFolder(files.folder, subject, files.check_only), len(problems)
    if not any(name in files.names for name in CASE_FILES):
        problems.append(_no_case_file(files))
        return entry
    own = [files.folder / name for name in (*CASE_FILES, "graders") if name in files.names]
    graders = files.folder / "graders"
    if not require_inside([*own, *(graders / n for n in locate.entries(graders))], top, problems):
        return entry
    fields = _read_settings(files.folder, files.names, problems)
    if fields is not None:
        entry.subject = _named_plugin(fields, files.folder, top) or subject
    mocked = mocks.for_case(files.folder, entry.subject)
    ahead = len(problems)
    inline = fields.read("graders", Value.items) if fields else None
    checks = read_checks([item.node for item in inline or ()], files, mocked, problems)
    if fields is None:
        return entry
    if not checks and not has_errors(problems[ahead:]):
        problems.append(_no_grader(files, fields.node.place))
    case_id = (fields.text("name") or "").strip() or files.folder.name
    entry.id = case_id, fields.place("name")
    ahead, tags = len(problems), fields.texts("tags")
    entry.tags = (tags, fields.place("tags")) if len(problems) == ahead else None
    _check_version(fields)
    for key in filter(fields.__contains__, ("artifact_publish", "growthbook_overrides")):
        message = f'"{key}" is ignored, since only `claude plugin eval` can apply it'
        fields.warn(key, "unknown-key", message, "remove it if the case can do without")
    fields.read("runs", Value.count, 1, 50)
    timeout = fields.read("timeout_seconds", Value.count, 1, 3600)
    agent_input = _agent_input(fields, files, case_id)
    _report_nested(files, problems)
    if mocked is not None and not has_errors(problems[before:]):
        agent_input = structs.replace(agent_input, mocks=mocked)
        entry.case = Case(
            case_id, fields.node.place, agent_input, checks, tags=tags, timeout=timeout
        )
    return entry


def _agent_input(fields: Fields, files: CaseFiles, case_id: str) -> CaseInput:
    prompt, problems = fields.text("prompt"), fields.problems
    if "prompt" not in fields or (prompt is not None and not prompt.strip()):
        hint = "write it below the frontmatter of prompt.md, or as execution.prompt in case.yaml"
        fields.error("prompt", "no-prompt", f"case {quoted(case_id)} has no prompt", hint)
    session = None
    history: tuple[Message, ...] = ()
    if typed := fields.text("history_file"):
        session = files.text(typed, fields.place("history_file"), problems)
        if session is not None:
            history = read_session(session, shown(files.folder / typed), problems)
    return CaseInput(
        prompt or "",
        scaffold=files.scaffold(fields),
        added_files=files.added(fields),
        history=history,
        session=session,
        allowed_tools=fields.texts("allowed_tools"),
        disallowed_tools=fields.texts("disallowed_tools"),
        system_suffix=fields.text("append_system_prompt"),
        env=_read_env(fields),
        model=fields.text("model"),
        max_turns=fields.read("max_turns", Value.count, 1, 200) or _DEFAULT_TURNS,
    )


def _named_plugin(fields: Fields, folder: Path, top: Path) -> Path | None:
    plugins = []
    for node in fields.words("plugins"):
        path = Path(os.path.normpath(folder / (node.text or "")))
        if not locate.exists(path, "."):
            code, why = "missing-file", "does not exist"
        elif not path.resolve().is_relative_to(top.resolve()):
            code, why = "fixture-outside", "lies outside the repository"
        else:
            plugins.append(path)
            continue
        message = f"the plugin folder {node.describe()} {why}"
        hint = "fix the path, which starts from the case's folder"
        fields.problems.append(node.place.error(code, message, hint))
    # A case is often about one plugin and lists others that it works with, in any order.
    plugins.sort(key=lambda plugin: plugin not in folder.parents)
    if len(set(plugins)) > 1:
        message = f"the case lists several plugins, but only {quoted(plugins[0].name)} is loaded"
        fields.warn("plugins", "two-subjects", message, "list one plugin")
    return plugins[0] if plugins else None


def _no_case_file(files: CaseFiles) -> Problem:
    near = ("prompt.md", "prompt.txt", "prompts.md", "case.yaml", "case.yml", "cases.yaml")
    misnamed = next((name for name in files.names if name.lower() in near), None)
    message = "the case never runs: its folder has graders, but no prompt.md or case.yaml"
    if misnamed is None:
        return Place(shown(files.folder)).error("no-prompt", message, "add a prompt.md")
    hint = f"rename this file to {CASE_FILES[misnamed.lower().startswith('case')]}"
    return Place(shown(files.folder / misnamed)).error("no-prompt", message, hint)


def _no_grader(files: CaseFiles, place: Place) -> Problem:
    hint = "add graders/<name>.md, with a `type` in its frontmatter"
    if "rubric.md" in files.names:
        hint = "move rubric.md to graders/, and start it with `type: llm` between two lines of ---"
    return place.error("no-check", f"case {quoted(files.folder.name)} has no grader", hint)


def _report_nested(files: CaseFiles, problems: list[Problem]) -> None:
    for name, is_folder in files.names.items():
        inner = files.folder / name
        if is_folder and name != "graders" and locate.exists(inner, "graders"):
            message = "the case never runs: its folder lies inside another case"
            problems.append(Place(shown(inner)).warning("not-run", message, "move it out"))


def _read_settings(folder: Path, names: dict[str, bool], problems: list[Problem]) -> Fields | None:
    """Merges case.yaml and prompt.md. Returns None if one is unreadable or has a key astray.

    Each value keeps its own file and line. The mapping's are those of the case's main file.
    """
    own_problems: list[Problem] = []
    values: dict[str, Node] = {}
    if "case.yaml" in names:
        values |= _from_yaml(folder / "case.yaml", own_problems)
    if "prompt.md" in names:
        values |= _from_markdown(folder / "prompt.md", own_problems)
    problems += own_problems
    if has_errors(own_problems):
        return None
    main = "prompt.md" if "prompt.md" in names else "case.yaml"
    lines = {key: node.line for key, node in values.items()}
    return Fields(Node(values, shown(folder / main), 1, None, lines), problems)


def _from_yaml(path: Path, problems: list[Problem]) -> dict[str, Node]:
    document = read_data(path, problems)
    if document is None or document.value is None:
        return {}
    if document.mapping is None:
        message = f"the file holds {document.describe()}, not keys"
        problems.append(document.place.error("bad-value", message, "write lines of `key: value`"))
        return {}
    top = Fields(document, problems)
    values: dict[str, Node] = {}
    meant: set[str] = set()
    for section, known in _SECTIONS.items():
        fields = top.section(section) if section else top
        for key in fields.typed_keys:
            if key not in known:
                meant.add(_report_stray(fields, key))
            elif node := fields.node.get(key):
                values[key] = node
    for key, example in (("schema_version", '"1.1"'), ("name", path.parent.name)):
        if key not in values and key not in meant:
            message, hint = f'case.yaml has no "{key}"', f"add `{key}: {example}`"
            problems.append(Place(document.file).error("missing-key", message, hint))
    return values


def _from_markdown(path: Path, problems: list[Problem]) -> dict[str, Node]:
    markdown = read_markdown(path, problems)
    if markdown is None:
        return {}
    values: dict[str, Node] = {}
    if markdown.front:
        fields = Fields(markdown.front, problems)
        for key in fields.typed_keys:
            if key in _TOP or key in _RUN:
                values |= {key: node} if (node := fields.node.get(key)) else {}
            else:
                _report_stray(fields, key, in_frontmatter=True)
    if prompt := markdown.body.strip():
        values["prompt"] = Node(prompt, markdown.body_place.file, markdown.body_place.line, prompt)
    return values


def _report_stray(fields: Fields, key: str, in_frontmatter: bool = False) -> str:
    """Returns the key that was meant."""
    if key in _HOMES:
        home = f'under "{_HOMES[key]}:" in' if _HOMES[key] else "at the top of"
        effect = "is not allowed in prompt.md" if in_frontmatter else "is ignored in this place"
        fields.error(key, "unknown-key", f'"{key}" {effect}', f"move it {home} case.yaml")
        return key
    message = f"unknown key {quoted(key)}"
    if meant := closest(key, _HOMES):
        fields.error(key, "unknown-key", message, f'did you mean "{meant}"?')
    elif in_frontmatter:
        fields.error(key, "unknown-key", message, 'remove it, or put notes under "description"')
    else:
        fields.warn(key, "unknown-key", f"{message} is ignored", 'put notes under "description"')
    return meant or key


def _check_version(fields: Fields) -> None:
    version = fields.text("schema_version")
    if version is not None and not re.fullmatch(r"1(\.[0-9]+)*", version):
        fields.refuse("schema_version", "a version 1.x", 'write `schema_version: "1.1"`')


def _read_env(fields: Fields) -> dict[str, str]:
    env = fields.section("env")
    for name in env.typed_keys:
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name):
            message = f"a case may not set the variable {quoted(name)}"
            env.error(name, "bad-value", message, "use a name in capitals that starts with EVAL_")
    return {name: env.text(name) or "" for name in env.typed_keys}
