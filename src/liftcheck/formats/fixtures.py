"""Reads the files that a case hands to the agent, and stages them at paths that tell nothing."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from liftcheck import limits
from liftcheck.diagnostics import Place, shown
from liftcheck.formats.locate import is_skill_or_plugin
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import InvalidError, Log, has_errors
from liftcheck.model.content import File
from liftcheck.text import decode_lossy

FIXTURE_FOLDERS = ("fixtures", "files")
# The look behind comes second, since a pattern that starts with plain text is found quicker.
UNDER_FIXTURES = re.compile(r"evals/(?<![\w-]evals/)(?:[\w.-]+/)?(?:fixtures|files)(?![\w-])")
# Where a file's content may stand, this may be the file to copy.
BARE_PATH = re.compile(r"[\w-]*+[./][\w./-]++")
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

    `root` is the folder that holds `evals/`, and a path may start from any of `bases`.
    `suite_files` are the files and folders with checks or answers in them.
    """

    def __init__(
        self, root: Path, top: Path, log: Log, bases: Sequence[Path], suite_files: Iterable[Path]
    ) -> None:
        self.root = root
        self.log = log
        self.bases = list(bases)
        # A folder of such a name never shows in a new path.
        self.hidden_names = {root.name} if is_skill_or_plugin(root) else set()
        # The files and folders that the suite was read from, beside its own.
        self.used: dict[Path, None] = {}
        self.top = top.resolve()
        self._suite_files = {path.resolve() for path in suite_files}
        self._read: dict[Path, File] = {}
        self._bytes = 0

    def may_read(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.top)

    def find(self, typed: str) -> Path | None:
        """Finds `typed` from the first base where it exists. It may still lie outside."""
        for spelling in dict.fromkeys((typed, typed.replace("\\", "/"))):
            for base in self.bases:
                if os.path.lexists(path := os.path.normpath(base / os.fsdecode(spelling.encode()))):
                    return Path(path)
        return None

    def named_in(
        self,
        prompt: str,
        place: Place,
        folder: Path | None = None,
        wanted: Sequence[NamedFixture] = (),
    ) -> list[NamedFixture]:
        """Finds the fixtures that a prompt names by their path, and that are not `wanted` already.

        They lie in the `fixtures/` or `files/` of an `evals/`, or in the suite's own `folder`.
        """
        if "/" not in prompt:
            return []
        had = [path for fixture in wanted if (path := self.find(fixture.typed))]
        named: dict[Path, NamedFixture] = {}
        for word in dict.fromkeys(_PATH_IN_TEXT.findall(prompt)):
            typed = word.rstrip("./")
            path = self.find(typed) if "/" in word and len(word) < 500 else None
            if path and typed and path.is_relative_to(self.top):
                inside = path.relative_to(self.top).as_posix()
                if UNDER_FIXTURES.search(f"{self.top.name}/{inside}") or (
                    folder and path.is_relative_to(folder)
                ):
                    named.setdefault(path, NamedFixture(typed, place))
        # A folder that holds a listed file is only where the prompt says that file is.
        return [
            fixture
            for path, fixture in named.items()
            if not any(path.is_relative_to(other) or other.is_relative_to(path) for other in had)
        ]

    def read(self, path: Path, destination: str, place: Place) -> list[File]:
        """Reads a file as `destination`, or a folder's files below it. A faulty one gives none."""
        files: list[File] = []
        size = 0
        try:
            for source, name in self._walk(path, PurePosixPath(destination), place, ()):
                files.append(self._file(source, name, place))
                size += len(files[-1].content)
                if size > limits.FIXTURE_BYTES or len(files) > limits.KEPT_FILES:
                    raise self._too_large(path, place)
        except InvalidError:
            return []
        except (OSError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its links form a loop"
            hint = "fix the path or the link"
            self._refusal(shown(path), place, "missing-fixture", f"cannot be read: {cause}", hint)
            return []
        return files

    def stage(self, wanted: Sequence[NamedFixture]) -> Staged:
        """Reads one case's fixtures. Raises InvalidError once it has logged every faulty one."""
        files: dict[str, File] = {}
        moves: dict[str, str] = {}
        sources: list[Path] = []
        before = len(self.log)
        for fixture in wanted:
            if (path := self.find(fixture.typed)) is None:
                self._report_missing(fixture)
                continue
            destination = self._neutral(path) if fixture.target is None else fixture.target
            read = self.read(path, destination, fixture.place)
            if any(files.get(file.path, file) != file for file in read):
                destination = f"{len(sources) + 1}/{destination}".rstrip("/")
                read = self.read(path, destination, fixture.place)
            files.update((file.path, file) for file in read)
            moves = _moves(path, fixture.typed, destination) | moves
            sources.append(path)
        if has_errors(self.log[before:]):
            raise InvalidError
        self.used.update(dict.fromkeys(sources))
        return Staged(tuple(files.values()), moves, tuple(sources))

    def _report_missing(self, wanted: NamedFixture) -> None:
        path = Path(os.path.normpath(self.bases[0] / wanted.typed))
        if path.is_relative_to(self.top) or path.is_relative_to(self.root):
            hint = f"add it, or fix the path, which starts from {quoted(shown(self.bases[0]), 200)}"
            self._refusal(wanted.typed, wanted.place, "missing-fixture", "does not exist", hint)
        else:
            self._outside(wanted.typed, wanted.place)

    def _neutral(self, path: Path) -> str:
        base = self.root if path.is_relative_to(self.root) else self.top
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
        if not real.is_relative_to(self.top):
            raise self._outside(shown(path), place)
        if not self._suite_files.isdisjoint((real, *real.parents)):
            hint = "keep fixtures in evals/fixtures/, as the agent must not see checks or answers"
            fault = "is part of the suite"
            raise self._refusal(shown(path), place, "suite-as-fixture", fault, hint)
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
                raise self._too_large(real, place)
            self._bytes += status.st_size
            self._read[real] = File("", real.read_bytes(), bool(status.st_mode & stat.S_IXUSR))
        known = self._read[real]
        return File(decode_lossy(os.fsencode(name)), known.content, known.executable)

    def _outside(self, name: str, place: Place) -> InvalidError:
        hint = "copy the file into evals/fixtures/"
        return self._refusal(name, place, "fixture-outside", "leads outside the repository", hint)

    def _too_large(self, path: Path, place: Place) -> InvalidError:
        fault = (
            f"is past the limit of {limits.KEPT_FILES:,} files or"
            f" {limits.FIXTURE_BYTES // limits.MIB} MiB ({_SUITE_BYTES // limits.MIB} MiB a suite)"
        )
        hint = "make it smaller, or create it with a `scaffold` script"
        return self._refusal(shown(path), place, "too-large", fault, hint)

    def _refusal(self, name: str, place: Place, code: str, fault: str, hint: str) -> InvalidError:
        self.log.append(place.error(code, f"fixture {quoted(name, 200)} {fault}", hint))
        return InvalidError()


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
