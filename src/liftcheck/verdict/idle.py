"""An audit's further question: is the text idle?"""

from liftcheck.model.sampling import Interval

# An idle text is shown to add less than this.
IDLE_LIFT = 0.25
# A measured lift this far from zero, either way, is a lean that is worth following.
LEAN = 0.1


def is_idle(lift: Interval | None) -> bool:
    """Whether a large lift is ruled out, and the score is not much lower with the text."""
    return lift is not None and lift.high < IDLE_LIFT and not falls(lift.estimate)


def leans(estimate: float) -> bool:
    return round(abs(estimate), 9) >= LEAN


def falls(estimate: float) -> bool:
    return estimate < 0 and leans(estimate)
