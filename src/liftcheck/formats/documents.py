"""Reads YAML, JSON, JSON lines and Markdown frontmatter, within the limits.

Each function adds what is wrong to `problems`, and returns None where nothing could be read.
"""

import json
import math
import os
import re
import stat
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, not_utf8, shown
from liftcheck.formats.nodes import Node, Scalar, TreeBuilder, pasted
from liftcheck.text import decode_strict, find_frontmatter, opens_frontmatter

# The closing quote is optional, so that a string left open is scanned once.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|[^\s,:\[\]{}"]++', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")


class Markdown(Struct, frozen=True):
    """A page: its frontmatter as a mapping, or None, and its body, which is not stripped."""

    front: Node | None
    body: str
    # The first line of the body that is not blank.
    body_place: Place


def read_text(
    path: Path, problems: list[Problem], limit: int = limits.SUITE_FILE_BYTES
) -> str | None:
    """Reads the file's text, with every line ending in a line feed."""
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(0, "it is not a regular file")
        with path.open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, limit) + 1)
    except OSError as error:
        message, hint = f"cannot be read: {error.strerror}", "check its path and permissions"
        problems.append(Place(shown(path)).error("unreadable", message, hint))
        return None
    if len(content) > limit:
        message = f"the file is larger than the limit of {limit // limits.MIB} MiB"
        problems.append(Place(shown(path)).error("too-large", message, "split it"))
        return None
    try:
        return decode_strict(content).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        problem = not_utf8(shown(path), error)
        if path.suffix.lower() == ".csv":
            problem = structs.replace(problem, hint='save it as "CSV UTF-8"')
        problems.append(problem)
        return None


def read_data(
    path: Path, problems: list[Problem], limit: int = limits.SUITE_FILE_BYTES
) -> Node | None:
    text = read_text(path, problems, limit)
    return None if text is None else parse_data(text, path, problems)


def parse_data(text: str, path: Path, problems: list[Problem]) -> Node | None:
    """Parses JSON or JSON lines by the file's name, else YAML. Empty text is a Node of None."""
    by_suffix = {".json": parse_json, ".jsonl": parse_json_lines, ".ndjson": parse_json_lines}
    return by_suffix.get(path.suffix.lower(), parse_yaml)(text, shown(path), problems)


def parse_json_lines(
    text: str, file: str, problems: list[Problem], first_line: int = 1
) -> Node | None:
    """Parses one value a line into a list."""
    items = []
    for number, line in enumerate(text.split("\n"), first_line):
        if line.strip():
            line_problems: list[Problem] = []
            if (item := parse_json(line, file, line_problems, number)) is None:
                hint = "write each value whole, on one line"
                problems += (
                    structs.replace(problem, hint=f"{problem.hint}; {hint}")
                    for problem in line_problems
                )
                return None
            problems += line_problems
            items.append(item)
    return Node(items or None, file, first_line)


def read_markdown(path: Path, problems: list[Problem]) -> Markdown | None:
    text = read_text(path, problems)
    return None if text is None else parse_markdown(text, shown(path), problems)


def parse_json(text: str, file: str, problems: list[Problem], first_line: int = 1) -> Node | None:
    if not text.strip():
        return Node(None, file, first_line)
    try:
        return _parse_json(text, file, first_line, problems)
    except SuiteError as error:
        problems.extend(error.problems)
        return None


def parse_yaml(text: str, file: str, problems: list[Problem], first_line: int = 1) -> Node | None:
    # Importing ruamel takes 30 ms, which a suite in JSON need not pay.
    from liftcheck.formats import yaml_text

    try:
        return yaml_text.parse(text, file, first_line, problems)
    except SuiteError as error:
        problems.extend(error.problems)
        return None


def parse_markdown(text: str, file: str, problems: list[Problem]) -> Markdown | None:
    if not opens_frontmatter(text):
        return Markdown(None, text, _first_words(text, 0, file))
    line = _first_words(text, 0, file).line
    if (block := find_frontmatter(text)) is None:
        message, hint = "the frontmatter is never closed", "end it with a line of ---"
        problems.append(Place(file, line).error("syntax", message, hint))
        return None
    yaml_problems: list[Problem] = []
    front = parse_yaml(block.yaml, file, yaml_problems, line + 1)
    for problem in yaml_problems:
        if problem.code == "syntax":
            message = f"the frontmatter does not parse: {problem.message}"
            problem = Place(file, problem.line).error("syntax", message, problem.hint)
        problems.append(problem)
    if front is None:
        return None
    if front.value is None:
        front = Node({}, file, line, None, {})
    if front.mapping is None:
        message = f"the frontmatter holds {front.describe()}, not keys"
        problems.append(front.place.error("syntax", message, "write lines of `key: value`"))
        return None
    return Markdown(front, text[block.body_start :], _first_words(text, block.body_start, file))


def _first_words(text: str, start: int, file: str) -> Place:
    words = text[start:].lstrip()
    position = len(text) - len(words) if words else max(start - 1, 0)
    return Place(file, 1 + text.count("\n", 0, position))


def _parse_json(text: str, file: str, first_line: int, problems: list[Problem]) -> Node:
    """Parses JSON into Nodes. The standard library judges the syntax; this adds the lines."""
    tree_problems: list[Problem] = []
    tree = TreeBuilder(file, tree_problems)
    try:
        # First, since the limits have to hold before the whole is built in memory.
        _build_json(text, tree, first_line)
    except (ValueError, IndexError):
        tree.root = None
    except SuiteError as error:
        if error.problems[0].code != "syntax":
            raise
        tree.root = None
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        problem = _json_problem(error, file, first_line)
        raise SuiteError([pasted(problem, text, first_line)]) from None
    assert tree.root is not None
    problems.extend(tree_problems)
    return tree.root


def _build_json(text: str, tree: TreeBuilder, line: int) -> None:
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
            tree.add(Node(_json_scalar(word), tree.file, line, None if word == "null" else word))


def _json_scalar(word: str) -> Scalar:
    """Reads a bare word. A number that no other program could hold stays as it was typed."""
    if len(word) > 18 and word.lstrip("-").isdecimal():
        return word
    value: Scalar = json.loads(word)
    return word if isinstance(value, float) and not math.isfinite(value) else value


def _json_problem(error: json.JSONDecodeError, file: str, first_line: int) -> Problem:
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
    line = first_line + text.count("\n", 0, min(position, len(text.rstrip())))
    return Place(file, line).error("syntax", f"not valid JSON: {cause}", hint)
