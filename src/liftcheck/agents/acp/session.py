"""One trial's conversation with an ACP agent."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Literal

import acp
from acp import schema
from acp.connection import Connection
from msgspec import structs

from liftcheck.agents import Conversation, failures, prompting
from liftcheck.agents.acp.calls import CallReader, ReportedCall, Update
from liftcheck.agents.acp.channel import Channel
from liftcheck.agents.acp.launch import AcpLaunch
from liftcheck.agents.coding.launch import as_plain_message
from liftcheck.display.wording import names, one_line
from liftcheck.model.transcript import Event, Outcome, TrialError
from liftcheck.text import well_formed

_GREETING_SECONDS = 120
# An agent that lists its commands does so as soon as the session exists.
_COMMANDS_SECONDS = 3
_LOGIN_REQUIRED = acp.RequestError.auth_required().code
_PASSING_CODES = (acp.RequestError.overloaded().code,)
_UPDATES = ("agent_message_chunk", "tool_call", "tool_call_update", "available_commands_update")
# Some agents end their turn at a refusal, where a person would tell them to go on.
_GO_ON = "That tool call is not allowed here. Go on without it."
_MOST_REFUSALS = 5
# Copilot CLI sends its notices and its errors as if the model had said them.
_COPILOT_NOTICES, _COPILOT_ERROR = ("Info: ", "Warning: "), "Error: "
# So do Goose and the forks of Gemini CLI with their errors.
_ERROR_AS_REPLY = re.compile(r"\s*(Ran into this error|\[API Error): ")
_NO_ANSWER = (
    "gave no answer in the Agent Client Protocol; check that its command has the flag for that, "
    "such as --acp"
)


class _UnusableError(Exception):
    """Every trial would fail so. Holds the words that follow the program's name."""


class AcpSession(Conversation):
    def __init__(self, launch: AcpLaunch, urls: Mapping[str, str]) -> None:
        self._launch = launch
        self._record = launch.record
        self._box = launch.box
        self._urls = urls
        self._title = f"`{one_line(launch.spec.command or '', 60)}`"
        self._reader = CallReader(launch)
        self._channel = Channel(launch)
        self._connection = Connection(self._handle, self._channel)
        self._greeting: schema.InitializeResponse | None = None
        self._calls: dict[str, ReportedCall] = {}
        self._commands: dict[str, str] = {}
        self._has_commands = asyncio.Event()
        # The pieces of what the agent has said since its last call, and what it said before that.
        self._pieces: list[str] = []
        self._remark = ""
        self._was_refused = False
        self._last_heard = 0.0

    async def send(self, text: str) -> Outcome:
        self._last_heard = time.time()
        with self._record.turn():
            await self._box.unless_ended(self._turn(text))
        self._record.calls = self._reader.tool_calls(self._calls, self._box.calls)
        return self._record.outcome()

    def conclude(self, last: Outcome) -> Outcome:
        self._record.calls = self._reader.tool_calls(self._calls, self._box.calls)
        if not (isinstance(last, TrialError) and last.kind == "timeout"):
            return last
        if not self._greeting:
            return structs.replace(last, kind="setup", cause=f"{self._title} {_NO_ANSWER}")
        is_busy = any(call.status in ("pending", "in_progress") for call in self._calls.values())
        return last if is_busy else self._record.unanswered(self._last_heard) or last

    def steps(self) -> list[list[Event]]:
        return self._record.steps()

    async def close(self) -> None:
        await self._connection.close()

    async def _turn(self, typed: str) -> None:
        launch, error = self._launch, None
        try:
            prompt = launch.prompt(typed) if launch.session_id else await self._open(typed)
            await self._prompt(prompt)
        except _UnusableError as reason:
            error = TrialError("setup", f"{self._title} {reason}")
        except acp.RequestError as refusal:
            error = self._error_for(refusal)
        except ConnectionError:
            self._channel.raise_refusal()
            error = self._failure(self._channel.ending)
        self._record.error = self._record.error or error

    async def _open(self, typed: str) -> str:
        """Starts the session, and returns its first prompt."""
        launch = self._launch
        hello = schema.InitializeRequest(
            protocol_version=acp.PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(),
            client_info=schema.Implementation(name="liftcheck", version=version("liftcheck")),
        )
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                greeting = await self._request("initialize", hello, schema.InitializeResponse)
        except TimeoutError:
            raise _UnusableError(_NO_ANSWER) from None
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            spoken = f"speaks version {greeting.protocol_version} of the protocol"
            raise _UnusableError(f"{spoken}, and liftcheck version {acp.PROTOCOL_VERSION}")
        self._greeting = greeting
        request = schema.NewSessionRequest(
            cwd=str(launch.workspace.folder), mcp_servers=self._servers(greeting)
        )
        session = await self._request("session/new", request, schema.NewSessionResponse)
        options = await self._choose(session.session_id, session.config_options, "model")
        await self._choose(session.session_id, options, "effort")
        if not launch.task.bare:
            # Both arms wait, so that neither seems the slower.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_commands.wait(), _COMMANDS_SECONDS)
            launch.note_installed_copies(self._commands)
        prompt = prompting.paragraphs(launch.preamble(self._commands), launch.prompt(typed))
        launch.session_id = session.session_id
        return prompt

    def _servers(self, greeting: schema.InitializeResponse) -> list[Any]:
        """The mocks, over HTTP where the agent takes that: Copilot CLI passes over the others."""
        abilities = greeting.agent_capabilities and greeting.agent_capabilities.mcp_capabilities
        if abilities and abilities.http and self._launch.workspace.isolation.network:
            return [
                schema.HttpMcpServer(type="http", name=name, url=url, headers=[])
                for name, url in self._urls.items()
            ]
        return [
            schema.McpServerStdio(name=name, command=argv[0], args=argv[1:], env=[])
            for name, argv in self._launch.served.items()
        ]

    async def _choose(self, session_id: str, options: Any, flag: Literal["model", "effort"]) -> Any:
        """Sets the session's option for this flag, and returns its options as they then are."""
        wanted = self._launch.model if flag == "model" else self._launch.spec.effort
        category = "model" if flag == "model" else "thought_level"
        if not wanted:
            return options
        option = next((option for option in options or () if option.category == category), None)
        groups = (getattr(entry, "options", [entry]) for entry in getattr(option, "options", ()))
        values = [choice.value for group in groups for choice in group]
        if option is None or wanted not in values:
            offer = f"it has {names(values)}" if values else "put its own flag in the command"
            raise _UnusableError(f'does not offer the {flag} "{wanted}"; {offer}')
        request = schema.SetSessionConfigOptionSelectRequest(
            session_id=session_id, config_id=option.id, value=wanted
        )
        answer = schema.SetSessionConfigOptionResponse
        return (await self._request("session/set_config_option", request, answer)).config_options

    async def _prompt(self, prompt: str) -> None:
        record, calls_before = self._record, len(self._calls)
        self._remark = ""
        # One of the agent's own commands could widen its rights.
        reason = await self._ask(as_plain_message(prompt), self._images())
        for _ in range(_MOST_REFUSALS):
            if self._was_refused and not (self._pieces or record.error):
                reason = await self._ask(_GO_ON, [])
        last = self._pieces[-1] if self._pieces else ""
        record.reply = "".join(self._pieces) or self._remark
        record.out_of_turns = reason == "max_turn_requests"
        if self._is_copilot and last.startswith(_COPILOT_ERROR):
            record.error = self._failure(f"failed: API {last}")
        elif _ERROR_AS_REPLY.match(last):
            record.error = self._failure(f"failed: {last}")
        elif reason in ("max_tokens", "refusal") or (reason == "cancelled" and not record.error):
            record.error = failures.cut_short(reason)
        elif not (record.reply or record.out_of_turns or len(self._calls) > calls_before):
            record.error = record.error or self._failure("ended without an answer")
        elif page := self._reader.unreadable_page(self._calls.values()):
            raise _UnusableError(f"could not read {page}; it may refuse files that git ignores")
        elif missed := self._launch.served.keys() - self._box.servers_listed:
            raise _UnusableError(
                f"did not load the mocked tools of {names(sorted(missed))}; "
                "it may need a flag to trust its folder"
            )

    async def _ask(self, text: str, images: list[Any]) -> str:
        """Sends one prompt, and returns why the agent stopped."""
        self._pieces, self._was_refused = [], False
        blocks = [schema.TextContentBlock(type="text", text=well_formed(text)), *images]
        request = schema.PromptRequest(session_id=self._launch.session_id or "", prompt=blocks)
        answer = await self._request("session/prompt", request, schema.PromptResponse)
        return str(answer.stop_reason)

    def _images(self) -> list[Any]:
        images = self._launch.images()
        abilities = self._greeting and self._greeting.agent_capabilities
        if images and not (abilities and getattr(abilities.prompt_capabilities, "image", False)):
            raise _UnusableError("takes no images; choose another judge")
        return [
            schema.ImageContentBlock(type="image", data=image.base64, mime_type=image.media_type)
            for image in images.values()
        ]

    async def _request(self, method: str, request: Any, answer: Any) -> Any:
        fields = request.model_dump(mode="json", by_alias=True, exclude_none=True)
        return _validated(answer, await self._connection.send_request(method, fields), method)

    async def _handle(self, method: str, fields: Any, is_notification: bool) -> Any:
        """Takes one message from the agent. It never waits, so messages keep their order."""
        self._last_heard = time.time()
        try:
            if method == "session/request_permission":
                return self._permit(_validated(schema.RequestPermissionRequest, fields, method))
            if method == "session/update":
                match fields:
                    case {"update": {"sessionUpdate": str(kind)}} if kind not in _UPDATES:
                        return None
                self._read_update(_validated(schema.SessionNotification, fields, method))
        except _UnusableError as reason:
            self._record.error = TrialError("setup", f"{self._title} {reason}")
            await self._channel.close()
        if not is_notification:
            raise acp.RequestError.method_not_found(method)
        return None

    def _read_update(self, notification: schema.SessionNotification) -> None:
        update = notification.update
        if isinstance(update, schema.AvailableCommandsUpdate):
            self._commands = {entry.name: entry.description for entry in update.available_commands}
            self._has_commands.set()
        elif isinstance(update, Update):
            call = self._update_call(update)
            if tool := self._reader.oversteps(call):
                raise _UnusableError(
                    f"used {tool} without asking, and it is not granted; "
                    f"add --allow-tools {tool}, or set the agent to ask first"
                )
        elif isinstance(update, schema.AgentMessageChunk):
            text = getattr(update.content, "text", "")
            is_notice = self._is_copilot and text.startswith(_COPILOT_NOTICES)
            if text and not is_notice and notification.session_id == self._launch.session_id:
                self._record.add_remark(text, continues=bool(self._pieces))
                self._pieces.append(text)

    def _update_call(self, update: Update, *, is_request: bool = False) -> ReportedCall:
        if update.tool_call_id not in self._calls:
            self._calls[update.tool_call_id] = ReportedCall()
            self._record.call_began(update.tool_call_id)
            self._remark, self._pieces = "".join(self._pieces) or self._remark, []
            self._was_refused = False
        call = self._calls[update.tool_call_id]
        call.add(update, is_request=is_request)
        return call

    def _permit(self, request: schema.RequestPermissionRequest) -> schema.RequestPermissionResponse:
        call = self._update_call(request.tool_call, is_request=True)
        call.permitted = self._reader.is_granted(call)
        self._was_refused |= not call.permitted
        # "Always" would let later calls through unasked.
        kinds = ("allow_once",) if call.permitted else ("reject_once", "reject_always")
        fitting = (option for kind in kinds for option in request.options if option.kind == kind)
        if option := next(fitting, None):
            chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
            return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    @property
    def _is_copilot(self) -> bool:
        about = self._greeting and self._greeting.agent_info
        return bool(about and about.name == "Copilot")

    def _error_for(self, refusal: acp.RequestError) -> TrialError:
        message = f"{refusal} {refusal.data or ''}".strip()
        if refusal.code == _LOGIN_REQUIRED:
            return TrialError(
                "setup",
                f"{self._title} wants a login ({one_line(message, 200)}); a trial cannot read "
                "your home folder, so give it a key or token with --pass-env NAME",
            )
        if refusal.code in _PASSING_CODES:
            return TrialError("provider", f"{self._title} failed: {one_line(message, 500)}")
        return self._failure(f"failed: {message} (code {refusal.code})")

    def _failure(self, what: str) -> TrialError:
        """The error for a failure in words. Before the first prompt, every trial would meet it."""
        error = failures.from_message(f"{self._title} {what}")
        is_early = error.kind == "agent" and not self._launch.session_id
        return structs.replace(error, kind="setup") if is_early else error


def _validated(model: Any, fields: object, method: str) -> Any:
    try:
        return model.model_validate(fields, context=acp.WIRE_VALIDATION_CONTEXT)
    except ValueError as error:
        problem = one_line(str(error), 200)
        raise _UnusableError(f"broke the protocol in {method}: {problem}") from None
