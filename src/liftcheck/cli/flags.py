"""Options as flags of the command line."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import click

from liftcheck.options import DECLARED, flag

Function = TypeVar("Function", bound=Callable[..., None])

# What several commands take together.
ROLES = ("Agent", "Judge", "Simulated user")
SANDBOX = ("sandbox", "no_sandbox", "no_network")

# The panel, placeholder and help of each flag. Those that only print are no options of a run.
_FLAGS = {
    **{name: (option.panel, option.placeholder, option.help) for name, option in DECLARED.items()},
    "json": ("Results", None, "Print the result as JSON."),
    "verbose": ("Results", None, "Print every case, figure and warning."),
    "open": ("Results", None, "Open the HTML report in a browser."),
}

# The flags that most people need, with which the help opens. `run` has ten of them.
_COMMON = "agent model cmd allow_tools editor judge against case dry_run max_cost open"
_HEADINGS = {
    "Agent": "The agent",
    **dict.fromkeys(("Editor", "Judge", "Simulated user"), "Other models"),
    "What to compare": "What to compare",
    **dict.fromkeys(("Sampling", "Limits"), "Trials and cost"),
    "Results": "Results",
    "Isolation and scale": "Isolation and scale",
}

_GRANT = "--allow-tools"
_TOOL = re.compile(r"([A-Z]\w*|mcp__[\w*-]+)([(, ].*)?", re.S)

path_argument = click.argument("path", default=".", type=click.Path(readable=False))


class SharedFlag(click.Option):
    """A flag that means the same in every command that takes it."""


def takes(*wanted: str, but: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Gives a command these panels and flags, which reach it as `**options`."""

    def declare(command: Function) -> Function:
        for name, (panel, placeholder, help_text) in reversed(_FLAGS.items()):
            if (panel in wanted or name in wanted) and name not in but:
                kind = _kind(placeholder, repeats=name in DECLARED and DECLARED[name].repeats)
                kind |= {"metavar": placeholder, "help": help_text}
                click.option(flag(name), cls=SharedFlag, **kind)(command)
        return command

    return declare


def takes_trials(*more: str, but: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Like `takes`, for a command that runs the cases, but chooses its own baseline and no gate."""
    panels = (*ROLES, "Sampling", "Limits", "Results", "Isolation and scale")
    cases = ("subject", "siblings", "case", "tag")
    return takes(*panels, *cases, *more, but=("quick", "confirm", "fail_on", "shard", *but))


def by_heading(parameters: Iterable[click.Parameter]) -> dict[str, list[click.Option]]:
    """Groups the shared flags among these, each once, in the order of the help."""
    shared: dict[str | None, click.Option] = {
        option.name: option for option in parameters if isinstance(option, SharedFlag)
    }
    groups = {"Common options": [shared.pop(name) for name in _COMMON.split() if name in shared]}
    groups |= {heading: [] for heading in _HEADINGS.values()}
    for name, (panel, _, _) in _FLAGS.items():
        if name in shared:
            groups[_HEADINGS[panel]].append(shared[name])
    return {heading: group for heading, group in groups.items() if group}


def run_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Picks those of a command's flags that are options of the run."""
    return {name: value for name, value in flags.items() if name in DECLARED}


def _kind(placeholder: str | None, *, repeats: bool) -> dict[str, Any]:
    """Tells click whether the flag is a switch, may stand alone, or takes a value."""
    if placeholder is None:
        # None, and not False, where a switch is not given: the settings may then supply it.
        return {"is_flag": True, "default": None}
    if placeholder.startswith("["):
        return {"is_flag": False, "flag_value": ""}
    return {"multiple": repeats}


def _one_grant_a_flag(args: list[str]) -> Iterator[str]:
    """Spells `--allow-tools Bash Edit`, as Claude Code takes it, with one flag a tool."""
    granting = False
    for before, word in itertools.pairwise(["", *args]):
        if granting and _TOOL.fullmatch(word) and not os.path.lexists(word):
            yield _GRANT
        else:
            granting = before == _GRANT or word.startswith(f"{_GRANT}=")
        yield word


class Command(click.Command):
    """Refuses a second value for a flag that takes one, where click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        args = list(_one_grant_a_flag(args))
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if times > 1 and takes_one and not ctx.resilient_parsing:
                raise click.UsageError(f"{option.opts[0]} takes one value, so give it once.", ctx)
        return super().parse_args(ctx, args)

    def get_short_help_str(self, limit: int = 45) -> str:
        """The whole first sentence, which click would cut to one line."""
        return super().get_short_help_str(len(self.help or ""))


class Panelled(Command):
    """Lists the command's own flags, then the common ones, then the rest under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [option for option in self.params if type(option) is click.Option]
        for heading, group in ({"Options": own} | by_heading(self.params)).items():
            if records := list(filter(None, (option.get_help_record(ctx) for option in group))):
                with formatter.section(heading):
                    formatter.write_dl(records)
