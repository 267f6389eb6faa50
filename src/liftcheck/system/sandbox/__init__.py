"""Chooses the sandbox that works on this machine, by trying what each should forbid."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Isolation
from liftcheck.system import folders, platform
from liftcheck.system.folders import upwards
from liftcheck.system.sandbox.bubblewrap import Bubblewrap
from liftcheck.system.sandbox.landlock import Landlock
from liftcheck.system.sandbox.policy import Access, Policy, Sandbox, homes, real
from liftcheck.system.sandbox.seatbelt import Seatbelt
from liftcheck.text import decode_lossy

__all__ = ["Policy", "Sandbox", "find", "hidden_depth", "in_home", "require"]

_PROBE = 'echo x > made; read line < "$0/hidden/decoy"; echo "read $line"; echo x > "$0/made"; :'
_PROBE_SECONDS = 30


def find(network: bool, env: Mapping[str, str]) -> Sandbox | None:
    """The first sandbox that works here."""
    return _first_working(network, env)[0]


def require(network: bool, env: Mapping[str, str], what: str = "--sandbox") -> Sandbox:
    """Like `find`, but raises UsageError if there is none. `what` is the thing that needs one."""
    if what == "--sandbox":
        platform.require_posix(what)
    working, faults = _first_working(network, env)
    if working:
        return working
    remedy = "run liftcheck outside any other sandbox"
    if sys.platform == "linux":
        remedy = "install bubblewrap and allow user namespaces, or use a kernel with Landlock"
    if not platform.POSIX:
        remedy = "run liftcheck in WSL, Linux or macOS"
    way_out = "leave out --sandbox" if what == "--sandbox" else "add --no-sandbox"
    raise UsageError(
        f"{what} needs a sandbox, and none works here ({faults})",
        f"{remedy}; or {way_out}, to run it with all of your rights",
    )


def hidden_depth(path: Path, isolation: Isolation) -> int:
    """How many of the hidden places hold `path`."""
    return len({*real(isolation.hidden_paths)} & {*upwards(os.path.realpath(path))})


def in_home(path: Path, env: Mapping[str, str]) -> bool:
    return not {*real(homes(env))}.isdisjoint(upwards(os.path.realpath(path)))


def _first_working(network: bool, env: Mapping[str, str]) -> tuple[Sandbox | None, str]:
    if not platform.POSIX:
        return None, "Windows has none"
    bwrap = shutil.which("bwrap", path=env.get("PATH", os.defpath))
    return _probe_all(bwrap, network)


@cache
def _probe_all(bwrap: str | None, network: bool) -> tuple[Sandbox | None, str]:
    """The first sandbox that passes the probe, and what was wrong with those before it."""
    candidates: list[Sandbox] = [Bubblewrap(bwrap), Landlock()] if bwrap else [Landlock()]
    if sys.platform == "darwin":
        candidates = [Seatbelt()]
    faults = []
    for candidate in candidates:
        if (fault := _probe(candidate, network)) is None:
            return candidate, ""
        faults.append(f"{candidate.name}: {fault}")
    return None, "; ".join(faults)


def _probe(sandbox: Sandbox, network: bool) -> str | None:
    """Tries an allowed write, a forbidden read and a forbidden write, and says what went wrong."""
    with folders.temporary_folder() as top:
        work, hidden = top / "work", top / "hidden"
        work.mkdir()
        hidden.mkdir()
        (hidden / "decoy").write_text("decoy\n")
        places: dict[str, Access] = {str(work): "writable", str(hidden): "hidden"}
        argv = sandbox.wrap(
            ["/bin/sh", "-c", _PROBE, str(top)], Policy(str(work), places, network=network)
        )
        try:
            tried = subprocess.run(
                argv, cwd=work, env={}, input=b"", capture_output=True, timeout=_PROBE_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if tried.returncode or not (work / "made").exists():
            message = decode_lossy(tried.stderr.removeprefix(sandbox.error_prefix))
            return message.strip() or "it did not run the command"
        if b"decoy" in tried.stdout:
            return "it let a hidden file be read"
        return "it let a file be written outside the trial" if (top / "made").exists() else None
