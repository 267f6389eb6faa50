"""A Claude Code session, as turns that any agent can be given."""

from typing import Any

import msgspec

from liftcheck.diagnostics import Place, Problem
from liftcheck.model.transcript import Message, ToolCall


class _SessionBlock(msgspec.Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _SessionMessage(msgspec.Struct):
    content: str | list[_SessionBlock] = ""

    @property
    def blocks(self) -> list[_SessionBlock]:
        content = self.content
        return [_SessionBlock("text", content)] if isinstance(content, str) else content


class _SessionEvent(msgspec.Struct, rename="camel"):
    type: str = ""
    message: Any = None
    is_sidechain: bool | None = None


def read_session(session: str, file: str, problems: list[Problem]) -> tuple[Message, ...]:
    spoken: list[tuple[str, list[_SessionBlock]]] = []
    for number, line in enumerate(session.split("\n"), 1):
        try:
            event = msgspec.json.decode(line.strip() or "{}", type=_SessionEvent)
            if event.type in ("user", "assistant") and not event.is_sidechain:
                spoken.append((event.type, msgspec.convert(event.message, _SessionMessage).blocks))
        except (msgspec.MsgspecError, RecursionError) as error:
            message = f"the line is not an event of a Claude Code session: {error}"
            hint = "put each event on a line of its own"
            problems.append(Place(file, number).error("syntax", message, hint))
            return ()
    if not spoken:
        message, hint = "the history holds no turn", "copy a session's .jsonl from Claude Code"
        problems.append(Place(file).error("bad-value", message, hint))
    results = {b.tool_use_id: b for _, blocks in spoken for b in blocks if b.type == "tool_result"}
    turns = (_turn(role, blocks, results) for role, blocks in spoken)
    return tuple(turn for turn in turns if turn.text or turn.calls)


def _turn(role: str, blocks: list[_SessionBlock], results: dict[str, _SessionBlock]) -> Message:
    text = "\n".join(block.text for block in blocks if block.type == "text")
    if role == "user":
        return Message("user", text)
    calls = (_call(b, results.get(b.id, _SessionBlock())) for b in blocks if b.type == "tool_use")
    return Message("assistant", text, tuple(calls))


def _call(use: _SessionBlock, result: _SessionBlock) -> ToolCall:
    content = result.content or ""
    if isinstance(content, list):
        content = "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return ToolCall(use.name, use.input, str(content), failed=bool(result.is_error))
