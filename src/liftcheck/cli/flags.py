"""Options as flags of the command line."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click

from liftcheck.options import DECLARED, flag

Function = TypeVar("Function", bound=Callable[..., None])

# The panel, placeholder and help of each flag. Those that only print are no options of a run.
_FLAGS = {
    **{name: (each.panel, each.placeholder, each.help) for name, each in DECLARED.items()},
    "json": ("Results", None, "Print the result as JSON."),
    "open": ("Results", None, "Open the HTML report in a browser."),
}

_GRANT = "--allow-tools"
_TOOL = re.compile(r"([A-Z]\w*|mcp__[\w*-]+)([(, ].*)?", re.S)

path_argument = click.argument("path", default=".", type=click.Path(readable=False))


def takes(*wanted: str, but: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Gives a command these panels and flags, which reach it as `**options`."""

    def declare(command: Function) -> Function:
        for name, (panel, placeholder, help_text) in reversed(_FLAGS.items()):
            if (panel in wanted or name in wanted) and name not in but:
                kind = _kind(placeholder, repeats=name in DECLARED and DECLARED[name].repeats)
                click.option(flag(name), metavar=placeholder, help=help_text, **kind)(command)
        return command

    return declare


def run_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's flags that are options of the run."""
    return {name: value for name, value in flags.items() if name in DECLARED}


def _kind(placeholder: str | None, *, repeats: bool) -> dict[str, Any]:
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


class Panelled(Command):
    """Lists a long run of options under the headings of their panels."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                panel, *_ = _FLAGS.get(parameter.name or "", ["Other"])
                panels.setdefault(str(panel), []).append(record)
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)
