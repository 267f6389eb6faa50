"""The commands that end in a result: run, demo, prove, grade and merge."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from liftcheck.cli import output
from liftcheck.cli.flags import Command, Panelled, path_argument, run_options, takes
from liftcheck.options import PANELS

if TYPE_CHECKING:
    from liftcheck.model.record import Run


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
    import asyncio

    from liftcheck.cli.progress import watched
    from liftcheck.engine.plan import commands

    path = _settle_changed(path, options)
    with watched() as progress:
        done = asyncio.run(commands.run(path, run_options(options), progress))
    _show(done, options, path)


@click.command(cls=Panelled)
@takes("Sampling", "Limits", "Results")
def demo(**options: Any) -> None:
    """Try a small skill on a local model, with no key.

    The first run downloads 730 MB.
    """
    import asyncio

    from liftcheck.cli.progress import watched
    from liftcheck.engine.plan import commands
    from liftcheck.project import DEMO

    options["agent"] = "local"
    # `auto` stops at the first interval above 0, which makes a clear lift look marginal.
    options["runs"] = options.get("runs") or 2
    with watched() as progress:
        done = asyncio.run(commands.run(DEMO, run_options(options), progress))
    _show(done, options)


@click.command(cls=Panelled)
@path_argument
@takes(
    *PANELS,
    but=(
        "baseline",
        "candidate",
        "runs",
        "quick",
        "confirm",
        "margin",
        "fail_on",
        "shard",
    ),
)
def prove(path: str, **options: Any) -> None:
    """Show that a case fails on the old text and passes now.

    It exits with 0 only then. The old text is that of --against, else of the case's fails_on,
    else of HEAD.

    \b
    liftcheck prove skills/tidy --agent claude --case keeps-the-flag
    liftcheck prove --agent claude --changed origin/main
    """
    import asyncio

    from liftcheck.cli.progress import watched
    from liftcheck.engine.plan import commands

    path = _settle_changed(path, options)
    with watched() as progress:
        done = asyncio.run(commands.prove(path, run_options(options), progress))
    _show(done, options, path)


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
    *(
        "Judge",
        "Limits",
        "Results",
        "base_url",
        "subject",
        "case",
        "tag",
        "margin",
        "seed",
    ),
    *("sandbox", "no_sandbox", "no_network"),
)
def grade(path: str, outputs: tuple[str, ...], baseline: tuple[str, ...], **options: Any) -> None:
    """Grade replies that were made elsewhere.

    \b
    liftcheck grade skills/tidy --outputs new.json --baseline old.json
    """
    import asyncio

    from liftcheck.cli.progress import watched
    from liftcheck.engine.plan import recorded

    with watched() as progress:
        done = asyncio.run(
            recorded.grade(path, outputs, baseline or None, run_options(options), progress)
        )
    _show(done, options, path)


@click.command(cls=Command)
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@takes("Results", but=("fresh",))
def merge(folders: tuple[str, ...], **options: Any) -> None:
    """Join the --out folders of a run that --shard divided.

    \b
    liftcheck merge shard-1 shard-2 --out merged
    """
    import asyncio

    from liftcheck.cli.progress import watched
    from liftcheck.engine.plan import recorded

    with watched() as progress:
        done = asyncio.run(recorded.merge(folders, run_options(options), progress))
    _show(done, options)


def _settle_changed(path: str, options: dict[str, Any]) -> str:
    """Reads `--changed` into the options, and returns the PATH.

    The flag may stand alone, and in `--changed skills/tidy` its value is the PATH.
    """
    if (ref := options["changed"]) and path == "." and os.path.exists(ref):  # noqa: PTH110
        path, ref = ref, ""
    if ref == "":
        options["changed"] = True
    return path


def _show(done: "Run", options: dict[str, Any], path: str = ".") -> None:
    from liftcheck.model import gates

    if options["json"]:
        for notice in done.passed_over:
            output.say(notice.message)
        output.as_json(done.to_dict())
    else:
        from liftcheck.reports import summary

        report = output.report_command(path, options["store"])
        output.show(summary.of(done, verbose=options["verbose"], report=report))
    if options["open"] and done.records:
        from liftcheck.cli.runs import open_report

        open_report(done.records, options["store"])
    sys.exit(gates.exit_code(done.records))
