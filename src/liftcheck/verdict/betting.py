"""A confidence sequence for the mean of values in [-1, 1].

A gambler starts with 1 and, on each value, stakes a fixed share of their wealth on its being above
m. Unless the mean is above m, the chance that they ever hold 40 is at most 1 in 40 (Ville's
inequality), so holding 40 rules out m and all below it, at a level of 2.5%. The mirror image gives
the upper bound.

The values may come from cases with different means. Over a round that takes each case once, the
expected growth is a product of factors that average at most 1, and so is at most 1 itself.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import exp, fsum, log

from liftcheck.model.sampling import RISK, Interval

# How often each value was seen. Fractions serve for projections.
Counts = Mapping[float, float]
# (share of wealth staked, share of the starting wealth that plays this way)
Stakes = tuple[tuple[float, float], ...]

# Bold bets settle the lopsided results of short runs soonest. Timid ones keep the interval
# shrinking in long runs.
STAKES: Stakes = (
    (0.96, 0.14),
    (0.74, 0.60),
    (0.50, 0.17),
    (0.26, 0.05),
    (0.11, 0.02),
    (0.04, 0.012),
    (0.012, 0.008),
)
_HALVINGS = 24


def log_wealth(counts: Counts, mean: float, stakes: Stakes = STAKES) -> float:
    """The log of what betting on "above `mean`" has made of 1. It falls as `mean` rises."""
    returns = [((value - mean) / (1 + mean), times) for value, times in counts.items()]
    logs = [
        log(weight) + fsum([times * log(1 + stake * gain) for gain, times in returns])
        for stake, weight in stakes
    ]
    return log_sum(logs)


def log_sum(logs: Sequence[float]) -> float:
    """The log of the sum of the numbers that have these logs."""
    most = max(logs)
    return most + log(fsum([exp(value - most) for value in logs]))


def is_above(counts: Counts, mean: float, level: float = RISK / 2, stakes: Stakes = STAKES) -> bool:
    """Whether the values' mean is shown to be above `mean`, with a chance `level` to be wrong."""
    return mean <= -1 or log_wealth(counts, mean, stakes) >= log(1 / level)


def lower_bound(is_ruled_out: Callable[[float], bool]) -> float:
    """The highest mean in [-1, 1] that is ruled out, together with all below it."""
    ruled_out, possible = -1.0, 1.0
    for _ in range(_HALVINGS):
        middle = (ruled_out + possible) / 2
        if is_ruled_out(middle):
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def interval_around(estimate: float, low: float, high: float, risk: float) -> Interval:
    """The interval with these bounds, stretched to hold its estimate."""
    return Interval(
        estimate, min(low, estimate), max(high, estimate), None if risk == RISK else risk
    )


def interval(estimate: float, least: Counts, most: Counts, risk: float = RISK) -> Interval:
    """The interval of values known only to lie between two ends. Each bound takes the worse end."""
    falls = mirrored(most)
    low = lower_bound(lambda mean: is_above(least, mean, risk / 2))
    high = 0.0 - lower_bound(lambda mean: is_above(falls, mean, risk / 2))
    return interval_around(estimate, low, high, risk)


def mean_interval(values: Iterable[float]) -> Interval:
    """The mean of independent values in [-1, 1], with a 95% interval valid at any sample size."""
    counts = Counter(values)
    if not counts or not all(-1 <= value <= 1 for value in counts):
        raise ValueError("an interval needs at least one value, and all between -1 and 1")
    return interval(mean_of(counts), counts, counts)


def mirrored(counts: Counts) -> Counts:
    return {-value: times for value, times in counts.items()}


def blend(*parts: tuple[Counts, float]) -> Counts:
    """The sum of these counts, each multiplied by its factor."""
    blended: defaultdict[float, float] = defaultdict(float)
    for counts, factor in parts:
        for value, times in counts.items():
            blended[value] += times * factor
    return blended


def size_of(counts: Counts) -> float:
    return fsum(counts.values())


def mean_of(counts: Counts) -> float:
    return fsum(value * times for value, times in counts.items()) / size_of(counts)
