"""What the agents that talk straight to a model share: the messages and the tool loop."""

import asyncio
import base64
import re
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.agents import Agent, Conversation, failures, prices, prompting
from liftcheck.documents import IMAGE_TYPES
from liftcheck.model.agent import Task
from liftcheck.model.content import Json, digest
from liftcheck.model.subject import Tool
from liftcheck.model.transcript import (
    Event,
    Message,
    Outcome,
    ToolCall,
    Transcript,
    TrialError,
    Usage,
)
from liftcheck.system.workspace import Workspace
from liftcheck.text import decode_strict
from liftcheck.tools import Toolbox, ToolResult
from liftcheck.tools.offer import object_schema
from liftcheck.tools.results import text_result

# Replies from the model to one message from the user, unless the case sets its own limit.
_TURN_LIMIT = 20
_NAME_LENGTH = 64
# Some chat templates write the opening tag into the prompt, so that a reply has only the other.
_THINKING = re.compile(
    r"\s*(?:<think>.*?(?:</think>|\Z)|\[THINK].*?(?:\[/THINK]|\Z)|(?:(?!<think>).)*?^</think>$)\s*",
    re.S | re.M,
)


class Image(Struct, frozen=True):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Call(Struct, frozen=True):
    id: str
    name: str
    # Text where the model wrote something other than a JSON object.
    arguments: Json | str


class UserTurn(Struct, frozen=True):
    text: str
    images: tuple[Image, ...] = ()


class ModelTurn(Struct, frozen=True):
    text: str
    calls: tuple[Call, ...] = ()
    bill: prices.PricedUsage = prices.PricedUsage()
    # What the vendor wants back unchanged, such as signed thinking.
    echo: Any = None
    # Why the text ends where it does, if the model did not end it.
    cut_short: str = ""
    model: str | None = None
    # Whether reasoning came with it, apart from the text.
    reasoned: bool = False


class ResultsTurn(Struct, frozen=True):
    results: tuple[tuple[Call, ToolResult], ...]


Turn = UserTurn | ModelTurn | ResultsTurn


class Chat(Struct):
    """All that the model is sent, in no vendor's shape."""

    system: str
    tools: tuple[Tool, ...]
    turns: list[Turn]
    # For a call that stands alone: how much of its text others repeat. None for a trial's.
    shared_prefix: int | None = None

    def texts(self) -> Iterator[str]:
        """Lists what the model reads, but for schemas and reasoning, which a server may drop."""
        yield self.system
        yield from (tool.description for tool in self.tools)
        for turn in self.turns:
            if isinstance(turn, ResultsTurn):
                yield from (result.text for _, result in turn.results)
            else:
                yield without_thinking(turn.text) if isinstance(turn, ModelTurn) else turn.text


def image_in(block: Json) -> Image | None:
    """Finds the picture in an MCP content block, if it holds one that a model can be shown."""
    match block:
        case {"mimeType": str(kind), "data": str(data)} | {
            "resource": {"mimeType": str(kind), "blob": str(data)}
        } if kind in IMAGE_TYPES.values():
            return Image(kind, data)
    return None


def images_in(result: ToolResult) -> tuple[Image, ...]:
    return tuple(filter(None, map(image_in, result.content)))


def _opening(task: Task, box: Toolbox) -> Chat:
    """Makes the chat as it stands before the case's prompt."""
    subject = task.subject.text if task.subject else None
    system = prompting.paragraphs(
        prompting.siblings(task), subject, box.instructions, task.agent_input.system_suffix
    )
    tools = (
        Tool(_wire_name(t.name), t.description, object_schema(t.input_schema)) for t in box.tools
    )
    history = list(_replayed(task.agent_input.history))
    return Chat(system, tuple(tools), history, task.shared_prefix if task.bare else None)


def without_thinking(text: str) -> str:
    """Removes the reasoning that some servers leave at the start of a reply."""
    tagged = "think>" in text or "[THINK]" in text
    thinking = tagged and _THINKING.match(text)
    return text[thinking.end() :] if thinking else text


def _wire_name(name: str) -> str:
    """Gives a tool a name that model APIs take. MCP also allows dots and long names."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(plain) <= _NAME_LENGTH:
        return plain
    return f"{plain[: _NAME_LENGTH - 9]}_{digest(name)[:8]}"


def _replayed(history: tuple[Message, ...]) -> Iterator[Turn]:
    for number, message in enumerate(history):
        if message.role == "user":
            yield UserTurn(message.text)
            continue
        results = tuple(
            (
                Call(f"call_{number}_{index}", _wire_name(call.name), call.arguments),
                text_result(call.result or "", call.failed),
            )
            for index, call in enumerate(message.calls)
        )
        yield ModelTurn(message.text, tuple(call for call, _ in results))
        if results:
            yield ResultsTurn(results)


def _with_fixtures(text: str, workspace: Workspace) -> UserTurn | TrialError:
    """Puts the text of the case's files before the prompt, and attaches its images."""
    agent_input = workspace.task.agent_input
    files = workspace.files().present if agent_input.scaffold else agent_input.fixtures
    texts, images = [], []
    for file in files:
        path = PurePosixPath(file.path)
        if kind := IMAGE_TYPES.get(path.suffix.lower()):
            images.append(Image(kind, base64.b64encode(file.content).decode()))
        # With a shell, finding and reading the files is part of the task.
        elif agent_input.shell is None and ".git" not in path.parts:
            try:
                body = "[binary, not shown]" if file.is_binary else decode_strict(file.content)
            except UnicodeDecodeError:
                cause = f"{file.path} is not UTF-8, and this agent gets files only as text"
                return TrialError("scaffold", cause)
            texts.append(f'<file path="{file.path}">\n{body}\n</file>')
    return UserTurn(prompting.paragraphs(*texts, text), tuple(images))


class ChatAgent(Agent):
    """An agent that is a bare model, whose tool calls liftcheck answers."""

    # Whether the model has a provider, which may hang.
    is_remote = True

    @abstractmethod
    async def complete(self, chat: Chat) -> ModelTurn | TrialError:
        """Asks the model once."""

    @asynccontextmanager
    async def open(self, task: Task, workspace: Workspace) -> AsyncIterator[Conversation]:
        async with Toolbox(task, workspace) as box:
            yield _ToolLoop(self, workspace, box)


class _ToolLoop(Conversation):
    """Asks the model and answers its tool calls, until it replies to the user."""

    def __init__(self, agent: ChatAgent, workspace: Workspace, box: Toolbox) -> None:
        self._agent = agent
        self._workspace = workspace
        self._box = box
        self._chat = _opening(workspace.task, box)
        self._names = {_wire_name(tool.name): tool.name for tool in box.tools}
        self._bills: list[prices.PricedUsage] = []
        self._replies = 0
        # How long the model and the tools have taken, and when the request under way was sent.
        self._seconds = 0.0
        self._asked_at: float | None = None
        self._model: str | None = None
        # For each of the user's messages, what the model said and called before it replied.
        self._steps: list[list[Event]] = []

    async def send(self, text: str) -> Outcome:
        if len(self._names) < len(self._box.tools):
            cause = "two tools' names differ only in characters that the model's API does not allow"
            return TrialError("setup", cause)
        first = not self._steps
        turn = _with_fixtures(text, self._workspace) if first else UserTurn(text)
        if isinstance(turn, TrialError):
            return turn
        self._steps.append([])
        self._chat.turns.append(turn)
        self._replies = 0
        return await self.resend()

    async def resend(self) -> Outcome:
        began = time.monotonic()
        try:
            outcome = await self._answer()
        finally:
            self._seconds += time.monotonic() - began
        if isinstance(outcome, TrialError):
            return outcome
        return structs.replace(outcome, tool_calls=tuple(self._box.calls), model=self._model)

    def conclude(self, last: Outcome) -> Outcome:
        if self._agent.is_remote and self._asked_at is not None:
            waited = time.monotonic() - self._asked_at
            last = failures.unanswered(waited, self._seconds) or last
        return prices.billed(last, self._bills)

    def steps(self) -> list[list[Event]]:
        return self._steps

    async def _answer(self) -> Outcome:
        limit = self._workspace.task.agent_input.max_turns or _TURN_LIMIT
        while self._replies < limit:
            turn = await self._ask()
            if isinstance(turn, TrialError):
                return turn
            text = without_thinking(turn.text)
            if not turn.calls:
                if not text.strip() and (turn.reasoned or text != turn.text):
                    return TrialError("agent", "the model reasoned, and then gave no answer")
                return Transcript(text, ending_reason=turn.cut_short)
            results = await self._call_all(text, turn.calls)
            if self._box.fault:
                return self._box.fault
            if self._box.aborted:
                return Transcript(text, ending="aborted", ending_reason=self._box.aborted)
            self._chat.turns.append(results)
        reason = f"was still calling tools after {limit} turns"
        return Transcript("", ending="turn_limit", ending_reason=reason)

    async def _ask(self) -> ModelTurn | TrialError:
        self._asked_at = time.monotonic()
        turn = await self._agent.complete(self._chat)
        self._asked_at = None
        if isinstance(turn, TrialError):
            # A request that failed unanswered must not make the cost of the earlier ones unknown.
            if turn.usage != Usage():
                self._bills.append(prices.PricedUsage(turn.usage))
            return turn
        self._bills.append(turn.bill)
        if len(turn.text) > limits.REPLY_BYTES:
            size = limits.REPLY_BYTES // limits.MIB
            return TrialError("agent", f"the model's reply is over the limit of {size} MiB")
        self._chat.turns.append(turn)
        self._model = turn.model or self._model
        self._replies += 1
        self.paid_requests += 1
        return turn

    async def _call_all(self, remark: str, calls: tuple[Call, ...]) -> ResultsTurn:
        if remark.strip():
            self._steps[-1].append(Event("assistant", remark))
        first = len(self._box.calls)
        try:
            return ResultsTurn(tuple(await asyncio.gather(*map(self._call, calls))))
        finally:
            self._steps[-1] += (Event("call", call=call) for call in self._box.calls[first:])

    async def _call(self, call: Call) -> tuple[Call, ToolResult]:
        name = self._names.get(call.name, call.name)
        if isinstance(call.arguments, dict):
            return call, await self._box.call(name, call.arguments)
        complaint = f"Invalid arguments for {name}: not a JSON object: {call.arguments[:200]}"
        self._box.calls.append(ToolCall(name, result=complaint, failed=True))
        return call, text_result(complaint, is_error=True)
