"""Arguments, progress and printing: the only code that prints."""

import gc
import io
import os
import signal
import sys

from liftcheck.cli import output
from liftcheck.cli.app import app
from liftcheck.diagnostics import CutShortError, LiftcheckError


def main() -> None:
    # Imports and suites make many objects and few cycles, so frequent collection is wasted.
    gc.set_threshold(20_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # CI cancels a job with one of these, and the trials' processes have to end as after Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        app(_with_changed_value(sys.argv[1:]), prog_name="liftcheck")
    except LiftcheckError as error:
        from liftcheck.model import gates

        output.error(error)
        sys.exit(gates.INCOMPLETE if isinstance(error, CutShortError) else gates.BAD_USAGE)


def _with_changed_value(arguments: list[str]) -> list[str]:
    """Typer has no option whose value is optional, so a bare `--changed` is given an empty one."""
    following = [*arguments[1:], "-"]
    return [
        "--changed="
        if word == "--changed" and (after.startswith("-") or os.path.exists(after))  # noqa: PTH110
        else word
        for word, after in zip(arguments, following, strict=False)
    ]
