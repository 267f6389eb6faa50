"""Codex."""

from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.codex.account import read_account
from liftcheck.agents.coding.codex.events import CodexEvents
from liftcheck.agents.coding.codex.launch import CodexLaunch
from liftcheck.model.agent import AgentSpec

_PROGRAM = Program("codex", "@openai/codex", read_account, CodexLaunch, CodexEvents)


def create(spec: AgentSpec) -> CodingAgent:
    return CodingAgent(_PROGRAM, spec)
