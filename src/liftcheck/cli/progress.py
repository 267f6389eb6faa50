"""Live progress on stderr: a bar on a terminal, an occasional line in a log."""

import logging
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

import click

from liftcheck.cli import output
from liftcheck.display import wording
from liftcheck.engine.progress import Progress
from liftcheck.model.record import ComparisonSpec, Trial

_SECONDS_BETWEEN_LINES = 15


class _Lines(Progress):
    def __init__(self) -> None:
        self.made = 0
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
            self.say(f"Downloading the model, once: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")

    def step(self, status: str) -> None:
        self._show(status)

    def comparing(self, specs: Sequence[ComparisonSpec]) -> None:
        self._comparisons += len(specs)
        cases = wording.count(sum(len(spec.cases) for spec in specs), "case")
        # No name of a suite gives away that an instruction file is its subject.
        subjects = (spec.candidate.subject for spec in specs)
        if files := [subject.name for subject in subjects if subject and subject.kind == "file"]:
            cases += f" of {wording.names(sorted(set(files)), 2)}"
        if len(specs) == 1:
            cases += wording.against(specs[0].baseline.label if specs[0].baseline else None)
        what = specs[0].suite if len(specs) == 1 else f"{len(specs):,} comparisons"
        agents = [*dict.fromkeys(spec.agent.model or spec.agent.name for spec in specs)]
        if specs:
            on = wording.one_line(wording.names(agents, 2), 32)
            self.say(wording.one_line(f"Running {wording.one_line(what, 32)} on {on}: {cases}", 80))

    def compared(self) -> None:
        self._compared += 1
        self._update()

    def requested(self, name: str) -> None:
        if name not in self._trials:
            self._trials[name] = "waiting"
            self._states["waiting"] += 1
            self._update()

    def finished(self, name: str, trial: Trial, *, paid: bool) -> None:
        self.made += paid
        state = "unscored"
        if trial.grade and trial.grade.score is not None:
            state = "passed" if trial.grade.passed else "failed"
        self._states[self._trials[name]] -= 1
        self._states[state] += 1
        self._trials[name] = state
        self._update()

    @property
    def _done(self) -> int:
        return len(self._trials) - self._states["waiting"]

    def _status(self) -> str:
        trials = (
            f"{self._done:,} of {len(self._trials):,} trials, {self._states['passed']:,} passed"
        )
        if unscored := self._states["unscored"]:
            trials += f", {unscored:,} unscored"
        if self._comparisons > 1:
            return f"{self._compared:,} of {self._comparisons:,} comparisons done; {trials}"
        return trials

    def _update(self) -> None:
        self._show(self._status())

    def _show(self, status: str) -> None:
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"  {status}")

    def close(self) -> None:
        pass


class _Bar(_Lines):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.can_ask = sys.stdin is not None and sys.stdin.isatty()
        plain = bool(os.environ.get("NO_COLOR"))
        self._live = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True, color_system=None if plain else "auto"),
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
        status = f"Downloading the model, once: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
        self._live.update(self._task, completed=done, total=total + 1, description=status)
        if done >= total:
            self._update()

    def step(self, status: str) -> None:
        self._live.update(self._task, description=status)

    def _update(self) -> None:
        # Never quite full, which would stop the clock: the stopping rule may want another round.
        total = len(self._trials) + 0.01
        self._live.update(self._task, completed=self._done, total=total, description=self._status())

    def close(self) -> None:
        self._live.stop()


@contextmanager
def watched() -> Iterator[Progress]:
    """Shows the progress of the command that runs within, and says what Ctrl-C has kept."""
    progress = _Bar() if sys.stderr.isatty() else _Lines()
    try:
        # What a Python agent or a script check prints is no part of the result.
        with redirect_stdout(sys.stderr):
            yield progress
    except KeyboardInterrupt:
        # A second Ctrl-C breaks into a task, whose traceback asyncio would log at exit.
        logging.getLogger("asyncio").disabled = True
        kept = (
            wording.count(progress.made, "new trial") if progress.made else "What was finished is"
        )
        progress.say(f"Interrupted. {kept} kept; the same command resumes from there.")
        raise
    finally:
        progress.close()
