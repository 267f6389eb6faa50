"""Finished runs: each comparison's result, spec and trials; and `improve`'s tries on a case."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

import msgspec

from liftcheck.diagnostics import UsageError
from liftcheck.model.checks import Grade
from liftcheck.model.record import ComparisonRecord, ComparisonSpec, PastRun, Trial
from liftcheck.model.result import Comparison
from liftcheck.store.database import Database
from liftcheck.store.outcomes import unpack
from liftcheck.store.uses import Uses

_encode = msgspec.msgpack.Encoder().encode
_grade: Callable[[bytes], Grade | None] = msgspec.msgpack.Decoder(Grade | None).decode
_result = msgspec.msgpack.Decoder(Comparison).decode
_spec = msgspec.msgpack.Decoder(ComparisonSpec).decode
_EARLIER_SHOWN = 50
_TRIALS_A_READ = 200


class _CommitField(msgspec.Struct):
    commit: str | None = None


class Runs:
    """The finished comparisons. A run's are called `RUN`, or `RUN.1`, `RUN.2` if it has several."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_trials(self, comparison: str, trials: Iterable[tuple[int, Trial]]) -> None:
        """Adds graded trials, each with its place in the plan. Their outcomes are saved already."""
        rows = (
            (comparison, position, t.case, t.arm, t.sample, t.reused, _encode(t.grade), *t.origin)
            for position, t in trials
        )
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT INTO trials SELECT ?, ?, ?, ?, ?, id, ?, ? FROM outcomes "
                "WHERE key = ? AND made = ?",
                rows,
            )

    def drop_trials(self, comparison: str) -> None:
        """Removes the trials of a comparison that starts again. Their outcomes stay."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM trials WHERE comparison = ?", (comparison,))

    def finish(self, result: Comparison, spec: ComparisonSpec) -> ComparisonRecord:
        """Saves a comparison's result, and returns its record."""
        version = spec.suite_path, spec.cases_hash, spec.candidate.content_hash()
        with self._database.transaction() as connection:
            saved = connection.execute(
                "INSERT INTO comparisons VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (result.id, result.run, *version, _encode(result), _encode(spec)),
            )
        return self._record(saved.lastrowid or 0, result, spec)

    def update(self, result: Comparison) -> None:
        """Replaces a saved result, once the run's other comparisons have added to it."""
        with self._database.transaction() as connection:
            connection.execute(
                "UPDATE comparisons SET result = ? WHERE id = ?", (_encode(result), result.id)
            )

    def load(self, name: str | None) -> list[ComparisonRecord]:
        """Loads a run or one comparison, by its id or the start of a run's. None is the latest."""
        if not self._database.exists:
            raise self._none_yet()
        with self._database.connected() as connection:
            ids = connection.execute("SELECT id, run FROM comparisons ORDER BY number").fetchall()
            wanted = self._resolve(name, ids)
            rows = connection.execute(
                "SELECT number, result, setup FROM comparisons WHERE ? IN (id, run) "
                "ORDER BY number",
                (wanted,),
            )
            return [self._record(n, _result(result), _spec(spec)) for n, result, spec in rows]

    def before(self, record: ComparisonRecord) -> Iterator[ComparisonRecord]:
        """Reads the same suite's earlier comparisons one at a time, the oldest first."""
        with self._database.connected() as connection:
            rows = connection.execute(
                "SELECT number, result, setup FROM comparisons WHERE suite_path = ? "
                "AND number < (SELECT number FROM comparisons WHERE id = ?) ORDER BY number",
                (record.spec.suite_path, record.result.id),
            )
            for number, result, spec in rows:
                yield self._record(number, _result(result), _spec(spec))

    def results(self, limit: int = -1, suite_path: str | None = None) -> list[Comparison]:
        """The results of the stored comparisons, the newest first."""
        if not self._database.exists:
            return []
        with self._database.connected() as connection:
            rows = connection.execute(
                "SELECT result FROM comparisons WHERE suite_path = coalesce(?, suite_path) "
                "ORDER BY number DESC LIMIT ?",
                (suite_path, limit),
            )
            return [_result(result) for (result,) in rows]

    def suite_paths(self) -> dict[str, str]:
        """The path of each comparison's suite, by the comparison's id."""
        with self._database.connected() as connection:
            return dict(connection.execute("SELECT id, suite_path FROM comparisons"))

    def versions_tried(self, spec: ComparisonSpec) -> int:
        """How many texts have been run against these very cases, this one included."""
        with self._database.connected() as connection:
            (others,) = connection.execute(
                "SELECT count(DISTINCT candidate_hash) FROM comparisons "
                "WHERE suite_path = ? AND cases_hash = ? AND candidate_hash != ?",
                (spec.suite_path, spec.cases_hash, spec.candidate.content_hash()),
            ).fetchone()
            return int(others) + 1

    def _resolve(self, name: str | None, ids: list[tuple[str, str]]) -> str:
        if not ids:
            raise self._none_yet()
        if name in (None, "latest"):
            return ids[-1][1]
        if any(name in pair for pair in ids):
            return str(name)
        starts = sorted({run for _, run in ids if name and run.startswith(name)})
        if len(starts) != 1:
            problem = f"{len(starts)} runs begin with" if starts else "no run is called"
            raise UsageError(
                f'{problem} "{name}" in {self._database.folder}', "`liftcheck runs` lists them"
            )
        return starts[0]

    def _none_yet(self) -> UsageError:
        return UsageError(
            f"there are no runs in {self._database.folder or 'memory'}",
            "make one with `liftcheck run`, or name another --store",
        )

    def _record(self, number: int, result: Comparison, spec: ComparisonSpec) -> ComparisonRecord:
        earlier = partial(self._earlier, spec.suite_path, number)
        return ComparisonRecord(result, spec, partial(self._trials, result.id), earlier)

    def _earlier(self, suite_path: str, number: int) -> list[PastRun]:
        with self._database.connected() as connection:
            rows = connection.execute(
                "SELECT result, setup FROM comparisons WHERE suite_path = ? AND number < ? "
                "ORDER BY number DESC LIMIT ?",
                (suite_path, number, _EARLIER_SHOWN),
            ).fetchall()
            return [
                PastRun(_result(result), msgspec.msgpack.decode(spec, type=_CommitField).commit)
                for result, spec in reversed(rows)
            ]

    def _trials(self, comparison: str) -> Iterator[Trial]:
        # In pages, so that no connection stays open while the reader takes its time.
        after = -1
        while page := self._page(comparison, after):
            after = max(page)
            yield from page.values()

    def _page(self, comparison: str, after: int) -> dict[int, Trial]:
        with self._database.connected() as db:
            rows = db.execute(
                "SELECT position, case_id, arm, sample, key, body, grade, reused, made, run "
                "FROM trials JOIN outcomes ON outcomes.id = outcome "
                "WHERE comparison = ? AND position > ? ORDER BY position LIMIT ?",
                (comparison, after, _TRIALS_A_READ),
            )
            return {
                position: Trial(
                    case, arm, sample, key, unpack(db, body), _grade(grade), bool(reused), *origin
                )
                for position, case, arm, sample, key, body, grade, reused, *origin in rows
            }


class Tries:
    """How often `improve` has tested an edit on each case."""

    def __init__(self, database: Database, uses: Uses) -> None:
        self._database, self._uses = database, uses

    def number(self, suite_path: str, key: str, cases: Collection[str], *, anew: bool) -> int:
        """Records a try on these cases, and returns which it is on any of them, from 1.

        `cases` are hashes of their inputs. A try with a known `key` has the same trials and keeps
        its number, unless it is run `anew`.
        """
        with self._database.transaction() as connection:
            known = connection.execute(
                "SELECT max(number) FROM tries WHERE suite_path = ? AND key = ?", (suite_path, key)
            ).fetchone()[0]
            run = self._uses.run
            if known and not anew:
                connection.execute("UPDATE tries SET run = ? WHERE key = ?", (run, key))
                return int(known)
            latest = (
                "SELECT coalesce(max(number), 0) FROM try_cases JOIN tries ON tries.id = try "
                "WHERE case_hash = ? AND suite_path = ?"
            )
            earlier = (connection.execute(latest, (c, suite_path)).fetchone()[0] for c in cases)
            number: int = 1 + max(earlier, default=0)
            saved = connection.execute(
                "INSERT INTO tries VALUES (NULL, ?, ?, ?, ?)", (suite_path, key, number, run)
            )
            connection.executemany(
                "INSERT INTO try_cases VALUES (?, ?)", [(c, saved.lastrowid) for c in set(cases)]
            )
            return number
