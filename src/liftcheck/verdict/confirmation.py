"""Cases that changed sides, and the fresh pairs that alone decide whether they really did.

The claim is that one arm passes a case and the other fails it, and each fresh trial speaks for it
or against it. Arms that are really alike fake it most easily when both pass half the time, which
makes every trial a coin toss. So the chance of a false confirmation is a count of paths, with every
look at the data included.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil, log
from typing import Literal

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
from liftcheck.verdict.schedule import Samples, Schedule, ScoreTable, mean_score, pass_rate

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
    return 2 * pairs - against - _PENALTY * against


@dataclass(frozen=True)
class FlipTest:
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


def claims_about(
    plan: SamplingPlan, table: ScoreTable, cases: Sequence[str], claim: Claim
) -> list[FlipConfirmation]:
    return [
        FlipConfirmation(
            case,
            claim,
            shared_test(plan, claim, len(cases)),
            sum(means) / 2 if (means := _partial_means(plan, table.cases[case])) else None,
        )
        for case in cases
    ]


def proofs(plan: SamplingPlan) -> list[FlipConfirmation]:
    # `prove` succeeds only if every case is proved, so more cases add no risk to share out.
    test = flip_test(plan.sampling.risk / 2, patience=3)
    return [FlipConfirmation(case, "fix", test) for case in plan.cases]


def suspects(plan: SamplingPlan, table: ScoreTable) -> list[str]:
    return _cases_where(
        plan, table, lambda old, new: old > 0.5 >= new, lambda rise: rise <= -LARGE_MOVE
    )


def near_suspects(plan: SamplingPlan, table: ScoreTable) -> list[str]:
    """The cases that a third round might have made suspects, which an early stop must not hide."""
    return _cases_where(plan, table, lambda old, new: old == 0.5 and new == 0)


def mended(plan: SamplingPlan, table: ScoreTable) -> list[str]:
    return _cases_where(
        plan,
        table,
        lambda old, new: old <= _SLIP and new >= 1 - _SLIP,
        lambda rise: rise >= LARGE_MOVE,
    )


def clean_flips(plan: SamplingPlan, table: ScoreTable) -> list[str]:
    return _cases_where(plan, table, lambda old, new: abs(new - old) == 1)


def _cases_where(
    plan: SamplingPlan,
    table: ScoreTable,
    by_pass_rates: Callable[[float, float], bool],
    by_rise_in_score: Callable[[float], bool] = lambda _: False,
) -> list[str]:
    def holds(samples: Samples) -> bool:
        if means := _partial_means(plan, samples):
            return by_rise_in_score(means[1] - means[0])
        old, new = map(pass_rate, samples)
        return old is not None and new is not None and by_pass_rates(old, new)

    return [case for case, samples in table.cases.items() if holds(samples)]


def _partial_means(plan: SamplingPlan, samples: Samples) -> tuple[float, float] | None:
    """Each arm's mean, for a case that is followed by its score and not by its passes."""
    partial = any(0 < score.value < 1 for arm in samples for score in arm if score)
    if partial and not plan.sampling.every_check:
        old, new = map(mean_score, samples)
        if old is not None and new is not None:
            return old, new
    return None
