"""Whole set-ups in the shapes that teams keep them in."""

import itertools
import json

import pytest
from support.agent_dialects import AGENTS, MODELS
from support.checking import problems
from support.model_server import Call, Say
from support.tools import CLOSE, run_with_tools

import liftcheck

SKILL = "plugins/planning/skills/decisions"
CATALOGUE = f"{SKILL}/evals/fixtures/records"
ASSERTIONS = ["contains 'is at records.'", "contains 'Use queues'", "contains 'CONFLICT'"]


@pytest.fixture
def decisions(project):
    project.write("plugins/planning/.claude-plugin/plugin.json", {"name": "planning"})
    project.write(f"{SKILL}/SKILL.md", "---\nname: decisions\ndescription: D.\n---\nSay CONFLICT.")
    project.write(f"{CATALOGUE}/0001-queues.md", "Use queues.")
    evals = [
        {
            "name": "polls",
            "prompt": f"The catalogue is at {CATALOGUE}. We will poll.",
            "assertions": ASSERTIONS,
        },
        {
            "name": "offline",
            "prompt": "There is no copy.",
            "assertions": ["does not contain 'queues'"],
        },
    ]
    evals = [{"id": n, "type": ["behavior"], **case} for n, case in enumerate(evals, 1)]
    suite = {"skill_name": "decisions", "notes": "N.", "fixtures_dir": CATALOGUE, "evals": evals}
    project.write(f"{SKILL}/evals/evals.json", suite)

    def run(**options):
        command = "cat; cat records/* 2>/dev/null; true"
        return liftcheck.run(
            project.root, cmd=command, runs=1, store=":memory:", **options
        ).to_dict()

    return run


def test_a_shared_folder_of_fixtures_reaches_the_cases_that_name_it(project, decisions):
    cases = decisions()["cases"]

    assert problems(project.root) == []
    assert [(case["baseline"]["score"], case["candidate"]["score"]) for case in cases] == [
        (pytest.approx(2 / 3), 1),
        (1, 1),
    ]


@pytest.mark.parametrize("graders", [(), ("strict", "kind")], ids=["one grader", "two"])
def test_a_benchmark_of_rates_gives_each_cases_mean_and_says_what_it_lacks(
    project, decisions, graders
):
    def rate(value):
        return dict(zip(graders, (value, 1), strict=True)) if graders else value

    key = "with_skill_pass_rate" if graders else "pass_rate"
    each = [
        {"assertion": text, key: rate(value)}
        for text, value in zip(ASSERTIONS, (1, 0.667, 0.333), strict=True)
    ]
    polls = {"name": "polls", "with_skill": {"runs": 3, "run_pass_rate": rate(0.333)}}
    (polls if graders else polls["with_skill"])["per_assertion"] = each
    offline = {"name": "offline", "with_skill": {"runs": 3, "run_pass_rate": rate(0.667)}}
    benchmark = {"runs": {"with": 3, "base": 3}, "cases": [polls, offline]}

    result = decisions(baseline=project.write(f"{SKILL}/evals/benchmark.json", benchmark))

    before = result["cases"][0]["baseline"]
    (said,) = (w["message"] for w in result["warnings"] if w["code"] == "recorded-baseline")
    assert (before["score"], before["passed"]) == (pytest.approx(2 / 3), 1)
    assert "no single run" in said and "too little to score offline" in said
    assert ('the grader "strict"' in said) == bool(graders)


@pytest.fixture
def threads(project, model_server):
    """An app's tools, tested in fake threads. Gives the prompts that the shell's player got."""
    project.write("tools.json", {"tools": [CLOSE]})
    project.write(
        "evals/cases.yaml",
        """
        tools: {file: tools.json}
        defaults: {play_shell: A checkout of acme/app., must_keep: ["+retry"]}
        shell: {'^git status': clean}
        """,
    )
    cases = [
        {"id": f"t{n}", "system": f"You are in thread {n}.", "prompt": "What changed?"}
        for n in (1, 2)
    ]
    project.write("evals/cases.jsonl", "\n".join(map(json.dumps, cases)))
    project.commit()
    project.write("tools.json", {"tools": [CLOSE | {"description": "Closes a finished thread."}]})
    asked, numbers = [], itertools.count()

    def script(request):
        if "<command>" in request.text:
            asked.append(request.text)
            return f"EXIT: 0\n+retry {next(numbers)}\n-second line"
        if request.tool_results:
            return request.tool_results[0].text
        quiet = " 2>&1" * ("finished" in str(request.tools))
        return Say(calls=[Call("shell", {"command": f"git status && git  diff{quiet} | head -1"})])

    model_server.script = script
    return asked


def test_both_arms_and_later_runs_get_one_played_answer(project, model_server, threads):
    options = {"against": "HEAD", "store": project.root / "store", "jobs": 8}
    options |= {"judge": "anthropic:claude-haiku-4-5", "judge_base_url": model_server.url}

    run_with_tools(project, model_server, runs=2, **options)
    result = run_with_tools(project, model_server, runs=3, **options)

    replies = {(trial["case"], trial["outcome"]["reply"]) for trial in result.trials()}
    assert problems(project.root) == []
    assert len(result.trials()) == 12 and len(replies) == len(threads) == 2
    assert {reply for _, reply in replies} == {"clean\n+retry 0", "clean\n+retry 1"}
    assert all("<command>\ngit diff\n" in text and "acme/app" in text for text in threads)
    assert "unexpected-calls" not in [warning["code"] for warning in result.to_dict()["warnings"]]


def test_trials_that_another_model_played_the_shell_for_are_not_reused(
    project, model_server, threads
):
    options = {"case": "t1", "store": project.root / "store", "judge_base_url": model_server.url}

    run_with_tools(project, model_server, judge="anthropic:claude-haiku-4-5", **options)
    result = run_with_tools(project, model_server, judge="anthropic:claude-sonnet-4-5", **options)

    assert [trial["outcome"]["reply"] for trial in result.trials()] == ["clean\n+retry 1"]


def test_a_player_that_cannot_follow_the_form_is_an_error_and_no_failure(
    project, model_server, threads
):
    result = run_with_tools(project, model_server, case="t1", judge=lambda request: "Sure!")

    (trial,) = result.trials()
    assert "playing the shell" in trial["outcome"]["cause"]


SYSTEM_CASE = [{"id": "a", "system": "THREAD 7", "prompt": "Go.", "must_keep": ["THREAD 7"]}]


def both_scores(result):
    return [result["cases"][0][arm]["score"] for arm in ("baseline", "candidate")]


@pytest.mark.parametrize("agent", ["cmd", "python", "anthropic", "openai"])
def test_a_cases_system_text_reaches_both_arms(project, model_server, agent):
    project.write(".env", "ANTHROPIC_API_KEY=dummy-key\nOPENAI_API_KEY=dummy-key\n")
    model_server.script = lambda request: request.system
    options = {
        "cmd": {"cmd": "cat"},
        "python": {"agent": lambda request: request.instructions},
        "anthropic": {"agent": agent, "model": "m", "base_url": model_server.url},
        "openai": {"agent": agent, "model": "m", "base_url": f"{model_server.url}/v1"},
    }[agent]

    result = liftcheck.run(project.skill(SYSTEM_CASE), runs=1, store=":memory:", **options)

    assert both_scores(result.to_dict()) == [1, 1]


@pytest.mark.loopback_only
@pytest.mark.parametrize("agent", AGENTS)
def test_a_cases_system_text_reaches_each_coding_agent(project, model_server, agent_env, agent):
    project.skill(SYSTEM_CASE)
    model_server.script = lambda request: "THREAD 7" if "THREAD 7" in request.text else "Where?"
    options = ("--agent", agent, "--model", MODELS[agent], "--runs", 1, "--against", "none")

    result = project.liftcheck("run", *options, "--json", env=agent_env(agent)).json

    assert result["cases"][0]["candidate"]["score"] == 1
