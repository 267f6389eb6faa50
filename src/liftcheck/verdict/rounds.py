"""Draws round after round: which arm runs next, and when to stop."""

from itertools import islice
from math import ceil, fsum

from liftcheck.model.sampling import Asking
from liftcheck.model.subject import ArmName
from liftcheck.verdict import confirmation, idle, projection, usage
from liftcheck.verdict.betting import mean_of, size_of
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
_LUCK, _LUCK_IN_DEAR_ROUNDS, _LUCK_TO_SHOW_IDLE = 1.5, 0.5, 2.0
# A patient run is one that costs more to give up, so it also sits out an unlucky start.
_LUCK_A_PATIENCE = 1 / 3
# `same` is not worth more than twice the usual rounds.
_MOST_ROUNDS_FOR_SAME = 2 * USUAL_ROUNDS
# How far past the score's own stop a ratio of tokens that leans may take a run.
_MOST_ROUNDS_FOR_RATIO = 2
# In an audit: a baseline that scores more than this bounds the lift by itself.
_HIGH_BASELINE = 0.8
_MOST_ROUNDS_FOR_A_FALL = 5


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
        while batch := list(islice(planned, _batch_size(table, opening, looks_within))):
            yield from table.draw(batch)
            if table.cut_short or _nothing_scores(schedule, table):
                return Lift(schedule, table)
            if looks_within and (lift := Lift(schedule, table)).settled:
                return lift
        lift, done = Lift(schedule, table), table.whole_rounds()
        if not by_scores:
            break
        next_rounds = _NextRounds(schedule, table, lift)
        if not (wanted := next_rounds.for_score()):
            wanted = next_rounds.for_ratio(rounds_for_ratio)
            rounds_for_ratio -= 1
    return lift


def opening_pairs(schedule: Schedule) -> int:
    """The pairs before the first look: no fewer could bring a verdict or a reason to give up."""
    if not schedule.adaptive or not schedule.most_pairs:
        return schedule.most_pairs
    cases, pairs = len(schedule.plan.cases), 1
    while pairs < cases * _fair_rounds(schedule) and not schedule.bets.show(
        Lead({1: pairs}, {0: pairs}, {1: pairs}), 0, schedule.levels["candidate"]
    ):
        pairs += 1
    if not schedule.plan.sampling.quick:
        pairs = ceil(pairs / cases) * cases
    return min(pairs, schedule.most_pairs)


def _batch_size(table: ScoreTable, opening: int, looks_within: bool) -> int:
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


def _nothing_scores(schedule: Schedule, table: ScoreTable) -> bool:
    """Whether an arm has given nothing but errors, so that no comparison can come of more."""
    if table.unscored < _NARROWEST_BATCH:
        return False
    cases = table.cases.values()
    if not any(any(samples.candidate) for samples in cases):
        return True
    return schedule.plan.two_arms and not any(any(samples.baseline) for samples in cases)


class _NextRounds:
    """Chooses how many rounds each arm should have at the next look. None asks for no more."""

    def __init__(self, schedule: Schedule, table: ScoreTable, lift: Lift) -> None:
        self._schedule, self._table, self._lift = schedule, table, lift
        self._sampling, self._cases = schedule.plan.sampling, len(table.cases)
        self._done = table.whole_rounds()
        self._step = ceil(_NARROWEST_BATCH / self._cases)
        self._leader: ArmName = "candidate" if (lift.estimate or 0) >= 0 else "baseline"

    def for_score(self) -> Rounds | None:
        """More rounds while the verdict is open, and those that are left may bring one."""
        schedule, done, is_audit = self._schedule, self._done, self._sampling.audit
        if self._lift.settled or (last := schedule.rounds_in_reach(done)) is None:
            return None
        estimate = self._lift.estimate or 0
        follows_lean = idle.leans(estimate) if is_audit else not self._hangs_on_one_flip()
        if follows_lean and self._may_differ(last):
            if schedule.keeps_arms_even:
                return self._even(done.candidate + self._step)
            return schedule.within_limits(done, self._step_in_better_arm())
        if is_audit and idle.is_idle(self._lift.interval):
            return None
        if is_audit and (wanted := self._to_show_idle(last)):
            return wanted
        fewest = min(done) if schedule.can_run_both else done.candidate
        if fewest < _fair_rounds(schedule):
            return self._even(_fair_rounds(schedule))
        return self._even(fewest + self._step) if self._may_be_same(last) else None

    def for_ratio(self, rounds_left: int) -> Rounds | None:
        """One more round of pairs, if the rounds left are likely to settle the ratio of tokens."""
        paired = min(self._done)
        most = paired + rounds_left
        # A baseline that cannot be run has pairs only as far as it was recorded.
        last = self._even(most if self._schedule.can_run_both else min(most, self._done.baseline))
        if last is None or (more_pairs := (min(last) - paired) * self._cases) <= 0:
            return None
        by_case = [list(zip(*arms, strict=False)) for arms in self._table.cases.values()]
        pairs = usage.in_whole_rounds(by_case)
        gated = self._sampling.dearer_gate and self._lift.verdict != "better"
        leans = usage.ratio_leans(pairs, more_pairs, self._sampling, gated=gated)
        return self._even(paired + 1) if leans else None

    def _to_show_idle(self, last: Rounds) -> Rounds | None:
        """More rounds, if those up to `last` could show an audit that the text is idle."""
        schedule, lift, done = self._schedule, self._lift, self._done

        def could_show(rounds: Rounds) -> bool:
            lead = self._with_luck("baseline", rounds, _LUCK_TO_SHOW_IDLE)
            return schedule.bets.show(lead, -idle.IDLE_LIFT, schedule.levels["candidate"])

        if lift.estimate is None:
            return None
        if idle.falls(lift.estimate):
            # The fall is too small to be shown, and a few more rounds may find that it was luck.
            may_go_on = done.candidate < _MOST_ROUNDS_FOR_A_FALL
            return schedule.within_limits(done, self._step_in("candidate")) if may_go_on else None
        is_high = mean_of(lift.leads["candidate"].other) > _HIGH_BASELINE
        rest_to_baseline = Rounds(sum(last) - done.candidate, done.candidate)
        if is_high and not schedule.keeps_arms_even and could_show(rest_to_baseline):
            return schedule.within_limits(done, self._step_in("baseline"))
        return self._even(min(done) + self._step) if could_show(last) else None

    def _even(self, rounds: int) -> Rounds | None:
        return self._schedule.within_limits(self._done, Rounds.even(rounds))

    def _step_in(self, arm: ArmName) -> Rounds:
        return self._done._replace(**{arm: getattr(self._done, arm) + self._step})

    def _step_in_better_arm(self) -> Rounds:
        """A step further in the arm whose next trials promise to add more to the evidence."""
        if self._done.baseline >= _MOST_UNEVEN * self._done.candidate:
            return self._step_in("candidate")
        if self._done.candidate >= _MOST_UNEVEN * self._done.baseline:
            return self._step_in("baseline")

        def promise(rounds: Rounds) -> float:
            return self._schedule.bets.log_wealth_on_arms(self._continued(self._leader, rounds))

        return max(self._step_in("candidate"), self._step_in("baseline"), key=promise)

    def _may_differ(self, last: Rounds) -> bool:
        """Whether the rounds up to `last`, with some luck, would bring `better` or `worse`."""
        schedule = self._schedule
        is_dear = schedule.is_large and not schedule.plan.partial_credit
        luck = _LUCK_IN_DEAR_ROUNDS if is_dear else _LUCK
        luck += _LUCK_A_PATIENCE * (self._sampling.patience - 1)
        lead = self._with_luck(self._leader, last, luck)
        return schedule.bets.show(lead, 0, schedule.levels[self._leader])

    def _may_be_same(self, last: Rounds) -> bool:
        """Whether the rounds up to `last` would bring `same`, if they had no lean."""
        lift, rounds = self._lift, Rounds(*(min(count, _MOST_ROUNDS_FOR_SAME) for count in last))
        return all(
            lift.is_within_margin(self._continued(arm, rounds, projection.without_lean(lead)))
            for arm, lead in lift.leads.items()
        )

    def _hangs_on_one_flip(self) -> bool:
        """Whether, after the usual rounds, all of the lean comes from one case among many."""
        lead, by_case = self._lift.leads["candidate"], self._lift.by_case
        # A patient run needs the verdict itself, for which a confirmed fix cannot stand in.
        is_patient = self._sampling.patience > 1
        if is_patient or not self._schedule.confirms("fix") or self._cases < _LONE_FLIP_AMONG:
            return False
        if size_of(lead.leader) + size_of(lead.other) < 2 * USUAL_ROUNDS * self._cases:
            return False
        changes = confirmation.changes(self._schedule.plan, self._table)
        flips = [by_case[change.case] for change in changes if change.is_clean_flip]
        return len(flips) == 1 and (fsum(by_case.values()) - flips[0]) * flips[0] <= 0

    def _with_luck(self, arm: ArmName, rounds: Rounds, luck: float) -> Lead:
        return self._continued(arm, rounds, projection.with_luck(self._lift.leads[arm], luck))

    def _continued(self, arm: ArmName, rounds: Rounds, like: Lead | None = None) -> Lead:
        """This arm's lead after so many rounds, if the new trials are `like` these."""
        old, new = (count * self._cases for count in rounds)
        sizes = (new, old) if arm == "candidate" else (old, new)
        return projection.continued(self._lift.leads[arm], *sizes, like)
