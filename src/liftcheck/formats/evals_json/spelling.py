"""Keys in camelCase or with hyphens, as the keys that they stand for."""

import re

from msgspec import structs

from liftcheck.formats.evals_json.assertions import holds_assertions, snake_case
from liftcheck.formats.evals_json.cases import OUTCOME_KEYS
from liftcheck.formats.nodes import Node

# Any other key keeps its spelling, since it may be an id, and a message may have to name it.
_READ = re.compile(
    r"(should|expect(ed)?|skill|eval|is|min|max|ignore|case|tool)_[a-z_]+"
    r"|[a-z_]+_(prompt|files?|dir|path)|ground_truth|test_cases|near_neighbor|follow_ups"
    r"|prompt_baseline|allowed_tools|timeout_seconds|input_match"
)


def is_graded_key(key: str) -> bool:
    """Tells whether a case's key, however it is spelt, says what is expected."""
    return (name := snake_case(key)) in OUTCOME_KEYS or holds_assertions(name)


def respelt(node: Node) -> Node:
    """Copies a document, with the usual spelling for each key that is read."""
    if node.items is not None:
        return structs.replace(node, value=[respelt(item) for item in node.items])
    if node.mapping is None:
        return node
    values: dict[str, Node] = {}
    lines: dict[str, int] = {}
    for typed, inner in node.mapping.items():
        key = snake_case(typed)
        is_case_id = inner.get("prompt") is not None
        is_read = _READ.fullmatch(key) or holds_assertions(key)
        if not is_read or is_case_id or key in node.mapping or key in values:
            key = typed
        is_data = key in OUTCOME_KEYS or key.endswith("files")
        values[key], lines[key] = inner if is_data else respelt(inner), node.key_place(typed).line
    return structs.replace(node, value=values, key_lines=lines)
