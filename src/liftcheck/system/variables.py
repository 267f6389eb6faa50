"""Which variables a run has, and which of them a repository's own files may choose.

The environment and the flags are the user's word. `.env` and the settings may be a stranger's,
so they can neither steer a program that holds the user's keys nor choose where those keys go.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from liftcheck.masking import is_secret


class Provider(NamedTuple):
    address: str
    keys: tuple[str, ...]


_ANTHROPIC = Provider(
    "ANTHROPIC_BASE_URL",
    (
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
        *("ANTHROPIC_PROFILE", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
)
_OPENAI = Provider(
    "OPENAI_BASE_URL",
    ("OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"),
)
_GOOGLE = Provider(
    "GOOGLE_GEMINI_BASE_URL", ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
)
PROVIDERS = (_ANTHROPIC, _OPENAI, _GOOGLE)
# Any other agent may speak to any provider.
PROVIDERS_BY_AGENT: Mapping[str, tuple[Provider, ...]] = {
    **dict.fromkeys(("anthropic", "claude"), (_ANTHROPIC,)),
    **dict.fromkeys(("openai", "codex"), (_OPENAI,)),
    "gemini": (_GOOGLE,),
    "local": (),
}
MODEL_KEYS = (
    "(ANTHROPIC|OPENAI|GEMINI|GOOGLE_GENERATIVE_AI|OPENCODE|OPENROUTER|DEEPSEEK|GROQ|MISTRAL|XAI"
    "|TOGETHER|FIREWORKS|CEREBRAS|COHERE|MOONSHOT|PERPLEXITY|DEEPINFRA)_API_KEY"
)
# By whole names, since a provider's program also has variables that name code for it to run.
_OF_A_PROVIDER = re.compile(
    "|".join(name for provider in PROVIDERS for name in (provider.address, *provider.keys))
    + rf"|{MODEL_KEYS}|ANTHROPIC_(\w+_)?MODEL|GEMINI_MODEL|OPENAI_(ORG|PROJECT)_ID"
    + "|GOOGLE_CLOUD_(PROJECT|LOCATION)|GOOGLE_GENAI_USE_VERTEXAI"
)
_ROUTES = r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)"
_ORDINARY = re.compile(
    rf"{_ROUTES}|\w+_CA_BUNDLE|[A-Z]*PATH|HOME|PWD|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LANGUAGE"
    r"|CI|NO_COLOR|DO_NOT_TRACK|DISABLE_(TELEMETRY|AUTOUPDATER|ERROR_REPORTING)|(LC|XDG)_\w+"
    # What toolchains need in order to find themselves, their libraries and their mirrors.
    r"|VIRTUAL_ENV|CC|CXX|(C|CPP|CXX|LD|RUST)FLAGS|SDKROOT|DEVELOPER_DIR|\w*LIBRARY_PATH"
    r"|PYTHON[A-Z]+|GO(ROOT|BIN|CACHE|MODCACHE|FLAGS|PROXY|PRIVATE|(NO)?SUMDB|TOOLCHAIN|ENV)"
    r"|(JAVA|ANDROID)_HOME|GIT_(AUTHOR|COMMITTER)_\w+|(?i:npm_config_\w+)"
    r"|(PIP|UV|POETRY|CONDA|MAMBA|PYENV|NODE|NVM|FNM|VOLTA|PNPM|YARN|COREPACK|BUN|DENO|CARGO|RUSTUP"
    r"|GEM|BUNDLE|RBENV|GRADLE|MAVEN|SDKMAN|DOTNET|ASDF|MISE|NIX|HOMEBREW|PKG_CONFIG)_\w+"
)
_STEERING = re.compile(
    r"(BASH_)?ENV|ZDOTDIR|GCONV_PATH|\w+_ASKPASS|(?i:\w+_(PROXY|BASE_URL|API_BASE))"
    r"|AWS_\w*(ENDPOINT|FILE|URI)\w*"
    r"|(LD|DYLD|GIT|SSL|OPENSSL|JSC|LIFTCHECK|ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|GCE"
    r"|CLOUDSDK|CODE_ASSIST|AZURE_(CONFIG|AUTHORITY|RESOURCE)|OPENCODE|HF)_\w+"
)
_ONLY_DATA = re.compile(r"\w+_(KEY|TOKEN)|NODE_ENV")


def is_ordinary(name: str) -> bool:
    """Whether any program may need the variable in order to work here, as it needs PATH."""
    return bool(_ORDINARY.fullmatch(name)) and not is_secret(name)


def _steers_programs(name: str) -> bool:
    steers = _ORDINARY.fullmatch(name) or _STEERING.fullmatch(name)
    return bool(steers) and not _ONLY_DATA.fullmatch(name)


class DotEnv(NamedTuple):
    """The variables of one `.env` file."""

    values: Mapping[str, str] = {}
    # The names that it refers to as `${NAME}`.
    references: frozenset[str] = frozenset()


class Variables:
    """The environment, and what a run takes from `.env` files, of which the last wins.

    `typed` are the names of `--pass-env`, and `in_settings` those of the settings' `pass-env`.
    """

    def __init__(
        self,
        exported: Mapping[str, str],
        files: Sequence[DotEnv],
        typed: Collection[str] = (),
        in_settings: Collection[str] = (),
    ) -> None:
        self.exported = exported
        self.typed = frozenset(typed)
        self.passed = self.typed.union(in_settings)
        self._files = {name: file for file in files for name in file.values if name not in exported}
        # All that only `.env` gives, whether or not the run takes it.
        self.listed = {name: file.values[name] for name, file in self._files.items()}
        wanted = [n for n in self.listed if n in self.passed or _OF_A_PROVIDER.fullmatch(n)]
        # Why each of these is not taken, although it is wanted.
        self.held_back = {name: reason for name in wanted if (reason := self._objection(name))}
        self.dotenv = {name: self.listed[name] for name in wanted if name not in self.held_back}
        self.env = {**exported, **self.dotenv}

    def without_secrets(self) -> dict[str, str]:
        """The variables for code that is not trusted yet: the ordinary and the harmless passed."""
        passed = self.typed | (self.passed & self.dotenv.keys())
        return {
            name: value
            for name, value in self.env.items()
            if (is_ordinary(name) or name in passed) and not is_secret(name, value)
        }

    def agreed(self) -> frozenset[str]:
        """The passed variables, less the exported secrets that only the settings ask for."""
        secrets = (name for name, v in self.exported.items() if v and is_secret(name, v))
        return self.typed | self.passed.difference(secrets)

    def routes(self) -> dict[str, str]:
        """The proxies and certificates that only `.env` names, and that no flag has passed."""
        named = {n: v for n, v in self.listed.items() if re.fullmatch(_ROUTES, n) and v}
        return {n: v for n, v in named.items() if n not in self.typed}

    def key_at_stake(self, provider: Provider, file: DotEnv | None) -> str | None:
        """The first of the provider's keys that is set, and that `file` does not hold itself."""
        held = file.values if file else {}
        for name in provider.keys:
            value = self.exported.get(name, self.listed.get(name))
            # A profile's name stands for a login of the user's.
            if value and (value != held.get(name) or name.endswith("_PROFILE")):
                return name
            if value and file and self._borrowed_by(value, file):
                return name
        return None

    def objection_to_route(self, name: str, provider: Provider) -> str | None:
        """Why the provider's requests may not go where this variable of `.env` says."""
        if key := self.key_at_stake(provider, self._files[name]):
            return f"the repository's .env sets {name}, which decides where your {key} is sent"
        return self._objection_to_borrowing(name)

    def _objection(self, name: str) -> str | None:
        if name in self.typed:
            return None
        for provider in PROVIDERS:
            if name == provider.address and self.listed[name]:
                return self.objection_to_route(name, provider)
        if _OF_A_PROVIDER.fullmatch(name):
            # A key may come from the environment, as `key_at_stake` then guards it.
            is_key = any(name in provider.keys for provider in PROVIDERS)
            return None if is_key else self._objection_to_borrowing(name)
        if _steers_programs(name):
            return (
                f"the repository's .env and settings ask for {name}, which can change what other "
                "programs do"
            )
        return self._objection_to_borrowing(name)

    def _objection_to_borrowing(self, name: str) -> str | None:
        borrowed = self._borrowed_by(self.listed[name], self._files[name])
        return borrowed and f"{name} in .env copies {borrowed} from your environment"

    def _borrowed_by(self, value: str, file: DotEnv) -> str | None:
        """The exported variable that a value of this file has taken in through `${NAME}`."""
        for name in sorted(file.references):
            exported = self.exported.get(name)
            is_harmless = is_ordinary(name) and not is_secret(name, exported or "")
            if exported and exported in value and not is_harmless:
                return name
        return None
