"""What a judge is shown of a trial. What cannot be shown is named, never dropped."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from liftcheck import documents, matching
from liftcheck.checks import focus, turns
from liftcheck.checks.base import CheckContext, Finding
from liftcheck.checks.blinding import NameMasker
from liftcheck.checks.focus import Judged
from liftcheck.checks.judge import actions
from liftcheck.checks.judge.attachments import Attachments, FileReader
from liftcheck.checks.judge.prompts import Exhibit
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript

_MODELS = 20
_SET_UP_EVENT = re.compile(r'"(?:sub)?type": ?"init"')
_MODEL_FIELD = re.compile(
    r'"model(?:ID|_id)?": ?"([\w./:@-]{3,100})[\["]|"models": ?\{ ?"([^"]{3,100})"'
)


class Material(NamedTuple):
    """What the judge is shown for one statement, with the names masked."""

    exhibits: tuple[Exhibit, ...]
    images: tuple[File, ...]
    # What the judge is not shown although the statement may be about it.
    gaps: list[str]
    damaged: list[str]

    def opens_like(self, other: "Material") -> bool:
        """Whether the two prompts have the same opening, which a cache or one call can share."""
        return (self.exhibits, self.images) == (other.exhibits, other.images)


def masker(rules: Sequence[Judged], context: CheckContext) -> Callable[[str], str]:
    """Makes the function that masks the subject's and the models' names in a trial's texts."""
    traces = (context.transcript.trace, *(rule.compared_with for rule in rules))
    models = (name for trace in traces for name in _models_in(trace or ""))
    case = context.case
    own_words = (case.agent_input.prompt, case.context or "", *(rule.statement for rule in rules))
    return cache(NameMasker((*context.grading.hidden_names, *models), own_words).mask)


def _models_in(trace: str) -> list[str]:
    """The models that a trace names.

    An agent's own choice of model, or the full name behind an alias, shows only here.
    """
    names = {first or second for first, second in _MODEL_FIELD.findall(trace)}
    # An id has a digit. Without one it is likelier a tool's argument, such as a database model.
    return sorted(name for name in names if any(map(str.isdigit, name)))[:_MODELS]


async def gather(
    rules: Sequence[Judged], context: CheckContext, mask: Callable[[str], str], with_images: bool
) -> dict[Judged, Material | Finding]:
    """Gathers each statement's material, or a Finding if its outcome is plain without a judge."""
    case, transcript = context.case, context.transcript
    files = transcript.files or Files()
    reader = FileReader(files, context.grading.isolation, draws=with_images)

    def gather_each() -> dict[Judged, Material | Finding]:
        return {rule: _material(rule, case, transcript, mask, reader) for rule in rules}

    shown = (*case.agent_input.fixtures, *case.agent_input.added_files, *files.present)
    is_slow = any(documents.has_pages(file.path) for file in shown)
    return await asyncio.to_thread(gather_each) if is_slow else gather_each()


def _material(
    rule: Judged, case: Case, transcript: Transcript, mask: Callable[[str], str], reader: FileReader
) -> Material | Finding:
    gaps: list[str] = []
    files = Attachments(rule, reader, gaps)
    background = {
        "the assistant's system prompt for this task": case.agent_input.system_suffix,
        "background from the author of the task": case.context,
        "the user, of whom the assistant knew only what they said": _user(case),
        "the files as they were before the assistant began": files.given(case.agent_input),
    }
    texts = {"the task": _task(case, transcript)}
    texts |= {title: text for title, text in background.items() if text}
    if rule.compared_with is not None:
        texts["the reference attempt"] = _anonymous(rule.compared_with)
        if transcript.trace and not rule.focus:
            texts["the trace"] = _anonymous(transcript.trace)
    elif rule.focus is None:
        texts |= actions.texts(rule.statement, transcript, mask, gaps)
    if rule.focus is None:
        if finding := files.first_unreadable():
            return finding
        texts["the reply"] = transcript.reply
        if written := files.written():
            texts["the files that the assistant wrote"] = written
    else:
        content = focus.content_of(rule.focus, transcript)
        if isinstance(content, File):
            content = files.in_focus(content, focus.name_of(rule.focus))
        if isinstance(content, Finding):
            return content
        is_trace = rule.focus.source == "trace"
        texts[focus.name_of(rule.focus)] = _anonymous(content) if is_trace else content
    images, captions = files.images()
    if captions:
        texts["the attached images"] = captions
    exhibits = tuple(Exhibit(mask(title), mask(text)) for title, text in texts.items())
    return Material(exhibits, images, list(map(mask, gaps)), files.damaged)


def _task(case: Case, transcript: Transcript) -> str:
    agent_input, follow_ups = case.agent_input, turns.follow_ups(case, transcript)
    if not agent_input.history and not follow_ups:
        return agent_input.prompt
    lines = []
    for turn in agent_input.history:
        lines += [f"{turn.role}: {turn.text}"] if turn.text else []
        for call in turn.calls:
            lines.append(f"tool call: {call.name}({matching.compact(call.arguments)})")
            lines.append(f"tool result: {call.result or ''}")
    lines.append(f"user: {agent_input.prompt}")
    for reply, follow_up in zip(transcript.earlier_replies, follow_ups, strict=False):
        lines += [f"assistant: {reply}", f"user: {follow_up}"]
    return "\n\n".join(lines)


def _user(case: Case) -> str:
    user = case.agent_input.user
    if user is None:
        return ""
    wants = [f"Wants: {user.goal}"] if user.goal else []
    return "\n".join((*wants, *(f"Knows: {fact}" for fact in user.knows)))


def _anonymous(trace: str) -> str:
    """The trace without its first event, which lists what was loaded and so tells the arm."""
    lines = (
        "(the session's set-up is left out)" if _SET_UP_EVENT.search(line, 0, 200) else line
        for line in trace.split("\n")
    )
    return "\n".join(lines)
