"""Trigger sets in their dialects, on the real Claude Code where a skill has to fire."""

import re

import pytest
from support.model_server import Call, Say
from support.plugins import Plugin

import liftcheck

YES, NO = "Please FIRE tidy now.", "What time is it?"
DIALECTS = {
    "canonical": [{"query": YES, "should_trigger": True}, {"query": NO, "should_trigger": False}],
    "prompts": [
        {"prompt": YES, "should_trigger": True, "rationale": "Asks.", "split": "train"},
        {"prompt": NO, "should_trigger": False, "note": None},
    ],
    "wrapped": {
        "skill_name": "tidy",
        "eval_queries": [
            {"id": 1, "query": YES, "should_trigger": True},
            {"id": 2, "query": NO, "should_trigger": False},
        ],
    },
    "names": [
        {"query": YES, "should_trigger": "tidy", "should_not_trigger": ["title"]},
        {"query": NO, "should_trigger": None, "should_not_trigger": ["tidy"]},
    ],
    "lists": {"should_trigger": [YES], "should_not_trigger": [NO]},
    "neighbours": {
        "negative_patterns": ["time"],
        "should_trigger": [{"text": YES, "family": "direct"}],
        "should_not_trigger": [],
        "near_neighbor": [{"text": NO, "family": "clock"}],
    },
}


def fires_on_request(request):
    asked = re.search(r"FIRE (\w+)", request.text)
    if not asked or request.tool_results:
        return "Done."
    listed = re.search(rf"(?m)^- ((?:[\w-]+:)?{asked[1]}):", request.text)
    return Say(calls=[Call("Skill", {"skill": listed[1] if listed else asked[1]})])


@pytest.fixture
def run(project, model_server, agent_env):
    model_server.script = fires_on_request
    env = agent_env("claude")
    return lambda: (
        project.liftcheck("run", "--agent", "claude", "--runs", 1, "--json", env=env).json
    )


def passes(result):
    return {case["id"]: case["candidate"]["passed"] for case in result["cases"]}


@pytest.mark.loopback_only
def test_every_dialect_wants_the_same_of_the_skill(project, run):
    project.skill()
    for name, content in DIALECTS.items():
        project.write(f"skills/tidy/evals/{name}.json", content)

    results = run()["results"]

    assert [passes(result) for result in results] == [{"1": 1, "2": 1}] * len(DIALECTS)
    assert all(result["arms"]["baseline"] is None for result in results)


@pytest.mark.loopback_only
def test_labels_that_name_skills_tell_a_plugins_skills_apart(project, run):
    plugin = Plugin(project, skills=("tidy", "title"))
    labels = {"should_trigger": "title", "should_not_trigger": ["tidy"]}
    cases = [{"id": skill, "query": f"FIRE {skill}"} | labels for skill in ("title", "tidy")]
    plugin.write("evals/trigger-evals.json", cases)

    assert passes(run()) == {"title": 1, "tidy": 0}


@pytest.mark.loopback_only
def test_a_case_meant_for_another_skill_wants_ours_to_stay_quiet(project, run):
    project.skill()
    case = {"question": YES, "expected_behavior": ["contains 'Done'"]}
    cases = [case | {"id": skill, "expected_skill": skill} for skill in ("tidy", "title")]
    project.write("skills/tidy/evals/evals.json", cases)
    project.write("liftcheck.toml", 'against = "none"')

    assert passes(run()) == {"tidy": 1, "title": 0}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_triggers_json_in_any_dialect_joins_a_native_suite(project, dialect):
    project.skill([{"id": "1", "prompt": "Go.", "must_keep": ["Done"]}])
    project.write("skills/tidy/evals/triggers.json", DIALECTS[dialect])

    checked = liftcheck.check(project.root)

    assert (checked.suites, checked.cases, checked.exit_code) == (1, 3, 0)


@pytest.mark.parametrize(
    ("item", "code"),
    [
        ({"query": NO}, "no-check"),
        ({"query": NO, "should_triger": False}, "unknown-key"),
        ({"query": NO, "should_trigger": "no"}, "bad-value"),
        ({"query": NO, "should_trigger": "tidy", "should_not_trigger": ["tidy"]}, "never-passes"),
        ({"should_trigger": False}, "no-prompt"),
    ],
)
def test_a_faulty_query_is_one_error(project, item, code):
    project.skill()
    project.write("skills/tidy/queries.json", [DIALECTS["canonical"][0], item])

    checked = liftcheck.check(project.root)

    assert ([problem.code for problem in checked.problems], checked.cases) == ([code], 2)
