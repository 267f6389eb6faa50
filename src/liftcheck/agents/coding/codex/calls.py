"""Codex's items, from its events or its logs, as tool calls in Claude Code's terms."""

import re
import shlex
from pathlib import Path

from msgspec import structs

from liftcheck.agents.coding.codex import shell_gate
from liftcheck.agents.coding.parts import Page
from liftcheck.agents.coding.recording import decoded, text_of
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall

_EXIT_CODE = re.compile(r"^Process exited with code (\d+)$", re.MULTILINE)


def of_item(item: Json) -> list[ToolCall]:
    failed = item.get("status") in ("failed", "declined")
    match item["type"].replace("_", "").lower():
        case "commandexecution":
            script = _script(item["command"])
            original = shell_gate.refused(script)
            denied = original is not None or item.get("status") == "declined"
            output = item.get("aggregated_output")
            return [ToolCall("Bash", {"command": original or script}, output, failed, denied)]
        case "filechange":
            changes = item["changes"]
            if isinstance(changes, dict):
                changes = [{"path": path, "kind": c.get("type")} for path, c in changes.items()]
            return [
                ToolCall(
                    "Write" if c["kind"] == "add" else "Edit", {"file_path": c["path"]}, "", failed
                )
                for c in changes
            ]
        case "mcptoolcall":
            error = (item.get("error") or {}).get("message", "")
            result = error or text_of((item.get("result") or {}).get("content"))
            name = f"mcp__{item['server']}__{item['tool']}"
            return [
                ToolCall(name, item.get("arguments") or {}, result, failed, "approval" in error)
            ]
        case "websearch":
            return [ToolCall("WebSearch", {"query": item.get("query", "")})]
    return []


def of_request(request: Json) -> ToolCall | None:
    """For calls that may never become an item, such as a command that Codex's sandbox stopped."""
    arguments = decoded(request.get("arguments", "")) or {}
    if request.get("name") == "exec_command":
        return ToolCall("Bash", {"command": str(arguments.get("cmd", ""))})
    if request.get("name") == "spawn_agent":
        kind, prompt = arguments.get("agent_type", "default"), arguments.get("message", "")
        return ToolCall("Agent", {"subagent_type": kind, "prompt": prompt})
    return None


def answered(call: ToolCall, output: object) -> ToolCall:
    text = text_of(output)
    code = _EXIT_CODE.search(text)
    result = text.partition("\nOutput:\n")[2] if code else text
    return structs.replace(call, result=result, failed=bool(code and int(code[1])))


def reads_skill(call: ToolCall, skill: Page, folder: Path) -> bool:
    """Codex has no event for a skill: the model reads its file. Listing the file is not reading."""
    if call.name != "Bash" or "SKILL.md" not in call.arguments["command"]:
        return False
    output = call.result or ""
    if f"{folder.name}/SKILL.md" in call.arguments["command"]:
        opening = skill.body.strip().partition("\n")[0]
        if opening and opening in output:
            return True
    return bool(re.search(rf"""name: *["']?{re.escape(skill.name)}["']? *$""", output, re.M))


def _script(command: str | list[str]) -> str:
    """What the model typed, without the `bash -lc` around it."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        return str(command)
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c") else shlex.join(words)
