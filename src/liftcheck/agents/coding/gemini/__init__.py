"""Gemini CLI."""

from liftcheck.agents.coding.agent import CodingAgent, Program
from liftcheck.agents.coding.gemini.account import read_account
from liftcheck.agents.coding.gemini.events import GeminiEvents
from liftcheck.agents.coding.gemini.launch import GeminiLaunch
from liftcheck.model.agent import AgentSpec

_PROGRAM = Program("gemini", "@google/gemini-cli", read_account, GeminiLaunch, GeminiEvents)


def create(spec: AgentSpec) -> CodingAgent:
    return CodingAgent(_PROGRAM, spec)
