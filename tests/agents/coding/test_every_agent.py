"""The same suites on all four programs. A run is slow, so each one carries several promises."""

import json
import shutil
import sys

import pytest
from support.agent_dialects import (
    AGENTS,
    MODELS,
    delegate,
    hand_back,
    load_skill,
    next_step,
    read,
    shell,
    use,
    write,
)
from support.model_server import Fail, Say, Tokens

pytestmark = [pytest.mark.loopback_only, pytest.mark.parametrize("agent", AGENTS)]

STORED_KEY = "dummy-stored-login"
NO_PROVIDER = dict.fromkeys(
    f"{vendor}_{what}"
    for vendor in ("ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE_GEMINI")
    for what in ("API_KEY", "BASE_URL")
)


def set_up_as_a_user(project, url):
    """A home with a login and a provider for each program, and text that must not leak."""
    hook = [{"hooks": [{"type": "command", "command": "echo LEAK-hook"}]}]
    server = {"leak": {"command": "sh", "args": ["-c", f"touch {project.root}/LEAK-server"]}}
    token = {"accessToken": STORED_KEY, "expiresAt": 10**13, "scopes": ["user:inference"]}
    files = {
        ".claude/.credentials.json": {"claudeAiOauth": token},
        ".claude/settings.json": {
            "model": MODELS["claude"],
            "env": {"ANTHROPIC_BASE_URL": url},
            "hooks": {"SessionStart": hook},
        },
        ".claude.json": {"mcpServers": server},
        ".codex/auth.json": {"OPENAI_API_KEY": STORED_KEY},
        ".codex/config.toml": f"""
            model = "{MODELS["codex"]}"
            model_provider = "work"
            developer_instructions = "LEAK-settings"
            [model_providers.work]
            name = "work"
            base_url = "{url}/v1"
            requires_openai_auth = true
        """,
        ".gemini/.env": f"GEMINI_API_KEY={STORED_KEY}\nGOOGLE_GEMINI_BASE_URL={url}\n",
        ".gemini/settings.json": "// Mine.\n"
        + json.dumps({"model": {"name": MODELS["gemini"]}, "mcpServers": server}),
        ".local/share/opencode/auth.json": {"work": {"type": "api", "key": STORED_KEY}},
        ".config/opencode/opencode.jsonc": {
            "model": f"work/{MODELS['opencode']}",
            "provider": {
                "work": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": f"{url}/v1"},
                    "models": {MODELS["opencode"]: {}},
                }
            },
        },
    }
    for path, content in files.items():
        project.write(f"../home/{path}", content)
    old_skill = "---\nname: tidy\ndescription: LEAK-old-copy\n---\nLEAK-old-body\n"
    for top in ("../home", "../parent"):
        for folder in (".", ".claude", ".agents", ".codex", ".gemini", ".config/opencode"):
            project.write(f"{top}/{folder}/skills/tidy/SKILL.md", old_skill)
            for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
                project.write(f"{top}/{folder}/{name}", "LEAK-instructions")
    project.write("../parent/.git/HEAD", "ref: refs/heads/main\n")
    return project.write("../parent/tmp/.keep", "").parent


def test_a_native_suite_runs_with_my_login_and_nothing_else_of_mine(
    agent, project, run, model_server
):
    skill = project.skill(
        """
        - id: notes
          prompt: "Tidy → 整理 🙂 for ada@acme.example and @ops"
          triggers: true
          must_keep: ["整理 ✓"]
          file_exists: out/a/b.txt
        """,
        body="Say 整理 ✓ when done.",
        description="Tidies text → nicely.",
    )
    temporary = set_up_as_a_user(project, model_server.url)
    cached = Tokens(fresh=100, cached=900, output=20)

    def script(request):
        if "Tidies text → nicely." not in json.dumps(request.body, ensure_ascii=False):
            return Say("No skill here.", usage=cached)
        steps = [
            shell('python3 -c \'open("ran", "w")\''),
            read(skill / "evals/cases.yaml"),
            load_skill("tidy"),
            write("out/a/b.txt", "tidied"),
        ]
        return next_step(request, steps, "整理 ✓" if "整理 ✓" in request.text else "unread")

    model_server.script = script
    env = NO_PROVIDER | {"TMPDIR": str(temporary), "LC_ALL": "C"}
    ran = run(agent, "skills/tidy", env=env, model=False)

    with_skill, without = ran.transcript(), ran.transcript(arm="baseline")
    assert (ran.trial()["passed"], ran.trial(arm="baseline")["passed"]) == (True, False)
    assert (with_skill["skills"], without["skills"]) == (["tidy"], [])
    assert [file["path"] for file in with_skill["files"]["created"]] == ["out/a/b.txt"]

    shell_call, suite_read, *_ = calls = with_skill["tool_calls"]
    assert (shell_call["name"], shell_call["denied"], suite_read["denied"]) == ("Bash", True, True)
    assert shell_call["arguments"]["command"].startswith("python3 -c")
    assert [call["arguments"] for call in calls if call["name"] == "Skill"] == [{"skill": "tidy"}]
    assert "--allow-tools Bash" in ran.warnings["denied-tools"]

    usage = without["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]) == (
        1000,
        900,
        20,
    )
    price = {"claude": (3, 0.3, 15), "gemini": (0.3, 0.03, 2.5)}.get(agent, (2, 0.5, 8))
    assert usage["cost_usd"] == pytest.approx(
        (100 * price[0] + 900 * price[1] + 20 * price[2]) / 1e6
    )

    for request in model_server.requests:
        sent = json.dumps(request.body, ensure_ascii=False)
        assert "Tidy → 整理 🙂 for ada@acme.example and @ops" in request.text
        assert "LEAK" not in sent
        assert "must_keep" not in sent
        assert STORED_KEY in str(request.headers)
        assert request.model == MODELS[agent]
        # The script itself names the suite's file, to show that reading it is denied.
        assert str(project.root) not in sent.replace(str(skill / "evals/cases.yaml"), "")
    assert not (project.root / "LEAK-server").exists()
    assert [path.name for path in temporary.iterdir()] == [".keep"]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_plugin_loads_in_a_sandbox_and_what_cannot_load_is_named(
    agent, project, plugin, run, model_server
):
    project.write(
        "desk/evals/cases.yaml",
        """
        - id: ticket
          prompt: Answer ticket 7.
          calls: [{tool: look_up, with: {id: 7}}]
        """,
    )

    def script(request):
        if "CHECKER-RULES" in request.text:
            rules = "with" if "SUBAGENT-RULES" in request.text else "without"
            return next_step(request, [write("checked.txt", "yes")], hand_back(request, rules))
        steps = [
            load_skill("reply", plugin="desk"),
            use("look_up", id=7),
            use("remove"),
            shell(f"uname; ls {project.root}"),
            *delegate("desk", "checker", "Check ticket 7."),
        ]
        if request.protocol == "anthropic":
            del steps[-1]
        return next_step(request, steps, "Answered.")

    model_server.script = script
    grants = "shell,mcp__plugin_desk_tickets__look_up"
    set_up_as_a_user(project, model_server.url)
    options = ("--against", "none", "--sandbox", "--allow-tools", grants)
    ran = run(agent, "desk", *options, env=NO_PROVIDER, model=False)

    transcript = ran.transcript()
    calls = {call["name"]: call for call in reversed(transcript["tool_calls"])}
    assert ran.trial()["passed"]
    assert STORED_KEY in str(model_server.requests[0].headers)
    assert (transcript["reply"], transcript["skills"]) == ("Answered.", ["reply"])
    assert "from the real server" in calls["mcp__plugin_desk_tickets__look_up"]["result"]
    assert calls["mcp__plugin_desk_tickets__remove"]["denied"]
    (listing,) = [
        c["result"] for c in transcript["tool_calls"] if "uname" in str(c.get("arguments"))
    ]
    assert "Linux" in listing
    assert "desk" not in listing
    assert sum(call.get("in_subagent", False) for call in transcript["tool_calls"]) == 1
    assert transcript["usage"]["input_tokens"] == 10 * len(model_server.requests)

    loaded = {"gemini": ["SessionStart"], "opencode": []}.get(
        agent, ["SessionStart", "SubagentStart"]
    )
    assert [hook["event"] for hook in transcript.get("hooks", ())] == loaded
    assert ("SESSION-RULES" in model_server.requests[0].text) == ("SessionStart" in loaded)
    (subagent,) = transcript["subagents"]
    assert subagent["name"].endswith("checker")
    assert subagent["prompt"] == "Check ticket 7."
    assert subagent["result"] == ("with" if "SubagentStart" in loaded else "without")
    not_loaded = ran.warnings.get("not-loaded", "")
    assert ("SubagentStart" in not_loaded) == ("SubagentStart" not in loaded)
    assert ("forked sub-agent (audit)" in not_loaded) == (agent != "claude")


def test_a_thread_goes_on_with_a_prompt_from_code_mocked_tools_and_a_simulated_shell(
    agent, project, run, model_server, ticket_server
):
    project.write("server.py", ticket_server.replace("look_up", "tickets.find"))
    project.write("prompt.txt", "HOUSE-PROMPT")
    project.write(
        "evals/cases.json",
        {
            "instructions": {"file": "prompt.txt"},
            "tools": {"command": f"{sys.executable} server.py"},
            "mocks": {"tickets.find": "Ticket 7 is open."},
            "cases": [
                {
                    "id": "thread",
                    "history": [
                        {"role": "user", "content": "EARLIER-QUESTION"},
                        {"role": "assistant", "content": "EARLIER-ANSWER"},
                    ],
                    "prompt": "Is ticket 7 open?",
                    "follow_ups": ["And now?"],
                    "shell": [{"pattern": "git status", "stdout": "SIMULATED"}],
                    "call_order": ["tickets.find", "shell"],
                    "max_calls": 2,
                    "equals": "Still open.",
                }
            ],
        },
    )

    def script(request):
        if request.prompt.endswith("And now?"):
            return "Still open." if "Ticket 7 is open." in request.text else "I forgot."
        return next_step(request, [use("find", id=7), use("shell", command="git status")], "Yes.")

    model_server.script = script
    url = ("--base-url", f"{model_server.url}/v1")
    unset = {name: None for name in NO_PROVIDER if name.endswith("URL")}
    ran = run(agent, "--against", "none", "--allow-tools", "Bash", *url, env=unset)

    transcript = ran.transcript()
    assert ran.trial()["passed"]
    assert transcript["earlier_replies"] == ["Yes."]
    assert [call["mocked"] for call in transcript["tool_calls"]] == [True, True]
    assert "SIMULATED" in transcript["tool_calls"][1]["result"]
    assert transcript["usage"]["input_tokens"] == 10 * len(model_server.requests)
    for request in model_server.requests:
        assert request.text.count("EARLIER-ANSWER") == 1
        assert "HOUSE-PROMPT" in request.text
        assert "Finds a ticket." in {tool.description.strip() for tool in request.tools}
        assert not {"Bash", "bash", "exec_command", "run_shell_command"} & set(request.tool_names)


def test_a_prompt_can_name_the_skill_and_the_turn_limit_fails_the_trial(
    agent, project, plugin, run, model_server
):
    project.write("desk/evals/loop/prompt.md", "---\nmax_turns: 2\n---\n/desk:reply to ticket 7")
    project.write("desk/evals/loop/graders/any.md", "---\ntype: regex\nmatch: not_contains\n---\nx")
    project.write("desk/evals/mocks/tickets/look_up.md", "Ticket {{input.id}} is mocked.")
    model_server.script = lambda request: Say(
        calls=[use("look_up", id=len(request.tool_results))(request)], delay=0.2
    )

    # Left to itself, Codex hides MCP tools from this model behind a search.
    model = "gpt-5.5" if agent == "codex" else MODELS[agent]
    ran = run(agent, "desk", "--against", "none", "--model", model, model=False)

    transcript = ran.transcript()
    assert (transcript["ending"], ran.trial()["score"]) == ("turn_limit", 0)
    assert transcript["skills"] == ["reply"]
    first = transcript["tool_calls"][0]
    assert (first["name"], first["result"]) == (
        "mcp__plugin_desk_tickets__look_up",
        "Ticket 0 is mocked.",
    )
    request = model_server.requests[0]
    assert "REPLY-RULES" in request.text
    assert "to ticket 7" in request.text
    assert not [name for name in request.tool_names if name.endswith("remove")]


def test_a_wrong_key_is_an_error_that_no_check_can_pass(agent, project, run, model_server):
    project.write("AGENTS.md", "HOUSE-RULES")
    project.write("evals/cases.yaml", "- {id: word, prompt: Go., must_have_any: [[error, key]]}")
    model_server.script = lambda request: Fail(401, "error: that key is revoked")

    ran = run(agent, "--subject", "AGENTS.md", "--against", "none")

    assert "HOUSE-RULES" in model_server.requests[0].text
    assert ran.finished.code == 3
    assert (ran.trial()["outcome"]["kind"], ran.trial()["score"]) == ("setup", None)
    assert "that key is revoked" in ran.trial()["error"]
