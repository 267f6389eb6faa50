"""One paid call from start to end: throttled, retried, charged, and watched for a dead agent."""

import asyncio
import itertools
import time
from collections import defaultdict
from typing import Protocol

from msgspec.structs import replace

from liftcheck.agents import Agent, failures
from liftcheck.display.wording import one_line
from liftcheck.engine import conversation
from liftcheck.engine.budget import Bill, Budget, Charge, Permit
from liftcheck.engine.conversation import LONGEST_RETRY_AFTER, OtherParties
from liftcheck.masking import Masker
from liftcheck.model.agent import AgentSpec, Isolation, Task
from liftcheck.model.transcript import Outcome, Transcript, TrialError

# How many errors in a row end a run: before any answer, and after one.
_Tolerance = tuple[int, int]
_BY_KIND_OF_ERROR = {"setup": (3, 3), "provider": (3, 25), "scaffold": None}
_OTHER_ERRORS = (10, 25)
_SCAFFOLD_ERRORS = (10, 10)
_NO_OTHER_PARTIES = OtherParties()


class Executor(Protocol):
    """Where attempts are made: here, or on a cluster."""

    async def start(self) -> None:
        """Gets ready. It is called once, before the first attempt and outside any time-out."""

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, parties: OtherParties
    ) -> Outcome:
        """Tries once, in a fresh folder."""

    async def close(self) -> None:
        """Leaves no process behind."""


class RetryingAgent:
    """An agent whose calls are throttled, retried and charged.

    It lasts for the whole command, so that what it learns of a provider holds for every suite.
    """

    def __init__(
        self,
        role: str,
        spec: AgentSpec,
        agent: Agent,
        executor: Executor,
        budget: Budget,
        masker: Masker,
        jobs: int,
    ) -> None:
        self.spec = spec
        self.identity = masker.mask(agent.identity)
        self.abilities = agent.abilities
        # Why it takes no further calls. The command's other agents go on.
        self.stopped: str | None = None
        self._role = role
        self._agent = agent
        self._resolved_model: asyncio.Future[str | None] | None = None
        self._executor = executor
        self._budget = budget
        self._masker = masker
        self._throttle = _Throttle(min(jobs, self.abilities.max_jobs or jobs))
        self._starting = asyncio.Lock()
        self._started = False
        self._errors = _Streak()
        # A scaffold's failures are one suite's fault, and must not end the others.
        self._scaffold_errors: defaultdict[Bill, _Streak] = defaultdict(_Streak)

    async def start(self) -> None:
        """Starts the agent, once. A run that reuses everything needs no key and no model."""
        if self._started:
            return
        async with self._starting:
            if not self._started:
                await self._executor.start()
                self._started = True

    async def close(self) -> None:
        await self._executor.close()

    async def resolved_model(self) -> str | None:
        """Asks an installed program, once, what it makes of an alias or of no name."""
        resolve = getattr(self._agent, "resolved_model", None)
        if resolve is None or self.identity.version is None:
            return self.identity.model
        self._resolved_model = self._resolved_model or asyncio.ensure_future(resolve())
        return await self._resolved_model

    def stop(self, why: str) -> None:
        self.stopped = self.stopped or why

    def note_stored_answer(self) -> None:
        """Ends a streak of errors, as the call that the answer stands for would have."""
        self._errors.answered(self._errors.begin())

    async def call(
        self,
        task: Task,
        isolation: Isolation,
        timeout: float,
        permit: Permit,
        charge: Charge,
        parties: OtherParties = _NO_OTHER_PARTIES,
    ) -> Outcome:
        """Makes a call that `Permit.begin` has allowed, and adds all its attempts to `charge`."""
        # Taken before any wait, so that calls are numbered in the order of their permits.
        numbers = self._errors.begin(), self._scaffold_errors[permit.bill].begin()
        await self.start()
        purpose, failed_attempts_usd = charge.purpose, 0.0

        def counted_usd(outcome: Outcome) -> float | None:
            """Guesses at a request that was under way, which is billed but never says how much."""
            usd = outcome.usage.cost_usd
            if isinstance(outcome, TrialError) and outcome.unanswered:
                return max(usd or 0.0, permit.price(purpose)) or usd
            timed_out = isinstance(outcome, TrialError) and outcome.kind == "timeout"
            return max(usd, permit.price(purpose)) if timed_out and usd is not None else usd

        async def restart(error: TrialError, pause: float) -> Outcome | None:
            nonlocal failed_attempts_usd
            if self.stopped or not permit.pay_for_restart(purpose, counted_usd(error)):
                return None
            failed_attempts_usd += error.usage.cost_usd or 0.0
            charge.retries += 1
            await asyncio.sleep(pause)
            return await self._attempt(task, isolation, timeout, parties)

        outcome = await self._attempt(task, isolation, timeout, parties)
        outcome = await conversation.retried(outcome, restart)
        usd = outcome.usage.cost_usd
        if isinstance(outcome, TrialError) and outcome.kind == "timeout":
            outcome = replace(outcome, time_limit=timeout)
        permit.end(purpose, counted_usd(outcome))
        charge.calls += 1
        if usd is None and isinstance(outcome, Transcript):
            charge.usd = None
            self._budget.unpriced_models.update(filter(None, [outcome.model]))
        elif charge.usd is not None:
            charge.usd += failed_attempts_usd + (usd or 0.0)
        self._stop_if_dead(outcome, permit.bill, *numbers)
        return outcome

    async def _attempt(
        self, task: Task, isolation: Isolation, timeout: float, parties: OtherParties
    ) -> Outcome:
        began = await self._throttle.enter()
        try:
            outcome = await self._executor.attempt(task, isolation, timeout, parties)
        finally:
            self._throttle.leave()
        if isinstance(outcome, Transcript):
            self._throttle.went_well()
        elif outcome.kind == "provider":
            if (asked := outcome.retry_after) and asked > LONGEST_RETRY_AFTER:
                self.stop(f"the {self._role}'s provider asks for a pause of {asked:,.0f} s")
            else:
                self._throttle.struggled(began, asked)
        return outcome

    def _stop_if_dead(self, outcome: Outcome, bill: Bill, number: int, number_in_bill: int) -> None:
        """Counts the outcome, and stops the agent or the comparison after too many errors."""
        if isinstance(outcome, Transcript):
            self._errors.answered(number)
            self._scaffold_errors[bill].answered(number_in_bill)
            return
        cause = one_line(self._masker.mask(outcome.cause), 600)
        if outcome.kind == "setup" and failures.is_usage_limit(outcome.cause):
            self.stop(
                f"the {self._role} has reached a usage limit, which has to reset or be raised: "
                f"{cause}"
            )
            return
        if times := self._errors.failed(number, _BY_KIND_OF_ERROR.get(outcome.kind, _OTHER_ERRORS)):
            self.stop(f"the {self._role} failed {times} times in a row: {cause}")
        tolerance = _SCAFFOLD_ERRORS if outcome.kind == "scaffold" else None
        if times := self._scaffold_errors[bill].failed(number_in_bill, tolerance):
            bill.refuse((), f"{times} trials in a row could not start: {cause}")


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
        self._failures = {n: allowed for n, allowed in self._failures.items() if n > number}

    def failed(self, number: int, tolerance: _Tolerance | None) -> int | None:
        """Counts a failure. Gives the length of a streak that it makes too long, if any."""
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
