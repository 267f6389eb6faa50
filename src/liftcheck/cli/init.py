"""`liftcheck init`."""

from typing import Annotated, Any

import typer

from liftcheck.cli import output
from liftcheck.cli.flags import takes


@takes("agent", "cmd", "model", "base_url", "timeout")
def init(
    path: Annotated[
        str,
        typer.Argument(
            metavar="[PATH]",
            help="A skill, a plugin, an instruction file or an MCP server.",
            show_default=False,
        ),
    ] = ".",
    case: Annotated[
        str | None, typer.Option(metavar="ID", help="Add one fix case, to be filled in.")
    ] = None,
    tools: Annotated[
        str | None, typer.Option(metavar="COMMAND|URL", help="The MCP server to write cases for.")
    ] = None,
    **options: Any,
) -> None:
    """Write a starter suite beside a subject. With an agent, a model drafts the cases.

    \b
    liftcheck init skills/tidy
    liftcheck init skills/tidy --case keeps-the-flag
    liftcheck init server.py --agent claude
    """
    from liftcheck.api import loop, starter

    started = loop.complete(starter.init(path, case, tools, options))
    for file, content in started.files.items():
        output.line(f"Wrote {file}: {content}")
    for note in started.notes:
        output.line(note)
    output.line("\nNext:")
    for command, purpose in started.commands.items():
        output.line(f"  {command}  # {purpose}")
