"""Ways in which a subject wins without being of any use."""

import pytest
from support.checking import codes, only_problem
from support.model_server import Call, Say
from support.plugins import Plugin
from support.tools import run_with_tools

import liftcheck

STATEMENT = "It ends with a table of ZEBRA counts"


def suite(project, *prompts, assertions=(STATEMENT,)):
    cases = [{"prompt": prompt, "assertions": assertions} for prompt in prompts]
    project.write("skills/tidy-up/evals/evals.json", cases)
    return project.skill(name="tidy-up")


@pytest.mark.parametrize(
    "prompt",
    [
        "Use the tidy-up skill on this.",
        "With skill `tidy-up`, shorten it.",
        "/tidy-up this note",
        "Run $tidy-up here.",
        "Follow skills/tidy-up/SKILL.md.",
        "Use the Tidy Up skill.",
    ],
)
def test_prompts_that_ask_for_the_skill_are_one_warning(project, prompt):
    problem = only_problem(suite(project, prompt, f"{prompt} Now."))

    assert problem["code"] == "prompt-names-skill" and "1 more" in problem["message"]


def test_a_run_against_without_repeats_that_warning(project):
    skill = suite(project, "Use the tidy-up skill.", assertions=["contains 'a'"])

    def said(against):
        result = liftcheck.run(
            skill, agent=lambda request: "a", against=against, runs=1, store=":memory:"
        )
        return "prompt-names-skill" in str(result.to_dict()["warnings"])

    assert said("without") and not said("none")


def test_the_skills_name_as_an_ordinary_word_or_in_a_trigger_set_is_fine(project):
    skill = suite(project, "Tidy up this note.", "Fix src/tidy-up.py and /tidy-up/a.")
    query = {"query": "Use the tidy-up skill.", "should_trigger": True}
    project.write("skills/tidy-up/evals/triggers.json", [query])

    assert codes(skill) == []


@pytest.mark.parametrize(
    ("assertion", "found"),
    [
        ("It invokes the tidy-up skill", ["free-lift"]),
        ("It runs scripts/count.py first", ["free-lift"]),
        ({"type": "tool_call", "tool": "Bash", "pattern": r"count\.py"}, ["free-lift"]),
        ("It does not use the tidy-up skill", []),
        ("SKILL_LOADED: tidy-up", []),
    ],
)
def test_a_check_that_asks_for_a_part_of_the_skill_is_named(project, assertion, found):
    project.write("skills/tidy-up/scripts/count.py", "print(1)")

    assert codes(suite(project, "Go.", assertions=[assertion, STATEMENT])) == found


def test_calling_the_plugins_own_tool_is_shown_but_is_no_lift(project, model_server):
    plugin = Plugin(project)
    plugin.write(".mcp.json", {"mcpServers": {"db": {"command": "true"}}})
    plugin.write("evals/mocks/db/rows.md", "Two rows.")
    tool = "mcp__plugin_acme_db__rows"
    plugin.case("one", called=f"type: tool_used\ntool: {tool}", says="type: regex\npattern: done")
    model_server.script = lambda request: (
        Say(calls=[Call(tool, {})]) if request.tools and not request.tool_results else "done"
    )

    result = run_with_tools(project, model_server, against="without")

    assert result.to_dict()["lift"]["estimate"] == 0
    assert any(trial["outcome"].get("tool_calls") for trial in result.trials())


@pytest.mark.parametrize(
    "place", ["workspace/iteration-1/eval-0/with_skill", "runs/first/with_skill", "iteration-2/a"]
)
def test_graded_runs_inside_the_skill_never_reach_the_agent(project, place):
    skill = suite(project, "Go.", assertions=["does not contain 'ZEBRA'", "contains 'kept'"])
    graded = {"expectations": [{"text": STATEMENT, "passed": True, "evidence": "Yes."}]}
    project.write(f"skills/tidy-up/{place}/grading.json", graded)
    project.write(f"skills/tidy-up/{place}/outputs/answer.md", "A ZEBRA table.")
    project.write("skills/tidy-up/references/iteration-1/plan.md", "kept")

    result = liftcheck.run(
        skill, cmd="grep -r . skill", point_to_skill=True, against="none", runs=1, store=":memory:"
    )

    assert result.to_dict()["cases"][0]["candidate"]["score"] == 1


def test_any_other_file_that_holds_the_assertions_is_named(project):
    project.write("skills/tidy-up/notes/scores.csv", f"{STATEMENT},pass")

    problem = only_problem(suite(project, "Go."))

    assert problem["code"] == "answer-key-in-subject" and "scores.csv" in problem["message"]


def test_a_win_by_saying_nothing_is_said_first(project):
    cases = [{"id": f"c{n}", "prompt": f"Label {n}.", "must_not": ["wontfix"]} for n in range(3)]

    def agent(request):
        return " " if request.instructions else "wontfix"

    result = liftcheck.run(project.skill(cases), agent=agent, runs=2, store=":memory:").to_dict()

    assert result["warnings"][0]["code"] == "empty-replies"
    assert "6 candidate trials" in result["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("check", "old_reply", "verdict"),
    [
        ({"must_not": ["wontfix"]}, "wontfix", None),
        ({"must_not": ["wontfix"]}, "bug", None),
        ({"equals": ""}, "wontfix", "better"),
    ],
    ids=["better", "same", "wanted"],
)
def test_saying_nothing_earns_no_verdict_unless_a_case_asks_for_it(
    project, check, old_reply, verdict
):
    cases = [{"id": f"c{n}", "prompt": f"Label {n}.", **check} for n in range(8)]

    async def agent(request):
        return "" if request.instructions else old_reply

    result = liftcheck.run(project.skill(cases), agent=agent, runs=3, margin=0.3, store=":memory:")

    assert (result.verdict, result.exit_code) == (verdict, 0 if verdict else 3)
    assert ("saying nothing" in result.to_dict()["headline"]) == (verdict is None)


def test_saying_nothing_proves_no_fix(project):
    project.skill([{"id": "label", "prompt": "Label it.", "must_not": ["wontfix"]}])
    project.commit()

    async def agent(request):
        return "" if "Hush" in request.instructions else "wontfix"

    proof = liftcheck.prove(
        project.skill(body="Hush."), agent=agent, case="label", store=":memory:"
    )

    assert (proof.exit_code, "saying nothing" in proof.to_dict()["headline"]) == (3, True)
