"""Each program sends its model the same in a trial as when its user starts it by hand.

By hand, one start has everything. A run has one subject, so two runs share it out.
"""

import json
import os
import re
import shutil
import subprocess

import pytest
import tomli_w
from support.agent_clis import with_own_temporary_folder
from support.agent_dialects import AGENTS, MODELS, load_skill, next_step, shell, use

pytestmark = pytest.mark.loopback_only

PROMPT = "Answer ticket 7."
FILE_NAME = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}
IMPORTED = {
    "docs/style.md": "MARK-page, which goes on in @../more/deep.md\n",
    "more/deep.md": "MARK-nested\n",
    "docs/fenced.md": "MARK-fenced\n",
    "package.json": '{"name": "MARK-json"}\n',
}
INSTRUCTIONS = (
    "MARK-start\n\n@docs/style.md\n\nSee @package.json\n\n```\n@docs/fenced.md\n```\n\n"
    + "Keep to the style of the code around.\n" * 900
    + "MARK-end\n"
)
LOADED = {
    "claude": {"start", "end", "page", "nested", "json"},
    "codex": {"start"},
    "gemini": {"start", "end", "page", "nested", "json"},
    "opencode": {"start", "end"},
}
SHELL = (
    "my-tool; git init -q made && cd made && touch a && git add a && git commit -qm First"
    " && git log --format='COMMITTED %s'; python3 -c \"import socket, tempfile;"
    " socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + '/a.sock'); print('BOUND')\""
)
# Each is a row of "What differs from a start by hand" in the manual. The start by hand is given
# them as settings, so that any other difference shows.
CLAUDE_VARIABLES = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
CLAUDE_TOOLS = "Read,Write,Edit,NotebookEdit,Glob,Grep,Bash,WebFetch,WebSearch,Skill,Agent"
CODEX_SETTINGS = {
    "features": {"omit_skill_descriptions": False, "goals": False},
    "skills": {"bundled": {"enabled": False}},
    "web_search": "disabled",
    "allow_login_shell": False,
    "approval_policy": {
        "granular": {"sandbox_approval": False, "rules": False, "mcp_elicitations": False}
    },
}
GEMINI_RULE = {"toolName": "enter_plan_mode", "decision": "deny", "priority": 100}

TEXT_FIELDS = {"messages", "input", "contents", "system", "instructions", "systemInstruction"}
SESSION_FIELDS = {"metadata", "client_metadata", "prompt_cache_key"}
PLACE = re.compile(r"(/tmp|/var/tmp|\br\d)/[^\s`\"'<>)]*|`r\d`")
MEASURE = re.compile(r"(Chunk ID|Wall time|Process Group PGID): .*")


def server(ticket_server, tool):
    schema = '"outputSchema": {"type": "object", "properties": {"state": {"type": "string"}}}, '
    source = ticket_server.replace('"inputSchema"', f'{schema}"inputSchema"')
    source = source.replace(
        '{"content": [', '{"structuredContent": {"state": "open"}, "content": ['
    )
    return source.replace("look_up", tool).replace(', ("remove", "Deletes a ticket.")', "")


def write_the_texts(project, agent, ticket_server):
    project.write(FILE_NAME.get(agent, "AGENTS.md"), INSTRUCTIONS)
    for path, text in IMPORTED.items():
        project.write(path, text)
    project.skill(body="TIDY-RULES")
    project.write("server.py", server(ticket_server, "find"))
    project.write("desk/.claude-plugin/plugin.json", {"name": "desk", "version": "1.0.0"})
    page = "---\nname: reply\ndescription: Answers tickets.\n---\nREPLY-RULES\n"
    project.write("desk/skills/reply/SKILL.md", page)
    project.write("../home/bin/my-tool", "#!/bin/sh\necho FOUND\n", executable=True)
    project.write("../home/.gitconfig", "[user]\nname = Ada\nemail = ada@acme.example\n")


def install_by_hand(project, agent, env):
    """Sets the program up as its own manual says, and returns the command that starts it."""
    home, plugin, model = project.root.parent / "home", project.root / "desk", MODELS[agent]
    tickets = {"command": "python3", "args": [str(project.root / "server.py")]}
    own = {"opencode": ".config/opencode"}.get(agent, f".{agent}")
    shutil.copytree(project.root / "skills", home / own / "skills")
    if agent == "claude":
        servers = json.dumps({"mcpServers": {"tickets": tickets}})
        env |= CLAUDE_VARIABLES
        return [
            *("claude", "-p", "--model", model, "--plugin-dir", plugin, "--mcp-config", servers),
            *("--permission-mode", "dontAsk", "--allowedTools", "Bash,Skill,mcp__tickets"),
            *("--output-format", "stream-json", "--verbose", "--tools", CLAUDE_TOOLS),
        ]
    if agent == "codex":
        provider = {"name": "mine", "base_url": env["OPENAI_BASE_URL"], "env_key": "OPENAI_API_KEY"}
        config = CODEX_SETTINGS | {
            "model_provider": "mine",
            "model_providers": {"mine": provider},
            "mcp_servers": {"tickets": tickets | {"default_tools_approval_mode": "approve"}},
            "analytics": {"enabled": False},
        }
        project.write(home / own / "config.toml", tomli_w.dumps(config))
        listed = {"name": "acme", "plugins": [{"name": "desk", "source": "./desk"}]}
        project.write(".claude-plugin/marketplace.json", listed)
        for words in (["marketplace", "add", project.root], ["add", "desk@acme"]):
            subprocess.run(["codex", "plugin", *words], env=env, check=True, capture_output=True)
        return ["codex", "exec", "--skip-git-repo-check", "-sdanger-full-access", "-m", model, "-"]
    if agent == "gemini":
        shutil.copytree(plugin / "skills", home / own / "extensions/desk/skills")
        manifest = {"name": "desk", "version": "1.0.0"}
        project.write(home / own / "extensions/desk/gemini-extension.json", manifest)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "mcpServers": {"tickets": tickets | {"trust": True}},
        }
        project.write(home / own / "settings.json", settings)
        tools = ["activate_skill", "run_shell_command"]
        rule = {"toolName": tools, "decision": "allow", "priority": 100, "allowRedirection": True}
        project.write(
            home / own / "policies/mine.toml", tomli_w.dumps({"rule": [rule, GEMINI_RULE]})
        )
        env["GEMINI_CLI_NO_RELAUNCH"] = env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        return ["gemini", "--approval-mode", "auto_edit", "-m", model]
    options = {"baseURL": env["OPENAI_BASE_URL"], "apiKey": env["OPENAI_API_KEY"]}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {model: {}}}
    config = {
        "provider": {"server": provider},
        "skills": {"paths": [str(plugin / "skills")]},
        "mcp": {"tickets": {"type": "local", "command": ["python3", *tickets["args"]]}},
        "autoupdate": False,
    }
    project.write(home / own / "opencode.json", config)
    project.write(home / own / ".npmrc", "offline=true\n")
    return ["opencode", "run", "--pure", "--title", "Task", "-m", f"server/{model}"]


def script(request):
    listed = "\n".join([request.text, *(tool.description for tool in request.tools)])
    steps = [load_skill("tidy")] if "Tidies text." in listed else []
    steps += [load_skill("reply", "desk")] if "Answers tickets." in listed else []
    if any(name.endswith("find") for name in request.tool_names):
        steps += [use("find", id=7), shell(SHELL)]
    return next_step(request, steps, "Done.")


def sent(request):
    """The request's lines, each tool's with its name, less what differs between any two starts."""
    lines = request.text.split("\n")
    for tool in request.tools:
        parts = [*tool.description.split("\n"), json.dumps(tool.schema, sort_keys=True)]
        lines += [f"tool {tool.name}: {part}" for part in parts]
    for field in request.body.keys() - {"tools", *TEXT_FIELDS, *SESSION_FIELDS}:
        lines.append(f"{field}: {json.dumps(request.body[field])}")
    return {MEASURE.sub("", PLACE.sub("PLACE", line)).strip() for line in lines}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_model_is_sent_what_it_would_be_by_hand(
    agent, project, run, agent_env, model_server, ticket_server, tmp_path
):
    write_the_texts(project, agent, ticket_server)
    name = FILE_NAME.get(agent, "AGENTS.md")
    case = {"id": "one", "prompt": PROMPT, "equals": "Done."}
    tools = {"command": "python3 server.py", "name": "tickets", "live": ["find"]}
    project.write("evals/cases.json", {"subject": name, "tools": tools, "cases": [case]})
    project.write("desk/evals/cases.json", [case])
    env = agent_env(agent)
    env["PATH"] = f"{tmp_path / 'home/bin'}{os.pathsep}{env['PATH']}"
    model_server.script = script

    in_trials, not_loaded = [], ""
    for arguments in (["evals/cases.json"], ["desk", "--siblings"]):
        ran = run(agent, *arguments, "--against", "none", "--allow-tools", "Bash", env=env)
        assert ran.trial()["passed"], ran.finished.text
        in_trials.append(model_server.requests[-1])
        not_loaded += ran.warnings.get("not-loaded", "")

    folder = tmp_path / "by-hand"
    for path in (name, *IMPORTED):
        project.write(folder / path, (project.root / path).read_bytes())
    with with_own_temporary_folder(env | {"PWD": str(folder), "SHELL": "/bin/bash"}) as own:
        command = install_by_hand(project, agent, own)
        subprocess.run(command, input=PROMPT, text=True, cwd=folder, env=own, check=True)
    by_hand = model_server.requests[-1]

    # This tool's definition lists the skills, which only the second run has.
    ours = {line for line in sent(in_trials[0]) if not line.startswith("tool activate_skill")}
    ours |= sent(in_trials[1])
    assert ours == sent(by_hand)
    assert {"TIDY-RULES", "REPLY-RULES"} <= ours
    assert ("docs/style.md" in not_loaded) == ("page" not in LOADED[agent])
    assert ("32,768 bytes" in not_loaded) == ("end" not in LOADED[agent])
    for request in (by_hand, in_trials[0]):
        assert set(re.findall(r"MARK-(\w+)", request.text)) == LOADED[agent]
        assert re.search(r"FOUND\s+COMMITTED First\s+BOUND", request.tool_results[-1].text)
