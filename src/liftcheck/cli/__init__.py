"""Arguments, progress and printing: the only code that prints."""

import gc
import io
import os
import signal
import sys
import traceback
from pathlib import Path

import click

from liftcheck.cli import authoring, check, output, review, run, runs
from liftcheck.diagnostics import CutShortError, LiftcheckError
from liftcheck.model import gates


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="liftcheck", message="%(prog)s %(version)s")
def app() -> None:
    """Test whether a skill, an instruction file or a tool's description makes an agent better.

    Start with `liftcheck demo` or `liftcheck init`. The exit code is 0 if all is well, 1 if the
    text failed, 2 for a mistake in the command or the suite, and 3 if the run is incomplete.
    """


@click.command()
@click.argument(
    "shell",
    type=click.Choice(["bash", "zsh", "fish"]),
    default=lambda: Path(os.environ.get("SHELL", "bash")).name,
)
def completion(shell: str) -> None:
    """Print the script for shell completion.

    \b
    eval "$(liftcheck completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(app, {}, "liftcheck", "_LIFTCHECK_COMPLETE", f"{shell}_source")


for command in (
    run.demo,
    authoring.init,
    check.check,
    check.doctor,
    run.run,
    authoring.ablate,
    authoring.improve,
    authoring.audit,
    run.grade,
    run.prove,
    runs.runs,
    runs.report,
    review.review,
    run.merge,
    completion,
):
    app.add_command(command)


def main() -> None:
    """Runs the command that was typed, and turns any error into a message and an exit code."""
    # Imports and suites make many objects and few cycles, so frequent collection is wasted.
    gc.set_threshold(250_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # CI cancels a job with one of these, and the trials' processes have to end as after Ctrl-C.
    from liftcheck.system.platform import STOP_SIGNALS

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ending in STOP_SIGNALS:
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        sys.exit(app(prog_name="liftcheck", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except LiftcheckError as error:
        output.error(error)
        sys.exit(gates.INCOMPLETE if isinstance(error, CutShortError) else gates.BAD_USAGE)
    except Exception:
        # Python would exit with 1, which says that a gate failed.
        output.error(LiftcheckError(f"a fault in liftcheck itself\n{traceback.format_exc()}"))
        sys.exit(gates.INCOMPLETE)
    finally:
        # Spares the interpreter a last collection of objects that are about to go anyway.
        gc.freeze()
