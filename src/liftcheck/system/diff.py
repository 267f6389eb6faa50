"""Writes what an agent did to a coding task's repository as a unified diff."""

import difflib
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress

from liftcheck import limits
from liftcheck.model.transcript import Files
from liftcheck.system.environment import inert_git
from liftcheck.system.snapshot import BULKY, Origin, Snapshot
from liftcheck.text import decode_lossy


def unified(
    files: Files, before: Snapshot, after: Snapshot, origin: Origin, env: Mapping[str, str]
) -> str:
    """Writes the diff, less git's own files, installed packages and what the project ignores."""
    relinked = (name for name, to in after.links.items() if before.links.get(name) != to)
    written = {file.path: file for file in (*files.created, *files.changed)}
    names = [n for n in {*written, *files.deleted, *relinked} if BULKY.isdisjoint(n.split("/"))]
    parts = []
    for name in sorted(set(names) - _ignored(names, origin, env)):
        old = _original(name, before, origin)
        parts.append(f"diff --git a/{name} b/{name}\n")
        if name in after.links:
            parts.append(f"now a link to {after.links[name]}\n")
        elif name in files.not_kept:
            parts.append("too large to keep\n")
        elif old is not None and name in written and written[name].content == old:
            parts.append(f"new mode {stat.S_IMODE(after.modes[name]):o}\n")
        else:
            parts += _hunks(name, old, written[name].content if name in written else None)
    return "".join(parts)


def _original(name: str, before: Snapshot, origin: Origin) -> bytes | None:
    if name in before.files:
        return before.files[name].file.content
    mode = origin.checkout.entries.get(name, (0,))[0]
    if name in before.removed or not mode or stat.S_ISDIR(mode):
        return None
    return origin.content(name) if stat.S_ISREG(mode) else b""


def _hunks(name: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    yield f"--- {'/dev/null' if old is None else f'a/{name}'}\n"
    yield f"+++ {'/dev/null' if new is None else f'b/{name}'}\n"
    sides = (old or b"", new or b"")
    if any(b"\0" in side for side in sides):
        yield "a binary file\n"
    elif any(side.count(b"\n") > limits.DIFF_LINES or len(side) > limits.MIB for side in sides):
        yield "too long to compare\n"
    else:
        before, after = ([decode_lossy(line) for line in side.splitlines(True)] for side in sides)
        for line in list(difflib.unified_diff(before, after))[2:]:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _ignored(names: list[str], origin: Origin, env: Mapping[str, str]) -> set[str]:
    """The names that git ignores in the checkout, whose settings no agent can change."""
    if names and ".git" in origin.checkout.entries:
        with suppress(OSError):
            done = subprocess.run(
                ["git", "check-ignore", "-z", "--stdin"],
                cwd=origin.checkout.folder,
                env=inert_git(env),
                input="\0".join(names).encode(),
                capture_output=True,
            )
            return set(decode_lossy(done.stdout).split("\0"))
    return set()
