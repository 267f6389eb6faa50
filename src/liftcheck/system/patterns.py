"""Users' regexes (Python and JavaScript) and JSON Schemas, under a time limit.

Neither engine can be interrupted, so a match that might be slow runs in a child process, which is
kept for the next one. A match that is certain to be quick runs in place.
"""

import functools
import json
import math
import re
from typing import Any, Literal

from liftcheck import limits
from liftcheck.system import pattern_worker, platform, workers

Flavour = Literal["python", "javascript"]

_FLAGS = {"python": "".join(pattern_worker.PYTHON_FLAGS), "javascript": "dgimsuv"}
_QUICK_STEPS = 5e7
_ESCAPE = re.compile(r"\\.", re.S)
# A repeated group, a back reference, or verbose mode, in which white space could hide either.
_UNBOUNDED = re.compile(r"\)[*+{]|\(\?P=|\(\?[a-zA-Z]*x")


class PatternError(Exception):
    """The pattern is invalid, or could not be run within the limits."""


def problem(pattern: str, flavour: Flavour = "python", flags: str = "") -> str | None:
    """Says why this is no regex, or returns None if it is one."""
    if unknown := [letter for letter in flags if letter not in _FLAGS[flavour]]:
        return f'"{unknown[0]}" is not one of the flags {", ".join(_FLAGS[flavour])}'
    try:
        pattern_worker.compiled(pattern, flavour, flags)
    except Exception as error:  # Besides their own errors, both raise overflow and recursion.
        return str(error)
    return None


def count(pattern: str, text: str, flavour: Flavour = "python", flags: str = "") -> int:
    """Counts the matches that do not overlap. Raises PatternError."""
    return _scan(pattern, text, flavour, flags, every=True)[0]


def first(pattern: str, text: str, flavour: Flavour = "python", flags: str = "") -> str | None:
    """Returns the text of the first match, which may be empty, or None. Raises PatternError."""
    return _scan(pattern, text, flavour, flags, every=False)[1]


def found(pattern: str, text: str, flavour: Flavour = "python", flags: str = "") -> bool:
    """Tells whether the pattern matches anywhere. Raises PatternError."""
    return first(pattern, text, flavour, flags) is not None


def schema_violations(schema: Any, document: str | None) -> list[str]:
    """Lists how a JSON text breaks the schema. With None, only the schema is examined.

    Raises PatternError. A schema holds regexes and can recurse, so it always runs in the child.
    """
    written = json.dumps(schema, default=str)
    fault, violations = _in_child("the schema", "validate", written, document)
    if fault:
        raise PatternError(fault)
    return list(violations)


def _scan(
    pattern: str, text: str, flavour: Flavour, flags: str, every: bool
) -> tuple[int, str | None]:
    if len(text) < _quick_below(pattern, flavour, flags):
        return pattern_worker.scan(pattern, text, flavour, flags, every)
    label = f"the regex /{pattern}/"
    answer: tuple[int, str | None] = _in_child(label, "scan", pattern, text, flavour, flags, every)
    return answer


def _in_child(label: str, job: str, *request: str | bool | None) -> Any:
    seconds = limits.REGEX_SECONDS
    arguments = (pattern_worker.__file__, str(seconds if platform.POSIX else 0))
    try:
        return workers.ask(arguments, seconds, (job, request))
    except workers.WorkerError as error:
        hint = "look for nested or overlapping repeats, as in (a+)+"
        raise PatternError(f"{label} {error}; {hint}") from None


@functools.lru_cache(maxsize=2048)
def _quick_below(pattern: str, flavour: Flavour, flags: str) -> float:
    """Works out the length of text below which even the worst backtracking is quick.

    Each repeat multiplies the ways to match by the text's length, and each `?` or `|` by two.
    Signs inside a character class are counted too, which errs on the safe side.
    """
    if reason := problem(pattern, flavour, flags):
        raise PatternError(f"/{pattern}/ is not a valid regex: {reason}")
    bare = _ESCAPE.sub("_", pattern)
    if "x" in flags or _UNBOUNDED.search(bare) or re.search(r"\\[1-9k]", pattern):
        return 0
    repeats = sum(map(bare.count, "*+{"))
    forks = bare.count("|") + bare.count("?") - bare.count("(?")
    spare = math.log(_QUICK_STEPS / (len(pattern) + 1)) - forks * math.log(2)
    return math.exp(spare / (repeats + 1)) - 1
