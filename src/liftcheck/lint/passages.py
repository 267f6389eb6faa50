"""Finds where texts stand in a subject's files, word for word or nearly."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from liftcheck.model.subject import Subject

Words = list[str]
Triple = tuple[str, str, str]

# Chinese, Japanese and Thai put no spaces between words, so each of their signs counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_PAGE_CHARACTERS = 1_000_000
_COMPARED_WORDS = 2_000
_PLACES_A_TRIPLE = 32
_NEAR_WORDS, _NEAR_SHARE = 6, 0.75


def words(text: str) -> Words:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFC", text).replace("İ", "i").replace("ı", "i").casefold()
    return _WORD.findall(folded)


def holds(text: Words, part: Words) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(text)} "


def pages(subject: Subject) -> Iterator[tuple[str, str]]:
    """The name and text of each of the subject's text files; a huge one comes in parts."""
    texts = ((file.path, file.text) for file in subject.files if not file.is_binary)
    for name, text in texts if subject.files else [(subject.name, subject.text)]:
        for start in range(0, len(text), _PAGE_CHARACTERS):
            yield name, text[start : start + _PAGE_CHARACTERS]


class Index:
    """Where the subject has three words in a row that one of `texts` has too.

    Building it reads the subject once; a question then costs what its text is long.
    """

    def __init__(self, subject: Subject, texts: Iterable[Words]) -> None:
        wanted = {triple for text in texts for triple in _triples(text[:_COMPARED_WORDS])}
        self._pages: list[tuple[str, Words]] = []
        self._places: dict[Triple, list[tuple[int, int]]] = {}
        for name, text in pages(subject) if wanted else ():
            page = words(text)
            hits = [(at, triple) for at, triple in enumerate(_triples(page)) if triple in wanted]
            for at, triple in hits:
                places = self._places.setdefault(triple, [])
                if len(places) < _PLACES_A_TRIPLE:
                    places.append((len(self._pages), at))
            if hits:
                self._pages.append((name, page))

    def nearly(self, text: Words) -> str | None:
        """The file that holds three quarters of `text` in one place, or all of a short one."""
        text = text[:_COMPARED_WORDS]
        slack = len(text) // 4 if len(text) >= _NEAR_WORDS else 0
        for (page, start), votes in self._starts(text).most_common(3):
            name, there = self._pages[page]
            if votes == len(text) - 2:
                return name
            if slack and _alike(text, there[max(start - slack, 0) : start + len(text) + slack]):
                return name
        return None

    def longest_run(self, text: Words) -> tuple[str, Words]:
        """The most words in a row that `text` shares with one file, and that file."""
        best = ("", 0, 0)
        runs: dict[tuple[int, int], int] = {}
        for offset, triple in enumerate(_triples(text[:_COMPARED_WORDS])):
            places = self._places.get(triple, ())
            runs = {(page, at): runs.get((page, at - 1), 2) + 1 for page, at in places}
            for (page, _), length in runs.items():
                if length > best[1]:
                    best = (self._pages[page][0], length, offset + 3)
        name, length, end = best
        return name, text[end - length : end]

    def _starts(self, text: Words) -> Counter[tuple[int, int]]:
        return Counter(
            (page, at - offset)
            for offset, triple in enumerate(_triples(text))
            for page, at in self._places.get(triple, ())
        )


def _triples(text: Words) -> Iterator[Triple]:
    return zip(text, text[1:], text[2:], strict=False)


def _alike(text: Words, window: Words) -> bool:
    """By words and by letters, so that shared small words around new content do not count."""
    there = set(window)
    letters = sum(len(word) for word in text if word in there)
    if letters < _NEAR_SHARE * sum(map(len, text)):
        return False
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(text, window) >= _NEAR_SHARE * len(text)
