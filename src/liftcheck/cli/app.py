"""The commands, in the order in which the help lists them."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from liftcheck.cli import check, history, init, output, review, run


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Typer would write "<bool>" after a switch, as though it took a value.
        for command in (self, *self.commands.values()):
            for parameter in command.params:
                if isinstance(parameter, TyperOption) and parameter.is_flag:
                    parameter.metavar = ""


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.line(f"liftcheck {version('liftcheck')}")
        raise typer.Exit


@app.callback()
def liftcheck(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Does this text make the agent better? Start with `liftcheck demo` or `liftcheck init`.

    Exit codes: 0 fine, 1 a gate failed, 2 bad usage or an invalid suite, 3 incomplete.
    """


for command in (
    run.demo,
    init.init,
    check.check,
    run.run,
    run.grade,
    run.prove,
    history.runs,
    history.report,
    review.review,
    run.merge,
):
    app.command()(command)
