"""Replies that were made elsewhere, for `grade`."""

from pathlib import Path

from liftcheck import limits
from liftcheck.diagnostics import Problem, SuiteError, shown
from liftcheck.formats.documents import parse_json, parse_yaml, quoted, read_text
from liftcheck.formats.values import Log, Value

_EXAMPLE = 'write {"case-id": "the reply"}, or a list of replies for each id'


def read_outputs(path: Path) -> dict[str, list[str | None]]:
    """Case id to replies, with None for a null among them. An id with no reply is left out."""
    path = path.absolute()
    found: list[Problem] = []
    text = read_text(path, found, limits.OUTPUTS_FILE_BYTES)
    parse = parse_yaml if path.suffix.lower() in (".yaml", ".yml") else parse_json
    node = None if text is None else parse(text, shown(path), found)
    log = Log()
    log.extend(found)
    outputs: dict[str, list[str | None]] = {}
    if node is not None and node.value is None:
        log.add(node.place.error("bad-value", "the file is empty", _EXAMPLE))
    elif node is not None and node.mapping is None:
        message = f"the outputs are {node.describe()}, not a mapping from case ids to replies"
        log.add(node.place.error("bad-value", message, _EXAMPLE))
    elif node is not None:
        for pair in Value(node, "outputs", log).pairs():
            if pair.node.value is not None and (replies := _replies(pair)):
                outputs[pair.key.strip()] = replies
    if log.errors:
        raise SuiteError(problem for problem in log.problems if problem.severity == "error")
    return outputs


def _replies(pair: Value) -> list[str | None]:
    nodes = [pair.node] if pair.node.items is None else pair.node.items
    for node in (node for node in nodes if node.value is not None):
        # Only in JSON does a bare number show that its writer meant something else.
        if node.text is None or (node.value != node.text and not node.file.endswith("ml")):
            message = f"a reply of {quoted(pair.key)} is {node.describe()}, which is not a string"
            pair.log.add(node.place.error("bad-value", message, _EXAMPLE))
            return []
    return [None if node.value is None else node.text for node in nodes]
