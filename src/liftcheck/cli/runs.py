"""The commands that look back: runs and report."""

import sys
from pathlib import Path
from typing import Any

import click

from liftcheck import reports
from liftcheck.cli import output
from liftcheck.cli.flags import Command, takes
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import count, with_distinct_suites
from liftcheck.model.record import Run
from liftcheck.model.result import SCHEMA

_KEPT_BY_DEFAULT = 20
_BY_ENDING = {".md": "md", ".json": "json", ".xml": "junit", ".csv": "csv"}


@click.command(cls=Command)
@click.option("--prune", is_flag=True, help="Delete old runs, and the trials that only they used.")
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=0),
    help=f"How many runs --prune keeps (default: {_KEPT_BY_DEFAULT}).",
)
@takes("json", "store")
def runs(prune: bool, keep: int | None, **options: Any) -> None:
    """List earlier runs, the newest first.

    \b
    liftcheck runs
    liftcheck runs --prune --keep 5
    """
    from liftcheck.project import Project
    from liftcheck.reports import terminal

    store = Project().store(options["store"])
    if prune:
        old_runs, old_commands = store.prune(_KEPT_BY_DEFAULT if keep is None else keep)
        deleted = count(old_runs, "run")
        deleted += f" and {count(old_commands, 'other command')}" if old_commands else ""
        output.say(f"Deleted {deleted}, and the trials that no other run uses.")
    elif keep is not None:
        raise UsageError("--keep needs --prune", "add --prune to delete the other runs")
    results = store.runs.results()
    if options["json"]:
        output.as_json({"schema": SCHEMA, "results": results})
    elif results:
        paths = store.runs.suite_paths()
        output.show(terminal.listing(with_distinct_suites(results, [paths[r.id] for r in results])))
    else:
        output.line(f"There are no runs in {store.folder}.")


@click.command(cls=Command)
@click.argument("run", required=False)
@click.option(
    "--format",
    metavar="NAME",
    help="html, md, json, junit, csv or benchmark (default: by --out's ending, else html).",
)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write to this file, not to stdout.",
)
@takes("open", "verbose", "store")
def report(run: str | None, format: str | None, out: Path | None, **options: Any) -> None:
    """Write a run as a report.

    RUN is a run's id or --out folder; by default the latest run or ablation.

    \b
    liftcheck report --open
    liftcheck report --format md >> "$GITHUB_STEP_SUMMARY"
    """
    from liftcheck.project import Project

    store, opens = Project().store(options["store"]), options["open"]
    # A page of HTML is of no use on a terminal.
    in_words = not (format or out or opens) and (options["verbose"] or sys.stdout.isatty())
    if opens and not out:
        format = "html"
    format = format or _BY_ENDING.get(out.suffix.lower() if out else "", "html")
    verbose, again = options["verbose"], output.report_command(".", options["store"], run)

    def deliver(text: str, page_name: str) -> None:
        if opens and not out:
            output.open_page(text, page_name, options["store"])
            return
        output.document(text, out)
        if opens and out:
            output.point_to(out, opens=True)

    ablated = store.latest_ablation() if run in (None, "latest") else None
    if ablated and format.lower() in ("html", "htm"):
        from liftcheck.reports import ablation

        if in_words:
            output.show(ablation.summary(ablated.result, verbose=verbose, report=again))
        else:
            deliver(ablation.html(ablated), "ablation.html")
        return
    if ablated:
        output.say(
            "warning: the latest command was ablate, whose only report is HTML. This is the "
            "latest run instead."
        )
    elif run and _holds_ablation(Path(run)):
        output.say(f"warning: the latest result there is an ablation: {Path(run, 'report.html')}")
    records = store.load(run).records
    if in_words:
        from liftcheck.reports import summary

        output.show(summary.of(Run(records), verbose=verbose, report=again))
        return
    for notice in records[0].result.warnings if records else ():
        if notice.code == "unfinished":
            output.say(f"warning: {notice.message}")
    deliver(reports.render(format, records), "report.html")


def _holds_ablation(folder: Path) -> bool:
    from liftcheck.store import exported, own_files

    result = folder.is_dir() and own_files.read_json(folder / exported.RESULT_FILE)
    return isinstance(result, dict) and "sections" in result
