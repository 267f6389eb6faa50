"""One side of a comparison: its arm, the trials that it has already, and whether it can be run."""

import dataclasses
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.checks import Grading, Triggers
from liftcheck.engine import keys, user
from liftcheck.engine.judge import JudgementReuse
from liftcheck.engine.roles import Roles
from liftcheck.engine.runner import Runner
from liftcheck.model.agent import Task
from liftcheck.model.record import Answer, Trial
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE, Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import Outcome, TrialError
from liftcheck.verdict.diagnostics import LeakDetector
from liftcheck.verdict.reuse import RECHECK_SAMPLE

# Given a case's id and an earlier run's outcome: whether it may still be used.
MayReuse = Callable[[str, Outcome], bool]


class Series(NamedTuple):
    """One case in one arm. Its trials differ only in their sample number."""

    task: Task
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """One arm's trials. `run`, `grade`, `merge` and `--baseline` differ only in their sides."""

    runner: Runner
    roles: Roles
    # Those whose trials are to be graded.
    cases: Mapping[str, Case]
    grading: Grading
    # By case. Empty where the side cannot be run.
    series: Mapping[str, Series] = dataclasses.field(default_factory=dict)
    # Trials that were made earlier or elsewhere. Those without a grade are graded anew.
    recorded: Mapping[Slot, Trial] = dataclasses.field(default_factory=dict)
    # The series of the other half of each fresh pair.
    partner: Mapping[str, Series] = dataclasses.field(default_factory=dict)
    # For an arm without the subject: what would show that it saw the subject all the same.
    leaks: LeakDetector | None = None
    may_reuse: MayReuse | None = None
    judgements: JudgementReuse = JudgementReuse()  # noqa: RUF009

    @property
    def series_names(self) -> list[str]:
        return [series.name for series in self.series.values()]

    def key(self, slot: Slot) -> str:
        if slot.sample == RECHECK_SAMPLE:
            return keys.recheck(self.series[slot.case].name, self.partner[slot.case].name)
        return keys.trial(self.series[slot.case].name, slot.sample)

    def name(self, slot: Slot) -> str:
        """Tells the slot's trial from the command's others, even if this side cannot be run."""
        if trial := self.recorded.get(slot):
            return trial.key
        return self.key(slot) if self.series else keys.given_reply(slot, None)

    def paired_with(self, other: "Side") -> "Side":
        return dataclasses.replace(self, partner=other.series)

    def find(self, slot: Slot) -> Trial | None:
        """Gives the recorded trial, or else an earlier run's. None where this run must make it."""
        answers, trial = self.runner.answers, self.recorded.get(slot)
        if trial and self._may_reuse(slot, trial.outcome):
            answer = answers.adopt(Answer(trial.key, trial.made, trial.outcome, run=trial.run))
            return replace(trial, outcome=answer.outcome)
        if not self.series:
            missing = TrialError("missing", "no reply was given for this case")
            answer = answers.adopt(Answer(keys.given_reply(slot, None), time.time(), missing))
            return as_trial(slot, answer, reused=False)
        if slot.sample >= FIRST_FRESH_SAMPLE and slot.sample != RECHECK_SAMPLE and self.partner:
            # Halves from different runs would compare two days, not two texts.
            return self._stored(slot, keys.trial(self.partner[slot.case].name, slot.sample))
        return None if answers.has_begun(self.key(slot)) else self._stored(slot)

    def _stored(self, slot: Slot, *partner_keys: str) -> Trial | None:
        """Finds the slot's trial, if one earlier run made a sound one for it and its partner."""
        case, agent, answers = self.cases[slot.case], self.roles.agent, self.runner.answers
        assert agent
        if case.agent_input.user and not (
            self.roles.user and self.roles.user.agent.identity.version
        ):
            return None
        stored = answers.earlier(agent.identity, self.key(slot), *partner_keys)
        limit = time_limit(self.runner.options.timeout, case)
        if not stored or any(
            had_less_time(answer.outcome, limit) or not self._may_reuse(slot, answer.outcome)
            for answer in stored
        ):
            return None
        answer = held_to(limit, stored[0])
        return as_trial(slot, answer if answer is stored[0] else answers.adopt(answer), reused=True)

    def _may_reuse(self, slot: Slot, outcome: Outcome) -> bool:
        return self.may_reuse is None or self.may_reuse(slot.case, outcome)


Sides = Mapping[ArmName, Side]


def live_side(
    runner: Runner,
    roles: Roles,
    suite: Suite,
    arm: Arm,
    grading: Grading,
    avoid: Collection[str] = (),
) -> Side:
    """Makes a side that can be run. `avoid` names series whose trials it must not share.

    The whole suite is planned, so that a case's series does not depend on which others were chosen.
    """
    assert roles.agent
    cases = {case.id: case for case in suite.cases}
    tasks = [_task(case, arm, grading) for case in cases.values()]
    judge = roles.judge.identity if roles.judge else None
    names = keys.series(
        tasks,
        arm,
        roles.agent.identity,
        roles.agent.abilities,
        grading.isolation,
        # Trials pair only if one model's stored answers served both. An unknown one has none.
        shell_player=judge if judge and judge.version else runner.id,
        user=(roles.user and roles.user.agent.identity, user.PROMPT_VERSION),
        taken=avoid,
    )
    return Side(
        runner, roles, cases, grading, dict(zip(cases, map(Series, tasks, names), strict=True))
    )


def as_trial(slot: Slot, answer: Answer, *, reused: bool) -> Trial:
    return Trial(*slot, answer.key, answer.outcome, None, reused, answer.made, answer.run)


def time_limit(of_run: float | None, case: Case) -> float:
    return min(filter(None, (of_run, case.timeout)), default=limits.TRIAL_SECONDS)


def had_less_time(outcome: Outcome, limit: float) -> bool:
    return isinstance(outcome, TrialError) and (outcome.time_limit or limit) < limit


def held_to(limit: float, answer: Answer) -> Answer:
    """Makes a time-out of an answer that took longer. Asking again would keep only quick ones."""
    if isinstance(answer.outcome, TrialError) or answer.outcome.seconds <= limit:
        return answer
    cause = f"timed out after {limit:g} s: the stored trial took {answer.outcome.seconds:.3g} s"
    key = keys.timed_out(answer.key, limit)
    return Answer(key, answer.made, TrialError("timeout", cause), run=answer.run)


def _task(case: Case, arm: Arm, grading: Grading) -> Task:
    """What the agent gets. A case that only asks which skills fire is over once they have."""
    agent_input = case.input_for(has_subject=arm.subject is not None)
    task = Task(agent_input, arm.subject, arm.toolset, siblings=grading.siblings, code=arm.code)
    if not case.only_triggers or arm.subject is None:
        return task
    rules = [check.rule for check in case.checks if isinstance(check.rule, Triggers)]
    competing = (*arm.subject.skills, *(sibling.name for sibling in task.siblings))
    winners = [rule.winner_among(competing) for rule in rules]
    if all(winners) and len(competing) > 1:
        return replace(task, stop_on_skills=tuple(sorted(competing)), stop_on_first=True)
    skills: set[str] = set()
    for rule, winner in zip(rules, winners, strict=True):
        named = winner or rule.skill
        skills.update([named] if named else arm.subject.skills)
    return replace(task, stop_on_skills=tuple(sorted(skills)))
