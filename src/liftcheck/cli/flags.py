"""The flags that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])

PathArgument = Annotated[
    str,
    typer.Argument(
        metavar="PATH",
        help="A skill, a plugin, an evals folder, a suite file, or a repository of them.",
        show_default=False,
    ),
]

_SWITCH, _ONE, _MANY = bool | None, str | None, list[str] | None
_AGENTS = "claude, codex, gemini, opencode, anthropic, openai, local or python:module:function"

# By panel of the help, then by name: the value's type, its placeholder, and the help.
_FLAGS: dict[str, dict[str, tuple[Any, str | None, str]]] = {
    "Agent": {
        "agent": (_ONE, "NAME", f"{_AGENTS}."),
        "cmd": (_ONE, "COMMAND", "Any command: the prompt on stdin, the reply on stdout."),
        "point_to_skill": (_SWITCH, None, "With --cmd: put the subject in the trial's folder."),
        "model": (_MANY, "NAME", "Repeat it for one comparison a model."),
        "base_url": (_ONE, "URL", "Any compatible server, such as Ollama or vLLM."),
        "allow_tools": (_MANY, "TOOLS", "Grants beyond the trial's folder: Bash, WebFetch."),
    },
    "Judge": {
        "judge": (_ONE, "AGENT[:MODEL]", "The model that grades judge checks."),
        "judge_cmd": (_ONE, "COMMAND", "A command as the judge; works like --cmd."),
        "judge_base_url": (_ONE, "URL", "The judge's server, where it is not the agent's."),
    },
    "What to compare": {
        "against": (_ONE, "WHAT", "without (the default), none, self, a git ref or a folder."),
        "baseline": (_ONE, "RUN|DIR", "An earlier run's candidate, or a benchmark.json."),
        "subject": (_ONE, "PATH", "The subject, where it is not beside the suite."),
        "case": (_MANY, "GLOB", "Only these cases. Repeats and commas add up."),
        "tag": (_MANY, "TAG", "Only cases with one of these tags."),
        "changed": (_ONE, "[REF]", "Only what changed since REF (default: HEAD)."),
    },
    "Sampling": {
        "runs": (_ONE, "N|auto", "Samples a case and arm. auto (the default) stops when sure."),
        "quick": (_SWITCH, None, "May stop in the middle of a round."),
        "confirm": (_SWITCH, None, "Test cases that flipped to failing with fresh pairs."),
        "margin": (_ONE, "SHARE", "A lift within this counts as the same (default: 0.05)."),
        "seed": (_ONE, "N", "Sets the order of trials (default: 0)."),
    },
    "Limits": {
        "jobs": (_ONE, "N", "Trials at once (default: 4)."),
        "timeout": (_ONE, "SECONDS", "For one trial (default: 300)."),
        "max_cost": (_ONE, "USD", "Stop before spending more, judges included."),
        "max_trials": (_ONE, "N", "Stop before making more calls, judges included."),
        "dry_run": (_SWITCH, None, "Show the calls and cost, and spend nothing."),
    },
    "Results": {
        "out": (_ONE, "DIR", "Write results.jsonl, summary.md and result.json here."),
        "json": (_SWITCH, None, "Print the result as JSON."),
        "open": (_SWITCH, None, "Open the HTML report in a browser."),
        "fail_on": (_MANY, "GATE", "worse, regression, failing, not-better or never."),
        "store": (_ONE, "DIR", "Where trials are kept (default: .liftcheck)."),
        "fresh": (_SWITCH, None, "Reuse no stored trial."),
    },
    "Isolation and scale": {
        "sandbox": (_SWITCH, None, "Run agents, scaffolds and scripts under bubblewrap."),
        "no_network": (_SWITCH, None, "With --sandbox: switch the network off."),
        "shard": (_ONE, "I/N", "Run the I-th of N parts; `merge` joins them."),
        "cluster": (_ONE, "ADDRESS", "Run trials on this Dask scheduler's workers."),
    },
}
PANELS = tuple(_FLAGS)


def takes(*wanted: str, but: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command these panels and flags, which reach it as `**options`."""
    added = {
        name: Annotated[
            kind,
            typer.Option(
                f"--{name.replace('_', '-')}", metavar=placeholder, help=said, rich_help_panel=panel
            ),
        ]
        for panel, flags in _FLAGS.items()
        for name, (kind, placeholder, said) in flags.items()
        if (panel in wanted or name in wanted) and name not in but
    }

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in added.items()
        ]
        command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        command.__annotations__.update(added)
        return command

    return declare
