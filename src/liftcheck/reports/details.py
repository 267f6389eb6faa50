"""All that is told of one comparison, as plain text for `--verbose` and for Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liftcheck.display import wording
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import Comparison
from liftcheck.reports import findings, tables


class Listing(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def facts(result: Comparison, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield from (("Note", n.message) for n in result.warnings if n.code == "unfinished")
    if result.status == "incomplete":
        yield "Incomplete", wording.graded(result)
    if result.lift:
        yield "Lift", wording.interval(result.lift)
    if result.lift_beyond_suite:
        yield "On cases like these", f"{wording.bounds(result.lift_beyond_suite)} points"
    # The time alone, which every agent has, is not worth a line.
    if result.usage.lead:
        ratios = (
            f"{name} {wording.times(ratio.ratio)} ({wording.ratio_bounds(ratio)}, {ratio.verdict})"
            for name, ratio in result.usage.known.items()
        )
        yield "Candidate over baseline", ", ".join(ratios)
    for heading, ids in tables.singled_out(result).items():
        yield heading, wording.names([names[case] for case in ids])
    if result.judges:
        yield "Judges", wording.judges(result.judges)
    if result.advice:
        yield "To settle it", result.advice


def arms(result: Comparison) -> Listing:
    ran = tables.arms(result)
    rows = [(name, *map(_rate, shares, counts)) for name, shares, counts in tables.rates(result)]
    for kind in ("triggers", "labels"):
        matrices = [getattr(arm, kind) for arm in ran.values()]
        for measure in ("precision", "recall") if any(matrices) else ():
            cells = [wording.percent(matrix and getattr(matrix, measure)) for matrix in matrices]
            rows.append((f"{measure.capitalize()} of {kind}", *cells))
    header = [f"{name.capitalize()} ({arm.label})" for name, arm in ran.items()]
    return Listing("", ["", *header], rows + tables.effort(result))


def _rate(share: float | None, count: str) -> str:
    return wording.percent(share) + (f" ({count})" if count else "")


def routing(result: Comparison) -> Iterator[Listing]:
    for name, arm in tables.arms(result).items():
        title = "Who took whose prompts" + (f": {name}" if result.arms.baseline else "")
        yield Listing(title, tables.ROUTING_HEADER, [cells for _, cells in tables.routing(arm)])


def cases(result: Comparison, names: dict[str, str]) -> Listing:
    two_arms = result.arms.baseline is not None
    rows = [
        (
            names[case.id],
            tables.standing(case),
            *tables.scores(case, two_arms),
            tables.trials_passed(case),
        )
        for case in tables.by_urgency(result)
    ]
    scores = ("Baseline", "Candidate", "Change") if two_arms else ("Score",)
    return Listing("Cases", ("Case", "Standing", *scores, "Passed"), rows)


def causes(record: ComparisonRecord, names: dict[str, str]) -> list[Listing]:
    """What stands behind the cases' results."""
    reasons, judges = findings.of(record), record.result.judges

    def examples(groups: list[findings.Failure]) -> list[tables.Row]:
        return [(f.check, f.extent, f"{names[f.case]}: {f.reason}") for f in groups]

    retested = [(names[c.id], wording.confirmation(c)) for c in record.result.confirmations]
    splits = [
        (split.statement, names[split.case], wording.split(judges, split))
        for split in (judges.splits if judges else ())
        if judges
    ]
    moves = [
        (statement, wording.names([names[case] for case in ids], 3), str(old), str(new))
        for ids, statement, old, new in reasons.moves
    ]
    failures, errors = examples(reasons.failures), examples(reasons.errors)
    return [
        Listing("Fresh pairs", ("Case", "Outcome"), retested),
        Listing("Statements that the judges split on", ("Statement", "Case", "Passed by"), splits),
        Listing(
            "Judged statements that moved", ("Statement", "Cases", "Baseline", "Candidate"), moves
        ),
        Listing("Why the candidate failed", ("Check", "Failed", "Example"), failures),
        Listing("Why trials have no score", ("Arm", "Errors", "Example"), errors),
    ]
