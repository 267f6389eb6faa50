import json

import pytest
from support.model_server import Call, Say
from support.simple import warning
from support.tools import CLOSE, SEARCH, answers, in_turn, run_with_tools, tool

import liftcheck

IMAGE = {"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}


def seen(results):
    return [(result.text, result.is_error) for result in results]


def test_a_mock_answers_by_argument_and_in_sequence(project, model_server):
    rules = [
        {"when": {"id": 1}, "error": "Busy."},
        {"when": {"id": 1}, "result": "Closed."},
        {"result": {"ok": True, "note": "Kapandı"}},
    ]
    calls = [("close_thread", {"id": number}) for number in (1, 2, 1, 1)]

    results, _ = answers(project, model_server, {"mocks": {"close_thread": rules}}, *calls)

    assert seen(results) == [
        ("Busy.", True),
        ('{"ok": true, "note": "Kapandı"}', False),
        ("Closed.", False),
        ("Closed.", False),
    ]


def test_a_sequence_starts_again_in_each_trial(project, model_server):
    suite = {"mocks": {"search": [{"result": "first"}, {"result": "second"}]}}
    answers(project, model_server, suite, ("search", {}))

    result = run_with_tools(project, model_server, runs=3)

    assert [t["outcome"]["tool_calls"][0]["result"] for t in result.trials()] == ["first"] * 3


def test_a_cases_own_mock_comes_before_the_suites(project, model_server):
    own = {"mcp__threads__search": [{"when": {"query": {"regex": "^spam"}}, "result": "own"}]}
    calls = [("search", {"query": "spam?"}), ("search", {"query": "other"})]

    results, _ = answers(project, model_server, {"mocks": {"search": "suite"}}, *calls, mocks=own)

    assert [result.text for result in results] == ["own", "suite"]


def test_wrong_arguments_get_a_servers_error_and_use_up_no_reply(project, model_server):
    suite = {"mocks": {"close_thread": [{"result": "first"}, {"result": "second"}]}}
    calls = [("close_thread", arguments) for arguments in ({}, {"id": "7"}, {"id": 7})]

    results, _ = answers(project, model_server, suite, *calls)

    assert seen(results) == [
        ("Input validation error: 'id' is a required property", True),
        ("Input validation error: id: '7' is not of type 'integer'", True),
        ("first", False),
    ]


def test_a_call_that_nothing_foresaw_fails_plausibly_and_is_marked(project, model_server):
    suite = {"mocks": {"close_thread": [{"when": {"id": 1}, "result": "Closed."}]}}
    calls = [("close_thread", {"id": 2}), ("search", {}), ("invented", {})]

    results, trial = answers(project, model_server, suite, *calls)

    assert all(result.is_error and "mock" not in result.text.lower() for result in results)
    assert [call["unexpected"] for call in trial["outcome"]["tool_calls"]] == [True] * 3
    assert trial["passed"]


def test_content_blocks_and_structured_content_reach_the_model(project, model_server):
    reply = {
        "content": [{"type": "text", "text": "A chart."}, IMAGE],
        "structuredContent": {"n": 3},
    }

    (result,), _ = answers(project, model_server, {"mocks": {"search": reply}}, ("search", {}))

    assert [block["type"] for block in result.content] == ["text", "image", "text"]
    assert result.content[1]["source"]["data"] == IMAGE["data"]
    assert json.loads(result.content[2]["text"]) == {"n": 3}


def test_data_with_a_field_called_content_stays_data(project, model_server):
    data = {"content": [{"type": "paragraph"}]}

    (result,), _ = answers(project, model_server, {"mocks": {"search": data}}, ("search", {}))

    assert json.loads(result.text) == data


def one_case(project, tools, mocks):
    cases = [{"id": "one", "prompt": "Go.", "max_calls": 5}]
    project.write("tools.json", tools)
    project.write("evals/cases.json", {"tools": "tools.json", "mocks": mocks, "cases": cases})


def test_parallel_calls_are_recorded_in_the_order_made(project, model_server):
    one_case(project, [CLOSE, SEARCH], {"search": "Found.", "close_thread": "Closed."})
    both = Say(calls=[Call("search"), Call("close_thread", {"id": 1})])
    model_server.script = lambda request: "Done." if request.tool_results else both

    (trial,) = run_with_tools(project, model_server).trials()

    assert [call["result"] for call in trial["outcome"]["tool_calls"]] == ["Found.", "Closed."]


def test_a_schemas_pattern_is_read_as_javascript(project, model_server):
    one_case(project, [tool("greet", name={"pattern": r"^\p{L}+$"})], {"greet": "Hello."})
    both = Say(calls=[Call("greet", {"name": "Işık"}), Call("greet", {"name": "42"})])
    model_server.script = lambda request: "Done." if request.tool_results else both

    run_with_tools(project, model_server)

    assert [result.is_error for result in model_server.requests[-1].tool_results] == [False, True]


def test_our_own_fault_is_an_error_that_the_model_never_sees(project, model_server):
    elsewhere = tool("greet", name={"$ref": f"{model_server.url}/name.json"})
    one_case(project, [elsewhere], {"greet": "Hello."})
    model_server.script = lambda request: Say(calls=[Call("greet", {"name": "Ada"})])

    (trial,) = run_with_tools(project, model_server).trials()

    assert trial["score"] is None
    assert "greet" in trial["error"]
    assert len(model_server.requests) == 1


def test_a_mock_of_a_tool_that_does_not_exist_stops_the_run_at_its_line(project, model_server):
    project.write("tools.json", {"jsonrpc": "2.0", "id": 1, "result": {"tools": [CLOSE]}})
    project.write(
        "evals/cases.yaml",
        """
        tools: {file: tools.json}
        mocks:
          close_thraed: ok
        cases:
          - {id: one, prompt: Go., max_calls: 1}
          - {id: two, prompt: Go on., max_calls: 1}
        """,
    )

    with pytest.raises(liftcheck.SuiteError) as refusal:
        run_with_tools(project, model_server)

    (problem,) = refusal.value.problems
    assert (problem.line, problem.hint) == (3, 'did you mean "close_thread"?')
    assert problem in liftcheck.check(project.root).problems
    assert not model_server.requests


def test_a_tool_may_be_mocked_though_only_one_arm_has_it(project, model_server):
    one_case(project, [CLOSE], {"search": "Found.", "close_thread": "Closed."})
    project.commit()
    project.write("tools.json", [SEARCH])
    model_server.script = lambda request: "Done."

    run_with_tools(project, model_server, against="HEAD")

    assert sorted(r.tool_names for r in model_server.requests) == [["close_thread"], ["search"]]


def test_a_misspelt_tool_or_argument_that_would_never_match_is_pointed_out(project):
    case = {"id": "one", "prompt": "Go.", "must_not_call": ["close_threads", "Bash"]}
    mocks = {"close_thread": [{"when": {"thread": 1}, "result": "ok"}]}
    project.write("tools.json", [CLOSE])
    project.write("evals/cases.json", {"tools": "tools.json", "mocks": mocks, "cases": [case]})

    codes = [problem.code for problem in liftcheck.check(project.root).problems]

    assert (codes.count("unknown-tool"), codes.count("unknown-argument")) == (1, 1)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"tools": [\n{"name": }]}', "not JSON"),
        (b"\xff\xfe[]", "UTF-8"),
        (b"[" * 100_000, "nested"),
        (b'{"tools": [{"description": "x"}]}', "name"),
        (b'{"tools": []}', "no tools"),
        (b'[{"name": "a"}, {"name": "a"}]', '2 tools are named "a"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_list_of_tools_is_one_clear_problem(project, content, said):
    one_case(project, content, {})

    (problem,) = [p for p in liftcheck.check(project.root).problems if p.severity == "error"]

    assert problem.file.endswith("tools.json")
    assert said in problem.message


def test_a_shell_that_is_not_there_and_a_mock_that_is_meant_to_be_live_are_pointed_out(project):
    case = {"id": "one", "prompt": "Go.", "must_not_call": ["shell"]}
    suite = {"tools": "tools.json", "mocks": {"close_thread": {"live": True}}}
    project.write("tools.json", [CLOSE])
    project.write("evals/cases.json", {**suite, "cases": [case, case | {"id": "b", "shell": True}]})

    live, shell = sorted(liftcheck.check(project.root).problems, key=lambda problem: problem.code)

    assert "live: [close_thread]" in live.hint
    assert shell.message == 'case "one" checks calls to "shell", but simulates no shell'


def test_a_misspelt_tool_and_one_with_no_mock_are_named(project, model_server):
    project.write("tools.json", {"tools": [CLOSE, SEARCH]})
    case = {"id": "one", "prompt": "Go.", "calls": ["serch"]}
    project.write("evals/cases.json", {"tools": {"file": "tools.json"}, "cases": [case]})
    model_server.script = in_turn(("search", {}))

    hints = [problem.hint for problem in liftcheck.check(project.root).problems]
    result = run_with_tools(project, model_server).to_dict()

    assert 'did you mean "search"?' in hints
    assert "no mock fitted a call to search" in warning(result, "unexpected-calls")
