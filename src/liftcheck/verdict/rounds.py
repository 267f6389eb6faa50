"""Draws round after round: which arm runs next, and when to stop."""

from itertools import islice
from math import ceil, fsum

from liftcheck.model.sampling import Asking
from liftcheck.verdict import confirmation, idle, projection, usage
from liftcheck.verdict.betting import size_of
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.schedule import USUAL_ROUNDS, Rounds, Schedule, ScoreTable
from liftcheck.verdict.two_arms import Lead

# Bounds the memory of a long run, and is wide enough that workers seldom wait for a straggler.
_WIDEST_BATCH = 2048
# Trials take minutes, so a few go together even where the first might have been enough.
_NARROWEST_BATCH = 3
# A first round this large says enough about a second to be the last.
TELLING_ROUND = 30
_FEWEST_PAIRS_TO_GIVE_UP = 8
# One case in this many barely moves the lift. Fresh pairs settle it for a fraction of the calls.
_LONE_FLIP_AMONG = 8
# An arm gets no further round while it has this many times as many as the other.
_MOST_UNEVEN = 3
# How many standard errors of luck a verdict may need and still be worth paying for. A round of many
# passes and fails is dear, and its flips get fresh pairs anyway.
_LUCK, _LUCK_IN_DEAR_ROUNDS = 1.5, 0.5
# A patient run is one that costs more to give up, so it also sits out an unlucky start.
_LUCK_A_PATIENCE = 1 / 3
# `same` is not worth more than twice the usual rounds.
_MOST_ROUNDS_FOR_SAME = 2 * USUAL_ROUNDS
# How far past the score's own stop a ratio of tokens that leans may take a run.
_MOST_ROUNDS_FOR_RATIO = 2


def draw_rounds(schedule: Schedule, table: ScoreTable) -> Asking[Lift]:
    """Asks for rounds until the lift and the tokens are settled, given up, or out of rounds."""
    yield from table.read(schedule.recorded())
    cases, opening = len(table.cases), opening_pairs(schedule)
    looks_within = schedule.adaptive and schedule.plan.sampling.quick
    by_scores = schedule.adaptive and schedule.plan.sampling.runs == "auto"
    done, rounds_for_ratio = Rounds(0, 0), _MOST_ROUNDS_FOR_RATIO
    wanted: Rounds | None = Rounds.even(ceil(opening / cases)) if by_scores else schedule.last_round
    while wanted:
        planned = schedule.pairs(done, wanted)
        while batch := list(islice(planned, _batch(table, opening, looks_within))):
            yield from table.draw(batch)
            if table.cut_short or _nothing_scores(schedule, table):
                return Lift(schedule, table)
            if looks_within and (lift := Lift(schedule, table)).settled:
                return lift
        lift, done = Lift(schedule, table), table.whole_rounds()
        wanted = _next_rounds(schedule, table, lift) if by_scores and not lift.settled else None
        if by_scores and not wanted:
            wanted = _round_for_ratio(schedule, table, lift, rounds_for_ratio)
            rounds_for_ratio -= 1
    return lift


def opening_pairs(schedule: Schedule) -> int:
    """The pairs before the first look: no fewer could bring a verdict or a reason to give up."""
    if not schedule.adaptive or not schedule.most_pairs:
        return schedule.most_pairs
    cases, pairs = len(schedule.plan.cases), 1
    while pairs < cases * _fair_rounds(schedule) and not schedule.bets.show(
        Lead({1: pairs}, {0: pairs}, {1: pairs}), 0, schedule.better_level
    ):
        pairs += 1
    if not schedule.plan.sampling.quick:
        pairs = ceil(pairs / cases) * cases
    return min(pairs, schedule.most_pairs)


def _batch(table: ScoreTable, opening: int, looks_within: bool) -> int:
    if not looks_within:
        return _WIDEST_BATCH
    # Batches grow with the run, so that looking at it costs linear time in all.
    return max(_NARROWEST_BATCH, table.pairs // 8) if table.pairs else opening


def _fair_rounds(schedule: Schedule) -> int:
    """The rounds that each arm gets before a run may be given up."""
    cases = len(schedule.plan.cases)
    if schedule.plan.partial_credit:
        return 1 if schedule.is_large else 2 if cases > 1 else USUAL_ROUNDS
    if cases >= TELLING_ROUND:
        return 1
    return min(USUAL_ROUNDS, max(2, ceil(_FEWEST_PAIRS_TO_GIVE_UP / cases)))


def _next_rounds(schedule: Schedule, table: ScoreTable, lift: Lift) -> Rounds | None:
    """How many rounds each arm should have at the next look. None ends the run."""
    done = table.whole_rounds()
    if (last := schedule.rounds_in_reach(done)) is None:
        return None
    is_audit = schedule.plan.sampling.audit
    follows_lean = idle.leans(lift) if is_audit else not _hangs_on_one_flip(schedule, table, lift)
    if follows_lean and _may_differ(schedule, lift, last):
        if schedule.keeps_arms_even:
            return schedule.within_limits(done, Rounds.even(done.candidate + _step(schedule)))
        return schedule.within_limits(done, _with_better_arm(schedule, lift, done))
    if is_audit and (wanted := idle.next_rounds(schedule, lift, done, _step(schedule))):
        return wanted
    if is_audit and idle.is_idle(lift.interval):
        return None
    fewest = min(done) if schedule.can_run_both else done.candidate
    if fewest < _fair_rounds(schedule):
        return schedule.within_limits(done, Rounds.even(_fair_rounds(schedule)))
    if _may_be_same(schedule, lift, last):
        return schedule.within_limits(done, Rounds.even(fewest + _step(schedule)))
    return None


def _round_for_ratio(
    schedule: Schedule, table: ScoreTable, lift: Lift, rounds_left: int
) -> Rounds | None:
    """One more round of pairs, if the rounds left are likely to settle the ratio of tokens."""
    done, sampling = table.whole_rounds(), schedule.plan.sampling
    # A baseline that cannot be run has pairs only as far as it was recorded.
    most = min(done) + rounds_left
    most = most if schedule.can_run_both else min(most, done.baseline)
    last = schedule.within_limits(done, Rounds.even(most))
    if last is None or (more_rounds := min(last) - min(done)) <= 0:
        return None
    pairs = usage.in_whole_rounds(table.cases.values())
    gated = sampling.dearer_gate and lift.verdict != "better"
    if not usage.ratio_leans(pairs, more_rounds * len(table.cases), sampling, gated=gated):
        return None
    return schedule.within_limits(done, Rounds.even(min(done) + 1))


def _step(schedule: Schedule) -> int:
    return ceil(_NARROWEST_BATCH / len(schedule.plan.cases))


def _leading(lift: Lift) -> Lead:
    return lift.least if (lift.estimate or 0) >= 0 else lift.most.reversed()


def _trials(schedule: Schedule, lift: Lift, rounds: Rounds) -> tuple[int, int]:
    """The trials of so many rounds, in the arm that leads and in the other."""
    old, new = (count * len(schedule.plan.cases) for count in rounds)
    return (new, old) if (lift.estimate or 0) >= 0 else (old, new)


def _with_better_arm(schedule: Schedule, lift: Lift, done: Rounds) -> Rounds:
    """A step further in the arm whose next trials promise to add more to the evidence."""
    old, new = done
    more_old, more_new = Rounds(old + _step(schedule), new), Rounds(old, new + _step(schedule))
    if old >= _MOST_UNEVEN * new:
        return more_new
    if new >= _MOST_UNEVEN * old:
        return more_old

    def promise(rounds: Rounds) -> float:
        grown = projection.continued(_leading(lift), *_trials(schedule, lift, rounds))
        return schedule.bets.log_wealth_on_arms(grown)

    return max(more_new, more_old, key=promise)


def _may_differ(schedule: Schedule, lift: Lift, last: Rounds) -> bool:
    """Whether the rounds up to `last`, with some luck, would bring `better` or `worse`."""
    lead = _leading(lift)
    level = schedule.better_level if lead is lift.least else schedule.worse_level
    dear = schedule.is_large and not schedule.plan.partial_credit
    luck = _LUCK_IN_DEAR_ROUNDS if dear else _LUCK
    like = projection.with_luck(
        lead, luck + _LUCK_A_PATIENCE * (schedule.plan.sampling.patience - 1)
    )
    grown = projection.continued(lead, *_trials(schedule, lift, last), like)
    return schedule.bets.show(grown, 0, level)


def _may_be_same(schedule: Schedule, lift: Lift, last: Rounds) -> bool:
    """Whether the rounds up to `last` would bring `same`, if they had no lean."""
    old, new = (min(count, _MOST_ROUNDS_FOR_SAME) * len(schedule.plan.cases) for count in last)
    return all(
        lift.is_within_margin(projection.continued(lead, *sizes, projection.without_lean(lead)))
        for lead, sizes in ((lift.least, (new, old)), (lift.most.reversed(), (old, new)))
    )


def _hangs_on_one_flip(schedule: Schedule, table: ScoreTable, lift: Lift) -> bool:
    """Whether, after the usual rounds, all of the lean comes from one case among many."""
    cases, lead = len(table.cases), lift.least
    # A patient run needs the verdict itself, for which a confirmed fix cannot stand in.
    is_patient = schedule.plan.sampling.patience > 1
    if is_patient or not schedule.confirms("fix") or cases < _LONE_FLIP_AMONG:
        return False
    if size_of(lead.leader) + size_of(lead.other) < 2 * USUAL_ROUNDS * cases:
        return False
    flips = [lift.by_case[case] for case in confirmation.clean_flips(schedule.plan, table)]
    return len(flips) == 1 and (fsum(lift.by_case.values()) - flips[0]) * flips[0] <= 0


def _nothing_scores(schedule: Schedule, table: ScoreTable) -> bool:
    """Whether an arm has given nothing but errors, so that no comparison can come of more."""
    if table.unscored < _NARROWEST_BATCH:
        return False
    cases = table.cases.values()
    if not any(any(samples.candidate) for samples in cases):
        return True
    return schedule.plan.two_arms and not any(any(samples.baseline) for samples in cases)
