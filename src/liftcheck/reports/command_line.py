"""Builds the commands that liftcheck suggests, so that each can be pasted as it is printed."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from liftcheck.model.authoring import SuggestedCommand
from liftcheck.options import DECLARED, flag

# Values by the names of keyword arguments. A list repeats its flag, and True stands for no value.
Flags = Mapping[str, Any]

# How many cases `init` is asked to add to a suite that has too few.
MORE_CASES = 8
_NOT_TO_REPEAT = ("out", "fresh", "dry_run", "shard")
_ROLES_AND_LIMITS = ("Agent", "Judge", "Simulated user", "Limits")
# The flags that carry over. Those that choose the cases, the baseline or the sampling do not.
FOR_INIT = (
    *(name for name, declared in DECLARED.items() if declared.panel in _ROLES_AND_LIMITS),
    *("store", "sandbox", "no_sandbox", "no_network"),
)


def suggest(purpose: str, verb: str, path: str | None, flags: Flags) -> SuggestedCommand:
    return SuggestedCommand(build(verb, path, flags), purpose)


def build(verb: str, argument: str | None, flags: Flags) -> str:
    """Spells a command for a shell. Its argument is a path or a run."""
    arguments = [as_path(argument)] if argument else []
    return shlex.join(["liftcheck", verb, *arguments, *chain(*to_words(flags))])


def as_path(path: str) -> str:
    """Keeps a path from being taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def can_be_typed(value: Any) -> bool:
    """Whether a flag could give this value. A keyword argument may hold a function or a table."""
    if isinstance(value, list | tuple):
        return all(map(can_be_typed, value))
    return not (callable(value) or isinstance(value, Mapping))


def to_repeat(options: Flags) -> dict[str, Any]:
    """Picks those of a command's options that a later command may repeat, in their usual order."""
    flags = {}
    for name, declared in DECLARED.items():
        value = options.get(name)
        if isinstance(value, list | tuple) and not declared.repeats:
            value = shlex.join(map(str, value)) or None
        if value is not None and name not in _NOT_TO_REPEAT and can_be_typed(value):
            flags[name] = value
    return flags


def only(flags: Flags, *names: str) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name in names}


def without(flags: Flags, *names: str) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name not in names}


def to_words(flags: Flags) -> Iterator[tuple[str, ...]]:
    """Spells each flag with its value, if it has one. A run stores them so."""
    for name, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                yield (flag(name),) if value is True or value == "" else (flag(name), str(value))


def from_words(stored: Iterable[Sequence[str]]) -> dict[str, Any]:
    """Reads what `to_words` gave, but for flags that an earlier release had and this one lacks."""
    flags: dict[str, Any] = {}
    for typed, *values in stored:
        name, value = typed.removeprefix("--").replace("-", "_"), values[0] if values else ""
        if name in DECLARED:
            flags[name] = [*flags.get(name, ()), value] if DECLARED[name].repeats else value
    return flags
