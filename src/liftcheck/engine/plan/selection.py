"""Which suites and cases a command works on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from liftcheck import lint
from liftcheck.diagnostics import Problem, SuiteError, UsageError
from liftcheck.engine.runner import Runner
from liftcheck.model.suite import Case, Loaded, Suite
from liftcheck.project import select


class Selection(NamedTuple):
    """A suite with its chosen cases."""

    suite: Suite
    cases: Sequence[Case]
    # What loading found, in this suite and in the command's others.
    warnings: Sequence[Problem] = ()


def select_suites(runner: Runner, paths: Sequence[Path] = ()) -> list[Selection]:
    """Loads the suites and chooses their cases. One invalid suite stops them all."""
    return select_loaded(runner, runner.project.load(paths))


def select_loaded(runner: Runner, loaded: Loaded) -> list[Selection]:
    """Chooses the cases of suites that are loaded already, and refuses any that is invalid."""
    masker = runner.masker
    masker.spare(case.id for suite in loaded.suites for case in suite.cases)
    blockers = [problem for suite in loaded.suites for problem in lint.blockers(suite)]
    unwaived = runner.project.settings.unwaived((*loaded.problems, *blockers))
    problems = [masker.mask(problem) for problem in unwaived]
    if any(problem.severity == "error" for problem in problems):
        raise SuiteError(problems)
    for problem in runner.project.settings.warnings:
        runner.progress.say(masker.mask(str(problem)))
    written = (runner.store.folder, runner.results.out)
    chosen = select(loaded.suites, runner.options, written=written) if loaded.suites else []
    for suite, _ in chosen:
        runner.project.access.refuse_leak_to_server(suite.tools)
    _say_unfilled(runner, [case for _, cases in chosen for case in cases])
    return [Selection(*runner.checkouts.resolve(suite, cases), problems) for suite, cases in chosen]


def _say_unfilled(runner: Runner, cases: Sequence[Case]) -> None:
    """Names the cases that still hold a TODO, and refuses to run if all do."""
    blank = [case for case in cases if case.unfilled]
    if blank and len(blank) == len(cases):
        where = f"{blank[0].place.file}:{blank[0].place.line}"
        raise UsageError(
            f"nothing was run: every case still holds a TODO from `init`, as at {where}",
            "fill them in, or repeat your `init` with --agent, so that a model drafts the cases",
        )
    if blank:
        runner.progress.say(lint.unfilled_notice(blank).message)
