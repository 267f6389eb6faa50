"""Which agents and which judge the options name."""

from collections.abc import Callable
from typing import Any

from liftcheck import registry
from liftcheck.api.options import Choices
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import AgentSpec

# Those that speak one protocol, so that one --base-url serves both.
_SAME_API = ({"claude", "anthropic"}, {"opencode", "openai"})


def agent_specs(choices: Choices) -> list[AgentSpec]:
    """One for each model."""
    if not (choices.agent or choices.cmd):
        raise UsageError(
            "no agent was chosen, and liftcheck never picks a paid one for you",
            f"add --agent ({', '.join(registry.agent_names())}) or --cmd 'COMMAND', "
            "or set `agent` in liftcheck.toml",
        )
    name, function, own_model = _parsed(choices.agent) if choices.agent else ("cmd", None, None)
    if own_model and choices.model:
        raise UsageError(f"--agent {choices.agent} cannot go with --model", "name the model once")
    return [
        AgentSpec(
            name,
            model,
            choices.base_url,
            choices.cmd,
            function,
            choices.point_to_skill,
            choices.allow_tools,
        )
        for model in choices.model or (own_model,)
    ]


def judge_spec(choices: Choices, agent: AgentSpec | None, needed_by: str) -> AgentSpec:
    if choices.judge_cmd:
        return AgentSpec("cmd", command=choices.judge_cmd)
    if choices.judge:
        name, function, model = _parsed(choices.judge)
    elif agent and agent.name in registry.CODING_AGENTS:
        # Suites written for these agents name no judge, and expect the same login to grade them.
        name, function, model = agent.name, None, None
    else:
        raise UsageError(
            f'case "{needed_by}" needs a judge, and none was chosen',
            "add --judge AGENT[:MODEL] or --judge-cmd 'COMMAND'",
        )
    if agent and agent.name == name:
        model = model or agent.model
    shares_url = agent is None or agent.name in (name, "cmd", "python", "local")
    if agent and {agent.name, name} in _SAME_API:
        shares_url = True
    base_url = choices.judge_base_url or (choices.base_url if shares_url else None)
    return AgentSpec(name, model, base_url, function=function)


def _parsed(
    named: str | Callable[..., Any],
) -> tuple[str, str | Callable[..., Any] | None, str | None]:
    """The agent's name, its function and its model."""
    if callable(named):
        return "python", named, None
    name, _, rest = str(named).strip().partition(":")
    name = name.lower()
    if name == "cmd" or (name == "python" and not rest):
        raise UsageError(f'"{named}" is not complete', "use python:module:function, or --cmd")
    return (name, rest, None) if name == "python" else (name, None, rest or None)
