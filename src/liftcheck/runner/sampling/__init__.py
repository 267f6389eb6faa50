"""The stopping rule: which trials to ask for, and what their answers support.

Nothing here depends on how many trials run at once, or on the order in which they finish.
"""

from liftcheck.model.sampling import Conclusion, Confirmation, Design, Draw, Slot
from liftcheck.runner.sampling import flips
from liftcheck.runner.sampling.advice import advise
from liftcheck.runner.sampling.ledger import Ledger
from liftcheck.runner.sampling.lift import Differences
from liftcheck.runner.sampling.rounds import draw_rounds, opening_pairs
from liftcheck.runner.sampling.schedule import Schedule

__all__ = ["call_range", "conclude", "first_slots"]


async def conclude(design: Design, draw: Draw) -> Conclusion:
    """Draws what the design calls for, no slot twice, and says what the answers support."""
    schedule, ledger = Schedule(design), Ledger(design.cases, draw)
    if design.sampling.prove:
        heard = await flips.confirm(schedule, ledger, flips.proofs(design.cases))
        return Conclusion(_all_decided(heard), fixes=_confirmed(heard, "fix"), confirmations=heard)
    await draw_rounds(schedule, ledger)
    if design.two_arms:
        return await _compare(schedule, ledger)
    return Conclusion(_all_scored(schedule, ledger), not_run=_not_run(ledger))


def first_slots(design: Design) -> list[Slot]:
    """The slots that are drawn whatever the scores, in order. With `--runs N`, all the rounds."""
    schedule = Schedule(design)
    if design.sampling.prove:
        return [slot for each in flips.proofs(design.cases) for slot in each.next_slots(schedule)]
    return schedule.recorded() + schedule.first_slots(opening_pairs(schedule))


def call_range(design: Design) -> tuple[int, int]:
    """The least and the most agent calls, before reuse. Recorded and given replies are no calls."""
    schedule, cases = Schedule(design), len(design.cases)
    if design.given is not None or not cases:
        return 0, 0
    if design.sampling.prove:
        pairs = sum(each.test.most_pairs for each in flips.proofs(design.cases))
        return len(first_slots(design)), 2 * pairs
    least = most = schedule.calls()
    if schedule.adaptive:
        least = len(schedule.first_slots(opening_pairs(schedule)))
    if schedule.confirms:
        most += 2 * cases * flips.shared_test(cases).most_pairs
    return least, most


async def _compare(schedule: Schedule, ledger: Ledger) -> Conclusion:
    differences = Differences(schedule, ledger)
    verdict = differences.verdict
    advice = advise(schedule, ledger, differences) if verdict == "unclear" else None
    suspects = flips.suspects(ledger)
    heard: tuple[Confirmation, ...] = ()
    if schedule.confirms and not ledger.cut_short:
        accused = suspects + (flips.near_suspects(ledger) if schedule.adaptive else [])
        mended = flips.mended(ledger) if verdict in ("unclear", "same") else []
        claims = flips.hearings(accused, "regression")
        claims += flips.hearings(mended, "fix")
        heard = await flips.confirm(schedule, ledger, claims)
    decided = {each.id for each in heard if each.outcome != "open"}
    left_open = verdict is None or (differences.hangs_on_gaps and ledger.unscored > 0)
    return Conclusion(
        complete=_all_scored(schedule, ledger) and _all_decided(heard) and not left_open,
        verdict=verdict,
        lift=differences.lift,
        lift_beyond_suite=differences.lift_beyond_suite,
        regressions=_confirmed(heard, "regression"),
        fixes=_confirmed(heard, "fix"),
        suspects=tuple(case for case in suspects if case not in decided),
        confirmations=heard,
        not_run=_not_run(ledger),
        advice=advice,
    )


def _confirmed(heard: tuple[Confirmation, ...], claim: flips.Claim) -> tuple[str, ...]:
    return tuple(each.id for each in heard if (each.claim, each.outcome) == (claim, "confirmed"))


def _all_decided(heard: tuple[Confirmation, ...]) -> bool:
    return all(each.outcome != "open" for each in heard)


def _all_scored(schedule: Schedule, ledger: Ledger) -> bool:
    """No limit was met, and every case has a score in each arm that it was tried in."""
    tried = [samples for samples in ledger.cases.values() if samples.candidate]
    may_leave_out = schedule.adaptive and schedule.design.sampling.quick
    return (
        not ledger.cut_short
        and (may_leave_out or len(tried) == len(ledger.cases))
        and all(any(arm) for samples in tried for arm in samples if arm)
    )


def _not_run(ledger: Ledger) -> tuple[str, ...]:
    return tuple(case for case, samples in ledger.cases.items() if not samples.candidate)
