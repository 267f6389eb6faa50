"""What agents and judges answered, found again by key."""

import hashlib
import sqlite3
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from liftcheck.model.content import File
from liftcheck.model.record import Answer
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.store.database import Database

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], Outcome] = msgspec.msgpack.Decoder(Outcome).decode


class Outcomes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, answer: Answer, *, reusable: bool) -> None:
        """Commits at once. Saving an answer that is already here changes nothing."""
        contents: dict[bytes, bytes] = {}

        def to_hash(content: bytes) -> bytes:
            contents[name := hashlib.sha256(content).digest()] = content
            return name

        # A fixture recurs in every trial of its case, so contents are stored once, apart.
        body = _encode(_swap_contents(answer.outcome, to_hash))
        with self._database.transaction() as connection:
            saved = connection.execute(
                "INSERT OR IGNORE INTO outcomes (key, made, reusable, judged_key, body) "
                "VALUES (?, ?, ?, ?, ?)",
                (answer.key, answer.made, reusable, answer.judged_key, body),
            )
            if contents and saved.rowcount:
                connection.executemany(
                    "INSERT INTO outcome_contents VALUES (?, ?)",
                    [(saved.lastrowid, name) for name in contents],
                )
                connection.executemany(
                    "INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items()
                )

    def find(self, key: str) -> Answer | None:
        """The newest answer under this key that may be reused."""
        with self._database.connected() as connection:
            row = connection.execute(
                "SELECT made, body FROM outcomes WHERE key = ? AND reusable "
                "ORDER BY made DESC LIMIT 1",
                (key,),
            ).fetchone()
            return Answer(key, row[0], unpack(connection, row[1])) if row else None

    def judgements(self, comparison: str) -> list[Answer]:
        """The judge's readable replies about the trials of a comparison."""
        with self._database.connected() as connection:
            rows = connection.execute(
                "SELECT reply.key, reply.made, reply.body, reply.judged_key FROM trials "
                "JOIN outcomes trial ON trial.id = trials.outcome "
                "JOIN outcomes reply ON reply.judged_key = trial.key "
                "WHERE comparison = ? AND reply.reusable",
                (comparison,),
            )
            return [
                Answer(key, made, unpack(connection, body), judged)
                for key, made, body, judged in rows
            ]


def unpack(connection: sqlite3.Connection, body: bytes) -> Outcome:
    def to_content(name: bytes) -> bytes:
        row = connection.execute("SELECT content FROM contents WHERE hash = ?", (name,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a trial's file is missing")
        return bytes(row[0])

    return _swap_contents(_decode(body), to_content)


def _swap_contents(outcome: Outcome, swap: Callable[[bytes], bytes]) -> Outcome:
    if not isinstance(outcome, Transcript) or not outcome.files or not outcome.files.present:
        return outcome

    def swapped(files: tuple[File, ...]) -> tuple[File, ...]:
        return tuple(replace(file, content=swap(file.content)) for file in files)

    files = replace(
        outcome.files,
        created=swapped(outcome.files.created),
        changed=swapped(outcome.files.changed),
        untouched=swapped(outcome.files.untouched),
    )
    return replace(outcome, files=files)
