"""Reads the drafter's replies, and forgives what models get wrong in their form."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from liftcheck.formats.documents import parse_json, parse_yaml
from liftcheck.formats.nodes import Node
from liftcheck.model.content import Json
from liftcheck.text import code_fences

_SYNONYMS = {
    **dict.fromkeys(("query", "request", "question", "task"), "prompt"),
    **dict.fromkeys(("contains", "must_contain", "must_include", "must_have"), "must_keep"),
    **dict.fromkeys(("not_contains", "must_not_contain"), "must_not"),
    **dict.fromkeys(("assertions", "expectations", "criteria"), "judge"),
    **dict.fromkeys(("expected", "expected_output", "answer"), "reference"),
    "name": "id",
    "regex": "matches",
    "should_trigger": "triggers",
}
_PLAN_LINE = re.compile(r"^[#*_ ]*(purpose|read)[*_]*:[*_ ]*(.*)", re.IGNORECASE | re.MULTILINE)
_BULLET = re.compile(r"^[ \t]*(?:[-*+•]|\d+[.)])[ \t]+(.+)", re.MULTILINE)
# As JavaScript or Python would write it.
_BARE_PATTERN = re.compile(r'("matches": ?)(?:/(.+)/|r"(.+)")(?=,?$)', re.MULTILINE)
# The last two are left over from the shape that the prompt shows.
_EMPTY: tuple[object, ...] = (None, "", [], {}, "...", ["..."])
_MOST_ENTRIES = 300


def cases_in(reply: str) -> list[Json]:
    """Finds the cases in a reply. They may have any keys."""
    reply = _BARE_PATTERN.sub(lambda match: match[1] + json.dumps(match[2] or match[3]), reply)
    for document in _documents(reply):
        listed = _listed(document) or [document]
        if entries := [node for node in listed if _is_case(node)]:
            break
    else:
        entries = [node for node in _whole_objects(reply) if _is_case(node)]
    return [_case(node) for node in entries[:_MOST_ENTRIES]]


def plan_lines(reply: str) -> dict[str, str]:
    """Finds what a plan says after "purpose" and after "read"."""
    return {label.lower(): text for label, text in reversed(_PLAN_LINE.findall(reply))}


def quotes_in(reply: str) -> list[str]:
    """Finds the entries of a list of rules: in JSON, with bullets or numbers, or a line each."""
    if cases_in(reply):
        return []
    reply = _PLAN_LINE.sub("", reply)
    if not (quotes := _BULLET.findall(reply)):
        for document in _documents(reply):
            quotes = quotes or [
                max(_texts(entry), key=len, default="") for entry in _listed(document)
            ]
    return (quotes or [line for line in reply.splitlines() if line.strip()])[:_MOST_ENTRIES]


def triggers_in(reply: str) -> list[Json]:
    labelled = [
        {"prompt": max(_texts(item), key=len, default=""), "triggers": label}
        for document in (*_documents(reply), *_whole_objects(reply))
        for key, label in (("load", True), ("near_miss", False))
        if (requests := _fields(document).get(key))
        for item in (requests.items or ())[:_MOST_ENTRIES]
    ]
    return labelled or [case for case in cases_in(reply) if "triggers" in case]


def _documents(reply: str) -> Iterator[Node]:
    """Yields each way to read the reply as data. YAML also takes JSON that is a little off."""
    spans = (reply[reply.find(start) : reply.rfind(end) + 1] for start, end in ("[]", "{}"))
    for text in dict.fromkeys((reply, *(fence.code for fence in code_fences(reply)), *spans)):
        if document := parse_json(text, "reply", []) or parse_yaml(text, "reply", []):
            yield document


def _whole_objects(reply: str) -> Iterator[Node]:
    """Yields the whole objects of a reply that was cut off, or whose list is broken."""
    decoder, done = json.JSONDecoder(strict=False), 0
    for opening in islice(re.finditer(r'\{\s*"', reply), _MOST_ENTRIES):
        if opening.start() >= done:
            try:
                value, done = decoder.raw_decode(reply, opening.start())
            except (ValueError, RecursionError):
                continue
            yield from filter(None, [parse_json(json.dumps(value), "reply", [])])


def _listed(document: Node) -> list[Node]:
    """Gives the list itself, or the one that a wrapper such as {"cases": [...]} holds."""
    if _is_case(document):
        return []
    holders = (document, *(document.mapping or {}).values())
    return next((node.items for node in holders if node.items), [])


def _fields(node: Node) -> dict[str, Node]:
    named = ((re.sub(r"[\s-]", "_", key.lower()), v) for key, v in (node.mapping or {}).items())
    return {_SYNONYMS.get(key, key): value for key, value in named}


def _is_case(node: Node) -> bool:
    return not _fields(node).keys().isdisjoint(("prompt", "input"))


def _case(node: Node) -> Json:
    fields = _fields(node)
    if nested := fields.pop("checks", None):
        for part in nested.items or [nested]:
            fields = _fields(part) | fields
    values = {key: _plain(value) for key, value in fields.items()}
    values = {key: value for key, value in values.items() if value not in _EMPTY}
    if isinstance(files := values.get("files"), dict) and "content" not in files:
        values["files"] = [{"path": path, "content": text} for path, text in files.items()]
    elif isinstance(files, dict):
        values["files"] = [files]
    return values


def _plain(node: Node) -> Any:
    """Gives the node as plain data, in which a version such as 1.10 keeps its spelling."""
    if node.mapping is not None:
        return {key: _plain(value) for key, value in node.mapping.items()}
    if node.items is not None:
        return [_plain(item) for item in node.items]
    respelt = type(node.value) in (int, float) and str(node.value) != node.text
    return node.text if respelt else node.value


def _texts(node: Node) -> list[str]:
    return [text for child in (node, *(node.mapping or {}).values()) if (text := child.text)]
