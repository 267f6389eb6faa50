"""History, follow-ups, mocks and the shell, as the model on the other end meets them."""

import json

import pytest
from support.checking import run_once
from support.model_server import Call, Say

TOOLS = {"tools": [{"name": "get", "description": "Gets.", "inputSchema": {"type": "object"}}]}


@pytest.fixture
def run(project, model_server):
    project.write(".env", "OPENAI_API_KEY=dummy")
    project.write("tools.json", TOOLS)

    def run(case, calls=()):
        waiting = list(calls)
        model_server.script = lambda request: Say("", [waiting.pop(0)]) if waiting else "Done."
        suite = f"tools: tools.json\ncases:\n- id: a\n  prompt: Go.\n  must_keep: Done\n  {case}"
        project.write("evals/cases.yaml", suite.encode())
        run_once(project.root, agent="openai", model="m", base_url=f"{model_server.url}/v1")
        return model_server.requests[-1].body["messages"]

    return run


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize(
    "history",
    [
        "[{user: Hi}, {calls: [{tool: get, with: {n: 7}, result: seven}]}, {assistant: Seen.}]",
        """[{role: user, text: Hi}, {tool: get, with: {n: 7}, result: seven},
        {role: Assistant, content: Seen.}]""",
        """[{role: user, content: Hi},
        {role: assistant, content: null, tool_calls: [
          {id: c1, type: function, function: {name: get, arguments: '{"n": 7}'}}]},
        {role: tool, tool_call_id: c1, content: seven}, {role: assistant, content: Seen.}]""",
        """[{role: user, content: [{type: text, text: Hi}]},
        {role: assistant, content: [{type: tool_use, id: c1, name: get, input: {n: 7}}]},
        {role: user, content: [{type: tool_result, tool_use_id: c1, content: seven}]},
        {role: assistant, content: Seen.}]""",
    ],
    ids=["ours", "short", "openai", "anthropic"],
)
def test_history_reads_the_same_in_each_shape(run, history):
    hello, call, result, seen, prompt = run(f"history: {history}")

    function = call["tool_calls"][0]["function"]
    assert (function["name"], function["arguments"].replace(" ", "")) == ("get", '{"n":7}')
    assert [m["content"] for m in (hello, result, seen, prompt)] == ["Hi", "seven", "Seen.", "Go."]


def test_follow_ups_come_after_each_reply(run):
    messages = run("follow_ups: [And then?, Thanks.]")

    assert [m["content"] for m in messages if m["role"] == "user"] == [
        "Go.",
        "And then?",
        "Thanks.",
    ]


@pytest.mark.parametrize(
    ("mock", "expected"),
    [
        ("1.10", ["1.10"] * 3),
        ("[{result: a}, {result: b}]", ["a", "b", "b"]),
        ("{sequence: [a, {error: b}, c]}", ["a", "b", "c"]),
        ("[{result: other}, {when: {n: 2}, result: two}]", ["other", "two", "other"]),
        ("[{when: {n: {regex: '[13]'}}, sequence: [a, b]}, {error: gone}]", ["a", "gone", "b"]),
        ("[{id: first}, {id: second}]", ["second"] * 3),
    ],
)
def test_a_mock_answers_by_argument_in_sequence_or_with_plain_data(run, mock, expected):
    given = results(run(f"mocks: {{get: {mock}}}", [Call("get", {"n": n}) for n in (1, 2, 3)]))

    assert all(wanted in result for wanted, result in zip(expected, given, strict=True)), given


@pytest.mark.parametrize(
    "shell",
    [
        "{git status: clean}",
        "[{pattern: '^git', stdout: clean}]",
    ],
)
def test_the_shell_answers_in_each_spelling(run, shell):
    (given,) = results(run(f"shell: {shell}", [Call("shell", {"command": "git status"})]))

    assert "clean" in given


def test_a_session_of_claude_code_is_history_for_any_agent(run, project):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    lines = (json.dumps({"type": turn["role"], "message": turn}) for turn in turns)
    project.write("evals/session.jsonl", "\n".join(lines))

    assert [m["content"] for m in run("history: evals/session.jsonl")] == ["Hi", "Hello.", "Go."]
