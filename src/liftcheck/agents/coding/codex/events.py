"""Reads the events of `codex exec --json`, and the session logs for what those leave out."""

import re
import shlex
from pathlib import Path

from liftcheck.agents import failures
from liftcheck.agents.coding.codex import shell_gate
from liftcheck.agents.coding.codex.launch import CodexLaunch
from liftcheck.agents.coding.events import Events
from liftcheck.agents.coding.parts import Page
from liftcheck.agents.coding.recording import Tail, decoded, text_of
from liftcheck.model.content import Json
from liftcheck.model.transcript import Subagent, ToolCall, TrialError
from liftcheck.process import Finished

_UNLOADED_SKILL = re.compile(r"failed to load skill (.*SKILL\.md): (.*)")
# An administrator's skills load whatever the configuration says.
_MANAGED_SKILLS = Path("/etc/codex/skills")


class CodexEvents(Events[CodexLaunch]):
    def __init__(self, launch: CodexLaunch) -> None:
        super().__init__(launch)
        self._said = ""
        self._stream_usage: Json | None = None
        self._tail = Tail()
        self._threads: dict[Path, str] = {}
        self._turn = 0
        self._requests_this_turn = 0

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "thread.started":
                self._launch.session_id = event["thread_id"]
            case "item.started" | "item.completed":
                self._item(event["item"], event["type"] == "item.completed")
            case "turn.completed":
                self._record.reply, self._stream_usage = self._said, event.get("usage")
            case "turn.failed":
                self._record.error = failures.from_message(event["error"]["message"])

    def read_logs(self) -> bool:
        for file in sorted(self._launch.config.glob("sessions/*/*/*/*.jsonl")):
            for entry in filter(None, map(decoded, self._tail.lines(file))):
                self._logged(file, entry.get("type"), entry.get("payload") or {})
        return self._record.out_of_turns or self._record.error is not None

    def end_turn(self, finished: Finished) -> None:
        self.read_logs()
        self._said, self._requests_this_turn = "", 0
        self._turn += 1
        launch = self._launch
        for path, reason in _UNLOADED_SKILL.findall(finished.stderr.decode(errors="replace")):
            if path == str(launch.root / "SKILL.md"):
                self._record.error = TrialError("setup", f"Codex did not load the skill: {reason}")
            elif Path(path).is_relative_to(launch.root):
                launch.cannot_load("a skill", [f"{Path(path).parent.name} ({reason})"])

    def conclude(self) -> None:
        self.read_logs()
        if not self._record.usages and self._stream_usage:
            self._spent(self._launch.model, self._stream_usage)
        self._record.hooks = self._launch.hook_events()
        installed = _MANAGED_SKILLS.glob("*/SKILL.md")
        self._record.leaks += [f"the skill in {file.parent}" for file in installed]

    def _item(self, item: Json, completed: bool) -> None:
        if item["type"] == "agent_message":
            self._said = item["text"]
        else:
            # Each turn numbers its items from 0.
            key = f"{self._turn}/{item['id']}"
            self._tool_item(key, item["type"], item, completed, in_subagent=False)

    def _tool_item(
        self, key: str, kind: str, item: Json, completed: bool, in_subagent: bool
    ) -> None:
        for index, call in enumerate(_calls(kind, item, in_subagent)):
            self._record.calls[f"{key}/{index}"] = call
            if completed and call.name == "Bash" and not call.denied:
                for skill in self._launch.parts.skills:
                    if _reads(call, skill, self._launch.skill_folder(skill)):
                        self._launch.activated(skill.name)
                        activation = self._launch.skill_call(skill.name, in_subagent)
                        self._record.calls[f"{key}/{skill.name}"] = activation

    def _logged(self, file: Path, kind: str | None, payload: Json) -> None:
        if kind == "session_meta" and file not in self._threads:
            self._threads[file] = payload["id"]
            if payload.get("parent_thread_id"):
                name = payload.get("agent_role") or "default"
                self._record.subagents[payload["id"]] = Subagent(name)
        thread = self._threads.get(file, "")
        # A sub-agent's log may open with a copy of its parent's.
        if payload.get("thread_id", thread) != thread:
            return
        is_subagent = thread in self._record.subagents
        if kind == "token_usage_record":
            self._spent(payload.get("model"), payload["usage"])
            self._requests_this_turn += not is_subagent
        if is_subagent:
            self._logged_by_subagent(thread, payload)
        elif payload.get("type") in ("function_call_output", "custom_tool_call_output"):
            # Codex has no turn limit of its own.
            limit = self._launch.scene.max_turns
            self._record.out_of_turns |= limit is not None and self._requests_this_turn >= limit

    def _logged_by_subagent(self, thread: str, payload: Json) -> None:
        if payload.get("type") == "task_complete":
            self._record.subagent_said(thread, payload.get("last_agent_message"))
            if error := payload.get("error"):
                self._record.error = failures.from_message(error["message"])
        elif payload.get("type") == "item_completed":
            item = payload["item"]
            if item["type"] == "UserMessage":
                name = self._record.subagents[thread].name
                self._record.subagents[thread] = Subagent(name, text_of(item["content"]))
            else:
                kind = re.sub(r"(?<!^)(?=[A-Z])", "_", item["type"]).lower()
                self._tool_item(f"{thread}/{item.get('id')}", kind, item, True, in_subagent=True)

    def _spent(self, model: str | None, usage: Json) -> None:
        self._record.spent(
            model,
            read=usage.get("input_tokens", 0),
            cached=usage.get("cached_input_tokens", 0),
            written=usage.get("cache_write_input_tokens", 0),
            made=usage.get("output_tokens", 0),
        )


def _calls(kind: str, item: Json, in_subagent: bool) -> list[ToolCall]:
    failed = item.get("status") in ("failed", "declined")

    def call(
        name: str, arguments: Json, result: str | None = None, denied: bool = False
    ) -> ToolCall:
        return ToolCall(name, arguments, result, failed, denied, in_subagent=in_subagent)

    match kind:
        case "command_execution":
            script = _script(item["command"])
            original = shell_gate.refused(script)
            denied = original is not None or item.get("status") == "declined"
            return [
                call("Bash", {"command": original or script}, item.get("aggregated_output"), denied)
            ]
        case "file_change":
            changes = item["changes"]
            if isinstance(changes, dict):
                changes = [{"path": path, "kind": c.get("type")} for path, c in changes.items()]
            return [
                call("Write" if change["kind"] == "add" else "Edit", {"file_path": change["path"]})
                for change in changes
            ]
        case "mcp_tool_call":
            error = (item.get("error") or {}).get("message", "")
            result = error or text_of((item.get("result") or {}).get("content"))
            name = f"mcp__{item['server']}__{item['tool']}"
            return [call(name, item.get("arguments") or {}, result, "approval" in error)]
        case "web_search":
            return [call("WebSearch", {"query": item.get("query", "")})]
        case "collab_tool_call" if item["tool"] == "spawn_agent":
            return [call("Agent", {"prompt": item.get("prompt") or ""})]
    return []


def _script(command: str | list[str]) -> str:
    """What the model typed, without the `bash -lc` around it."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        return str(command)
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c") else shlex.join(words)


def _reads(call: ToolCall, skill: Page, folder: Path) -> bool:
    """Codex has no event for a skill: the model reads its file. Listing the file is not reading."""
    command, output = call.arguments["command"], call.result or ""
    if "SKILL.md" not in command:
        return False
    if f"{folder.name}/SKILL.md" in command:
        opening = skill.body.strip().partition("\n")[0]
        if opening and opening in output:
            return True
    return bool(re.search(rf"""name: *["']?{re.escape(skill.name)}["']? *$""", output, re.M))
