"""A spreadsheet of cases, as the list of mappings that YAML would give."""

import re
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats.documents import parse_yaml, read_text
from liftcheck.formats.nodes import Node
from liftcheck.formats.tables import Row, column_name, parse_table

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


def read_sheet(path: Path, problems: list[Problem]) -> Node | None:
    text, file = read_text(path, problems), shown(path)
    if text is None or not text.strip():
        return None if text is None else Node([], file, 1)
    if (table := parse_table(text, file, ("id",), problems, _LISTS)) is None:
        return None
    before = len(problems)
    cases = [_case(row, table.columns, file, problems) for row in table.rows]
    return Node(cases, file, 1) if len(problems) == before else None


def _case(row: Row, columns: list[str], file: str, problems: list[Problem]) -> Node:
    """Builds a case. An empty cell is no key, so that the suite's default holds."""
    values: dict[str, Node] = {}
    for key, cell in zip(columns, row.cells, strict=True):
        if key and cell.strip() and not key.startswith(("_", "x_")):
            value = _value(key, cell.strip(), Place(file, row.line), problems)
            if first := values.get(key):
                items = [item for node in (first, value) for item in node.items or [node]]
                value = Node(items, file, row.line)
            values[key] = value
    return Node(values, file, row.line)


def _value(key: str, cell: str, place: Place, problems: list[Problem]) -> Node:
    def text(string: str) -> Node:
        return Node(string, place.file, place.line, string)

    if key not in _TEXTS and _is_yaml(key, cell):
        return parse_yaml(cell, place.file, problems, place.line) or text(cell)
    if key in _LISTS and "\n" in cell:
        lines = [text(line.strip()) for line in cell.split("\n") if line.strip()]
        return Node(lines, place.file, place.line)
    is_number = key in _NUMBERS and _DECIMAL_COMMA.fullmatch(cell)
    return text(cell.replace(",", ".") if is_number else cell)


def _is_yaml(key: str, cell: str) -> bool:
    """Tells a list or a mapping from a string or a pattern that happens to have brackets."""
    if key in _STRINGS:
        return bool(_LIST.fullmatch(cell) or _BARE_LIST.fullmatch(cell))
    if key in ("matches", "judge", "follow_ups", "script", "test", "setup", "scaffold"):
        return bool(_LIST.fullmatch(cell) or _MAPPING.fullmatch(cell))
    return cell.startswith(("[", "{"))
