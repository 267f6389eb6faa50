"""What a text costs: the typical ratio of the candidate's effort to the baseline's.

Tokens have no upper limit, so a few pairs cannot bound their mean. They can bound the median of the
pairs' ratios: unless that lies below r, a bet that the next pair's ratio does is fair or worse.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import fsum, inf, isnan
from statistics import geometric_mean, median_high, median_low
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from liftcheck.model.gates import TOO_DEAR
from liftcheck.model.record import Trial
from liftcheck.model.result import NOTABLE_RATIO, Ratio, UsageRatios, UsageVerdict
from liftcheck.model.sampling import NotEndedError, Sampling, SamplingPlan, Score
from liftcheck.model.transcript import Transcript, TrialError
from liftcheck.verdict.betting import is_above

T = TypeVar("T")
# What the baseline and the candidate took for one sample of one case. None is unknown.
Amounts = tuple[float | None, float | None]
# None stands for a trial that has no score.
ScorePair = tuple[Score | None, Score | None]


class Effort(NamedTuple):
    """What one trial took. None is unknown."""

    tokens: float | None = None
    # At list price, with no prompt cache.
    cost: float | None = None
    # Its tool calls and its replies.
    turns: float | None = None
    time: float | None = None

    @classmethod
    def of(cls, transcript: Transcript) -> "Effort":
        calls, replies = transcript.tool_calls, 1 + len(transcript.earlier_replies)
        return cls(
            transcript.usage.tokens,
            transcript.uncached_cost_usd or transcript.usage.cost_usd,
            None if calls is None else len(calls) + replies,
            transcript.seconds or None,
        )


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


def in_whole_rounds(cases: Collection[tuple[Sequence[T], Sequence[T]]]) -> list[tuple[T, T]]:
    """Pairs the trials of the rounds that every case has had, so that cases weigh alike."""
    rounds = max(1, min((len(arm) for arms in cases for arm in arms), default=0))
    return [pair for old, new in cases for pair in zip(old[:rounds], new, strict=False)]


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
    scores: Sequence[ScorePair],
    more_pairs: int,
    sampling: Sampling,
    *,
    gated: bool,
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


class _Entry(NamedTuple):
    score: Score | None
    effort: Effort
    timed_out: bool
    run: str | None
    # Its place in the planned order.
    position: int


class EffortTable:
    """What each trial of a comparison's rounds took. Trials are added in planned order."""

    def __init__(self, plan: SamplingPlan) -> None:
        self._plan = plan
        self._entries: defaultdict[tuple[str, str], dict[int, _Entry]] = defaultdict(dict)
        self._added = 0

    def add(self, trial: Trial, score: Score | None) -> None:
        outcome = trial.outcome
        effort = Effort.of(outcome) if score and isinstance(outcome, Transcript) else Effort()
        timed_out = isinstance(outcome, TrialError) and outcome.kind == "timeout"
        self._added += 1
        entry = _Entry(score, effort, timed_out, trial.run, self._added)
        self._entries[trial.case, trial.arm][trial.sample] = entry

    def ratios(self, *, score_is_worse: bool) -> UsageRatios:
        sampling = self._plan.sampling
        pairs = in_whole_rounds([self._pairs_of(case) for case in self._plan.cases])
        # A trial that timed out may have taken any amount, which the totals leave out.
        runaways = sum(new.timed_out - old.timed_out for old, new in pairs)
        is_sound = saving_is_sound(((old.score, new.score) for old, new in pairs), sampling)
        may_be_cheaper = is_sound and runaways <= 0 and not score_is_worse

        def measured(name: str, among: Sequence[tuple[_Entry, _Entry]]) -> PairRatios:
            return PairRatios(
                [(getattr(a.effort, name), getattr(b.effort, name)) for a, b in among]
            )

        together = [
            (old, new)
            for old, new in pairs
            if old.run and old.run == new.run and abs(old.position - new.position) == 1
        ]
        measures = [
            measured(name, together if name == "time" else pairs) for name in Effort._fields
        ]
        tokens, *others = (
            m.summary(sampling.risk, may_be_cheaper=may_be_cheaper) for m in measures
        )
        if tokens and sampling.dearer_gate and tokens.low > TOO_DEAR:
            # The gate has only a share of the risk, and the interval must not claim more than it.
            shared_low, _ = measures[0].bounds(sampling.risk / 2 / sampling.comparisons)
            tokens = tokens if shared_low > TOO_DEAR else replace(tokens, low=TOO_DEAR)
        return UsageRatios(tokens, *others)

    def _pairs_of(self, case: str) -> tuple[list[_Entry], list[_Entry]]:
        old, new = (self._entries[case, arm] for arm in ("baseline", "candidate"))
        samples = sorted(old.keys() & new.keys())
        return [old[sample] for sample in samples], [new[sample] for sample in samples]
