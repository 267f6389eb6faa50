"""Between blocking code and the event loop, in both directions."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Answer = asyncio.Future[tuple[Any, BaseException | None]]


class Threads:
    """Runs blocking calls in threads that never hold up exit, and never make a call wait its turn.

    The standard executor does both, and a function that hangs past its time-out cannot be stopped.
    Threads are used again, since a function may keep something that is bound to its thread.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], _Answer] | None] = SimpleQueue()
        self._started = 0
        self._busy = 0

    async def call(self, function: Callable[[], T]) -> T:
        answer: _Answer = asyncio.get_running_loop().create_future()
        if self._busy == self._started:
            threading.Thread(target=self._serve, daemon=True).start()
            self._started += 1
        self._busy += 1
        self._jobs.put((partial(contextvars.copy_context().run, function), answer))
        result: T
        result, error = await answer
        if error:
            raise error
        return result

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
        self._started = 0

    def _serve(self) -> None:
        while job := self._jobs.get():
            function, answer = job
            try:
                outcome: tuple[Any, BaseException | None] = (function(), None)
            except BaseException as error:
                outcome = (None, error)
            with suppress(RuntimeError):  # The loop has closed.
                answer.get_loop().call_soon_threadsafe(self._deliver, answer, outcome)

    def _deliver(self, answer: _Answer, outcome: tuple[Any, BaseException | None]) -> None:
        self._busy -= 1
        if not answer.done():
            answer.set_result(outcome)


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end from ordinary code, in a notebook too."""
    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    return _on_another_thread(work) if running else asyncio.run(work)


def _on_another_thread(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
