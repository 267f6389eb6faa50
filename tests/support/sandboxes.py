"""Chooses which sandbox a test gets, and runs liftcheck as an ordinary user."""

import os
import pwd
import shutil
import sys
from pathlib import Path

import pytest

SANDBOXES = ("bubblewrap", "Landlock")
_CHECKOUT = Path(__file__).parents[2]


def path_for(sandbox, folder, search):
    """A PATH on which liftcheck takes this sandbox: bwrap may fail as it does on Ubuntu 24.04."""
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    if sandbox == "bubblewrap":
        return search
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: denied' >&2; exit 1")
    (folder / "bwrap").chmod(0o755)
    return f"{folder}{os.pathsep}{search}"


def attempts(**commands):
    """A script that names the commands which succeed."""
    lines = (f"({code}) >/dev/null 2>&1 && echo {name}" for name, code in commands.items())
    return "\n".join([*lines, "true\n"])


def as_ordinary_user(argv, own_folder, installed):
    """The command, run by a user who is not root. `installed` maps places to what they show."""
    mounts, become = [], []
    if os.getuid() == 0:
        user = pwd.getpwnam("nobody")
        for place in installed:
            place.mkdir(parents=True, exist_ok=True)
        for path in (own_folder, *own_folder.rglob("*")):
            os.lchown(path, user.pw_uid, user.pw_gid)
        # Python and this checkout may lie in root's home, which nobody else can enter.
        mounts = ["--tmpfs", pwd.getpwuid(0).pw_dir]
        for needed in map(Path, (sys.base_prefix, sys.prefix, _CHECKOUT)):
            mounts += [word for top in reversed(needed.parents) for word in ("--dir", top)]
            mounts += ["--ro-bind", needed, needed]
        become = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    for place, source in installed.items():
        mounts += ["--ro-bind", source, place]
    return [shutil.which("bwrap"), "--dev-bind", "/", "/", *mounts, "--", *become, *argv]
