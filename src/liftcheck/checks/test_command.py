"""A coding task's test, and the files of its checkout that other checks ask about."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding
from liftcheck.checks.focus import FileExists, Judged, glob_pattern
from liftcheck.model.agent import Checkout, Isolation
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript
from liftcheck.system import folders
from liftcheck.system.checkouts import ReadyCheckouts
from liftcheck.system.process import Finished
from liftcheck.system.workspace import Workspace

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEAD, _TAIL = 1200, 1800
_PATH = re.compile(r"[\w.@/-]*\w")


class TestCommand(AwaitedRule, frozen=True):
    """Passes if the command exits with 0 in the trial's folder, once `files` are in place."""

    signal = "files"
    command: str
    timeout: float | None = None
    files: tuple[File, ...] = ()

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        files = context.stored_files or Files()
        if incomplete := files.incomplete:
            return Finding("error", f"the test cannot run, as {incomplete}")
        name = f"`{self.command.splitlines()[0]}`"
        try:
            grading = context.grading
            finished = await self.run(context.case, files, grading.isolation, grading.checkouts)
        except OSError as error:
            return Finding("error", f"{name} could not be started: {error}")
        if finished.stopped:
            # An endless loop is a fault of the work, and an error would keep it out of the score.
            ended = f"did not end within {self.seconds(context.case):g} s"
        elif finished.flooded:
            ended = "printed more than the output limit"
        else:
            ended = f"exited with code {finished.code}"
        passed = finished.code == 0 and not finished.stopped and not finished.flooded
        output = excerpt(finished.text)
        return Finding(
            "pass" if passed else "fail", f"{name} {ended}" + (output and f":\n{output}")
        )

    def seconds(self, case: Case) -> float:
        return self.timeout or case.timeout or limits.TEST_SECONDS

    async def run(
        self, case: Case, files: Files, isolation: Isolation, checkouts: ReadyCheckouts
    ) -> Finished:
        async with Workspace.left_by(case.agent_input, files, isolation, checkouts) as workspace:
            for file in self.files:
                folders.put(file, workspace.folder)
            env, seconds = workspace.environment(), self.seconds(case)
            finished = await workspace.run_shell(self.command, env, seconds, "untrusted")
            own = os.fsencode(workspace.folder) + b"/"
            return replace(finished, stdout=finished.stdout.replace(own, b""))


def excerpt(output: str) -> str:
    """Keeps both ends of long output: some runners say what failed first, and others last."""
    text = _COLOUR.sub("", output).strip()
    if len(text) <= _HEAD + _TAIL:
        return text
    return f"{text[:_HEAD]}\n[{len(text) - _HEAD - _TAIL:,} characters left out]\n{text[-_TAIL:]}"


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
