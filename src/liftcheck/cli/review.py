"""`liftcheck review`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from liftcheck.cli import flags, output
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import count, names, one_line
from liftcheck.reports import command_line

if TYPE_CHECKING:
    from liftcheck.review import BlindReview
    from liftcheck.review.draft import CaseDraft


@click.command(cls=flags.Command)
@click.argument("arguments", metavar="[RUN]", nargs=-1)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write a page to send to reviewers.",
)
@click.option(
    "--import",
    "imports",
    metavar="FILE...",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Read reviewers' answers, and show the tally.",
)
@click.option("--tally", is_flag=True, help="Show what reviewers said.")
@click.option("--json", is_flag=True, help="Print the tally as JSON.")
@click.option("--draft", metavar="NUMBER", type=int, help="Print this note of the tally as a case.")
@click.option("--port", metavar="N", type=int, help="Serve on this port; 0 is any.")
@click.option("--open", "browser", is_flag=True, help="Open the page in a browser.")
@flags.takes("store")
def review(
    arguments: tuple[str, ...],
    out: Path | None,
    imports: tuple[Path, ...],
    tally: bool,
    json: bool,
    draft: int | None,
    port: int | None,
    browser: bool,
    store: str | None,
) -> None:
    """Ask people which reply is better, in a blind test.

    RUN is a run's id or --out folder; by default the latest. With no flag, this
    serves the page on 127.0.0.1 until Ctrl-C.

    \b
    liftcheck review --out review.html
    liftcheck review --import answers-*.json
    """
    from liftcheck.project import Project
    from liftcheck.review import BlindReview, answers

    counting = bool(imports or tally or json)
    if (out is not None) + (draft is not None) + counting > 1:
        raise UsageError(
            "--out, --draft and the tally (--import, --tally, --json) are separate steps",
            "give one of them at a time",
        )
    run, files = _run_and_files(list(arguments), list(imports))
    project = Project()
    stored = project.store(store)
    given = [(str(file), answers.read(file)) for file in files]
    if given and not run:
        # Answers are by default for the run that they were made for.
        run = given[0][1].run
        if not any(past.run == run for past in stored.runs.results()):
            raise UsageError(
                f"{files[0]} belongs to run {one_line(run, 80)}, which is not in {stored.folder}",
                "import it where the review was made, or name that --store or --out folder",
            )
    blind_review = BlindReview(stored.load(run).records, stored)
    for (file, answered_by), changed in zip(given, blind_review.add(given), strict=True):
        answered = count(len(answered_by.answers), "answer")
        output.say(f"{file}: {answered} by {answered_by.reviewer}, {changed} new or changed")
    if draft is not None:
        _print_draft(blind_review.draft(draft, project.top))
    elif counting:
        _show_tally(blind_review, store, as_json=json)
    elif out:
        _write(blind_review, out, browser)
    else:
        _serve(blind_review, port, browser)
        _show_tally(blind_review, store, as_json=False)


def _run_and_files(arguments: list[str], imports: list[Path]) -> tuple[str | None, list[Path]]:
    """Divides the arguments into the run and the files to import.

    In `--import a.json b.json`, the parser takes all but the first file for arguments.
    """
    files = [a for a in arguments if imports and (a.endswith(".json") or Path(a).is_file())]
    runs = [argument for argument in arguments if argument not in files]
    if len(runs) > 1:
        raise UsageError(f"a review is of one run, not {' and '.join(runs)}", "name only one")
    return (runs[0] if runs else None), [*imports, *map(Path, files)]


def _print_draft(draft: "CaseDraft") -> None:
    """Prints the draft, or saves it beside a suite that `>>` would break with it."""
    if not (draft.own_file and _prints_into(draft.file)):
        output.document(draft.text, None)
        return
    try:
        draft.own_file.parent.mkdir(exist_ok=True)
        with draft.own_file.open("x", encoding="utf-8") as file:
            file.write(draft.text.lstrip())
    except OSError as error:
        message = f"cannot write {draft.own_file}: {error.strerror}"
        raise UsageError(message, "print the draft without >>, and paste it in") from error
    output.say(
        f"The case cannot be appended to {draft.file.name}, so it was saved as {draft.own_file}"
    )


def _prints_into(file: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdout.fileno()), file.stat())
    return False


def _write(blind_review: "BlindReview", out: Path, browser: bool) -> None:
    output.document(blind_review.page(), out)
    _warn_of_masking(blind_review)
    output.say(f"Send {out} to your reviewers, then: liftcheck review --import ANSWERS.json...")
    if browser:
        output.browse(out.resolve().as_uri())


def _serve(blind_review: "BlindReview", port: int | None, browser: bool) -> None:
    from liftcheck.review.server import listen

    with listen(blind_review, port) as server, suppress(KeyboardInterrupt):
        address = f"http://{server.server_address[0]!s}:{server.server_port}/"
        _warn_of_masking(blind_review)
        click.echo(address)
        output.say("Open that address to review. Ctrl-C stops, and shows the tally.")
        if browser:
            output.browse(address)
        server.serve_forever()


def _warn_of_masking(blind_review: "BlindReview") -> None:
    if masked := list(dict.fromkeys(case for part in blind_review.reviews for case in part.masked)):
        output.say(
            f"warning: in {names(masked)}, only one output names the subject or its files. "
            "The page leaves that out or shows [name], from which a reviewer may still guess"
        )


def _show_tally(blind_review: "BlindReview", store: str | None, *, as_json: bool) -> None:
    from liftcheck.model.review import TALLY_SCHEMA, Tally
    from liftcheck.review import tally

    tallies = blind_review.tallies()
    if as_json:
        results: list[Tally] = []
        between: list[Tally] = []
        for comparison, counted in zip(blind_review.reviews, tallies, strict=True):
            (between if comparison.is_between_candidates else results).append(counted)
        several = {"schema": TALLY_SCHEMA, "results": results, "between_candidates": between}
        output.as_json(tallies[0] if len(tallies) == 1 else several)
    else:
        output.line("\n\n".join(map(tally.text, tallies)))
    is_answered = any(counted.reviewers for counted in tallies)
    if not is_answered and (others := blind_review.other_runs_answered()):
        command = command_line.build("review", others[-1], {"tally": True, "store": store})
        output.say(f"Other runs have answers: {names(others)}. See: {command}")
