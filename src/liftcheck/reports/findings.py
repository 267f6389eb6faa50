"""What a summary draws from the trials: why they failed, and which judged statements moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

from liftcheck.display import wording
from liftcheck.model.checks import CheckGrade
from liftcheck.model.record import ComparisonRecord, Trial
from liftcheck.reports import tables

# A statement whose share of passes changes by less than this may only have wobbled.
_LEAST_MOVE = 0.5
BOTH = "both"
# By case and statement: the trials of each arm and status.
_Judged = dict[str, defaultdict[str, Counter[tuple[str, str]]]]


@dataclass
class Failure:
    """The trials that failed one check, or ended in one error, with one case's as an example."""

    # For an error: the arm that had it, or `BOTH`.
    check: str
    case: str
    reason: str
    trials: int = 0
    cases: set[str] = field(default_factory=set)

    @property
    def extent(self) -> str:
        trials = wording.count(self.trials, "trial")
        return f"{trials} in {len(self.cases):,} cases" if len(self.cases) > 1 else trials


class Passes(NamedTuple):
    passed: int
    graded: int

    def __str__(self) -> str:
        return f"{self.passed}/{self.graded}"


class Move(NamedTuple):
    """A judged statement, and the cases in which it holds more often in one arm."""

    cases: tuple[str, ...]
    statement: str
    baseline: Passes
    candidate: Passes

    @property
    def change(self) -> float:
        old, new = (arm.passed / arm.graded for arm in (self.baseline, self.candidate))
        return new - old

    def joined(self, other: "Move") -> "Move":
        old = Passes(*map(add, self.baseline, other.baseline))
        new = Passes(*map(add, self.candidate, other.candidate))
        return Move(self.cases + other.cases, self.statement, old, new)


class Findings(NamedTuple):
    """Failures and errors, the most frequent first, and moves, the losses first."""

    failures: list[Failure]
    errors: list[Failure]
    moves: list[Move]


class _Groups:
    """Gathers failures that are alike. The example is that of the case which comes first."""

    def __init__(self, order: Mapping[str, int]) -> None:
        self._order = order
        self._by_key: dict[str, Failure] = {}

    def add(self, key: str, check: str, case: str, reason: str) -> None:
        group = self._by_key.setdefault(key, Failure(check, case, reason))
        if self._order[case] < self._order[group.case]:
            group.case, group.reason = case, reason
        if group.check != check:
            group.check = BOTH
        group.trials += 1
        group.cases.add(case)

    def by_count(self) -> list[Failure]:
        groups = self._by_key.values()
        return sorted(groups, key=lambda g: (-g.trials, self._order[g.case], g.check))


def of(record: ComparisonRecord) -> Findings:
    """Sums up the trials, but for fresh ones that confirm a flip, which only a proof counts."""
    order = {case.id: index for index, case in enumerate(record.spec.cases)}
    failures, errors = _Groups(order), _Groups(order)
    judged: _Judged = {case: defaultdict(Counter) for case in order}
    for trial in record.trials() if _has_findings(record) else ():
        if trial.confirming and not record.spec.plan.sampling.prove:
            continue
        if cause := _error(trial):
            # Causes that differ only in a number, such as a request's id, are one cause.
            errors.add(re.sub(r"\w*\d\w*", "", cause), trial.arm, trial.case, cause)
            continue
        checks = [check for check in trial.grade.checks if check.counted] if trial.grade else []
        for check in checks:
            if check.judge_reply is not None:
                judged[trial.case][_name(check)][trial.arm, check.status] += 1
        if trial.arm == "candidate":
            # Of a trial's checks that share a name, the first speaks for all.
            failed = {_name(check): check for check in checks[::-1] if check.status == "fail"}
            for name, check in failed.items():
                failures.add(name, name, trial.case, check.reason)
    return Findings(failures.by_count(), errors.by_count(), _moves(judged))


def _has_findings(record: ComparisonRecord) -> bool:
    """Whether the trials need reading at all, which a large run with no failure does not."""
    return bool(record.spec.judge) or any(tables.why(case) for case in record.result.cases)


def _error(trial: Trial) -> str | None:
    """Why a trial that should have a score has none."""
    if tables.status(trial) in ("pass", "fail"):
        return None
    checks = trial.grade.checks if trial.grade else ()
    broken = [f"{c.name}: {c.reason}" for c in checks if c.status in ("error", "unknown")]
    return next(iter(broken or tables.reasons(trial)), None)


def _name(check: CheckGrade) -> str:
    """The name to group a check by. A case's `matches 2` belongs with other cases' `matches`."""
    return check.statement or re.sub(r"^(\w+) \d+$", r"\1", check.name)


def _moves(judged: _Judged) -> list[Move]:
    """Finds the statements that moved, and joins the cases in which one moved the same way."""
    moves: dict[tuple[str, bool], Move] = {}
    for case, statements in judged.items():
        for statement, seen in statements.items():
            old, new = (
                Passes(seen[arm, "pass"], seen[arm, "pass"] + seen[arm, "fail"])
                for arm in ("baseline", "candidate")
            )
            move = Move((case,), statement, old, new)
            if old.graded and new.graded and abs(move.change) >= _LEAST_MOVE:
                key = statement, move.change > 0
                moves[key] = moves[key].joined(move) if key in moves else move
    return sorted(moves.values(), key=lambda m: (m.change > 0, -len(m.cases), -abs(m.change)))
