"""One paid call from start to end: throttled, retried, charged, and watched for a dead agent."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from liftcheck.agents import Agent, failures
from liftcheck.display.wording import one_line
from liftcheck.engine.budget import Budget, Charge, Cost, Reservation
from liftcheck.engine.conversation import LONGEST_RETRY_AFTER, converse, pause_before_retry
from liftcheck.engine.user import NO_PLAYERS, Players
from liftcheck.masking import Masker
from liftcheck.model.agent import Abilities, AgentIdentity, Isolation, Task
from liftcheck.model.transcript import Outcome, Transcript, TrialError
from liftcheck.system.workspace import Workspace

_UNREADABLE_ATTEMPTS = 3

# How many errors in a row end a run: before any answer, and after one.
_Tolerance = tuple[int, int]
_BY_KIND_OF_ERROR = {"setup": (3, 3), "provider": (3, 25), "scaffold": None}
_OTHER_ERRORS = (10, 25)
_SCAFFOLD_ERRORS = (10, 10)


class Executor(Protocol):
    async def start(self) -> None:
        """Called once, before the first attempt and outside any time-out."""

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, players: Players
    ) -> Outcome:
        """Tries once, in a fresh folder."""

    async def close(self) -> None:
        """Leaves no process behind."""


class LocalExecutor:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def start(self) -> None:
        await self._agent.start()

    async def close(self) -> None:
        await self._agent.close()

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, players: Players
    ) -> Outcome:
        try:
            async with Workspace(task, isolation, players.mock) as workspace:
                outcome = await converse(self._agent, task, workspace, timeout, players.user)
                if not isinstance(outcome, Transcript):
                    return outcome
                if found := workspace.copies[:1]:
                    leak = f"the subject from its folder, where {found[0]} holds it"
                    outcome = replace(outcome, leaks=(*outcome.leaks, leak))
                if "files" in self._agent.abilities.reports:
                    return replace(outcome, files=await workspace.finish())
                return outcome
        except OSError as error:
            return TrialError("harness", f"the trial could not be set up: {error}")


class Ticket(NamedTuple):
    """A call's place among those of its agent, and among those of its comparison."""

    of_agent: int
    of_comparison: int


class RetryingAgent:
    """Lasts for the whole run, so that what it learns of a provider holds for every suite."""

    def __init__(
        self,
        role: str,
        identity: AgentIdentity,
        abilities: Abilities,
        executor: Executor,
        budget: Budget,
        masker: Masker,
        jobs: int,
    ) -> None:
        self.identity = masker.mask(identity)
        self.abilities = abilities
        # Why it takes no further calls. The run's other agents go on.
        self.stopped: str | None = None
        self._role = role
        self._executor = executor
        self._budget = budget
        self._masker = masker
        self._throttle = _Throttle(min(jobs, abilities.max_jobs or jobs))
        self._starting = asyncio.Lock()
        self._started = False
        self._errors = _Streak()
        # A scaffold's failures are one suite's fault, and must not end the others.
        self._scaffold_errors: defaultdict[Cost, _Streak] = defaultdict(_Streak)

    async def start(self) -> None:
        """Left until a call is needed: a run that reuses everything needs no key and no model."""
        async with self._starting:
            if not self._started:
                await self._executor.start()
                self._started = True

    async def close(self) -> None:
        await self._executor.close()

    def stop(self, why: str) -> None:
        self.stopped = self.stopped or why

    def ticket(self, cost: Cost) -> Ticket:
        """Taken ahead of `call` by those whose calls have a planned order."""
        return Ticket(self._errors.begin(), self._scaffold_errors[cost].begin())

    def answered_earlier(self) -> None:
        """A stored answer takes the place of a call."""
        self._errors.answered(self._errors.begin())

    async def call(
        self,
        task: Task,
        isolation: Isolation,
        timeout: float,
        reservation: Reservation,
        charge: Charge,
        players: Players = NO_PLAYERS,
        ticket: Ticket | None = None,
    ) -> Outcome:
        """Makes a call that `Budget.begin` has allowed, and adds all its attempts to `charge`."""
        if not self._started:
            await self.start()
        ticket = ticket or self.ticket(reservation.cost)
        budget, purpose, paid = self._budget, charge.purpose, 0.0
        for attempt in itertools.count():
            began = await self._throttle.enter()
            try:
                outcome = await self._executor.attempt(task, isolation, timeout, players)
            finally:
                self._throttle.leave()
            usd = outcome.usage.cost_usd
            paid += usd or 0.0
            pause = self._pause(outcome, attempt, began)
            if pause is None or (usd and not budget.allows_restart(reservation, purpose, usd)):
                break
            charge.retries += 1
            await asyncio.sleep(pause)
        if usd is not None and isinstance(outcome, TrialError) and outcome.kind == "timeout":
            # The request that was under way is billed too, but never says how much.
            usd = max(usd, reservation.cost.price(purpose))
        budget.charge(reservation, purpose, usd)
        charge.calls += 1
        if outcome.usage.cost_usd is None and isinstance(outcome, Transcript):
            charge.usd = None
            budget.unpriced_models.update(filter(None, [outcome.model]))
        elif charge.usd is not None:
            charge.usd += paid
        if isinstance(outcome, Transcript):
            self._throttle.went_well()
            self._errors.answered(ticket.of_agent)
            self._scaffold_errors[reservation.cost].answered(ticket.of_comparison)
        elif outcome.kind == "setup" and failures.is_usage_limit(outcome.cause):
            cause = one_line(self._masker.mask(outcome.cause), 600)
            self.stop(f"the {self._role} is at a limit that must reset or be raised first: {cause}")
        else:
            self._count(outcome, ticket, reservation.cost)
        if isinstance(outcome, TrialError) and outcome.kind == "timeout":
            return replace(outcome, time_limit=timeout)
        return outcome

    async def call_within_trial(
        self,
        task: Task,
        isolation: Isolation,
        timeout: float,
        reservation: Reservation,
        charge: Charge,
        readable: Callable[[str], bool],
    ) -> Outcome:
        """No limit refuses such a call, since the trial would have been paid for in vain."""
        purpose = charge.purpose
        for _ in range(_UNREADABLE_ATTEMPTS):
            planned = purpose == "user" and purpose in reservation.unused
            self._budget.begin(reservation, purpose, urgent=not planned)
            outcome = await self.call(task, isolation, timeout, reservation, charge)
            if isinstance(outcome, TrialError) or readable(outcome.reply):
                break
        return outcome

    def _pause(self, outcome: Outcome, attempt: int, began: float) -> float | None:
        """How long to wait before trying again, or None for not at all."""
        if isinstance(outcome, Transcript) or outcome.kind != "provider":
            return None
        asked = outcome.retry_after
        if asked and asked > LONGEST_RETRY_AFTER:
            self.stop(f"the {self._role}'s provider asks for a pause of {asked:,.0f} s")
            return None
        self._throttle.struggled(began, asked)
        return (
            None if self.stopped or self._budget.stopped else pause_before_retry(outcome, attempt)
        )

    def _count(self, error: TrialError, ticket: Ticket, cost: Cost) -> None:
        cause = one_line(self._masker.mask(error.cause), 600)
        ours = _BY_KIND_OF_ERROR.get(error.kind, _OTHER_ERRORS)
        scaffolds = _SCAFFOLD_ERRORS if error.kind == "scaffold" else None
        if times := self._errors.failed(ticket.of_agent, ours):
            self.stop(f"the {self._role} failed {times} times in a row: {cause}")
        if times := self._scaffold_errors[cost].failed(ticket.of_comparison, scaffolds):
            cost.refuse((), f"{times} trials in a row could not start: {cause}")


class _Streak:
    """Failures in a row, in the order in which the calls began.

    In the order of their ends, quick failures would come together, and so would slow ones. More
    jobs would then stop a run that one job finishes.
    """

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._last_answer = -1
        # Since that answer. None neither counts nor ends a streak.
        self._failures: dict[int, _Tolerance | None] = {}

    def begin(self) -> int:
        return next(self._numbers)

    def answered(self, number: int) -> None:
        self._last_answer = max(number, self._last_answer)
        self._failures = {n: each for n, each in self._failures.items() if n > number}

    def failed(self, number: int, tolerance: _Tolerance | None) -> int | None:
        """The length of a streak that this makes too long, if any."""
        if number < self._last_answer:
            return None
        self._failures[number] = tolerance
        while number - 1 in self._failures:
            number -= 1
        # A call before the streak has answered, or still may.
        may_work, length = number > 0, 0
        while number in self._failures:
            if tolerance := self._failures[number]:
                length += 1
                if length >= tolerance[may_work]:
                    return length
            number += 1
        return None


class _Throttle:
    """How many calls a provider gets at once: fewer when it struggles, more as it recovers."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._allowed = float(jobs)
        self._running = 0
        self._slowed_at = 0.0
        self._not_before = 0.0
        self._freed = asyncio.Event()

    async def enter(self) -> float:
        """Waits for room, and returns the time at which the call began."""
        while True:
            now = time.monotonic()
            if now < self._not_before:
                await asyncio.sleep(self._not_before - now)
            elif self._running >= int(self._allowed):
                self._freed.clear()
                await self._freed.wait()
            else:
                self._running += 1
                return now

    def leave(self) -> None:
        self._running -= 1
        self._freed.set()

    def went_well(self) -> None:
        self._allowed = min(self._jobs, self._allowed + 1 / self._allowed)

    def struggled(self, began: float, retry_after: float | None) -> None:
        now = time.monotonic()
        # Calls that were already under way fail for the same reason, which counts once.
        if began >= self._slowed_at:
            self._allowed = max(1.0, self._allowed / 2)
            self._slowed_at = now
        if retry_after:
            self._not_before = max(self._not_before, now + retry_after)
