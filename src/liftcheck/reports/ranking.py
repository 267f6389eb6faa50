"""The order of several candidates, as plain text for every report."""

from collections.abc import Sequence
from typing import NamedTuple

from liftcheck.display import wording
from liftcheck.model.result import Comparison, Rank, ranked_groups

HEADER = ("rank", "candidate", "verdict", "shown to be behind", "score", "lift")
NOTE = "A rank is 1 plus the candidates shown to be ahead. Equal ranks are in no proved order."


class Ranking(NamedTuple):
    headline: str
    rows: list[tuple[str, ...]]


def of(results: Sequence[Comparison]) -> list[Ranking]:
    """A ranking for each suite and model that had several candidates."""
    groups = ranked_groups(results)
    return [
        Ranking(_title(group[0]) * (len(groups) > 1) + _headline(group), list(map(_row, group)))
        for group in groups
        if len(group) > 1
    ]


def _title(rank: Rank) -> str:
    return f"{rank.suite} on {rank.model}: " if rank.model else f"{rank.suite}: "


def _headline(group: Sequence[Rank]) -> str:
    first, *tied = (rank.candidate for rank in group if rank.rank == group[0].rank)
    if len(tied) + 1 == len(group):
        return f"These trials show no order among the {len(group)} candidates."
    if tied:
        return f"These trials cannot tell which is best of {wording.names([first, *tied])}."
    return f"{first} is the best of the {len(group)} candidates."


def _row(rank: Rank) -> tuple[str, ...]:
    return (
        str(rank.rank),
        wording.one_line(rank.candidate, 120),
        (rank.verdict or "no verdict") + ", dropped" * rank.dropped,
        wording.names(rank.behind) or "-",
        wording.percent(rank.score),
        wording.interval(rank.lift) if rank.lift else "-",
    )
