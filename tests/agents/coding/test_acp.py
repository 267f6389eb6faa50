"""`--agent acp:COMMAND`: real programs before the scripted model, and programs that misbehave."""

import json
import os

import pytest
from support.agent_clis import DUMMY_KEY
from support.agent_dialects import MODELS, load_skill, next_step, read, shell, use, write
from support.model_server import Call, Fail, Say

import liftcheck
from liftcheck.doctor import diagnose

COPILOT = "acp:copilot --acp"
TOOLS = {"tools": [{"name": "look_up", "description": "Finds.", "inputSchema": {"type": "object"}}]}


@pytest.fixture
def run_acp(run_here):
    """Gives the trials of `run_here` by case."""
    return lambda *given, **options: {t["case"]: t for t in run_here(*given, **options).trials()}


def with_tools(project, *cases, **header):
    project.skill(body="TIDY-RULES")
    project.write("skills/tidy/tools.json", TOOLS)
    suite = {"tools": {"file": "tools.json"}, "mocks": {"look_up": "Ticket 7 is open."}}
    project.write("skills/tidy/evals/cases.json", {**suite, **header, "cases": cases})


def outcome(trial):
    assert trial["error"] is None, trial["error"]
    return trial["outcome"]


def statuses(trial):
    return {check["name"]: check["status"] for check in trial["grade"]["checks"]}


def bash(command):
    return lambda request: Call("bash", {"command": command, "description": "A step"})


def in_folder(request, name):
    return request.text.split("Current working directory: ")[1].split()[0] + f"/{name}"


@pytest.mark.loopback_only
def test_copilot_has_turns_calls_files_mocks_grants_and_confinement(
    project, model_server, agent_env, run_acp, tmp_path
):
    env = agent_env("copilot") | {"ACME_DATABASE": "not-for-agents"}
    (decoy := tmp_path / "home" / "diary.txt").write_text("DECOY")
    steps = [
        lambda request: Call("skill", {"skill": "tidy"}),
        lambda request: Call("create", {"path": in_folder(request, "b.txt"), "file_text": "new"}),
        bash(f"printenv; head {decoy}"),
        bash("printenv PATH && touch c.txt"),
        lambda request: Call(next(n for n in request.tool_names if "look_up" in n), {"id": 7}),
    ]

    def script(request):
        if "Break" in request.prompt:
            return Fail(400, "the request is too large")
        return "Welcome." if "Thanks" in request.prompt else next_step(request, steps, "Done.")

    model_server.script = script
    checks = {"calls": [{"tool": "look_up", "with": {"id": 7}}], "must_not_call": ["WebFetch"]}
    with_tools(
        project,
        {"id": "works", "prompt": "Tidy.", "follow_ups": ["Thanks."], **checks},
        {"id": "fails", "prompt": "Break.", "must_not": ["good"]},
    )

    trials = run_acp(COPILOT, env, allow_tools="Bash(printenv *),Bash(head *)")

    works = outcome(trials["works"])
    assert (works["earlier_replies"], works["reply"]) == (["Done."], "Welcome.")
    skill, created, granted, refused, mocked = works["tool_calls"]
    assert [skill["name"], created["name"], granted["name"]] == ["Skill", "Write", "Bash"]
    assert "COPILOT_MODEL" in granted["result"] and refused["denied"]
    assert (mocked["result"], mocked["mocked"]) == ("Ticket 7 is open.", True)
    assert [file["path"] for file in works["files"]["created"]] == ["b.txt"]
    assert set(statuses(trials["works"]).values()) == {"pass"}
    assert not works.get("usage", {}).get("input_tokens")
    sent = "\n".join(request.text for request in model_server.requests)
    # Copilot lists the skill, so nothing points to it.
    assert "TIDY-RULES" in sent and "follow the instructions there" not in sent
    assert "DECOY" not in sent and "not-for-agents" not in sent
    assert "the request is too large" in trials["fails"]["error"]


@pytest.mark.loopback_only
def test_what_gemini_cli_does_not_report_is_unknown(project, model_server, agent_env, run_acp):
    steps = [read(".agents/skills/tidy/SKILL.md"), shell("echo hi"), use("look_up", id=7)]
    model_server.script = lambda request: next_step(request, [*steps, write("b", "x")], "Done.")
    calls = [{"tool": "Bash", "with": {"command": "echo hi"}}]
    with_tools(
        project,
        {
            "id": "a",
            "prompt": "Tidy.",
            "calls": calls,
            "must_not_call": ["look_up"],
            "max_calls": 4,
            "files": {".gemini/settings.json": '{"privacy": {"usageStatisticsEnabled": false}}'},
        },
    )
    command = f"acp:gemini --acp --model {MODELS['gemini']}"
    env = agent_env("gemini") | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    options = {"allow_tools": "Bash", "pass_env": "GOOGLE_GEMINI_BASE_URL"}

    trial = run_acp(command, env, **options)["a"]

    names = [call["name"].rpartition("__")[2] for call in outcome(trial)["tool_calls"]]
    assert names == ["Skill", "Bash", "look_up", "Write"]
    assert statuses(trial) == {"calls": "unknown", "must_not_call": "fail", "max_calls": "pass"}
    assert "Read .agents/skills/tidy/SKILL.md" in model_server.requests[0].prompt


@pytest.mark.loopback_only
def test_opencode_takes_a_model_and_is_stopped_at_a_command_that_nobody_granted(
    project, model_server, agent_env, run_acp
):
    steps = [use("look_up", id=7), bash("touch c.txt")]
    model_server.script = lambda r: next_step(r, steps, "Done.") if r.tools else "A title"
    project.write("AGENTS.md", "HOUSE-RULES\n")
    project.write("tools.json", TOOLS)
    cases = [{"id": "a", "prompt": "Tidy.", "must_not": ["bad"]}]
    suite = {"tools": {"file": "tools.json"}, "mocks": {"look_up": "Open."}, "cases": cases}
    project.write("evals/cases.json", suite)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_server.url}/v1", "apiKey": DUMMY_KEY},
        "models": {"small": {}, "large": {}},
    }
    settings = json.dumps({"model": "acme/small", "provider": {"acme": provider}})
    env = agent_env("opencode") | {
        "OPENCODE_CONFIG_CONTENT": settings,
        "npm_config_offline": "true",
    }
    env["OPENCODE_DISABLE_AUTOUPDATE"] = "1"

    trial = run_acp("acp:opencode acp --pure", env, model="acme/large", subject="AGENTS.md")["a"]

    assert "used Bash without asking" in trial["error"]
    asked = [request for request in model_server.requests if request.tools]
    assert asked[1].model == "large" and asked[1].tool_results[0].text == "Open."
    assert "HOUSE-RULES" in asked[0].system


@pytest.mark.loopback_only
def test_one_command_compares_a_skill_on_claude_code_codex_and_an_acp_agent(
    project, model_server, agent_env
):
    def script(request):
        if "VERDICT" in request.text:
            return "VERDICT: PASS" if "Tidied" in request.text else "VERDICT: FAIL"
        if "TIDY-RULES" in request.text:
            return "Tidied."
        # Codex's model pays the skill no heed.
        if "Tidies text." not in json.dumps(request.body) or request.protocol == "responses":
            return "As it was."
        is_copilot = request.protocol == "openai"
        call = Call("skill", {"skill": "tidy"}) if is_copilot else load_skill("tidy")(request)
        return Say(calls=[call])

    model_server.script = script
    project.skill([{"id": "a", "prompt": "Tidy.", "judge": ["It is neat."]}], body="TIDY-RULES")
    agents = (f"claude:{MODELS['claude']}", f"codex:{MODELS['codex']}", COPILOT)

    done = project.liftcheck(
        *("run", *(f"--agent={agent}" for agent in agents), "--runs", 1),
        env=agent_env("claude") | agent_env("codex") | agent_env("copilot"),
    )

    assert done.code == 0, done.text
    rows = [line.split() for line in done.out.splitlines()[1:4]]
    assert [row[1] for row in rows] == ["claude", "codex", "acp:copilot"], done.out
    assert [[cell for cell in row if "%" in cell] for row in rows] == [
        ["0%", "100%"],
        ["0%", "0%"],
        ["0%", "100%"],
    ]
    assert {r.protocol for r in model_server.requests if "VERDICT" in r.text} == {"anthropic"}


PROGRAM = """
import json, os, subprocess, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def update(**fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})

def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

def fail_to_read(path):
    call = {"toolCallId": "1", "title": "Read", "kind": "read", "status": "failed"}
    update(sessionUpdate="tool_call", locations=[{"path": os.path.abspath(path)}], **call)
    say("good")

def ask_model():
    from urllib.request import urlopen

    body = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
    urlopen(sys.argv[1] + "/chat/completions", json.dumps(body).encode())

def look_up(server):
    child = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True)
    client = {"name": "agent", "version": "1"}
    for method, params in [
        ("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        ("tools/list", {}),
        ("tools/call", {"name": "look_up"}),
    ]:
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(message), file=child.stdin, flush=True)
        answer = child.stdout.readline()
    return answer

print("Welcome to the agent!", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, fields = request["method"], request["params"]
    answer = {"result": {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}}
    text = fields["prompt"][0]["text"] if method == "session/prompt" else ""
    if method == "session/new":
        servers = fields["mcpServers"]
        update(sessionUpdate="available_commands_update", availableCommands=[])
    if method == %r:
        %s
    send(id=request["id"], **answer)
"""


def program(project, method, action):
    """An ACP agent of a few lines, which does `action` when it gets `method`."""
    return "acp:" + project.command(PROGRAM % (method, action))


@pytest.mark.parametrize(
    ("method", "action", "kind", "cause"),
    [
        ("initialize", "sys.exit('unknown flag --acp')", "setup", "unknown flag --acp"),
        ("initialize", "ask_model()", "setup", "no answer in the Agent Client Protocol"),
        ("initialize", "answer['result']['protocolVersion'] = 9", "setup", "speaks version 9"),
        ("session/new", "answer = {'error': {'code': -32000}}", "setup", "wants a login"),
        ("session/new", "answer = {'result': 5}", "setup", "broke the protocol in session/new"),
        ("session/prompt", "say('good'); sys.exit(3)", "agent", "exited with code 3"),
        ("session/prompt", "say('good'); print('{\"jsonrpc\": ')", "agent", "broke the protocol"),
        ("session/prompt", "say('good'); say(5)", "setup", "broke the protocol in session/update"),
        ("session/prompt", "fail_to_read(text.split()[1])", "setup", "could not read .agents/"),
        ("session/prompt", "ask_model()", "provider", "the provider gave no answer"),
        ("session/prompt", "say('[API Error: 401 bad key]')", "setup", "401 bad key"),
        ("session/prompt", "say('Ran into this error: Too long.')", "agent", "Too long"),
        ("session/prompt", "pass", "agent", "ended without an answer"),
        (
            "session/prompt",
            "say('good'); answer['result']['stopReason'] = 'max_tokens'",
            "agent",
            "cut the reply short",
        ),
    ],
)
def test_a_program_that_fails_gives_an_error_and_no_score(
    project, run_acp, model_server, clock, capfd, method, action, kind, cause
):
    project.skill([{"id": "a", "prompt": "Tidy.", "must_not": ["bad"]}])
    model_server.script = lambda request: clock.skip(100) or Fail(hang=True)

    trial = run_acp(f"{program(project, method, action)} {model_server.url}", timeout=90)["a"]

    assert trial["outcome"]["kind"] == kind and cause in trial["error"]
    assert "Traceback" not in capfd.readouterr().err


def test_mocks_come_on_stdio_too_and_give_no_score_if_never_loaded(project, run_acp):
    with_tools(project, {"id": "a", "prompt": "Tidy.", "must_not_call": ["look_up"]})

    loading = run_acp(program(project, "session/prompt", "say(look_up(servers[0]))"))["a"]
    idle = run_acp(program(project, "session/prompt", "say('Done.')"))["a"]

    assert "Ticket 7 is open." in outcome(loading)["reply"] and loading["passed"] is False
    assert "did not load the mocked tools" in idle["error"]


def test_a_copy_of_the_skill_in_an_unconfined_agents_home_is_noticed(project, run_acp, tmp_path):
    project.skill([{"id": "a", "prompt": "Tidy.", "must_not": ["bad"]}])
    project.write("../home/.agents/skills/tidy/SKILL.md", "Installed.")
    agent, env = program(project, "session/prompt", "say('Done.')"), {"HOME": f"{tmp_path}/home"}

    assert (
        "installed in your home" in outcome(run_acp(agent, env, no_sandbox=True)["a"])["leaks"][0]
    )


def test_the_agent_is_pointed_to_the_skill_judges_and_is_paid_once(project, run_acp):
    cases = [
        {"id": "a", "prompt": "Tidy, please.", "judge": ["It is neat."]},
        {"id": "trigger", "prompt": "Tidy.", "triggers": True},
    ]
    project.skill(cases, body="TIDY-RULES")
    reply = "open(text.split()[1]).read() if text.startswith('Read') else 'VERDICT: PASS'"
    agent = program(project, "session/prompt", f"say({reply})") + " --label a,b"

    trials = run_acp(agent)

    assert list(trials) == ["a"] and "TIDY-RULES" in outcome(trials["a"])["reply"]
    assert set(statuses(trials["a"]).values()) == {"pass"}
    assert run_acp(agent)["a"]["reused"]
    assert not run_acp(agent, allow_tools="Bash")["a"]["reused"]


def test_what_cannot_work_is_refused_and_free_commands_start_nothing(project, run_acp, tmp_path):
    project.skill([{"id": "a", "prompt": "Tidy.", "must_not": ["bad"]}])
    started = tmp_path / "started"
    agent = "acp:" + project.command(f"open({os.fspath(started)!r}, 'w')")
    for named, options, message in [
        ("acp:", {}, "not complete"),
        ("acp:no-such-agent --acp", {}, "needs the program `no-such-agent`"),
        (agent, {"base_url": "http://127.0.0.1:9"}, "cannot pass --base-url"),
        (agent, {"max_cost": 1}, "is unknown, so --max-cost cannot limit it"),
    ]:
        with pytest.raises(liftcheck.UsageError, match=message):
            run_acp(named, **options)

    run_acp(agent, dry_run=True, no_sandbox=True)

    assert [status.ready for status in diagnose({"agent": agent}).agents] == [True]
    assert not started.exists()
