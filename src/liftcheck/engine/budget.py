"""`--max-cost` and `--max-trials`, counted before a call begins rather than after it ends."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from msgspec import UNSET

from liftcheck import limits
from liftcheck.display import wording
from liftcheck.model.result import CallCounts, total
from liftcheck.model.subject import ARMS
from liftcheck.model.totals import Spent

GIVE_A_PRICE = "give the model's price under [prices] in liftcheck.toml, or with --prices"

_ROUNDING = 1e-9
# More than the errors that end a misconfigured run, whose own cause says more.
_MOST_UNPRICED = 4
# Trials overlap only while the limit would hold even if each call cost this many times the dearest
# so far, and each judge had to be asked again and again. Nearer the limit they go one at a time, so
# that where it cuts does not depend on which trial ends first.
_PRICE_HEADROOM = 2
_JUDGE_HEADROOM = 3
# A limit that the user set to fewer calls than this is meant to cut the run.
_TIGHT_LIMIT_CALLS = 200


@dataclass(slots=True, eq=False)
class Charge:
    """What one answer took. `purpose` is an arm, or a role such as `judge`."""

    purpose: str
    # None where the answer came with no price.
    usd: float | None = 0.0
    calls: int = 0
    retries: int = 0
    # Several comparisons may use one answer, and only the first of them pays.
    billed: bool = False


@dataclass(eq=False)
class Bill:
    """The calls of one comparison, or of one step of a command that makes none."""

    charges: set[Charge] = field(default_factory=set)
    # A forecast's: each call that it needs is refused, and so counted.
    is_dry: bool = False
    # By purpose: the calls that a limit kept from being made, and the dearest that was made.
    refused: Counter[str] = field(default_factory=Counter)
    dearest: dict[str, float] = field(default_factory=dict)
    stopped: str | None = None

    def refuse(self, calls: Sequence[str], why: str) -> None:
        self.refused.update(calls)
        self.stopped = self.stopped or why

    def settle(self) -> tuple[Spent, float | None]:
        """Bills the charges that no one has yet. Gives what they come to, and the judges' cost."""
        own, shared = [], 0
        for charge in self.charges:
            if not charge.billed:
                own.append(charge)
            shared += charge.billed and charge.purpose in ARMS
            charge.billed = True
        judging = [charge for charge in own if charge.purpose not in (*ARMS, "user")]
        user_calls = sum(charge.calls for charge in own if charge.purpose == "user")
        judge_calls = sum(charge.calls for charge in judging)
        agent_calls = sum(charge.calls for charge in own) - judge_calls - user_calls
        retries = sum(charge.retries for charge in own)
        calls = CallCounts(agent_calls, judge_calls, shared, retries, user_calls or UNSET)
        usd, judge_usd = ([0.0, *(charge.usd for charge in some)] for some in (own, judging))
        return Spent(calls, total(usd), math.fsum(filter(None, usd))), total(judge_usd)


class Permit:
    """One job, and room in the budget for one trial with its judges, so that none is paid in vain.

    Use it as `async with permit`. Jobs, and then `queue`, are granted in the order of asking.
    """

    def __init__(self, budget: "Budget", jobs: asyncio.Semaphore, bill: Bill) -> None:
        self.bill = bill
        self.queue = budget.queue
        # By purpose: the calls that it has room for, those of them not begun, and those under way.
        self.planned: Sequence[str] = ()
        self.unused: list[str] = []
        self.running: list[str] = []
        # What its agent's call is taken to cost until a price is known.
        self.presumed_usd = 0.0
        # It may make calls that it has no room for, so no other permit can be granted beside it.
        self.is_alone = False
        self._budget = budget
        self._jobs = jobs

    async def __aenter__(self) -> Self:
        await self._jobs.acquire()
        # Stored trials never wait, so a whole batch of them would be in memory before any is read.
        await asyncio.sleep(0)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._budget.release(self)
        self._jobs.release()

    async def reserve(self, calls: Sequence[str], presumed_usd: float) -> bool:
        """Waits for room for calls that have to be made. Without room, it stops the run."""
        self.planned, self.presumed_usd = calls, presumed_usd
        if obstacle := await self._budget.wait_for_room(self):
            self._stop(obstacle)
            self.bill.refuse(calls, obstacle)
            return False
        self.unused = list(calls)
        self._budget.hold(self)
        return True

    async def reserve_if_possible(self, calls: Sequence[str]) -> None:
        """Waits for room for calls whose answers may be in the store, so that none is refused."""
        if not calls:
            return
        self.planned = calls
        if await self._budget.wait_for_room(self):
            self.planned, self.is_alone = (), True
        self.unused = list(self.planned)
        self._budget.hold(self)

    def begin(self, purpose: str) -> bool:
        """Begins a call, unless a limit forbids it. None does in the middle of a paid trial."""
        if purpose in self.unused:
            self.unused.remove(purpose)
        elif not self.is_mid_trial and (obstacle := self._budget.obstacle(self.bill, [purpose])):
            self._stop(obstacle)
            self.bill.refuse([purpose], obstacle)
            return False
        self.running.append(purpose)
        return True

    def end(self, purpose: str, usd: float | None) -> None:
        """Ends a call that `begin` allowed, and counts it against the limits."""
        self.running.remove(purpose)
        self.note_price(purpose, usd)
        self._budget.count(self.bill, purpose, usd)

    def pay_for_restart(self, purpose: str, usd: float | None) -> bool:
        """Counts an attempt that failed half-way, unless the limit has no room for another."""
        if not usd:
            return not self._budget.stopped
        self.note_price(purpose, usd)
        self._budget.spent += usd
        if obstacle := self._budget.obstacle(self.bill, ()):
            self._budget.spent -= usd
            self._stop(obstacle)
        return not obstacle

    def note_price(self, purpose: str, usd: float | None) -> None:
        """Tells what a call like this one has cost, now or in an earlier run."""
        if usd is not None:
            for dearest in (self.bill.dearest, self._budget.dearest):
                dearest[purpose] = max(usd, dearest.get(purpose, 0.0))

    def price(self, purpose: str) -> float:
        return self._budget.price(self.bill, purpose)

    @property
    def is_mid_trial(self) -> bool:
        return any(purpose in ARMS for purpose in self.running)

    def _stop(self, why: str) -> None:
        if not self.bill.is_dry:
            self._budget.stop(why)


class Budget:
    """Shared by all comparisons of a command. Once `stopped` is set, no further trial begins."""

    def __init__(self, max_cost: float | None, max_calls: int | None) -> None:
        """With no `max_cost`, the default limit holds for the calls that come with a price."""
        self.limit = limits.DEFAULT_USD if max_cost is None else max_cost
        self.stopped: str | None = None
        self.calls = 0
        self.spent = 0.0
        # By purpose, over all comparisons.
        self.dearest: dict[str, float] = {}
        self.queue = asyncio.Lock()
        # As their providers name them, which is how a price is to be given.
        self.unpriced_models: set[str] = set()
        # A limit that the user chose has to hold for calls that come with no price too.
        self.is_chosen = max_cost is not None and max_cost < math.inf
        self._max_calls = max_calls
        # Calls that gave no cost before any other did.
        self._unpriced = 0
        self._held: set[Permit] = set()
        self._changed = asyncio.Event()

    @property
    def is_near_limit(self) -> bool:
        """Whether a limit may cut soon, so that the order of the trials matters more than speed."""
        if self._max_calls is not None or self.spent >= self.limit / 2:
            return True
        dearest = max(self.dearest.values(), default=math.inf)
        return self.is_chosen and self.limit < _TIGHT_LIMIT_CALLS * dearest

    def stop(self, why: str) -> None:
        self.stopped = self.stopped or why
        self._changed.set()

    async def wait_for_room(self, permit: Permit) -> str | None:
        """Waits until the permit's calls may overlap with those held. Gives any obstacle then."""
        while self._held and not (self.stopped or permit.bill.is_dry or self._is_ample(permit)):
            self._changed.clear()
            await self._changed.wait()
        return self.obstacle(permit.bill, permit.planned)

    def hold(self, permit: Permit) -> None:
        self._held.add(permit)

    def release(self, permit: Permit) -> None:
        if permit in self._held:
            self._held.remove(permit)
            self._changed.set()

    def count(self, bill: Bill, purpose: str, usd: float | None) -> None:
        """Adds a call that has ended to what was spent."""
        self.calls += 1
        if usd is not None:
            self.spent += usd
        elif bill.dearest:
            # A time-out is billed too, but never says how much.
            self.spent += self.price(bill, purpose)
        if self.is_chosen and bill.dearest:
            self.spent += self._unpriced * self.price(bill, purpose)
        self._unpriced = 0 if bill.dearest else self._unpriced + 1

    def price(self, bill: Bill, purpose: str) -> float:
        """The dearest call like this one. A comparison's first goes by those of the others."""
        known = bill.dearest or self.dearest
        if purpose in known:
            return known[purpose]
        if self.is_chosen:
            return max(known.values(), default=0.0)
        if purpose in ARMS:
            return max(known.get(arm, 0.0) for arm in ARMS)
        return self.dearest.get(purpose, 0.0)

    def obstacle(self, bill: Bill, calls: Sequence[str]) -> str | None:
        """Why these calls cannot be made beside those that are held, if they cannot."""
        if self.stopped or bill.is_dry:
            return self.stopped or "this is a dry run"
        if self._is_idle:
            return None
        prices = [self.price(bill, purpose) for purpose in calls]
        for permit in self._held:
            prices += map(permit.price, permit.unused + permit.running)
        if self._max_calls is not None and self.calls + len(prices) > self._max_calls:
            return f"--max-trials {self._max_calls} was reached"
        if self.is_chosen and self._unpriced >= _MOST_UNPRICED and self._max_calls is None:
            models = ", ".join(sorted(self.unpriced_models))
            return (
                f"{self._unpriced} calls reported no cost, so --max-cost cannot limit them; add "
                f"--max-trials N, or {GIVE_A_PRICE}{models and f' (for {models})'}"
            )
        if self.spent + sum(prices) <= self.limit + _ROUNDING and not self.spent >= self.limit > 0:
            return None
        if self.is_chosen:
            return f"another trial would pass --max-cost {wording.money(self.limit)}"
        return (
            f"another trial would pass this command's limit of {wording.money(self.limit)}; "
            "--max-cost USD sets another, and --max-cost none lifts it"
        )

    @property
    def _is_idle(self) -> bool:
        """Whether no limit has anything to count, which spares a look at every permit held."""
        if self._max_calls is not None or self.is_chosen:
            return False
        return self.limit == math.inf or not self.dearest

    def _is_ample(self, wanted: Permit) -> bool:
        if self._is_idle and not wanted.presumed_usd:
            return True
        calls, usd = self.calls, self.spent
        needs_own_prices = self.is_chosen and self.is_near_limit
        for permit in (*self._held, wanted):
            lacks_prices = not permit.bill.dearest.keys() >= set(permit.planned)
            if permit.is_alone or (needs_own_prices and lacks_prices):
                return False
            usd += 0.0 if self.dearest else permit.presumed_usd
            for purpose in permit.planned:
                times = 1 if purpose in ARMS else _JUDGE_HEADROOM
                calls += times
                usd += times * _PRICE_HEADROOM * permit.price(purpose)
        return usd <= self.limit and (self._max_calls is None or calls <= self._max_calls)
