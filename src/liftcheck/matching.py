"""Whether a tool call is the one that a check or a mock describes, and if not, how it differs."""

import json
import re
import unicodedata
from collections.abc import Iterator
from operator import ge, gt, le, lt
from typing import Any

from liftcheck.diagnostics import closest
from liftcheck.model.content import Json
from liftcheck.system import patterns

_SPELLINGS = {
    "equal": ("equal", "equals", "eq", "exact", "exactly"),
    "subset": ("subset", "contains", "includes"),
    "regex": ("regex", "regexp", "matches", "match", "pattern"),
    "absent": ("absent", "missing"),
    "present": ("present", "exists"),
    "min": ("min", "minimum", "gte"),
    "max": ("max", "maximum", "lte"),
    "gt": ("gt",),
    "lt": ("lt",),
}
BOUNDS = {
    "min": (ge, "at least"),
    "max": (le, "at most"),
    "gt": (gt, "more than"),
    "lt": (lt, "less than"),
}
_OPERATORS = {word: name for name, words in _SPELLINGS.items() for word in words}
_ABSENT: Any = object()
_SHOWN_CHARACTERS = 120


def same_tool(wanted: str, called: str) -> bool:
    """Tells whether two names mean one tool. Either may lack its `mcp__server__` prefix."""
    wanted_server, wanted_tool = _split(wanted)
    called_server, called_tool = _split(called)
    if wanted_tool != called_tool:
        return False
    if not wanted_server or not called_server or wanted_server == called_server:
        return True
    return called_server.startswith("plugin_") and called_server.endswith(f"_{wanted_server}")


def differences(wanted: Json, arguments: Json) -> list[str]:
    """Lists how the arguments differ from those wanted. Raises patterns.PatternError."""
    return list(_differences(wanted, arguments, ""))


def problems(wanted: Json) -> list[str]:
    """Lists what is wrong with the matchers themselves, whatever the call."""
    return [text for name, value in wanted.items() for text in _problems(value, str(name))]


def compact(value: Any) -> str:
    """Writes JSON as JavaScript does, which is what patterns over arguments expect."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def steps(path: str) -> list[str]:
    """Splits a path such as `items[0].id` or `items.0.id`."""
    return re.sub(r"\[(\d+|\*)]", r".\1", path).split(".")


def value_at(value: Any, path: str, default: Any) -> Any:
    """Gives the field of this name, or else the one that the name leads to as a path."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in steps(path):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step, default) if isinstance(value, dict) else default
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _split(name: str) -> tuple[str, str]:
    server, separator, tool = name.removeprefix("mcp__").partition("__")
    return (server, tool) if separator and name.startswith("mcp__") else ("", name)


def operator_named(key: object) -> str | None:
    return _OPERATORS.get(str(key).removeprefix("$").lower())


def are_operators(wanted: Json, actual: Any, path: str) -> bool:
    """Tells whether these keys are matchers, and not fields called `pattern` or `exists`."""
    if not wanted or not all(map(operator_named, wanted)):
        return False
    if any(operator_named(key) in BOUNDS and not is_number(wanted[key]) for key in wanted):
        return False
    if not isinstance(actual, dict):
        return True
    return all(
        key not in actual and _applies_to_object(key, operand, path)
        for key, operand in wanted.items()
    )


def _applies_to_object(key: str, operand: Any, path: str) -> bool:
    operator = operator_named(key)
    if operator in ("equal", "subset"):
        return isinstance(operand, dict)
    if isinstance(operand, bool):
        return operator != "regex" and bool(path)
    return key == "absent"


def _differences(wanted: Any, actual: Any, path: str) -> Iterator[str]:
    if isinstance(wanted, dict) and are_operators(wanted, actual, path):
        for key, operand in wanted.items():
            yield from _apply(operator_named(key), operand, actual, path)
    elif isinstance(wanted, dict):
        yield from _subset(wanted, actual, path)
    elif isinstance(wanted, list) and isinstance(actual, list) and len(wanted) == len(actual):
        for index, (item, seen) in enumerate(zip(wanted, actual, strict=True)):
            yield from _differences(item, seen, f"{path}[{index}]")
    elif not _equal(wanted, actual) and not (wanted == "absent" and actual is _ABSENT):
        yield _differs(path, actual, _shown(wanted))


def _apply(operator: str | None, operand: Any, actual: Any, path: str) -> Iterator[str]:
    if operator == "subset":
        yield from _subset(operand, actual, path)
    elif operator == "equal":
        if not _equal(operand, actual):
            yield _differs(path, actual, f"exactly {_shown(operand)}")
    elif operator == "regex":
        text = actual if isinstance(actual, str) else compact(actual)
        if actual is _ABSENT or not patterns.found(_nfc(str(operand)), _nfc(text)):
            yield _differs(path, actual, f"a match for /{operand}/")
    elif operator in BOUNDS:
        holds, words = BOUNDS[operator]
        if not is_number(actual) or not holds(actual, operand):
            yield _differs(path, actual, f"a number that is {words} {operand}")
    elif isinstance(operand, bool):
        absent = operand == (operator == "absent")
        if absent != (actual is _ABSENT):
            yield _differs(path, actual, "it absent" if absent else "it present")
    else:
        names = operand if isinstance(operand, list) else [operand]
        fields = {name: {operator: True} for name in map(str, names)}
        yield from _subset(fields, actual, path)


def _subset(wanted: Any, actual: Any, path: str) -> Iterator[str]:
    if isinstance(wanted, dict) and (isinstance(actual, dict) or (actual is _ABSENT and wanted)):
        for key, value in wanted.items():
            seen = value_at(actual, str(key), _ABSENT)
            yield from _differences(value, seen, f"{path}.{key}" if path else str(key))
    elif isinstance(actual, list):
        for item in wanted if isinstance(wanted, list) else [wanted]:
            if all(any(_differences(item, seen, path)) for seen in actual):
                yield _differs(path, actual, f"it to include {_shown(item)}")
    elif isinstance(actual, str) and not isinstance(wanted, dict):
        for item in wanted if isinstance(wanted, list) else [wanted]:
            if _nfc(str(item)) not in _nfc(actual):
                yield _differs(path, actual, f"it to contain {_shown(item)}")
    else:
        yield _differs(path, actual, f"it to include {_shown(wanted)}")


def _equal(wanted: Any, actual: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return set(map(str, wanted)) == actual.keys() and all(
            _equal(value, actual[str(key)]) for key, value in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(map(_equal, wanted, actual))
    if isinstance(wanted, str) and isinstance(actual, str):
        return _nfc(wanted) == _nfc(actual)
    # Python holds that True == 1; JSON does not.
    return isinstance(wanted, bool) == isinstance(actual, bool) and bool(wanted == actual)


def _problems(wanted: Any, path: str) -> Iterator[str]:
    if "*" in steps(path):
        yield f'{path}: a path cannot hold a wildcard; for any item of a list, write "contains"'
    elif isinstance(wanted, list):
        for index, item in enumerate(wanted):
            yield from _problems(item, f"{path}[{index}]")
    elif isinstance(wanted, dict) and all(map(operator_named, wanted)):
        for key, operand in wanted.items():
            yield from _operand_problems(key, operand, path)
    elif isinstance(wanted, dict):
        for key, value in wanted.items():
            if len(wanted) == 1 and (meant := _misspelt_operator(str(key))):
                yield f'{path}: "{key}" is not a matcher; did you mean "{meant}"?'
            yield from _problems(value, f"{path}.{key}")


def _operand_problems(key: str, operand: Any, path: str) -> Iterator[str]:
    operator = operator_named(key)
    if operator == "regex" and isinstance(operand, str):
        if reason := patterns.problem(operand):
            yield f"{path}: /{operand}/ is not a valid regex: {reason}"
    elif key == "regex" and not isinstance(operand, int | float):
        yield f'{path}: "regex" takes a pattern as text, not {_shown(operand)}'
    elif key == "absent" and not isinstance(operand, bool | str | list):
        yield f'{path}: "absent" takes true or false, not {_shown(operand)}'
    elif operator in BOUNDS and isinstance(operand, str) and re.fullmatch(r"-?[\d.]+", operand):
        yield f'{path}: "{key}" takes a number without quotes'
    elif operator == "subset" and isinstance(operand, dict):
        for name, value in operand.items():
            yield from _problems(value, f"{path}.{name}")


def _misspelt_operator(key: str) -> str | None:
    # "subset" is left out: "subnet" is a likely field.
    meant = closest(key, ("regex", "absent", "equals", "contains"))
    return meant if meant != key else None


def _differs(path: str, actual: Any, wanted: str) -> str:
    seen = "absent" if actual is _ABSENT else _shown(actual)
    return f"{path or 'the input'} is {seen}, wanted {wanted}"


def _shown(value: Any) -> str:
    text = compact(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
