"""YAML 1.2 into Nodes, from the events of ruamel's C parser."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError
from liftcheck.formats.nodes import Node, Scalar, TreeBuilder, pasted, quoted

# The C parser follows YAML 1.1, which ends a line at three more characters and forbids : and ?
# in a bare word between brackets, as in [https://acme.example/?a]. Unicode's noncharacters
# stand in for them while it reads, which is twenty times quicker than the Python parser.
_HIDDEN, _STAND_INS = ":?\x85\u2028\u2029", "\ufde1\ufde2\ufde3\ufde4\ufde5"
_TO_HIDE = re.compile(r""":(?<![\s"'\]}]:)(?=[^\s,\[\]{}])|\?(?<=[^\s\[{,]\?)|[\x85\u2028\u2029]""")
_STAND_IN = re.compile(f"[{_STAND_INS}]")
_ESCAPED_STAND_IN = re.compile(r"\\(?:u|U0000)(?i:fde[1-5])")
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_SURROGATE_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Narrower than YAML's: 007, 0x1f and 1234e56 are ids and hashes to those who type them.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(
    r"[-+]?((0|[1-9][0-9]{0,17})?\.[0-9]+|[1-9](?=[eE]))([eE][-+]?[0-9]{1,2})?",
)
_NUMBER_AS_COMMENT = re.compile(r" (#[0-9]+)")

_QUOTE_IT = "put the text in quotes, or write it as a block after |"
_HINTS = {
    "mapping values are not allowed": f"text that holds ': ' reads as a key; {_QUOTE_IT}",
    "unknown escape": "use single quotes, in which a backslash is itself",
    "cannot start any token": "indent with spaces, and quote text that starts with ` @ or %",
    "tab character": "indent with spaces, not tabs",
    "alphabetic or numeric": f"YAML gives a leading * or & a special meaning; {_QUOTE_IT}",
    "end of stream": "close the quote",
    "expected ',' or": "close the bracket, and put items that hold , [ ] { or } in quotes",
}


def parse(text: str, start: Place, problems: list[Problem]) -> Node:
    """Parses YAML. Raises SuiteError."""
    if bad := _CONTROL.search(text) or _STAND_IN.search(text) or _ESCAPED_STAND_IN.search(text):
        place = Place(start.file, start.line + text.count("\n", 0, bad.start()))
        message, hint = "liftcheck reads no U+FDE1 to U+FDE5 in YAML", "remove it, or write JSON"
        if bad.re is _CONTROL:
            message = f"not valid YAML: it holds the control character U+{ord(bad[0]):04X}"
            hint = f'remove it, or write it as "\\u{ord(bad[0]):04x}" in double quotes'
        raise SuiteError([place.error("syntax", message, hint)])
    hidden = _TO_HIDE.sub(lambda sign: _STAND_INS[_HIDDEN.index(sign[0])], text)
    tree = _YamlTree(hidden, start)
    try:
        tree.build()
    except YAMLError as error:
        # JSON is YAML, and writes an emoji as two escapes, which the C parser does not join.
        if "Unicode character escape" in str(error) and _SURROGATE_PAIR.search(text):
            return parse(_SURROGATE_PAIR.sub(_joined, text), start, problems)
        raise SuiteError([pasted(_syntax_problem(error, text, start), text, start.line)]) from None
    problems += tree.problems
    return tree.root


def _joined(pair: re.Match[str]) -> str:
    return str(json.loads(f'"{pair[0].lower()}"'))


def _syntax_problem(error: Any, text: str, start: Place) -> Problem:
    cause = getattr(error, "problem", None) or str(error)
    mark = getattr(error, "problem_mark", None)
    # Something left open is noticed far below the line that needs mending.
    if any(sign in cause for sign in ("end of stream", "expected ',' or", "expected ':'")):
        mark = error.context_mark or mark
    line = min(mark.line if mark else 0, text.rstrip("\n").count("\n"))
    hint = next(
        (hint for sign, hint in _HINTS.items() if sign in cause),
        f"line up the indentation with the lines above, or {_QUOTE_IT}",
    )
    return Place(start.file, start.line + line).error("syntax", f"not valid YAML: {cause}", hint)


class _YamlTree(TreeBuilder):
    def __init__(self, text: str, start: Place) -> None:
        super().__init__(start)
        self._text = text
        self._first_line = start.line
        self._anchors: dict[str, Node] = {}
        # By a node's id. The node is kept, so that its id is never another's.
        self._weights: dict[int, tuple[tuple[int, int, int], Node]] = {}
        self._aliased_characters = 0

    def build(self) -> None:
        for event in YAML(typ="safe").parse(self._text):
            kind, line = type(event), self._first_line + event.start_mark.line
            if kind is MappingEndEvent or kind is SequenceEndEvent:
                self._merge(self.open.pop())
            elif kind is AliasEvent:
                self._alias(event.anchor, line)
            elif kind is ScalarEvent or kind is MappingStartEvent or kind is SequenceStartEvent:
                self._value(event, line)
            if self.key and isinstance(self.key.value, dict | list):
                message = "a list or a mapping stands where a key should be"
                hint = "put text that starts with [ or {, such as {{name}}, in quotes"
                raise self.refusal(line, "syntax", message, hint)

    def _value(self, event: Any, line: int) -> None:
        if not self.open and self.root.value is not None:
            if getattr(event, "value", None) == "":
                return
            message = "a second YAML document starts here"
            raise self.refusal(line, "syntax", message, "remove the --- line, and make one list")
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            message = f"{quoted(event.tag)} reads as a YAML tag"
            raise self.refusal(line, "syntax", message, "put text that starts with ! in quotes")
        if type(event) is ScalarEvent:
            node = self._scalar(event, line)
            self.add(node)
        else:
            node = self.start(line, mapping=type(event) is MappingStartEvent)
        if event.anchor:
            self._anchors[event.anchor] = node

    def _scalar(self, event: Any, line: int) -> Node:
        text, file = event.value, self.file
        if not text.isascii():
            text = _STAND_IN.sub(lambda stand_in: _HIDDEN[_STAND_INS.index(stand_in[0])], text)
        if event.style or event.tag == "tag:yaml.org,2002:str":
            return Node(text, file, line, text)
        if cut := _NUMBER_AS_COMMENT.match(self._text, event.end_mark.index):
            message = f"YAML takes {quoted(cut[1])} for the start of a comment, and drops it"
            hint = "put the value in quotes"
            self.problems.append(Place(file, line).warning("cut-by-comment", message, hint))
        if (value := _typed(text)) is None:
            return Node(None, file, line, null_word=text)
        return Node(value, file, line, text)

    def _alias(self, name: str, line: int) -> None:
        node = self._anchors.get(name)
        if node is None or any(node is parent for parent in self.open):
            message = f"the alias *{name} refers to no earlier value"
            hint = f"mark one above with &{name}, or put text that starts with * in quotes"
            raise self.refusal(line, "syntax", message, hint)
        values, depth, characters = self._weigh(node)
        self.grow(values - 1, depth, line)
        self._aliased_characters += characters
        if self._aliased_characters > limits.OUTPUTS_FILE_BYTES:
            limit = limits.OUTPUTS_FILE_BYTES // limits.MIB
            message = f"the aliases expand to more text than the limit of {limit} MiB"
            raise self.refusal(line, "too-large", message, "use fewer aliases")
        self.add(node)

    def _weigh(self, node: Node) -> tuple[int, int, int]:
        """Counts the values, depth and characters of `node` with its aliases written out."""
        if not (children := node.items or (node.mapping or {}).values()):
            return 1, 0, len(node.text or "")
        if id(node) not in self._weights:
            values, depths, characters = zip(*map(self._weigh, children), strict=True)
            of_keys = sum(map(len, node.key_lines or ()))
            weight = 1 + sum(values), 1 + max(depths), of_keys + sum(characters)
            self._weights[id(node)] = weight, node
        return self._weights[id(node)][0]

    def _merge(self, node: Node) -> None:
        """Applies `<<: *other`."""
        if not isinstance(node.value, dict) or "<<" not in node.value:
            return
        assert node.key_lines is not None
        merged = node.value.pop("<<")
        for other in merged.items or [merged]:
            if other.mapping is None:
                message = f"<< can only merge a mapping, not {other.describe()}"
                raise self.refusal(other.line, "syntax", message, "write <<: *name")
            for key, value in other.mapping.items():
                if node.value.setdefault(key, value) is value:
                    node.key_lines[key] = other.key_place(key).line


def _typed(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
