"""Reads Claude Code's stream-json events."""

import re
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from liftcheck.agents import failures
from liftcheck.agents.coding import claude_questions
from liftcheck.agents.coding.conversation import CliConversation
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.logs import text_of
from liftcheck.agents.coding.parts import Page, SubjectParts, server_name
from liftcheck.model.content import Json
from liftcheck.model.transcript import HookEvent, Subagent, ToolCall, TrialError, Usage
from liftcheck.system.process import Finished

# Some releases mark these as a success. A model that says the same has used output tokens.
_OWN_COMPLAINT = re.compile(
    r"API Error\b|Invalid API key|Not logged in|Credit balance is too low|Failed to authenticate"
    r"|Login expired|You've hit your"
)
_LOGIN_COMPLAINT = re.compile(r"([\w ]+|API Error.*) · Please run /login")
_SKILL_COMMAND_DENIED = re.compile(
    r'Shell command permission check failed for pattern "[!`]*(.*?)`*":', re.DOTALL
)
_ERROR_STATUSES = {"server_error": 500, "rate_limit": 429, "authentication_failed": 401}
_COUNTS = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}
# An administrator's instructions load whatever the configuration says.
_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


def listed_name(skill: Page, parts: SubjectParts) -> str:
    """The name that Claude Code lists a skill by: its folder's, whatever its frontmatter says."""
    name = skill.path.parent.name or skill.name
    return name if skill.is_sibling else parts.full_name(name)


class ClaudeConversation(CliConversation[Launch]):
    def __init__(self, launch: Launch, questions: claude_questions.Questions) -> None:
        super().__init__(launch)
        self._questions = questions
        self._hooks = self._record.hooks = []
        self._listed_skills: set[str] = set()
        # What each run of a forked skill returned in this turn, by its agent's id.
        self._fork_results: dict[str, str] = {}
        self._last_text = ""
        # The parts of the reply that ran into the output limit. The result holds only the last.
        self._reply_so_far = ""
        # Messages that no result has counted yet, which is all of them after an early stop.
        self._uncounted: dict[str, Json] = {}
        self._bills_before_turn = 0

    def _read_event(self, event: Json) -> None:
        self._follow_progress(event)
        match event.get("type"), event.get("subtype"):
            case "assistant", _:
                self._read_message(event)
            case "user", _ if _is_request_to_go_on(event):
                self._reply_so_far += self._last_text
                self._last_text = ""
            case "user", _:
                self._read_tool_results(event)
            case "result", _:
                self._read_result(event)
            case "rate_limit_event", _ if event["rate_limit_info"].get("isUsingOverage"):
                self._note_extra_billing()
            case "system", "init":
                self._read_init(event)
            case "system", "permission_denied":
                self._record.update_call(event.get("tool_use_id", ""), denied=True)
            case "system", "hook_response" if not claude_questions.is_our_hook(event):
                self._read_hook(event)
            case "system", "task_started" if event.get("task_type") == "local_agent":
                self._read_subagent(event)

    def _end_turn(self, finished: Finished) -> None:
        # The caller's paraphrase of a forked skill's work is not the skill's.
        if self._fork_results and self._record.reply is not None:
            self._record.reply = "\n\n".join(self._fork_results.values())
        self._fork_results.clear()
        self._bills_before_turn = len(self._record.bills)

    def _end_trial(self) -> None:
        for message in self._uncounted.values():
            self._add_bill(message.get("model"), message["usage"])

    def _follow_progress(self, event: Json) -> None:
        subtype = event.get("subtype")
        if subtype == "hook_started":
            self._running.add(event.get("hook_id", ""))
        elif subtype == "hook_response":
            self._running.discard(event.get("hook_id", ""))
            # The hooks of a session's start end before the turn has begun.
            self._last_progress = self._last_progress and time.time()
        elif subtype == "init" or event.get("type") in ("assistant", "user"):
            self._note_progress()

    def _read_init(self, event: Json) -> None:
        launch, record = self._launch, self._record
        launch.session_id = event.get("session_id")
        self._listed_skills = set(event.get("skills", ()))
        plugins = [p for p in event.get("plugins", ()) if p.get("path") != "builtin"]
        ours = [plugin for plugin in plugins if plugin.get("path") == str(launch.root)]
        record.leaks += [f"the plugin {p.get('name')}" for p in plugins if p not in ours]
        if (_MANAGED / "CLAUDE.md").exists():
            record.leaks.append(f"the instructions in {_MANAGED / 'CLAUDE.md'}")
        errors = event.get("plugin_errors", ())
        complaints = [error.get("message", "").replace(f"{launch.root}/", "") for error in errors]
        if launch.parts.plugin and "plugins" in event and not ours:
            cause = " ".join(("Claude Code did not load the plugin.", *complaints))
            record.error = TrialError("setup", cause)
        launch.cannot_load("part of the plugin", complaints)
        for server in event.get("mcp_servers", ()):
            self._check_server(server_name(server["name"]), server.get("status"))

    def _check_server(self, name: str, status: str | None) -> None:
        launch, plugin = self._launch, self._launch.parts.plugin
        if name in launch.served:
            if status == "failed":
                cause = f"Claude Code could not connect to the trial's MCP server {name}"
                self._record.error = TrialError("harness", cause)
        elif not plugin or not name.startswith(server_name(f"plugin_{plugin}_")):
            self._record.leaks.append(f"the MCP server {name}")
        elif status in ("failed", "needs-auth"):
            launch.cannot_load("an MCP server of the plugin", [f"{name} ({status})"])

    def _read_hook(self, event: Json) -> None:
        name, output = event.get("hook_event", ""), event.get("output") or ""
        hook = HookEvent(name, output, failed=event.get("outcome") != "success")
        self._hooks.append((time.time(), hook))
        if self._launch.task.subject is None and output.strip():
            self._record.leaks.append(f"the output of a {name} hook")

    def _read_subagent(self, event: Json) -> None:
        description = event.get("description", "")
        # A forked skill's task is described by the command that started it.
        forked = event.get("skip_transcript") and description.startswith("/")
        name = description[1:] if forked else event.get("subagent_type", "")
        self._record.subagents[event["task_id"]] = Subagent(name, event.get("prompt", ""))

    def _read_message(self, event: Json) -> None:
        message = event["message"]
        content = message.get("content") or []
        text = text_of([block for block in content if block.get("type") == "text"])
        in_subagent = event.get("parent_tool_use_id") is not None
        if (error := event.get("error", "")) or event.get("is_api_error_message"):
            # Claude Code goes on by itself after a reply that ran over the output limit.
            if error != "max_output_tokens":
                status = event.get("api_error_status") or _ERROR_STATUSES.get(error)
                self._record.error = _failure(status, text)
            return
        if message.get("model") != "<synthetic>":
            if message.get("usage"):
                self._uncounted[message.get("id", "")] = message
            aside = in_subagent or self._subject_chose_model()
            self._record.answered_by(message.get("model"), aside=aside)
        if text and in_subagent:
            self._read_subagent_text(event.get("agent_id", ""), text)
        elif text:
            self._record.add_remark(text)
            self._last_text = text
        for block in content:
            if block.get("type") == "tool_use":
                if not in_subagent and block["name"] != claude_questions.TOOL:
                    self._last_text = self._reply_so_far = ""
                self._read_call(block, in_subagent)

    def _subject_chose_model(self) -> bool:
        parts, record = self._launch.parts, self._record
        invoked = [skill for skill in parts.every_skill if skill.name in record.skills]
        return any("model" in page.fields for page in (*invoked, *parts.commands))

    def _read_subagent_text(self, agent_id: str, text: str) -> None:
        self._record.update_subagent(agent_id, result=text)
        subagent = self._record.subagents.get(agent_id)
        skill = self._installed_skill(subagent.name) if subagent else None
        if skill and skill.is_forked and not skill.is_sibling:
            self._fork_results[agent_id] = text

    def _read_call(self, block: Json, in_subagent: bool) -> None:
        launch = self._launch
        arguments = block["input"] if isinstance(block.get("input"), dict) else {}
        call = ToolCall(block["name"], arguments, in_subagent=in_subagent)
        self._record.add_call(block["id"], call)
        # A sub-agent's own calls are told too.
        if call.name != "Agent":
            self._running.add(block["id"])
        # By the time that the call has its result, the next paid request is on its way.
        if launch.task.stop_on_skills and self._is_sure_to_load(_skill_called(call)):
            launch.note_fired(_skill_called(call))

    def _is_sure_to_load(self, called: str) -> bool:
        skill = self._installed_skill(called)
        if not skill or called not in self._listed_skills:
            return False
        is_refused = str(skill.fields.get("disable-model-invocation")).lower() == "true"
        return not (is_refused or self._launch.agent_input.disallowed_tools)

    def _read_tool_results(self, event: Json) -> None:
        content = event["message"].get("content")
        for block in content if isinstance(content, list) else ():
            call_id = block.get("tool_use_id", "")
            text, failed = text_of(block.get("content")), bool(block.get("is_error"))
            self._record.update_call(call_id, result=text, failed=failed)
            self._running.discard(call_id)
            if call_id in self._record.calls and _skill_called(self._record.calls[call_id]):
                self._read_skill_result(call_id, event.get("tool_use_result"))

    def _read_skill_result(self, call_id: str, details: object) -> None:
        call = self._record.calls[call_id]
        if denied := _SKILL_COMMAND_DENIED.match(call.result or ""):
            command = replace(call, name="Bash", arguments={"command": denied[1]}, denied=True)
            self._record.calls[f"{call_id}/command"] = command
        elif call.failed:
            return
        skill = self._installed_skill(_skill_called(call))
        self._launch.note_fired(_skill_called(call), may_be_ours=skill is not None)
        if skill and not skill.is_sibling and isinstance(details, dict) and details.get("result"):
            self._fork_results[details.get("agentId", call_id)] = text_of(details["result"])

    def _read_result(self, event: Json) -> None:
        record = self._record
        self._count_tokens(event)
        for denial in event.get("permission_denials", ()):
            record.update_call(denial.get("tool_use_id", ""), denied=True)
        text = event.get("result") or "; ".join(event.get("errors", ()))
        bills, subtype = record.bills[self._bills_before_turn :], event.get("subtype", "success")
        is_silent = not any(bill.usage.output_tokens for bill in bills)
        if subtype == "error_max_turns":
            record.out_of_turns = True
        elif event.get("is_error") or subtype != "success":
            record.error = _failure(event.get("api_error_status"), text or subtype)
        elif asking := event.get("deferred_tool_use"):
            self._questions.waiting = asking["input"]
            record.reply = "\n\n".join(filter(None, (self._last_text, self._questions.shown())))
            self._last_text = self._reply_so_far = ""
        elif is_silent and (denied := _SKILL_COMMAND_DENIED.match(text)):
            cause = f"the skill runs `{denied[1]}` as it loads; grant that with --allow-tools Bash"
            record.error = TrialError("setup", cause)
        elif _LOGIN_COMPLAINT.fullmatch(text) or (is_silent and _OWN_COMPLAINT.match(text)):
            record.error = failures.from_message(text)
        else:
            record.reply, self._reply_so_far = self._reply_so_far + text, ""

    def _count_tokens(self, result: Json) -> None:
        self._uncounted.clear()
        by_model = result.get("model_usage_since_last_result")
        if by_model is None:
            # Each result's totals take in those of the results before it.
            del self._record.bills[self._bills_before_turn :]
            by_model = result.get("modelUsage") or {}
        for model, counts in by_model.items():
            # For a model that it does not know, Claude Code reports its default model's price.
            cost = None if counts.get("costBasis") == "unknown" else counts.get("costUSD")
            self._add_bill(model, {name: counts.get(key) for name, key in _COUNTS.items()}, cost)

    def _add_bill(self, model: str | None, counts: Json, cost: float | None = None) -> None:
        fresh, cached, written, output = (counts.get(name) or 0 for name in _COUNTS)
        self._record.add_bill(model, Usage(fresh + cached + written, cached, output, cost), written)

    def _installed_skill(self, called: str) -> Page | None:
        """The trial's skill that the name means. None for a built-in one of the same name."""
        skill = self._launch.parts.skill(called)
        if skill and called in self._listed_skills:
            return skill if called == listed_name(skill, self._launch.parts) else None
        return skill


def _is_request_to_go_on(event: Json) -> bool:
    text = text_of(event["message"].get("content"))
    is_own = event.get("isSynthetic") and event.get("parent_tool_use_id") is None
    return bool(is_own) and text.startswith("Output token limit hit")


def _skill_called(call: ToolCall) -> str:
    return str(call.arguments.get("skill", "")).strip().lstrip("/") if call.name == "Skill" else ""


def _failure(status: int | None, text: str) -> TrialError:
    worded = failures.from_message(text)
    return TrialError(failures.from_status(status, text).kind, worded.cause) if status else worded
