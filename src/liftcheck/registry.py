"""Agents, checks and formats by name: our own, and those of installed packages."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from liftcheck.agents import Agent

CODING_AGENTS = ("claude", "codex", "gemini", "opencode")

# Imported on use: an SDK takes a second to load.
_AGENT_MODULES = {
    **{name: f"coding.{name}" for name in CODING_AGENTS},
    **{name: name for name in ("anthropic", "openai", "local", "python")},
    "cmd": "command",
}


def agent(spec: AgentSpec) -> "Agent":
    """An installed package's agent is a Python agent under a name of its own."""
    if spec.name not in _AGENT_MODULES:
        installed = _entry_points().get("agents", {})
        if spec.name not in installed:
            raise UsageError(f'there is no agent "{spec.name}"', _agent_hint(spec.name))
        spec = replace(spec, name="python", function=_load(installed[spec.name]))
    created: Agent = import_module(f"liftcheck.agents.{_AGENT_MODULES[spec.name]}").create(spec)
    return created


def agent_names() -> list[str]:
    own = [name for name in _AGENT_MODULES if name not in ("cmd", "python")]
    return [*own, *_entry_points().get("agents", {})]


def check_keys() -> frozenset[str]:
    return frozenset(_entry_points().get("checks", {}))


def checks() -> dict[str, Callable[..., Any]]:
    return {name: _load(each) for name, each in _entry_points().get("checks", {}).items()}


def formats() -> list[Any]:
    return [_load(each) for each in _entry_points().get("formats", {}).values()]


def _agent_hint(name: str) -> str:
    if nearest := get_close_matches(name, agent_names(), n=1):
        return f'did you mean "{nearest[0]}"?'
    return f"use {', '.join(agent_names())} or python:module:function; or --cmd for any command"


@cache
def _entry_points() -> dict[str, dict[str, "EntryPoint"]]:
    from importlib.metadata import entry_points

    every = entry_points()
    return {
        kind: {each.name: each for each in every.select(group=f"liftcheck.{kind}")}
        for kind in ("agents", "checks", "formats")
    }


def _load(entry_point: "EntryPoint") -> Any:
    try:
        return entry_point.load()
    except Exception as error:
        raise UsageError(
            f'the plugin "{entry_point.name}" ({entry_point.value}) failed to load: {error!r}',
            "mend or uninstall its package",
        ) from error
