"""Finds and ends all that a child started, and nothing else.

A process group is not enough, since a descendant can leave it with setsid. So each child gets a
number, its mark, that descendants inherit: in the environment and, on Linux, in a resource limit
that has no effect at that size and survives `env -i`.
"""

# This runs for every trial, and pathlib costs more than the calls that it wraps.
# ruff: noqa: PTH116, PTH123, PTH208

import itertools
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache

from liftcheck.system.platform import KILL_SIGNAL, POSIX

if POSIX:
    import resource

_VARIABLE = "JOB_MARK"
_ENTRY = f"\0{_VARIABLE}=".encode()
_SERIAL_BITS = 20
_PID_BITS = 22
# Within this time and count, process ids cannot have gone full circle and are quick to try.
_RECENT_SECONDS = 2.0
_RECENT_PIDS = 512

_serials = itertools.count()


class ProcessTree:
    """A child and its descendants. Start the child with `environment`, in a session of its own."""

    def __init__(self) -> None:
        self._mark = owner() << _SERIAL_BITS | next(_serials) % (1 << _SERIAL_BITS)
        self._born = time.monotonic()
        self._first_pid: int | None = None
        self.environment = {_VARIABLE: str(self._mark)}

    def adopt(self, pid: int) -> None:
        self._first_pid = pid
        if sys.platform == "linux" and POSIX:
            _set_mark(pid, self._mark)

    def end(self) -> None:
        if self._first_pid is not None and POSIX:
            with suppress(OSError):
                os.killpg(self._first_pid, KILL_SIGNAL)
        _end_marked(self._candidates, self._mark.__eq__)

    def _candidates(self) -> Iterable[int]:
        if self._first_pid is not None and time.monotonic() - self._born < _RECENT_SECONDS:
            newest = _newest_pid()
            if 0 <= newest - self._first_pid < _RECENT_PIDS:
                return range(self._first_pid + 1, newest + 1)
        return _all_pids()


def owner() -> int:
    """Gives this process a number that another one can pass to `has_died`."""
    return _host_number() << _PID_BITS | os.getpid()


def has_died(other: int) -> bool:
    """Tells whether an owner has ended. False if it ran on another host or in a container."""
    host_number, pid = divmod(other, 1 << _PID_BITS)
    # On Windows, signal 0 is no question but a Ctrl-C.
    if host_number != _host_number() or not POSIX:
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def end_orphans() -> None:
    """Ends the process trees of liftcheck processes that were killed."""
    _end_marked(_all_pids, lambda mark: has_died(mark >> _SERIAL_BITS))


def _end_marked(candidates: Callable[[], Iterable[int]], should_end: Callable[[int], bool]) -> None:
    ended: set[int] = set()
    marks = _recent_marks(time.monotonic() // _RECENT_SECONDS)

    def is_to_end(pid: int) -> bool:
        if (mark := marks.get(pid)) and not should_end(mark):
            return False
        marks[pid] = mark = _mark_of(pid)
        return bool(mark and should_end(mark))

    # One that is found may fork before the signal lands, so look until none is new.
    while pids := [pid for pid in candidates() if pid not in ended and is_to_end(pid)]:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, KILL_SIGNAL)
        ended.update(pids)


@lru_cache(maxsize=1)
def _recent_marks(period: float) -> dict[int, int | None]:
    """Remembers marks by process id, so that each trial that ends need not ask for them all."""
    return {}


@cache
def _host_number() -> int:
    namespace = 0
    with suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino
    host = os.uname().nodename if POSIX else ""
    # The top bit keeps every mark far above any limit that someone would set in earnest.
    return 1 << 19 | zlib.crc32(f"{host} {namespace}".encode()) % (1 << 19)


if sys.platform == "linux":

    def _all_pids() -> Iterable[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def _newest_pid() -> int:
        try:
            with open("/proc/loadavg", "rb", buffering=0) as file:
                return int(file.read(128).split()[-1])
        except (OSError, ValueError):
            return 0

    def _set_mark(pid: int, mark: int) -> None:
        """Marks a process, and those that it has started already, as a sandbox does at once."""
        with suppress(OSError, ValueError):
            resource.prlimit(pid, resource.RLIMIT_RTTIME, (mark, resource.RLIM_INFINITY))
            with open(f"/proc/{pid}/task/{pid}/children", "rb", buffering=0) as file:
                for child in file.read().split():
                    _set_mark(int(child), mark)

    def _mark_of(pid: int) -> int | None:
        try:
            limit = resource.prlimit(pid, resource.RLIMIT_RTTIME)[0] if POSIX else 0
            if limit >> _SERIAL_BITS + _PID_BITS == _host_number():
                return limit
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                value = (b"\0" + file.read()).partition(_ENTRY)[2].partition(b"\0")[0]
        except OSError:
            return None
        return int(value) if value.isdigit() else None

else:
    import psutil

    def _all_pids() -> Iterable[int]:
        return psutil.pids()

    def _newest_pid() -> int:
        return 0

    def _mark_of(pid: int) -> int | None:
        try:
            return int(psutil.Process(pid).environ()[_VARIABLE])
        except (psutil.Error, OSError, KeyError, ValueError):
            return None
