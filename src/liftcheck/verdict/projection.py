"""Guesses at what more trials would show.

They decide only how much is spent. A poor guess can cost calls or leave a verdict open, but cannot
make one wrong.
"""

from math import fsum, sqrt

from liftcheck.verdict.betting import Counts, blend, mean_of, mirrored, size_of
from liftcheck.verdict.two_arms import Lead

# Added to the squared deviations, so that a few ties do not pass for certainty.
_UNSEEN_SPREAD = 0.1


def continued(lead: Lead, leader: float, other: float, like: Lead | None = None) -> Lead:
    """The lead once the arms have so many trials, if the new ones are `like` these."""

    def grown(counts: Counts, pattern: Counts, size: float) -> Counts:
        return blend((counts, 1), (pattern, max(0, size - size_of(counts)) / size_of(pattern)))

    return Lead(*map(grown, lead, like or lead, (leader, other, min(leader, other))))


def with_luck(lead: Lead, luck: float) -> Lead:
    """Trials like these, but for a lead that is larger by `luck` standard errors."""
    mean, gain = mean_of(lead.leader) - mean_of(lead.other), mean_of(lead.gains)
    squares = fsum((value - gain) ** 2 * times for value, times in lead.gains.items())
    variance = (_UNSEEN_SPREAD + squares) / size_of(lead.gains)
    rise = luck * sqrt(variance / 2 * (1 / size_of(lead.leader) + 1 / size_of(lead.other)))
    # The share of the trials that must go the leader's way to raise the mean by that much.
    lucky = 1.0 if mean + rise >= 1 else rise / (1 - mean)

    def turned(counts: Counts, best: float) -> Counts:
        return blend((counts, (1 - lucky) / size_of(counts)), ({best: 1}, lucky))

    return Lead(turned(lead.leader, 1.0), turned(lead.other, 0.0), turned(lead.gains, 1.0))


def without_lean(lead: Lead) -> Lead:
    """Trials as noisy as these, in which neither arm leads."""
    pooled = blend((lead.leader, 1), (lead.other, 1))
    return Lead(pooled, pooled, blend((lead.gains, 1), (mirrored(lead.gains), 1)))
