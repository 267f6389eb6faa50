"""The flags that several commands share, each declared once."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., None])

# None, and not False, where a switch is not given: the settings may then supply it.
_SWITCH: dict[str, Any] = {"is_flag": True, "default": None}
_ONE: dict[str, Any] = {}
_MANY: dict[str, Any] = {"multiple": True}
_OPTIONAL: dict[str, Any] = {"is_flag": False, "flag_value": ""}
_AGENTS = "claude, codex, gemini, opencode, anthropic, openai, local or python:module:function"

# By panel of the help, then by name: how it takes a value, the value's placeholder, and the help.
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
        "changed": (_OPTIONAL, "[REF]", "Only what changed since REF (default: HEAD)."),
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


path_argument = click.argument("path", default=".", type=click.Path(readable=False))


def takes(*wanted: str, but: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Gives a command these panels and flags, which reach it as `**options`."""

    def declare(command: Function) -> Function:
        for panel, flags in reversed(_FLAGS.items()):
            for name, (kind, placeholder, said) in reversed(flags.items()):
                if (panel in wanted or name in wanted) and name not in but:
                    flag = f"--{name.replace('_', '-')}"
                    click.option(flag, metavar=placeholder, help=said, **kind)(command)
        return command

    return declare


class Panelled(click.Command):
    """Lists a long run of options under the headings above."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        panel_of = {name: panel for panel, flags in _FLAGS.items() for name in flags}
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                panels.setdefault(panel_of.get(parameter.name or "", "Other"), []).append(record)
        for panel, records in panels.items():
            with formatter.section(panel):
                formatter.write_dl(records)
