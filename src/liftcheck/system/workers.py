"""Python children that do work which cannot be interrupted, and are kept for the next request.

Idle children hold nothing of a run, so all runs share them. One that is at work belongs to its
caller alone, and nothing that another run does can end it.
"""

import atexit
import contextlib
import marshal
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from typing import Any

from liftcheck.system import platform

_idle: defaultdict[tuple[str, ...], list[subprocess.Popen[bytes]]] = defaultdict(list)


class WorkerError(Exception):
    """The child gave no answer. The message follows the name of its job."""


def ask(arguments: tuple[str, ...], seconds: float, request: Any) -> Any:
    """Sends one request to a Python with these arguments, and waits. Raises WorkerError.

    The child is also given `sys.path`. It speaks marshal, and ends itself after `seconds` of CPU.
    """
    child = _child(arguments)
    assert child.stdin and child.stdout
    # Windows has no timer of CPU time, so there the clock decides, with room for a start.
    timer = threading.Timer(3 * seconds, child.terminate)
    if not platform.POSIX:
        timer.start()
    try:
        marshal.dump(request, child.stdin)
        child.stdin.flush()
        answer = marshal.load(child.stdout)
    except BaseException as error:
        _end(child)
        if not isinstance(error, EOFError | OSError):
            raise
        slow = not platform.POSIX or child.returncode == -signal.SIGPROF
        raise WorkerError(
            f"took more than {seconds:g} s" if slow else "ran out of memory"
        ) from None
    finally:
        timer.cancel()
    _idle[arguments].append(child)
    return answer


@atexit.register
def release() -> None:
    """Ends the children that are waiting for a request."""
    for children in list(_idle.values()):
        with contextlib.suppress(IndexError):
            while True:
                _end(children.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _child(arguments: tuple[str, ...]) -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (child := _idle[arguments].pop()).poll() is not None:
            _end(child)
        return child
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", *arguments, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise WorkerError(f"could not be given a process ({error})") from error


def _end(child: subprocess.Popen[bytes]) -> None:
    child.send_signal(platform.KILL_SIGNAL)
    with contextlib.suppress(OSError), child:
        pass
    child.wait()
