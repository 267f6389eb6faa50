"""How a trial ends: in a Transcript or in a TrialError, never both."""

import re
from typing import Literal

from msgspec import Struct

from liftcheck.model.content import File, Json

# The parts of a Transcript that only some agents can report.
Signal = Literal["tool_calls", "skills", "files", "trace"]

# Why a trial ended whose only question was which of several skills fires first.
FIRST_SKILL_FIRED = "the first of the skills had fired"

# Where keys were masked: (which of the texts with stars, offset, length, the variable's name).
Masked = tuple[tuple[int, int, int, str], ...] | None


class Usage(Struct, frozen=True, omit_defaults=True):
    """The tokens and the money that a call took.

    None means unknown. `input_tokens` includes the cached ones, whatever the vendor does.
    """

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """One call of a tool, with its result.

    An MCP tool is named `mcp__server__tool` by coding agents, and bare by the others.
    """

    name: str
    arguments: Json = {}
    result: str | None = None
    failed: bool = False
    denied: bool = False
    mocked: bool = False
    # No mock or shell pattern of the case foresaw this call.
    unexpected: bool = False
    in_subagent: bool = False
    # Where the agent did not report the name or all the arguments: the tools that it may be.
    might_be: tuple[str, ...] = ()


class Message(Struct, frozen=True, omit_defaults=True):
    """One turn of a conversation. An assistant's calls carry their own results."""

    role: Literal["user", "assistant"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()


class Subagent(Struct, frozen=True, omit_defaults=True):
    name: str
    prompt: str = ""
    result: str | None = None


class HookEvent(Struct, frozen=True, omit_defaults=True):
    event: str
    output: str = ""
    failed: bool = False


class Event(Struct, frozen=True, omit_defaults=True):
    """One thing that happened in a trial: a message with its `text`, a `call` or a `hook`."""

    kind: Literal["user", "assistant", "call", "hook"]
    text: str = ""
    call: ToolCall | None = None
    hook: HookEvent | None = None


class FolderLayout(Struct, frozen=True, omit_defaults=True):
    """What it takes, besides the files' contents, to make a trial's folder again."""

    # Its path, where a link or a file may hold that.
    folder: str = ""
    links: dict[str, str] = {}
    # Of empty folders, and of whatever has an unusual one.
    modes: dict[str, int] = {}
    # What the checkout has and the folder lacks.
    removed: tuple[str, ...] = ()
    # The files that were written, the oldest first.
    order: tuple[str, ...] = ()
    # None where they were too large to keep.
    git_objects: tuple[File, ...] | None = ()


class Files(Struct, frozen=True, omit_defaults=True):
    """The trial's folder after the agent ran, less what it still shares with its checkout."""

    created: tuple[File, ...] = ()
    changed: tuple[File, ...] = ()
    untouched: tuple[File, ...] = ()
    deleted: tuple[str, ...] = ()
    # Of the files above, those whose content is left out because of its size.
    not_kept: tuple[str, ...] = ()
    layout: FolderLayout | None = None
    # In a coding task, the agent's work as a unified diff.
    diff: str | None = None
    # The changed and deleted files as they were before. Release 1 stored none.
    originals: tuple[File, ...] = ()

    @property
    def incomplete(self) -> str | None:
        """Why the folder cannot be made again as it was."""
        lacking = [
            *self.not_kept,
            *[".git"] * bool(self.layout and self.layout.git_objects is None),
        ]
        if not lacking:
            return None
        more = f" and {len(lacking) - 1:,} more files" if len(lacking) > 1 else ""
        return f"the trial's folder was too large to keep whole: it lacks {lacking[0]}{more}"

    @property
    def present(self) -> tuple[File, ...]:
        return self.created + self.changed + self.untouched

    def diff_by_path(self) -> dict[str, str]:
        """Each file's part of the diff, with its heading."""
        parts = re.split(r"^(?=diff --git a/)", self.diff or "", flags=re.MULTILINE)[1:]
        names = (part.partition("\n")[0].removeprefix("diff --git a/") for part in parts)
        paths = (both[: (len(both) - len(" b/")) // 2] for both in names)
        return dict(zip(paths, parts, strict=True))


class TurnEnd(Struct, frozen=True, omit_defaults=True):
    """Where a conversation stood after a reply that was not its last."""

    # What the user said then.
    next_message: str
    # How many of the trial's tool calls had been made, and how many characters of its trace.
    calls: int = 0
    trace: int = 0
    skills: tuple[str, ...] | None = None
    # Less the files that stayed untouched to the end, which the Transcript holds.
    files: Files | None = None


class Transcript(Struct, frozen=True, omit_defaults=True, tag="transcript"):
    """What an agent did. None means that this agent cannot tell, never that nothing happened."""

    reply: str
    tool_calls: tuple[ToolCall, ...] | None = None
    skills: tuple[str, ...] | None = None
    subagents: tuple[Subagent, ...] | None = None
    hooks: tuple[HookEvent, ...] | None = None
    files: Files | None = None
    # The agent's own event stream, one JSON object a line.
    trace: str | None = None
    # Replies to the turns before the last.
    earlier_replies: tuple[str, ...] = ()
    usage: Usage = Usage()
    seconds: float = 0.0
    # `turn_limit` and `aborted` (a mock's expectation was broken) are the agent's own, and fail.
    ending: Literal["finished", "stopped_early", "stopped_as_asked", "turn_limit", "aborted"] = (
        "finished"
    )
    ending_reason: str = ""
    # Text from outside the arm that the agent loaded anyway, such as an installed skill.
    leaks: tuple[str, ...] = ()
    # A sentence for each part of the subject or the case that this agent had to leave out.
    not_loaded: tuple[str, ...] = ()
    # The model that answered, as its provider names it: the snapshot behind an alias.
    model: str | None = None
    # One for each of `earlier_replies`. Release 1 stored none.
    turn_ends: tuple[TurnEnd, ...] = ()
    # What it would have cost with no prompt cache, where that differs. Arms are compared by this,
    # since what a trial finds in the cache depends on which trials went before it.
    uncached_cost_usd: float | None = None
    masked: Masked = None
    # All that was said and done, in order, from the prompt on. Release 1 stored none.
    events: tuple[Event, ...] = ()
    # Those that took over from `model` in the same conversation.
    fallback_models: tuple[str, ...] = ()
    # The rest that answered: in a sub-agent, or as the subject or the program chose them.
    other_models: tuple[str, ...] = ()

    @property
    def list_price(self) -> float | None:
        return self.uncached_cost_usd or self.usage.cost_usd


ErrorKind = Literal[
    "provider",  # the provider or the network failed: the only kind that is retried
    "setup",  # every trial would end this way: a wrong key, a missing command, no quota
    "timeout",
    "scaffold",
    "agent",  # a non-zero exit, an exception, a refused request, too much output
    "harness",  # a fault of ours, or of a server that we started
    "missing",  # no reply was given to `grade`
]


class TrialError(Struct, frozen=True, omit_defaults=True, tag="error"):
    """Why a trial ended without an answer that could be graded."""

    kind: ErrorKind
    cause: str
    retry_after: float | None = None
    usage: Usage = Usage()
    # For a time-out: the seconds that it had.
    time_limit: float | None = None
    # What was said and done before the error. It is shown, and never graded.
    events: tuple[Event, ...] = ()
    # The provider kept a request until the trial's time was up, and may bill for it.
    unanswered: bool = False


Outcome = Transcript | TrialError
