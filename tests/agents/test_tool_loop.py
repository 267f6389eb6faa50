import json

import pytest
from support.model_server import COUNTED, Call, Fail, Say

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = [
    {"name": name, "description": f"Does {name}.", "inputSchema": SCHEMA}
    for name in ("get_thread", "threads.close")
]
MOCKS = {"get_thread": "An open thread", "threads.close": "Closed"}


APIS = {
    "anthropic": {"agent": "anthropic"},
    "openai": {"agent": "openai"},
    "responses": {"agent": "openai", "openai_api": "responses"},
}


@pytest.fixture(params=APIS)
def converse(request, project, trial, model_server):
    """Runs a case against a model that gives these answers in turn, and then the last again."""

    def run(case, *answers, tools=TOOLS, **options):
        def script(_):
            answer = answers[min(len(model_server.requests), len(answers)) - 1]
            return answer() if callable(answer) else answer

        model_server.script = script
        project.write("skills/tidy/tools.json", {"tools": tools})
        suite = {"tools": {"file": "tools.json"}, "mocks": MOCKS}
        options = {**APIS[request.param], "base_url": model_server.url, **options}
        return trial(case, suite=suite, **options)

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


def look(**more):
    return Say(calls=[Call("get_thread", {"id": 1})], **more)


def test_a_rate_limit_in_the_loop_repeats_only_that_request_and_is_not_the_agents_time(
    converse, model_server, clock
):
    limited = Fail(429, headers={"retry-after": "200"})

    outcome = converse({}, look(), look(), limited, "Done.", timeout=199)

    assert [len(request.tool_results) for request in model_server.requests] == [0, 1, 2, 2]
    assert (outcome["reply"], outcome["usage"]["input_tokens"]) == ("Done.", 30)
    assert outcome["seconds"] < 199


def test_a_trial_that_times_out_still_counts_what_it_spent(converse, clock):
    def after(seconds, answer):
        return lambda: clock.skip(seconds) or answer

    outcome = converse({}, after(200, look()), after(100, Fail(hang=True)), timeout=300)

    assert (outcome["kind"], outcome["usage"]["input_tokens"]) == ("timeout", 10)


def test_reasoning_goes_back_to_the_model_and_is_not_part_of_the_reply(converse, model_server):
    history = [{"user": "Look."}, {"tool": "get_thread", "with": {"id": 7}, "result": "Seven"}]
    answers = [look(reasoning="First this."), look(reasoning=""), Say("Done.", reasoning="So.")]

    outcome = converse({"history": history}, *answers, model="deepseek-v4")

    assert (model_server.refusals, outcome.get("reply")) == ([], "Done.")


def test_a_schema_with_branches_at_the_top_is_offered_whole_in_a_form_that_is_accepted(
    converse, model_server
):
    by_name = {"properties": {"names": {"type": "array"}}, "required": ["kind", "names"]}
    schema = {
        "properties": {"kind": {"type": "string"}},
        "oneOf": [{**SCHEMA, "required": ["kind", "id"]}, {"$ref": "#/$defs/by_name"}],
        "$defs": {"by_name": by_name},
    }
    tools = [{**TOOLS[0], "inputSchema": schema}, TOOLS[1]]

    outcome = converse({}, Say(calls=[Call("get_thread", {"kind": "a"})]), "Done.", tools=tools)

    assert model_server.refusals == []
    offered = model_server.requests[0].tools[0].schema
    assert (set(offered["properties"]), offered["required"]) == ({"kind", "id", "names"}, ["kind"])
    assert "oneOf" in offered["description"]
    assert outcome["tool_calls"][0]["failed"]


@pytest.mark.parametrize("converse", ["responses"], indirect=True)
def test_the_newest_models_take_tools_in_responses_and_nothing_is_stored(converse, model_server):
    outcome = converse({}, look(reasoning="Hmm."), "Done.", model="gpt-5.6")

    assert (outcome["reply"], model_server.refusals) == ("Done.", [])
    first = model_server.requests[0].body
    assert (first["store"], first["tools"][0]["strict"]) == (False, False)
    assert first["include"] == ["reasoning.encrypted_content"]


@pytest.mark.parametrize("converse", ["openai"], indirect=True)
def test_a_proxy_that_asks_for_responses_gets_them_unless_chat_was_chosen(converse, model_server):
    assert converse({}, look(), "Done.", model="gpt-5.6")["reply"] == "Done."
    assert len(model_server.refusals) == 1

    refused = converse({}, "Done.", model="gpt-5.6", openai_api="chat")

    assert (refused["kind"], "--openai-api responses" in refused["cause"]) == ("setup", True)


@pytest.mark.parametrize("converse", ["anthropic"], indirect=True)
def test_each_request_of_a_loop_reads_the_one_before_from_the_cache(converse):
    many = Say(calls=[Call("get_thread", {"id": n}) for n in range(15)], usage=COUNTED)
    case = {"prompt": "Read this. " * 4000}

    usage = converse(case, many, Say("Done.", usage=COUNTED))["usage"]

    assert 11_000 < usage["cached_tokens"] < usage["input_tokens"] / 2
