"""What a summary draws from the trials: why they failed, and which judged statements moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from liftcheck.display import wording
from liftcheck.model.checks import CheckGrade
from liftcheck.model.record import ComparisonRecord, Trial
from liftcheck.reports import tables

# A statement whose share of passes changes by less than this may only have wobbled.
_LEAST_MOVE = 0.5
BOTH = "both"


@dataclass
class Failure:
    """The trials that failed one check, or ended in one error, with the first as an example."""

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


class Findings(NamedTuple):
    """Failures and errors, the most frequent first, and moves, the losses first."""

    failures: list[Failure]
    errors: list[Failure]
    moves: list[Move]


def of(record: ComparisonRecord) -> Findings:
    """Sums up the trials, but for fresh ones that confirm a flip, which only a proof counts."""
    failures: dict[str, Failure] = {}
    errors: dict[str, Failure] = {}
    judged: dict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
    order = {case.id: index for index, case in enumerate(record.spec.cases)}

    def add(groups: dict[str, Failure], key: str, example: Failure) -> None:
        group = groups.setdefault(key, example)
        if order[example.case] < order[group.case]:
            group.case, group.reason = example.case, example.reason
        group.trials += 1
        group.cases.add(example.case)

    for trial in record.trials() if _has_findings(record) else ():
        if trial.confirming and not record.spec.plan.sampling.prove:
            continue
        if cause := _error(trial):
            # Causes that differ only in a number, such as a request's id, are one cause.
            key = re.sub(r"\w*\d\w*", "", cause)
            add(errors, key, Failure(trial.arm, trial.case, cause))
            if errors[key].check != trial.arm:
                errors[key].check = BOTH
            continue
        checks = [check for check in trial.grade.checks if check.counted] if trial.grade else []
        for check in checks:
            if check.judge_reply is not None:
                judged[trial.case, _name(check)][trial.arm, check.status] += 1
        if trial.arm == "candidate":
            failed = {_name(check): check for check in checks[::-1] if check.status == "fail"}
            for name, check in failed.items():
                add(failures, name, Failure(name, trial.case, check.reason))

    def by_count(groups: dict[str, Failure]) -> list[Failure]:
        return sorted(groups.values(), key=lambda g: (-g.trials, order[g.case], g.check))

    in_order = sorted(judged.items(), key=lambda item: order[item[0][0]])
    moves = sorted(
        _moves(dict(in_order)), key=lambda m: (m.change > 0, -len(m.cases), -abs(m.change))
    )
    return Findings(by_count(failures), by_count(errors), moves)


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


def _moves(judged: Mapping[tuple[str, str], Counter[tuple[str, str]]]) -> Iterator[Move]:
    alike: dict[tuple[str, bool], list[Move]] = defaultdict(list)
    for (case, statement), seen in judged.items():
        old, new = (
            Passes(seen[arm, "pass"], seen[arm, "pass"] + seen[arm, "fail"])
            for arm in ("baseline", "candidate")
        )
        move = Move((case,), statement, old, new)
        if old.graded and new.graded and abs(move.change) >= _LEAST_MOVE:
            alike[statement, move.change > 0].append(move)
    for (statement, _), moves in alike.items():
        cases, _, olds, news = zip(*moves, strict=True)
        old, new = (Passes(*map(sum, zip(*arm, strict=True))) for arm in (olds, news))
        yield Move(sum(cases, ()), statement, old, new)
