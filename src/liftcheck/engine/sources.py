"""Where one side of a comparison gets its trials: from an agent, or from a record."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from liftcheck.checks import Grading, Triggers
from liftcheck.engine.answers import Answers, is_reusable
from liftcheck.engine.budget import Charge, Cost, Reservation
from liftcheck.engine.calls import RetryingAgent, Ticket
from liftcheck.engine.user import USER_PROMPT_VERSION, Players
from liftcheck.model.agent import AgentIdentity, Task
from liftcheck.model.content import digest
from liftcheck.model.record import Answer, Trial
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE, Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import Outcome, Transcript, TrialError
from liftcheck.verdict.diagnostics import LeakDetector

DEFAULT_TIMEOUT = 300.0

# Given a case's id and a stored outcome: whether it may still be used.
MayReuse = Callable[[str, Outcome], bool]
Pending = Callable[[], Awaitable[Trial]]


class TrialSource(Protocol):
    # Those whose trials are to be graded.
    cases: Mapping[str, Case]
    grading: Grading

    def find(self, slot: Slot, cost: Cost) -> "Trial | Pending | LiveTrials":
        """The trial if it is here or on its way. Otherwise the source that can be paid for it."""

    def distrust(self, may_reuse: MayReuse) -> None:
        """From now on, trials of earlier runs are used only where this allows."""


Sources = Mapping[ArmName, TrialSource]


class Series(NamedTuple):
    """One case in one arm. Its trials differ only in their sample number."""

    task: Task
    name: str

    def key(self, sample: int) -> str:
        return f"{self.name}:{sample}"


class LiveTrials:
    """An agent with an arm. It pays only for what the store does not have."""

    def __init__(
        self,
        suite: Suite,
        arm: Arm,
        agent: RetryingAgent,
        grading: Grading,
        answers: Answers,
        timeout: float | None,
        avoid: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """`avoid` gives the names of the series that the other side of a comparison uses."""
        self.cases: Mapping[str, Case] = {case.id: case for case in suite.cases}
        self.grading = grading
        self.agent = agent
        # The other half of each fresh pair.
        self.partner: LiveTrials | None = None
        # For an arm without the subject: what would show that it saw the subject all the same.
        self.leaks: LeakDetector | None = None
        # The model that plays the shell.
        self.player: AgentIdentity | None = None
        self._arm = arm
        self._answers = answers
        self._timeout = timeout
        self._avoid = avoid
        self.user: AgentIdentity | None = None
        self._may_reuse: MayReuse | None = None

    @cached_property
    def series(self) -> dict[str, Series]:
        """Cases and arms that show the agent the same thing still get series of their own.

        Otherwise equal arms, or two cases with one prompt, would count one trial as two. The whole
        suite is planned, so that a case's series does not depend on which others were selected.
        """
        arm, isolation, taken = self._arm, self.grading.isolation, set(self._avoid())
        shared = digest(self.agent.identity, self._content(), isolation.sandbox, isolation.network)
        if siblings := self.grading.siblings:
            sees_files = self.agent.abilities.sees_subject_files
            shared = digest(shared, [s if sees_files else replace(s, files=()) for s in siblings])
        lanes: Counter[str] = Counter()
        planned = {}
        for case in self.cases.values():
            agent_input = case.input_for(has_subject=arm.subject is not None)
            task = Task(agent_input, arm.subject, arm.toolset, siblings=siblings)
            task = _ending_early(task, case)
            seen = digest(shared, agent_input, task.stop_on_skills)
            if task.stop_on_first:
                seen = digest(seen, "first")
            if agent_input.played_shell is not None:
                seen = digest(seen, self._shell_player())
            if agent_input.user:
                seen = digest(seen, self.user, USER_PROMPT_VERSION)
            while (name := digest(seen, lanes[seen])) in taken:
                lanes[seen] += 1
            lanes[seen] += 1
            planned[case.id] = Series(task, name)
        return planned

    def _content(self) -> str:
        """The hash of as much of the arm as this agent can tell apart."""
        arm, abilities = self._arm, self.agent.abilities
        if arm.subject and "skills" not in abilities.reports:
            arm = replace(arm, subject=replace(arm.subject, own_names=False))
        if arm.subject and not abilities.sees_subject_files:
            return self._answers.first_content_with(arm.text_hash(), arm.content_hash())
        return arm.content_hash()

    def _shell_player(self) -> object:
        """Trials pair only if one model's stored answers served both. An unknown one has none."""
        return self.player if self.player and self.player.version else self._answers.run

    def series_names(self) -> list[str]:
        return [series.name for series in self.series.values()]

    def distrust(self, may_reuse: MayReuse) -> None:
        self._may_reuse = may_reuse

    def find(self, slot: Slot, cost: Cost) -> "Trial | Pending | LiveTrials":
        key = self.series[slot.case].key(slot.sample)
        begun = self._answers.has_begun(key)
        if slot.sample >= FIRST_FRESH_SAMPLE and self.partner:
            # Halves from different runs would compare two days, not two texts.
            stored = self._stored(slot, key, self.partner.series[slot.case].key(slot.sample))
        else:
            stored = None if begun else self._stored(slot, key)
        if stored is None:
            return partial(self._shared, slot, key, cost) if begun else self
        if isinstance(stored.outcome, Transcript):
            self.agent.answered_earlier()
            cost.expect(slot.arm, stored.outcome.usage.cost_usd)
        return _trial(slot, stored, reused=True)

    def make(self, slot: Slot, reservation: Reservation, players: Players) -> Pending:
        """Claims the key at once, so that no other comparison pays for it meanwhile."""
        charge = Charge(slot.arm)
        self._answers.begin(self.series[slot.case].key(slot.sample), charge, reservation.cost)
        ticket = self.agent.ticket(reservation.cost)
        return partial(self._attempt, slot, reservation, charge, players, ticket)

    async def _attempt(
        self, slot: Slot, reservation: Reservation, charge: Charge, players: Players, ticket: Ticket
    ) -> Trial:
        series, limit = self.series[slot.case], time_limit(self._timeout, self.cases[slot.case])
        outcome = await self.agent.call(
            series.task, self.grading.isolation, limit, reservation, charge, players, ticket
        )
        if self.leaks and isinstance(outcome, Transcript):
            found = self.leaks.loaded(outcome, series.task.agent_input)
            outcome = replace(outcome, leaks=(*outcome.leaks, *found))
        answer = self._answers.save(series.key(slot.sample), outcome, reusable=is_reusable(outcome))
        return _trial(slot, answer, reused=False)

    async def _shared(self, slot: Slot, key: str, cost: Cost) -> Trial:
        answer = await self._answers.shared(key, cost)
        assert answer is not None
        return _trial(slot, answer, reused=False)

    def _stored(self, slot: Slot, *keys: str) -> Answer | None:
        """The first key's answer, if one earlier run has a sound answer for each."""
        if self.cases[slot.case].agent_input.user and not (self.user and self.user.version):
            return None
        found = self._answers.earlier(self.agent.identity, *keys)
        limit = time_limit(self._timeout, self.cases[slot.case])
        for answer in found:
            if had_less_time(answer.outcome, limit):
                return None
            if self._may_reuse and not self._may_reuse(slot.case, answer.outcome):
                return None
        if found and (late := held_to(limit, found[0])) is not found[0]:
            return self._answers.adopt(late)
        return found[0] if found else None


class RecordedTrials:
    """Trials that were made earlier or elsewhere. Those without a grade are graded anew."""

    def __init__(
        self,
        trials: Mapping[Slot, Trial],
        cases: Mapping[str, Case],
        grading: Grading,
        answers: Answers,
        live: LiveTrials | None = None,
    ) -> None:
        """`live` makes the trials that the record lacks."""
        self.cases = cases
        self.grading = grading
        self._trials = trials
        self._answers = answers
        self._live = live

    def distrust(self, may_reuse: MayReuse) -> None:
        self._trials = {
            slot: trial
            for slot, trial in self._trials.items()
            if may_reuse(slot.case, trial.outcome)
        }
        if self._live:
            self._live.distrust(may_reuse)

    def find(self, slot: Slot, cost: Cost) -> Trial | Pending | LiveTrials:
        if trial := self._trials.get(slot):
            answer = Answer(trial.key, trial.made, trial.outcome, run=trial.run)
            return replace(trial, outcome=self._answers.adopt(answer).outcome)
        if self._live:
            return self._live.find(slot, cost)
        missing = TrialError("missing", "no reply was given for this case")
        answer = self._answers.adopt(Answer(digest(*slot), time.time(), missing))
        return _trial(slot, answer, reused=False)


def time_limit(of_run: float | None, case: Case | None = None) -> float:
    return min(filter(None, (of_run, case.timeout if case else None)), default=DEFAULT_TIMEOUT)


def had_less_time(outcome: Outcome, limit: float) -> bool:
    return isinstance(outcome, TrialError) and (outcome.time_limit or limit) < limit


def held_to(limit: float, answer: Answer) -> Answer:
    """An answer that took longer than today's limit is a time-out. Asking again would keep only
    the quick ones."""
    if isinstance(answer.outcome, TrialError) or answer.outcome.seconds <= limit:
        return answer
    said = f"timed out after {limit:g} s: the stored trial took {answer.outcome.seconds:.3g} s"
    return Answer(
        f"{answer.key}/{limit:g}", answer.made, TrialError("timeout", said), run=answer.run
    )


def _trial(slot: Slot, answer: Answer, *, reused: bool) -> Trial:
    return Trial(*slot, answer.key, answer.outcome, None, reused, answer.made, answer.run)


def _ending_early(task: Task, case: Case) -> Task:
    """A case that only asks which skills fire is over once they have."""
    if not case.only_triggers or task.subject is None:
        return task
    rules = [check.rule for check in case.checks if isinstance(check.rule, Triggers)]
    competing = (*task.subject.skills, *(sibling.name for sibling in task.siblings))
    winners = [rule.winner_among(competing) for rule in rules]
    if all(winners) and len(competing) > 1:
        return replace(task, stop_on_skills=tuple(sorted(competing)), stop_on_first=True)
    skills: set[str] = set()
    for rule, winner in zip(rules, winners, strict=True):
        named = winner or rule.skill
        skills.update([named] if named else task.subject.skills)
    return replace(task, stop_on_skills=tuple(sorted(skills)))
