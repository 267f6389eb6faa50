"""The command that looks at many skills at once: audit."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftcheck.cli import output
from liftcheck.cli.flags import Panelled, path_argument, run_options, takes

if TYPE_CHECKING:
    from liftcheck.api import AuditResult
    from liftcheck.project import Project


@click.command(cls=Panelled)
@path_argument
@takes(
    *("Agent", "Judge", "Simulated user", "Sampling", "Limits", "Results", "Isolation and scale"),
    *("subject", "siblings", "case", "tag"),
    but=("quick", "confirm", "fail_on", "shard", "verbose"),
)
def audit(path: str, **options: Any) -> None:
    """Find which skills help, harm or are no longer needed.

    PATH is a repository, a plugin or a folder of skills.

    \b
    liftcheck audit --agent claude --dry-run
    liftcheck audit ~/.claude/skills --agent claude --model sonnet --model opus --open
    """
    import asyncio

    from liftcheck.api import AuditResult
    from liftcheck.authoring import audit as command
    from liftcheck.cli.progress import watched
    from liftcheck.model.record import Run
    from liftcheck.project import Project
    from liftcheck.reports import audit as reports

    with watched() as progress:
        outcome = asyncio.run(command.audit(path, run_options(options), progress))
    result = AuditResult(outcome)
    if options["json"]:
        output.as_json(result.to_dict())
    elif isinstance(outcome, Run):
        output.show(reports.dry_run(outcome))
    else:
        output.show(reports.summary(outcome.result))
    if not isinstance(outcome, Run):
        _hand_over(result, Project(path, run_options(options)), opening=options["open"])
    sys.exit(result.exit_code)


def _hand_over(result: "AuditResult", project: "Project", *, opening: bool) -> None:
    """Saves the page and the Markdown beside the store, unless `--out` has them, and says where."""
    from liftcheck.reports.audit import PAGE_FILE

    folder = project.store(project.options.store).folder
    if out := project.options.out:
        page = Path(out).expanduser() / PAGE_FILE
    elif folder or opening:
        page = output.save(result.report(), folder, PAGE_FILE)
        markdown = output.save(result.report(format="md"), folder, "audit.md")
        output.say(f"The Markdown is at {markdown}")
    else:
        return
    if opening:
        output.open_in_browser(page)
    else:
        output.say(f"The report is at {page}")
