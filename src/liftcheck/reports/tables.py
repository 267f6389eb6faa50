"""What several reports show, as plain text: the tables of a run, and what became of a trial."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from liftcheck.display import wording
from liftcheck.model.agent import AgentIdentity
from liftcheck.model.checks import ANY_SKILL, GATES
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import ArmResult, CaseResult, CaseTally, Comparison, Routing, Standing
from liftcheck.model.transcript import Transcript, TrialError

Row = tuple[str, ...]

# What a reader should look at first comes first.
_URGENCY: tuple[Standing, ...] = (
    "regressed",
    "suspect",
    "declined",
    "unscored",
    "failing",
    "fixed",
    "flaky",
    "partial",
    "improved",
    "passing",
)


def arms(result: Comparison) -> dict[str, ArmResult]:
    """The arms that ran, the baseline first."""
    both = {"baseline": result.arms.baseline, "candidate": result.arms.candidate}
    return {name: arm for name, arm in both.items() if arm}


def errors(result: Comparison) -> int:
    """Counts the trials of both arms that have no score."""
    return sum(arm.errors for arm in arms(result).values())


def standing(case: CaseResult) -> Standing:
    """The case's standing in today's words, whichever release stored it."""
    return "passing" if case.standing == "guard" else case.standing


def by_urgency(result: Comparison) -> list[CaseResult]:
    """The cases, those that most need a look first, and those never tried last."""

    def urgency(case: CaseResult) -> tuple[bool, int]:
        was_tried = any(tally.scored or tally.errors for tally in tallies(case))
        return not was_tried, _URGENCY.index(standing(case))

    return sorted(result.cases, key=urgency)


class Rate(NamedTuple):
    """One rate in each arm. For a group of checks, `counts` has the cases, as in `55 of 67`."""

    name: str
    shares: list[float | None]
    counts: Sequence[str] = ("", "")


def rates(result: Comparison) -> Iterator[Rate]:
    """Each rate that this run has something to say about. The lift is the change in the first."""
    ran = arms(result).values()
    if any(map(has_partial_credit, result.cases)):
        yield Rate("Mean score", [arm.score for arm in ran])
    yield Rate("Pass rate", [arm.pass_rate for arm in ran])
    if any(case.worked_example for case in result.cases):
        yield Rate("Pass rate without worked examples", [arm.held_out_pass_rate for arm in ran])
    for gate in GATES:
        if any(gate in arm.gates for arm in ran):
            counts = (arm.gate_counts.get(gate) for arm in ran)
            words = [f"{round(c.passed, 2):g} of {c.cases}" if c else "" for c in counts]
            yield Rate(f"{gate.capitalize()} checks", [arm.gates.get(gate) for arm in ran], words)


def tallies(case: CaseResult) -> list[CaseTally]:
    """The case's figures in the arms that ran it, the baseline first."""
    return [tally for tally in (case.baseline, case.candidate) if tally]


def has_partial_credit(case: CaseResult) -> bool:
    return any(map(wording.has_partial_credit, tallies(case)))


def basis(result: Comparison) -> str | None:
    """What the rates rest on, where they are not simply the share of trials that passed."""
    ran = arms(result).values()
    if all(not a.scored or math.isclose(a.pass_rate or 0, a.passed / a.scored) for a in ran):
        return None
    graded = [c for c in result.cases if wording.is_graded(c) and (c.baseline or len(ran) == 1)]
    both = " in both arms" if len(ran) > 1 else ""
    return f"Rates are means over the {wording.count(len(graded), 'case')} graded{both}."


def scores(case: CaseResult, two_arms: bool) -> Row:
    """The score in each arm, and the change. A dash stands for what was not graded."""
    old, new = case.baseline.score if case.baseline else None, case.candidate.score
    cells = ["-" if score is None else wording.percent(score) for score in (old, new)]
    change = "-" if old is None or new is None else wording.points(new - old)
    return (*cells, change) if two_arms else (cells[1],)


def trials_passed(case: CaseResult) -> str:
    """The passes in each arm, as in `0/3 → 2/2, 1 error`."""

    def passed(tally: CaseTally) -> str:
        parts = [f"{tally.passed}/{tally.scored}"] if tally.scored else []
        parts += [wording.count(tally.errors, "error")] if tally.errors else []
        return ", ".join(parts) or "-"

    return " → ".join(map(passed, tallies(case)))


def case_names(spec: ComparisonSpec, limit: int = 60) -> dict[str, str]:
    return {case.id: wording.case_name(case, limit) for case in spec.cases}


def role_name(role: AgentIdentity, agent: AgentIdentity) -> str:
    """Names a judge or a simulated user. A function is merely told the agent's model."""
    is_only_told = role.name.startswith("python:") and role.model == agent.model
    return f"{role.name} ({role.model})" if role.model and not is_only_told else role.name


def effort(result: Comparison) -> list[Row]:
    """Trials, errors and what a trial takes: a name, then a cell for each arm."""
    columns = list(map(_effort, arms(result).values()))
    return [(name, *(column[name] for column in columns)) for name in columns[0]]


def _effort(arm: ArmResult) -> dict[str, str]:
    timeouts = f" ({wording.count(arm.timeouts, 'time-out')})" if arm.timeouts else ""
    return {
        "Trials passed": f"{arm.passed:,} of {arm.scored:,}",
        "Errors": f"{arm.errors:,}{timeouts}",
        "Input tokens a trial": wording.tokens(arm.per_trial.input_tokens),
        "Output tokens a trial": wording.tokens(arm.per_trial.output_tokens),
        "Time a trial": wording.seconds(arm.per_trial.seconds),
        "Cost a trial": wording.money(arm.per_trial.cost_usd),
    }


ROUTING_HEADER = ("Prompts", "Taken by", "Right", "Took from others")


def routing(arm: ArmResult) -> list[tuple[Routing, Row]]:
    """Who took whose prompts, the most lost first. Empty where only one skill had a part."""
    if len({skill for row in arm.routing for skill in (row.skill, *row.taken_by)}) < 2:
        return []
    wanted = [row for row in arm.routing if row.wanted]

    def cells(row: Routing) -> Row:
        takers = [f"{skill} {trials:,}" for skill, trials in row.taken_by.items()]
        takers += [f"no skill {row.untaken:,}"] if row.untaken else []
        others = (other for other in wanted if other.skill not in (row.skill, ANY_SKILL))
        took = sum(other.taken_by.get(row.skill, 0) for other in others)
        return (
            f"{'for' if row.wanted else 'not for'} {wording.one_line(row.skill, 64)}",
            ", ".join(takers),
            f"{row.passed:,} of {row.trials:,}",
            f"{took:,}" if row.wanted else "",
        )

    return [(row, cells(row)) for row in sorted(arm.routing, key=lambda r: r.passed - r.trials)]


def singled_out(result: Comparison) -> dict[str, tuple[str, ...]]:
    """The cases that the run singles out, under their headings."""
    lists = {
        "Confirmed regressions": result.regressions,
        "Confirmed fixes": result.fixes,
        "Suspects, not confirmed": result.suspects,
        "Not run": result.not_run,
    }
    return {heading: ids for heading, ids in lists.items() if ids}


def why(case: CaseResult) -> list[str]:
    """Why the candidate's trials failed, and why either arm's have no score."""
    reasons = [*case.candidate.failures, *(f"error: {c}" for c in case.candidate.error_causes)]
    if case.baseline:
        reasons += [f"baseline error: {cause}" for cause in case.baseline.error_causes]
    return reasons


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
    of_checks = [f"{c.name}: {c.reason}" for c in checks if c.counted and c.status != "pass"]
    return [*filter(None, [ending(trial.outcome)]), *of_checks]


def ending(transcript: Transcript) -> str | None:
    """How a trial ended that the agent did not finish."""
    cause = {"turn_limit": "Used up the turn limit", "aborted": "Aborted"}.get(transcript.ending)
    return f"{cause}: {transcript.ending_reason}" if cause and transcript.ending_reason else cause
