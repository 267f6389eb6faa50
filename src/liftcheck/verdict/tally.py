"""The figures of one case in one arm, and of one arm over its cases."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from math import fsum

from msgspec.structs import astuple

from liftcheck.display.wording import has_partial_credit, one_line
from liftcheck.model.checks import FIRES, GATES, QUIET, Gate, Grade, Route
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import (
    ArmResult,
    CaseResult,
    CaseTally,
    Confusion,
    GateCount,
    PerTrial,
    Routing,
    Standing,
    total,
)
from liftcheck.model.sampling import Conclusion
from liftcheck.model.subject import ARMS, Arm, ArmName
from liftcheck.model.transcript import Transcript, TrialError

# Less than this is one statement in eight or fewer, which often flips by chance.
_NOTABLE_CHANGE = 0.13
_REASONS_KEPT = 5
_NO_LABEL = "(no label)"


@dataclass
class CaseCount:
    """One case in one arm."""

    passed: int = 0
    errors: int = 0
    timeouts: int = 0
    scores: list[float] = field(default_factory=list)
    gates_passed: Counter[Gate] = field(default_factory=Counter)
    gates_scored: Counter[Gate] = field(default_factory=Counter)
    # The trials that have no check of this gate, and so nothing of it to fail.
    gates_absent: Counter[Gate] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    error_causes: Counter[str] = field(default_factory=Counter)
    # What each finished trial took.
    finished: list[PerTrial] = field(default_factory=list)
    # Of each trial and its judge.
    costs: list[float | None] = field(default_factory=list)
    # By (is about triggers, expected, observed).
    classified: Counter[tuple[bool, str, str]] = field(default_factory=Counter)
    # With whether the check passed.
    routes: Counter[tuple[Route, bool]] = field(default_factory=Counter)

    def add(self, trial: Trial) -> None:
        outcome = trial.outcome
        if isinstance(outcome, TrialError):
            self._error(outcome.cause)
            self.timeouts += outcome.kind == "timeout"
            self.costs += filter(None, [outcome.usage.cost_usd])
            return
        usage, seconds = outcome.usage, outcome.seconds or None
        took = PerTrial(usage.input_tokens, usage.output_tokens, seconds, outcome.list_price)
        self.finished.append(took)
        self.costs.append(usage.cost_usd)
        if trial.grade:
            self.costs.append(trial.grade.judge_cost_usd)
            self._add_grade(trial.grade, outcome)

    def _add_grade(self, grade: Grade, transcript: Transcript) -> None:
        if grade.score is None:
            unscored = [check for check in grade.checks if check.status in ("error", "unknown")]
            self._error("; ".join(f"{check.name}: {check.reason}" for check in unscored))
            return
        self.scores.append(grade.score)
        self.passed += grade.passed
        for gate, passed in grade.gates.items():
            self.gates_scored[gate] += 1
            self.gates_passed[gate] += passed
        unknown = {check.gate for check in grade.checks if check.status == "unknown"}
        self.gates_absent.update(set(GATES) - grade.gates.keys() - unknown)
        if transcript.ending in ("turn_limit", "aborted"):
            self.failures[transcript.ending_reason or transcript.ending.replace("_", " ")] += 1
        for check in grade.checks:
            if check.status == "fail" and check.counted:
                self.failures[one_line(f"{check.name}: {check.reason}", 500)] += 1
            if check.route:
                self.routes[check.route, check.status == "pass"] += 1
            if check.expected is not None:
                about_triggers = check.expected in (FIRES, QUIET)
                self.classified[about_triggers, check.expected, check.observed or _NO_LABEL] += 1

    def _error(self, cause: str) -> None:
        self.errors += 1
        self.error_causes[one_line(cause, 800)] += 1

    def tally(self) -> CaseTally:
        return CaseTally(
            passed=self.passed,
            scored=len(self.scores),
            errors=self.errors,
            score=_mean(self.scores),
            gates={gate: self.gates_passed[gate] for gate in GATES if gate in self.gates_scored},
            cost_usd=total(self.costs),
            failures=_commonest(self.failures),
            error_causes=_commonest(self.error_causes),
            tokens=_mean([trial.tokens for trial in self.finished]),
        )


# By arm, then by case.
CaseCounts = Mapping[ArmName, Mapping[str, CaseCount]]


def arm_result(spec: ComparisonSpec, by_arm: CaseCounts, name: ArmName, arm: Arm) -> ArmResult:
    """Sums up one arm. Its rates are over the cases that both have a score for, and weigh alike."""
    counts, planned = by_arm[name], spec.plan.cases
    paired = [case for case in planned if all(by_arm[side][case].scores for side in ARMS)]
    rated = {case: counts[case] for case in paired or planned}
    worked_examples = {case.id for case in spec.cases if case.worked_example}
    checked = [gate for gate in GATES if any(count.gates_scored[gate] for count in rated.values())]
    gates = {gate: _gate_count(gate, rated.values()) for gate in checked}
    finished = (astuple(trial) for count in (rated or counts).values() for trial in count.finished)
    # An arm without the skill is quiet by construction, which says nothing of a description.
    may_fire = {} if spec.candidate.subject and not arm.subject else counts
    return ArmResult(
        label=arm.label,
        pass_rate=_pass_rate(rated.values()),
        score=_mean([_mean(count.scores) for count in rated.values() if count.scores]),
        passed=sum(counts[case].passed for case in planned),
        scored=sum(len(counts[case].scores) for case in planned),
        errors=sum(count.errors for count in counts.values()),
        timeouts=sum(count.timeouts for count in counts.values()),
        held_out_pass_rate=_pass_rate(rated[case] for case in rated.keys() - worked_examples),
        gates={gate: count.passed / count.cases for gate, count in gates.items()},
        gate_counts=gates,
        per_trial=PerTrial(*map(_mean, zip(*finished, strict=True))),
        triggers=_confusion(may_fire, about_triggers=True, positive=FIRES),
        labels=_confusion(counts, about_triggers=False, positive=spec.positive_label),
        routing=_routing(may_fire),
    )


def case_results(
    spec: ComparisonSpec, by_arm: CaseCounts, conclusion: Conclusion
) -> tuple[CaseResult, ...]:
    """The figures and the standing of each case that this shard runs."""
    worked, alone = {case.id: case.worked_example for case in spec.cases}, set(spec.candidate_only)
    singled_out: dict[str, Standing] = {
        **dict.fromkeys(conclusion.suspects, "suspect"),
        **dict.fromkeys(conclusion.fixes, "fixed"),
        **dict.fromkeys(conclusion.regressions, "regressed"),
    }
    results = []
    for case in spec.in_shard(worked):
        before = by_arm["baseline"][case].tally() if spec.baseline and case not in alone else None
        after = by_arm["candidate"][case].tally()
        standing = singled_out.get(case) or _standing(before, after)
        results.append(CaseResult(case, worked[case], standing, before, after))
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


def _gate_count(gate: Gate, counts: Iterable[CaseCount]) -> GateCount:
    shares = [
        (count.gates_passed[gate] + count.gates_absent[gate]) / trials
        for count in counts
        if (trials := count.gates_scored[gate] + count.gates_absent[gate])
    ]
    return GateCount(fsum(shares), len(shares))


def _routing(counts: Mapping[str, CaseCount]) -> tuple[Routing, ...]:
    takers: defaultdict[tuple[str, bool], Counter[str | None]] = defaultdict(Counter)
    misses: defaultdict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for case, count in counts.items():
        for (route, passed), trials in count.routes.items():
            takers[route.skill, route.wanted][route.taken_by] += trials
            if not passed:
                misses[route.skill, route.wanted][case] += trials
    rows = []
    for key in sorted(takers, key=lambda key: (key[0], not key[1])):
        taken, missed = takers[key], misses[key]
        named = sorted((-trials, skill) for skill, trials in taken.items() if skill)
        taken_by = {skill: -trials for trials, skill in named}
        passes = taken.total() - missed.total()
        rows.append(Routing(*key, taken.total(), passes, taken_by, taken[None], tuple(missed)))
    return tuple(rows)


def _confusion(
    counts: Mapping[str, CaseCount], *, about_triggers: bool, positive: str | None
) -> Confusion | None:
    matrix: defaultdict[str, Counter[str]] = defaultdict(Counter)
    misses: dict[str, None] = {}
    for case, count in counts.items():
        for (triggers, expected, observed), trials in sorted(count.classified.items()):
            if triggers == about_triggers:
                matrix[expected][observed] += trials
                if expected != observed:
                    misses[case] = None
    if not matrix:
        return None
    positive = positive or next(iter(matrix))
    wanted = matrix.get(positive, Counter())
    claimed = sum(row[positive] for row in matrix.values())
    return Confusion(
        counts={expected: dict(row) for expected, row in matrix.items()},
        positive=positive,
        precision=wanted[positive] / claimed if claimed else None,
        recall=wanted[positive] / wanted.total() if wanted else None,
        misses=tuple(misses),
    )


def _pass_rate(counts: Iterable[CaseCount]) -> float | None:
    return _mean([count.passed / len(count.scores) for count in counts if count.scores])


def _mean(values: Collection[float | None]) -> float | None:
    summed = total(values)
    return None if summed is None else summed / len(values)


def _commonest(reasons: Counter[str]) -> tuple[str, ...]:
    return tuple(sorted(reasons, key=lambda reason: (-reasons[reason], reason))[:_REASONS_KEPT])
