"""The agent's own crashes and time-outs, where they fall on one arm and so may be its text's doing.

To try such trials again until they pass would hide that, and so would a green build beside them.
"""

from collections import Counter, defaultdict
from fractions import Fraction
from math import comb
from typing import NamedTuple

from liftcheck.display.wording import count
from liftcheck.model.record import Trial
from liftcheck.model.result import Notice
from liftcheck.model.subject import ArmName
from liftcheck.model.transcript import TrialError

# Four in one arm and none in the other.
_LOPSIDED = 1 / 16
_HALF = Fraction(1, 2)
# So many crashes with no answer after them say that the agent went down.
_OUTAGE = 3


class KeptCrashes(NamedTuple):
    notice: Notice
    origins: list[tuple[str, float]]


class Crashes:
    """Counts the crashes and time-outs of one comparison, whose trials are added in plan order."""

    def __init__(self, *, two_arms: bool) -> None:
        self._two_arms = two_arms
        self._trials: Counter[ArmName] = Counter()
        self._timeouts: Counter[ArmName] = Counter()
        self._crashes: defaultdict[ArmName, list[Trial]] = defaultdict(list)
        # New crashes since the last new answer, which an outage could explain.
        self._latest: list[Trial] = []
        self._has_answered = False

    def add(self, trial: Trial) -> None:
        outcome = trial.outcome
        self._trials[trial.arm] += 1
        if not isinstance(outcome, TrialError):
            if not trial.reused:
                self._has_answered, self._latest = True, []
        elif outcome.kind == "timeout":
            self._timeouts[trial.arm] += 1
        elif outcome.kind == "agent":
            self._crashes[trial.arm].append(trial)
            self._latest += [] if trial.reused else [trial]

    @property
    def fall_on_candidate(self) -> bool:
        """Whether the candidate crashes or runs out of time where the baseline does not."""
        crashes = Counter({arm: len(trials) for arm, trials in self._crashes.items()})
        uneven = (self._is_uneven("candidate", counts) for counts in (crashes, self._timeouts))
        return self._two_arms and any(uneven)

    def to_keep(self) -> KeptCrashes | None:
        """Finds the crashes that no later run may try again."""
        counts = Counter({arm: len(trials) for arm, trials in self._crashes.items()})
        is_down = not self._has_answered or len(self._latest) >= _OUTAGE
        for arm, crashes in self._crashes.items():
            kept = [trial for trial in crashes if not (is_down and trial in self._latest)]
            if kept and self._is_uneven(arm, counts):
                others = counts.total() - len(crashes)
                beside = f", and in {others} of the other arm" if self._two_arms else ""
                message = (
                    f"The agent crashed in {count(len(crashes), 'trial')} of the {arm}{beside}. "
                    "The text may be the cause, so they are not tried again unless you add "
                    "--fresh."
                )
                return KeptCrashes(Notice("uneven-crashes", message), [t.origin for t in kept])
        return None

    def _is_uneven(self, arm: ArmName, counts: Counter[ArmName]) -> bool:
        own, total = counts[arm], counts.total()
        # No edit mends a baseline, so its few crashes are tried again. They can hide no harm.
        if self._two_arms and arm == "candidate" and own == total:
            return own > 0
        # The arms may have had unequal rounds.
        share = Fraction(self._trials[arm], self._trials.total()) if self._two_arms else _HALF
        chances = (
            comb(total, n) * share**n * (1 - share) ** (total - n) for n in range(own, total + 1)
        )
        return own > 0 and sum(chances) <= _LOPSIDED
