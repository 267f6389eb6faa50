"""How many agent calls the stopping rule will ask for. The benchmark checks the guesses."""

from math import ceil
from typing import NamedTuple

from liftcheck.model.sampling import SamplingPlan
from liftcheck.verdict import confirmation, first_slots
from liftcheck.verdict.rounds import TELLING_ROUND, opening_pairs
from liftcheck.verdict.schedule import Schedule

# Cases that only pass or fail often flip by chance, and each flip takes a few fresh pairs.
_FRESH_CALLS_A_CASE = 0.4
# What nine runs in ten stay within: a multiple of the likely calls, and the calls for fresh pairs.
# A run with partial scores mostly ends at its first look, and so has the longer tail.
_EXCESS, _EXCESS_WITH_PARTIAL_CREDIT = 2, 3
_MANY_FRESH_CALLS_A_CASE, _CALLS_FOR_ONE_SUSPECT = 1.25, 8


class ExpectedCalls(NamedTuple):
    """Agent calls, before reuse. Recorded and given replies are no calls."""

    least: int
    likely: int
    nine_in_ten: int
    most: int


def expected_calls(plan: SamplingPlan) -> ExpectedCalls:
    schedule, cases = Schedule(plan), len(plan.cases)
    if plan.given is not None or not cases:
        return ExpectedCalls(0, 0, 0, 0)
    if plan.sampling.prove:
        least = len(first_slots(plan))
        most = 2 * sum(proof.test.most_pairs for proof in confirmation.proofs(plan))
        return ExpectedCalls(least, least, min(most, _EXCESS * least), most)
    least = likely = nine_in_ten = most = schedule.most_calls()
    if schedule.adaptive:
        least = len(schedule.first_slots(opening_pairs(schedule)))
        likely = len(schedule.first_slots(_likely_pairs(schedule)))
    if schedule.confirms("fix") and not plan.partial_credit:
        likely += int(_FRESH_CALLS_A_CASE * cases)
    if schedule.confirms("regression"):
        nine_in_ten += max(_CALLS_FOR_ONE_SUSPECT, ceil(_MANY_FRESH_CALLS_A_CASE * cases))
        most += 2 * cases * confirmation.shared_test(plan, "regression", cases).most_pairs
    if schedule.adaptive:
        excess = _EXCESS_WITH_PARTIAL_CREDIT if plan.partial_credit else _EXCESS
        nine_in_ten = min(nine_in_ten, excess * likely)
    return ExpectedCalls(least, likely, nine_in_ten, most)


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
