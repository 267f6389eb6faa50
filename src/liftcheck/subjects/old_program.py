"""An old version of the repository, for a command that takes its text from there by itself."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from liftcheck.diagnostics import shown
from liftcheck.model.agent import Abilities
from liftcheck.model.content import digest
from liftcheck.model.subject import OldCode
from liftcheck.model.suite import Suite
from liftcheck.subjects import old_copy
from liftcheck.subjects.git import Git, NoOldVersion
from liftcheck.subjects.sources import entry_files
from liftcheck.subjects.tree import Tree

# What these hold was built from today's text.
_BUILT = frozenset({"__pycache__", ".liftcheck", ".next", "build", "dist", "out", "target"})


def old_code(
    suite: Suite, abilities: Abilities, old: Tree, against: str, git: Git, into: Path
) -> tuple[OldCode, list[Path]]:
    """Copies `old` without the suite's answers, and lists the command's files that differ there.

    Beside `instructions`, the command's own files stay today's, as they are not under test.
    """
    program = _inside(old, abilities.program.files)
    needed = {step for file in program for step in (file, *file.parents)}

    def is_answer(path: Path) -> bool:
        return path not in needed and any(map(path.is_relative_to, suite.private))

    old.fetch(old.folder)
    copy = old_copy.from_folder(old, into, is_answer)
    # No commit has what git ignores, such as `.env`.
    for path in _inside(old, git.ignored()):
        if not (path.name in _BUILT or is_answer(path) or os.path.lexists(copy.at(path))):
            _lend(copy, path, as_link=True)
    for file in _inside(old, abilities.command_files or ()):
        if suite.instructions and file not in entry_files(suite, suite.instructions):
            _lend(copy, file, as_link=file not in program)
        elif not copy.at(file).exists():
            raise NoOldVersion(
                f"the command names {shown(file)}, which {against} does not have",
                "commit it, or run the source in place of what is built from it",
            )
    contents = ((file, _content(copy.at(file))) for file in program)
    edited = {file: before for file, before in contents if before != _content(file)}
    for new in [file for file, before in edited.items() if before is None and suite.instructions]:
        _lend(copy, new, as_link=False)
        del edited[new]
    version = digest(old.commit, [(shown(file), before) for file, before in edited.items()])
    return OldCode(version, str(copy.working), str(copy.folder), bool(old.commit)), list(edited)


def _inside(tree: Tree, paths: Iterable[str | Path]) -> list[Path]:
    plain = (Path(os.path.normpath(path)) for path in paths)
    return sorted(path for path in plain if path.is_relative_to(tree.working))


def _lend(copy: Tree, path: Path, *, as_link: bool) -> None:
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


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
