"""Which stored outcomes each command used, so that pruning keeps those of the newest commands."""

import sqlite3

from liftcheck.store.database import Database

_DELETE_UNUSED = (
    "DELETE FROM trials WHERE comparison NOT IN (SELECT id FROM comparisons)",
    "DELETE FROM outcomes WHERE judged_key IS NULL "
    "AND id NOT IN (SELECT outcome FROM trials UNION SELECT outcome FROM uses)",
    "DELETE FROM outcomes WHERE judged_key IS NOT NULL "
    "AND judged_key NOT IN (SELECT key FROM outcomes) AND id NOT IN (SELECT outcome FROM uses)",
    "DELETE FROM outcome_contents WHERE outcome NOT IN (SELECT id FROM outcomes)",
    "DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM outcome_contents)",
    # Such a try still counts, but to repeat it now would take new trials.
    "UPDATE tries SET key = NULL WHERE run IS NULL OR run NOT IN (SELECT run FROM uses)",
)


class Uses:
    """Gathers the running command's uses, and writes them along with its next answer."""

    def __init__(self) -> None:
        # None until a command begins, so that a dry run records nothing.
        self.run: str | None = None
        self.unwritten: list[int] = []

    def write(self, connection: sqlite3.Connection) -> None:
        if self.run:
            rows = [(self.run, outcome) for outcome in self.unwritten]
            connection.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", rows)
            self.unwritten.clear()


def prune(database: Database, keep: int) -> tuple[int, int]:
    """Deletes all but the newest `keep` runs and `keep` other commands, and what only they used.

    The other commands are those that finished no comparison, such as `ablate` or a stopped run.
    Returns how many runs, and how many of the others, were deleted.
    """
    if not database.exists:
        return 0, 0
    with database.connected(alone=True) as connection:
        with database.transaction():
            runs = connection.execute(
                "SELECT run FROM comparisons GROUP BY run ORDER BY max(number) DESC"
            ).fetchall()[keep:]
            others = connection.execute(
                "SELECT run FROM uses WHERE run NOT IN (SELECT run FROM comparisons) "
                "GROUP BY run ORDER BY max(rowid) DESC"
            ).fetchall()[keep:]
            if runs or others or not keep:
                connection.executemany("DELETE FROM comparisons WHERE run = ?", runs)
                connection.executemany("DELETE FROM uses WHERE run = ?", runs + others)
                for statement in _DELETE_UNUSED:
                    connection.execute(statement)
        connection.execute("VACUUM")
    return len(runs), len(others)
