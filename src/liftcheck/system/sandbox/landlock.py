"""Confines with Linux's Landlock, which needs no install, no root and no user namespace."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from liftcheck.system.sandbox.policy import Policy

_ENTRANCE = Path(__file__).with_name("enter_landlock.py")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


class Landlock:
    name = "Landlock"
    error_prefix = b"Landlock: "

    def wrap(self, argv: Sequence[str], policy: Policy) -> list[str]:
        places = {"/": "writable"}
        if not policy.keeps_rights:
            places = {"/": "readable", "/dev": "hidden"}
            places |= {f"/dev/{device}": "writable" for device in _DEVICES}
        places |= policy.places
        return [
            *(os.path.realpath(sys.executable), "-IS", str(_ENTRANCE)),
            "online" if policy.network else "offline",
            *(f"{access}={path}" for path, access in places.items()),
            *("--", *argv),
        ]
