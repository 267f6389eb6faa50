"""The order of several candidates, as plain text for every report."""

from collections.abc import Sequence
from typing import NamedTuple

from liftcheck.display import wording
from liftcheck.model.result import Comparison, Rank, ranked_groups

HEADER = ("rank", "candidate", "verdict", "shown to be behind", "score", "lift", "tokens")
NOTE = (
    "A rank is 1 plus the candidates shown to be better, or as good and cheaper. "
    "One that is worse than the baseline comes after those that are not. "
    "Equal ranks are in no proved order."
)


class Ranking(NamedTuple):
    headline: str
    rows: list[tuple[str, ...]]


def of(results: Sequence[Comparison]) -> list[Ranking]:
    """A ranking for each suite and model that had several candidates."""
    groups = ranked_groups(results)
    runners = wording.runners([group[0] for group in groups])
    titles = (f"{group[0].suite} on {name}: " for group, name in zip(groups, runners, strict=True))
    return [
        Ranking(title * (len(groups) > 1) + _headline(group), list(map(_row, group)))
        for group, title in zip(groups, titles, strict=True)
        if len(group) > 1
    ]


def _headline(group: Sequence[Rank]) -> str:
    first, *tied = (rank.candidate for rank in group if rank.rank == group[0].rank)
    if len(tied) + 1 == len(group):
        return f"These trials show no order among the {len(group)} candidates."
    if tied:
        return f"These trials cannot tell which is best of {wording.names([first, *tied])}."
    if not all(first in rank.behind for rank in group[1:]):
        return f"{first} is the only one of the {len(group)} candidates that has not lost."
    return f"{first} is the best of the {len(group)} candidates."


def _row(rank: Rank) -> tuple[str, ...]:
    return (
        str(rank.rank),
        wording.one_line(rank.candidate, 120),
        (rank.verdict or "no verdict") + ", dropped" * rank.dropped,
        wording.names(rank.behind) or "-",
        wording.percent(rank.score),
        wording.interval(rank.lift) if rank.lift else "-",
        wording.tokens(rank.tokens),
    )
