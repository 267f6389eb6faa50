"""The options of a run: as callers give them, and after defaults and validation."""

import math
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from typing import Any, Literal, TypedDict

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.diagnostics import UsageError
from liftcheck.model import gates
from liftcheck.model.sampling import Sampling

AnyPath = str | PathLike[str]
Names = str | Sequence[str]
Outputs = AnyPath | Mapping[str, str | Sequence[str | None] | None]

_MOST_JOBS = 10_000


class Options(TypedDict, total=False):
    """The flags of `liftcheck run`, as keyword arguments. None means the default."""

    agent: str | Callable[..., Any] | None
    cmd: str | Sequence[str] | None
    point_to_skill: bool | None
    model: Names | None
    base_url: str | None
    against: AnyPath | None
    baseline: AnyPath | None
    subject: AnyPath | None
    case: Names | None
    tag: Names | None
    changed: bool | str | None
    runs: int | str | None
    quick: bool | None
    confirm: bool | None
    margin: float | None
    seed: int | None
    judge: str | Callable[..., Any] | None
    judge_cmd: str | Sequence[str] | None
    judge_base_url: str | None
    allow_tools: Names | None
    jobs: int | None
    timeout: float | None
    max_cost: float | None
    max_trials: int | None
    dry_run: bool | None
    out: AnyPath | None
    store: AnyPath | None
    fresh: bool | None
    fail_on: Names | None
    sandbox: bool | None
    no_network: bool | None
    shard: str | None
    cluster: str | None


class Choices(Struct, frozen=True):
    agent: str | Callable[..., Any] | None = None
    cmd: str | None = None
    point_to_skill: bool = False
    model: tuple[str, ...] = ()
    base_url: str | None = None
    against: str | None = None
    baseline: str | None = None
    subject: str | None = None
    case: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()
    changed: str | None = None
    runs: int | Literal["auto"] = "auto"
    quick: bool = False
    confirm: bool = False
    margin: float = 0.05
    seed: int = 0
    judge: str | Callable[..., Any] | None = None
    judge_cmd: str | None = None
    judge_base_url: str | None = None
    allow_tools: tuple[str, ...] = ()
    jobs: int = 4
    timeout: float | None = None
    max_cost: float | None = None
    max_trials: int | None = None
    dry_run: bool = False
    out: str | None = None
    store: str | None = None
    fresh: bool = False
    fail_on: tuple[str, ...] = ()
    sandbox: bool = False
    no_network: bool = False
    shard: tuple[int, int] | None = None
    cluster: str | None = None

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.runs, self.quick, self.confirm, False, self.margin, self.seed)


# Giving one of the first makes the settings' values for the second beside the point.
_DISPLACES = {
    ("agent", "cmd"): ("agent", "cmd", "model", "base_url", "point_to_skill"),
    ("judge", "judge_cmd"): ("judge", "judge_cmd", "judge_base_url"),
    ("against", "baseline"): ("against", "baseline"),
}
_EITHER_OR = (("agent", "cmd"), ("judge", "judge_cmd"))


def choose(given: Mapping[str, Any], settings: Struct) -> Choices:
    for name in given.keys() - set(Choices.__struct_fields__):
        nearest = get_close_matches(name, Choices.__struct_fields__, n=1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise TypeError(f"unexpected keyword argument {name!r}{hint}")
    given = _without_blanks(given)
    defaults = _without_blanks(structs.asdict(settings))
    for chosen, displaced in _DISPLACES.items():
        named = any(name in defaults for name in chosen)
        if named and any(given[name] != defaults.get(name) for name in chosen if name in given):
            defaults = {name: value for name, value in defaults.items() if name not in displaced}
    values = {**defaults, **given}
    if values.get("changed") is True:
        values["changed"] = _default_ref(values.get("against"))
    read = {name: _READERS.get(name, _as_is)(name, value) for name, value in values.items()}
    choices = Choices(**read)
    _refuse_conflicts(choices)
    return choices


def _without_blanks(values: Mapping[str, Any]) -> dict[str, Any]:
    known = Choices.__struct_fields__
    return {
        name: value
        for name, value in values.items()
        if name in known and value not in (None, [], ()) and (name, value) != ("changed", False)
    }


def _default_ref(against: object) -> str:
    return "HEAD" if against in (None, "without", "none", "self") else str(against)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _as_is(name: str, value: Any) -> Any:
    return value


def _text(name: str, value: Any) -> str:
    if not str(value).strip():
        raise UsageError(f"{flag(name)} is empty", "give it a value, or leave it out")
    return str(value)


def _command(name: str, value: Any) -> str:
    return _text(name, shlex.join(map(str, value)) if isinstance(value, list | tuple) else value)


def _names(name: str, value: str | Iterable[str]) -> tuple[str, ...]:
    """Repeats and commas add up. A comma within brackets, as in `Bash(a,b)`, splits nothing."""
    found: list[str] = []
    for item in [value] if isinstance(value, str) else value:
        open_part = ""
        for piece in str(item).split(","):
            open_part += piece
            if open_part.count("(") > open_part.count(")"):
                open_part += ","
            else:
                found.append(open_part.strip())
                open_part = ""
        found.append(open_part.removesuffix(","))
    if not any(found):
        raise UsageError(f"{flag(name)} is empty", "give it a value, or leave it out")
    return tuple(dict.fromkeys(filter(None, found)))


def _number(kind: type[int] | type[float], least: float, most: float, what: str) -> Any:
    def read(name: str, value: Any) -> float:
        try:
            number = kind(str(value))
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            raise UsageError(f'{flag(name)} cannot be "{value}"', f"give {what}")
        return number

    return read


def _runs(name: str, value: Any) -> Any:
    what = f"auto, or a whole number from 1 to {limits.SAMPLES:,}"
    is_auto = str(value).lower() == "auto"
    return "auto" if is_auto else _number(int, 1, limits.SAMPLES, what)(name, value)


def _fail_on(name: str, value: Any) -> tuple[str, ...]:
    chosen = tuple(gate.lower().replace("_", "-") for gate in _names(name, value))
    for gate in chosen:
        if gate not in gates.CHOICES:
            raise UsageError(f'--fail-on cannot be "{gate}"', f"use {', '.join(gates.CHOICES)}")
    if "never" in chosen and len(chosen) > 1:
        raise UsageError("--fail-on never cannot go with another gate", "drop one of them")
    return chosen


def _shard(name: str, value: Any) -> tuple[int, int]:
    index, _, shards = str(value).partition("/")
    if not (index.isdecimal() and shards.isdecimal() and 1 <= int(index) <= int(shards)):
        raise UsageError(f'--shard cannot be "{value}"', "give I/N with I from 1 to N, as in 2/4")
    return int(index), int(shards)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("model", "case", "tag", "allow_tools"), _names),
    **dict.fromkeys(("against", "baseline", "subject", "out", "store"), _text),
    **dict.fromkeys(("cmd", "judge_cmd"), _command),
    "runs": _runs,
    "fail_on": _fail_on,
    "shard": _shard,
    "margin": _number(float, 0, 1, "a share from 0 to 1, such as 0.05"),
    "seed": _number(int, -(2**63), 2**63 - 1, "a whole number"),
    "jobs": _number(int, 1, _MOST_JOBS, f"a whole number from 1 to {_MOST_JOBS:,}"),
    "timeout": _number(float, 1e-3, 1e6, "seconds, above 0"),
    "max_cost": _number(float, 0, 1e9, "US dollars, such as 2.50"),
    "max_trials": _number(int, 0, 1e12, "a whole number of calls"),
}


def _refuse_conflicts(choices: Choices) -> None:
    for first, second in (*_EITHER_OR, ("against", "baseline")):
        if getattr(choices, first) and getattr(choices, second):
            raise UsageError(f"{flag(first)} cannot go with {flag(second)}", "drop one of them")
    named = choices.agent if isinstance(choices.agent, str) else "python"
    if choices.point_to_skill and not named.startswith("python"):
        raise UsageError("--point-to-skill needs --cmd", "other agents load the subject themselves")
    if choices.sandbox and any(map(callable, (choices.agent, choices.judge))):
        raise UsageError(
            "a function in this process cannot be sandboxed", 'name it: "python:module:function"'
        )
    if choices.no_network and not choices.sandbox:
        raise UsageError("--no-network needs --sandbox", "add --sandbox, which enforces it")
    if choices.shard and (choices.quick or choices.confirm):
        raise UsageError(
            "--quick and --confirm need all cases, and a shard has only some",
            "merge the shards first; `run --confirm` then reuses their trials",
        )
