"""The login and provider that the user's own Claude Code has."""

import os
import re
from pathlib import Path

from liftcheck.agents.coding.account import Account, existing, only, read_settings
from liftcheck.model.agent import AgentSpec

_PROVIDER_SETTINGS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "modelOverrides"),
)
_PROVIDER_VARIABLE = re.compile(
    r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX)_\w+|\w+_PROXY|NODE_EXTRA_CA_CERTS"
    r"|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_TOKEN|CLIENT_\w+|DISABLE_EXPERIMENTAL_BETAS)"
    r"|API_TIMEOUT_MS",
    re.IGNORECASE,
)
_CLOUD_FOLDERS = {
    "CLAUDE_CODE_USE_BEDROCK": ".aws",
    "CLAUDE_CODE_USE_VERTEX": ".config/gcloud",
    "CLAUDE_CODE_USE_FOUNDRY": ".azure",
}


def read_account(spec: AgentSpec) -> Account:
    moved = os.environ.get("CLAUDE_CONFIG_DIR", "")
    folder = Path(moved or Path.home() / ".claude").absolute()
    settings = read_settings(folder / "settings.json")
    listed = settings.get("env") or {}
    env = {name: str(listed[name]) for name in listed if _PROVIDER_VARIABLE.fullmatch(name)}
    if spec.base_url:
        # Claude Code adds the version itself.
        env["ANTHROPIC_BASE_URL"] = spec.base_url.rstrip("/").removesuffix("/v1")
        env |= dict.fromkeys(_CLOUD_FOLDERS, "")
    # This keeps the stored login, in a file or the keychain, when the configuration moves.
    login = os.environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", moved and str(folder))
    env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = login
    variables = {**os.environ, **env}
    clouds = [Path.home() / path for name, path in _CLOUD_FOLDERS.items() if variables.get(name)]
    state = read_settings((folder if moved else Path.home()) / ".claude.json")
    return Account(
        model=spec.model or variables.get("ANTHROPIC_MODEL") or settings.get("model"),
        base_url=variables.get("ANTHROPIC_BASE_URL"),
        settings=only(settings, *_PROVIDER_SETTINGS),
        env=env,
        login_files=existing(Path(login or Path.home() / ".claude", ".credentials.json")),
        readable=existing(*clouds),
        state=only(state, "primaryApiKey", "oauthAccount"),
    )
