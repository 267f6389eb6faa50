"""`liftcheck check`."""

from enum import StrEnum
from typing import Annotated

import typer

from liftcheck.cli import output
from liftcheck.diagnostics import Problem


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


def check(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH", help="Where to look for suites.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Warnings fail too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the problems as JSON.")] = False,
    format: Annotated[
        Format, typer.Option(help="github writes annotations for GitHub Actions.")
    ] = Format.TEXT,
) -> None:
    """Find every suite and list its problems. Free: runs no model and no suite code.

    \b
    liftcheck check
    liftcheck check skills/tidy --strict
    """
    from liftcheck import api
    from liftcheck.display.wording import count

    result = api.check(*paths or (), strict=strict)
    if as_json or format is Format.JSON:
        output.as_json(result.to_dict())
    else:
        for problem in result.problems:
            output.line(_annotation(problem) if format is Format.GITHUB else str(problem))
        errors = sum(problem.severity == "error" for problem in result.problems)
        found = f"{count(errors, 'error')}, {count(len(result.problems) - errors, 'warning')}"
        checked = f"{count(result.suites, 'suite')}, {count(result.cases, 'case')}"
        output.line(f"{checked}: {found if result.problems else 'no problems'}.")
    raise typer.Exit(result.exit_code)


def _annotation(problem: Problem) -> str:
    def escaped(text: str, special: str = "") -> str:
        return text.translate({ord(each): f"%{ord(each):02X}" for each in f"%\r\n{special}"})

    place = f"file={escaped(problem.file, ':,')},line={problem.line},title={problem.code}"
    return f"::{problem.severity} {place}::{escaped(f'{problem.message}; {problem.hint}')}"
