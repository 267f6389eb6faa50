"""Which trials a plan allows, the seeded order that they come in, and what they have shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import fsum, sqrt
from random import Random
from typing import NamedTuple

from liftcheck.model.sampling import (
    FIRST_FRESH_SAMPLE,
    Asking,
    Claim,
    Observation,
    SamplingPlan,
    Score,
    Slot,
)
from liftcheck.model.subject import ARMS, ArmName
from liftcheck.verdict.two_arms import Bets

# One sample of one case in both arms, or in the only arm that needs it.
Pair = list[Slot]

USUAL_ROUNDS = 3
_LARGE_SUITE = 16


class Rounds(NamedTuple):
    """A number of rounds for each arm. A round is one trial of every case."""

    baseline: int
    candidate: int

    @classmethod
    def even(cls, rounds: int) -> "Rounds":
        return cls(rounds, rounds)


class Schedule:
    """The trials that a plan allows, and the bets that are placed on them."""

    def __init__(self, plan: SamplingPlan, *, even: bool = False) -> None:
        """With `even`, both arms get the same rounds even in a small suite."""
        self.plan = plan
        sampling = plan.sampling
        self.can_run_both = plan.two_arms and plan.baseline_runnable and plan.given is None
        # Whether the scores decide when the run stops.
        self.adaptive = (
            plan.two_arms and plan.given is None and (sampling.runs == "auto" or sampling.quick)
        )
        self.is_large = len(plan.cases) >= _LARGE_SUITE
        self.keeps_arms_even = even or self.is_large or not self.can_run_both
        # Whether one arm may take the rounds that the other does not need.
        self._trades_rounds = sampling.runs == "auto" and not self.keeps_arms_even
        self._recorded_rounds = min((plan.recorded.get(case, 0) for case in plan.cases), default=0)
        self.bets = Bets.for_suite(
            large=self.is_large, partial_credit=plan.partial_credit, quick=sampling.quick
        ).for_long_arm(self._recorded_rounds / USUAL_ROUNDS)
        if sampling.audit and not self.is_large:
            self.bets = self.bets.with_lone_arm()
        # The most that may be risked on a false claim that this arm leads: `better`, and `worse`.
        self.levels: dict[ArmName, float] = {
            "candidate": sampling.risk / 2,
            "baseline": sampling.risk / 2 / sampling.comparisons,
        }
        # Where an arm's supply is fixed: how many rounds it counts for.
        fixed = plan.two_arms and not self.can_run_both
        self.baseline_depth = self._depth(plan.recorded) if fixed else None
        self.candidate_depth = None if plan.given is None else self._depth(plan.given)
        self._samples = {case: self._samples_by_arm(case) for case in sorted(plan.cases)}
        self.most_pairs = sum(len(self._span(case)) for case in plan.cases)
        self.last_round = Rounds.even(max((len(self._span(c)) for c in plan.cases), default=0))

    def confirms(self, claim: Claim) -> bool:
        """Whether cases that changed in this way get fresh pairs."""
        sampling = self.plan.sampling
        gated = claim == "regression" and sampling.regression_gate
        is_wanted = gated or sampling.confirm or sampling.runs == "auto"
        return self.can_run_both and is_wanted and not sampling.audit

    def rounds_in_reach(self, done: Rounds) -> Rounds | None:
        """Where `auto` would end if it shared out the rounds that it has left. None if none is."""
        if self.keeps_arms_even:
            last = self.within_limits(done, self.last_round)
            return last and last._replace(baseline=self.baseline_depth or last.baseline)
        if (left := self._rounds_left(done)) <= 0:
            return None
        return Rounds(done.baseline + left // 2, done.candidate + left - left // 2)

    def within_limits(self, done: Rounds, wanted: Rounds) -> Rounds | None:
        """As much of `wanted` as `auto` allows after `done`. None if that is nothing."""
        if self.keeps_arms_even:
            old, new = map(max, done, map(min, wanted, self.last_round))
            return Rounds(old, new) if new > done.candidate else None
        left = self._rounds_left(done)
        new = min(left, max(0, wanted.candidate - done.candidate))
        old = min(left - new, max(0, wanted.baseline - done.baseline))
        return Rounds(done.baseline + old, done.candidate + new) if old or new else None

    def _rounds_left(self, done: Rounds) -> int:
        """The rounds that the arms have left to share. What a recording saves is not one."""
        usual = self.last_round.candidate
        return 2 * usual - sum(done) + max(0, self._recorded_rounds - usual)

    def recorded(self) -> list[Slot]:
        """The slots of an earlier run's samples. They are free, so all are read first."""
        return [
            Slot(case, "baseline", sample)
            for case, (baseline, _) in self._samples.items()
            for sample in range(1, baseline.start)
        ]

    def pairs(self, done: Rounds, wanted: Rounds) -> Iterator[Pair]:
        """The rounds after `done`, up to `wanted`. Only the seed and the ids set the order."""
        random = Random(f"rounds {self.plan.sampling.seed}")
        cases = list(self._samples)
        for sample in range(1, max(wanted) + 1):
            due = [arm for arm in ARMS if getattr(done, arm) < sample <= getattr(wanted, arm)]
            cases = [case for case in cases if self._trades_rounds or sample in self._span(case)]
            random.shuffle(cases)
            for case in cases:
                by_arm = zip(ARMS, self._samples[case], strict=True)
                arms = [arm for arm, samples in by_arm if self._allows(samples, sample)]
                # The arm that goes second may find a cache warm or a quota spent.
                random.shuffle(arms)
                if pair := [Slot(case, arm, sample) for arm in arms if arm in due]:
                    yield pair

    def most_calls(self) -> int:
        """The most calls that the rounds may take, fresh pairs aside."""
        calls = sum(len(samples) for arms in self._samples.values() for samples in arms)
        if self._trades_rounds:
            # Rounds that only some cases have recorded may go to the candidate instead.
            usual = self.last_round.candidate
            recorded = [min(usual, self.plan.recorded.get(case, 0)) for case in self.plan.cases]
            calls += sum(recorded) - min(recorded) * len(recorded)
        return calls

    def first_slots(self, pairs: int) -> list[Slot]:
        planned = self.pairs(Rounds(0, 0), self.last_round)
        return [slot for pair in islice(planned, pairs) for slot in pair]

    def fresh_pair(self, case: str, index: int) -> Pair:
        slots = [Slot(case, arm, FIRST_FRESH_SAMPLE + index) for arm in ARMS]
        Random(f"fresh {self.plan.sampling.seed} {index} {case!a}").shuffle(slots)
        return slots

    def _allows(self, samples: range, sample: int) -> bool:
        return sample >= samples.start if self._trades_rounds else sample in samples

    def _span(self, case: str) -> range:
        """The case's rounds."""
        baseline, candidate = self._samples[case]
        given = self.plan.given is not None
        return range(1, max(baseline.stop, candidate.stop)) if given else candidate

    def _samples_by_arm(self, case: str) -> tuple[range, range]:
        """The sample numbers that even rounds may ask of the baseline and of the candidate."""
        plan = self.plan
        recorded = plan.recorded.get(case, 0) if plan.two_arms else 0
        if plan.given is not None:
            # A missing reply is asked for all the same, so that it shows as an error.
            baseline = max(1, recorded) if plan.two_arms else 0
            return range(1, baseline + 1), range(1, max(1, plan.given.get(case, 0)) + 1)
        rounds = self._rounds(case)
        return range(recorded + 1, rounds + 1 if self.can_run_both else 0), range(1, rounds + 1)

    def _rounds(self, case: str) -> int:
        """The most even rounds that the case gets."""
        plan = self.plan
        if plan.sampling.runs != "auto":
            return plan.sampling.runs
        if not plan.two_arms:
            return 3 if case in plan.judged else 2
        cases = len(plan.cases)
        rounds = max(USUAL_ROUNDS, min(5, 120 // cases), min(20, 60 // cases))
        return rounds * plan.sampling.patience

    def _depth(self, supply: dict[str, int]) -> int:
        """The rounds that a fixed supply of samples counts for.

        Cases must weigh alike, so those with more samples average them, and the rest have gaps,
        which count against a verdict. This picks the depth that promises the narrowest interval,
        from the counts alone: a choice that looked at scores would void the interval.
        """
        counts = Counter(supply.get(case, 0) for case in self.plan.cases)

        def width(depth: int) -> float:
            trials = depth * len(self.plan.cases)
            gaps = sum(max(0, depth - count) * cases for count, cases in counts.items())
            return gaps / trials + 2 / sqrt(trials)

        return min((count for count in sorted(counts) if count), key=width, default=1)


class Samples(NamedTuple):
    """One case. None stands for a trial that has no score."""

    baseline: list[Score | None]
    candidate: list[Score | None]


class ScoreTable:
    """What the rounds have shown so far, by case and arm, in planned order."""

    def __init__(self, cases: Sequence[str]) -> None:
        self.cases = {case: Samples([], []) for case in cases}
        self.pairs = self.unscored = 0
        # A limit or an interruption refused a trial, and will refuse all later ones.
        self.cut_short = False

    def whole_rounds(self) -> Rounds:
        """The rounds that every case has had."""
        cases = self.cases.values()
        return Rounds(
            min((len(samples.baseline) for samples in cases), default=0),
            min((len(samples.candidate) for samples in cases), default=0),
        )

    def ask(self, slots: list[Slot]) -> Asking[list[Observation]]:
        answers = (yield slots) if slots else []
        self.cut_short = self.cut_short or "skipped" in answers
        return answers

    def read(self, slots: list[Slot]) -> Asking[None]:
        """Asks for recorded trials, and enters them."""
        for slot, seen in zip(slots, (yield from self.ask(slots)), strict=True):
            self._enter(slot, seen)

    def draw(self, pairs: Sequence[Pair]) -> Asking[None]:
        """Asks for the pairs, and enters them up to the last that no limit cut short."""
        slots = [slot for pair in pairs for slot in pair]
        answers = dict(zip(slots, (yield from self.ask(slots)), strict=True))
        reached = len(pairs)
        while reached and any(answers[slot] == "skipped" for slot in pairs[reached - 1]):
            reached -= 1
        for pair in pairs[:reached]:
            for slot in pair:
                self._enter(slot, answers[slot])
        self.pairs += reached

    def _enter(self, slot: Slot, seen: Observation) -> None:
        score = seen if isinstance(seen, Score) else None
        getattr(self.cases[slot.case], slot.arm).append(score)
        self.unscored += score is None


def pass_rate(samples: Sequence[Score | None]) -> float | None:
    passes = [score.passed for score in samples if score]
    return sum(passes) / len(passes) if passes else None


def mean_score(samples: Sequence[Score | None]) -> float | None:
    values = [score.value for score in samples if score]
    return fsum(values) / len(values) if values else None
