"""A case's graders, inline and in `graders/*.md`, as checks."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from liftcheck.checks import CallOrder, CallPattern, Calls, FileExists, Judged, Matches
from liftcheck.checks.calls import calls_the_subject
from liftcheck.diagnostics import Place, Problem, did_you_mean, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_markdown
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.values import Fields, Value, has_errors
from liftcheck.model.checks import Check, Focus, Rule
from liftcheck.model.subject import Mock
from liftcheck.system import patterns

_DAMAGED = re.compile(r"\A\s*+\Z|^type:", re.MULTILINE)
_COMMON = ("type", "name", "weight", "arm")

_FOCUSES = {
    "last_message": Focus("reply"),
    "trace": Focus("trace"),
    "files": Focus("files"),
    "mock_calls": Focus("mock_calls"),
}
_COUNT = re.compile(r"count:([0-9]{1,9})")


class _Grader(Struct, frozen=True):
    """A grader's keys, and the text below them. An inline one has no `name`."""

    fields: Fields
    name: str | None = None
    body: Node | None = None


def read_checks(
    inline: list[Node], files: CaseFiles, mocks: tuple[Mock, ...] | None, problems: list[Problem]
) -> tuple[Check, ...]:
    """Reads a case's graders as checks. `mocks` is None where they could not be read."""
    graders = [_Grader(Fields(node, problems)) for node in inline]
    graders += _grader_files(files.folder / "graders", bool(inline), problems)
    checks: dict[str, Check] = {}
    for grader in graders:
        before = len(problems)
        check = _check(grader, files, mocks)
        if check is None or has_errors(problems[before:]):
            continue
        if checks.setdefault(check.name, check) is not check:
            message = f"the case already has a grader called {quoted(check.name)}"
            problems.append(check.place.error("duplicate-id", message, "rename one of them"))
    return tuple(checks.values())


def _grader_files(folder: Path, has_inline: bool, problems: list[Problem]) -> list[_Grader]:
    graders = []
    skipped: list[tuple[Place, str, str]] = []
    damaged: set[Place] = set()
    for name, is_folder in locate.entries(folder).items():
        if name.startswith(".") or name.lower() == "readme.md":
            continue
        if is_folder or not name.endswith(".md"):
            skipped.append((Place(shown(folder / name)), "only graders/*.md are read", "rename it"))
        elif markdown := read_markdown(folder / name, problems):
            if markdown.front is None:
                hint = "start it with `type: llm` between two lines of ---, if it is a rubric"
                skipped.append((markdown.body_place, "it has no frontmatter and so no type", hint))
                if _DAMAGED.search(markdown.body):
                    damaged.add(markdown.body_place)
                continue
            text, place = markdown.body.strip(), markdown.body_place
            body = Node(text, place.file, place.line, text) if text else None
            graders.append(_Grader(Fields(markdown.front, problems), name[:-3], body))
    for place, why, hint in skipped:
        # Beside graders that work, it may be only a note.
        report = place.warning if (graders or has_inline) and place not in damaged else place.error
        problems.append(report("not-run", f"the grader never runs: {why}", hint))
    return graders


def _check(grader: _Grader, files: CaseFiles, mocks: tuple[Mock, ...] | None) -> Check | None:
    fields = grader.fields
    kind = _kind(fields)
    if kind is None:
        return None
    keys, build = _TYPES[kind]
    if not fields.only((*_COMMON, *keys), f"a grader of type {kind}"):
        return None
    if grader.name is None and "name" not in fields:
        fields.error("type", "missing-key", "an inline grader has no name", "add `name:`")
    rule, weight = build(grader, files), fields.read("weight", Value.positive) or 1.0
    if rule is None:
        return None
    name = fields.text("name") or grader.name or kind
    return Check(name, rule, fields.place("type"), weight, _needs_subject(fields, rule, mocks))


def _kind(fields: Fields) -> str | None:
    node = fields.node.get("type")
    if node and node.text in _TYPES:
        return node.text
    guess = did_you_mean(node.text or "", _TYPES) if node else None
    hint = guess or f'set "type" to one of {", ".join(_TYPES)}'
    message = f"unknown grader type {node.describe()}" if node else "the grader has no type"
    fields.error("type", "bad-value" if node else "missing-key", message, hint)
    return None


def _needs_subject(fields: Fields, rule: Rule, mocks: tuple[Mock, ...] | None) -> bool:
    arm: str | None = fields.read("arm", Value.choice, ("with-only", "both"))
    on_subject = calls_the_subject(rule)
    on_mocks = isinstance(rule, Matches | Judged) and rule.focus == Focus("mock_calls")
    if on_mocks and mocks == ():
        message = "the grader can never pass: it looks at mock calls, and the case has no mocks"
        fields.error("type", "never-passes", message, "add mocks/<server>/<tool>.md")
    if arm == "both" and on_subject and not (isinstance(rule, Calls) and rule.min == 0):
        message = "`arm: both` is ignored, since the baseline has no such skill or tool to call"
        hint = "remove `arm`, as this grader never counts in the lift"
        fields.warn("arm", "free-lift", message, hint)
        return True
    if arm:
        return arm == "with-only"
    return on_subject or (on_mocks and all(mock.plugin for mock in mocks or ()))


def _required(fields: Fields, key: str, hint: str) -> str | None:
    text = fields.text(key)
    if key not in fields or text == "":
        fields.error(key, "missing-key", f'the grader has no "{key}"', hint)
    return text or None


def _key_or_body(grader: _Grader, key: str, code: str, hint: str) -> Node | None:
    node = grader.fields.node.get(key) or grader.body
    # Unlike a rubric, a pattern may be all white space.
    if node and node.text and (key == "pattern" or node.text.strip()):
        return node
    if node and node.text is None:
        grader.fields.refuse(key, "text", "put it in single quotes")
    else:
        grader.fields.error(key, code, f'the grader has no "{key}"', hint)
    return None


def _focus(fields: Fields, key: str) -> Focus:
    node = fields.node.get(key)
    if node is None or node.text in _FOCUSES:
        return _FOCUSES[(node and node.text) or "last_message"]
    source, path = node.get("source"), node.get("path")
    if source and source.text == "file" and path and path.text:
        fields.section(key).only(("source", "path"), f'"{key}"')
        return Focus("file", path.text.removeprefix("./"))
    fields.refuse(key, f"one of {', '.join(_FOCUSES)}", "for a file, write {source: file, path: P}")
    return Focus()


def _require_regex(pattern: Node, flags: str, problems: list[Problem]) -> bool:
    text = pattern.text or ""
    why = patterns.problem(text, "javascript", flags)
    if why:
        inline_flags = re.match(r"\(\?([a-z]+)\)", text)
        hint = f"use `flags: {inline_flags[1]}`" if inline_flags else "fix it or its flags"
        message = f"{quoted(text)} is not a JavaScript regex: {why}"
        problems.append(pattern.place.error("bad-regex", message, hint))
    return not why


def _regex(grader: _Grader, files: CaseFiles) -> Rule | None:
    fields = grader.fields
    pattern = _key_or_body(grader, "pattern", "missing-key", "add `pattern:`, or a body")
    if pattern is None:
        return None
    flags, text = fields.text("flags") or "", pattern.text or ""
    sticky, flags = "y" in flags, flags.replace("y", "")
    span, focus = _span(fields), _focus(fields, "target")
    if not _require_regex(pattern, flags, fields.problems):
        return None
    if sticky:
        text = rf"(?<![\s\S])(?:{text})"
    return Matches(text, "javascript", flags, *span, focus)


def _span(fields: Fields) -> tuple[int, int | None]:
    match = fields.text("match")
    if match == "not_contains":
        return 0, 0
    if count := _COUNT.fullmatch(match or ""):
        return int(count[1]), int(count[1])
    if match not in (None, "contains"):
        fields.refuse("match", "contains, not_contains or count:N", "write `count:2` with no space")
    return 1, None


def _call(fields: Fields) -> CallPattern | None:
    tool = _required(fields, "tool", "name the tool, as in `tool: Read`")
    input_match = fields.text("input_match")
    node = fields.node.get("input_match")
    if tool is None or (node and input_match and not _require_regex(node, "", fields.problems)):
        return None
    return CallPattern(tool, input_match=input_match or None, exact_name=True)


def _tool_used(grader: _Grader, files: CaseFiles) -> Rule | None:
    fields, before = grader.fields, len(grader.fields.problems)
    call = _call(fields)
    least, most = fields.read("min", Value.count), fields.read("max", Value.count)
    if call is None or len(fields.problems) > before:
        return None
    rule = Calls(call, 1 if least is None else least, most)
    if most is not None and rule.min > most:
        default = " by default" * (least is None)
        message = f"the grader can never pass: min is {rule.min}{default}, above max {most}"
        hint = "add `min: 0`" if least is None else "lower min, or raise max"
        fields.error("max", "never-passes", message, hint)
    elif rule.min and re.search(r"[*|(, ]", call.tool):
        message = f"the grader can never pass: no tool is called {quoted(call.tool)}"
        hint = "give one exact name, and match its arguments with input_match"
        fields.error("tool", "never-passes", message, hint)
    return rule


def _tool_order(grader: _Grader, files: CaseFiles) -> Rule | None:
    fields = grader.fields
    before, after = _step(fields, "before"), _step(fields, "after")
    if before is None or after is None:
        return None
    if before.tool == after.tool and after.input_match in (None, before.input_match):
        message = 'the grader can never pass: every call that fits "before" also fits "after"'
        fields.error("after", "never-passes", message, "tell them apart with input_match")
    return CallOrder((before, after), first_calls=True)


def _step(fields: Fields, key: str) -> CallPattern | None:
    node = fields.node.get(key)
    if node is None or node.mapping is None:
        tool = _required(fields, key, "name a tool, or write {tool: T, input_match: R}")
        return CallPattern(tool, exact_name=True) if tool else None
    step = fields.section(key)
    return _call(step) if step.only(("tool", "input_match"), f'"{key}"') else None


def _file_exists(grader: _Grader, files: CaseFiles) -> Rule | None:
    fields = grader.fields
    glob = _required(fields, "path", "add a path or a glob, as in `path: docs/*.md`")
    if glob is None:
        return None
    exists = fields.read("exists", Value.flag) is not False
    if re.search(r"^\.{0,2}/|/$|\{.*,.*\}", glob):
        message = (
            f"the grader can never {'pass' if exists else 'fail'}: no file fits {quoted(glob)}"
        )
        hint = "write a file's path from the trial's folder, with no ./ and only *, ** and ?"
        (fields.error if exists else fields.warn)("path", "never-passes", message, hint)
    elif "exists" not in fields:
        message = 'the grader has no "exists" to say whether the file is wanted or forbidden'
        hint = "add `exists: true` or `exists: false`"
        # The other runner takes it for true, and so does a run.
        files.check_only.append(fields.place("path").error("missing-key", message, hint))
    return FileExists(glob, exists, created_only=True)


def _criteria(grader: _Grader) -> str | None:
    hint = "write the rubric below the frontmatter"
    criteria = _key_or_body(grader, "criteria", "no-check", hint)
    return criteria.text if criteria else None


def _llm(grader: _Grader, files: CaseFiles) -> Rule | None:
    criteria, focus = _criteria(grader), _focus(grader.fields, "focus")
    return Judged(criteria, focus) if criteria else None


def _baseline(grader: _Grader, files: CaseFiles) -> Rule | None:
    fields, criteria = grader.fields, _criteria(grader)
    named = _required(fields, "baseline_file", "name a .jsonl transcript in the case's folder")
    recorded = files.text(named, fields.place("baseline_file"), fields.problems) if named else None
    return Judged(criteria, compared_with=recorded) if criteria and recorded is not None else None


_TYPES: dict[str, tuple[tuple[str, ...], Callable[[_Grader, CaseFiles], Rule | None]]] = {
    "regex": (("pattern", "flags", "match", "target"), _regex),
    "tool_used": (("tool", "input_match", "min", "max"), _tool_used),
    "tool_order": (("before", "after"), _tool_order),
    "file_exists": (("path", "exists"), _file_exists),
    "llm": (("criteria", "focus"), _llm),
    "baseline": (("baseline_file", "criteria"), _baseline),
}
