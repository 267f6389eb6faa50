"""Cases that changed sides, and the fresh pairs that alone decide whether they really did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from liftcheck import stats
from liftcheck.model.sampling import Confirmation, Score, Seen
from liftcheck.model.subject import ArmName
from liftcheck.runner.sampling.ledger import Ledger, pass_rate
from liftcheck.runner.sampling.schedule import Pair, Schedule

Claim = Literal["regression", "fix"]
Outcome = Literal["confirmed", "dropped", "open"]

# The most that a run risks confirming any false regression; likewise any false fix.
LEVEL = 0.02
# "Always", but for one slip in five: a longer run must not make a fix harder to notice.
_SLIP = 0.2


def suspects(ledger: Ledger) -> list[str]:
    return _cases_where(ledger, lambda old, new: old > 0.5 >= new)


def near_suspects(ledger: Ledger) -> list[str]:
    """A third round might have made these suspects, so stopping at two must not hide them."""
    return _cases_where(ledger, lambda old, new: old == 0.5 and new == 0)


def mended(ledger: Ledger) -> list[str]:
    return _cases_where(ledger, lambda old, new: old <= _SLIP and new >= 1 - _SLIP)


def clean_flips(ledger: Ledger) -> list[str]:
    return _cases_where(ledger, lambda old, new: abs(new - old) == 1)


def _cases_where(ledger: Ledger, holds: Callable[[float, float], bool]) -> list[str]:
    rates = ((case, pass_rate(old), pass_rate(new)) for case, (old, new) in ledger.cases.items())
    return [
        case for case, old, new in rates if old is not None and new is not None and holds(old, new)
    ]


@dataclass
class Hearing:
    """One claim about one case, and the fresh trials that it has had."""

    case: str
    claim: Claim
    test: stats.FlipTest
    pairs: int = 0
    passes: dict[ArmName, list[bool]] = field(
        default_factory=lambda: {"baseline": [], "candidate": []}
    )
    outcome: Outcome | None = None

    def next_pairs(self, schedule: Schedule) -> list[Pair]:
        more = self.test.next_pairs(self.pairs, self._against())
        return [schedule.fresh_pair(self.case, self.pairs + index) for index in range(more)]

    def hear(self, answers: Sequence[tuple[ArmName, Seen]]) -> None:
        self.pairs += len(answers) // 2
        for arm, seen in answers:
            if isinstance(seen, Score):
                self.passes[arm].append(seen.passed)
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

    def confirmation(self) -> Confirmation:
        old, new = self.passes["baseline"], self.passes["candidate"]
        outcome = self.outcome or "open"
        return Confirmation(self.case, self.claim, outcome, sum(old), len(old), sum(new), len(new))

    def _against(self) -> int:
        fixed = self.claim == "fix"
        return self.passes["baseline"].count(fixed) + self.passes["candidate"].count(not fixed)


def hearings(cases: Sequence[str], claim: Claim, shared_among: int) -> list[Hearing]:
    return [Hearing(case, claim, stats.flip_test(LEVEL / shared_among)) for case in cases]


async def confirm(
    schedule: Schedule, ledger: Ledger, claims: Sequence[Hearing]
) -> tuple[Confirmation, ...]:
    """Every open claim gets its next pairs in the same batch."""
    while not ledger.cut_short and (waiting := [each for each in claims if each.outcome is None]):
        wanted = [[slot for pair in each.next_pairs(schedule) for slot in pair] for each in waiting]
        answers = iter(await ledger.ask([slot for slots in wanted for slot in slots]))
        for hearing, slots in zip(waiting, wanted, strict=True):
            hearing.hear([(slot.arm, next(answers)) for slot in slots])
    return tuple(each.confirmation() for each in claims)
