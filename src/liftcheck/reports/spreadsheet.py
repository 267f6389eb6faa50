"""CSV with one row a trial, in which no cell can become a formula."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence

from liftcheck.display import wording
from liftcheck.display.wording import clipped
from liftcheck.model.checks import GATES
from liftcheck.model.record import ComparisonRecord, Trial
from liftcheck.model.transcript import Transcript
from liftcheck.reports import tables

_COLUMNS = (
    *("suite", "run", "agent", "model", "status", "graded", "verdict"),
    *("case", "arm", "sample", "confirming", "outcome", "score", *GATES, "reasons"),
    *("input_tokens", "output_tokens", "seconds", "cost_usd", "reused", "reply"),
)
# Excel holds 32,767 characters in a cell.
_CELL_CHARACTERS = 30_000

Row = dict[str, str | float | None]


def render(records: Sequence[ComparisonRecord]) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerows(
            {name: _cell(value) for name, value in row.items()} for row in _rows(record)
        )
    return out.getvalue()


def _rows(record: ComparisonRecord) -> Iterator[Row]:
    result = record.result
    run: Row = {
        "run": result.id,
        "suite": result.suite,
        "agent": result.agent,
        "model": result.model,
        "status": result.status,
        "graded": wording.graded(result),
        "verdict": wording.verdict(result),
    }
    tried = set()
    for trial in record.trials():
        tried.add(trial.case)
        yield run | _trial(trial)
    for case in record.spec.cases:
        if case.id not in tried:
            yield run | {"case": case.id, "outcome": "not run"}


def _trial(trial: Trial) -> Row:
    outcome, grade = trial.outcome, trial.grade
    gates = grade.gates if grade else {}
    transcript = outcome if isinstance(outcome, Transcript) and not trial.recorded else None
    return {
        "case": trial.case,
        "arm": trial.arm,
        "sample": trial.sample,
        "confirming": str(trial.confirming).lower(),
        "outcome": tables.status(trial),
        "score": grade.score if grade else None,
        **{gate: "pass" if passed else "fail" for gate, passed in gates.items()},
        "reasons": "\n".join(tables.reasons(trial)),
        "input_tokens": outcome.usage.input_tokens,
        "output_tokens": outcome.usage.output_tokens,
        "seconds": round(transcript.seconds, 3) if transcript else None,
        "cost_usd": outcome.usage.cost_usd,
        "reused": str(trial.reused).lower(),
        "reply": transcript.reply if transcript else "",
    }


def _cell(value: str | float | None) -> str | float:
    if value is None:
        return wording.UNKNOWN
    if not isinstance(value, str):
        return value
    text = clipped(value, _CELL_CHARACTERS)
    # Some spreadsheets skip leading white space, and take the full-width signs too.
    first = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if first in ("=", "+", "-", "@") or text.startswith("\t") else text
