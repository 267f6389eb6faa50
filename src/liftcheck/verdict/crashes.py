"""The agent's own crashes and time-outs, where they fall on one arm and so may be its text's doing.

To try such trials again until they pass would hide that, and so would a green build beside them.
Each function takes all of a comparison's trials, in planned order.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import takewhile
from math import comb
from typing import NamedTuple

from liftcheck.display.wording import count
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import ArmName
from liftcheck.model.transcript import ErrorKind
from liftcheck.verdict.facts import TrialFacts

# Four in one arm and none in the other.
_LOPSIDED = 1 / 16
# So many crashes with no answer after them say that the agent went down.
_OUTAGE = 3


class KeptCrashes(NamedTuple):
    notice: Notice
    origins: list[tuple[str, float]]


def fall_on_candidate(trials: Sequence[TrialFacts]) -> bool:
    """Whether the candidate crashes or runs out of time where the baseline does not."""
    kinds: tuple[ErrorKind, ...] = ("agent", "timeout")
    return any(_is_uneven(trials, "candidate", kind, two_arms=True) for kind in kinds)


def to_keep(trials: Sequence[TrialFacts], *, two_arms: bool) -> KeptCrashes | None:
    """Finds the crashes that no later run may try again."""
    crashes, outage = [trial for trial in trials if trial.error == "agent"], _outage(trials)
    for arm, own in Counter(trial.slot.arm for trial in crashes).items():
        kept = [(t.key, t.made) for t in crashes if t.slot.arm == arm and t.slot not in outage]
        if kept and _is_uneven(trials, arm, "agent", two_arms=two_arms):
            beside = f", and in {len(crashes) - own} of the other arm" if two_arms else ""
            message = (
                f"The agent crashed in {count(own, 'trial')} of the {arm}{beside}. The text may be "
                "the cause, so they are not tried again unless you add --fresh."
            )
            return KeptCrashes(Notice("uneven-crashes", message), kept)
    return None


def _outage(trials: Sequence[TrialFacts]) -> set[Slot]:
    """The new crashes after the last new answer, if they say that the agent went down."""
    new = [trial for trial in trials if not trial.reused]
    last_errors = list(takewhile(lambda trial: trial.error, reversed(new)))
    crashes = {trial.slot for trial in last_errors if trial.error == "agent"}
    return crashes if len(last_errors) == len(new) or len(crashes) >= _OUTAGE else set()


def _is_uneven(
    trials: Sequence[TrialFacts], arm: ArmName, kind: ErrorKind, *, two_arms: bool
) -> bool:
    """Whether the arm has more of these errors than chance explains."""
    errors = Counter(trial.slot.arm for trial in trials if trial.error == kind)
    own, total = errors[arm], errors.total()
    if not own:
        return False
    # No edit mends a baseline, so its few crashes are tried again. They can hide no harm.
    if two_arms and arm == "candidate" and own == total:
        return True
    # The arms may have had unequal rounds.
    in_arm = sum(trial.slot.arm == arm for trial in trials)
    share = Fraction(in_arm, len(trials)) if two_arms else Fraction(1, 2)
    chances = (
        comb(total, n) * share**n * (1 - share) ** (total - n) for n in range(own, total + 1)
    )
    return sum(chances) <= _LOPSIDED
