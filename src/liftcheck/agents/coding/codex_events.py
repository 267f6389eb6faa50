"""Reads the events of `codex exec --json`, and the session logs for what those leave out."""

import re
import shlex
import time
from pathlib import Path

from msgspec.structs import replace

from liftcheck.agents import failures
from liftcheck.agents.coding import shell_gate
from liftcheck.agents.coding.conversation import CliConversation
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.logs import Tail, decoded, json_lines, text_of, time_of
from liftcheck.agents.coding.parts import Page
from liftcheck.model.content import Json
from liftcheck.model.transcript import Subagent, ToolCall, TrialError, Usage
from liftcheck.system.process import Finished
from liftcheck.text import decode_lossy

_UNLOADED_SKILL = re.compile(r"failed to load skill (.*SKILL\.md): (.*)")
_BROKEN_SANDBOX = re.compile(
    r"bwrap: [^\n\\]*(namespace|uid map|loopback)[^\n\\]*|sandbox-exec: sandbox_apply[^\n\\]*"
)
_CUT_FILE = re.compile(r"Loaded only (\d+) of \d+ bytes")
_OPENING_LINES = 3
_COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
# An administrator's skills load whatever the configuration says.
_MANAGED_SKILLS = Path("/etc/codex/skills")
_EXIT_CODE = re.compile(r"^Process exited with code (\d+)$", re.MULTILINE)


class CodexConversation(CliConversation[Launch]):
    """Reads the logs. The events lack sub-agents and stopped commands, and only fill in."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._last_message = ""
        # What the events told, for a release whose logs hold no items or no tokens.
        self._streamed_calls: dict[str, ToolCall] = {}
        self._streamed_remarks: list[tuple[str, float]] = []
        self._streamed_usage: Json | None = None
        self._tail = Tail()
        self._threads: dict[Path, str] = {}
        self._has_logged_items = False
        self._requests_this_turn = 0
        self._sandbox_complaint: str | None = None

    def _read_event(self, event: Json) -> None:
        if event.get("type", "").startswith(("turn.", "item.")):
            self._note_progress()
        match event.get("type"):
            case "thread.started":
                self._launch.session_id = event["thread_id"]
            case "item.completed" if event["item"]["type"] == "agent_message":
                self._last_message = event["item"]["text"]
                self._streamed_remarks.append((self._last_message, time.time()))
            case "item.completed" if cut := _CUT_FILE.match(event["item"].get("message", "")):
                self._launch.cannot_load("all of AGENTS.md", [f"only {int(cut[1]):,} bytes"])
            case "item.completed":
                key = str(len(self._record.lines))
                self._streamed_calls |= self._take_calls(key, event["item"], in_subagent=False)
                self._record.call_began(f"{key}/0")
                self._poll_logs()
            case "turn.completed":
                self._record.reply, self._streamed_usage = self._last_message, event.get("usage")
            case "turn.failed":
                self._record.error = _failure(event["error"]["message"])

    def _poll_logs(self) -> bool:
        for file in sorted(self._launch.config.glob("sessions/*/*/*/*.jsonl")):
            for entry in json_lines(self._tail.read(file)):
                self._read_entry(
                    file, entry.get("type"), entry.get("payload") or {}, time_of(entry)
                )
        return self._record.out_of_turns or self._record.error is not None

    def _end_turn(self, finished: Finished) -> None:
        self._poll_logs()
        self._last_message, self._requests_this_turn = "", 0
        launch = self._launch
        for path, reason in _UNLOADED_SKILL.findall(decode_lossy(finished.stderr)):
            if path == str(launch.root / "SKILL.md"):
                self._record.error = TrialError("setup", f"Codex did not load the skill: {reason}")
            elif any(map(Path(path).is_relative_to, (launch.root, launch.skills_folder))):
                launch.cannot_load("a skill", [f"{Path(path).parent.name}: {reason}"])

    def _end_trial(self) -> None:
        self._poll_logs()
        record = self._record
        if not self._has_logged_items:
            record.calls = self._streamed_calls
            for text, moment in self._streamed_remarks:
                record.add_remark(text, moment)
        if not record.bills and self._streamed_usage:
            self._add_bill(self._launch.model, self._streamed_usage)
        installed = _MANAGED_SKILLS.glob("*/SKILL.md")
        record.leaks += [f"the skill in {file.parent}" for file in installed]
        commands = [call for call in record.calls.values() if call.name == "Bash"]
        for call in commands:
            self._look_for_complaint(call.result or "")
        # A command that worked has only shown a text that quotes the complaint.
        if self._sandbox_complaint and all(call.failed for call in commands):
            cause = "Codex can run no command here, as its own sandbox does not start"
            record.error = TrialError("setup", f"{cause}: {self._sandbox_complaint}")

    def _look_for_complaint(self, output: str) -> None:
        if not self._launch.is_confined and (broken := _BROKEN_SANDBOX.search(output)):
            self._sandbox_complaint = broken[0]

    def _take_calls(self, key: str, item: Json, in_subagent: bool) -> dict[str, ToolCall]:
        """Records each skill that the item has read, and returns its calls by their ids."""
        launch = self._launch
        calls = [replace(call, in_subagent=in_subagent) for call in _item_calls(item)]
        for skill in launch.parts.every_skill if calls else ():
            if _reads_skill(calls[0], skill, launch.skill_folder(skill)):
                launch.note_fired(skill.name)
                calls.append(launch.skill_call(skill.name, in_subagent))
        return {f"{key}/{index}": call for index, call in enumerate(calls)}

    def _read_entry(
        self, file: Path, kind: str | None, payload: Json, moment: float | None
    ) -> None:
        if kind == "session_meta" and file not in self._threads:
            self._threads[file] = payload["id"]
            if payload.get("parent_thread_id"):
                name = payload.get("agent_role") or "default"
                self._record.subagents[payload["id"]] = Subagent(name)
        thread = self._threads.get(file, "")
        # A sub-agent's log may open with a copy of its parent's.
        if payload.get("thread_id", thread) != thread:
            return
        in_subagent = thread in self._record.subagents
        if kind == "token_usage_record":
            self._add_bill(payload.get("model"), payload["usage"])
            self._requests_this_turn += not in_subagent
            self._record.answered_by(payload.get("model"), aside=in_subagent)
        elif payload.get("type") == "token_count" and _spends_credits(payload.get("rate_limits")):
            self._note_extra_billing()
        elif payload.get("type") == "item_completed":
            self._read_item(thread, payload["item"], moment)
        elif payload.get("type") == "task_complete" and in_subagent:
            self._record.update_subagent(thread, result=payload.get("last_agent_message"))
            if error := payload.get("error"):
                self._record.error = _failure(error["message"])
        elif "call_id" in payload and kind == "response_item":
            self._record.call_began(f"{payload['call_id']}/0", moment)
            # Not every call is among the events.
            self._last_progress = self._last_progress and max(self._last_progress, moment or 0)
            self._read_call(payload, in_subagent)

    def _read_item(self, thread: str, item: Json, moment: float | None) -> None:
        self._has_logged_items = True
        record, key = self._record, item.get("id", "")
        if item["type"] == "UserMessage":
            record.update_subagent(thread, prompt=text_of(item["content"]), result=None)
        elif item["type"] == "AgentMessage" and thread not in record.subagents:
            record.add_remark(text_of(item["content"]), moment)
        record.call_began(f"{key}/0", moment)
        record.calls |= self._take_calls(key, item, thread in record.subagents)

    def _read_call(self, payload: Json, in_subagent: bool) -> None:
        record, key = self._record, f"{payload['call_id']}/0"
        if not payload["type"].endswith("_output"):
            self._running.add(key)
            if call := _requested_call(payload):
                record.calls.setdefault(key, replace(call, in_subagent=in_subagent))
            return
        self._running.discard(key)
        self._look_for_complaint(text_of(payload.get("output")))
        if key in record.calls and record.calls[key].result is None:
            record.calls[key] = _answered(record.calls[key], payload.get("output"))
        # Codex has no turn limit of its own.
        limit = self._launch.agent_input.max_turns
        if limit and not in_subagent and self._requests_this_turn >= limit:
            record.out_of_turns = True

    def _add_bill(self, model: str | None, counts: Json) -> None:
        sent, cached, written, output = (counts.get(name, 0) for name in _COUNTS)
        self._record.add_bill(model, Usage(sent, cached, output), written)


def _spends_credits(limits: Json | None) -> bool:
    """Whether one of the plan's windows is used up, and bought credits pay in its place."""
    limits = limits or {}
    windows = (limits.get(name) or {} for name in ("primary", "secondary"))
    has_credits = (limits.get("credits") or {}).get("has_credits")
    return bool(has_credits) and any(window.get("used_percent", 0) >= 100 for window in windows)


def _failure(message: str) -> TrialError:
    # Codex words this as a broken stream, which would be paid for again and again.
    incomplete = re.search(r"Incomplete response returned, reason: (\w+)", message)
    return failures.cut_short(incomplete[1]) if incomplete else failures.from_message(message)


def _item_calls(item: Json) -> list[ToolCall]:
    """Reads an item's calls. The events and the logs spell its type and its fields differently."""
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
            tools = ((c["path"], "Write" if c["kind"] == "add" else "Edit") for c in changes)
            return [ToolCall(tool, {"file_path": path}, "", failed) for path, tool in tools]
        case "mcptoolcall":
            error = (item.get("error") or {}).get("message", "")
            result = error or text_of((item.get("result") or {}).get("content"))
            name, arguments = f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}
            return [ToolCall(name, arguments, result, failed, denied="approval" in error)]
        case "websearch":
            return [ToolCall("WebSearch", {"query": item.get("query", "")})]
    return []


def _requested_call(request: Json) -> ToolCall | None:
    """Reads a call that may never become an item, such as one that Codex's sandbox stopped."""
    arguments = decoded(request.get("arguments", "")) or {}
    if request.get("name") == "exec_command":
        return ToolCall("Bash", {"command": str(arguments.get("cmd", ""))})
    if request.get("name") == "spawn_agent":
        kind, prompt = arguments.get("agent_type", "default"), arguments.get("message", "")
        return ToolCall("Agent", {"subagent_type": kind, "prompt": prompt})
    return None


def _answered(call: ToolCall, output: object) -> ToolCall:
    text = text_of(output)
    code = _EXIT_CODE.search(text)
    result = text.partition("\nOutput:\n")[2] if code else text
    return replace(call, result=result, failed=bool(code and int(code[1])))


def _reads_skill(call: ToolCall, skill: Page, folder: Path) -> bool:
    """Whether the call showed the skill's instructions, Codex's only sign of an activation."""
    if call.name != "Bash":
        return False
    output = call.result or ""
    name_line = rf"""name: *["']?{re.escape(skill.name)}["']? *$"""
    is_named = f"{folder.name}/SKILL.md" in call.arguments["command"]
    # A variable in a line has been filled in.
    lines = [line.strip() for line in skill.body.split("\n") if line.strip() and "${" not in line]
    return (is_named or bool(re.search(name_line, output, re.MULTILINE))) and all(
        line in output for line in lines[:_OPENING_LINES] or [skill.description]
    )


def _script(command: str | list[str]) -> str:
    """What the model typed, without the `bash -lc` around it."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        return str(command)
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c") else shlex.join(words)
