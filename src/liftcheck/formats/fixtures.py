"""Reads the files that a case hands to the agent, and stages them at paths that tell nothing."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, shown
from liftcheck.formats.locate import is_skill_or_plugin
from liftcheck.formats.nodes import quoted
from liftcheck.model.content import File
from liftcheck.text import decode_lossy

FIXTURE_FOLDERS = ("fixtures", "files")
UNDER_FIXTURES = re.compile(r"(?<![\w-])evals/(?:[\w.-]+/)?(?:fixtures|files)(?![\w-])")
_PATH_IN_TEXT = re.compile(r"[\w./-]++")
_LITTER = frozenset({".git", ".liftcheck", "__pycache__", ".DS_Store"})
_SUITE_BYTES = 4 * limits.FIXTURE_BYTES


class NamedFixture(Struct, frozen=True):
    """A file or folder as a case names it. `target` None leaves its new path to us."""

    typed: str
    place: Place
    target: str | None = None


class Staged(Struct, frozen=True):
    files: tuple[File, ...] = ()
    # Each way to write a fixture's old path, with its path in the trial's folder.
    moves: dict[str, str] = {}
    # The files and folders that were read.
    sources: tuple[Path, ...] = ()
    # Those that were given an absolute path, less its first slash. No real disk gets them.
    absolute: tuple[File, ...] = ()

    def rewrite(self, text: str) -> str:
        """Replaces the fixtures' old paths in `text` with their new ones."""
        present = sorted((old for old in self.moves if old in text), key=len, reverse=True)
        if not present:
            return text
        spellings = "|".join(map(re.escape, present))
        whole_path = rf"(?<![\w./-])(?:\.\.?/)*+({spellings})(?![\w-]|\.\w)(/(?=[\w.]))?"

        def moved(old_path: re.Match[str]) -> str:
            new, slash = self.moves[old_path[1]], old_path[2] or ""
            return "" if new == "." and slash else new + slash

        return re.sub(whole_path, moved, text)


class Fixtures:
    """One suite's access to the disk. Nothing outside `top` is read, and no file twice.

    `root` is the folder that holds `evals/`; `suite_files` are the files and folders with
    checks or answers in them; a folder called one of `hidden_names` never shows in a new path.
    """

    def __init__(
        self,
        root: Path,
        top: Path,
        suite_files: Iterable[Path] = (),
        hidden_names: Iterable[str] = (),
    ) -> None:
        self._root = root
        self._top = top.resolve()
        self._suite_files = {path.resolve() for path in suite_files}
        self.hidden_names = {*hidden_names, *([root.name] if is_skill_or_plugin(root) else [])}
        self._read: dict[Path, File] = {}
        self._bytes = 0

    def may_read(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._top)

    def find(self, typed: str, bases: Sequence[Path]) -> Path | None:
        """Finds `typed` from the first of `bases` where it exists. It may still lie outside."""
        for spelling in dict.fromkeys((typed, typed.replace("\\", "/"))):
            for base in bases:
                if os.path.lexists(path := os.path.normpath(base / os.fsdecode(spelling.encode()))):
                    return Path(path)
        return None

    def named_in(
        self,
        prompt: str,
        place: Place,
        bases: Sequence[Path],
        folder: Path | None = None,
        wanted: Sequence[NamedFixture] = (),
    ) -> list[NamedFixture]:
        """Finds the fixtures that a prompt names by their path, and that are not `wanted` already.

        They lie in the `fixtures/` or `files/` of an `evals/`, or in the suite's own `folder`.
        """
        if "/" not in prompt:
            return []
        had = [path for fixture in wanted if (path := self.find(fixture.typed, bases))]
        named: dict[Path, NamedFixture] = {}
        for word in dict.fromkeys(_PATH_IN_TEXT.findall(prompt)):
            typed = word.rstrip("./")
            path = self.find(typed, bases) if "/" in word and len(word) < 500 else None
            if path and typed and path.is_relative_to(self._top):
                inside = path.relative_to(self._top).as_posix()
                if UNDER_FIXTURES.search(f"{self._top.name}/{inside}") or (
                    folder and path.is_relative_to(folder)
                ):
                    named.setdefault(path, NamedFixture(typed, place))
        # A folder that holds a listed file is only where the prompt says that file is.
        return [
            fixture
            for path, fixture in named.items()
            if not any(path.is_relative_to(other) or other.is_relative_to(path) for other in had)
        ]

    def read(
        self, path: Path, destination: str, place: Place, problems: list[Problem]
    ) -> tuple[File, ...] | None:
        """Reads a file as `destination`, or a folder's files below it (it may be "")."""
        try:
            files: list[File] = []
            size = 0
            for source, name in self._walk(path, PurePosixPath(destination), place, ()):
                files.append(self._file(source, name, place))
                size += len(files[-1].content)
                if size > limits.FIXTURE_BYTES or len(files) > limits.KEPT_FILES:
                    raise _too_large(path, place)
            return tuple(files)
        except SuiteError as error:
            problems.extend(error.problems)
        except (OSError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its links form a loop"
            message = f"fixture {quoted(shown(path), 200)} cannot be read: {cause}"
            problems.append(place.error("missing-fixture", message, "fix the path or the link"))
        return None

    def stage(
        self, wanted: Sequence[NamedFixture], bases: Sequence[Path], problems: list[Problem]
    ) -> Staged | None:
        """Reads one case's fixtures. None where any of them has a problem."""
        files: dict[str, File] = {}
        moves: dict[str, str] = {}
        sources: list[Path] = []
        before = len(problems)
        for fixture in wanted:
            path = self.find(fixture.typed, bases)
            if path is None:
                problems.append(self._missing(fixture, bases[0]))
                continue
            destination = self._neutral(path) if fixture.target is None else fixture.target
            read = self.read(path, destination, fixture.place, problems) or ()
            if any(files.get(file.path, file) != file for file in read):
                destination = f"{len(sources) + 1}/{destination}".rstrip("/")
                read = self.read(path, destination, fixture.place, problems) or ()
            files.update((file.path, file) for file in read)
            moves = _moves(path, fixture.typed, destination) | moves
            sources.append(path)
        if len(problems) > before:
            return None
        return Staged(tuple(files.values()), moves, tuple(sources))

    def _missing(self, wanted: NamedFixture, base: Path) -> Problem:
        path = Path(os.path.normpath(base / wanted.typed))
        if not path.is_relative_to(self._top) and not path.is_relative_to(self._root):
            return _outside(wanted.typed, wanted.place)
        message = f"fixture {quoted(wanted.typed, 200)} does not exist"
        hint = f"add it, or fix the path, which starts from {quoted(shown(base), 200)}"
        return wanted.place.error("missing-fixture", message, hint)

    def _neutral(self, path: Path) -> str:
        base = self._root if path.is_relative_to(self._root) else self._top
        parts = list(path.relative_to(base).parts) if path.is_relative_to(base) else [path.name]
        leaf = [] if path.is_dir() else [parts.pop()]
        if "evals" in parts:
            parts = parts[parts.index("evals") + 1 :]
            if parts and parts[0] in FIXTURE_FOLDERS:
                del parts[0]
        named = [i for i, part in enumerate(parts) if part in self.hidden_names]
        return "/".join(parts[named[-1] + 1 if named else 0 :] + leaf)

    def _walk(
        self, path: Path, name: PurePosixPath, place: Place, above: tuple[Path, ...]
    ) -> Iterator[tuple[Path, str]]:
        real = path.resolve()
        if not real.is_relative_to(self._top):
            raise SuiteError([_outside(shown(path), place)])
        if not self._suite_files.isdisjoint((real, *real.parents)):
            message = f"fixture {quoted(shown(path), 200)} is part of the suite"
            hint = (
                "keep fixtures in evals/fixtures/, since the agent must not see checks or answers"
            )
            raise SuiteError([place.error("suite-as-fixture", message, hint)])
        if real in above or len(above) > limits.NESTING_DEPTH:
            raise RuntimeError
        mode = real.stat().st_mode
        if stat.S_ISREG(mode):
            yield real, str(name)
        elif stat.S_ISDIR(mode):
            for child in sorted(path.iterdir()):
                if child.name not in _LITTER:
                    yield from self._walk(child, name / child.name, place, (*above, real))
        else:
            raise OSError(0, "it is not a regular file")

    def _file(self, real: Path, name: str, place: Place) -> File:
        if real not in self._read:
            status = real.stat()
            if status.st_size > min(limits.FIXTURE_BYTES, _SUITE_BYTES - self._bytes):
                raise _too_large(real, place)
            self._bytes += status.st_size
            self._read[real] = File("", real.read_bytes(), bool(status.st_mode & stat.S_IXUSR))
        known = self._read[real]
        return File(decode_lossy(os.fsencode(name)), known.content, known.executable)


def fixture_folders(evals: Path) -> list[Path]:
    """Lists where a fixture may lie that only a prompt names, whether or not it is still there."""
    return [evals / name for name in FIXTURE_FOLDERS]


def inner_path(typed: str) -> str | None:
    """Gives a path in the trial's folder its plain form. Returns None for any other path."""
    path = PurePosixPath(typed.replace("\\", "/"))
    leaves = path.is_absolute() or ".." in path.parts
    if leaves or not typed.isprintable() or any(len(part.encode()) > 255 for part in path.parts):
        return None
    return "/".join(path.parts)


def _moves(path: Path, typed: str, destination: str) -> dict[str, str]:
    """Maps each tail of the old path that the new one lacks, and of its folders, to the new."""
    old, new = list(path.parts), list(PurePosixPath(destination).parts)
    as_typed = typed.removeprefix("./").rstrip("/")
    moves = {as_typed: destination or "."} if "/" in typed.strip("/") else {}
    while True:
        for start in range(len(old) - 1):
            moves.setdefault(str(PurePosixPath(*old[start:])), "/".join(new) or ".")
        if not new or new.pop() != old.pop() or "evals" not in old[:-1]:
            break
    return {
        old: new for old, new in moves.items() if old != new and not destination.endswith(f"/{old}")
    }


def _outside(name: str, place: Place) -> Problem:
    message = f"fixture {quoted(name, 200)} leads outside the repository"
    return place.error("fixture-outside", message, "copy the file into evals/fixtures/")


def _too_large(path: Path, place: Place) -> SuiteError:
    message = (
        f"fixture {quoted(shown(path), 200)} is past the limit of {limits.KEPT_FILES:,} files or"
        f" {limits.FIXTURE_BYTES // limits.MIB} MiB ({_SUITE_BYTES // limits.MIB} MiB a suite)"
    )
    hint = "make it smaller, or create it with a `scaffold` script"
    return SuiteError([place.error("too-large", message, hint)])
