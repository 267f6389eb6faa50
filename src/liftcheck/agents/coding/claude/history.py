"""A case's earlier turns as a session that Claude Code can resume."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from liftcheck.model.content import Json
from liftcheck.model.transcript import Message


def as_session(history: Sequence[Message], full_name: Callable[[str], str]) -> bytes:
    """`full_name` gives a tool's name as the model is offered it."""
    messages = list(_messages(history, full_name))
    session, parent = str(uuid.uuid4()), None
    start = datetime.now(UTC) - timedelta(seconds=len(messages))
    records = []
    for index, message in enumerate(messages):
        record = {
            "type": message["role"],
            "uuid": str(uuid.uuid4()),
            "parentUuid": parent,
            "sessionId": session,
            "timestamp": f"{start + timedelta(seconds=index):%Y-%m-%dT%H:%M:%S}.000Z",
            "message": message,
        }
        records.append(record)
        parent = record["uuid"]
    return msgspec.json.Encoder().encode_lines(records)


def _messages(history: Sequence[Message], full_name: Callable[[str], str]) -> Iterator[Json]:
    for message in history:
        content: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
        results = []
        for call in message.calls:
            call_id = f"toolu_{uuid.uuid4().hex}"
            name = full_name(call.name)
            content.append(
                {"type": "tool_use", "id": call_id, "name": name, "input": call.arguments}
            )
            result = {"tool_use_id": call_id, "content": call.result or "", "is_error": call.failed}
            results.append({"type": "tool_result", **result})
        if content:
            yield {"role": message.role, "content": content}
        if results:
            yield {"role": "user", "content": results}
