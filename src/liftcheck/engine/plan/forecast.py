"""What a command will cost: the stopping rule, fed with stored trials until it needs new ones."""

import math
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import UNSET

from liftcheck import limits, verdict
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import money
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import PlannedComparison, feed
from liftcheck.engine.forcing import may_be_forced
from liftcheck.engine.plan.prices import CallPrices
from liftcheck.engine.runner import Runner
from liftcheck.engine.trial import run_trials
from liftcheck.engine.user import most_calls
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import Forecast, Likely, PlannedCalls, Range
from liftcheck.model.sampling import Observation, SamplingPlan, Slot
from liftcheck.model.totals import Foretold, Spent
from liftcheck.verdict import reuse
from liftcheck.verdict.calls import expected_calls
from liftcheck.verdict.summary import observed, sampling_plans, slots_for_people

# Bounds the replies that are in memory at once.
_TRIALS_A_LOOK = 500
# A price is an estimate too, so the limit offered is at least this many times the likely cost.
_LEAST_HEADROOM = 1.5
# What `ablate` and `improve` are taken to stay within, as a multiple of their likely calls.
_EXCESS_OF_A_SEARCH = 2

# The comparisons of a group share their baseline.
Groups = Sequence[Sequence[PlannedComparison]]


async def of_groups(runner: Runner, groups: Groups) -> list[Forecast]:
    """Forecasts each comparison. A trial that several need counts for the first of them."""
    counted: set[str] = set()
    forecasts = [
        await of_comparison(runner, planned, baseline_is_paid=index > 0, counted=counted)
        for group in groups
        for index, planned in enumerate(group)
    ]
    return runner.masker.mask(forecasts)


async def ask_before_comparing(runner: Runner, groups: Groups) -> None:
    """Like `ask_if_dear`, but spares a cheap run the grading of its stored trials."""
    if not _may_ask(runner):
        return
    in_full = [await _usd_with_no_store(runner, planned) for group in groups for planned in group]
    if sum(in_full) > runner.budget.limit:
        priced = [forecast for forecast in await of_groups(runner, groups) if forecast.cost_usd]
        in_all = Foretold.by(priced)
        _ask(runner, in_all.likely.cost_usd or 0.0, in_all.nine_in_ten.cost_usd or 0.0)


async def ask_if_dear(runner: Runner, likely_usd: Callable[[], Awaitable[float | None]]) -> None:
    """Where the default limit would cut the command short, asks whoever is there to raise it."""
    if _may_ask(runner):
        _ask(runner, await likely_usd() or 0.0)


def say_cost_to_finish(runner: Runner, records: Sequence[ComparisonRecord]) -> None:
    """Where a limit has stopped the command, tells what the rest would cost at the same rate."""
    spent = Spent.on([record.result for record in records])
    if not (runner.budget.stopped and spent.cost_usd and spent.calls.agent):
        return
    calls = sum(_calls_to_finish(r) for r in records if r.result.status == "incomplete")
    if usd := calls * spent.cost_usd / spent.calls.agent:
        in_all = money(spent.cost_usd + usd)
        runner.progress.say(f"Finishing is likely to cost {money(usd)} more, {in_all} in all.")


def _calls_to_finish(record: ComparisonRecord) -> int:
    plans = [plan for plan in sampling_plans(record.spec) if plan.cases]
    made = record.result.calls.agent + record.result.calls.reused
    # One that has had its likely calls already is among the long runs.
    expected = list(map(expected_calls, plans))
    guesses = sum(calls.likely for calls in expected), sum(calls.nine_in_ten for calls in expected)
    return next((guess - made for guess in guesses if guess > made), 0)


def _may_ask(runner: Runner) -> bool:
    return runner.options.max_cost is None and runner.progress.can_ask


def _ask(runner: Runner, likely_usd: float, nine_in_ten_usd: float = 0.0) -> None:
    budget = runner.budget
    if likely_usd <= budget.limit:
        return
    allowed = math.ceil(max(likely_usd * _LEAST_HEADROOM, nine_in_ten_usd))
    forecast = (
        f"this is likely to cost {money(likely_usd)}, over the default limit of "
        f"{money(budget.limit)}"
    )
    if not runner.progress.confirm(f"{forecast.capitalize()}. Spend up to {money(allowed)}?"):
        raise UsageError(
            f"nothing was spent, as {forecast}",
            "choose fewer cases, or give --max-cost USD; --dry-run shows where the cost lies",
        )
    budget.limit = allowed


async def _usd_with_no_store(runner: Runner, planned: PlannedComparison) -> float:
    candidate = planned.sides["candidate"]
    plans = [plan for plan in sampling_plans(planned.spec) if plan.cases]
    trials = sum(expected_calls(p).likely for p in plans) + len(slots_for_people(planned.spec))
    cases = [candidate.cases[case.id] for case in planned.spec.cases]
    # Replies that were made elsewhere cost no call, and are judged all the same.
    judged = (trials + len(candidate.recorded)) * max(map(candidate.roles.jury.calls, cases))
    spoken = trials * max(most_calls(case.agent_input) for case in cases)
    return (await CallPrices.of(runner, planned)).usual(trials, judged, spoken)


class _Further(NamedTuple):
    """Agent calls beyond those that are certain."""

    likely: int = 0
    nine_in_ten: int = 0
    most: int = 0


class _CallNeededError(Exception):
    """The stopping rule has come to a trial that the store cannot supply."""


class _Replay:
    """Looks up a comparison's trials in the store, and counts the calls that they still need."""

    def __init__(self, runner: Runner, planned: PlannedComparison, baseline_is_paid: bool) -> None:
        self._runner = runner
        self._sides = planned.sides
        self._baseline_is_paid = baseline_is_paid
        self.bill = Bill(is_dry=True)
        self.seen: dict[Slot, Observation] = {}
        # A remembered time-out needs no call.
        self._needing_calls: set[Slot] = set()

    async def look_up(self, slots: Sequence[Slot]) -> None:
        new = [slot for slot in slots if slot not in self.seen]
        if self._baseline_is_paid:
            await self._find([slot for slot in new if slot.arm == "baseline"], Bill(is_dry=True))
        await self._find([slot for slot in new if slot not in self.seen], self.bill)

    def keys_to_pay_for(self) -> set[str]:
        return {
            self._sides[slot.arm].key(slot)
            for slot, seen in self.seen.items()
            if seen == "skipped" and not (self._baseline_is_paid and slot.arm == "baseline")
        }

    def mixes_runs(self) -> bool:
        """Whether a stored trial would be paired with a new one."""
        pairs = (
            (seen, self.seen.get(slot._replace(arm="baseline"))) for slot, seen in self.seen.items()
        )
        return any(old and (new == "skipped") != (old == "skipped") for new, old in pairs)

    async def further_calls(self, plan: SamplingPlan) -> _Further:
        before = set(self.seen)
        await self.look_up(verdict.first_slots(plan))
        try:
            await feed(verdict.decide(plan), self._stored)
        except _CallNeededError:
            pass
        else:
            return _Further()
        asked = sum(
            slot.arm == "candidate" or slot.sample > plan.recorded.get(slot.case, 0)
            for slot in self.seen.keys() - before
        )
        _, *in_all = expected_calls(plan)
        arms = 2 if self._baseline_is_paid and plan.two_arms and plan.baseline_runnable else 1
        return _Further(*(max(0, calls - asked) // arms for calls in in_all))

    async def _stored(self, slots: list[Slot]) -> list[Observation]:
        await self.look_up(slots)
        if not self._needing_calls.isdisjoint(slots):
            raise _CallNeededError
        return [self.seen[slot] for slot in slots]

    async def _find(self, slots: Sequence[Slot], bill: Bill) -> None:
        for start in range(0, len(slots), _TRIALS_A_LOOK):
            some = slots[start : start + _TRIALS_A_LOOK]
            trials = await run_trials(self._runner, [(self._sides[s.arm], s) for s in some], bill)
            for slot, trial in zip(some, trials, strict=True):
                self.seen[slot] = observed(trial) if trial else "skipped"
                is_unjudged = self.seen[slot] == "error" and bill.refused["judge"]
                if trial is None or (is_unjudged and trial.grade):
                    self._needing_calls.add(slot)


async def of_comparison(
    runner: Runner,
    planned: PlannedComparison,
    then: tuple[int, int] = (0, 0),
    *,
    baseline_is_paid: bool = False,
    counted: set[str] | None = None,
) -> Forecast:
    """Forecasts one comparison, and `then` the likely and the most agent calls that follow it.

    With `baseline_is_paid`, another forecast of the command counts the baseline's calls.
    `counted` holds the keys of the trials that earlier forecasts count, and gains this one's.
    """
    spec, candidate = planned.spec, planned.sides["candidate"]
    plans = [plan for plan in sampling_plans(spec) if plan.cases]
    certain = sum(expected_calls(plan).least for plan in plans)
    if certain > limits.DRY_RUN_TRIALS:
        raise UsageError(
            f"the plan has {certain:,} trials, and --dry-run can plan at most "
            f"{limits.DRY_RUN_TRIALS:,}",
            "lower --runs, or choose fewer cases",
        )
    replay = _Replay(runner, planned, baseline_is_paid)
    further = [await replay.further_calls(plan) for plan in plans]
    further.append(_Further(then[0], min(then[1], _EXCESS_OF_A_SEARCH * then[0]), then[1]))
    likely, high, most = map(sum, zip(*further, strict=True))
    if most and may_be_forced(planned):
        most += len(spec.plan.cases)
    judge = candidate.roles.judge
    judge_known = not (spec.judge and judge) or judge.abilities.identity_known
    is_sure = planned.identity_known is None or (planned.identity_known and judge_known)
    if not is_sure and spec.plan.baseline_runnable and replay.mixes_runs():
        checks = reuse.most_calls(spec.plan)
        high, most = high + checks // 2, most + checks
    await replay.look_up(slots_for_people(spec))
    refused, cases = replay.bill.refused, candidate.cases
    least = refused["baseline"] + refused["candidate"]
    if counted is not None:
        least -= len(counted & (keys := replay.keys_to_pay_for()))
        counted |= keys
    judges = [candidate.roles.jury.calls(cases[case.id]) for case in spec.cases] or [0]
    talks = {case.id: most_calls(cases[case.id].agent_input) for case in spec.cases}
    # A user speaks at least once in each new trial, if only to end it.
    spoken = sum(bool(talks[slot.case]) for slot, seen in replay.seen.items() if seen == "skipped")
    user = Range(spoken, refused["user"] + most * max(talks.values(), default=0))
    calls = PlannedCalls(
        agent=Range(least, least + most),
        judge=Range(refused["judge"], refused["judge"] + most * max(judges)),
        reused=len(replay.seen) - least,
        user=user if user.most else UNSET,
    )
    halfway = [(turns + bool(turns)) / 2 for turns in talks.values()] or [0]
    prices = await CallPrices.of(runner, planned)
    cost = prices.range(calls)

    def with_further(trials: int) -> Likely:
        agent_calls, judge_calls = least + trials, refused["judge"] + round(trials * fmean(judges))
        user_calls = round((spoken + refused["user"]) / 2 + trials * fmean(halfway))
        usd = prices.usual(agent_calls, judge_calls, user_calls) if cost else None
        return Likely(agent_calls, judge_calls, usd, user_calls)

    return Forecast(
        suite=spec.suite,
        agent=spec.agent.name,
        model=spec.agent.model,
        baseline=spec.baseline.label if spec.baseline else None,
        candidate=spec.candidate.label,
        cases=tuple(case.id for case in spec.cases),
        likely=with_further(likely),
        nine_in_ten=with_further(high),
        calls=calls,
        cost_usd=cost,
        cost_from=("prompt-sizes" if prices.rough else "earlier-runs") if cost else None,
        warnings=spec.notices,
    )
