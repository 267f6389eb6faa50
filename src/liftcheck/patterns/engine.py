"""Runs a regex with no limit; as a program, runs one after another, each under a limit.

The program starts without liftcheck on its path, so this file imports none of it.
"""

import contextlib
import functools
import itertools
import marshal
import re
import resource
import signal
import sys
import warnings
from typing import Any

PYTHON_FLAGS = {"a": re.A, "i": re.I, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
_MEMORY_BYTES = 768 * 1024 * 1024


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str, flavour: str, flags: str) -> Any:
    if flavour == "javascript":
        import regress

        return regress.Regex(pattern, flags)
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern, sum(PYTHON_FLAGS[letter] for letter in set(flags)))


def scan(pattern: str, text: str, flavour: str, flags: str, every: bool) -> tuple[int, str | None]:
    """The number of matches (at most 1 unless `every`), and the text of the first."""
    regex = compiled(pattern, flavour, flags)
    if flavour == "python":
        matches = itertools.islice(regex.finditer(text), None if every else 1)
        first = next(matches, None)
        return (1 + sum(1 for _ in matches), first.group()) if first else (0, None)
    # regress refuses lone surrogates, and counts its positions in bytes.
    encoded = text.encode("utf-8", errors="replace")
    text = encoded.decode("utf-8")
    found = regex.find_iter(text) if every else [regex.find(text)]
    if not found or found[0] is None:
        return 0, None
    return len(found), encoded[found[0].range()].decode("utf-8")


def _serve(seconds: float) -> None:
    with contextlib.suppress(ValueError):  # The limit may be lower already.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    with contextlib.suppress(EOFError):
        while True:
            request = marshal.load(sys.stdin.buffer)
            # The kernel ends this process when the timer runs out, even inside native code. The
            # timer counts CPU time, so a busy machine does not turn a sound pattern into an error.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            marshal.dump(scan(*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    _serve(float(sys.argv[1]))
