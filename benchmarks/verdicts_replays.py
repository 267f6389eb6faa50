"""Published comparisons, replayed, and the targets that liftcheck must meet on them.

The trials belong to the authors of the repositories that the data names. It is not part of this
project, and is read from beside it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import lcm
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from verdicts_profiles import Outcome

PUBLISHED = Path(__file__).parents[2] / "shared" / "real-trials.jsonl"
# So few trials say little of how a case varies, so each statement also flips now and then.
FEW_TRIALS, FLIP = 3, 0.05
SMALL_SUITE = 10

# For each case, its trials; for each trial, whether each statement passed.
Trials = list[list[list[bool]]]


@dataclass(frozen=True)
class Replay:
    """A trial repeats one of its case and arm, drawn at random."""

    name: str
    baseline: Trials
    candidate: Trials
    # As it was published, before any flips.
    published_lift: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)
    errors: dict[tuple[str, bool], float] = field(default_factory=dict)
    failures_are_slow: bool = False
    stored: int = 0
    reworded: bool = False

    def statements(self, case: int) -> int:
        return lcm(*map(len, self.baseline[case] + self.candidate[case]))

    def trial(self, arm: str, case: int, random: Random) -> list[bool]:
        trials = getattr(self, arm)[case]
        met = [passed ^ (random.random() < _flip(trials)) for passed in random.choice(trials)]
        return met * (self.statements(case) // len(met))

    def chances(self, arm: str) -> list[float]:
        cases = getattr(self, arm)
        return [_flip(each) + (1 - 2 * _flip(each)) * fmean(map(fmean, each)) for each in cases]


def _flip(trials: list[list[bool]]) -> float:
    return FLIP if len(trials) < FEW_TRIALS else 0.0


@dataclass(frozen=True)
class Group:
    """The published suites of one size and lift, which share a row and its targets."""

    name: str
    small: bool
    # None: every suite of the size, with both arms playing the trials without the text.
    has_lift: Callable[[float], bool] | None
    at_least: dict[Outcome, float]
    most_calls: float | None
    reworded: bool = False

    def replays(self, published: list[Replay]) -> list[Replay]:
        sized = [each for each in published if (len(each.baseline) <= SMALL_SUITE) == self.small]
        if self.has_lift is None:
            return [Replay(each.name, each.baseline, each.baseline) for each in sized]
        lifted = [each for each in sized if self.has_lift(each.published_lift)]
        return [replace(each, reworded=self.reworded) for each in lifted]


def clear(lift: float) -> bool:
    return lift >= 0.3


def modest(lift: float) -> bool:
    return 0.1 <= lift < 0.3


GROUPS = {
    each.name: each
    for each in (
        Group("up to 10 cases, clear lift", True, clear, {"better": 0.98}, 22),
        Group("up to 10 cases, modest lift", True, modest, {"better": 0.86}, 57),
        Group("up to 10 cases, equal arms", True, None, {}, 29),
        Group("over 10 cases, clear lift", False, clear, {"better": 0.99}, 75),
        Group("over 10 cases, modest lift", False, modest, {"better": 0.85}, 235),
        Group(
            "up to 10 cases, clear lift, second wording", True, clear, {"better": 0.98}, None, True
        ),
        Group(
            "up to 10 cases, modest lift, second wording",
            True,
            modest,
            {"better": 0.86},
            None,
            True,
        ),
    )
}


def read(path: Path = PUBLISHED) -> list[Replay]:
    replays = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        cases = json.loads(line)["cases"]
        arms = [[_statements(case, arm) for case in cases] for arm in ("without", "with")]
        lifts = (fmean(map(fmean, c["with"])) - fmean(map(fmean, c["without"])) for c in cases)
        replays.append(Replay(f"line {number}", *arms, fmean(lifts)))
    return replays


def _statements(case: dict, arm: str) -> list[list[bool]]:
    """In a case that was given fractional scores, each score becomes ten statements."""
    fractional = any(0 < value < 1 for trial in case["with"] + case["without"] for value in trial)
    return [
        [tenth < round(10 * trial[0]) for tenth in range(10)]
        if fractional and len(trial) == 1
        else [bool(value) for value in trial]
        for trial in case[arm]
    ]


def rare_collapse(cases: int) -> Replay:
    """A steady 0.9, against a text that scores 1 nine times in ten and else 0. There is no lift."""
    steady, collapsing = [[True] * 9 + [False]] * 10, [[True] * 10] * 9 + [[False] * 10]
    return Replay(f"rare collapse, {cases} cases", [steady] * cases, [collapsing] * cases)


COLLAPSES = {each.name: each for each in map(rare_collapse, (4, 10, 30))}
