"""The files that code may run, found by the names that it mentions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from liftcheck import limits
from liftcheck.text import decode_lossy

_WORD = re.compile(r"[\w@.-]+(?:/[\w@.-]+)*")
PROSE = (".md", ".markdown", ".mdx", ".rst")
_DATA = (*PROSE, ".txt", ".yaml", ".yml", ".jsonl", ".csv", ".html", ".png", ".jpg", ".svg")
# These stand for their folder in an import.
_ENTRY_POINTS = ("__init__", "__main__", "index", "mod")
# Code that names more files than this is taken to run all of the repository.
_MOST_FOLLOWED = 500


def module_name(file: Path) -> str | None:
    """Gives the word by which code would import the file. One that holds data has none."""
    stem, _, suffix = file.name.rpartition(".")
    return None if f".{suffix}" in _DATA else file.parent.name if stem in _ENTRY_POINTS else stem


class Mentions:
    """The repository's files, by the words that code would name them with."""

    def __init__(self, files: Iterable[Path], top: Path) -> None:
        self.files = frozenset(files)
        self._depth = len(top.parts)
        self._by_name: defaultdict[str, set[Path]] = defaultdict(set)
        self._by_module: defaultdict[str, set[Path]] = defaultdict(set)
        for file in self.files:
            for step in file.parts[self._depth :]:
                self._by_name[step].add(file)
            if module := module_name(file):
                self._by_module[module].add(file)

    def reached(self, start: list[Path], passed_over: set[Path]) -> set[Path] | None:
        """Follows names and links from these files. None is any file, as for `npm test`."""
        queue, seen = list(start), set(start)
        for file in queue:
            if len(seen) > _MOST_FOLLOWED:
                return None
            following = {*self._named_in(file), *self._linked_to(file)} - seen - passed_over
            seen |= following
            queue += following
        return seen or None

    def _linked_to(self, file: Path) -> Iterable[Path]:
        """Lists the links on the way to a file, and where they end: a file, or a folder's files."""
        real = Path(os.path.realpath(file))
        if real == file:
            return ()
        links = [step for step in (file, *file.parents) if step.is_symlink()]
        inside = self._by_name.get(real.name, ()) if file in links else ()
        return (real, *links, *(other for other in inside if real in other.parents))

    def _named_in(self, file: Path) -> set[Path]:
        if file.suffix in _DATA or not file.is_file():
            return set()
        with file.open("rb") as opened:
            text = decode_lossy(opened.read(limits.MIB))
        named: set[Path] = set()
        for word in set(_WORD.findall("" if "\0" in text else text)):
            last = word.rpartition("/")[2].rstrip(".")
            named.update(self._by_name.get(last, ()))
            named.update(*(self._by_module.get(part, ()) for part in last.split(".")))
        return named
