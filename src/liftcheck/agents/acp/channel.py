"""Carries the SDK's messages to and from the agent's process."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from liftcheck.agents.acp.launch import AcpLaunch
from liftcheck.agents.coding.logs import decoded
from liftcheck.masking import start_of
from liftcheck.model.content import Json
from liftcheck.text import decode_lossy

_QUOTED_CHARACTERS = 200


class Channel:
    """The SDK's transport. Its own would start the program outside the sandbox."""

    def __init__(self, launch: AcpLaunch) -> None:
        self._launch = launch
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._incoming: asyncio.Queue[Json | None] = asyncio.Queue()
        self._running = asyncio.create_task(self._run())
        # Why no more will come, in words that follow the program's name.
        self.ending = "ended without an answer"

    async def send(self, message: Json) -> None:
        self._outgoing.put_nowait(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Json | None:
        return await self._incoming.get()

    async def close(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])

    def raise_refusal(self) -> None:
        """Raises what kept the program from starting, such as the lack of a sandbox."""
        if self._running.done() and not self._running.cancelled():
            self._running.result()

    async def _run(self) -> None:
        try:
            finished = await self._launch.run(self._launch.command(), self._lines(), self._read)
            self.ending = finished.failure or self.ending
        except OSError as error:
            self.ending = f"could not be started: {error}"
        finally:
            self._incoming.put_nowait(None)

    async def _lines(self) -> AsyncIterator[bytes]:
        while True:
            yield await self._outgoing.get()

    def _read(self, raw: bytes) -> bool:
        """Passes a message on, and passes over a log line. True if a message is broken."""
        line = decode_lossy(raw).strip()
        message = decoded(line)
        if message and message.get("jsonrpc") == "2.0":
            self._launch.record.lines.append(line)
            self._incoming.put_nowait(message)
        elif message is None and '"jsonrpc"' in line:
            self.ending = f"broke the protocol with {start_of(line, _QUOTED_CHARACTERS)}"
            return True
        return False
