"""The summary in the terminal: what most users will ever see."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from liftcheck.display import wording
from liftcheck.display.wording import one_line
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import Comparison, Confusion, Forecast, Notice, total
from liftcheck.model.totals import Foretold, Spent
from liftcheck.reports import findings, next_step, ranking, tables

# So that a usual suite fits one screen. The report has the rest.
_CASES_SHOWN = 15
_FINDINGS_SHOWN = 4
_EXAMPLE_CHARACTERS = 140
_COLOURS = {
    **dict.fromkeys(("better", "cheaper", "fixed", "improved"), "green"),
    **dict.fromkeys(("worse", "dearer", "regressed", "declined", "failing"), "red"),
    **dict.fromkeys(("unclear", "suspect", "flaky", "partial", "unscored"), "yellow"),
}
_NOTHING_TO_SAY = ({"0"}, {wording.UNKNOWN})
_LOUD = ("contaminated", "subject-in-baseline", "stopped", "unfinished")

Blocks = Iterator[RenderableType]


class PasteableLine(NamedTuple):
    """A command that is never wrapped, since a line break of ours would be pasted with it."""

    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(wording.visible(self.text), Style(bold=True))
        yield Segment.line()


def summary(
    records: Sequence[ComparisonRecord],
    forecasts: Sequence[Forecast],
    passed_over: Sequence[Notice],
) -> RenderableType:
    records = wording.told_apart(records)
    blocks: list[RenderableType] = []
    rankings = ranking.of([record.result for record in records])
    if len(records) > 1 and not rankings:
        blocks += _overview([record.result for record in records])
    for record in records:
        if len(records) > 1:
            blocks.append(
                line(f"{record.result.suite}, {wording.runner(record.result)}", "underline")
            )
        blocks += _comparison(record)
    # At the end, where the terminal leaves it in view.
    for order in rankings:
        table = table_of(ranking.HEADER, order.rows, left=4)
        blocks += [line(order.headline, "bold"), Group(table, line(ranking.NOTE, "dim"))]
    for forecast in forecasts:
        blocks += _forecast(forecast)
    if len(forecasts) > 1:
        blocks.append(foretold(f"In all, for {len(forecasts):,} comparisons:", forecasts))
    if len(records) > 1:
        blocks.append(line(wording.spent(Spent.on([record.result for record in records])), "bold"))
    if not blocks:
        blocks.append(line("Nothing to run.", "bold"))
    if passed_over:
        blocks.append(Group(*(line(notice.message) for notice in passed_over)))
    if step := next_step.after(records):
        blocks.append(Group(line(f"Next: {step.reason}."), PasteableLine(step.command)))
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def listing(results: Sequence[Comparison]) -> RenderableType:
    def named(result: Comparison) -> Comparison:
        label = result.arms.candidate.label
        rank = f", rank {result.rank.rank}" if result.rank else ""
        which = "" if label == "working tree" else f" ({label}{rank})"
        return replace(result, suite=result.suite + which)

    rows = [
        (result.id, *_overview_row(named(result), runner), wording.money(result.cost_usd))
        for result, runner in zip(results, wording.runners(results), strict=True)
    ]
    return table_of(("run", *_OVERVIEW, "cost"), rows, left=4)


def line(text: str, style: str = "") -> Text:
    return Text(one_line(text, 2000), style=style)


def table_of(header: Sequence[str], rows: Iterable[Sequence[str | Text]], left: int = 1) -> Table:
    """A table whose first `left` columns are words, and whose others are numbers."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, name in enumerate(header):
        table.add_column(line(name), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else line(cell) for cell in row))
    return table


def _titled(title: str, rows: Sequence[Sequence[Text]]) -> Group:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    for _ in rows[0]:
        grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return Group(line(title, "bold"), grid)


_OVERVIEW = ("suite", "agent", "verdict", "baseline", "candidate", "lift")


def _overview_row(result: Comparison, runner: str) -> tuple[str | Text, ...]:
    before, lift = result.arms.baseline, result.lift
    verdict = wording.outcome(result) + (" (incomplete)" if result.status == "incomplete" else "")
    return (
        one_line(result.suite, 120),
        one_line(runner, 60),
        line(verdict, _COLOURS.get(wording.outcome(result), "")),
        wording.percent(before.score) if before else "-",
        wording.percent(result.arms.candidate.score),
        wording.points(lift.estimate) if lift else "-",
        wording.bounds(lift) if lift else "-",
    )


def _overview(results: Sequence[Comparison]) -> Blocks:
    verdicts = [wording.outcome(result) for result in results]
    counted = ", ".join(f"{verdicts.count(item)} {item}" for item in dict.fromkeys(verdicts))
    yield line(f"Of {len(results)} comparisons: {counted}.", "bold")
    levels = dict.fromkeys(wording.confidence(item.lift) for item in results if item.lift)
    heads = (*_OVERVIEW, f"{' or '.join(levels)} interval".strip())
    yield table_of(heads, map(_overview_row, results, wording.runners(results)), left=3)


def _comparison(record: ComparisonRecord) -> Blocks:
    result = record.result
    colour = _COLOURS.get("regressed" if result.regressions else wording.outcome(result), "")
    opening = [line(result.headline, f"bold {colour}")]
    if result.judges:
        opening.append(line(wording.judges(result.judges)))
    if result.advice:
        opening.append(line(result.advice))
    if result.lift_beyond_suite:
        wider = wording.bounds(result.lift_beyond_suite)
        opening.append(line(f"On other cases like these, the lift may be {wider} points.", "dim"))
    if usage := tables.usage(result):
        opening.append(line(f"Candidate over baseline, in a typical pair: {usage}.", "dim"))
    opening += [
        line(notice.message, "bold red") for notice in result.warnings if notice.code in _LOUD
    ]
    yield Group(*opening)
    yield _arms(result)
    names = tables.case_names(record.spec)
    yield from _confusions(result, names)
    yield from _routing(result)
    if result.cases:
        yield _cases(result, names)
    if result.confirmations:
        tested = [(line(names[c.id]), line(wording.confirmation(c))) for c in result.confirmations]
        yield _first_of("Fresh pairs", tested)
    yield from _findings(record)
    yield from _notices(notice for notice in result.warnings if notice.code not in _LOUD)
    failed = "".join(f"The gate {gate} failed. " for gate in gates.failed(result, record.spec))
    yield line(
        f"Run {result.id}: {wording.calls(result)}, {wording.seconds(result.seconds)}, cost "
        f"{wording.money(result.cost_usd)}. {failed}For every reply: liftcheck report --open",
        "dim",
    )


def _arms(result: Comparison) -> RenderableType:
    arms = tables.arms(result)
    rows = tables.rate_rows(result)
    if tables.has_partial_credit(result):
        rates = tables.rates(result)
        rows = rows[:2] + [row for row in rows[2:] if rates[row[0]] != rates["Pass rate"]]
    effort = [row for row in tables.effort(result) if set(row[1:]) not in _NOTHING_TO_SAY]
    if any(notice.code == "lift-cost" for notice in result.warnings):
        # That warning gives these rows in one line.
        effort = [row for row in effort if not row[0].endswith("a trial")]
    table = table_of(["", *(f"{name} ({arm.label})" for name, arm in arms.items())], rows + effort)
    return Group(table, line(basis, "dim")) if (basis := tables.basis(result)) else table


def _confusions(result: Comparison, names: dict[str, str]) -> Blocks:
    for name, arm in tables.arms(result).items():
        for kind, matrix in (("Triggers", arm.triggers), ("Labels", arm.labels)):
            if matrix:
                yield _confusion(f"{kind}, {name}" if result.arms.baseline else kind, matrix, names)


def _confusion(title: str, matrix: Confusion, names: dict[str, str]) -> Group:
    observed = list(
        dict.fromkeys([*matrix.counts, *(o for r in matrix.counts.values() for o in r)])
    )
    rows = [
        (f"wanted {expected}", *(str(row.get(label, 0)) for label in observed))
        for expected, row in matrix.counts.items()
    ]
    missed = wording.names([names[case] for case in matrix.misses], 3)
    misses = f" Wrong in {wording.count(len(matrix.misses), 'case')}: {missed}." if missed else ""
    heading = (
        f"{title}: precision {wording.percent(matrix.precision)}, recall "
        f'{wording.percent(matrix.recall)} for "{matrix.positive}".{misses}'
    )
    return Group(
        line(heading, "bold"), table_of(["", *(f"got {label}" for label in observed)], rows)
    )


def _routing(result: Comparison) -> Blocks:
    for name, arm in tables.arms(result).items():
        if not (rows := tables.routing(arm)):
            continue
        title = "Who took whose prompts" + (f", {name}" if result.arms.baseline else "")
        header = [name_of_column.lower() for name_of_column in tables.ROUTING_HEADER]
        shown, rest = rows[:_CASES_SHOWN], rows[_CASES_SHOWN:]
        parts: list[RenderableType] = [line(title, "bold")]
        parts.append(table_of(header, (cells for _, cells in shown), left=2))
        if rest:
            lost = wording.count(sum(row.trials - row.passed for row, _ in rest), "wrong trial")
            parts.append(line(f"and {wording.count(len(rest), 'more row')}, with {lost}", "dim"))
        yield Group(*parts)


def _cases(result: Comparison, names: dict[str, str]) -> RenderableType:
    two_arms = result.arms.baseline is not None
    ordered = tables.by_urgency(result)
    shown, rest = ordered[:_CASES_SHOWN], ordered[_CASES_SHOWN:]
    costs = [total([t.cost_usd for t in (c.baseline, c.candidate) if t]) for c in shown]
    header = ["case", "", *(("baseline", "candidate", "change") if two_arms else ["score"])]
    rows: list[list[str | Text]] = [
        [
            names[case.id] + " *" * case.worked_example,
            line(case.standing, _COLOURS.get(case.standing, "")),
            *tables.scores(case, two_arms),
            tables.trials_passed(case),
            *([wording.money(cost)] if any(costs) else []),
        ]
        for case, cost in zip(shown, costs, strict=True)
    ]
    parts: list[RenderableType] = [
        table_of(header + ["passed"] + ["cost"] * any(costs), rows, left=2)
    ]
    if rest:
        counted = ", ".join(f"{n:,} {s}" for s, n in Counter(c.standing for c in rest).items())
        parts.append(line(f"and {wording.count(len(rest), 'more case')}: {counted}", "dim"))
    if any(case.worked_example for case in shown):
        parts.append(line("* a worked example of the subject", "dim"))
    return Group(*parts)


def _findings(record: ComparisonRecord) -> Blocks:
    drawn, names = findings.of(record), tables.case_names(record.spec, 32)

    def examples(groups: list[findings.Failure], limit: int) -> list[tuple[Text, ...]]:
        texts = (
            f"{one_line(failure.check.rstrip('.'), 70)}: {one_line(failure.reason, limit)}"
            for failure in groups
        )
        return [
            (line(failure.extent), line(names[failure.case]), line(example))
            for failure, example in zip(groups, texts, strict=True)
        ]

    moves = [
        (
            line(f"{move.baseline} → {move.candidate}", "green" if move.change > 0 else "red"),
            line(f"{len(move.cases):,} cases" if move.cases[1:] else names[move.cases[0]]),
            line(one_line(move.statement, _EXAMPLE_CHARACTERS)),
        )
        for move in drawn.moves
    ]
    judges = record.result.judges
    splits = [
        (
            line(names[split.case]),
            line(one_line(split.statement, _EXAMPLE_CHARACTERS)),
            line(wording.split(judges, split)),
        )
        for split in (judges.splits if judges else ())
        if judges
    ]
    sections: dict[str, Sequence[Sequence[Text]]] = {
        "Statements that the judges split on, and how often each passed them": splits,
        "Judged statements that moved": moves,
        "Why the candidate failed, by check, with one example": examples(
            drawn.failures, _EXAMPLE_CHARACTERS
        ),
        "Why trials have no score": examples(drawn.errors, 800),
    }
    yield from (_first_of(title, rows) for title, rows in sections.items() if rows)


def _first_of(title: str, rows: Sequence[Sequence[Text]]) -> Group:
    if len(rows) > _FINDINGS_SHOWN:
        title += f" ({_FINDINGS_SHOWN} of {len(rows):,})"
    return _titled(title, rows[:_FINDINGS_SHOWN])


def _notices(notices: Iterable[Notice]) -> Blocks:
    if rows := [(line(notice.code, "yellow"), line(notice.message)) for notice in notices]:
        yield _titled("What the number does not say", rows)


def _forecast(forecast: Forecast) -> Blocks:
    against = f"against {forecast.baseline}" if forecast.baseline else "in one arm"
    which = "" if forecast.candidate == "working tree" else f" ({forecast.candidate})"
    yield foretold(
        f"Dry run of {forecast.suite}{which}: {wording.count(len(forecast.cases), 'case')}, "
        f"{against}, on {forecast.model or forecast.agent}. Nothing was spent.",
        [forecast],
    )
    yield from _notices(forecast.warnings)


def foretold(title: str, forecasts: Sequence[Forecast]) -> Group:
    """What the forecasts come to together."""

    def figures(likely: str, high: str) -> str:
        return likely if likely == high else f"likely {likely}; nine runs in ten stay within {high}"

    in_all = Foretold.by(forecasts)
    likely, high = in_all.likely, in_all.nine_in_ten
    calls = {
        "Agent calls": (likely.agent_calls, high.agent_calls),
        "Judge calls": (likely.judge_calls, high.judge_calls),
        **({"User calls": (likely.user_calls, high.user_calls)} if high.user_calls else {}),
        **({"Editor calls": (likely.editor_calls, high.editor_calls)} if high.editor_calls else {}),
    }
    rows = {name: figures(f"{usual:,}", f"{many:,}") for name, (usual, many) in calls.items()}
    rows["Trials reused"] = f"{sum(forecast.calls.reused for forecast in forecasts):,}"
    rows["Cost"] = "unknown until a run of this agent and judge has reported one"
    if likely.cost_usd is not None:
        rows["Cost"] = figures(wording.money(likely.cost_usd), wording.money(high.cost_usd))
    if high.cost_usd and any(forecast.cost_from == "prompt-sizes" for forecast in forecasts):
        rows["Cost"] += " (rough: from the prompts' sizes; long replies and tool use cost more)"
    return _titled(title, [(line(name), line(value)) for name, value in rows.items()])
