"""A model behind an HTTP API, reached through its vendor's SDK.

The SDK brings the endpoint, credentials and errors. Bodies go through its `post` as bytes,
because its typed layer costs more CPU than the request and accepts any malformed reply.
"""

import importlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, structs

from liftcheck.agents import Conversation, failures
from liftcheck.agents.chat import Chat, ModelTurn, open_chat
from liftcheck.agents.prices import PricedUsage, PriceList, key_payer, through
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Task
from liftcheck.model.content import Json, digest
from liftcheck.model.transcript import TrialError, Usage
from liftcheck.system.workspace import Workspace

# Raise this when a change here alters what models are sent, so that old trials are not reused.
_REVISION = 1
_NO_KEY = "no-key-is-set"
_OF_ONE_REQUEST = (b"content-length", b"idempotency-key", b"cookie")
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_ABOUT_EFFORT = re.compile(r"reasoning[._]effort|output_config|effort (parameter|level)", re.I)
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
# No context is this small, so a smaller count is that of a server which does not really count.
_SMALLEST_CONTEXT = 200
# A prompt that was cut has as many tokens as the context, or half of that and the few it keeps.
_CUT_AT = frozenset(2**power + kept for power in range(11, 18) for kept in (0, 2, 3))


class Model(Struct, frozen=True):
    name: str
    effort: str | None
    prices: PriceList

    def bill(self, **tokens: int | None) -> PricedUsage:
        return self.prices.bill(self.name, **tokens)


class Endpoint(Struct, frozen=True):
    """One wire format."""

    path: str
    request: Callable[[Model, Chat], Json]
    # Raises msgspec.DecodeError for a body that is not a reply.
    reply: Callable[[bytes, Model], ModelTurn | TrialError]


class Vendor(Struct, frozen=True):
    # Also the SDK's module, and the start of its environment variables.
    name: str
    host: str
    # The SDK's base class for errors.
    error: str
    default_model: str
    efforts: tuple[str, ...]
    # Given the SDK, the options for its client and the run's variables. None: no credentials.
    connect: Callable[[ModuleType, Json, Mapping[str, str]], Any | None]
    # Variables that can pay in place of the API key's.
    other_keys: tuple[str, ...] = ()


class HostedAgent:
    def __init__(self, vendor: Vendor, endpoint: Endpoint, spec: AgentSpec) -> None:
        if spec.effort and spec.effort not in vendor.efforts:
            message = f'the {vendor.name} agent has no effort "{spec.effort}"'
            raise UsageError(message, f"use {', '.join(vendor.efforts)}")
        self._vendor = vendor
        self._env = spec.env
        self._prefix = vendor.name.upper()
        self._url = _checked(spec.base_url or spec.env.get(f"{self._prefix}_BASE_URL"))
        keys = (f"{self._prefix}_API_KEY", *vendor.other_keys)
        self._payer = key_payer(spec, spec.env, *keys)
        self._client: Any = None
        # By path: the address, headers and time limits that the SDK gave a request that succeeded.
        self._envelopes: dict[str, Json] = {}
        host = urlsplit(self._url or "").hostname or vendor.host
        self.at_vendor = f".{host}".endswith(f".{vendor.host}")
        self.endpoint = endpoint
        name = spec.model or vendor.default_model
        self.model = Model(name, spec.effort, PriceList(spec.prices, self._url))
        version = digest(_REVISION, self._url, *filter(None, [spec.effort]))
        self.identity = AgentIdentity(vendor.name, name, version)

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            frozenset({"tool_calls"}),
            self.model.prices.knows(self.model.name),
            # A vendor names the snapshot that answered. Another server may say anything.
            identity_known=self.at_vendor and "latest" not in self.model.name,
            sees_subject_files=False,
            payer=through(self._payer, self._url),
        )

    async def start(self) -> None:
        vendor, env, variable = self._vendor, self._env, f"{self._prefix}_API_KEY"
        key = env.get(variable, "").strip()
        hint = f"set {variable} in the environment or in the repository's .env"
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that no key has", hint)
        self._sdk = importlib.import_module(vendor.name)
        self._httpx = importlib.import_module("httpx2")
        self._has_fixed_key = bool(key)
        try:
            self._http = _http_client(self._sdk, self._url or f"https://{vendor.host}", env)
            options = {
                "api_key": key or None,
                "base_url": self._url,
                "max_retries": 0,
                "default_headers": _headers(env.get(f"{self._prefix}_CUSTOM_HEADERS", "")),
                "http_client": self._http,
            }
            self._client = vendor.connect(self._sdk, options, env)
            if self._client is None and self._url:
                self._client = vendor.connect(self._sdk, options | {"api_key": _NO_KEY}, env)
        except Exception as error:  # It reads profiles, proxies and certificates, each its own way.
            hint = f"check the {self._prefix}_, proxy and certificate variables"
            raise UsageError(f"the {vendor.name} SDK cannot start: {error}", hint) from None
        if self._client is None:
            raise UsageError(f"the {vendor.name} agent has no API key", hint)

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        return open_chat(self.complete, task, workspace)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def complete(
        self, chat: Chat, endpoint: Endpoint | None = None
    ) -> ModelTurn | TrialError:
        endpoint = endpoint or self.endpoint
        content = msgspec.json.encode(endpoint.request(self.model, chat))
        try:
            response = await self._post(endpoint.path, content)
        except self._sdk.APIStatusError as error:
            return self._refused(error.response)
        except (self._sdk.APIConnectionError, self._httpx.RequestError, OSError) as error:
            why = str(error.__cause__ or "") or str(error) or type(error).__name__
            host = urlsplit(str(self._client.base_url)).netloc.rpartition("@")[2]
            return TrialError("provider", f"no complete answer from {host}: {why}")
        except getattr(self._sdk, self._vendor.error) as error:  # Such as a login that has lapsed.
            return TrialError("setup", str(error))
        if not response.is_success:
            return self._refused(response)
        turn = self._read(endpoint, response.content)
        if isinstance(turn, ModelTurn) and not self.at_vendor:
            return _prompt_was_cut(chat, turn.bill.usage) or turn
        return turn

    async def _post(self, path: str, content: bytes) -> Any:
        """The SDK spends much of a call's CPU on headers that, with a key, are always the same."""
        if envelope := self._envelopes.get(path):
            return await self._http.send(self._httpx.Request("POST", content=content, **envelope))
        response = await self._client.post(path, cast_to=self._httpx.Response, content=content)
        # A login's token can lapse, and the SDK renews it.
        if self._has_fixed_key and not response.history:
            sent = response.request
            self._envelopes[path] = {
                "url": sent.url,
                "headers": [
                    (k, v) for k, v in sent.headers.raw if k.lower() not in _OF_ONE_REQUEST
                ],
                "extensions": {"timeout": sent.extensions["timeout"]},
            }
        return response

    def _read(self, endpoint: Endpoint, body: bytes) -> ModelTurn | TrialError:
        try:
            try:
                return endpoint.reply(body, self.model)
            except _UNREADABLE:
                # Half of a character, which a model may write, makes the JSON invalid.
                lenient = json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False)
                return endpoint.reply(lenient.encode(errors="replace"), self.model)
        except _UNREADABLE as error:
            # Gateways report some failures with status 200.
            failure = failures.from_message(f"unreadable answer ({error}): {_complaint(body)}")
            return failure if failure.kind == "setup" else structs.replace(failure, kind="provider")

    def _refused(self, response: Any) -> TrialError:
        status, complaint = response.status_code, _complaint(response.content)
        failure = failures.from_status(status, complaint, response.headers)
        if status == 400 and self.model.effort and _ABOUT_EFFORT.search(complaint):
            return TrialError("setup", f"{failure.cause}; check --effort")
        remedy = {
            401: f"check {self._prefix}_API_KEY",
            404: f"check --model ({self.model.name}) and --base-url ({response.url.path})",
        }.get(status)
        return structs.replace(failure, cause=f"{failure.cause}; {remedy}") if remedy else failure


def unfinished(reason: str, usage: Usage) -> TrialError:
    """A part of a reply would pass checks that the whole might not, so it is never graded."""
    return TrialError("agent", f"the provider cut the reply short ({reason})", usage=usage)


def given_up(usage: Usage) -> TrialError:
    return TrialError("provider", "the server gave up on the reply", usage=usage)


def _prompt_was_cut(chat: Chat, usage: Usage) -> TrialError | None:
    """Ollama drops what does not fit its context, and answers as if nothing had happened."""
    counted = usage.input_tokens or 0
    if counted < _SMALLEST_CONTEXT:
        return None
    text = "\n".join(chat.texts())
    words = len(_WORD.findall(text)) if len(text) > 2 * counted else 0
    # A word takes at least a token, and a token is about four characters.
    if counted >= 0.8 * words and not (counted in _CUT_AT and len(text) > 4 * counted):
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
    """With the run's own proxy and certificates, which the SDK would look for in the process."""
    import ssl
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
    if "*" in exempt or any(bypass(host, {"no": ",".join(exempt)}) for host in _hosts(url)):
        proxy = None
    return sdk.DefaultAsyncHttpxClient(
        proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
        verify=ssl.create_default_context(cafile=file, capath=folder) if file or folder else True,
        trust_env=False,
    )


def _hosts(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.netloc.rpartition("@")[2]


def _checked(url: str | None) -> str | None:
    if not url:
        return None
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip().rstrip("/")
    except ValueError:
        pass
    raise UsageError(f"{url!r} is not a base URL", "write it like http://localhost:11434/v1")


def _complaint(body: bytes) -> str:
    try:
        parsed = msgspec.json.decode(body)
    except _UNREADABLE:
        parsed = None
    match parsed:
        case {"error": {"message": str(message)} as error}:
            code = error.get("code") or error.get("type")
            return f"{message} (code {code})" if code else message
    return body[:2000].decode(errors="replace") or "empty body"
