"""Feeds a stopping rule with trials, batch after batch, and keeps jobs busy between batches."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import TypeVar

from liftcheck import checks
from liftcheck.engine.budget import Cost
from liftcheck.engine.judge import Judgements
from liftcheck.engine.pool import first_failure
from liftcheck.engine.scheduler import Scheduler
from liftcheck.engine.sources import Sources
from liftcheck.model.record import Trial
from liftcheck.model.sampling import Asking, Observation, Slot
from liftcheck.verdict.replay import certain_slots
from liftcheck.verdict.summary import observed

Q = TypeVar("Q")
A = TypeVar("A")
T = TypeVar("T")

_MOST_STRAGGLERS = 3
# Looking ahead replays the whole comparison. That is not worth it for an agent that answers at
# once, or in a long run, whose batches are wide.
_SLOW_SECONDS = 0.05
_MOST_TRIALS_REPLAYED = 256


async def feed(rule: Generator[Q, A, T], draw: Callable[[Q], Awaitable[A]]) -> T:
    """Runs a rule that does no I/O, answering each of its requests with `draw`."""
    try:
        wanted = next(rule)
        while True:
            wanted = rule.send(await draw(wanted))
    except StopIteration as ended:
        result: T = ended.value
        return result


class Batches:
    """The trials of one comparison. `note` gets each with its position in the planned order.

    A batch waits for its slowest trial. Meanwhile, the trials that the rule will ask for however
    that one ends are started. So looking ahead changes neither a result nor the number of calls.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        sources: Sources,
        cost: Cost,
        judgements: Judgements,
        note: Callable[[int, Trial], None],
    ) -> None:
        self._scheduler = scheduler
        self._tasks = asyncio.TaskGroup()
        self._sources = sources
        self._cost = cost
        self._judgements = judgements
        self._note = note
        self._drawn = 0
        self._again: Callable[[], Asking[object]] | None = None
        self._seen: dict[Slot, Observation] = {}
        # The current batch's trials that have not ended, with their positions.
        self._waiting: dict[Slot, int] = {}
        self._straggler_ended = asyncio.Event()
        # Trials that the rule has not asked for yet. None is one that could not begin.
        self._started_early: set[Slot] = set()
        self._ended_early: dict[Slot, Trial | None] = {}

    async def run(self, rule: Asking[T], again: Callable[[], Asking[T]] | None = None) -> T:
        """`again` makes the same rule anew, which it takes to look ahead."""
        self._again = again if self._scheduler.may_start_early else None
        self._seen, self._started_early, self._ended_early = {}, set(), {}
        with first_failure():
            async with asyncio.TaskGroup() as self._tasks:
                result = await feed(rule, self._draw)
        return result

    async def _draw(self, slots: Sequence[Slot]) -> list[Observation]:
        if len(self._seen) + len(slots) > _MOST_TRIALS_REPLAYED:
            self._again, self._seen = None, {}
        self._waiting = {slot: self._drawn + index for index, slot in enumerate(slots)}
        self._drawn += len(slots)
        self._start(slots)
        self._started_early.difference_update(slots)
        for slot in self._ended_early.keys() & self._waiting:
            self._ended(slot, self._ended_early.pop(slot))
        while self._waiting:
            self._straggler_ended.clear()
            if self._again and len(self._waiting) <= _MOST_STRAGGLERS:
                await self._look_ahead(self._again)
            await self._straggler_ended.wait()
        return [self._seen[slot] for slot in slots]

    async def _look_ahead(self, rule: Callable[[], Asking[object]]) -> None:
        try:
            async with asyncio.timeout(_SLOW_SECONDS):
                await self._straggler_ended.wait()
        except TimeoutError:
            running = {slot: self._possible(slot) for slot in self._waiting}
            if running and all(running.values()):
                certain = await asyncio.to_thread(certain_slots, rule, dict(self._seen), running)
                self._start(certain)
                self._started_early.update(certain)

    def _possible(self, slot: Slot) -> list[Observation]:
        """All that the trial may show. Empty where that is not known."""
        source = self._sources[slot.arm]
        case = source.cases.get(slot.case)
        scores = checks.possible_scores(case, source.grading) if case else []
        return ["error", *scores] if scores else []

    def _start(self, slots: Sequence[Slot]) -> None:
        wanted = [(self._sources[s.arm], s) for s in slots if s not in self._started_early]

        def ended(index: int, trial: Trial | None) -> None:
            self._ended(wanted[index][1], trial)

        if wanted:
            self._tasks.create_task(
                self._scheduler.draw(wanted, self._cost, ended, self._judgements)
            )

    def _ended(self, slot: Slot, trial: Trial | None) -> None:
        if (position := self._waiting.pop(slot, None)) is None:
            self._ended_early[slot] = trial
            return
        self._seen[slot] = observed(trial) if trial else "skipped"
        if trial:
            self._note(position, trial)
        if len(self._waiting) <= _MOST_STRAGGLERS:
            self._straggler_ended.set()
