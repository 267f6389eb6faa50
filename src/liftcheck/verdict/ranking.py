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
from liftcheck.model.sampling import Observation, SamplingPlan, Score, Slot
from liftcheck.verdict import usage
from liftcheck.verdict.lift import Lift
from liftcheck.verdict.replay import replay
from liftcheck.verdict.rounds import draw_rounds
from liftcheck.verdict.schedule import Schedule, ScoreTable
from liftcheck.verdict.summary import observed

_ONE_ARM_ROUNDS = 2
# After these, trials of different runs may be those of different agents.
_DRIFT = ("stale-trials", "agent-changed")


class ArmScores:
    """One arm's trials, by case and sample."""

    def __init__(self) -> None:
        self.rounds = 0
        self.seen: dict[tuple[str, int], Observation] = {}
        self.runs: set[str | None] = set()
        # Trials that took the judgement of an identical reply, which is no new evidence.
        self.repeats: set[tuple[str, int]] = set()
        self._judgements: set[str] = set()

    def add(self, trial: Trial) -> None:
        self.rounds = max(self.rounds, trial.sample)
        self.seen[trial.case, trial.sample] = observed(trial)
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
            for pair in combinations(left, 2):
                if isinstance(
                    more := self._replay(self._rivals, *(arms[index] for index in pair)), int
                ):
                    wanted |= {index: max(wanted[index], more) for index in pair}
        wanted = {index: min(rounds, self._most or rounds) for index, rounds in wanted.items()}
        return {index: rounds for index, rounds in wanted.items() if rounds > arms[index].rounds}

    def wins(self) -> set[tuple[int, int]]:
        """Each (winner, loser) that the trials show."""
        wins = set()
        for (one, first), (other, second) in combinations(enumerate(self.candidates), 2):
            verdict = self._verdict(self._rivals, first, second)
            if verdict in ("better", "worse"):
                wins.add((other, one) if verdict == "better" else (one, other))
        return wins

    def savings(self) -> set[tuple[int, int]]:
        """Each (winner, loser) in which the winner scores no lower, for fewer tokens."""
        return {
            (winner, loser)
            for (winner, new), (loser, old) in permutations(enumerate(self.candidates), 2)
            if self._is_cheaper(old, new)
        }

    def _is_cheaper(self, old: ArmScores, new: ArmScores) -> bool:
        def score(arm: ArmScores, case: str, sample: int) -> Score | None:
            seen = arm.seen.get((case, sample))
            return seen if isinstance(seen, Score) else None

        scores = [
            (score(old, case, sample), score(new, case, sample))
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
        outcome = self._replay(self._plan, self.baseline, arm)
        return outcome if isinstance(outcome, int) else 0

    def _verdict(self, plan: SamplingPlan, old: ArmScores, new: ArmScores) -> str | None:
        """Gives the verdict on the rounds that both arms have, if one of them leads."""
        if not (rounds := min(old.rounds, new.rounds)):
            return None
        outcome = self._replay(
            replace(plan, sampling=replace(plan.sampling, runs=rounds)), old, new
        )
        return outcome.verdict if isinstance(outcome, Lift) and outcome.has_leader else None

    def _replay(self, plan: SamplingPlan, old: ArmScores, new: ArmScores) -> Lift | int:
        """What the stopping rule makes of these trials or, if it wants more, up to which round."""
        arms = {"baseline": old, "candidate": new}
        ties = set() if old is self.baseline else old.repeats | new.repeats

        def observe(slot: Slot) -> Observation | None:
            arm, key = arms[slot.arm], (slot.case, slot.sample)
            if slot.sample > arm.rounds:
                return None
            seen = arm.seen.get(key, "error")
            if key not in ties:
                return seen
            return Score(0.0, False, seen.tokens if isinstance(seen, Score) else None)

        outcome = replay(draw_rounds(Schedule(plan, even=True), ScoreTable(plan.cases)), observe)
        return max(slot.sample for slot in outcome) if isinstance(outcome, list) else outcome


def ranks(records: Sequence[ComparisonRecord], dropped: set[int]) -> list[Rank]:
    """Ranks the candidates by the trials that their finished comparisons rest on."""
    results = [record.result for record in records]
    race = Race(records[0].spec.plan, len(records))
    cases = set(records[0].spec.plan.cases)
    for record, arm in zip(records, race.candidates, strict=True):
        for trial in record.trials():
            if trial.arm == "candidate" and trial.case in cases and not trial.confirming:
                arm.add(trial)
    wins = race.wins() | {
        (winner, loser)
        for winner, high in enumerate(result.lift for result in results)
        for loser, low in enumerate(result.lift for result in results)
        if high and low and high.low > low.high
    }
    wins |= {(one, other) for one, other in race.savings() if (other, one) not in wins}
    codes = {notice.code for result in results for notice in result.warnings}
    silent = "empty-replies" in codes and not all(result.verdict for result in results)
    if silent or "contaminated" in codes:
        wins = set()
    if not codes.isdisjoint(_DRIFT):
        arms = race.candidates
        wins = {(one, other) for one, other in wins if len(arms[one].runs | arms[other].runs) == 1}
    for middle in range(len(records)):
        wins |= {(a, d) for a, b in wins for c, d in wins if b == middle == c and a != d}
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
