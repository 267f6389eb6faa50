"""The login and provider that the user's own OpenCode has."""

import os
import re
from functools import partial
from pathlib import Path

import json5

from liftcheck.agents.coding.account import Account, existing, only, read_settings, with_version
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json

_PROVIDER_SETTINGS = ("model", "small_model", "enabled_providers", "disabled_providers")
_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_FILE_REFERENCE = re.compile(r"\{file:([^}]+)\}")
# These do not speak Chat Completions, so a base URL keeps their own protocol.
_OWN_PROTOCOL = ("anthropic", "google")
_SERVER = "server"


def read_account(spec: AgentSpec) -> Account:
    settings = _user_settings()
    model = spec.model or settings.get("model") or _last_used()
    base_url = spec.base_url
    if model and "/" not in model:
        base_url = base_url or os.environ.get("OPENAI_BASE_URL")
    if base_url:
        # A server of one model, such as llama.cpp, takes any name.
        model = _point_at(with_version(base_url), model or "default", settings)
    elif model and "/" not in model:
        message = f'OpenCode names a model with its provider, and "{model}" has none'
        raise UsageError(message, f"write it as in --model openai/{model}, or add --base-url")
    cache = _folder("XDG_CACHE_HOME", ".cache")
    catalogue = existing(cache / "models.json")
    return Account(
        model=model,
        base_url=base_url or os.environ.get("OPENAI_BASE_URL"),
        settings=settings,
        env={"OPENCODE_MODELS_PATH": str(catalogue[0])} if catalogue else {},
        login_files=existing(_folder("XDG_DATA_HOME", ".local/share") / "auth.json"),
        readable=catalogue,
    )


def _point_at(base_url: str, model: str, settings: Json) -> str:
    """Returns the model's name under the provider that now has this URL."""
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


def _user_settings() -> Json:
    folders = [_folder("XDG_CONFIG_HOME", ".config"), Path.home() / ".opencode"]
    folders += [Path(named)] if (named := os.environ.get("OPENCODE_CONFIG_DIR")) else []
    files = [folder / name for folder in folders for name in _CONFIG_FILES]
    files += [Path(named)] if (named := os.environ.get("OPENCODE_CONFIG")) else []
    layers = [read_settings(file, partial(_parse, folder=file.parent)) for file in files]
    try:
        layers.append(dict(_parse(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}", Path.cwd())))
    except (ValueError, TypeError) as error:
        message = f"OPENCODE_CONFIG_CONTENT is not a JSON object: {error}"
        raise UsageError(message, "mend or unset it") from None
    settings: Json = {"provider": {}}
    for layer in layers:
        settings |= only(layer, *_PROVIDER_SETTINGS)
        settings["provider"] |= layer.get("provider", {})
    return settings


def _parse(text: str, folder: Path) -> Json:
    """A file that the settings refer to, such as a key's, has to be found from another home."""
    anchored = _FILE_REFERENCE.sub(
        lambda found: f"{{file:{folder.absolute() / Path(found[1]).expanduser()}}}", text
    )
    settings: Json = json5.loads(anchored)
    return settings


def _last_used() -> str | None:
    recent = read_settings(_folder("XDG_STATE_HOME", ".local/state") / "model.json").get("recent")
    return "{providerID}/{modelID}".format(**recent[0]) if recent else None


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute() / "opencode"
