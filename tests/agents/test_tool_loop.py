import json

import pytest
from support.model_server import Call, Fail, Say

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = [
    {"name": name, "description": f"Does {name}.", "inputSchema": SCHEMA}
    for name in ("get_thread", "threads.close")
]
MOCKS = {"get_thread": "An open thread", "threads.close": "Closed"}


@pytest.fixture(params=["anthropic", "openai"])
def converse(request, project, trial, model_server):
    """Runs a case against a model that gives these answers in turn, and then the last again."""

    def run(case, *answers):
        model_server.script = lambda _: answers[min(len(model_server.requests), len(answers)) - 1]
        project.write("skills/tidy/tools.json", {"tools": TOOLS})
        suite = {"tools": {"file": "tools.json"}, "mocks": MOCKS}
        return trial(case, suite=suite, agent=request.param, base_url=model_server.url)

    return run


def test_parallel_calls_are_all_answered_and_recorded_in_order(converse, model_server):
    calls = [Call("get_thread", {"id": 1}), Call("threads_close", {"id": 2})]

    outcome = converse({}, Say(calls=calls), "Done.")

    assert model_server.requests[0].tool_names == ["get_thread", "threads_close"]
    assert [r.text for r in model_server.requests[1].tool_results] == ["An open thread", "Closed"]
    assert [call["name"] for call in outcome["tool_calls"]] == ["get_thread", "threads.close"]
    assert outcome["reply"] == "Done."
    assert outcome["usage"]["input_tokens"] == 20


def test_a_case_starts_mid_conversation_and_goes_on_with_follow_ups(converse, model_server):
    history = [
        {"user": "Look at 7."},
        {"tool": "get_thread", "with": {"id": 7}, "result": "Seven"},
        {"assistant": "It is open."},
    ]

    outcome = converse({"history": history, "follow_ups": ["Sure?"]}, "First.", "Second.")

    last = model_server.requests[-1]
    said = [m.text for m in last.messages if m.text and m.role != "system"]
    assert said == ["Look at 7.", "It is open.", "Say hello.", "First.", "Sure?"]
    assert [(result.name, result.text) for result in last.tool_results] == [("get_thread", "Seven")]
    assert (outcome["earlier_replies"], outcome["reply"]) == (["First."], "Second.")
    assert outcome["tool_calls"] == []


def test_a_model_that_never_stops_calling_uses_up_its_turns(converse, model_server):
    outcome = converse({"max_turns": 3}, Say(calls=[Call("get_thread", {"id": 1})]))

    assert outcome["ending"] == "turn_limit"
    assert len(model_server.requests) == 3


def test_malformed_arguments_go_back_to_the_model_as_an_error(converse, model_server):
    outcome = converse({}, Say(calls=[Call("get_thread", '{"id": ')]), "Sorry.")

    assert "Invalid arguments" in model_server.requests[1].tool_results[0].text
    assert [call["failed"] for call in outcome["tool_calls"]] == [True]
    assert outcome["reply"] == "Sorry."


def test_text_image_and_structured_content_all_reach_the_model(converse, model_server):
    picture = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
    result = {
        "content": [{"type": "text", "text": "Chart"}, picture],
        "structuredContent": {"n": 41},
    }
    mocks = {"get_thread": result, "threads.close": [{"error": "Locked"}]}
    calls = [Call("get_thread", {"id": 1}), Call("threads_close", {"id": 1})]

    converse({"mocks": mocks}, Say(calls=calls), "Done.")

    request = model_server.requests[1]
    shown, refused = request.tool_results
    assert "Chart" in shown.text and '{"n": 41}' in shown.text
    assert "iVBORw0KGgo=" in json.dumps(request.body)
    assert refused.text == "Locked"
    assert refused.is_error == (request.protocol == "anthropic")


def test_a_trial_that_fails_half_way_still_counts_what_it_spent(converse):
    outcome = converse({}, Say(calls=[Call("get_thread", {"id": 1})]), Fail(400, "too long"))

    assert outcome["kind"] == "agent"
    assert outcome["usage"]["cost_usd"] > 0
