"""Reads the files in which the user has set a program up."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from dotenv import dotenv_values

from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.text import decode_strict


def user_home(spec: AgentSpec) -> Path:
    return Path(spec.env.get("HOME") or Path.home())


def expand_home(path: str, spec: AgentSpec) -> Path:
    return user_home(spec) / path[2:] if path.startswith("~/") else Path(path)


def read_settings(file: Path, parse: Callable[[str], Any] = msgspec.json.decode) -> Json:
    """Reads a file of settings, which may be missing or empty."""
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


def only(settings: Mapping[str, Any], *keys: str) -> Json:
    return {key: settings[key] for key in keys if key in settings}
