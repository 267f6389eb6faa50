"""The keys of a case that become checks."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from liftcheck import checks as rules
from liftcheck import matching
from liftcheck.checks.calls import calls_the_subject
from liftcheck.diagnostics import closest
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Fields, Value, every
from liftcheck.model.checks import Check, Focus, Rule
from liftcheck.model.content import Json
from liftcheck.system import patterns

Checks = tuple[Check, ...]
ReadChecks = Callable[[Value], Checks]

_CALL_MISNOMERS = {
    **dict.fromkeys(("args", "arguments", "input"), "with"),
    **dict.fromkeys(("name", "tools", "any_of"), "tool"),
    "count": "times",
}
_CALL_KEYS = ("tool", "with", "min", "max", "times", "weight")
_MATCH_KEYS = ("pattern", "flags", "min", "max", "times", "in", "file", "weight")
# The keys whose entries are each a check, with settings that `turn` can stand beside.
_WITH_ENTRIES = ("matches", "file_exists", "script", "judge", "calls", "must_not_call")
_WORDS_WITH_COMMAS = re.compile(r"[^\s,]++(?:, [^\s,.!?]++)++")
_FOCUSES: tuple[Literal["reply", "trace", "files"], ...] = ("reply", "trace", "files")


def readers(disk: SuiteFiles) -> dict[str, ReadChecks]:
    """Maps each check's key to its reader, in the order in which results are shown."""
    by_key: dict[str, ReadChecks] = {
        "literals": _one(lambda value: rules.Literals() if value.flag() else None),
        "must_keep": _one(lambda value: _unless_empty(rules.MustKeep, _strings(value))),
        "unchanged": _one(lambda value: rules.Unchanged() if value.flag() else None),
        "max_change": _one(_max_change),
        "max_len_ratio": _one(_max_len_ratio),
        "must_not": _one(lambda value: _unless_empty(rules.MustNot, _strings(value))),
        "must_have_any": _one(_must_have_any),
        "max_first_line": _one(lambda value: rules.MaxFirstLine(value.count(1))),
        "matches": _many(_matches),
        "equals": _one(lambda value: rules.Equals(value.text())),
        "json_schema": _one(lambda value: rules.JsonSchema(_schema(value, disk))),
        "label": _one(lambda value: rules.Label(value.word(), ())),
        "file_exists": _many(_file_exists),
        "script": lambda value: _script(value, disk),
        "judge": _many(_judge),
        "triggers": _triggers,
        "calls": _many(_calls),
        "must_not_call": _many(lambda value: rules.Calls(_only_call(value), 0, 0)),
        "call_order": _one(_call_order),
        "max_calls": _one(lambda value: rules.MaxCalls(value.count())),
    }
    return {key: with_turns(read) for key, read in by_key.items()}


def with_turns(read: ReadChecks) -> ReadChecks:
    """Lets an entry name a turn: beside its other keys, or as `{turn: 1, value: ...}`."""

    def checks(value: Value) -> Checks:
        items = value.items()
        if not any(item.node.get("turn") for item in items):
            return read(value)
        entries: dict[int | None, list[Node]] = {}
        for turn, node in every(items, _turn_and_rest):
            entries.setdefault(turn, []).append(node)
        turn_checks: list[Check] = []
        for turn, nodes in entries.items():
            if turn is None or value.key in _WITH_ENTRIES:
                listed = [entry for node in nodes for entry in (turn and node.items) or [node]]
                groups = [Node(listed, value.node.file, value.node.line)]
            else:
                groups = nodes
            for group in groups:
                for check in read(Value(group, value.key, value.log, value.place)):
                    name = f"{check.name} in turn {turn}" if turn else check.name
                    turn_checks.append(replace(check, name=name, turn=turn))
        return tuple(turn_checks)

    return checks


def _turn_and_rest(item: Value) -> tuple[int | None, Node]:
    node, turn = item.node, item.node.get("turn")
    if turn is None or node.mapping is None:
        return None, node
    number = Value(turn, "turn", item.log).count(1)
    rest = {key: inner for key, inner in node.mapping.items() if key != "turn"}
    if rest.keys() == {"value"}:
        return number, rest["value"]
    if item.key not in _WITH_ENTRIES:
        message = f'beside "turn", {quoted(item.key)} takes "value" and nothing else'
        raise item.error("bad-value", message, f"write {item.key}: {{turn: 1, value: ...}}")
    return number, replace(node, value=rest)


def matchers(value: Value) -> Json:
    wanted = value.data()
    faults = [
        value.error("bad-value", fault, "match with a value, {regex: ...} or {absent: true}")
        for fault in matching.problems(wanted)
    ]
    if faults:
        raise faults[0]
    return wanted


def regex(value: Value, pattern: str, flags: str = "") -> str:
    if why := patterns.problem(pattern, "python", flags):
        message = f"{quoted(pattern)} is not a valid regular expression: {why}"
        raise value.error(
            "bad-regex", message, "to match a character such as ( or * itself, put \\ before it"
        )
    return pattern


def _one(read: Callable[[Value], Rule | None]) -> ReadChecks:
    def checks(value: Value) -> Checks:
        if (rule := read(value)) is None:
            return ()
        return (Check(value.key, rule, value.place, 1, calls_the_subject(rule)),)

    return checks


def _many(read: Callable[[Value], Rule]) -> ReadChecks:
    def checks(value: Value) -> Checks:
        items = value.items()
        return tuple(
            Check(
                value.key if len(items) == 1 else f"{value.key} {number}",
                rule,
                item.place,
                _weight(item),
                calls_the_subject(rule),
            )
            for number, (item, rule) in enumerate(zip(items, every(items, read), strict=True), 1)
        )

    return checks


def _weight(item: Value) -> float:
    node = item.node.get("weight")
    return 1.0 if node is None else Value(node, "weight", item.log).positive()


def _unless_empty(rule: Callable[[tuple[str, ...]], Rule], strings: tuple[str, ...]) -> Rule | None:
    return rule(strings) if strings else None


def _strings(value: Value) -> tuple[str, ...]:
    if _WORDS_WITH_COMMAS.fullmatch(value.node.text or ""):
        message = f"{quoted(value.key)} looks for {value.node.describe()} as one string"
        value.warn("one-string", message, 'write [a, b] for several, or ["a, b"] for one')
    return value.each(_string)


def _string(value: Value) -> str:
    if not (text := value.text()):
        message = f"{quoted(value.key)} holds an empty string, which every reply contains"
        raise value.error("bad-value", message, "remove it")
    # A block after | ends in a line break that its author never meant.
    return text.removesuffix("\n") if text.strip() else text


def _max_change(value: Value) -> Rule:
    wanted = "a share from 0 to 1, like 0.3 or 30%"
    return rules.MaxChange(value.number(wanted, lambda share: 0 <= share <= 1, percent=True))


def _max_len_ratio(value: Value) -> Rule:
    return rules.MaxLenRatio(value.number("a ratio above 0", lambda ratio: ratio > 0, percent=True))


def _must_have_any(value: Value) -> Rule | None:
    if all(item.node.items is None for item in value.items()):
        return _unless_empty(lambda group: rules.MustHaveAny((group,)), _strings(value))
    return rules.MustHaveAny(value.each(_group))


def _group(value: Value) -> tuple[str, ...]:
    if not (group := _strings(value)):
        message = f"{quoted(value.key)} has an empty group, so it can never pass"
        raise value.error("never-passes", message, "fill the group in or remove it")
    return group


def _matches(value: Value) -> Rule:
    if value.node.mapping is None:
        return rules.Matches(regex(value, _string(value)))
    fields = value.fields(
        _MATCH_KEYS, misnomers={"regex": "pattern", "count": "times", "target": "in"}
    )
    if "pattern" not in fields:
        raise value.lacks("pattern", "{pattern: '^fix', flags: i}")
    flags = fields.read("flags", Value.word) or ""
    pattern = regex(fields["pattern"], _string(fields["pattern"]), flags)
    least, most = _bounds(value, fields)
    return rules.Matches(pattern, "python", flags, least, most, _focus(fields) or Focus())


def _focus(fields: Fields) -> Focus | None:
    if "file" in fields:
        return Focus("file", _in_trial_folder(fields["file"]))
    return Focus(fields["in"].choice(_FOCUSES)) if "in" in fields else None


def _bounds(value: Value, fields: Fields) -> tuple[int, int | None]:
    names = [name for name in ("min", "max", "times") if name in fields]
    given = dict(zip(names, every([fields[name] for name in names], Value.count), strict=True))
    if "times" in given and len(given) > 1:
        raise value.error("bad-value", '"times" cannot go with "min" or "max"', "keep one of them")
    most = given.get("max", given.get("times"))
    least = given.get("min", given.get("times", 0 if most == 0 else 1))
    if most is not None and least > most:
        message = f"{quoted(value.key)} can never pass: min {least} is above max {most}"
        raise value.error("never-passes", message, "lower min or raise max")
    return least, most


def _schema(value: Value, disk: SuiteFiles) -> Json:
    if value.node.mapping is not None:
        return value.data()
    if not isinstance(value.node.value, str):
        raise value.wrong("a schema, or the path of one", "write {type: object}")
    inline = value.node.value.lstrip().startswith("{")
    return (value.json_inside() if inline else disk.document(value)).data()


def _in_trial_folder(value: Value) -> str:
    path = value.word().removeprefix("./")
    if path.startswith("/") or ".." in path.split("/"):
        message = f"{quoted(path)} lies outside the trial's folder, so the check can never pass"
        raise value.error("never-passes", message, "give a path from the agent's working folder")
    return path


def _file_exists(value: Value) -> Rule:
    if value.node.mapping is None:
        return rules.FileExists(_in_trial_folder(value))
    fields = value.fields(("path", "exists", "weight"), misnomers={"glob": "path", "file": "path"})
    if "path" not in fields:
        raise value.lacks("path", "{path: out/*.md, exists: false}")
    exists = fields.read("exists", Value.flag) is not False
    return rules.FileExists(_in_trial_folder(fields["path"]), exists)


def _script(value: Value, disk: SuiteFiles) -> Checks:
    def script(item: Value) -> Rule:
        if item.node.mapping is not None:
            fields = item.fields(
                ("command", "weight"), misnomers={"python": "command", "run": "command"}
            )
            if "command" not in fields:
                raise item.lacks("command", "script: python evals/check.py")
            item = fields["command"]
        target = item.filled().strip()
        return rules.Script(target, str(disk.script_root(target)))

    return _many(script)(value)


def _judge(value: Value) -> Rule:
    keys = ("statement", "in", "file", "weight")
    misnomers = {"text": "statement", "criteria": "statement", "focus": "in"}
    # `- Says this: that` is a sentence that lacks its quotes, not an entry that lacks a key.
    if value.node.mapping is None or any(" " in key for key in value.node.mapping):
        return rules.Judged(value.filled().strip())
    fields = value.fields(keys, misnomers=misnomers)
    if "statement" not in fields:
        raise value.lacks("statement", "judge: The reply names the cause.")
    return rules.Judged(fields["statement"].filled().strip(), _focus(fields))


_SKILL_NAME = re.compile(r"[^\W\d][\w:.-]*|\d[\w:.-]*[^\W\d][\w:.-]*")


def _triggers(value: Value) -> Checks:
    if value.node.mapping is not None:
        wanted = every(value.pairs(), lambda pair: rules.Triggers(pair.flag(), pair.key))
    elif value.node.items is not None:
        wanted = value.each(lambda item: rules.Triggers(True, item.word()))
    elif value.is_flag() or not _SKILL_NAME.fullmatch(value.node.text or ""):
        wanted = (rules.Triggers(value.flag()),)
    else:
        wanted = (rules.Triggers(True, value.word(), winner=value.word()),)
    return tuple(
        Check(f"triggers {rule.skill or ''}".strip(), rule, value.place, needs_subject=True)
        for rule in wanted
    )


def _call(value: Value, keys: tuple[str, ...]) -> tuple[rules.CallPattern, Fields]:
    if value.node.mapping is None:
        return rules.CallPattern(value.word()), value.holding({})
    pairs = value.pairs()
    if len(pairs) == 1 and not closest(pairs[0].key, (*_CALL_KEYS, *_CALL_MISNOMERS)):
        # `- close_thread: {id: 7}`
        inner = pairs[0].node.mapping or {}
        if inner.keys().isdisjoint(("with", "min", "max", "times")):
            return rules.CallPattern(pairs[0].key, matchers(pairs[0])), value.holding({})
        fields = pairs[0].fields(_CALL_KEYS, misnomers=_CALL_MISNOMERS)
        tools: tuple[str, ...] = (pairs[0].key,)
    else:
        fields = value.fields(_CALL_KEYS, misnomers=_CALL_MISNOMERS)
        if "tool" not in fields:
            raise value.lacks("tool", "{tool: close_thread, with: {id: 7}}")
        if not (tools := fields["tool"].each(Value.word)):
            raise value.lacks("tool", "{tool: [search, list_threads]}")
    for name in sorted(set(fields).difference(keys)):
        message = f'"{name}" means nothing under {quoted(value.key)}'
        raise fields[name].error("bad-value", message, 'to count calls, use "calls"')
    arguments = fields.read("with", matchers) or {}
    return rules.CallPattern(tools[0], arguments, other_tools=tools[1:]), fields


def _calls(value: Value) -> Rule:
    call, fields = _call(value, _CALL_KEYS)
    return rules.Calls(call, *_bounds(value, fields))


def _only_call(value: Value) -> rules.CallPattern:
    return _call(value, ("tool", "with", "weight"))[0]


def _call_order(value: Value) -> Rule | None:
    if value.node.text is not None:
        return rules.CallOrder(tuple(map(rules.CallPattern, value.words())))
    calls = value.each(lambda item: _call(item, ("tool", "with"))[0])
    return rules.CallOrder(calls) if calls else None
