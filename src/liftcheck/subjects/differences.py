"""How the working tree differs from one old version. All suites of a command share it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from liftcheck.subjects.git import Git
from liftcheck.subjects.mentions import Mentions
from liftcheck.subjects.tree import Tree, is_excluded
from liftcheck.text import folded


class TreeDiff:
    def __init__(self, old: Tree, env: Mapping[str, str]) -> None:
        self._old = old
        self._git = Git(old.working, env)

    @cached_property
    def files(self) -> frozenset[Path]:
        """The working tree's files that the old version lacks, has otherwise, or alone has."""
        old = self._old
        if old.commit:
            return frozenset(old.working / name for name in self._git.changed_since(old.commit))
        then = (old.working / file.relative_to(old.folder) for file in _files(old.folder))
        every = {*then, *_files(old.working)}
        return frozenset(file for file in every if not same_file(file, old.at(file)))

    @cached_property
    def mentions(self) -> Mentions:
        """The files of both versions, by the names that code would call them."""
        top = self._old.working
        if self._old.commit:
            present: Iterable[Path] = (top / name for name in self._git.files())
        else:
            present = Tree(top, top, self._old.bounds).files(top, ())
        return Mentions({*self.files, *present}, top)

    def surely_spare(self, paths: Iterable[Path]) -> bool:
        """Tells whether git vouches that these files and folders are all as they were."""
        if not self._old.commit:
            return False
        doubtful, above_doubtful = self._doubtful
        return all(
            path.is_relative_to(self._old.working)
            and _key(path) not in above_doubtful
            and doubtful.isdisjoint(map(_key, (path, *path.parents)))
            for path in paths
        )

    @cached_property
    def _doubtful(self) -> tuple[set[str], set[str]]:
        """The paths that changed or that git cannot vouch for, and the folders that hold them."""
        unwatched = (self._old.working / name for name in self._git.unwatched())
        ignored = self._git.ignored()
        paths = {*self.files, *unwatched, *ignored}
        # A cache inside a skill or a fixture is no part of it.
        litter = {path for path in ignored if path.name in ("__pycache__", ".DS_Store")}
        above = {folder for path in paths - litter for folder in path.parents}
        return set(map(_key, paths)), set(map(_key, above))


def same_file(file: Path, other: Path) -> bool:
    return file.is_file() and other.is_file() and file.read_bytes() == other.read_bytes()


def _key(path: Path) -> str:
    return folded(str(path))


def _files(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if not is_excluded(name)]
        yield from (Path(folder, name) for name in names if not is_excluded(name))
