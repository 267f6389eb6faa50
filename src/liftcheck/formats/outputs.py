"""Replies that were made elsewhere, for `grade`."""

from collections.abc import Iterator
from pathlib import Path

from liftcheck import limits
from liftcheck.diagnostics import SuiteError, shown
from liftcheck.formats.documents import parse_data, parse_json, read_text
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.tables import TABLE_SUFFIXES, column_name, parse_table
from liftcheck.formats.values import Log, Value, id_text, required

_ID_COLUMNS = ("case", "case_id", "eval_id", "id")
_REPLY_COLUMNS = ("reply", "output", "response", "completion", "answer", "text")
_EXAMPLE = 'write {"case-id": "the reply"}, or a list of replies for each id'


def read_outputs(path: Path) -> dict[str, list[str | None]]:
    """Reads each case's replies, with None for a null. An id with no reply is left out."""
    log = Log()
    if (outputs := log.attempt(_read, path.absolute(), log)) is None:
        raise SuiteError(problem for problem in log if problem.severity == "error")
    return outputs


def _read(path: Path, log: Log) -> dict[str, list[str | None]]:
    node = required(_parse(required(read_text(path, log, limits.OUTPUTS_FILE_BYTES)), path, log))
    if node.mapping is not None:
        pairs = filter(None, Value(node, "outputs", log).pairs())
        return {pair.key.strip(): replies for pair in pairs if (replies := _replies(pair))}
    if node.value is None:
        raise log.error(node.place, "bad-value", "the file is empty", _EXAMPLE)
    if not node.items or not all(row.mapping for row in node.items):
        message = f"the outputs are {node.describe()}, not a mapping from case ids to replies"
        raise log.error(node.place, "bad-value", message, _EXAMPLE)
    outputs: dict[str, list[str | None]] = {}
    for pair in _rows(node.items, log):
        outputs.setdefault(pair.key, []).extend(_replies(pair))
    return outputs


def _parse(text: str, path: Path, log: Log) -> Node | None:
    """Parses a file by its name. A table gives a mapping for each row, and a null for no text."""
    suffix, file = path.suffix.lower(), shown(path)
    if suffix in (".yaml", ".yml", ".jsonl", ".ndjson"):
        return parse_data(text, path, log)
    if suffix not in TABLE_SUFFIXES or not text.strip():
        return parse_json(text, file, log)
    table, rows = parse_table(text, file, _ID_COLUMNS, log), []
    for line, cells in table.rows:
        nodes = (Node(cell or None, file, line, cell or None) for cell in cells)
        rows.append(Node(dict(zip(table.columns, nodes, strict=True)), file, line))
    return Node(rows or None, file, 1)


def _rows(rows: list[Node], log: Log) -> Iterator[Value]:
    """Yields each row's reply under its case's id. Rows with one id are that case's samples."""
    arms = set()
    for row in rows:
        cells = {column_name(name): cell for name, cell in (row.mapping or {}).items()}
        case = id_text(next((cells[name] for name in _ID_COLUMNS if name in cells), None))
        replies = [name for name in _REPLY_COLUMNS if name in cells]
        arms |= {cells[name].text for name in ("arm", "configuration") if name in cells}
        if cells.keys().isdisjoint((*_ID_COLUMNS, *_REPLY_COLUMNS)) and row.key_lines:
            yield from Value(row, "outputs", log).pairs()
            continue
        if len(arms) > 1:
            message = "the rows are of more than one arm"
            hint = "give the candidate's as --outputs, and the others as --baseline"
        elif not case:
            message, hint = "the row names no case", 'give it an "id"'
        elif len(replies) != 1:
            held = " and ".join(map(quoted, replies)) or "no reply"
            message, hint = f"the row has {held}", f"give it one of {', '.join(_REPLY_COLUMNS)}"
        else:
            yield Value(cells[replies[0]], case, log)
            continue
        raise log.error(row.place, "bad-value", message, hint)


def _replies(pair: Value) -> list[str | None]:
    for node in (node for node in pair.node.listed if node.value is not None):
        # Only in JSON does a bare number show that its writer meant something else.
        if node.text is None or (node.value != node.text and not node.file.endswith("ml")):
            message = f"a reply of {quoted(pair.key)} is {node.describe()}, which is not a string"
            pair.log.error(node.place, "bad-value", message, _EXAMPLE)
            return []
    return [node.text for node in pair.node.listed]
