"""Defaults for the flags, from liftcheck.toml or [tool.liftcheck]; and keys, from .env."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, shown
from liftcheck.formats.documents import Node, quoted, read_text
from liftcheck.formats.nodes import pasted
from liftcheck.formats.values import Log, Value
from liftcheck.model import gates

_PATHS = ("store", "out", "subject")
_OUR_TABLE = re.compile(r"^[ \t]*\[?[ \t]*(tool\.)?\"?liftcheck\b", re.MULTILINE)


class Settings(Struct, frozen=True):
    """None means unset. `store`, `out` and `subject` start from the settings file's folder."""

    agent: str | None = None
    cmd: str | None = None
    point_to_skill: bool | None = None
    model: tuple[str, ...] | None = None
    base_url: str | None = None
    against: str | None = None
    baseline: str | None = None
    subject: str | None = None
    case: tuple[str, ...] | None = None
    tag: tuple[str, ...] | None = None
    runs: int | Literal["auto"] | None = None
    quick: bool | None = None
    confirm: bool | None = None
    margin: float | None = None
    seed: int | None = None
    judge: str | None = None
    judge_cmd: str | None = None
    judge_base_url: str | None = None
    allow_tools: tuple[str, ...] | None = None
    jobs: int | None = None
    timeout: float | None = None
    max_cost: float | None = None
    max_trials: int | None = None
    out: str | None = None
    store: str | None = None
    fresh: bool | None = None
    fail_on: tuple[str, ...] | None = None
    sandbox: bool | None = None
    no_network: bool | None = None
    cluster: str | None = None
    require_tag: tuple[str, ...] | bool | None = None
    warnings: tuple[Problem, ...] = ()


def _fail_on(value: Value) -> tuple[str, ...]:
    typed = (word.replace("_", "-") for word in value.words())
    nodes = (Node(word, value.place.file, value.place.line, word) for word in typed)
    return tuple(Value(node, value.key, value.log).choice(gates.CHOICES) for node in nodes)


def _runs(value: Value) -> int | str:
    return "auto" if (value.node.text or "").strip().lower() == "auto" else value.count(1)


_READERS: dict[str, Callable[[Value], Any]] = {
    **dict.fromkeys(("agent", "base_url", "against", "baseline", "judge", "cluster"), Value.word),
    **dict.fromkeys((*_PATHS, "judge_base_url"), Value.word),
    **dict.fromkeys(("cmd", "judge_cmd"), Value.filled),
    **dict.fromkeys(("model", "case", "tag", "allow_tools"), Value.words),
    **dict.fromkeys(("point_to_skill", "quick", "confirm", "fresh"), Value.flag),
    **dict.fromkeys(("sandbox", "no_network"), Value.flag),
    **dict.fromkeys(("jobs", "max_trials"), lambda value: value.count(1)),
    "runs": _runs,
    "margin": lambda value: value.number("a share from 0 to 1", lambda n: 0 <= n < 1, percent=True),
    "seed": Value.count,
    "timeout": Value.seconds,
    "max_cost": lambda value: value.number("US dollars, like 2.50", lambda number: number >= 0),
    "fail_on": _fail_on,
    "require_tag": lambda value: value.flag() if value.is_flag() else value.words(),
}
_SYNONYMS = {
    **{name.replace("_", "-"): name for name in _READERS if "_" in name},
    **{f"{name}s": name for name in ("model", "tag", "require_tag")},
}


def read_settings(start: Path, top: Path) -> Settings:
    """The nearest settings, from `start` up to `top`."""
    start, top = start.resolve(), top.resolve()
    for folder in (start, *start.parents):
        for file in (folder / "liftcheck.toml", folder / "pyproject.toml"):
            if file.is_file() and (table := _table(file)) is not None:
                return _settings(table, folder)
        if folder == top or not folder.is_relative_to(top):
            break
    return Settings()


def read_env(top: Path) -> dict[str, str]:
    file = top.absolute() / ".env"
    # A folder of that name is a virtual environment.
    if not file.is_file():
        return {}
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = _text(file)
    for binding in parse_stream(io.StringIO(text)):
        name, typed = binding.key or "", binding.original.string
        if binding.error or "\0" in typed or "=" in name:
            blank_lines = typed[: len(typed) - len(typed.lstrip())].count("\n")
            place = Place(shown(file), binding.original.line + blank_lines)
            # The line may hold a key, so it is not quoted.
            message, hint = "this line cannot be read", "write NAME=value, and close any quote"
            raise SuiteError([place.error("syntax", message, hint)])
    values = dotenv_values(stream=io.StringIO(text))
    # As os.environ would hold these bytes, whatever the locale.
    return {
        os.fsdecode(name.encode()): os.fsdecode(value.encode(errors="surrogateescape"))
        for name, value in values.items()
        if value is not None
    }


def _text(file: Path) -> str:
    problems: list[Problem] = []
    text = read_text(file, problems, limits.MIB)
    if text is None:
        raise SuiteError(problems)
    return text


def _table(file: Path) -> Node | None:
    ours = file.name == "liftcheck.toml"
    text = _text(file) if ours else read_text(file, [], limits.MIB) or ""
    start = _OUR_TABLE.search(text)
    if not ours and start is None:
        return None
    import tomllib

    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        line = re.search(r"at line (\d+)", cause)
        place = Place(shown(file), int(line[1]) if line else text.count("\n") + 1)
        hint = 'write name = "text", with straight quotes, and each name once'
        problem = place.error("syntax", f"not valid TOML: {cause}", hint)
        raise SuiteError([pasted(problem, text)]) from None
    tool = data.get("tool")
    table = tool.get("liftcheck") if isinstance(tool, dict) else None
    if ours and table is None:
        table = data["liftcheck"] if set(data) == {"liftcheck"} else data
    if table is None:
        return None
    return _with_lines(table, text, 0 if ours or start is None else start.start(), shown(file))


def _with_lines(table: Any, text: str, start: int, file: str) -> Node:
    """tomllib keeps no lines, so each key is looked up in the text."""
    first = text.count("\n", 0, start) + 1
    if not isinstance(table, dict):
        return _node(table, file, first, 0)
    lines: dict[str, int] = {}
    for number, line in enumerate(text[start:].split("\n"), first):
        lines.setdefault(line.partition("=")[0].strip("[]\"' \t"), number)
    nodes = {key: _node(value, file, lines.get(key, first), 0) for key, value in table.items()}
    return Node(nodes, file, first, None, {key: node.line for key, node in nodes.items()})


def _node(value: Any, file: str, line: int, depth: int) -> Node:
    if isinstance(value, dict):
        return Node({}, file, line)
    if isinstance(value, list):
        items = [] if depth else [_node(item, file, line, 1) for item in value]
        return Node(items, file, line)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return Node(text, file, line, text)


def _settings(table: Node, folder: Path) -> Settings:
    log = Log()
    document = Value(table, "liftcheck", log)
    fields = document.attempt(lambda value: value.fields(_READERS, _SYNONYMS)) or {}
    values: dict[str, Any] = {name: value.attempt(_READERS[name]) for name, value in fields.items()}
    for one, other in (("agent", "cmd"), ("judge", "judge_cmd")):
        if one in fields and other in fields and values[one] != "cmd":
            message = f"both {quoted(one)} and {quoted(fields[other].key)} are set"
            fields[other].error("bad-value", message, "keep one of them")
    if log.errors:
        raise SuiteError(log.problems)
    for name in _PATHS:
        if values.get(name) not in (None, ":memory:"):
            values[name] = str(folder / os.path.expanduser(str(values[name])))  # noqa: PTH111
    if values.get("baseline") and os.access(folder / values["baseline"], os.F_OK):
        values["baseline"] = str(folder / values["baseline"])
    return Settings(**values, warnings=tuple(log.problems))
