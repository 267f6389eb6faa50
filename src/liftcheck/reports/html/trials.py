"""One trial as the page shows it, cut to the room that it has."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct, structs

from liftcheck.display import wording
from liftcheck.display.text import clipped, one_line, visible
from liftcheck.model.grade import CheckResult
from liftcheck.model.record import CaseInfo, Trial
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE
from liftcheck.model.transcript import Files, ToolCall, Transcript, TrialError
from liftcheck.reports import outcomes
from liftcheck.reports.html import diffs

_PAGE_CHARACTERS = 20_000_000
_CALL_NOTES = {
    "unexpected": "unexpected",
    "failed": "failed",
    "denied": "denied",
    "mocked": "mocked",
    "in_subagent": "sub-agent",
}


class Room(Struct, frozen=True):
    """The characters that a trial's reply may take. Its steps and its files get as many again."""

    characters: int

    @classmethod
    def among(cls, trials: int) -> "Room":
        return cls(max(2_000, min(60_000, _PAGE_CHARACTERS // max(trials, 1))))

    @property
    def entries(self) -> int:
        return self.characters // 100

    def share(self, text: str, entries: int) -> str:
        return clipped(text, max(100, self.characters // entries))


class Entry(Struct, frozen=True):
    """A line that opens: a step of the timeline, or a file."""

    name: str
    gist: str = ""
    notes: tuple[str, ...] = ()
    texts: tuple[tuple[str, str], ...] = ()


class Listing(Struct, frozen=True):
    entries: Sequence[Entry] = ()
    not_shown: int = 0


class TrialView(Struct, frozen=True):
    sample: int
    # As in "2", or "F1" for the first confirming one.
    name: str
    confirming: bool
    status: outcomes.Status
    facts: str
    problem: str | None = None
    reply: list[diffs.Piece] | None = None
    earlier_replies: Sequence[str] = ()
    checks: Sequence[CheckResult] = ()
    lost: Sequence[str] = ()
    steps: Listing = Listing()
    files: Listing = Listing()
    unexpected: Sequence[str] = ()


def view(trial: Trial, case: CaseInfo, room: Room) -> TrialView:
    outcome = trial.outcome
    name = f"F{trial.sample - FIRST_FRESH_SAMPLE + 1}" if trial.confirming else str(trial.sample)
    common = (trial.sample, name, trial.confirming, outcomes.status(trial), _facts(trial))
    if isinstance(outcome, TrialError):
        return TrialView(*common, clipped(f"{outcome.kind}: {outcome.cause}", room.characters))
    if trial.recorded:
        return TrialView(*common)
    checks = trial.grade.checks if trial.grade else ()
    reply = diffs.Marked(clipped(outcome.reply, room.characters), _phrases(checks, "reply"))
    lost = _phrases(checks, "input")
    original = diffs.Marked(clipped(case.input or "", room.characters), lost)
    calls = outcome.tool_calls or ()
    return TrialView(
        *common,
        problem=outcomes.ending(outcome),
        reply=(diffs.words(original, reply) if case.input else None) or reply.pieces(),
        earlier_replies=[
            room.share(r, len(outcome.earlier_replies)) for r in outcome.earlier_replies
        ],
        checks=[_fitted(check, room) for check in sorted(checks, key=lambda c: c.status == "pass")],
        lost=lost,
        steps=_listing(list(_steps(outcome)), room),
        files=_listing(list(_files(outcome.files or Files())), room),
        unexpected=[f"{call.name}: {_gist(call)}" for call in calls if call.unexpected],
    )


def _phrases(checks: Sequence[CheckResult], where: Literal["input", "reply"]) -> list[str]:
    return [visible(mark.text) for check in checks for mark in check.marks if mark.where == where]


def _fitted(check: CheckResult, room: Room) -> CheckResult:
    reasoning = check.judge_reply and clipped(check.judge_reply, room.characters)
    reason = clipped(check.reason, room.characters)
    return structs.replace(check, reason=reason, judge_reply=reasoning)


def _facts(trial: Trial) -> str:
    """What is known of the trial's effort."""
    usage, facts = trial.outcome.usage, []
    if trial.grade and trial.grade.score not in (None, 0, 1):
        facts.append(f"score {wording.percent(trial.grade.score)}")
    if isinstance(trial.outcome, Transcript) and trial.outcome.seconds:
        facts.append(wording.seconds(trial.outcome.seconds))
    if (tokens := outcomes.total_tokens(usage)) is not None:
        facts.append(wording.count(tokens, "token"))
    if usage.cost_usd:
        facts.append(wording.money(usage.cost_usd))
    if trial.reused:
        facts.append("only the score was recorded" if trial.recorded else "reused")
    return " · ".join(facts)


def _listing(entries: list[Entry], room: Room) -> Listing:
    shown = entries[: room.entries]
    fitted = [
        structs.replace(entry, texts=tuple((n, room.share(t, len(shown))) for n, t in entry.texts))
        for entry in shown
    ]
    return Listing(fitted, len(entries) - len(shown))


def _gist(call: ToolCall) -> str:
    values = list(call.arguments.values())
    if len(values) == 1 and isinstance(values[0], str):
        return one_line(values[0], 160)
    return one_line(json.dumps(call.arguments, ensure_ascii=False), 160) if values else ""


def _steps(transcript: Transcript) -> Iterator[Entry]:
    for hook in transcript.hooks or ():
        notes = ("failed",) if hook.failed else ()
        yield Entry("Hook", hook.event, notes, (("Output", hook.output),) if hook.output else ())
    for call in transcript.tool_calls or ():
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        result = wording.UNKNOWN if call.result is None else call.result
        notes_of_call = tuple(note for field, note in _CALL_NOTES.items() if getattr(call, field))
        texts = (("Arguments", arguments), ("Result", result))
        yield Entry(call.name, _gist(call), notes_of_call, texts)
    for helper in transcript.subagents or ():
        texts = (("Prompt", helper.prompt), ("Result", helper.result or wording.UNKNOWN))
        yield Entry("Sub-agent", helper.name, (), texts)
    if transcript.skills:
        yield Entry("Skills activated", ", ".join(transcript.skills))
    if transcript.leaks:
        yield Entry("Loaded from outside the arm", ", ".join(transcript.leaks), ("unexpected",))


def _files(files: Files) -> Iterator[Entry]:
    for note, written in (("created", files.created), ("changed", files.changed)):
        for file in written:
            if file.path in files.not_kept:
                yield Entry(file.path, "too large to keep", (note,))
            else:
                texts = () if file.is_binary or not file.content else (("", file.text),)
                yield Entry(file.path, wording.count(len(file.content), "byte"), (note,), texts)
    yield from (Entry(path, notes=("deleted",)) for path in files.deleted)
