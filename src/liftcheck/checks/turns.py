"""One turn of a conversation, for a check that names it."""

from itertools import accumulate

from msgspec.structs import replace

from liftcheck.checks.base import Finding
from liftcheck.display.wording import count
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript, TurnEnd

_START = TurnEnd("")


def follow_ups(case: Case, transcript: Transcript) -> tuple[str, ...]:
    """What the user said after the prompt."""
    messages = tuple(end.next_message for end in transcript.turn_ends)
    return messages or case.agent_input.follow_ups


def one_turn(turn: int, whole: Transcript) -> Transcript | Finding:
    """The turn's reply, calls and trace, with the folder and the skills as they stood after it."""
    earlier = whole.earlier_replies
    if turn > len(earlier) + 1:
        length = count(len(earlier) + 1, "turn")
        return Finding("fail", f"there is no turn {turn}: the conversation ended after {length}")
    if len(whole.turn_ends) < len(earlier):
        return _of_older_trial(turn, whole)
    start = (_START, *whole.turn_ends)[turn - 1]
    end = whole.turn_ends[turn - 1] if turn <= len(earlier) else None
    begun = accumulate(event.kind == "user" for event in whole.events)
    of_turn = replace(
        whole,
        events=tuple(e for e, number in zip(whole.events, begun, strict=True) if number == turn),
        earlier_replies=earlier[: turn - 1],
        turn_ends=tuple(replace(before, calls=0) for before in whole.turn_ends[: turn - 1]),
        tool_calls=whole.tool_calls and whole.tool_calls[start.calls : end.calls if end else None],
        trace=whole.trace and whole.trace[start.trace : end.trace if end else None].strip("\n"),
    )
    if end is None:
        return of_turn
    files = end.files
    if files and whole.files:
        known = {file.path for file in files.present}
        untouched = tuple(file for file in whole.files.untouched if file.path not in known)
        files = replace(files, untouched=files.untouched + untouched)
    return replace(of_turn, reply=earlier[turn - 1], skills=end.skills, files=files)


def _of_older_trial(turn: int, whole: Transcript) -> Transcript | Finding:
    """One turn of a trial from release 1, which kept each reply but not each turn's actions."""
    files = whole.files or Files()
    if whole.tool_calls or files.created or files.changed or files.deleted:
        return Finding("error", "this stored trial does not tell its turns apart; run with --fresh")
    replies = (*whole.earlier_replies, whole.reply)
    return replace(whole, reply=replies[turn - 1], earlier_replies=replies[: turn - 1])
