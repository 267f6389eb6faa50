"""JSON into Nodes. The standard library judges the syntax; this adds the lines."""

import json
import math
import re

from liftcheck.diagnostics import Place, Problem, SuiteError
from liftcheck.formats.nodes import Node, Scalar, TreeBuilder, pasted

# The closing quote is optional, so that a string left open is scanned once.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|[^\s,:\[\]{}"]++', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")


def parse(text: str, file: str, first_line: int, problems: list[Problem]) -> Node:
    found: list[Problem] = []
    tree = TreeBuilder(file, found)
    try:
        # First, since the limits have to hold before the whole is built in memory.
        _build(text, tree, first_line)
    except (ValueError, IndexError):
        tree.root = None
    except SuiteError as error:
        if error.problems[0].code != "syntax":
            raise
        tree.root = None
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        problem = _syntax_problem(error, file, first_line)
        raise SuiteError([pasted(problem, text, first_line)]) from None
    assert tree.root is not None
    problems.extend(found)
    return tree.root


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
            string = json.loads(word)
            if "\\u" in word:
                # Half an emoji, as left by a program that cut a text short, cannot be stored.
                string = _SURROGATE.sub("\ufffd", string)
            tree.add(Node(string, tree.file, line, string))
        else:
            tree.add(Node(_bare(word), tree.file, line, None if word == "null" else word))


def _bare(word: str) -> Scalar:
    """A number that no other program could hold stays as it was typed."""
    if len(word) > 18 and word.lstrip("-").isdecimal():
        return word
    value: Scalar = json.loads(word)
    return word if isinstance(value, float) and not math.isfinite(value) else value


def _syntax_problem(error: json.JSONDecodeError, file: str, first_line: int) -> Problem:
    text, position = error.doc, error.pos
    comma = _TRAILING_COMMA.match(text, max(text.rfind(",", 0, position + 1), 0))
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    hint = f"mend the quote, comma or bracket at or before column {error.colno}"
    if "\0" in text:
        cause, hint = "it holds NUL bytes, as UTF-16 does", "save it with the encoding UTF-8"
    elif comma and comma.end() > position:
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
    line = first_line + text.count("\n", 0, min(position, len(text.rstrip())))
    return Place(file, line).error("syntax", f"not valid JSON: {cause}", hint)
