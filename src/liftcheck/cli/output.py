"""Results go to stdout, everything else to stderr."""

import os
import sys
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from liftcheck.diagnostics import CutShortError, LiftcheckError, SuiteError, UsageError, shown
from liftcheck.display.wording import visible
from liftcheck.reports import command_line, json_text

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

# A pipe has no width, and whoever reads it wants lines whole.
_UNWRAPPED = 100_000


def say(message: str) -> None:
    _write(sys.stderr, f"{visible(message)}\n")


def _write(stream: TextIO, text: str) -> None:
    """Writes and flushes. A reader that has gone, such as `head`, changes no exit code."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as failure:
        # Or Python would fail on what is left in the buffer as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is not sys.stderr and not isinstance(failure, BrokenPipeError):
            raise CutShortError(
                f"cannot write to stdout: {failure.strerror}",
                "make room there; a run is in the store, and `liftcheck report` shows it",
            ) from failure


def error(failure: LiftcheckError) -> None:
    from liftcheck.masking import Masker

    message = str(failure) if isinstance(failure, SuiteError) else f"error: {failure}"
    say(Masker(os.environ).mask(visible(message)))


def line(text: str) -> None:
    _write(sys.stdout, f"{visible(text)}\n")


def as_json(value: object) -> None:
    _write(sys.stdout, json_text(value))


def document(text: str, out: Path | None) -> None:
    """Writes a report exactly as it is, to stdout or to a file that is not the user's own."""
    from liftcheck.store import own_files
    from liftcheck.system import saving

    if out is None:
        _write(sys.stdout, text)
        return
    try:
        if not own_files.may_replace(out):
            raise own_files.refusal(out, "file with --out")
        out.parent.mkdir(parents=True, exist_ok=True)
        saving.replace(out, text.encode())
    except OSError as failure:
        raise UsageError(
            f"cannot write {out}: {failure.strerror}", "name a file that can be written"
        ) from failure


def console(*, stderr: bool = False, width: int | None = None) -> "Console":
    from rich.console import Console

    colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(stderr=stderr, width=width, highlight=False, color_system=colours)


def show(renderable: "RenderableType") -> None:
    """Prints a summary: in colour on a terminal, and as plain, whole lines into a pipe."""
    if sys.stdout.isatty():
        console().print(renderable, crop=False)
        return
    for segments in console(width=_UNWRAPPED).render_lines(renderable, pad=False):
        line("".join(segment.text for segment in segments).rstrip())


def report_command(path: str, chosen: str | None, run: str | None = None) -> str | None:
    """The command that shows a result again, unless its store was only in memory."""
    from liftcheck.project import Project

    project = Project(path)
    if (folder := project.store(chosen).folder) is None:
        return None
    is_named = chosen or project.settings.options.get("store")
    return command_line.build("report", run, {"store": shown(folder)} if is_named else {})


def patch(text: str) -> None:
    """Prints a patch, exactly as it is where it is piped, so that `git apply` can read it."""
    _write(sys.stdout, f"\n{visible(text) if sys.stdout.isatty() else text}")


def open_page(html: str, name: str, store: str | None) -> None:
    """Saves a page in the store's folder, and opens it."""
    from liftcheck.project import Project

    point_to(save(html, Project().store(store).folder, name), opens=True)


def save(text: str, folder: Path | None, name: str) -> Path:
    """Saves a report in the folder, under a name that no file of the user's has."""
    from liftcheck.store import own_files

    first = (folder or Path()) / name
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
    file = next(filter(own_files.may_replace, chain([first], numbered)))
    document(text, file)
    return file


def point_to(report: Path, *, opens: bool) -> None:
    say(f"The report is at {report}")
    if opens:
        browse(report.resolve().as_uri())


def browse(address: str) -> None:
    import webbrowser

    webbrowser.open(address)
