"""Carries the old version that a command runs from to a cluster's worker."""

import filecmp
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from liftcheck import limits
from liftcheck.diagnostics import UsageError
from liftcheck.model.content import File
from liftcheck.model.subject import OldCode
from liftcheck.programs import is_dotenv
from liftcheck.system.folders import write


class PackedCode(NamedTuple):
    """An old version, as it differs from the working tree. Paths are relative to the top."""

    edited: list[File]
    # What the worker copies from its own working tree, where that has it.
    borrowed: list[Path]
    links: dict[Path, Path]


def pack(code: OldCode) -> PackedCode:
    """Reads what a worker cannot have of the old version. No `.env` file is read."""
    packed = PackedCode([], [], {})
    for folder, folders, files in os.walk(code.folder):
        for old in (Path(folder, name) for name in (*folders, *files)):
            name = old.relative_to(code.folder)
            now = code.working / name
            if old.is_symlink():
                packed.links[name] = old.readlink()
            elif old.is_dir():
                continue
            elif is_dotenv(old.name) or (now.is_file() and filecmp.cmp(old, now, shallow=False)):
                packed.borrowed.append(name)
            else:
                packed.edited.append(File(str(name), old.read_bytes(), os.access(old, os.X_OK)))
    if sum(len(file.content) for file in packed.edited) > limits.PROGRAM_SENT_BYTES:
        size = limits.PROGRAM_SENT_BYTES // limits.MIB
        raise UsageError(
            f"the old version differs by more than the {size} MiB that a worker can be sent",
            "use --shard in place of --cluster",
        )
    return packed


def unpack(packed: PackedCode, code: OldCode, working: Path, into: Path) -> OldCode:
    """Makes the old version in `into`, from this machine's working tree."""

    def place(name: str | Path) -> Path:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        return into / name

    write(packed.edited, into)
    for name in packed.borrowed:
        if (working / name).is_file():
            shutil.copy2(working / name, place(name))
    moves = ((code.folder, into), (code.working, working))
    for name, target in packed.links.items():
        moved = (to / target.relative_to(top) for top, to in moves if target.is_relative_to(top))
        place(name).symlink_to(next(moved, target))
    return OldCode(code.version, str(working), str(into))
