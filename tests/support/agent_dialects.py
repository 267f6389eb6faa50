"""Lets one script drive any coding agent, by spelling each step in that agent's own tools."""

import json
import re

from support.model_server import Call, Say

AGENTS = ("claude", "codex", "gemini", "opencode")
# Each has a known price. Codex offers this one its tools directly, not through JavaScript.
MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-4.1",
    "gemini": "gemini-2.5-flash",
    "opencode": "gpt-4.1",
}


def load_skill(name, plugin=None):
    def step(request):
        if request.protocol == "responses":
            root, rest = re.search(rf"\(file: (r\d+)/(\S*{name}/SKILL.md)\)", request.text).groups()
            folder = re.search(rf"`{root}` = `(.*?)`", request.text)[1]
            return Call("exec_command", {"cmd": f"sed -n '1,200p' {folder}/{rest}"})
        return {
            "anthropic": Call("Skill", {"skill": f"{plugin}:{name}" if plugin else name}),
            "gemini": Call("activate_skill", {"name": name}),
            "openai": Call("skill", {"name": name}),
        }[request.protocol]

    return step


def shell(command):
    return lambda request: {
        "anthropic": Call("Bash", {"command": command}),
        "responses": Call("exec_command", {"cmd": command}),
        "gemini": Call("run_shell_command", {"command": command}),
        "openai": Call("bash", {"command": command}),
    }[request.protocol]


def write(path, text):
    script = f"mkdir -p {path.rpartition('/')[0] or '.'} && cat > {path} <<'END'\n{text}\nEND"
    return lambda request: {
        "anthropic": Call("Write", {"file_path": path, "content": f"{text}\n"}),
        "responses": Call("exec_command", {"cmd": script}),
        "gemini": Call("write_file", {"file_path": path, "content": f"{text}\n"}),
        "openai": Call("write", {"filePath": path, "content": f"{text}\n"}),
    }[request.protocol]


def read(path):
    return lambda request: {
        "anthropic": Call("Read", {"file_path": str(path)}),
        "responses": Call("exec_command", {"cmd": f"cat {path}"}),
        "gemini": Call("read_file", {"file_path": str(path)}),
        "openai": Call("read", {"filePath": str(path)}),
    }[request.protocol]


def use(tool, **arguments):
    """Calls an MCP tool, under whatever prefix it is offered."""

    def step(request):
        (name,) = [name for name in request.tool_names if name.endswith((f"_{tool}", f".{tool}"))]
        return Call(name, arguments)

    return step


def delegate(plugin, agent, prompt):
    """The steps that start a plugin's sub-agent and wait for it."""
    task = {"prompt": prompt, "description": "A part of the work"}

    def start(request):
        return {
            "anthropic": Call("Agent", {"subagent_type": f"{plugin}:{agent}", **task}),
            "responses": Call(
                "multi_agent_v1__spawn_agent", {"agent_type": agent, "message": prompt}
            ),
            "gemini": Call("invoke_agent", {"agent_name": agent, "prompt": prompt}),
            "openai": Call("task", {"subagent_type": agent, **task}),
        }[request.protocol]

    def wait(request):
        if request.protocol != "responses":
            return None
        started = json.loads(request.tool_results[-1].text)["agent_id"]
        return Call("multi_agent_v1__wait_agent", {"targets": [started]})

    return start, wait


def hand_back(request, text):
    """A sub-agent's last word."""
    if request.protocol == "gemini":
        return Say(calls=[Call("complete_task", {"result": text})])
    return Say(text)


def next_step(request, steps, then, **options):
    """The first step not yet taken, or else `then`. A step that gives None ends the list."""
    taken = len(request.tool_results)
    call = steps[taken](request) if taken < len(steps) else None
    if call:
        return Say(calls=[call], **options)
    return Say(then, **options) if isinstance(then, str) else then
