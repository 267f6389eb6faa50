"""A spreadsheet of cases, as the list of mappings that YAML would give."""

import re
from pathlib import Path

from liftcheck.diagnostics import Place, shown
from liftcheck.formats.documents import parse_yaml, read_text
from liftcheck.formats.nodes import Node
from liftcheck.formats.tables import Row, column_name, parse_table
from liftcheck.formats.values import Log, required

_TEXTS = ("id", "prompt", "input", "reference", "context", "system", "source", "equals", "label")
_STRINGS = ("must_keep", "must_not", "must_have_any")
_LISTS = (
    *(*_STRINGS, "matches", "judge", "file_exists", "script", "files", "test_files"),
    *("calls", "must_not_call", "follow_ups"),
)
_HEAD_CHARACTERS = 1000
_NUMBERS = ("max_change", "max_len_ratio", "timeout")
_DECIMAL_COMMA = re.compile(r"\d+,\d\d?\s*%?")
_MAPPING = re.compile(r'\{\s*"?\w+"?:.*\}', re.DOTALL)
_LIST = re.compile(r'\[\s*["{\[].*["}\]]\s*\]', re.DOTALL)
# As a pattern, this would be a class of characters.
_BARE_LIST = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")


def likely_columns(path: Path) -> set[str] | None:
    """Lists the cells at the top of a file that may be broken. None if it cannot be read."""
    if (text := read_text(path, [])) is None:
        return None
    return set(map(column_name, re.split(r'[,;|\t\n"]', text[:_HEAD_CHARACTERS])))


def read_sheet(path: Path, log: Log) -> Node:
    text, file = required(read_text(path, log)), shown(path)
    if not text.strip():
        return Node([], file, 1)
    table = parse_table(text, file, ("id",), log, _LISTS)
    return Node([_case(row, table.columns, file, log) for row in table.rows], file, 1)


def _case(row: Row, columns: list[str], file: str, log: Log) -> Node:
    """Builds a case. An empty cell is no key, so that the suite's default holds."""
    values: dict[str, Node] = {}
    for key, cell in zip(columns, row.cells, strict=True):
        if key and cell.strip() and not key.startswith(("_", "x_")):
            value = _value(key, cell.strip(), Place(file, row.line), log)
            if first := values.get(key):
                value = Node(first.listed + value.listed, file, row.line)
            values[key] = value
    return Node(values, file, row.line)


def _value(key: str, cell: str, place: Place, log: Log) -> Node:
    if key not in _TEXTS and _is_yaml(key, cell):
        return parse_yaml(cell, place.file, log, place.line) or Node.of_text(cell, place)
    if key in _LISTS and "\n" in cell:
        lines = [Node.of_text(line.strip(), place) for line in cell.split("\n") if line.strip()]
        return Node(lines, place.file, place.line)
    is_number = key in _NUMBERS and _DECIMAL_COMMA.fullmatch(cell)
    return Node.of_text(cell.replace(",", ".") if is_number else cell, place)


def _is_yaml(key: str, cell: str) -> bool:
    """Tells a list or a mapping from a string or a pattern that happens to have brackets."""
    if key in _STRINGS:
        return bool(_LIST.fullmatch(cell) or _BARE_LIST.fullmatch(cell))
    if key in ("matches", "judge", "follow_ups", "script", "test", "setup", "scaffold"):
        return bool(_LIST.fullmatch(cell) or _MAPPING.fullmatch(cell))
    return cell.startswith(("[", "{"))
