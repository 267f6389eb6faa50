"""A model behind an HTTP API, reached through its vendor's SDK.

The SDK brings the endpoint, credentials and errors. Bodies go through its `post` as bytes,
because its typed layer costs more CPU than the request and accepts any malformed reply.
"""

import importlib
import json
import re
import ssl
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Struct, structs

from liftcheck.agents import failures
from liftcheck.agents.chat import Chat, ChatAgent, ModelTurn
from liftcheck.agents.prices import PricedUsage, PriceList, key_payer, through
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec
from liftcheck.model.content import Json, digest
from liftcheck.model.transcript import TrialError, Usage
from liftcheck.text import decode_lossy, encode_lossy

# Raise this when a change here alters what models are sent, so that old trials are not reused.
_REVISION = 1
_NO_KEY = "no-key-is-set"
_CONNECT_SECONDS = 10.0
# A provider's console may give the address of an endpoint in place of the base.
_ENDPOINT_PATH = re.compile(r"(/(chat/completions|responses|messages))?/*$")
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_ABOUT_EFFORT = re.compile(r"reasoning[._]effort|output_config|effort (parameter|level)", re.I)
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
# No context is this small, so a smaller count is that of a server which does not really count.
_SMALLEST_CONTEXT = 200
# A prompt that Ollama cut has as many tokens as the context, or half of that and the few it keeps.
_CUT_AT = frozenset(2**power + kept for power in range(11, 18) for kept in (0, 2, 3))


class HostedModel(Struct, frozen=True):
    name: str
    effort: str | None
    prices: PriceList

    def bill(self, **tokens: int | None) -> PricedUsage:
        return self.prices.bill(self.name, **tokens)


class Endpoint(Struct, frozen=True):
    """One wire format."""

    path: str
    request: Callable[[HostedModel, Chat], Json]
    # Raises msgspec.DecodeError for a body that is not a reply.
    reply: Callable[[bytes, HostedModel], ModelTurn | TrialError]
    # Makes such a body from a stream of events. Raises ValueError.
    assemble: Callable[[bytes], bytes] | None = None


class HostedAgent(ChatAgent):
    """All that does not differ by vendor. A subclass sets these attributes."""

    # Also the SDK's module, and the start of its environment variables.
    vendor: str
    host: str
    # The name of the SDK's base class for errors.
    sdk_error: str
    default_model: str
    efforts: tuple[str, ...]
    # Variables that can pay in place of the API key's.
    other_keys: tuple[str, ...] = ()

    def __init__(self, spec: AgentSpec) -> None:
        if spec.effort and spec.effort not in self.efforts:
            message = f'the {self.vendor} agent has no effort "{spec.effort}"'
            raise UsageError(message, f"use {', '.join(self.efforts)}")
        self._spec = spec
        self._prefix = self.vendor.upper()
        self._url = _checked_url(spec.base_url or spec.env.get(f"{self._prefix}_BASE_URL"))
        self._payer = key_payer(spec, spec.env, f"{self._prefix}_API_KEY", *self.other_keys)
        self._client: Any = None
        host = urlsplit(self._url or "").hostname or self.host
        self._at_vendor = f".{host}".endswith(f".{self.host}")
        name = spec.model or self.default_model
        self.model = HostedModel(name, spec.effort, PriceList(spec.prices, self._url))
        version = digest(_REVISION, self._url, spec.effort, self.endpoint.path)
        self.identity = AgentIdentity(self.vendor, name, version)
        self.abilities = Abilities(
            frozenset({"tool_calls"}),
            self.model.prices.knows(name),
            # A vendor names the snapshot that answered. Another server may say anything.
            identity_known=self._at_vendor and "latest" not in name,
            sees_subject_files=False,
            payer=through(self._payer, self._url),
        )

    @property
    @abstractmethod
    def endpoint(self) -> Endpoint: ...

    @abstractmethod
    def _connect(self, options: Json) -> Any | None:
        """Makes the SDK's client with these options. None if it has no credentials."""

    async def start(self) -> None:
        env, variable = self._spec.env, f"{self._prefix}_API_KEY"
        key = env.get(variable, "").strip()
        hint = f"set {variable} in the environment or in the repository's .env"
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that cannot be part of a key", hint)
        if self._spec.unconfirmed and not self._payer:
            # With no key, the SDK would look for a login of the user's, and send that.
            key = _NO_KEY
        self._sdk = importlib.import_module(self.vendor)
        self._httpx = importlib.import_module("httpx2")
        # The SDK would add an endpoint's path after a query, such as Azure's `api-version`.
        base, _, query = (self._url or "").partition("?")
        try:
            options = {
                "api_key": key or None,
                "base_url": _ENDPOINT_PATH.sub("", base) or None,
                "default_query": dict(parse_qsl(query, keep_blank_values=True)),
                # Retries and the time limit are the run's, which counts them.
                "max_retries": 0,
                "timeout": self._httpx.Timeout(None, connect=_CONNECT_SECONDS),
                "default_headers": _headers(env.get(f"{self._prefix}_CUSTOM_HEADERS", "")),
                "http_client": _http_client(self._sdk, self._url or f"https://{self.host}", env),
            }
            self._client = self._connect(options)
            if self._client is None and self._url:
                self._client = self._connect(options | {"api_key": _NO_KEY})
        except Exception as error:  # It reads profiles, proxies and certificates, each its own way.
            hint = f"check the {self._prefix}_, proxy and certificate variables"
            raise UsageError(f"the {self.vendor} SDK cannot start: {error}", hint) from None
        if self._client is None:
            raise UsageError(f"the {self.vendor} agent has no API key", hint)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def complete(self, chat: Chat) -> ModelTurn | TrialError:
        return await self._post(self.endpoint, chat)

    async def _post(self, endpoint: Endpoint, chat: Chat) -> ModelTurn | TrialError:
        content = msgspec.json.encode(endpoint.request(self.model, chat))
        try:
            response = await self._client.post(
                endpoint.path, cast_to=self._httpx.Response, content=content
            )
        except self._sdk.APIStatusError as error:
            return self._refused(error.response)
        except (self._sdk.APIConnectionError, self._httpx.RequestError, OSError) as error:
            reason = str(error.__cause__ or "") or str(error) or type(error).__name__
            host = urlsplit(str(self._client.base_url)).netloc.rpartition("@")[2]
            return TrialError("provider", f"no complete answer from {host}: {reason}")
        except getattr(self._sdk, self.sdk_error) as error:  # Such as a login that has lapsed.
            return TrialError("setup", str(error))
        turn = self._read(endpoint, response)
        if isinstance(turn, ModelTurn) and not self._at_vendor:
            return _cut_prompt_error(chat, turn.bill.usage, self.model, response.content) or turn
        return turn

    def _read(self, endpoint: Endpoint, response: Any) -> ModelTurn | TrialError:
        body = response.content
        try:
            if endpoint.assemble and "event-stream" in response.headers.get("content-type", ""):
                body = endpoint.assemble(body)
            try:
                return endpoint.reply(body, self.model)
            except _UNREADABLE:
                # Half of a character, which a model may write, makes the JSON invalid.
                lenient = json.dumps(json.loads(decode_lossy(body)), ensure_ascii=False)
                return endpoint.reply(encode_lossy(lenient), self.model)
        except _UNREADABLE as error:
            # Gateways report some failures with status 200, and so does a stream.
            complaint = failures.complaint(body)
            failure = failures.from_message(f"unreadable answer ({error}): {complaint}")
            return failure if failure.kind == "setup" else structs.replace(failure, kind="provider")

    def _refused(self, response: Any) -> TrialError:
        status, complaint = response.status_code, failures.complaint(response.content)
        failure = failures.from_status(status, complaint, response.headers)
        if status == 400 and self.model.effort and _ABOUT_EFFORT.search(complaint):
            return TrialError("setup", f"{failure.cause}; check --effort")
        remedy = {
            401: f"check {self._prefix}_API_KEY",
            404: f"check --model ({self.model.name}) and --base-url ({response.url.path})",
        }.get(status)
        return structs.replace(failure, cause=f"{failure.cause}; {remedy}") if remedy else failure


def _cut_prompt_error(
    chat: Chat, usage: Usage, model: HostedModel, body: bytes
) -> TrialError | None:
    """Tells from the token count whether the server dropped a part of the prompt, as Ollama does.

    A vendor's own model refuses a prompt that is too long, behind a gateway too.
    """
    counted, is_ollama = usage.input_tokens or 0, b'"fp_ollama"' in body
    if counted < _SMALLEST_CONTEXT or (not is_ollama and PriceList().knows(model.name)):
        return None
    text = "\n".join(chat.texts())
    words = len(_WORD.findall(text)) if len(text) > 2 * counted else 0
    # A word takes at least a token, and a token is about four characters.
    fills_context = is_ollama and counted in _CUT_AT and len(text) > 4 * counted
    if counted >= 0.8 * words and not fills_context:
        return None
    cause = (
        f"the server read {counted:,} tokens of a prompt of {words:,} words, so it cut the prompt "
        "to fit its context; give it a longer one (for Ollama, OLLAMA_CONTEXT_LENGTH)"
    )
    return TrialError("agent", cause, usage=usage)


def _headers(lines: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in lines.splitlines())
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def _http_client(sdk: ModuleType, url: str, env: Mapping[str, str]) -> Any:
    """Makes a client with the run's proxy and certificates, in place of the process's."""
    import urllib.request

    def variable(name: str) -> str | None:
        return env.get(name, env.get(name.upper())) or None

    parts = urlsplit(url)
    proxy = variable(f"{parts.scheme}_proxy") or variable("all_proxy")
    file, folder = env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None
    if not (proxy or file or folder):
        return sdk.DefaultAsyncHttpxClient()
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    exempt = [name.strip().removeprefix("*.") for name in (variable("no_proxy") or "").split(",")]
    hosts = parts.hostname or "", parts.netloc.rpartition("@")[2]
    if "*" in exempt or any(bypass(host, {"no": ",".join(exempt)}) for host in hosts):
        proxy = None
    return sdk.DefaultAsyncHttpxClient(
        proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
        verify=_certificates(file, folder) if file or folder else True,
        trust_env=False,
    )


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Reads certificates once for the agent, its judges and its user, since that is slow."""
    return ssl.create_default_context(cafile=file, capath=folder)


def _checked_url(url: str | None) -> str | None:
    if not url:
        return None
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip().rstrip("/")
    except ValueError:
        pass
    raise UsageError(f"{url!r} is not a base URL", "write it like http://localhost:11434/v1")
