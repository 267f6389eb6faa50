"""Live progress on stderr: a bar on a terminal, an occasional line in a log."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing, redirect_stdout
from typing import Any, TypeVar

import click

from liftcheck.cli import output
from liftcheck.display import wording
from liftcheck.engine.progress import Progress
from liftcheck.model.record import ComparisonSpec, Trial

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 15


def watch(command: Callable[[Progress], Coroutine[Any, Any, T]]) -> T:
    """Runs a command to its end, shows its progress, and says what Ctrl-C has kept."""
    import asyncio
    import logging

    progress = _Bar() if sys.stderr.isatty() else _Log()
    # What a Python agent or a script check prints is no part of the result.
    with closing(progress), redirect_stdout(sys.stderr):
        try:
            return asyncio.run(command(progress))
        except KeyboardInterrupt:
            # A second Ctrl-C breaks into a task, whose traceback asyncio would log at exit.
            logging.getLogger("asyncio").disabled = True
            paid = progress.paid_trials
            kept = wording.count(paid, "new trial") if paid else "What was finished is"
            progress.say(f"Interrupted. {kept} kept; the same command resumes from there.")
            raise


class _Log(Progress):
    """Counts the trials, and writes a line from time to time."""

    def __init__(self) -> None:
        self.paid_trials = 0
        # By name, since a command may come back to a trial, as an audit does to its first round.
        self._trials: dict[str, str] = {}
        self._states = Counter[str]()
        self._comparisons = self._compared = 0
        self._last_line = time.monotonic()
        self._downloaded_tenths = -1

    def say(self, message: str) -> None:
        output.say(message)

    def downloading(self, done: int, total: int) -> None:
        if (tenths := 10 * done // max(total, 1)) > self._downloaded_tenths:
            self._downloaded_tenths = tenths
            self.say(_download_status(done, total))

    def step(self, status: str) -> None:
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"  {status}")

    def comparing(self, specs: Sequence[ComparisonSpec]) -> None:
        self._comparisons += len(specs)
        if specs:
            self.say(_announcement(specs))

    def compared(self) -> None:
        self._compared += 1
        self._update()

    def requested(self, name: str) -> None:
        if name not in self._trials:
            self._trials[name] = "waiting"
            self._states["waiting"] += 1
            self._update()

    def finished(self, name: str, trial: Trial, *, paid: bool) -> None:
        self.paid_trials += paid
        state = "unscored"
        if trial.grade and trial.grade.score is not None:
            state = "passed" if trial.grade.passed else "failed"
        self._states[self._trials[name]] -= 1
        self._states[state] += 1
        self._trials[name] = state
        self._update()

    def _update(self) -> None:
        self.step(self._status())

    def _status(self) -> str:
        wanted, states = len(self._trials), self._states
        status = f"{wanted - states['waiting']:,} of {wanted:,} trials, {states['passed']:,} passed"
        if states["unscored"]:
            status += f", {states['unscored']:,} unscored"
        if self._comparisons > 1:
            return f"{self._compared:,} of {self._comparisons:,} comparisons done; {status}"
        return status

    def close(self) -> None:
        pass


class _Bar(_Log):
    """Shows the same on one line of a terminal, where it can also ask a question."""

    def __init__(self) -> None:
        from rich import progress

        super().__init__()
        self.can_ask = sys.stdin is not None and sys.stdin.isatty()
        self._live = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=output.console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._task = self._live.add_task("Preparing", total=None)
        self._live.start()

    def confirm(self, question: str) -> bool:
        self._live.stop()
        # asyncio takes a first Ctrl-C for itself, which would leave the question waiting.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return click.confirm(question, err=True)
        finally:
            signal.signal(signal.SIGINT, handler)
            self._live.start()

    def downloading(self, done: int, total: int) -> None:
        status = _download_status(done, total)
        self._live.update(self._task, completed=done, total=total + 1, description=status)
        if done >= total:
            self._update()

    def step(self, status: str) -> None:
        self._live.update(self._task, description=status)

    def _update(self) -> None:
        done = len(self._trials) - self._states["waiting"]
        # Never quite full, which would stop the clock: the stopping rule may want another round.
        total = len(self._trials) + 0.01
        self._live.update(self._task, completed=done, total=total, description=self._status())

    def close(self) -> None:
        self._live.stop()


def _download_status(done: int, total: int) -> str:
    return f"Downloading the model, once: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"


def _announcement(specs: Sequence[ComparisonSpec]) -> str:
    """Says in one line what is about to run."""
    cases = wording.count(sum(len(spec.cases) for spec in specs), "case")
    # No name of a suite gives away that an instruction file is its subject.
    subjects = (spec.candidate.subject for spec in specs)
    if files := {subject.name for subject in subjects if subject and subject.kind == "file"}:
        cases += f" of {wording.names(sorted(files), 2)}"
    suites = f"{len(specs):,} comparisons"
    if len(specs) == 1:
        suites = wording.one_line(specs[0].suite, 32)
        cases += wording.against(specs[0].baseline.label if specs[0].baseline else None)
    models = list(dict.fromkeys(spec.agent.model or spec.agent.name for spec in specs))
    agents = wording.one_line(wording.names(models, 2), 32)
    return wording.one_line(f"Running {suites} on {agents}: {cases}", 80)
