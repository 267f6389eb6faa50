"""The stopping rule: which trials to ask for, and what their answers support.

Nothing here does I/O, or depends on how many trials run at once or on the order in which they end.
"""

from itertools import islice

from liftcheck.model.sampling import Asking, Claim, Conclusion, Confirmation, SamplingPlan, Slot
from liftcheck.verdict import betting, confirmation
from liftcheck.verdict.lift import Differences, Lead
from liftcheck.verdict.schedule import LARGE_SUITE, USUAL_ROUNDS, Schedule, ScoreTable, whole_rounds

__all__ = ["call_range", "decide", "draw_rounds", "first_slots", "likely_calls"]

# Cases that only pass or fail often flip by chance, and each flip takes a few fresh pairs.
_FRESH_CALLS_A_CASE = 0.4

# Bounds the memory of a long run, and is wide enough that workers seldom wait for a straggler.
_WIDEST_BATCH = 2048
# Trials take minutes, so a few go together even where the first might have been enough.
_NARROWEST_BATCH = 3
# A first round this large says enough about a second to be the last.
_TELLING_ROUND = 30
_FEWEST_PAIRS_TO_GIVE_UP = 8
# One case in this many barely moves the lift. Fresh pairs settle it for a fraction of the calls.
_LONE_FLIP_AMONG = 8


def decide(plan: SamplingPlan) -> Asking[Conclusion]:
    """Asks for what the plan calls for, no slot twice, and says what the answers support."""
    schedule, table = Schedule(plan), ScoreTable(plan.cases)
    if plan.sampling.prove:
        fresh = yield from confirmation.confirm(schedule, table, confirmation.proofs(plan))
        return Conclusion(_all_decided(fresh), fixes=_confirmed(fresh, "fix"), confirmations=fresh)
    differences = yield from draw_rounds(schedule, table)
    if plan.two_arms:
        return (yield from _compare(schedule, table, differences))
    return Conclusion(_all_scored(schedule, table), not_run=_not_run(table))


def first_slots(plan: SamplingPlan) -> list[Slot]:
    """The slots that are drawn whatever the scores, in order. With `--runs N`, all the rounds."""
    schedule = Schedule(plan)
    if plan.sampling.prove:
        return [slot for each in confirmation.proofs(plan) for slot in each.next_slots(schedule)]
    return schedule.recorded() + schedule.first_slots(_opening_pairs(schedule))


def call_range(plan: SamplingPlan) -> tuple[int, int]:
    """The least and the most agent calls, before reuse. Recorded and given replies are no calls."""
    schedule, cases = Schedule(plan), len(plan.cases)
    if plan.given is not None or not cases:
        return 0, 0
    if plan.sampling.prove:
        pairs = sum(each.test.most_pairs for each in confirmation.proofs(plan))
        return len(first_slots(plan)), 2 * pairs
    least = most = schedule.calls()
    if schedule.adaptive:
        least = len(schedule.first_slots(_opening_pairs(schedule)))
    if schedule.confirms:
        most += 2 * cases * confirmation.shared_test(plan.sampling, "regression", cases).most_pairs
    return least, most


def likely_calls(plan: SamplingPlan) -> int:
    """The agent calls of a usual run, within `call_range`. The benchmark checks the guess."""
    (least, most), schedule = call_range(plan), Schedule(plan)
    if least == most or plan.sampling.prove:
        return least
    calls = len(schedule.first_slots(_likely_pairs(schedule))) if schedule.adaptive else least
    if schedule.confirms and not plan.partial_credit:
        calls += int(_FRESH_CALLS_A_CASE * len(plan.cases))
    return min(calls, most)


def _compare(schedule: Schedule, table: ScoreTable, differences: Differences) -> Asking[Conclusion]:
    plan, verdict = schedule.plan, differences.verdict
    suspects = confirmation.suspects(plan, table)
    fresh: tuple[Confirmation, ...] = ()
    if schedule.confirms and not table.cut_short:
        accused = suspects + (confirmation.near_suspects(plan, table) if schedule.adaptive else [])
        mended = confirmation.mended(plan, table) if verdict in ("unclear", "same") else []
        claims = confirmation.claims_about(plan, table, accused, "regression")
        claims += confirmation.claims_about(plan, table, mended, "fix")
        fresh = yield from confirmation.confirm(schedule, table, claims)
    decided = {each.id for each in fresh if each.outcome != "open"}
    left_open = verdict is None or (differences.hangs_on_gaps and table.unscored > 0)
    return Conclusion(
        complete=_all_scored(schedule, table) and _all_decided(fresh) and not left_open,
        verdict=verdict,
        lift=differences.lift,
        lift_beyond_suite=differences.lift_beyond_suite,
        regressions=_confirmed(fresh, "regression"),
        fixes=_confirmed(fresh, "fix"),
        suspects=tuple(case for case in suspects if case not in decided),
        confirmations=fresh,
        not_run=_not_run(table),
        outlook=differences.outlook,
        few_pairs=differences.few_pairs,
    )


def _confirmed(fresh: tuple[Confirmation, ...], claim: Claim) -> tuple[str, ...]:
    return tuple(each.id for each in fresh if (each.claim, each.outcome) == (claim, "confirmed"))


def _all_decided(fresh: tuple[Confirmation, ...]) -> bool:
    return all(each.outcome != "open" for each in fresh)


def _all_scored(schedule: Schedule, table: ScoreTable) -> bool:
    """No limit was met, and every case has a score in each arm that it was tried in."""
    tried = [samples for samples in table.cases.values() if samples.candidate]
    may_leave_out = schedule.adaptive and schedule.plan.sampling.quick
    return (
        not table.cut_short
        and (may_leave_out or len(tried) == len(table.cases))
        and all(any(arm) for samples in tried for arm in samples if arm)
    )


def _not_run(table: ScoreTable) -> tuple[str, ...]:
    return tuple(case for case, samples in table.cases.items() if not samples.candidate)


def draw_rounds(schedule: Schedule, table: ScoreTable) -> Asking[Differences]:
    yield from table.read(schedule.recorded())
    planned = schedule.pairs()
    wanted = _opening_pairs(schedule)
    while wanted and not table.cut_short:
        batch = min(wanted, _WIDEST_BATCH)
        yield from table.draw(list(islice(planned, batch)))
        wanted -= batch
        if (
            table.cut_short
            or table.pairs == schedule.most_pairs
            or _nothing_scores(schedule, table)
        ):
            break
        if not wanted:
            differences = Differences(schedule, table)
            if differences.settled or _gives_up(schedule, table, differences):
                return differences
            wanted = min(
                _further_pairs(schedule, table, differences), schedule.most_pairs - table.pairs
            )
    return Differences(schedule, table)


def _opening_pairs(schedule: Schedule) -> int:
    """The pairs before the first look: no fewer could bring a verdict or a reason to give up."""
    if not schedule.adaptive or not schedule.most_pairs:
        return schedule.most_pairs
    plan, level = schedule.plan, max(schedule.levels)
    if spending := schedule.spending(level):
        pairs = min(spending.fewest_pairs, _fair_try(schedule))
    else:
        pairs = betting.fewest_wins({}, level, _fair_try(schedule))
    if not plan.sampling.quick:
        pairs = whole_rounds(pairs, len(plan.cases))
    return min(pairs, schedule.most_pairs)


def _likely_pairs(schedule: Schedule) -> int:
    """Where an adaptive run usually stops, going by the published suites and the profiles."""
    plan, cases = schedule.plan, len(schedule.plan.cases)
    if (spending := schedule.spending(max(schedule.levels))) and plan.partial_credit:
        pairs = max(min(2 * cases, 12), cases * min(spending.looks, default=1))
    else:
        pairs = 2 * cases if cases >= _TELLING_ROUND else min(7 * cases, max(3 * cases, 24))
    pairs = min(pairs, 40) if plan.sampling.quick else whole_rounds(pairs, cases)
    return min(max(pairs, _opening_pairs(schedule)), schedule.most_pairs)


def _further_pairs(schedule: Schedule, table: ScoreTable, differences: Differences) -> int:
    plan, cases = schedule.plan, len(schedule.plan.cases)
    if not plan.sampling.quick:
        if schedule.randomised:
            return cases
        wins = (
            betting.fewest_wins(each.gains, each.level, _NARROWEST_BATCH)
            for each in differences.leads
        )
        return whole_rounds(min(wins), cases)
    # Batches grow with the run, so that looking at it costs linear time in all.
    batch = max(_NARROWEST_BATCH, table.pairs // 8)
    if plan.sampling.runs != "auto":
        return batch
    # Giving up is weighed at the end of each round.
    return min(batch, whole_rounds(table.pairs + 1, cases) - table.pairs)


def _fair_try(schedule: Schedule) -> int:
    """The pairs that a run gets before it may be given up."""
    cases = len(schedule.plan.cases)
    if schedule.randomised and schedule.plan.partial_credit:
        return cases if cases >= LARGE_SUITE else max(2 * cases, USUAL_ROUNDS)
    if cases >= _TELLING_ROUND:
        return cases
    return min(USUAL_ROUNDS * cases, max(2 * cases, _FEWEST_PAIRS_TO_GIVE_UP))


def _gives_up(schedule: Schedule, table: ScoreTable, differences: Differences) -> bool:
    plan, sampling = schedule.plan, schedule.plan.sampling
    rounds, into_next = divmod(table.pairs, len(plan.cases))
    if sampling.runs != "auto" or into_next or table.pairs < _fair_try(schedule):
        return False
    left = schedule.most_pairs - table.pairs
    least, most = differences.least, differences.most
    if betting.may_be_within(least, most, left, sampling.margin, sampling.risk):
        return False
    if not any(_may_hold(lead, left) for lead in differences.leads):
        return True
    if schedule.randomised or rounds < USUAL_ROUNDS:
        return False
    flipped = confirmation.clean_flips(plan, table)
    lone_flip = schedule.confirms and len(plan.cases) >= _LONE_FLIP_AMONG and len(flipped) == 1
    if lone_flip and not _leans(Differences(schedule, table, leave_out=flipped[0])):
        return True
    return not _leans(differences)


def _may_hold(lead: Lead, left: int) -> bool:
    if lead.needs_bounds and not betting.may_be_above(lead.gains, left, lead.level):
        return False
    return lead.test is None or lead.test.promising


def _leans(differences: Differences) -> bool:
    return any(betting.leans(lead.gains) for lead in differences.leads)


def _nothing_scores(schedule: Schedule, table: ScoreTable) -> bool:
    """Whether an arm has given nothing but errors, so that no comparison can come of more."""
    if table.unscored < _NARROWEST_BATCH:
        return False
    cases = table.cases.values()
    if not any(any(samples.candidate) for samples in cases):
        return True
    return schedule.plan.two_arms and not any(any(samples.baseline) for samples in cases)
