"""OpenAI's Chat Completions, and any server that is compatible with it."""

from types import ModuleType
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from liftcheck.agents import Agent
from liftcheck.agents.chat import completions
from liftcheck.agents.chat.hosted import Api, HostedAgent, Price, unfinished
from liftcheck.agents.chat.turns import Conversation, ModelTurn
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.model.transcript import TrialError

DEFAULT_MODEL = "gpt-5.5"


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None
    # Gemini's compatible endpoint signs each call, and wants the signature back.
    extra_content: Json | None = None


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Tokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Tokens | None = None


def _connect(sdk: ModuleType, options: Json) -> Any | None:
    return sdk.AsyncOpenAI(**options) if options["api_key"] else None


def _request(model: str, conversation: Conversation) -> Json:
    body: Json = {"model": model, "messages": completions.messages(conversation)}
    if conversation.tools:
        body["tools"] = [completions.definition(tool) for tool in conversation.tools]
    return body


def _reply(body: bytes, price: Price) -> ModelTurn | TrialError:
    completion = msgspec.json.decode(body, type=_Completion)
    tokens = completion.usage or _Tokens()
    details = tokens.prompt_tokens_details or _Details()
    usage = price(
        input_tokens=tokens.prompt_tokens,
        output_tokens=tokens.completion_tokens,
        cached_tokens=details.cached_tokens,
        written_tokens=details.cache_write_tokens,
    )
    message, reason = completion.choices[0].message, completion.choices[0].finish_reason
    if reason in ("length", "content_filter"):
        return unfinished(reason, usage)
    content = message.content or message.refusal or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    if reason in ("error", "abort") or not (reason or text or message.tool_calls):
        return TrialError("provider", "the server gave up on the reply", usage=usage)
    calls, extras = [], {}
    for index, call in enumerate(message.tool_calls or ()):
        call_id = call.id or f"call_{index}"
        calls.append(completions.decoded_call(call_id, call.function.name, call.function.arguments))
        if call.extra_content:
            extras[call_id] = {"extra_content": call.extra_content}
    return ModelTurn(text, tuple(calls), usage, extras)


def create(spec: AgentSpec) -> Agent:
    api = Api(
        "openai", "OpenAIError", DEFAULT_MODEL, "/chat/completions", _connect, _request, _reply
    )
    return HostedAgent(api, spec)
