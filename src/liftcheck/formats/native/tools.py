"""`mocks` and `shell`: the answers that a suite scripts."""

import posixpath
from collections.abc import Mapping
from typing import Any

from liftcheck.diagnostics import Place, closest
from liftcheck.formats.native.checks import matchers, regex
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Fields, Log, Value, every
from liftcheck.model.content import Json
from liftcheck.model.subject import Mock, MockReply, ShellRule
from liftcheck.model.suite import CaseInput

_REPLY_KEYS = frozenset({"result", "error", "sequence"})
_RULE_KEYS = ("when", "result", "error", "sequence")
_RULE_MISNOMERS = {"with": "when", "results": "sequence", "returns": "result"}
_SHELL_KEYS = ("pattern", "stdout", "stderr", "exit_code")
_SHELL_MISNOMERS = {
    **dict.fromkeys(("match", "matches", "regex", "command", "cmd", "when"), "pattern"),
    **dict.fromkeys(("output", "result"), "stdout"),
    **dict.fromkeys(("exit", "code", "status"), "exit_code"),
    "error": "stderr",
}


def mocks(value: Value) -> tuple[Mock, ...]:
    return tuple(mock for group in every(value.pairs(), _mocks_of_tool) for mock in group)


def shell(value: Value) -> tuple[ShellRule, ...] | None:
    if value.is_flag():
        return () if value.flag() else None
    if value.node.text is not None:
        raise value.wrong("true, or commands with their answers", "write {'git status': clean}")
    if value.node.mapping is None or _names_pattern(value.node):
        return value.each(_shell_entry)
    return every(value.pairs(), _shell_pair)


def played_shell(value: Value) -> str | None:
    """Reads `true`, or what the model that plays the shell should know of the machine."""
    if value.is_flag():
        return "" if value.flag() else None
    return value.stripped()


def shell_folder(value: Value) -> str:
    if not (path := value.word()).startswith("/"):
        raise value.wrong("an absolute path", "write it like cwd: /home/user/app")
    return posixpath.normpath(f"/{path.lstrip('/')}")


def report_misplaced(
    agent_input: CaseInput, values: Mapping[str, Any], places: Mapping[str, Place], log: Log
) -> None:
    """Reports the absolute paths of a case that no simulated shell would show."""
    for key in ("test_files", *(["files"] if agent_input.shell is None else [])):
        if key in values and (files := values[key].absolute):
            message = f"{quoted('/' + files[0].path)} is not a path inside the trial's folder"
            hint = "give a relative path" + ", or simulate it with shell: true" * (key == "files")
            log.error(places[key], "fixture-outside", message, hint)
    if agent_input.shell_folder and agent_input.shell is None:
        message = '"cwd" is the simulated shell\'s folder, and there is no such shell'
        log.error(places["cwd"], "bad-value", message, "add shell: true, or remove it")


def _is_rule(node: Node) -> bool:
    """Tells a rule from the tool's result, which may well have a field called `error`."""
    keys, when = (node.mapping or {}).keys(), node.get("when")
    return bool(keys) and (keys <= _REPLY_KEYS or (when is not None and when.mapping is not None))


def _mocks_of_tool(value: Value) -> list[Mock]:
    items = value.items()
    if not any(_is_rule(item.node) for item in items):
        return [Mock(value.key, (MockReply(_result(value.node)),))]
    # Entries with the same `when` answer in turn.
    turns: dict[str, tuple[Json, list[MockReply]]] = {}
    for when, replies in every(items, _rule):
        turns.setdefault(repr(when), (when, []))[1].extend(replies)
    # The first that fits answers, and one without `when` fits every call.
    ordered = sorted(turns.values(), key=lambda turn: not turn[0])
    return [Mock(value.key, tuple(replies), when) for when, replies in ordered]


def _rule(value: Value) -> tuple[Json, tuple[MockReply, ...]]:
    keys = value.node.mapping or {}
    if not any(key in _RULE_MISNOMERS or closest(key, _RULE_KEYS) for key in keys):
        message = f"the mock of {quoted(value.key)} mixes rules with plain data"
        hint = "write each answer as {result: ...}, or the whole list as one result"
        raise value.error("bad-value", message, hint)
    fields = value.fields(_RULE_KEYS, _RULE_MISNOMERS)
    when = fields["when"].read(matchers) or {}
    if "sequence" in fields:
        for name in {"result", "error"}.intersection(fields):
            fields[name].warn("unknown-key", f'"{name}" is ignored beside "sequence"', "keep one")
        if replies := fields["sequence"].each(_reply_in_sequence):
            return when, replies
    elif "result" in keys or fields.first("result", "error"):
        return when, (_reply(fields),)
    raise value.lacks("result", "{when: {id: 7}, result: ...} or {error: ...}")


def _reply_in_sequence(value: Value) -> MockReply:
    keys = (value.node.mapping or {}).keys()
    if keys and keys <= {"result", "error"}:
        return _reply(value.fields(("result", "error")))
    return MockReply(_result(value.node))


def _reply(fields: Fields) -> MockReply:
    error, result = fields["error"], fields["result"]
    if not error or isinstance(error.node.value, bool):
        failed = error.node.value is True
        return MockReply(_result(result.node) if result else "Error" if failed else None, failed)
    if result:
        message = 'a mock gives both a "result" and an "error"'
        raise error.error("bad-value", message, "keep one, or put both inside the result")
    return MockReply(_result(error.node), error=True)


def _result(node: Node) -> Any:
    """Reads a mock's result. A lone number reaches the model as it was typed."""
    return node.text if isinstance(node.value, float) else node.plain()


def _names_pattern(node: Node) -> bool:
    return any(_SHELL_MISNOMERS.get(key, key) == "pattern" for key in node.mapping or ())


def _shell_entry(value: Value) -> ShellRule:
    if len(value.node.mapping or ()) == 1 and not _names_pattern(value.node):
        return _shell_pair(*value.pairs())
    fields = value.entry(_SHELL_KEYS, "{pattern: '^git status', stdout: clean}", _SHELL_MISNOMERS)
    return _shell_rule(regex(fields["pattern"], fields["pattern"].filled()), fields)


def _shell_pair(pair: Value) -> ShellRule:
    pattern = regex(pair, pair.key)
    if pair.node.mapping is not None:
        return _shell_rule(pattern, pair.fields(_SHELL_KEYS[1:], _SHELL_MISNOMERS))
    return ShellRule(pattern, pair.text() if pair else "")


def _shell_rule(pattern: str, fields: Fields) -> ShellRule:
    stdout, stderr = fields.text("stdout") or "", fields.text("stderr") or ""
    return ShellRule(pattern, stdout, stderr, fields["exit_code"].read(Value.count) or 0)
