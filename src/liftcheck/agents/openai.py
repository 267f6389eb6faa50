"""OpenAI, through its Responses API, and any server that speaks Chat Completions."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from liftcheck.agents import completions, failures
from liftcheck.agents.chat import Chat, Image, ModelTurn, ResultsTurn, Turn, UserTurn, images_in
from liftcheck.agents.hosted import Endpoint, HostedAgent, HostedModel
from liftcheck.model.content import Json
from liftcheck.model.transcript import TrialError

_DOES_NOT_REASON = re.compile(r"(ft:|openai/|chat)?gpt-[34]|.*-chat(-latest)?$")


class OpenAIAgent(HostedAgent):
    vendor = "openai"
    host = "api.openai.com"
    sdk_error = "OpenAIError"
    default_model = "gpt-5.5"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    _tools_need_responses = False

    @property
    def endpoint(self) -> Endpoint:
        api = self._spec.openai_api or ("responses" if self._at_vendor else "chat")
        return _RESPONSES if api == "responses" else completions.ENDPOINT

    def _connect(self, options: Json) -> Any | None:
        env = self._spec.env
        payer = {"organization": env.get("OPENAI_ORG_ID"), "project": env.get("OPENAI_PROJECT_ID")}
        return self._sdk.AsyncOpenAI(**options, **payer) if options["api_key"] else None

    async def complete(self, chat: Chat) -> ModelTurn | TrialError:
        if chat.tools and self._tools_need_responses:
            return await self._post(_RESPONSES, chat)
        turn = await self._post(self.endpoint, chat)
        # A proxy passes on OpenAI's word that this model takes tools only at the other endpoint.
        if isinstance(turn, TrialError) and chat.tools and "use /v1/responses" in turn.cause:
            if self._spec.openai_api:
                return TrialError("setup", f"{turn.cause}; use --openai-api responses")
            self._tools_need_responses = True
            return await self._post(_RESPONSES, chat)
        return turn


def _request(model: HostedModel, chat: Chat) -> Json:
    items = [item for turn in chat.turns for item in _items(turn, len(chat.turns) == 1)]
    # Nothing is kept at OpenAI, so each request brings the reasoning back, encrypted.
    body: Json = {"model": model.name, "input": items, "store": False}
    if not _DOES_NOT_REASON.match(model.name):
        body["include"] = ["reasoning.encrypted_content"]
    if model.effort:
        body["reasoning"] = {"effort": model.effort}
    if chat.system:
        body["instructions"] = chat.system
    if chat.tools:
        # Left to itself, this API makes a schema strict, and so every optional argument required.
        functions = map(completions.function, chat.tools)
        body["tools"] = [{"type": "function", **fields, "strict": False} for fields in functions]
    return body


def _items(turn: Turn, alone: bool) -> Iterator[Json]:
    if isinstance(turn, UserTurn):
        if turn.text or turn.images or alone:
            yield {"role": "user", "content": _content(turn.text, turn.images)}
    elif isinstance(turn, ResultsTurn):
        for call, result in turn.results:
            output = _content(result.text, images_in(result))
            yield {"type": "function_call_output", "call_id": call.id, "output": output}
    elif turn.echo:
        yield from turn.echo
    else:
        if turn.text or not turn.calls:
            yield {"role": "assistant", "content": turn.text}
        for call in turn.calls:
            yield {"type": "function_call", "call_id": call.id, **completions.encoded_call(call)}


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    pictures = [
        {"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images
    ]
    return [*pictures, {"type": "input_text", "text": text}] if images else text


class _OutputPart(Struct):
    text: str = ""
    refusal: str = ""


class _OutputItem(Struct):
    type: str
    content: list[_OutputPart] | None = None
    phase: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: Any = None


class _ResponseTokens(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: completions.CacheTokens | None = None


class _Response(Struct):
    output: list[Json]
    status: str | None = None
    model: str | None = None
    error: Json | None = None
    incomplete_details: Json | None = None
    usage: _ResponseTokens | None = None


def _reply(body: bytes, model: HostedModel) -> ModelTurn | TrialError:
    response = msgspec.json.decode(body, type=_Response)
    bill = completions.bill(model, *structs.astuple(response.usage or _ResponseTokens()))
    if response.error:
        message = f"{response.error.get('message')} (code {response.error.get('code')})"
        return structs.replace(failures.from_message(message), usage=bill.usage)
    if response.status == "incomplete":
        reason = (response.incomplete_details or {}).get("reason")
        return failures.cut_short(str(reason), bill.usage)
    if response.status not in ("completed", None):
        return failures.given_up(bill.usage)
    items = msgspec.convert(response.output, list[_OutputItem])
    messages = [item for item in items if item.type == "message"]
    answers = [item for item in messages if item.phase != "commentary"] or messages
    texts = ("".join(part.text or part.refusal for part in m.content or ()) for m in answers)
    calls = tuple(
        completions.decoded_call(item.call_id, item.name, item.arguments)
        for item in items
        if item.type == "function_call"
    )
    return ModelTurn(
        "\n\n".join(texts),
        calls,
        bill,
        echo=response.output,
        model=response.model,
        reasoned=not messages and any(item.type == "reasoning" for item in items),
    )


_RESPONSES = Endpoint("/responses", _request, _reply)
create = OpenAIAgent
