"""Results that were made elsewhere: replies for `grade`, and the scores of a `benchmark.json`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from liftcheck import limits
from liftcheck.diagnostics import Problem, SuiteError, shown
from liftcheck.display.wording import names
from liftcheck.formats.documents import parse_data, parse_json, read_data, read_text
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.tables import TABLE_SUFFIXES, column_name, parse_table
from liftcheck.formats.values import Log, Value, has_errors, id_text
from liftcheck.model.record import RecordedScore
from liftcheck.model.suite import Case

_ID_COLUMNS = ("case", "case_id", "eval_id", "id")
_REPLY_COLUMNS = ("reply", "output", "response", "completion", "answer", "text")
_EXAMPLE = 'write {"case-id": "the reply"}, or a list of replies for each id'

_WITH_SKILL = ("with_skill", "new_skill", "candidate")
# A rate is often rounded to two places, which the counts beside it are not.
_ROUNDING = 0.005
_MOST_RUNS = 1_000


def read_outputs(path: Path) -> dict[str, list[str | None]]:
    """Reads each case's replies, with None for a null. An id with no reply is left out."""
    path, log = path.absolute(), Log()
    node = log.run(_read_document, path)
    outputs: dict[str, list[str | None]] = {}
    if node is not None and node.value is None:
        log.add(node.place.error("bad-value", "the file is empty", _EXAMPLE))
    elif node is not None and node.items and all(row.mapping for row in node.items):
        for pair in _rows(node.items, log):
            outputs.setdefault(pair.key, []).extend(_replies(pair))
    elif node is not None and node.mapping is None:
        message = f"the outputs are {node.describe()}, not a mapping from case ids to replies"
        log.add(node.place.error("bad-value", message, _EXAMPLE))
    elif node is not None:
        for pair in Value(node, "outputs", log).pairs():
            if pair.node.value is not None and (replies := _replies(pair)):
                outputs[pair.key.strip()] = replies
    if log.errors:
        raise SuiteError(problem for problem in log.problems if problem.severity == "error")
    return outputs


def _read_document(path: Path, problems: list[Problem]) -> Node | None:
    if (text := read_text(path, problems, limits.OUTPUTS_FILE_BYTES)) is None:
        return None
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return _parse_table(text, shown(path), problems)
    if suffix in (".yaml", ".yml", ".jsonl", ".ndjson"):
        return parse_data(text, path, problems)
    return parse_json(text, shown(path), problems)


def _parse_table(text: str, file: str, problems: list[Problem]) -> Node | None:
    """Parses CSV into rows, each a mapping by the columns' names. An empty cell is a null."""
    if not text.strip():
        return Node(None, file, 1)
    if (table := parse_table(text, file, _ID_COLUMNS, problems)) is None:
        return None
    rows = []
    for line, cells in table.rows:
        nodes = (Node(cell or None, file, line, cell or None) for cell in cells)
        rows.append(Node(dict(zip(table.columns, nodes, strict=True)), file, line))
    return Node(rows or None, file, 1)


def _rows(rows: list[Node], log: Log) -> Iterator[Value]:
    """Yields each row's reply under its case's id. Rows with one id are that case's samples."""
    arms = set()
    for row in rows:
        cells = {column_name(name): cell for name, cell in (row.mapping or {}).items()}
        case = id_text(next((cells[name] for name in _ID_COLUMNS if name in cells), None))
        replies = [name for name in _REPLY_COLUMNS if name in cells]
        arms |= {cells[name].text for name in ("arm", "configuration") if name in cells}
        if cells.keys().isdisjoint((*_ID_COLUMNS, *_REPLY_COLUMNS)) and row.key_lines:
            yield from Value(row, "outputs", log).pairs()
            continue
        if len(arms) > 1:
            message = "the rows are of more than one arm"
            hint = "give the candidate's as --outputs, and the others as --baseline"
        elif not case:
            message, hint = "the row names no case", 'give it an "id"'
        elif len(replies) != 1:
            held = " and ".join(map(quoted, replies)) or "no reply"
            message, hint = f"the row has {held}", f"give it one of {', '.join(_REPLY_COLUMNS)}"
        else:
            yield Value(cells[replies[0]], case, log)
            continue
        log.add(row.place.error("bad-value", message, hint))
        return


def _replies(pair: Value) -> list[str | None]:
    nodes = [pair.node] if pair.node.items is None else pair.node.items
    for node in (node for node in nodes if node.value is not None):
        # Only in JSON does a bare number show that its writer meant something else.
        if node.text is None or (node.value != node.text and not node.file.endswith("ml")):
            message = f"a reply of {quoted(pair.key)} is {node.describe()}, which is not a string"
            pair.log.add(node.place.error("bad-value", message, _EXAMPLE))
            return []
    return [None if node.value is None else node.text for node in nodes]


def read_benchmark(path: Path, cases: Sequence[Case]) -> tuple[list[RecordedScore], list[str]]:
    """Reads the scores of the with-skill runs that record one. Raises SuiteError.

    A run may give its case's name for the id. With the scores comes a sentence on each thing that
    the file cannot tell.
    """
    problems: list[Problem] = []
    document = read_data(path, problems, limits.OUTPUTS_FILE_BYTES)
    by_name = {case.name: case for case in cases} | {case.id: case for case in cases}
    totals, scores = _Totals(), list[RecordedScore]()
    for run, result in _runs(document) if document else ():
        named = id_text(
            next(filter(None, map(run.get, ("eval_id", "id", "eval_name", "name"))), None)
        )
        case = by_name.get(named)
        if not named:
            hint = 'add "eval_id", the id of its case'
            problems.append(run.place.error("bad-value", "a run names no case", hint))
            continue
        summed = result.get("run_pass_rate")
        run_scores: Sequence[float | None] = (
            totals.scores(named, run, result, case) if summed else [_score(result, problems)]
        )
        scores += (
            RecordedScore(case.id if case else named, score, score == 1)
            for score in run_scores
            if score is not None
        )
    if document and not scores and not has_errors(problems):
        summary = "holds only a summary" if document.get("run_summary") else "has no scored runs"
        message = f"the file {summary} of the with_skill arm, so its cases cannot be paired"
        hint = 'use a benchmark.json that lists its "runs", or compare with --against'
        problems.append(document.place.error("no-cases", message, hint))
    if has_errors(problems):
        raise SuiteError(problems)
    return scores, list(totals.notes())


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
        rates = [
            self._rate(assertion.get("with_skill_pass_rate") or assertion.get("pass_rate"))
            for assertion in assertions
        ]
        known = [share for share in rates if share is not None]
        if (
            not 1 <= runs <= _MOST_RUNS
            or rate is None
            or (rate < 1 and (not known or None in rates))
        ):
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


def _with_skill(node: Node) -> Node | None:
    return next(filter(None, map(node.get, _WITH_SKILL)), None)


def _runs(document: Node) -> Iterator[tuple[Node, Node]]:
    """Yields each with-skill run: the mapping that names its case, and the one with its result."""
    lists = (_listed(document.get(key)) for key in ("runs", "cases", "evals", "results"))
    runs = next(filter(None, lists), [])
    for run in runs:
        configuration = run.get("configuration")
        if configuration and configuration.text in _WITH_SKILL:
            yield run, run
        elif arm := _with_skill(run):
            yield run, arm
    if not runs and (arm := _with_skill(document)):
        yield from ((run, run) for run in _listed(arm.get("evals")))


def _score(run: Node, problems: list[Problem]) -> float | None:
    result = run.get("result") or run
    counted = _counted(run, result)
    rate = result.get("pass_rate")
    if rate is None:
        return counted
    value = _number(rate)
    if value is None or not 0 <= value <= 1:
        message = f'"pass_rate" must be a number from 0 to 1, not {rate.describe()}'
        problems.append(rate.place.error("bad-value", message, "write 85% as 0.85"))
        return None
    return counted if counted is not None and abs(counted - value) <= _ROUNDING else value


def _counted(run: Node, result: Node) -> float | None:
    passed = _number(result.get("passed") or result.get("pass_count"))
    total = _number(result.get("total"))
    if passed is not None and total and 0 <= passed <= total:
        return passed / total
    checks = _listed(run.get("expectations") or run.get("assertion_results"))
    marks = [mark.value is True for check in checks if (mark := check.get("passed"))]
    return sum(marks) / len(marks) if marks else None


def _number(node: Node | None) -> float | None:
    try:
        return float(node.text) if node and node.text else None
    except ValueError:
        return None
