"""Writes an old version of the repository, to be read, or run with today's installed packages."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from liftcheck.subjects.git import Entry, Git
from liftcheck.subjects.tree import DEPENDENCY_FOLDERS, Tree
from liftcheck.text import folded

# What installing a Python project leaves among its sources.
_BUILT = ("_version.py", ".so", ".egg-info")
_NOT_COPIED = DEPENDENCY_FOLDERS | {".git", ".liftcheck", "__pycache__"}
# Past this many paths a command line may be too long, and to write everything costs little more.
_MOST_PATHS = 1000


def from_commit(git: Git, commit: str, into: Path) -> Tree:
    """Makes a commit's tree, which holds nothing until its `fetch` is called."""
    # Readers take this for the edge of the repository.
    (into / ".git").mkdir(parents=True)
    fetch = _PartialCheckout(git, commit, into).fetch
    return Tree(git.folder, into, (into, git.folder), commit, fetch=fetch)


class _PartialCheckout:
    def __init__(self, git: Git, commit: str, into: Path) -> None:
        self._git = git
        self._commit = commit
        self._into = into
        self._asked: set[PurePosixPath] = set()
        self._written: set[str] = set()
        self._every_entry: list[Entry] | None = None

    def fetch(self, *paths: Path) -> None:
        """Writes these files or folders, and whatever the links in and above them lead to."""
        while names := self._missing(paths):
            if len(names) > _MOST_PATHS:
                names = {PurePosixPath()}
            self._asked |= names
            entries = self._entries(names)
            self._write(entries)
            paths += tuple(self._into / e.name for e in entries if e.mode == "120000")

    def _missing(self, paths: Iterable[Path]) -> set[PurePosixPath]:
        real = (Path(os.path.realpath(path)) for path in paths)
        inside = (path.relative_to(self._into) for path in real if path.is_relative_to(self._into))
        names = (PurePosixPath(path.as_posix()) for path in inside)
        return {name for name in names if self._asked.isdisjoint(_steps(name))}

    def _entries(self, names: set[PurePosixPath]) -> list[Entry]:
        # A folder on the way may be a link or a submodule, and its attributes decide line ends.
        above = {folder for name in names for folder in name.parents}
        steps = {*above, *(folder / ".gitattributes" for folder in above)} - {PurePosixPath()}
        entries = self._git.entries(self._commit, map(str, steps), deep=False) if steps else []
        entries += self._git.entries(self._commit, map(str, names))
        held = {str(step) for entry in entries for step in _steps(PurePosixPath(entry.name))}
        for name in names:
            if str(name) not in held and _ignores_case(self._git.folder, name):
                entries += self._spelt_otherwise(name)
        return [
            e for e in dict.fromkeys(entries) if e.kind != "tree" and e.name not in self._written
        ]

    def _spelt_otherwise(self, name: PurePosixPath) -> list[Entry]:
        """Finds what the commit has at this path in another letter case, and renames it."""
        if self._every_entry is None:
            self._every_entry = self._git.entries(self._commit)
        depth, wanted = len(name.parts), folded(str(name))
        return [
            entry._replace(name=str(name.joinpath(*steps[depth:])))
            for entry in self._every_entry
            if folded("/".join((steps := entry.name.split("/"))[:depth])) == wanted
        ]

    def _write(self, entries: list[Entry]) -> None:
        if not entries:
            return
        self._git.check_out(entries, self._into)
        self._written.update(entry.name for entry in entries)
        resized = []
        for entry in entries:
            old, now = self._into / entry.name, self._git.folder / entry.name
            if entry.kind == "commit" and now.is_dir():
                old.rmdir()
                old.symlink_to(now)
            elif entry.mode.startswith("100") and now.is_file() and not now.is_symlink():
                before, after = old.stat(), now.stat()
                if before.st_mode != after.st_mode and not self._git.tracks_modes():
                    shutil.copymode(now, old)
                if before.st_size != after.st_size:
                    resized.append(entry)
        # A checkout may convert line ends or leave LFS pointers where the working tree has not.
        for entry in self._git.same_as_committed(resized) if resized else ():
            shutil.copyfile(self._git.folder / entry.name, self._into / entry.name)


def _steps(name: PurePosixPath) -> tuple[PurePosixPath, ...]:
    return (name, *name.parents)


def _ignores_case(top: Path, name: PurePosixPath) -> bool:
    """Tells whether this path exists, on a disk that also finds it in another letter case."""
    return os.path.lexists(top / name) and os.path.lexists(top / str(name).swapcase())


def from_folder(
    given: Tree, into: Path, leaves_out: Callable[[Path], bool] = lambda path: False
) -> Tree:
    """Copies an old version, since running code in the user's own folder would write to it.

    `leaves_out` is asked about paths of the working tree.
    """

    def skipped(folder: str, names: list[str]) -> list[str]:
        working = given.working / Path(folder).relative_to(given.folder)
        return [name for name in names if name in _NOT_COPIED or leaves_out(working / name)]

    shutil.copytree(given.folder, into, symlinks=True, ignore=skipped)
    copy = Tree(given.working, into, (into, *given.bounds))
    # What the old copy has installed for itself comes first.
    lend_dependencies(Tree(given.folder, into, copy.bounds))
    lend_dependencies(copy)
    return copy


def lend_dependencies(tree: Tree) -> None:
    """Links the working tree's installed packages into a copy that lacks them."""
    for folder, names, _ in os.walk(tree.folder):
        names[:] = [name for name in names if name not in DEPENDENCY_FOLDERS]
        lender = tree.working / Path(folder).relative_to(tree.folder)
        for installed in lender.iterdir() if lender.is_dir() else ():
            borrowed = Path(folder, installed.name)
            if os.path.lexists(borrowed):
                continue
            if installed.name == "node_modules" and installed.is_dir():
                _mirror_packages(installed, borrowed, tree)
            elif installed.name.endswith(_BUILT) or os.path.isfile(installed / "pyvenv.cfg"):  # noqa: PTH113
                borrowed.symlink_to(installed)


def _mirror_packages(installed: Path, borrowed: Path, tree: Tree) -> None:
    """Links to the installed packages, with a workspace's own leading to the old code."""
    borrowed.mkdir()
    for package in installed.iterdir():
        real = Path(os.path.realpath(package))
        if package.name.startswith("@") and package.is_dir():
            _mirror_packages(package, borrowed / package.name, tree)
        else:
            own = "node_modules" not in real.parts
            (borrowed / package.name).symlink_to(tree.at(real) if own else package)
