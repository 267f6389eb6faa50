"""The text of a Word document."""

import io
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.text.paragraph import Paragraph
from docx.text.run import Run

from liftcheck.documents import styles

_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
# Word saves a text box twice, the second time for older programs.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"


def lines(content: bytes) -> Iterator[str]:
    document = docx.Document(io.BytesIO(content))
    reader = _WordReader(document)
    yield from reader.blocks(document.element.body)
    for kind in _SIDE_PARTS:
        for link in document.part.rels.values():
            is_wanted = link.reltype.endswith(f"/{kind}") and not link.is_external
            if is_wanted and (text := list(reader.blocks(parse_xml(link.target_part.blob)))):
                yield from (f"⟦{kind}⟧", *text)
    yield from reader.style_definitions()


class _WordReader:
    """Walks the elements, since python-docx's own lists leave out fields and tracked changes."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self._styles = {style.style_id: style for style in document.styles}
        self._used: dict[str, Any] = {}

    def blocks(self, parent: Any) -> Iterator[str]:
        for element in parent:
            if element.tag == qn("w:p"):
                yield from self._paragraph(element)
            elif element.tag == qn("w:tr"):
                yield styles.table_row(self._cells(element))
            elif element.tag != _FALLBACK:
                yield from self.blocks(element)

    def style_definitions(self) -> Iterator[str]:
        for style in {"Normal": self._styles.get("Normal"), **self._used}.values():
            if style is not None and (traits := _font_traits(style.font)):
                yield f"⟨style {style.name}: {', '.join(traits)}⟩"

    def _cells(self, row: Any) -> Iterator[list[str]]:
        yield from [[]] * row.grid_before
        for cell in row.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"):
            yield list(self.blocks(cell))
            yield from [[]] * (cell.grid_span - 1)

    def _paragraph(self, element: Any) -> Iterator[str]:
        runs = [
            self._run(run)
            for run in element.iter(qn("w:r"), qn("m:t"))
            if next(run.iterancestors(qn("w:p"), qn("w:del"), qn("w:moveFrom"))) is element
        ]
        alignment = "".join(element.xpath("./w:pPr/w:jc/@w:val"))
        traits = (
            self._style_name(element.style),
            "list item" if element.xpath("./w:pPr/w:numPr/w:numId[@w:val != '0']") else None,
            f"align {alignment}" if alignment not in ("", "left", "start") else None,
        )
        yield from styles.paragraph(runs, traits)
        for removed in element.xpath("./w:del | ./w:moveFrom | ./*[not(self::w:pPr)]/w:del"):
            texts = (text.text or "" for text in removed.iter(qn("w:delText"), qn("w:t")))
            yield f"⟦tracked deletion⟧ {''.join(texts)}"
        for picture in element.xpath(".//wp:docPr[..//pic:pic]"):
            yield f"⟦picture⟧ {picture.get('descr', '')}".strip()
        for run in element.xpath("./w:r"):
            yield from self.blocks(run)

    def _run(self, element: Any) -> tuple[str, styles.Traits]:
        if element.tag == qn("m:t"):
            return element.text or "", ("equation",)
        parent = element.getparent()
        run = Run(element, Paragraph(parent, self._document))
        traits = (
            self._style_name(element.style),
            *_font_traits(run.font),
            "tracked insertion" if parent.tag == qn("w:ins") else None,
            "link" if parent.tag == qn("w:hyperlink") else None,
        )
        return run.text, tuple(filter(None, traits))

    def _style_name(self, style_id: str | None) -> str | None:
        style = self._styles.get(style_id)
        if style is None or style.name == "Normal":
            return None
        self._used[style.style_id] = style
        return str(style.name)


def _font_traits(font: Any) -> styles.Traits:
    traits = styles.font_traits(font, styles.colour_name(font.color))
    marks = {"struck out": font.strike, "hidden": font.hidden}
    highlights = font.element.xpath("./w:rPr/w:highlight/@w:val[. != 'none']")
    return (
        *traits,
        *(name for name, is_set in marks.items() if is_set),
        *(f"highlight {colour}" for colour in highlights),
    )
