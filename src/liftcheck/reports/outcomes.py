"""What became of one trial, in the words that every report uses."""

from typing import Literal

from liftcheck.model.record import Trial
from liftcheck.model.transcript import Transcript, TrialError, Usage

# `unscored`: left to people, or no check could be applied.
Status = Literal["pass", "fail", "error", "unscored"]


def status(trial: Trial) -> Status:
    if isinstance(trial.outcome, TrialError):
        return "error"
    if trial.grade is None:
        return "unscored"
    if trial.grade.score is None:
        broke = any(check.status == "error" for check in trial.grade.checks)
        return "error" if broke else "unscored"
    return "pass" if trial.grade.passed else "fail"


def reasons(trial: Trial) -> list[str]:
    """Why the trial failed or has no score."""
    if isinstance(trial.outcome, TrialError):
        return [trial.outcome.cause]
    checks = trial.grade.checks if trial.grade else ()
    said = [f"{c.name}: {c.reason}" for c in checks if c.counted and c.status != "pass"]
    return [*filter(None, [ending(trial.outcome)]), *said]


def ending(transcript: Transcript) -> str | None:
    """How a trial ended that the agent did not finish."""
    how = {"turn_limit": "Used up the turn limit", "aborted": "Aborted"}.get(transcript.ending)
    return f"{how}: {transcript.ending_reason}" if how and transcript.ending_reason else how


def total_tokens(usage: Usage) -> int | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens
