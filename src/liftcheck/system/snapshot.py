"""Reads a trial's folder, tells what the agent did to it, and does the same to another folder."""

# This runs for every trial, and pathlib costs more than the calls that it wraps.
# ruff: noqa: PTH114, PTH115, PTH123

import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.model.agent import Checkout
from liftcheck.model.content import File
from liftcheck.model.transcript import Files, FolderLayout
from liftcheck.system import folders
from liftcheck.text import decode_lossy

# These come last, so that they cannot use up the limits before the agent's own work is read.
BULKY = frozenset({".git", ".venv", "__pycache__", "node_modules", "venv"})
# These hold even if the file has just been swapped for a link or a FIFO. No platform has all.
_READ_FLAGS = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_USUAL_MODES = (stat.S_IFREG | 0o644, stat.S_IFREG | 0o755)
_USUAL_FOLDER = stat.S_IFDIR | 0o755


class FileState(Struct, frozen=True):
    file: File
    # Size and time of change, in place of content that was not read.
    stamp: tuple[int, int] | None = None


class Snapshot(Struct):
    """How a folder differs from its checkout, or from an empty one."""

    files: dict[str, FileState] = {}
    links: dict[str, str] = {}
    modes: dict[str, int] = {}
    times: dict[str, int] = {}
    removed: set[str] = set()


class Origin:
    """The checkout that `folder` has just been copied from."""

    def __init__(self, checkout: Checkout, folder: str) -> None:
        self.checkout = checkout
        self.folder = folder
        os.utime(folder)
        # By the file system's own clock.
        self._copied = os.lstat(folder).st_ctime_ns
        self._inodes = {
            name: os.lstat(f"{folder}/{name}").st_ino
            for name, (mode, _, _) in checkout.entries.items()
            if stat.S_ISDIR(mode) and "\ufffd" not in name
        }
        # Moving a folder leaves no mark on the files in it.
        self._moved: set[str] = set()

    def content(self, name: str) -> bytes:
        """What the file held when it had just been copied."""
        original = Path(self.checkout.folder, name).read_bytes()
        return relocated(original, self.checkout.made_in, self.folder)

    def note_if_moved(self, name: str, status: os.stat_result) -> None:
        """Remembers a folder that is not where it was copied to. Call it from the top down."""
        is_in_moved = name.rpartition("/")[0] in self._moved
        if stat.S_ISDIR(status.st_mode) and (
            is_in_moved or self._inodes.get(name) != status.st_ino
        ):
            self._moved.add(name)

    def is_as_copied(self, name: str, path: str, status: os.stat_result) -> bool:
        moved = name.rpartition("/")[0] in self._moved
        mode, size, modified = self.checkout.entries.get(name, (0, 0, 0))
        if mode != status.st_mode or stat.S_ISDIR(mode):
            return mode == status.st_mode
        if size != status.st_size:
            return False
        # A program can set the time of modification back, but not that of change.
        if modified == status.st_mtime_ns and status.st_ctime_ns < self._copied and not moved:
            return True
        if stat.S_ISLNK(mode):
            target = os.readlink(f"{self.checkout.folder}/{name}")
            return os.readlink(path) == target.replace(self.checkout.made_in, self.folder)
        return stat.S_ISREG(mode) and _read(path, size) == self.content(name)


def take(folder: str, before: Snapshot, origin: Origin | None = None) -> Snapshot:
    """Reads the folder. A file that is as it was `before` costs nothing against the limits."""
    bytes_left, files_left = limits.KEPT_FILES_BYTES, limits.KEPT_FILES
    if origin:
        bytes_left, files_left = limits.CHANGED_FILES_BYTES, limits.CHANGED_FILES
    snapshot = Snapshot(removed=set(origin.checkout.entries if origin else ()))
    for name, path, status in _differing_files(folder, before, origin, snapshot):
        size = status.st_size
        executable = bool(status.st_mode & stat.S_IXUSR)
        state = FileState(File(name, b"", executable), (size, status.st_mtime_ns))
        old = before.files.get(name)
        # A name that is not UTF-8 cannot be stored as it is.
        fits = size <= bytes_left and files_left > 0 and "\ufffd" not in name
        if old != state and (fits or (old and len(old.file.content) == size)):
            with suppress(OSError):
                current = FileState(File(name, _read(path, size), executable))
                if current == old:
                    state = old
                elif fits:
                    state, bytes_left, files_left = current, bytes_left - size, files_left - 1
        snapshot.files[name], snapshot.times[name] = state, status.st_mtime_ns
    return snapshot


def compare(
    before: Snapshot, after: Snapshot, placed: set[str], folder: str, origin: Origin | None
) -> Files:
    """Says what the agent did. `placed` files are the subject's, and count only if changed."""
    copied = origin.checkout.entries if origin else {}
    created, changed, untouched, objects, not_kept = [], [], [], [], []
    has_all_objects = True
    for name, state in sorted(after.files.items()):
        if ".git/objects/" in name:
            objects.append(state.file)
            has_all_objects = has_all_objects and not state.stamp
            continue
        if name not in before.files and (name not in copied or name in before.removed):
            created.append(state.file)
        elif state != before.files.get(name):
            changed.append(state.file)
        elif name in placed:
            continue
        else:
            untouched.append(state.file)
        if state.stamp:
            not_kept.append(name)
    gone = (name for name in after.removed - before.removed if not stat.S_ISDIR(copied[name][0]))
    deleted = {*gone, *before.files.keys() - after.files.keys() - placed}
    layout = FolderLayout(
        links=after.links,
        modes=_unusual_modes(after, placed),
        removed=tuple(
            sorted(n for n in after.removed if n.rpartition("/")[0] not in after.removed)
        ),
        git_objects=tuple(objects) if has_all_objects else None,
    )
    written = (*created, *changed)
    if origin or after.links or any(folder.encode() in file.content for file in written):
        order = sorted((file.path for file in written), key=after.times.__getitem__)
        layout = structs.replace(layout, folder=folder, order=tuple(order))
    rewritten = sorted({*(file.path for file in changed), *deleted} - placed)
    originals = [before.files[name] for name in rewritten if name in before.files]
    return Files(
        tuple(created),
        tuple(changed),
        tuple(untouched),
        deleted=tuple(sorted(name for name in deleted if ".git/objects/" not in name)),
        not_kept=tuple(not_kept),
        originals=tuple(state.file for state in originals if not state.stamp),
        layout=None if layout == FolderLayout() else layout,
    )


def restore(files: Files, folder: Path) -> None:
    """Makes a copy of the checkout, or an empty folder, into what the trial left."""
    layout = files.layout or FolderLayout()
    for name in layout.removed:
        folders.cleared(folder, name)
    for name, mode in sorted(layout.modes.items()):
        if stat.S_ISDIR(mode) and ((folder / name).is_symlink() or not (folder / name).is_dir()):
            folders.cleared(folder, name).mkdir()
    for file in (*files.present, *(layout.git_objects or ())):
        content = relocated(file.content, layout.folder, str(folder))
        folders.put(File(file.path, content, file.executable), folder)
    # `make` goes by which file is the newer.
    now = time.time_ns()
    for age, name in enumerate(reversed(layout.order)):
        os.utime(folders.inside(folder, name), ns=(now, now - age * 1000))
    for name, target in layout.links.items():
        moved = relocated(target.encode(), layout.folder, str(folder)).decode()
        folders.cleared(folder, name).symlink_to(moved)
    for name, mode in sorted(layout.modes.items(), reverse=True):
        with suppress(FileNotFoundError):
            folders.inside(folder, name).chmod(stat.S_IMODE(mode) & 0o777)


def relocated(content: bytes, old: str, new: str) -> bytes:
    """Rewrites a folder's own path, as a virtual environment holds it, to that of its copy."""
    # Folders are named alike so that this keeps the offsets in a binary file.
    if not old or (len(old) != len(new) and b"\0" in content):
        return content
    return content.replace(os.fsencode(old), os.fsencode(new))


def walk(folder: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """The name, path and status of everything in the folder. No link is followed."""
    if os.path.islink(folder):
        return
    waiting, bulky, objects = deque([folder]), deque[str](), deque[str]()
    while queue := waiting or bulky or objects:
        entries = []
        with suppress(OSError):
            entries = sorted(os.scandir(queue.popleft()), key=lambda entry: entry.name)
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            name = entry.path[len(folder) + 1 :].replace(os.sep, "/")
            if not name.isascii():
                name = _storable(name)
            if stat.S_ISDIR(status.st_mode):
                later = bulky if entry.name in BULKY and queue is waiting else queue
                (objects if name.endswith(".git/objects") else later).append(entry.path)
            yield name, entry.path, status


def states(files: Iterable[File]) -> dict[str, FileState]:
    return {file.path: FileState(file) for file in files}


def _differing_files(
    folder: str, before: Snapshot, origin: Origin | None, snapshot: Snapshot
) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yields the files that differ from the checkout, and notes all else in `snapshot`.

    A link to a file of the folder also counts as that file.
    """
    for name, path, status in walk(folder):
        snapshot.removed.discard(name)
        if origin and name not in before.files:
            origin.note_if_moved(name, status)
            with suppress(OSError):
                if origin.is_as_copied(name, path, status):
                    continue
        with suppress(OSError):
            if stat.S_ISLNK(status.st_mode):
                snapshot.links[name] = _storable(os.readlink(path))
                path = os.path.realpath(path)
                status = os.lstat(path)
            elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                snapshot.modes[name] = status.st_mode
            if stat.S_ISREG(status.st_mode) and path.startswith(folder + os.sep):
                yield name, path, status


def _unusual_modes(after: Snapshot, placed: set[str]) -> dict[str, int]:
    """The modes that writing the files would not give anyway."""
    filled = {name.rpartition("/")[0] for name in (*after.modes, *after.links)}
    return {
        name: mode
        for name, mode in after.modes.items()
        if name not in placed
        and (mode not in _USUAL_MODES and not (mode == _USUAL_FOLDER and name in filled))
    }


def _storable(name: str) -> str:
    return decode_lossy(os.fsencode(name))


def _read(path: str, size: int) -> bytes:
    with open(os.open(path, _READ_FLAGS), "rb") as file:
        return file.read(size) or b""
