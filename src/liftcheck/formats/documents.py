"""Reads YAML, JSON, JSON lines and Markdown frontmatter, within the limits.

Each function adds what is wrong to `problems`, and returns None where nothing could be read.
"""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, not_utf8, shown
from liftcheck.formats import json_text
from liftcheck.formats.nodes import Node
from liftcheck.text import decode_strict, find_frontmatter, opens_frontmatter


class Markdown(Struct, frozen=True):
    """A page: its frontmatter as a mapping, or None, and its body, which is not stripped."""

    front: Node | None
    body: str
    # The first line of the body that is not blank.
    body_place: Place

    @property
    def words(self) -> Node:
        """The stripped body as a value, which is null if the body is blank."""
        text = self.body.strip() or None
        return Node(text, self.body_place.file, self.body_place.line, text)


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
        problems.append(unreadable(path, error))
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


def unreadable(path: Path, error: OSError) -> Problem:
    message, hint = f"cannot be read: {error.strerror}", "check its path and permissions"
    return Place(shown(path)).error("unreadable", message, hint)


def read_data(
    path: Path, problems: list[Problem], limit: int = limits.SUITE_FILE_BYTES
) -> Node | None:
    text = read_text(path, problems, limit)
    return None if text is None else parse_data(text, path, problems)


def parse_data(text: str, path: Path, problems: list[Problem]) -> Node | None:
    """Parses JSON or JSON lines by the file's name, else YAML. Empty text is a Node of None."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return _parsed(json_text.parse_lines, text, Place(shown(path)), problems)
    return (parse_json if suffix == ".json" else parse_yaml)(text, shown(path), problems)


def parse_json(text: str, file: str, problems: list[Problem], first_line: int = 1) -> Node | None:
    return _parsed(json_text.parse, text, Place(file, first_line), problems)


def parse_yaml(text: str, file: str, problems: list[Problem], first_line: int = 1) -> Node | None:
    # Importing ruamel takes 30 ms, which a suite in JSON need not pay.
    from liftcheck.formats import yaml_text

    return _parsed(yaml_text.parse, text, Place(file, first_line), problems)


def _parsed(
    parse: Callable[..., Node], text: str, start: Place, problems: list[Problem]
) -> Node | None:
    try:
        return parse(text, start, problems)
    except SuiteError as error:
        problems += error.problems
        return None


def read_markdown(path: Path, problems: list[Problem]) -> Markdown | None:
    text = read_text(path, problems)
    return None if text is None else parse_markdown(text, shown(path), problems)


def parse_markdown(text: str, file: str, problems: list[Problem]) -> Markdown | None:
    start = _first_words(text, 0, file)
    if not opens_frontmatter(text):
        return Markdown(None, text, start)
    if (block := find_frontmatter(text)) is None:
        message, hint = "the frontmatter is never closed", "end it with a line of ---"
        problems.append(start.error("syntax", message, hint))
        return None
    yaml_problems: list[Problem] = []
    front = parse_yaml(block.yaml, file, yaml_problems, start.line + 1)
    for problem in yaml_problems:
        opening = "the frontmatter does not parse: " if problem.code == "syntax" else ""
        problems.append(structs.replace(problem, message=opening + problem.message))
    if front is None:
        return None
    if front.value is None:
        front = Node({}, file, start.line)
    if front.mapping is None:
        message = f"the frontmatter holds {front.describe()}, not keys"
        problems.append(front.place.error("syntax", message, "write lines of `key: value`"))
        return None
    return Markdown(front, text[block.body_start :], _first_words(text, block.body_start, file))


def _first_words(text: str, start: int, file: str) -> Place:
    words = text[start:].lstrip()
    position = len(text) - len(words) if words else max(start - 1, 0)
    return Place(file, 1 + text.count("\n", 0, position))
