"""`benchmark.json`, the results file that goes with `evals.json` suites."""

import re
import statistics
from collections.abc import Sequence

from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.model.checks import Grade
from liftcheck.model.content import Json
from liftcheck.model.record import ComparisonRecord, Trial
from liftcheck.model.transcript import Transcript
from liftcheck.reports import json_text, tables

# Each measure, and how its delta is written.
_MEASURES = {"pass_rate": "+.2f", "time_seconds": "+.1f", "tokens": "+.0f"}
_WITH = "with_skill"


def render(records: Sequence[ComparisonRecord]) -> str:
    if len(records) != 1:
        raise UsageError(
            f"a benchmark.json holds one comparison, and this run has {len(records)}",
            "run one suite on one model; stored trials are reused, so that costs nothing",
        )
    result, spec = records[0].result, records[0].spec
    arms = {"candidate": _WITH}
    if spec.baseline:
        had_text = spec.baseline.subject or spec.baseline.toolset or spec.baseline.code
        arms["baseline"] = "old_skill" if had_text else "without_skill"
    runs, unscored = [], 0
    for trial in records[0].trials():
        # A recorded baseline is another tool's run, and stands in that tool's file.
        if trial.confirming or trial.recorded:
            continue
        # The format has no place for an error, and a pass rate of 0 would be an invention.
        if isinstance(trial.outcome, Transcript) and trial.grade and trial.grade.score is not None:
            runs.append(_run(trial, trial.outcome, trial.grade, arms[trial.arm]))
        else:
            unscored += 1
    notes = [result.headline, *(notice.message for notice in result.warnings)]
    if unscored:
        notes.insert(0, f"Left out of the runs: {wording.count(unscored, 'trial')} with no score.")
    if result.status == "incomplete":
        notes.insert(0, f"Incomplete: {wording.graded(result)}.")
    metadata = {
        "skill_name": spec.candidate.subject.name if spec.candidate.subject else result.suite,
        "executor_model": result.model,
        "analyzer_model": spec.judge.model if spec.judge else None,
        "timestamp": result.started,
        "evals_run": list(dict.fromkeys(run["eval_id"] for run in runs)),
        "runs_per_configuration": max((run["run_number"] for run in runs), default=0),
        "status": result.status,
        "verdict": result.verdict,
    }
    summary = _summary(runs, list(arms.values()))
    return json_text({"metadata": metadata, "runs": runs, "run_summary": summary, "notes": notes})


def _run(trial: Trial, transcript: Transcript, grade: Grade, configuration: str) -> Json:
    checks = [c for c in grade.checks if c.counted and c.status in ("pass", "fail")]
    passed = sum(check.status == "pass" for check in checks)
    return {
        "eval_id": int(trial.case)
        if re.fullmatch("0|[1-9][0-9]{0,14}", trial.case)
        else trial.case,
        "configuration": configuration,
        "run_number": trial.sample,
        "result": {
            "pass_rate": grade.score,
            "passed": passed,
            "failed": len(checks) - passed,
            "total": len(checks),
            "time_seconds": round(transcript.seconds, 3),
            "tokens": transcript.usage.tokens,
            "tool_calls": None if transcript.tool_calls is None else len(transcript.tool_calls),
        },
        "expectations": [
            {"text": check.name, "passed": check.status == "pass", "evidence": check.reason}
            for check in checks
        ],
        "notes": list(filter(None, [tables.ending(transcript)])),
    }


def _summary(runs: list[Json], configurations: list[str]) -> Json:
    summary: Json = {
        name: {
            measure: _spread([r["result"][measure] for r in runs if r["configuration"] == name])
            for measure in _MEASURES
        }
        for name in configurations
    }
    if len(configurations) == 2:
        new, old = summary.values()
        summary["delta"] = {
            measure: _delta(new[measure]["mean"], old[measure]["mean"], style)
            for measure, style in _MEASURES.items()
        }
    return summary


def _spread(values: list[float | None]) -> Json:
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return dict.fromkeys(("mean", "stddev", "min", "max"))
    return {
        "mean": round(statistics.fmean(known), 4),
        "stddev": round(statistics.stdev(known), 4) if len(known) > 1 else None,
        "min": min(known),
        "max": max(known),
    }


def _delta(new: float | None, old: float | None, style: str) -> str | None:
    return None if new is None or old is None else format(new - old, style)
