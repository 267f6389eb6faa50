"""The SQLite file: its schema, its lock, and its failures in plain words."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from liftcheck.diagnostics import StoreError

FOLDER_NAME = ".liftcheck"
FILE_NAME = "store.sqlite"
_APPLICATION_ID = int.from_bytes(b"lift")
_BUSY_SECONDS = 60

# Step N brings a store of version N to version N + 1. Released steps never change.
_MIGRATIONS = (
    """
    CREATE TABLE outcomes (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL,
        made REAL NOT NULL,
        reusable INTEGER NOT NULL,
        judged_key TEXT,
        body BLOB NOT NULL,
        UNIQUE (key, made)
    );
    CREATE INDEX outcomes_by_judged_key ON outcomes (judged_key) WHERE judged_key IS NOT NULL;
    CREATE TABLE contents (hash BLOB PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE outcome_contents (
        outcome INTEGER NOT NULL, hash BLOB NOT NULL, PRIMARY KEY (outcome, hash)
    ) WITHOUT ROWID;
    CREATE TABLE comparisons (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        run TEXT NOT NULL,
        suite_path TEXT NOT NULL,
        cases_hash TEXT NOT NULL,
        candidate_hash TEXT NOT NULL,
        result BLOB NOT NULL,
        setup BLOB NOT NULL
    );
    CREATE INDEX comparisons_by_suite ON comparisons (suite_path, cases_hash, candidate_hash);
    CREATE TABLE trials (
        comparison TEXT NOT NULL,
        position INTEGER NOT NULL,
        case_id TEXT NOT NULL,
        arm TEXT NOT NULL,
        sample INTEGER NOT NULL,
        outcome INTEGER NOT NULL,
        reused INTEGER NOT NULL,
        grade BLOB NOT NULL,
        UNIQUE (comparison, position)
    );
    """,
    """
    ALTER TABLE outcomes ADD COLUMN run TEXT;
    UPDATE outcomes SET run = paid.run FROM (
        SELECT outcome, min(comparisons.run) AS run FROM trials
        JOIN comparisons ON comparisons.id = comparison WHERE NOT reused GROUP BY outcome
    ) AS paid WHERE paid.outcome = outcomes.id;
    CREATE TABLE texts (text_hash TEXT PRIMARY KEY, content_hash TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE tries (
        id INTEGER PRIMARY KEY, suite_path TEXT NOT NULL, key TEXT, number INTEGER NOT NULL
    );
    CREATE TABLE try_cases (
        case_hash TEXT NOT NULL, try INTEGER NOT NULL, PRIMARY KEY (case_hash, try)
    ) WITHOUT ROWID;
    """,
    """
    CREATE TABLE uses (run TEXT NOT NULL, outcome INTEGER NOT NULL, UNIQUE (run, outcome));
    INSERT INTO uses SELECT coalesce(run, 'unknown'), id FROM outcomes ORDER BY made;
    ALTER TABLE tries ADD COLUMN run TEXT;
    """,
)


class Database:
    """The SQLite file, which is open only while someone uses it. With no folder it is in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._path = (folder or Path()) / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._file: os.stat_result | None = None

    @property
    def exists(self) -> bool:
        return self.folder is None or self._path.exists()

    @contextmanager
    def connected(self, *, alone: bool = False) -> Iterator[sqlite3.Connection]:
        """Yields the connection, and opens it if need be. `alone` locks all others out."""
        try:
            if self._connection:
                yield self._connection
            else:
                with ExitStack() as stack:
                    yield self._connect(stack, alone)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connected() as connection, connection:
            self._refuse_if_deleted()
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _connect(self, stack: ExitStack, alone: bool) -> sqlite3.Connection:
        if self.folder is None:
            self._connection = _open(":memory:")
            self._migrate(self._connection)
            return self._connection
        try:
            _create_folder(self.folder)
            connection = _open(self._path)
            stack.callback(connection.close)
            self._migrate(connection)
            self._file = self._path.stat()
            if alone:
                self._shut_others_out(connection)
        except OSError as error:
            raise StoreError(
                f"cannot use the store {self.folder}: {error.strerror}", _NO_ROOM
            ) from error
        self._connection = connection
        stack.callback(setattr, self, "_connection", None)
        return connection

    def _shut_others_out(self, connection: sqlite3.Connection) -> None:
        try:
            connection.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;"
            )
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            raise StoreError(
                f"another liftcheck is using the store {self.folder}", "wait until it ends"
            ) from None

    def _refuse_if_deleted(self) -> None:
        """Raises if the file is gone, since SQLite would go on writing to it unseen."""
        if self.folder and self._file:
            with suppress(OSError):
                if os.path.samestat(self._file, self._path.stat()):
                    return
            raise StoreError(
                f"the store {self.folder} was deleted during the run, and its trials with it",
                "keep it out of reach of clean-ups such as `git clean`, with --store",
            )

    def _migrate(self, connection: sqlite3.Connection) -> None:
        # With WAL, NORMAL loses no commit to a killed process; a power cut may lose the last.
        connection.execute("PRAGMA synchronous = NORMAL")
        if self._version(connection) == len(_MIGRATIONS):
            return
        with ExitStack() as stack:
            if self.folder:
                from filelock import FileLock

                # SQLite does not wait for another process that is switching the same file to WAL.
                stack.enter_context(FileLock(f"{self._path}.lock"))
            version = self._version(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            for number, step in enumerate(_MIGRATIONS[version:], start=version + 1):
                connection.executescript(
                    f"BEGIN IMMEDIATE; {step} PRAGMA application_id = {_APPLICATION_ID};"
                    f"PRAGMA user_version = {number}; COMMIT;"
                )

    def _version(self, connection: sqlite3.Connection) -> int:
        """The store's format. Refuses a newer one, and another program's database."""
        version, application, tables = connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(
                f"{self._path} is another program's database, and was left as it is",
                "name another --store",
            )
        if version > len(_MIGRATIONS):
            raise StoreError(
                f"the store {self.folder} was written by a newer version of liftcheck "
                f"(format {version}; this one reads up to {len(_MIGRATIONS)})",
                "upgrade liftcheck, or use another --store",
            )
        return int(version)

    def _explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreError(
                f"the store {self.folder} stayed locked for {_BUSY_SECONDS} s",
                "close the program that holds it, or use another --store",
            )
        if code in _CANNOT_WRITE:
            return StoreError(f"cannot write to the store {self.folder}: {error}", _NO_ROOM)
        return StoreError(
            f"the store {self.folder} is damaged: {error}",
            "it was left as it is; move the folder aside to start afresh, or use another --store",
        )


_NO_ROOM = "free some disk space, make the folder writable, or use another --store"
_CANNOT_WRITE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
)


def _open(file: Path | str) -> sqlite3.Connection:
    # Inside a running event loop, a run happens on a thread of its own and is read on another.
    return sqlite3.connect(
        file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _create_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ignore = folder / ".gitignore"
    # A folder that holds the user's own files must not vanish from git.
    if not ignore.exists() and (folder.name == FOLDER_NAME or not any(folder.iterdir())):
        ignore.write_text("*\n", encoding="utf-8")
