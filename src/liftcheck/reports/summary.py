"""The summary that a run ends with: what most users will ever see."""

from collections import Counter
from collections.abc import Sequence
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
from liftcheck.reports.screen import Line, Paragraph, prose
from liftcheck.reports.terminal import COLOURS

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
    records = wording.told_apart(run.records)
    if verbose and records:
        return terminal.in_full(records, run.passed_over, _next(run, None))
    notices = list(run.passed_over)
    if len(records) == 1:
        paragraphs, room = _one(records[0], notices), screen.ROOM
    elif records:
        paragraphs, room = _many(records, notices)
    else:
        notices += dict.fromkeys(chain(*(forecast.warnings for forecast in run.forecasts)))
        warnings = screen.warnings(notices) if verbose else _warnings(notices)
        opening = terminal.dry_run(run.forecasts)
        paragraphs = [*opening, replace(warnings, is_foot=True)]
        room, report = screen.ROOM + max(0, len(run.forecasts) - 10), None
    if verbose:
        return screen.spaced(paragraphs)
    return screen.fitted([*paragraphs, _next(run, _LINES_OF_A_COMMAND)], room, report)


def _warnings(notices: Sequence[Notice]) -> Paragraph:
    shown = [notice for notice in notices if notice.code not in _ROUTINE]
    return replace(screen.warnings(shown), omits=Counter(note=len(notices) - len(shown)))


def _next(run: Run, most: int | None) -> Paragraph:
    if not (step := next_step.after(run.records)):
        return Paragraph([])
    reason = prose(f"Next: {step.purpose}.")
    command = Line(step.command, "bold", is_command=True)
    if most and command.height > most:
        return Paragraph([Line(reason, most=3, tail=" The command is long: --verbose has it.")])
    return Paragraph([Line(reason, most=3), command])


def _one(record: ComparisonRecord, passed_over: Sequence[Notice]) -> list[Paragraph]:
    result = record.result
    cases, reasons = _cases(record), _reasons(record)
    not_run = set(result.not_run)
    standings = Counter(
        "not run" if case.id in not_run else tables.standing(case) for case in result.cases
    )
    counted = ", ".join(f"{number:,} {standing}" for standing, number in standings.most_common())
    total = f"{count(len(result.cases), 'case')}{counted and ': '}{counted}."
    spent = (
        f" {wording.calls(result)}, {wording.seconds(result.seconds)}, cost {wording.cost(result)}."
    )
    return [
        Paragraph([*_verdict(record), *_trouble(record)]),
        cases,
        *reasons,
        _warnings([*result.warnings, *passed_over]),
        Paragraph([Line(total, "dim", 2, tail=spent)], is_foot=True),
    ]


def _verdict(record: ComparisonRecord) -> list[Line]:
    result = record.result
    colour = COLOURS.get("regressed" if result.regressions else wording.outcome(result), "")
    sentences = []
    takes = wording.takes(result.usage)
    if result.usage.lead and result.usage.lead.high and takes not in result.headline:
        doubt = ", which could be luck" if result.usage.finding == "unclear" else ""
        is_level = result.usage.lead.low == result.usage.lead.high == 1
        sentences.append(f"It takes {takes}{'' if is_level else doubt}.")
    if result.judges:
        sentences.append(wording.judges(result.judges))
    if result.advice and result.status == "complete" and not result.regressions:
        sentences.append(result.advice)
    arm = result.arms.candidate
    if loads := arm.triggers:
        sentences.append(
            f"The skill was loaded for {wording.percent(loads.recall)} of the requests that need "
            f"it, and {wording.percent(loads.precision)} of its loads were right."
        )
    if labels := arm.labels:
        sentences.append(
            f"Labels: precision {wording.percent(labels.precision)}, recall "
            f'{wording.percent(labels.recall)} for "{labels.positive}".'
        )
    rest = (Line(prose(text), "", 3, 0.5 + index) for index, text in enumerate(sentences))
    return [Line(prose(result.headline), f"bold {colour}", 4), *rest]


def _trouble(record: ComparisonRecord) -> list[Line]:
    """Names the gates that failed, and what left the run incomplete."""
    result, lines = record.result, []
    if failed := gates.failed(result, record.spec):
        failing = [case.candidate for case in result.cases if case.candidate.fails]
        at_times = " at least half of the time" * any(tally.passed for tally in failing)
        causes = {
            "worse": "the score is worse",
            "regression": f"{count(len(result.regressions), 'case')} regressed",
            "dearer": f"it takes over {gates.TOO_DEAR} times the tokens, for no better score",
            "failing": f"{count(len(failing), 'case')} failed{at_times}",
            "not-better": "it is not shown to be better",
            "not-proved": "the fix is not proved",
        }
        text = f"Fails the build: {', and '.join(causes[gate] for gate in failed)}."
        lines.append(Line(text, "bold red", 3, tail=f" [{', '.join(failed)}]"))
    if result.status == "incomplete":
        errors = sum(arm.errors for arm in tables.arms(result).values())
        gaps = [f"{count(errors, 'trial')} got no score"] * bool(errors)
        gaps += [f"{count(len(result.not_run), 'case')} did not run"] * bool(result.not_run)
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

    def passes(case: CaseResult) -> str:
        tallies = [tally for tally in (case.baseline, case.candidate) if tally]
        is_partial = any(map(wording.has_partial_credit, tallies))
        scores = (wording.percent(t.score) if t.scored else wording.passes(t) for t in tallies)
        return " → ".join(scores) if is_partial else tables.trials_passed(case)

    rows = [(names[c.id], tables.standing(c), passes(c) + retests.get(c.id, "")) for c in first]
    texts = screen.aligned(rows, 3, screen.WIDTH - 2)
    lines = [
        Line(text, COLOURS.get(case.standing, ""), 1, 0.8 + index / 2, "case", indent=2)
        for index, (case, text) in enumerate(zip(first, texts, strict=True))
    ]
    needs = "needs" if len(chosen) == 1 else "need"
    title = f"{count(len(chosen), 'case')} {needs} a look (trials passed{_sides(record.spec)})"
    return Paragraph(lines, title, Counter(case=len(chosen) - len(first)))


def _sides(spec: ComparisonSpec) -> str:
    if spec.baseline is None:
        return ""
    return ", without it → with it" if spec.baseline.label == "without" else ", before → now"


def _reasons(record: ComparisonRecord) -> list[Paragraph]:
    """Why cases failed, and why trials have no score."""
    drawn, names = findings.of(record), tables.case_names(record.spec, 32)
    order = {case.id: index for index, case in enumerate(_to_look_at(record))}
    # The reasons of the cases at the top of the list come first.
    failures = sorted(drawn.failures, key=lambda f: min(order.get(c, len(order)) for c in f.cases))

    def paragraph(title: str, groups: list[findings.Failure], most: int, rank: float) -> Paragraph:
        lines = []
        for index, group in enumerate(groups[:_MOST_REASONS]):
            others = f" and {len(group.cases) - 1:,} more" if len(group.cases) > 1 else ""
            check = "" if group.check in _PLAIN else f"{one_line(group.check.rstrip('.'), 70)}: "
            text = prose(f"{names[group.case]}{others}: {check}{group.reason}")
            lines.append(Line(text, "", most, rank + 1.5 * index, "reason", indent=2))
        return Paragraph(lines, title, Counter(reason=len(groups) - len(lines)))

    return [
        paragraph("Why they failed" if order else "What still fails", failures, 2, 1),
        paragraph("Why trials got no score", drawn.errors, 5, record.result.status == "complete"),
    ]


def _many(
    records: Sequence[ComparisonRecord], passed_over: Sequence[Notice]
) -> tuple[list[Paragraph], int]:
    """A line for each comparison, more for those that fail, and the room that they may take."""
    results = [record.result for record in records]
    orders = [Line(prose(order.headline), "bold", 2) for order in ranking.of(results)]
    notes = (notice for result in results for notice in result.warnings)
    # These are about the command, so they are said once.
    stops = dict.fromkeys(notice for notice in notes if notice.code in ("stopped", "unfinished"))
    details, omitted = [], Counter[str]()
    for record in records:
        result = record.result
        loud = [n for n in result.warnings if n.code in screen.LOUD and n not in stops]
        omitted["note"] += sum(notice.code not in screen.LOUD for notice in result.warnings)
        has_errors = any(arm.errors for arm in tables.arms(result).values())
        is_stopped = any(notice.code == "stopped" for notice in result.warnings)
        is_broken = result.status == "incomplete" and (has_errors or not is_stopped)
        if loud or is_broken or gates.failed(result, record.spec):
            details.append(_in_brief(record, loud))
        else:
            omitted["case"] += len(_to_look_at(record))
    outcomes = Counter(map(wording.outcome, results))
    is_one_each = len({record.spec.suite_path for record in records}) == len(records)
    total = f"Of {len(results):,} {'suites' if is_one_each else 'comparisons'}: "
    total += ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
    if failed := sum(bool(gates.failed(record.result, record.spec)) for record in records):
        total += f"; {count(failed, 'fails', 'fail')} the build"
    if incomplete := sum(result.status == "incomplete" for result in results):
        total += f"; {count(incomplete, 'is', 'are')} incomplete"
    totals = [Line(f"{total}.", "bold", 2), Line(wording.spent(Spent.on(results)), "", 2)]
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


def _in_brief(record: ComparisonRecord, loud: Sequence[Notice]) -> Paragraph:
    """What is wrong with one comparison of many."""
    result, cases, reasons = record.result, _cases(record), _reasons(record)
    lines = [*_trouble(record), *_warnings(loud).lines, *cases.lines]
    lines += [line for part in reasons for line in part.lines]
    if result.arms.baseline and not result.verdict:
        lines.insert(0, Line(prose(result.headline), most=2))
    title = Line(prose(f"{result.suite} on {wording.runner(result)}")).cut(1).text
    return Paragraph(lines, title, sum((part.omits for part in reasons), cases.omits))


def _overview(records: Sequence[ComparisonRecord]) -> list[Line]:
    ranked = [rank.id for group in ranked_groups(r.result for r in records) for rank in group]
    if len(ranked) == len(records):
        records = sorted(records, key=lambda record: ranked.index(record.result.id))
    runners = wording.runners([record.result for record in records])
    rows, colours = [], []
    for record, runner in zip(records, runners, strict=True):
        result, ratio = record.result, record.result.usage.tokens
        state = "FAILS" if gates.failed(result, record.spec) else ""
        state = state or ("incomplete" if result.status == "incomplete" else "")
        colours.append({"FAILS": "red", "": COLOURS.get(wording.outcome(result), "")}.get(state))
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
    texts = screen.aligned([header, *(list(row.values()) for row in rows)], 4)
    styles = ["bold", *("yellow" if colour is None else colour for colour in colours)]
    return list(map(Line, texts, styles))


def _scores(result: Comparison) -> str:
    scores = (arm.score for arm in tables.arms(result).values())
    return " → ".join("-" if score is None else wording.percent(score) for score in scores)
