"""The tools of one trial: answers each call, and keeps the record of them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec import structs

from liftcheck import matching
from liftcheck.model.agent import Task
from liftcheck.model.content import Json
from liftcheck.model.subject import Mock
from liftcheck.model.transcript import ToolCall, TrialError
from liftcheck.system.workspace import Workspace
from liftcheck.tools import plugin_mocks
from liftcheck.tools.offer import Offered, offered, schema_violation
from liftcheck.tools.results import ToolResult, from_value, text_result
from liftcheck.tools.shell import Shell

if TYPE_CHECKING:
    from liftcheck.tools.client import Connection

T = TypeVar("T")


class _UnforeseenError(Exception):
    """The case has no answer to this call. Holds the failure that the model is given."""


class _PlayerError(Exception):
    """The model that plays a tool gave no answer. Holds the kind and cause of the trial's error."""


class Toolbox:
    """Answers a trial's tool calls. Once `fault` or `aborted` is set, the trial is over."""

    def __init__(self, task: Task, workspace: Workspace) -> None:
        self._task = task
        self._workspace = workspace
        self._offered = offered(task)
        self._shell = Shell(task.agent_input, workspace, partial(self._ask_player, "the shell"))
        self._times_used: Counter[tuple[str, int]] = Counter()
        self._connection: Connection | None = None
        self._ended = asyncio.Event()
        self.tools = tuple(structs.replace(o.tool, name=name) for name, o in self._offered.items())
        self.instructions = task.toolset.instructions if task.toolset else None
        self.calls: list[ToolCall] = []
        # The servers that the agent has asked for their tools.
        self.servers_listed: set[str] = set()
        self.fault: TrialError | None = None
        self.aborted: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connection:
            await self._connection.close()

    async def call(self, name: str, arguments: Json) -> ToolResult:
        """Answers a call, and records it."""
        # Parallel calls are recorded as they were made, not as they end.
        position = len(self.calls)
        self.calls.append(ToolCall(name, arguments, mocked=True))
        unexpected = False
        try:
            result = await self._answer(name, arguments, position)
        except _UnforeseenError as failure:
            result, unexpected = text_result(str(failure), is_error=True), True
        except _PlayerError as failure:
            result = self._fail(TrialError(*failure.args))
        except Exception as error:
            result = self._fail(TrialError("harness", f"could not answer {name}: {error}"))
        self.calls[position] = structs.replace(
            self.calls[position], result=result.text, failed=result.is_error, unexpected=unexpected
        )
        return result

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[dict[str, list[str]]]:
        """Serves the tools, and gives for each server's name a command that speaks MCP on stdio."""
        if not self._offered:
            yield {}
            return
        from liftcheck.tools.serving import served

        self._shell.move_to_real_folder()
        async with served(self._servers(), self._workspace.scratch) as commands:
            yield commands

    @asynccontextmanager
    async def serve_over_http(self) -> AsyncIterator[dict[str, str]]:
        """Within `serve`, also gives for each server's name a URL that speaks MCP."""
        if not self._offered:
            yield {}
            return
        from liftcheck.tools.serving_http import served_over_http

        async with served_over_http(self._servers()) as urls:
            yield urls

    def _servers(self) -> dict[str, Any]:
        from liftcheck.tools.serving import mcp_server

        toolset = self._task.toolset
        notes = {toolset.name: toolset.instructions} if toolset else {}
        answer, on_listed = self._call_or_hold, self.servers_listed.add
        return {
            name: mcp_server(name, self._offered, notes.get(name), answer, on_listed)
            for name in dict.fromkeys(offer.server for offer in self._offered.values())
        }

    async def unless_ended(self, work: Awaitable[T]) -> T | None:
        """Awaits `work`, but cancels it and returns None on a fault or an abort."""
        working, ended = asyncio.ensure_future(work), asyncio.ensure_future(self._ended.wait())
        try:
            await asyncio.wait((working, ended), return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            ended.cancel()
            await asyncio.wait((working,))
        return None if working.cancelled() else working.result()

    async def _call_or_hold(self, name: str, arguments: Json) -> ToolResult:
        """Answers a call, but never returns if it ends the trial."""
        result = await self.call(name, arguments)
        if self._ended.is_set():
            # Any reply would reach the model as the tool's own.
            await asyncio.Event().wait()
        return result

    async def _answer(self, name: str, arguments: Json, position: int) -> ToolResult:
        offer = self._offered.get(name)
        if offer is None:
            raise _UnforeseenError(f"Unknown tool: {name}")
        if offer.origin == "mock":
            return await self._answer_plugin_mock(offer, name, arguments, position)
        mock = next((m for m in offer.mocks if not matching.differences(m.when, arguments)), None)
        if mock is None and self._task.toolset and name in self._task.toolset.live:
            self.calls[position] = ToolCall(name, arguments)
            return await self._call_live(name, arguments)
        if refusal := schema_violation(offer.tool, arguments):
            return text_result(refusal, is_error=True)
        if offer.origin == "shell":
            output = await self._shell.run(arguments["command"])
            if output.unexpected:
                raise _UnforeseenError(output.text)
            return text_result(output.text, is_error=output.exit_code != 0)
        if mock is None:
            reason = "nothing was found for these arguments" if offer.mocks else "not available"
            raise _UnforeseenError(f"Error executing tool {name}: {reason}")
        return self._next_reply(name, mock, arguments)

    def _next_reply(self, name: str, mock: Mock, arguments: Json) -> ToolResult:
        """Gives each of a mock's replies in turn, and then the last again."""
        key = name, id(mock)
        reply = mock.replies[min(self._times_used[key], len(mock.replies) - 1)]
        self._times_used[key] += 1
        if mock.templated:
            return plugin_mocks.filled(mock, reply, arguments)
        return from_value(reply.result, reply.error)

    async def _call_live(self, name: str, arguments: Json) -> ToolResult:
        from liftcheck.tools.client import Connection

        if elsewhere := self._workspace.live_tools:
            result: ToolResult = await elsewhere(name, arguments)
            return result
        assert self._task.toolset and self._task.toolset.server
        # A server for each trial, so that none sees what another did.
        self._connection = self._connection or Connection(
            self._task.toolset.server, self._workspace.isolation.env
        )
        return await self._connection.call(name, arguments)

    async def _answer_plugin_mock(
        self, offer: Offered, name: str, arguments: Json, position: int
    ) -> ToolResult:
        (mock,) = offer.mocks
        if reason := plugin_mocks.broken_expectation(mock, arguments):
            return self._abort(mock, reason)
        if mock.played_from is None:
            return self._next_reply(name, mock, arguments)
        prefix = f"mcp__{offer.server}__"
        earlier = [c for c in self.calls[:position] if c.name.startswith(prefix) and c.result]
        prompt = plugin_mocks.player_prompt(mock, name, arguments, earlier)
        reply = await self._ask_player(name, prompt, lambda reply: reply or None)
        if mock.abort_when and reply.startswith("ABORT:"):
            return self._abort(mock, reply.removeprefix("ABORT:").strip())
        return text_result(reply.removeprefix("ERROR:").strip(), reply.startswith("ERROR:"))

    async def _ask_player(self, part: str, prompt: str, read: Callable[[str], T | None]) -> T:
        """Asks the model that plays a tool, and gives what `read` makes of its reply."""
        ask = self._workspace.mock_model
        if ask is None:
            cause = f"{part} is played by the judge's model; choose it with --judge"
            raise _PlayerError("setup", cause)
        outcome = await ask(prompt, readable=lambda reply: read(reply.strip()) is not None)
        if isinstance(outcome, TrialError):
            # That model has had its retries; the agent's own calls are not to be paid again.
            kind = "setup" if outcome.kind == "setup" else "harness"
            raise _PlayerError(kind, f"the model playing {part} failed: {outcome.cause}")
        if (answer := read(outcome.reply.strip())) is None:
            cause = f"the model playing {part} gave no answer that can be used"
            raise _PlayerError("harness", cause)
        return answer

    def _abort(self, mock: Mock, reason: str) -> ToolResult:
        self.aborted = self.aborted or f"{mock.server}/{mock.tool}: {reason}"
        self._ended.set()
        return text_result(reason, is_error=True)

    def _fail(self, error: TrialError) -> ToolResult:
        self.fault = self.fault or error
        self._ended.set()
        return ToolResult(is_error=True)
