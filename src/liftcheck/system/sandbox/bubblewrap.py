"""Confines with bubblewrap, which needs user namespaces and gives a process its own /tmp."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from liftcheck.system.sandbox.policy import Access, Policy, access_at

_APART = (
    *("--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_AS_THE_USER = ("--dev-bind", "/", "/")


@dataclass
class Bubblewrap:
    program: str
    name = "bubblewrap"
    error_prefix = b"bwrap: "

    def wrap(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return [
            self.program,
            *(_AS_THE_USER if policy.keeps_rights else _APART),
            *(() if policy.network else ("--unshare-net",)),
            *_mounts(policy),
            *("--chdir", policy.folder, "--", *argv),
        ]


def _mounts(policy: Policy) -> Iterator[str]:
    places = _with_hidden_parents(policy.places)

    def around(path: Path) -> Access:
        return access_at(path.parent, places) or ("writable" if policy.keeps_rights else "readable")

    sealed = []
    for path, access in sorted(places.items()):
        if access == around(path) and access != "private":
            continue
        if access in ("readable", "writable"):
            yield from ("--bind-try" if access == "writable" else "--ro-bind", str(path), str(path))
        elif path.is_dir():
            yield from ("--tmpfs", str(path))
            if access != "private":
                sealed.append(path)
        else:
            yield from ("--ro-bind", os.devnull, str(path))
    for link in sorted(_links(policy.named)):
        if around(link) not in ("readable", "writable"):
            yield from ("--symlink", str(link.readlink()), str(link))
    for path in sealed:
        yield from ("--remount-ro", str(path))


def _with_hidden_parents(places: Mapping[Path, Access]) -> dict[Path, Access]:
    """Makes a write beside a file that is shown fail, and not land in a folder that vanishes."""
    parents = (below for path in places for below in path.parents)
    hidden = [below for below in parents if places.get(below.parent) == "private"]
    return {**dict.fromkeys(hidden, "hidden"), **places}


def _links(paths: Iterable[Path]) -> set[Path]:
    """Every symlink on the way to these paths, since one that stands in a hidden folder is gone."""
    waiting, seen, links = [path.absolute() for path in paths], set(), set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        waiting.append(path.parent)
        if os.access(path, os.F_OK) and path.is_symlink():
            link = path.parent.resolve() / path.name
            links.add(link)
            waiting.append(link.parent / link.readlink())
    return links
