"""What liftcheck says when input is wrong: where, why, and what to do next."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from liftcheck.text import decode_lossy

Severity = Literal["error", "warning"]


class Problem(Struct, frozen=True):
    file: str
    line: int
    code: str
    severity: Severity
    message: str
    hint: str

    def __str__(self) -> str:
        text = f"{self.severity}: {self.message}; {self.hint} [{self.code}]"
        return f"{self.file}:{self.line}: {' '.join(text.splitlines())}"


class Place(Struct, frozen=True):
    """A line of a file, named as the user would type it."""

    file: str
    line: int = 1

    def error(self, code: str, message: str, hint: str) -> Problem:
        return Problem(self.file, self.line, code, "error", message, hint)

    def warning(self, code: str, message: str, hint: str) -> Problem:
        return Problem(self.file, self.line, code, "warning", message, hint)


def shown(path: Path) -> str:
    """Spells an absolute path as the user would type it here."""
    here = os.path.join(Path.cwd(), "")  # noqa: PTH118
    name = "." if f"{path}{os.sep}" == here else str(path).removeprefix(here)
    return decode_lossy(os.fsencode(name))


def not_utf8(file: str, error: UnicodeDecodeError) -> Problem:
    """Words the error of `text.decode_strict` as a problem, at the line of the first bad byte."""
    place = Place(file, 1 + error.object.count(b"\n", 0, error.start))
    message = f"the file is not UTF-8: it holds the byte 0x{error.object[error.start]:02X}"
    return place.error("encoding", message, "save it with the encoding UTF-8")


def closest(word: str, known: Iterable[str], slips: int | None = 1) -> str | None:
    """Finds the nearest known word within so many typos. Case and separators count for none."""
    from rapidfuzz.distance import OSA

    bare = _bare(word)
    distances = ((OSA.distance(bare, _bare(other), score_cutoff=slips), other) for other in known)
    near = (pair for pair in distances if slips is None or pair[0] <= slips)
    return min(near, default=(0, None))[1]


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """Words a hint that names the known word which is most like `word`, if any is like it."""
    meant = closest(word, known, slips=max(1, len(word) // 2))
    return meant and f'did you mean "{meant}"?'


@functools.lru_cache(maxsize=4096)
def _bare(word: str) -> str:
    return "".join(letter for letter in word.casefold() if letter not in "_- \xa0")


class LiftcheckError(Exception):
    """A failure that the user can mend. The command line shows it without a traceback."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\n  hint: {hint}" if hint else message)
        self.message = message
        self.hint = hint


class UsageError(LiftcheckError):
    """The request cannot be carried out as given. Nothing was spent."""


class SuiteError(UsageError):
    """A file that the user wrote is invalid. Holds all of its problems."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class StoreError(LiftcheckError):
    """The store cannot be read or written."""


class CutShortError(LiftcheckError):
    """Something failed after trials had begun. The finished ones are in the store."""
