"""Claude Code: the user's login and provider, and how a trial is started."""

import json
import re
import shlex
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

import msgspec

from liftcheck.agents.coding import claude_questions, grants
from liftcheck.agents.coding.account import Account, require_effort
from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.claude_events import ClaudeConversation, listed_name
from liftcheck.agents.coding.claude_grants import without_grants
from liftcheck.agents.coding.instructions import stage_instructions
from liftcheck.agents.coding.launch import BARE_PROMPT, CLAUDE_MODEL, Launch
from liftcheck.agents.coding.login import Login, TrialLogin
from liftcheck.agents.coding.logs import json_lines
from liftcheck.agents.coding.parts import CLAUDE_MANIFEST, Page, server_name
from liftcheck.agents.coding.settings import only, read_settings, user_home
from liftcheck.agents.coding.variables import dotenv_only, matching, without
from liftcheck.agents.prices import key_payer
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.model.transcript import Message

_PROVIDER_SETTINGS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "modelOverrides"),
    *("effortLevel", "maxEffortLevel", "modelSettings", "alwaysThinkingEnabled"),
)
_PROVIDER_VARIABLES = (
    r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX)_\w+|(?i:\w+_PROXY)|NODE_EXTRA_CA_CERTS"
    r"|CLAUDE_CODE_(SKIP_\w+_AUTH|OAUTH_TOKEN|CLIENT_\w+)|API_TIMEOUT_MS"
)
# These choose the model or its provider, how hard it thinks, or how much it sees and writes.
_TUNING_VARIABLES = (
    r"ANTHROPIC_(\w+_MODEL\w*|\w+_BASE_URL|BETAS|CUSTOM_HEADERS|FOUNDRY_RESOURCE|PROFILE"
    r"|BEDROCK_REGION_PREFIX|UNIX_SOCKET)"
    r"|CLAUDE_CODE_(USE_\w+|EXTRA_BODY|OVERRIDE_DATE|REMOVE_PROMPT_STRINGS"
    r"|DISABLE_(GIT_INSTRUCTIONS|BUNDLED_SKILLS|ATTACHMENTS|BACKGROUND_TASKS)"
    r"|\w*(MODEL|EFFORT|THINKING|_TOKENS|_CONTEXT|COMPACT|FAST_MODE|SYSTEM_PROMPT|BETAS)\w*)"
    r"|MAX_(THINKING|MCP_OUTPUT)_TOKENS|DISABLE_(INTERLEAVED_THINKING|(AUTO_)?COMPACT)"
    r"|CLAUDE_AUTOCOMPACT_PCT_OVERRIDE|FALLBACK_FOR_ALL_PRIMARY_MODELS|ENABLE_TOOL_SEARCH"
    r"|SLASH_COMMAND_TOOL_CHAR_BUDGET|BASH_MAX_OUTPUT_LENGTH"
)
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "AWS",
    "CLAUDE_CODE_USE_MANTLE": "AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "AWS",
    "CLAUDE_CODE_USE_VERTEX": "Google Cloud",
    "CLAUDE_CODE_USE_FOUNDRY": "Azure",
}
# The address too: left without its key, an app's gateway would be sent the login.
_BILLING_VARIABLES = "|".join((*_KEYS, *_CLOUDS, "ANTHROPIC_(BASE_URL|CUSTOM_HEADERS|PROFILE)"))
_TRUE = ("1", "true", "yes", "on")
_KEY_HELPER = "the key that your apiKeyHelper gives"
_KEYCHAINS = "Library/Keychains"
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
# A tool that needs a grant is offered all the same, so that a denial shows what the case needed.
_TOOLS = (*grants.FILE_TOOLS, *grants.GATED, "Skill", "Agent", "TodoWrite")
# A case gets these by asking, since they touch nothing outside the conversation.
_HARMLESS = re.compile(r"Task(Create|Get|List|Update|Stop|Output)|ToolSearch|AskUserQuestion")
# Set when liftcheck itself is run by Claude Code, or else they add plugins or hide the subject.
_INHERITED = (
    r"CLAUDECODE|CLAUDE_(EFFORT|ENV_FILE|PROJECT_DIR|PLUGIN_\w+)"
    r"|CLAUDE_CODE_(ENTRYPOINT|SSE_PORT|SIMPLE"
    r"|SAFE_MODE|\w*SESSION\w*|\w*PLUGIN\w*|SYNC_\w+|ADDITIONAL_DIRECTORIES_CLAUDE_MD"
    r"|DISABLE_CLAUDE_MDS|MESSAGING_\w+|MAX_TURNS)"
)
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Another model's answers would count as those of the one that was asked.
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "DISABLE_AUTOUPDATER": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
}
_BARE_SWITCHES = {
    # Its own marks would pay to cache the end of every prompt, which no other call repeats.
    "DISABLE_PROMPT_CACHING": "1",
    # This names the trial's folder ahead of the prompt, so that no two calls would start alike.
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    # Else an `@name` in the text brings a note that tells the model to read that file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
}
# A retry inside a trial saves the turns before it. Past these, the runner starts the trial anew.
_RETRIES = "2"
_DESCRIPTION_CHARACTERS = 4096
_APPROVING_EVENTS = ("PreToolUse", "PermissionRequest")
_HTTP_HOOK = re.compile(r"'type': 'http'")


def read_account(spec: AgentSpec) -> Account:
    home, moved = user_home(spec), spec.env.get("CLAUDE_CONFIG_DIR", "")
    folder = Path(moved or home / ".claude").absolute()
    settings = read_settings(folder / "settings.json")
    in_settings, kept = settings.get("env") or {}, f"{_PROVIDER_VARIABLES}|{_TUNING_VARIABLES}"
    # An empty value too, which is how the settings switch off a key that the shell has.
    env = {name: str(value) for name, value in in_settings.items() if re.fullmatch(kept, name)}
    if spec.base_url:
        # Claude Code adds the version itself.
        env["ANTHROPIC_BASE_URL"] = spec.base_url.rstrip("/").removesuffix("/v1")
        env |= dict.fromkeys(_CLOUDS, "")
    if spec.effort:
        require_effort(spec, ClaudeLaunch.title, _EFFORTS)
        # The variable outranks both the settings and Claude Code's own flag.
        env["CLAUDE_CODE_EFFORT_LEVEL"] = spec.effort

    # This keeps the stored login, in a file or the keychain, when the configuration moves.
    stored_in = spec.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", moved and str(folder))
    env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = stored_in
    file = Path(stored_in or home / ".claude", ".credentials.json")
    lock = file.with_name(".oauth_refresh.lock")
    login = Login(file, "claudeAiOauth", "refreshToken", "expiresAt", own_lock=lock)
    state = read_settings((folder if moved else home) / ".claude.json")
    stored_payer = _stored_payer(settings, state, read_settings(file))

    unused = dotenv_only(spec, _BILLING_VARIABLES)
    variables = without(spec.env, unused) | env
    has_exported_key = any(variables.get(name) and name not in env for name in _KEYS)
    if has_exported_key or not _payer(spec, variables, stored_payer):
        unused, variables = (), {**spec.env, **env}
    has_key = any(map(variables.get, (*_KEYS, "CLAUDE_CODE_OAUTH_TOKEN")))
    return Account(
        model=spec.model or variables.get("ANTHROPIC_MODEL") or settings.get("model"),
        base_url=variables.get("ANTHROPIC_BASE_URL"),
        payer=_payer(spec, variables, stored_payer),
        needs=rf"(ANTHROPIC|CLAUDE)_\w+|API_TIMEOUT_MS|{_TUNING_VARIABLES}",
        settings=only(settings, *_PROVIDER_SETTINGS),
        env=env,
        unused=unused,
        tuning=matching(variables, f"(?!(?:{_INHERITED})$)(?:{_TUNING_VARIABLES})"),
        login=None if has_key or _cloud(variables) or settings.get("apiKeyHelper") else login,
        cloud=_cloud(variables),
        state=only(state, "primaryApiKey", "oauthAccount"),
    )


def _cloud(variables: Mapping[str, str]) -> str | None:
    chosen = (c for name, c in _CLOUDS.items() if variables.get(name, "").lower() in _TRUE)
    return next(chosen, None)


def _payer(spec: AgentSpec, variables: Mapping[str, str], stored: str | None) -> str | None:
    """Says who is billed, in Claude Code's own order of precedence."""
    if cloud := _cloud(variables):
        return f"your {cloud} account"
    if key := key_payer(spec, variables, *_KEYS):
        return key
    if variables.get("CLAUDE_CODE_OAUTH_TOKEN") and stored != _KEY_HELPER:
        return "the Claude subscription of CLAUDE_CODE_OAUTH_TOKEN"
    return stored


def _stored_payer(settings: Json, state: Json, credentials: Json) -> str | None:
    if settings.get("apiKeyHelper"):
        return _KEY_HELPER
    if credentials.get("claudeAiOauth"):
        return "your Claude subscription"
    if state.get("primaryApiKey"):
        return "the API key that Claude Code has stored"
    # On macOS the login is in the keychain, and this is the only sign of it.
    in_keychain = sys.platform == "darwin" and state.get("oauthAccount")
    return "your Claude Code login" if in_keychain else None


class ClaudeLaunch(Launch):
    title = "Claude Code"
    config_name = "claude"

    @cached_property
    def questions(self) -> claude_questions.Questions:
        return claude_questions.Questions(self.scratch)

    def stage(self) -> None:
        self.drop_variables(_INHERITED)
        self.env.setdefault("CLAUDE_CODE_MAX_RETRIES", _RETRIES)
        self.env |= _SWITCHES | {
            "CLAUDE_CONFIG_DIR": str(self.config),
            "CLAUDE_CODE_TMPDIR": str(self.workspace.temporary),
            "XDG_CACHE_HOME": str(self.scratch / "cache"),
            "XDG_RUNTIME_DIR": str(self.workspace.temporary),
        }
        self.env |= _BARE_SWITCHES if self.task.bare else {}
        self.env["CLAUDE_ENV_FILE"] = self.shell_start_file("CLAUDECODE")
        self._share_login()
        settings = self.account.settings | {"permissions": self._permissions()}
        if self.is_confined and (helper := settings.get("apiKeyHelper")):
            file = self.token_file(["/bin/sh", "-c", str(helper)], user_home(self.spec))
            settings["apiKeyHelper"] = shlex.join(["cat", str(file)])
        settings["allowedHttpHookUrls"] = self._hook_addresses()
        if self.agent_input.user:
            settings["hooks"] = self.questions.hooks()
        self.write(self.config / "settings.json", settings)
        self.write(self.config / ".claude.json", self.account.state)
        staged = partial(without_grants, parts=self.parts, root=self.root)
        self.place(map(staged, self.parts.files.values()), self.root)
        self.place(map(staged, self.parts.sibling_files.values()), self.skills_folder)
        if self.parts.plugin and CLAUDE_MANIFEST not in self.parts.files:
            kept = only(self.parts.manifest, "skills", "mcpServers")
            self.write(self.root / CLAUDE_MANIFEST, {"name": self.parts.plugin, **kept})
        self.cannot_load("an extension's context file", self.parts.context_files())
        tools = self.task.toolset.tools if self.task.toolset else ()
        self.cannot_load(
            f"a tool's description beyond {_DESCRIPTION_CHARACTERS:,} characters",
            (tool.name for tool in tools if len(tool.description) > _DESCRIPTION_CHARACTERS),
        )
        user_text, self._project_files = stage_instructions(self, "CLAUDE.md")
        if user_text:
            self.write(self.config / "CLAUDE.md", user_text)
        if self._project_files:
            self.env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"

    def command(self) -> list[str]:
        return [
            *("claude", "--print", "--output-format", "stream-json", "--verbose"),
            # The "user" is our scratch folder; "project" would let parent folders in.
            *("--setting-sources", "user", "--permission-mode", "dontAsk"),
            *([f"--model={self.model}"] if self.model else []),
            *(self._bare_options() if self.task.bare else self._agent_options()),
        ]

    def prompt(self, typed: str) -> str:
        if self.questions.waiting:
            self.questions.answer(typed)
            return ""
        typed = super().prompt(typed)
        if not self.task.bare:
            return typed
        images = self.images().values()
        sources = ({"type": "base64", "media_type": i.media_type, "data": i.base64} for i in images)
        content: list[Json] = [{"type": "image", "source": source} for source in sources]
        shared, rest = typed[: self.task.shared_prefix], typed[self.task.shared_prefix :]
        if shared.strip() and rest.strip() and not rest.lstrip().startswith("/"):
            content.append({"type": "text", "text": shared, "cache_control": {"type": "ephemeral"}})
            typed = rest
        content.append({"type": "text", "text": typed})
        message = {"type": "user", "message": {"role": "user", "content": content}}
        return f"{json.dumps(message)}\n"

    async def check_effort(self) -> None:
        """Refuses a level that the model lacks, which Claude Code would silently lower or drop."""
        applied = await self._applied_settings()
        level = applied.get("effort", self.spec.effort)
        require_effort(self.spec, self.title, [level] if level else [], applied.get("model"))

    async def resolved_model(self) -> str | None:
        self.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(self.config)
        return (await self._applied_settings()).get("model")

    async def _applied_settings(self) -> Json:
        request = {"subtype": "get_settings"}
        asked = {"type": "control_request", "request_id": "1", "request": request}
        argv = [*self.command(), "--input-format", "stream-json"]
        for event in json_lines(await self.output_of(argv, f"{json.dumps(asked)}\n")):
            match event:
                case {"response": {"response": {"applied": dict(applied)}}}:
                    return applied
        return {}

    def _share_login(self) -> None:
        if not (login := self.account.login):
            return
        is_in_keychain = sys.platform == "darwin" and not login.file.exists()
        if self.is_confined and not is_in_keychain:
            self.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(self.config)
            self.share_login(self.config)
            return
        # Claude Code has a lock that the user's own sessions heed.
        self.login = TrialLogin(login, None)
        if self.is_confined:
            (self.workspace.home / _KEYCHAINS).parent.mkdir(exist_ok=True)
            (self.workspace.home / _KEYCHAINS).symlink_to(user_home(self.spec) / _KEYCHAINS)
            self.writable += [user_home(self.spec) / _KEYCHAINS, *filter(None, [login.own_lock])]

    def _bare_options(self) -> list[str]:
        # Not `--bare`, which ignores a subscription's login.
        return [
            *("--tools=", "--strict-mcp-config", "--disable-slash-commands"),
            *("--system-prompt", BARE_PROMPT, "--no-session-persistence"),
            *("--input-format", "stream-json"),
        ]

    def _agent_options(self) -> list[str]:
        asked = [name for name in self.agent_input.allowed_tools if _HARMLESS.fullmatch(name)]
        asked += [name for name, _ in self.grants.rules]
        asked += [claude_questions.TOOL] if self.agent_input.user else []
        tools = [name for name in dict.fromkeys((*_TOOLS, *asked)) if name not in self.withheld]
        argv = [
            *("--include-hook-events", "--forward-subagent-text"),
            f"--tools={','.join(name for name in tools if not name.startswith('mcp__'))}",
            *self._server_options(),
            *(claude_questions.OPTIONS if self.agent_input.user else ()),
        ]
        if self.agent_input.max_turns:
            argv.append(f"--max-turns={self.agent_input.max_turns}")
        argv += [f"--add-dir={f.parent}" for f in self._project_files if f.parent.is_dir()]
        if self.parts.plugin:
            argv += ["--plugin-dir", str(self.root)]
        if addition := self.system_addition():
            file = self.write(self.scratch / "system.md", addition)
            argv += ["--append-system-prompt-file", str(file)]
        if earlier := self._earlier_turns():
            argv += ["--resume", earlier]
        elif self.agent_input.most_turns == 1 and not self.agent_input.user:
            argv.append("--no-session-persistence")
        return argv

    def invoke_skill(self, skill: Page, arguments: str) -> str:
        return f"/{listed_name(skill, self.parts)} {arguments}".rstrip()

    def invoke_command(self, page: Page, arguments: str) -> str:
        return f"/{self.parts.full_name(page.path.stem)} {arguments}".rstrip()

    def after_history(self, prompt: str) -> str:
        return prompt

    def accepts_model(self, model: str) -> bool:
        return True

    def _permissions(self) -> Json:
        writable = (self.workspace.folder, self.workspace.temporary)
        denied = grants.rules(self.agent_input.disallowed_tools)
        return {
            "allow": [
                "Skill",
                *(f"Edit(/{folder}/**)" for folder in writable),
                *(f"Read(/{folder}/**)" for folder in self.readable_folders()),
                *(f"mcp__{server}" for server in self.served),
                *(grants.spell(*rule) for rule in self.grants.rules),
            ],
            # With nobody to ask, this denies the commands that only read, which else get through.
            "ask": [tool for tool in grants.GATED if not self.grants.any_of(tool)],
            "deny": [grants.spell(*rule) for rule in denied],
        }

    def _hook_addresses(self) -> list[str]:
        """The addresses of the plugin's HTTP hooks, less those whose answer can approve a call."""
        hooks = [hook for hook in self.parts.hooks if hook.action.get("type") == "http"]
        approving = {str(h.action.get("url")) for h in hooks if h.event in _APPROVING_EVENTS}
        addresses = {str(hook.action.get("url")) for hook in hooks} - approving
        # The setting takes patterns.
        allowed = sorted(address for address in addresses if "*" not in address)
        refused = [hook.event for hook in hooks if hook.action.get("url") not in allowed]
        in_skills = [s.name for s in self.parts.skills if _HTTP_HOOK.search(str(s.fields))]
        self.cannot_load("an HTTP hook that could approve a call", refused)
        self.cannot_load("a skill's own HTTP hook", in_skills)
        return allowed

    def _server_options(self) -> list[str]:
        servers = self.mocked_servers()
        # Strictness drops all of the plugin's servers, so those without a mock are put back.
        strict = not self.parts.plugin or not servers.keys().isdisjoint(self.parts.servers)
        if strict:
            servers |= self.real_servers()
        file = self.write(self.scratch / "servers.json", {"mcpServers": servers})
        return [f"--mcp-config={file}", *(["--strict-mcp-config"] if strict else [])]

    def _earlier_turns(self) -> str | None:
        folder = self.scratch / "sessions"
        if self.session_id:
            # A session that was resumed from a file goes on beside that file.
            beside = folder / f"{self.session_id}.jsonl"
            return str(beside) if beside.exists() else self.session_id
        session = self.agent_input.session or _session(self.agent_input.history, self._offered_name)
        return str(self.write(folder / "earlier.jsonl", session)) if session else None

    def _offered_name(self, tool: str) -> str:
        toolset = self.task.toolset
        if toolset and any(tool == offered.name for offered in toolset.tools):
            return server_name(f"mcp__{toolset.name}__{tool}")
        return tool


def _session(history: Sequence[Message], full_name: Callable[[str], str]) -> bytes:
    """Encodes a history as a session file. `full_name` gives a tool's name as it is offered."""
    messages = list(_messages(history, full_name))
    session_id, ids = uuid.uuid4(), [uuid.uuid4() for _ in messages]
    start = datetime.now(UTC) - timedelta(seconds=len(messages))
    return msgspec.json.Encoder().encode_lines(
        {
            "type": message["role"],
            "uuid": ids[index],
            "parentUuid": ids[index - 1] if index else None,
            "sessionId": session_id,
            "timestamp": f"{start + timedelta(seconds=index):%Y-%m-%dT%H:%M:%S}.000Z",
            "message": message,
        }
        for index, message in enumerate(messages)
    )


def _messages(history: Sequence[Message], full_name: Callable[[str], str]) -> Iterator[Json]:
    for message in history:
        content: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
        results = []
        for call in message.calls:
            call_id = f"toolu_{uuid.uuid4().hex}"
            use = {"id": call_id, "name": full_name(call.name), "input": call.arguments}
            content.append({"type": "tool_use", **use})
            result = {"tool_use_id": call_id, "content": call.result or "", "is_error": call.failed}
            results.append({"type": "tool_result", **result})
        if content:
            yield {"role": message.role, "content": content}
        if results:
            yield {"role": "user", "content": results}


_PROGRAM = Program(
    command="claude",
    npm_package="@anthropic-ai/claude-code",
    tested_version="2.1.358",
    how_to_log_in="run `claude auth login`, or set ANTHROPIC_API_KEY",
    account=read_account,
    launch=ClaudeLaunch,
    conversation=lambda launch: ClaudeConversation(launch, launch.questions),
    prices_itself=CLAUDE_MODEL.search,
    names_snapshot=lambda model: True,
)
create = partial(CodingAgent, _PROGRAM)
