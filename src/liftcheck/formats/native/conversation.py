"""`history`: the conversation that a case starts in, in our shape or in a vendor's."""

from msgspec import structs

from liftcheck import matching
from liftcheck.formats.claude_session import read_session
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, InvalidError, Value
from liftcheck.model.content import Json
from liftcheck.model.transcript import Message, ToolCall

_ROLES = ("user", "assistant", "tool")
_TURN_KEYS = ("role", "content", "calls", *_ROLES, "with", "result", "error", "id", "name")
_CALL_KEYS = ("tool", "name", "with", "result", "error", "id", "type", "function")
# The keys of OpenAI's and Anthropic's messages, each with ours.
_VENDOR_KEYS = {
    **dict.fromkeys(("arguments", "input"), "with"),
    **dict.fromkeys(("tool_call_id", "tool_use_id"), "id"),
    "tool_calls": "calls",
    "is_error": "error",
}
_TURN_SPELLINGS = _VENDOR_KEYS | {"text": "content"}
_MISNOMERS = {"args": "with", "output": "result", "text": "content", "tool_call": "calls"}


def read(value: Value, disk: SuiteFiles) -> tuple[tuple[Message, ...], str | None]:
    """Reads the turns and, from a .jsonl file, the session of Claude Code that holds them."""
    if value.node.text is not None:
        if not value.node.text.endswith((".jsonl", ".json", ".yaml", ".yml")):
            raise value.wrong("a list of turns", "write [{user: Hello}, {assistant: Hi}]")
        if value.node.text.endswith(".jsonl"):
            session, file = disk.text(value)
            return read_session(session, file, value.log), session
        value = disk.document(value)
    conversation = _History()
    value.each(conversation.add)
    return conversation.finish(), None


class _History:
    def __init__(self) -> None:
        self._turns: list[tuple[Message, list[ToolCall]]] = []
        # Calls whose result a later turn has to give: id, the list that it is in, its index.
        self._waiting: list[tuple[str | None, list[ToolCall], int, Value]] = []

    def add(self, turn: Value) -> None:
        if turn.node.mapping is None:
            raise turn.wrong("turns like {user: Hello}", "say who speaks: user or assistant")
        fields = turn.fields(_TURN_KEYS, _MISNOMERS, _TURN_SPELLINGS)
        if not fields.first(*_ROLES, "role", "calls"):
            raise turn.lacks("role", "{role: user, content: Hello}")
        role = fields["role"].choice(_ROLES) if "role" in fields else None
        if role != "tool" and (role or "tool" not in fields):
            spoken = ("content",) if role else ("user", "assistant")
            for name in sorted(set(fields) - {"role", "calls", "id", *spoken}):
                message = f"{quoted(fields[name].key)} is ignored in this turn"
                fields[name].warn("unknown-key", message, "remove it, or give it a turn of its own")
        if role == "tool":
            self._tool_turn(turn, fields)
        elif role:
            self._say(role, fields["content"])
        else:
            for speaker in [name for name in fields if name in ("user", "assistant")]:
                self._say(speaker, fields[speaker])
            if "tool" in fields:
                self._call(fields["tool"], fields if fields["tool"].node.text else None)
        if "calls" in fields:
            fields["calls"].each(self._call)

    def finish(self) -> tuple[Message, ...]:
        for _, calls, index, value in self._waiting:
            message = f"the earlier call to {quoted(calls[index].name)} has no result"
            value.error("missing-key", message, 'give it a "result" or an "error"')
        if self._waiting:
            raise InvalidError
        return tuple(
            structs.replace(message, calls=tuple(calls))
            for message, calls in self._turns
            if message.text or calls
        )

    def _say(self, role: str, content: Value) -> None:
        blocks = [(b.at("type").node.text, b) for b in (content.items() if content else ())]
        words = [_text(block) for kind, block in blocks if kind not in ("tool_use", "tool_result")]
        message = Message("user" if role == "user" else "assistant", "\n".join(words))
        self._turns.append((message, []))
        for kind, block in blocks:
            if kind == "tool_use":
                self._call(block)
            elif kind == "tool_result":
                self._tool_turn(block, _fields(block, ("type", "id", "content", "error")))

    def _call(self, value: Value, fields: Fields | None = None) -> None:
        fields = fields or _fields(value, _CALL_KEYS)
        if "function" in fields:
            fields.update(_fields(fields["function"], _CALL_KEYS))
        if not (name := fields.first("tool", "name")):
            raise value.lacks("tool", "{tool: get_thread, with: {id: 7}, result: ...}")
        if not self._turns or self._turns[-1][0].role == "user":
            self._turns.append((Message("assistant"), []))
        calls = self._turns[-1][1]
        call = ToolCall(name.word(), fields["with"].read(_arguments) or {})
        if not fields.first("result", "error", "content"):
            self._waiting.append((fields["id"].read(Value.word), calls, len(calls), value))
        calls.append(_answered(call, fields))

    def _tool_turn(self, turn: Value, fields: Fields) -> None:
        wanted = fields["id"].read(Value.word)
        for position, (call_id, calls, index, _) in enumerate(self._waiting):
            if wanted is None or call_id in (None, wanted):
                calls[index] = _answered(calls[index], fields)
                del self._waiting[position]
                return
        if wanted is not None or not fields.first("name", "tool"):
            message = "this tool result answers no earlier call"
            raise turn.error("bad-value", message, "put the call in the assistant's turn above it")
        self._call(turn, fields)


def _fields(value: Value, known: tuple[str, ...]) -> Fields:
    """Reads a call or its result, with a vendor's keys under our names."""
    return value.fields(known, _MISNOMERS, _VENDOR_KEYS)


def _text(block: Value) -> str:
    return (block.fields(("type", "text"))["text"] if block.at("text") else block).text()


def _arguments(value: Value) -> Json:
    return (value.json_inside() if isinstance(value.node.value, str) else value).data()


def _answered(call: ToolCall, fields: Fields) -> ToolCall:
    error = fields["error"]
    is_message = error and not isinstance(error.node.value, bool)
    result = error if is_message else fields.first("result", "content")
    failed = bool(error) and error.node.value is not False
    return structs.replace(call, result=_result(result) if result else "", failed=failed)


def _result(value: Value) -> str:
    if value.node.text is not None:
        return value.node.text
    blocks = value.node.items or []
    if blocks and all(block.mapping and set(block.mapping) == {"type", "text"} for block in blocks):
        return "\n".join(value.each(_text))
    return matching.compact(value.node.plain())
