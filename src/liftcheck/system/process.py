"""Runs one child on the event loop, and leaves nothing of it behind."""

import asyncio
import errno
import os
import shutil
import signal
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import cast

from msgspec import Struct

from liftcheck import limits
from liftcheck.masking import end_of
from liftcheck.system.platform import POSIX
from liftcheck.system.process_tree import ProcessTree
from liftcheck.text import decode_lossy

OnLine = Callable[[bytes], bool | None]
# All of a child's input at once, or piece by piece as it runs.
Input = bytes | AsyncIterable[bytes]

_STDIN, _STDOUT, _STDERR = 0, 1, 2
# Shells and bubblewrap add this to the number of the signal that ended their child.
_AFTER_SIGNAL = 128
_STDERR_KEPT = 16384
_STDERR_SHOWN = 1000
# A filter such as `> >(tee log)` may still be passing output on when the child has exited.
_GRACE_SECONDS = 0.25
_FIRST_SECONDS_TO_ADOPT_AGAIN = 0.05


class Finished(Struct, frozen=True):
    """How a child ended. `code` is negative after a signal, ours included."""

    code: int
    stdout: bytes
    # Only its end is kept.
    stderr: bytes
    # The output passed the limit.
    flooded: bool = False
    # `on_line` asked for the end.
    stopped: bool = False

    @property
    def text(self) -> str:
        return decode_lossy(self.stdout)

    @property
    def failure(self) -> str | None:
        """Says what went wrong, in words that follow the program's name."""
        if self.flooded:
            return "printed more than the output limit and was stopped"
        if self.stopped or self.code == 0:
            return None
        ended = f"exited with code {self.code}"
        if self.code < 0:
            ended = f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        elif self.code - _AFTER_SIGNAL in signal.valid_signals():
            ended += f", as after signal {self.code - _AFTER_SIGNAL}"
        output = decode_lossy(self.stderr.strip() or self.stdout.strip())
        return f"{ended}: {end_of(output, _STDERR_SHOWN)}" if output else ended


async def run(
    argv: Sequence[str],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str],
    stdin: Input = b"",
    limit: int = limits.REPLY_BYTES,
    on_line: OnLine | None = None,
) -> Finished:
    """Runs a program to its end, and then ends all that it started. To time it out, cancel this.

    `on_line` gets each line of stdout as it comes, and ends the child by returning True.
    Raises OSError if the program cannot be started.
    """
    child = _Child(stdin, limit, on_line)
    starting = asyncio.create_task(
        asyncio.get_running_loop().subprocess_exec(
            lambda: child,
            *argv,
            cwd=cwd,
            env={**env, **child.tree.environment},
            start_new_session=POSIX,
        )
    )
    try:
        # If it is cancelled as it starts, asyncio ends the child alone, and waits for the rest.
        await asyncio.shield(starting)
        await child.over
    finally:
        await starting
        await child.end()
    return child.result()


async def run_utility(*argv: str, env: Mapping[str, str], stdin: bytes = b"") -> None:
    """Runs one of the system's own programs, such as `cp`. Raises OSError if it fails."""
    search = {"PATH": f"{os.defpath}:{env.get('PATH', '')}"}
    if failure := (await run(argv, env=search, stdin=stdin)).failure:
        raise OSError(f"{argv[0]} {failure}")


def require_program(name: str, cwd: str, env: Mapping[str, str]) -> str:
    """Finds a program. Raises FileNotFoundError, as starting it would outside a sandbox."""
    search = env.get("PATH", os.defpath)
    program = shutil.which(Path(cwd, name) if "/" in name else name, path=search)
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    return str(program)


class _Child(asyncio.SubprocessProtocol):
    """Gathers a child's output.

    `Process.communicate` has no limit, and waits for ever on a descendant that keeps a pipe open.
    """

    def __init__(self, stdin: Input, limit: int, on_line: OnLine | None) -> None:
        self.tree = ProcessTree()
        self._loop = asyncio.get_running_loop()
        # Done when no more output is wanted.
        self.over: asyncio.Future[None] = self._loop.create_future()
        self._exited = asyncio.Event()
        self._stdin = stdin
        self._feeding: asyncio.Task[None] | None = None
        self._limit = limit
        self._on_line = on_line
        self._stdout = bytearray()
        self._stderr = b""
        self._stderr_size = 0
        self._line_start = 0
        self._open_outputs = {_STDOUT, _STDERR}
        self._flooded = self._stopped = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._adopt(_FIRST_SECONDS_TO_ADOPT_AGAIN)
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))
        if isinstance(self._stdin, bytes):
            self._input.write(self._stdin)
            self._input.close()
        else:
            self._feeding = self._loop.create_task(self._feed(self._stdin))

    def _adopt(self, seconds: float) -> None:
        """Marks the child's tree, and again at longer and longer intervals while the child runs."""
        # A process that is being forked at this moment, as by a sandbox, misses the mark.
        self.tree.adopt(self._process.get_pid())
        self._adopting = self._loop.call_later(seconds, self._adopt, 4 * seconds)

    async def _feed(self, pieces: AsyncIterable[bytes]) -> None:
        async for piece in pieces:
            if not self._input.is_closing():
                self._input.write(piece)
        self._input.close()

    async def end(self) -> None:
        if self._feeding:
            self._feeding.cancel()
        with closing(self._process):
            if self._input.get_write_buffer_size():
                self._input.abort()
            self.tree.end()
            if not (POSIX or self._exited.is_set()):
                self._process.terminate()
            await self._exited.wait()

    def result(self) -> Finished:
        code = self._process.get_returncode()
        assert code is not None
        return Finished(code, bytes(self._stdout), self._stderr, self._flooded, self._stopped)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.over.done():
            return
        if fd == _STDOUT:
            self._stdout += data
            self._flooded = len(self._stdout) > self._limit
        else:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
            self._stderr_size += len(data)
            self._flooded = self._stderr_size > max(self._limit, limits.EVENT_STREAM_BYTES)
        if self._flooded:
            self.over.set_result(None)
        elif fd == _STDOUT and (newline := data.rfind(b"\n")) >= 0:
            self._pass_lines(len(self._stdout) - len(data) + newline)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_outputs.discard(fd)
        if self._exited.is_set() and not self._open_outputs:
            self._end_output()

    def process_exited(self) -> None:
        self._exited.set()
        self._adopting.cancel()
        if self._open_outputs:
            # On a busy loop, output that is already in the pipe has to be delivered first.
            self._loop.call_later(_GRACE_SECONDS, self._loop.call_soon, self._end_output)
        else:
            self._end_output()

    def _end_output(self) -> None:
        if self._line_start < len(self._stdout):
            self._pass_lines(len(self._stdout))
        if not self.over.done():
            self.over.set_result(None)

    def _pass_lines(self, end: int) -> None:
        """Hands `on_line` the lines of stdout up to this offset that it has not had yet."""
        if not self._on_line or self.over.done():
            return
        lines = bytes(self._stdout[self._line_start : end]).split(b"\n")
        self._line_start = end + 1
        try:
            self._stopped = any(map(self._on_line, lines))
        except Exception as error:
            self.over.set_exception(error)
        if self._stopped:
            self.over.set_result(None)
