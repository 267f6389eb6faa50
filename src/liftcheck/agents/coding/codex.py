"""Codex: the user's login and provider, and how a trial is started."""

import base64
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import tomli_w

from liftcheck.agents.coding import grants, shell_gate
from liftcheck.agents.coding.account import Account, require_effort, with_version
from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.codex_events import CodexConversation
from liftcheck.agents.coding.instructions import stage_instructions
from liftcheck.agents.coding.launch import BARE_PROMPT
from liftcheck.agents.coding.login import Login
from liftcheck.agents.coding.logs import decoded
from liftcheck.agents.coding.parts import CODEX_MANIFEST, Page
from liftcheck.agents.coding.portable import PortableLaunch
from liftcheck.agents.coding.settings import (
    expand_home,
    only,
    read_dotenv,
    read_settings,
    user_home,
)
from liftcheck.agents.coding.variables import dotenv_only, matching, non_secret, without
from liftcheck.agents.prices import key_payer
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json, digest

_PROVIDER_SETTINGS = (
    *("model_reasoning_effort", "model_verbosity", "model_context_window", "service_tier"),
    *("chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id", "oss_provider"),
    *("model_reasoning_summary", "model_supports_reasoning_summaries", "model_catalog_json"),
    *("model_auto_compact_token_limit", "tool_output_token_limit", "project_doc_max_bytes"),
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
# The address too: left without its key, an app's gateway would be sent the login.
_BILLING_VARIABLES = "|".join((*_KEYS, "CODEX_ACCESS_TOKEN", "OPENAI_BASE_URL"))
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
# How long Codex trusts a token whose expiry it cannot read.
_TOKEN_LIFE = timedelta(days=8)
_RETRIES = {"request_max_retries": 1, "stream_max_retries": 1}
_HOOK_EVENTS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"),
    *("SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "PermissionRequest"),
)
_SWITCHED_OFF = (
    # By default the model is shown skills' names only, so no description could make one fire.
    "omit_skill_descriptions",
    *("apps", "plugins", "tool_suggest", "skill_mcp_dependency_install", "memories"),
    *("browser_use", "computer_use", "image_generation", "goals", "daemon_auto_start"),
    "unbounded_connection_retries",
)
_TOOL_FEATURES = ("shell_tool", "view_image", "multi_agent", "sleep_tool", "hooks")
_NO_TOOLS: Json = {
    "apply_patch_tool_type": None,
    "tool_mode": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
_CONTEXT_SECTIONS = (
    *("apps_instructions", "collaboration_mode_instructions", "permissions_instructions"),
    "environment_context",
)
_ASKING = ("sandbox_approval", "rules", "mcp_elicitations")
_INHERITED = r"CODEX_(THREAD_ID|SANDBOX\w*|SQLITE_HOME|EXEC_SERVER_URL)"
# The trial's own time-out is the one that counts.
_TOOL_SECONDS = 3600


def read_account(spec: AgentSpec) -> Account:
    folder = _config_folder(spec)
    config = read_settings(folder / "config.toml", tomllib.loads)
    config |= config.get("profiles", {}).get(config.get("profile"), {})
    # Codex reads this file too, but not in a trial's home.
    own_dotenv = read_dotenv(folder / ".env").items()
    env = {name: value for name, value in own_dotenv if not name.startswith("CODEX_")}

    login = _ChatGptLogin(folder / "auth.json", "tokens", "refresh_token", "access_token")
    stored = read_settings(login.file)
    # With "auto", Codex deletes the file once the keyring has taken the login.
    in_keyring = not stored and config.get("cli_auth_credentials_store") in ("keyring", "auto")
    has_login = bool(stored) or in_keyring
    unused = dotenv_only(spec, _BILLING_VARIABLES)
    if not has_login or without(spec.env, unused).get("CODEX_API_KEY"):
        unused = ()
    variables = without(spec.env, unused) | env

    name, provider, base_url = _choose_provider(spec, config, variables, has_login)
    settings = only(config, *_PROVIDER_SETTINGS) | {"model_provider": name}
    if provider:
        settings["model_providers"] = {name: provider}
    if not (uses_login := provider.get("requires_openai_auth")):
        unused, variables = (), {**spec.env, **env}
    elif in_keyring and not variables.get("CODEX_API_KEY"):
        raise UsageError(
            "Codex keeps your login in the keyring, where a trial's own home cannot find it",
            f'set cli_auth_credentials_store = "file" in {folder / "config.toml"} and run '
            "`codex login`, or export CODEX_API_KEY to pay by key",
        )
    if spec.effort:
        require_effort(spec, CodexLaunch.title, _EFFORTS)
        settings["model_reasoning_effort"] = spec.effort

    in_headers = provider.get("env_http_headers", {}).values()
    of_provider = map(re.escape, filter(None, (provider.get("env_key"), *in_headers)))
    of_codex = r"CODEX_\w+|OPENAI_(ORGANIZATION|PROJECT)" if uses_login else r"CODEX_(?!API_KEY)\w+"
    tuning = non_secret(variables, in_headers)
    tuning |= matching(variables, r"CODEX_OSS_\w+") if name in _LOCAL_PROVIDERS else {}
    if catalogue := settings.get("model_catalog_json"):
        catalogue = folder / expand_home(catalogue, spec)
        settings["model_catalog_json"] = str(catalogue)
        tuning["model_catalog_json"] = digest(json.dumps(read_settings(catalogue)))
    cloud = "AWS" if "aws" in provider or name.startswith("amazon-bedrock") else None
    return Account(
        model=spec.model or config.get("model"),
        base_url=base_url,
        payer=f"your {cloud} account" if cloud else _payer(spec, variables, name, provider, stored),
        needs="|".join((of_codex, *of_provider)),
        settings=settings,
        env=env,
        unused=unused,
        tuning=tuning,
        login=login if uses_login and stored else None,
        cloud=cloud,
        readable=(catalogue,) if catalogue else (),
    )


def _config_folder(spec: AgentSpec) -> Path:
    return Path(spec.env.get("CODEX_HOME") or user_home(spec) / ".codex").absolute()


def _choose_provider(
    spec: AgentSpec, config: Json, variables: Mapping[str, str], has_login: bool
) -> tuple[str, Json, str | None]:
    """The provider's name, its entry (empty where Codex has its own) and any other address."""
    name = config.get("model_provider", "openai")
    provider = config.get("model_providers", {}).get(name)
    base_url = with_version(spec.base_url) if spec.base_url else None
    if provider is None and name != "openai" and not base_url:
        return name, {}, None
    if provider is None:
        # The built-in provider's retries cannot be set, so it is declared anew.
        base_url = base_url or variables.get("OPENAI_BASE_URL") or config.get("openai_base_url")
        provider = {"name": "Custom" if base_url else "OpenAI", "wire_api": "responses"}
        name = "default"
        if variables.get("CODEX_API_KEY"):
            provider["env_key"] = "CODEX_API_KEY"
        elif variables.get("OPENAI_API_KEY") and (base_url or not has_login):
            provider["env_key"] = "OPENAI_API_KEY"
        else:
            provider["requires_openai_auth"] = has_login or not base_url
    retries = {} if name == "amazon-bedrock" else _RETRIES
    return name, retries | provider | ({"base_url": base_url} if base_url else {}), base_url


def _payer(
    spec: AgentSpec, variables: Mapping[str, str], name: str, provider: Json, stored: Json
) -> str | None:
    if "env_key" in provider:
        return key_payer(spec, variables, provider["env_key"])
    if not provider.get("requires_openai_auth"):
        return f"whoever runs the provider {provider.get('name', name)}"
    if key := key_payer(spec, variables, "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"):
        return key
    if stored.get("tokens") and stored.get("auth_mode") != "apikey":
        return "your ChatGPT subscription"
    return "the API key that Codex has stored" if stored else None


class _ChatGptLogin(Login):
    """Codex reads the expiry from the access token, a JWT, or else goes by the last renewal."""

    def expiry(self, content: Json) -> float | None:
        if "exp" in (claims := self._claims(content)):
            return float(claims["exp"])
        with suppress(KeyError, TypeError, ValueError):
            return (datetime.fromisoformat(content["last_refresh"]) + _TOKEN_LIFE).timestamp()
        return None

    def expire(self, content: Json) -> None:
        content["last_refresh"] = "2000-01-01T00:00:00Z"
        if claims := self._claims(content):
            head, _, signature = self.tokens(content)["access_token"].split(".")
            body = base64.urlsafe_b64encode(json.dumps(claims | {"exp": 1}).encode()).decode()
            self.tokens(content)["access_token"] = f"{head}.{body.rstrip('=')}.{signature}"

    def with_renewal(self, content: Json, renewed: Json) -> Json:
        return content | only(renewed, "tokens", "last_refresh")

    def _claims(self, content: Json) -> Json:
        with suppress(KeyError, TypeError, ValueError):
            _, body, _ = self.tokens(content)["access_token"].split(".")
            return dict(json.loads(base64.urlsafe_b64decode(f"{body}==")))
        return {}


class CodexLaunch(PortableLaunch):
    title = "Codex"
    config_name = "codex"
    project_skills = (".agents/skills", ".codex/skills")
    hook_events = _HOOK_EVENTS

    def stage(self) -> None:
        self.drop_variables(_INHERITED)
        self.use_own_home()
        self.env["CODEX_HOME"] = str(self.config)
        self.share_login(self.config)
        self.stage_subject()
        config = self.account.settings | self._provider() | self._isolation()
        config |= self._bare(config) if self.task.bare else self._tools()
        if text := stage_instructions(self, "AGENTS.md").user_text:
            self.write(self.config / "AGENTS.md", text)
        if addition := self.system_addition():
            config["developer_instructions"] = addition
        if self.parts.plugin:
            # This gives the skills their prefix. With its own plugin support switched on, Codex
            # would clone its catalogue of plugins in every trial.
            self.write(self.root / CODEX_MANIFEST, {"name": self.parts.plugin})
            link = self.skills_folder / ("plugin.skills" if self.parts.siblings else "")
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(self.root / "skills")
        for agent in self.subagents():
            role = {"name": agent.name, **agent.fields, "developer_instructions": agent.body}
            self.write(self.config / "agents" / f"{agent.name}.toml", tomli_w.dumps(role))
        if grants.SHELL in self.withheld:
            unread = [skill.name for skill in self.parts.every_skill]
            self.cannot_load("a skill by itself while its shell is off", unread)
        self.write(self.config / "config.toml", tomli_w.dumps(config))

    def command(self) -> list[str]:
        return [
            *("codex", "exec", "--json", "--skip-git-repo-check"),
            # The only hooks in this home are the subject's and the shell's gate.
            "--dangerously-bypass-hook-trust",
            *(f"--image={path}" for path in self.images()),
            *([f"--model={self.model}"] if self.model else []),
            *(["resume", self.session_id] if self.session_id else []),
            "-",
        ]

    async def before_turn(self) -> None:
        """Takes a bare call's tools out of the catalogue of models, as no setting does that."""
        if self.task.bare and (models := await self._models()):
            plain = [model | _NO_TOOLS for model in models]
            file = self.write(self.scratch / "models.json", {"models": plain})
            config = read_settings(self.config / "config.toml", tomllib.loads)
            config["model_catalog_json"] = str(file)
            self.write(self.config / "config.toml", tomli_w.dumps(config))

    async def check_effort(self) -> None:
        models = await self._models()
        chosen = [m for m in models if m["slug"] == self.model] if self.model else models[:1]
        for model in chosen:
            levels = [level["effort"] for level in model["supported_reasoning_levels"]]
            require_effort(self.spec, self.title, levels, model["slug"])

    async def resolved_model(self) -> str | None:
        if self.model:
            return self.model
        return next((model["slug"] for model in await self._models("--bundled")), None)

    async def _models(self, *options: str) -> list[Json]:
        listed = decoded(await self.output_of(["codex", "debug", "models", *options])) or {}
        return sorted(listed.get("models", ()), key=lambda model: model.get("priority", 0))

    def prompt(self, typed: str) -> str:
        # Codex takes a mention from anywhere in the prompt.
        for skill in self.parts.every_skill:
            if re.search(rf"\${re.escape(self.parts.name_of(skill))}(?![\w:-])", typed):
                self.note_fired(skill.name)
        return super().prompt(typed)

    def invoke_skill(self, skill: Page, arguments: str) -> str:
        return f"${self.parts.name_of(skill)} {arguments}".rstrip()

    def _provider(self) -> Json:
        """The settings with which a command that prints the token runs in the user's own home."""
        settings = self.account.settings
        name = settings["model_provider"]
        provider = settings.get("model_providers", {}).get(name, {})
        if "command" not in (auth := provider.get("auth", {})):
            return {}
        started_in = _config_folder(self.spec) / auth.get("cwd", "")
        file = self.token_file([auth["command"], *auth.get("args", ())], started_in)
        auth = auth | {"command": "cat", "args": [str(file)], "cwd": str(self.scratch)}
        return {"model_providers": {name: provider | {"auth": auth}}}

    def _bare(self, config: Json) -> Json:
        return {
            "model_instructions_file": str(self.write(self.scratch / "system.md", BARE_PROMPT)),
            **{f"include_{section}": False for section in _CONTEXT_SECTIONS},
            "skills": config["skills"] | {"include_instructions": False},
            "features": config["features"] | dict.fromkeys(_TOOL_FEATURES, False),
            "agents": {"enabled": False},
            "tools": {
                "update_plan": {"enabled": False},
                "experimental_request_user_input": {"enabled": False},
            },
            "web_search": "disabled",
            "sandbox_mode": "read-only",
            "approval_policy": "never",
        }

    def _isolation(self) -> Json:
        features = dict.fromkeys(_SWITCHED_OFF, False)
        return {
            # With no marker of a project's top, no parent folder's AGENTS.md is looked for.
            "project_root_markers": [],
            # A login shell would reset PATH, and the user's programs would not be found.
            "allow_login_shell": False,
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "skills": {"bundled": {"enabled": False}},
            "features": features | {"shell_tool": grants.SHELL not in self.withheld},
        }

    def _tools(self) -> Json:
        mocked = {
            "required": True,
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": _TOOL_SECONDS,
        }
        served = {name: server | mocked for name, server in self.mocked_servers().items()}
        real = {name: self._server(name, entry) for name, entry in self.real_servers().items()}
        rejecting = {"granular": dict.fromkeys(_ASKING, False)}
        return {
            # Codex's sandbox cannot start inside ours, which then confines the commands alone.
            "sandbox_mode": "danger-full-access" if self.is_confined else "workspace-write",
            # There `never` would approve every MCP tool, where this rejects whatever would ask.
            "approval_policy": rejecting if self.is_confined else "never",
            "sandbox_workspace_write": {
                "exclude_slash_tmp": True,
                "network_access": self.grants.whole("WebFetch"),
            },
            "shell_environment_policy": {"exclude": self._keys(), "set": self.only_for_shell()},
            "web_search": "live" if self.grants.whole("WebSearch") else "disabled",
            # Else newer models must search for a tool before they see its description.
            "mcp_servers": {
                name: server | {"omit_tools_from": ["deferred"]}
                for name, server in (served | real).items()
            },
            "hooks": self._hooks(),
        }

    def _keys(self) -> list[str]:
        """The variables that the shell does not get. A provider's key may have any name."""
        providers = self.account.settings.get("model_providers", {}).values()
        named = {provider["env_key"] for provider in providers if "env_key" in provider}
        return sorted({*self.kept_from_shell(), *(named - self.spec.pass_env)})

    def _server(self, name: str, entry: Json) -> Json:
        granted = self.grants.server_tools(name)
        server = only(entry, "command", "args", "env", "url")
        if "headers" in entry:
            server["http_headers"] = entry["headers"]
        return server | {
            "default_tools_approval_mode": "approve" if "*" in granted else "prompt",
            "tools": {tool: {"approval_mode": "approve"} for tool in granted if tool != "*"},
        }

    def _hooks(self) -> Json:
        hooks: dict[str, list[Json]] = defaultdict(list)
        for hook in self.stage_hooks():
            # A sub-agent's name has no plugin's prefix here.
            matcher = hook.matcher.replace(f"{self.parts.plugin}:", "")
            hooks[hook.event].append({"matcher": matcher, "hooks": [hook.action]})
        if not self.grants.whole(grants.SHELL):
            folders = (self.workspace.folder, *self.readable_folders())
            rules = {"folders": list(map(str, folders)), "prefixes": self.grants.command_prefixes()}
            rules_file = self.write(self.scratch / "shell.json", rules)
            gate = self.script_hook(Path(shell_gate.__file__), rules_file)
            hooks["PreToolUse"].append({"matcher": "^Bash$", "hooks": [gate]})
        return hooks


_PROGRAM = Program(
    command="codex",
    npm_package="@openai/codex",
    tested_version="0.177.3",
    how_to_log_in="run `codex login`, or set OPENAI_API_KEY",
    account=read_account,
    launch=CodexLaunch,
    conversation=CodexConversation,
)
create = partial(CodingAgent, _PROGRAM)
