"""Recognises the suites of tools whose formats liftcheck does not read."""

import re
from pathlib import Path

from liftcheck.formats import locate
from liftcheck.formats.documents import parse_data, read_text
from liftcheck.formats.nodes import Node

# Spares the parsing of files that can be none of these.
_TOP_KEY = re.compile(
    r"\n(?:(?:stimuli|providers|tasks|should_trigger_prompts):|inputs?:\s*(?:\{|\n\s+\w+:))"
)


def tool_of(file: Path) -> str | None:
    """Names the tool whose suite this file is, or is a part of."""
    suffix = file.suffix.lower()
    if file.name.startswith("promptfooconfig."):
        return "promptfoo"
    if file.name == "criteria.json":
        return "Tessl" if locate.exists(file.parent, "task.md") else None
    if suffix not in (".yaml", ".yml", ".csv"):
        return None
    text = read_text(file, []) or ""
    if suffix == ".csv":
        return "promptfoo" if "__expected" in text.partition("\n")[0] else None
    may_be_one = "v1alpha" in text or "vars:" in text or _TOP_KEY.search(f"\n{text}")
    document = parse_data(text, file, []) if may_be_one else None
    return _by_keys(document) if document else None


def _by_keys(document: Node) -> str | None:
    keys = set(document.mapping or ())
    tests = (document.get("tests") or document).items or ()
    if {"providers", "prompts"} <= keys or any(t.get("vars") and t.get("assert") for t in tests):
        return "promptfoo"
    if "stimuli" in keys:
        return "Vally"
    tasks, version = document.get("tasks"), document.get("schema_version")
    lists_files = tasks and tasks.items and all(task.text for task in tasks.items)
    if (
        (tasks and "skill" in keys and (lists_files or keys & {"config", "executor", "metrics"}))
        or "should_trigger_prompts" in keys
        or ("id" in keys and _holds_prompt(document.get("inputs")))
    ):
        return "waza"
    if "cases" in keys and version and (version.text or "").startswith("v1alpha"):
        return "skill-up"
    return "skill-up" if "prompt" not in keys and _holds_prompt(document.get("input")) else None


def _holds_prompt(node: Node | None) -> bool:
    return node is not None and any(map(node.get, ("prompt", "prompt_file", "turns")))
