"""What is kept of each trial until its comparison ends. A transcript may be large, and is not."""

from typing import NamedTuple

from liftcheck.model.record import Trial
from liftcheck.model.sampling import Score, Slot
from liftcheck.model.transcript import ErrorKind, TrialError


class Effort(NamedTuple):
    """What one trial took. None is unknown."""

    tokens: float | None = None
    # At list price, with no prompt cache.
    cost: float | None = None
    # Its tool calls and its replies.
    turns: float | None = None
    time: float | None = None


class TrialFacts(NamedTuple):
    slot: Slot
    key: str
    made: float
    run: str | None
    reused: bool
    error: ErrorKind | None = None
    score: Score | None = None
    effort: Effort = Effort()
    model: str | None = None

    @classmethod
    def of(cls, trial: Trial) -> "TrialFacts":
        outcome, origin = (
            trial.outcome,
            (trial.slot, trial.key, trial.made, trial.run, trial.reused),
        )
        if isinstance(outcome, TrialError):
            return cls(*origin, outcome.kind)
        calls, replies = outcome.tool_calls, 1 + len(outcome.earlier_replies)
        turns = None if calls is None else len(calls) + replies
        effort = Effort(outcome.usage.tokens, outcome.list_price, turns, outcome.seconds or None)
        return cls(*origin, None, trial.score, effort, outcome.model)
