"""Cases that changed sides, and the fresh pairs that alone decide whether they really did.

The claim is that one arm passes a case and the other fails it, and each fresh trial speaks for it
or against it. Arms that are really alike fake it most easily when both pass half the time, which
makes every trial a coin toss. So the chance of a false confirmation is a count of paths, with every
look at the data included.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil, log
from typing import Literal, NamedTuple

from liftcheck.model.sampling import (
    Asking,
    Claim,
    Confirmation,
    Observation,
    SamplingPlan,
    Score,
    Slot,
)
from liftcheck.model.subject import ArmName
from liftcheck.verdict.schedule import Schedule, ScoreTable, mean_score, pass_rate

# The share of a comparison's risk that goes to false regressions; likewise to false fixes.
_RISK_SHARE = 0.4
# What a trial against the claim takes from its support, where a trial for it adds 1.
_PENALTY = 2.5
_SPARE_PAIRS = 6
_MANY_CLAIMS = 3
# "Always", but for one slip in five: a longer run must not make a fix harder to notice.
_SLIP = 0.2
# A partial score must move this far to be worth fresh pairs: more than one check in three.
LARGE_MOVE = 0.39


def _support(pairs: int, against: int) -> float:
    """How far so many pairs bear a claim out, if `against` of their trials speak against it."""
    return 2 * pairs - against - _PENALTY * against


@dataclass(frozen=True)
class FlipTest:
    """When fresh pairs confirm a claim, which takes `needed` support, and when they drop it."""

    most_pairs: int
    needed: float
    # The claim is dropped once it stands no better than after this many tied pairs.
    patience: int

    def confirms(self, pairs: int, against: int) -> bool:
        # Fewer than half: each arm must also pass or fail in the sense that the tables use.
        return _support(pairs, against) >= self.needed and 2 * against < pairs

    def drops(self, pairs: int, against: int) -> bool:
        hopeless = _support(self.patience, self.patience)
        return _support(pairs, against) <= hopeless or self.out_of_reach(against)

    def out_of_reach(self, against: int) -> bool:
        return not self.confirms(self.most_pairs, against)

    def next_pairs(self, pairs: int, against: int) -> int:
        """How many pairs to draw at once: until flips alone would confirm, or ties would drop."""
        more = 1
        while not (
            pairs + more >= self.most_pairs
            or self.confirms(pairs + more, against)
            or self.drops(pairs + more, against + more)
        ):
            more += 1
        return more

    def false_alarm(self) -> float:
        """The chance that coin tosses are ever confirmed, even if nothing is dropped."""
        alive, confirmed = [1.0], 0.0
        for pairs in range(1, self.most_pairs + 1):
            for _ in range(2):
                alive = [(a + b) / 2 for a, b in zip([*alive, 0], [0, *alive], strict=True)]
            for against, chance in enumerate(alive):
                if self.confirms(pairs, against):
                    confirmed += chance
                    alive[against] = 0
        return confirmed


@cache
def flip_test(level: float, patience: int) -> FlipTest:
    """The most lenient test that confirms a false claim with a chance of at most `level`."""
    most = ceil(log(1 / level, 4)) + _SPARE_PAIRS
    supports = {_support(pairs, against) for pairs in range(most + 1) for against in range(pairs)}
    tests = [FlipTest(most, needed, patience) for needed in sorted(supports)]
    return tests[bisect_left(tests, True, key=lambda test: test.false_alarm() <= level)]


@dataclass
class FlipConfirmation:
    """One claim about one case, and the fresh trials that it has had."""

    case: str
    claim: Claim
    test: FlipTest
    # Chosen before any fresh trial is seen, so that whatever it is, the test stays exact.
    pass_mark: float | None = None
    pairs: int = 0
    passes: dict[ArmName, list[bool]] = field(
        default_factory=lambda: {"baseline": [], "candidate": []}
    )
    outcome: Literal["confirmed", "dropped", "open"] | None = None

    def next_slots(self, schedule: Schedule) -> list[Slot]:
        more = self.test.next_pairs(self.pairs, self._against())
        indexes = range(self.pairs, self.pairs + more)
        return [slot for index in indexes for slot in schedule.fresh_pair(self.case, index)]

    def add(self, answers: Sequence[tuple[ArmName, Observation]]) -> None:
        """Enters a batch, and decides the claim if it can. To confirm, errors count against it."""
        self.pairs += len(answers) // 2
        for arm, seen in answers:
            if isinstance(seen, Score):
                mark = self.pass_mark
                self.passes[arm].append(seen.passed if mark is None else seen.value > mark)
        against = self._against()
        unscored = 2 * self.pairs - sum(map(len, self.passes.values()))
        at_worst = against + unscored
        if self.test.confirms(self.pairs, at_worst):
            self.outcome = "confirmed"
        elif self.test.drops(self.pairs, against):
            self.outcome = "dropped"
        elif self.pairs == self.test.most_pairs or (
            self.test.out_of_reach(at_worst)
            and (self.test.confirms(self.pairs, against) or unscored >= self.pairs)
        ):
            self.outcome = "open"

    def result(self) -> Confirmation:
        old, new = self.passes["baseline"], self.passes["candidate"]
        counts = sum(old), len(old), sum(new), len(new)
        return Confirmation(self.case, self.claim, self.outcome or "open", *counts, self.pass_mark)

    def _against(self) -> int:
        fixed = self.claim == "fix"
        return self.passes["baseline"].count(fixed) + self.passes["candidate"].count(not fixed)


def confirm(
    schedule: Schedule, table: ScoreTable, claims: Sequence[FlipConfirmation]
) -> Asking[tuple[Confirmation, ...]]:
    """Asks for fresh pairs until each claim is decided. All open claims share each batch."""
    while not table.cut_short and (waiting := [claim for claim in claims if claim.outcome is None]):
        wanted = [claim.next_slots(schedule) for claim in waiting]
        answers = iter((yield from table.ask([slot for slots in wanted for slot in slots])))
        for claim, slots in zip(waiting, wanted, strict=True):
            claim.add([(slot.arm, next(answers)) for slot in slots])
    return tuple(claim.result() for claim in claims)


def shared_test(plan: SamplingPlan, claim: Claim, claims: int) -> FlipTest:
    """The test for each of so many claims, which share one risk."""
    sampling = plan.sampling
    claims = plan.sharded_cases or claims
    sharing = claims * (sampling.comparisons if claim == "regression" else 1)
    # Where many cases flip, most do so by chance, and each deserves less patience.
    patience = 3 if claims < _MANY_CLAIMS else 2
    return flip_test(_RISK_SHARE * sampling.risk / sharing, patience)


def proofs(plan: SamplingPlan) -> list[FlipConfirmation]:
    # `prove` succeeds only if every case is proved, so more cases add no risk to share out.
    test = flip_test(plan.sampling.risk / 2, patience=3)
    return [FlipConfirmation(case, "fix", test) for case in plan.cases]


class CaseChange(NamedTuple):
    """One case in the rounds: each arm's pass rate or, if it goes `by_score`, its mean score."""

    case: str
    old: float
    new: float
    by_score: bool

    @property
    def is_suspect(self) -> bool:
        return self.new - self.old <= -LARGE_MOVE if self.by_score else self.old > 0.5 >= self.new

    @property
    def is_near_suspect(self) -> bool:
        """Whether a third round might have made it a suspect, which an early stop must not hide."""
        return not self.by_score and self.old == 0.5 and self.new == 0

    @property
    def is_mended(self) -> bool:
        if self.by_score:
            return self.new - self.old >= LARGE_MOVE
        return self.old <= _SLIP and self.new >= 1 - _SLIP

    @property
    def is_clean_flip(self) -> bool:
        return not self.by_score and abs(self.new - self.old) == 1


def changes(plan: SamplingPlan, table: ScoreTable) -> list[CaseChange]:
    """The change of each case that has a score in both arms."""
    scored = []
    for case, samples in table.cases.items():
        is_partial = any(0 < score.value < 1 for arm in samples for score in arm if score)
        by_score = is_partial and not plan.sampling.every_check
        old, new = map(mean_score if by_score else pass_rate, samples)
        if old is not None and new is not None:
            scored.append(CaseChange(case, old, new, by_score))
    return scored


def claims_of(
    plan: SamplingPlan, claim: Claim, about: Sequence[CaseChange]
) -> list[FlipConfirmation]:
    """One claim for each of these cases. They share one risk."""
    return [
        FlipConfirmation(
            case, claim, shared_test(plan, claim, len(about)), (old + new) / 2 if by_score else None
        )
        for case, old, new, by_score in about
    ]
