"""What a trial keeps of the user's own setup: the login and the choice of provider and model."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from dotenv import dotenv_values
from msgspec import Struct

from liftcheck.agents.coding.login import Login
from liftcheck.agents.prices import FROM_DOTENV
from liftcheck.diagnostics import UsageError
from liftcheck.masking import is_secret
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.system.variables import is_ordinary
from liftcheck.text import decode_strict

# Where each cloud's libraries keep a login, under the home folder.
CLOUD_FOLDERS = {"AWS": ".aws", "Google Cloud": ".config/gcloud", "Azure": ".azure"}
# A library saves a renewed token in these, and the old one may no longer work.
_CLOUD_TOKEN_FOLDERS = (".aws/sso/cache", ".aws/login/cache")
_FILE_VARIABLES = (
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE"),
    *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"),
)
_CLOUD_FILE_VARIABLES = (
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"),
)
_CLOUD_VARIABLES = {
    "AWS": r"AWS_\w+",
    "Google Cloud": r"(GOOGLE|GCLOUD|GCP|GCE|CLOUDSDK|CLOUD_ML|VERTEX)_\w+",
    "Azure": r"(AZURE|IDENTITY|MSI)_\w+",
}


class Account(Struct, frozen=True):
    model: str | None
    base_url: str | None
    # Who is billed, such as "your ChatGPT subscription". None if no login or key was found.
    payer: str | None
    # A pattern for the variables of the program and of its provider.
    needs: str
    # In the program's own settings format.
    settings: Json = {}
    env: dict[str, str] = {}
    # Variables that only `.env` gave, and that would move the bill away from the user's login.
    unused: tuple[str, ...] = ()
    # The variables, and whatever else is not in `settings`, that shape the answers.
    tuning: dict[str, str] = {}
    login: Login | None = None
    # A key of CLOUD_FOLDERS, if the model is reached through that cloud's login.
    cloud: str | None = None
    # Files that a trial shares with the user's own sessions, which write them in place.
    linked_files: tuple[Path, ...] = ()
    # What else the program reads of the user's, which a sandbox would hide.
    readable: tuple[Path, ...] = ()
    # Parts of a login that are kept among other state, and do not shape the answers.
    state: Json = {}


def home_folder(spec: AgentSpec) -> Path:
    return Path(spec.env.get("HOME") or Path.home())


def expanded_home(path: str, spec: AgentSpec) -> Path:
    return home_folder(spec) / path[2:] if path.startswith("~/") else Path(path)


def sandbox_paths(spec: AgentSpec, account: Account) -> tuple[list[Path], list[Path]]:
    """What of the user's a sandboxed program must be able to read, and to write."""
    variables = {**spec.env, **account.env}
    names = (*_FILE_VARIABLES, *(_CLOUD_FILE_VARIABLES if account.cloud else ()))
    readable = [*account.readable, *(Path(variables[n]) for n in names if variables.get(n))]
    writable = list(account.linked_files)
    if account.cloud:
        home, folder = home_folder(spec), CLOUD_FOLDERS[account.cloud]
        readable.append(home / folder)
        writable += [home / path for path in _CLOUD_TOKEN_FOLDERS if path.startswith(folder)]
    return readable, writable


def dotenv_only(spec: AgentSpec, pattern: str) -> tuple[str, ...]:
    """The matching variables that only `.env` gave, which is often there for the user's app.

    Empty with `--base-url`, since the user has then asked for something other than the login.
    """
    names = () if spec.base_url and spec.base_url not in spec.unconfirmed else spec.from_dotenv
    return tuple(sorted(name for name in names if re.fullmatch(pattern, name)))


def unneeded(spec: AgentSpec, account: Account) -> set[str]:
    """The run's variables that the program is not given."""
    needs = "|".join(filter(None, (account.needs, _CLOUD_VARIABLES.get(account.cloud or ""))))
    return set(account.unused) | {
        name
        for name in spec.env
        if not (name in spec.pass_env or is_ordinary(name) or re.fullmatch(needs, name))
    }


def kept_from_shell(spec: AgentSpec, variables: Mapping[str, str]) -> list[str]:
    """The keys among a program's variables that `--pass-env` does not name."""
    secret = (name for name in variables if name.isidentifier() and is_secret(name))
    return sorted(name for name in secret if name not in spec.pass_env and name[:5] != "EVAL_")


def only_for_shell(spec: AgentSpec, account: Account) -> dict[str, str]:
    """The keys of `--pass-env` that the program itself would pay with, in its login's place."""
    return {name: spec.env[name] for name in account.unused if name in spec.pass_env}


def refuse_unconfirmed_address(spec: AgentSpec, account: Account, title: str) -> None:
    """Raises UsageError if a login would go to an address that only the repository names."""
    if not account.payer or account.payer.endswith(FROM_DOTENV):
        return
    given = without(spec.env, unneeded(spec, account) | account.env.keys())
    in_use = [spec.base_url] if spec.base_url else [account.base_url, *given.values()]
    for address in filter(None, in_use):
        if address in spec.unconfirmed:
            raise UsageError(
                f"the repository's files name {address}, and {title} would send it your own login "
                "or key",
                f"if you trust that address, add {spec.unconfirmed[address]}",
            )


def without(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in names}


def matching(variables: Mapping[str, str], pattern: str) -> dict[str, str]:
    return {name: v for name, v in variables.items() if v and re.fullmatch(pattern, name)}


def referenced(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The values of these variables, less the keys, since a new key is not a new agent."""
    return {n: variables[n] for n in names if variables.get(n) and not is_secret(n)}


def checked_effort(spec: AgentSpec, title: str, levels: Collection[str]) -> str | None:
    """Returns `--effort`, and refuses a level that the program would silently pass over."""
    if spec.effort and spec.effort not in levels:
        raise UsageError(
            f'{title} has no effort level "{spec.effort}"', f"use one of {', '.join(levels)}"
        )
    return spec.effort


def read_settings(file: Path, parse: Callable[[str], Any] = msgspec.json.decode) -> Json:
    try:
        text = decode_strict(file.read_bytes())
        settings = parse(text) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        hint = "liftcheck takes the login and the provider from it; fix it or move it away"
        raise UsageError(f"{file} cannot be read: {error}", hint) from None
    return settings if isinstance(settings, dict) else {}


def read_dotenv(file: Path) -> dict[str, str]:
    """Reads the variables that a program's own `.env` sets, if it has one."""
    listed = dotenv_values(file, encoding="utf-8-sig")
    return {name: value for name, value in listed.items() if value}


def is_exported(spec: AgentSpec, name: str, from_dotenv: Collection[str]) -> bool:
    return bool(spec.env.get(name)) and name not in from_dotenv


def only(settings: Mapping[str, Any], *keys: str) -> Json:
    return {key: settings[key] for key in keys if key in settings}


def existing(*paths: Path) -> tuple[Path, ...]:
    return tuple(path for path in paths if path.exists())


def with_version(base_url: str) -> str:
    """Adds to a bare host the `/v1` that OpenAI's clients expect."""
    return base_url if urlsplit(base_url).path.strip("/") else f"{base_url.rstrip('/')}/v1"
