"""One case folder, as a Case: its `case.yaml` and its `prompt.md` merged."""

import os
import re
from pathlib import Path

from msgspec import Struct

from liftcheck.diagnostics import Place, Problem, closest, shown
from liftcheck.formats import locate
from liftcheck.formats.claude_session import read_session
from liftcheck.formats.documents import read_data, read_markdown
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.plugin_eval.folders import CASE_FILES, require_inside
from liftcheck.formats.plugin_eval.graders import read_checks
from liftcheck.formats.plugin_eval.mocks import Mocks
from liftcheck.formats.values import Fields, Log, Value, claim_id, every, has_errors
from liftcheck.model.subject import Mock
from liftcheck.model.suite import Case, CaseInput

_DEFAULT_TURNS = 10

_TOP = ("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome")
_NOT_APPLIED = ("artifact_publish", "growthbook_overrides")
_RUN = (
    *("model", "max_turns", "timeout_seconds", "allowed_tools", "disallowed_tools"),
    *("append_system_prompt", "env", *_NOT_APPLIED),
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
    # None where they could not be read.
    tags: Value | None = None


def read_case(
    files: CaseFiles, subject: Path | None, mocks: Mocks, ids: dict[str, Place]
) -> CaseFolder:
    """Reads a case, and adds its id to those that are taken."""
    folder, log, before = files.folder, files.log, len(files.log)
    entry = CaseFolder(folder, subject, files.check_only)
    if files.names.keys().isdisjoint(CASE_FILES):
        _report_no_case_file(files)
        return entry
    own = (*CASE_FILES, "graders", *(f"graders/{n}" for n in locate.entries(folder / "graders")))
    if not require_inside((folder / name for name in own), files.fixtures.top, log):
        return entry
    if (fields := log.attempt(_read_settings, files)) is None:
        # The graders may have faults of their own.
        read_checks(None, files, mocks.for_case(folder, subject))
        return entry
    entry.subject = _named_plugin(fields["plugins"], files) or subject
    mocked = mocks.for_case(folder, entry.subject)
    checks = log.attempt(lambda: read_checks(fields["graders"].read(Value.items), files, mocked))
    if checks == ():
        _report_no_grader(files, fields.whole)
    case_id = (fields.text("name") or "").strip() or folder.name
    claim_id(case_id, fields["name"].place, ids, log)
    tags = fields["tags"].read(Value.texts)
    entry.tags = None if fields["tags"] and tags is None else fields["tags"]
    _check_unused_settings(fields)
    timeout = fields["timeout_seconds"].read(Value.count, 1, 3600)
    agent_input = _agent_input(fields, files, case_id, mocked or ())
    _report_nested(files)
    if checks and mocked is not None and not has_errors(log[before:]):
        place = fields.whole.place
        entry.case = Case(case_id, place, agent_input, checks, tags=tags or (), timeout=timeout)
    return entry


def _agent_input(
    fields: Fields, files: CaseFiles, case_id: str, mocks: tuple[Mock, ...]
) -> CaseInput:
    prompt = fields.text("prompt")
    if "prompt" not in fields or (prompt is not None and not prompt.strip()):
        hint = "write it below the frontmatter of prompt.md, or as execution.prompt in case.yaml"
        fields["prompt"].error("no-prompt", f"case {quoted(case_id)} has no prompt", hint)
    typed = fields.text("history_file") or ""
    session = fields["history_file"].read(files.transcript) if typed else None
    session_file = shown(files.folder / typed)
    return CaseInput(
        prompt or "",
        scaffold=files.scaffold(fields["scaffold_script"]),
        added_files=fields["add_dirs"].read(files.added) or (),
        history=() if session is None else read_session(session, session_file, files.log),
        session=session,
        mocks=mocks,
        allowed_tools=fields["allowed_tools"].read(Value.texts) or (),
        disallowed_tools=fields["disallowed_tools"].read(Value.texts) or (),
        system_suffix=fields.text("append_system_prompt"),
        env=dict(fields["env"].read(lambda env: every(env.pairs(), _variable)) or ()),
        model=fields.text("model"),
        max_turns=fields["max_turns"].read(Value.count, 1, 200) or _DEFAULT_TURNS,
    )


def _variable(pair: Value) -> tuple[str, str]:
    if not re.fullmatch(r"EVAL_[A-Z0-9_]*", pair.key):
        message = f"a case may not set the variable {quoted(pair.key)}"
        raise pair.error("bad-value", message, "use a name in capitals that starts with EVAL_")
    return pair.key, pair.text() if pair else ""


def _named_plugin(value: Value, files: CaseFiles) -> Path | None:
    def plugin(item: Value) -> Path:
        path = Path(os.path.normpath(files.folder / item.text()))
        named = f"the plugin folder {item.node.describe()}"
        hint = "fix the path, which starts from the case's folder"
        if not locate.exists(path, "."):
            raise item.error("missing-file", f"{named} does not exist", hint)
        if not files.fixtures.may_read(path):
            raise item.error("fixture-outside", f"{named} lies outside the repository", hint)
        return path

    plugins = value.read(Value.each, plugin) or ()
    # A case is often about one plugin and lists others that it works with, in any order.
    main = min(plugins, key=lambda path: path not in files.folder.parents, default=None)
    if main and len(set(plugins)) > 1:
        message = f"the case lists several plugins, but only {quoted(main.name)} is loaded"
        value.warn("two-subjects", message, "list one plugin")
    return main


def _check_unused_settings(fields: Fields) -> None:
    """Checks the settings that only the other runner uses."""
    version = fields.text("schema_version")
    if version is not None and not re.fullmatch(r"1(\.[0-9]+)*", version):
        fields["schema_version"].wrong("a version 1.x", 'write `schema_version: "1.1"`')
    fields["runs"].read(Value.count, 1, 50)
    for key in filter(fields.__contains__, _NOT_APPLIED):
        message = f'"{key}" is ignored, since only `claude plugin eval` can apply it'
        fields[key].warn("unknown-key", message, "remove it if the case can do without")


def _report_no_case_file(files: CaseFiles) -> None:
    near = ("prompt.md", "prompt.txt", "prompts.md", "case.yaml", "case.yml", "cases.yaml")
    misnamed = next((name for name in files.names if name.lower() in near), "")
    meant = "case.yaml" if misnamed.lower().startswith("case") else "prompt.md"
    message = "the case never runs: its folder has graders, but no prompt.md or case.yaml"
    hint = f"rename this file to {meant}" if misnamed else "add a prompt.md"
    files.log.error(Place(shown(files.folder / misnamed)), "no-prompt", message, hint)


def _report_no_grader(files: CaseFiles, case: Value) -> None:
    hint = "add graders/<name>.md, with a `type` in its frontmatter"
    if "rubric.md" in files.names:
        hint = "move rubric.md to graders/, and start it with `type: llm` between two lines of ---"
    case.error("no-check", f"case {quoted(files.folder.name)} has no grader", hint)


def _report_nested(files: CaseFiles) -> None:
    for name in files.names:
        if name != "graders" and locate.exists(inner := files.folder / name, "graders"):
            message = "the case never runs: its folder lies inside another case"
            files.log.warn(Place(shown(inner)), "not-run", message, "move it out")


def _read_settings(files: CaseFiles) -> Fields:
    """Merges case.yaml and prompt.md. The whole stands at the top of the case's main file."""
    values: dict[str, Value] = {}
    for name, read in (("case.yaml", _from_yaml), ("prompt.md", _from_markdown)):
        if name in files.names:
            main = files.folder / name
            values |= {value.key: value for value in read(main, files.log) if value}
    return Fields(Value(Node({}, shown(main), 1), "", files.log), values)


def _from_yaml(path: Path, log: Log) -> list[Value]:
    document = read_data(path, log)
    if document is None or document.value is None:
        return []
    top = Value(document, "", log)
    if document.mapping is None:
        message = f"the file holds {document.describe()}, not keys"
        top.error("bad-value", message, "write lines of `key: value`")
        return []
    values: list[Value] = []
    given: set[str] = set()
    for section, known in _SECTIONS.items():
        for pair in (top.at(section) if section else top).read(Value.pairs) or ():
            if pair.key not in known:
                given.add(_report_stray(pair))
            elif pair:
                given.add(pair.key)
                values.append(pair)
    for key, example in (("schema_version", '"1.1"'), ("name", path.parent.name)):
        if key not in given:
            message, hint = f'case.yaml has no "{key}"', f"add `{key}: {example}`"
            log.error(Place(document.file), "missing-key", message, hint)
    return values


def _from_markdown(path: Path, log: Log) -> list[Value]:
    if (markdown := read_markdown(path, log)) is None:
        return []
    values = Value(markdown.front, "", log).pairs() if markdown.front else []
    for pair in values:
        if pair.key not in (*_TOP, *_RUN):
            _report_stray(pair, in_frontmatter=True)
    return [*values, Value(markdown.words, "prompt", log)]


def _report_stray(pair: Value, in_frontmatter: bool = False) -> str:
    """Reports a key that is unknown or out of place, and gives the key that was meant."""
    if (key := pair.key) in _HOMES:
        home = f'under "{_HOMES[key]}:" in' if _HOMES[key] else "at the top of"
        effect = "is not allowed in prompt.md" if in_frontmatter else "is ignored in this place"
        pair.error("unknown-key", f'"{key}" {effect}', f"move it {home} case.yaml")
        return key
    message = f"unknown key {quoted(key)}"
    if meant := closest(key, _HOMES):
        pair.error("unknown-key", message, f'did you mean "{meant}"?')
    elif in_frontmatter:
        pair.error("unknown-key", message, 'remove it, or put notes under "description"')
    else:
        pair.warn("unknown-key", f"{message} is ignored", 'put notes under "description"')
    return meant or key
