"""The test behind every verdict on the score: does one arm lead the other by more than some lift?

Two gamblers try to show it, and share the risk. One bets on the gain in each pair, as in
`betting`. The other bets on each arm's own mean. If the lead is at most d, then for some m the
leader's mean is at most m + d and the other's is at least m. For that m, a stake on "above m + d"
in one arm and on "below m" in the other is fair or worse over each whole round of either arm,
whichever arm the scores so far send next. As m is unknown, this gambler must win at every m.

At d = 0 and with stakes f and g, a leader's score x multiplies that wealth by 1 + f(x - m)/m, and
the other's score y by 1 + g(m - y)/(1 - m). A bet on a pair multiplies by 1 + f(x - y).

Either gambler may make the claim alone, and with a share s of 2.5% has to reach 40/s. Their wealth
is never added up: a pair is a fair bet only to someone who has seen neither half of it.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import exp, floor, log
from typing import NamedTuple

from liftcheck.verdict import betting
from liftcheck.verdict.betting import Counts, Stakes

# (share staked on the leader, share staked on the other arm, share of the starting wealth)
ArmStakes = tuple[tuple[float, float, float], ...]

# A text that helps mostly scores near 1, and partial scores seldom fall to 0, so stakes are bold.
# The last bet lets an arm that always passes bound the other's lead by itself.
_ARM_STAKES_PARTIAL: ArmStakes = (
    (0.99, 0.95, 0.16),
    (0.99, 0.45, 0.35),
    (0.99, 0.20, 0.26),
    (0.65, 0.35, 0.10),
    (0.50, 0.90, 0.08),
    (0.25, 0.25, 0.03),
    (0.99, 0.00, 0.02),
)
_ARM_STAKES_PASS_OR_FAIL: ArmStakes = (
    (0.85, 0.85, 0.10),
    (0.65, 0.35, 0.44),
    (0.45, 0.20, 0.22),
    (0.25, 0.60, 0.17),
    (0.25, 0.25, 0.03),
    (0.99, 0.00, 0.04),
)
_LONE_ARM_STAKES: ArmStakes = ((0.9, 0.0, 0.15), (0.7, 0.0, 0.25))
# A lift that takes whole rounds of a large suite to show wins about three pairs for each one lost.
_PAIR_STAKES_LARGE_SUITE: Stakes = (
    (0.96, 0.06),
    (0.50, 0.90),
    (0.26, 0.02),
    (0.11, 0.008),
    (0.04, 0.007),
    (0.012, 0.005),
)
_HALVINGS = 30
# How closely the least log wealth is found where it only guides the spending.
_CLOSE_ENOUGH = 0.01
# Past this many distinct scores, they are rounded down to 1/840, which keeps a long run quick.
_MOST_VALUES, _GRID = 840, 840
# Looking ahead replays the same rounds many times over.
_remembered = lru_cache(maxsize=4096)


class Lead(NamedTuple):
    """The scores behind the claim that one arm leads. The arms need not have as many."""

    leader: Counts
    other: Counts
    # Leader minus other, in the trials that make pairs.
    gains: Counts

    def __hash__(self) -> int:
        return hash(tuple(frozenset(counts.items()) for counts in self))

    def reversed(self) -> "Lead":
        return Lead(self.other, self.leader, betting.mirrored(self.gains))

    def coarse(self) -> "Lead":
        """The same with fewer distinct scores. Rounding goes against the leader."""
        other = betting.mirrored(_rounded_down(betting.mirrored(self.other)))
        return Lead(_rounded_down(self.leader), other, _rounded_down(self.gains))


class Bets(NamedTuple):
    """How both gamblers play. It must be chosen before any score is seen."""

    on_arms: ArmStakes
    on_pairs: Stakes
    # The share of the risk that goes to the bets on pairs.
    pairs_share: float

    @classmethod
    def for_suite(cls, *, large: bool, partial_credit: bool, quick: bool = False) -> "Bets":
        """The bets that suit a suite. In a large one, it pays that pairs cancel the case."""
        if partial_credit:
            return cls(_ARM_STAKES_PARTIAL, betting.STAKES, 0.6 if large else 0.1)
        on_pairs = _PAIR_STAKES_LARGE_SUITE if large and not quick else betting.STAKES
        return cls(_ARM_STAKES_PASS_OR_FAIL, on_pairs, 0.97 if large else 0.1)

    def for_long_arm(self, times_as_long: float) -> "Bets":
        """These bets, and others that stake less on an arm with so many times the trials.

        Bold stakes on a long arm lose more, at an m just past its mean, than a short arm can win.
        """
        if times_as_long <= 1:
            return self
        scales = ((1, 1, 0.5), (1 / times_as_long, 1, 0.25), (1, 1 / times_as_long, 0.25))
        on_arms = tuple(
            (f * leader, g * other, weight * share)
            for f, g, weight in self.on_arms
            for leader, other, share in scales
        )
        return self._replace(on_arms=on_arms)

    def with_lone_arm(self) -> "Bets":
        """These bets, and more on the leader alone, whose high score bounds the other's lead."""
        rest = 1 - sum(weight for _, _, weight in _LONE_ARM_STAKES)
        on_both = tuple((f, g, weight * rest) for f, g, weight in self.on_arms)
        return self._replace(on_arms=on_both + _LONE_ARM_STAKES)

    @_remembered
    def show(self, lead: Lead, lift: float, level: float) -> bool:
        """Whether the lead is shown to be over `lift`, with a chance of `level` to be wrong."""
        if betting.is_above(lead.gains, lift, level * self.pairs_share, self.on_pairs):
            return True
        needed = -log(level * (1 - self.pairs_share))
        for at_least, at_most in self._least_log_wealth(lead, lift):
            if at_least >= needed or at_most < needed:
                return at_least >= needed
        return False

    @_remembered
    def lower_bound(self, lead: Lead, level: float) -> float:
        """The most that the lead is shown to exceed."""
        return betting.lower_bound(lambda lift: self.show(lead, lift, level))

    @_remembered
    def log_wealth_on_arms(self, lead: Lead) -> float:
        """What the bets on the arms' own means have won against "no lift", at the worst m."""
        for at_least, at_most in self._least_log_wealth(lead, 0):
            if at_most - at_least < _CLOSE_ENOUGH:
                break
        return at_most

    def _least_log_wealth(self, lead: Lead, lift: float) -> Iterator[tuple[float, float]]:
        """Yields two bounds on the minimum over m, which close in on it.

        Each factor is log-convex in m, and so are products and sums of them. So the slope says on
        which side the minimum lies, and the tangent lies below it.
        """
        scores = sorted(lead.leader.items())
        shortfalls = sorted((1 - value, times) for value, times in lead.other.items())
        on_leader, on_other = {f for f, _, _ in self.on_arms}, {g for _, g, _ in self.on_arms}
        low, high = max(0.0, -lift), min(1.0, 1 - lift)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            if not (low < middle < high and middle + lift > 0):
                return
            ups, up_slopes = _growth(scores, middle + lift, on_leader)
            downs, down_slopes = _growth(shortfalls, 1 - middle, on_other)
            logs = [log(weight) + ups[f] + downs[g] for f, g, weight in self.on_arms]
            wealth, slope = betting.log_sum(logs), 0.0
            for won, (f, g, _) in zip(logs, self.on_arms, strict=True):
                slope += exp(won - wealth) * (up_slopes[f] - down_slopes[g])
            yield wealth - abs(slope) * (high - low) / 2, wealth
            low, high = (low, middle) if slope > 0 else (middle, high)


def _growth(
    scores: list[tuple[float, float]], mean: float, stakes: set[float]
) -> tuple[dict[float, float], dict[float, float]]:
    """By stake on "above `mean`": the log of what it has won, and the derivative by `mean`."""
    logs, slopes = {}, {}
    for stake in stakes:
        kept, odds = 1 - stake, stake / mean
        won = slope = 0.0
        for score, times in scores:
            factor = kept + odds * score
            won += times * log(factor)
            slope -= times * score / factor
        logs[stake], slopes[stake] = won, slope * odds / mean
    return logs, slopes


def _rounded_down(counts: Counts) -> Counts:
    if len(counts) <= _MOST_VALUES:
        return counts
    rounded: defaultdict[float, float] = defaultdict(float)
    for value, times in counts.items():
        rounded[floor(value * _GRID) / _GRID] += times
    return rounded
