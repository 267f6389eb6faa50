"""What one call will cost: as in earlier runs, or else a guess from the size of its prompt."""

from statistics import fmean
from typing import NamedTuple

from liftcheck.agents import prices
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.compare import PlannedComparison
from liftcheck.engine.runner import Runner
from liftcheck.model.agent import Price
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import Comparison, PlannedCalls, Range
from liftcheck.registry import CODING_AGENTS
from liftcheck.subjects.parts import CHARACTERS_A_TOKEN

_RUNS_CONSULTED = 200
# A result does not name its judge, so each of these is loaded with its subject.
_JUDGED_RUNS_CONSULTED = 10
# What a cost is guessed from, until a run has measured it.
_SKILL_LIST_CHARACTERS = 8000
_REPLY_TOKENS = 1000
_JUDGE_PROMPT_TOKENS, _JUDGE_REPLY_TOKENS = 400, 150
# Coding agents send a long prompt of their own, and their tools, with every turn.
_CODING_AGENT_TOKENS = 17_000
# For one that names its model only once it is called.
_USUAL_PRICE = Price(input=3, output=15)


class CallPrices(NamedTuple):
    """The price of one trial in each arm, and of one call of the judge or the user."""

    trial: list[float]
    judge: float | None
    user: float | None
    rough: bool

    @classmethod
    async def of(cls, runner: Runner, planned: PlannedComparison) -> "CallPrices":
        spec, runs, roles = planned.spec, runner.store.runs, planned.sides["candidate"].roles
        earlier = runs.results(_RUNS_CONSULTED, spec.suite_path) + runs.results(_RUNS_CONSULTED)
        trial, judge = _trial_prices(spec, earlier), _judge_price(runner, spec, earlier)
        rough = False
        if not trial:
            trial = await _guessed_trial_prices(runner, planned)
            rough = bool(trial)
        read = _JUDGE_PROMPT_TOKENS + _prompt_tokens(planned) + _REPLY_TOKENS
        if judge is None and roles.judge:
            judge = await _guess(runner, roles.judge, read, _JUDGE_REPLY_TOKENS)
            rough |= spec.judge is not None
        user: float | None = 0.0
        if spec.user and roles.user:
            user, rough = await _guess(runner, roles.user.agent, read, _JUDGE_REPLY_TOKENS), True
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
    """Finds each arm's price, in the nearest earlier run of this agent and model that had any."""
    for result in earlier:
        if (result.agent, result.model) == (spec.agent.name, spec.agent.model):
            arms = filter(None, (result.arms.baseline, result.arms.candidate))
            costs = [arm.per_trial.cost_usd for arm in arms]
            if prices := [cost for cost in costs if cost is not None]:
                return prices
    return []


def _judge_price(runner: Runner, spec: ComparisonSpec, earlier: list[Comparison]) -> float | None:
    """Finds the price of a call in the nearest earlier run that had the same judge."""
    judged = [result for result in earlier if result.calls.judge and spec.judge]
    for result in judged[:_JUDGED_RUNS_CONSULTED]:
        then, now = runner.store.runs.load(result.id)[0].spec.judge, spec.judge
        is_same = then and now and (then.name, then.model) == (now.name, now.model)
        if is_same and result.judge_cost_usd is not None:
            return result.judge_cost_usd / result.calls.judge
    return None


async def _guessed_trial_prices(runner: Runner, planned: PlannedComparison) -> list[float]:
    spec, side = planned.spec, planned.sides["candidate"]
    if (agent := side.roles.agent) is None:
        return []
    own = _CODING_AGENT_TOKENS if spec.agent.name in CODING_AGENTS else 0
    inputs = [side.cases[case.id].agent_input for case in spec.cases]
    turns = fmean([agent_input.most_turns for agent_input in inputs] or [1])
    # A coding agent is shown only a list, and any other the whole of each page.
    shown = sum(len(skill.text) for skill in side.grading.siblings)
    siblings = (min(shown, _SKILL_LIST_CHARACTERS) if own else shown) / CHARACTERS_A_TOKEN
    guesses = []
    for arm in filter(None, (spec.baseline, spec.candidate)):
        text = len(arm.subject.text) / CHARACTERS_A_TOKEN if arm.subject else 0
        # Each turn reads the replies before it.
        read = own + siblings + text + _prompt_tokens(planned) + (turns - 1) / 2 * _REPLY_TOKENS
        guesses.append(await _guess(runner, agent, turns * read, turns * _REPLY_TOKENS))
    return [guess for guess in guesses if guess is not None]


def _prompt_tokens(planned: PlannedComparison) -> float:
    sizes = [
        sum(map(len, (case.prompt, *case.follow_ups, *(turn.text for turn in case.history))))
        for case in planned.spec.cases
    ]
    return fmean(sizes or [0]) / CHARACTERS_A_TOKEN


async def guessed_price(
    runner: Runner, agent: RetryingAgent, characters: int, *, trial: bool
) -> float | None:
    """Guesses the price of a plain call with a prompt of this length, or of a trial."""
    own = _CODING_AGENT_TOKENS if trial and agent.identity.name in CODING_AGENTS else 0
    return await _guess(runner, agent, own + characters / CHARACTERS_A_TOKEN, _REPLY_TOKENS)


async def _guess(runner: Runner, agent: RetryingAgent, read: float, written: float) -> float | None:
    if agent.identity.name == "local":
        return 0.0
    if not agent.abilities.priced:
        return None
    listed = prices.PriceList(dict(runner.options.prices), runner.options.base_url)
    model = agent.identity.model
    if agent.identity.name in CODING_AGENTS and not listed.knows(model):
        model = await agent.resolved_model()
        if not listed.knows(model):
            return (read * _USUAL_PRICE.input + written * _USUAL_PRICE.output) / 1e6
    return listed.bill(model, input_tokens=int(read), output_tokens=int(written)).usage.cost_usd
