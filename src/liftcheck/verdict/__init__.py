"""The stopping rule: which trials to ask for, and what their answers support.

Nothing here does I/O, or depends on how many trials run at once or on the order in which they end.
"""

from liftcheck.model.sampling import Asking, Claim, Conclusion, Confirmation, SamplingPlan, Slot
from liftcheck.verdict import confirmation
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.rounds import draw_rounds, opening_pairs
from liftcheck.verdict.schedule import Schedule, ScoreTable


def decide(plan: SamplingPlan) -> Asking[Conclusion]:
    """Asks for what the plan calls for, no slot twice, and says what the answers support."""
    schedule, table = Schedule(plan), ScoreTable(plan.cases)
    if plan.sampling.prove:
        fresh = yield from confirmation.confirm(schedule, table, confirmation.proofs(plan))
        return Conclusion(_all_decided(fresh), fixes=_confirmed(fresh, "fix"), confirmations=fresh)
    lift = yield from draw_rounds(schedule, table)
    if plan.two_arms:
        return (yield from _compare(schedule, table, lift))
    return Conclusion(_all_scored(schedule, table), not_run=_not_run(table))


def first_slots(plan: SamplingPlan) -> list[Slot]:
    """The slots that are drawn whatever the scores, in order. With `--runs N`, all the rounds."""
    schedule = Schedule(plan)
    if plan.sampling.prove:
        return [slot for proof in confirmation.proofs(plan) for slot in proof.next_slots(schedule)]
    return schedule.recorded() + schedule.first_slots(opening_pairs(schedule))


def _compare(schedule: Schedule, table: ScoreTable, lift: Lift) -> Asking[Conclusion]:
    """Gives fresh pairs to the cases that changed sides, and concludes."""
    plan, verdict = schedule.plan, lift.verdict
    changes = confirmation.changes(plan, table)
    suspects = [change for change in changes if change.is_suspect]
    fresh: tuple[Confirmation, ...] = ()
    if schedule.confirms("regression") and not table.cut_short:
        near = [change for change in changes if change.is_near_suspect and schedule.adaptive]
        claims = confirmation.claims_of(plan, "regression", suspects + near)
        if schedule.confirms("fix") and verdict in ("unclear", "same"):
            mended = [change for change in changes if change.is_mended]
            claims += confirmation.claims_of(plan, "fix", mended)
        fresh = yield from confirmation.confirm(schedule, table, claims)
    decided = {test.id for test in fresh if test.outcome != "open"}
    left_open = verdict is None or (lift.hangs_on_gaps and table.unscored > 0)
    return Conclusion(
        complete=_all_scored(schedule, table) and _all_decided(fresh) and not left_open,
        verdict=verdict,
        lift=lift.interval,
        lift_beyond_suite=lift.beyond_suite,
        regressions=_confirmed(fresh, "regression"),
        fixes=_confirmed(fresh, "fix"),
        suspects=tuple(suspect.case for suspect in suspects if suspect.case not in decided),
        confirmations=fresh,
        not_run=_not_run(table),
        outlook=lift.outlook,
    )


def _confirmed(fresh: tuple[Confirmation, ...], claim: Claim) -> tuple[str, ...]:
    return tuple(test.id for test in fresh if (test.claim, test.outcome) == (claim, "confirmed"))


def _all_decided(fresh: tuple[Confirmation, ...]) -> bool:
    return all(test.outcome != "open" for test in fresh)


def _all_scored(schedule: Schedule, table: ScoreTable) -> bool:
    """Whether no limit was met, and every case has a score in each arm that it was tried in."""
    tried = [samples for samples in table.cases.values() if samples.candidate]
    may_leave_out = schedule.adaptive and schedule.plan.sampling.quick
    return (
        not table.cut_short
        and (may_leave_out or len(tried) == len(table.cases))
        and all(any(arm) for samples in tried for arm in samples if arm)
    )


def _not_run(table: ScoreTable) -> tuple[str, ...]:
    return tuple(case for case, samples in table.cases.items() if not samples.candidate)
