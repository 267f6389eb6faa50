"""JSON and JSON lines into Nodes. The standard library judges the syntax; this adds the lines."""

import json
import math
import re
from contextlib import suppress

from msgspec import structs

from liftcheck.diagnostics import Place, Problem, SuiteError
from liftcheck.formats.nodes import Node, Scalar, TreeBuilder, pasted

# The closing quote is optional, so that a string left open is scanned once.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|[^\s,:\[\]{}"]++', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")


def parse(text: str, start: Place, problems: list[Problem]) -> Node:
    """Parses JSON. Raises SuiteError."""
    tree = TreeBuilder(start)
    if not text.strip():
        return tree.root
    # First, since the limits have to hold before the whole is built in memory.
    with suppress(ValueError, IndexError):
        _build(text, tree, start.line)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise SuiteError([pasted(_syntax_problem(error, start), text, start.line)]) from None
    problems += tree.problems
    return tree.root


def parse_lines(text: str, start: Place, problems: list[Problem]) -> Node:
    """Parses one value a line into a list. Raises SuiteError."""
    lines = ((n, line) for n, line in enumerate(text.split("\n"), start.line) if line.strip())
    try:
        items = [parse(line, Place(start.file, number), problems) for number, line in lines]
    except SuiteError as error:
        hint = f"{error.problems[0].hint}; write each value whole, on one line"
        raise SuiteError([structs.replace(error.problems[0], hint=hint)]) from None
    return Node(items or None, start.file, start.line)


def _build(text: str, tree: TreeBuilder, line: int) -> None:
    position = 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position, word = token.start(), token[0]
        if word in "[{":
            tree.start(line, mapping=word == "{")
        elif word in "]}":
            tree.open.pop()
        elif word[0] == '"':
            string = json.loads(word) if "\\" in word else word[1:-1]
            if "\\u" in word:
                # Half an emoji, as left by a program that cut a text short, cannot be stored.
                string = _SURROGATE.sub("\ufffd", string)
            tree.add(Node(string, tree.file, line, string))
        else:
            tree.add(Node(_scalar(word), tree.file, line, None if word == "null" else word))


def _scalar(word: str) -> Scalar:
    """Reads a bare word. A number that no other program could hold stays as it was typed."""
    if len(word) > 18 and word.lstrip("-").isdecimal():
        return word
    value: Scalar = json.loads(word)
    return word if isinstance(value, float) and not math.isfinite(value) else value


def _syntax_problem(error: json.JSONDecodeError, start: Place) -> Problem:
    text, position = error.doc, error.pos
    comma = _TRAILING_COMMA.match(text, max(text.rfind(",", 0, position + 1), 0))
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    hint = f"fix the quote, comma or bracket at or before column {error.colno}"
    if comma and comma.end() > position:
        cause, hint, position = "a comma follows the last item", "remove it", comma.start()
    elif text.startswith(("//", "/*", "#"), position):
        cause, hint = "JSON has no comments", "remove this one"
    elif text.startswith(("'", "“", "”", "‘"), position):
        cause, hint = f"{text[position]} is not a JSON quote", 'use straight double quotes (")'
    elif "control character" in cause:
        hint = r"close the quote, or write a line break in a string as \n and a tab as \t"
    elif "escape" in cause:
        hint = r"write a backslash as \\"
    elif cause == "Extra data":
        cause, hint = "more follows the first value", "put them all in one list or mapping"
    line = start.line + text.count("\n", 0, min(position, len(text.rstrip())))
    return Place(start.file, line).error("syntax", f"not valid JSON: {cause}", hint)
