"""`--dry-run`: feeds the stopping rule with stored trials, up to where it needs new ones."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import UNSET

from liftcheck import limits, verdict
from liftcheck.agents import prices
from liftcheck.diagnostics import UsageError
from liftcheck.engine.budget import Cost
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.comparison import PlannedComparison
from liftcheck.engine.runner import Runner
from liftcheck.engine.sources import LiveTrials
from liftcheck.engine.user import most_calls
from liftcheck.model.record import ComparisonSpec, Run
from liftcheck.model.result import Comparison, Forecast, Likely, PlannedCalls, Range
from liftcheck.model.sampling import Observation, SamplingPlan, Slot
from liftcheck.registry import CODING_AGENTS
from liftcheck.subjects.parts import CHARACTERS_A_TOKEN
from liftcheck.verdict import reuse
from liftcheck.verdict.summary import observed, sampling_plans, slots_for_people

_RUNS_CONSULTED = 200
# Bounds the replies that are in memory at once.
_TRIALS_A_LOOK = 500
# What a cost is guessed from, until a run has measured it.
_SKILL_LIST_CHARACTERS = 8000
_REPLY_TOKENS = 1000
_JUDGE_PROMPT_TOKENS, _JUDGE_REPLY_TOKENS = 400, 150
# Coding agents send a long prompt of their own, and their tools, with every turn.
_CODING_AGENT_TOKENS = 17_000


async def dry_run(runner: Runner, groups: Iterable[Sequence[PlannedComparison]]) -> Run:
    """The comparisons of a group share their baseline."""
    counted: set[str] = set()
    forecasts = [
        await forecast(runner, each, baseline_is_paid=at > 0, counted=counted)
        for group in groups
        for at, each in enumerate(group)
    ]
    return Run(forecasts=runner.masker.mask(forecasts), passed_over=runner.passed_over)


class _Replay:
    """A dry run's budget is closed, so each call that a trial needs is refused, and counted."""

    def __init__(self, runner: Runner, planned: PlannedComparison, baseline_is_paid: bool) -> None:
        self._runner = runner
        self._sources = planned.sources
        self._baseline_is_paid = baseline_is_paid
        self.cost = Cost()
        self.seen: dict[Slot, Observation] = {}
        # Those that need a call. A remembered time-out needs none.
        self._open: set[Slot] = set()

    async def look_up(self, slots: Sequence[Slot]) -> list[Observation]:
        new = [slot for slot in slots if slot not in self.seen]
        if self._baseline_is_paid:
            await self._find([slot for slot in new if slot.arm == "baseline"], Cost())
        await self._find([slot for slot in new if slot not in self.seen], self.cost)
        return [self.seen[slot] for slot in slots]

    async def _find(self, slots: Sequence[Slot], cost: Cost) -> None:
        for at in range(0, len(slots), _TRIALS_A_LOOK):
            wanted = [(self._sources[slot.arm], slot) for slot in slots[at : at + _TRIALS_A_LOOK]]
            trials = await self._runner.trials(wanted, cost)
            for (_, slot), trial in zip(wanted, trials, strict=True):
                self.seen[slot] = observed(trial) if trial else "skipped"
                unjudged = self.seen[slot] == "error" and cost.refused["judge"]
                if trial is None or (unjudged and trial.grade):
                    self._open.add(slot)

    def keys_to_pay_for(self) -> set[str]:
        return {
            source.series[slot.case].key(slot.sample)
            for slot, seen in self.seen.items()
            if seen == "skipped"
            and not (self._baseline_is_paid and slot.arm == "baseline")
            and isinstance(source := self._sources[slot.arm].find(slot, Cost()), LiveTrials)
        }

    def mixes_runs(self) -> bool:
        """Whether a stored trial would be paired with a new one."""
        pairs = (
            (seen, self.seen.get(at._replace(arm="baseline"))) for at, seen in self.seen.items()
        )
        return any(old and (new == "skipped") != (old == "skipped") for new, old in pairs)

    async def further_calls(self, plan: SamplingPlan) -> tuple[int, int]:
        """Beyond those that are certain: how many the plan is likely to need, and the most."""
        before = set(self.seen)
        await self.look_up(verdict.first_slots(plan))
        rule = verdict.decide(plan)
        try:
            seen = await self.look_up(slots := next(rule))
            while self._open.isdisjoint(slots):
                seen = await self.look_up(slots := rule.send(seen))
        except StopIteration:
            return 0, 0
        asked = sum(
            slot.arm == "candidate" or slot.sample > plan.recorded.get(slot.case, 0)
            for slot in self.seen.keys() - before
        )
        likely, most = verdict.likely_calls(plan), verdict.call_range(plan)[1]
        arms = 2 if self._baseline_is_paid and plan.two_arms and plan.baseline_runnable else 1
        return max(0, likely - asked) // arms, max(0, most - asked) // arms


async def forecast(
    runner: Runner,
    planned: PlannedComparison,
    then: tuple[int, int] = (0, 0),
    *,
    baseline_is_paid: bool = False,
    counted: set[str] | None = None,
) -> Forecast:
    """`then` are the likely and the most agent calls that a command makes after this comparison.

    With `baseline_is_paid`, another forecast of the command counts the baseline's calls.
    `counted` holds the keys of the trials that earlier forecasts count, and gains this one's.
    """
    spec = planned.spec
    plans = [plan for plan in sampling_plans(spec) if plan.cases]
    certain = sum(verdict.call_range(plan)[0] for plan in plans)
    if certain > limits.DRY_RUN_TRIALS:
        raise UsageError(
            f"the plan has {certain:,} trials; a dry run's limit is {limits.DRY_RUN_TRIALS:,}",
            "lower --runs, or choose fewer cases",
        )
    replay = _Replay(runner, planned, baseline_is_paid)
    further = [await replay.further_calls(plan) for plan in plans] + [then]
    likely, most = sum(each[0] for each in further), sum(each[1] for each in further)
    judge_known = not (spec.judge and runner.judge) or runner.judge.abilities.identity_known
    sure = planned.identity_known is None or (planned.identity_known and judge_known)
    if not sure and spec.plan.baseline_runnable and replay.mixes_runs():
        most += 2 * reuse.MOST_PAIRS
    await replay.look_up(slots_for_people(spec))
    refused, cases = replay.cost.refused, planned.sources["candidate"].cases
    least = refused["baseline"] + refused["candidate"]
    if counted is not None:
        least -= len(counted & (keys := replay.keys_to_pay_for()))
        counted |= keys
    judges = [runner.judge_calls(cases[case.id]) for case in spec.cases] or [0]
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
    user_calls = round((spoken + refused["user"]) / 2 + likely * fmean(halfway))
    usual = least + likely, refused["judge"] + round(likely * fmean(judges))
    price = _Prices.of(runner, planned)
    cost = price.range(calls)
    return Forecast(
        suite=spec.suite,
        agent=spec.agent.name,
        model=spec.agent.model,
        baseline=spec.baseline.label if spec.baseline else None,
        candidate=spec.candidate.label,
        cases=tuple(case.id for case in spec.cases),
        likely=Likely(*usual, price.usual(*usual, user_calls) if cost else None, user_calls),
        calls=calls,
        cost_usd=cost,
        cost_from=("prompt-sizes" if price.rough else "earlier-runs") if cost else None,
        warnings=spec.notices,
    )


class _Prices(NamedTuple):
    """Of one trial in each arm, and of one call of the judge or the user."""

    trial: list[float]
    judge: float | None
    user: float | None
    rough: bool

    @classmethod
    def of(cls, runner: Runner, planned: PlannedComparison) -> "_Prices":
        spec, runs = planned.spec, runner.store.runs
        earlier = runs.results(_RUNS_CONSULTED, spec.suite_path) + runs.results(_RUNS_CONSULTED)
        trial, judge = _trial_prices(spec, earlier), _judge_price(earlier)
        rough = False
        if not trial:
            trial = _guessed_trial_prices(runner, planned)
            rough = bool(trial)
        read = _JUDGE_PROMPT_TOKENS + _prompt_tokens(planned) + _REPLY_TOKENS
        if judge is None and runner.judge:
            judge, rough = _guess(runner, runner.judge, read, _JUDGE_REPLY_TOKENS), True
        user: float | None = 0.0
        if spec.user and runner.user:
            user, rough = _guess(runner, runner.user, read, _JUDGE_REPLY_TOKENS), True
        return cls(trial, judge, user, rough)

    def range(self, calls: PlannedCalls) -> Range[float] | None:
        if (calls.agent.most and not self.trial) or (calls.judge.most and self.judge is None):
            return None
        if calls.user and self.user is None:
            return None
        trial, judge, user = self.trial or [0.0], self.judge or 0.0, self.user or 0.0
        spoken = calls.user or Range(0, 0)
        return Range(
            calls.agent.least * min(trial) + calls.judge.least * judge + spoken.least * user,
            calls.agent.most * max(trial) + calls.judge.most * judge + spoken.most * user,
        )

    def usual(self, agent_calls: int, judge_calls: int, user_calls: int) -> float:
        others = judge_calls * (self.judge or 0.0) + user_calls * (self.user or 0.0)
        return agent_calls * fmean(self.trial or [0.0]) + others


def _trial_prices(spec: ComparisonSpec, earlier: list[Comparison]) -> list[float]:
    """Each arm's, from the nearest earlier run of this agent and model that had any."""
    for result in earlier:
        if (result.agent, result.model) == (spec.agent.name, spec.agent.model):
            arms = filter(None, (result.arms.baseline, result.arms.candidate))
            costs = [arm.per_trial.cost_usd for arm in arms]
            if prices := [cost for cost in costs if cost is not None]:
                return prices
    return []


def _judge_price(earlier: list[Comparison]) -> float | None:
    for result in earlier:
        if result.calls.judge and result.judge_cost_usd is not None:
            return result.judge_cost_usd / result.calls.judge
    return None


def _guessed_trial_prices(runner: Runner, planned: PlannedComparison) -> list[float]:
    spec, source = planned.spec, planned.sources["candidate"]
    if not isinstance(source, LiveTrials):
        return []
    own = _CODING_AGENT_TOKENS if spec.agent.name in CODING_AGENTS else 0
    inputs = [source.cases[case.id].agent_input for case in spec.cases]
    turns = fmean([each.most_turns for each in inputs] or [1])
    # A coding agent is shown only a list, and any other the whole of each page.
    shown = sum(len(skill.text) for skill in source.grading.siblings)
    siblings = (min(shown, _SKILL_LIST_CHARACTERS) if own else shown) / CHARACTERS_A_TOKEN
    guesses = []
    for arm in filter(None, (spec.baseline, spec.candidate)):
        text = len(arm.subject.text) / CHARACTERS_A_TOKEN if arm.subject else 0
        # Each turn reads the replies before it.
        read = own + siblings + text + _prompt_tokens(planned) + (turns - 1) / 2 * _REPLY_TOKENS
        guesses.append(_guess(runner, source.agent, turns * read, turns * _REPLY_TOKENS))
    return [guess for guess in guesses if guess is not None]


def _prompt_tokens(planned: PlannedComparison) -> float:
    sizes = [
        sum(map(len, (case.prompt, *case.follow_ups, *(said.text for said in case.history))))
        for case in planned.spec.cases
    ]
    return fmean(sizes or [0]) / CHARACTERS_A_TOKEN


def guessed_price(
    runner: Runner, agent: RetryingAgent, characters: int, *, trial: bool
) -> float | None:
    """Of a plain call with a prompt of this length, or of a trial."""
    own = _CODING_AGENT_TOKENS if trial and agent.identity.name in CODING_AGENTS else 0
    return _guess(runner, agent, own + characters / CHARACTERS_A_TOKEN, _REPLY_TOKENS)


def _guess(runner: Runner, agent: RetryingAgent, read: float, written: float) -> float | None:
    if agent.identity.name == "local":
        return 0.0
    if not agent.abilities.priced:
        return None
    listed = prices.PriceList(dict(runner.options.prices), runner.options.base_url)
    bill = listed.bill(agent.identity.model, input_tokens=int(read), output_tokens=int(written))
    return bill.usage.cost_usd
