import itertools

import pytest
from support.model_server import Fail, Say, Tokens
from support.simple import RULE, Logged, Obedient, cases, warning

import liftcheck


@pytest.fixture
def priced(model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    usage = Tokens(fresh=4000, cached=0, output=0)
    # Each reply is another, since identical ones would share a judgement.
    numbers = itertools.count()
    model_server.script = lambda _: Say(f"good {next(numbers)}\nVERDICT: PASS", (), usage, 0.02)
    # A cent a call, at $2.50 for a million input tokens.
    return {"agent": "openai", "model": "gpt-4o", "base_url": f"{model_server.url}/v1"}


def test_max_trials_counts_those_in_flight(project):
    project.skill(cases(), body=RULE)
    agent = Logged(project, "time.sleep(0.05)")

    done = project.liftcheck("run", "--cmd", agent.command, "--max-trials=5", "--jobs=8", "--json")

    assert (done.code, done.json["status"], agent.calls) == (3, "incomplete", 5)
    assert "--max-trials 5" in warning(done.json, "stopped")


def test_max_cost_counts_trials_in_flight_and_their_judges(project, run, priced, model_server):
    project.skill(cases(judge=["It is kind."]))

    result = run(**priced, judge="openai", max_cost=0.09, jobs=8)

    assert (result["calls"]["agent"], result["calls"]["judge"]) == (4, 4)
    assert len(model_server.requests) == 8
    assert (result["status"], result["cost_usd"]) == ("incomplete", pytest.approx(0.08))


def test_a_limit_that_is_just_enough_leaves_the_run_complete(project, run, priced):
    project.skill(cases(2))

    assert run(**priced, runs=1, max_cost=0.04, max_trials=4)["status"] == "complete"


def test_a_dry_run_spends_nothing_and_prices_from_earlier_trials(
    project, run, priced, model_server
):
    project.skill(cases(3))
    # With the gate `regression`, every case might also get fresh pairs.
    assert run(**priced, runs=2, dry_run=True)["calls"]["agent"] == {"least": 12, "most": 72}
    priced |= {"fail_on": "worse"}
    first = run(**priced, runs=2, dry_run=True)
    assert first["calls"]["agent"] == {"least": 12, "most": 12}
    # A short prompt and a reply of 1,000 tokens, at $10 a million.
    assert first["likely"]["cost_usd"] == pytest.approx(0.12, rel=0.02)
    assert first["cost_from"] == "prompt-sizes"
    assert not model_server.requests
    run(**priced, runs=2)
    assert run(**priced, runs=2, dry_run=True)["calls"]["agent"] == {"least": 0, "most": 0}
    project.skill(body=RULE)

    forecast = run(**priced, runs=2, dry_run=True)

    # The stored baseline may be checked on each case, and twice on up to six fresh pairs.
    assert forecast["calls"]["agent"] == {"least": 6, "most": 33}
    assert forecast["calls"]["reused"] == 6
    assert forecast["cost_usd"] == pytest.approx({"least": 0.06, "most": 0.33})
    assert forecast["cost_from"] == "earlier-runs"


def test_a_dry_run_does_not_price_one_judge_as_another(project, run):
    project.skill(cases(2, judge=["It is kind."]))
    for name, reply, usd in (("bot", "good", 0), ("cheap", "VERDICT: PASS", 0.25)):
        answer = {"reply": reply, "usage": {"cost_usd": usd}}
        project.write(f"{name}.py", f"def reply(request): return {answer}")
    options = {"agent": "python:bot:reply", "runs": 1, "fresh": True}
    run(judge="python:cheap:reply", **options)

    same = run(judge="python:cheap:reply", dry_run=True, **options)
    other = run(judge="anthropic", dry_run=True, **options)

    assert (same["cost_from"], other["cost_from"]) == ("earlier-runs", "prompt-sizes")


def test_an_adaptive_run_stays_within_its_dry_run(project, run):
    project.skill(cases(4), body=RULE)

    forecast = run(agent=Obedient(), dry_run=True)
    planned, likely = forecast["calls"]["agent"], forecast["likely"]["agent_calls"]
    summary = project.liftcheck("run", "--cmd", "cat", "--dry-run")

    assert planned["least"] <= run(agent=Obedient())["calls"]["agent"] <= planned["most"]
    assert planned["least"] <= likely < planned["most"]
    assert likely < (high := forecast["nine_in_ten"]["agent_calls"]) < planned["most"]
    assert f"Agent calls likely {likely}; nine runs in ten stay within {high}" in summary.text
    assert (forecast["cost_usd"], forecast["likely"]["cost_usd"]) == (None, None)


def test_several_suites_have_one_total_dry_or_real(project, run):
    for name in ("a", "b", "c"):
        project.skill(cases(7, prompt=name), name=name)
    project.write("bot.py", "def reply(r): return {'reply': 'good', 'usage': {'cost_usd': 0.5}}")
    options = {"agent": "python:bot:reply", "runs": 1, "fresh": True}
    flags = ("run", "--agent=python:bot:reply", "--runs=1", "--fresh")

    stopped, dry = project.liftcheck(*flags), project.liftcheck(*flags, "--dry-run")
    forecast, real = run(**options, dry_run=True), run(**options, max_cost=30)

    assert "In all: 40 agent calls, cost $20.00." in stopped.text
    assert "Finishing is likely to cost $1.00 more, $21.00 in all." in stopped.text
    assert "Cost likely $21.00; nine" in dry.text.partition("of 3 comparisons, in all.")[2]
    assert (real["calls"]["agent"], real["cost_usd"]) == (42, 21)
    assert (forecast["likely"]["agent_calls"], forecast["likely"]["cost_usd"]) == (42, 21)
    highs = [each["nine_in_ten"]["cost_usd"] for each in forecast["results"]]
    assert 14 + max(highs) < forecast["nine_in_ten"]["cost_usd"] < sum(highs)


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_first_dry_run_on_a_coding_agent_has_a_cost(project, agent_env, model_server, agent):
    project.skill(cases(2, judge=["It is kind."]))

    done = project.liftcheck("run", "--agent", agent, "--dry-run", "--json", env=agent_env(agent))

    assert (done.json["cost_from"], model_server.requests) == ("prompt-sizes", [])
    assert 0.02 < done.json["likely"]["cost_usd"] / done.json["likely"]["agent_calls"] < 0.5


def test_a_wrong_key_stops_the_run_after_a_few_trials(project, run, priced, model_server):
    project.skill(cases(30))
    model_server.script = lambda request: Fail(401, "Incorrect API key: sk-dummy-0123456789")

    result = run(**priced, jobs=1)

    assert len(model_server.requests) == 3
    assert "Incorrect API key" in warning(result, "stopped")
    assert "sk-dummy" not in str(result)


def test_a_missing_command_stops_the_run_with_the_cause(project):
    project.skill(cases(30))

    done = project.liftcheck("run", "--cmd", "no-such-agent --fast", "--jobs", 1, "--json")

    assert done.code == 3
    assert done.json["calls"]["agent"] == 3
    assert "no-such-agent" in warning(done.json, "stopped")


def test_a_scaffold_that_always_fails_stops_the_run_early(project):
    project.skill(cases(30, scaffold="evals/setup.sh"))
    project.write("skills/tidy/evals/setup.sh", "#!/bin/bash\nexit 7\n", executable=True)

    done = project.liftcheck("run", "--cmd", "cat", "--runs", 3, "--jobs", 1, "--json")

    assert (done.code, done.json["verdict"]) == (3, None)
    assert done.json["calls"]["agent"] == 10


def test_a_time_out_is_an_error_that_is_never_retried(project, run):
    project.skill(cases(2), body=RULE)
    agent = Logged(project, f"if {RULE!r} in text: time.sleep(60)")

    result = run(cmd=agent.command, runs=1, timeout=2)

    assert agent.calls == 4
    assert (result["arms"]["candidate"]["errors"], result["arms"]["candidate"]["scored"]) == (2, 0)
    assert "0 in the baseline, 2 in the candidate" in warning(result, "uneven-timeouts")


def test_a_judge_whose_quota_ends_leaves_the_run_incomplete(project, priced, model_server):
    skill = project.skill(cases(4, judge=["It is kind."]), body=RULE)
    spent = Fail(429, "You exceeded your current quota", code="insufficient_quota")
    model_server.script = lambda _: "VERDICT: PASS" if len(model_server.requests) <= 2 else spent

    result = liftcheck.run(
        skill,
        agent=Obedient(),
        judge="openai:gpt-4o",
        base_url=priced["base_url"],
        runs=1,
        jobs=1,
        store=":memory:",
    )

    assert (result.verdict, result.exit_code) == ("unclear", 3)
    for format in ("md", "html", "json", "junit"):
        assert "1 of 4 cases graded" in result.report(format)


def test_a_judge_that_never_gives_a_verdict_stops_the_run(project, run):
    project.skill(cases(40, judge=["It is kind."]))

    result = run(agent=Obedient(), judge=lambda request: "Looks fine to me.", jobs=1)

    assert (result["calls"]["agent"], result["calls"]["judge"]) == (10, 30)
    assert "the judge gave no verdict" in warning(result, "stopped")


def test_a_dry_run_of_millions_of_trials_is_refused_with_their_number(project, run):
    project.skill(cases(60))

    with pytest.raises(liftcheck.UsageError, match="the plan has 120,000,000 trials"):
        run(cmd="cat", runs=1_000_000, dry_run=True)


def test_max_cost_prices_cached_tokens_once(project, run, priced, model_server):
    project.skill(cases())
    # $0.001375 a call; with the cached tokens at the full price, the limit would allow two.
    model_server.script = lambda request: Say("good", usage=Tokens(100, cached=900, output=0))

    result = run(**priced, max_cost=0.006, jobs=1)

    assert (result["calls"]["agent"], result["cost_usd"]) == (4, pytest.approx(0.0055))


def test_max_cost_stops_a_run_whose_calls_give_no_cost(project, run, priced, model_server):
    project.skill(cases())
    model_server.script = lambda request: Say("good", usage=None)

    result = run(**priced, max_cost=1)

    assert (result["status"], result["calls"]["agent"]) == ("incomplete", 4)
    assert "--max-trials" in warning(result, "stopped")


def test_max_cost_counts_calls_without_a_cost_once_a_price_is_known(
    project, run, priced, model_server
):
    project.skill(cases())
    usages = iter([None] * 3)
    model_server.script = lambda request: Say("good", usage=next(usages, Tokens(4000, output=0)))

    assert run(**priced, max_cost=0.06, jobs=1)["calls"]["agent"] == 6


def test_an_arm_that_reports_no_tokens_reads_unknown_beside_one_that_does(
    project, priced, model_server
):
    skill = project.skill(cases(2), body=RULE)
    model_server.script = lambda request: Say("good", usage=Tokens() if request.system else None)

    result = liftcheck.run(skill, **priced, runs=1, store=":memory:")

    arms = result.to_dict()["arms"]
    assert arms["candidate"]["per_trial"]["input_tokens"] == 10
    assert arms["baseline"]["per_trial"]["input_tokens"] is None
    assert result.to_dict()["cost_usd"] is None
    assert "| Input tokens a trial | unknown | 10 |" in result.report("md")


def test_a_scaffold_that_fails_for_half_of_one_arm_is_counted_there_and_not_scored(
    project, run, tmp_path
):
    broken = tmp_path / "broken"
    suite = cases(4)
    for case in suite[:2]:
        case["scaffold"] = f"test ! -e {broken}"
    project.skill(suite)
    run(cmd="echo good", runs=1)
    # Only the candidate of the edited skill runs again.
    project.skill(body=RULE)
    broken.touch()

    result = run(cmd="echo good", runs=1)

    counts = [(arm["scored"], arm["errors"], arm["pass_rate"]) for arm in result["arms"].values()]
    assert counts == [(4, 0, 1), (2, 2, 1)]
    assert result["regressions"] == result["suspects"] == []


def test_max_cost_holds_for_the_first_trial_of_a_later_suite(project, run, priced, model_server):
    project.skill(cases(1), name="first")
    project.skill(cases(1), name="second")

    run(**priced, runs=1, against="none", max_cost=0.015)

    assert len(model_server.requests) == 1


def test_a_limit_that_keeps_the_judge_from_stored_trials_leaves_the_run_incomplete(project, run):
    class Numbering(Obedient):
        def answer(self, request):
            return f"Reply {len(self.requests)}"

    async def judge(request):
        return "VERDICT: PASS"

    options = {"agent": Numbering(), "judge": judge, "against": "none", "runs": 3}
    project.skill(cases(2, must_have_any=[["Reply"]]))
    run(**options)
    project.skill(cases(2, must_have_any=[["Reply"]], judge="It is kind."))

    cut, resumed = run(**options, max_trials=4), run(**options, max_trials=4)

    assert (cut["calls"]["agent"], cut["calls"]["judge"], cut["status"]) == (0, 4, "incomplete")
    assert resumed["status"] == "complete"
