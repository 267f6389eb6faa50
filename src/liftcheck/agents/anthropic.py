"""Anthropic's Messages API."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from liftcheck.agents import anthropic_stream, failures
from liftcheck.agents.chat import (
    Call,
    Chat,
    Image,
    ModelTurn,
    ResultsTurn,
    Turn,
    UserTurn,
    image_in,
)
from liftcheck.agents.hosted import Endpoint, HostedAgent, HostedModel
from liftcheck.agents.prices import PricedUsage
from liftcheck.model.content import Json
from liftcheck.model.transcript import TrialError
from liftcheck.tools import ToolResult, block_text

# The API demands an output limit, and refuses one above the model's own. Thinking counts in it.
_PLAIN_TOKENS = 16_000
_TOKENS_BY_EFFORT = {"high": 64_000, "xhigh": 128_000, "max": 128_000}
_THINKS_UNASKED = re.compile(r"claude-[a-z]+-([5-9]|\d\d)\b")
_CACHED = {"cache_control": {"type": "ephemeral"}}
_FINISHED = ("end_turn", "tool_use", "stop_sequence", "stop", None)


class _MessageTokens(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _ContentBlock(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _MessageBody(Struct):
    content: list[Json]
    model: str | None = None
    stop_reason: str | None = None
    usage: _MessageTokens | None = None


def _request(model: HostedModel, chat: Chat) -> Json:
    messages: list[Json] = []
    for turn in chat.turns:
        role = "assistant" if isinstance(turn, ModelTurn) else "user"
        blocks = _blocks(turn)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    body: Json = {"model": model.name, "max_tokens": _output_limit(model), "messages": messages}
    if body["max_tokens"] > _PLAIN_TOKENS:
        # Such a reply may take more than the ten minutes that an unstreamed request is given.
        body["stream"] = True
    if model.effort:
        body["output_config"] = {"effort": model.effort}
    if system := list(_texts([chat.system])):
        body["system"] = system
    if chat.tools:
        body["tools"] = msgspec.to_builtins(list(chat.tools))
    if messages and chat.shared_prefix is None:
        _mark_for_cache(body)
    elif messages and chat.shared_prefix:
        _mark_prefix(messages[0]["content"], chat.shared_prefix)
    return body


def _output_limit(model: HostedModel) -> int:
    usual = _TOKENS_BY_EFFORT["high"] if _THINKS_UNASKED.search(model.name) else _PLAIN_TOKENS
    return _TOKENS_BY_EFFORT.get(model.effort or "", usual)


def _mark_for_cache(body: Json) -> None:
    """Marks the tools, which both arms may share, the subject and the conversation so far.

    The API looks back only 20 blocks from a mark, fewer than a round of many calls adds, so the
    fourth mark, the last that it allows, stays where the previous request ended.
    """
    sent = [message["content"] for message in body["messages"] if message["role"] == "user"]
    for blocks in filter(None, (body.get("tools"), body.get("system"), *sent[-2:])):
        blocks[-1] |= _CACHED


def _mark_prefix(blocks: list[Json], length: int) -> None:
    """Marks only the start that other calls repeat, since a write to the cache costs extra."""
    text = blocks[-1].get("text", "")
    if text[:length].strip():
        blocks[-1:] = _texts([text[:length], text[length:]])
        blocks[-2 if text[length:].strip() else -1] |= _CACHED


def _blocks(turn: Turn) -> list[Json]:
    if isinstance(turn, UserTurn):
        return [*map(_image, turn.images), *_texts([turn.text])]
    if isinstance(turn, ResultsTurn):
        return [_result(call, result) for call, result in turn.results]
    uses = (
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": call.arguments if isinstance(call.arguments, dict) else {},
        }
        for call in turn.calls
    )
    return list(turn.echo) if turn.echo else [*_texts([turn.text]), *uses]


def _texts(texts: Iterable[str | None]) -> Iterator[Json]:
    # The API refuses a blank text block.
    return ({"type": "text", "text": text} for text in texts if text and text.strip())


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _result(call: Call, result: ToolResult) -> Json:
    content: list[Json] = []
    for block in result.content:
        image = image_in(block)
        content += [_image(image)] if image else _texts([block_text(block)])
    content += _texts([result.structured_text])
    if result.is_error and not content:
        content += _texts(["Error"])  # An empty error is refused too.
    return {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": content,
        "is_error": result.is_error,
    }


def _reply(body: bytes, model: HostedModel) -> ModelTurn | TrialError:
    message = msgspec.json.decode(body, type=_MessageBody)
    bill = _bill(message.usage or _MessageTokens(), model)
    if message.stop_reason not in _FINISHED:
        return failures.cut_short(str(message.stop_reason), bill.usage)
    if not (message.stop_reason or message.content):
        return failures.given_up(bill.usage)
    blocks = msgspec.convert(message.content, list[_ContentBlock])
    calls = tuple(
        Call(b.id, b.name, b.input if isinstance(b.input, dict) else str(b.input or "") or {})
        for b in blocks
        if b.type == "tool_use"
    )
    text = "".join(block.text for block in blocks if block.type == "text")
    signed = any(block.type.endswith("thinking") for block in blocks)
    echo = message.content if signed else None
    return ModelTurn(text, calls, bill, echo, model=message.model, reasoned=signed)


def _bill(tokens: _MessageTokens, model: HostedModel) -> PricedUsage:
    cached, written = tokens.cache_read_input_tokens or 0, tokens.cache_creation_input_tokens or 0
    if tokens.input_tokens is None:
        return PricedUsage()
    return model.bill(
        # Anthropic leaves the cache out of its own count.
        input_tokens=tokens.input_tokens + cached + written,
        output_tokens=tokens.output_tokens,
        cached_tokens=cached,
        written_tokens=written,
    )


class AnthropicAgent(HostedAgent):
    vendor = "anthropic"
    host = "api.anthropic.com"
    sdk_error = "AnthropicError"
    default_model = "claude-sonnet-5-5"
    efforts = ("low", "medium", "high", "xhigh", "max")
    other_keys = ("ANTHROPIC_AUTH_TOKEN",)
    endpoint = Endpoint("/v1/messages", _request, _reply, anthropic_stream.assembled)

    def _connect(self, options: Json) -> Any | None:
        # The SDK adds /v1 itself, unlike OpenAI's.
        url, env = options["base_url"], self._spec.env
        options = options | {"base_url": url and url.removesuffix("/v1")}
        if not options["api_key"]:
            logins = (("auth_token", "ANTHROPIC_AUTH_TOKEN"), ("profile", "ANTHROPIC_PROFILE"))
            options |= next(({way: env[name]} for way, name in logins if env.get(name)), {})
        client = self._sdk.AsyncAnthropic(**options)
        return client if client.api_key or client.auth_token or client.credentials else None


create = AnthropicAgent
