"""The keys of a case that become checks."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from liftcheck import checks as rules
from liftcheck import matching
from liftcheck.checks.calls import calls_the_subject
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
_SKILL_NAME = re.compile(r"[^\W\d][\w:.-]*|\d[\w:.-]*[^\W\d][\w:.-]*")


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
        "script": _many(lambda value: _script(value, disk)),
        "judge": _many(_judge),
        "triggers": _triggers,
        "calls": _many(_calls),
        "must_not_call": _many(_must_not_call),
        "call_order": _one(_call_order),
        "max_calls": _one(lambda value: rules.MaxCalls(value.count())),
    }
    return {key: _with_turns(read) for key, read in by_key.items()}


def _with_turns(read: ReadChecks) -> ReadChecks:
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
                for check in read(value.with_node(group)):
                    name = f"{check.name} in turn {turn}" if turn else check.name
                    turn_checks.append(replace(check, name=name, turn=turn))
        return tuple(turn_checks)

    return checks


def _turn_and_rest(item: Value) -> tuple[int | None, Node]:
    if not item.at("turn"):
        return None, item.node
    number = item.at("turn").count(1)
    rest = {pair.key: pair.node for pair in item.pairs() if pair.key != "turn"}
    if rest.keys() == {"value"}:
        return number, rest["value"]
    if item.key not in _WITH_ENTRIES:
        message = f'beside "turn", {quoted(item.key)} takes "value" and nothing else'
        raise item.error("bad-value", message, f"write {item.key}: {{turn: 1, value: ...}}")
    return number, replace(item.node, value=rest)


def matchers(value: Value) -> Json:
    wanted = value.data()
    for fault in matching.problems(wanted):
        value.error("bad-value", fault, "match with a value, {regex: ...} or {absent: true}")
    return wanted


def regex(value: Value, pattern: str, flags: str = "") -> str:
    if why := patterns.problem(pattern, "python", flags):
        message = f"{quoted(pattern)} is not a valid regular expression: {why}"
        hint = "to match a character such as ( or * itself, put \\ before it"
        raise value.error("bad-regex", message, hint)
    return pattern


def _one(read: Callable[[Value], Rule | None]) -> ReadChecks:
    """Makes the reader of a key whose whole value is one check, or none."""
    return lambda value: (_check(value.key, rule, value),) if (rule := read(value)) else ()


def _many(read: Callable[[Value], Rule]) -> ReadChecks:
    """Makes the reader of a key whose entries are each a check, with a weight of its own."""

    def weighted(item: Value) -> Check:
        return _check(item.key, read(item), item, item.at("weight").read(Value.positive) or 1.0)

    def checks(value: Value) -> Checks:
        if len(own := value.each(weighted)) == 1:
            return own
        return tuple(replace(check, name=f"{value.key} {n}") for n, check in enumerate(own, 1))

    return checks


def _check(name: str, rule: Rule, value: Value, weight: float = 1.0) -> Check:
    needs_subject = isinstance(rule, rules.Triggers) or calls_the_subject(rule)
    return Check(name, rule, value.place, weight, needs_subject)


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
    misnomers = {"regex": "pattern", "count": "times", "target": "in"}
    fields = value.entry(_MATCH_KEYS, "{pattern: '^fix', flags: i}", misnomers)
    flags = fields["flags"].read(Value.word) or ""
    pattern = regex(fields["pattern"], _string(fields["pattern"]), flags)
    return rules.Matches(pattern, "python", flags, *_bounds(fields), _focus(fields) or Focus())


def _focus(fields: Fields) -> Focus | None:
    if "file" in fields:
        return Focus("file", _in_trial_folder(fields["file"]))
    return Focus(fields["in"].choice(("reply", "trace", "files"))) if "in" in fields else None


def _bounds(fields: Fields) -> tuple[int, int | None]:
    value, names = fields.whole, [name for name in ("min", "max", "times") if name in fields]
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
    example, misnomers = "{path: out/*.md, exists: false}", {"glob": "path", "file": "path"}
    fields = value.entry(("path", "exists", "weight"), example, misnomers)
    exists = fields["exists"].read(Value.flag) is not False
    return rules.FileExists(_in_trial_folder(fields["path"]), exists)


def _script(value: Value, disk: SuiteFiles) -> Rule:
    example, misnomers = "script: python evals/check.py", {"python": "command", "run": "command"}
    target = value.entry(("command", "weight"), example, misnomers)["command"].stripped()
    return rules.Script(target, str(disk.script_root(target)))


def _judge(value: Value) -> Rule:
    # `- Says this: that` is a sentence that lacks its quotes, not an entry that lacks a key.
    if any(" " in key for key in value.node.mapping or ()):
        return rules.Judged(value.stripped())
    keys = ("statement", "in", "file", "weight")
    misnomers = {"text": "statement", "criteria": "statement", "focus": "in"}
    fields = value.entry(keys, "judge: The reply names the cause.", misnomers)
    return rules.Judged(fields["statement"].stripped(), _focus(fields))


def _triggers(value: Value) -> Checks:
    if value.node.mapping is not None:
        wanted = every(value.pairs(), lambda pair: rules.Triggers(pair.flag(), pair.key))
    elif value.node.items is not None:
        wanted = value.each(lambda item: rules.Triggers(True, item.word()))
    elif value.is_flag() or not _SKILL_NAME.fullmatch(value.node.text or ""):
        wanted = (rules.Triggers(value.flag()),)
    else:
        wanted = (rules.Triggers(True, value.word(), winner=value.word()),)
    return tuple(_check(f"triggers {rule.skill or ''}".strip(), rule, value) for rule in wanted)


def _call(value: Value, keys: tuple[str, ...]) -> tuple[rules.CallPattern, Fields]:
    """Reads a call that may have only `keys`, and also gives its fields."""
    fields = value.entry(_CALL_KEYS, "{tool: close_thread, with: {id: 7}}", _CALL_MISNOMERS)
    tools = fields["tool"].each(Value.word) if value.node.mapping else (value.word(),)
    if not tools:
        raise value.lacks("tool", "{tool: [search, list_threads]}")
    for name in sorted(set(fields).difference(keys)):
        message = f'"{name}" means nothing under {quoted(value.key)}'
        raise fields[name].error("bad-value", message, 'to count calls, use "calls"')
    arguments = fields["with"].read(matchers) or {}
    return rules.CallPattern(tools[0], arguments, other_tools=tools[1:]), fields


def _calls(value: Value) -> Rule:
    call, fields = _call(value, _CALL_KEYS)
    return rules.Calls(call, *_bounds(fields))


def _must_not_call(value: Value) -> Rule:
    return rules.Calls(_call(value, ("tool", "with", "weight"))[0], 0, 0)


def _call_order(value: Value) -> Rule | None:
    if value.node.text is not None:
        return rules.CallOrder(tuple(map(rules.CallPattern, value.words())))
    calls = value.each(lambda item: _call(item, ("tool", "with"))[0])
    return rules.CallOrder(calls) if calls else None
