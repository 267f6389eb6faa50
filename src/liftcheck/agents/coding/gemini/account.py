"""The login and provider that the user's own Gemini CLI has."""

import os
import re
from pathlib import Path

import json5
from dotenv import dotenv_values

from liftcheck.agents.coding.account import Account, existing, only, read_settings
from liftcheck.model.agent import AgentSpec

_PROVIDER_VARIABLE = re.compile(r"GEMINI_(API_KEY\w*|MODEL)|GOOGLE_\w+")
_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")


def read_account(spec: AgentSpec) -> Account:
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute()
    folder = home / ".gemini"
    settings = read_settings(folder / "settings.json", json5.loads)
    env = {
        name: value
        for file in (home / ".env", folder / ".env")
        for name, value in dotenv_values(file, encoding="utf-8-sig").items()
        if value and _PROVIDER_VARIABLE.fullmatch(name) and name not in os.environ
    }
    if spec.base_url:
        # Gemini CLI adds the version itself.
        env["GOOGLE_GEMINI_BASE_URL"] = re.sub(r"(/v1(beta)?)?/*$", "", spec.base_url, count=1)
    variables = {**os.environ, **env}
    auth = settings.get("security", {}).get("auth", {})
    # Without this, a base URL makes Gemini CLI pick a kind of login that it then refuses.
    if variables.get("GEMINI_API_KEY") and (spec.base_url or not auth.get("selectedType")):
        auth = {"selectedType": "gemini-api-key"}
    named = settings.get("model")
    model = named.get("name") if isinstance(named, dict) else named
    return Account(
        model=spec.model or variables.get("GEMINI_MODEL") or model,
        base_url=variables.get("GOOGLE_GEMINI_BASE_URL"),
        settings=only(settings, "modelConfigs") | {"security": {"auth": auth}},
        env=env,
        login_files=existing(*(folder / name for name in _LOGIN_FILES)),
        readable=existing(Path.home() / ".config/gcloud")
        if auth.get("selectedType") == "vertex-ai"
        else (),
    )
