"""What a text costs: the typical ratio of the candidate's effort to the baseline's.

Tokens have no upper limit, so a few pairs cannot bound their mean. They can bound the median of the
pairs' ratios: unless that lies below r, a bet that the next pair's ratio does is fair or worse.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import fsum, inf, isnan
from statistics import geometric_mean, median_high, median_low
from typing import TypeVar

from msgspec.structs import replace

from liftcheck.model.gates import TOO_DEAR
from liftcheck.model.result import NOTABLE_RATIO, Ratio, UsageRatios, UsageVerdict
from liftcheck.model.sampling import NotEndedError, Sampling, SamplingPlan, Score
from liftcheck.verdict.betting import is_above
from liftcheck.verdict.facts import Effort, TrialFacts

T = TypeVar("T")
# What the baseline and the candidate took for one sample of one case. None is unknown.
Amounts = tuple[float | None, float | None]
# None stands for a trial that has no score.
ScorePair = tuple[Score | None, Score | None]


class PairRatios:
    """The ratios of some pairs. A pair with an unknown half counts against every claim."""

    def __init__(self, pairs: Sequence[Amounts]) -> None:
        known = [(old, new) for old, new in pairs if old and new is not None]
        self.pairs = len(pairs)
        self.known = sorted(new / old for old, new in known)
        self.baseline_total = fsum(old for old, _ in known)
        self.candidate_total = fsum(new for _, new in known)

    @property
    def typical(self) -> float:
        """The median, which lies between two middle ratios by the same factor from each."""
        low, high = median_low(self.known), median_high(self.known)
        return low if low in (0, high) else geometric_mean((low, high))

    def bounds(self, level: float) -> tuple[float, float]:
        """The lowest and the highest that the typical ratio may be, each wrong at this level."""
        needed = bisect_left(
            range(self.pairs + 1), True, key=lambda wins: _shows(wins, self.pairs, level)
        )
        if needed > len(self.known):
            return 0.0, inf
        return self.known[-needed], self.known[needed - 1]

    def summary(self, risk: float, *, may_be_cheaper: bool = True) -> Ratio | None:
        """The ratio, its interval and its verdict. The totals have to agree with a verdict."""
        if not self.known:
            return None
        low, high = self.bounds(risk / 2)
        verdict: UsageVerdict = "unclear"
        if high < 1 and self.candidate_total < self.baseline_total and may_be_cheaper:
            verdict = "cheaper"
        elif low > 1 and self.candidate_total > self.baseline_total:
            verdict = "dearer"
        upper = None if high == inf else high
        return Ratio(verdict, self.typical, low, upper, self.baseline_total, self.candidate_total)

    def may_show(self, wins: int, more_pairs: int, level: float) -> bool:
        """Whether a claim with so many wins is open, and more pairs would show it with luck."""
        hoped = wins + more_pairs * min(1, (wins + 1) / self.pairs)
        return not _shows(wins, self.pairs, level) and _shows(hoped, self.pairs + more_pairs, level)


def _shows(wins: float, pairs: int, level: float) -> bool:
    return is_above({1: wins, -1: pairs - wins}, 0, level)


def in_whole_rounds(cases: Collection[Sequence[T]]) -> list[T]:
    """Of each case's pairs, those of the rounds that all have had, so that cases weigh alike."""
    rounds = max(1, min(map(len, cases), default=0))
    return [pair for pairs in cases for pair in pairs[:rounds]]


def tokens_of(scores: Iterable[ScorePair]) -> list[Amounts]:
    return [(old.tokens if old else None, new.tokens if new else None) for old, new in scores]


def saving_is_sound(scores: Iterable[ScorePair], sampling: Sampling) -> bool:
    """Whether a saving cannot come from giving up sooner.

    A score that is lower by chance must not hide a saving. So it may be lower within the margin, if
    the pairs that lost nothing show the saving by themselves.
    """
    scored = [(old, new) for old, new in scores if old and new]
    gain = round(fsum(new.value - old.value for old, new in scored) / max(1, len(scored)), 9)
    if gain >= 0:
        return True
    kept = PairRatios([(old.tokens, new.tokens) for old, new in scored if new.value >= old.value])
    return gain >= -sampling.margin and kept.bounds(sampling.risk / 2)[1] < 1


def ratio_leans(
    scores: Sequence[ScorePair], more_pairs: int, sampling: Sampling, *, gated: bool
) -> bool:
    """Whether more pairs like these would settle the tokens or, if `gated`, the gate `dearer`."""
    pairs = tokens_of(scores)
    if 2 * sum(None not in pair for pair in pairs) <= len(pairs):
        return False
    if any(isnan(tokens or 0) for pair in pairs for tokens in pair):
        raise NotEndedError
    ratios, level = PairRatios(pairs), sampling.risk / 2
    if not ratios.known or 1 / NOTABLE_RATIO < ratios.typical < NOTABLE_RATIO:
        return False
    if ratios.typical < 1:
        gains = [new.value - old.value for old, new in scores if old and new]
        is_lower = fsum(gains) < -sampling.margin * len(gains)
        cheaper = sum(ratio < 1 for ratio in ratios.known)
        return not is_lower and ratios.may_show(cheaper, more_pairs, level)
    claims = [(1.0, level), *[(TOO_DEAR, level / sampling.comparisons)] * gated]
    return any(
        ratios.may_show(sum(ratio > limit for ratio in ratios.known), more_pairs, its_level)
        for limit, its_level in claims
    )


def ratios(plan: SamplingPlan, trials: Sequence[TrialFacts], *, is_worse: bool) -> UsageRatios:
    """What the text costs, by the trials in planned order. `is_worse` is about the score."""
    sampling, trials = plan.sampling, [trial for trial in trials if not trial.slot.confirming]
    pairs = _pairs(plan, trials)
    # A trial that timed out may have taken any amount, which the totals leave out.
    runaways = sum((new.error == "timeout") - (old.error == "timeout") for old, new in pairs)
    is_sound = saving_is_sound(((old.score, new.score) for old, new in pairs), sampling)
    may_be_cheaper = is_sound and runaways <= 0 and not is_worse
    place = {trial.slot: index for index, trial in enumerate(trials)}
    made_together = [
        (old, new)
        for old, new in pairs
        if old.run and old.run == new.run and abs(place[old.slot] - place[new.slot]) == 1
    ]

    def measured(name: str) -> PairRatios:
        def amount(trial: TrialFacts) -> float | None:
            return getattr(trial.effort, name) if trial.score else None

        among = made_together if name == "time" else pairs
        return PairRatios([(amount(old), amount(new)) for old, new in among])

    tokens, *others = (
        measured(name).summary(sampling.risk, may_be_cheaper=may_be_cheaper)
        for name in Effort._fields
    )
    if tokens and sampling.dearer_gate and tokens.low > TOO_DEAR:
        # The gate has only a share of the risk, and the interval must not claim more than it.
        shared_low, _ = measured("tokens").bounds(sampling.risk / 2 / sampling.comparisons)
        tokens = tokens if shared_low > TOO_DEAR else replace(tokens, low=TOO_DEAR)
    return UsageRatios(tokens, *others)


def _pairs(plan: SamplingPlan, trials: Sequence[TrialFacts]) -> list[tuple[TrialFacts, TrialFacts]]:
    """The baseline's and the candidate's trial of each sample, in whole rounds."""
    by_slot = {trial.slot: trial for trial in trials}
    by_case: defaultdict[str, list[tuple[TrialFacts, TrialFacts]]] = defaultdict(list)
    for slot, new in sorted(by_slot.items()):
        if slot.arm == "candidate" and (old := by_slot.get(slot._replace(arm="baseline"))):
            by_case[slot.case].append((old, new))
    return in_whole_rounds([by_case[case] for case in plan.cases])
