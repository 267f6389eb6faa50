"""The stopping rule: which trials to ask for, and what their answers support.

Nothing here does I/O, or depends on how many trials run at once or on the order in which they end.
"""

from math import ceil

from liftcheck.model.sampling import Asking, Claim, Conclusion, Confirmation, SamplingPlan, Slot
from liftcheck.verdict import confirmation
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.rounds import TELLING_ROUND, draw_rounds, opening_pairs
from liftcheck.verdict.schedule import Schedule, ScoreTable

__all__ = ["call_range", "decide", "first_slots", "likely_calls", "nine_in_ten_calls"]

# Cases that only pass or fail often flip by chance, and each flip takes a few fresh pairs.
_FRESH_CALLS_A_CASE = 0.4
# What nine runs in ten stay within: a multiple of the likely calls, and the calls for fresh pairs.
# A run with partial scores mostly ends at its first look, and so has the longer tail.
_EXCESS, _EXCESS_WITH_PARTIAL_CREDIT = 2, 3
_MANY_FRESH_CALLS_A_CASE, _CALLS_FOR_ONE_SUSPECT = 1.25, 8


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


def call_range(plan: SamplingPlan) -> tuple[int, int]:
    """The least and the most agent calls, before reuse. Recorded and given replies are no calls."""
    schedule, cases = Schedule(plan), len(plan.cases)
    if plan.given is not None or not cases:
        return 0, 0
    if plan.sampling.prove:
        pairs = sum(proof.test.most_pairs for proof in confirmation.proofs(plan))
        return len(first_slots(plan)), 2 * pairs
    least = most = schedule.most_calls()
    if schedule.adaptive:
        least = len(schedule.first_slots(opening_pairs(schedule)))
    if schedule.confirms("regression"):
        most += 2 * cases * confirmation.shared_test(plan, "regression", cases).most_pairs
    return least, most


def likely_calls(plan: SamplingPlan) -> int:
    """The agent calls of a usual run, within `call_range`. The benchmark checks the guess."""
    (least, most), schedule = call_range(plan), Schedule(plan)
    if least == most or plan.sampling.prove:
        return least
    calls = len(schedule.first_slots(_likely_pairs(schedule))) if schedule.adaptive else least
    if schedule.confirms("fix") and not plan.partial_credit:
        calls += int(_FRESH_CALLS_A_CASE * len(plan.cases))
    return min(calls, most)


def nine_in_ten_calls(plan: SamplingPlan) -> int:
    """The agent calls that nine runs in ten stay within. The benchmark checks the guess."""
    (least, most), schedule = call_range(plan), Schedule(plan)
    if least == most or plan.sampling.prove:
        return min(most, _EXCESS * least)
    calls = schedule.most_calls()
    if schedule.confirms("regression"):
        calls += max(_CALLS_FOR_ONE_SUSPECT, ceil(_MANY_FRESH_CALLS_A_CASE * len(plan.cases)))
    if schedule.adaptive:
        excess = _EXCESS_WITH_PARTIAL_CREDIT if plan.partial_credit else _EXCESS
        calls = min(calls, excess * likely_calls(plan))
    return min(calls, most)


def _compare(schedule: Schedule, table: ScoreTable, lift: Lift) -> Asking[Conclusion]:
    plan, verdict = schedule.plan, lift.verdict
    suspects = confirmation.suspects(plan, table)
    fresh: tuple[Confirmation, ...] = ()
    if schedule.confirms("regression") and not table.cut_short:
        to_test = suspects + (confirmation.near_suspects(plan, table) if schedule.adaptive else [])
        claims = confirmation.claims_about(plan, table, to_test, "regression")
        if schedule.confirms("fix") and verdict in ("unclear", "same"):
            mended = confirmation.mended(plan, table)
            claims += confirmation.claims_about(plan, table, mended, "fix")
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
        suspects=tuple(case for case in suspects if case not in decided),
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


def _likely_pairs(schedule: Schedule) -> int:
    """Where an adaptive run usually stops, going by the published suites and the profiles."""
    plan, cases = schedule.plan, len(schedule.plan.cases)
    if plan.partial_credit:
        pairs = cases if schedule.is_large else max(12, 2 * cases)
    elif plan.sampling.audit:
        pairs = max(24, cases)
    else:
        pairs = 2 * cases if cases >= TELLING_ROUND else min(7 * cases, max(3 * cases, 24))
    pairs = min(pairs, 40) if plan.sampling.quick else ceil(pairs / cases) * cases
    return min(max(pairs, opening_pairs(schedule)), schedule.most_pairs)
