"""Tells a mistyped word from an unknown one."""

import functools
from collections.abc import Iterable


def meant(word: str, known: Iterable[str]) -> str | None:
    """The known word that is one slip away; letter case and separators cost nothing."""
    from rapidfuzz.distance import OSA

    bare = _bare(word)
    near = [(OSA.distance(bare, _bare(other), score_cutoff=1), other) for other in known]
    return min(((far, other) for far, other in near if far <= 1), default=(0, None))[1]


@functools.lru_cache(maxsize=4096)
def _bare(word: str) -> str:
    return "".join(letter for letter in word.casefold() if letter not in "_- \xa0")
