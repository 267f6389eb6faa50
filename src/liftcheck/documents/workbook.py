"""The text of an Excel workbook: each sheet's rows, and then its styles."""

import io
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from functools import cached_property
from itertools import product
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.styles.colors import COLOR_INDEX
from openpyxl.utils import get_column_letter

from liftcheck.documents import drawings, styles

_BLACK = ("#000000", "theme 1")
_SIDES = ("top", "bottom", "left", "right")


class WorkbookText:
    def __init__(self, content: bytes, calculated: bytes | None) -> None:
        """`calculated` is the same workbook as a program saved it that works formulas out."""
        self._content, self._calculated = content, calculated
        # Whether a formula's value is missing, as in all that openpyxl and XlsxWriter write.
        self.lacks_values = False

    def lines(self) -> Iterator[str]:
        book = openpyxl.load_workbook(io.BytesIO(self._content))
        drawn = _drawn_by_sheet(self._content)
        for sheet in book.worksheets:
            state = "" if sheet.sheet_state == "visible" else ", hidden"
            yield f"⟦sheet {sheet.title}{state}⟧"
            yield from self._cells(sheet)
            yield from (f"⟨{feature}⟩" for feature in _features(sheet))
            yield from (*_margins(sheet), *drawn.get(sheet.title, ()))
        for chart_sheet in book.chartsheets:
            yield from (f"⟦chart sheet {chart_sheet.title}⟧", *drawn.get(chart_sheet.title, ()))
        for name, defined in book.defined_names.items():
            yield f"⟨name {name}: {defined.attr_text}⟩"

    def _cells(self, sheet: Any) -> Iterator[str]:
        rows, notes = defaultdict(list), []
        by_style: defaultdict[int, list[Any]] = defaultdict(list)
        # `iter_rows` would make every empty cell up to the farthest one.
        for (row, column), cell in sorted(sheet._cells.items()):
            if cell.value is not None:
                is_formula = cell.data_type == "f"
                text = self._formula(sheet.title, cell) if is_formula else _shown(cell.value)
                rows[row].append(f"{get_column_letter(column)}{row}: {text}")
            if cell.has_style:
                by_style[cell.style_id].append(cell)
            if cell.comment:
                notes.append(f"⟦note on {cell.coordinate}⟧ {cell.comment.text}")
            if link := cell.hyperlink:
                target = styles.address(link.target, link.location)
                notes.append(f"⟨{cell.coordinate}: {styles.link(str(cell.value), target)}⟩")
        yield from map(" | ".join, rows.values())
        yield from notes
        for cells in by_style.values():
            if traits := ", ".join(_traits(cells[0], sheet.parent._fonts[0])):
                yield f"⟨{', '.join(_ranges(cells))}: {traits}⟩"

    def _formula(self, sheet: str, cell: Any) -> str:
        formula = getattr(cell.value, "text", cell.value)
        formula = formula if isinstance(formula, str) else "=TABLE()"
        value = self._values.get((sheet, cell.row, cell.column))
        if value is None:
            self.lacks_values = True
            return f"({formula})"
        return f"{_shown(value)} ({formula})"

    @cached_property
    def _values(self) -> dict[tuple[str, int, int], object]:
        if self._calculated is None and _asks_for_calculation(self._content):
            return {}
        saved = io.BytesIO(self._calculated or self._content)
        values: dict[tuple[str, int, int], object] = {}
        for sheet in openpyxl.load_workbook(saved, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                if cell.value is not None or cell.data_type == "str":
                    place = (sheet.title, cell.row or 0, cell.column or 0)
                    values[place] = "" if cell.value is None else cell.value
        return values


def _drawn_by_sheet(content: bytes) -> dict[str, list[str]]:
    """Reads each sheet's charts, text boxes and pictures, of which openpyxl keeps only some."""
    with ZipFile(io.BytesIO(content)) as archive:
        if not any("drawing" in name and name.endswith(".xml") for name in archive.namelist()):
            return {}
    from pptx.opc.package import OpcPackage

    return dict(drawings.of_sheets(OpcPackage.open(io.BytesIO(content)).main_document_part))


def _margins(sheet: Any) -> Iterator[str]:
    """Yields what is printed above and below each page."""
    for pages, kind in product(("first", "odd", "even"), ("Header", "Footer")):
        margin = getattr(sheet, pages + kind)
        if texts := [side.text for side in (margin.left, margin.center, margin.right) if side.text]:
            yield f"⟦{kind.lower()}⟧ {' | '.join(texts)}"


def _asks_for_calculation(content: bytes) -> bool:
    """Whether the saved values are placeholders. openpyxl takes an absent flag for a set one."""
    with ZipFile(io.BytesIO(content)) as archive:
        name = "xl/workbook.xml"
        return name in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read(name)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _traits(cell: Any, usual_font: Any) -> Iterator[str]:
    font, fill = cell.font, cell.fill
    yield from (name for name in ("bold", "italic", "underline", "strike") if getattr(font, name))
    if font.name and font.name != usual_font.name:
        yield font.name
    if font.size and font.size != usual_font.size:
        yield f"{font.size:g} pt"
    if font.color and (colour := _colour(font.color)) not in (*_BLACK, "automatic"):
        yield f"font color {colour}"
    if fill.fill_type:
        yield f"fill {_colour(fill.fgColor) if hasattr(fill, 'fgColor') else 'gradient'}"
    if cell.number_format != "General":
        yield f"format {cell.number_format}"
    if cell.alignment.horizontal not in (None, "general"):
        yield f"align {cell.alignment.horizontal}"
    if cell.alignment.wrap_text:
        yield "wrapped"
    if sides := [side for side in _SIDES if getattr(getattr(cell.border, side), "style", None)]:
        yield f"border {' '.join(sides)}"


def _colour(colour: Any) -> str:
    if colour.type == "indexed" and colour.indexed < len(COLOR_INDEX):
        return f"#{COLOR_INDEX[colour.indexed][-6:]}"
    if colour.type == "rgb":
        return f"#{colour.rgb[-6:].upper()}"
    return f"theme {colour.theme}" if colour.type == "theme" else "automatic"


def _ranges(cells: list[Any]) -> Iterator[str]:
    """Names the cells, with those that lie one below another as a range."""
    runs: list[list[int]] = []
    for column, row in sorted((cell.column, cell.row) for cell in cells):
        if runs and (runs[-1][0], runs[-1][2]) == (column, row - 1):
            runs[-1][2] = row
        else:
            runs.append([column, row, row])
    for column, first, last in runs:
        letter = get_column_letter(column)
        yield f"{letter}{first}" + (f":{letter}{last}" if last > first else "")


def _features(sheet: Any) -> Iterator[str]:
    yield from sorted(f"merged {cells}" for cells in sheet.merged_cells.ranges)
    if sheet.freeze_panes:
        yield f"panes frozen at {sheet.freeze_panes}"
    if sheet.auto_filter.ref:
        yield f"filter on {sheet.auto_filter.ref}"
    yield from (f"table {name}: {cells}" for name, cells in sheet.tables.items())
    yield from (f"conditional format on {rule.sqref}" for rule in sheet.conditional_formatting)
    for rule in sheet.data_validations.dataValidation:
        allowed = " ".join(filter(None, (rule.type, rule.formula1, rule.formula2)))
        texts = (allowed, rule.promptTitle, rule.prompt, rule.errorTitle, rule.error)
        yield f"validation on {rule.sqref}: {'; '.join(filter(None, texts))}"
    for letter, column in sheet.column_dimensions.items():
        # Neighbours that are alike are saved as one entry.
        is_span = (column.max or 0) > (column.min or 0)
        span = f"{letter} to {get_column_letter(column.max)}" if is_span else letter
        yield f"column {span}: {'hidden' if column.hidden else f'width {column.width:.0f}'}"
    yield from (
        f"row {number}: hidden" for number, row in sheet.row_dimensions.items() if row.hidden
    )
