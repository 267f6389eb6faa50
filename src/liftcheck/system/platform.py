"""What differs between POSIX and Windows, for the rest of liftcheck to ask."""

import errno
import os
import shutil
import signal
from collections.abc import Mapping

from liftcheck.diagnostics import UsageError

try:
    import resource
except ImportError:
    POSIX = False
else:
    POSIX = hasattr(os, "killpg")

# On Windows, SIGTERM ends a process at once.
KILL_SIGNAL = getattr(signal, "SIGKILL", signal.SIGTERM)
# Those that ask liftcheck itself to stop, besides Ctrl-C.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def require_posix(what: str) -> None:
    if not POSIX:
        raise UsageError(f"{what} cannot work on Windows; run liftcheck in WSL, Linux or macOS")


def shell(env: Mapping[str, str]) -> str:
    """The program that runs users' commands. Raises OSError where there is none."""
    program = "/bin/sh" if POSIX else shutil.which("sh", path=env.get("PATH", ""))
    if program is None:
        raise OSError(errno.ENOENT, "on Windows, a shell command needs Git's sh on PATH, or WSL")
    return program


def allow_open_files(wanted: int) -> None:
    """Raises the limit on open files. macOS starts with 256, which a large --jobs uses up."""
    if not POSIX:
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        granted = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (granted, hard))
