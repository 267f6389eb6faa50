"""Whether an edit loses a case that the original passes.

A verdict on the mean cannot see one lost case among several mended ones. Fresh pairs, as in `run`,
guard against a false alarm and so miss some losses. Here a miss is the worse mistake, since the
edit gets written: each case is sampled until it is cleared or lost, by the odds of "the original
nearly always passes and the edit nearly always fails" against "both pass equally often".
"""

from collections.abc import Collection, Mapping
from math import log

from liftcheck.model.sampling import Asking, Score, Slot
from liftcheck.model.subject import ArmName
from liftcheck.verdict.confirmation import LARGE_MOVE
from liftcheck.verdict.schedule import Samples, mean_score

# How often a trial of a lost case may go the other way.
_SLIP = 0.2
# In log odds. Three passes of the edit clear a case, and four clean pairs lose it.
_CLEARED, _LOST = -4.0, 5.0
MOST_SAMPLES = 16


def lost_cases(
    cases: Mapping[str, Samples], lost_before: Collection[str] = ()
) -> Asking[list[str]]:
    """Asks for more samples, which it adds to `cases`, and returns the cases that are lost.

    Of several edits that lose one case, some edit's samples will be lucky. So a case that was
    `lost_before` takes twice the evidence to clear.
    """
    undecided = cases
    while slots := [
        Slot(case, arm, len(getattr(samples, arm)) + 1)
        for case, samples in undecided.items()
        if _CLEARED * (1 + (case in lost_before)) < _log_odds(samples) < _LOST
        for arm in _arms_to_sample(samples)
    ]:
        undecided = {slot.case: cases[slot.case] for slot in slots}
        for slot, seen in zip(slots, (yield slots), strict=True):
            getattr(cases[slot.case], slot.arm).append(seen if isinstance(seen, Score) else None)
    return [case for case, samples in cases.items() if _log_odds(samples) > 0]


def _arms_to_sample(samples: Samples) -> list[ArmName]:
    """The arm that is likeliest to clear the case, or both where neither looks as if it would."""
    old, new = _successes(samples)
    arms: list[ArmName] = ["baseline", "candidate"]
    if not new or 2 * sum(new) > len(new):
        arms = ["candidate"]
    elif 2 * sum(old) < len(old) or len(samples.baseline) < len(new):
        arms = ["baseline"]
    elif len(samples.baseline) > len(new):
        arms = ["candidate"]
    return [arm for arm in arms if len(getattr(samples, arm)) < MOST_SAMPLES]


def _successes(samples: Samples) -> tuple[list[bool], list[bool]]:
    """Whether each trial went well. The edit may be the cause of its own errors, so those did not.

    Where the original does not always pass, a trial goes well unless it scores far below it.
    """
    old = [score for score in samples.baseline if score]
    is_partial = any(0 < score.value < 1 for score in old) and not all(s.passed for s in old)
    mean = mean_score(old) or 0.0

    def went_well(score: Score | None) -> bool:
        if score and is_partial:
            return score.value > max(0.0, mean - LARGE_MOVE)
        return bool(score and score.passed)

    return list(map(went_well, old)), list(map(went_well, samples.candidate))


def _log_odds(samples: Samples) -> float:
    old, new = _successes(samples)
    lost = _log_likelihood(old, least=1 - _SLIP) + _log_likelihood(new, most=_SLIP)
    return lost - _log_likelihood(old + new)


def _log_likelihood(successes: list[bool], least: float = 0.0, most: float = 1.0) -> float:
    """How likely the trials are at the rate within these bounds that fits them best."""
    rate = min(most, max(least, sum(successes) / max(1, len(successes))))
    return sum(log(rate if success else 1 - rate) for success in successes)
