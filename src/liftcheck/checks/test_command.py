"""A coding task's test."""

import asyncio
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from liftcheck import limits
from liftcheck.checks import test_evidence, test_output
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding
from liftcheck.checks.test_evidence import TestEdits, TestRun
from liftcheck.display.wording import count
from liftcheck.model.agent import Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript
from liftcheck.system import folders, sandbox
from liftcheck.system.checkouts import ReadyCheckouts
from liftcheck.system.process import Finished
from liftcheck.system.snapshot import BULKY
from liftcheck.system.workspace import Workspace

_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE", re.I)
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded", re.I)


class MissingProgramError(OSError):
    """The test needs a program that is not there."""


class TestCommand(AwaitedRule, frozen=True):
    """Passes if the command runs its tests and exits with 0, once `files` are in place."""

    signal = "files"
    command: str
    timeout: float | None = None
    files: tuple[File, ...] = ()

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        files = context.stored_files
        if incomplete := files.incomplete:
            return Finding("error", f"the test cannot run, as {incomplete}")
        # Earlier lines mostly prepare for the last.
        name = "`" + self.command.strip().rpartition("\n")[2] + "`"
        tester = _Tester(self, context.case, context.grading.isolation, context.grading.checkouts)
        try:
            finished, run = await tester.run(files)
            shortfall = run.succeeded and await tester.shortfall(files, run, finished.text)
        except OSError as error:
            return Finding("error", f"{name} could not be run: {error}")
        if finished.stopped:
            # An endless loop is a fault of the work, and an error would keep it out of the score.
            ending = f"did not end within {self.seconds(context.case):g} s"
        elif finished.flooded:
            ending = "printed more than the output limit"
        else:
            ending = f"exited with code {finished.code}{f', but {shortfall}' if shortfall else ''}"
        output = test_output.excerpt(finished.text)
        # A summary has room for little more than the first line, and runners open with dots.
        if finished.code and (failures := test_output.failing_lines(output)):
            ending += f" ({failures[0]})"
        reason = f"{name} {ending}" + (output and f":\n{output}")
        return Finding("pass" if run.succeeded and not shortfall else "fail", reason)

    def seconds(self, case: Case) -> float:
        return self.timeout or case.timeout or limits.TEST_SECONDS

    async def passes_untouched(
        self, case: Case, isolation: Isolation, checkouts: ReadyCheckouts
    ) -> bool:
        """Whether an agent that does nothing would pass. Raises OSError if the test cannot run."""
        tester = _Tester(self, case, isolation, checkouts)
        run = await tester.untouched()
        return run.succeeded and not await tester.shortfall(Files(), run, "")


class _Tester(Struct, frozen=True):
    """Runs one case's test on a trial's files, and on the folder as the agent was given it."""

    test: TestCommand
    case: Case
    isolation: Isolation
    checkouts: ReadyCheckouts

    @property
    def _hidden_tests(self) -> list[File]:
        return list(filter(test_evidence.holds_tests, self.test.files))

    async def shortfall(self, files: Files, run: TestRun, output: str) -> str:
        """Why a run that exited with 0 is no pass, or nothing."""
        untouched, edited = await self.untouched(), self._edits(files)
        for reason in test_evidence.shortfalls(run, untouched, output, self._hidden_tests, edited):
            return reason
        failed = test_evidence.ignored_failures(run, untouched)
        if failed and self.case.role not in ("guard", "control"):
            return f"{count(failed, 'test')} failed"
        skips = await self._new_skips(run, untouched, edited)
        return f"{count(skips, 'more test')} skipped than before the agent's work" if skips else ""

    async def _new_skips(self, run: TestRun, untouched: TestRun, edited: TestEdits) -> int:
        """Counts the skipped tests that are the agent's doing."""
        skips = test_evidence.new_skips(run, untouched, self.test.command, edited)
        if not skips or not untouched.may_be_cut_short:
            return skips
        # The usual skips did not show, so they are counted in a run without the hidden tests.
        hidden = self._hidden_tests
        if any(map(test_evidence.may_skip_many, hidden)) and not untouched.counts.passed:
            return 0
        usual = await replace(self, test=replace(self.test, files=())).untouched()
        is_deselected = run.counts.deselected and not usual.counts.deselected
        if usual.may_be_cut_short and not edited.has_skipped and not is_deselected:
            return 0
        replaced = filter(None, (self._original(file.path, Files()) for file in hidden))
        hidden_skips = max(test_evidence.skips_in(hidden) - test_evidence.skips_in(replaced), 0)
        beyond_usual = test_evidence.new_skips(run, usual, self.test.command, edited)
        return min(skips, max(beyond_usual - hidden_skips, 0))

    def _edits(self, files: Files) -> TestEdits:
        hidden = {file.path for file in self.test.files}
        written = [file for file in _work(files) if file.path not in hidden]
        touched = (*(file.path for file in files.changed), *files.deleted)
        visible = (name for name in touched if name not in hidden and not _is_bulk(name))
        originals = (self._original(name, files) for name in visible)
        return test_evidence.edits(written, list(filter(None, originals)))

    async def untouched(self) -> TestRun:
        """Runs the test on the folder that the agent is given. Each is tried once."""
        start = replace(self.case.agent_input, prompt="", history=(), follow_ups=(), user=None)
        name, checkouts = digest(self.test, start), self.checkouts
        async with checkouts.trying:
            if name not in checkouts.tried:
                async with Workspace(Task(start), self.isolation, checkouts=checkouts) as workspace:
                    # A scaffold that fails is reported by the trials.
                    files = None if await workspace.prepare() else await workspace.finish()
                if files is None or files.incomplete:
                    return TestRun()
                _, checkouts.tried[name] = await self.run(files, is_untouched=True)
        run: TestRun = checkouts.tried[name]
        return run

    async def run(self, files: Files, *, is_untouched: bool = False) -> tuple[Finished, TestRun]:
        """Runs the command. Raises OSError where the machine, and not the work, made it fail."""
        isolation, command = self.isolation, self.test.command
        finished, run = await self._run_once(files, isolation)
        if run.succeeded:
            return finished, run
        output = test_output.plain(finished.text)
        program = test_evidence.missing_program(command, finished.code, output)
        # The agent may have removed what `setup` installed, or called for something else.
        if program and (is_untouched or (program in command and not files.deleted)):
            raise MissingProgramError(f'there is no command "{program}"')
        if self._reports(_DISK_FULL, output, files):
            raise OSError("the disk is full")
        if isolation.network and _PORT_TAKEN.search(output):
            # Another trial's agent may hold the port, or the last test's closed connections.
            apart = isolation.confinement != "off" and sandbox.find(False, isolation.env)
            if apart and apart.name == "bubblewrap":
                return await self._run_once(files, replace(isolation, network=False))
            if self._reports(_PORT_TAKEN, output, files):
                raise OSError("a port that it needs is in use")
        return finished, run

    def _reports(self, fault: re.Pattern[str], output: str, files: Files) -> bool:
        """Whether the output has these words from the system, and not from a test or the agent."""
        code = (*self.test.files, *_work(files))
        return bool(fault.search(output)) and not any(fault.search(file.text) for file in code)

    async def _run_once(self, files: Files, isolation: Isolation) -> tuple[Finished, TestRun]:
        agent_input, checkouts = self.case.agent_input, self.checkouts
        async with Workspace.left_by(agent_input, files, isolation, checkouts) as workspace:
            folder = workspace.folder
            for file in (*self._without_hooks(files), *self.test.files):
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
                    self.test.command, env, self.test.seconds(self.case), "untrusted"
                )
            succeeded = finished.code == 0 and not finished.stopped and not finished.flooded
            if not succeeded and workspace.is_disk_full():
                raise OSError("the disk is full")
            opened = frozenset(p.relative_to(folder).as_posix() for p in filter(_was_read, hidden))
        stdout = finished.stdout.replace(os.fsencode(folder) + b"/", b"")
        finished = replace(finished, stdout=stdout)
        counts = await asyncio.to_thread(test_output.counts, finished.text)
        return finished, TestRun(succeeded, counts, opened)

    def _without_hooks(self, files: Files) -> Iterator[File]:
        """Yields each conftest.py as it was, where the agent could now decide the results in it."""
        for file in _work(files):
            if PurePosixPath(file.path).name == "conftest.py":
                original = self._original(file.path, files) or File(file.path, b"")
                if test_evidence.deciding_hooks(file) > test_evidence.deciding_hooks(original):
                    yield original

    def _original(self, name: str, files: Files) -> File | None:
        """The file as the agent found it."""
        if stored := next((file for file in files.originals if file.path == name), None):
            return stored
        checkout = self.checkouts.by_key.get(self.case.agent_input.checkout or "")
        mode, size, _ = checkout.entries.get(name, (0, 0, 0)) if checkout else (0, 0, 0)
        if checkout and stat.S_ISREG(mode) and size <= limits.MIB:
            return File(name, Path(checkout.folder, name).read_bytes())
        return None


def _work(files: Files) -> list[File]:
    """The files that the agent wrote, less the packages that it installed."""
    return [file for file in (*files.created, *files.changed) if not _is_bulk(file.path)]


def _is_bulk(path: str) -> bool:
    return not BULKY.isdisjoint(path.split("/"))


def _was_read(path: Path) -> bool:
    try:
        return path.stat().st_atime_ns > 0
    except OSError:
        return True
