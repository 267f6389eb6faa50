"""Turns slots into graded trials, many at once, within the pool and the budget."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from liftcheck import checks
from liftcheck.engine.budget import Budget, Cost, Reservation
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.judge import JudgedTrial, Judgements, JudgeSession
from liftcheck.engine.pool import Pool, first_failure
from liftcheck.engine.sources import LiveTrials, Pending, TrialSource
from liftcheck.engine.user import Players, SimulatedUser, most_calls
from liftcheck.masking import Masker
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.sampling import Slot
from liftcheck.model.transcript import Transcript

Wanted = Sequence[tuple[TrialSource, Slot]]


class Progress:
    """Hears what a run does, and does nothing. The command line overrides it."""

    def say(self, message: str) -> None:
        """Something to know before calls are paid for."""

    def downloading(self, done: int, total: int) -> None:
        """Bytes of the embedded model."""

    def step(self, status: str) -> None:
        """How far work has come that makes no trials, such as drafting."""

    def comparing(self, spec: ComparisonSpec) -> None:
        """One more comparison has begun. Others may still be going on."""

    def compared(self) -> None:
        """One comparison has all of its trials."""

    def requested(self, trials: int) -> None:
        """This many more trials are wanted."""

    def finished(self, trial: Trial, *, paid: bool) -> None:
        """One trial has been graded, or has ended in an error. A shared one is `paid` once."""


class Scheduler:
    def __init__(self, pool: Pool, budget: Budget, masker: Masker, progress: Progress) -> None:
        self.judges: JudgeSession | None = None
        self.user: SimulatedUser | None = None
        self._pool = pool
        self._budget = budget
        self._masker = masker
        self._progress = progress
        # A limit cuts in the planned order, and one job has nothing to overlap with.
        self.may_start_early = pool.jobs > 1 and not budget.limited

    async def draw(
        self,
        wanted: Wanted,
        cost: Cost,
        done: Callable[[int, Trial | None], None],
        judgements: Judgements,
    ) -> None:
        """Starts the trials in order, and gives each to `done` with its index as it ends.

        It gives None for a trial that a limit or a dead agent kept from starting.
        """
        self._progress.requested(len(wanted))
        with first_failure():
            async with asyncio.TaskGroup() as group, self._pool.turn() as batch:
                for index, (source, slot) in enumerate(wanted):
                    await self._pool.acquire(batch)
                    if started := await self._start(source, slot, cost):
                        ends = partial(done, index)
                        group.create_task(self._finish(source, *started, ends, judgements))
                    else:
                        self._pool.release()
                        done(index, None)

    async def _start(
        self, source: TrialSource, slot: Slot, cost: Cost
    ) -> tuple[Trial | Pending, Reservation] | None:
        found = source.find(slot, cost)
        case = source.cases.get(slot.case)
        judging = ["judge"] * (self.judges.calls(case) if case and self.judges else 0)
        if not isinstance(found, LiveTrials):
            reservation = await self._budget.reserve(cost, judging, needed=False)
            return (found, reservation) if reservation else None
        talking = ["user"] * (most_calls(case.agent_input) if case else 0)
        reservation = await self._budget.reserve(cost, [slot.arm, *judging, *talking])
        if reservation is None:
            return None
        needed = (found.agent, *self._helpers(reservation))
        if stopped := next((each.stopped for each in needed if each.stopped), cost.stopped):
            cost.refuse(reservation.planned, stopped)
            self._budget.release(reservation)
            return None
        self._budget.begin(reservation, slot.arm)
        how, judges, user = source.grading, self.judges, self.user
        players = Players(
            partial(judges.judges[0].play, how.isolation, reservation) if judges else None,
            partial(user.speak, case.agent_input, how, reservation) if user and case else None,
        )
        return found.make(slot, reservation, players), reservation

    def _helpers(self, reservation: Reservation) -> list[RetryingAgent]:
        """The judges and the user that a trial will need."""
        judges = self.judges.judges if self.judges and "judge" in reservation.planned else ()
        users = [self.user] if self.user and "user" in reservation.planned else []
        return [*(judge.agent for judge in judges), *(user.agent for user in users)]

    async def _finish(
        self,
        source: TrialSource,
        coming: Trial | Pending,
        reservation: Reservation,
        done: Callable[[Trial], None],
        judgements: Judgements,
    ) -> None:
        if paid := bool(reservation.running):
            # A judge with no key should come to light before the agent is paid.
            for helper in self._helpers(reservation):
                await helper.start()
        trial = coming if isinstance(coming, Trial) else await coming()
        case, outcome, how = source.cases.get(trial.case), trial.outcome, source.grading
        grade = trial.grade
        if case and case.checks and grade is None and isinstance(outcome, Transcript):
            if self.judges and case.judged:
                slot = Slot(trial.case, trial.arm, trial.sample)
                judged = JudgedTrial(slot, trial.key, how.isolation, reservation, judgements)
                grade = await self.judges.grade(case, outcome, how, judged)
            else:
                grade = await checks.grade(case, outcome, how)
            grade = self._masker.mask_quotes(grade, of=outcome)
        self._budget.release(reservation)
        self._pool.release()
        trial = replace(trial, outcome=self._masker.mask(outcome), grade=grade)
        self._progress.finished(trial, paid=paid)
        done(trial)
