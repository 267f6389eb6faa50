"""Keeps the keys that a run knows out of all that it stores or shows."""

import re
import string
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from itertools import count
from typing import Any, Literal, TypeVar, get_origin

import msgspec
from msgspec import Struct, structs

from liftcheck.text import encode_lossy

T = TypeVar("T")

_SECRET_NAME = re.compile(
    r"API_?KEY|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|TOKEN_|WEBHOOK|CUSTOM_HEADERS"
    r"|(KEY|KEY_ID|TOKEN|_PWD)$|(^|[_-])(PAT|PASS|AUTH|AUTHORIZATION|BEARER|DSN|COOKIE)$"
    # Bundler names a login after its host, as in BUNDLE_GITHUB__COM.
    r"|AUTH_(TOKENS|IDENT)$|^BUNDLE_(?!(BUILD|LOCAL|MIRROR|GEM)__)\w+__",
    re.I,
)
# These hold where a secret is, or a key of another kind, and replies may well say their values.
_PUBLIC_NAME = re.compile(
    r"(_(NAME|FILE|PATH|DIR)|TOKEN_(URL|URI|ENDPOINT)"
    r"|(^|_)(SORT|PARTITION|PRIMARY|CACHE|PROJECT|MODEL|PROMPT)_KEY)$",
    re.I,
)
# A long name before the host, with no password, is a token.
_URL_PASSWORD = re.compile(r"://(?:[^/\s:@]*:|(?=[^/\s:@]{16}[^/\s:@]*@))([^/\s@]+)@")
# Such a part of a secret outlasts a diff or JSON, which change the lines and quotes around it.
_LONG_PART = re.compile(r"(?<!\\)[\w+/=-]{32,}|(?<=\\n)[\w+/=-]{32,}")
# Masking a word such as "postgres", a number, a path or the placeholder that a local server takes
# for a key would only make reports hard to read.
_ORDINARY = re.compile(
    r".{0,7}|[a-z]{8,12}|\d{8,12}|~?/\w+(/[\w.-]+)+|lm-studio|not-needed|your[-_]api[-_]key", re.S
)
# No key is shorter than this.
_STARS = b"*" * 8
_SHORTEST_PIECE = 6
_KEY_CHARACTERS = f"{string.ascii_letters}{string.digits}+/=._-"


def is_secret(name: str, value: str = "") -> bool:
    """Whether a variable holds a secret, to go by its name or by a password in its URL."""
    return _has_secret_name(name) or bool(_URL_PASSWORD.search(value))


def _has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def start_of(text: str, length: int) -> str:
    """Shortens a text that is yet to be masked, but never within a word, which may be a key."""
    return text if len(text) <= length else f"{text[:length].rstrip(_KEY_CHARACTERS)}…"


def end_of(text: str, length: int) -> str:
    """Like `start_of`, but keeps the end."""
    return text if len(text) <= length else f"…{text[-length:].lstrip(_KEY_CHARACTERS)}"


class Masker:
    """Hides the secrets among some variables, and those in `passed` whatever their names.

    Each method takes text or any value of the model, and reaches all text and files in it.
    """

    def __init__(self, environment: Mapping[str, str], passed: Collection[str] = ()) -> None:
        keys: dict[str, bytes] = {}
        for name, value in environment.items():
            parts = _URL_PASSWORD.findall(value)
            if _has_secret_name(name) and re.search(r'[\s"]', value.strip()):
                parts += _LONG_PART.findall(value)
            secrets = {f"{name} {index}": part for index, part in enumerate(parts)}
            if name in passed or _has_secret_name(name):
                secrets[name] = value.strip()
            is_certain = name in passed and is_secret(name, value)
            keys |= {
                label: encode_lossy(secret)
                for label, secret in secrets.items()
                if (len(secret) >= len(_STARS) if is_certain else not _ORDINARY.fullmatch(secret))
            }
        self._keys = dict(sorted(keys.items(), key=lambda item: (-len(item[1]), item[0])))

    def spare(self, names: Iterable[str]) -> None:
        """Stops hiding the values that are part of these case ids, by which results are found."""
        public = encode_lossy("\n".join(names))
        self._keys = {name: key for name, key in self._keys.items() if key not in public}

    def mask(self, value: T) -> T:
        keys = list(self._keys_in(value).values())
        return _rewritten(value, lambda text: _starred(text, keys)) if keys else value

    def mask_quotes(self, value: T, of: object) -> T:
        """Masks a value that quotes `of`, and may have cut a key in two as it did."""
        pieces = {
            piece
            for key in self._keys_in(of).values()
            for size in range(_SHORTEST_PIECE, len(key))
            for piece in (key[:size], key[-size:])
            if piece.isascii()
        }
        longest_first = sorted(pieces, key=lambda piece: (-len(piece), piece))
        value = self.mask(value)
        return _rewritten(value, lambda text: _starred(text, longest_first)) if pieces else value

    def conceal(self, value: T) -> T:
        """Masks a value, and notes in its field `masked`, if it has one, which key stood where."""
        if not hasattr(value, "masked"):
            return self.mask(value)
        packed = msgspec.msgpack.encode(value)
        keys = {name: key for name, key in self._keys.items() if key in packed}
        if not keys and _STARS not in packed:
            return value
        marks: list[tuple[int, int, int, str]] = []
        starred_texts = count()

        def hide(text: bytes) -> bytes:
            places = []
            for name, key in keys.items():
                places += [(m.start(), len(key), name) for m in re.finditer(re.escape(key), text)]
                text = _starred(text, [key])
            if _STARS in text:
                number = next(starred_texts)
                marks.extend((number, *place) for place in places)
            return text

        hidden: Any = _rewritten(value, hide)
        return structs.replace(hidden, masked=(*(hidden.masked or ()), *marks))  # type: ignore[no-any-return]

    def reveal(self, value: T) -> T | None:
        """Undoes `conceal` with this run's keys. None where one of them is missing."""
        marks = getattr(value, "masked", None)
        if marks is None:
            return None if self._may_hide_a_key(value) else value
        if any(len(self._keys.get(name, b"")) != size for _, _, size, name in marks):
            return None
        starred_texts = count()

        def show(text: bytes) -> bytes:
            if _STARS in text:
                number = next(starred_texts)
                for _, start, size, name in (mark for mark in marks if mark[0] == number):
                    text = text[:start] + self._keys[name] + text[start + size :]
            return text

        shown: Any = _rewritten(value, show)
        return structs.replace(shown, masked=None)  # type: ignore[no-any-return]

    def _keys_in(self, value: object) -> dict[str, bytes]:
        try:
            packed = msgspec.msgpack.encode(value) if self._keys else b""
        except UnicodeEncodeError:  # A path that is not UTF-8, as an error may quote one.
            return self._keys
        return {name: key for name, key in self._keys.items() if key in packed}

    def _may_hide_a_key(self, value: object) -> bool:
        """Whether a run of stars is as long as a key, which is all that format 1 left of one."""
        runs = re.findall(rb"\*{8,}", msgspec.msgpack.encode(value)) if self._keys else []
        return not {len(run) for run in runs}.isdisjoint(map(len, self._keys.values()))


def _starred(text: bytes, keys: Iterable[bytes]) -> bytes:
    for key in keys:
        text = text.replace(key, b"*" * len(key))
    return text


def _rewritten(value: Any, change: Callable[[bytes], bytes]) -> Any:
    """A copy with `change` applied to all text, but not to field names or our own fixed words."""
    if isinstance(value, str):
        return change(encode_lossy(value)).decode(errors="replace")
    if isinstance(value, bytes):
        return change(value)
    if isinstance(value, Struct):
        fields = {name: getattr(value, name) for name in _free_fields(type(value))}
        return structs.replace(value, **{k: _rewritten(v, change) for k, v in fields.items()})
    if isinstance(value, dict):
        return {_rewritten(k, change): _rewritten(v, change) for k, v in value.items()}
    if type(value) in (tuple, list, frozenset):
        return type(value)(_rewritten(item, change) for item in value)
    return value


@cache
def _free_fields(shape: type[Struct]) -> list[str]:
    free = (field for field in structs.fields(shape) if get_origin(field.type) is not Literal)
    return [field.name for field in free if field.name != "masked"]
