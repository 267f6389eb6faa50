"""Confines with bubblewrap, which needs user namespaces and gives a process its own /tmp."""

# ruff: noqa: PTH109, PTH112, PTH114, PTH115, PTH118, PTH120 (as in policy.py, paths are text)

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from liftcheck.system.folders import upwards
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

    def around(path: str) -> Access:
        return access_at(os.path.dirname(path), places) or (
            "writable" if policy.keeps_rights else "readable"
        )

    sealed = []
    for path, access in sorted(places.items()):
        if access == around(path) and access != "private":
            continue
        if access in ("readable", "writable"):
            yield from ("--bind-try" if access == "writable" else "--ro-bind", path, path)
        elif os.path.isdir(path):
            yield from ("--tmpfs", path)
            if access != "private":
                sealed.append(path)
        else:
            yield from ("--ro-bind", os.devnull, path)
    for link in sorted(_links(policy.named)):
        if around(link) not in ("readable", "writable"):
            yield from ("--symlink", os.readlink(link), link)
    for path in sealed:
        yield from ("--remount-ro", path)


def _with_hidden_parents(places: Mapping[str, Access]) -> dict[str, Access]:
    """Makes a write beside a file that is shown fail, and not land in a folder that vanishes."""
    steps = (step for path in places for step in pairwise(upwards(path)))
    hidden = [below for below, above in steps if places.get(above) == "private"]
    return {**dict.fromkeys(hidden, "hidden"), **places}


def _links(paths: Iterable[str]) -> set[str]:
    """Every symlink on the way to these paths, since one that stands in a hidden folder is gone."""
    waiting, seen, links = [os.path.join(os.getcwd(), path) for path in paths], set(), set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        folder, name = os.path.split(path)
        waiting.append(folder)
        if os.path.islink(path) and os.access(path, os.F_OK):
            folder = os.path.realpath(folder)
            links.add(os.path.join(folder, name))
            waiting.append(os.path.join(folder, os.readlink(path)))
    return links
