"""One version of the user's files, and which of them may be shown to an agent.

Suites, results, secrets and caches lie beside a subject, and are no part of it.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from liftcheck.model.record import MADE_FILES_RECEIPT
from liftcheck.text import decode_lossy

DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})

_NAMES = DEPENDENCY_FOLDERS | {
    *(".git", ".gitignore", ".gitattributes", ".github", ".hg", ".svn"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox"),
    *(".DS_Store", "Thumbs.db", ".idea", ".vscode"),
    *(".liftcheck", "liftcheck.toml", ".envrc", ".npmrc", ".netrc"),
}
_PATTERN = re.compile(r"\.env(\..*)?|.*(\.env|\.py[co]|\.sw[op]|\.egg-info|\.orig|~)|\.#.*")

_REPORT_SUFFIXES = (".json", ".jsonl", ".html", ".md", ".xml", ".csv", ".txt", ".log")
# What `--out` writes. The first two tell such a folder.
OUT_FILES = ("results.jsonl", "run.json", "result.json", "summary.md")
_ARM_FOLDERS = ("with_skill", "without_skill", "old_skill", "new_skill")
_HEAD_BYTES = 4096
# How the reports of liftcheck begin, and the suites and results of other tools.
_OPENINGS = re.compile(
    r"""
      <meta\ name="generator"\ content="liftcheck
    | \A\#\#\ liftcheck:
    | <testsuites\ name="liftcheck
    | \Asuite,[^\n]*\bcase,[^\n]*\barm,
    | \A\s*\{\s*"schema":[^{]*(?:\{[^{]*)?"status":\s*"(?:in)?complete"
    | "format":\s*"liftcheck-
    """,
    re.VERBOSE,
)
_JSON_SUITE_KEYS = re.compile(
    r'"should_trigger"\s*:\s*[tf]|"evals"\s*:\s*\[|"(?:run_summary|eval_id)"\s*:'
    r'|"passed"\s*:\s*(?:true|false),\s*"evidence"'
)


@dataclass(frozen=True)
class Tree:
    """One version: `folder` holds what the working tree has at `working`."""

    working: Path
    folder: Path
    # Symbolic links may lead into these, and nowhere else.
    bounds: tuple[Path, ...]
    commit: str | None = None
    # A subject's path in the working tree, and the one that it had in this version.
    moved: tuple[Path, Path] | None = None
    # A commit's files are written only as they are asked for, by their paths under `folder`.
    fetch: Callable[..., None] = field(default=lambda *paths: None, compare=False)

    @property
    def is_old(self) -> bool:
        return self.folder != self.working

    def at(self, path: Path) -> Path:
        """Finds where this version keeps the working tree's `path`."""
        if self.moved and path.is_relative_to(self.moved[0]):
            path = self.moved[1] / path.relative_to(self.moved[0])
        if path.is_relative_to(self.working):
            return self.folder / path.relative_to(self.working)
        return path

    def holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(bound) for bound in self.bounds)

    def files(self, start: Path, left_out: Iterable[Path]) -> Iterator[Path]:
        """Yields the files under `start` that may be shown to an agent, in a fixed order."""
        hidden = {form for path in left_out for form in (path, self.at(path))}
        # A suite file's folder may be the subject itself.
        hidden -= {start, *start.parents}
        return self._walk(start, (Path(os.path.realpath(start)),), hidden)

    def _walk(self, folder: Path, inside: tuple[Path, ...], hidden: set[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if is_excluded(path.name) or path in hidden:
                continue
            real = inside[-1] / path.name
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                if not self._may_follow(real, inside, hidden):
                    continue
            if real in hidden:
                continue
            if path.is_dir():
                if not is_foreign_folder(path):
                    yield from self._walk(path, (*inside, real), hidden)
            elif path.is_file() and not is_result(path):
                yield path

    def _may_follow(self, real: Path, inside: tuple[Path, ...], hidden: set[Path]) -> bool:
        bound = next((bound for bound in self.bounds if real.is_relative_to(bound)), None)
        if bound is None or any(folder.is_relative_to(real) for folder in inside):
            return False
        # The steps that the subject shares are not judged: it may itself lie under an `evals`.
        steps = [step for step in (real, *real.parents) if not inside[0].is_relative_to(step)]
        return not any(
            step in hidden or is_excluded(step.name) or is_foreign_folder(step)
            for step in steps
            if step.is_relative_to(bound)
        )


def is_excluded(name: str) -> bool:
    return name in _NAMES or bool(_PATTERN.fullmatch(name))


def is_foreign_folder(folder: Path) -> bool:
    """Tells whether it holds suites, another tool's runs or installed packages."""
    if (folder / "SKILL.md").exists():
        return False
    return (
        folder.name.lower() == "evals"
        or (folder.name.endswith("-workspace") and any(folder.glob("iteration-*")))
        or (folder / "pyvenv.cfg").exists()
        or (folder / MADE_FILES_RECEIPT).exists()
        or _holds_graded_runs(folder)
    )


def _holds_graded_runs(folder: Path) -> bool:
    """Recognises skill-creator's results, which hold the assertions and earlier answers."""
    if re.fullmatch(r"iteration[-_]?\d+", folder.name):
        marks = ("eval*", "*/*_skill", "benchmark.*", "feedback.json", "**/grading.json")
        return any(any(folder.glob(mark)) for mark in marks)
    return folder.name in _ARM_FOLDERS or (folder / "eval_metadata.json").exists()


def is_result(file: Path) -> bool:
    """Tells whether a run wrote it, or it holds another suite's cases."""
    if file.suffix not in _REPORT_SUFFIXES:
        return False
    if file.name in OUT_FILES and all(file.with_name(name).exists() for name in OUT_FILES[:2]):
        return True
    with file.open("rb") as opened:
        return reads_as_result(file, opened.read(_HEAD_BYTES))


def reads_as_result(file: Path, content: bytes) -> bool:
    if file.suffix not in _REPORT_SUFFIXES or file.name == "SKILL.md":
        return False
    head = decode_lossy(content[:_HEAD_BYTES])
    # The shell makes the file of `liftcheck run > out.json` before anything is read.
    if not head or _OPENINGS.search(head):
        return True
    return file.suffix == ".json" and bool(_JSON_SUITE_KEYS.search(head))
