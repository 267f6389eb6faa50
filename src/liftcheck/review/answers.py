"""Reviewers' answers: reading them, joining them so that none is lost, and keeping them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.diagnostics import StoreError, UsageError
from liftcheck.display import wording
from liftcheck.model.content import digest
from liftcheck.model.review import (
    ANSWERS_SCHEMA,
    NO_PREFERENCE,
    MarkedWords,
    PairAnswer,
    ReviewerAnswers,
)
from liftcheck.review.pairs import Pair, Questions, Review
from liftcheck.store import Store
from liftcheck.system import saving
from liftcheck.text import decode_strict

T = TypeVar("T")

MOST_BYTES = 8 * limits.MIB

_AGAIN = "ask the reviewer for the file that the page's Download answers button saves"


class _Heading(Struct):
    format: object = None
    schema: int = 0


def read(file: Path) -> ReviewerAnswers:
    try:
        with file.open("rb") as opened:
            return decode(opened.read(MOST_BYTES + 1), str(file))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}", "check the path") from error


def decode(content: bytes, source: str) -> ReviewerAnswers:
    """Reads one reviewer's answers. `source` names the content in an error."""
    if len(content) > MOST_BYTES:
        raise UsageError(f"{source} is over {MOST_BYTES // limits.MIB} MiB", _AGAIN)
    if content.lstrip().lower().startswith(b"<!doctype html"):
        raise UsageError(f"{source} is a web page, which holds no answers", _AGAIN)
    try:
        text = decode_strict(content)
        heading = msgspec.json.decode(text, type=_Heading)
        if heading.format != "liftcheck-answers":
            raise UsageError(f"{source} does not hold the answers of a review", _AGAIN)
        if heading.schema > ANSWERS_SCHEMA:
            raise UsageError(f"{source} is from a newer version of liftcheck", "upgrade liftcheck")
        answers = msgspec.json.decode(text, type=ReviewerAnswers)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as answers: {error}", _AGAIN) from error
    if not answers.reviewer.strip():
        raise UsageError(f"{source} names no reviewer", 'put a name in its "reviewer" field')
    return answers


def verify(answers: ReviewerAnswers, reviews: Sequence[Review], source: str) -> None:
    """Raises unless the page of these reviews could have given the answers."""
    shown = {pair.id: pair for review in reviews for pair in review.pairs}
    if foreign := len(answers.answers.keys() - shown.keys()):
        raise UsageError(
            f"{source} belongs to another review: this run does not have "
            f"{foreign} of its {wording.count(len(answers.answers), 'pair')}",
            f"it says that it was made for run {wording.one_line(answers.run, 80)}",
        )
    for pair_id, answer in answers.answers.items():
        for fault in _faults(answer, shown[pair_id]):
            raise UsageError(f"{source} is damaged: its answer to pair {pair_id} {fault}", _AGAIN)


def _faults(answer: PairAnswer, pair: Pair) -> Iterator[str]:
    kinds = {question.id: question.kind for question in pair.questions}
    for question, choice in answer.choices.items():
        if kinds.get(question) != "choice" or choice not in (*pair.outputs, NO_PREFERENCE):
            yield "makes a choice that the page does not offer"
    for question, flagged in answer.flags.items():
        if kinds.get(question) not in ("flag", "mark") or not flagged.issubset(pair.outputs):
            yield "sets a flag that the page does not offer"
    for mark in answer.marks:
        output = pair.outputs.get(mark.output)
        if kinds.get(mark.question) != "mark" or not output or not output.says(mark.text):
            yield "marks words that are not in the output"


def person(name: str) -> str:
    """The name by which a reviewer is known, as the page works it out too.

    `Ada` and `ada ` are one person, and so are `Işık` and `IŞIK`. `Anıl` and `Anil` are two.
    """
    name = unicodedata.normalize("NFKC", name)
    if re.search("[ıİşŞğĞ]", name):
        name = name.replace("I", "ı")
    folded = "ı".join(part.upper().lower() for part in name.split("ı")).replace("i\u0307", "i")
    return " ".join(folded.split())


def has_note(answer: PairAnswer) -> bool:
    return bool(answer.note.strip() or answer.marks)


class _AnswerPart(NamedTuple):
    """One vote, flag, mark or note. `name` is its question, or the id of a note."""

    kind: str
    name: str
    value: str | MarkedWords


def _parts(answer: PairAnswer) -> dict[str, _AnswerPart]:
    """The parts of an answer, by their keys in `times`, which the page writes in the same way."""
    parts = {}
    for question, choice in answer.choices.items():
        parts[f"choice {question}"] = _AnswerPart("choice", question, choice)
    for question, outputs in answer.flags.items():
        for output in outputs:
            parts[f"flag {output} {question}"] = _AnswerPart("flag", question, output)
    for mark in answer.marks:
        key = f"mark {mark.output} {mark.first}-{mark.last} {mark.file} {mark.question}"
        parts[key] = _AnswerPart("mark", mark.question, mark)
    for note_id, text in (answer.notes or {"": answer.note}).items():
        if text:
            parts[f"note {note_id}"] = _AnswerPart("note", note_id, text)
    return parts


def _whole(parts: Iterable[_AnswerPart], last_change: int, times: dict[str, int]) -> PairAnswer:
    """Puts parts together as an answer. A mark also flags its output."""
    choices, marks, notes = {}, [], {}
    flags: dict[str, frozenset[str]] = {}
    for kind, name, value in parts:
        if isinstance(value, MarkedWords):
            marks.append(value)
            flags[name] = flags.get(name, frozenset()) | {value.output}
        elif kind == "flag":
            flags[name] = flags.get(name, frozenset()) | {value}
        elif kind == "choice":
            choices[name] = value
        else:
            notes[name] = value
    marks.sort(key=lambda mark: (mark.question, mark.output, mark.file, mark.first))
    note = "\n\n".join(dict.fromkeys(notes[id] for id in sorted(notes)))
    return PairAnswer(last_change, choices, flags, tuple(marks), note, notes, times)


def _times(answer: PairAnswer) -> dict[str, int]:
    """When each part was last set or taken back."""
    # An answer without `times` speaks of every flag and mark of the questions that it names.
    whole_questions = {f"flags {question}": answer.at for question in answer.flags}
    return dict.fromkeys(_parts(answer), answer.at) | (answer.times or whole_questions)


def merged(kept: PairAnswer, given: PairAnswer) -> PairAnswer:
    """Joins two answers to one pair.

    Part by part, the later stands. What one of the two never touched, it cannot erase.
    """
    (old, old_times), (new, new_times) = ((_parts(a), _times(a)) for a in (kept, given))

    def time(times: dict[str, int], key: str, part: _AnswerPart) -> int:
        whole = times.get(f"flags {part.name}", -1) if part.kind in ("flag", "mark") else -1
        return max(times.get(key, -1), whole)

    standing = (
        (new if time(new_times, key, part) >= time(old_times, key, part) else old).get(key)
        for key, part in (old | new).items()
    )
    times = old_times | {
        key: max(when, old_times.get(key, when)) for key, when in new_times.items()
    }
    return _whole(filter(None, standing), max(kept.at, given.at), times)


def carried_over(
    answer: PairAnswer, then: Questions, now: Questions
) -> tuple[PairAnswer, set[str]]:
    """The answer under today's questions, and the answered ones that are no longer asked."""
    current = {(question.text, question.kind): question.id for question in now}
    asked = {question.id: question for question in then}
    parts, dropped = [], set()
    for part in _parts(answer).values():
        if part.kind == "note":
            parts.append(part)
        elif name := current.get((asked[part.name].text, asked[part.name].kind)):
            value = part.value
            if isinstance(value, MarkedWords):
                value = structs.replace(value, question=name)
            parts.append(_AnswerPart(part.kind, name, value))
        else:
            dropped.add(asked[part.name].text)
    return _whole(parts, answer.at, {}), dropped


def _joined(kept: ReviewerAnswers, given: ReviewerAnswers) -> ReviewerAnswers:
    answers = kept.answers | {
        pair: merged(kept.answers.get(pair, PairAnswer()), answer)
        for pair, answer in given.answers.items()
    }
    question_sets = tuple(dict.fromkeys(kept.question_sets + given.question_sets))
    return structs.replace(given, answers=answers, question_sets=question_sets)


class _NoteNumbers(Struct):
    # A pair and a person for each number from 1.
    notes: list[tuple[str, str]] = []
    schema: int = ANSWERS_SCHEMA


class AnswerStore:
    """One JSON file a person, in the store's `reviews` folder."""

    def __init__(self, store_folder: Path) -> None:
        self._store_folder, self._folder = store_folder, store_folder / "reviews"

    def files(self) -> list[ReviewerAnswers]:
        return [_stored(path, ReviewerAnswers) for path in sorted(self._folder.glob("*.json"))]

    def everyone(self) -> dict[str, ReviewerAnswers]:
        """Everyone's answers, by person. Release 1 gave some spellings of one name a file each."""
        by_person: dict[str, ReviewerAnswers] = {}
        for file in self.files():
            who = person(file.reviewer)
            by_person[who] = _joined(by_person[who], file) if who in by_person else file
        return by_person

    def add(self, given: ReviewerAnswers) -> int:
        """Saves a reviewer's answers, and returns how many pairs have a new or changed one."""
        who = person(given.reviewer)
        with self._locked():
            kept = self.everyone().get(who) or structs.replace(given, answers={})
            both = _joined(kept, given)
            # Without the prefix, Anil would get the file that an earlier release gave to Anıl.
            _write(self._folder / f"by-{digest(who)}.json", both)
        return sum(
            pair not in kept.answers or _parts(both.answers[pair]) != _parts(kept.answers[pair])
            for pair in given.answers
        )

    def note_numbers(
        self, run: str, notes: Sequence[tuple[str, str]]
    ) -> dict[tuple[str, str], int]:
        """Numbers the notes, each known by its pair and person, and saves the numbers.

        A note keeps the number that it first had in this run.
        """
        if not notes:
            return {}
        path = self._folder / "note-numbers" / f"{digest(run)}.json"
        with self._locked():
            known = _stored(path, _NoteNumbers).notes if path.exists() else []
            numbered = list(dict.fromkeys([*known, *notes]))
            if numbered != known:
                _write(path, _NoteNumbers(numbered))
        return {note: number for number, note in enumerate(numbered, start=1)}

    def _locked(self) -> AbstractContextManager[object]:
        """Locks the store, since a server's threads, or two imports, may write at once."""
        return Store(self._store_folder).database.transaction()


def _write(path: Path, value: Struct) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        saving.replace(path, msgspec.json.encode(value))
    except OSError as error:
        hint = "make room there, or name another --store"
        raise StoreError(f"cannot save answers in {path.parent}: {error}", hint) from error


def _stored(path: Path, shape: type[T]) -> T:
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Heading).schema > ANSWERS_SCHEMA:
            raise StoreError(f"{path} is from a newer version of liftcheck", "upgrade liftcheck")
        return msgspec.json.decode(content, type=shape)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "move it aside, and import that reviewer's answers again"
        raise StoreError(f"cannot read {path}: {error}", hint) from error
