"""Reads Claude Code's stream-json events."""

import re
import sys
from pathlib import Path

from msgspec import structs

from liftcheck.agents import failures
from liftcheck.agents.coding import claude_questions
from liftcheck.agents.coding.events import Events
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.parts import Page, SubjectParts, server_name
from liftcheck.agents.coding.recording import text_of
from liftcheck.model.content import Json
from liftcheck.model.transcript import HookEvent, Subagent, ToolCall, TrialError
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


class ClaudeEvents(Events[Launch]):
    def __init__(self, launch: Launch, questions: claude_questions.Questions) -> None:
        super().__init__(launch)
        self._questions = questions
        self._record.hooks = []
        self._listed_skills: set[str] = set()
        # What each run of a forked skill returned in this turn, by its agent's id.
        self._fork_results: dict[str, str] = {}
        self._last_text = ""
        # The parts of the reply that ran into the output limit. The result holds only the last.
        self._reply_so_far = ""
        # Messages that no result has counted yet, which is all of them after an early stop.
        self._uncounted: dict[str, Json] = {}
        self._turn_start = 0

    def read(self, event: Json) -> None:
        self._follow_progress(event)
        match event.get("type"), event.get("subtype"):
            case "assistant", _:
                self._assistant(event)
            case "user", _ if event.get("isSynthetic") and _is_request_to_go_on(event):
                self._reply_so_far += self._last_text
                self._last_text = ""
            case "user", _:
                self._tool_results(event)
            case "result", _:
                self._result(event)
            case "rate_limit_event", _ if event["rate_limit_info"].get("isUsingOverage"):
                self.plan_bills_extra()
            case "system", "init":
                self._init(event)
            case "system", "permission_denied":
                self._record.update(event.get("tool_use_id", ""), denied=True)
            case "system", "hook_response" if not claude_questions.is_our_hook(event):
                self._hook(event)
            case "system", "task_started" if event.get("task_type") == "local_agent":
                self._subagent(event)

    def end_turn(self, finished: Finished) -> None:
        # The caller's paraphrase of a forked skill's work is not the skill's.
        if self._fork_results and self._record.reply is not None:
            self._record.reply = "\n\n".join(self._fork_results.values())
        self._fork_results.clear()
        self._turn_start = len(self._record.bills)
        self._progressed(in_turn=False)

    def conclude(self) -> None:
        for message in self._uncounted.values():
            self._spent(message.get("model"), message["usage"])

    def _follow_progress(self, event: Json) -> None:
        subtype = event.get("subtype")
        if subtype == "hook_started":
            self._running.add(event.get("hook_id", ""))
        elif subtype == "hook_response":
            self._running.discard(event.get("hook_id", ""))
            self._progressed(in_turn=self._last_progress is not None)
        elif subtype == "init" or event.get("type") in ("assistant", "user"):
            self._progressed()

    def _init(self, event: Json) -> None:
        launch, record = self._launch, self._record
        launch.session_id = event.get("session_id")
        self._listed_skills = set(event.get("skills", ()))
        plugins = [p for p in event.get("plugins", ()) if p.get("path") != "builtin"]
        ours = [plugin for plugin in plugins if plugin.get("path") == str(launch.root)]
        record.leaks += [f"the plugin {p.get('name')}" for p in plugins if p not in ours]
        if (_MANAGED / "CLAUDE.md").exists():
            record.leaks.append(f"the instructions in {_MANAGED / 'CLAUDE.md'}")
        complaints = [error.get("message", "") for error in event.get("plugin_errors", ())]
        if launch.parts.plugin and "plugins" in event and not ours:
            cause = f"Claude Code did not load the plugin. {' '.join(complaints)}"
            record.error = TrialError("setup", cause.replace(f"{launch.root}/", "").strip())
        launch.cannot_load(
            "part of the plugin", [c.replace(f"{launch.root}/", "") for c in complaints]
        )
        for server in event.get("mcp_servers", ()):
            self._server(server_name(server["name"]), server.get("status"))

    def _server(self, name: str, status: str | None) -> None:
        launch = self._launch
        if name in launch.served:
            if status == "failed":
                cause = f"Claude Code could not connect to the trial's MCP server {name}"
                self._record.error = TrialError("harness", cause)
        elif not launch.parts.plugin or not name.startswith(
            server_name(f"plugin_{launch.parts.plugin}_")
        ):
            self._record.leaks.append(f"the MCP server {name}")
        elif status in ("failed", "needs-auth"):
            launch.cannot_load("an MCP server of the plugin", [f"{name} ({status})"])

    def _hook(self, event: Json) -> None:
        name, output = event.get("hook_event", ""), event.get("output") or ""
        self._record.hook_ran(HookEvent(name, output, event.get("outcome") != "success"))
        if self._launch.task.subject is None and output.strip():
            self._record.leaks.append(f"the output of a {name} hook")

    def _subagent(self, event: Json) -> None:
        description = event.get("description", "")
        # A forked skill's task is described by the command that started it.
        forked = event.get("skip_transcript") and description.startswith("/")
        name = description[1:] if forked else event.get("subagent_type", "")
        self._record.subagents[event["task_id"]] = Subagent(name, event.get("prompt", ""))

    def _assistant(self, event: Json) -> None:
        message = event["message"]
        content = message.get("content") or []
        text = text_of([block for block in content if block.get("type") == "text"])
        in_subagent = event.get("parent_tool_use_id") is not None
        if event.get("is_api_error_message") or event.get("error"):
            # Claude Code goes on by itself after a reply that ran over the output limit.
            if event.get("error") != "max_output_tokens":
                status = event.get("api_error_status") or _ERROR_STATUSES.get(
                    event.get("error", "")
                )
                self._record.error = _failure(status, text)
            return
        if message.get("usage") and message.get("model") != "<synthetic>":
            self._uncounted[message.get("id", "")] = message
        if message.get("model") != "<synthetic>":
            aside = in_subagent or self._subject_chose_model()
            self._record.answered_by(message.get("model"), aside=aside)
        if text and in_subagent:
            self._subagent_text(event.get("agent_id", ""), text)
        elif text:
            self._record.add_remark(text)
            self._last_text = text
        for block in content:
            if block.get("type") == "tool_use":
                if not in_subagent and block["name"] != claude_questions.TOOL:
                    self._last_text = self._reply_so_far = ""
                self._call(block, in_subagent)

    def _subject_chose_model(self) -> bool:
        parts, record = self._launch.parts, self._record
        invoked = [skill for skill in parts.every_skill if skill.name in record.skills]
        return any("model" in page.fields for page in (*invoked, *parts.pages("commands")))

    def _subagent_text(self, agent_id: str, text: str) -> None:
        self._record.set_subagent_result(agent_id, text)
        subagent = self._record.subagents.get(agent_id)
        if subagent and self._is_the_subjects(subagent.name) and self._is_forked(subagent.name):
            self._fork_results[agent_id] = text

    def _call(self, block: Json, in_subagent: bool) -> None:
        arguments = block["input"] if isinstance(block.get("input"), dict) else {}
        self._record.calls[block["id"]] = ToolCall(
            block["name"], arguments, in_subagent=in_subagent
        )
        self._record.call_began(block["id"])
        # A sub-agent's own calls are told too.
        if block["name"] != "Agent":
            self._running.add(block["id"])
        called = _skill_called(self._record.calls[block["id"]])
        skill = self._launch.parts.skill(called) if self._is_ours(called) else None
        # By the time that the call has its result, the next paid request is on its way.
        if skill and self._launch.task.stop_on_skills:
            refused = str(skill.fields.get("disable-model-invocation")).lower() == "true"
            if (
                called in self._listed_skills
                and not refused
                and not self._launch.agent_input.disallowed_tools
            ):
                self._launch.activated(called)

    def _tool_results(self, event: Json) -> None:
        content = event["message"].get("content")
        for block in content if isinstance(content, list) else ():
            key = block.get("tool_use_id", "")
            text, failed = text_of(block.get("content")), bool(block.get("is_error"))
            self._record.update(key, result=text, failed=failed)
            self._running.discard(key)
            if key in self._record.calls and _skill_called(self._record.calls[key]):
                self._skill_result(key, event.get("tool_use_result"))

    def _skill_result(self, key: str, details: object) -> None:
        call = self._record.calls[key]
        called = _skill_called(call)
        if denied := _SKILL_COMMAND_DENIED.match(call.result or ""):
            self._record.calls[f"{key}/command"] = structs.replace(
                call, name="Bash", arguments={"command": denied[1]}, denied=True
            )
        elif call.failed:
            return
        self._launch.activated(called, ours=self._is_ours(called))
        if self._is_the_subjects(called) and isinstance(details, dict) and details.get("result"):
            self._fork_results[details.get("agentId", key)] = text_of(details["result"])

    def _result(self, event: Json) -> None:
        record = self._record
        self._count(event)
        for denial in event.get("permission_denials", ()):
            record.update(denial.get("tool_use_id", ""), denied=True)
        text = event.get("result") or "; ".join(event.get("errors", ()))
        silent = not any(bill.usage.output_tokens for bill in record.bills[self._turn_start :])
        if event.get("subtype") == "error_max_turns":
            record.out_of_turns = True
        elif event.get("is_error") or event.get("subtype", "success") != "success":
            record.error = _failure(
                event.get("api_error_status"), text or str(event.get("subtype"))
            )
        elif asking := event.get("deferred_tool_use"):
            questions = self._questions.asked(asking["input"])
            record.reply = "\n\n".join(filter(None, (self._last_text, questions)))
            self._last_text = self._reply_so_far = ""
        elif silent and (denied := _SKILL_COMMAND_DENIED.match(text)):
            cause = f"the skill runs `{denied[1]}` as it loads; grant that with --allow-tools Bash"
            record.error = TrialError("setup", cause)
        elif _LOGIN_COMPLAINT.fullmatch(text) or (silent and _OWN_COMPLAINT.match(text)):
            record.error = failures.from_message(text)
        else:
            record.reply, self._reply_so_far = self._reply_so_far + text, ""

    def _count(self, result: Json) -> None:
        self._uncounted.clear()
        bills = self._record.bills
        by_model = result.get("model_usage_since_last_result")
        if by_model is None:
            # Each result's totals take in those of the results before it.
            del bills[self._turn_start :]
            by_model = result.get("modelUsage")
        for model, counts in (by_model or {}).items():
            # For a model that it does not know, Claude Code reports its default model's price.
            cost = None if counts.get("costBasis") == "unknown" else counts.get("costUSD")
            self._spent(model, {name: counts.get(key) for name, key in _COUNTS.items()}, cost)
        if by_model is None and "usage" in result:
            self._spent(None, result["usage"], result.get("total_cost_usd"))

    def _spent(self, model: str | None, counts: Json, cost: float | None = None) -> None:
        fresh, cached, written, output = (counts.get(name) or 0 for name in _COUNTS)
        read = fresh + cached + written
        self._record.spent(model, read=read, cached=cached, written=written, made=output, cost=cost)

    def _is_ours(self, called: str) -> bool:
        """Whether the name means a skill that the trial installed, and not a built-in one."""
        skill = self._launch.parts.skill(called)
        return skill is not None and (
            called == listed_name(skill, self._launch.parts) or called not in self._listed_skills
        )

    def _is_the_subjects(self, called: str) -> bool:
        return (
            self._is_ours(called) and self._launch.parts.skill(called) in self._launch.parts.skills
        )

    def _is_forked(self, called: str) -> bool:
        skill = self._launch.parts.skill(called)
        return skill is not None and skill.fields.get("context") == "fork"


def _is_request_to_go_on(event: Json) -> bool:
    text = text_of(event["message"].get("content"))
    return event.get("parent_tool_use_id") is None and text.startswith("Output token limit hit")


def _skill_called(call: ToolCall) -> str:
    return str(call.arguments.get("skill", "")).strip().lstrip("/") if call.name == "Skill" else ""


def _failure(status: int | None, text: str) -> TrialError:
    worded = failures.from_message(text)
    return TrialError(failures.from_status(status, text).kind, worded.cause) if status else worded
