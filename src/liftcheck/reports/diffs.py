"""Differences word by word and line by line: between two texts, and between the two arms."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from rapidfuzz.distance import Indel

from liftcheck.display.wording import clipped, fair_share, visible
from liftcheck.model.content import File, digest
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.subject import Arm

Change = Literal["same", "added", "removed"]
State = Literal["changed", "added", "removed", "given"]

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each of their characters
# counts as a word, with the marks that sit on it.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKS = "".join(c for c in map(chr, range(0x0E00, 0x1800)) if unicodedata.category(c)[0] == "M")
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][{_MARKS}]*|[^\s{_UNSPACED}]+)\s*")
# Below this share of common words, as in a translation, a diff is only noise.
_LEAST_SIMILARITY = 0.35
_CONTEXT_LINES = 3
_LINE_CHARACTERS = 20_000


class Piece(NamedTuple):
    text: str
    change: Change = "same"
    marked: bool = False


class DiffLine(NamedTuple):
    """One line of a diff. A `gap` stands for `number` unchanged lines that are left out."""

    change: Change | Literal["gap"]
    number: int
    pieces: tuple[Piece, ...] = ()


class Marked:
    """A text, and which of its characters belong to phrases that a check objected to."""

    def __init__(self, text: str, phrases: Iterable[str] = ()) -> None:
        self.text = unicodedata.normalize("NFC", text)
        self._marks = bytearray(len(self.text))
        for phrase in set(filter(None, phrases)):
            for start, end in _occurrences(phrase, self.text):
                self._marks[start:end] = b"\1" * (end - start)

    def pieces(
        self, change: Change = "same", start: int = 0, end: int | None = None
    ) -> list[Piece]:
        if self._marks.find(1, start, end) < 0:
            return [Piece(text, change)] if (text := self.text[start:end]) else []
        pieces = []
        for marked, run in groupby(self._marks[start:end]):
            length = len(list(run))
            pieces.append(Piece(self.text[start : start + length], change, bool(marked)))
            start += length
        return pieces


def _occurrences(phrase: str, text: str) -> list[tuple[int, int]]:
    """Where the phrase stands: as whole words if it does, so a lost `4` does not mark `2024`."""
    literal = re.escape(unicodedata.normalize("NFC", phrase))
    whole = [match.span() for match in re.finditer(rf"(?<!\w){literal}(?!\w)", text)]
    return whole or [match.span() for match in re.finditer(literal, text, re.IGNORECASE)]


def words(old: Marked, new: Marked) -> list[Piece] | None:
    """The diff of two texts by words, or None if they have little in common.

    Without its `removed` pieces it is `new`.
    """
    (old_words, old_starts), (new_words, new_starts) = _split(old.text), _split(new.text)
    if not new_words or Indel.normalized_similarity(old_words, new_words) < _LEAST_SIMILARITY:
        return None
    pieces = []
    for same, before, after in _runs(old_words, new_words):
        if not same:
            pieces += old.pieces("removed", old_starts[before.start], old_starts[before.stop])
        pieces += new.pieces(
            "same" if same else "added", new_starts[after.start], new_starts[after.stop]
        )
    return pieces


def _split(text: str) -> tuple[list[str], list[int]]:
    """The words, and where each starts, with the text's end as the last."""
    spaced = _WORD.findall(text.rstrip())
    starts = list(accumulate(map(len, spaced[:-1]), initial=0))
    return list(map(str.strip, spaced)), [*starts, len(text)]


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, range, range]]:
    """Stretches that are the same in both, and between them the stretches that differ."""
    for same, group in groupby(Indel.opcodes(old, new), key=lambda step: step.tag == "equal"):
        steps = list(group)
        first, last = steps[0], steps[-1]
        yield same, range(first.src_start, last.src_end), range(first.dest_start, last.dest_end)


def _line_diff(old: str, new: str) -> list[DiffLine]:
    """The changed lines with a little context. Where lines pair up, their words are compared."""
    before, after = _lines(old), _lines(new)
    lines: list[DiffLine] = []
    for same, was, now in _runs(before, after):
        if same:
            lines += _context(after, now)
            continue
        paired = [
            words(Marked(before[i]), Marked(after[j])) for i, j in zip(was, now, strict=False)
        ]
        lines += _changed("removed", before, was, paired)
        lines += _changed("added", after, now, paired)
    return lines


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _context(text: list[str], same: range) -> list[DiffLine]:
    shown = [DiffLine("same", index + 1, (Piece(text[index]),)) for index in same]
    head = _CONTEXT_LINES if same.start else 0
    tail = _CONTEXT_LINES if same.stop < len(text) else 0
    if (skipped := len(shown) - head - tail) > 1:
        shown[head : head + skipped] = [DiffLine("gap", skipped)]
    return shown


def _changed(
    change: Change, text: list[str], span: range, paired: list[list[Piece] | None]
) -> Iterator[DiffLine]:
    for index, line_index in enumerate(span):
        diff = paired[index] if index < len(paired) else None
        pieces = tuple(piece for piece in diff or () if piece.change in ("same", change))
        # Unchanged words come with the new line's spacing, which may not be this line's.
        faithful = "".join(piece.text for piece in pieces).rstrip() == text[line_index].rstrip()
        yield DiffLine(change, line_index + 1, pieces if faithful else (Piece(text[line_index]),))


class DiffPart(Struct, frozen=True):
    """A file, a prompt or a tool. `given`: there is no other version to compare it with."""

    name: str
    state: State
    added: int
    removed: int
    lines: list[DiffLine]
    lines_not_shown: int = 0


class SubjectDiff(Struct, frozen=True):
    parts: list[DiffPart]
    unchanged: int


def of_subject(spec: ComparisonSpec, most_lines: int) -> SubjectDiff | None:
    """The diff of the two arms' texts. None if neither has one, as with replies made elsewhere."""
    old, new = _texts(spec.baseline), _texts(spec.candidate)
    if not old and not new:
        return None
    compared = spec.baseline is not None and (bool(old) or spec.plan.baseline_runnable)
    names = [name for name in new | old if old.get(name) != new.get(name)]
    parts = [_part(name, old.get(name), new.get(name), compared) for name in names]
    # An edit comes first and is shown whole, however large a new file beside it is.
    parts.sort(key=lambda part: part.state != "changed")
    most = fair_share([len(part.lines) for part in parts], most_lines)
    cut = [replace(p, lines=p.lines[:most], lines_not_shown=len(p.lines[most:])) for p in parts]
    return SubjectDiff(cut, len(new | old) - len(names))


def _part(name: str, old: str | None, new: str | None, compared: bool) -> DiffPart:
    lines = list(map(_clipped, _line_diff(visible(old or ""), visible(new or ""))))
    changes = [line.change for line in lines]
    state: State = "added" if old is None else "removed" if new is None else "changed"
    if not compared:
        state, lines = "given", [line._replace(change="same") for line in lines]
    return DiffPart(name, state, changes.count("added"), changes.count("removed"), lines)


def _clipped(line: DiffLine) -> DiffLine:
    pieces = (piece._replace(text=clipped(piece.text, _LINE_CHARACTERS)) for piece in line.pieces)
    return line._replace(pieces=tuple(pieces))


def _texts(arm: Arm | None) -> dict[str, str]:
    texts: dict[str, str] = {}
    if arm and arm.subject:
        # Shallow files first: SKILL.md matters more than what lies in its folders.
        files = sorted(
            arm.subject.files,
            key=lambda file: (file.path.count("/"), file.path != "SKILL.md", file.path),
        )
        texts |= {file.path: _text(file) for file in files} or {"Instructions": arm.subject.text}
    if arm and arm.toolset:
        if arm.toolset.instructions:
            texts["Server instructions"] = arm.toolset.instructions
        for tool in arm.toolset.tools:
            schema = json.dumps(tool.input_schema, indent=2, ensure_ascii=False)
            texts[f"Tool {tool.name}"] = f"{tool.description}\n\n{schema}"
        if arm.toolset.code_version:
            texts["Code behind the live tools"] = f"version {arm.toolset.code_version[:12]}"
    return texts


def _text(file: File) -> str:
    if file.is_binary:
        return f"binary, {len(file.content):,} bytes, hash {digest(file.content)[:12]}"
    return file.text
