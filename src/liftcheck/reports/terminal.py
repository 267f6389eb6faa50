"""Tables in the terminal: a run in full, a dry run, and the list of runs."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from liftcheck.display import wording
from liftcheck.display.wording import one_line
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import Comparison, Forecast, Notice
from liftcheck.model.totals import Foretold, Spent
from liftcheck.reports import details, ranking, screen, tables
from liftcheck.reports.screen import Line, Paragraph, prose

COLOURS = {
    **dict.fromkeys(("better", "cheaper", "proved", "fixed", "improved"), "green"),
    **dict.fromkeys(("worse", "dearer", "not proved", "regressed", "declined", "failing"), "red"),
    **dict.fromkeys(("unclear", "suspect", "flaky", "partial", "unscored"), "yellow"),
}


def line(text: str, style: str = "") -> Text:
    return Text(prose(text), style=style)


def table_of(header: Sequence[str], rows: Iterable[Sequence[str | Text]], left: int = 1) -> Table:
    """A table whose first `left` columns are words, and whose others are numbers."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, name in enumerate(header):
        table.add_column(line(name), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else line(cell) for cell in row))
    return table


def spaced(blocks: Iterable[RenderableType]) -> Group:
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def listing(results: Sequence[Comparison]) -> RenderableType:
    def row(result: Comparison, runner: str) -> tuple[str | Text, ...]:
        before, lift, label = result.arms.baseline, result.lift, result.arms.candidate.label
        rank = f", rank {result.rank.rank}" if result.rank else ""
        outcome = wording.outcome(result)
        return (
            result.id,
            one_line(result.suite + ("" if label == "working tree" else f" ({label}{rank})"), 120),
            one_line(runner, 60),
            line(
                outcome + " (incomplete)" * (result.status == "incomplete"),
                COLOURS.get(outcome, ""),
            ),
            wording.percent(before.score) if before else "-",
            wording.percent(result.arms.candidate.score),
            wording.interval(lift) if lift else "-",
            wording.cost(result),
        )

    header = ("run", "suite", "agent", "verdict", "baseline", "candidate", "lift", "cost")
    return table_of(header, map(row, results, wording.runners(results)), left=4)


def in_full(
    records: Sequence[ComparisonRecord], passed_over: Sequence[Notice], ending: Paragraph
) -> RenderableType:
    results = [record.result for record in records]
    blocks = [block for record in records for block in _comparison(record)]
    for order in ranking.of(results):
        table = table_of(ranking.HEADER, order.rows, left=4)
        blocks.append(Group(line(order.headline, "bold"), table, line(ranking.NOTE, "dim")))
    if len(records) > 1:
        blocks.append(line(wording.spent(Spent.on(results)), "bold"))
    blocks += [line(notice.message) for notice in passed_over]
    return spaced([*blocks, *[Group(*ending.lines)] * bool(ending.lines)])


def _comparison(record: ComparisonRecord) -> Iterator[RenderableType]:
    result, names = record.result, tables.case_names(record.spec, 300)
    facts = [f"{name}: {value}" for name, value in details.facts(result, names)]
    facts += filter(None, [tables.basis(result)])
    yield line(f"{result.suite} on {wording.runner(result)}", "underline")
    yield Group(line(result.headline, "bold"), *map(line, facts))
    warnings = [(notice.code, notice.message) for notice in result.warnings]
    for title, header, rows in (
        details.arms(result),
        *details.routing(result),
        details.cases(result, names),
        *details.causes(record, names),
        details.Listing("Warnings", ("Code", "Message"), warnings),
    ):
        if rows:
            table = table_of(header, rows, left=len(header))
            yield Group(line(title, "bold"), table) if title else table
    failed = "".join(f" It fails --fail-on {gate}." for gate in gates.failed(result, record.spec))
    yield line(
        f"Run {result.id}: {wording.calls(result)}, {wording.seconds(result.seconds)}, cost "
        f"{wording.cost(result)}.{failed}",
        "dim",
    )


def dry_run(forecasts: Sequence[Forecast]) -> list[Paragraph]:
    """What would be run and what it would take: a line for each of several, and their total."""
    if not forecasts:
        return [Paragraph([Line("Nothing to run.", "bold")])]
    suites = [
        forecast.suite + f" ({forecast.candidate})" * (forecast.candidate != "working tree")
        for forecast in forecasts
    ]
    if len(forecasts) == 1:
        (forecast,) = forecasts
        plan = (
            f"Dry run of {suites[0]}: {wording.count(len(forecast.cases), 'case')}"
            f"{wording.against(forecast.baseline)}, on {forecast.model or forecast.agent}."
        )
        return [_foretold(plan, forecasts)]
    rows = [
        (
            suite,
            forecast.model or forecast.agent,
            forecast.baseline or "-",
            f"{len(forecast.cases):,}",
            f"{forecast.likely.agent_calls:,}",
            wording.money(forecast.likely.cost_usd),
        )
        for suite, forecast in zip(suites, forecasts, strict=True)
    ]
    header, *texts = screen.aligned(
        [("suite", "agent", "against", "cases", "calls", "cost"), *rows], 3
    )
    return [
        Paragraph(list(map(Line, texts)), header),
        _foretold(f"Dry run of {len(forecasts):,} comparisons, in all.", forecasts),
    ]


def _foretold(title: str, forecasts: Sequence[Forecast]) -> Paragraph:
    """What the forecasts come to together."""

    def figures(likely: str, high: str) -> str:
        return likely if likely == high else f"likely {likely}; nine runs in ten stay within {high}"

    in_all = Foretold.by(forecasts)
    likely, high = in_all.likely, in_all.nine_in_ten
    reused = sum(forecast.calls.reused for forecast in forecasts)
    calls = {
        "Agent calls": (likely.agent_calls, high.agent_calls),
        "Judge calls": (likely.judge_calls, high.judge_calls),
        "User calls": (likely.user_calls, high.user_calls),
        "Editor calls": (likely.editor_calls, high.editor_calls),
        "Trials reused": (reused, reused),
    }
    rows = {
        name: figures(f"{usual:,}", f"{many:,}")
        for name, (usual, many) in calls.items()
        if many or name == "Agent calls"
    }
    rows["Cost"] = "unknown until a run of this agent and judge has reported one"
    if likely.cost_usd is not None:
        rows["Cost"] = figures(wording.money(likely.cost_usd), wording.money(high.cost_usd))
    if high.cost_usd and any(forecast.cost_from == "prompt-sizes" for forecast in forecasts):
        rows["Cost"] += " (rough: from the prompts' sizes; long replies and tool use cost more)"
    figured = (Line(f"{name:13}  {value}", most=3, indent=2) for name, value in rows.items())
    return Paragraph([Line(prose(title), "bold", 3, tail=" Nothing was spent."), *figured])
