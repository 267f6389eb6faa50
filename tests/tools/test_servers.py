import json
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from support.clock import Clock
from support.tools import CLOSE, PYTHON, SEARCH, in_turn, run_with_tools, server_source

import liftcheck

CASES = [{"id": "one", "prompt": "Go.", "max_calls": 5}]
# Starts a process that leaves the server's group, and notes both ids.
SPAWN = (
    "child = subprocess.Popen(['sleep', '60'], start_new_session=True, stdout=subprocess.DEVNULL)\n"
    "open('../pids', 'w').write(f'{os.getpid()} {child.pid}')\n"
)
STUCK = "open('../stuck', 'w'); time.sleep(60)"
# The answer to its ping shows that the line before has been read.
PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
LOADING = f"input(); print('Loading'); print({PING!r}, flush=True); input(); {STUCK}"


def serve(project, live=(), mocks=None, **server):
    project.write("server.py", server_source(**server))
    tools = {"command": f"{PYTHON} -S server.py", "live": list(live)}
    project.write("evals/cases.json", {"tools": tools, "mocks": mocks or {}, "cases": CASES})


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def survivors(project):
    pids = list(map(int, (project.root.parent / "pids").read_text().split()))
    for _ in range(1000):
        if not any(map(is_running, pids)):
            break
        time.sleep(0.01)
    return list(filter(is_running, pids))


@pytest.fixture
def impatient(project, monkeypatch):
    """Time races once the server has said that it is stuck."""
    with Clock(monkeypatch).racing_once((project.root.parent / "stuck").exists):
        yield


def results(result):
    return {t["arm"]: [c["result"] for c in t["outcome"]["tool_calls"]] for t in result.trials()}


def test_the_model_gets_every_page_of_tools_and_the_instructions(project, model_server):
    serve(project, on_start=SPAWN + """print('\\nListening on stdio\\n{"level": "info"}')""")
    model_server.script = in_turn()

    run_with_tools(project, model_server)

    (request,) = model_server.requests
    assert [(tool.name, tool.description, tool.schema) for tool in request.tools] == [
        tuple(listed.values()) for listed in (CLOSE, SEARCH)
    ]
    assert "Search before you close." in request.system
    assert not survivors(project)


def test_only_a_live_tool_runs_and_a_mock_that_fits_comes_first(project, model_server):
    log = "open('../ran', 'a').write(name); return text('real')"
    mocks = {"search": [{"when": {"query": "mocked"}, "result": "mock"}]}
    serve(project, live=["search"], mocks=mocks, on_call=log, on_start=SPAWN)
    calls = [("search", {"query": "mocked"}), ("search", {}), ("close_thread", {"id": 1})]
    model_server.script = in_turn(*calls)

    result = run_with_tools(project, model_server)

    assert results(result)["candidate"][:2] == ["mock", "real"]
    assert (project.root.parent / "ran").read_text() == "search"
    assert not survivors(project)


def test_live_may_stand_beside_tools(project, model_server):
    project.write("server.py", server_source())
    suite = {"live": ["search"], "cases": CASES}
    project.write("evals/cases.json", suite)
    (problem,) = [p for p in liftcheck.check(project.root).problems if p.severity == "error"]
    project.write("evals/cases.json", {"tools": f"{PYTHON} -S server.py", **suite})
    model_server.script = in_turn(("search", {}))

    assert results(run_with_tools(project, model_server)) == {"candidate": ["real"]}
    assert problem.code == "missing-key"


def test_a_live_results_wording_is_compared_with_heads_by_default(project, model_server):
    serve(project, live=["search"], on_call="return text('old words')")
    project.commit()
    model_server.script = in_turn(("search", {}))
    store = project.root / ".liftcheck"

    unedited = run_with_tools(project, model_server, against=None, store=store)
    serve(project, live=["search"], on_call="return text('new words')")
    edited = run_with_tools(project, model_server, against=None, store=store)

    assert results(unedited) == {"candidate": ["old words"]}
    assert results(edited) == {"baseline": ["old words"], "candidate": ["new words"]}
    assert edited.to_dict()["calls"]["reused"] == 1


def test_each_trial_has_a_server_of_its_own(project, model_server):
    count = "TOOLS.append(name); return text(str(len(TOOLS) - 2))"
    serve(project, live=["search"], on_call=count)
    model_server.script = in_turn(("search", {}), ("search", {}))

    trials = run_with_tools(project, model_server, runs=3).trials()

    assert [[c["result"] for c in t["outcome"]["tool_calls"]] for t in trials] == [["1", "2"]] * 3


def test_a_live_tools_blocks_and_errors_reach_the_model_as_sent(project, model_server):
    image = {"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}
    replies = [
        {"content": [{"type": "text", "text": "Chart"}, image], "structuredContent": {"n": 3}},
        {"content": [{"type": "text", "text": "Locked."}], "isError": True},
        {"code": -32602, "message": "No such filter"},
    ]
    serve(
        project, live=["search"], on_start=f"REPLIES = {replies}", on_call="return REPLIES.pop(0)"
    )
    model_server.script = in_turn(*[("search", {})] * 3)

    run_with_tools(project, model_server)

    blocks, failure, refusal = model_server.requests[-1].tool_results
    assert [block["type"] for block in blocks.content] == ["text", "image", "text"]
    assert json.loads(blocks.content[2]["text"]) == {"n": 3}
    assert (failure.text, failure.is_error) == ("Locked.", True)
    assert (refusal.text, refusal.is_error) == ("MCP error -32602: No such filter", True)


@pytest.mark.parametrize(
    ("on_call", "said"),
    [
        ("sys.exit('out of memory')", "out of memory"),
        (STUCK, "time"),
    ],
)
def test_a_server_that_fails_in_a_trial_gives_an_error_and_no_score(
    project, model_server, impatient, on_call, said
):
    serve(project, live=["search"], on_call=on_call, on_start=SPAWN)
    model_server.script = in_turn(("search", {}))

    (trial,) = run_with_tools(project, model_server, timeout=30).trials()

    assert trial["score"] is None
    assert said in trial["error"]
    assert len(model_server.requests) == 1
    assert not survivors(project)


@pytest.mark.parametrize(
    ("on_start", "said"),
    [
        ("sys.exit(4)", "exited with status 4"),
        (LOADING, "did not answer within 30 s; it wrote 'Loading"),
        ("TOOLS[1].pop('name')", "invalid reply"),
    ],
)
def test_a_server_that_fails_to_start_gives_its_last_words_and_leaves_no_process(
    project, model_server, impatient, capfd, on_start, said
):
    log = "print('x' * 50_000, 'LAST WORDS', file=sys.stderr, flush=True)\n"
    serve(project, on_start=SPAWN + log + on_start)

    with pytest.raises(liftcheck.SuiteError) as refusal:
        run_with_tools(project, model_server, timeout=30)

    message = str(refusal.value)
    assert said in message
    assert message.count("LAST WORDS") == 1
    assert "LAST WORDS" not in capfd.readouterr().err
    assert "evals/cases.json:" in message
    assert len(message) < 3000
    assert not survivors(project)
    assert not model_server.requests


def test_a_server_that_lists_a_tool_twice_is_refused_and_leaves_no_process(project, model_server):
    serve(project, on_start=SPAWN + "TOOLS = TOOLS * 2")

    with pytest.raises(liftcheck.SuiteError, match='2 tools are named "close_thread"'):
        run_with_tools(project, model_server)

    assert not survivors(project)
    assert not model_server.requests


def test_a_broken_server_is_bad_usage_on_the_command_line(project):
    serve(project, on_start="sys.exit('hello')")

    done = project.liftcheck("run", "--agent", "anthropic", "--model", "claude-haiku-4-5")

    assert done.code == 2
    assert done.err.count("hello") == 1
    assert "evals/cases.json:" in done.text


def test_a_live_tool_that_does_not_exist_is_refused(project, model_server):
    serve(project, live=["serach"])

    with pytest.raises(liftcheck.SuiteError, match='did you mean "search"'):
        run_with_tools(project, model_server)


def test_the_report_shows_how_the_descriptions_differ(project, model_server):
    serve(project)
    project.commit()
    serve(project, tools=[CLOSE, {**SEARCH, "description": "Rummages."}])
    model_server.script = in_turn()

    page = run_with_tools(project, model_server, against="HEAD").report("html")

    assert "Rummages" in page
    assert "Finds" in page


HTTP_SERVER = """
import socket, sys, uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("threads", log_level="CRITICAL")

@server.tool()
def search(query: str) -> str:
    "Finds threads."
    return f"Found {query}."

app = server.streamable_http_app()

async def guarded(scope, receive, send):
    allowed = scope["type"] != "http" or (b"x-token", b"sesame-4711") in scope["headers"]
    await (app if allowed else Response(status_code=401))(scope, receive, send)

config = uvicorn.Config(guarded, log_level="critical")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


def test_a_server_over_http_is_listed_and_called_and_its_key_is_not_kept(project, model_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        argv = [sys.executable, "-c", HTTP_SERVER, str(listener.fileno())]
        server = subprocess.Popen(argv, pass_fds=[listener.fileno()])
    model_server.script = in_turn(("search", {"query": "spam"}))

    def run(token, **options):
        tools = {"url": url, "live": ["search"], "headers": {"X-Token": token}}
        project.write("evals/cases.json", {"tools": tools, "cases": CASES})
        return run_with_tools(project, model_server, **options)

    try:
        result = run("sesame-4711", out=project.root / "out")
        with pytest.raises(liftcheck.SuiteError, match="401"):
            run("wrong")
        with pytest.raises(liftcheck.SuiteError, match="THREADS_TOKEN, which is not set"):
            run("${THREADS_TOKEN}")
    finally:
        server.kill()
        server.wait()

    assert results(result) == {"candidate": ["Found spam."]}
    assert not any(b"sesame" in file.read_bytes() for file in (project.root / "out").iterdir())
    with pytest.raises(liftcheck.SuiteError, match="start the server first"):
        run("sesame-4711")
