"""One comparison as a whole: all the trials that it asks for, and the result that users get."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from liftcheck.model import gates
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import Arms, CallCounts, Comparison, Notice, UsageRatios
from liftcheck.model.sampling import Asking, Conclusion, Observation, SamplingPlan, Slot
from liftcheck.model.subject import ARMS, ArmName
from liftcheck.verdict import decide, usage, warnings
from liftcheck.verdict.diagnostics import TrialDiagnostics
from liftcheck.verdict.facts import TrialFacts
from liftcheck.verdict.headline import advice, headline, runs_to_settle
from liftcheck.verdict.loading import LoadCount
from liftcheck.verdict.tally import CaseCount, arm_result, case_results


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
    return trial.score or "error"


def sampling_plans(spec: ComparisonSpec) -> tuple[SamplingPlan, SamplingPlan]:
    """The plans for the cases that make the lift, and for those that only the candidate runs."""
    main = spec.plan
    once = replace(main.sampling, quick=False, confirm=False, prove=False)
    alone = spec.in_shard(spec.candidate_only)
    aside = SamplingPlan(alone, once, two_arms=False, judged=main.judged)
    return replace(main, cases=spec.in_shard(main.cases)), aside


def slots_for_people(spec: ComparisonSpec) -> list[Slot]:
    """The trials of the cases that have no check, and are run for a review."""
    plan = spec.plan
    runs = plan.sampling.runs if isinstance(plan.sampling.runs, int) else 1
    arms: tuple[ArmName, ...] = ARMS if spec.baseline else ("candidate",)
    return [
        Slot(case, arm, sample)
        for case in spec.in_shard(spec.left_to_people)
        for sample in range(1, 1 + (plan.given[case] if plan.given else runs))
        for arm in arms
    ]


class Summary:
    """Counts trials as they finish, so that none has to stay in memory."""

    def __init__(self, spec: ComparisonSpec) -> None:
        # In planned order.
        self.trials: list[TrialFacts] = []
        self._spec = spec
        self._counts = {arm: {case.id: CaseCount() for case in spec.cases} for arm in ARMS}
        self._diagnostics = TrialDiagnostics(spec)
        self._loads = LoadCount(spec)

    def add(self, trial: Trial) -> None:
        self.trials.append(TrialFacts.of(trial))
        # Confirming trials go to cases picked for their results, and would bias the rates.
        if not trial.confirming or self._spec.plan.sampling.prove:
            self._counts[trial.arm][trial.case].add(trial)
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
        spec, counts, diagnostics = self._spec, self._counts, self._diagnostics
        withheld = self._why_withheld(conclusion)
        conclusion = Conclusion(complete=False) if withheld else self._allowed(conclusion)
        ratios = UsageRatios()
        if conclusion.verdict:
            ratios = usage.ratios(spec.plan, self.trials, is_worse=conclusion.verdict == "worse")
        result = Comparison(
            id=name,
            status="complete" if conclusion.complete else "incomplete",
            verdict=conclusion.verdict,
            headline="",
            lift=conclusion.lift,
            lift_beyond_suite=conclusion.lift_beyond_suite,
            usage=ratios,
            suite=spec.suite,
            agent=spec.agent.name,
            model=spec.agent.model,
            answered_by=tuple(sorted(set().union(*diagnostics.models.values()))),
            siblings=tuple(spec.siblings),
            started=datetime.fromtimestamp(span[0], UTC).isoformat(timespec="seconds"),
            seconds=round(span[1] - span[0], 3),
            arms=Arms(
                arm_result(spec, counts, "baseline", spec.baseline) if spec.baseline else None,
                arm_result(spec, counts, "candidate", spec.candidate),
            ),
            cases=case_results(spec, counts, conclusion),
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
        outlook = conclusion.outlook
        return replace(
            result,
            headline=headline(result, spec, outlook, withheld=withheld),
            advice=advice(outlook, result, spec) if outlook else None,
            runs_to_settle=runs_to_settle(outlook, result, spec) if outlook else None,
            warnings=warnings.of(result, spec, diagnostics, stopped, versions_tried, notices),
        )

    def _why_withheld(self, conclusion: Conclusion) -> str | None:
        """Why the conclusion cannot be trusted, if it cannot."""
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
        answered = all(self._counts[arm][case].finished for case, arm, _ in slots_for_people(spec))
        complete = conclusion.complete and answered
        if "failing" in spec.fail_on:
            tallies = (count.tally() for count in self._counts["candidate"].values())
            complete &= not any(map(gates.hangs_on_errors, tallies))
        return Conclusion(complete) if spec.shard else replace(conclusion, complete=complete)
