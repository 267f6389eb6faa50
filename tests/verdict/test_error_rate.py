"""The test on two arms keeps its promise. Error rates are computed over every path, not sampled."""

import importlib
from collections import Counter
from itertools import product
from math import comb, exp, log, prod
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from liftcheck.model.sampling import Sampling, SamplingPlan, Score
from liftcheck.verdict import decide
from liftcheck.verdict.calls import expected_calls
from liftcheck.verdict.replay import replay
from liftcheck.verdict.rounds import draw_rounds
from liftcheck.verdict.schedule import Schedule, ScoreTable
from liftcheck.verdict.two_arms import Bets, Lead

ONE_SIDE = 0.025
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
ALL_BETS = [
    Bets.for_suite(large=large, partial_credit=partial)
    for large, partial in product((False, True), repeat=2)
]
scores = st.lists(st.sampled_from([0, 0.1, 0.5, 0.9, 1]), min_size=1, max_size=40).map(Counter)


@pytest.fixture
def worst_arms(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("verdicts_worst_arms")


def plan_for(cases, partial_credit=True, recorded=(), **sampling):
    names = tuple(f"c{n}" for n in range(cases))
    recorded = dict(zip(names, recorded, strict=False))
    return SamplingPlan(
        names, Sampling(**sampling), recorded=recorded, partial_credit=partial_credit
    )


def score(value):
    return Score(value, value == 1)


def chance_of(verdict, plan, collapsing, mean):
    """One arm scores 1 or 0, and the other a steady `mean`. Paths too rare to follow count in."""
    total, paths = 0.0, [({}, 1.0)]
    while paths:
        seen, chance = paths.pop()

        def observe(slot, seen=seen):
            return seen.get(slot) if slot.arm == collapsing else score(mean)

        outcome = replay(draw_rounds(Schedule(plan), ScoreTable(plan.cases)), observe)
        if not isinstance(outcome, list):
            total += chance * (outcome.settled and outcome.verdict == verdict)
            continue
        # The cases are alike, so only the number of zeros in a round matters.
        slots = [slot for slot in outcome if slot.arm == collapsing]
        assert len(slots) == len(plan.cases)
        for zeros in range(len(slots) + 1):
            likely = chance * comb(len(slots), zeros) * (1 - mean) ** zeros
            likely *= mean ** (len(slots) - zeros)
            more = {slot: score(float(index >= zeros)) for index, slot in enumerate(slots)}
            if likely < 5e-5:
                total += likely
            else:
                paths.append((seen | more, likely))
    return total


@pytest.mark.parametrize(
    ("verdict", "collapsing", "cases", "mean"),
    [
        ("better", "candidate", 12, 0.9),
        ("worse", "baseline", 12, 0.9),
        ("worse", "candidate", 12, 0.1),
    ],
)
def test_a_rare_collapse_does_not_pass_for_a_lift(verdict, collapsing, cases, mean):
    assert 0 < chance_of(verdict, plan_for(cases), collapsing, mean) <= ONE_SIDE


@pytest.mark.parametrize("bets", ALL_BETS[:2])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_no_order_of_rounds_fakes_a_lift_between_equal_coins(worst_arms, bets, rate):
    coin = {0.0: 1 - rate, 1.0: rate}
    chance = worst_arms.false_better(bets, coin, coin, cases=4, rounds=5)
    assert 0 < chance <= ONE_SIDE * (1 - bets.pairs_share)


@pytest.mark.parametrize(("seed", "rounds"), [(0, 4), (1, 3), (2, 3)])
def test_a_search_for_the_worst_equal_arms_finds_none_past_the_risk(worst_arms, seed, rounds):
    bets = Bets.for_suite(large=False, partial_credit=True)
    chance, *arms = worst_arms.search(bets, seed, steps=6, cases=3, rounds=rounds)
    means = [sum(value * likely for value, likely in arm.items()) for arm in arms]
    assert means[0] == pytest.approx(means[1])
    assert ONE_SIDE / 20 < chance <= ONE_SIDE * (1 - bets.pairs_share)


@pytest.mark.parametrize(("old", "new"), [(0.1, 0.5), (0.5, 0.8), (0.7, 0.4)])
def test_the_interval_misses_a_real_lift_no_more_often(old, new):
    bets, trials = Bets.for_suite(large=False, partial_credit=False), 20

    def binomial(passes, rate):
        return comb(trials, passes) * rate**passes * (1 - rate) ** (trials - passes)

    missed = sum(
        binomial(ours, new) * binomial(theirs, old)
        for ours, theirs in product(range(trials + 1), repeat=2)
        if bets.show(
            Lead({1: ours, 0: trials - ours}, {1: theirs, 0: trials - theirs}, {}),
            new - old,
            ONE_SIDE,
        )
    )
    assert 0 < missed <= ONE_SIDE * (1 - bets.pairs_share)


@seeded
@given(st.sampled_from(ALL_BETS), scores, scores, st.floats(-0.9, 0.9))
def test_the_minimum_over_m_is_the_true_one(bets, leader, other, lift):
    def log_wealth(m):
        return log(
            sum(
                weight
                * prod((1 + f * (x - m - lift) / (m + lift)) ** n for x, n in leader.items())
                * prod((1 + g * (m - y) / (1 - m)) ** n for y, n in other.items())
                for f, g, weight in bets.on_arms
            )
        )

    bounds = max(0, -lift) + 1e-7, min(1, 1 - lift) - 1e-7
    least = minimize_scalar(log_wealth, bounds=bounds, options={"xatol": 1e-10}).fun
    only_arms = bets._replace(pairs_share=1e-300)

    def shown(needed):
        return only_arms.show(Lead(leader, other, {}), lift, exp(-needed))

    assert shown(least - 1e-3)
    assert not shown(least + 1e-6)


@pytest.mark.parametrize("bets", [*ALL_BETS, ALL_BETS[1].for_long_arm(4)])
def test_each_gambler_starts_with_one(bets):
    for stakes in (bets.on_arms, bets.on_pairs):
        assert sum(weight for *_, weight in stakes) == pytest.approx(1)
        assert all(0 <= stake < 1 for *shares, _ in stakes for stake in shares)


def test_rounding_many_distinct_scores_only_widens_the_interval():
    random = Random(0)
    new, old = ([random.random() ** power for _ in range(1000)] for power in (1, 2))
    gains = Counter(ours - theirs for ours, theirs in zip(new, old, strict=True))
    lead, bets = Lead(Counter(new), Counter(old), gains), ALL_BETS[1]

    bound = bets.lower_bound(lead.coarse(), ONE_SIDE)

    assert len(lead.coarse().leader) <= 840
    assert bets.show(lead, bound, ONE_SIDE)
    assert not bets.show(lead, bound + 0.003, ONE_SIDE)


@settings(seeded, max_examples=60)
@given(st.integers(0, 10**6))
def test_any_run_keeps_to_its_forecast_and_its_interval_agrees_with_its_verdict(seed):
    random = Random(seed)
    cases = random.choice([1, 2, 3, 5, 8, 17])
    plan = plan_for(
        cases,
        partial_credit=random.random() < 0.5,
        recorded=random.choice([[], [3] * cases, [random.randrange(5) for _ in range(cases)]]),
        runs=random.choice(["auto", "auto", 3]),
        quick=random.random() < 0.3,
        comparisons=random.choice([1, 8]),
    )
    rates, asked = {"baseline": random.random(), "candidate": random.random()}, []

    def observe(slot):
        asked.append(slot)
        return (
            "error" if random.random() < 0.03 else score(float(random.random() < rates[slot.arm]))
        )

    conclusion = replay(decide(plan), observe)

    least, *_, most = expected_calls(plan)
    assert len(set(asked)) == len(asked)
    assert least <= len(asked) - sum(plan.recorded.values()) <= most
    lift = conclusion.lift
    assert lift.low <= lift.estimate <= lift.high
    assert (conclusion.verdict == "better", conclusion.verdict == "worse") == (
        lift.low > 0,
        lift.high < 0,
    )


def test_a_recorded_baseline_counts_in_full():
    def lower_bound(recorded):
        def observe(slot):
            return score(float(slot.arm == "candidate" or slot.case == "c0"))

        plan = plan_for(4, partial_credit=False, recorded=[recorded] * 4, runs=3)
        return replay(decide(plan), observe).lift.low

    assert lower_bound(3) + 0.05 < lower_bound(10) < lower_bound(30)


@settings(seeded, max_examples=15)
@given(st.integers(0, 10**6))
def test_an_unscored_trial_never_narrows_the_interval(seed):
    def lift(errors):
        def observe(slot):
            luck = Random(f"{seed} {slot}")
            value = luck.random() ** (0.2 if slot.arm == "candidate" else 2)
            return "error" if luck.random() < errors and slot.case != "c0" else score(value)

        return replay(draw_rounds(Schedule(plan), ScoreTable(plan.cases)), observe).interval

    plan = plan_for(4, runs=3)
    whole, with_gaps = lift(0), lift(0.15)
    assert with_gaps.low <= whole.low and whole.high <= with_gaps.high
