"""What a verdict needs beyond the stopping rule where models give the scores.

Several judges each reach a conclusion, and only what they all reach stands. A judgement that
identical replies share may be a lucky one, so a verdict must not depend on it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import fsum, sqrt
from statistics import NormalDist, fmean

from msgspec.structs import replace

from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import JudgeResult, Judges, Split
from liftcheck.model.sampling import (
    Asking,
    Conclusion,
    Confirmation,
    Interval,
    Observation,
    Outlook,
    Score,
    Slot,
)

_NO_WEIGHT = 1e-12


class Panel:
    """Follows the stopping rule once for each judge, over the same trials."""

    def __init__(self, spec: ComparisonSpec) -> None:
        self._spec = spec
        self._seen: dict[Slot, list[Observation]] = {}
        self._conclusions: list[Conclusion] = []
        # By case and statement: each judge's answer, for each trial that all of them graded.
        self._answers: defaultdict[tuple[str, str], list[tuple[bool, ...]]] = defaultdict(list)

    def add(self, trial: Trial) -> None:
        if trial.grade is None or not trial.grade.by_judge:
            return
        tokens = trial.outcome.usage.tokens
        self._seen[trial.slot] = [
            "error" if score is None else Score(*score, tokens) for score in trial.grade.by_judge
        ]
        for check in trial.grade.checks:
            if check.by_judge and check.status != "error":
                self._answers[trial.case, check.statement or check.name].append(check.by_judge)

    def decide(self, rule: Callable[[ComparisonSpec], Asking[Conclusion]]) -> Asking[Conclusion]:
        """Follows the rule. With several judges, it concludes what they agree on."""
        if len(self._spec.judges) < 2:
            return (yield from rule(self._spec))
        for judge in range(len(self._spec.judges)):
            self._conclusions.append((yield from self._as_seen_by(judge, rule(self._spec))))
        return _agreed(self._conclusions)

    def result(self) -> Judges | None:
        if not self._conclusions:
            return None
        by_judge = tuple(
            JudgeResult(name, conclusion.verdict, conclusion.lift)
            for name, conclusion in zip(self._spec.judges, self._conclusions, strict=True)
        )
        splits = [
            Split(case, statement, len(answers), split, tuple(map(sum, zip(*answers, strict=True))))
            for (case, statement), answers in self._answers.items()
            if (split := sum(len(set(answer)) > 1 for answer in answers))
        ]
        splits.sort(key=lambda row: (-row.split / row.trials, row.case, row.statement))
        judged = sum(map(len, self._answers.values()))
        agreement = 1 - sum(row.split for row in splits) / judged if judged else None
        return Judges(by_judge, agreement, judged, tuple(splits))

    def _as_seen_by(self, judge: int, rule: Asking[Conclusion]) -> Asking[Conclusion]:
        """Feeds the rule with this judge's scores, and asks only for trials that are new."""
        try:
            slots = next(rule)
            while True:
                if new := [slot for slot in slots if slot not in self._seen]:
                    for slot, seen in zip(new, (yield new), strict=True):
                        # A trial with no judged statement is the same to all.
                        self._seen.setdefault(slot, [seen] * len(self._spec.judges))
                slots = rule.send([self._seen[slot][judge] for slot in slots])
        except StopIteration as ended:
            conclusion: Conclusion = ended.value
            return conclusion


def _agreed(conclusions: Sequence[Conclusion]) -> Conclusion:
    """What all judges conclude. A false claim needs every one to err, so it is no likelier."""
    first, verdicts = conclusions[0], {judged.verdict for judged in conclusions}
    regressions = _in_all([judged.regressions for judged in conclusions])
    fixes = _in_all([judged.fixes for judged in conclusions])
    suspected = (case for judged in conclusions for case in (*judged.regressions, *judged.suspects))
    confirmations: dict[tuple[str, str], Confirmation] = {}
    for fresh in (fresh for judged in conclusions for fresh in judged.confirmations):
        stands = fresh.id in (regressions if fresh.claim == "regression" else fixes)
        if stands or fresh.outcome != "confirmed":
            confirmations.setdefault((fresh.id, fresh.claim), fresh)
    agreed = replace(
        first,
        complete=all(judged.complete for judged in conclusions),
        lift=_spanning([judged.lift for judged in conclusions]),
        lift_beyond_suite=_spanning([judged.lift_beyond_suite for judged in conclusions]),
        regressions=regressions,
        fixes=fixes,
        suspects=tuple(case for case in dict.fromkeys(suspected) if case not in regressions),
        confirmations=tuple(confirmations.values()),
        not_run=_in_all([judged.not_run for judged in conclusions]),
    )
    if len(verdicts) == 1:
        return agreed
    if None in verdicts:
        return replace(agreed, verdict=None, outlook=None)
    return replace(agreed, verdict="unclear", outlook=Outlook("judges"))


def _in_all(lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    common = set(lists[0]).intersection(*lists)
    return tuple(case for case in lists[0] if case in common)


def _spanning(intervals: Sequence[Interval | None]) -> Interval | None:
    """The interval that holds all of these, if all are known."""
    known = [interval for interval in intervals if interval]
    if len(known) < len(intervals):
        return None
    low, high = min(interval.low for interval in known), max(interval.high for interval in known)
    return Interval(fmean(interval.estimate for interval in known), low, high, known[0].risk)


class SharedJudgements:
    """Which trials of a comparison were given one and the same judgement.

    Equal arms are safe as it is: a judgement does not depend on the arm, so the scores of a case
    stay interchangeable. But where each arm keeps to a reply of its own, further samples repeat one
    judgement, and the stopping rule would take its luck for a steady difference.
    """

    def __init__(self, spec: ComparisonSpec, spreads: Mapping[str, float]) -> None:
        """`spreads`: by case, how far the judge's luck can move a score. One statement is 1."""
        self._spec = spec
        self._spreads = spreads
        self._cases = frozenset(spec.plan.cases)
        self._trials = Counter[tuple[str, str]]()
        self._users: defaultdict[str, list[tuple[Slot, float]]] = defaultdict(list)

    def add(self, trial: Trial) -> None:
        grade = trial.grade
        if trial.confirming or not grade or grade.score is None or trial.case not in self._cases:
            return
        self._trials[trial.case, trial.arm] += 1
        for key in grade.judgements:
            part = self._spreads.get(trial.case, 1.0) / sqrt(len(grade.judgements))
            self._users[key].append((trial.slot, part))

    def could_be_luck(self, conclusion: Conclusion) -> bool:
        """Whether the verdict may rest on the luck of judgements that several trials share."""
        if conclusion.verdict in (None, "unclear") or conclusion.lift is None:
            return False
        weights = {key: self._weight(users) for key, users in self._users.items()}
        repeated = (key for key, users in self._users.items() if len(users) > 1)
        if not any(abs(weights[key]) > _NO_WEIGHT for key in repeated):
            return False
        if conclusion.verdict == "same":
            return True
        # The standard deviation of the lift if each distinct judgement were the toss of a coin.
        deviation = sqrt(fsum(weight**2 for weight in weights.values())) / 2
        # A quarter of the risk on either side, which leaves the rest to the stopping rule.
        needed = -NormalDist().inv_cdf(self._spec.plan.sampling.risk / 4)
        return abs(conclusion.lift.estimate) < needed * deviation

    def first_users(self) -> dict[str, Slot]:
        """By judgement, the trial that keeps it when the others are judged apart."""
        return {key: min(slot for slot, _ in users) for key, users in self._users.items()}

    def _weight(self, users: list[tuple[Slot, float]]) -> float:
        """How far the lift moves with this judgement."""
        parts = (
            (part if slot.arm == "candidate" else -part) / self._trials[slot.case, slot.arm]
            for slot, part in users
        )
        return fsum(parts) / self._tried

    @cached_property
    def _tried(self) -> int:
        return len({case for case, _ in self._trials})
