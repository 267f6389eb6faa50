"""How what a program reports reaches its trial's Recording."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

from liftcheck.agents.coding.launch import Launch
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall, TrialError
from liftcheck.system.process import Finished
from liftcheck.tools import offered

L = TypeVar("L", bound=Launch)
_ARGUMENTS = {
    "filePath": "file_path",
    "oldString": "old_string",
    "newString": "new_string",
    "agent_name": "subagent_type",
}


class Events(ABC, Generic[L]):
    def __init__(self, launch: L) -> None:
        self._launch = launch
        self._record = launch.record
        # The calls and hooks that have begun and not ended.
        self._running: set[str] = set()
        self._last_progress: float | None = None

    @abstractmethod
    def read(self, event: Json) -> None:
        """Takes one line of the program's output."""

    def read_logs(self) -> bool:
        """Takes what the running program has added to its logs. True ends the trial."""
        return False

    def asked_at(self) -> float | None:
        """Since when the program has waited for its model. None if it has not, or does not tell."""
        is_waiting = not self._running and self._record.reply is None
        return self._last_progress if is_waiting else None

    def _progressed(self, *, in_turn: bool = True) -> None:
        """Notes that the program has done something, after which it may ask its model."""
        self._last_progress = time.time() if in_turn else None

    def plan_bills_extra(self) -> None:
        """Ends the trial, and with it the run, unless the user has said what it may cost."""
        if not self._launch.spec.may_bill_extra:
            cause = "your plan is past its usage limit and bills extra usage"
            self._record.error = TrialError(
                "setup", f"{cause}; to go on and pay for that, add --max-cost USD"
            )

    @abstractmethod
    def end_turn(self, finished: Finished) -> None:
        """Completes the turn once the program has exited, or was stopped on one of its events."""

    @abstractmethod
    def conclude(self) -> None:
        """Adds what the program told only its logs. Called however the trial ended."""


class ToolNames:
    """Puts the calls of Gemini CLI and OpenCode in the terms of Claude Code, which suites use.

    `tools` maps built-in names, and `servers` the start of an MCP tool's name, to ours.
    """

    def __init__(
        self, launch: Launch, tools: Mapping[str, str], servers: Mapping[str, str]
    ) -> None:
        self._launch = launch
        self._tools = tools
        self._servers = sorted(servers.items(), key=lambda pair: -len(pair[0]))

    def call(self, name: str, arguments: object, in_subagent: bool) -> ToolCall:
        name = self._in_full(name)
        fields: Json = arguments if isinstance(arguments, dict) else {}
        if self._tools.get(name) == "Skill":
            return self._launch.skill_call(str(fields.get("name", "")), in_subagent)
        if name in self._tools:
            name, fields = self._tools[name], {_ARGUMENTS.get(k, k): v for k, v in fields.items()}
        elif server := next((pair for pair in self._servers if name.startswith(pair[0])), None):
            name = f"mcp__{server[1]}__{name.removeprefix(server[0])}"
        return ToolCall(name, fields, in_subagent=in_subagent)

    def _in_full(self, name: str) -> str:
        """Restores a long name whose middle Gemini CLI has replaced with three dots."""
        head, dots, tail = name.partition("...")
        if not dots:
            return name
        names = (
            start + offer.tool.name
            for offer in offered(self._launch.task).values()
            for start, server in self._servers
            if server == offer.server
        )
        return next((full for full in names if full.startswith(head) and full.endswith(tail)), name)
