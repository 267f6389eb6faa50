import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.agent_dialects import MODELS
from support.model_server.logins import LoginServer
from support.project import Finished

import liftcheck

SERVER = """
    import json, sys

    TOOLS = [
        {"name": name, "description": text, "inputSchema": {"type": "object", "properties": {
            "id": {"type": "integer"}}}}
        for name, text in [("look_up", "Finds a ticket."), ("remove", "Deletes a ticket.")]
    ]
    for line in sys.stdin:
        message = json.loads(line)
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "tickets", "version": "1"}},
            "tools/list": {"tools": TOOLS},
            "tools/call": {"content": [{"type": "text", "text": "from the real server"}]},
        }
        if "id" in message:
            known = message["method"] in results
            answer = {"result": results[message["method"]]} if known else {
                "error": {"code": -32601, "message": "unknown method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


@dataclass(frozen=True)
class Ran:
    finished: Finished
    out: Path

    @property
    def result(self):
        return self.finished.json

    @property
    def warnings(self):
        said = {}
        for warning in self.result["warnings"]:
            said[warning["code"]] = f"{said.get(warning['code'], '')} {warning['message']}"
        return said

    def trial(self, case=None, arm="candidate"):
        lines = (self.out / "results.jsonl").read_text(encoding="utf-8").splitlines()
        rows = [row for row in map(json.loads, lines) if row["arm"] == arm]
        (row,) = [row for row in rows if case in (None, row["case"])]
        return row

    def transcript(self, case=None, arm="candidate"):
        row = self.trial(case, arm)
        assert row["error"] is None, row["error"]
        return row["outcome"]


@pytest.fixture
def run(project, agent_env, tmp_path):
    """Runs each case once an arm through the real program. A None in `env` unsets a variable."""

    def run(agent, *arguments, env=None, model=True, timeout=120):
        variables = {**agent_env(agent), **(env or {})}
        finished = project.liftcheck(
            *("run", *arguments, "--agent", agent, "--runs", "1", "--timeout", timeout),
            *(("--model", MODELS[agent]) if model else ()),
            *("--json", "--out", tmp_path / "out"),
            env={name: value for name, value in variables.items() if value is not None},
        )
        return Ran(finished, tmp_path / "out")

    return run


@pytest.fixture
def run_here(project, monkeypatch):
    """Runs the candidate once for each case, in this process, where a test can move the clock."""

    def run(agent, env=(), **options):
        for name, value in dict(env).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(project.root)
        options = {"against": "none", "runs": 1, "timeout": 150, **options}
        return liftcheck.run(".", agent=agent, **options)

    return run


@pytest.fixture
def clock(clock, monkeypatch):
    """Moves the time of day on as well, which a trial's recording goes by."""
    epoch = time.time() - time.monotonic()
    monkeypatch.setattr(time, "time", lambda: epoch + time.monotonic())
    return clock


@pytest.fixture
def logins(model_server, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    with LoginServer(model_server, tmp_path) as server:
        yield server


@pytest.fixture
def ticket_server():
    """The source of a small MCP server that starts at once."""
    return SERVER


@pytest.fixture
def plugin(project, ticket_server):
    """A plugin with a skill, a forked skill, a command, a sub-agent, hooks and an MCP server."""
    files = {
        ".claude-plugin/plugin.json": {"name": "desk", "version": "1.0.0"},
        "skills/reply/SKILL.md": "---\ndescription: Answers tickets.\n---\nREPLY-RULES\n",
        "skills/audit/SKILL.md": (
            "---\nname: audit\ndescription: Audits tickets.\ncontext: fork\n---\nAUDIT-RULES\n"
        ),
        "commands/close.md": "---\ndescription: Closes one.\n---\nCLOSE-RULES for $ARGUMENTS\n",
        "agents/checker.md": "---\nname: checker\ndescription: Checks.\n---\nCHECKER-RULES\n",
        "hooks/hooks.json": {
            "hooks": {
                event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]
                for event, matcher, command in [
                    ("SessionStart", "startup|clear", 'cat "${CLAUDE_PLUGIN_ROOT}/house.txt"'),
                    ("SubagentStart", "desk:checker", '"$CLAUDE_PLUGIN_ROOT/hooks/brief.sh"'),
                ]
            }
        },
        "house.txt": "SESSION-RULES\n",
        "server.py": ticket_server,
        ".mcp.json": {
            "mcpServers": {
                "tickets": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}
            }
        },
    }
    for path, content in files.items():
        project.write(f"desk/{path}", content)
    context = {"hookEventName": "SubagentStart", "additionalContext": "SUBAGENT-RULES"}
    said = json.dumps({"hookSpecificOutput": context})
    project.write("desk/hooks/brief.sh", f"#!/bin/sh\necho '{said}'\n", executable=True)
    return project.root / "desk"
