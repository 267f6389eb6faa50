"""Confines with macOS's Seatbelt. It has never been run: the probe decides whether it is used."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from liftcheck.system.sandbox.policy import Policy

_APART = (
    '(deny file-write* (subpath "/"))',
    '(allow file-write* (subpath "/dev"))',
    "(deny signal) (allow signal (target same-sandbox))",
    "(deny process-info*) (allow process-info* (target same-sandbox))",
    # Through these, a program outside the sandbox would act for the trial.
    "(deny appleevent-send) (deny lsopen) (deny job-creation)",
    "(deny network-outbound (remote unix-socket))",
)
_NAME_SERVICE = '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
_NO_NETWORK = '(deny network-outbound (remote ip "*:*")) (deny network-inbound (local ip "*:*"))'


class Seatbelt:
    name = "Seatbelt"
    error_prefix = b"sandbox-exec: "

    def wrap(self, argv: Sequence[str], policy: Policy) -> list[str]:
        return ["/usr/bin/sandbox-exec", "-p", "\n".join(_rules(policy)), "--", *argv]


def _rules(policy: Policy) -> Iterator[str]:
    """The last rule that matches decides, so inner places come after outer ones."""
    yield "(version 1) (allow default)"
    if not policy.keeps_rights:
        yield from _APART
        yield _NAME_SERVICE if policy.network else _NO_NETWORK
    for path, access in sorted(policy.places.items()):
        below = f"(subpath {_quoted(path)})"
        reading = "allow" if access in ("readable", "writable") else "deny"
        yield f"({reading} file-read-data {below})"
        yield f"({'allow' if access == 'writable' else 'deny'} file-write* {below})"
        if access == "writable":
            yield f"(allow network-outbound (remote unix-socket {below}))"
    # Programs list these to learn where they are.
    for folder in Path(policy.folder).parents:
        yield f"(allow file-read-data (literal {_quoted(folder)}))"


def _quoted(path: str | Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
