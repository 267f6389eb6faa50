"""An ACP agent's tool calls, in the names that suites use, and which of them are granted."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import urlsplit

from acp import schema
from msgspec import structs

from liftcheck.agents.acp.launch import AcpLaunch
from liftcheck.agents.coding.grants import NETWORK, SHELL
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall
from liftcheck.tools import offered

Update = schema.ToolCallStart | schema.ToolCallUpdate

# The tools that each kind of call may be. The protocol has kinds, and seldom names.
_TOOLS = {
    "execute": (SHELL,),
    "read": ("Read", "Glob", "Grep"),
    "search": ("Grep", "Glob", "WebSearch"),
    "edit": ("Edit", "Write", "NotebookEdit"),
    "delete": ("Edit", "Write"),
    "move": ("Edit", "Write"),
    "fetch": NETWORK,
}
_OTHER_TOOLS = ("Skill", "Agent", "Task", "TodoWrite", "AskUserQuestion", "WebSearch")
# Agents run these without asking, as they would their tools for reading.
_READING = ("cat", "cd", "find", "grep", "head", "ls", "pwd", "rg", "tail", "wc")
_BETWEEN_COMMANDS = re.compile(r"&&|\|\||[;|\n]")
_MORE_THAN_A_COMMAND = re.compile(r"[`<>&]|\$\(")


@dataclass
class ReportedCall:
    """All that the agent has said of one call."""

    kind: str = "other"
    # Its name and its titles, in the order in which they came.
    labels: list[str] = field(default_factory=list)
    arguments: Json = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    diff: schema.FileEditToolCallContent | None = None
    result: str | None = None
    status: str = "pending"
    # None where the agent has not asked.
    permitted: bool | None = None

    def add(self, update: Update, *, is_request: bool = False) -> None:
        """Takes in an update. A request for permission words things anew, so it only fills gaps."""
        self.labels += filter(None, (update.name, update.title))
        if update.kind and not (is_request and self.kind != "other"):
            self.kind = update.kind
        if isinstance(update.raw_input, dict) and not (is_request and self.arguments):
            self.arguments = update.raw_input or self.arguments
        self.paths += [location.path for location in update.locations or ()]
        self.status = update.status or self.status
        texts = []
        for part in update.content or ():
            if isinstance(part, schema.FileEditToolCallContent):
                self.diff = part
                self.paths.append(part.path)
            elif isinstance(part, schema.ContentToolCallContent):
                texts.append(getattr(part.content, "text", ""))
        if self.status in ("completed", "failed"):
            self.result = "\n".join(texts) or _text_of(update.raw_output) or self.result

    @property
    def command(self) -> str:
        command = self.arguments.get("command")
        return command if isinstance(command, str) else ""


class CallReader:
    def __init__(self, launch: AcpLaunch) -> None:
        self._launch = launch
        self._offered = offered(launch.task)

    def is_granted(self, call: ReportedCall) -> bool:
        launch, grants = self._launch, self._launch.grants
        if launch.task.bare:
            return False
        if self._mock(call) or self._skill(call):
            return True
        if call.kind == "execute":
            return grants.whole(SHELL) or _starts_with(call.command, grants.command_prefixes())
        if call.kind == "fetch":
            host = urlsplit(str(call.arguments.get("url", ""))).hostname
            return grants.whole("WebFetch") or ("WebFetch", f"domain:{host}") in grants.rules
        if call.kind in _TOOLS:
            is_inside = all(self._is_inside(path, call) for path in call.paths)
            is_bounded = is_inside and bool(call.paths or launch.is_confined)
            return is_bounded and self._by_kind(call).name not in launch.withheld
        return call.kind == "think" or any(map(grants.whole, call.labels))

    def oversteps(self, call: ReportedCall) -> str | None:
        """The tool that the agent has used without asking, and without a grant."""
        if call.permitted is not None or call.status != "completed" or self.is_granted(call):
            return None
        if call.kind == "execute":
            prefixes = (*_READING, *self._launch.grants.command_prefixes())
            return None if _starts_with(call.command, prefixes) else SHELL
        return "WebFetch" if call.kind == "fetch" else None

    def unreadable_page(self, calls: Collection[ReportedCall]) -> str | None:
        """A skill or instruction file that the agent tried to read, and never got."""
        loaded = {self._skill(call) for call in calls if call.status == "completed"}
        failed = [call for call in calls if call.kind == "read" and call.status == "failed"]
        failures = "\n".join(text for call in failed for text in (*call.paths, call.result or ""))
        for path, name in self._launch.pages.items():
            if name not in loaded and str(path) in failures:
                return str(path.relative_to(self._launch.workspace.folder))
        return None

    def tool_calls(
        self, calls: dict[str, ReportedCall], served: Sequence[ToolCall]
    ) -> dict[str, ToolCall]:
        """Puts the calls in our terms. A mock's has the arguments that the toolbox saw."""
        unmatched, named = list(served), {}
        for call_id, call in calls.items():
            own = self._by_kind(call)
            mock = self._mock(call)
            twins = (
                twin
                for twin in unmatched
                if (twin.name == mock or (not mock and call.arguments and call.kind == "other"))
                and call.arguments in ({}, twin.arguments)
            )
            if twin := next(twins, None):
                unmatched.remove(twin)
                mock, own = twin.name, structs.replace(own, arguments=twin.arguments)
            if mock:
                offer = self._offered[mock]
                own = ToolCall(f"mcp__{offer.server}__{offer.tool.name}", own.arguments)
            failed, denied = call.status == "failed", call.permitted is False
            named[call_id] = structs.replace(own, result=call.result, failed=failed, denied=denied)
        return named

    def _by_kind(self, call: ReportedCall) -> ToolCall:
        """The call under the name of its kind, with what else it may have been."""
        if skill := self._skill(call):
            return self._launch.skill_call(skill, in_subagent=False)
        tools, arguments = _TOOLS.get(call.kind), call.arguments
        if tools is None:
            name = call.labels[0] if call.labels else "unknown"
            return ToolCall(name, arguments, might_be=_OTHER_TOOLS)
        if call.kind == "edit" and call.diff:
            tools = ("Edit" if call.diff.old_text else "Write",)
            arguments = {"file_path": call.diff.path, **arguments}
        elif call.kind == "read" and call.paths and "pattern" not in arguments:
            tools, arguments = ("Read",), {"file_path": call.paths[0], **arguments}
        return ToolCall(tools[0], arguments, might_be=() if call.command else tools)

    def _mock(self, call: ReportedCall) -> str | None:
        """The toolbox's name for the tool, if the call's label is made of it and its server."""
        labels = {_letters(re.split("[(:]", label)[0]) for label in call.labels}
        for name, offer in self._offered.items():
            server, tool = _letters(offer.server), _letters(offer.tool.name)
            spellings = {f"{server}{tool}", f"mcp{server}{tool}"}
            # A command or a file may have the tool's name for its title.
            is_own = call.kind == "execute" or call.paths
            if labels & (spellings if is_own else spellings | {tool}):
                return name
        return None

    def _skill(self, call: ReportedCall) -> str | None:
        """The skill or instruction file that the call loads. A judge must not see that."""
        pages, folder = self._launch.pages, self._launch.workspace.folder
        if call.kind == "read":
            return next(filter(None, (pages.get(folder / path) for path in call.paths)), None)
        if call.kind != "other":
            return None
        words = {word for label in call.labels for word in re.findall(r"[\w-]+", label)}
        named = (call.arguments.get("skill"), call.arguments.get("name"))
        quoted = (label.split('"')[1] for label in call.labels if label.startswith('"'))
        loaded = (*(named if "skill" in words else ()), *quoted)
        return next((name for name in pages.values() if name in loaded), None)

    def _is_inside(self, path: str, call: ReportedCall) -> bool:
        launch = self._launch
        real = (launch.workspace.folder / path).resolve()
        folders: list[Path] = [launch.workspace.folder, launch.workspace.temporary]
        folders += launch.added_folders() if call.kind in ("read", "search") else []
        patterns = (pattern for tool, pattern in launch.grants.rules if tool in _TOOLS[call.kind])
        return any(real.is_relative_to(folder.resolve()) for folder in folders) or any(
            fnmatch(str(real), pattern.replace("//", "/")) for pattern in patterns
        )


def _starts_with(script: str, prefixes: Sequence[str]) -> bool:
    """Whether each command of a plain script has one of these starts."""
    script = script.strip().replace("2>&1", "").replace("2>/dev/null", "")
    starts = tuple(f"{prefix} " for prefix in prefixes)
    return all(
        f"{command.strip()} ".startswith(starts) and not _MORE_THAN_A_COMMAND.search(command)
        for command in _BETWEEN_COMMANDS.split(script)
    )


def _letters(label: str) -> str:
    return re.sub(r"[\W_]", "", label).lower()


def _text_of(output: object) -> str | None:
    """The first text in a call's raw output, whose shape is each agent's own."""
    values = output.values() if isinstance(output, dict) else [output]
    return next((value for value in values if isinstance(value, str)), None)
