"""What a judge is shown of an agent's actions: its tool calls, skills and hooks."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

from liftcheck import matching
from liftcheck.display.wording import fair_share
from liftcheck.model.transcript import ToolCall, Transcript

_CALLS_CHARACTERS, _LEAST_OF_A_CALL = 60_000, 400
_SKILL_HEADER = re.compile(r"^[\s\d|:→]{0,12}description:", re.M)
_ABOUT_SUBJECT = re.compile(r"\b(?:skill|plug-?in|beceri|eklenti)|技能", re.I)
_ABOUT_SUBAGENTS = re.compile(r"sub-?agent|delegat|\bfork", re.I)
_ABOUT_HOOKS = re.compile(r"\bhooks?\b", re.I)
_ABOUT_ACTIONS = re.compile(
    r"\b(?:tools?|(?:call|invoke|execute|fetch|search)(?:e?s|e?d)?|runs?|ran|commands?|subagents?)\b",
    re.I,
)


def texts(
    statement: str, trial: Transcript, mask: Callable[[str], str], gaps: list[str]
) -> Iterator[tuple[str, str]]:
    """Yields each title with its text, and adds to `gaps` what it cannot show.

    Loading the subject tells the arm, so it is shown only to a statement that asks about it.
    """
    if calls := "\n\n".join(_calls(statement, trial, mask, gaps)):
        yield "the assistant's tool calls, in order", calls
    elif _ABOUT_ACTIONS.search(statement) and trial.tool_calls is None:
        gaps.append("the tool calls, which this agent cannot report")
    elif _ABOUT_ACTIONS.search(statement):
        yield "the assistant's tool calls, in order", "(it made none)"
    if _speaks_of_subject(statement, mask) and trial.skills is not None:
        yield "the skills that the assistant loaded", "\n".join(trial.skills) or "(none)"
    if _ABOUT_HOOKS.search(statement) and trial.hooks is not None:
        hooks = (f"{h.event}{' (failed)' if h.failed else ''}: {h.output}" for h in trial.hooks)
        yield "the hooks that ran", "\n".join(hooks) or "(none)"


def _calls(
    statement: str, trial: Transcript, mask: Callable[[str], str], gaps: list[str]
) -> Iterator[str]:
    """Yields each call as text, after what the assistant said just before it."""
    asks_of_subject = _speaks_of_subject(statement, mask)
    # A forked skill does in a subagent what the other arm does itself.
    asks_of_subagents = _ABOUT_SUBAGENTS.search(statement)
    calls = [
        (position, call, matching.compact(call.arguments), call.result or "")
        for position, call in enumerate(trial.tool_calls or ())
        if asks_of_subject or not _loads_skill(call)
    ]
    lengths = [len(text) for _, _, arguments, result in calls for text in (arguments, result)]
    most = max(_LEAST_OF_A_CALL, fair_share(lengths, _CALLS_CHARACTERS))
    if max(lengths, default=0) > most:
        gaps.append("the middle of long tool calls and results")
    remarks, ends = _remarks(trial), [end.calls for end in trial.turn_ends]
    for position, call, arguments, result in calls:
        remark = remarks.get(position)
        if remark and (asks_of_subject or not _speaks_of_subject(remark, mask)):
            yield f"assistant: {remark}"
        turn = f" in turn {bisect_right(ends, position) + 1}" if ends else ""
        caller = " by a subagent" if call.in_subagent and asks_of_subagents else ""
        ending = "refused" if call.denied else "error" if call.failed else "result"
        yield (
            f"call{turn}{caller}: {call.name} {_shortened(arguments, most)}\n"
            f"{ending}: {_shortened(result, most)}"
        )


def _speaks_of_subject(text: str, mask: Callable[[str], str]) -> bool:
    return bool(_ABOUT_SUBJECT.search(text)) or mask(text) != text


def _loads_skill(call: ToolCall) -> bool:
    if call.name == "Skill":
        return True
    reads = "SKILL.md" in matching.compact(call.arguments)
    return reads and bool(_SKILL_HEADER.search(call.result or ""))


def _remarks(trial: Transcript) -> dict[int, str]:
    """By a call's position, what the assistant said just before it."""
    remarks, messages = dict[int, str](), list[str]()
    for event in trial.events:
        if event.kind == "assistant":
            messages.append(event.text)
        elif event.kind == "user":
            messages.clear()
        elif event.kind == "call":
            remarks[len(remarks)] = "\n".join(messages).strip()
            messages.clear()
    return remarks


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n({len(text) - 2 * half:,} characters are left out)\n{text[-half:]}"
