"""Picks among a run's environment variables."""

import re
from collections.abc import Collection, Mapping

from liftcheck.masking import is_secret
from liftcheck.model.agent import AgentSpec


def without(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in names}


def matching(variables: Mapping[str, str], pattern: str) -> dict[str, str]:
    return {name: v for name, v in variables.items() if v and re.fullmatch(pattern, name)}


def non_secret(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The values of these variables, less the keys, since a new key is not a new agent."""
    return {n: variables[n] for n in names if variables.get(n) and not is_secret(n)}


def dotenv_only(spec: AgentSpec, pattern: str) -> tuple[str, ...]:
    """The matching variables that only `.env` gave, which is often there for the user's app.

    Empty with `--base-url`, since the user has then asked for something other than the login.
    """
    names = () if spec.base_url and spec.base_url not in spec.unconfirmed else spec.from_dotenv
    return tuple(sorted(name for name in names if re.fullmatch(pattern, name)))
