"""Writes a paragraph or a table of any document as text, with its styles apart from it.

Our own marks are ⟦labels⟧ and ⟨styles⟩, since a check for a leftover placeholder looks for
ordinary brackets and braces.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse, groupby
from typing import Any

Traits = tuple[str, ...]
_STYLES = re.compile("  ⟨(.*)⟩")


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


def paragraph(runs: Sequence[tuple[str, Traits]], traits: Iterable[str | None]) -> list[str]:
    """The paragraph's text, and below it the styles.

    Styled words go by their place, so that a pattern finds each word once, and phrases whole.
    """
    text, notes = "", [trait for trait in traits if trait]
    spans = [
        ("".join(words for words, _ in group), style)
        for style, group in groupby((run for run in runs if run[0]), key=lambda run: run[1])
    ]
    for words, style in spans:
        text += words
        if style and words.strip():
            last = len(text.split())
            first = last - len(words.split()) + 1
            place = f"word {last}: " if first == last else f"words {first}-{last}: "
            notes.append((place if len(spans) > 1 else "") + ", ".join(style))
    if not text.strip():
        return []
    return [text, f"  ⟨{'; '.join(notes)}⟩"] if notes else [text]


def table_row(cells: Iterable[Iterable[str]]) -> str:
    """One row on one line, from the lines of each cell, and below it their styles."""
    texts, notes = [], list[str]()
    for number, cell in enumerate(cells, start=1):
        lines = "\n".join(cell).split("\n")
        texts.append(" ".join(" ".join(filterfalse(_STYLES.fullmatch, lines)).split()))
        notes += (f"cell {number}: {note[1]}" for note in map(_STYLES.fullmatch, lines) if note)
    return f"| {' | '.join(texts)} |" + (f"\n  ⟨{'; '.join(notes)}⟩" if notes else "")
