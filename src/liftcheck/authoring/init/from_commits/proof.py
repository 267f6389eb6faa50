"""Proves a task with the checkout, the confinement and the check that a run will use."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from liftcheck import limits, subjects
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.from_commits import unfit
from liftcheck.authoring.init.from_commits.dependencies import Dependencies
from liftcheck.authoring.init.from_commits.history import Commit, History, is_deleted
from liftcheck.authoring.init.from_commits.unfit import UnfitError
from liftcheck.checks import Grading, TestCommand
from liftcheck.checks.base import CheckContext, Finding
from liftcheck.diagnostics import SuiteError
from liftcheck.engine.plan.grading import grading_of
from liftcheck.model.agent import Checkout, Task
from liftcheck.model.content import File, Json, digest
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript
from liftcheck.subjects.git import Entry
from liftcheck.system import copies, folders
from liftcheck.system.workspace import Workspace
from liftcheck.text import decode_lossy

_TELLING_CHARACTERS = 40
# Times, counts and temporary paths differ between two runs that fail for one cause.
_VARYING = re.compile(r"(?<!\S)\S*[\d/]\S*")


class Prover:
    """Proves one command's tasks. A `task` is a case that lacks its hidden tests."""

    def __init__(self, destination: Destination, history: History) -> None:
        self._destination, self._runner, self._history = destination, destination.runner, history
        self._dependencies = Dependencies(history)
        # By shared install: how it failed, and how that of a later commit then failed alike.
        self._failed: dict[str, UnfitError] = {}
        self._hopeless: dict[str, UnfitError] = {}

    async def proven(self, commit: Commit, task: Json, files: Mapping[str, File]) -> Json:
        """Gives the task with the install that it works with, or raises UnfitError."""
        name = digest(commit.hash, task.get("setup"), task["test"]["command"])
        note = self._runner.checkouts.cache / "unfit-commits" / name
        if note.is_file() and not self._runner.options.fresh:
            raise UnfitError(note.read_text(encoding="utf-8"), "as an earlier command found")
        try:
            if "setup" in task:
                return await self._with_any_install(commit, task, files)
            return await self._prove(commit, task, files)
        except UnfitError as error:
            # Remembered, so that a second try does not take a flaky test for a sound one.
            if not error.is_mendable:
                with suppress(OSError):
                    note.parent.mkdir(exist_ok=True)
                    note.write_text(error.reason, encoding="utf-8")
            raise

    async def _with_any_install(
        self, commit: Commit, task: Json, files: Mapping[str, File]
    ) -> Json:
        """Proves the task with an install that others can share, or else with one of its own."""
        earliest = self._dependencies.first_with_same(commit.parent)
        shared = task["setup"] | {"ref": earliest}
        if (install := digest(shared)) in self._hopeless:
            raise self._hopeless[install]
        if earliest != commit.parent and install not in self._failed:
            try:
                return await self._prove(commit, task | {"setup": shared}, files)
            except UnfitError as error:
                if error.reason == unfit.SETUP_FAILS:
                    self._failed[install] = error
                elif error.reason not in (unfit.CANNOT_RUN, unfit.FAILS_AFTER):
                    raise
        try:
            return await self._prove(commit, task, files)
        except UnfitError as error:
            # What fails alike on the oldest and on a later commit would fail on those between.
            first = self._failed.get(install)
            if first and _VARYING.sub("", str(first)) == _VARYING.sub("", str(error)):
                self._hopeless[install] = error
            raise

    async def _prove(self, commit: Commit, task: Json, files: Mapping[str, File]) -> Json:
        """Gives the task back if its tests fail without the code and pass with it, twice."""
        runner, destination = self._runner, self._destination
        read = destination.read(destination.fitted(task), strict=False)
        if isinstance(read, str):
            raise UnfitError(unfit.CANNOT_RUN, read)
        alone = replace(destination.suite, cases=(read,))
        try:
            suite, (case,) = runner.checkouts.resolve(alone, [read])
            subject, siblings = destination.arm.subject, subjects.Siblings()
            grading = grading_of(runner, suite, subject, None, siblings, against_without=True)
            await runner.checkouts.prepare([replace(case, checks=())], grading.isolation)
        except SuiteError as error:
            raise UnfitError(unfit.SETUP_FAILS, error.problems[0].message) from None
        test = next(check.rule for check in case.checks if isinstance(check.rule, TestCommand))
        hidden = tuple(files[entry.name] for entry in commit.tests)
        # A test that needs most of its time would fail good work on a busy machine.
        test = replace(test, files=hidden, timeout=test.seconds(case) / 2)

        async def grade(work: Transcript) -> Finding:
            finding = await test.grade(work, CheckContext(case, work, grading))
            if finding.status == "error":
                raise UnfitError(unfit.CANNOT_RUN, finding.reason)
            return finding

        # With the commit's settings and data, so that it is the code that the tests miss.
        settings = commit.others if commit.changes_settings else ()
        before = await grade(await _trial_making(settings, files, case, grading))
        if before.status == "pass":
            raise UnfitError("the tests pass without the change to the code")
        if " did not end within " in before.reason.partition(":\n")[0]:
            raise UnfitError("the tests take too long")
        change = await _trial_making((*commit.others, *commit.code), files, case, grading)
        if (after := await grade(change)).status != "pass":
            is_lacking = self._dependencies.are_changed_by(commit)
            reason = unfit.NEEDS_PACKAGES if is_lacking else unfit.FAILS_AFTER
            raise UnfitError(reason, after.reason)
        passes_untouched = await test.passes_untouched(case, grading.isolation, grading.checkouts)
        if passes_untouched or (await grade(change)).status != "pass":
            raise UnfitError("the tests are flaky")
        checkout = grading.checkouts.by_key[case.agent_input.checkout or ""]
        if copy := await asyncio.to_thread(self._installed_copy, commit, checkout):
            raise UnfitError("the setup installs a copy of the change", copy)
        return task

    def _installed_copy(self, commit: Commit, checkout: Checkout) -> str | None:
        """Finds a file with the new code, as a later release among the dependencies would be."""
        changed = {PurePosixPath(entry.name).name for entry in commit.code}
        before = self._history.tree(commit.parent)
        old = "\n".join(before.text(entry.name) for entry in commit.code)
        sought = copies.telling_lines("\n".join(commit.new_lines)) - copies.telling_lines(old)
        enough = max(sum(map(len, sought)) / 2, _TELLING_CHARACTERS)
        for name in checkout.entries:
            if name.rpartition("/")[2] in changed and name not in before.entries:
                path = Path(checkout.folder, name)
                if path.is_file() and path.stat().st_size <= limits.MIB:
                    held = copies.telling_lines(decode_lossy(path.read_bytes()))
                    if sum(map(len, sought & held)) > enough:
                        return name
        return None


async def _trial_making(
    changes: Sequence[Entry], files: Mapping[str, File], case: Case, grading: Grading
) -> Transcript:
    """Plays a trial in which the agent makes exactly these changes."""
    task = Task(case.agent_input)
    try:
        async with Workspace(task, grading.isolation, checkouts=grading.checkouts) as workspace:
            for entry in filter(is_deleted, changes):
                folders.cleared(workspace.folder, entry.name)
            for entry in filterfalse(is_deleted, changes):
                folders.put(files[entry.name], workspace.folder)
            return Transcript("", files=await workspace.finish())
    except OSError as error:
        raise UnfitError(unfit.CANNOT_RUN, str(error)) from None
