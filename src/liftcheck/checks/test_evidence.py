"""Tells whether a test command that exited with 0 has tested, and whether it could have."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from liftcheck.checks.test_output import TestCounts
from liftcheck.display.wording import count
from liftcheck.model.content import File

_DEFINITION = re.compile(
    rb"""^\s*(?:async )?def test|\b(?<!\.)(?:test|it)(?:\.\w+)*\(\s*['"`\[]|^func Test"""
    rb"|#\[(?:\w+::)?test\b|^\s*>>> |^\s*//[/!] ```",
    re.M,
)
_SKIP = re.compile(
    rb"[.@][Ss]kip(?:[Ii]f|Unless|Test|Now|f)?\b|\bSkipTest\b|importorskip|\b(?:skip|todo): "
    rb"|\.(?:xfail|todo)\b|expectedFailure|#\[ignore|\bx(?:it|test|describe)\("
)
# With these, one sign of a skip may stand for any number of tests.
_SKIPS_MANY = re.compile(
    rb"pytestmark|describe\.skip|xdescribe"
    rb"|^@.*(?:skip|xfail).*\n(?:@.*\n)*(?:class |@.*parametrize)"
    rb"|parametrize.*\n@.*(?:skip|xfail)",
    re.M,
)
# With these, some runners count every other test as skipped.
_NAME_FILTER = re.compile(r"\s(?:-t|-k|--testNamePattern|--test-name-pattern)\b|pytest\b.* -m\b")
# These decide which tests run, or what their result is.
_DECIDING_HOOK = re.compile(
    rb"collect_ignore|pytest_(?:runtest|pyfunc_call|ignore_collect|collection_modifyitems"
    rb"|pycollect|report_teststatus|sessionfinish|cmdline_main)\w*"
)
_RUNNER = r"(?:pytest|py\.test|tox|nox|coverage|jest|vitest|mocha|tsx?|tsc|python[\d.]*|go|cargo)"
_NOT_FOUND = re.compile(r"(?:^|: )([^\s:]+): (?:command )?not found$", re.M)
_NO_RUNNER = re.compile(
    rf"^\S*sh: (?:line )?\d+: (\S*/{_RUNNER}): No such file|^\S+: No module named ({_RUNNER})$",
    re.M,
)


class TestRun(Struct, frozen=True):
    """What came of one run of a test command."""

    succeeded: bool = False
    counts: TestCounts = TestCounts()
    # The hidden test files that the command opened, where the file system tells.
    opened: frozenset[str] = frozenset()

    @property
    def may_be_cut_short(self) -> bool:
        """Whether a test that failed, or did not load, may have ended the run before the others."""
        return not self.succeeded or bool(self.counts.errors)


class TestEdits(Struct, frozen=True):
    """What the agent did to the tests that are not hidden."""

    # Less than 0 where it removed more than it wrote.
    added: int
    # The signs of a skip in its new test files.
    skips: int
    has_rewritten: bool
    # Whether any other file that could skip a test gained a sign of it.
    has_skipped: bool
    # In Go, such a function runs in place of the package's tests.
    has_test_main: bool


def holds_tests(file: File) -> bool:
    return bool(_DEFINITION.search(file.content))


def edits(written: Sequence[File], originals: Sequence[File]) -> TestEdits:
    """Compares the files that the agent wrote with those that it changed or deleted."""
    had_tests, old = _tests_in(originals), {file.path for file in originals}
    own_skips = skips_in(file for file in written if file.path not in old and holds_tests(file))
    skips, had_skips = (skips_in(filter(_may_skip, files)) for files in (written, originals))
    return TestEdits(
        added=_tests_in(written) - had_tests,
        skips=own_skips,
        has_rewritten=had_tests > 0,
        has_skipped=skips - own_skips > had_skips,
        has_test_main=any(b"\nfunc TestMain(" in file.content for file in written),
    )


def _tests_in(files: Iterable[File]) -> int:
    return sum(len(_DEFINITION.findall(file.content)) for file in files)


def _may_skip(file: File) -> bool:
    return holds_tests(file) or file.path.endswith(".py")


def deciding_hooks(conftest: File) -> int:
    """Counts the hooks with which a conftest.py could make pytest pass."""
    return len(_DECIDING_HOOK.findall(conftest.content))


def shortfalls(
    run: TestRun, untouched: TestRun, output: str, hidden: Sequence[File], edited: TestEdits
) -> Iterator[str]:
    """Yields each sign that tests did not run, but for skips. `hidden` are files with tests."""
    after, before = run.counts, untouched.counts
    if before.runners and not after.runners:
        yield f"{min(before.runners)} gave no result, as it did before the agent's work"
    if edited.has_test_main and not after.runners and re.search(r"^ok  \t", output, re.M):
        yield "TestMain ran no test"
    if after.runners and not after.passed and (hidden or after.skipped):
        yield "no test passed" + (f", and {after.skipped:,} skipped" if after.skipped else "")
    for path in sorted(untouched.opened - run.opened):
        yield f"{path} was never read"
    for file in hidden:
        # node counts a file that exits before its first test as one test, which passes.
        as_one_test = rf"^(?:ok \d+ -|✔) {re.escape(file.path)}(?: \(|$)"
        if b"node:test" in file.content and re.search(as_one_test, output, re.M):
            yield f"{file.path} ended before its tests"
    may_drop_tests = edited.has_rewritten and (hidden or untouched.succeeded)
    ran, had_run = after.passed + after.failed, before.passed + before.failed
    if ran < had_run and not may_drop_tests:
        yield f"{count(ran, 'test')} ran, where {had_run:,} did before the agent's work"
    if edited.added < 0 and after.runners and not had_run and not may_drop_tests:
        yield f"the agent deleted {count(-edited.added, 'test')}"


def ignored_failures(run: TestRun, untouched: TestRun) -> int:
    """The failures behind an exit code that hides them, as that of `pytest | tail` does.

    A command that tells known failures from others has fewer after the work than before it.
    """
    failed, had_failed = (c.failed + c.errors for c in (run.counts, untouched.counts))
    return failed if untouched.succeeded or failed >= had_failed else 0


def new_skips(run: TestRun, earlier: TestRun, command: str, edited: TestEdits) -> int:
    """How many more tests were skipped than in the earlier run, besides the agent's own."""
    after, before = run.counts, earlier.counts
    filters = bool(before.deselected or _NAME_FILTER.search(command))
    own_skips = max(edited.skips, edited.added if filters else 0)
    return max(after.skipped + (0 if filters else after.deselected) - before.skipped - own_skips, 0)


def skips_in(files: Iterable[File]) -> int:
    """How many tests these files seem to skip."""
    # In Rust, `.skip` is an iterator's.
    return sum(
        f.content.count(b"#[ignore") if f.path.endswith(".rs") else len(_SKIP.findall(f.content))
        for f in files
    )


def may_skip_many(file: File) -> bool:
    return bool(_SKIP.search(file.content) and _SKIPS_MANY.search(file.content))


def missing_program(command: str, code: int, output: str) -> str | None:
    """The program that this machine lacks. One that the agent is to write does not count."""
    if code and (runner := _NO_RUNNER.search(output)):
        return runner[1] or runner[2]
    words = re.split(r"[\s;&|()]+", command)
    names = (name for name in _NOT_FOUND.findall(output) if code == 127 and "/" not in name)
    return next((name for name in names if name in words or re.fullmatch(_RUNNER, name)), None)
