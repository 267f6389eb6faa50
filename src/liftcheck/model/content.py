"""Files as values, and the hash that names any value."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct

from liftcheck.text import decode_lossy

Json = dict[str, Any]

_canonical = msgspec.msgpack.Encoder()


class File(Struct, frozen=True, omit_defaults=True):
    """`path` is relative, with forward slashes and no `..`."""

    path: str
    content: bytes
    executable: bool = False
    # Only for an agent's document that holds a key, which cannot be masked in its bytes.
    masked_text: str | None = None

    @property
    def text(self) -> str:
        return decode_lossy(self.content)

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.content


def digest(*values: object) -> str:
    """Structs that are hashed omit their defaults, so that a new field keeps old hashes."""
    # As a struct, one of over 15 fields gets a wider header, however few of them are set.
    plain = msgspec.to_builtins(values, builtin_types=(bytes,), order="deterministic")
    return hashlib.sha256(_canonical.encode(plain)).hexdigest()[:32]
