"""Which commits have the same dependencies, and so can share an install."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from liftcheck.authoring.init.from_commits.history import Commit, History
from liftcheck.model.content import Json, digest

DEPENDENCY_FILE = re.compile(
    r"(.*/)?(package\.json|Cargo\.toml|go\.(mod|sum)|pyproject\.toml)|setup\.(py|cfg)"
    r"|[\w-]*(requirements|constraints)[\w/-]*\.txt|package-lock\.json|pnpm-lock\.yaml|\w+\.lock"
)
# A project's own version. That of a locked package comes with a checksum, which is compared.
_VERSION_LINE = re.compile(r'^\s*"?version"?\s*[:=].*', re.M)
_DEPENDENCY_KEY = re.compile(r"depend|requires|workspace|overrides|^(scripts|name|poetry)$", re.I)


class Dependencies:
    def __init__(self, history: History) -> None:
        self._history = history
        self._fingerprint = cache(self._read)

    def are_changed_by(self, commit: Commit) -> bool:
        return self._fingerprint(commit.parent) != self._fingerprint(commit.hash)

    def first_with_same(self, commit: str) -> str:
        """Finds the oldest ancestor whose install serves this commit.

        An install from a later commit could hold the very change that a task asks for.
        """
        names = list(filter(DEPENDENCY_FILE.fullmatch, self._history.tree(commit).entries))
        earliest = commit
        for ancestor in self._history.changes_to(names, commit) if names else ():
            if self._fingerprint(ancestor) != self._fingerprint(commit):
                break
            earliest = ancestor
        return earliest

    def _read(self, commit: str) -> str:
        tree = self._history.tree(commit)
        return digest(
            {
                name: repr(list(_declared(tree.data(name))))
                if name.endswith(("package.json", "pyproject.toml"))
                else _VERSION_LINE.sub("", tree.text(name))
                for name in filter(DEPENDENCY_FILE.fullmatch, tree.entries)
            }
        )


def _declared(manifest: Json) -> Iterator[tuple[str, Any]]:
    for key, value in manifest.items():
        if _DEPENDENCY_KEY.search(key):
            yield key, value
        elif key in ("project", "tool", "build-system") and isinstance(value, dict):
            yield from _declared(value)
