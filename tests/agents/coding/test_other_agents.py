"""What is particular to Codex, Gemini CLI and OpenCode."""

import json
import os

import pytest
from support.agent_clis import INSTALLED
from support.agent_dialects import delegate, load_skill, next_step, shell, use
from support.model_server import Call, Fail, Tokens
from support.tools import tool

pytestmark = pytest.mark.loopback_only

ONE_CASE = "- {id: one, prompt: Go., equals: Done.}"
ON_FILES = [
    "ls -la && pwd",
    "printf 'a; b | $(c)\\n' > notes.txt",
    "sed -n '/a/p' notes.txt 2>/dev/null | wc -l",
    "cat > plan.md <<'END'\nRun `make` and $(this).\npython3 x\nEND",
]
BEYOND_FILES = [
    "uname",
    "cat notes.txt; uname",
    "ls\nuname",
    'echo "$(uname)"',
    "echo `uname`",
    "cat <<END\n$(uname)\nEND",
    "find . -exec uname ';'",
    "ls ..",
    "cat $CODEX_HOME/*.toml",
    "git log",
]


def test_without_a_grant_the_shell_of_codex_works_on_files_only(project, run, model_server):
    project.skill(ONE_CASE)
    commands = [*ON_FILES, "git --version", *BEYOND_FILES]
    model_server.script = lambda request: next_step(request, list(map(shell, commands)), "Done.")

    transcript = run(
        "codex", "--against", "none", "--allow-tools", "Bash(git --version)"
    ).transcript()

    calls = transcript["tool_calls"]
    assert [call["arguments"]["command"] for call in calls] == commands
    assert [call["arguments"]["command"] for call in calls if call.get("denied")] == BEYOND_FILES
    assert [file["path"] for file in transcript["files"]["created"]] == ["notes.txt", "plan.md"]


def test_the_default_model_of_codex_is_followed_through_its_javascript(
    project, run, model_server, tmp_path
):
    project.skill("- {id: one, prompt: Go., triggers: true, calls: [Write], equals: Done.}")
    patch = "*** Begin Patch\n*** Add File: a.txt\n+x\n*** End Patch"

    def script(request):
        skills = request.text.partition("`r0` = `")[2].partition("`")[0]
        code = [
            f"tools.exec_command({{cmd: 'ls {skills}/tidy/SKILL.md'}})",
            f"tools.exec_command({{cmd: 'grep name: {skills}/*/SKILL.md'}})",
            f"tools.exec_command({{cmd: 'cat SKILL.md', workdir: '{skills}/tidy'}})",
            f"tools.apply_patch({json.dumps(patch)})",
        ]
        steps = [lambda _, c=c: Call("functions__exec", f"text(await {c})") for c in code]
        return next_step(request, steps, "Done.")

    model_server.script = script
    ran = run("codex", "--against", "none", model=False)

    assert ran.trial()["passed"]
    names = [call["name"] for call in ran.transcript()["tool_calls"]]
    assert names == ["Bash", "Bash", "Bash", "Skill", "Write"]


def test_codex_without_its_logs_is_read_from_its_events(project, run, agent_env, model_server):
    project.skill("- {id: one, prompt: Go., triggers: true, equals: Done.}")
    script = f"""
        #!/bin/sh
        if [ "$1" = exec ]; then shift; set -- exec --ephemeral "$@"; fi
        exec {INSTALLED}/codex "$@"
    """
    wrapper = project.write("../bin/codex", script, executable=True)
    path = f"{wrapper.parent}{os.pathsep}{agent_env('codex')['PATH']}"
    steps, usage = [load_skill("tidy"), shell("echo made")], Tokens(100, cached=20, output=7)
    model_server.script = lambda request: next_step(request, steps, "Done.", usage=usage)

    ran = run("codex", "--against", "none", "--no-sandbox", env={"PATH": path})

    transcript = ran.transcript()
    # Only the logs name the model.
    assert ran.trial()["passed"] and not transcript.get("model")
    assert [call["name"] for call in transcript["tool_calls"]] == ["Bash", "Skill", "Bash"]
    assert transcript["tool_calls"][-1]["result"] == "made\n"
    counts = [transcript["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output")]
    assert counts == [360, 60, 21]


def test_a_granted_shell_of_codex_writes_only_in_the_folder(project, run, model_server, tmp_path):
    project.skill("- {id: one, prompt: 'Please use $tidy here.', triggers: true, equals: Done.}")
    steps = [shell(f"touch {tmp_path}/outside")]
    model_server.script = lambda request: next_step(request, steps, "Done.")

    ran = run("codex", "--against", "none", "--allow-tools", "Bash")

    assert ran.trial()["passed"]
    assert "Be brief." in model_server.requests[0].text
    assert [call["failed"] for call in ran.transcript()["tool_calls"]] == [True]
    assert not (tmp_path / "outside").exists()


def test_a_sandbox_of_codex_that_does_not_start_is_no_answer(project, run, model_server):
    project.skill(ONE_CASE)
    # What macOS says where Seatbelt is started inside another sandbox.
    steps = [shell("echo 'sandbox-exec: sandbox_apply: Operation not permitted'; exit 71")]
    model_server.script = lambda request: next_step(request, steps, "Done.")

    trial = run("codex", "--against", "none", "--allow-tools", "Bash", "--no-sandbox").trial()

    assert (trial["score"], trial["outcome"]["kind"]) == (None, "setup")
    assert "sandbox_apply" in trial["error"]


def test_a_copy_of_the_skill_among_the_fixtures_leaves_no_verdict(project, run):
    copy = {".agents/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Old.\n---\nOld."}
    project.skill([{"id": "one", "prompt": "Go.", "equals": "ok", "files": copy}])

    ran = run("codex")

    assert ran.result["verdict"] is None
    assert "the skill tidy" in ran.warnings["contaminated"]


def test_a_skill_that_only_claude_code_would_load_stops_the_run(project, run, model_server):
    project.skill(ONE_CASE)
    project.write("skills/tidy/SKILL.md", "Be brief.")

    ran = run("gemini", "--against", "none")

    assert (ran.finished.code, model_server.requests) == (3, [])
    assert "description" in ran.trial()["error"]


@pytest.mark.parametrize("agent", ["codex", "gemini", "opencode"])
def test_a_subagent_needs_grants_too_and_its_api_failure_is_an_error(
    agent, project, plugin, run, model_server
):
    project.write("desk/evals/cases.yaml", ONE_CASE)
    model_server.script = lambda request: (
        next_step(request, [shell("uname")], Fail(400, "the request is malformed"))
        if "CHECKER-RULES" in request.text
        else next_step(request, delegate("desk", "checker", "Check."), "Done.")
    )

    ran = run(agent, "desk", "--against", "none")

    assert ran.trial()["score"] is None
    assert "the request is malformed" in ran.trial()["error"]
    assert not any("Linux" in r.text for q in model_server.requests for r in q.tool_results)


def test_opencode_is_told_that_a_model_needs_its_provider(project, run):
    project.skill(ONE_CASE)

    finished = run("opencode", env={"OPENAI_BASE_URL": None}).finished

    assert finished.code == 2
    assert "--model openai/gpt-4.1" in finished.text


def test_a_gemini_extension_brings_its_own_context_file_and_hooks(project, run, model_server):
    hook = {"type": "command", "command": "cat ${extensionPath}/house.txt", "timeout": 60_000}
    project.write("desk/gemini-extension.json", {"name": "desk", "version": "1.0.0"})
    project.write("desk/GEMINI.md", "CONTEXT-RULES")
    project.write("desk/house.txt", "SESSION-RULES")
    project.write("desk/hooks/hooks.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    project.write("desk/evals/cases.yaml", ONE_CASE)

    on_gemini, on_codex = (
        run(a, "desk", "--against", "none").warnings for a in ("gemini", "codex")
    )

    assert "CONTEXT-RULES" in model_server.requests[0].text
    assert model_server.requests[0].text.count("SESSION-RULES") == 1
    assert "not-loaded" not in on_gemini
    assert "GEMINI.md" in on_codex["not-loaded"]


def test_a_tool_whose_name_gemini_shortens_keeps_its_name(project, run, model_server):
    name = "create_a_review_of_a_pull_request_and_submit_it_with_all_comments"
    project.write("tools.json", [tool(name)])
    case = {"id": "one", "prompt": "Go.", "calls": [name], "max_calls": 1}
    suite = {"tools": {"file": "tools.json", "name": "forge"}, "mocks": {name: "Sent."}}
    project.write("evals/cases.json", {**suite, "cases": [case]})
    model_server.script = lambda request: next_step(request, [use("all_comments")], "Done.")

    ran = run("gemini")

    assert [call["name"] for call in ran.transcript()["tool_calls"]] == [f"mcp__forge__{name}"]
    assert ran.trial()["passed"]
