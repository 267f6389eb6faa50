import pytest
from support.tools import in_turn, run_with_tools

FIND = "mcp__tracker__find"


@pytest.fixture
def mock(project):
    project.write(".claude-plugin/plugin.json", {"name": "kit"})
    project.skill()
    project.write("evals/one/prompt.md", "Go.")
    project.write("evals/one/graders/done.md", "---\ntype: regex\n---\nDone")
    return lambda text: project.write("evals/mocks/tracker/find.md", text)


def test_a_template_is_filled_from_the_call_and_from_files(project, model_server, mock):
    mock("{{ input.ids.0 }} {{input.ids}} [{{input.absent}}] {{file:fixtures/{input.name}.txt}}")
    project.write("evals/mocks/tracker/fixtures/a.txt", "A {{input.name}}")
    model_server.script = in_turn((FIND, {"ids": [4, 5], "name": "a"}), (FIND, {"name": "../b"}))

    run_with_tools(project, model_server)

    filled, missing = model_server.requests[-1].tool_results
    assert filled.text == "4 [4,5] [] A {{input.name}}"
    assert missing.is_error


@pytest.mark.parametrize(
    ("arguments", "score"),
    [
        ({"title": "Bug: x", "count": 3, "level": "high"}, 1),
        ({"title": "Idea", "count": 3, "level": "high"}, 0),
        ({"title": "Bug: x", "count": True, "level": "high"}, 0),
        ({"title": "Bug: x", "count": 3, "level": "odd"}, 0),
        ({"title": "Bug: x", "count": 3}, 0),
    ],
)
def test_a_call_that_breaks_an_expectation_ends_the_trial_with_zero(
    project, model_server, mock, arguments, score
):
    mock("---\nexpect: {title: /^bug/i, count: number, level: [low, high]}\n---\nFound.")
    model_server.script = in_turn((FIND, arguments))

    (trial,) = run_with_tools(project, model_server).trials()

    assert trial["score"] == score
    assert len(model_server.requests) == 1 + score


def test_a_plugins_own_server_is_absent_without_the_plugin(project, model_server, mock):
    mock("Found.")
    project.write(".mcp.json", {"mcpServers": {"tracker": {"command": "false"}}})
    model_server.script = in_turn()

    run_with_tools(project, model_server, against="without")

    offered = sorted(request.tool_names for request in model_server.requests)
    assert offered == [[], ["mcp__plugin_kit_tracker__find"]]


def test_the_judge_plays_a_server_and_remembers_its_earlier_answers(project, model_server, mock):
    mock("---\ntype: agent\nabort_when: the query is rude\n---\nA tracker with two tickets.")
    replies, asked = ["Ticket 12.", "ERROR: closed", "ABORT: rude"], []
    model_server.script = in_turn(*[(FIND, {"query": query}) for query in "abc"])

    def judge(request):
        asked.append(request.prompt)
        return replies[len(asked) - 1]

    (trial,) = run_with_tools(project, model_server, judge=judge).trials()

    answers = [(r.text, r.is_error) for r in model_server.requests[-1].tool_results]
    assert answers == [("Ticket 12.", False), ("closed", True)]
    assert all(text in asked[1] for text in ("two tickets", "Ticket 12.", "the query is rude"))
    assert trial["score"] == 0


def test_a_stand_in_that_fails_is_an_error_and_not_the_tools_answer(project, model_server, mock):
    mock("---\ntype: agent\n---\nA tracker.")
    model_server.script = in_turn((FIND, {}))

    (trial,) = run_with_tools(project, model_server, judge_cmd="false").trials()

    assert trial["score"] is None
    assert len(model_server.requests) == 1
