"""What `--fail-on` means, and the exit code that follows."""

from collections.abc import Callable, Iterable

from liftcheck.model.record import ComparisonRecord, ComparisonSpec
from liftcheck.model.result import CaseTally, Comparison

FINE, GATE_FAILED, BAD_USAGE, INCOMPLETE = range(4)
# The gate `dearer` fails above this ratio of tokens.
TOO_DEAR = 1.5


def hangs_on_errors(tally: CaseTally) -> bool:
    """Whether the trials with no score could decide if the case is `failing`."""
    return 2 * tally.passed <= tally.scored + tally.errors < 2 * (tally.passed + tally.errors)


def _failing(result: Comparison) -> bool:
    # Release 1 called a run complete although errors could have decided a case.
    failing = [case.candidate for case in result.cases if case.candidate.fails]
    return any(result.status == "complete" or not hangs_on_errors(tally) for tally in failing)


def too_dear(result: Comparison) -> bool:
    """Whether the candidate is shown to take far more tokens, with no better score for them."""
    tokens = result.usage.tokens
    is_dear = tokens is not None and tokens.verdict == "dearer" and tokens.low > TOO_DEAR
    return is_dear and result.verdict != "better"


def _not_proved(result: Comparison) -> bool:
    return any(confirmation.outcome == "dropped" for confirmation in result.confirmations)


_FAILS: dict[str, Callable[[Comparison], bool]] = {
    "worse": lambda result: result.verdict == "worse",
    "regression": lambda result: bool(result.regressions),
    "dearer": too_dear,
    "failing": _failing,
    # An incomplete run has not shown that the text is no better.
    "not-better": lambda result: (
        result.verdict != "better" and (result.status == "complete" or result.verdict == "worse")
    ),
    "not-proved": _not_proved,
}
CHOICES = ("worse", "regression", "dearer", "failing", "not-better", "never")


def resolve(
    chosen: tuple[str, ...], *, two_arms: bool, old_against_new: bool = False
) -> tuple[str, ...]:
    """The gates that apply, given those that the user chose."""
    if not chosen:
        if not two_arms:
            return ("failing",)
        return ("worse", "regression", "dearer") if old_against_new else ("worse", "regression")
    return () if "never" in chosen else chosen


def failed(result: Comparison, spec: ComparisonSpec) -> list[str]:
    """The comparison's gates that failed."""
    # A shard has seen too little to accuse anything; `merge` applies the gates.
    return [] if spec.shard else [gate for gate in spec.fail_on if _FAILS[gate](result)]


def exit_code(records: Iterable[ComparisonRecord]) -> int:
    code = FINE
    for record in records:
        if failed(record.result, record.spec):
            return GATE_FAILED
        if record.result.status == "incomplete":
            code = INCOMPLETE
    return code
