"""The HTML report: one file that makes no request."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from liftcheck.display import page, wording
from liftcheck.model.record import ComparisonRecord, ComparisonSpec, PastRun
from liftcheck.model.result import CaseTally, Comparison
from liftcheck.reports import diffs, findings, next_step, ranking, tables
from liftcheck.reports.html import cases, effort_plot
from liftcheck.reports.html.entries import TextLimit

_RUNS_PLOTTED = 30
_DIFF_LINES = 4_000


class ComparisonView(Struct, frozen=True):
    """All that the page shows of one comparison."""

    anchor: str
    result: Comparison
    spec: ComparisonSpec
    subject: diffs.SubjectDiff | None
    grid: cases.Grid
    findings: findings.Findings
    # Ends with this comparison.
    history: list[PastRun]


class ModelTable(Struct, frozen=True):
    """One suite on several models. `rows` holds the cases on which they differ."""

    sections: list[ComparisonView]
    rows: dict[str, list[CaseTally | None]]
    # Cases that every model has a score for, and the others.
    graded: int
    ungraded: int


def render(
    records: Sequence[ComparisonRecord], template: str = "report.html", **values: Any
) -> str:
    """Fills the report, or a template that extends it and takes further `values`."""
    limit = TextLimit.among(sum(_trial_count(comparison.result) for comparison in records))
    sections = [
        _section(comparison, f"r{number}", limit)
        for number, comparison in enumerate(records, start=1)
    ]
    return page.render(
        __name__,
        template,
        sections=sections,
        model_tables=_model_tables(sections),
        step=next_step.after(records),
        rankings=ranking.of([record.result for record in records]),
        ranking=ranking,
        effort_plot=effort_plot,
        say=wording,
        tables=tables,
        **values,
    )


def _trial_count(result: Comparison) -> int:
    """How many trials the comparison has, those without a score included."""
    graded = sum(arm.scored + arm.errors for arm in tables.arms(result).values())
    return max(graded, result.calls.agent + result.calls.reused)


def _section(record: ComparisonRecord, anchor: str, limit: TextLimit) -> ComparisonView:
    result = record.result
    alike = [past for past in record.earlier() if _is_alike(past.result, result)]
    return ComparisonView(
        anchor,
        result,
        record.spec,
        diffs.of_subject(record.spec, _DIFF_LINES),
        cases.Grid(record, anchor, limit),
        findings.of(record),
        [*alike, PastRun(result, record.spec.commit)][-_RUNS_PLOTTED:],
    )


def _is_alike(past: Comparison, result: Comparison) -> bool:
    """Whether both belong on one line, where any other would make a jump that the text did not."""
    old, new = ({case.id for case in run.cases} for run in (past, result))
    return (
        wording.runner(past) == wording.runner(result)
        and past.arms.candidate.label == result.arms.candidate.label
        and 2 * len(old & new) > len(old | new)
    )


def _model_tables(sections: list[ComparisonView]) -> list[ModelTable]:
    by_suite = defaultdict(list)
    for section in sections:
        spec = section.spec
        by_suite[spec.suite_path, spec.candidate.label, tuple(section.grid.names)].append(section)
    return [_model_table(group) for group in by_suite.values() if len(group) > 1]


def _model_table(sections: list[ComparisonView]) -> ModelTable:
    tallies = [
        {case.id: case.candidate for case in per_model.result.cases} for per_model in sections
    ]
    rows = {case.id: [model.get(case.id) for model in tallies] for case in sections[0].spec.cases}
    scores = {
        name: [
            (tally.fails, wording.percent(tally.score)) for tally in row if tally and tally.scored
        ]
        for name, row in rows.items()
    }
    graded = sum(len(per_model) == len(sections) for per_model in scores.values())
    disputed = {name: row for name, row in rows.items() if len(set(scores[name])) > 1}
    return ModelTable(sections, disputed, graded, len(rows) - graded)
