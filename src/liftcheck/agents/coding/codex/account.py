"""The login and provider that the user's own Codex has."""

import os
import tomllib
from pathlib import Path

from liftcheck.agents.coding.account import Account, existing, only, read_settings, with_version
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json

_PROVIDER_SETTINGS = (
    *("model_reasoning_effort", "model_verbosity", "model_context_window", "service_tier"),
    *("chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id", "oss_provider"),
)
_RETRIES = {"request_max_retries": 1, "stream_max_retries": 1}


def read_account(spec: AgentSpec) -> Account:
    folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()
    config = read_settings(folder / "config.toml", tomllib.loads)
    login = existing(folder / "auth.json")
    name = config.get("model_provider", "openai")
    provider: Json | None = config.get("model_providers", {}).get(name)
    base_url = spec.base_url and with_version(spec.base_url)
    if provider is None and (name == "openai" or base_url):
        # The built-in provider's retries cannot be set, so it is declared anew.
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or config.get("openai_base_url")
        name, provider = "default", _openai(bool(base_url), bool(login))
    settings = only(config, *_PROVIDER_SETTINGS) | {"model_provider": name}
    if provider is not None:
        bounded = provider if name == "amazon-bedrock" else _RETRIES | provider
        settings["model_providers"] = {name: bounded | ({"base_url": base_url} if base_url else {})}
    model = spec.model or config.get("model")
    return Account(model, base_url or None, settings, login_files=login)


def _openai(elsewhere: bool, logged_in: bool) -> Json:
    provider: Json = {"name": "Custom" if elsewhere else "OpenAI", "wire_api": "responses"}
    if os.environ.get("CODEX_API_KEY"):
        return provider | {"env_key": "CODEX_API_KEY"}
    if os.environ.get("OPENAI_API_KEY") and (elsewhere or not logged_in):
        return provider | {"env_key": "OPENAI_API_KEY"}
    return provider | {"requires_openai_auth": logged_in or not elsewhere}
