"""One comparison as a whole: all the trials that it asks for, and the result that users get."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from liftcheck.display.wording import has_partial_credit
from liftcheck.model import gates
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import (
    ArmResult,
    Arms,
    CallCounts,
    CaseResult,
    CaseTally,
    Comparison,
    Notice,
    Standing,
    UsageRatios,
)
from liftcheck.model.sampling import Asking, Conclusion, Observation, SamplingPlan, Score, Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.verdict import decide, warnings
from liftcheck.verdict.diagnostics import TrialDiagnostics
from liftcheck.verdict.headline import advice, headline, runs_to_settle
from liftcheck.verdict.loading import LoadCount
from liftcheck.verdict.tally import CaseCount, arm_result
from liftcheck.verdict.usage import EffortTable

# Less than this is one statement in eight or fewer, which often flips by chance.
_NOTABLE_CHANGE = 0.13


def decide_all(spec: ComparisonSpec) -> Asking[Conclusion]:
    """Asks for the cases that make the lift, those of the candidate alone, and then people's."""
    main, aside = sampling_plans(spec)
    conclusion = (yield from decide(main)) if main.cases else Conclusion(complete=True)
    complete = conclusion.complete
    if aside.cases:
        complete &= (yield from decide(aside)).complete
    if slots := slots_for_people(spec):
        complete &= "skipped" not in (yield slots)
    return replace(conclusion, complete=complete)


def observed(trial: Trial) -> Observation:
    grade = trial.grade
    if grade is None or grade.score is None:
        return "error"
    return Score(grade.score, grade.passed, trial.outcome.usage.tokens)


def sampling_plans(spec: ComparisonSpec) -> tuple[SamplingPlan, SamplingPlan]:
    """The plans for the cases that make the lift, and for those that only the candidate runs."""
    main = spec.plan
    once = replace(main.sampling, quick=False, confirm=False, prove=False)
    alone = _in_shard(spec.candidate_only, spec)
    aside = SamplingPlan(alone, once, two_arms=False, judged=main.judged)
    return replace(main, cases=_in_shard(main.cases, spec)), aside


def slots_for_people(spec: ComparisonSpec) -> list[Slot]:
    plan = spec.plan
    runs = plan.sampling.runs if isinstance(plan.sampling.runs, int) else 1
    arms: tuple[ArmName, ...] = ("baseline", "candidate") if spec.baseline else ("candidate",)
    return [
        Slot(case, arm, sample)
        for case in _in_shard(spec.left_to_people, spec)
        for sample in range(1, 1 + (plan.given[case] if plan.given else runs))
        for arm in arms
    ]


def _in_shard(cases: tuple[str, ...], spec: ComparisonSpec) -> tuple[str, ...]:
    """Those of the cases that this shard runs, each with both of its arms."""
    if spec.shard is None:
        return cases
    index, shards = spec.shard
    mine = {case.id for case in spec.cases[index - 1 :: shards]}
    return tuple(case for case in cases if case in mine)


class Summary:
    """Counts trials as they finish, so that none has to stay in memory."""

    def __init__(self, spec: ComparisonSpec) -> None:
        self._spec = spec
        self._counts: defaultdict[tuple[str, ArmName], CaseCount] = defaultdict(CaseCount)
        self._diagnostics = TrialDiagnostics(spec)
        self._loads = LoadCount(spec)
        self._efforts = EffortTable(spec.plan)

    def add(self, trial: Trial) -> None:
        # Confirming trials go to cases picked for their results, and would bias the rates.
        if not trial.confirming or self._spec.plan.sampling.prove:
            self._counts[trial.case, trial.arm].add(trial)
        if not trial.confirming and self._spec.baseline:
            seen = observed(trial)
            self._efforts.add(trial, seen if isinstance(seen, Score) else None)
        self._diagnostics.add(trial)
        self._loads.add(trial)

    def comparison(
        self,
        name: str,
        conclusion: Conclusion,
        span: tuple[float, float],
        *,
        calls: CallCounts,
        cost_usd: float | None,
        judge_cost_usd: float | None,
        stopped: str | None,
        versions_tried: int,
        notices: Sequence[Notice],
    ) -> Comparison:
        """Builds the result that users get.

        `span` is when it began and ended. `calls.reused` are the trials shared within this run.
        """
        spec, diagnostics = self._spec, self._diagnostics
        withheld = self._why_withheld(conclusion)
        conclusion = Conclusion(complete=False) if withheld else self._allowed(conclusion)
        result = Comparison(
            id=name,
            status="complete" if conclusion.complete else "incomplete",
            verdict=conclusion.verdict,
            headline="",
            lift=conclusion.lift,
            lift_beyond_suite=conclusion.lift_beyond_suite,
            usage=self._efforts.ratios(score_is_worse=conclusion.verdict == "worse")
            if conclusion.verdict
            else UsageRatios(),
            suite=spec.suite,
            agent=spec.agent.name,
            model=spec.agent.model,
            answered_by=tuple(sorted(set().union(*diagnostics.models.values()))),
            siblings=tuple(spec.siblings),
            started=datetime.fromtimestamp(span[0], UTC).isoformat(timespec="seconds"),
            seconds=round(span[1] - span[0], 3),
            arms=Arms(
                self._arm("baseline", spec.baseline) if spec.baseline else None,
                self._arm("candidate", spec.candidate),
            ),
            cases=self._cases(conclusion),
            regressions=conclusion.regressions,
            fixes=conclusion.fixes,
            suspects=conclusion.suspects,
            confirmations=conclusion.confirmations,
            not_run=conclusion.not_run,
            calls=replace(calls, reused=calls.reused + diagnostics.reused.total()),
            cost_usd=cost_usd,
            judge_cost_usd=judge_cost_usd,
            loading=self._loads.result(),
        )
        context = warnings.Context(result, spec, diagnostics, stopped, versions_tried, notices)
        outlook = conclusion.outlook
        return replace(
            result,
            headline=headline(result, spec, outlook, withheld=withheld),
            advice=advice(outlook, result, spec) if outlook else None,
            runs_to_settle=runs_to_settle(outlook, result, spec) if outlook else None,
            warnings=warnings.of(context),
        )

    def _why_withheld(self, conclusion: Conclusion) -> str | None:
        plan = self._spec.plan
        if self._diagnostics.leaks:
            return "the run is contaminated, as an agent loaded text from outside its arm"
        if plan.sampling.prove and conclusion.fixes:
            tolerated = 0.5
        elif conclusion.lift and conclusion.verdict == "better":
            tolerated = conclusion.lift.estimate / 2
        elif conclusion.verdict == "same":
            tolerated = plan.sampling.margin
        else:
            return None
        if self._diagnostics.won_by_silence > tolerated and not self._spec.shard:
            return "the candidate earned its score by saying nothing"
        return None

    def _allowed(self, conclusion: Conclusion) -> Conclusion:
        """What may be claimed, given all that the stopping rule does not see."""
        spec = self._spec
        nothing_ran = not (spec.plan.cases or spec.candidate_only or spec.left_to_people)
        if nothing_ran and not spec.shard:
            return Conclusion(complete=False)
        answered = all(self._counts[case, arm].effort for case, arm, _ in slots_for_people(spec))
        complete = conclusion.complete and answered
        if "failing" in spec.fail_on:
            tallies = (self._counts[case.id, "candidate"].tally() for case in spec.cases)
            complete &= not any(map(gates.hangs_on_errors, tallies))
        return Conclusion(complete) if spec.shard else replace(conclusion, complete=complete)

    def _arm(self, name: ArmName, arm: Arm) -> ArmResult:
        spec = self._spec
        paired = {
            case
            for case in spec.plan.cases
            if self._counts[case, "baseline"].scores and self._counts[case, "candidate"].scores
        }
        result = arm_result(
            arm.label,
            {case.id: self._counts[case.id, name] for case in spec.cases},
            counted=spec.plan.cases,
            rated=paired or set(spec.plan.cases),
            worked_examples={case.id for case in spec.cases if case.worked_example},
            positive_label=spec.positive_label,
        )
        # An arm without the skill is quiet by construction, which says nothing of a description.
        cannot_fire = spec.candidate.subject and not arm.subject
        return replace(result, triggers=None, routing=()) if cannot_fire else result

    def _cases(self, conclusion: Conclusion) -> tuple[CaseResult, ...]:
        spec = self._spec
        listed = set(_in_shard(tuple(case.id for case in spec.cases), spec))
        alone = set(spec.candidate_only)
        singled_out: dict[str, Standing] = {
            **dict.fromkeys(conclusion.suspects, "suspect"),
            **dict.fromkeys(conclusion.fixes, "fixed"),
            **dict.fromkeys(conclusion.regressions, "regressed"),
        }
        results = []
        for case in (case for case in spec.cases if case.id in listed):
            paired = spec.baseline is not None and case.id not in alone
            before = self._counts[case.id, "baseline"].tally() if paired else None
            after = self._counts[case.id, "candidate"].tally()
            standing = singled_out.get(case.id) or _standing(before, after)
            results.append(CaseResult(case.id, case.worked_example, standing, before, after))
        return tuple(results)


def _standing(before: CaseTally | None, after: CaseTally) -> Standing:
    if not after.scored:
        return "unscored"
    if after.passed < after.scored and any(map(has_partial_credit, (before, after))):
        old = before.score if before else None
        change = 0.0 if old is None else round((after.score or 0.0) - old, 6)
        if abs(change) >= _NOTABLE_CHANGE:
            return "improved" if change > 0 else "declined"
        if not after.passed:
            return "partial" if after.score else "failing"
    if not after.passed:
        return "failing"
    if after.passed < after.scored:
        return "flaky"
    return "improved" if before and before.fails else "passing"
