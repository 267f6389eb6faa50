"""Agents, checks and formats by name: our own and installed ones, and which the options choose."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from liftcheck.diagnostics import UsageError, did_you_mean
from liftcheck.model.agent import AgentSpec
from liftcheck.options import AgentChoice, Options
from liftcheck.system import platform

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from liftcheck.agents import Agent

# Each has an adapter of its own, and is started by its name.
AGENT_CLIS = ("claude", "codex", "gemini", "opencode")
CODING_AGENTS = (*AGENT_CLIS, "acp")

_IN_A_SHELL = ("cmd", *CODING_AGENTS)
# Imported on use: an SDK takes a second to load.
_AGENT_MODULES = {
    **{name: f"coding.{name}" for name in AGENT_CLIS},
    **{name: name for name in ("anthropic", "openai", "local", "python", "acp")},
    "cmd": "command",
}
# Those that speak one protocol, so that one --base-url serves both.
_SAME_API = ({"claude", "anthropic"}, {"opencode", "openai"})


def agent_specs(options: Options) -> list[AgentSpec]:
    """Lists the agents that the options choose, a single agent once for each model."""
    if not (options.agent or options.cmd):
        raise UsageError(
            "no agent was chosen, and liftcheck never picks a paid one for you",
            f"add --agent ({', '.join(agent_names())}) or --cmd 'COMMAND', "
            "or set `agent` in liftcheck.toml",
        )
    chosen = [_parsed(named) for named in options.agent] or [AgentSpec("cmd", command=options.cmd)]
    chosen = [choice for index, choice in enumerate(chosen) if choice not in chosen[:index]]
    if options.model and chosen[1:]:
        raise UsageError(
            "--model does not say which of several agents it is for",
            "give each agent its model, as in --agent claude:haiku --agent codex:gpt-5.5",
        )
    if options.model and chosen[0].model:
        message = f"--agent {options.agent[0]} cannot go with --model"
        hint = "name the model once, either after the agent's colon or with --model"
        raise UsageError(message, hint)
    return [
        replace(
            spec,
            model=model,
            base_url=options.base_url,
            point_to_skill=options.point_to_skill,
            allow_tools=options.allow_tools,
            effort=options.effort,
        )
        for spec in chosen
        for model in options.model or (spec.model,)
    ]


def judge_specs(options: Options, agent: AgentSpec | None, needed_by: str) -> list[AgentSpec]:
    if options.judge_cmd:
        return [AgentSpec("cmd", command=options.judge_cmd)]
    # Suites written for coding agents name no judge, and expect the same login to grade them.
    if not options.judge and agent and agent.name in CODING_AGENTS:
        base_url = options.judge_base_url or agent.base_url
        return [AgentSpec(agent.name, agent.model, base_url, agent.command)]
    if not options.judge:
        raise _ask_for("judge", f'case "{needed_by}" needs a judge, and none was chosen')
    return [_beside(agent, choice, options, options.judge_base_url) for choice in options.judge]


def user_spec(options: Options, agent: AgentSpec, needed_by: str) -> AgentSpec:
    if options.user_cmd:
        return AgentSpec("cmd", command=options.user_cmd)
    if options.user:
        like_judge = _parsed(options.user).name in (_parsed(judge).name for judge in options.judge)
        base_url = options.user_base_url or (options.judge_base_url if like_judge else None)
        return _beside(agent, options.user, options, base_url)
    if not (options.judge or options.judge_cmd or agent.name in CODING_AGENTS):
        message = f'case "{needed_by}" needs a model to play its user, and none was chosen'
        raise _ask_for("user", message)
    judge = judge_specs(options, agent, needed_by)[0]
    return replace(judge, base_url=options.user_base_url or judge.base_url)


def editor_spec(options: Options, agent: AgentSpec | None) -> AgentSpec:
    if options.editor_cmd:
        return AgentSpec("cmd", command=options.editor_cmd)
    if not options.editor:
        raise _ask_for(
            "editor", "no editor was chosen, and liftcheck never picks a paid one for you"
        )
    return _beside(agent, options.editor, options, options.editor_base_url)


def label(spec: AgentSpec) -> str:
    """Spells an agent's name as the user would type it."""
    function = spec.function
    if callable(function):
        function = getattr(function, "__name__", type(function).__name__)
    command = spec.command if spec.name == "acp" else None
    return ":".join(filter(None, (spec.name, function or command or spec.model)))


def _ask_for(role: str, message: str) -> UsageError:
    return UsageError(message, f"add --{role} AGENT[:MODEL] or --{role}-cmd 'COMMAND'")


def _beside(
    agent: AgentSpec | None, named: AgentChoice, options: Options, base_url: str | None
) -> AgentSpec:
    """Specifies a judge, a user or an editor, with the agent's model and server where they fit."""
    spec = _parsed(named)
    name, model = spec.name, spec.model
    if agent and agent.name != name and options.agent[1:]:
        agent = next((other for other in agent_specs(options) if other.name == name), agent)
    if agent and (agent.name, agent.command) == (name, spec.command):
        model = model or agent.model
    shares_url = agent is None or agent.name in (name, "cmd", "python", "local")
    if agent and {agent.name, name} in _SAME_API:
        shares_url = True
    base_url = base_url or (options.base_url if shares_url and name != "acp" else None)
    return replace(spec, model=model, base_url=base_url)


def _parsed(named: AgentChoice) -> AgentSpec:
    """Reads an agent's name, and the model, the function or the command that follows it."""
    if callable(named):
        return AgentSpec("python", function=named)
    name, _, rest = str(named).strip().partition(":")
    name, incomplete = name.lower(), f'the agent "{named}" is not complete'
    if name == "acp" and not rest:
        raise UsageError(incomplete, "add its command, as in 'acp:copilot --acp'")
    if name == "cmd" or (name == "python" and not rest):
        raise UsageError(incomplete, "use python:module:function, or --cmd")
    if name == "acp":
        return AgentSpec(name, command=rest.strip())
    return AgentSpec(name, function=rest) if name == "python" else AgentSpec(name, rest or None)


def runs_in_process(spec: AgentSpec) -> bool:
    return spec.name == "python" or spec.name not in _AGENT_MODULES


def agent(spec: AgentSpec) -> "Agent":
    """Creates the agent. An installed package's is a Python agent under a name of its own."""
    if spec.name not in _AGENT_MODULES:
        installed = _installed("agents")
        if spec.name not in installed:
            raise UsageError(f'there is no agent "{spec.name}"', _agent_hint(spec.name))
        spec = replace(spec, name="python", function=_load(installed[spec.name]))
    if spec.name in _IN_A_SHELL:
        platform.require_posix("--cmd" if spec.name == "cmd" else f"--agent {spec.name}")
    created: Agent = import_module(f"liftcheck.agents.{_AGENT_MODULES[spec.name]}").create(spec)
    return created


def agent_names() -> list[str]:
    own = [name for name in _AGENT_MODULES if name not in ("cmd", "python", "acp")]
    return [*own, *_installed("agents")]


def check_keys() -> frozenset[str]:
    return frozenset(_installed("checks"))


def checks() -> dict[str, Callable[..., Any]]:
    return {name: _load(point) for name, point in _installed("checks").items()}


def formats() -> list[Any]:
    return [_load(point) for point in _installed("formats").values()]


def _agent_hint(name: str) -> str:
    for start, vendor in (("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "gemini")):
        if name.startswith(start) and any(map(str.isdigit, name)):
            return f"that is a model, which follows its agent's name, as in {vendor}:{name}"
    known = ", ".join(agent_names())
    every_way = f"use {known}, acp:COMMAND or python:module:function; or --cmd for any command"
    return did_you_mean(name, agent_names()) or every_way


@cache
def _installed(kind: str) -> dict[str, "EntryPoint"]:
    """Finds the agents, checks or formats that other packages add."""
    if not _may_have_plugins():
        return {}
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"liftcheck.{kind}")}


@cache
def _may_have_plugins() -> bool:
    """Looks quickly for any plugin, since importlib.metadata would slow down every start."""
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_distributions")]
    if len(finders) > 1 or any(map(os.path.isfile, sys.path)):
        # Not every package is in a plain folder.
        return True
    # Path would raise an error for a folder without permission. An empty entry means ".".
    homes = map(Path, filter(os.path.isdir, map(os.path.normpath, sys.path)))
    declarations = (file for home in homes for file in home.glob("*/entry_points.txt"))
    return any(
        os.access(file, os.R_OK) and b"[liftcheck." in file.read_bytes() for file in declarations
    )


def _load(entry_point: "EntryPoint") -> Any:
    try:
        return entry_point.load()
    except Exception as error:
        raise UsageError(
            f'the plugin "{entry_point.name}" ({entry_point.value}) failed to load: {error!r}',
            "fix or uninstall its package",
        ) from error
