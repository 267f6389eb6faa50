"""Exports a run's `.env` for the user's own functions, which look for keys in `os.environ`.

Nothing else needs this: agents and child processes are handed the run's variables. While runs
overlap, only what they agree on is exported, and a function finds the rest in `request.env`.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_lock = threading.Lock()
_runs: list[Mapping[str, str]] = []
_exported: set[str] = set()


def inherited() -> dict[str, str]:
    """The variables of this process, less those of any run's `.env`."""
    with _lock:
        return {name: value for name, value in os.environ.items() if name not in _exported}


@contextmanager
def shown(variables: Mapping[str, str]) -> Iterator[None]:
    """Exports the variables until the block ends."""
    with _lock:
        _runs.append(variables)
        _export_shared()
    try:
        yield
    finally:
        with _lock:
            _runs.remove(variables)
            _export_shared()


def _export_shared() -> None:
    first = _runs[0] if _runs else {}
    shared = {n: value for n, value in first.items() if all(run.get(n) == value for run in _runs)}
    for name in _exported - shared.keys():
        os.environ.pop(name, None)
    _exported.intersection_update(shared)
    _exported.update(shared.keys() - os.environ.keys())
    os.environ.update({name: shared[name] for name in _exported})
