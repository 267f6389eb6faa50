"""Reads CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from liftcheck.diagnostics import Place
from liftcheck.formats.nodes import pasted, quoted
from liftcheck.formats.values import InvalidError, Log

TABLE_SUFFIXES = (".csv", ".tsv")

# Excel takes the separator from such a first line.
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)
_ROWS_ABOVE_THE_HEADER = 20


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    """The columns' names, as `column_name` spells them, and rows with a cell for each."""

    columns: list[str]
    rows: list[Row]


class _RowError(Exception):
    """Holds a line, and what is wrong with the row that starts there."""


def column_name(typed: str) -> str:
    return re.sub(r"[\s-]+", "_", typed.strip().lower())


def parse_table(
    text: str, file: str, id_columns: Collection[str], log: Log, may_repeat: Collection[str] = ()
) -> Table:
    """Parses the rows below the first that names one of `id_columns`. Above it may be a title."""
    # Spreadsheets write semicolons where the comma is the decimal sign.
    separators = ",;\t"
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    headers = {sign: header for sign in separators if (header := _header(text, sign, id_columns))}
    if not headers or text.lstrip().startswith("```"):
        first = quoted(text.strip().partition("\n")[0])
        message = f'the first row, {first}, has no column "id" with others beside it'
        hint = "put the columns' names above the rows, and give each row an id"
        log.append(pasted(Place(file).error("bad-value", message, hint), text))
        raise InvalidError
    separator = min(headers, key=lambda separator: headers[separator].line)
    header = headers[separator]
    names = [column_name(cell) for cell in header.cells]
    every_row = _rows(text, separator, is_spaced=header.cells[1].startswith(" "))
    try:
        rows = [_fitted(row, names) for row in every_row if row.line > header.line]
    except _RowError as error:
        line, cause = error.args
        hint = 'put a cell that holds the separator in double quotes, with each " in it doubled'
        raise log.error(Place(file, line), "syntax", f"not valid CSV: {cause}", hint) from None
    if twice := [name for name in names if name not in ("", *may_repeat) and names.count(name) > 1]:
        message, hint = f"the column {quoted(twice[0])} is there twice", "keep one of them"
        raise log.error(Place(file, header.line), "duplicate-key", message, hint)
    # Where two sheets were joined, the header is there twice.
    return Table(names, [row for row in rows if row.cells != header.cells])


def _header(text: str, separator: str, id_columns: Collection[str]) -> Row | None:
    with suppress(_RowError):
        for row in islice(_rows(text, separator), _ROWS_ABOVE_THE_HEADER):
            names = [column_name(cell) for cell in row.cells if cell.strip()]
            if len(names) > 1 and not set(names).isdisjoint(id_columns):
                return row
    return None


def _rows(text: str, separator: str, *, is_spaced: bool = False) -> Iterator[Row]:
    """Yields the rows that hold something. With `is_spaced`, a space follows each separator."""
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=is_spaced
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _RowError(line, str(error)) from None


def _fitted(row: Row, names: list[str]) -> Row:
    last = max(index for index, name in enumerate(names) if name)
    if any(map(str.strip, row.cells[last + 1 :])):
        raise _RowError(row.line, "the row has more cells than there are names of columns")
    return Row(row.line, (row.cells + [""] * len(names))[: len(names)])
