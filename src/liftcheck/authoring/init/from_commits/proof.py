"""Proves a task with the checkout, the confinement and the check that a run will use."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from liftcheck import limits, subjects
from liftcheck.authoring.init.from_commits.history import Commit, History, UnfitError, is_deleted
from liftcheck.checks import TestCommand
from liftcheck.checks.base import CheckContext, Finding
from liftcheck.diagnostics import SuiteError
from liftcheck.engine.plan.grading import grading_of
from liftcheck.engine.runner import Runner
from liftcheck.model.agent import Task
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import Transcript
from liftcheck.subjects.git import Entry
from liftcheck.system import copies, folders
from liftcheck.system.workspace import Workspace
from liftcheck.text import decode_lossy

SETUP_FAILS = "the setup fails"
CANNOT_RUN = "the tests cannot run"
FAILS_AFTER = "the tests fail after the change"
NEEDS_PACKAGES = "the change needs other dependencies"
# These may be faults of the machine or of the commands, and not of the commit.
MENDABLE = (SETUP_FAILS, CANNOT_RUN, FAILS_AFTER, NEEDS_PACKAGES)
_FLAKY = "the tests are flaky"
_TELLING_CHARACTERS = 40


class Proof:
    """One try of a task. `case` lacks only its hidden `tests`."""

    def __init__(
        self,
        runner: Runner,
        history: History,
        suite: Suite,
        subject: Subject | None,
        case: Case,
        tests: tuple[File, ...],
    ) -> None:
        self._runner, self._history = runner, history
        try:
            suite, (self._case,) = runner.checkouts.resolve(replace(suite, cases=(case,)), [case])
        except SuiteError as error:
            raise UnfitError(SETUP_FAILS, error.problems[0].message) from None
        self._grading = grading_of(
            runner, suite, subject, None, subjects.Siblings(), against_without=True
        )
        rule = next(check.rule for check in case.checks if isinstance(check.rule, TestCommand))
        # A test that needs most of its time would fail good work on a busy machine.
        self._rule = replace(rule, files=tests, timeout=rule.seconds(case) / 2)

    async def run(self, commit: Commit, new_lines: Sequence[str]) -> None:
        """Raises UnfitError unless the tests fail without the code and pass with it, twice."""
        case, isolation, checkouts = self._case, self._grading.isolation, self._runner.checkouts
        try:
            await checkouts.prepare([replace(case, checks=())], isolation)
        except SuiteError as error:
            raise UnfitError(SETUP_FAILS, error.problems[0].message) from None
        # With the commit's settings and data, so that it is the code that the tests miss.
        before = await self._grade(commit.others if commit.changes_settings else ())
        if before.status == "pass":
            raise UnfitError("the tests pass without the change to the code")
        if " did not end within " in before.reason.partition(":\n")[0]:
            raise UnfitError("the tests take too long")
        change = (*commit.others, *commit.code)
        if (after := await self._grade(change)).status != "pass":
            raise UnfitError(FAILS_AFTER, after.reason)
        if await self._rule.passes_untouched(case, isolation, checkouts.ready):
            raise UnfitError(_FLAKY)
        if (await self._grade(change)).status != "pass":
            raise UnfitError(_FLAKY)
        if copy := await asyncio.to_thread(self._installed_copy, commit, new_lines):
            raise UnfitError("the setup installs a copy of the change", copy)

    async def _grade(self, work: Iterable[Entry]) -> Finding:
        """Grades a trial in which the agent makes exactly these changes."""
        case, grading, entries = self._case, self._grading, list(work)
        task = Task(case.agent_input)
        try:
            async with Workspace(task, grading.isolation, checkouts=grading.checkouts) as workspace:
                for entry in filter(is_deleted, entries):
                    folders.cleared(workspace.folder, entry.name)
                for file in self._history.files(entries):
                    folders.put(file, workspace.folder)
                transcript = Transcript("", files=await workspace.finish())
        except OSError as error:
            raise UnfitError(CANNOT_RUN, str(error)) from None
        finding = await self._rule.grade(transcript, CheckContext(case, transcript, grading))
        if finding.status == "error":
            raise UnfitError(CANNOT_RUN, finding.reason)
        return finding

    def _installed_copy(self, commit: Commit, new_lines: Sequence[str]) -> str | None:
        """Finds a file with the new code, as a later release among the dependencies would be."""
        checkout = self._grading.checkouts.by_key[self._case.agent_input.checkout or ""]
        changed = {PurePosixPath(entry.name).name for entry in commit.code}
        committed = self._history.entries(commit.parent)
        old = "\n".join(self._history.text(committed.get(entry.name)) for entry in commit.code)
        sought = copies.telling_lines("\n".join(new_lines)) - copies.telling_lines(old)
        enough = max(sum(map(len, sought)) / 2, _TELLING_CHARACTERS)
        for name in checkout.entries:
            if name.rpartition("/")[2] in changed and name not in committed:
                path = Path(checkout.folder, name)
                if path.is_file() and path.stat().st_size <= limits.MIB:
                    held = copies.telling_lines(decode_lossy(path.read_bytes()))
                    if sum(map(len, sought & held)) > enough:
                        return name
        return None
