"""The Chat Completions format, which OpenAI, compatible servers and the embedded model speak."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from liftcheck.agents import failures
from liftcheck.agents.chat import Call, Chat, ModelTurn, ResultsTurn, UserTurn, images_in
from liftcheck.agents.hosted import Endpoint, HostedModel
from liftcheck.agents.prices import PricedUsage
from liftcheck.model.content import Json
from liftcheck.model.subject import Tool
from liftcheck.model.transcript import TrialError

# Where servers put a model's reasoning. DeepSeek refuses a tool loop that does not bring it back.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
# Servers have many words for a reply that they cut or blocked, and few for one that is whole.
_FINISHED = re.compile(r"(stop|eos|end|complete)(_\w+|d)?|tool_(calls?|use)|function_call|", re.I)
_GIVEN_UP = ("error", "abort", "insufficient_system_resource", "network_error")


def _request(model: HostedModel, chat: Chat) -> Json:
    body: Json = {"model": model.name, "messages": messages(chat)}
    if model.effort:
        body["reasoning_effort"] = model.effort
    if chat.tools:
        body["tools"] = [definition(tool) for tool in chat.tools]
        if "deepseek" in model.name.lower():
            # It wants the field even on the calls of a case's history, which had no reasoning.
            for message in body["messages"]:
                if "tool_calls" in message and message.keys().isdisjoint(_REASONING):
                    message["reasoning_content"] = ""
    return body


def messages(chat: Chat) -> list[Json]:
    sent = [{"role": "system", "content": chat.system}] if chat.system else []
    for turn in chat.turns:
        if isinstance(turn, UserTurn):
            if turn.text or turn.images or len(chat.turns) == 1:
                sent.append(_user(turn))
        elif isinstance(turn, ModelTurn):
            sent.append(_assistant(turn, bool(chat.tools)))
        else:
            sent.extend(_results(turn))
    return sent


def definition(tool: Tool) -> Json:
    return {"type": "function", "function": function(tool)}


def function(tool: Tool) -> Json:
    # OpenAI refuses an object's schema that has no `properties`.
    schema = {**tool.input_schema, "properties": tool.input_schema.get("properties", {})}
    return {"name": tool.name, "description": tool.description, "parameters": _with_items(schema)}


def _with_items(schema: Any) -> Any:
    """Gives every array's schema its `items`, without which OpenAI refuses it."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    kinds = schema.get("type")
    is_array = kinds == "array" or (isinstance(kinds, list) and "array" in kinds)
    inner = {key: _with_items(value) for key, value in schema.items()}
    return {**inner, "items": inner.get("items", {})} if is_array else inner


def encoded_call(call: Call) -> Json:
    # Servers that parse the history refuse a request that repeats broken JSON.
    arguments = msgspec.json.encode(call.arguments if isinstance(call.arguments, dict) else {})
    return {"name": call.name, "arguments": arguments.decode()}


def decoded_call(call_id: str, name: str, arguments: Any) -> Call:
    """Reads a call. Its arguments should be JSON in a string, but may be the object, or nothing."""
    if isinstance(arguments, str) and arguments.strip():
        with suppress(msgspec.DecodeError, RecursionError):
            arguments = msgspec.json.decode(arguments, type=dict)
    elif not isinstance(arguments, dict):
        arguments = str(arguments or "").strip() or {}
    return Call(call_id, name, arguments)


def _user(turn: UserTurn) -> Json:
    if not turn.images:
        return {"role": "user", "content": turn.text}
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in turn.images]
    return {"role": "user", "content": [*images, {"type": "text", "text": turn.text}]}


def _assistant(turn: ModelTurn, with_reasoning: bool) -> Json:
    echo: tuple[Json, Json] = turn.echo or ({}, {})
    reasoning, signatures = echo
    message: Json = {"role": "assistant", "content": turn.text}
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": encoded_call(call)}
            | signatures.get(call.id, {})
            for call in turn.calls
        ]
    return {**message, **reasoning} if with_reasoning else message


def _results(turn: ResultsTurn) -> Iterator[Json]:
    for call, result in turn.results:
        yield {"role": "tool", "tool_call_id": call.id, "content": result.text}
    # A tool message takes only text, so its pictures follow in a message from the user.
    for call, result in turn.results:
        if images := images_in(result):
            yield _user(UserTurn(f"Returned by {call.name} ({call.id}).", images))


class _Function(Struct):
    name: str
    arguments: Any = None


class _FunctionCall(Struct):
    function: _Function
    id: str | None = None
    # Gemini's compatible endpoint signs each call, and wants the signature back.
    extra_content: Json | None = None


class _ContentPart(Struct):
    type: str = "text"
    text: str = ""


class _ChoiceMessage(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_FunctionCall] | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None


class _CompletionChoice(Struct):
    # Gemini sends none for a reply that it blocked.
    message: _ChoiceMessage | None = None
    finish_reason: str | None = None


class CacheTokens(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _CompletionTokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: CacheTokens | None = None


class _Completion(Struct):
    choices: Annotated[list[_CompletionChoice], Meta(min_length=1)]
    model: str | None = None
    usage: _CompletionTokens | None = None


def bill(
    model: HostedModel,
    input_tokens: int | None,
    output_tokens: int | None,
    total: int | None,
    cache: CacheTokens | None,
) -> PricedUsage:
    if input_tokens is not None and output_tokens is not None and total is not None:
        # xAI and Gemini count reasoning in the total alone, and charge for it as output.
        output_tokens = max(output_tokens, total - input_tokens)
    cache = cache or CacheTokens()
    return model.bill(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=cache.cached_tokens,
        written_tokens=cache.cache_write_tokens,
    )


def _reply(body: bytes, model: HostedModel) -> ModelTurn | TrialError:
    completion = msgspec.json.decode(body, type=_Completion)
    billed = bill(model, *structs.astuple(completion.usage or _CompletionTokens()))
    message, reason = completion.choices[0].message, completion.choices[0].finish_reason or ""
    if not (reason in _GIVEN_UP or _FINISHED.fullmatch(reason)):
        return failures.cut_short(reason, billed.usage)
    if reason in _GIVEN_UP or message is None:
        return failures.given_up(billed.usage)
    content = message.content or message.refusal or ""
    parts = [_ContentPart(text=content)] if isinstance(content, str) else content
    answer = [part.text for part in parts if part.type not in ("thinking", "reasoning")]
    text = "".join(answer)
    if not (reason or text or message.tool_calls):
        return failures.given_up(billed.usage)
    calls, signatures = [], {}
    for index, call in enumerate(message.tool_calls or ()):
        call_id = call.id or f"call_{index}"
        calls.append(decoded_call(call_id, call.function.name, call.function.arguments))
        if call.extra_content:
            signatures[call_id] = {"extra_content": call.extra_content}
    reasoning = {key: value for key in _REASONING if (value := getattr(message, key)) is not None}
    return ModelTurn(
        text,
        tuple(calls),
        billed,
        echo=(reasoning, signatures),
        model=completion.model,
        reasoned=any(reasoning.values()) or len(answer) < len(parts),
    )


ENDPOINT = Endpoint("/chat/completions", _request, _reply)
