"""The parts of a long file that a reviewer needs, to tell it from its other versions."""

from collections.abc import Sequence

_WHOLE_CHARACTERS = 100_000
_CONTEXT_CHARACTERS = 2_000


def excerpt(text: str, others: Sequence[str]) -> str:
    """The whole text or, of a long one, its start and where it first and last differs."""
    if len(text) <= _WHOLE_CHARACTERS:
        return text
    versions = [text, *(other for other in others if other != text)]
    first, last = 0, len(text)
    if len(versions) > 1:
        first = _shared_start(versions)
        last -= _shared_start([version[first:][::-1] for version in versions])
    half = _WHOLE_CHARACTERS // 2
    spans = (
        (0, _CONTEXT_CHARACTERS),
        (first - _CONTEXT_CHARACTERS, min(first + half, last)),
        (max(last - half, first), last + _CONTEXT_CHARACTERS),
        (len(text), len(text)),
    )
    parts, shown_to = [], 0
    for start, end in spans:
        if start > shown_to:
            parts.append(f"\n[{start - shown_to:,} characters not shown]\n")
        parts.append(text[max(start, shown_to) : end])
        shown_to = max(shown_to, end)
    return "".join(parts)


def _shared_start(texts: Sequence[str]) -> int:
    """How many characters all the texts begin with."""
    letters = enumerate(zip(min(texts), max(texts), strict=False))
    return next((index for index, (one, other) in letters if one != other), min(map(len, texts)))
