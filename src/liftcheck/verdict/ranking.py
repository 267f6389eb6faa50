"""Several candidates for one place: which need more rounds, which have lost, and their order.

Two candidates are compared as any two arms are, on the rounds that both have. That rule holds
wherever a run is cut, so a candidate may be dropped on the strength of what it has shown.
"""

from collections.abc import Sequence
from itertools import combinations, permutations
from math import comb

from msgspec.structs import replace

from liftcheck.model.record import ComparisonRecord, Trial
from liftcheck.model.result import Rank
from liftcheck.model.sampling import Observation, SamplingPlan, Score, Slot, Verdict
from liftcheck.verdict import usage
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.replay import replay
from liftcheck.verdict.rounds import draw_rounds
from liftcheck.verdict.schedule import Schedule, ScoreTable

_ONE_ARM_ROUNDS = 2
# After these, trials of different runs may be those of different agents.
_DRIFT = ("stale-trials", "agent-changed")


class ArmScores:
    """One arm's trials, by case and sample."""

    def __init__(self) -> None:
        self.rounds = 0
        self.scores: dict[tuple[str, int], Score | None] = {}
        self.runs: set[str | None] = set()
        # Trials that took the judgement of an identical reply, which is no new evidence.
        self.repeats: set[tuple[str, int]] = set()
        self._judgements: set[str] = set()

    def add(self, trial: Trial) -> None:
        self.rounds = max(self.rounds, trial.sample)
        self.scores[trial.case, trial.sample] = trial.score
        self.runs.add(trial.run)
        judgements = trial.grade.judgements if trial.grade else ()
        if not self._judgements.isdisjoint(judgements):
            self.repeats.add((trial.case, trial.sample))
        self._judgements.update(judgements)


class Race:
    """Candidates that run round by round under one `plan`, whose risk their order also gets."""

    def __init__(self, plan: SamplingPlan, candidates: int) -> None:
        self.baseline = ArmScores()
        self.candidates = [ArmScores() for _ in range(candidates)]
        self.dropped: set[int] = set()
        self._has_baseline = plan.two_arms
        self._most = Schedule(plan).baseline_depth if plan.sampling.runs == "auto" else None
        self._plan = replace(plan, two_arms=True, recorded={}, baseline_runnable=True)
        risk = plan.sampling.risk / max(1, comb(candidates, 2))
        # To show that two are the same would take many rounds, and change no rank.
        self._rivals = replace(
            self._plan, sampling=replace(plan.sampling, risk=risk, margin=0.0, dearer_gate=False)
        )

    def next_rounds(self) -> dict[int, int]:
        """Drops those that have lost. Says up to which round each of the others needs trials."""
        self._drop()
        arms, runs = self.candidates, self._plan.sampling.runs
        left = [index for index in range(len(arms)) if index not in self.dropped]
        if runs != "auto":
            # The steps grow, so that looking after each takes linear time in all.
            wanted = {
                index: min(runs, arms[index].rounds + 1 + arms[index].rounds // 4) for index in left
            }
        else:
            wanted = {index: self._rounds_for_a_verdict(arms[index]) for index in left}
            for first, second in combinations(left, 2):
                rounds = self._rounds_wanted(self._rivals, arms[first], arms[second])
                wanted |= {index: max(wanted[index], rounds) for index in (first, second)}
        wanted = {index: min(rounds, self._most or rounds) for index, rounds in wanted.items()}
        return {index: rounds for index, rounds in wanted.items() if rounds > arms[index].rounds}

    def wins(self) -> set[tuple[int, int]]:
        """Each (winner, loser) that the trials show."""
        wins = set()
        for (first, old), (second, new) in combinations(enumerate(self.candidates), 2):
            verdict = self._verdict(self._rivals, old, new)
            if verdict in ("better", "worse"):
                wins.add((second, first) if verdict == "better" else (first, second))
        return wins

    def savings(self) -> set[tuple[int, int]]:
        """Each (winner, loser) in which the winner scores no lower, for fewer tokens."""
        return {
            (winner, loser)
            for (winner, new), (loser, old) in permutations(enumerate(self.candidates), 2)
            if self._is_cheaper(old, new)
        }

    def _is_cheaper(self, old: ArmScores, new: ArmScores) -> bool:
        scores = [
            (old.scores.get((case, sample)), new.scores.get((case, sample)))
            for sample in range(1, 1 + min(old.rounds, new.rounds))
            for case in self._plan.cases
        ]
        sampling = self._rivals.sampling
        is_sound = usage.saving_is_sound(scores, sampling) and all(ours for _, ours in scores)
        ratio = usage.PairRatios(usage.tokens_of(scores)).summary(sampling.risk)
        return is_sound and ratio is not None and ratio.finding == "cheaper"

    def _drop(self) -> None:
        self.dropped |= {loser for _, loser in self.wins()}
        for index, arm in enumerate(self.candidates if self._has_baseline else ()):
            if self._verdict(self._plan, self.baseline, arm) == "worse":
                self.dropped.add(index)

    def _rounds_for_a_verdict(self, arm: ArmScores) -> int:
        if not self._has_baseline:
            return _ONE_ARM_ROUNDS
        return self._rounds_wanted(self._plan, self.baseline, arm)

    def _rounds_wanted(self, plan: SamplingPlan, old: ArmScores, new: ArmScores) -> int:
        """Up to which round the stopping rule wants trials next. 0 if it has ended."""
        outcome = self._replay(plan, old, new)
        return 0 if isinstance(outcome, Lift) else max(slot.sample for slot in outcome)

    def _verdict(self, plan: SamplingPlan, old: ArmScores, new: ArmScores) -> Verdict | None:
        """The verdict on the rounds that both arms have, if one of them leads."""
        if not (rounds := min(old.rounds, new.rounds)):
            return None
        so_far = replace(plan, sampling=replace(plan.sampling, runs=rounds))
        outcome = self._replay(so_far, old, new)
        return outcome.verdict if isinstance(outcome, Lift) and outcome.has_leader else None

    def _replay(self, plan: SamplingPlan, old: ArmScores, new: ArmScores) -> Lift | list[Slot]:
        """What the stopping rule makes of these trials, or the slots that it wants next."""
        arms = {"baseline": old, "candidate": new}
        ties = set() if old is self.baseline else old.repeats | new.repeats

        def observe(slot: Slot) -> Observation | None:
            arm, key = arms[slot.arm], (slot.case, slot.sample)
            if slot.sample > arm.rounds:
                return None
            score = arm.scores.get(key)
            return Score(0.0, False, score and score.tokens) if key in ties else score or "error"

        return replay(draw_rounds(Schedule(plan, even=True), ScoreTable(plan.cases)), observe)


def _proved_order(records: Sequence[ComparisonRecord]) -> set[tuple[int, int]]:
    """Each (winner, loser) that the trials of the finished comparisons show, or that follows."""
    results, plan = [record.result for record in records], records[0].spec.plan
    codes = {notice.code for result in results for notice in result.warnings}
    is_silent = "empty-replies" in codes and not all(result.verdict for result in results)
    if is_silent or "contaminated" in codes:
        return set()
    race, cases = Race(plan, len(records)), set(plan.cases)
    for record, arm in zip(records, race.candidates, strict=True):
        for trial in record.trials():
            if trial.arm == "candidate" and trial.case in cases and not trial.confirming:
                arm.add(trial)
    lifts = permutations(enumerate(result.lift for result in results), 2)
    wins = race.wins() | {
        (winner, loser)
        for (winner, high), (loser, low) in lifts
        if high and low and high.low > low.high
    }
    wins |= {(winner, loser) for winner, loser in race.savings() if (loser, winner) not in wins}
    if not codes.isdisjoint(_DRIFT):
        runs = [arm.runs for arm in race.candidates]
        wins = {(winner, loser) for winner, loser in wins if len(runs[winner] | runs[loser]) == 1}
    for middle in range(len(records)):
        wins |= {(a, d) for a, b in wins for c, d in wins if b == middle == c and a != d}
    return wins


def ranks(records: Sequence[ComparisonRecord], dropped: set[int]) -> list[Rank]:
    """Ranks the candidates by the trials that their finished comparisons rest on."""
    results, wins = [record.result for record in records], _proved_order(records)
    worse = {index for index, result in enumerate(results) if result.verdict == "worse"}
    ahead = wins | {
        (other, loser)
        for loser in worse
        for other in range(len(results))
        if other not in worse and (loser, other) not in wins
    }
    labels = [result.arms.candidate.label for result in results]
    return [
        Rank(
            candidate=labels[index],
            rank=1 + sum(loser == index for _, loser in ahead),
            behind=tuple(labels[winner] for winner, loser in sorted(wins) if loser == index),
            dropped=index in dropped,
            verdict=result.verdict,
            score=result.arms.candidate.score,
            lift=result.lift,
            id=result.id,
            suite=records[index].spec.suite_path,
            model=result.model,
            tokens=result.arms.candidate.per_trial.tokens,
            agent=result.agent,
        )
        for index, result in enumerate(results)
    ]
