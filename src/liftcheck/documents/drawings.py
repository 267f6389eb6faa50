"""The text of charts, SmartArt and text boxes, which Word, Excel and PowerPoint all save alike.

A `part` is a file in the document, as python-docx or python-pptx opens it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element, fromstring

from liftcheck.documents import styles

_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
# The elements that stand for another part, each with the attribute that names the part.
_REFERENCES = {"chart": "id", "relIds": "dm", "userShapes": "id"}
_CATEGORIES, _FIGURES = ("cat", "xVal"), ("val", "yVal", "bubbleSize")


def lines(element: Any, part: Any, *, in_workbook: bool = False) -> Iterator[str]:
    """Yields the text of all that is drawn in the element."""
    name = _name(element)
    if is_reference(element):
        relation = part.rels.get(element.get(_RELATION + _REFERENCES[name]))
        if relation and not relation.is_external:
            yield from of_part(relation.target_part, in_workbook=in_workbook)
    elif name == "chartSpace":
        yield from _chart(element, in_workbook)
        for shapes in element.iterfind("{*}userShapes"):
            yield from lines(shapes, part)
    elif name == "dataModel":
        yield from ("⟦diagram⟧", *_paragraphs(element))
    elif name == "txBody" and (paragraphs := _paragraphs(element)):
        yield from ("⟦text box⟧", *paragraphs)
    elif name == "pic":
        descriptions = (about.get("descr", "") for about in element.iterfind("*/{*}cNvPr"))
        yield f"⟦picture⟧ {''.join(descriptions)}".strip()
    elif name != "Fallback":  # That is a second copy, for older programs.
        for child in element:
            yield from lines(child, part, in_workbook=in_workbook)


def of_part(part: Any, *, in_workbook: bool = False) -> Iterator[str]:
    return lines(fromstring(part.blob), part, in_workbook=in_workbook)


def of_sheets(workbook: Any) -> Iterator[tuple[str, list[str]]]:
    """Yields the name of each sheet in a workbook's main part, with the text drawn on it."""
    for sheet in fromstring(workbook.blob).iterfind("{*}sheets/*"):
        if listed := workbook.rels.get(sheet.get(f"{_RELATION}id")):
            relations = listed.target_part.rels.values()
            parts = (r.target_part for r in relations if r.reltype.endswith("/drawing"))
            drawn = [line for part in parts for line in of_part(part, in_workbook=True)]
            yield sheet.get("name", ""), drawn


def is_reference(element: Any) -> bool:
    """Whether the element stands for a chart or the like, which lies in a part of its own."""
    attribute = _REFERENCES.get(_name(element))
    return bool(attribute and element.get(_RELATION + attribute))


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _paragraphs(element: Element) -> list[str]:
    texts = (
        "".join(
            "\n" if _name(piece) == "br" else piece.text or ""
            for piece in paragraph.iter()
            if _name(piece) in ("t", "br")
        )
        for paragraph in element.iterfind(".//{*}p")
    )
    return list(filter(str.strip, texts))


def _chart(chart: Element, in_workbook: bool) -> Iterator[str]:
    yield f"⟦chart⟧ {_label(chart.find('{*}chart/{*}title/{*}tx'), in_workbook)}".strip()
    for plot in chart.iterfind("{*}chart/{*}plotArea/*"):
        if (kind := _name(plot)).endswith("Chart"):
            yield f"  ⟨{kind[0].upper()}{kind[1:]}⟩"
            yield from _table(plot, in_workbook)
    # Newer kinds, such as the waterfall, keep their figures apart from their series.
    yield from (f"  ⟨{series.get('layoutId')}⟩" for series in chart.iterfind(".//{*}series"))
    yield from (_row(None, row, in_workbook) for row in chart.iterfind("{*}chartData/{*}data/*"))
    for owner in ("series", "title", "dLbl", "trendlineLbl", "dispUnitsLbl"):
        labels = chart.iterfind(f"*/{{*}}plotArea//{{*}}{owner}/{{*}}tx")
        yield from filter(None, (_label(label, in_workbook) for label in labels))


def _table(plot: Element, in_workbook: bool) -> Iterator[str]:
    """Yields a row for each series, below its categories unless the last series had the same."""
    categories = None
    for series in plot.iterfind("{*}ser"):
        for source in series:
            if _name(source) in _FIGURES:
                yield _row(series.find("{*}tx"), source, in_workbook)
            elif (
                _name(source) in _CATEGORIES
                and (row := _row(None, source, in_workbook)) != categories
            ):
                yield (categories := row)


def _row(label: Element | None, source: Element, in_workbook: bool) -> str:
    texts = (_label(label, in_workbook), *_values(source, in_workbook))
    return styles.table_row([text] for text in texts)


def _label(label: Element | None, in_workbook: bool) -> str:
    if label is None:
        return ""
    typed = _paragraphs(label) or _values(label, in_workbook)
    return " ".join(typed) or label.findtext(".//{*}v", "")


def _values(source: Element, in_workbook: bool) -> list[str]:
    """Gives the values that a chart shows or, in a workbook, whose cells are read, their range."""
    if in_workbook and (cells := source.findtext(".//{*}f")):
        return [f"⟨{cells}⟩"]
    are_numbers = any(_name(element).startswith("num") for element in source.iter())
    by_index = defaultdict[int, list[str]](list)
    for point in source.iterfind(".//{*}pt"):
        text = "".join(point.itertext()).strip()
        with suppress(ValueError):
            text = f"{float(text):.15g}" if are_numbers else text
        by_index[int(point.get("idx", 0))].append(text)
    return [" ".join(by_index[index]) for index in range(max(by_index, default=-1) + 1)]
