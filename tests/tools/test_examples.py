import re
import shutil
from pathlib import Path

import pytest
from support.agent_clis import INSTALLED
from support.model_server import Call, Say
from support.tools import PYTHON, in_turn, run_with_tools, server_source

import liftcheck

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXES = ["done-after-reading", "feedback-addressed", "typo-fixed"]
MODEL = ("--model", "claude-haiku-4-5")


def words(text):
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def pick_by_description(request):
    """Calls the tool whose description shares most words with the request; names play no part."""
    last = next(message for message in reversed(request.messages) if message.role != "system")
    if last.results:
        return last.results[0].text
    prompt = request.prompt.strip().splitlines()[-1]
    tools = [
        t for t in request.tools if {"thread", "number"} & t.schema.get("properties", {}).keys()
    ]
    chosen = max(tools, key=lambda tool: len(words(tool.description) & words(prompt)))
    number = int(re.search(r"\d+", prompt)[0])
    arguments = {name: prompt if name == "body" else number for name in chosen.schema["required"]}
    return Say(calls=[Call(chosen.name, arguments)])


@pytest.fixture
def mended(project, model_server):
    """The misleading server is committed, and its fix is in the working tree."""
    shutil.copytree(EXAMPLES / "thread-tools", project.root / "examples/thread-tools")
    project.commit()
    project.git("-C", "examples/thread-tools", "apply", "fix.patch")
    model_server.script = pick_by_description
    return project


def passes(result, arm):
    return sorted(case["id"] for case in result["cases"] if case[arm]["passed"])


@pytest.mark.parametrize("name", ["thread-tools", "thread-titles", "low-signal-tests"])
def test_an_example_passes_the_strict_check(name):
    result = liftcheck.check(EXAMPLES / name, strict=True)

    assert (result.suites, result.problems) == (1, ())


def test_the_mended_descriptions_are_better_than_heads_through_an_api(mended, model_server):
    mended.write(".env", "OPENAI_API_KEY=dummy-key-for-the-scripted-model\n")
    # Each live call would start the server, which takes a second. Claude Code's test makes them.
    suite = mended.root / "examples/thread-tools/evals/cases.yaml"
    mock = "mocks:\n  get_pull_request: Threads 7 and 8 are open.\n"
    suite.write_text(suite.read_text().replace("mocks:\n", mock))

    result = liftcheck.run(
        suite.parents[1], agent="openai", model="small", base_url=f"{model_server.url}/v1"
    )

    candidate, baseline = (passes(result.to_dict(), arm) for arm in ("candidate", "baseline"))
    assert (result.exit_code, result.verdict) == (0, "better")
    assert len(candidate) == 6
    assert sorted({*candidate} - {*baseline}) == FIXES


@pytest.mark.loopback_only
def test_the_mended_descriptions_fix_the_cases_in_claude_code(mended, agent_env):
    options = ("--agent", "claude", *MODEL, "--against", "HEAD", "--runs", "1", "--json")

    done = mended.liftcheck("run", "examples/thread-tools", *options, env=agent_env("claude"))

    assert (done.code, done.json["status"]) == (0, "complete")
    assert len(passes(done.json, "candidate")) == 6
    assert sorted({*passes(done.json, "candidate")} - {*passes(done.json, "baseline")}) == FIXES


@pytest.mark.loopback_only
def test_claude_code_is_never_told_of_a_server_that_crashed(project, model_server, agent_env):
    project.write("server.py", server_source(on_call="sys.exit('out of memory')"))
    tools = {"command": f"{PYTHON} server.py", "live": ["search"]}
    cases = [{"id": "one", "prompt": "Go.", "max_calls": 5}]
    project.write("evals/cases.json", {"tools": tools, "cases": cases})
    model_server.script = in_turn(("mcp__threads__search", {}))

    done = project.liftcheck(
        "run", "--agent", "claude", *MODEL, "--runs", "1", env=agent_env("claude")
    )

    assert done.code == 3
    assert "out of memory" in done.text
    assert not any(request.tool_results for request in model_server.requests)


def test_the_titles_prompt_comes_from_source_and_is_left_to_people(project):
    shutil.copytree(EXAMPLES / "thread-titles", project.root, dirs_exist_ok=True)
    project.commit()
    source = project.root / "src/inbox/prompts.py"
    source.write_text(source.read_text().replace("= 40", "= 25"))

    def agent(request):
        return re.search(r"at most \d+", request.instructions)[0]

    result = liftcheck.run(project.root, agent=agent, against="HEAD", store=":memory:")

    assert result.verdict is None
    assert {(trial["arm"], trial["outcome"]["reply"]) for trial in result.trials()} == {
        ("baseline", "at most 40"),
        ("candidate", "at most 25"),
    }


def test_the_checker_is_reported_with_precision_and_recall():
    def agent(request):
        return "low-signal" if "Mock(" in request.prompt else "useful"

    result = liftcheck.run(
        EXAMPLES / "low-signal-tests", agent=agent, against="none", runs=1, store=":memory:"
    )

    # One of the three tests with a mock is among the ten low-signal ones.
    assert re.search(r"(?is)precision.{0,40}33%.*recall.{0,40}10%", result.report("md"))


def test_a_published_server_is_listed_mocked_and_evaluated(project, model_server):
    program = INSTALLED / "mcp-server-memory"
    if not program.exists():
        pytest.skip("the memory server is not installed: `make test` does so where there is Node")
    memory = project.root.parent / "memory.jsonl"
    ada = {"name": "Ada", "entityType": "person", "observations": ["likes tea"]}
    project.write(
        "evals/cases.yaml",
        f"""
        tools:
          command: {program}
          env: {{MEMORY_FILE_PATH: {memory}}}
          live: [read_graph]
        mocks:
          create_entities: {{created: 1}}
        cases:
          - id: remembers
            prompt: Remember that Ada likes tea.
            calls: [{{tool: create_entities, with: {{entities: {{contains: {{name: Ada}}}}}}}}]
            must_not_call: [delete_entities]
        """,
    )
    model_server.script = in_turn(
        ("create_entities", {"entities": [{"name": "Ada"}]}),
        ("create_entities", {"entities": [ada]}),
        ("read_graph", {}),
    )

    (trial,) = run_with_tools(project, model_server).trials()

    refused, mocked, real = model_server.requests[-1].tool_results
    assert {"search_nodes", "delete_entities"} < set(model_server.requests[0].tool_names)
    assert refused.is_error
    assert "required property" in refused.text
    assert mocked.text == '{"created": 1}'
    assert '"entities": []' in real.text
    assert not memory.exists()
    assert trial["passed"]


@pytest.mark.loopback_only
def test_an_output_schema_reaches_claude_code_and_the_mocks_fit_it(
    project, model_server, agent_env
):
    def tool(name, **fields):
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        return {"name": name, "inputSchema": {"type": "object"}, "outputSchema": schema}

    number, text = {"type": "integer"}, {"type": "string"}
    tools = [tool("close", result=text), tool("count", n=number), tool("guess", n=number)]
    project.write("tools.json", {"name": "threads", "tools": tools})
    mocks = {"close": "Closed.", "count": {"n": 3}, "guess": "About three."}
    cases = [{"id": "one", "prompt": "Go.", "max_calls": 5}]
    project.write(
        "evals/cases.json", {"tools": {"file": "tools.json"}, "mocks": mocks, "cases": cases}
    )
    model_server.script = in_turn(*((f"mcp__threads__{name}", {}) for name in mocks))

    project.liftcheck("run", "--agent", "claude", *MODEL, "--runs", "1", env=agent_env("claude"))

    # Claude Code shows structured content in place of text, and refuses a result that lacks it.
    shown = [result.text.partition("\n")[0] for result in model_server.requests[-1].tool_results]
    assert shown == ['{"result":"Closed."}', '{"n":3}', "About three."]
