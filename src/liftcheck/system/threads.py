"""Between blocking code and the event loop, in both directions."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


async def in_own_thread(function: Callable[..., T], *arguments: object) -> T:
    """Runs a blocking call in a thread that never holds up exit, and never waits for its turn.

    The standard executor does both, and a function that hangs past its time-out cannot be stopped.
    """
    # The error travels as a value, since a future of asyncio cannot hold StopIteration.
    outcome: Future[tuple[T] | BaseException] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result((function(*arguments),))
        except BaseException as error:
            outcome.set_result(error)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    if isinstance(result, BaseException):
        raise result
    return result[0]


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end from ordinary code, in a notebook too."""
    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    return _on_another_thread(work) if running else asyncio.run(work)


def _on_another_thread(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def wait() -> T:
        return await task

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(wait())

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
