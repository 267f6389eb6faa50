"""Claude Code."""

from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.claude.account import read_account
from liftcheck.agents.coding.claude.events import ClaudeEvents
from liftcheck.agents.coding.claude.launch import ClaudeLaunch
from liftcheck.agents.coding.launch import CLAUDE_MODEL
from liftcheck.model.agent import AgentSpec

_PROGRAM = Program(
    "claude",
    "@anthropic-ai/claude-code",
    read_account,
    ClaudeLaunch,
    ClaudeEvents,
    prices_itself=CLAUDE_MODEL.search,
)


def create(spec: AgentSpec) -> CodingAgent:
    return CodingAgent(_PROGRAM, spec)
