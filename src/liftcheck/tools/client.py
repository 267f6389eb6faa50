"""A connection to a real MCP server, whose every failure ends in one clear message."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from liftcheck import limits
from liftcheck.masking import end_of, start_of
from liftcheck.model.content import Json
from liftcheck.model.subject import Server
from liftcheck.system import platform
from liftcheck.system.folders import temporary_folder
from liftcheck.system.process_tree import ProcessTree
from liftcheck.text import decode_lossy
from liftcheck.tools.results import ToolResult, text_result

T = TypeVar("T")

# The SDK does not tell the exit status, and spares the children of a server that ended by itself.
_SUPERVISOR = '"$0" -c "$1"; echo $? > "$2"; kill -KILL 0'
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_STDERR_READ, _STDERR_SHOWN = 16384, 2000

# It logs tracebacks for the failures that are reported here in plain words.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())


class ServerError(Exception):
    pass


class Connection:
    """Starts the server at once. Any task may use it, which the SDK's own client forbids."""

    def __init__(
        self, server: Server, env: Mapping[str, str], seconds: float = limits.FETCH_SECONDS
    ) -> None:
        self._env = env
        self._server = server
        self._seconds = seconds
        self._cleanup = ExitStack()
        notes = self._cleanup.enter_context(temporary_folder())
        self._stderr, self._status = Path(notes, "stderr"), Path(notes, "status")
        self._tree = ProcessTree()
        self._cleanup.callback(self._tree.end)
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._trouble: str | None = None
        self._refusal: str | None = None
        self._stray_line: str | None = None
        self._scope = anyio.CancelScope()
        self._holder = asyncio.create_task(self._hold())

    async def close(self) -> None:
        self._scope.cancel()
        # Even a cancelled caller waits for the server to be gone.
        try:
            await asyncio.shield(self._holder)
        finally:
            await asyncio.wait((self._holder,))
            self._cleanup.close()

    async def listing(self) -> Json:
        """Fetches every page of `tools/list`, and the server's name and instructions."""
        client = await self._ready()
        tools: list[Json] = []
        cursor = None
        for _ in range(limits.TOOL_PAGES):
            try:
                page = await self._watched(client.list_tools(cursor=cursor), self._seconds)
            except MCPError as error:
                raise await self._failure(f"refused to list its tools: {error}") from None
            tools += map(_on_the_wire, page.tools)
            if not (cursor := page.next_cursor):
                name = client.server_info and client.server_info.name
                return {"tools": tools, "instructions": client.instructions, "name": name}
        raise await self._failure(f"lists more than {limits.TOOL_PAGES} pages of tools")

    async def call(self, name: str, arguments: Json) -> ToolResult:
        client = await self._ready()
        try:
            result = await self._watched(client.call_tool(name, arguments), None)
        except MCPError as error:
            return text_result(f"MCP error {error.code}: {error.message}", is_error=True)
        blocks = tuple(map(_on_the_wire, result.content))
        return ToolResult(blocks, result.structured_content, result.is_error)

    async def _ready(self) -> Client:
        return await self._watched(asyncio.shield(self._client), self._seconds)

    async def _watched(self, work: Awaitable[T], seconds: float | None) -> T:
        """Awaits `work` while the server lives. Raises MCPError only for one that it sent."""
        working = asyncio.ensure_future(work)
        both: list[asyncio.Future[Any]] = [working, self._holder]
        try:
            await asyncio.wait(both, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            finished = not working.cancel()
        error = working.exception() if finished and not working.cancelled() else None
        if finished and not self._trouble:
            if error is None or self._is_a_reply(error):
                return working.result()
            self._trouble = self._in_words(error)
        raise await self._failure(self._trouble or f"did not answer within {seconds:g} s")

    def _is_a_reply(self, error: BaseException) -> bool:
        if isinstance(error, ConnectionClosedError) or not isinstance(error, MCPError):
            return False
        # The SDK turns a failed HTTP request into such an error as well.
        return self._refusal is None or error.code == types.INVALID_PARAMS

    async def _failure(self, trouble: str) -> ServerError:
        self._trouble = trouble
        self._scope.cancel()
        await asyncio.wait((self._holder,))
        message = f"the MCP server `{self._server.command or self._server.url}` {trouble}"
        if self._stray_line:
            message += f"; it wrote {start_of(self._stray_line, 200)!r} to stdout"
        if self._server.url or not self._stderr.exists():
            return ServerError(message)
        with self._stderr.open("rb") as stderr:
            stderr.seek(max(0, self._stderr.stat().st_size - _STDERR_READ))
            end = end_of(decode_lossy(stderr.read(_STDERR_READ)).strip(), _STDERR_SHOWN)
        last_words = f"its stderr ends:\n{end}" if end else "its stderr is empty"
        return ServerError(f"{message}; {last_words}")

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    self._client.set_result(await self._connect(stack))
                    await anyio.sleep_forever()
        except Exception as error:
            self._trouble = self._trouble or self._in_words(error)

    async def _connect(self, stack: AsyncExitStack) -> Client:
        def client(mode: str) -> Client:
            return Client(
                self._transport(),
                mode=mode,
                cache=None,
                validate_tool_results=False,
                message_handler=self._on_message,
            )

        # The handshake comes first: older servers crash or stay silent on the newer probe.
        try:
            return await stack.enter_async_context(client("legacy"))
        except* MCPError as refused:
            code = getattr(_first(refused), "code", None)
            if code not in (types.METHOD_NOT_FOUND, types.UNSUPPORTED_PROTOCOL_VERSION):
                raise
        return await stack.enter_async_context(client("auto"))

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self._server
        if server.url:
            headers = {name: _expanded(value, self._env) for name, value in server.headers.items()}
            async with (
                httpx2.AsyncClient(
                    headers=headers, timeout=None, event_hooks={"response": [self._on_response]}
                ) as http,
                streamable_http_client(
                    _expanded(server.url, self._env), http_client=http
                ) as streams,
            ):
                yield streams
            return
        added = {name: _expanded(value, self._env) for name, value in server.env.items()}
        shell = platform.shell(self._env)
        started = StdioServerParameters(
            command=shell,
            args=["-c", _SUPERVISOR, shell, f"{server.command}", str(self._status)],
            cwd=server.folder,
            env={**self._env, **added, **self._tree.environment},
        )
        with self._stderr.open("w", encoding="utf-8") as stderr:
            async with stdio_client(started, stderr) as streams:
                yield streams

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            self._refusal = status if response.is_error else None

    async def _on_message(self, message: object) -> None:
        """Passes over a line of a log, as agents do, and keeps it in case the server fails."""
        if isinstance(message, ValidationError):
            self._stray_line = str(message.errors()[0]["input"]).strip() or self._stray_line

    def _in_words(self, error: BaseException) -> str:
        error = _first(error)
        if isinstance(error, ServerError):
            return str(error)
        if isinstance(error, ValidationError):
            wrong = error.errors()[0]
            return f"sent an invalid reply: {'.'.join(map(str, wrong['loc']))}: {wrong['msg']}"
        if isinstance(error, ConnectionClosedError) and self._status.exists():
            return f"exited with status {self._status.read_text(encoding='ascii').strip()}"
        if self._refusal:
            return f"answered {self._refusal}: {error}"
        return f"failed: {str(error) or type(error).__name__}"


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _on_the_wire(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_unset=True))


def _expanded(text: str, env: Mapping[str, str]) -> str:
    try:
        return _VARIABLE.sub(lambda variable: env[variable[1]], text)
    except KeyError as unset:
        raise ServerError(
            f"needs the variable {unset.args[0]}, which is not set; --pass-env takes it from .env"
        ) from None
