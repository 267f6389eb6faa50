"""Gemini CLI: the user's login and provider, how a trial is started, and what it reports."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import json5
import tomli_w

from liftcheck.agents import NotLoadableError, failures, prompting
from liftcheck.agents.coding import grants
from liftcheck.agents.coding.account import Account, require_effort
from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.conversation import CliConversation
from liftcheck.agents.coding.instructions import stage_instructions
from liftcheck.agents.coding.launch import BARE_PROMPT
from liftcheck.agents.coding.login import Login
from liftcheck.agents.coding.logs import decoded, json_lines, read_log, text_of, time_of
from liftcheck.agents.coding.parts import GEMINI_MANIFEST, markdown
from liftcheck.agents.coding.portable import PortableLaunch
from liftcheck.agents.coding.settings import only, read_dotenv, read_settings, user_home
from liftcheck.agents.coding.variables import dotenv_only, matching, without
from liftcheck.agents.prices import key_payer
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall, TrialError, Usage
from liftcheck.system.process import Finished
from liftcheck.text import decode_lossy
from liftcheck.tools import offered

# What a trial takes from Gemini CLI's own `.env`.
_IN_DOTENV = r"GEMINI_(API_KEY\w*|MODEL)|GOOGLE_\w+"
_TUNING_VARIABLES = (
    r"GOOGLE_(VERTEX_BASE_URL|GENAI_\w+)|CODE_ASSIST_\w+|GEMINI_(EXP|PROMPT_\w+|RESTRICTED_MODE)"
    r"|GEMINI_CLI_(CUSTOM_HEADERS|EXP_AGENT|SYSTEM_\w+_PATH)"
)
_BILLING_VARIABLES = (
    r"GEMINI_API_KEY|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS|CLOUD_\w+|GENAI_USE_\w+|\w+_BASE_URL)"
)
_ENCRYPTED_LOGIN = "gemini-credentials.json"
_EFFORTS = ("minimal", "low", "medium", "high")
_TOOLS = {
    "run_shell_command": "Bash",
    "web_fetch": "WebFetch",
    "google_web_search": "WebSearch",
    "read_file": "Read",
    "write_file": "Write",
    "replace": "Edit",
    "glob": "Glob",
    "grep_search": "Grep",
    "invoke_agent": "Agent",
    "activate_skill": "Skill",
}
_HOOK_EVENTS = (
    *("SessionStart", "SessionEnd", "BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel"),
    *("BeforeToolSelection", "BeforeTool", "AfterTool", "PreCompress", "UserPromptSubmit"),
)
_INHERITED = r"GEMINI_(CLI|SYSTEM_MD|WRITE_SYSTEM_MD|SANDBOX|CLI_IDE_\w+|TELEMETRY_\w+)"
# Signs that a skill uses files of its plugin outside its own folder.
_REACHES_OUT = re.compile(r"PLUGIN_ROOT|extensionPath|\.\./")
_ATTEMPTS = 2
_STATUS = re.compile(r"^\s*status: (\d{3})\b", re.MULTILINE)
_PASSING = re.compile(r"empty response|transient|terminated|invalid stream", re.IGNORECASE)
_DENIED = re.compile(r"denied by policy|Path not in workspace")
_SUBAGENT_FAILED = re.compile(r"Subagent '[^']*' failed\. Error: (.*)", re.DOTALL)
_NO_CAPACITY = re.compile(r"MODEL_CAPACITY|No capacity available|capacity exceeded")
_NO_LOGIN_EXIT = 41


def read_account(spec: AgentSpec) -> Account:
    home = Path(spec.env.get("GEMINI_CLI_HOME") or user_home(spec)).absolute()
    folder = home / ".gemini"
    settings = read_settings(folder / "settings.json", json5.loads)
    own_dotenv = matching(read_dotenv(home / ".env") | read_dotenv(folder / ".env"), _IN_DOTENV)
    login_file = folder / "oauth_creds.json"
    login = Login(login_file, None, "refresh_token", "expiry_date", single_use=False)
    linked = (folder / "google_accounts.json", folder / _ENCRYPTED_LOGIN)

    auth = settings.get("security", {}).get("auth", {})
    unused = dotenv_only(spec, _BILLING_VARIABLES)
    has_exported_key = without(spec.env, unused).get("GEMINI_API_KEY")
    has_stored_key = "GEMINI_API_KEY" in own_dotenv or (folder / _ENCRYPTED_LOGIN).exists()
    if unused and login_file.exists() and not auth.get("selectedType") and not has_exported_key:
        auth = auth | {"selectedType": "oauth-personal"}
    kind = auth.get("selectedType")
    if kind in (None, "gemini-api-key") and (has_exported_key or not has_stored_key):
        unused = ()
    elif kind == "vertex-ai":
        # The project and the place say where the cloud's login is used, and do not replace it.
        unused = tuple(name for name in unused if not name.startswith("GOOGLE_CLOUD_"))

    inherited = without(spec.env, unused)
    env = without(own_dotenv, inherited)
    if spec.base_url:
        # Gemini CLI adds the version itself.
        env["GOOGLE_GEMINI_BASE_URL"] = re.sub(r"(/v1(beta)?)?/*$", "", spec.base_url, count=1)
    variables = inherited | env
    kind = kind or _kind_in_variables(variables)
    # Without this, a base URL makes Gemini CLI pick a kind of login that it then refuses.
    if variables.get("GEMINI_API_KEY") and (spec.base_url or not kind):
        kind = "gemini-api-key"
        auth = {"selectedType": kind}

    in_settings = settings.get("model")
    in_settings = in_settings.get("name") if isinstance(in_settings, dict) else in_settings
    model = spec.model or variables.get("GEMINI_MODEL") or in_settings
    kept = only(settings, "modelConfigs") | {"security": {"auth": auth}}
    if spec.effort:
        kept["modelConfigs"] = _with_effort(kept.get("modelConfigs", {}), model, spec)
    return Account(
        model=model,
        base_url=variables.get("GOOGLE_GEMINI_BASE_URL"),
        payer=_payer(spec, variables, kind),
        needs=rf"GEMINI_\w+|GOOGLE_(API_KEY|CLOUD_\w+|GEMINI_\w+)|{_TUNING_VARIABLES}",
        settings=kept,
        env=env,
        unused=unused,
        tuning=matching(variables, _TUNING_VARIABLES),
        login=login if kind == "oauth-personal" else None,
        cloud="Google Cloud" if kind == "vertex-ai" else None,
        linked_files=tuple(filter(Path.exists, linked)),
    )


def _kind_in_variables(variables: Mapping[str, str]) -> str | None:
    kinds = {"GOOGLE_GENAI_USE_GCA": "oauth-personal", "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai"}
    return next((kind for name, kind in kinds.items() if variables.get(name) == "true"), None)


def _payer(spec: AgentSpec, variables: Mapping[str, str], kind: str | None) -> str | None:
    if kind == "gemini-api-key":
        # A key that is typed into Gemini CLI goes to the keychain, where nothing shows it.
        stored = "the API key that Gemini CLI has stored"
        return key_payer(spec, variables, "GEMINI_API_KEY") or stored
    if kind == "oauth-personal":
        return "your Google login"
    return kind and "your Google Cloud account"


def _with_effort(configs: Json, model: str | None, spec: AgentSpec) -> Json:
    """Adds the level of thinking to the models' settings. Only Gemini 3 and later have one."""
    if not model or not re.match(r"gemini-(?![12]\b)", model):
        raise UsageError(
            f"Gemini CLI has no effort levels for {model or 'a model that it picks itself'}",
            "name Gemini 3 or later with --model, or leave out --effort",
        )
    require_effort(spec, GeminiLaunch.title, _EFFORTS)
    level = str(spec.effort).upper()
    config = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": level}}}
    override = {"match": {"overrideScope": "core"}, "modelConfig": config}
    return configs | {"customOverrides": [*configs.get("customOverrides", ()), override]}


def _is_pinned(model: str | None) -> bool:
    """Whether the model is fixed. If not, Gemini CLI picks one for each prompt."""
    return model is not None and not model.startswith("auto")


def _alias(name: str) -> str:
    """A server's name without underscores, at the first of which Gemini CLI would cut it."""
    return re.sub(r"[^A-Za-z0-9-]", "-", name)


class GeminiLaunch(PortableLaunch):
    title = "Gemini CLI"
    config_name = ".gemini"
    project_skills = (".agents/skills", ".gemini/skills")
    hook_events = _HOOK_EVENTS
    tool_names = _TOOLS
    loads_context_files = True

    @property
    def plugin_folder(self) -> Path:
        return self.config / "extensions" / _alias(self.parts.plugin or "")

    def stage(self) -> None:
        if (self.workspace.folder / ".gemini/.env").exists():
            raise NotLoadableError(
                "Gemini CLI would obey the trial's .gemini/.env, which can send your key "
                "elsewhere; take it out of the case's files"
            )
        self.drop_variables(_INHERITED)
        self.env |= {
            "BASH_ENV": self.shell_start_file("GEMINI_CLI"),
            "GEMINI_CLI_HOME": str(self.scratch),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            # It would start a second Node only to give it more memory.
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        if self.task.bare:
            self.env["GEMINI_SYSTEM_MD"] = str(self.write(self.scratch / "system.md", BARE_PROMPT))
        self.share_login(self.config)
        self.stage_subject()
        if self.parts.plugin:
            kept = only(self.parts.json(GEMINI_MANIFEST), "contextFileName", "excludeTools")
            self.write(self.root / GEMINI_MANIFEST, kept | {"name": self.root.name, "version": "1"})
        for agent in self.subagents():
            page = markdown({"name": agent.name, **agent.fields}, agent.body)
            self.write(self.root / "agents" / f"{agent.name}.md", page)
        instructions = stage_instructions(self, "GEMINI.md").user_text
        if text := prompting.paragraphs(instructions, self.system_addition()):
            self.write(self.config / "GEMINI.md", text)
        self.write(self.config / "settings.json", self.account.settings | self._settings())
        self.write(self.config / "policies/trial.toml", tomli_w.dumps({"rule": [*self._rules()]}))

    def command(self) -> list[str]:
        return [
            *("gemini", "--output-format", "stream-json", "--approval-mode", "auto_edit"),
            *([f"--model={self.model}"] if self.model else []),
            *(["--resume", self.session_id] if self.session_id else []),
        ]

    @property
    def telemetry_file(self) -> Path:
        """The only place where Gemini CLI tells which model answered, and why it stopped."""
        return self.scratch / "telemetry.json"

    def prompt(self, typed: str) -> str:
        # Gemini CLI attaches no image that a prompt mentions as `@path`.
        images = ", ".join(self.images())
        reading = images and f"Before you answer, look at each image with read_file: {images}"
        return prompting.paragraphs(super().prompt(typed), reading)

    def tool_prefix(self, server: str) -> str:
        return f"mcp_{_alias(server)}_"

    def tool_call(self, name: str, arguments: object, in_subagent: bool = False) -> ToolCall:
        """Also restores a long name whose middle Gemini CLI has replaced with three dots."""
        head, dots, tail = name.partition("...")
        offers = offered(self.task).values() if dots else ()
        names = (self.tool_prefix(offer.server) + offer.tool.name for offer in offers)
        name = next((full for full in names if full.startswith(head) and full.endswith(tail)), name)
        return super().tool_call(name, arguments, in_subagent)

    def _settings(self) -> Json:
        readable = self.added_folders()
        # Of an extension, Gemini CLI lets the model read only an activated skill's own folder.
        if self.parts.plugin and any(_REACHES_OUT.search(s.body) for s in self.parts.skills):
            readable.append(self.root)
        servers = self.mocked_servers() | {
            name: only(entry, "command", "args", "env", "cwd", "url", "httpUrl", "headers")
            for name, entry in self.real_servers().items()
        }
        return {
            "context": {
                "memoryBoundaryMarkers": [],
                "includeDirectories": list(map(str, readable)),
                "includeDirectoryTree": not self.task.bare,
            },
            "telemetry": {
                "enabled": True,
                "target": "local",
                "outfile": str(self.telemetry_file),
                "logPrompts": False,
            },
            "general": {"maxAttempts": _ATTEMPTS, "enableAutoUpdate": False},
            # A fixture's `.env` could name another address for the key.
            "advanced": {"ignoreLocalEnv": True},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"maxSessionTurns": self.agent_input.max_turns or -1},
            "mcpServers": {_alias(name): server for name, server in servers.items()},
            "hooks": self._hooks(),
        }

    def _hooks(self) -> Json:
        hooks: dict[str, list[Json]] = defaultdict(list)
        for hook in self.stage_hooks():
            event = "BeforeAgent" if hook.event == "UserPromptSubmit" else hook.event
            action = dict(hook.action)
            if not self.parts.is_extension and isinstance(action.get("timeout"), int | float):
                action["timeout"] *= 1000
            # For the start of a session, a matcher here is one word and no pattern.
            words = hook.matcher.split("|") if hook.event == "SessionStart" else [hook.matcher]
            for word in dict.fromkeys(words):
                matcher = "" if word == ".*" else word.strip("^$() ")
                hooks[event].append({"matcher": matcher, "hooks": [action]})
        return hooks

    def _rules(self) -> Iterator[Json]:
        allow = {"decision": "allow", "priority": 200}
        deny = {"decision": "deny", "priority": 100}
        # Leaving plan mode with nobody to ask would approve every tool.
        yield deny | {"toolName": "enter_plan_mode"}
        if self.task.bare:
            # The Gemini API refuses the empty list of tools that Gemini CLI would send.
            yield allow | {"toolName": "read_file"}
            yield deny | {"toolName": "*"}
            return
        for tool, name in _TOOLS.items():
            if name in self.withheld:
                yield deny | {"toolName": tool}
            elif name in grants.GATED and not self.grants.whole(name):
                yield from _offered_but_denied({"toolName": tool})
            elif name in (*grants.GATED, "Skill"):
                yield allow | {"toolName": tool, "allowRedirection": True}
        if prefixes := self.grants.command_prefixes():
            yield allow | {"toolName": "run_shell_command", "commandPrefix": prefixes}
        for server in (*self.served, *self.real_servers()):
            granted = ["*"] if server in self.served else self.grants.server_tools(server)
            yield from _offered_but_denied({"mcpName": _alias(server), "toolName": "*"})
            yield from (allow | {"mcpName": _alias(server), "toolName": tool} for tool in granted)


def _offered_but_denied(tool: Json) -> Iterator[Json]:
    """Yields rules that deny a tool and keep it on offer, so that a case shows its need."""
    yield tool | {"decision": "allow", "priority": 150, "argsPattern": "^no arguments are this$"}
    yield tool | {"decision": "deny", "priority": 100}


class GeminiConversation(CliConversation[GeminiLaunch]):
    def __init__(self, launch: GeminiLaunch) -> None:
        super().__init__(launch)
        self._reply_parts: list[str] = []
        self._complaint = ""
        self._failed = False
        self._stream_usages: list[tuple[str, Json]] = []

    def _read_event(self, event: Json) -> None:
        if event.get("type") in ("message", "tool_result"):
            self._note_progress()
        match event.get("type"):
            case "init":
                self._launch.session_id = event["session_id"]
            case "message" if event.get("role") == "assistant":
                continues = bool(self._reply_parts)
                self._record.add_remark(event["content"], time_of(event), continues=continues)
                self._reply_parts.append(event["content"])
            case "tool_use":
                self._reply_parts.clear()
                call = self._launch.tool_call(event["tool_name"], event.get("parameters"))
                self._record.add_call(event["tool_id"], call, time_of(event))
                self._running.add(event["tool_id"])
            case "tool_result":
                self._running.discard(event["tool_id"])
                self._answer_call(
                    event["tool_id"], event.get("output"), event["status"] != "success"
                )
            case "error":
                self._complaint = event.get("message", "")
            case "result":
                self._read_result(event)

    def _end_turn(self, finished: Finished) -> None:
        stderr = decode_lossy(finished.stderr)
        responses = [r for r in self._responses() if r.get("role") == "main"]
        reasons = responses[-1].get("finish_reasons", ()) if responses else ()
        if cut := next((r for r in reasons if r in ("length", "content_filter")), None):
            self._record.error = failures.cut_short(cut)
        elif self._failed:
            self._record.error = _failure(self._complaint or finished.failure or "", stderr)
        elif finished.code == _NO_LOGIN_EXIT:
            self._record.error = TrialError("setup", f"Gemini CLI {finished.failure}")
        elif self._record.reply is not None:
            # The events also hold the start of an answer that broke off and was asked for again.
            for file in self._chats("*.jsonl"):
                texts = [m["content"] for m in _messages(file) if m["type"] == "gemini"]
                if texts and isinstance(texts[-1], str) and self._record.reply.endswith(texts[-1]):
                    self._record.reply = texts[-1] or self._record.reply
        self._reply_parts.clear()

    def _end_trial(self) -> None:
        record = self._record
        for response in self._responses():
            is_asked_for = response.get("role") == "main" and _is_pinned(self._launch.model)
            record.answered_by(response.get("model"), aside=not is_asked_for)
        for file in self._chats("*.jsonl"):
            self._read_chat(file, in_subagent=False)
        for file in self._chats("*/*.jsonl"):
            self._read_chat(file, in_subagent=True)
        logged_input = sum(bill.usage.input_tokens or 0 for bill in record.bills)
        # The logs have each request, as tiered prices need, but not those of helper models.
        if logged_input < sum(counts["input_tokens"] for _, counts in self._stream_usages):
            record.bills.clear()
            for model, used in self._stream_usages:
                self._add_bill(model, used["input_tokens"], used["cached"], used["total_tokens"])
        for call_id, call in record.calls.items():
            if call.name == "Agent":
                report = call.result or ""
                record.add_subagent(call_id, report.partition("\nResult:\n")[2] or None)
                if failed := _SUBAGENT_FAILED.match(report):
                    record.error = record.error or _failure(failed[1], "")
        paths = (c.arguments.get("file_path") for c in record.calls.values() if not c.failed)
        if self._launch.images().keys() - {Path(str(path)).name for path in paths}:
            unseen = TrialError("agent", "Gemini CLI answered without looking at every image")
            record.error = record.error or unseen

    def _read_result(self, event: Json) -> None:
        models = event.get("stats", {}).get("models", {})
        self._stream_usages += [pair for pair in models.items() if pair[1].get("input_tokens")]
        error = event.get("error") or {}
        if event.get("status") == "success":
            self._record.reply = "".join(self._reply_parts)
        elif error.get("type") == "FatalTurnLimitedError":
            self._record.out_of_turns = True
        else:
            # The HTTP status comes only on stderr, so the error is made once the program is over.
            self._failed, self._complaint = True, error.get("message") or self._complaint

    def _answer_call(self, call_id: str, text: str | None, failed: bool) -> None:
        call = self._record.calls.get(call_id)
        denied = failed and bool(_DENIED.search(text or ""))
        self._record.update_call(call_id, result=text, failed=failed, denied=denied)
        if call and call.name == "Skill" and not failed:
            self._launch.note_fired(call.arguments["skill"])

    def _chats(self, pattern: str) -> list[Path]:
        return sorted(self._launch.config.glob(f"tmp/*/chats/{pattern}"))

    def _read_chat(self, file: Path, in_subagent: bool) -> None:
        for message in _messages(file):
            if used := message.get("tokens"):
                self._add_bill(message.get("model"), used["input"], used["cached"], used["total"])
            for logged in message.get("toolCalls", ()):
                if in_subagent and logged["name"] != "complete_task":
                    call = self._launch.tool_call(logged["name"], logged["args"], in_subagent)
                    self._record.add_call(logged["id"], call, time_of(message))
                if isinstance(logged.get("result"), list) and logged["result"]:
                    response = logged["result"][0].get("functionResponse", {}).get("response", {})
                    text = text_of(response.get("output") or response.get("error"))
                    self._answer_call(logged["id"], text, logged.get("status") != "success")

    def _responses(self) -> list[Json]:
        """The models' responses, from a file of JSON objects that may be cut off."""
        texts = re.split(r"(?<=\n})\n", read_log(self._launch.telemetry_file))
        entries = (decoded(text) or {} for text in texts if "gemini_cli.api_response" in text)
        return [entry.get("attributes", {}) for entry in entries]

    def _add_bill(self, model: str | None, input_tokens: int, cached: int, total: int) -> None:
        # Thinking is billed as output, and counted only in the total.
        self._record.add_bill(model, Usage(input_tokens, cached, total - input_tokens))


def _messages(file: Path) -> list[Json]:
    """The last state of each message in a chat's log, which repeats one whenever it grows."""
    return list({e["id"]: e for e in json_lines(read_log(file)) if "id" in e}.values())


def _failure(message: str, stderr: str) -> TrialError:
    if "TerminalQuotaError" in stderr and not _NO_CAPACITY.search(f"{message} {stderr}"):
        return TrialError("setup", f"usage limit: {failures.from_message(message).cause}")
    if statuses := _STATUS.findall(stderr):
        return failures.from_status(int(statuses[-1]), message)
    error = failures.from_message(message)
    passing = error.kind == "agent" and _PASSING.search(message)
    return TrialError("provider", error.cause) if passing else error


_PROGRAM = Program(
    command="gemini",
    npm_package="@google/gemini-cli",
    tested_version="0.72.0",
    how_to_log_in="run `gemini` and log in, or set GEMINI_API_KEY",
    account=read_account,
    launch=GeminiLaunch,
    conversation=GeminiConversation,
    names_snapshot=_is_pinned,
)
create = partial(CodingAgent, _PROGRAM)
