"""The summary that a run ends with: what most users will ever see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from rich.console import RenderableType

from liftcheck.display import wording
from liftcheck.display.wording import count, one_line
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord, ComparisonSpec, Run
from liftcheck.model.result import CaseResult, Comparison, Notice, ranked_groups
from liftcheck.model.totals import Spent
from liftcheck.reports import findings, next_step, ranking, screen, tables, terminal
from liftcheck.reports.screen import Line, Paragraph, colour

_MOST_CASES = 6
_MOST_REASONS = 3
_LINES_A_FAILED_SUITE = 7
_LINES_OF_A_COMMAND = 6
_NEED_A_LOOK = ("regressed", "suspect", "declined", "failing", "flaky", "partial")
# Only an error of the baseline alone needs its arm named.
_PLAIN = ("candidate", findings.BOTH)
# These repeat other lines, or would come on every run of a suite. They are only counted.
_ROUTINE = (
    *("suspects", "errors", "not-run", "dropped", "reused", "siblings"),
    *("no-controls", "no-source", "unexercised-rules"),
    # Only the runs that earlier releases stored have these.
    *("pass-in-both", "fail-in-both", "flaky", "lift-cost"),
)


def of(run: Run, *, verbose: bool = False, report: str | None = None) -> RenderableType:
    """The summary of a run or a dry run. `report` is the command that shows the run again."""
    if not run.records:
        return _dry_run(run, verbose=verbose)
    records, step = wording.told_apart(run.records), next_step.after(run.records)
    if verbose:
        notices = (Line(notice.message) for notice in run.passed_over)
        return screen.spaced([*terminal.in_full(records), *notices, screen.next_step(step)])
    if len(records) == 1:
        paragraphs, room = _one(records[0], run.passed_over), screen.ROOM
    else:
        paragraphs, room = _many(records, run.passed_over)
    return screen.fitted([*paragraphs, screen.next_step(step, _LINES_OF_A_COMMAND)], room, report)


def _dry_run(run: Run, *, verbose: bool) -> RenderableType:
    opening = terminal.dry_run(run.forecasts)
    of_forecasts = dict.fromkeys(chain(*(forecast.warnings for forecast in run.forecasts)))
    notices = [*run.passed_over, *of_forecasts]
    if verbose:
        return screen.spaced([*opening, screen.warnings(notices)])
    room = screen.ROOM + max(0, len(run.forecasts) - 10)
    return screen.fitted([*opening, replace(_warnings(notices), is_foot=True)], room)


def _warnings(notices: Sequence[Notice]) -> Paragraph:
    shown = [notice for notice in notices if notice.code not in _ROUTINE]
    return replace(screen.warnings(shown), omits=Counter(note=len(notices) - len(shown)))


def _one(record: ComparisonRecord, passed_over: Sequence[Notice]) -> list[Paragraph]:
    """The summary of a run with one comparison."""
    result, not_run = record.result, set(record.result.not_run)
    style = colour("regressed" if result.regressions else wording.outcome(result))
    verdict = Line(result.headline, f"bold {style}", most=4)
    remarks = (Line(text, most=3, rank=0.5 + index) for index, text in enumerate(_remarks(result)))
    standings = Counter(
        "not run" if case.id in not_run else tables.standing(case) for case in result.cases
    )
    counted = ", ".join(f"{number:,} {standing}" for standing, number in standings.most_common())
    total = f"{count(len(result.cases), 'case')}{counted and ': '}{counted}."
    foot = Line(total, "dim", most=2, tail=f" {wording.spent(result, result.seconds)}")
    return [
        Paragraph([verdict, *remarks, *_trouble(record)]),
        _cases(record),
        *_reasons(record),
        _warnings([*result.warnings, *passed_over]),
        Paragraph([foot], is_foot=True),
    ]


def _remarks(result: Comparison) -> Iterator[str]:
    """Yields the sentences that follow the headline."""
    ratio, takes = result.usage.lead, wording.takes(result.usage)
    if ratio and ratio.high and takes not in result.headline:
        could_be_luck = result.usage.finding == "unclear" and not ratio.low == ratio.high == 1
        yield f"It takes {takes}{', which could be luck' if could_be_luck else ''}."
    if result.judges:
        yield wording.judges(result.judges)
    if result.advice and result.status == "complete" and not result.regressions:
        yield result.advice
    if loads := result.arms.candidate.triggers:
        yield (
            f"The skill was loaded for {wording.percent(loads.recall)} of the requests that need "
            f"it, and {wording.percent(loads.precision)} of its loads were right."
        )
    if labels := result.arms.candidate.labels:
        yield (
            f"Labels: precision {wording.percent(labels.precision)}, recall "
            f'{wording.percent(labels.recall)} for "{labels.positive}".'
        )


def _trouble(record: ComparisonRecord) -> list[Line]:
    """Names the gates that failed, and what left the run incomplete."""
    result, lines = record.result, []
    if failed := gates.failed(result, record.spec):
        failing = [case.candidate for case in result.cases if case.candidate.fails]
        at_times = " at least half of the time" if any(tally.passed for tally in failing) else ""
        causes = {
            "worse": "the score is worse",
            "regression": f"{count(len(result.regressions), 'case')} regressed",
            "dearer": f"it takes over {gates.TOO_DEAR} times the tokens, for no better score",
            "failing": f"{count(len(failing), 'case')} failed{at_times}",
            "not-better": "it is not shown to be better",
            "not-proved": "the fix is not proved",
        }
        text = f"Fails the build: {', and '.join(causes[gate] for gate in failed)}."
        lines.append(Line(text, "bold red", most=3, tail=f" [{', '.join(failed)}]"))
    if result.status == "incomplete":
        errors = tables.errors(result)
        gaps = [f"{count(errors, 'trial')} got no score"] if errors else []
        gaps += [f"{count(len(result.not_run), 'case')} did not run"] if result.not_run else []
        text = f"Incomplete: {', and '.join(gaps) or wording.graded(result)}."
        lines.append(Line(text, "bold yellow"))
    return lines


def _to_look_at(record: ComparisonRecord) -> list[CaseResult]:
    must_pass = "failing" in record.spec.fail_on
    unproved = {test.id for test in record.result.confirmations if test.outcome != "confirmed"}
    return [
        case
        for case in tables.by_urgency(record.result)
        if case.standing in _NEED_A_LOOK
        or (must_pass and case.candidate.fails)
        or (record.spec.plan.sampling.prove and case.id in unproved)
    ]


def _cases(record: ComparisonRecord) -> Paragraph:
    result, names = record.result, tables.case_names(record.spec)
    chosen = _to_look_at(record)
    first = chosen[:_MOST_CASES]
    retests = {
        test.id: f", then {test.baseline_passed}/{test.baseline_scored} → "
        f"{test.candidate_passed}/{test.candidate_scored}"
        for test in result.confirmations
        if not record.spec.plan.sampling.prove
    }
    rows = [(names[c.id], tables.standing(c), _passes(c) + retests.get(c.id, "")) for c in first]
    texts = screen.aligned(rows, left=3, width=screen.WIDTH - 2)
    lines = [
        Line(text, colour(case.standing), rank=0.8 + index / 2, noun="case", indent=2, kind="row")
        for index, (case, text) in enumerate(zip(first, texts, strict=True))
    ]
    needs = "needs" if len(chosen) == 1 else "need"
    title = f"{count(len(chosen), 'case')} {needs} a look (trials passed{_sides(record.spec)})"
    return Paragraph(lines, title, Counter(case=len(chosen) - len(first)))


def _passes(case: CaseResult) -> str:
    """The passes in each arm or, with partial credit, the scores."""
    if not tables.has_partial_credit(case):
        return tables.trials_passed(case)
    tallies = tables.tallies(case)
    return " → ".join(wording.percent(t.score) if t.scored else wording.passes(t) for t in tallies)


def _sides(spec: ComparisonSpec) -> str:
    if spec.baseline is None:
        return ""
    return ", without it → with it" if spec.baseline.label == "without" else ", before → now"


def _reasons(record: ComparisonRecord) -> list[Paragraph]:
    """Why cases failed, and why trials have no score."""
    (failures, errors, _), names = findings.of(record), tables.case_names(record.spec, 32)
    order = {case.id: index for index, case in enumerate(_to_look_at(record))}
    # The reasons of the cases at the top of the list come first.
    failures.sort(key=lambda failure: min(order.get(case, len(order)) for case in failure.cases))

    def paragraph(title: str, groups: list[findings.Failure], most: int, rank: float) -> Paragraph:
        lines = []
        for index, group in enumerate(groups[:_MOST_REASONS]):
            others = f" and {len(group.cases) - 1:,} more" if len(group.cases) > 1 else ""
            check = "" if group.check in _PLAIN else f"{one_line(group.check.rstrip('.'), 70)}: "
            text = f"{names[group.case]}{others}: {check}{group.reason}"
            lines.append(Line(text, most=most, rank=rank + 1.5 * index, noun="reason", indent=2))
        return Paragraph(lines, title, Counter(reason=len(groups) - len(lines)))

    # What left the run incomplete is always shown.
    rank_of_errors = 0 if record.result.status == "incomplete" else 1
    return [
        paragraph("Why they failed" if order else "What still fails", failures, most=2, rank=1),
        paragraph("Why trials got no score", errors, most=5, rank=rank_of_errors),
    ]


def _many(
    records: Sequence[ComparisonRecord], passed_over: Sequence[Notice]
) -> tuple[list[Paragraph], int]:
    """A line for each comparison, more for those that fail, and the room that they may take."""
    results = [record.result for record in records]
    orders = [Line(order.headline, "bold", most=2) for order in ranking.of(results)]
    notes = (notice for result in results for notice in result.warnings)
    # These are about the command, so they are said once.
    stops = dict.fromkeys(notice for notice in notes if notice.code in ("stopped", "unfinished"))
    details, omitted = [], Counter[str]()
    for record in records:
        result = record.result
        loud = [n for n in result.warnings if n.code in screen.LOUD and n not in stops]
        omitted["note"] += sum(notice.code not in screen.LOUD for notice in result.warnings)
        is_stopped = any(notice.code == "stopped" for notice in result.warnings)
        is_broken = result.status == "incomplete" and (tables.errors(result) or not is_stopped)
        if loud or is_broken or gates.failed(result, record.spec):
            details.append(_in_brief(record, loud))
        else:
            omitted["case"] += len(_to_look_at(record))
    totals = [
        Line(_tally(records), "bold", most=2),
        Line(wording.in_all(Spent.on(results)), most=2),
    ]
    notices = _warnings([*stops, *passed_over])
    paragraphs = [
        Paragraph(_overview(records)),
        *details,
        notices,
        Paragraph([*orders, *totals], omits=omitted, is_foot=True),
    ]
    # The header, the totals and the next step take about eight lines.
    room = len(records) + 8 + _LINES_A_FAILED_SUITE * len(details)
    return paragraphs, max(screen.ROOM, room + 2 * len([*orders, *notices.lines[:3]]))


def _tally(records: Sequence[ComparisonRecord]) -> str:
    """Counts the outcomes, as in `Of 6 suites: 5 better, 1 worse; 1 fails the build.`"""
    outcomes = Counter(wording.outcome(record.result) for record in records)
    parts = [", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())]
    if failed := sum(bool(gates.failed(record.result, record.spec)) for record in records):
        parts.append(f"{count(failed, 'fails', 'fail')} the build")
    if incomplete := sum(record.result.status == "incomplete" for record in records):
        parts.append(f"{count(incomplete, 'is', 'are')} incomplete")
    is_one_each = len({record.spec.suite_path for record in records}) == len(records)
    return f"Of {len(records):,} {'suites' if is_one_each else 'comparisons'}: {'; '.join(parts)}."


def _in_brief(record: ComparisonRecord, loud: Sequence[Notice]) -> Paragraph:
    """What is wrong with one comparison of many."""
    result, cases, reasons = record.result, _cases(record), _reasons(record)
    lines = [*_trouble(record), *_warnings(loud).lines, *cases.lines]
    lines += [line for part in reasons for line in part.lines]
    if result.arms.baseline and not result.verdict:
        lines.insert(0, Line(result.headline, most=2))
    title = Line(f"{result.suite} on {wording.runner(result)}").cut(1).text
    return Paragraph(lines, title, sum((part.omits for part in reasons), cases.omits))


def _overview(records: Sequence[ComparisonRecord]) -> list[Line]:
    """A table with a row for each comparison, and without the columns that would be empty."""
    ranked = [rank.id for group in ranked_groups(r.result for r in records) for rank in group]
    if len(ranked) == len(records):
        records = sorted(records, key=lambda record: ranked.index(record.result.id))
    runners = wording.runners([record.result for record in records])
    rows, styles = [], ["bold"]
    for record, runner in zip(records, runners, strict=True):
        result, ratio = record.result, record.result.usage.tokens
        state, style = "", colour(wording.outcome(result))
        if gates.failed(result, record.spec):
            state, style = "FAILS", "red"
        elif result.status == "incomplete":
            state, style = "incomplete", "yellow"
        styles.append(style)
        rows.append(
            {
                "rank": str(result.rank.rank) if result.rank else "",
                "suite": result.suite,
                "agent": runner if len(set(runners)) > 1 else "",
                "verdict": wording.outcome(result),
                "score": _scores(result),
                "lift": wording.points(result.lift.estimate) if result.lift else "",
                "tokens": f"{wording.times(ratio.ratio)}x" if ratio else "",
                " ": state,
            }
        )
    header = [name if any(row[name] for row in rows) else "" for name in rows[0]]
    texts = screen.aligned([header, *(list(row.values()) for row in rows)], left=4)
    return [Line(text, style, kind="row") for text, style in zip(texts, styles, strict=True)]


def _scores(result: Comparison) -> str:
    scores = (arm.score for arm in tables.arms(result).values())
    return " → ".join("-" if score is None else wording.percent(score) for score in scores)
