import asyncio
import json

import pytest
from support.simple import RULE, Logged, Obedient, cases, codes, warning

import liftcheck


def test_one_command_says_that_my_skill_helps(project):
    project.skill(cases(), body=RULE)

    done = project.liftcheck("run", "skills/tidy", "--cmd", Logged(project).command, "--runs", 2)

    lines = done.out.splitlines()
    assert done.code == 0
    assert lines[0].startswith("Better: tidy helps, scoring 100% with it, 0% without")
    assert len(lines) <= 8 and "8 cases: 8 improved. 32 agent calls" in done.text
    whole = project.liftcheck("report", "--verbose").text
    assert "Target checks 0% (0 of 8) 100% (8 of 8)" in whole
    assert "case-1 improved 0% 100% +100 0/2 → 2/2" in whole
    assert "\x1b" not in done.out + done.err


def test_a_harmful_skill_fails_the_build_and_the_summary_says_why(project):
    project.skill(cases(must_have_any=[["bad"]]), body=RULE)
    project.write("bot.py", "def reply(request): return 'good' if request.instructions else 'bad'")
    arguments = ("run", "--agent", "python:bot:reply", "--runs", 2)

    done = project.liftcheck(*arguments)

    assert done.code == 1
    assert done.out.startswith("Worse: tidy hurts")
    assert "case-1 and 7 more: must_have_any:" in done.text.partition("Why")[2]
    assert project.liftcheck(*arguments, "--fail-on", "never").code == 0


def test_the_json_has_the_documented_fields_and_out_holds_the_same(project):
    project.skill(cases(2), body=RULE)

    result = project.liftcheck(
        "run", "--cmd", Logged(project).command, "--runs", 3, "--json", "--out", "out"
    ).json

    assert result["calls"] == {"agent": 12, "judge": 0, "reused": 0, "retries": 0}
    assert (result["status"], result["cost_usd"]) == ("complete", None)
    assert result["lift"]["low"] < result["lift"]["estimate"] == 1
    assert result["arms"]["baseline"]["gates"] == {"target": 0}
    first = result["cases"][0]["candidate"]
    assert (first["passed"], first["scored"], first["score"]) == (3, 3, 1)
    assert first["gates"] == {"target": 3}
    out = project.root / "out"
    assert json.loads((out / "result.json").read_text()) == result
    assert len((out / "results.jsonl").read_text().splitlines()) == 12
    assert "tidy" in (out / "summary.md").read_text()
    assert project.liftcheck("report", "--format", "json").json == result
    assert project.liftcheck("report", "out", "--format", "json").json == result
    assert result["id"] in project.liftcheck("runs").out


def test_one_arm_has_no_verdict_and_fails_on_a_failing_case(project):
    project.skill([*cases(1), {"id": "never", "prompt": "?", "equals": "other"}], body=RULE)

    done = project.liftcheck("run", "--cmd", Logged(project).command, "--against", "none", "--json")

    assert done.code == 1
    assert (done.json["verdict"], done.json["lift"], done.json["arms"]["baseline"]) == (None,) * 3
    assert "1 of 2 cases passes" in done.json["headline"]
    assert done.json["calls"]["agent"] == 4


def test_an_outage_in_the_baseline_does_not_make_my_skill_look_good(project, run):
    project.skill(cases(), body=RULE)

    def agent(request):
        if request.instructions is None:
            raise ConnectionError("good grief, an outage")
        return "good"

    result = run(agent=agent, runs=2, jobs=1)

    assert (result["verdict"], result["lift"], result["status"]) == (None, None, "incomplete")
    baseline = result["arms"]["baseline"]
    assert (baseline["pass_rate"], baseline["scored"]) == (None, 0)
    assert baseline["errors"] > 0
    assert "no trial of the baseline could be scored" in result["headline"]


def test_not_better_fails_an_unclear_run(project):
    project.skill(cases(2))

    arguments = ("run", "--cmd", "cat", "--runs", 1)

    assert project.liftcheck(*arguments).code == 0
    assert project.liftcheck(*arguments, "--fail-on", "not-better").code == 1


def test_several_models_give_one_comparison_each_in_one_table(project):
    project.skill(cases(), body=RULE)
    deaf = "if os.environ['LIFTCHECK_MODEL'] == 'small': text = ''"
    arguments = ("run", "--cmd", Logged(project, deaf).command, "--runs", 1)
    models = ("--model", "large", "--model", "small")

    results = project.liftcheck(*arguments, *models, "--json").json["results"]
    table = project.liftcheck(*arguments, *models).text

    assert [(r["model"], r["verdict"]) for r in results] == [
        ("large", "better"),
        ("small", "unclear"),
    ]
    assert "tidy large better 0% → 100% +100" in table
    assert "tidy small unclear 0% → 0% 0" in table


def test_against_self_runs_the_same_text_twice_and_shares_no_trial(project, run):
    project.skill(cases(3), body=RULE)
    agent = Obedient()

    result = run(agent=agent, against="self", runs=2)

    assert len(agent.requests) == 12
    assert {request.instructions for request in agent.requests} == {agent.requests[0].instructions}
    assert result["lift"]["estimate"] == 0
    assert "other-baseline" in codes(result)


def test_two_cases_with_one_prompt_do_not_share_their_trials(project, run):
    project.skill(cases(3, prompt="The same"), body=RULE)

    assert run(agent=Obedient(), runs=1, jobs=1)["calls"]["agent"] == 6


def test_the_api_works_inside_a_running_event_loop(project, tmp_path):
    skill = project.skill(cases(), body=RULE)

    async def notebook():
        return liftcheck.run(skill, agent=Obedient(), seed=1, store=tmp_path / "store")

    result = asyncio.run(notebook())

    assert (result.verdict, result.exit_code) == ("better", 0)
    assert liftcheck.load_run(result.id, store=tmp_path / "store").to_dict() == result.to_dict()
    assert {trial["arm"] for trial in result.trials()} == {"baseline", "candidate"}


def test_what_a_python_agent_prints_stays_out_of_the_json(project):
    project.skill(cases(1))
    project.write("chatty.py", "def agent(request):\n    print('thinking')\n    return 'good'\n")

    done = project.liftcheck("run", "--agent", "python:chatty:agent", "--runs", 1, "--json")

    assert done.json["arms"]["candidate"]["pass_rate"] == 1
    assert "thinking" in done.err


def test_a_case_that_the_agent_cannot_report_on_costs_no_call(project, run):
    project.skill([*cases(1), {"id": "fires", "prompt": "Tidy up", "triggers": True}], body=RULE)

    result = run(agent=Obedient(), runs=1)

    assert (result["status"], result["calls"]["agent"]) == ("complete", 2)
    assert "cannot report skills: fires" in warning(result, "unscored-checks")
    assert run(agent=Obedient(), case="fires")["status"] == "incomplete"


def test_cases_left_to_people_are_run_once_in_each_arm(project, run):
    project.skill([{"id": "title", "prompt": "Name this thread", "review": True}])

    result = run(agent=Obedient())

    assert (result["status"], result["verdict"], result["calls"]["agent"]) == ("complete", None, 2)
    assert "liftcheck review" in result["headline"]


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ({"case": "case-1,case-2"}, ["case-1", "case-2"]),
        ({"case": ["case-[13]", "odd"]}, ["case-1", "case-3", "odd"]),
        ({"tag": "slow"}, ["odd"]),
    ],
)
def test_selections_add_up(project, run, selection, chosen):
    project.skill([*cases(3), {"id": "odd", "prompt": "?", "equals": "x", "tags": ["slow"]}])

    result = run(agent=Obedient(), runs=1, **selection)

    assert [case["id"] for case in result["cases"]] == chosen


def test_text_arrives_intact_in_the_c_locale(project):
    text = "🙂 → 你好"
    project.skill([{"id": "你好", "prompt": f"Say {text}", "must_not": [text]}], body=f"{text}!")
    bare = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    done = project.liftcheck("run", "--cmd", "cat", "--runs", 1, "--out", "out", env=bare)

    assert text in done.out
    trials = (project.root / "out/results.jsonl").read_text("utf-8")
    assert f"{text}!" in trials
    assert f"Say {text}" in trials
