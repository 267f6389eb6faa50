"""Writes an old version of the repository, to be read, or run with today's installed packages."""

import os
import shutil
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path

from liftcheck.subjects.git import Entry, Git
from liftcheck.subjects.tree import DEPENDENCY_FOLDERS, Tree
from liftcheck.text import folded

# What installing a Python project leaves among its sources.
_BUILT = ("_version.py", ".so", ".egg-info")
_NOT_COPIED = DEPENDENCY_FOLDERS | {".git", ".liftcheck", "__pycache__"}


def from_commit(git: Git, commit: str, into: Path) -> Tree:
    """Makes a commit's tree, which holds nothing until its `fetch` is called."""
    # Readers take this for the edge of the repository.
    (into / ".git").mkdir(parents=True)
    fetch = _PartialCheckout(git, commit, into).fetch
    return Tree(git.folder, into, (into, git.folder), commit, fetch=fetch)


class _PartialCheckout:
    def __init__(self, git: Git, commit: str, into: Path) -> None:
        self._git, self._into = git, into
        self._listing = git.listing(commit)
        self._asked: set[str] = set()
        self._written: set[str] = set()

    def fetch(self, *paths: Path) -> None:
        """Writes these files or folders, and whatever the links in and above them lead to."""
        while names := self._names(paths) - self._asked:
            self._asked |= names
            needed = {entry.name: entry for name in names for entry in self._needed_for(name)}
            entries = [entry for entry in needed.values() if entry.name not in self._written]
            if not entries:
                return
            self._write(entries)
            paths += tuple(self._into / e.name for e in entries if e.mode == "120000")

    def _names(self, paths: Iterable[Path]) -> set[str]:
        """Follows the links that are written so far, and gives the names in the commit."""
        top = f"{self._into.as_posix()}/"
        real = (f"{os.path.realpath(path).replace(os.sep, '/')}/" for path in paths)
        return {path.removeprefix(top).rstrip("/") for path in real if path.startswith(top)}

    def _needed_for(self, name: str) -> list[Entry]:
        listing = self._listing
        entries = listing.at(name) or listing.under(name) or self._spelt_otherwise(name)
        # A folder on the way may be a link or a submodule, and its attributes decide line ends.
        for folder in accumulate((f"{step}/" for step in name.split("/")[:-1]), initial=""):
            entries += listing.at(folder.rstrip("/")) + listing.at(f"{folder}.gitattributes")
        return entries

    def _spelt_otherwise(self, name: str) -> list[Entry]:
        """Finds and renames what the commit has in another letter case, if the disk ignores it."""
        if not all(os.path.lexists(self._git.folder / form) for form in (name, name.swapcase())):
            return []
        depth = name.count("/") + 1
        return [
            entry._replace(name="/".join([name, *steps[depth:]]))
            for entry in self._listing.under("")
            if folded("/".join((steps := entry.name.split("/"))[:depth])) == folded(name)
        ]

    def _write(self, entries: list[Entry]) -> None:
        """Checks the entries out, with today's submodules and none of git's own conversions."""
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
