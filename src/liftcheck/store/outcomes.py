"""What agents and judges answered, found again by key."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from liftcheck.model.content import File
from liftcheck.model.record import Answer, Trial
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.store.database import Database
from liftcheck.store.uses import Uses

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], Outcome] = msgspec.msgpack.Decoder(Outcome).decode


class Outcomes:
    def __init__(self, database: Database, uses: Uses) -> None:
        self._database, self._uses = database, uses

    def save(self, answer: Answer, *, reusable: bool) -> None:
        """Saves and commits an answer. One that is here already changes nothing."""
        contents: dict[bytes, bytes] = {}

        def to_hash(content: bytes) -> bytes:
            contents[name := hashlib.sha256(content).digest()] = content
            return name

        # A fixture recurs in every trial of its case, so contents are stored once, apart.
        body = _encode(_swap_contents(answer.outcome, to_hash))
        with self._database.transaction() as connection:
            saved = connection.execute(
                "INSERT OR IGNORE INTO outcomes (key, made, reusable, judged_key, body, run) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (answer.key, answer.made, reusable, answer.judged_key, body, answer.run),
            )
            if contents and saved.rowcount:
                connection.executemany(
                    "INSERT INTO outcome_contents VALUES (?, ?)",
                    [(saved.lastrowid, name) for name in contents],
                )
                connection.executemany(
                    "INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items()
                )
            if saved.rowcount and saved.lastrowid:
                self._uses.unwritten.append(saved.lastrowid)
            self._uses.write(connection)

    def find(self, keys: Sequence[str], *, but: str) -> list[Answer]:
        """The newest reusable answer to one key, or to two that one run made. Never run `but`'s."""
        newest = "WHERE key = ? AND reusable AND run IS NOT ?"
        if len(keys) == 1:
            return self._use_newest(newest, keys[0], but)
        same_run = "AND run IN (SELECT run FROM outcomes WHERE key = ? AND reusable)"
        first = self._use_newest(f"{newest} {same_run}", keys[0], but, keys[1])
        its_partner = "WHERE key = ? AND reusable AND run = ?"
        return first and first + self._use_newest(its_partner, keys[1], first[0].run)

    def made_by(self, run: str, key: str) -> Answer:
        return self._use_newest("WHERE key = ? AND run = ?", key, run)[0]

    def keep(self, origins: Iterable[tuple[str, float]]) -> None:
        """Makes these answers reusable after all."""
        with self._database.transaction() as connection:
            connection.executemany(
                "UPDATE outcomes SET reusable = 1 WHERE key = ? AND made = ?", origins
            )

    def tie_judgements(self, trials: Iterable[Trial]) -> None:
        """Ties each shared judgement to the last trial that used it, for exporting and pruning."""
        ties = {key: trial.key for trial in trials if trial.grade for key in trial.grade.judgements}
        with self._database.transaction() as connection:
            connection.executemany(
                "UPDATE outcomes SET judged_key = ? WHERE key = ?",
                [(trial_key, key) for key, trial_key in ties.items()],
            )

    def _use_newest(self, where: str, *values: str | None) -> list[Answer]:
        """Reads the newest answer that fits, if any, and notes that this command used it."""
        with self._database.connected() as connection:
            row = connection.execute(
                f"SELECT id, key, made, body, run FROM outcomes {where} ORDER BY made DESC LIMIT 1",
                values,
            ).fetchone()
            if row is None:
                return []
            outcome_id, key, made, body, run = row
            self._uses.unwritten.append(outcome_id)
            return [Answer(key, made, unpack(connection, body), run=run)]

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
    """Decodes a stored outcome, and puts its files' contents back."""

    def to_content(name: bytes) -> bytes:
        row = connection.execute("SELECT content FROM contents WHERE hash = ?", (name,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a trial's file is missing")
        return bytes(row[0])

    return _swap_contents(_decode(body), to_content)


def _swap_contents(outcome: Outcome, swap: Callable[[bytes], bytes]) -> Outcome:
    files = outcome.files if isinstance(outcome, Transcript) else None
    if files is None or not (files.present or files.originals):
        return outcome

    def swapped(files: tuple[File, ...]) -> tuple[File, ...]:
        return tuple(replace(file, content=swap(file.content)) for file in files)

    groups = ("created", "changed", "untouched", "originals")
    files = replace(files, **{group: swapped(getattr(files, group)) for group in groups})
    if files.layout and files.layout.git_objects:
        layout = replace(files.layout, git_objects=swapped(files.layout.git_objects))
        files = replace(files, layout=layout)
    return replace(outcome, files=files)
