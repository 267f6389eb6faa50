"""The commands that end in a result: run, demo, prove, grade and merge."""

import os
import sys
from functools import partial
from typing import Any

import click

from liftcheck import reports
from liftcheck.cli import output
from liftcheck.cli.flags import SANDBOX, Command, Panelled, path_argument, run_options, takes
from liftcheck.cli.progress import watch
from liftcheck.model import gates
from liftcheck.model.record import Run
from liftcheck.options import PANELS


@click.command(cls=Panelled)
@path_argument
@takes(*PANELS)
def run(path: str, **options: Any) -> None:
    """Run the cases with and without the text; give a verdict.

    PATH is a skill, a plugin, an evals folder, a suite file, or a repository of them.

    \b
    liftcheck run skills/tidy --agent claude
    liftcheck run skills/tidy --cmd 'llm -m mistral' --against HEAD
    liftcheck run skills/tidy --agent claude --candidate short.md --candidate HEAD~2
    liftcheck run --agent claude --baseline latest --runs 1 --confirm
    """
    from liftcheck.engine.plan import commands

    path = _settle_changed(path, options)
    _finish(watch(partial(commands.run, path, run_options(options))), options, path)


@click.command(cls=Panelled)
@takes("Sampling", "Limits", "Results")
def demo(**options: Any) -> None:
    """Try a small skill on a local model, with no key.

    The first run downloads 730 MB.
    """
    from liftcheck.engine.plan import commands
    from liftcheck.project import DEMO

    # `auto` stops at the first interval above 0, which makes a clear lift look marginal.
    options |= {"agent": "local", "runs": options["runs"] or 2}
    _finish(watch(partial(commands.run, DEMO, run_options(options))), options)


@click.command(cls=Panelled)
@path_argument
@takes(
    *PANELS, but=("baseline", "candidate", "runs", "quick", "confirm", "margin", "fail_on", "shard")
)
def prove(path: str, **options: Any) -> None:
    """Show that a case fails on the old text and passes now.

    It exits with 0 only then. The old text is that of --against, else of the case's fails_on,
    else of HEAD.

    \b
    liftcheck prove skills/tidy --agent claude --case keeps-the-flag
    liftcheck prove --agent claude --changed origin/main
    """
    from liftcheck.engine.plan import commands

    path = _settle_changed(path, options)
    _finish(watch(partial(commands.prove, path, run_options(options))), options, path)


@click.command(cls=Panelled)
@path_argument
@click.option(
    "--outputs",
    required=True,
    multiple=True,
    metavar="FILE",
    help="Replies by case id, as JSON, JSONL or CSV. Repeatable.",
)
@click.option(
    "--baseline",
    multiple=True,
    metavar="FILE",
    help="Replies to compare them with. Repeatable.",
)
@takes(
    "Judge", "Limits", "Results", *SANDBOX, "base_url", "subject", "case", "tag", "margin", "seed"
)
def grade(path: str, outputs: tuple[str, ...], baseline: tuple[str, ...], **options: Any) -> None:
    """Grade replies that were made elsewhere.

    \b
    liftcheck grade skills/tidy --outputs new.json --baseline old.json
    """
    from liftcheck.engine.plan import recorded

    grading = partial(recorded.grade, path, outputs, baseline or None, run_options(options))
    _finish(watch(grading), options, path)


@click.command(cls=Command)
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@takes("Results", but=("fresh",))
def merge(folders: tuple[str, ...], **options: Any) -> None:
    """Join the --out folders of a run that --shard divided.

    \b
    liftcheck merge shard-1 shard-2 --out merged
    """
    from liftcheck.engine.plan import recorded

    _finish(watch(partial(recorded.merge, folders, run_options(options))), options)


def _settle_changed(path: str, options: dict[str, Any]) -> str:
    """Reads `--changed` into the options, and returns the PATH.

    The flag may stand alone, and in `--changed skills/tidy` its value is the PATH.
    """
    if (ref := options["changed"]) and path == "." and os.path.exists(ref):  # noqa: PTH110
        path, ref = ref, ""
    if ref == "":
        options["changed"] = True
    return path


def _finish(run: Run, options: dict[str, Any], path: str = ".") -> None:
    """Prints the result, opens its page if that was asked for, and exits with its code."""
    if options["json"]:
        for notice in run.passed_over:
            output.say(notice.message)
        output.as_json(run.to_dict())
    else:
        from liftcheck.reports import summary

        report = output.report_command(path, options["store"])
        output.show(summary.of(run, verbose=options["verbose"], report=report))
    if options["open"] and run.records:
        output.open_page(reports.render("html", run.records), "report.html", options["store"])
    sys.exit(gates.exit_code(run.records))
