"""What a trial keeps of the user's own setup: the login and the choice of provider and model."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from liftcheck.agents.coding.login import Login
from liftcheck.agents.coding.settings import user_home
from liftcheck.agents.coding.variables import without
from liftcheck.agents.prices import FROM_DOTENV
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec
from liftcheck.model.content import Json
from liftcheck.system.variables import is_ordinary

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

    def unneeded(self, spec: AgentSpec) -> set[str]:
        """The run's variables that the program is not given."""
        needs = f"{self.needs}|{_CLOUD_VARIABLES[self.cloud]}" if self.cloud else self.needs
        return set(self.unused) | {
            name
            for name in spec.env
            if not (name in spec.pass_env or is_ordinary(name) or re.fullmatch(needs, name))
        }

    def sandbox_paths(self, spec: AgentSpec) -> tuple[list[Path], list[Path]]:
        """What of the user's a sandboxed program must be able to read, and to write."""
        variables = {**spec.env, **self.env}
        names = (*_FILE_VARIABLES, *(_CLOUD_FILE_VARIABLES if self.cloud else ()))
        readable = [*self.readable, *(Path(variables[n]) for n in names if variables.get(n))]
        writable = list(self.linked_files)
        if self.cloud:
            home, folder = user_home(spec), CLOUD_FOLDERS[self.cloud]
            readable.append(home / folder)
            writable += [home / path for path in _CLOUD_TOKEN_FOLDERS if path.startswith(folder)]
        return readable, writable

    def refuse_unconfirmed_address(self, spec: AgentSpec, title: str) -> None:
        """Raises UsageError if a login would go to an address that only the repository names."""
        if not self.payer or self.payer.endswith(FROM_DOTENV):
            return
        given = without(spec.env, self.unneeded(spec) | self.env.keys())
        in_use = [spec.base_url] if spec.base_url else [self.base_url, *given.values()]
        if address := next((a for a in in_use if a and a in spec.unconfirmed), None):
            raise UsageError(
                f"the repository's files name {address}, and {title} would send it your own login "
                "or key",
                f"if you trust that address, add {spec.unconfirmed[address]}",
            )


def require_effort(spec: AgentSpec, title: str, levels: Sequence[str], model: object = "") -> None:
    """Refuses an `--effort` that is not among the levels, which a program would silently drop."""
    if spec.effort not in levels:
        hint = f"use one of {', '.join(levels)}" if levels[1:] else "leave out --effort"
        raise UsageError(
            f'{title} has no effort level "{spec.effort}"' + (f" for {model}" if model else ""),
            f"use --effort {levels[0]}" if len(levels) == 1 else hint,
        )


def with_version(base_url: str) -> str:
    """Adds to a bare host the `/v1` that OpenAI's clients expect."""
    return base_url if urlsplit(base_url).path.strip("/") else f"{base_url.rstrip('/')}/v1"
