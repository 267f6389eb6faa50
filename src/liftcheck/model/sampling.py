"""The seam between the stopping rule, which asks for trials, and whatever supplies them."""

from collections.abc import Generator
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from liftcheck import limits
from liftcheck.model.subject import ArmName

Verdict = Literal["better", "worse", "same", "unclear"]
Claim = Literal["regression", "fix"]

# The chance of a false verdict that a comparison runs, unless it is given another.
RISK = 0.05

# Samples count from 1. Confirming ones have numbers of their own, so that no run, earlier or
# later, can offer as fresh evidence a trial that raised a suspicion.
FIRST_FRESH_SAMPLE = limits.SAMPLES + 1


class Slot(NamedTuple):
    case: str
    arm: ArmName
    sample: int

    @property
    def confirming(self) -> bool:
        return self.sample >= FIRST_FRESH_SAMPLE


class Score(NamedTuple):
    value: float
    passed: bool
    # What the trial took. None where the agent does not say; NaN for a trial that has not ended.
    tokens: float | None = None


class NotEndedError(Exception):
    """The rule's next step depends on the tokens of a trial that has not ended."""


# `skipped`: a limit, a fatal error or an interruption came first. So will all later ones be.
Observation = Score | Literal["error", "skipped"]

T = TypeVar("T")
Request = TypeVar("Request")

# A step of the stopping rule. It yields the slots that it wants, is sent what they showed, in that
# order, and at last returns a T.
Asking = Generator[list[Slot], list[Observation], T]


class OutOfBudgetError(Exception):
    """A trial was skipped that a search cannot do without."""


def ask_for_scores(
    requests: list[Request],
) -> Generator[list[Request], list[Observation], list[Score | None]]:
    """Asks for these trials, and gives None for each error. Raises if one was skipped."""
    observations = (yield requests) if requests else []
    if "skipped" in observations:
        raise OutOfBudgetError
    return [seen if isinstance(seen, Score) else None for seen in observations]


class Sampling(Struct, frozen=True):
    """How a command wants its trials drawn: the user's options, and what follows from them."""

    runs: int | Literal["auto"] = "auto"
    quick: bool = False
    confirm: bool = False
    prove: bool = False
    margin: float = 0.05
    seed: int = 0
    # Whether `regression` can fail the command. Suspects then always get their fresh pairs.
    regression_gate: bool = False
    # A case with partial scores is a suspect as soon as one check that passed now fails.
    every_check: bool = False
    # Scales every chance of a false claim: the verdict's, the interval's and the confirmations'.
    risk: float = RISK
    # How many comparisons could fail the same command. They share the risk of the claims that do
    # so: `worse`, a confirmed regression and the gate `dearer`. No other needs more evidence.
    comparisons: int = 1
    # `auto` may run this many times its usual rounds, while a verdict is in prospect.
    patience: int = 1
    # Whether `dearer` can fail the command.
    dearer_gate: bool = False
    # `auto` also tries to show that the text is idle, and no case gets fresh pairs.
    audit: bool = False


class SamplingPlan(Struct, frozen=True):
    """What the stopping rule has to work with."""

    cases: tuple[str, ...]
    sampling: Sampling
    two_arms: bool = True
    judged: frozenset[str] = frozenset()
    # How many samples of a case an earlier run supplies as the baseline, at no cost.
    recorded: dict[str, int] = {}
    # False where the baseline's text cannot be had, so that only `recorded` can be drawn.
    baseline_runnable: bool = True
    # For replies made elsewhere: how many the candidate has of each case. No more can be drawn.
    given: dict[str, int] | None = None
    # Whether a trial can score between 0 and 1. It follows from the suite, never from the scores.
    partial_credit: bool = False
    # The cases of all shards. A shard cannot count the others' suspects, so any case may be one.
    sharded_cases: int | None = None


class Interval(Struct, frozen=True, omit_defaults=True):
    estimate: float
    low: float
    high: float
    # The chance that it misses the true value, where that is not the usual 5%.
    risk: float | None = None


class Confirmation(Struct, frozen=True):
    """The fresh pairs that one case got. `open`: errors or a limit kept them from deciding."""

    id: str
    claim: Claim
    outcome: Literal["confirmed", "dropped", "open"]
    baseline_passed: int
    baseline_scored: int
    candidate_passed: int
    candidate_scored: int
    # Where a partial score moved, a fresh trial passes by scoring above this.
    pass_mark: float | None = None


class Lean(Struct, frozen=True):
    """In how many of the pairs the candidate scored higher, and in how many lower."""

    ahead: int
    behind: int
    pairs: int


class Outlook(Struct, frozen=True):
    """Why a verdict is open, and what would settle it if the trials went on as they began."""

    # `shared-risk`: it would be `worse` if no other comparison shared the command's risk.
    cause: Literal["stopped", "errors", "uneven-samples", "ties", "shared-risk", "noise", "judges"]
    unscored: int = 0
    # Samples a case and arm, in all. None where no reasonable number would do.
    runs: int | None = None
    # The further agent calls that those take. None where the run cannot make them.
    calls: int | None = None
    # The cases in which no pair differed.
    tied_cases: int = 0
    # Only where it is plain.
    lean: Lean | None = None


class Conclusion(Struct, frozen=True):
    """What the trials support."""

    complete: bool
    verdict: Verdict | None = None
    lift: Interval | None = None
    # With the case as the unit: it speaks of cases like these.
    lift_beyond_suite: Interval | None = None
    regressions: tuple[str, ...] = ()
    fixes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    confirmations: tuple[Confirmation, ...] = ()
    not_run: tuple[str, ...] = ()
    # For `unclear`.
    outlook: Outlook | None = None
