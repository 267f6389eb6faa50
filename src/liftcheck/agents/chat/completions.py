"""The Chat Completions format, which OpenAI, compatible servers and the embedded model speak."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from liftcheck.agents.chat.turns import (
    Call,
    Conversation,
    Image,
    ModelTurn,
    ResultsTurn,
    UserTurn,
    image_in,
)
from liftcheck.model.content import Json
from liftcheck.model.tools import Tool


def messages(conversation: Conversation) -> list[Json]:
    sent = [{"role": "system", "content": conversation.system}] if conversation.system else []
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            if turn.text or turn.images or len(conversation.turns) == 1:
                sent.append(_user(turn))
        elif isinstance(turn, ModelTurn):
            sent.append(_assistant(turn))
        else:
            sent.extend(_results(turn))
    return sent


def definition(tool: Tool) -> Json:
    # OpenAI refuses an object's schema that has no `properties`.
    schema = {**tool.input_schema, "properties": tool.input_schema.get("properties", {})}
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def decoded_call(call_id: str, name: str, arguments: Any) -> Call:
    """Arguments should be JSON in a string; some servers send the object, or nothing."""
    if isinstance(arguments, str) and arguments.strip():
        with suppress(msgspec.DecodeError, RecursionError):
            arguments = msgspec.json.decode(arguments, type=dict)
    elif not isinstance(arguments, dict):
        arguments = str(arguments or "").strip() or {}
    return Call(call_id, name, arguments)


def _user(turn: UserTurn) -> Json:
    if not turn.images:
        return {"role": "user", "content": turn.text}
    parts = [*map(_image, turn.images), {"type": "text", "text": turn.text}]
    return {"role": "user", "content": parts}


def _image(image: Image) -> Json:
    url = f"data:{image.media_type};base64,{image.base64}"
    return {"type": "image_url", "image_url": {"url": url}}


def _assistant(turn: ModelTurn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text}
    extras = turn.echo or {}
    if turn.calls:
        message["tool_calls"] = [_encoded(call) | extras.get(call.id, {}) for call in turn.calls]
    return message


def _encoded(call: Call) -> Json:
    # Servers that parse the history refuse a request that repeats broken JSON.
    arguments = msgspec.json.encode(call.arguments if isinstance(call.arguments, dict) else {})
    function = {"name": call.name, "arguments": arguments.decode()}
    return {"id": call.id, "type": "function", "function": function}


def _results(turn: ResultsTurn) -> Iterator[Json]:
    for call, result in turn.results:
        yield {"role": "tool", "tool_call_id": call.id, "content": result.text}
    # A tool message takes only text, so its pictures follow in a message from the user.
    for call, result in turn.results:
        if images := tuple(filter(None, map(image_in, result.content))):
            yield _user(UserTurn(f"Returned by {call.name} ({call.id}).", images))
