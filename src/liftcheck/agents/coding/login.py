"""Lets many trials use one subscription login without spoiling it.

A refresh token works once. Two trials that spend it together, or one that cannot save the next,
log the user out. So each trial gets a copy of the login without that token. When the login nears
its end, one trial is lent the token, its program renews the copy, and the result is saved.
"""

import asyncio
import os
import re
import tempfile
import time
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from liftcheck.model.content import Json
from liftcheck.model.transcript import TrialError
from liftcheck.system import saving

# Renewing this early means that few trials outlive their token.
_RENEW_BEFORE_SECONDS = 30 * 60
# A program that has not renewed by now is not going to, and others are waiting.
_LOAN_SECONDS = 60
_GRACE_SECONDS = 15
_POLL_SECONDS = 0.05
_REFUSED = re.compile(
    r"\b401\b|authenticat|unauthori[sz]ed|(access|refresh|oauth) token|token refresh|/login", re.I
)


class Login:
    """A program's login file. Its tokens stand under the key `section`, or else at the top."""

    def __init__(
        self,
        file: Path,
        section: str | None,
        refresh_key: str,
        expiry_key: str,
        *,
        single_use: bool = True,
        own_lock: Path | None = None,
    ) -> None:
        self.file = file
        self.section = section
        self.refresh_key = refresh_key
        self.expiry_key = expiry_key
        self.single_use = single_use
        # Exists while the program itself renews the user's file.
        self.own_lock = own_lock
        # The expiry of a token that the provider refused before its time.
        self.refused_expiry: float | None = None

    def tokens(self, content: Json) -> Json:
        section = content.get(self.section) if self.section else content
        return section if isinstance(section, dict) else {}

    def refresh_token(self, content: Json) -> str | None:
        return self.tokens(content).get(self.refresh_key) or None

    def expiry(self, content: Json) -> float | None:
        """When the token expires, in seconds since the epoch. None if it is never renewed."""
        tokens = self.tokens(content)
        stated = tokens.get(self.expiry_key)
        # GitHub Copilot's one token stands as both, with an expiry of 0.
        lasting = not stated and tokens.get("access") == tokens.get(self.refresh_key)
        return stated / 1000 if isinstance(stated, int | float) and not lasting else None

    def expire(self, content: Json) -> None:
        """Marks a copy so that the program renews it before its first request."""
        self.tokens(content)[self.expiry_key] = 1

    def with_renewal(self, content: Json, renewed: Json) -> Json:
        return content | ({self.section: renewed[self.section]} if self.section else renewed)

    def is_due(self, content: Json) -> bool:
        expiry = self.expiry(content)
        if expiry is None or not self.refresh_token(content):
            return False
        return expiry == self.refused_expiry or expiry < time.time() + _RENEW_BEFORE_SECONDS

    def is_being_renewed(self) -> bool:
        with suppress(OSError):
            if self.own_lock:
                return time.time() - self.own_lock.stat().st_mtime < _LOAN_SECONDS
        return False


class TrialLogin:
    """One trial's copy of a login. With no `copy`, the program uses the user's file itself."""

    def __init__(self, login: Login, copy: Path | None) -> None:
        self._login = login
        self._copy = copy and copy.parent.resolve() / copy.name
        self._lock = FileLock(f"{login.file}.liftcheck.lock", blocking=False)
        # The user's login as it was when the copy was last written.
        self._source: Json = {}
        # The copy as it was lent, until the program has renewed it.
        self._lent: Json | None = None
        self._lent_at = 0.0
        self._renewed_here = False

    async def prepare(self) -> None:
        """Writes the copy, after waiting for a renewal that another trial has begun."""
        login = self._login
        while self._copy and login.is_due(_read(login.file)):
            if not login.is_being_renewed() and self._try_lock():
                break
            await asyncio.sleep(_POLL_SECONDS)
        content = _read(login.file)
        if self._lock.is_locked and login.is_due(content):
            self._lend(content)
        else:
            self._lock.release()
            self._lent = None
            self._write_copy(content)

    def sync(self) -> None:
        """Saves what the program has renewed, and passes on what others have."""
        if self._lent is not None:
            self._save_renewal(self._lent)
            if self._lent is None or time.monotonic() > self._lent_at + _LOAN_SECONDS:
                self._lock.release()
        elif self._copy and (content := _read(self._login.file)) and content != self._source:
            self._renewed_here = False
            self._write_copy(content)

    async def finish_renewal(self, program: asyncio.Task[Any]) -> None:
        """Waits for a renewal to end, since to kill the program then would lose both tokens."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while not program.done() and time.monotonic() < deadline:
            self.sync()
            if not (self._lock.is_locked if self._copy else self._login.is_being_renewed()):
                return
            await asyncio.wait([program], timeout=_POLL_SECONDS)

    def release(self) -> None:
        try:
            if self._lent is not None:
                self._save_renewal(self._lent)
        finally:
            self._lock.release()

    def reconsider(self, error: TrialError) -> TrialError:
        """Turns the refusal of a token into a passing fault, so that the next attempt renews it."""
        expiry = self._login.expiry(self._source)
        renewable = expiry is not None and self._login.refresh_token(self._source)
        if not renewable or self._lent is not None or not _REFUSED.search(error.cause):
            return error
        if self._renewed_here and expiry and expiry > time.time():
            return error
        self._login.refused_expiry = expiry
        return msgspec.structs.replace(error, kind="provider")

    def _try_lock(self) -> bool:
        """Takes the lock if it is free. Raises OSError where no renewal could be saved either."""
        with suppress(TimeoutError):
            self._lock.acquire()
        return self._lock.is_locked

    def _lend(self, content: Json) -> None:
        lent = self._without_others(content)
        self._login.expire(lent)
        self._source, self._lent, self._lent_at = content, lent, time.monotonic()
        self._put(lent)

    def _save_renewal(self, lent: Json) -> None:
        login = self._login
        renewed = _read(self._copy) if self._copy and self._copy.is_file() else {}
        if not login.refresh_token(renewed) or login.expiry(renewed) in (None, login.expiry(lent)):
            return
        content = _read(login.file)
        # Else the user has logged out, or in again, in the meantime.
        if login.refresh_token(content) == login.refresh_token(lent):
            content = login.with_renewal(content, renewed)
            _write(login.file.resolve(), content)
        self._lent, self._renewed_here = None, True
        self._write_copy(content)

    def _write_copy(self, content: Json) -> None:
        if self._copy is None or not content:
            return
        login, copy = self._login, self._without_others(content)
        if login.single_use and login.refresh_token(copy) and login.expiry(copy) is not None:
            login.tokens(copy)[login.refresh_key] = ""
        self._source = content
        self._put(copy)

    def _without_others(self, content: Json) -> Json:
        """A copy without the refresh tokens of other providers and of MCP servers."""
        marker = msgspec.json.encode(self._login.refresh_key)
        return {
            key: deepcopy(value)
            for key, value in content.items()
            if key == self._login.section or marker not in msgspec.json.encode(value)
        }

    def _put(self, content: Json) -> None:
        # The agent can write here, and may have put a link in the folder's place.
        if self._copy and self._copy.parent.resolve() == self._copy.parent:
            with suppress(FileNotFoundError):
                _replace(self._copy, content)


def _read(file: Path) -> Json:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Json)
    return {}


def _write(file: Path, content: Json) -> None:
    try:
        _replace(file, content)
    except OSError:  # The disk is full, or the file is mounted into a container by itself.
        saving.overwrite(file, msgspec.json.encode(content))


def _replace(file: Path, content: Json) -> None:
    """Replaces the file in one step, with one that only the user may read."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as new:
            new.write(msgspec.json.format(msgspec.json.encode(content)))
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
