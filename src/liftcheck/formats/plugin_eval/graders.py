"""A case's graders, inline and in `graders/*.md`, as checks."""

import re
from collections.abc import Callable
from pathlib import Path

from liftcheck.checks import CallOrder, CallPattern, Calls, FileExists, Judged, Matches
from liftcheck.checks.calls import calls_the_subject
from liftcheck.diagnostics import Place, did_you_mean, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_markdown
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.values import Fields, Log, Value, every
from liftcheck.model.checks import Check, Focus, Rule
from liftcheck.model.subject import Mock
from liftcheck.system import patterns

_DAMAGED = re.compile(r"\A\s*+\Z|^type:", re.MULTILINE)
_COMMON = ("type", "name", "weight", "arm")

_TARGETS = {
    "last_message": Focus("reply"),
    "trace": Focus("trace"),
    "files": Focus("files"),
    "mock_calls": Focus("mock_calls"),
}
_COUNT = re.compile(r"count:([0-9]{1,9})")


def read_checks(
    inline: list[Value] | None, files: CaseFiles, mocks: tuple[Mock, ...] | None
) -> tuple[Check, ...]:
    """Reads a case's graders as checks. `mocks` is None where they could not be read."""
    graders = [Fields(value) for value in inline or ()]
    graders += _grader_files(files.folder / "graders", bool(inline), files.log)
    checks: dict[str, Check] = {}
    for grader in graders:
        check = files.log.attempt(_check, grader, files, mocks)
        if check and checks.setdefault(check.name, check) is not check:
            message = f"the case already has a grader called {quoted(check.name)}"
            grader["type"].error("duplicate-id", message, "rename one of them")
    return tuple(checks.values())


def _grader_files(folder: Path, has_inline: bool, log: Log) -> list[Fields]:
    """Reads each file's keys. Its name and its body stand for those that it lacks."""
    graders = []
    # Each with its cause, its remedy, and whether it may be only a note.
    skipped: list[tuple[Place, str, str, bool]] = []
    for name, is_folder in locate.entries(folder).items():
        if name.startswith(".") or name.lower() == "readme.md":
            continue
        if is_folder or not name.endswith(".md"):
            cause = "only graders/*.md are read"
            skipped.append((Place(shown(folder / name)), cause, "rename it", True))
        elif (page := read_markdown(folder / name, log)) and page.front:
            fields = Fields(Value(page.front, "", log))
            fields.setdefault("name", Value(Node.of_text(name[:-3], page.front.place), "name", log))
            if page.words.text:
                key = "pattern" if fields["type"].node.text == "regex" else "criteria"
                fields.setdefault(key, Value(page.words, key, log))
            graders.append(fields)
        elif page:
            cause = "it has no frontmatter and so no type"
            hint = "start it with `type: llm` between two lines of ---, if it is a rubric"
            skipped.append((page.body_place, cause, hint, not _DAMAGED.search(page.body)))
    for place, cause, hint, may_be_note in skipped:
        report = log.warn if may_be_note and (graders or has_inline) else log.error
        report(place, "not-run", f"the grader never runs: {cause}", hint)
    return graders


def _check(fields: Fields, files: CaseFiles, mocks: tuple[Mock, ...] | None) -> Check:
    typed = fields["type"]
    if (kind := typed.node.text or "") not in _TYPES:
        hint = f'set "type" to one of {", ".join(_TYPES)}'
        if not typed:
            raise typed.error("missing-key", "the grader has no type", hint)
        message = f"unknown grader type {typed.node.describe()}"
        raise typed.error("bad-value", message, did_you_mean(kind, _TYPES) or hint)
    keys, build = _TYPES[kind]
    fields.require_only((*_COMMON, *keys), f"a grader of type {kind}")
    if "name" not in fields:
        typed.error("missing-key", "an inline grader has no name", "add `name:`")
    name, weight = fields.text("name") or kind, fields["weight"].read(Value.positive) or 1.0
    rule = build(fields, files)
    return Check(name, rule, typed.place, weight, _needs_subject(fields, rule, mocks))


def _needs_subject(fields: Fields, rule: Rule, mocks: tuple[Mock, ...] | None) -> bool:
    arm: str | None = fields["arm"].read(Value.choice, ("with-only", "both"))
    on_subject = calls_the_subject(rule)
    on_mocks = isinstance(rule, Matches | Judged) and rule.focus == Focus("mock_calls")
    if on_mocks and mocks == ():
        message = "the grader can never pass: it looks at mock calls, and the case has no mocks"
        fields["type"].error("never-passes", message, "add mocks/<server>/<tool>.md")
    if arm == "both" and on_subject and not (isinstance(rule, Calls) and rule.min == 0):
        message = "`arm: both` is ignored, since the baseline has no such skill or tool to call"
        hint = "remove `arm`, as this grader never counts in the lift"
        fields["arm"].warn("free-lift", message, hint)
        return True
    if arm:
        return arm == "with-only"
    return on_subject or (on_mocks and all(mock.plugin for mock in mocks or ()))


def _needed(value: Value, hint: str) -> str:
    if not value or not value.text():
        raise value.error("missing-key", f'the grader has no "{value.key}"', hint)
    return value.text()


def _focus(value: Value) -> Focus:
    if (name := (value.node.text or "") if value else "last_message") in _TARGETS:
        return _TARGETS[name]
    if value.at("source").node.text == "file" and (path := value.at("path").node.text):
        Fields(value).require_only(("source", "path"), f'"{value.key}"')
        return Focus("file", path.removeprefix("./"))
    raise value.wrong(f"one of {', '.join(_TARGETS)}", "for a file, write {source: file, path: P}")


def _javascript(pattern: Value, flags: str = "") -> str:
    if why := patterns.problem(text := pattern.text(), "javascript", flags):
        inline_flags = re.match(r"\(\?([a-z]+)\)", text)
        hint = f"use `flags: {inline_flags[1]}`" if inline_flags else "fix it or its flags"
        pattern.error("bad-regex", f"{quoted(text)} is not a JavaScript regex: {why}", hint)
    return text


def _regex(fields: Fields, files: CaseFiles) -> Rule:
    if fields["pattern"] and fields["pattern"].node.text is None:
        raise fields["pattern"].wrong("text", "put it in single quotes")
    _needed(fields["pattern"], "add `pattern:`, or a body")
    flags = fields.text("flags") or ""
    sticky, flags = "y" in flags, flags.replace("y", "")
    text = _javascript(fields["pattern"], flags)
    least, most = fields["match"].read(_span) or (1, None)
    pattern = rf"(?<![\s\S])(?:{text})" if sticky else text
    return Matches(pattern, "javascript", flags, least, most, _focus(fields["target"]))


def _span(match: Value) -> tuple[int, int | None]:
    if count := _COUNT.fullmatch(match.text()):
        return int(count[1]), int(count[1])
    if match.text() not in ("contains", "not_contains"):
        raise match.wrong("contains, not_contains or count:N", "write `count:2` with no space")
    return (1, None) if match.text() == "contains" else (0, 0)


def _call(fields: Fields) -> CallPattern:
    input_match = fields["input_match"].read(_javascript) or None
    tool = _needed(fields["tool"], "name the tool, as in `tool: Read`")
    return CallPattern(tool, input_match=input_match, exact_name=True)


def _tool_used(fields: Fields, files: CaseFiles) -> Rule:
    call, most = _call(fields), fields["max"].read(Value.count)
    least = fields["min"].count() if "min" in fields else 1
    if most is not None and least > most:
        default = "" if "min" in fields else " by default"
        message = f"the grader can never pass: min is {least}{default}, above max {most}"
        hint = "add `min: 0`" if default else "lower min, or raise max"
        fields["max"].error("never-passes", message, hint)
    elif least and re.search(r"[*|(, ]", call.tool):
        message = f"the grader can never pass: no tool is called {quoted(call.tool)}"
        hint = "give one exact name, and match its arguments with input_match"
        fields["tool"].error("never-passes", message, hint)
    return Calls(call, least, most)


def _tool_order(fields: Fields, files: CaseFiles) -> Rule:
    before, after = every([fields["before"], fields["after"]], _step)
    if before.tool == after.tool and after.input_match in (None, before.input_match):
        message = 'the grader can never pass: every call that fits "before" also fits "after"'
        fields["after"].error("never-passes", message, "tell them apart with input_match")
    return CallOrder((before, after), first_calls=True)


def _step(value: Value) -> CallPattern:
    if value.node.mapping is None:
        tool = _needed(value, "name a tool, or write {tool: T, input_match: R}")
        return CallPattern(tool, exact_name=True)
    Fields(value).require_only(("tool", "input_match"), f'"{value.key}"')
    return _call(Fields(value))


def _file_exists(fields: Fields, files: CaseFiles) -> Rule:
    path = fields["path"]
    glob = _needed(path, "add a path or a glob, as in `path: docs/*.md`")
    exists = fields["exists"].read(Value.flag) is not False
    if re.search(r"^\.{0,2}/|/$|\{.*,.*\}", glob):
        report, ending = (path.error, "pass") if exists else (path.warn, "fail")
        hint = "write a file's path from the trial's folder, with no ./ and only *, ** and ?"
        report("never-passes", f"the grader can never {ending}: no file fits {quoted(glob)}", hint)
    elif "exists" not in fields:
        message = 'the grader has no "exists" to say whether the file is wanted or forbidden'
        hint = "add `exists: true` or `exists: false`"
        # The other runner takes it for true, and so does a run.
        files.check_only.append(path.place.error("missing-key", message, hint))
    return FileExists(glob, exists, created_only=True)


def _criteria(value: Value) -> str:
    if not value or not value.text().strip():
        message, hint = 'the grader has no "criteria"', "write the rubric below the frontmatter"
        raise value.error("no-check", message, hint)
    return value.text()


def _llm(fields: Fields, files: CaseFiles) -> Rule:
    return Judged(_criteria(fields["criteria"]), _focus(fields["focus"]))


def _baseline(fields: Fields, files: CaseFiles) -> Rule:
    criteria, named = _criteria(fields["criteria"]), fields["baseline_file"]
    _needed(named, "name a .jsonl transcript in the case's folder")
    return Judged(criteria, compared_with=files.transcript(named))


_TYPES: dict[str, tuple[tuple[str, ...], Callable[[Fields, CaseFiles], Rule]]] = {
    "regex": (("pattern", "flags", "match", "target"), _regex),
    "tool_used": (("tool", "input_match", "min", "max"), _tool_used),
    "tool_order": (("before", "after"), _tool_order),
    "file_exists": (("path", "exists"), _file_exists),
    "llm": (("criteria", "focus"), _llm),
    "baseline": (("baseline_file", "criteria"), _baseline),
}
