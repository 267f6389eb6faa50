"""What a trial keeps of the user's own setup: the login and the choice of provider and model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from liftcheck.diagnostics import UsageError
from liftcheck.model.content import Json


class Account(Struct, frozen=True):
    model: str | None
    base_url: str | None
    # In the program's own settings format.
    settings: Json = {}
    env: dict[str, str] = {}
    # Shared with the user's own sessions, never copied, since a refresh spoils the old token.
    login_files: tuple[Path, ...] = ()
    # What a cloud provider's library reads, which a sandbox would hide.
    readable: tuple[Path, ...] = ()
    # Parts of a login that are kept among other state, and do not shape the answers.
    state: Json = {}


def read_settings(file: Path, parse: Callable[[str], Any] = msgspec.json.decode) -> Json:
    try:
        text = file.read_text(encoding="utf-8-sig")
        settings = parse(text) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        hint = "liftcheck takes the login and the provider from it; mend it or move it away"
        raise UsageError(f"{file} cannot be read: {error}", hint) from None
    return settings if isinstance(settings, dict) else {}


def only(settings: Mapping[str, Any], *keys: str) -> Json:
    return {key: settings[key] for key in keys if key in settings}


def existing(*paths: Path) -> tuple[Path, ...]:
    return tuple(path for path in paths if path.exists())


def with_version(base_url: str) -> str:
    """OpenAI's clients expect the `/v1` in the URL, which people leave off a bare host."""
    return base_url if urlsplit(base_url).path.strip("/") else f"{base_url.rstrip('/')}/v1"
