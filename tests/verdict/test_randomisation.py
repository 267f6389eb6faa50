"""The randomisation test's error rate, computed exactly by playing out every possible run."""

from collections import Counter
from functools import cache
from itertools import combinations, product
from math import exp, prod
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftcheck.model.sampling import Sampling, SamplingPlan, Score
from liftcheck.verdict import decide, randomisation

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
TUNINGS = randomisation.PARTIAL_SCORES, randomisation.PASS_OR_FAIL


def conclude(cases, score, recorded=0, given=None, **sampling):
    """`score(slot)` is a trial's score, or None for an error."""
    ids = tuple(map(str, range(cases)))
    plan = SamplingPlan(
        ids,
        Sampling(evidence="randomisation", **sampling),
        recorded=dict.fromkeys(ids, recorded) if recorded else {},
        given=given and dict.fromkeys(ids, given),
        partial_credit=True,
    )
    rule, seen = decide(plan), None
    try:
        while True:
            values = map(score, rule.send(seen))
            seen = ["error" if each is None else Score(each, each == 1) for each in values]
    except StopIteration as end:
        return end.value


def deals(scores, to_candidate):
    """Every way of splitting one case's scores into (baseline, candidate)."""
    for chosen in combinations(range(len(scores)), to_candidate):
        rest = [score for index, score in enumerate(scores) if index not in chosen]
        yield rest, [scores[index] for index in chosen]


arm = st.lists(st.integers(0, 10).map(lambda tenths: tenths / 10), min_size=2, max_size=2)


@seeded
@given(st.lists(st.tuples(arm, arm), min_size=1, max_size=3))
def test_the_p_value_is_the_share_of_all_deals_with_as_large_a_lift(cases):
    def lift(dealt):
        return sum(sum(new) - sum(old) for old, new in dealt)

    every = list(product(*(deals(old + new, len(new)) for old, new in cases)))
    as_large = sum(lift(dealt) >= lift(cases) - 1e-9 for dealt in every)
    assert randomisation.p_value(cases) == pytest.approx(as_large / len(every))


@settings(seeded, max_examples=25)
@given(st.lists(st.lists(st.floats(0, 1), min_size=2, max_size=4), min_size=1, max_size=3))
def test_with_any_scores_and_uneven_arms_a_p_value_is_no_likelier_than_it_says(cases):
    every = product(*(deals(scores, 1) for scores in cases))
    values = sorted(map(randomisation.p_value, every))
    assert all(rank / len(values) <= p + 1e-12 for rank, p in enumerate(values, 1))


@seeded
@given(st.lists(st.tuples(arm, arm), min_size=1, max_size=4), st.floats(0, 1))
def test_a_score_that_goes_against_the_claim_never_lowers_the_p_value(cases, share):
    (old, new), *rest = cases
    worse = [(old, [new[0] * share, new[1]]), *rest]
    assert randomisation.p_value(worse) >= randomisation.p_value(cases)


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("level", [0.025, 0.025 / 30, 0.2])
@pytest.mark.parametrize("cases", [1, 2, 4, 7, 16, 100, 5000])
def test_the_looks_and_the_bets_share_out_exactly_the_level(cases, level, tuning):
    spending = randomisation.spending(cases, level, tuning)
    assert sum(spending.looks.values()) + exp(-spending.log_proof) == pytest.approx(level)
    assert sum(weight for _, weight in tuning.bets) == pytest.approx(1)


def chance_of_any_verdict(cases, rounds, rate, level):
    """Equal arms score 0.6 or 0.4. Someone looks after every round, and never gives up."""
    spending = randomisation.spending(cases, level, randomisation.PARTIAL_SCORES)

    @cache
    def rejects(state, done):
        scores = [[[0.6] * highs + [0.4] * (done - highs) for highs in case[:2]] for case in state]
        wins = sum(case[2] for case in state)
        losses = sum(won + old - new for old, new, won in state)
        differences = {0.2: wins, -0.2: losses}
        return randomisation.RandomisationTest(scores, done, differences, spending).rejects()

    alive, rejected = {((0, 0, 0),) * cases: 1.0}, 0.0
    for done in range(1, rounds + 1):
        grown = Counter()
        for pairs in product(product((0, 1), repeat=2), repeat=cases):
            likely = prod(rate if high else 1 - rate for pair in pairs for high in pair)
            for state, chance in alive.items():
                after = (
                    (old + a, new + b, won + (b > a))
                    for (old, new, won), (a, b) in zip(state, pairs, strict=True)
                )
                grown[tuple(sorted(after))] += chance * likely
        rejected += sum(chance for state, chance in grown.items() if rejects(state, done))
        alive = {state: chance for state, chance in grown.items() if not rejects(state, done)}
    return rejected


@pytest.mark.parametrize(("cases", "rounds"), [(1, 20), (2, 6), (3, 4)])
@pytest.mark.parametrize("rate", [0.5, 0.25])
def test_adding_run_after_run_keeps_the_error_rate(cases, rounds, rate):
    assert 0 < chance_of_any_verdict(cases, rounds, rate, 0.025) <= 0.025


WAYS_TO_RUN = {
    "auto, then more runs": [{}, {"runs": 3}, {"runs": 4}],
    "quick, then in full": [{"quick": True, "runs": 4}, {"runs": 3}, {"runs": 4}],
    "a stored baseline": [{"recorded": 4, "runs": runs} for runs in (2, 3, 4)],
    "given replies": [{"recorded": runs, "given": runs, "runs": 1} for runs in (2, 3, 4)],
}


@pytest.mark.parametrize("ways", WAYS_TO_RUN.values(), ids=WAYS_TO_RUN)
def test_every_deal_of_the_same_scores_keeps_the_risk_however_it_is_run(ways):
    """One case of four rounds allows no verdict at 5%, so the risk is raised."""
    risk, claims = 0.4, []
    for dealt in deals([0.6, 0.85, 0.5, 0.7, 0.55, 0.9, 0.8, 0.65], 4):

        def score(slot, dealt=dealt):
            return dealt[slot.arm == "candidate"][slot.sample - 1] if slot.sample <= 4 else 0.7

        claims.append({conclude(1, score, risk=risk, **way).verdict for way in ways})
    for verdict in ("better", "worse"):
        assert 0 < sum(verdict in each for each in claims) / len(claims) <= risk / 2


def test_errors_can_take_a_verdict_away_but_never_bring_one():
    def verdict(seed, errors):
        def score(slot):
            random = Random(f"{seed} {slot}")
            value = random.choice([0.1, 0.3, 0.5]) + seed / 80 * (slot.arm == "candidate")
            return None if random.random() < errors else value

        return conclude(6, score, runs=3).verdict

    outcomes = {(verdict(seed, 0), verdict(seed, 0.05)) for seed in range(40)}
    assert outcomes == {("unclear", "unclear"), ("better", "unclear"), ("better", "better")}


@seeded
@given(st.integers(1, 20), st.floats(-0.4, 0.4), st.floats(0, 0.3), st.integers(0, 99), st.data())
def test_the_interval_has_width_and_agrees_with_the_verdict(cases, lift, noise, seed, data):
    random = Random(seed)

    def score(slot):
        value = 0.5 + lift * (slot.arm == "candidate") + random.uniform(-noise, noise)
        return None if seed < 20 and random.random() < 0.05 else min(1, max(0, value))

    ways = [{}, {"quick": True}, {"runs": 12}, {"comparisons": 30}, {"recorded": 3, "runs": 1}]
    end = conclude(cases, score, **data.draw(st.sampled_from(ways)))
    if end.lift:
        assert -1 <= end.lift.low <= end.lift.estimate <= end.lift.high <= 1
        assert end.lift.high - end.lift.low > 0.01
        assert (end.verdict == "better") == (end.lift.low > 0)
        assert (end.verdict == "worse") == (end.lift.high < 0)
