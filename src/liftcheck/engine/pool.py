"""The jobs that all comparisons of a command share, and the order in which they get the budget."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from liftcheck.engine.budget import Bill, Budget, Permit

T = TypeVar("T")


class Pool:
    """Shares the jobs among its members: pieces of work that each ask for batch after batch.

    Jobs go to whichever trial asked first. Near a limit, members take turns to start a batch: first
    batches in plan order, then second batches, and so on. So it cuts alike whatever the timing.
    """

    def __init__(self, jobs: int, budget: Budget) -> None:
        self._size = jobs
        self._jobs = asyncio.Semaphore(jobs)
        self._budget = budget
        # By member, in plan order: how many batches it has started.
        self._batches: dict[object, int] = {}
        self._next_member: object = None
        self._turn_passed = asyncio.Condition()
        self._member: ContextVar[object | None] = ContextVar("member", default=None)

    @property
    def may_start_early(self) -> bool:
        """Whether trials of the next batch may start before this one has ended."""
        # A limit cuts in the planned order, and one job has nothing to overlap with.
        return self._size > 1 and not self._budget.is_near_limit

    def permit(self, bill: Bill) -> Permit:
        return Permit(self._budget, self._jobs, bill)

    async def together(self, work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Runs the pieces of work at once, as members, and gives their results in order."""
        with first_failure():
            async with asyncio.TaskGroup() as group:
                tasks = self.start(group, work)
        return [task.result() for task in tasks]

    def start(
        self, group: asyncio.TaskGroup, work: Iterable[Coroutine[Any, Any, T]]
    ) -> list[asyncio.Task[T]]:
        """Starts each as a member. Work within a member shares that member's turns."""
        if self._member.get():
            return list(map(group.create_task, work))
        members = {object(): piece for piece in work}
        self._batches |= dict.fromkeys(members, 0)
        self._choose_next()
        return [group.create_task(self._as_member(*member)) for member in members.items()]

    async def wait_for_turn(self) -> None:
        """Returns when the caller may start its next batch, which it has to do at once."""
        if (member := self._member.get()) is None:
            return
        async with self._turn_passed:
            await self._turn_passed.wait_for(
                lambda: member is self._next_member or not self._budget.is_near_limit
            )
            self._batches[member] += 1
            self._choose_next()
            self._turn_passed.notify_all()

    def _choose_next(self) -> None:
        self._next_member = min(self._batches, key=self._batches.__getitem__, default=None)

    async def _as_member(self, member: object, work: Awaitable[T]) -> T:
        self._member.set(member)
        result = await work
        async with self._turn_passed:
            del self._batches[member]
            self._choose_next()
            self._turn_passed.notify_all()
        return result


@contextmanager
def first_failure() -> Iterator[None]:
    """Raises what went wrong in a task group as itself, since callers catch it by its class."""
    try:
        yield
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
