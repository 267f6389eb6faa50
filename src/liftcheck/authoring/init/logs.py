"""The user's own requests, streamed from the logs that Claude Code and Codex keep."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import msgspec
from msgspec import Raw, Struct

from liftcheck.text import decode_strict

# A longer line holds a picture or a tool's output. Reading it whole would have no bound on memory.
LINE_BYTES = 8 * 2**20
# Of one message. A request is never cut, but left out; earlier messages are cut, with a mark.
REQUEST_CHARACTERS = 20_000
_EARLIER_MESSAGES = 4

_CORRECTION = re.compile(
    r"^\W*(?:(?:no|nope|wrong|stop|not quite)\s*(?:[,.!:;–—-]|$)|no (?:i|you|that|not|don)\b)"
    r"|\b(?:i (?:meant|said|told you|asked (?:for|you))|not what i|why did you"
    r"|(?:that|this|it)(?:['’]?s| is) (?:still )?(?:wrong|incorrect|not right)"
    r"|still (?:broken|wrong|fail\w*|not work\w*|does ?n['’o]?t)|(?:did|does) ?n['’o]?t work"
    r"|you (?:forgot|missed|ignored|broke|did ?n['’o]?t|should(?: ?n['’o]?t)? have|were supposed)"
    r"|(?:undo|revert) (?:that|this|it))\b",
    re.IGNORECASE,
)
# A correction opens a message. Further on, such words are likelier part of something pasted.
_OPENING = 200
_NOT_TYPED = re.compile(
    r"<(?:local-command|bash-|command-|task-notification|system-reminder|user-memory)"
    r"|\[Request interrupted|Caveat: The messages below"
)
_ADDED_CONTEXT = re.compile(r"<(?:system-reminder|ide_\w+)>")
_COMMAND = re.compile(r"<command-name>/?([^<]*)</command-name>")
_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
_SKILL_PAGE = re.compile(r"(?<![\w.-])([\w.-]+)[/\\]+SKILL\.md")
_SPEAKERS: dict[str, Literal["user", "assistant"]] = {
    **dict.fromkeys(("user_message", "UserMessage"), "user"),
    **dict.fromkeys(("agent_message", "AgentMessage"), "assistant"),
}
_READS = re.compile(r"\b(?:cat|sed|head|less|nl|bat|type|Get-Content)\b")


@dataclass
class LoggedRequest:
    """One message of the user, and what came of it."""

    agent: str
    time: str
    text: str
    headless: bool
    # The messages before it, each with who wrote it.
    earlier: tuple[tuple[str, str], ...] = ()
    skills: set[str] = field(default_factory=set)
    # The user's next message, if that corrected the agent.
    correction: str | None = None


class _Beginning(NamedTuple):
    """Where and how a conversation took place."""

    agent: str
    folder: str
    headless: bool
    # To a sub-agent, by the agent.
    delegated: bool


class _LogEvent(NamedTuple):
    kind: Literal["user", "assistant", "skill"]
    text: str
    time: str = ""


class _Line(Struct, rename="camel"):
    """Of either program. What is not named here is passed over without being built."""

    type: str = ""
    timestamp: Any = None
    cwd: str | None = None
    entrypoint: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    origin: Any = None
    message: Raw = Raw(b"{}")
    payload: Raw = Raw(b"{}")


class _SkillInput(Struct):
    skill: Any = None
    # Its name in older versions.
    command: Any = None


class _Block(Struct):
    type: str = ""
    text: str = ""
    name: str = ""
    input: _SkillInput | None = None


class _LogMessage(Struct):
    content: str | list[_Block] = ""


class _Item(Struct):
    type: str = ""
    content: Raw = Raw(b"[]")


class _Payload(Struct):
    type: str = ""
    cwd: Any = None
    source: Any = None
    message: Any = None
    item: _Item | None = None
    # Of a tool call.
    arguments: Any = None
    input: Any = None


_line = msgspec.json.Decoder(_Line).decode
_message = msgspec.json.Decoder(_LogMessage).decode
_payload = msgspec.json.Decoder(_Payload).decode
_blocks = msgspec.json.Decoder(list[_Block]).decode


def folders(named: Path | None, env: Mapping[str, str]) -> list[Path]:
    """Finds the folders of the logs. `named` may be a home folder, or any folder with logs."""
    if named:
        usual = (named / ".claude/projects", named / ".codex/sessions")
        return [folder for folder in usual if folder.is_dir()] or [named]
    home = Path(env.get("HOME") or Path.home())
    claude = Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    return [claude / "projects", Path(env.get("CODEX_HOME") or home / ".codex") / "sessions"]


def requests(
    places: Iterable[Path], repository: Path, counts: Counter[str]
) -> Iterator[LoggedRequest]:
    """Yields the requests of the conversations that began in the repository.

    `counts` gains, by noun, the conversations that were read and what had to be skipped.
    """
    for place in places:
        for file in [place] if place.is_file() else filter(Path.is_file, place.rglob("*.jsonl")):
            try:
                with file.open("rb") as opened:
                    yield from _requests_in(opened, repository, counts)
            except OSError:
                counts["unreadable file"] += 1


def is_correction(text: str) -> bool:
    return bool(_CORRECTION.search(text[:_OPENING]))


def _requests_in(file: BinaryIO, repository: Path, counts: Counter[str]) -> Iterator[LoggedRequest]:
    skipped: Counter[str] = Counter()
    events = _events(file, skipped)
    if beginning := next((event for event in events if isinstance(event, _Beginning)), None):
        folder = Path(beginning.folder)
        is_inside = folder.is_absolute() and folder.resolve().is_relative_to(repository)
        if beginning.delegated or not is_inside:
            return
        counts["conversation"] += 1
        yield from _followed(beginning, (e for e in events if isinstance(e, _LogEvent)))
    counts.update(skipped)


def _events(file: BinaryIO, skipped: Counter[str]) -> Iterator[_Beginning | _LogEvent]:
    while raw := file.readline(LINE_BYTES):
        if len(raw) == LINE_BYTES and not raw.endswith(b"\n"):
            skipped["overlong line"] += 1
            while (rest := file.readline(LINE_BYTES)) and not rest.endswith(b"\n"):
                pass
        elif not raw.isspace():
            try:
                line = _line(decode_strict(raw))
                if line.type in ("user", "assistant"):
                    yield from _of_claude(line)
                elif line.type in ("session_meta", "event_msg", "response_item"):
                    yield from _of_codex(line)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                skipped["damaged line"] += 1


def _of_claude(line: _Line) -> Iterator[_Beginning | _LogEvent]:
    if line.cwd is not None:
        headless = (line.entrypoint or "").startswith("sdk")
        yield _Beginning("Claude Code", line.cwd, headless, bool(line.is_sidechain))
    if line.is_sidechain or line.is_meta or line.is_compact_summary:
        return
    content, time = _message(line.message).content, str(line.timestamp or "")
    blocks = [_Block("text", content)] if isinstance(content, str) else content
    texts = (block.text.strip() for block in blocks if block.type == "text")
    text = "\n".join(piece for piece in texts if not _ADDED_CONTEXT.match(piece))
    if line.type == "assistant":
        yield _LogEvent("assistant", text)
        for block in blocks:
            if block.name == "Skill" and block.input:
                yield _LogEvent("skill", str(block.input.skill or block.input.command))
    elif text.startswith("<command-") and (command := _COMMAND.search(text)):
        # `/tidy the note` is a request for "the note", and a use of the skill.
        arguments = _ARGUMENTS.search(text)
        yield _LogEvent("user", arguments[1].strip() if arguments else "", time)
        yield _LogEvent("skill", command[1])
    elif text and not _NOT_TYPED.match(text) and _is_human(line.origin):
        yield _LogEvent("user", text, time)


def _of_codex(line: _Line) -> Iterator[_Beginning | _LogEvent]:
    payload, time = _payload(line.payload), str(line.timestamp or "")
    if line.type == "session_meta" and isinstance(payload.cwd, str):
        source = payload.source
        yield _Beginning("Codex", payload.cwd, source in ("exec", "mcp"), isinstance(source, dict))
    elif payload.type in ("function_call", "custom_tool_call"):
        # Codex has no tool for skills: the model reads the file.
        call = str(payload.arguments or payload.input)
        if "SKILL.md" in call and _READS.search(call) and "*** Begin Patch" not in call:
            yield from (_LogEvent("skill", name) for name in _SKILL_PAGE.findall(call))
    elif line.type == "event_msg" and payload.type in _SPEAKERS:
        yield _LogEvent(_SPEAKERS[payload.type], str(payload.message or "").strip(), time)
    elif payload.type == "item_completed" and (item := payload.item) and item.type in _SPEAKERS:
        # Newer versions log these in place of the events above.
        text = "\n".join(block.text for block in _blocks(item.content))
        yield _LogEvent(_SPEAKERS[item.type], text.strip(), time)


def _followed(beginning: _Beginning, events: Iterable[_LogEvent]) -> Iterator[LoggedRequest]:
    """Follows a conversation, and yields each request once it is known what came of it."""
    messages: deque[tuple[str, str]] = deque(maxlen=_EARLIER_MESSAGES)
    request, is_answered = None, False
    for kind, whole, time in events:
        text = whole[: REQUEST_CHARACTERS + 1]
        if kind == "user":
            if request and request.text == text and not is_answered:
                continue
            if request:
                request.correction = text if is_answered and is_correction(text) else None
                yield request
            request = LoggedRequest(
                beginning.agent, time, text, beginning.headless, tuple(messages)
            )
            if beginning.agent == "Codex":
                request.skills.update(re.findall(r"(?<!\S)\$(?:[\w-]+:)?([\w-]+)", text))
            messages.append((kind, text))
            is_answered = False
        elif request and kind == "skill":
            request.skills.add(text.rpartition(":")[2])
        elif request:
            is_answered = True
            # Of several messages in a row, the agent's last is its answer.
            if text and messages[-1][0] == kind:
                messages.pop()
            messages += [(kind, text)] if text else []
    if request:
        yield request


def _is_human(origin: object) -> bool:
    return not isinstance(origin, dict) or origin.get("kind", "human") == "human"
