"""Each option, declared once: as a flag, a key of the settings, a keyword argument and its help."""

import json
import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from liftcheck import limits
from liftcheck.diagnostics import UsageError, closest, did_you_mean
from liftcheck.model import gates
from liftcheck.model.agent import Confinement, Price
from liftcheck.model.sampling import Sampling

T = TypeVar("T")
AnyPath = str | PathLike[str]
OneRunsOutputs = AnyPath | Mapping[str, str | Sequence[str | None] | None]
Outputs = OneRunsOutputs | Sequence[OneRunsOutputs]
# The name of an agent, or a Python function.
AgentChoice = str | Callable[..., Any]

IN_MEMORY = ":memory:"

_MOST_JOBS = 10_000
# As in `--judge "$JUDGE"`, where the variable is not set.
_UNSET_IF_EMPTY = ("agent", "base_url", "judge", "judge_base_url", "cluster", "changed")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DURATION = re.compile(r"([0-9.]{1,18}) ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?)")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class BadValueError(ValueError):
    """Holds what to give instead. Whoever knows where the value stood names the place."""


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        raise BadValueError("give one value, as text")
    if not str(value).strip():
        raise BadValueError("give it a value, or leave it out")
    if "\0" in str(value):
        raise BadValueError("remove the NUL character")
    return str(value)


def _word(value: Any) -> str:
    if re.search("[\0-\x1f\x7f]", word := _text(value).strip()):
        raise BadValueError("remove the line break or control character")
    return word


def _version(value: Any) -> str:
    """Reads a ref or a path. Git says what is wrong with a ref, whatever characters it holds."""
    _text(value.replace("\0", "0") if isinstance(value, str) else value)
    return str(value).strip()


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _versions(value: Any) -> tuple[str, ...]:
    """Reads refs and paths. A path may hold a comma, so none splits."""
    return tuple(dict.fromkeys(map(_version, _listed(value))))


def _agent(value: Any) -> AgentChoice:
    return value if callable(value) else _word(value)


def _agents(value: Any) -> tuple[AgentChoice, ...]:
    named: list[AgentChoice] = []
    for item in map(_agent, _listed(value)):
        # A command may hold a comma.
        named += [item] if callable(item) or item.lower().startswith("acp:") else _names(item)
    return tuple(name for index, name in enumerate(named) if name not in named[:index])


def _command(value: Any) -> str:
    return _text(shlex.join(map(str, value)) if isinstance(value, list | tuple) else value)


def _switch(value: Any) -> bool:
    if not isinstance(value, str | list | dict):
        return bool(value)
    if (on := SWITCHES.get(str(value).strip().lower())) is None:
        raise BadValueError("give true or false")
    return on


def _names(value: Any) -> tuple[str, ...]:
    """Reads a list, or names between commas. A comma as in `Bash(a,b)` splits nothing."""
    names: list[str] = []
    for item in [value] if isinstance(value, str | int | float | dict) else value:
        open_part = ""
        for piece in re.split("[,\n]", item if isinstance(item, str) else _text(item)):
            open_part += piece
            if open_part.count("(") > open_part.count(")"):
                open_part += ","
            else:
                names.append(open_part.strip())
                open_part = ""
        names.append(open_part.removesuffix(","))
    if not any(names):
        raise BadValueError("give it a value, or leave it out")
    return tuple(dict.fromkeys(filter(None, names)))


def _variable_names(value: Any) -> tuple[str, ...]:
    names = _names(value)
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names):
        raise BadValueError("give only the name; its value belongs in the environment or .env")
    return names


def _number(value: Any, least: float, most: float, hint: str, scale: float = 1) -> float:
    try:
        number = float(str(value)) * scale
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise BadValueError(hint + (", with a point for decimals" if "," in str(value) else ""))
    return number


def whole(least: int, most: int, hint: str = "") -> Callable[[Any], int]:
    hint = hint or f"give a whole number from {least:,} up to {most:,}"

    def read(value: Any) -> int:
        if not (number := _number(value, least, most, hint)).is_integer():
            raise BadValueError(hint)
        # A float would round a large seed.
        return int(typed) if re.fullmatch(r"-?\d+", typed := str(value)) else int(number)

    return read


def _dollars(value: Any) -> float:
    if str(value).strip().lower() in ("none", "inf"):
        return math.inf
    return _number(value, 0, 1e9, "give US dollars, such as 2.50, or none")


def _prices(value: Any) -> tuple[tuple[str, Price], ...]:
    """From a table of models, or from words such as `acme-2=3/15`."""
    hint = (
        "give dollars for a million tokens: MODEL=INPUT/OUTPUT as a flag, or in [prices] "
        '"MODEL" = {input = 3, output = 15}, with the name in quotes; cache_read and cache_write '
        "may follow"
    )
    try:
        if isinstance(value, str) and value.startswith("{"):
            value = json.loads(value)
        if not isinstance(value, Mapping):
            named = (entry.rpartition("=") for entry in _names(value))
            value = {model: _rates(rates.split("/")) for model, _, rates in named}
        prices = msgspec.convert(dict(value), dict[str, Price], strict=False)
    except ValueError:
        raise BadValueError(hint) from None
    if "" in prices:
        raise BadValueError(hint)
    return tuple(prices.items())


def _rates(rates: list[str]) -> dict[str, str]:
    return dict(zip(Price.__struct_fields__[: len(rates)], rates, strict=True))


def _share(value: Any) -> float:
    typed = str(value).strip()
    hint = "give a share from 0 to 1, such as 0.05 or 5%"
    if "%" in typed:
        return _number(typed.strip("% "), 0, 100, hint) / 100
    return _number(typed, 0, 1, hint)


def read_seconds(value: Any) -> float:
    """Reads a number of seconds, or a time with its unit. Raises BadValueError."""
    hint = "give seconds above 0, or a time such as 2m"
    if timed := _DURATION.fullmatch(str(value).strip().lower()):
        return _number(timed[1], 1e-6, 1e9, hint, _UNITS.get(timed[2]) or _UNITS[timed[2][0]])
    return _number(value, 1e-6, 1e9, hint)


def _runs(value: Any) -> int | str:
    if str(value).strip().lower() == "auto":
        return "auto"
    hint = f"give auto, or a whole number from 1 up to {limits.SAMPLES:,}"
    return whole(1, limits.SAMPLES, hint)(value)


def one_of(*words: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if (word := _word(value).lower().replace("_", "-")) not in words:
            hints = (f"use {', '.join(words)}", did_you_mean(word, words))
            raise BadValueError("; ".join(filter(None, hints)))
        return word

    return read


def _gates(value: Any) -> tuple[str, ...]:
    chosen = tuple(map(one_of(*gates.CHOICES), _names(value)))
    if "never" in chosen and len(chosen) > 1:
        raise BadValueError("never cannot go with another gate, so drop one of them")
    return chosen


def _shard(value: Any) -> tuple[int, int]:
    index, _, shards = str(value).partition("/")
    if not (index.isdecimal() and shards.isdecimal() and 1 <= int(index) <= int(shards)):
        raise BadValueError("give I/N with I from 1 to N, as in 2/4")
    return int(index), int(shards)


def _ref(value: Any) -> str | bool | None:
    """Reads a ref, or a switch, in which True stands for the default ref."""
    if str(value).lower() in ("true", "false"):
        return _switch(value) or None
    return _word(value)


def _folder_or_switch(value: Any) -> str | bool | None:
    """Reads a folder or a switch. The flag alone gives an empty text, which means on."""
    on = SWITCHES.get(str(value).strip().lower() or "on")
    return _word(value) if on is None else on or None


class Declaration(NamedTuple):
    """One option. `placeholder` is None for a switch, and in brackets for an optional value."""

    panel: str
    placeholder: str | None
    help: str
    read: Callable[[Any], Any]
    repeats: bool
    # In the settings, it starts from the folder of their file.
    is_path: bool


class _Panel(NamedTuple):
    """Declares options that commands take together."""

    title: str

    def __call__(
        self,
        default: T,
        placeholder: str | None,
        help: str,
        read: Callable[[Any], Any] = _word,
        *,
        is_path: bool = False,
    ) -> T:
        declared = Declaration(self.title, placeholder, help, read, default == (), is_path)
        return field(default=default, metadata={"declared": declared})

    def switch(self, help: str) -> bool:
        return self(False, None, help, _switch)


_AGENT = _Panel("Agent")
_JUDGE = _Panel("Judge")
_USER = _Panel("Simulated user")
_EDITOR = _Panel("Editor")
_COMPARE = _Panel("What to compare")
_SAMPLING = _Panel("Sampling")
_LIMITS = _Panel("Limits")
_RESULTS = _Panel("Results")
_SCALE = _Panel("Isolation and scale")


@dataclass(frozen=True)
class Options:
    agent: tuple[AgentChoice, ...] = _AGENT(
        (),
        "AGENT[:MODEL]",
        "Who answers the cases: claude, codex, gemini, opencode, acp:COMMAND, anthropic, openai, "
        "local or python:module:function. Repeat it to test several.",
        _agents,
    )
    cmd: str | None = _AGENT(
        None, "COMMAND", "A command as the agent: it reads stdin and prints the reply.", _command
    )
    point_to_skill: bool = _AGENT.switch(
        "Hand --cmd the text as files in its folder, not on stdin."
    )
    model: tuple[str, ...] = _AGENT(
        (), "NAME", "The agent's model. Repeat it to test several.", _names
    )
    base_url: str | None = _AGENT(None, "URL", "The model's server, such as Ollama or a gateway.")
    effort: str | None = _AGENT(
        None,
        "LEVEL",
        "How hard the agent's model reasons, such as low or high.",
        lambda value: _word(value).lower(),
    )
    openai_api: Literal["responses", "chat"] | None = _AGENT(
        None,
        "API",
        "responses (the default at OpenAI) or chat (elsewhere).",
        one_of("responses", "chat"),
    )
    allow_tools: tuple[str, ...] = _AGENT(
        (), "TOOLS", "Let a coding agent use these tools, such as Bash,WebFetch.", _names
    )
    pass_env: tuple[str, ...] = _AGENT(
        (), "NAME", "Give the agent this environment variable. Repeatable.", _variable_names
    )

    judge: tuple[AgentChoice, ...] = _JUDGE(
        (),
        "AGENT[:MODEL]",
        "Who grades statements (default: the agent, if it is a coding agent). Repeatable.",
        _agents,
    )
    judge_cmd: str | None = _JUDGE(None, "COMMAND", "A command as the judge.", _command)
    judge_base_url: str | None = _JUDGE(None, "URL", "The judge's server (default: the agent's).")
    judge_together: bool = _JUDGE.switch("Grade all of a trial's statements in one call.")

    user: AgentChoice | None = _USER(
        None, "AGENT[:MODEL]", "Who plays the user in a conversation (default: the judge).", _agent
    )
    user_cmd: str | None = _USER(None, "COMMAND", "A command as that user.", _command)
    user_base_url: str | None = _USER(None, "URL", "That user's server.")

    editor: AgentChoice | None = _EDITOR(
        None, "AGENT[:MODEL]", "Who drafts the cases, or proposes the edits.", _agent
    )
    editor_cmd: str | None = _EDITOR(None, "COMMAND", "A command as the editor.", _command)
    editor_base_url: str | None = _EDITOR(None, "URL", "The editor's server.")
    edits: int = _EDITOR(8, "N", "Ask for at most this many edits (default: 8).", whole(1, 1000))

    against: str | None = _COMPARE(
        None,
        "WHAT",
        "The baseline: without (no text, the default), an old version (a git ref or a folder), "
        "self (the same text) or none (no comparison).",
        _version,
    )
    candidate: tuple[str, ...] = _COMPARE(
        (),
        "PATH|REF",
        "Test this version, not the working tree. Repeat it to rank several.",
        _versions,
    )
    baseline: str | None = _COMPARE(
        None,
        "RUN|DIR",
        "Compare with an earlier run: its id, its --out folder, latest, or a benchmark.json.",
    )
    subject: str | None = _COMPARE(
        None, "PATH", "The text to test (default: the one beside evals/).", is_path=True
    )
    siblings: str | bool | None = _COMPARE(
        None,
        "[DIR]",
        "Also load the neighbouring skills, or those in DIR.",
        _folder_or_switch,
        is_path=True,
    )
    case: tuple[str, ...] = _COMPARE(
        (), "GLOB", "Run only the cases with these ids, such as 'keeps-*,tone'.", _names
    )
    tag: tuple[str, ...] = _COMPARE((), "TAG", "Run only the cases with one of these tags.", _names)
    changed: str | None = _COMPARE(
        None, "[REF]", "Run only the cases affected by edits since REF (default: HEAD).", _ref
    )

    runs: int | Literal["auto"] = _SAMPLING(
        "auto",
        "N|auto",
        "How often each case runs on each side (default: auto, which stops when sure).",
        _runs,
    )
    quick: bool = _SAMPLING.switch(
        "Stop as soon as the verdict is sure, even if some cases have not run."
    )
    confirm: bool = _SAMPLING.switch("With --runs N: retest each case that seems fixed or broken.")
    margin: float = _SAMPLING(
        0.05, "SHARE", "A smaller difference in score counts as the same (default: 5%).", _share
    )
    seed: int = _SAMPLING(
        0,
        "N",
        "Shuffle the trials by this number (default: 0).",
        whole(-(2**63), 2**63 - 1024, "give a whole number"),
    )

    jobs: int = _LIMITS(4, "N", "Run this many trials at once (default: 4).", whole(1, _MOST_JOBS))
    timeout: float | None = _LIMITS(
        None,
        "TIME",
        "The time limit of one trial, such as 90 or 2m (default: 300 seconds).",
        read_seconds,
    )
    max_cost: float | None = _LIMITS(
        None,
        "USD|none",
        "Spend at most this many dollars, judges included (default: 20).",
        _dollars,
    )
    prices: tuple[tuple[str, Price], ...] = _LIMITS(
        (), "MODEL=IN/OUT", "Set a model's price, in dollars for a million tokens.", _prices
    )
    max_trials: int | None = _LIMITS(
        None,
        "N",
        "Make at most this many calls, judges included.",
        whole(0, 2**53, "give a whole number of calls"),
    )
    dry_run: bool = _LIMITS.switch("Show the likely calls and cost, and spend nothing.")

    out: str | None = _RESULTS(None, "DIR", "Save the results in this folder.", _text, is_path=True)
    fail_on: tuple[str, ...] = _RESULTS(
        (),
        "GATE",
        "Exit with 1 on worse, regression, dearer, failing, not-better or never (default: worse "
        "and regression; also dearer against an old version; failing with no baseline).",
        _gates,
    )
    store: str | None = _RESULTS(
        None, "DIR", "Where trials are kept (default: .liftcheck).", _text, is_path=True
    )
    fresh: bool = _RESULTS.switch("Pay for new trials, and reuse none.")

    sandbox: bool = _SCALE.switch("Confine your own code too: --cmd, scaffolds and scripts.")
    no_sandbox: bool = _SCALE.switch("Confine nothing, not even a coding agent.")
    no_network: bool = _SCALE.switch("With --sandbox: switch its network off.")
    shard: tuple[int, int] | None = _SCALE(
        None, "I/N", "Run part I of N, for `merge` to join.", _shard
    )
    cluster: str | None = _SCALE(None, "ADDRESS", "Run trials on this Dask scheduler's workers.")

    @property
    def confinement(self) -> Confinement:
        return "all" if self.sandbox else "off" if self.no_sandbox else "default"

    @property
    def sampling(self) -> Sampling:
        gated = "regression" in gates.resolve(self.fail_on, two_arms=True)
        return Sampling(self.runs, self.quick, self.confirm, False, self.margin, self.seed, gated)


DECLARED: dict[str, Declaration] = {
    option.name: option.metadata["declared"] for option in fields(Options)
}
# Those of `run`.
PANELS = tuple(dict.fromkeys(d.panel for d in DECLARED.values() if d.panel != _EDITOR.title))

# Two ways to choose one thing, and the settings that belong to that choice.
ALTERNATIVES = {
    ("agent", "cmd"): ("model", "base_url", "point_to_skill", "effort", "openai_api"),
    ("judge", "judge_cmd"): ("judge_base_url",),
    ("user", "user_cmd"): ("user_base_url",),
    ("editor", "editor_cmd"): ("editor_base_url",),
    ("against", "baseline"): (),
    ("sandbox", "no_sandbox"): ("no_network",),
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def resolve(overrides: Mapping[str, Any], settings: Mapping[str, Any]) -> Options:
    """Lays flags or keyword arguments over the settings. In `overrides`, None means unset."""
    for name in overrides.keys() - DECLARED.keys():
        meant = closest(name, DECLARED, slips=len(name) // 2)
        hint = f"; did you mean {meant!r}?" if meant else ""
        raise TypeError(f"unexpected keyword argument {name!r}{hint}")
    chosen = {
        name: _read(name, value) for name, value in overrides.items() if value not in (None, [], ())
    }
    values = dict(settings)
    for either, belonging in ALTERNATIVES.items():
        differs = any(chosen[name] != settings.get(name) for name in either if name in chosen)
        if differs and any(name in settings for name in either):
            values = {name: values[name] for name in values.keys() - {*either, *belonging}}
    values |= chosen
    if values.get("changed") is True:
        against = values.get("against")
        values["changed"] = "HEAD" if against in (None, "without", "none", "self") else against
    options = Options(**values)
    _refuse_conflicts(options)
    return options


def _read(name: str, value: Any) -> Any:
    if name in _UNSET_IF_EMPTY and value in ("", ("",)):
        return getattr(Options, name)
    try:
        return DECLARED[name].read(value)
    except BadValueError as hint:
        typed = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        fault = f'cannot be "{typed}"' if typed.strip(", ") else "is empty"
        raise UsageError(f"{flag(name)} {fault}", str(hint)) from None


def _refuse_conflicts(options: Options) -> None:
    for first, second in ALTERNATIVES:
        if getattr(options, first) and getattr(options, second):
            raise UsageError(f"{flag(first)} cannot go with {flag(second)}", "drop one of them")
    named = [agent for agent in options.agent if isinstance(agent, str)]
    if options.point_to_skill and not all(agent.startswith("python") for agent in named):
        raise UsageError(
            "--point-to-skill needs --cmd",
            "leave it out, since other agents load the text themselves",
        )
    if options.sandbox and any(
        map(callable, (*options.agent, options.user, options.editor, *options.judge))
    ):
        raise UsageError(
            "a function in this process cannot be sandboxed",
            'pass its name, as in "python:module:function"',
        )
    models = f"{options.agent} {options.judge} {options.editor}"
    if options.openai_api and "openai" not in models.lower():
        raise UsageError("--openai-api needs --agent openai or --judge openai", "leave it out")
    if (options.candidate and options.changed) or (options.candidate[1:] and options.shard):
        other = "--changed" if options.changed else "--shard"
        raise UsageError(f"--candidate cannot go with {other}", "choose cases with --case or --tag")
    if options.no_network and not options.sandbox:
        raise UsageError("--no-network needs --sandbox", "add --sandbox, which enforces it")
    if options.shard and (options.quick or options.confirm):
        raise UsageError(
            "--quick and --confirm need all cases, and a shard has only some",
            "merge the shards first; `run --confirm` then reuses their trials",
        )
