"""OpenCode."""

from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.opencode.account import read_account
from liftcheck.agents.coding.opencode.events import OpenCodeEvents
from liftcheck.agents.coding.opencode.launch import OpenCodeLaunch
from liftcheck.model.agent import AgentSpec

_PROGRAM = Program("opencode", "opencode-ai", read_account, OpenCodeLaunch, OpenCodeEvents)


def create(spec: AgentSpec) -> CodingAgent:
    return CodingAgent(_PROGRAM, spec)
