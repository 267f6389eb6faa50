"""Keeps the keys that this process knows out of all that it stores or shows."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_SECRET_NAME = re.compile(r"API_?KEY|SECRET|PASSWORD|PASSWD|TOKEN_|(KEY|TOKEN|_PAT)$", re.I)
# These hold where a secret is, or a key of another kind, and replies may well say their values.
_PUBLIC_NAME = re.compile(
    r"(_(NAME|FILE|PATH|DIR)|TOKEN_(URL|URI|ENDPOINT)"
    r"|(^|_)(SORT|PARTITION|PRIMARY|CACHE|PROJECT)_KEY)$",
    re.I,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Masking a word such as "postgres", a number, a path or the placeholder that a local server takes
# for a key would change replies, and so grades.
_ORDINARY = re.compile(
    r".{0,7}|[a-z]{8,12}|\d{8,12}|~?/\w+(/[\w.-]+)+|lm-studio|not-needed|your[-_]api[-_]key", re.S
)


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        secret = filter(_SECRET_NAME.search, environment)
        values = {environment[name] for name in secret if not _PUBLIC_NAME.search(name)}
        for value in environment.values():
            values.update(_URL_PASSWORD.findall(value))
        keys = {value.strip() for value in values if not _ORDINARY.fullmatch(value)} - {""}
        encoded = (key.encode(errors="replace") for key in keys)
        self._keys = sorted(encoded, key=len, reverse=True)

    def mask(self, value: T) -> T:
        """Takes text or any value of the model, and reaches all text and files within it."""
        packed = masked = msgspec.msgpack.encode(value)
        for key in self._keys:
            # The same length keeps the encoding valid.
            masked = masked.replace(key, b"*" * len(key))
        if masked == packed:
            return value
        shape: Any = type(value)
        result: T = msgspec.msgpack.decode(masked, type=shape)
        return result
