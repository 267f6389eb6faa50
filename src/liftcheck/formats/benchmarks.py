"""The scores of the with-skill runs in a `benchmark.json`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from liftcheck import limits
from liftcheck.diagnostics import SuiteError
from liftcheck.display.wording import names
from liftcheck.formats.documents import read_data
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Log, has_errors, id_text
from liftcheck.model.record import RecordedScore
from liftcheck.model.suite import Case

_WITH_SKILL = ("with_skill", "new_skill", "candidate")
# A rate is often rounded to two places, which the counts beside it are not.
_ROUNDING = 0.005
_MOST_RUNS = 1_000


def read_benchmark(path: Path, cases: Sequence[Case]) -> tuple[list[RecordedScore], list[str]]:
    """Reads the scores of the with-skill runs that record one. Raises SuiteError.

    A run may give its case's name for the id. With the scores comes a sentence on each thing that
    the file cannot tell.
    """
    log = Log()
    if (document := read_data(path, log, limits.OUTPUTS_FILE_BYTES)) is None:
        raise SuiteError(log)
    by_name = {case.name: case for case in cases} | {case.id: case for case in cases}
    totals, recorded = _Totals(), list[RecordedScore]()
    for run, result in _runs(document):
        if not (name := id_text(run.get("eval_id", "id", "eval_name", "name"))):
            hint = 'add "eval_id", the id of its case'
            log.error(run.place, "bad-value", "a run names no case", hint)
            continue
        case, is_total = by_name.get(name), result.get("run_pass_rate")
        for score in totals.scores(name, run, result, case) if is_total else [_score(result, log)]:
            if score is not None:
                recorded.append(RecordedScore(case.id if case else name, score, score == 1))
    if not recorded and not has_errors(log):
        summary = "holds only a summary" if document.get("run_summary") else "has no scored runs"
        message = f"the file {summary} of the with_skill arm, so its cases cannot be paired"
        hint = 'use a benchmark.json that lists its "runs", or compare with --against'
        log.error(document.place, "no-cases", message, hint)
    if has_errors(log):
        raise SuiteError(log)
    return recorded, list(totals.notes())


class _Totals:
    """Runs of which a file keeps only how many there were, and the rates at which they passed."""

    def __init__(self) -> None:
        self._graders: dict[str, None] = {}
        self._read = False
        self._unknown: list[str] = []
        self._reworded: list[str] = []

    def scores(self, name: str, entry: Node, arm: Node, case: Case | None) -> list[float]:
        """Scores each run that passed 1, and shares what is left of the mean among the others."""
        self._read = True
        runs, rate = _number(arm.get("runs")) or 0, self._rate(arm.get("run_pass_rate"))
        assertions = _listed(arm.get("per_assertion") or entry.get("per_assertion"))
        rates = [self._rate(a.get("with_skill_pass_rate", "pass_rate")) for a in assertions]
        known = [share for share in rates if share is not None]
        is_itemised = known and None not in rates
        if not 1 <= runs <= _MOST_RUNS or rate is None or (rate < 1 and not is_itemised):
            self._unknown.append(name)
            return []
        recorded = {node.text for assertion in assertions if (node := assertion.get("assertion"))}
        if case and recorded and recorded != {check.name for check in case.checks}:
            self._reworded.append(name)
        passed = round(rate * runs)
        failed = int(runs) - passed
        earned = fmean(round(share * runs) for share in known) if failed else 0
        return [1.0] * passed + [min(max(earned - passed, 0) / max(failed, 1), 1.0)] * failed

    def _rate(self, node: Node | None) -> float | None:
        if node and node.mapping:
            self._graders |= dict.fromkeys(node.mapping)
            node = node.get(next(iter(self._graders)))
        rate = _number(node)
        return rate if rate is not None and 0 <= rate <= 1 else None

    def notes(self) -> Iterator[str]:
        if self._read:
            yield (
                "It holds each case's pass rates, but no single run and no reply: a case's mean is "
                "exact, and the runs that failed are given one score."
            )
        if len(self._graders) > 1:
            first, *others = self._graders
            yield f"The rates of the grader {quoted(first)} are used, not those of {names(others)}."
        if self._unknown:
            yield f"It gives too little to score {names(self._unknown)}."
        if self._reworded:
            yield f"Its assertions are not the suite's present ones in {names(self._reworded)}."


def _listed(node: Node | None) -> list[Node]:
    return (node and node.items) or []


def _runs(document: Node) -> Iterator[tuple[Node, Node]]:
    """Yields each with-skill run: the mapping that names its case, and the one with its result."""
    lists = (_listed(document.get(key)) for key in ("runs", "cases", "evals", "results"))
    runs = next(filter(None, lists), [])
    for run in runs:
        configuration = run.get("configuration")
        if configuration and configuration.text in _WITH_SKILL:
            yield run, run
        elif arm := run.get(*_WITH_SKILL):
            yield run, arm
    if not runs and (arm := document.get(*_WITH_SKILL)):
        yield from ((run, run) for run in _listed(arm.get("evals")))


def _score(run: Node, log: Log) -> float | None:
    result = run.get("result") or run
    counted = _counted(run, result)
    if (rate := result.get("pass_rate")) is None:
        return counted
    value = _number(rate)
    if value is None or not 0 <= value <= 1:
        message = f'"pass_rate" must be a number from 0 to 1, not {rate.describe()}'
        log.error(rate.place, "bad-value", message, "write 85% as 0.85")
        return None
    return counted if counted is not None and abs(counted - value) <= _ROUNDING else value


def _counted(run: Node, result: Node) -> float | None:
    passed = _number(result.get("passed", "pass_count"))
    total = _number(result.get("total"))
    if passed is not None and total and 0 <= passed <= total:
        return passed / total
    checks = _listed(run.get("expectations", "assertion_results"))
    marks = [mark.value is True for check in checks if (mark := check.get("passed"))]
    return sum(marks) / len(marks) if marks else None


def _number(node: Node | None) -> float | None:
    try:
        return float(node.text) if node and node.text else None
    except ValueError:
        return None
