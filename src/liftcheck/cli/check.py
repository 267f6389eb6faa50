"""The commands that look for faults, and call no model: check and doctor."""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from liftcheck.cli import output
from liftcheck.cli.flags import Command, takes
from liftcheck.diagnostics import Problem
from liftcheck.display.wording import count
from liftcheck.model import gates

if TYPE_CHECKING:
    from liftcheck.doctor import AgentStatus


@click.command(cls=Command)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--json", "as_json", is_flag=True, help="Print the problems as JSON.")
@click.option(
    "--format",
    type=click.Choice(["text", "json", "github"], case_sensitive=False),
    default="text",
    help="github writes annotations for GitHub Actions.",
)
def check(paths: tuple[str, ...], strict: bool, as_json: bool, format: str) -> None:
    """List the mistakes in every suite, for free.

    It runs no model, and none of the suite's code.

    \b
    liftcheck check
    liftcheck check skills/tidy --strict
    """
    from liftcheck import api

    result = api.check(*paths, strict=strict)
    if as_json or format == "json":
        output.as_json(result.to_dict())
    else:
        for problem in result.problems:
            output.line(_annotation(problem) if format == "github" else str(problem))
        errors = sum(problem.severity == "error" for problem in result.problems)
        counts = f"{count(errors, 'error')}, {count(len(result.problems) - errors, 'warning')}"
        checked = f"{count(result.suites, 'suite')}, {count(result.cases, 'case')}"
        output.line(f"{checked}: {counts if result.problems else 'no problems'}.")
    sys.exit(result.exit_code)


def _annotation(problem: Problem) -> str:
    """Spells the problem as a workflow command, which GitHub shows at its line."""

    def escaped(text: str, special: str = "") -> str:
        return re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", text)

    place = f"file={escaped(problem.file, ':,')},line={problem.line},title={problem.code}"
    return f"::{problem.severity} {place}::{escaped(f'{problem.message}; {problem.hint}')}"


@click.command(cls=Command)
@takes("agent", "cmd", "model", "base_url", "effort", "json")
def doctor(json: bool, **options: Any) -> None:
    """Say which agents work here and who pays, for free.

    It exits with 2 if the agent that you name is not ready.

    \b
    liftcheck doctor
    liftcheck doctor --agent claude
    """
    from liftcheck.doctor import diagnose

    diagnosis = diagnose(options)
    if json:
        output.as_json(diagnosis.to_dict())
    else:
        for agent in diagnosis.agents:
            output.line("\n".join(_lines(agent)))
        output.line(f"Sandbox: {diagnosis.sandbox.name or diagnosis.sandbox.problem}")
        for kind in diagnosis.rendering:
            output.line(f"Pages of {kind.files}: {kind.problem or f'drawn by {kind.program}'}")
    is_named = options["agent"] or options["cmd"]
    if is_named and not all(agent.ready for agent in diagnosis.agents):
        sys.exit(gates.BAD_USAGE)


def _lines(agent: "AgentStatus") -> Iterator[str]:
    state = "ready" if agent.ready else "not ready" if agent.installed else "not installed"
    yield f"{agent.name}: {state}{f', version {agent.version}' if agent.version else ''}"
    if agent.installed and agent.payer:
        yield f"  Billed to: {agent.payer}"
    if agent.installed and agent.model:
        price = agent.price
        rates = f", ${price.input:g} in and ${price.output:g} out a million tokens" if price else ""
        yield f"  Model: {agent.model}{rates}"
    elif agent.installed and agent.tested_version:
        yield "  Model: the program picks one, unless you give --model"
    yield from (f"  Problem: {problem}" for problem in agent.problems)
    yield from (f"  Warning: {warning}" for warning in agent.warnings)
    yield ""
