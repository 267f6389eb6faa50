"""Serves a trial's tools over HTTP on this machine, to an agent that starts no MCP server."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from liftcheck import limits


class _Listener(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves Ctrl-C to the run."""
        return nullcontext()


@asynccontextmanager
async def served_over_http(servers: Mapping[str, Server[Any]]) -> AsyncIterator[dict[str, str]]:
    """Gives each server's URL, whose random path keeps other programs out."""
    paths = {name: f"/{secrets.token_hex(16)}" for name in servers}
    managers = {
        paths[name]: StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=limits.REPLY_BYTES
        )
        for name, server in servers.items()
    }
    requests: list[asyncio.Task[None]] = []

    async def answer(scope: Any, receive: Any, send: Any) -> None:
        manager = managers.get(scope["path"])
        if manager and scope["method"] == "POST":
            request = asyncio.create_task(manager.handle_request(scope, receive, send))
            requests.append(request)
            # Not awaited itself, as uvicorn would print a traceback when it is cancelled.
            await asyncio.wait([request])
            if not request.cancelled():
                return
        await send({"type": "http.response.start", "status": 405 if manager else 404})
        await send({"type": "http.response.body"})

    config = uvicorn.Config(answer, lifespan="off", ws="none", log_config=None, access_log=False)
    listener = _Listener(config)
    with socket.create_server(("127.0.0.1", 0)) as port:
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        listening = asyncio.create_task(listener.serve([port]))
        stack = AsyncExitStack()
        try:
            for manager in managers.values():
                await stack.enter_async_context(manager.run())
            yield {name: address + path for name, path in paths.items()}
        finally:
            listener.should_exit = listener.force_exit = True
            for request in requests:
                request.cancel()
            await asyncio.gather(*requests, return_exceptions=True)
            # Not `async with`, which would wrap the trial's own error in a group.
            await stack.aclose()
            await listening
