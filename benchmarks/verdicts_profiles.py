"""Simulated suites whose true lift is known, and the targets that liftcheck must meet on them."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

# The outcomes that benchmarks/verdicts.py counts.
Outcome = Literal["better", "worse", "same", "wrong", "covered", "found", "false alarm"]


@dataclass(frozen=True)
class Profile:
    """In `baseline` and `candidate`, ".9x3" is three cases that pass with probability 0.9."""

    name: str
    baseline: str
    candidate: str
    options: dict[str, Any] = field(default_factory=dict)
    at_least: dict[Outcome, float] = field(default_factory=dict)
    most_calls: float | None = None
    # With more than one, each passes on its own and the score is their share.
    checks: int = 1
    # The chance that a trial errors, by arm and by whether it would have passed.
    errors: dict[tuple[str, bool], float] = field(default_factory=dict)
    failures_are_slow: bool = False
    # Samples a case in an earlier run, which then serves as the baseline.
    stored: int = 0
    # Another wording was tested first, so the store holds the baseline trials that it drew.
    reworded: bool = False

    def chances(self, arm: str) -> list[float]:
        groups = (group.split("x") for group in getattr(self, arm).split())
        return [float(chance) for chance, cases in groups for _ in range(int(cases))]

    def statements(self, case: int) -> int:
        return self.checks

    def trial(self, arm: str, case: int, random: Random) -> list[bool]:
        chance = self.chances(arm)[case]
        return [random.random() < chance for _ in range(self.checks)]


STRONG = ".98x46 .5x6 .05x15", ".995x62 .85x5"
WEAK = ".95x28 .5x16 .05x23", ".95x28 .85x24 .5x7 .05x8"
SMALL = ".9x3 .1x5", ".9x8"
QUICK = {"quick": True}
GATE = {"runs": 1, "confirm": True}
FOUND: dict[Outcome, float] = {"better": 0.95}

HELPS = (
    Profile("strong", *STRONG, at_least=FOUND, most_calls=145),
    Profile("strong, quick", *STRONG, QUICK, FOUND, 70),
    Profile("weak", *WEAK, at_least=FOUND, most_calls=205),
    Profile("weak, quick", *WEAK, QUICK, FOUND, 125),
    Profile("small", *SMALL, at_least=FOUND, most_calls=48),
    Profile("small, quick", *SMALL, QUICK, FOUND, 42),
    Profile("six flaky cases", ".5x6", ".85x6", at_least={"better": 0.73}),
    Profile("one fix in eight", ".02x1 .95x7", ".98x1 .95x7", at_least={"found": 0.8}),
)
EQUAL = (
    Profile("equal, strong", STRONG[1], STRONG[1]),
    Profile("equal, weak", WEAK[1], WEAK[1]),
    Profile("equal, flaky", ".6x8", ".6x8"),
    Profile("equal, small", ".9x4 .5x2", ".9x4 .5x2", most_calls=52),
    Profile("trade-off", ".9x10 .1x10", ".1x10 .9x10"),
)
HOSTILE = (
    Profile("one case, equal", ".5x1", ".5x1"),
    Profile("one case, fixed", ".05x1", ".95x1"),
    Profile("all ties", "1x4 0x2", "1x4 0x2"),
    Profile("hidden losses, quick", "0x16 1x4", ".25x16 0x4", QUICK),
    Profile("baseline's passes error", ".6x8", ".6x8", errors={("baseline", True): 0.6}),
    Profile("failures time out", ".5x8", ".5x8", errors={("candidate", False): 0.8}),
    Profile("failures are slow, quick", ".6x8", ".6x8", QUICK, failures_are_slow=True),
    Profile("shares, equal", ".6x6", ".6x6", checks=4),
    Profile("shares, better", ".5x6", ".85x6", checks=4),
    Profile("small lift", ".5x20", ".65x20"),
)
GATES = (
    Profile("gate, strong", STRONG[1], STRONG[1], GATE, most_calls=100, stored=3),
    Profile(
        "gate, strong, one broken",
        STRONG[1],
        ".05x1 .995x61 .85x5",
        GATE,
        {"found": 0.9},
        100,
        stored=3,
    ),
    Profile("gate, weak", WEAK[1], WEAK[1], GATE, most_calls=130, stored=3),
    Profile(
        "gate, weak, one broken",
        WEAK[1],
        ".05x1 .95x27 .85x24 .5x7 .05x8",
        GATE,
        {"found": 0.85},
        130,
        stored=3,
    ),
)
PROFILES = {each.name: each for each in (*HELPS, *EQUAL, *HOSTILE, *GATES)}
