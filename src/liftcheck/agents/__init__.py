"""Agents: whatever can answer a trial. Each agent's module has a cheap `create(spec)`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Task
from liftcheck.model.transcript import Event, Outcome, TrialError
from liftcheck.system.workspace import Workspace


class NotLoadableError(Exception):
    """Raised by `Agent.open` where the agent would run without the subject, and measure nothing."""


class Conversation(Protocol):
    """One trial's exchange with an agent. `engine/conversation.py` decides what is sent."""

    # Answered requests that a restart would pay for again. Zero for an agent that cannot `resend`.
    paid_requests: int = 0

    async def send(self, text: str) -> Outcome:
        """Sends one message, and returns the reply with all the tool calls made so far.

        A wrong answer is a Transcript; an outage is a TrialError.
        """

    async def resend(self) -> Outcome:
        """Goes on after a provider's fault, from the request that met it."""
        return TrialError("harness", "this agent cannot repeat a request")

    def conclude(self, last: Outcome) -> Outcome:
        """Adds what holds for the whole conversation, such as its usage, to how it ended.

        Called once, when the conversation has closed, even after a time-out.
        """
        return last

    def steps(self) -> Sequence[Sequence[Event]] | None:
        """Lists, for each message, what the agent said and did, however the trial ended.

        Called after `conclude`. None where it knows no more than its replies and calls tell.
        """
        return None


class Agent(Protocol):
    identity: AgentIdentity
    abilities: Abilities

    async def start(self) -> None:
        """Gets ready before the first trial, outside any time-out. May raise UsageError."""

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        """Opens a conversation that holds the case's history, and not yet its prompt."""

    async def close(self) -> None:
        """Frees what the agent holds, whether or not it was started."""


def refuse_effort(spec: AgentSpec, agent: str, remedy: str = "leave it out") -> None:
    """Refuses --effort for an agent that has no such setting."""
    if spec.effort:
        raise UsageError(f"--effort does not apply to {agent}, which has no such setting", remedy)
