"""What a script is asked and what it may answer, the same for every wire protocol."""

import json
import uuid
from dataclasses import dataclass, field
from functools import cached_property

COUNTED = "counted"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict


@dataclass(frozen=True)
class Call:
    name: str
    # A string goes out as it is where the protocol allows, so that it can be broken JSON.
    arguments: dict | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:20]}", compare=False)

    @property
    def encoded(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class ToolResult:
    """`content` is the result as it was sent; `is_error` is False where a protocol has no flag."""

    name: str
    text: str
    is_error: bool = False
    content: object = None


@dataclass(frozen=True)
class Message:
    """`role` is user, assistant, or system for instructions inside the conversation."""

    role: str
    texts: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()
    results: tuple[ToolResult, ...] = ()

    @property
    def text(self):
        return "\n".join(self.texts)


@dataclass(frozen=True)
class Request:
    protocol: str
    model: str
    system: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...]
    streamed: bool
    # Names are in lower case.
    headers: dict = field(repr=False)
    body: dict = field(repr=False)

    @property
    def prompt(self):
        """The last message with text from the user."""
        said = [m.text for m in self.messages if m.role == "user" and m.text]
        return said[-1] if said else ""

    @property
    def tool_results(self):
        return [result for message in self.messages for result in message.results]

    @property
    def tool_names(self):
        return [tool.name for tool in self.tools]

    @cached_property
    def text(self):
        """The system prompt, every message and every tool result; not the tools' definitions."""
        parts = [self.system]
        for message in self.messages:
            parts += [*message.texts, *(result.text for result in message.results)]
        return "\n".join(part for part in parts if part)


@dataclass(frozen=True)
class Tokens:
    """The whole input is `fresh + cached + written`; `written` went into the cache."""

    fresh: int = 10
    cached: int = 0
    output: int = 5
    written: int = 0
    # Reasoning that only the total counts, as at xAI and Gemini's compatible endpoint.
    unlisted: int = 0

    @property
    def input(self):
        return self.fresh + self.cached + self.written


@dataclass(frozen=True)
class Say:
    """With `usage=None` no token count is sent, and with `COUNTED` the server counts for itself.

    `cut_short` reports that the output limit hit.
    """

    text: str = ""
    calls: tuple[Call, ...] | list[Call] = ()
    usage: Tokens | str | None = Tokens()
    delay: float = 0.0
    cut_short: bool = False
    # The snapshot that answers, if it is not the model that was asked for.
    model: str | None = None
    # Sent in the protocol's own way. A later request that does not bring it back is refused.
    reasoning: str | None = None
    headers: dict = field(default_factory=dict)
    # Why the reply ends, in the server's own word.
    reason: str | None = None


@dataclass(frozen=True)
class Fail:
    """An HTTP error; or half of a good answer; or silence; or a connection closed unanswered."""

    status: int = 500
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    half_body: bool = False
    hang: bool = False
    drop: bool = False
    # The vendor's name for the error, such as `insufficient_quota`.
    code: str | None = None
    # More fields of the error object, such as Google's `details`.
    fields: dict = field(default_factory=dict)


def texts_of(content):
    """The text parts of a message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return (content,)
    return tuple(block["text"] for block in content or () if "text" in block)


def decoded_call(name, arguments, call_id):
    try:
        return Call(name, json.loads(arguments), call_id)
    except ValueError:
        return Call(name, arguments, call_id)


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"
