"""The text of a Word document."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.text.paragraph import Paragraph
from docx.text.run import Run

from liftcheck.documents import drawings, styles

INSERTED_FILE = "⟦inserted file⟧"
_SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
# Word saves a text box twice, the second time for older programs.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_WORD_ART = "{urn:schemas-microsoft-com:vml}textpath"
# The code of a field that is a link: an address, a bookmark, or both.
_LINK_FIELD = re.compile(r'HYPERLINK\s+(?:"([^"]*)"|([^\s\\]+))?(?:.*\\l\s+"([^"]*)")?', re.I)


def lines(content: bytes) -> Iterator[str]:
    document = docx.Document(io.BytesIO(content))
    reader = _WordReader(document)
    yield from reader.blocks(document.element.body, document.part)
    for kind in _SIDE_PARTS:
        for relation in document.part.rels.values():
            if relation.reltype.endswith(f"/{kind}") and not relation.is_external:
                part = relation.target_part
                if text := list(reader.blocks(parse_xml(part.blob), part)):
                    yield from (f"⟦{kind}⟧", *text)
    yield from reader.style_definitions()


class _WordReader:
    """Walks the elements, since python-docx's own lists leave out fields and tracked changes."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self._styles = {style.style_id: style for style in document.styles}
        self._used: dict[str, Any] = {}

    def blocks(self, parent: Any, part: Any) -> Iterator[str]:
        """Yields the lines of an element. `part` is the file in the document that holds it."""
        for element in parent:
            if element.tag == qn("w:p"):
                yield from self._paragraph(element, part)
            elif element.tag == qn("w:tr"):
                yield styles.table_row(self._cells(element, part))
            elif element.tag == qn("w:altChunk"):
                yield INSERTED_FILE
            elif drawings.is_reference(element):
                yield from drawings.lines(element, part)
            elif element.tag == _WORD_ART and element.get("string"):
                yield f"⟦watermark or WordArt⟧ {element.get('string')}"
            elif element.tag != _FALLBACK:
                yield from self.blocks(element, part)

    def style_definitions(self) -> Iterator[str]:
        for style in {"Normal": self._styles.get("Normal"), **self._used}.values():
            if style is not None and (traits := _font_traits(style.font)):
                yield f"⟨style {style.name}: {', '.join(traits)}⟩"

    def _cells(self, row: Any, part: Any) -> Iterator[list[str]]:
        yield from [[]] * row.grid_before
        for cell in row.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"):
            yield list(self.blocks(cell, part))
            yield from [[]] * (cell.grid_span - 1)

    def _paragraph(self, element: Any, part: Any) -> Iterator[str]:
        elements = [
            run
            for run in element.iter(qn("w:r"), qn("m:t"))
            if next(run.iterancestors(qn("w:p"), qn("w:del"), qn("w:moveFrom"))) is element
        ]
        runs = list(map(self._run, elements, _targets(elements, part)))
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
            links = chain(
                picture.iter(qn("a:hlinkClick")), picture.iterancestors(qn("w:hyperlink"))
            )
            if (link := next(links, None)) is not None:
                yield f"  ⟨{styles.link('', _address(link, part))}⟩"
        for run in elements:
            yield from self.blocks(run, part)

    def _run(self, element: Any, target: str | None) -> styles.TextRun:
        if element.tag == qn("m:t"):
            return styles.TextRun(element.text or "", ("equation",))
        parent = element.getparent()
        run = Run(element, Paragraph(parent, self._document))
        traits = (
            self._style_name(element.style),
            *_font_traits(run.font),
            "tracked insertion" if parent.tag == qn("w:ins") else None,
        )
        return styles.TextRun(run.text, tuple(filter(None, traits)), target)

    def _style_name(self, style_id: str | None) -> str | None:
        style = self._styles.get(style_id)
        if style is None or style.name == "Normal":
            return None
        self._used[style.style_id] = style
        return str(style.name)


def _targets(runs: Sequence[Any], part: Any) -> Iterator[str | None]:
    """Yields where each run leads. A link is an element around its runs, or a field among them."""
    code = ""
    for run in runs:
        code += "".join(piece.text or "" for piece in run.iterchildren(qn("w:instrText")))
        field = _LINK_FIELD.search(run.getparent().get(qn("w:instr"), code))
        if (link := next(run.iterancestors(qn("w:hyperlink")), None)) is not None:
            yield _address(link, part)
        else:
            yield field and styles.address(field[1] or field[2], field[3])
        if any(mark.get(qn("w:fldCharType")) == "end" for mark in run):
            code = ""


def _address(link: Any, part: Any) -> str:
    relation = part.rels.get(link.get(qn("r:id")))
    return styles.address(relation and relation.target_ref, link.get(qn("w:anchor")))


def _font_traits(font: Any) -> styles.Traits:
    traits = styles.font_traits(font, styles.colour_name(font.color))
    marks = {"struck out": font.strike, "hidden": font.hidden}
    highlights = font.element.xpath("./w:rPr/w:highlight/@w:val[. != 'none']")
    return (
        *traits,
        *(name for name, is_set in marks.items() if is_set),
        *(f"highlight {colour}" for colour in highlights),
    )
