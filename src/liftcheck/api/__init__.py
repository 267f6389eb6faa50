"""The public functions. Each imports its machinery on use, so that `check` stays quick."""

from typing import Unpack

from liftcheck.api.options import AnyPath, Options, Outputs
from liftcheck.api.results import CheckResult, Result, Run


def run(path: AnyPath = ".", **options: Unpack[Options]) -> Result:
    """Runs the cases with and without the text, or old against new, and gives the verdict.

    Keyword arguments mirror the flags of `liftcheck run`. `agent` and `judge` may also be
    functions, sync or async, that take a `Request` and return the reply.
    """
    from liftcheck.api import loop, running

    return Result(loop.complete(running.run(path, options)))


def prove(path: AnyPath = ".", **options: Unpack[Options]) -> Result:
    """Tests that the chosen cases fail on the old text and pass now: `exit_code` is then 0."""
    from liftcheck.api import loop, running

    return Result(loop.complete(running.prove(path, options)))


def grade(
    path: AnyPath, outputs: Outputs, baseline: Outputs | None = None, **options: object
) -> Result:
    """Grades replies made elsewhere: a JSON file or a mapping of case id to text or texts.

    It takes those options of `run` that select, judge and store.
    """
    from liftcheck.api import grading, loop

    return Result(loop.complete(grading.grade(path, outputs, baseline, options)))


def check(*paths: AnyPath, strict: bool = False) -> CheckResult:
    """Finds every suite and all of its problems. Runs no model and no suite code."""
    from liftcheck.api import checking

    return checking.check(paths, strict=strict)


def load_run(run: AnyPath | None = None, *, store: AnyPath | None = None) -> Result:
    """An earlier run, by its id or its `out` folder. By default the latest."""
    from liftcheck.api import history

    return Result(Run(history.load(run, store)))
