"""One trial as the page shows it, cut to the size that the page allows."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from liftcheck.display import wording
from liftcheck.display.wording import one_line, visible
from liftcheck.model.checks import CheckGrade
from liftcheck.model.record import CaseInfo, Trial
from liftcheck.model.transcript import Event, ToolCall, Transcript, TrialError
from liftcheck.reports import diffs, tables
from liftcheck.reports.html import files
from liftcheck.reports.html.entries import Expandable, ExpandableList, TextLimit

_CALL_NOTES = {
    "unexpected": "unexpected",
    "failed": "failed",
    "denied": "denied",
    "mocked": "mocked",
    "in_subagent": "sub-agent",
}


class TrialView(Struct):
    sample: int
    confirming: bool
    status: tables.Status
    facts: str
    score: float | None = None
    problem: str | None = None
    reply: list[diffs.Piece] | None = None
    checks: Sequence[CheckGrade] = ()
    # The phrases of the input that a check missed in the reply.
    lost: Sequence[str] = ()
    steps: ExpandableList = ExpandableList()
    # What has no place in the order of events.
    others: ExpandableList = ExpandableList()
    files: ExpandableList = ExpandableList()
    unexpected: Sequence[str] = ()


def view(trial: Trial, case: CaseInfo, limit: TextLimit) -> TrialView:
    outcome = trial.outcome
    bare = TrialView(trial.sample, trial.confirming, tables.status(trial), _facts(trial))
    if isinstance(outcome, TrialError):
        return replace(
            bare,
            problem=limit.clipped(f"{outcome.kind}: {outcome.cause}"),
            steps=limit.listed(_timeline(outcome.events[1:])),
            unexpected=_unexpected([event.call for event in outcome.events if event.call]),
        )
    if trial.recorded:
        return bare
    checks = trial.grade.checks if trial.grade else ()
    reply = diffs.Marked(limit.clipped(outcome.reply), _phrases(checks, "reply"))
    lost = _phrases(checks, "input")
    changes = case.input and diffs.words(diffs.Marked(limit.clipped(case.input), lost), reply)
    failed_first = sorted(checks, key=lambda check: check.status == "pass")
    return replace(
        bare,
        score=trial.grade.score if trial.grade else None,
        problem=tables.ending(outcome),
        reply=changes or reply.pieces(),
        checks=[_fitted(check, limit) for check in failed_first],
        lost=lost,
        steps=limit.listed(_timeline(_before_reply(outcome, case))),
        others=limit.listed(_unordered(outcome)),
        files=limit.listed(files.entries(trial, held=False)),
        unexpected=_unexpected(outcome.tool_calls or ()),
    )


def _phrases(checks: Sequence[CheckGrade], where: Literal["input", "reply"]) -> list[str]:
    return [visible(mark.text) for check in checks for mark in check.marks if mark.where == where]


def _fitted(check: CheckGrade, limit: TextLimit) -> CheckGrade:
    reasoning = check.judge_reply and limit.clipped(check.judge_reply)
    return replace(check, reason=limit.clipped(check.reason), judge_reply=reasoning)


def _facts(trial: Trial) -> str:
    """What is known of the trial's effort."""
    usage, facts = trial.outcome.usage, []
    if trial.grade and trial.grade.score not in (None, 0, 1):
        facts.append(f"score {wording.percent(trial.grade.score)}")
    if isinstance(trial.outcome, Transcript) and trial.outcome.seconds:
        facts.append(wording.seconds(trial.outcome.seconds))
    if usage.tokens is not None:
        facts.append(wording.count(usage.tokens, "token"))
    if usage.cost_usd:
        facts.append(wording.money(usage.cost_usd))
    if trial.reused:
        facts.append("only the score was recorded" if trial.recorded else "reused")
    return " · ".join(facts)


def _gist(call: ToolCall) -> str:
    values = list(call.arguments.values())
    if len(values) == 1 and isinstance(values[0], str):
        return one_line(values[0], 160)
    return one_line(json.dumps(call.arguments, ensure_ascii=False), 160) if values else ""


def _unexpected(calls: Sequence[ToolCall]) -> list[str]:
    return [f"{call.name}: {_gist(call)}" for call in calls if call.unexpected]


def _before_reply(transcript: Transcript, case: CaseInfo) -> list[Event]:
    """The events between the prompt and the final reply, both of which are shown elsewhere."""
    if events := list(transcript.events):
        return events[1 : -1 if events[-1].kind == "assistant" else None]
    if not transcript.earlier_replies:
        return [Event("call", call=call) for call in transcript.tool_calls or ()]
    for reply, follow_up in zip(transcript.earlier_replies, case.follow_ups, strict=False):
        events += (Event("assistant", reply), Event("user", follow_up))
    return events


def _timeline(events: Sequence[Event]) -> Iterator[Expandable]:
    for event in events:
        if call := event.call:
            arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
            result = wording.UNKNOWN if call.result is None else call.result
            notes = tuple(note for field, note in _CALL_NOTES.items() if getattr(call, field))
            texts = (("Arguments", arguments), ("Result", result))
            yield Expandable(call.name, _gist(call), notes, texts)
        elif hook := event.hook:
            output = (("Output", hook.output),) if hook.output else ()
            yield Expandable("Hook", hook.event, ("failed",) if hook.failed else (), output)
        else:
            name = "User" if event.kind == "user" else "Agent"
            yield Expandable(name, texts=(("", event.text),), is_message=True)


def _unordered(transcript: Transcript) -> Iterator[Expandable]:
    # Release 1 kept neither when a hook ran, nor which turn a call belonged to.
    if not transcript.events:
        calls = transcript.tool_calls if transcript.earlier_replies else ()
        yield from _timeline([Event("call", call=call) for call in calls or ()])
        yield from _timeline([Event("hook", hook=hook) for hook in transcript.hooks or ()])
    for helper in transcript.subagents or ():
        texts = (("Prompt", helper.prompt), ("Result", helper.result or wording.UNKNOWN))
        yield Expandable("Sub-agent", helper.name, (), texts)
    if transcript.skills:
        yield Expandable("Skills activated", ", ".join(transcript.skills))
    if transcript.leaks:
        leaks = ", ".join(transcript.leaks)
        yield Expandable("Loaded from outside the arm", leaks, ("unexpected",))
