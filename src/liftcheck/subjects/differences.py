"""How the working tree differs from one commit. All suites of a command share it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from liftcheck.subjects.git import Git
from liftcheck.subjects.mentions import Mentions
from liftcheck.subjects.tree import Tree
from liftcheck.text import decode_lossy, folded, split_frontmatter


class TreeDiff:
    def __init__(self, git: Git, old: Tree) -> None:
        assert old.commit
        self._git, self._top, self._commit = git, git.folder, old.commit
        self._old = replace(old, moved=None)
        self._has_deleted = False

    @cached_property
    def files(self) -> frozenset[Path]:
        """The working tree's files that the commit lacks, has otherwise, or alone has."""
        return frozenset(self._top / name for name in self._git.changed_since(self._commit))

    @cached_property
    def deleted(self) -> list[Path]:
        return [self._top / name for name in self._git.deleted_since(self._commit)]

    def fetch_deleted(self) -> None:
        """Writes into the old version the files that it alone has."""
        if not self._has_deleted:
            self._old.fetch(*map(self._old.at, self.deleted))
            self._has_deleted = True

    @cached_property
    def relisted_skills(self) -> list[Path]:
        """The folders of the skills that were added or deleted, or whose frontmatter changed."""
        pages = sorted(file for file in self.files if file.name == "SKILL.md")
        self._old.fetch(*map(self._old.at, pages))
        return [p.parent for p in pages if _frontmatter(p) != _frontmatter(self._old.at(p))]

    @cached_property
    def mentions(self) -> Mentions:
        """The files of both versions, by the names that code would call them."""
        return Mentions({*self.files, *(self._top / name for name in self._git.files())}, self._top)

    def surely_spare(self, paths: Iterable[Path]) -> bool:
        """Tells whether git vouches that these files and folders are all as they were."""
        doubtful, above_doubtful = self._doubtful
        return all(
            path.is_relative_to(self._top)
            and _key(path) not in above_doubtful
            and doubtful.isdisjoint(map(_key, (path, *path.parents)))
            for path in paths
        )

    @cached_property
    def _doubtful(self) -> tuple[set[str], set[str]]:
        """The paths that changed or that git cannot vouch for, and the folders that hold them."""
        unwatched = (self._top / name for name in self._git.unwatched())
        ignored = self._git.ignored()
        paths = {*self.files, *unwatched, *ignored}
        # A cache inside a skill or a fixture is no part of it.
        litter = {path for path in ignored if path.name in ("__pycache__", ".DS_Store")}
        above = {folder for path in paths - litter for folder in path.parents}
        return set(map(_key, paths)), set(map(_key, above))


def _frontmatter(page: Path) -> str | None:
    return split_frontmatter(decode_lossy(page.read_bytes()))[0] if page.is_file() else None


def _key(path: Path) -> str:
    return folded(str(path))
