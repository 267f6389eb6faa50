"""A coding task's test, and the files of its checkout that other checks ask about."""

import asyncio
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.checks import test_evidence, test_output
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding
from liftcheck.checks.focus import FileExists, Judged, glob_pattern
from liftcheck.checks.test_evidence import TestRun
from liftcheck.display.wording import count
from liftcheck.model.agent import Checkout, Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript
from liftcheck.system import folders, sandbox
from liftcheck.system.checkouts import ReadyCheckouts
from liftcheck.system.process import Finished
from liftcheck.system.snapshot import BULKY
from liftcheck.system.workspace import Workspace

_PATH = re.compile(r"[\w.@/-]*\w")
_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE", re.I)
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded", re.I)


class MissingProgramError(OSError):
    """The test needs a program that is not there."""


class _Trial(NamedTuple):
    """Whose test is run, and how."""

    case: Case
    isolation: Isolation
    checkouts: ReadyCheckouts

    @property
    def checkout(self) -> Checkout | None:
        return self.checkouts.by_key.get(self.case.agent_input.checkout or "")


class TestCommand(AwaitedRule, frozen=True):
    """Passes if the command runs its tests and exits with 0, once `files` are in place."""

    signal = "files"
    command: str
    timeout: float | None = None
    files: tuple[File, ...] = ()

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        files = context.stored_files or Files()
        if incomplete := files.incomplete:
            return Finding("error", f"the test cannot run, as {incomplete}")
        # Earlier lines mostly prepare for the last.
        name = "`" + self.command.strip().rpartition("\n")[2] + "`"
        trial = _Trial(context.case, context.grading.isolation, context.grading.checkouts)
        try:
            finished, run = await self._run(trial, files)
            shortfall = run.succeeded and await self._shortfall(trial, files, run, finished.text)
        except OSError as error:
            return Finding("error", f"{name} could not be run: {error}")
        if finished.stopped:
            # An endless loop is a fault of the work, and an error would keep it out of the score.
            ended = f"did not end within {self.seconds(context.case):g} s"
        elif finished.flooded:
            ended = "printed more than the output limit"
        else:
            ended = f"exited with code {finished.code}{f', but {shortfall}' if shortfall else ''}"
        output = test_output.excerpt(finished.text)
        # A summary has room for little more than the first line, and runners open with dots.
        if finished.code and (failure := test_output.first_failing_line(output)):
            ended += f" ({failure})"
        reason = f"{name} {ended}" + (output and f":\n{output}")
        return Finding("pass" if run.succeeded and not shortfall else "fail", reason)

    def seconds(self, case: Case) -> float:
        return self.timeout or case.timeout or limits.TEST_SECONDS

    async def passes_untouched(
        self, case: Case, isolation: Isolation, checkouts: ReadyCheckouts
    ) -> bool:
        """Whether an agent that does nothing would pass. Raises OSError if the test cannot run."""
        trial = _Trial(case, isolation, checkouts)
        run = await self._untouched(trial)
        return run.succeeded and not await self._shortfall(trial, Files(), run, "")

    @property
    def _hidden_tests(self) -> list[File]:
        return list(filter(test_evidence.holds_tests, self.files))

    async def _shortfall(self, trial: _Trial, files: Files, run: TestRun, output: str) -> str:
        """Why a run that exited with 0 is no pass, or nothing."""
        untouched, hidden = await self._untouched(trial), self._hidden_tests
        edited = test_evidence.edits(*self._visible_work(trial, files))
        for reason in test_evidence.shortfalls(run, untouched, output, hidden, edited):
            return reason
        failed = test_evidence.ignored_failures(run, untouched)
        if failed and trial.case.role not in ("guard", "control"):
            return f"{count(failed, 'test')} failed"
        skips = test_evidence.new_skips(run, untouched, self.command, edited)
        if skips and (not untouched.succeeded or untouched.counts.errors):
            # A test that fails, or does not load, can end the run before the usual skips.
            if any(map(test_evidence.may_skip_many, hidden)) and not untouched.counts.passed:
                return ""
            replaced = filter(None, (_original(f.path, Files(), trial.checkout) for f in hidden))
            own = max(test_evidence.skips_in(hidden) - test_evidence.skips_in(replaced), 0)
            usual = await replace(self, files=())._untouched(trial)
            is_cut_short = not usual.succeeded or usual.counts.errors
            is_deselected = run.counts.deselected and not usual.counts.deselected
            if is_cut_short and not edited.has_skipped and not is_deselected:
                return ""
            beyond_usual = test_evidence.new_skips(run, usual, self.command, edited)
            skips = min(skips, max(beyond_usual - own, 0))
        return f"{count(skips, 'more test')} skipped than before the agent's work" if skips else ""

    def _visible_work(self, trial: _Trial, files: Files) -> tuple[list[File], list[File]]:
        """The files that the agent wrote, and the originals of those that it changed or deleted."""
        hidden = {file.path for file in self.files}

        def is_visible(name: str) -> bool:
            return name not in hidden and BULKY.isdisjoint(name.split("/"))

        written = [file for file in (*files.created, *files.changed) if is_visible(file.path)]
        names = filter(is_visible, (*(file.path for file in files.changed), *files.deleted))
        originals = (_original(name, files, trial.checkout) for name in names)
        return written, list(filter(None, originals))

    async def _untouched(self, trial: _Trial) -> TestRun:
        """Runs the test on the folder that the agent is given. Each is tried once."""
        case, isolation, checkouts = trial
        start = replace(case.agent_input, prompt="", history=(), follow_ups=(), user=None)
        name = digest(self, start)
        async with checkouts.trying:
            if name not in checkouts.tried:
                async with Workspace(Task(start), isolation, checkouts=checkouts) as workspace:
                    # A scaffold that fails is reported by the trials.
                    files = None if await workspace.prepare() else await workspace.finish()
                if files is None or files.incomplete:
                    return TestRun()
                _, checkouts.tried[name] = await self._run(trial, files, is_untouched=True)
        run: TestRun = checkouts.tried[name]
        return run

    async def _run(
        self, trial: _Trial, files: Files, *, is_untouched: bool = False
    ) -> tuple[Finished, TestRun]:
        """Runs the command. Raises OSError where the machine, and not the work, made it fail."""
        finished, run = await self._run_once(trial, files)
        if run.succeeded:
            return finished, run
        isolation, output = trial.isolation, test_output.plain(finished.text)
        program = test_evidence.missing_program(self.command, finished.code, output)
        # The agent may have removed what `setup` installed, or called for something else.
        if program and (is_untouched or (program in self.command and not files.deleted)):
            raise MissingProgramError(f'there is no command "{program}"')
        if self._reports(_DISK_FULL, output, files):
            raise OSError("the disk is full")
        if not (isolation.network and _PORT_TAKEN.search(output)):
            return finished, run
        # Another trial's agent may hold the port, or the last test's closed connections.
        apart = isolation.confinement != "off" and sandbox.find(False, isolation.env)
        if apart and apart.name == "bubblewrap":
            return await self._run_once(
                trial._replace(isolation=replace(isolation, network=False)), files
            )
        if self._reports(_PORT_TAKEN, output, files):
            raise OSError("a port that it needs is in use")
        return finished, run

    def _reports(self, fault: re.Pattern[str], output: str, files: Files) -> bool:
        """Whether the output has these words from the system, and not from a test or the agent."""
        own = (*self.files, *files.created, *files.changed)
        code = (file for file in own if BULKY.isdisjoint(file.path.split("/")))
        return bool(fault.search(output)) and not any(fault.search(file.text) for file in code)

    async def _run_once(self, trial: _Trial, files: Files) -> tuple[Finished, TestRun]:
        case, isolation, checkouts = trial
        async with Workspace.left_by(case.agent_input, files, isolation, checkouts) as workspace:
            folder = workspace.folder
            _undo_hooks(folder, files, trial.checkout)
            for file in self.files:
                folders.put(file, folder)
            hidden = [folder / file.path for file in self._hidden_tests]
            for path in hidden:
                os.utime(path, ns=(0, path.stat().st_mtime_ns))
            env = workspace.environment_without_secrets()
            # Only then does Go say which tests it skipped.
            env["GOFLAGS"] = f"{env.get('GOFLAGS', '')} -v".strip()
            # Tests that run at once share ports, databases and the processor.
            async with checkouts.testing:
                finished = await workspace.run_shell(
                    self.command, env, self.seconds(case), "untrusted"
                )
            succeeded = finished.code == 0 and not finished.stopped and not finished.flooded
            if not succeeded and workspace.is_disk_full():
                raise OSError("the disk is full")
            opened = frozenset(p.relative_to(folder).as_posix() for p in filter(_was_read, hidden))
        finished = replace(
            finished, stdout=finished.stdout.replace(os.fsencode(folder) + b"/", b"")
        )
        counts = await asyncio.to_thread(test_output.counts, finished.text)
        return finished, TestRun(succeeded, counts, opened)


def _was_read(path: Path) -> bool:
    try:
        return path.stat().st_atime_ns > 0
    except OSError:
        return True


def _undo_hooks(folder: Path, files: Files, checkout: Checkout | None) -> None:
    """Puts back each conftest.py with which the agent could decide the results."""
    for file in (*files.created, *files.changed):
        if file.path.endswith("conftest.py") and BULKY.isdisjoint(file.path.split("/")):
            original = _original(file.path, files, checkout)
            if test_evidence.decides_results(file, original):
                folders.put(original or File(file.path, b""), folder)


def _original(name: str, files: Files, checkout: Checkout | None) -> File | None:
    """The file as the agent found it."""
    if own := next((file for file in files.originals if file.path == name), None):
        return own
    mode, size, _ = checkout.entries.get(name, (0, 0, 0)) if checkout else (0, 0, 0)
    if checkout and stat.S_ISREG(mode) and size <= limits.MIB:
        return File(name, Path(checkout.folder, name).read_bytes())
    return None


def with_checkout_files(case: Case, transcript: Transcript, checkout: Checkout) -> Transcript:
    """Adds the checkout's files that checks name, as a stored trial holds only what changed."""
    files = transcript.files
    if files is None:
        return transcript
    removed = tuple(f"{name}/" for name in files.layout.removed) if files.layout else ()
    known = {file.path for file in files.present}
    added, not_kept = [], []
    for name, needs_content in dict(_wanted(case, checkout)).items():
        path = Path(checkout.folder, name)
        is_inside = path.resolve().is_relative_to(checkout.folder) and path.is_file()
        if name in known or f"{name}/".startswith(removed) or not is_inside:
            continue
        is_read = needs_content and path.stat().st_size <= limits.KEPT_FILES_BYTES
        added.append(File(name, path.read_bytes() if is_read else b""))
        not_kept += [] if is_read else [name]
    whole = replace(
        files, untouched=(*files.untouched, *added), not_kept=(*files.not_kept, *not_kept)
    )
    return replace(transcript, files=whole)


def _wanted(case: Case, checkout: Checkout) -> Iterator[tuple[str, bool]]:
    """Yields the names that checks ask about, and last those whose content they need."""
    rules = [check.rule for check in case.checks]
    for rule in rules:
        if isinstance(rule, FileExists):
            fits = re.compile(glob_pattern(rule.glob, folders=True), re.S).match
            matching = filter(fits, checkout.entries)
            yield from ((n, False) for n in matching if not stat.S_ISDIR(checkout.entries[n][0]))
    for rule in rules:
        names = _PATH.findall(rule.statement) if isinstance(rule, Judged) else []
        if focus := getattr(rule, "focus", None):
            names.append(focus.path or "")
        plain = (name.removeprefix("./") for name in names)
        yield from ((name, True) for name in plain if name in checkout.entries)
