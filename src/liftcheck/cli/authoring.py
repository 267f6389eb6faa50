"""The commands that help to write and keep a text: init, ablate, improve and audit."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftcheck import limits
from liftcheck.cli import flags, output
from liftcheck.cli.flags import Panelled, path_argument, run_options, takes, takes_trials
from liftcheck.cli.progress import watch
from liftcheck.model.record import Run
from liftcheck.model.result import Forecast

if TYPE_CHECKING:
    from liftcheck.api import AuditResult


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
    *(*flags.ROLES, "Editor", "Limits", "Results", *flags.SANDBOX),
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
    from liftcheck.authoring import init as command

    if path == "." and (logs := options["from_history"]) and _is_subject(Path(logs)):
        path, options["from_history"] = logs, ""
    wanted = command.Wanted(*map(options.pop, command.Wanted._fields))
    result = watch(partial(command.init, path, wanted, run_options(options)))
    if options["json"]:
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
@takes_trials()
def ablate(path: str, trim: bool, **options: Any) -> None:
    """Find which sections of a text help, harm or go unnoticed.

    --runs, --margin and --seed apply to the test that --trim makes.

    \b
    liftcheck ablate skills/tidy --agent claude
    liftcheck ablate skills/tidy --agent claude --trim --out trimmed
    liftcheck ablate skills/tidy --agent claude --against HEAD
    """
    from liftcheck.api import AblateResult
    from liftcheck.authoring import ablate as command
    from liftcheck.reports import ablation

    overrides, verbose = run_options(options), options["verbose"]
    outcome = watch(lambda progress: command.ablate(path, overrides, trim=trim, progress=progress))
    result = AblateResult(outcome)
    if options["json"]:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Forecast):
        _show_forecast(outcome, verbose)
    else:
        report = output.report_command(path, options["store"])
        output.show(ablation.summary(outcome.result, verbose=verbose, report=report))
        if trimmed := outcome.result.trimmed:
            output.patch(trimmed.patch)
    if options["open"] and not isinstance(outcome, Forecast):
        output.open_page(result.report(), "ablation.html", options["store"])
    sys.exit(result.exit_code)


@click.command(cls=Panelled)
@path_argument
@click.option("--write", is_flag=True, help="Change the files, if the edit is accepted.")
@click.option("--file", metavar="PATH", help="Edit only this file (default: any page).")
@takes_trials("Editor", but=("margin", "open"))
def improve(path: str, write: bool, file: str | None, **options: Any) -> None:
    """Have a model edit the text, and test it on unseen cases.

    It prints the accepted edit as a patch. --runs and --seed apply to the final test.

    \b
    liftcheck improve skills/tidy --agent claude --editor claude:opus
    liftcheck improve skills/tidy --agent claude --editor claude:opus --write
    liftcheck improve skills/tidy/evals/triggers.json --agent claude --editor claude
    """
    from liftcheck.api import ImproveResult
    from liftcheck.authoring import improve as command
    from liftcheck.reports import improvement

    improving = partial(command.improve, path, run_options(options), write=write, file=file)
    outcome = watch(lambda progress: improving(progress=progress))
    result = ImproveResult(outcome)
    if options["json"]:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Forecast):
        _show_forecast(outcome, options["verbose"])
    else:
        output.show(improvement.summary(outcome, verbose=options["verbose"]))
        if outcome.patch:
            output.patch(outcome.patch)
    sys.exit(result.exit_code)


def _show_forecast(forecast: Forecast, verbose: bool) -> None:
    from liftcheck.reports import summary

    output.show(summary.of(Run(forecasts=[forecast]), verbose=verbose))


@click.command(cls=Panelled)
@path_argument
@takes_trials(but=("verbose",))
def audit(path: str, **options: Any) -> None:
    """Find which skills help, harm or are no longer needed.

    PATH is a repository, a plugin or a folder of skills.

    \b
    liftcheck audit --agent claude --dry-run
    liftcheck audit ~/.claude/skills --agent claude --model sonnet --model opus --open
    """
    from liftcheck.api import AuditResult
    from liftcheck.authoring import audit as command
    from liftcheck.reports import audit as reports

    outcome = watch(partial(command.audit, path, run_options(options)))
    result = AuditResult(outcome)
    if options["json"]:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Run):
        output.show(reports.dry_run(outcome))
    else:
        output.show(reports.summary(outcome.result))
    if not isinstance(outcome, Run) and (page := _saved_audit(result, path, options)):
        output.point_to(page, opens=options["open"])
    sys.exit(result.exit_code)


def _saved_audit(result: "AuditResult", path: str, options: dict[str, Any]) -> Path | None:
    """Saves the page and the Markdown beside the store, unless `--out` has them. Gives the page."""
    from liftcheck.project import Project
    from liftcheck.reports.audit import PAGE_FILE

    project = Project(path, run_options(options))
    if out := project.options.out:
        return Path(out).expanduser() / PAGE_FILE
    folder = project.store(project.options.store).folder
    if not (folder or options["open"]):
        return None
    output.say(f"The Markdown is at {output.save(result.report(format='md'), folder, 'audit.md')}")
    return output.save(result.report(), folder, PAGE_FILE)
