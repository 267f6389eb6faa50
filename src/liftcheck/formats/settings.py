"""Defaults for the flags, from liftcheck.toml or [tool.liftcheck]; and keys, from .env."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, shown
from liftcheck.formats.documents import read_text
from liftcheck.formats.nodes import Node, pasted, quoted
from liftcheck.formats.values import Fields, Log, Value, has_errors
from liftcheck.options import ALTERNATIVES, DECLARED, IN_MEMORY, BadValueError
from liftcheck.system.variables import DotEnv

SETTINGS_FILES = ("liftcheck.toml", "pyproject.toml")
_REFERENCE = re.compile(r"\$\{([^}:]*)")
_PRICES_TABLE = re.compile(r"\s*\[(tool\.)?(liftcheck\.)?prices\b")
_OUR_TABLE = re.compile(r"^[ \t]*\[?[ \t]*(tool\.)?\"?liftcheck\b", re.MULTILINE)
# The settings that are no flag, each with its reader.
_RULES: dict[str, Callable[[Value], Any]] = {
    "require_tag": lambda value: (value.flag() if value.is_flag() else value.words()) or (),
    "require_source": Value.flag,
    "require_control": Value.flag,
    "waive": Value.words,
}
_SYNONYMS = {
    **{name.replace("_", "-"): name for name in (*DECLARED, *_RULES) if "_" in name},
    **{f"{name}s": name for name in ("agent", "model", "judge", "tag", "require_tag")},
}


class Settings(Struct, frozen=True):
    # By the names of `Options`. Paths start from the settings file's folder.
    options: dict[str, Any] = {}
    require_tag: tuple[str, ...] | bool = ()
    warnings: tuple[Problem, ...] = ()
    require_source: bool = False
    require_control: bool = False
    # The codes of the warnings that are not given.
    waive: tuple[str, ...] = ()

    def unwaived(self, problems: Iterable[Problem]) -> list[Problem]:
        return [p for p in problems if p.severity == "error" or p.code not in self.waive]


def read_settings(start: Path, top: Path) -> Settings:
    """Reads the nearest settings, from `start` up to `top`, over the user's own."""
    settings = _nearest(start, top)
    if "sandbox" in settings.options or "no_sandbox" in settings.options:
        return settings
    return replace(settings, options=_personal() | settings.options)


def _personal_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(folder, "liftcheck", "liftcheck.toml")


def _personal() -> dict[str, Any]:
    """Reads the user's own file, which holds the one setting that no repository may make."""
    file = _personal_file()
    if not os.access(file, os.R_OK) or (table := _table(file)) is None:
        return {}
    fields = _fields(table, ("no_sandbox",))
    options = {name: _option(name, value) for name, value in fields.items()}
    if fields.log:
        raise SuiteError(fields.log)
    return options


def _nearest(start: Path, top: Path) -> Settings:
    start, top = start.resolve(), top.resolve()
    for folder in (start, *start.parents):
        for file in (folder / name for name in SETTINGS_FILES):
            if file.is_file() and (table := _table(file)) is not None:
                return _settings(table, folder)
        if folder == top or not folder.is_relative_to(top):
            break
    return Settings()


def read_env(top: Path) -> DotEnv:
    file = top.absolute() / ".env"
    # A folder of that name is a virtual environment.
    if not file.is_file():
        return DotEnv()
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
    decoded = {
        os.fsdecode(name.encode()): os.fsdecode(value.encode(errors="surrogateescape"))
        for name, value in values.items()
        if value is not None
    }
    return DotEnv(decoded, frozenset(_REFERENCE.findall(text)))


def _text(file: Path) -> str:
    problems: list[Problem] = []
    if (text := read_text(file, problems, limits.MIB)) is None:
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
    """Gives each key of the table its line in the text, since tomllib keeps none."""
    first = text.count("\n", 0, start) + 1
    if not isinstance(table, dict):
        return _node(table, file, first, 0)
    if isinstance(table.get("prices"), dict):
        # The one setting that is a table. Its reader gets it whole.
        table = {**table, "prices": json.dumps(table["prices"], default=str)}
    lines: dict[str, int] = {}
    for number, line in enumerate(text[start:].split("\n"), first):
        lines.setdefault(line.partition("=")[0].strip("[]\"' \t"), number)
        if _PRICES_TABLE.match(line):
            lines.setdefault("prices", number)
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


def _fields(table: Node, known: tuple[str, ...]) -> Fields:
    document = Value(table, "liftcheck", Log())
    spellings = {typed: name for typed, name in _SYNONYMS.items() if name in known}
    return document.read(Value.fields, known, {}, spellings) or Fields(document, {})


def _settings(table: Node, folder: Path) -> Settings:
    fields = _fields(table, (*DECLARED, *_RULES))
    rules: dict[str, Any] = {k: fields.pop(k).read(_RULES[k]) for k in _RULES if k in fields}
    values = {name: _option(name, value) for name, value in fields.items()}
    if values.get("no_sandbox"):
        hint = f"add --no-sandbox, or move the line to {_personal_file()}"
        fields["no_sandbox"].error("bad-value", "a repository cannot switch the sandbox off", hint)
    for one, other in ALTERNATIVES:
        if one in fields and other in fields and (one, other) != ("against", "baseline"):
            message = f"both {quoted(one)} and {quoted(fields[other].key)} are set"
            fields[other].error("bad-value", message, "keep one of them")
    if has_errors(fields.log):
        raise SuiteError(fields.log)
    for name, value in values.items():
        if DECLARED[name].is_path and isinstance(value, str) and value != IN_MEMORY:
            values[name] = str(folder / os.path.expanduser(value.strip()))  # noqa: PTH111
    if values.get("baseline") and os.access(folder / values["baseline"], os.F_OK):
        values["baseline"] = str(folder / values["baseline"])
    options = {name: value for name, value in values.items() if value is not None}
    return Settings(options, warnings=tuple(fields.log), **rules)


def _option(name: str, value: Value) -> Any:
    items, text = value.node.items, value.node.text
    if DECLARED[name].repeats and (items == [] or text == ""):
        return None
    try:
        typed = (text or "") if items is None else [item.text or "" for item in items]
        return DECLARED[name].read(typed)
    except BadValueError as hint:
        message = f"{quoted(value.key)} cannot be {value.node.describe()}"
        value.error("bad-value", message, str(hint))
        return None
