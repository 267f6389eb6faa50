"""An audit's further question: is the text idle? Which rounds would show that, if any would."""

from liftcheck.model.sampling import Interval
from liftcheck.verdict import projection
from liftcheck.verdict.betting import mean_of
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.schedule import Rounds, Schedule

# An idle text is shown to add less than this.
IDLE_LIFT = 0.25
# A measured lift this far from zero, either way, is a lean that is worth following.
LEAN = 0.1
# A baseline that scores more than this bounds the lift by itself.
_HIGH_BASELINE = 0.8
_LUCK = 2.0
_ROUNDS_FOR_A_FALL = 5


def is_idle(lift: Interval | None) -> bool:
    """Whether a large lift is ruled out, and the score is not much lower with the text."""
    return lift is not None and lift.high < IDLE_LIFT and not _falls(lift.estimate)


def leans(lift: Lift) -> bool:
    return round(abs(lift.estimate or 0), 9) >= LEAN


def next_rounds(schedule: Schedule, lift: Lift, done: Rounds, step: int) -> Rounds | None:
    """The rounds for the next look. None once the text is idle, or cannot be shown to be."""
    if not lift.interval or is_idle(lift.interval) or not (last := schedule.rounds_in_reach(done)):
        return None
    if _falls(lift.interval.estimate):
        # The fall is too small to be shown, and a few more rounds may find that it was luck.
        more = Rounds(done.baseline, done.candidate + step)
        return schedule.within_limits(done, more) if done.candidate < _ROUNDS_FOR_A_FALL else None
    if not schedule.keeps_arms_even and mean_of(lift.least.other) > _HIGH_BASELINE:
        more_baseline = Rounds(done.baseline + step, done.candidate)
        all_that_is_left = Rounds(sum(last) - done.candidate, done.candidate)
        if _could_show(schedule, lift, all_that_is_left):
            return schedule.within_limits(done, more_baseline)
    if _could_show(schedule, lift, last):
        return schedule.within_limits(done, Rounds.even(min(done) + step))
    return None


def _falls(estimate: float) -> bool:
    return round(estimate, 9) <= -LEAN


def _could_show(schedule: Schedule, lift: Lift, rounds: Rounds) -> bool:
    """Whether so many rounds, with some luck, would rule out a large lift."""
    lead = lift.most.reversed()
    old, new = (count * len(schedule.plan.cases) for count in rounds)
    grown = projection.continued(lead, old, new, projection.with_luck(lead, _LUCK))
    return schedule.bets.show(grown, -IDLE_LIFT, schedule.better_level)
