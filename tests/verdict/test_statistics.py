"""The error rates are computed exactly, over every path, and not sampled."""

from collections import defaultdict
from math import log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, binomtest, fisher_exact

from liftcheck.verdict import betting
from liftcheck.verdict.betting import is_above, log_wealth
from liftcheck.verdict.confirmation import flip_test

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
values = st.lists(st.floats(-1, 1), min_size=1, max_size=30)
chances = st.floats(0.02, 0.98)
ONE_SIDE = 0.025


def differences(old, new):
    win, loss = new * (1 - old), old * (1 - new)
    return {1.0: win, -1.0: loss, 0.0: 1 - win - loss}


def chance_of_ruling_out(mean, steps, odds, looks=lambda step: True):
    """`odds(step, seen)` is the next value's distribution. Paths too rare to follow count in."""
    alive, ruled_out = {(0, 0): 1.0}, 0.0
    for step in range(steps):
        grown = defaultdict(float)
        for (wins, losses), chance in alive.items():
            seen = {1.0: wins, -1.0: losses, 0.0: step - wins - losses}
            for value, likely in odds(step, seen).items():
                if likely > 0:
                    grown[wins + (value == 1), losses + (value == -1)] += chance * likely
        alive = {}
        for (wins, losses), chance in grown.items():
            seen = {1.0: wins, -1.0: losses, 0.0: step + 1 - wins - losses}
            if chance < 1e-5 or (looks(step) and is_above(seen, mean)):
                ruled_out += chance
            else:
                alive[wins, losses] = chance
    return ruled_out


@settings(seeded, max_examples=10)
@given(chances, chances)
def test_looking_after_every_pair_keeps_the_error_rate(old, new):
    assert chance_of_ruling_out(new - old, 30, lambda *_: differences(old, new)) <= ONE_SIDE


@settings(seeded, max_examples=15)
@given(st.lists(st.tuples(chances, chances), min_size=2, max_size=6))
def test_cases_with_different_lifts_keep_the_error_rate(cases):
    lift = sum(new - old for old, new in cases) / len(cases)
    wrong = chance_of_ruling_out(
        lift,
        5 * len(cases),
        lambda step, _: differences(*cases[step % len(cases)]),
        looks=lambda step: (step + 1) % len(cases) == 0,
    )
    assert wrong <= ONE_SIDE


@settings(seeded, max_examples=25)
@given(st.integers(1, 25), st.integers(1, 25), st.integers(0, 10))
def test_stopping_within_a_shuffled_round_keeps_the_error_rate(wins, losses, ties):
    suite, size = {1.0: wins, -1.0: losses, 0.0: ties}, wins + losses + ties

    def rest_of_the_round(step, seen):
        return {value: (suite[value] - seen[value]) / (size - step) for value in suite}

    assert chance_of_ruling_out((wins - losses) / size, size, rest_of_the_round) <= ONE_SIDE


@seeded
@given(st.integers(1, 200), st.data())
def test_wins_and_losses_never_claim_more_than_the_exact_binomial_interval(size, data):
    wins = data.draw(st.integers(0, size))
    ours = betting.mean_interval([1.0] * wins + [-1.0] * (size - wins))
    exact = binomtest(wins, size).proportion_ci(0.95, "exact")
    assert ours.low <= 2 * exact.low - 1 + 1e-6
    assert ours.high >= 2 * exact.high - 1 - 1e-6


@seeded
@given(values)
def test_an_interval_holds_its_estimate_and_mirrors_with_its_values(sample):
    ours, mirror = betting.mean_interval(sample), betting.mean_interval([-each for each in sample])
    assert -1 <= ours.low <= ours.estimate <= ours.high <= 1
    assert ours.estimate == pytest.approx(sum(sample) / len(sample))
    assert (mirror.low, mirror.high) == pytest.approx((-ours.high, -ours.low), abs=1e-6)


@seeded
@given(values)
def test_a_worse_value_never_raises_a_bound(sample):
    before, after = betting.mean_interval(sample), betting.mean_interval([-1.0, *sample[1:]])
    assert after.low <= before.low + 1e-6
    assert after.high <= before.high + 1e-6


def test_the_bets_share_out_exactly_the_starting_wealth():
    assert log_wealth({}, 0.3) == pytest.approx(log(1), abs=1e-12)


def test_one_value_reads_as_unknown_and_a_million_as_known():
    assert betting.mean_interval([1.0]).low < -0.9
    counts = {1.0: 300_000, -1.0: 200_000, 0.0: 500_000}
    many = betting.interval(0.1, counts, counts)
    assert 0.096 < many.low < 0.1 < many.high < 0.104


@pytest.mark.parametrize("sample", [[], [1.5], [float("nan")]])
def test_values_that_would_void_the_interval_are_refused(sample):
    with pytest.raises(ValueError, match="between -1 and 1"):
        betting.mean_interval(sample)


def chance_of_confirming(test, first_passes, second_passes):
    """That the first arm passes and the second fails."""
    against_in_a_pair = defaultdict(float)
    for fails in (0, 1):
        for passes in (0, 1):
            chance = binom.pmf(fails, 1, 1 - first_passes) * binom.pmf(passes, 1, second_passes)
            against_in_a_pair[fails + passes] += chance
    alive, confirmed = {0: 1.0}, 0.0
    for pairs in range(1, test.most_pairs + 1):
        grown = defaultdict(float)
        for against, chance in alive.items():
            for more, likely in against_in_a_pair.items():
                grown[against + more] += chance * likely
        confirmed += sum(p for against, p in grown.items() if test.confirms(pairs, against))
        alive = {against: p for against, p in grown.items() if not test.confirms(pairs, against)}
    return confirmed


@pytest.mark.parametrize("level", [0.025, *(0.02 / claims for claims in (1, 2, 3, 7, 67, 10_000))])
def test_no_pass_rate_lets_equal_arms_fake_a_flip_more_often_than_the_level(level):
    test = flip_test(level, patience=3)
    risks = [chance_of_confirming(test, rate / 20, rate / 20) for rate in range(21)]
    assert level / 2 < max(risks) <= level
    assert max(risks) == pytest.approx(test.false_alarm())


@pytest.mark.parametrize("level", [0.025, 0.02, 0.02 / 3, 0.02 / 7, 0.02 / 67])
def test_a_clean_flip_is_confirmed_no_later_than_by_fishers_test(level):
    test = flip_test(level, patience=3)
    ours = next(pairs for pairs in range(1, 20) if test.confirms(pairs, 0))
    table = [[ours - 1, 0], [0, ours - 1]]
    assert fisher_exact(table, alternative="greater").pvalue > level
