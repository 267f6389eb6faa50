"""Restricts this process with Landlock, and then becomes the command.

Usage: enter_landlock.py online|offline ACCESS=PATH... -- COMMAND...
The numbers are those of Linux's landlock.h, prctl.h, capability.h and seccomp.h.
"""

# This starts for every trial, so it imports as little as it can.
# ruff: noqa: PTH112, PTH114, PTH123, PTH208

import ctypes
import errno
import os
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
READ = EXECUTE | READ_FILE | READ_DIR
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
# The version of Landlock that brought each right which the first lacked.
LATER_RIGHTS = {REFER: 2, TRUNCATE: 3, IOCTL_DEV: 5, RESOLVE_UNIX: 9}
SIGNALS_AND_ABSTRACT_SOCKETS, SCOPES_VERSION = 3, 6
SET_SECCOMP, SET_NO_NEW_PRIVS = 22, 38
# By processor: seccomp's name for it, and the number of socket(2).
SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
SIGPIPE, SIGXFSZ = 13, 25

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result: int = getattr(libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def restrictions(places: dict[str, str]) -> tuple[int, int]:
    """The rights on files to restrict, and the scopes, of those that this kernel knows."""
    try:
        version = call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        version = 0
    if version < LATER_RIGHTS[REFER]:
        # The first version lets no file move to another folder, which every build does.
        raise OSError("it needs Linux 5.19 or later, with Landlock switched on")
    known = REFER - 1 | sum(right for right, since in LATER_RIGHTS.items() if version >= since)
    if places["/"] != "writable":
        return known, SIGNALS_AND_ABSTRACT_SOCKETS if version >= SCOPES_VERSION else 0
    if "unreadable" in places.values():
        return READ_FILE | REFER, 0
    return known & ~(READ_DIR | IOCTL_DEV | RESOLVE_UNIX), 0


def restrict_files(places: dict[str, str]) -> None:
    handled, scopes = restrictions(places)
    ruleset = call("syscall", CREATE_RULESET, struct.pack("QQQ", handled, 0, scopes), 24, 0)
    granted = {"readable": READ & handled, "writable": handled}
    rights_at = {path: granted.get(access, 0) for path, access in places.items()}

    def allow(path: str, rights: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        rights &= handled if os.path.isdir(path) else FILE_RIGHTS
        if rights and not os.path.islink(path):
            call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)

    def allow_around(path: str, rights: int) -> None:
        """Allows all below the path, entry by entry where a place there allows less."""
        inside = path.rstrip("/") + "/"
        stricter = [p for p in places if p.startswith(inside) and rights & ~rights_at[p]]
        if not stricter:
            allow(path, rights)
            return
        names = {place[len(inside) :].partition("/")[0] for place in stricter}
        for name in names.union(os.listdir(path) if os.access(path, os.R_OK) else ()):
            if inside + name not in places:
                allow_around(inside + name, rights)

    for path, rights in rights_at.items():
        allow_around(path, rights)
    # The kernel still refuses a move by which a file would gain a right.
    allow("/", REFER)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def drop_capabilities() -> None:
    """Drops root's powers, with which it could read other processes' variables."""
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def refuse_network() -> None:
    """Allows local sockets only. Landlock's own rules for the network leave UDP open."""
    if os.uname().machine not in SOCKET_CALLS:
        raise OSError("it cannot switch the network off on this processor")
    processor, socket = SOCKET_CALLS[os.uname().machine]
    load, equals, at_least, end = 0x20, 0x15, 0x35, 0x06
    x32_calls, io_uring_setup, unix, netlink = 1 << 30, 425, 1, 16
    # Each is an operation, the steps to skip if true and if false, and a value.
    steps = [
        (load, 0, 0, 4),
        (equals, 0, 7, processor),
        (load, 0, 0, 0),
        (at_least, 5, 0, x32_calls),
        (equals, 4, 0, io_uring_setup),
        (equals, 0, 4, socket),
        (load, 0, 0, 16),
        (equals, 2, 0, unix),
        (equals, 1, 0, netlink),
        (end, 0, 0, 0x50000 | errno.EACCES),
        (end, 0, 0, 0x7FFF0000),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)


def main(network: str, *words: str) -> None:
    end = words.index("--")
    places = {path: access for access, _, path in (word.partition("=") for word in words[:end])}
    # As it starts, Python may set a locale, and it ignores two signals. Neither is passed on.
    with open("/proc/self/environ", "rb") as file:
        env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry)
    for number in (SIGPIPE, SIGXFSZ):
        libc.signal(number, None)
    call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    restrict_files(places)
    if places["/"] != "writable":
        drop_capabilities()
    if network == "offline":
        refuse_network()
    os.execvpe(words[end + 1], words[end + 1 :], env)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Landlock: {error}")
