"""A check as a case holds it, and what it made of a Transcript. Each kind is in checks/."""

from typing import ClassVar, Literal

from msgspec import Struct

from liftcheck.diagnostics import Place
from liftcheck.model.transcript import Signal

Gate = Literal["fidelity", "restraint", "target"]
GATES: tuple[Gate, ...] = ("fidelity", "restraint", "target")

# What a `triggers` check expects or observes.
FIRES, QUIET = "fires", "quiet"
# What a check is about that any of the subject's several skills can pass.
ANY_SKILL = "(the subject)"


class Focus(Struct, frozen=True):
    """The part of a trial that a pattern or a judge is given.

    The source `files` is the list of the created files' names.
    """

    source: Literal["reply", "trace", "files", "file", "mock_calls"] = "reply"
    path: str | None = None

    @property
    def needs(self) -> Signal | None:
        return _FOCUS_NEEDS.get(self.source)


_FOCUS_NEEDS: dict[str, Signal] = {
    "trace": "trace",
    "files": "files",
    "file": "files",
    "mock_calls": "tool_calls",
}


class Rule(Struct, frozen=True):
    """What a check asks of a trial."""

    asks_judge: ClassVar[bool] = False
    gate: ClassVar[Gate] = "target"
    signal: ClassVar[Signal | None] = None

    @property
    def needs(self) -> Signal | None:
        """What the agent has to report for this rule to be scored."""
        return self.signal


class Check(Struct, frozen=True):
    """A rule as a case holds it, with its name, its place and its weight."""

    name: str
    rule: Rule
    place: Place
    weight: float = 1.0
    # Only an arm that has the subject can pass it, so it never counts against `without`.
    needs_subject: bool = False
    # The reply that it is about, counted from 1. None is the last, with all calls of the trial.
    turn: int | None = None


class Mark(Struct, frozen=True):
    """Words that a report highlights wherever they stand in that text."""

    where: Literal["input", "reply"]
    text: str


class Route(Struct, frozen=True):
    """Which skill a `triggers` check is about, and which took the prompt. None is no skill."""

    skill: str
    # Whether the prompt is meant for `skill`.
    wanted: bool
    taken_by: str | None


class CheckGrade(Struct, frozen=True, omit_defaults=True):
    """What one check made of a trial.

    `unknown`: the agent cannot report what the check needs. `error`: the check broke.
    """

    name: str
    gate: Gate
    status: Literal["pass", "fail", "unknown", "error"]
    reason: str = ""
    marks: tuple[Mark, ...] = ()
    # False for a check that is shown but is no part of the score.
    counted: bool = True
    judge_reply: str | None = None
    # For `triggers` and `label`: what the case wants, and what the agent did.
    expected: str | None = None
    observed: str | None = None
    # What the judge was asked, for a judged check.
    statement: str = ""
    # With several judges: whether each, in their order, let it pass.
    by_judge: tuple[bool, ...] = ()
    route: Route | None = None


class Grade(Struct, frozen=True, omit_defaults=True):
    """What all checks made of a trial.

    `score` is None where a counted check broke, or no check could be applied.
    """

    checks: tuple[CheckGrade, ...]
    score: float | None
    passed: bool
    gates: dict[Gate, bool] = {}
    # With several judges: the score and the pass by each. `score` is then their mean.
    by_judge: tuple[tuple[float, bool] | None, ...] = ()
    # The keys of those judgements that any trial with an identical reply gets too.
    judgements: tuple[str, ...] = ()
    # What the judge's replies cost when they were made. None is unknown.
    judge_cost_usd: float | None = 0.0
