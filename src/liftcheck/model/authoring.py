"""What `ablate` and `improve` find, as `--json` gives it. These field names are a public format."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from liftcheck.model.content import Json
from liftcheck.model.result import SCHEMA, CallCounts, Comparison, Notice

# `unnoticed`: no case moved without it, which may be a gap in the suite.
Finding = Literal["helps", "harms", "mixed", "saves", "wastes", "unsettled", "unnoticed"]

# `kept`: the best so far on the training cases. `refused`: it was never run.
EditOutcome = Literal[
    "kept", "no-gain", "regressed", "copies", "refused", "repeated", "unreadable", "error"
]


class SectionResult(Struct, frozen=True):
    """A section, a reference page, a tool's description or, with `--against`, a hunk."""

    id: str
    heading: str
    # Both are null for a tool's description. Lines count from 1, and both ends are included.
    file: str | None
    lines: tuple[int, int] | None
    # Estimated from the text's length.
    tokens: int
    finding: Finding
    cases: tuple[str, ...]
    # For `saves` and `wastes`: a trial's tokens with it over those without, in a typical pair.
    token_ratio: float | None = None
    # For `mixed`: those of `cases` that it helps, and those that it harms.
    helped: tuple[str, ...] = ()
    harmed: tuple[str, ...] = ()


class Trimmed(Struct, frozen=True):
    # For `git apply`, from the repository's top.
    patch: str
    # Estimated from the text's length. `comparison.usage` has what the trials took.
    tokens_saved: int
    # The trimmed text as the candidate, against the whole text.
    comparison: Comparison
    cut: tuple[str, ...]
    put_back: tuple[str, ...]
    # The largest fall in the suite's score that the trials leave possible, from 0 to 1.
    most_lost: float


class AblationResult(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    status: Literal["complete", "incomplete"]
    headline: str
    suite: str
    agent: str
    model: str | None
    # The old version whose edit was searched.
    against: str | None
    sections: tuple[SectionResult, ...]
    trimmed: Trimmed | None
    # By case: the `rules` that would let `--changed` choose it.
    rules: dict[str, tuple[str, ...]]
    calls: CallCounts
    cost_usd: float | None
    priced_usd: float = 0.0
    warnings: tuple[Notice, ...]


class Attempts(Struct, frozen=True):
    """The scored trials of one case, either with a section or without it."""

    passed: int
    scored: int
    # Of a trial that ended as most did: the start of its reply, and why it failed.
    reply: str
    reasons: tuple[str, ...]


class Contrast(Struct, frozen=True):
    """One case on versions of the text that differ in one section alone."""

    with_it: Attempts
    without_it: Attempts


class AblationRecord(Struct, frozen=True):
    """A result with the text that it is about: all that its reports are made from."""

    result: AblationResult
    # The whole text of each section's `file`, and each tool's description by its section's id.
    files: dict[str, str]
    descriptions: dict[str, str]
    # By case.
    prompts: dict[str, str]
    # By section, then by case.
    contrasts: dict[str, dict[str, Contrast]]


class TriedEdit(Struct, frozen=True):
    number: int
    outcome: EditOutcome
    reason: str
    # From the original text. Null for a reply that could not be read.
    patch: str | None = None
    # On the training cases, which chose it, so it is too high. Null unless all of them were run.
    score: float | None = None


class CaseSplit(Struct, frozen=True):
    train: tuple[str, ...]
    test: tuple[str, ...]


class ImprovementCalls(Struct, frozen=True):
    agent: int
    judge: int
    editor: int
    # The simulated user's. Left out where it made none.
    user: int | UnsetType = UNSET


class SuggestedCommand(Struct, frozen=True):
    command: str
    purpose: str


class Improvement(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    status: Literal["complete", "incomplete"]
    headline: str
    suite: str
    agent: str
    model: str | None
    editor: str
    # Those that the best edit changes. `file` is the first of them, or else the main page.
    file: str
    files: tuple[str, ...]
    accepted: bool
    written: bool
    # For `git apply`, from the repository's top. Null unless it was accepted.
    patch: str | None
    # The best edit, where it was not accepted.
    unproven_patch: str | None
    split: CaseSplit
    # Test cases that the editor wrote before any edit, as they would stand in the suite.
    drafted: tuple[Json, ...]
    # The original's score on the training cases.
    train_score: float | None
    tried: tuple[TriedEdit, ...]
    # The best edit against the original, on the test cases.
    held_out: Comparison | None
    # Which test of an edit that was on these cases, counted over all commands, from 1.
    try_number: int | None
    calls: ImprovementCalls
    cost_usd: float | None
    priced_usd: float
    warnings: tuple[Notice, ...]
    next: SuggestedCommand | None = None
