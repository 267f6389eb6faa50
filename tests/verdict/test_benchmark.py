"""The benchmark on a few seeds. So few can show only a gross fault; the full run shows the rest."""

import importlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from msgspec.structs import replace

from liftcheck.model.result import plain
from liftcheck.verdict import decide
from liftcheck.verdict.replay import replay

RUNS = 20


@pytest.fixture
def verdicts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("verdicts")


@pytest.fixture
def measure(verdicts):
    return lambda name, runs=RUNS, direct=True: verdicts.measure(name, runs, 0, direct)


@pytest.mark.parametrize("name", ["strong, quick", "equal, flaky", "shares, better"])
def test_the_rule_alone_gives_the_figures_of_a_whole_run(measure, name):
    assert measure(name, 3, direct=False).counts == measure(name, 3).counts


@pytest.mark.parametrize("name", ["strong", "strong, quick", "small", "small, quick"])
def test_a_real_lift_is_found_for_fewer_calls_than_three_runs_an_arm(measure, name):
    measured = measure(name)
    assert measured.rate("better") >= 0.95
    assert measured.rate("calls") <= measured.most_calls


@pytest.mark.parametrize(
    "name",
    [
        "equal, small",
        "one case, equal",
        "hidden losses, quick",
        "baseline's passes error",
        "failures time out",
        "shares, equal",
        "rare collapse, 4 cases",
    ],
)
def test_no_lift_is_seldom_taken_for_one(measure, name):
    measured = measure(name)
    assert measured.rate("wrong") <= 0.05
    assert measured.rate("covered") >= 0.95


def test_the_gate_finds_a_broken_case_in_a_flaky_suite_and_blames_no_other(verdicts, tmp_path):
    measured = verdicts.row_named("gate, weak, one broken")
    (suite,) = measured.suites

    def by_the_rule_alone(seed):
        agent, plan = verdicts.SimulatedAgent(suite, seed), verdicts.plan_of(suite, seed)
        plan = replace(plan, recorded=dict.fromkeys(plan.cases, suite.stored))
        conclusion = plain(replay(decide(plan), agent.observe))
        return {**conclusion, "calls": {"agent": agent.calls - sum(plan.recorded.values())}}

    results = list(map(by_the_rule_alone, range(RUNS)))
    whole = verdicts.simulate(suite, 0, tmp_path)
    for result in results:
        measured.add(suite, result, forecast=defaultdict(Counter))

    assert whole["calls"]["agent"] == results[0]["calls"]["agent"]
    assert all(whole[key] == results[0][key] for key in ("lift", "confirmations"))
    assert measured.rate("found") >= 0.8
    assert measured.rate("false alarm") <= 0.05
    # The mean of so few runs varies by about five calls.
    assert measured.rate("calls") <= 1.1 * measured.most_calls


@pytest.mark.outside_suites
def test_the_published_small_suites_take_fewer_calls_than_the_habit(measure):
    measured = measure("up to 10 cases, clear lift", runs=1)
    assert measured.rate("better") >= 0.9
    assert measured.rate("calls") <= 0.85 * measured.rate("habit")
    assert measured.rate("on budget") >= 0.8
