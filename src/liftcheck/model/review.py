"""What people answered in a blind review, and what that adds up to. Both are public formats."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from liftcheck.model.sampling import Interval
from liftcheck.model.subject import ArmName
from liftcheck.model.suite import ReviewQuestion

ANSWERS_SCHEMA = 1
TALLY_SCHEMA = 1
NO_PREFERENCE = "neither"


class MarkedWords(Struct, frozen=True):
    """Words of an output that a reviewer clicked.

    `first` and `last` count the words of the output as the page split them.
    """

    question: str
    output: str
    first: int
    last: int
    text: str
    # Empty for the reply.
    file: str = ""
    # Where the page finds the words again, since browsers split some scripts differently.
    start: int | None = None


class PairAnswer(Struct, frozen=True):
    """One reviewer's answer to one pair, by question.

    Outputs go by their ids, which say nothing of the arm.
    """

    # The last change, in milliseconds since the epoch.
    at: int = 0
    choices: dict[str, str] = {}
    flags: dict[str, frozenset[str]] = {}
    marks: tuple[MarkedWords, ...] = ()
    # All of `notes` as one text.
    note: str = ""
    # By a random id, so that notes begun on two devices are both kept.
    notes: dict[str, str] = {}
    # When each vote, flag, mark and note was last set or taken back. Without this, it was `at`.
    times: dict[str, int] = {}


class ReviewerAnswers(Struct, frozen=True, kw_only=True):
    """One reviewer's answers, by pair."""

    schema: int = ANSWERS_SCHEMA
    format: Literal["liftcheck-answers"] = "liftcheck-answers"
    run: str
    reviewer: Annotated[str, Meta(max_length=200)]
    answers: dict[str, PairAnswer]
    # In the store: each set of questions that was asked. A pair's id depends on them.
    question_sets: tuple[tuple[ReviewQuestion, ...], ...] = ()


class Preference(Struct, frozen=True):
    """Counts pairs by their majority. The interval runs from -1 (baseline) to 1 (candidate)."""

    question: str
    text: str
    candidate: int
    baseline: int
    tied: int
    votes: int
    interval: Interval | None
    favours: ArmName | None


class Agreement(Struct, frozen=True):
    """How often two reviewers of one pair gave the same answer, and Krippendorff's alpha."""

    rate: float
    alpha: float | None
    pairs: int


class FlagCount(Struct, frozen=True):
    """Outputs of each arm that at least one reviewer flagged."""

    question: str
    text: str
    baseline: int
    candidate: int


class FlaggedWinner(Struct, frozen=True):
    """An output that was preferred, though `flagged_by` reviewers said yes to a flag question."""

    case: str
    sample: int
    arm: ArmName
    question: str
    text: str
    flagged_by: int
    reviewers: int


class LengthBias(Struct, frozen=True):
    """Of the pairs of unequal length in which a side was picked, how often the longer."""

    longer: int
    pairs: int
    # None while the 95% interval still includes an even split.
    favours: Literal["longer", "shorter"] | None


class JudgeCheck(Struct, frozen=True):
    """How the judge's picks compare with those of the people.

    Agreement counts the pairs in which both the judge and the people picked a side.
    """

    pairs: int
    agreed: int
    disagreed: int
    agreement: float | None
    judge_length: LengthBias
    people_length: LengthBias


class Note(Struct, frozen=True):
    number: int
    case: str
    sample: int
    reviewer: str
    text: str
    marked: dict[ArmName, tuple[str, ...]]


class EarlierQuestion(Struct, frozen=True):
    """A question that has been reworded or removed, and the answers to it that do not count."""

    text: str
    answers: int


class Tally(Struct, frozen=True, kw_only=True):
    """The review of one comparison. Its first choice question is the `preference`."""

    schema: int = TALLY_SCHEMA
    id: str
    suite: str
    model: str | None
    provisional: bool
    reviewers: tuple[str, ...]
    pairs: int
    pairs_answered: int
    # Pairs that fewer than three people have answered.
    pairs_short: int
    identical: int
    preference: Preference | None
    other_choices: tuple[Preference, ...]
    agreement: Agreement | None
    flags: tuple[FlagCount, ...]
    preferred_but_flagged: tuple[FlaggedWinner, ...]
    judge: JudgeCheck | None
    notes: tuple[Note, ...]
    earlier_questions: tuple[EarlierQuestion, ...] = ()
    # Cases whose outputs the page shows without the subject's name or its own files.
    masked: tuple[str, ...] = ()
