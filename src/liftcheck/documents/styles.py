"""Writes a paragraph or a table of any document as text, with its styles apart from it.

Our own marks are ⟦labels⟧ and ⟨styles⟩, since a check for a leftover placeholder looks for
ordinary brackets and braces.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Traits = tuple[str, ...]

_STYLES = re.compile("  ⟨(.*)⟩")


class TextRun(NamedTuple):
    """A piece of a paragraph that has one style."""

    text: str
    traits: Traits
    # Where it leads, if it is a link. Empty where the document does not say.
    target: str | None = None


def font_traits(font: Any, colour: str | None) -> Traits:
    """What is set on a font of python-docx or python-pptx, which name their fields alike."""
    switches = (name for name in ("bold", "italic", "underline") if getattr(font, name))
    size = font.size and f"{font.size.pt:g} pt"
    return (*switches, *filter(None, (font.name, size, colour and f"color {colour}")))


def colour_name(colour: Any) -> str | None:
    """Names a colour of python-docx or python-pptx."""
    if colour.type is None:
        return None
    if colour.type.name == "RGB":
        return f"#{colour.rgb}"
    is_of_theme = colour.type.name in ("THEME", "SCHEME")
    return str((colour.theme_color if is_of_theme else colour.type).name)


def address(file: str | None, bookmark: str | None) -> str:
    """Joins the two halves of a link's target, which Word and Excel keep apart."""
    return (file or "") + (f"#{bookmark}" if bookmark else "")


def link(words: str, target: str) -> str:
    """Says where a link leads, unless its words do, so that a pattern finds an address once."""
    is_spelt_out = words.strip(" \r\n.,;:()<>/") == target.rstrip("/")
    return "link" if is_spelt_out or not target else f"link to {target}"


def paragraph(runs: Sequence[TextRun], traits: Iterable[str | None]) -> list[str]:
    """The paragraph's text, and below it the styles and the links.

    These go by their place, so that a pattern finds each word once, and phrases whole.
    """
    text, notes = "".join(run.text for run in runs), list(filter(None, traits))
    if not text.strip():
        return []
    styled = _stretches(runs, lambda run: run.traits)
    notes += (place + ", ".join(style) for place, _, style in styled if style)
    linked = _stretches(runs, lambda run: run.target)
    notes += (place + link(words, target) for place, words, target in linked if target is not None)
    return [text, f"  ⟨{'; '.join(notes)}⟩"] if notes else [text]


def _stretches(
    runs: Sequence[TextRun], key: Callable[[TextRun], T]
) -> Iterator[tuple[str, str, T]]:
    """Yields the place, the words and the key of each stretch of runs that have the same key."""
    stretches = [
        ("".join(run.text for run in alike), shared)
        for shared, alike in groupby((run for run in runs if run.text), key)
    ]
    text = ""
    for words, shared in stretches:
        text += words
        if words.strip():
            last = len(text.split())
            first = last - len(words.split()) + 1
            place = f"word {last}: " if first == last else f"words {first}-{last}: "
            yield place if len(stretches) > 1 else "", words, shared


def table_row(cells: Iterable[Iterable[str]]) -> str:
    """One row on one line, from the lines of each cell, and below it their styles."""
    texts, notes = [], list[str]()
    for number, cell in enumerate(cells, start=1):
        lines = "\n".join(cell).split("\n")
        texts.append(" ".join(" ".join(filterfalse(_STYLES.fullmatch, lines)).split()))
        notes += (f"cell {number}: {note[1]}" for note in map(_STYLES.fullmatch, lines) if note)
    return f"| {' | '.join(texts)} |" + (f"\n  ⟨{'; '.join(notes)}⟩" if notes else "")
