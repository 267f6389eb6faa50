"""Temporary folders whose names tell nothing but which process owns them."""

# This runs for every trial, and pathlib costs more than the calls that it wraps.
# ruff: noqa: PTH101, PTH102, PTH104, PTH106, PTH108

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from liftcheck.model.content import File
from liftcheck.system import process_tree

_NAME = re.compile(r"job-(\d{13})-\d+")
_SHORT_BASE = 12
_LEAST_ROOM = 1 << 20


def bases() -> tuple[str, ...]:
    """Where folders may be made, best first."""
    return _real_paths(tempfile.gettempdir(), "/tmp", "/var/tmp")


@cache
def _real_paths(*paths: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def short_base(base: str) -> str:
    """This base, or a shorter one if sockets in it could not be named: they have 104 bytes."""
    usable = (other for other in bases() if os.access(other, os.W_OK | os.X_OK))
    return base if len(base) <= _SHORT_BASE else min(usable, key=len, default=base)


def make(base: str) -> str:
    # Digits only, so that the name cannot spell a subject's by chance, and always as many.
    folder = f"{base}{os.sep}job-{process_tree.owner():013}-{int.from_bytes(os.urandom(6)):015}"
    os.mkdir(folder, 0o700)
    return folder


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Makes a folder that the next run removes if this process is killed."""
    folder = make(bases()[0])
    try:
        yield Path(folder)
    finally:
        remove(folder)


def is_full(folder: str) -> bool:
    """Whether the folder's disk has so little room that writes there may have failed."""
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return False
    # Some file systems report no size at all.
    return usage.free < min(_LEAST_ROOM, usage.total // 100)


def write(files: Iterable[File], folder: Path) -> None:
    top = folder.resolve()
    for file in files:
        path = inside(top, file.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_at(path, file)


def inside(folder: Path, name: str) -> Path:
    """Resolves `name` in the folder. Raises PermissionError if its links lead out."""
    path = Path(os.path.realpath(folder / name))
    if folder not in path.parents:
        raise PermissionError(f"{name} leads out of the trial's folder")
    return path


def upwards(path: str) -> Iterator[str]:
    """Yields a path, and then each folder above it but the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def cleared(folder: Path, name: str) -> Path:
    """Removes what is at the path, makes real folders above it, and returns it."""
    *steps, last = name.split("/")
    if not {"", ".", ".."}.isdisjoint((*steps, last)):
        raise PermissionError(f"{name} leads out of the trial's folder")
    above = folder
    for step in steps:
        above /= step
        if not (above.is_dir() and above.resolve().is_relative_to(folder)):
            above.unlink(missing_ok=True)
            above.mkdir()
        elif not os.access(above, os.W_OK | os.X_OK):
            above.chmod(stat.S_IRWXU)
    if os.path.lexists(above / last):
        remove(str(above / last))
    return above / last


def put(file: File, folder: Path) -> None:
    """Writes the file in place of whatever is there, and never through a link."""
    _write_at(cleared(folder, file.path), file)


def _write_at(path: Path, file: File) -> None:
    path.write_bytes(file.content)
    if file.executable:
        path.chmod(0o755)


def remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except NotADirectoryError:
        os.unlink(folder)
    except OSError:
        with suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)
        if os.path.lexists(folder):
            _remove_stubborn(folder)


def _remove_stubborn(folder: str) -> None:
    """Removes folders that are read-only, or nested too deeply for a path to name them."""
    with suppress(OSError):
        os.chmod(folder, stat.S_IRWXU)
        waiting = [folder]
        while waiting:
            with os.scandir(waiting.pop()) as entries:
                for entry in list(entries):
                    if entry.is_dir(follow_symlinks=False):
                        os.chmod(entry.path, stat.S_IRWXU)
                        waiting.append(f"{folder}/{os.urandom(8).hex()}")
                        os.rename(entry.path, waiting[-1])
        shutil.rmtree(folder)


def sweep() -> None:
    """Clears the processes and folders that a killed liftcheck left."""
    process_tree.end_orphans()
    for base in bases():
        with suppress(OSError), os.scandir(base) as entries:
            for entry in entries:
                named = _NAME.fullmatch(entry.name)
                if named and process_tree.has_died(int(named[1])):
                    # Another run may be sweeping too.
                    with suppress(OSError):
                        if entry.stat(follow_symlinks=False).st_uid == os.getuid():
                            remove(entry.path)
