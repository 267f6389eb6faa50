"""OpenCode: the user's login and provider, how a trial is started, and what it reports."""

import json
import re
import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from copy import deepcopy
from functools import partial
from pathlib import Path

import json5
from msgspec.structs import replace

from liftcheck.agents import failures
from liftcheck.agents.coding import grants
from liftcheck.agents.coding.account import Account, require_effort, with_version
from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.conversation import CliConversation
from liftcheck.agents.coding.instructions import stage_instructions
from liftcheck.agents.coding.launch import BARE_PROMPT
from liftcheck.agents.coding.login import Login
from liftcheck.agents.coding.logs import Tail, decoded
from liftcheck.agents.coding.portable import PortableLaunch
from liftcheck.agents.coding.settings import expand_home, only, read_settings, user_home
from liftcheck.agents.coding.variables import dotenv_only, matching, non_secret, without
from liftcheck.agents.prices import PricedUsage, key_payer
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.model.transcript import TrialError, Usage
from liftcheck.system.process import Finished
from liftcheck.system.variables import MODEL_KEYS

_PROVIDER_SETTINGS = ("model", "small_model", "enabled_providers", "disabled_providers")
_AGENT_SETTINGS = (
    *("model", "variant", "temperature", "top_p", "options"),
    *("reasoningEffort", "textVerbosity", "thinking"),
)
_TUNING_VARIABLES = r"OPENCODE_(EXPERIMENTAL\w*|ENABLE_\w+|DISABLE_(AUTOCOMPACT|PRUNE))"
# A provider's own library reads these. Each starts with the provider's name.
_PROVIDER_VARIABLES = r"_(\w+_)?(BASE_URL|RESOURCE_NAME|GATEWAY_ID|INSTANCE_URL)"
# Where a provider's variables do not start with its name.
_OTHER_NAMES = {
    "google": r"GEMINI_API_KEY|GOOGLE_(GENERATIVE_AI_)?API_KEY",
    "github-copilot": "GITHUB_TOKEN",
    "github-models": "GITHUB_TOKEN",
    "huggingface": "HF_TOKEN",
    "moonshotai": "MOONSHOT_API_KEY",
    "togetherai": "TOGETHER_API_KEY",
    "vercel": "AI_GATEWAY_API_KEY",
    "alibaba": "DASHSCOPE_API_KEY",
    **dict.fromkeys(("zai", "zai-coding-plan", "zhipuai"), "ZHIPU_API_KEY"),
}
_ANY_PROVIDER = f"{MODEL_KEYS}|(OPENAI|ANTHROPIC)_BASE_URL"
_CLOUDS = {"amazon-bedrock": "AWS", "google-vertex": "Google Cloud", "azure": "Azure"}
_VARIABLE_REFERENCE = re.compile(r"\{env:(\w+)\}")
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_FILE_REFERENCE = re.compile(r"\{file:([^}]+)\}")
# These do not speak Chat Completions, so a base URL keeps their own protocol.
_OWN_PROTOCOL = ("anthropic", "google")
_SERVER = "server"
_TOOLS = {
    "bash": "Bash",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "apply_patch": "Edit",
    "glob": "Glob",
    "grep": "Grep",
    "task": "Agent",
    "todowrite": "TodoWrite",
    "skill": "Skill",
}
_INHERITED = r"OPENCODE(_CONFIG\w*|_PERMISSION|_DB|_PID|_AUTO_SHARE)?|XDG_\w+_HOME"
_SWITCHED_OFF = (
    *("PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE"),
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD"),
)
# The trial's own time-out is the one that counts.
_TOOL_MILLISECONDS = 3_600_000
_DENIED = re.compile(r"The user (rejected permission|has specified a rule)")
_SUBAGENT_RESULT = re.compile(r"<task_result>\n(.*)\n</task_result>", re.DOTALL)
_FAILED_REQUEST = re.compile(r'message="stream error".* error\.error="(.*?)"')
# OpenCode would go on for a minute, in silence, and has no setting for it.
_ATTEMPTS = 3
_MODELS = """
    SELECT json_extract(data, '$.modelID') AS model, session_id != :main FROM message
    WHERE model IS NOT NULL ORDER BY id
"""
# A message is made before its request is sent, and gets its calls from the answer.
_ASKED_AT = """
    SELECT json_extract(data, '$.time.created') / 1000.0 FROM message
    WHERE id = (SELECT max(id) FROM message) AND json_extract(data, '$.role') = 'assistant'
    AND NOT EXISTS (
        SELECT 1 FROM part WHERE message_id = message.id AND json_extract(data, '$.type') = 'tool'
    )
"""
# The events leave out sub-agents, and tell of a call only once it has ended.
_UNTOLD = """
    SELECT id, data, 1 FROM message WHERE session_id != :main
    UNION ALL SELECT id, data, session_id != :main FROM part
    WHERE session_id != :main OR json_extract(data, '$.state.status') = 'running' ORDER BY id
"""


def read_account(spec: AgentSpec) -> Account:
    settings = _user_settings(spec)
    build = settings.get("agent", {}).get("build", {})
    model = spec.model or build.get("model") or settings.get("model") or _last_used(spec)
    lacks_provider = model and "/" not in model
    base_url = spec.base_url or (spec.env.get("OPENAI_BASE_URL") if lacks_provider else None)
    if base_url:
        # A server of one model, such as llama.cpp, takes any name.
        model = _point_at(with_version(base_url), model or "default", settings)
    elif lacks_provider:
        message = f'OpenCode names a model with its provider, and "{model}" has none'
        raise UsageError(message, f"write it as in --model openai/{model}, or add --base-url")
    if spec.effort:
        _declare_effort(spec.effort, model, settings)

    file = _folder(spec, "XDG_DATA_HOME", ".local/share") / "auth.json"
    stored = read_settings(file)
    # Without a model, OpenCode picks among the providers for which it finds a login or a key.
    provider = model.partition("/")[0] if model else next(iter(stored), "")
    prefix = re.sub(r"\W", "_", provider.upper()) if model else r"\w+"
    billing = rf"{prefix}_BASE_URL|{_key_pattern(provider if model else '')}"
    unused = dotenv_only(spec, billing) if provider in stored else ()
    variables = without(spec.env, unused)

    needs, written = _needs(provider, settings), json.dumps(settings)
    address = f"(?!OPENAI_BASE){prefix}{_PROVIDER_VARIABLES}"
    tuning = matching(variables, f"{_TUNING_VARIABLES}|{address}")
    catalogue = list(_folder(spec, "XDG_CACHE_HOME", ".cache").glob("models.json"))
    cloud = next((cloud for name, cloud in _CLOUDS.items() if provider.startswith(name)), None)
    return Account(
        model=model,
        base_url=base_url or variables.get("OPENAI_BASE_URL"),
        payer=_payer(spec, matching(variables, needs), provider, settings, stored)
        or (cloud and f"your {cloud} account"),
        needs=needs,
        settings=settings,
        env={"OPENCODE_MODELS_PATH": str(catalogue[0])} if catalogue else {},
        unused=unused,
        tuning=tuning | non_secret(variables, _VARIABLE_REFERENCE.findall(written)),
        login=_login(file, provider) if stored else None,
        cloud=cloud,
        readable=(*catalogue, *map(Path, _FILE_REFERENCE.findall(written))),
    )


def _needs(provider: str, settings: Json) -> str:
    """A pattern for OpenCode's variables, this provider's, and those that the settings name."""
    declared = settings["provider"].get(provider, {}).get("env", ())
    named = (*declared, *_VARIABLE_REFERENCE.findall(json.dumps(settings)))
    first_word = re.escape(provider.partition("-")[0].upper())
    own = _OTHER_NAMES.get(provider, rf"{first_word}_\w+") if provider else _ANY_PROVIDER
    return "|".join((r"OPENCODE_\w+", own, *map(re.escape, named)))


def _login(file: Path, provider: str) -> Login:
    return Login(file, provider, "refresh", "expires")


def _payer(
    spec: AgentSpec, variables: Mapping[str, str], provider: str, settings: Json, stored: Json
) -> str | None:
    declared = settings["provider"].get(provider, {})
    key = str(declared.get("options", {}).get("apiKey", ""))
    if stored.get(provider, {}).get("type") == "oauth":
        return f"your {provider} login in OpenCode"
    if key and not _VARIABLE_REFERENCE.search(key):
        return f"the {provider} key in OpenCode's settings"
    if payer := key_payer(spec, variables, *_VARIABLE_REFERENCE.findall(key)):
        return payer
    if provider in stored:
        return f"the {provider} key that OpenCode has stored"
    names = [*declared.get("env", ()), *sorted(matching(variables, _key_pattern(provider)))]
    fallback = f"whoever runs the provider {provider}" if declared else None
    return key_payer(spec, variables, *names) or fallback


def _key_pattern(provider: str) -> str:
    start = re.escape(provider.partition("-")[0].upper())
    return _OTHER_NAMES.get(provider, rf"{start}\w*_API_KEY")


def _declare_effort(effort: str, model: str | None, settings: Json) -> None:
    if not model:
        raise UsageError("OpenCode's effort levels depend on the model", "add --model")
    provider, _, name = model.partition("/")
    declared = settings["provider"].get(provider, {})
    if declared.get("npm") == "@ai-sdk/openai-compatible" and name in declared.get("models", {}):
        variants = declared["models"][name].setdefault("variants", {})
        variants.setdefault(effort, {"reasoningEffort": effort})


def _declared_model(settings: Json, model: str | None) -> Json | None:
    """The model's own entry in the settings, if it has one."""
    provider, _, name = (model or "").partition("/")
    entry: Json | None = settings["provider"].get(provider, {}).get("models", {}).get(name)
    return entry


def _point_at(base_url: str, model: str, settings: Json) -> str:
    """Gives the model's provider this URL, and returns the model's name under that provider."""
    providers = settings["provider"]
    name, _, rest = model.partition("/")
    if not rest or (name not in providers and name not in _OWN_PROTOCOL):
        name, rest = _SERVER, model
        options = {"apiKey": "{env:OPENAI_API_KEY}"}
        providers[name] = {"npm": "@ai-sdk/openai-compatible", "options": options}
    provider = providers.setdefault(name, {})
    provider.setdefault("options", {})["baseURL"] = base_url
    provider.setdefault("models", {}).setdefault(rest, {})
    settings.pop("enabled_providers", None)
    return f"{name}/{rest}"


def _user_settings(spec: AgentSpec) -> Json:
    folders = [_folder(spec, "XDG_CONFIG_HOME", ".config"), user_home(spec) / ".opencode"]
    folders += [Path(named)] if (named := spec.env.get("OPENCODE_CONFIG_DIR")) else []
    files = [folder / name for folder in folders for name in _CONFIG_FILES]
    files += [Path(named)] if (named := spec.env.get("OPENCODE_CONFIG")) else []
    layers = [read_settings(file, partial(_parse, spec, file.parent)) for file in files]
    try:
        inline = spec.env.get("OPENCODE_CONFIG_CONTENT") or "{}"
        layers.append(dict(_parse(spec, Path.cwd(), inline)))
    except (ValueError, TypeError) as error:
        message = f"OPENCODE_CONFIG_CONTENT is not a JSON object: {error}"
        raise UsageError(message, "fix or unset it") from None
    settings: Json = {"provider": {}}
    for layer in layers:
        settings |= only(layer, *_PROVIDER_SETTINGS)
        settings["provider"] |= layer.get("provider", {})
        if build := only(layer.get("agent", {}).get("build", {}), *_AGENT_SETTINGS):
            settings["agent"] = {"build": settings.get("agent", {}).get("build", {}) | build}
    return settings


def _parse(spec: AgentSpec, folder: Path, text: str) -> Json:
    """Parses settings, and makes the paths in them absolute so that they hold in another home."""
    anchored = _FILE_REFERENCE.sub(
        lambda match: f"{{file:{folder.absolute() / expand_home(match[1], spec)}}}", text
    )
    settings: Json = json5.loads(anchored)
    return settings


def _last_used(spec: AgentSpec) -> str | None:
    state = read_settings(_folder(spec, "XDG_STATE_HOME", ".local/state") / "model.json")
    recent = state.get("recent")
    return "{providerID}/{modelID}".format(**recent[0]) if recent else None


def _folder(spec: AgentSpec, variable: str, default: str) -> Path:
    return Path(spec.env.get(variable) or user_home(spec) / default).absolute() / "opencode"


class OpenCodeLaunch(PortableLaunch):
    title = "OpenCode"
    tool_names = _TOOLS

    @property
    def config(self) -> Path:
        return self.workspace.home / ".config/opencode"

    @property
    def data(self) -> Path:
        return self.workspace.home / ".local/share/opencode"

    def stage(self) -> None:
        self.drop_variables(_INHERITED)
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        self.use_own_home()
        if self.grants.whole("WebSearch"):
            self.env["OPENCODE_ENABLE_EXA"] = "1"
        provider, login = (self.model or "").partition("/")[0], self.account.login
        if login and provider not in ("", login.section):
            # The case names a model of another provider.
            self.account = replace(self.account, login=_login(login.file, provider))
        if self.model != self.account.model:
            keys = matching(self.spec.env, _key_pattern(provider))
            self.env |= without(keys, self.spec.from_dotenv if login else ())
        self.env["BASH_ENV"] = self.shell_start_file("OPENCODE")
        self.share_login(self.data)
        self.stage_subject()
        user_text, project_files = stage_instructions(self, "AGENTS.md")
        if user_text:
            self.write(self.config / "AGENTS.md", user_text)
        config = deepcopy(self.account.settings) | self._settings()
        # Only Bash reads the file that takes the keys from it.
        if bash := shutil.which("bash", path=self.env.get("PATH")):
            config["shell"] = bash
        # Unless the model is declared to take images, OpenCode sends an apology instead.
        if self.images() and (model := _declared_model(config, self.model)) is not None:
            model.setdefault("modalities", {"input": ["text", "image"], "output": ["text"]})
        # Its own search is switched off, as that would reach the folders above.
        files = [file for file in project_files if file.is_file()]
        if addition := self.system_addition():
            files.append(self.write(self.scratch / "instructions.md", addition))
        config["instructions"] = list(map(str, files))
        self.write(self.config / "opencode.json", config)
        # In a new home, OpenCode would download its library for plugins on every trial.
        self.write(self.config / ".npmrc", "offline=true\n")

    def command(self) -> list[str]:
        return [
            # Without a title, OpenCode pays a model to think of one.
            *("opencode", "run", "--format", "json", "--pure", "--title", "Task"),
            *([f"--model={self.model}"] if self.model else []),
            *([f"--variant={self.spec.effort}"] if self.spec.effort else []),
            *(f"--file={path}" for path in self.images()),
            *(["--session", self.session_id] if self.session_id else []),
        ]

    async def check_effort(self) -> None:
        """Refuses a level that is not among the model's variants, which OpenCode would ignore."""
        declared = _declared_model(self.account.settings, self.model) or {}
        if self.spec.effort in declared.get("variants", {}):
            return
        provider = (self.model or "").partition("/")[0]
        listed = await self.output_of(["opencode", "models", provider, "--verbose", "--pure"])
        entry = rf"^{re.escape(self.model or '')}\n(\{{.*?^\}})"
        match = re.search(entry, listed, re.MULTILINE | re.DOTALL)
        levels = (decoded(match[1]) or {}).get("variants", {}) if match else {}
        require_effort(self.spec, self.title, list(levels), self.model)

    def accepts_model(self, model: str) -> bool:
        return "/" in model

    def _settings(self) -> Json:
        served = {
            name: {"type": "local", "command": command, "timeout": _TOOL_MILLISECONDS}
            for name, command in self.served.items()
        }
        real = {name: _server(entry) for name, entry in self.real_servers().items()}
        agents = deepcopy(self.account.settings.get("agent", {}))
        if self.task.bare:
            agents["build"] = agents.get("build", {}) | {"prompt": BARE_PROMPT}
        for agent in self.subagents():
            # In a file, so that OpenCode does not expand an `{env:...}` in the text.
            file = self.write(self.scratch / "agents" / f"{agent.name}.md", agent.body)
            agents[agent.name] = {"mode": "subagent", **agent.fields, "prompt": f"{{file:{file}}}"}
        return {
            "skills": {"paths": [str(self.root / "skills")] if self.parts.plugin else []},
            "mcp": served | real,
            "agent": agents,
            "permission": {"*": "deny"} if self.task.bare else self._permissions(),
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
            "formatter": False,
            "lsp": False,
        }

    def _permissions(self) -> Json:
        """The rules for tools, of which the last that fits decides. `ask` offers and denies."""
        readable = {f"{folder}/*": "allow" for folder in self.readable_folders()}
        rules: Json = {"external_directory": {"*": "deny", **readable}}
        for tool, name in _TOOLS.items():
            if name in self.withheld:
                rules[tool] = "deny"
            elif name in grants.GATED:
                rules[tool] = "allow" if self.grants.whole(name) else "ask"
        if rules["bash"] == "ask":
            granted = {f"{prefix} *": "allow" for prefix in self.grants.command_prefixes()}
            rules["bash"] = {"*": "ask", **granted}
        for server in self.real_servers():
            rules[f"{server}_*"] = "ask"
            rules |= {f"{server}_{tool}": "allow" for tool in self.grants.server_tools(server)}
        return rules


def _server(entry: Json) -> Json:
    if "url" in entry:
        return {"type": "remote", "url": entry["url"], "headers": entry.get("headers", {})}
    command = [entry.get("command", ""), *entry.get("args", ())]
    return {"type": "local", "command": command, "environment": entry.get("env", {})}


class OpenCodeConversation(CliConversation[OpenCodeLaunch]):
    def __init__(self, launch: OpenCodeLaunch) -> None:
        super().__init__(launch)
        self._reply_parts: list[str] = []
        self._skills_this_step: list[str] = []
        self._steps_this_turn = 0
        self._tail = Tail()
        self._failures: list[str] = []

    def _read_event(self, event: Json) -> None:
        self._launch.session_id = self._launch.session_id or event.get("sessionID")
        part = event.get("part", {})
        match event.get("type"):
            case "step_start":
                self._reply_parts.clear()
                self._record.reply = None
            case "text":
                self._reply_parts.append(part["text"])
                self._record.add_remark(part["text"], _began(part))
            case "tool_use":
                self._read_tool(part, in_subagent=False)
            case "step_finish":
                self._read_step(part)
            case "error":
                self._record.error = _failure(event["error"])

    def _poll_logs(self) -> bool:
        for file in self._launch.data.glob("log/*.log"):
            self._failures += _FAILED_REQUEST.findall(self._tail.read(file))
        if not self._failures:
            return False
        error = failures.from_message(self._failures[-1])
        # At a usage limit, OpenCode would wait for as many hours as the provider names.
        if len(self._failures) < _ATTEMPTS and not failures.is_usage_limit(error.cause):
            return False
        # OpenCode asks again only after a passing fault.
        self._record.error = error if error.kind == "setup" else TrialError("provider", error.cause)
        return True

    def _end_turn(self, finished: Finished) -> None:
        self._steps_this_turn = 0

    def _end_trial(self) -> None:
        try:
            self._read_database()
        except sqlite3.Error:
            if self._record.subagents:
                self._record.bills.append(PricedUsage())
        self._note_skills()
        # Events come as calls end; their ids rise as they begin.
        self._record.calls = dict(sorted(self._record.calls.items()))

    def _read_step(self, part: Json) -> None:
        self._failures.clear()
        self._add_bill(self._launch.model, part)
        # Only now, so that a trial which stops here has the tokens of this step.
        self._note_skills()
        self._steps_this_turn += 1
        if part.get("reason") == "tool-calls":
            limit = self._launch.agent_input.max_turns
            self._record.out_of_turns = limit is not None and self._steps_this_turn >= limit
        elif part.get("reason") in ("length", "content-filter"):
            self._record.error = failures.cut_short(part["reason"])
        elif part.get("reason") == "stop" or self._reply_parts:
            self._record.reply = "\n".join(self._reply_parts)

    def _note_skills(self) -> None:
        while self._skills_this_step:
            self._launch.note_fired(self._skills_this_step.pop(0))

    def _read_tool(self, part: Json, in_subagent: bool) -> None:
        state = part["state"]
        call = self._launch.tool_call(part["tool"], state.get("input"), in_subagent)
        if state["status"] not in ("completed", "error"):
            self._record.add_call(part["id"], call, _began(state))
            return
        failed = state["status"] == "error"
        result = state.get("error" if failed else "output") or ""
        denied = failed and bool(_DENIED.match(result))
        call = replace(call, result=result, failed=failed, denied=denied)
        self._record.add_call(part["id"], call, _began(state))
        skill = call.arguments["skill"] if call.name == "Skill" else None
        if call.name == "Agent":
            answer = _SUBAGENT_RESULT.search(result)
            self._record.add_subagent(part["id"], answer and answer[1])
        elif skill and not failed:
            self._skills_this_step.append(skill)
        elif skill and not denied and self._launch.parts.skill(skill):
            cause = f"OpenCode could not load the skill, for which it needs `rg` on PATH: {result}"
            self._record.error = TrialError("setup", cause)

    def _read_database(self) -> None:
        address = f"{(self._launch.data / 'opencode.db').as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True)) as database:
            main = {"main": self._launch.session_id}
            rows = database.execute(_UNTOLD, main).fetchall()
            for model, in_subagent in database.execute(_MODELS, main):
                self._record.answered_by(model, aside=bool(in_subagent))
            self._last_progress = next((moment for (moment,) in database.execute(_ASKED_AT)), None)
        for row_id, data, in_subagent in rows:
            entry = decoded(data) or {}
            if entry.get("type") == "tool" and row_id not in self._record.calls:
                self._read_tool(entry | {"id": row_id}, bool(in_subagent))
            elif entry.get("error"):
                self._record.error = self._record.error or _failure(entry["error"])
            elif entry.get("finish"):
                self._add_bill(entry.get("modelID"), entry)

    def _add_bill(self, model: str | None, step: Json) -> None:
        tokens = step["tokens"]
        cached, written = tokens["cache"]["read"], tokens["cache"]["write"]
        sent, output = tokens["input"] + cached + written, tokens["output"] + tokens["reasoning"]
        # OpenCode says 0 for a model whose price it does not know.
        self._record.add_bill(model, Usage(sent, cached, output, step.get("cost") or None), written)


def _began(part: Json) -> float | None:
    milliseconds = part.get("time", {}).get("start")
    return milliseconds / 1000 if milliseconds else None


def _failure(error: Json) -> TrialError:
    data = error.get("data", {})
    message = data.get("message") or error.get("name", "")
    if status := data.get("statusCode"):
        body = data.get("responseBody", "")
        whole = failures.from_status(status, f"{message} {body}", data.get("responseHeaders"))
        return replace(whole, cause=failures.from_status(status, message).cause)
    if error.get("name") == "ProviderAuthError":
        return TrialError("setup", message)
    if data.get("isRetryable"):
        return TrialError("provider", message)
    return failures.from_message(message)


_PROGRAM = Program(
    command="opencode",
    npm_package="opencode-ai",
    tested_version="1.19.5",
    how_to_log_in="run `opencode auth login`, or set the provider's key",
    account=read_account,
    launch=OpenCodeLaunch,
    conversation=OpenCodeConversation,
)
create = partial(CodingAgent, _PROGRAM)
