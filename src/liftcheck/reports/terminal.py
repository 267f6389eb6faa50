"""Tables in the terminal: a run in full, a dry run, and the list of runs."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from liftcheck.display import wording
from liftcheck.display.wording import one_line
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import Comparison, Forecast
from liftcheck.model.totals import Foretold, Spent
from liftcheck.reports import details, ranking, screen, tables
from liftcheck.reports.screen import Line, Paragraph


def listing(results: Sequence[Comparison]) -> RenderableType:
    """The table of earlier runs."""

    def row(result: Comparison, runner: str) -> tables.Row:
        before, lift, label = result.arms.baseline, result.lift, result.arms.candidate.label
        rank = f", rank {result.rank.rank}" if result.rank else ""
        return (
            result.id,
            one_line(result.suite + ("" if label == "working tree" else f" ({label}{rank})"), 120),
            one_line(runner, 60),
            wording.outcome(result) + (" (incomplete)" if result.status == "incomplete" else ""),
            wording.percent(before.score) if before else "-",
            wording.percent(result.arms.candidate.score),
            wording.interval(lift) if lift else "-",
            wording.cost(result),
        )

    header = ("run", "suite", "agent", "verdict", "baseline", "candidate", "lift", "cost")
    rows = map(row, results, wording.runners(results))
    return screen.table(header, rows, left=4, coloured="verdict")


def in_full(records: Sequence[ComparisonRecord]) -> Iterator[RenderableType]:
    """Yields all that `--verbose` tells of a run."""
    results = [record.result for record in records]
    for record in records:
        yield from _comparison(record)
    for order in ranking.of(results):
        table = screen.table(ranking.HEADER, order.rows, left=4)
        yield Group(Line(order.headline, "bold"), table, Line(ranking.NOTE, "dim"))
    if len(records) > 1:
        yield Line(wording.in_all(Spent.on(results)), "bold")


def _comparison(record: ComparisonRecord) -> Iterator[RenderableType]:
    result, names = record.result, tables.case_names(record.spec, 300)
    facts = [f"{name}: {value}" for name, value in details.facts(result, names)]
    facts += filter(None, [tables.basis(result)])
    yield Line(f"{result.suite} on {wording.runner(result)}", "underline")
    yield Group(Line(result.headline, "bold"), *map(Line, facts))
    warnings = [(notice.code, notice.message) for notice in result.warnings]
    for title, header, rows in (
        details.arms(result),
        *details.routing(result),
        details.cases(result, names),
        *details.causes(record, names),
        details.Listing("Warnings", ("Code", "Message"), warnings),
    ):
        if rows:
            table = screen.table(header, rows, left=len(header))
            yield Group(Line(title, "bold"), table) if title else table
    failed = "".join(f" It fails --fail-on {gate}." for gate in gates.failed(result, record.spec))
    yield Line(f"Run {result.id}: {wording.spent(result, result.seconds)}{failed}", "dim")


def dry_run(forecasts: Sequence[Forecast]) -> list[Paragraph]:
    """What would be run and what it would take: a line for each of several, and their total."""
    if not forecasts:
        return [Paragraph([Line("Nothing to run.", "bold")])]
    suites = [
        forecast.suite
        + ("" if forecast.candidate == "working tree" else f" ({forecast.candidate})")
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
    header = ("suite", "agent", "against", "cases", "calls", "cost")
    title, *texts = screen.aligned([header, *rows], left=3)
    return [
        Paragraph([Line(text, kind="row") for text in texts], title),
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
    lines = (
        Line(f"{name:13}  {text}", most=3, indent=2, kind="row") for name, text in rows.items()
    )
    return Paragraph([Line(title, "bold", most=3, tail=" Nothing was spent."), *lines])
