"""Serves a trial's tools over MCP from this process, to a coding agent that starts `bridge.py`."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from liftcheck import limits
from liftcheck.model.content import Json
from liftcheck.text import decode_lossy
from liftcheck.tools.offer import Offered, output_schema, with_structure
from liftcheck.tools.results import ToolResult

Answer = Callable[[str, Json], Awaitable[ToolResult]]


@asynccontextmanager
async def served(
    servers: Mapping[str, Server[Any]], scratch: Path
) -> AsyncIterator[dict[str, list[str]]]:
    conversations: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        conversations.add(asyncio.create_task(_converse(servers, reader, writer)))

    folder = Path(tempfile.mkdtemp(prefix="", dir=scratch))
    # A copy, since a sandbox hides the place where liftcheck is installed.
    bridge = folder / "bridge.py"
    bridge.write_bytes(Path(__file__).with_name("bridge.py").read_bytes())
    with _short_name(folder) as short:
        listener = await asyncio.start_unix_server(accept, f"{short}/s", limit=limits.REPLY_BYTES)
    try:
        python = os.path.realpath(sys.executable)
        yield {name: [python, "-IS", str(bridge), str(folder), name] for name in servers}
    finally:
        listener.close()
        for conversation in conversations:
            conversation.cancel()
        await asyncio.gather(*conversations, return_exceptions=True)


@contextmanager
def _short_name(folder: Path) -> Iterator[str]:
    """Gives the folder a short path, since a socket's may have only about 100 bytes."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else str(folder)
    finally:
        os.close(descriptor)


def mcp_server(
    name: str,
    offered: Mapping[str, Offered],
    instructions: str | None,
    answer: Answer,
    on_listed: Callable[[str], None],
) -> Server[Any]:
    own = {key: offer.tool for key, offer in offered.items() if offer.server == name}
    keys = {tool.name: key for key, tool in own.items()}
    schemas = {tool.name: output_schema(offered[key]) for key, tool in own.items()}

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        on_listed(name)
        tools = [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
            | ({"annotations": tool.annotations} if tool.annotations else {})
            | ({"outputSchema": schemas[tool.name]} if schemas[tool.name] else {})
            for tool in own.values()
        ]
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(_context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        result = await answer(keys.get(call.name, call.name), call.arguments or {})
        if schema := schemas.get(call.name):
            result = with_structure(result, schema) or result
        return types.CallToolResult.model_validate(
            {"content": result.content, "isError": result.is_error}
            | ({} if result.structured is None else {"structuredContent": result.structured})
        )

    return Server(
        name,
        version="1",
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


class _SocketAsFile:
    """A socket in the shape of the text file that the SDK's stdio transport reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.flush = writer.drain

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield decode_lossy(line)

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())


async def _converse(
    servers: Mapping[str, Server[Any]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    lines: Any = _SocketAsFile(reader, writer)
    try:
        server = servers[(await reader.readline()).decode().strip()]
        async with stdio_server(lines, lines) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        writer.close()
