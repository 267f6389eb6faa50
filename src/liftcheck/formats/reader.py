"""How a suite format plugs into discovery."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from liftcheck.diagnostics import Place, shown
from liftcheck.model.suite import Loaded

DATA_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")


class Search(Struct, frozen=True):
    """What a reader is told about the search that reached a path."""

    # The path that the user gave, made absolute.
    start: Path
    # No fixture may lie outside this folder: the repository, where there is one.
    top: Path
    require_tag: tuple[str, ...] | bool = ()
    custom_keys: frozenset[str] = frozenset()
    # By folder, the skills below it, so that one search walks it once.
    skills: dict[Path, list[Path]] = {}


class Claim(Struct, frozen=True):
    """What a reader found at a path."""

    loaded: Loaded
    # Files and folders that belong to it, which are then offered to no reader.
    taken: tuple[Path, ...] = ()

    @classmethod
    def not_run(cls, path: Path, message: str, hint: str) -> "Claim":
        """Claims a file that only looks like a suite, with a warning in case it is one."""
        return cls(Loaded(problems=(Place(shown(path)).warning("not-run", message, hint),)))


class Reader(Protocol):
    def __call__(self, path: Path, search: Search, /) -> Claim | None:
        """Reads the suites at `path`, or returns None where it is not in this format.

        Every folder is offered before what it holds, and so is every JSON, JSONL and YAML file,
        and a file of any kind that the user names. Bad content is a Problem, never an exception.
        """


def children(folder: Path) -> list[Path]:
    """Lists a folder in order of name. One that cannot be listed has no children."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
