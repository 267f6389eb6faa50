"""Reads the answers that come back from a page, and holds them to the pairs that it showed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from liftcheck import limits
from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.model.review import ANSWERS_SCHEMA, NO_PREFERENCE, Answers, PairAnswer
from liftcheck.review.pairs import Pair, Review

MOST_BYTES = 8 * limits.MIB

_AGAIN = "ask the reviewer for the file that the page's Download answers button saves"


class _Heading(Struct):
    format: object = None
    schema: int = 0


def read(file: Path) -> Answers:
    try:
        with file.open("rb") as opened:
            return decode(opened.read(MOST_BYTES + 1), str(file))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}", "check the path") from error


def decode(content: bytes, source: str) -> Answers:
    """`source` names the content in an error."""
    if len(content) > MOST_BYTES:
        raise UsageError(f"{source} is over {MOST_BYTES // limits.MIB} MiB", _AGAIN)
    if content.lstrip().lower().startswith(b"<!doctype html"):
        raise UsageError(f"{source} is a web page, which holds no answers", _AGAIN)
    try:
        text = content.decode("utf-8-sig")
        heading = msgspec.json.decode(text, type=_Heading)
        if heading.format != "liftcheck-answers":
            raise UsageError(f"{source} does not hold the answers of a review", _AGAIN)
        if heading.schema > ANSWERS_SCHEMA:
            raise UsageError(f"{source} is from a newer version of liftcheck", "upgrade liftcheck")
        answers = msgspec.json.decode(text, type=Answers)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as answers: {error}", _AGAIN) from error
    if not answers.reviewer.strip():
        raise UsageError(f"{source} names no reviewer", 'put a name in its "reviewer" field')
    return answers


def verify(answers: Answers, reviews: Sequence[Review], source: str) -> None:
    shown = {pair.id: (pair, review) for review in reviews for pair in review.pairs}
    if foreign := len(answers.answers.keys() - shown.keys()):
        raise UsageError(
            f"{source} belongs to another review: this run does not have "
            f"{foreign} of its {wording.count(len(answers.answers), 'pair')}",
            f"it says that it was made for run {wording.one_line(answers.run, 80)}",
        )
    for pair_id, answer in answers.answers.items():
        for fault in _faults(answer, *shown[pair_id]):
            raise UsageError(f"{source} is damaged: its answer to pair {pair_id} {fault}", _AGAIN)


def _faults(answer: PairAnswer, pair: Pair, review: Review) -> Iterator[str]:
    kinds = {question.id: question.kind for question in review.questions}
    for question, choice in answer.choices.items():
        if kinds.get(question) != "choice" or choice not in (*pair.outputs, NO_PREFERENCE):
            yield "makes a choice that the page does not offer"
    for question, flagged in answer.flags.items():
        if kinds.get(question) not in ("flag", "mark") or not flagged.issubset(pair.outputs):
            yield "sets a flag that the page does not offer"
    for mark in answer.marks:
        output = pair.outputs.get(mark.output)
        if kinds.get(mark.question) != "mark" or not output or mark.text not in output.text:
            yield "marks words that are not in the output"
