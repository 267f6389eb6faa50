"""The commands that help to write a text and its cases: init, ablate and improve."""

import sys
from pathlib import Path
from typing import Any

import click

from liftcheck import limits
from liftcheck.cli import output
from liftcheck.cli.flags import Panelled, path_argument, takes


@click.command(cls=Panelled)
@path_argument
@click.option(
    "--cases",
    metavar="N",
    type=click.IntRange(1, limits.DRAFTED_CASES),
    help="How many cases to write, triggers aside (default: 12).",
)
@click.option("--pilot", is_flag=True, help="Keep only drafts that fail without the text.")
@click.option(
    "--from-history",
    metavar="[DIR]",
    is_flag=False,
    flag_value="",
    help="Take requests from your conversations with Claude Code and Codex.",
)
@click.option("--from-commits", is_flag=True, help="Make 20 coding tasks from recent commits.")
@click.option("--setup", metavar="COMMAND", help="What installs those tasks' dependencies.")
@click.option("--test", metavar="COMMAND", help="What runs their tests; {tests} is their files.")
@click.option("--case", "case_id", metavar="ID", help="Add one blank case, for a fault to fix.")
@click.option("--tools", metavar="COMMAND|URL", help="The MCP server to write cases for.")
@takes(
    *(
        "Agent",
        "Judge",
        "Simulated user",
        "Limits",
        "Results",
        "sandbox",
        "no_sandbox",
        "no_network",
        "Editor",
    ),
    but=("fail_on", "open", "verbose", "edits"),
)
def init(path: str, **options: Any) -> None:
    """Write a first suite of cases.

    With an agent, a model drafts the cases; without, you get a template.
    PATH is a skill, a folder of skills, a plugin, an instruction file or an MCP server.

    \b
    liftcheck init skills/tidy --agent claude
    liftcheck init skills/tidy --agent claude --cases 20 --pilot
    liftcheck init AGENTS.md --from-commits
    liftcheck init AGENTS.md --from-history
    liftcheck init skills/tidy --case keeps-the-flag
    """
    import asyncio

    from liftcheck.authoring import init as command
    from liftcheck.cli.progress import watched

    if path == "." and (logs := options["from_history"]) and _is_subject(Path(logs)):
        path, options["from_history"] = logs, ""
    wanted = command.Wanted(*map(options.pop, command.Wanted._fields))
    as_json = options.pop("json")
    with watched() as progress:
        result = asyncio.run(command.init(path, wanted, options, progress))
    if as_json:
        output.as_json(result)
    else:
        output.line("\n".join(result.lines()))
    sys.exit(result.exit_code)


def _is_subject(path: Path) -> bool:
    """Whether the path is a text to test, and not a folder of logs for `--from-history`."""
    from liftcheck.formats import locate

    is_page = path.suffix == ".md" and path.is_file()
    return is_page or locate.is_skill_or_plugin(path) or any(path.glob("*/SKILL.md"))


@click.command(cls=Panelled)
@path_argument
@click.option("--trim", is_flag=True, help="Print a patch without the harmful and unnoticed parts.")
@click.option(
    "--against", metavar="REF", help="Find which of the changes since this version do harm."
)
@takes(
    *("Agent", "Judge", "Simulated user", "Sampling", "Limits", "Results", "Isolation and scale"),
    *("subject", "siblings", "case", "tag"),
    but=("quick", "confirm", "fail_on", "shard"),
)
def ablate(path: str, trim: bool, **options: Any) -> None:
    """Find which sections of a text help, harm or go unnoticed.

    --runs, --margin and --seed apply to the test that --trim makes.

    \b
    liftcheck ablate skills/tidy --agent claude
    liftcheck ablate skills/tidy --agent claude --trim --out trimmed
    liftcheck ablate skills/tidy --agent claude --against HEAD
    """
    import asyncio

    from liftcheck.api import AblateResult
    from liftcheck.authoring import ablate as command
    from liftcheck.cli.progress import watched
    from liftcheck.model.record import Run
    from liftcheck.model.result import Forecast
    from liftcheck.project import Project
    from liftcheck.reports import ablation, summary

    as_json, opening, verbose = map(options.pop, ("json", "open", "verbose"))
    with watched() as progress:
        outcome = asyncio.run(command.ablate(path, options, trim=trim, progress=progress))
    result = AblateResult(outcome)
    if as_json:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Forecast):
        output.show(summary.of(Run(forecasts=[outcome]), verbose=verbose))
    else:
        report = output.report_command(path, options["store"])
        output.show(ablation.summary(outcome.result, verbose=verbose, report=report))
        if trimmed := outcome.result.trimmed:
            output.patch(trimmed.patch)
    if opening and not isinstance(outcome, Forecast):
        output.open_page(result.report(), Project().store(options["store"]).folder, "ablation.html")
    sys.exit(result.exit_code)


@click.command(cls=Panelled)
@path_argument
@click.option("--write", is_flag=True, help="Change the files, if the edit is accepted.")
@click.option("--file", metavar="PATH", help="Edit only this file (default: any page).")
@takes(
    *("Agent", "Editor", "Judge", "Simulated user", "Sampling", "Limits", "Results"),
    *("Isolation and scale", "subject", "case", "tag", "siblings"),
    but=("quick", "confirm", "margin", "fail_on", "shard", "open"),
)
def improve(path: str, write: bool, file: str | None, **options: Any) -> None:
    """Have a model edit the text, and test it on unseen cases.

    It prints the accepted edit as a patch. --runs and --seed apply to the final test.

    \b
    liftcheck improve skills/tidy --agent claude --editor claude:opus
    liftcheck improve skills/tidy --agent claude --editor claude:opus --write
    liftcheck improve skills/tidy/evals/triggers.json --agent claude --editor claude
    """
    import asyncio

    from liftcheck.api import ImproveResult
    from liftcheck.authoring import improve as command
    from liftcheck.cli.progress import watched
    from liftcheck.model.record import Run
    from liftcheck.model.result import Forecast
    from liftcheck.reports import improvement, summary

    as_json, verbose = options.pop("json"), options.pop("verbose")
    with watched() as progress:
        outcome = asyncio.run(
            command.improve(path, options, write=write, file=file, progress=progress)
        )
    result = ImproveResult(outcome)
    if as_json:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Forecast):
        output.show(summary.of(Run(forecasts=[outcome]), verbose=verbose))
    else:
        output.show(improvement.summary(outcome, verbose=verbose))
        if outcome.patch:
            output.patch(outcome.patch)
    sys.exit(result.exit_code)
