"""The forms in which text is compared."""

import bisect
import functools
import itertools
import re
import unicodedata

# Normalising takes quadratic time on a run of combining marks, so a long run is done in pieces.
_LONG_RUN = re.compile(r"([^\w\x00-\xff]{128})")

# What a model writes between two words or letters, where a suite's author typed a space or a '.
_WRAP, _CURLY = re.compile(r"(?<=\w)[\n\u00a0\u202f](?=\w)"), re.compile(r"(?<=\w)’(?=\w)")


def nfc(text: str) -> str:
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", piece) for piece in _LONG_RUN.split(text))


def normal(text: str) -> str:
    """The text in NFC, with one kind of line end."""
    return nfc(text).replace("\r\n", "\n").replace("\r", "\n")


def fold(text: str) -> str:
    """The text in lower case, but for `I`, which may be the capital of `i` or of Turkish `ı`."""
    parts = text.replace("İ", "i").split("I")
    return "I".join(part.casefold() for part in parts)


def merge_i(folded: str) -> str:
    return folded.replace("I", "i").replace("ı", "i")


def _single_dot(text: str) -> str:
    # Programs that do not know Turkish write the lower case of İ with a second dot.
    return text.replace("i\u0307", "i")


@functools.lru_cache(maxsize=16384)
def _needle(string: str) -> tuple[str, str]:
    folded = fold(_single_dot(normal(string)))
    return folded, merge_i(folded)


class Caseless:
    """A text in normal form, searched in any letter case: `sık` finds `SIK`, but not `sik`."""

    def __init__(self, text: str) -> None:
        self._text = _single_dot(text)
        self._folded = fold(self._text)
        self._merged = merge_i(self._folded)

    def find(self, string: str) -> str | None:
        """The first occurrence, as the text spells it."""
        occurrence = self._find_in(self._merged, string)
        if occurrence is None and re.search(r"\w[ ']\w", string):
            return self._find_in(self._as_typed, string)
        return occurrence

    @functools.cached_property
    def _as_typed(self) -> str:
        return _CURLY.sub("'", _WRAP.sub(" ", self._merged))

    def _find_in(self, searched: str, string: str) -> str | None:
        folded, merged = _needle(string)
        start = searched.find(merged)
        while start >= 0:
            end = start + len(merged)
            pairs = set(zip(folded, self._folded[start:end], strict=True))
            if ("i", "ı") not in pairs and ("ı", "i") not in pairs:
                return self._spelling(start, end)
            start = searched.find(merged, start + 1)
        return None

    def _spelling(self, start: int, end: int) -> str:
        if len(self._folded) != len(self._text):
            start, end = bisect.bisect(self._ends, start), bisect.bisect_left(self._ends, end) + 1
        return self._text[start:end]

    @functools.cached_property
    def _ends(self) -> list[int]:
        """Where each letter ends once folded: `ß` becomes two."""
        letters = self._text.replace("İ", "i")
        return list(itertools.accumulate(map(len, map(str.casefold, letters))))
