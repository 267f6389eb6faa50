"""The judges as checks get them: with stored replies, retries and the budget behind them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from math import hypot

from msgspec.structs import replace

from liftcheck import checks
from liftcheck.engine.answers import Answers
from liftcheck.engine.budget import Budget, Charge, Reservation
from liftcheck.engine.calls import RetryingAgent
from liftcheck.model.agent import Isolation, Task
from liftcheck.model.checks import Grade
from liftcheck.model.content import File, digest
from liftcheck.model.record import Answer
from liftcheck.model.result import total
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE, Slot
from liftcheck.model.suite import Case, CaseInput
from liftcheck.model.transcript import Outcome, Transcript, TrialError

_ATTEMPTS = 3
# A judge that starts with this many unreadable answers cannot follow the format at all.
_HOPELESS_AFTER = 10
_NOT_ASKED = TrialError("harness", "the run stopped before the judge was asked")


class Judgements:
    """Which judgements the trials of one comparison may have, and who gave those that they got."""

    def __init__(self, *, shared: bool = True) -> None:
        self.may_reuse = True
        # Once identical replies are judged apart: by judgement, the one trial that keeps it.
        self.keepers: dict[str, Slot] | None = None if shared else {}
        self.judges_known = True
        # By judge: the models that answered in earlier runs, and those that answer in this one.
        self._earlier: defaultdict[str, set[str]] = defaultdict(set)
        self._now: defaultdict[str, set[str]] = defaultdict(set)

    def may_share(self, slot: Slot, key: str) -> bool:
        """With the trials that gave an identical reply. A confirmation needs its own evidence."""
        kept = self.keepers is None or self.keepers.get(key) == slot
        return kept and slot.sample < FIRST_FRESH_SAMPLE

    def add(self, judge: "Judge", reply: Transcript, *, reused: bool) -> None:
        self.judges_known &= judge.agent.abilities.identity_known
        if reply.model:
            (self._earlier if reused else self._now)[judge.name].add(reply.model)

    def changed_models(self) -> list[str]:
        """Those of a judge whose stored judgements come from a model that no longer answers."""
        both = ((self._earlier[judge], now) for judge, now in self._now.items())
        return sorted({model for old, now in both if old - now for model in old | now})


@dataclass
class JudgedTrial:
    """What ties the judges' calls to one trial."""

    slot: Slot
    key: str
    isolation: Isolation
    reservation: Reservation
    judgements: Judgements
    # The keys of its judgements that an identical reply gets too.
    shared: set[str] = field(default_factory=set)
    costs: list[float | None] = field(default_factory=list)


class Judge:
    """One model, for the whole run."""

    def __init__(
        self, name: str, agent: RetryingAgent, answers: Answers, budget: Budget, timeout: float
    ) -> None:
        self.name = name
        self.agent = agent
        # Opens the key of each reply.
        self.identity: object = agent.identity
        self._answers = answers
        self._budget = budget
        self._timeout = timeout
        self._was_read = False
        self._unreadable = 0
        self._warming: dict[str, asyncio.Event] = {}

    async def ask(
        self,
        trial: JudgedTrial,
        prompt: str,
        *,
        readable: Callable[[str], bool] = bool,
        images: tuple[File, ...] = (),
        shared_prefix: int = 0,
    ) -> Outcome:
        key = digest(self.identity, trial.key, prompt, images)
        # A reply that is this trial's own, as all of release 1's are, comes before a shared one.
        stored, judgements = self._earlier(key), trial.judgements
        if stored is None:
            common = digest(self.identity, prompt, images)
            if judgements.may_share(trial.slot, common):
                trial.shared.add(key := common)
                stored = self._earlier(key)
        known = stored if judgements.may_reuse else None
        if known := known or await self._answers.shared(key, trial.reservation.cost):
            self._was_read = True
            outcome = known.outcome
        else:
            task = Task(CaseInput(prompt, fixtures=images), bare=True, shared_prefix=shared_prefix)
            self._answers.begin(key, charge := Charge("judge"), trial.reservation.cost)
            async with self._after_warming(task):
                outcome = await self._until_readable(task, readable, trial, charge)
            outcome = self._keep(key, outcome, readable, trial.key)
        if isinstance(outcome, Transcript):
            trial.costs.append(outcome.usage.cost_usd)
            judgements.add(self, outcome, reused=bool(known and known is stored))
        return outcome

    async def play(
        self,
        isolation: Isolation,
        reservation: Reservation,
        prompt: str,
        *,
        readable: Callable[[str], bool] = bool,
        images: tuple[File, ...] = (),
    ) -> Outcome:
        """Answers for a mocked server or shell, in the middle of a trial.

        The answer is stored, so that the arms do not differ by the player's luck.
        """
        key = digest(self.agent.identity, "play", prompt, images)
        if known := await self._answers.shared(key, reservation.cost) or self._earlier(key):
            return known.outcome
        task = Task(CaseInput(prompt, fixtures=images), bare=True)
        self._answers.begin(key, charge := Charge("judge"), reservation.cost)
        try:
            outcome = await self.agent.call_within_trial(
                task, isolation, self._timeout, reservation, charge, readable
            )
        except BaseException:
            # This trial may time out while others wait for the same answer.
            self._answers.abandon(key)
            raise
        return self._keep(key, outcome, readable, None)

    def _keep(
        self, key: str, outcome: Outcome, readable: Callable[[str], bool], about: str | None
    ) -> Outcome:
        if isinstance(outcome, TrialError) or not readable(outcome.reply):
            self._answers.abandon(key)
            return outcome
        reply = Transcript(outcome.reply, usage=outcome.usage, model=outcome.model)
        return self._answers.save(key, reply, reusable=True, judged_key=about).outcome

    def _earlier(self, key: str) -> Answer | None:
        return next(iter(self._answers.earlier(self.agent.identity, key)), None)

    @asynccontextmanager
    async def _after_warming(self, task: Task) -> AsyncIterator[None]:
        """Calls that start together all miss the provider's cache, so one goes ahead."""
        if not task.shared_prefix:
            yield
            return
        prefix = digest(task.agent_input.prompt[: task.shared_prefix], task.agent_input.fixtures)
        if warming := self._warming.get(prefix):
            await warming.wait()
            yield
            return
        self._warming[prefix] = asyncio.Event()
        try:
            yield
        finally:
            self._warming.pop(prefix).set()

    async def _until_readable(
        self, task: Task, readable: Callable[[str], bool], trial: JudgedTrial, charge: Charge
    ) -> Outcome:
        outcome: Outcome = _NOT_ASKED
        reservation = trial.reservation
        for _ in range(_ATTEMPTS):
            if not self._may_call(reservation):
                return outcome
            outcome = await self.agent.call(
                task, trial.isolation, self._timeout, reservation, charge
            )
            if isinstance(outcome, TrialError):
                return outcome
            if readable(outcome.reply):
                self._was_read = True
                return outcome
        self._unreadable += 1
        if self._unreadable >= _HOPELESS_AFTER and not self._was_read:
            self.agent.stop(
                f"the judge gave no verdict on any of its first {_HOPELESS_AFTER} statements, "
                "so it may be too weak a model"
            )
        return outcome

    def _may_call(self, reservation: Reservation) -> bool:
        if self.agent.stopped:
            reservation.cost.refuse(["judge"], self.agent.stopped)
            return False
        return self._budget.begin(reservation, "judge")


class JudgeSession:
    """All judges of a run. Each grades every statement."""

    def __init__(self, judges: Sequence[Judge], *, together: bool) -> None:
        self.judges = judges
        self._together = together
        for number, judge in enumerate(judges):
            # Two functions can look alike, and must not be given each other's replies.
            if any(judge.identity == before.identity for before in judges[:number]):
                judge.identity = (judge.identity, number)

    def calls(self, case: Case) -> int:
        """For one trial, if every reply can be read."""
        judged = [(c.turn, c.rule) for c in case.checks if isinstance(c.rule, checks.Judged)]
        if self._together:
            groups = {(t, r.focus, r.compared_with and r.statement) for t, r in judged}
            return len(groups) * len(self.judges)
        return len(judged) * len(self.judges)

    def spread(self, case: Case, how: checks.Grading) -> float:
        """How far the judge's luck can move a score, where one statement alone moves it by 1."""
        if how.scoring == "all" or self._together or not case.judged:
            return 1.0
        weights = [check.weight for check in case.checks if check.rule.asks_judge]
        counted = sum(check.weight for check in case.checks if not check.needs_subject)
        return hypot(*weights) / max(counted, sum(weights))

    async def grade(
        self, case: Case, transcript: Transcript, how: checks.Grading, trial: JudgedTrial
    ) -> Grade:
        first, *others = (
            replace(how, judge=partial(judge.ask, trial), judge_together=self._together)
            for judge in self.judges
        )
        grade = await checks.grade(case, transcript, first)
        if others:
            again = (checks.judge_again(case, transcript, each, grade) for each in others)
            grades = [grade, *await asyncio.gather(*again)]
            grade = checks.combined(grades, [judge.name for judge in self.judges])
        usd = total([0.0, *trial.costs])
        return replace(grade, judgements=tuple(sorted(trial.shared)), judge_cost_usd=usd)
