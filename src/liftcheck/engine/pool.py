"""The jobs that all comparisons of a command share, and the order in which they get the budget."""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class Pool:
    """Its members are pieces of work that go on together, each asking for batch after batch.

    Jobs go to the oldest batch. Under a limit, members take turns to start one: first batches in
    plan order, then second batches, and so on. So a limit cuts at one trial whatever the timing.
    """

    def __init__(self, jobs: int, *, take_turns: bool) -> None:
        self.jobs = self._free = jobs
        self._waiting: list[tuple[int, asyncio.Future[None]]] = []
        self._batches = itertools.count()
        self._take_turns = take_turns
        self._members: deque[object] = deque()
        self._turn = asyncio.Condition()
        self._member: ContextVar[object | None] = ContextVar("member", default=None)

    async def together(self, work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        with first_failure():
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each) for each in self.enrol(list(work))]
        return [task.result() for task in tasks]

    def enrol(self, work: Sequence[Coroutine[Any, Any, T]]) -> list[Coroutine[Any, Any, T]]:
        """Gives each its place in the order. Work within a member shares that member's place."""
        if self._member.get():
            return list(work)
        members = [object() for _ in work]
        self._members += members
        return list(map(self._as_member, members, work))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[int]:
        """For as long as it takes to start one batch. Gives the batch's number for `acquire`."""
        member = self._member.get()
        batch = next(self._batches)
        if not self._take_turns:
            yield batch
            return
        async with self._turn:
            await self._turn.wait_for(lambda: member is None or self._members[0] is member)
            yield batch
            if member:
                self._members.rotate(-1)
                self._turn.notify_all()

    async def acquire(self, batch: int) -> None:
        if self._free:
            self._free -= 1
            return
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (batch, granted))
        await granted

    def release(self) -> None:
        while self._waiting:
            if not (granted := heapq.heappop(self._waiting)[1]).cancelled():
                granted.set_result(None)
                return
        self._free += 1

    async def _as_member(self, member: object, work: Awaitable[T]) -> T:
        self._member.set(member)
        result = await work
        async with self._turn:
            self._members.remove(member)
            self._turn.notify_all()
        return result


@contextmanager
def first_failure() -> Iterator[None]:
    """Raises what went wrong in a task group as itself, since callers catch it by its class."""
    try:
        yield
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
