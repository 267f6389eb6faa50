"""An old version of the repository, for a command that takes its text from there by itself."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from liftcheck.subjects import old_copy
from liftcheck.subjects.tree import Tree

# What these hold was built from today's text.
_BUILT = frozenset({"__pycache__", ".liftcheck", ".next", "build", "dist", "out", "target"})


def runnable_copy(
    old: Tree,
    into: Path,
    program: Collection[Path],
    answers: Collection[Path],
    ignored: Iterable[Path],
) -> Tree:
    """Copies `old` without the suite's answers, and lends it what git ignores, such as `.env`."""
    needed = {step for file in program for step in (file, *file.parents)}

    def is_answer(path: Path) -> bool:
        return path not in needed and any(map(path.is_relative_to, answers))

    copy = old_copy.from_folder(old, into, is_answer)
    for path in ignored:
        if not (path.name in _BUILT or is_answer(path) or os.path.lexists(copy.at(path))):
            lend(copy, path, as_link=True)
    return copy


def lend(copy: Tree, path: Path, *, as_link: bool) -> None:
    """Puts the working tree's `path` into the copy."""
    target = copy.at(path)
    # Through a link, as to a virtual environment, this would write to the user's own files.
    if Path(os.path.realpath(target.parent)).is_relative_to(copy.folder):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if as_link:
            target.symlink_to(path)
        else:
            shutil.copy2(path, target, follow_symlinks=False)


def edited(copy: Tree, files: Iterable[Path]) -> dict[Path, bytes | None]:
    """Gives the old content of each file that differs in the copy, and None if it is new."""
    contents = ((file, _content(copy.at(file))) for file in files)
    return {file: old for file, old in contents if old != _content(file)}


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
