"""Writes the reference of flags from the commands, and that of keys from the suite's schema."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from liftcheck.cli import app
from liftcheck.cli.flags import by_heading
from liftcheck.options import DECLARED

TOP = Path(__file__).parents[1]
SCHEMA = json.loads((TOP / "schemas/suite.schema.json").read_text(encoding="utf-8"))
Schema = dict[str, Any]

NOTE = "<!-- Written by `make docs`. -->"
COMMANDS = """\
# Commands and flags

`liftcheck COMMAND --help` adds examples, and shows which of the [shared flags](#shared-flags) the
command takes. PATH defaults to the current folder."""
SHARED = """\
## Shared flags

Each is also a [setting](running.md#settings) and a keyword in Python, so `--max-cost 2` is
`max-cost = 2` and `max_cost=2`. The exceptions are {}."""
KEYS = """\
# The keys of a suite

[Writing a suite](suites.md) and [Checks](checks.md) show these keys at work. Where keys in braces
follow, the value or each of its entries may be a mapping of those."""
CHECKS = """\
## Checks

These are keys of a case too, and each passes when what it says is true. Any of them can look at
[one `turn`](suites.md#checks-on-one-turn). `in` says where to look: in the `reply` (the default),
the `trace` of the agent's events, or the names of its `files`. `file` names one file in the trial's
folder instead. `times` sets both `min` and `max`, and `weight` counts under `scoring: share`."""
# These take any shape of message, or hold the keys of a case.
EXPLAINED_ELSEWHERE = ("history", "defaults", "cases")


def pages() -> dict[Path, str]:
    parts = {"commands.md": _commands(), "keys.md": _keys()}
    return {
        TOP / "docs/reference" / name: "\n\n".join(filter(None, (NOTE, *blocks))) + "\n"
        for name, blocks in parts.items()
    }


def _commands() -> Iterator[str]:
    yield COMMANDS
    for name, command in app.commands.items():
        usage = command.collect_usage_pieces(click.Context(command))[1:]
        about = inspect.cleandoc(command.help or "").partition("\b")[0]
        yield f"## `{name}`"
        yield _wrapped(f"`{' '.join(['liftcheck', name, *usage])}`: {_marked(about)}")
        yield _flags(each for each in command.params if type(each) is click.Option)
    groups = by_heading(each for command in app.commands.values() for each in command.params)
    shared = [each for group in groups.values() for each in group]
    *others, last = (f"`{each.opts[0]}`" for each in shared if each.name not in DECLARED)
    yield SHARED.format(f"{', '.join(others)} and {last}")
    for heading, group in groups.items():
        yield f"### {heading}"
        yield _flags(group)


def _flags(options: Iterable[click.Option]) -> str:
    context = click.Context(app)
    return "\n".join(
        _item(f"{each.opts[0]} {'' if each.is_flag else each.make_metavar(context)}", _marked(text))
        for each in options
        if (text := each.help)
    )


def _marked(text: str) -> str:
    """Puts the flags in a help text between backticks."""
    return re.sub(r"`[^`]*`|(--[a-z][a-z-]*)", lambda m: f"`{m[1]}`" if m[1] else m[0], text)


def _keys() -> Iterator[str]:
    of_case, of_suite = (SCHEMA["$defs"][name]["properties"] for name in ("keys", "suite"))
    checks = [key for key, schema in of_case.items() if "on_turns" in json.dumps(schema)]
    yield KEYS
    yield "## Keys of a case"
    yield "\n".join(_key(key, of_case[key]) for key in of_case if key not in checks)
    yield CHECKS
    yield "\n".join(_key(key, of_case[key]) for key in checks)
    yield "## Keys of a suite"
    yield "\n".join(_key(key, of_suite[key]) for key in of_suite if key != "$schema")


def _key(key: str, schema: Schema) -> str:
    text = schema["description"]
    if words := [word for form in _forms(schema) for word in form.get("enum", ())]:
        text += f" One of {', '.join(f'`{word}`' for word in words)}."
    if key not in EXPLAINED_ELSEWHERE and (inner := inner_keys(schema)):
        text += f" `{{{', '.join(inner)}}}`"
    return _item(key, text)


def inner_keys(schema: Schema) -> list[str]:
    """The keys of the mappings that a value may hold, less those that wrap any value."""
    keys = (key for form in _forms(schema) for key in form.get("properties", ()))
    return [key for key in dict.fromkeys(keys) if key not in ("turn", "value", "questions")]


def _forms(schema: Schema) -> Iterator[Schema]:
    """Yields each form that a value, or an entry of it, may take."""
    yield schema
    if "$ref" in schema:
        target = SCHEMA
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        yield from _forms(target)
    for form in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from _forms(form)


def _item(name: str, text: str) -> str:
    return _wrapped(f"- `{name.strip()}`: {text}", indent="  ")


def _wrapped(text: str, indent: str = "") -> str:
    words = " ".join(text.split())
    return textwrap.fill(words, 110, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
