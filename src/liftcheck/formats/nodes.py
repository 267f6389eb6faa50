"""A parsed document whose every value knows its line and how it was typed."""

import re
from typing import Any

from msgspec import Struct

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError

Scalar = str | int | float | bool | None

_ODD_SPACE = re.compile(r"""^[ \t-]*+(?:"?[\w-]++"? ?[:=]? ?)?\xa0""", re.MULTILINE)


class Node(Struct, gc=False):
    """A value and its line. `text` is a scalar as typed, as in "1.10", and else None."""

    value: "dict[str, Node] | list[Node] | Scalar"
    file: str
    line: int
    text: str | None = None
    key_lines: dict[str, int] | None = None
    # YAML's `null` or `~`, which in a list of words is one of the words.
    null_word: str = ""

    @classmethod
    def of_text(cls, text: str, place: Place) -> "Node":
        return cls(text, place.file, place.line, text)

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    @property
    def mapping(self) -> "dict[str, Node] | None":
        return self.value if isinstance(self.value, dict) else None

    @property
    def items(self) -> "list[Node] | None":
        return self.value if isinstance(self.value, list) else None

    @property
    def listed(self) -> "list[Node]":
        """A list's items, or a lone value as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def get(self, *keys: str) -> "Node | None":
        """Finds the value under the first of the keys that has one. A null is none."""
        mapping = self.mapping or {}
        for key in keys:
            if (node := mapping.get(key)) and node.value is not None:
                return node
        return None

    def key_place(self, key: str) -> Place:
        return Place(self.file, (self.key_lines or {}).get(key, self.line))

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def describe(self) -> str:
        """Names the value for a message: "a list", or the value itself in quotes."""
        if isinstance(self.value, dict):
            return "a mapping"
        if isinstance(self.value, list):
            return "a list"
        return "nothing" if self.text is None else quoted(self.text)


def quoted(text: str, room: int = 60) -> str:
    """Quotes a user's words for a message: on one line, short, and with no terminal escapes."""
    short = text if len(text) <= room else text[: room - 1] + "…"
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in short) + '"'


def pasted(problem: Problem, text: str, first_line: int = 1) -> Problem:
    """Gives a syntax error its true cause, where the text was copied from a chat or a page."""
    if text.lstrip().startswith("```"):
        line = first_line + text.count("\n", 0, text.index("```"))
        message, hint = "the file starts with a Markdown code fence", "remove the lines of ```"
    elif space := _ODD_SPACE.search(text):
        line = first_line + text.count("\n", 0, space.start())
        message, hint = "a no-break space stands where a plain one should", "type the space again"
    else:
        return problem
    place = Place(problem.file, line)
    return place.error("syntax", message, hint) if 0 <= problem.line - line <= 1 else problem


class TreeBuilder:
    """Joins a parser's events into Nodes, and refuses a document past the limits."""

    def __init__(self, start: Place) -> None:
        self.file = start.file
        self.root = Node(None, start.file, start.line)
        self.problems: list[Problem] = []
        # The lists and mappings that have not ended yet, and the key that awaits its value.
        self.open: list[Node] = []
        self.key: Node | None = None
        self._count = 0

    def add(self, node: Node) -> None:
        self.grow(1, 0, node.line)
        if not self.open:
            self.root = node
        elif isinstance(items := self.open[-1].value, list):
            items.append(node)
        elif self.key is None:
            self.key = node
        else:
            self._put(self.open[-1], self.key, node)
            self.key = None

    def start(self, line: int, *, mapping: bool) -> Node:
        node = Node({}, self.file, line, None, {}) if mapping else Node([], self.file, line)
        self.add(node)
        self.open.append(node)
        return node

    def grow(self, values: int, depth: int, line: int) -> None:
        """Counts more values, which reach `depth` levels below the open ones."""
        self._count += values
        if len(self.open) + depth > limits.NESTING_DEPTH:
            message = f"values are nested deeper than the limit of {limits.NESTING_DEPTH} levels"
            raise self.refusal(line, "too-large", message, "flatten them")
        if self._count > limits.YAML_EXPANDED_NODES:
            message = (
                f"the file holds more values than the limit of {limits.YAML_EXPANDED_NODES:,},"
                " with any aliases written out"
            )
            raise self.refusal(line, "too-large", message, "split it, or use fewer aliases")

    def refusal(self, line: int, code: str, message: str, hint: str) -> SuiteError:
        return SuiteError([Place(self.file, line).error(code, message, hint)])

    def _put(self, parent: Node, key: Node, value: Node) -> None:
        assert isinstance(parent.value, dict) and parent.key_lines is not None
        name = "null" if key.text is None else key.text
        if name in parent.value:
            first = parent.key_lines[name]
            message = f"duplicate key {quoted(name)}: it was already set on line {first}"
            hint = "join the two, since only one of them would count"
            self.problems.append(key.place.error("duplicate-key", message, hint))
            return
        parent.value[name] = value
        parent.key_lines[name] = key.line
