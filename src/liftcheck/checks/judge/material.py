"""What a judge is shown of a trial. What cannot be shown is named, never dropped."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from liftcheck import documents, matching
from liftcheck.checks import focus, turns
from liftcheck.checks.base import Finding, listed
from liftcheck.checks.blinding import NameMasker
from liftcheck.checks.focus import Judged
from liftcheck.checks.judge.attachments import Attachments, FileReader, Role, can_attach
from liftcheck.display.wording import count
from liftcheck.model.checks import Focus
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, ToolCall, Transcript

_MODELS = 20
_SET_UP_EVENT = re.compile(r'"(?:sub)?type": ?"init"')
_GIVEN_CHARACTERS = 40_000
_CALLS_CHARACTERS, _LEAST_OF_A_CALL = 60_000, 400
_SKILL_HEADER = re.compile(r"^[\s\d|:→]{0,12}description:", re.M)
_ABOUT_SUBJECT = re.compile(r"\b(?:skill|plug-?in|beceri|eklenti)|技能", re.I)
_ABOUT_SUBAGENTS = re.compile(r"sub-?agent|delegat|\bfork", re.I)
_ABOUT_HOOKS = re.compile(r"\bhooks?\b", re.I)
_ABOUT_ACTIONS = re.compile(
    r"\b(?:tools?|(?:call|invoke|execute|fetch|search)(?:e?s|e?d)?|runs?|ran|commands?|subagents?)\b",
    re.I,
)
_MODEL_FIELD = re.compile(
    r'"model(?:ID|_id)?": ?"([\w./:@-]{3,100})[\["]|"models": ?\{ ?"([^"]{3,100})"'
)


class Exhibit(NamedTuple):
    """One titled piece of what the judge is shown."""

    title: str
    text: str


class Material(Struct):
    sections: list[Exhibit] = []
    images: tuple[File, ...] = ()
    # What the judge is not shown although the statement may be about it.
    gaps: list[str] = []
    damaged: list[str] = []

    def add(self, title: str, text: str) -> None:
        if text:
            self.sections.append(Exhibit(title, text))


def size(sections: Iterable[Exhibit]) -> int:
    return sum(len(section.text) for section in sections)


def models_in(trace: str | None) -> tuple[str, ...]:
    """The models that a trace names.

    An agent's own choice of model, or the full name behind an alias, shows only here.
    """
    names = {first or second for first, second in _MODEL_FIELD.findall(trace or "")}
    # An id has a digit. Without one it is likelier a tool's argument, such as a database model.
    return tuple(sorted(name for name in names if any(map(str.isdigit, name))))[:_MODELS]


def gather(
    rule: Judged, case: Case, transcript: Transcript, names: NameMasker, reader: FileReader
) -> Material | Finding:
    """Gathers what the judge is shown, or a Finding if the outcome is plain without a judge."""
    material = Material([Exhibit("the task", _task(case, transcript))])
    files = Attachments(reader, material.gaps, material.damaged)
    material.add(
        "the assistant's system prompt for this task", case.agent_input.system_suffix or ""
    )
    material.add("background from the author of the task", case.context or "")
    material.add("the user, of whom the assistant knew only what they said", _user(case))
    given = _given(rule, case, transcript, files)
    material.add("the files as they were before the assistant began", "\n\n".join(given))
    if rule.compared_with is not None:
        material.sections.append(Exhibit("the reference attempt", _anonymous(rule.compared_with)))
        if transcript.trace and not rule.focus:
            material.add("the trace", _anonymous(transcript.trace))
    elif rule.focus is None:
        _add_actions(rule.statement, transcript, names, material)
    if rule.focus is None:
        material.sections.append(Exhibit("the reply", transcript.reply))
        made = transcript.files or Files()
        for file in made.created + made.changed:
            is_named = documents.is_document(file.path) and _names(rule.statement, file.path)
            is_read = is_named and file.path not in made.not_kept
            if finding := is_read and focus.unreadable(file, reader.read(file)):
                return finding
        written = _written(rule.statement, made, files)
        material.add("the files that the assistant wrote", "\n\n".join(written))
    else:
        content = _in_focus(rule.focus, transcript, files)
        if isinstance(content, Finding):
            return content
        material.sections.append(Exhibit(focus.name_of(rule.focus), content))
    material.images, captions = files.images()
    material.add("the attached images", captions)
    return material


def _in_focus(part: Focus, transcript: Transcript, files: Attachments) -> str | Finding:
    content = focus.content_of(part, transcript)
    if isinstance(content, File):
        reading = files.reader.read(content)
        if reading.state == "binary" and not can_attach(content):
            title = focus.name_of(part)
            return Finding("error", f"{title} is neither text nor an image that a judge can take")
        return focus.unreadable(content, reading) or files.text(content, "asked about")
    return _anonymous(content) if isinstance(content, str) and part.source == "trace" else content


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


def _given(rule: Judged, case: Case, transcript: Transcript, shown: Attachments) -> Iterator[str]:
    """Yields the case's own files while they are few, and any file that is asked about."""
    own = (*case.agent_input.fixtures, *case.agent_input.added_files)
    files = transcript.files or Files()
    untouched = (file for file in files.untouched if file.path not in files.not_kept)
    by_path = {file.path: file for file in (*untouched, *own)}
    wanted = {path for path in by_path if _names(rule.statement, path)}
    if rule.focus is None:
        own = tuple(file for file in own if not documents.bulk_name(file.path))
        few = sum(len(shown.reader.read(file).text) for file in own) <= _GIVEN_CHARACTERS
        changed = {file.path for file in files.changed}
        wanted |= {
            file.path
            for file in own
            if few or file.path in changed or _names(case.agent_input.prompt, file.path)
        }
    for path in sorted(wanted):
        yield f"--- {path}\n{shown.text(by_path[path], 'given')}"
    left_out = sorted(file.path for file in own if file.path not in wanted)
    if left_out and rule.focus is None:
        yield f"--- not shown: {listed(left_out)}"
        shown.gaps.append(
            f"{count(len(left_out), 'file')} that neither the statement nor the prompt names"
        )


def _names(text: str, path: str) -> bool:
    """Whether the text names the file."""
    name = path.rpartition("/")[2]
    # A name with no suffix, such as `build`, is likelier a word of the sentence.
    name = name if "." in name or not name.islower() else path if "/" in path else f"`{name}`"
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text, re.A))


def _add_actions(statement: str, trial: Transcript, names: NameMasker, material: Material) -> None:
    """Adds the tool calls, skills and hooks to the material.

    Loading the subject tells the arm, so it is shown only to a statement that asks about it.
    """
    asks_of_subject = _speaks_of_subject(statement, names)
    calls = [
        (number, call)
        for number, call in enumerate(trial.tool_calls or ())
        if asks_of_subject or not _loads_skill(call)
    ]
    if not _ABOUT_SUBAGENTS.search(statement):
        # A forked skill does in a subagent what the other arm does itself.
        calls = [(number, replace(call, in_subagent=False)) for number, call in calls]
    remarks = {
        number: remark
        for number, remark in _remarks(trial).items()
        if asks_of_subject or not _speaks_of_subject(remark, names)
    }
    text = "\n\n".join(_calls(calls, remarks, trial, material))
    if not text and _ABOUT_ACTIONS.search(statement):
        if trial.tool_calls is None:
            material.gaps.append("the tool calls, which this agent cannot report")
        else:
            text = "(it made none)"
    material.add("the assistant's tool calls, in order", text)
    if asks_of_subject and trial.skills is not None:
        material.add("the skills that the assistant loaded", "\n".join(trial.skills) or "(none)")
    if _ABOUT_HOOKS.search(statement) and trial.hooks is not None:
        hooks = (f"{h.event}{' (failed)' if h.failed else ''}: {h.output}" for h in trial.hooks)
        material.add("the hooks that ran", "\n".join(hooks) or "(none)")


def _speaks_of_subject(text: str, names: NameMasker) -> bool:
    return bool(_ABOUT_SUBJECT.search(text)) or names.mask(text) != text


def _remarks(trial: Transcript) -> dict[int, str]:
    """By a call's position, what the assistant said just before it."""
    remarks, texts, calls = {}, list[str](), 0
    for event in trial.events:
        if event.kind == "assistant":
            texts.append(event.text)
        elif event.kind == "user":
            texts.clear()
        elif event.kind == "call":
            remarks[calls], texts, calls = "\n".join(texts).strip(), [], calls + 1
    return remarks


def _loads_skill(call: ToolCall) -> bool:
    if call.name == "Skill":
        return True
    reads = "SKILL.md" in matching.compact(call.arguments)
    return reads and bool(_SKILL_HEADER.search(call.result or ""))


def _calls(
    calls: list[tuple[int, ToolCall]],
    remarks: dict[int, str],
    trial: Transcript,
    material: Material,
) -> Iterator[str]:
    """Yields each call as text, and notes in `material` if any had to be cut."""
    parts = [(matching.compact(call.arguments), call.result or "") for _, call in calls]
    most = _longest_that_fits([len(text) for part in parts for text in part])
    if any(len(text) > most for part in parts for text in part):
        material.gaps.append("the middle of long tool calls and results")
    ends = [end.calls for end in trial.turn_ends]
    for (number, call), (arguments, result) in zip(calls, parts, strict=True):
        if remarks.get(number):
            yield f"assistant: {remarks[number]}"
        turn = f" in turn {bisect_right(ends, number) + 1}" if ends else ""
        caller = " by a subagent" if call.in_subagent else ""
        ending = "refused" if call.denied else "error" if call.failed else "result"
        yield (
            f"call{turn}{caller}: {call.name} {_shortened(arguments, most)}\n"
            f"{ending}: {_shortened(result, most)}"
        )


def _longest_that_fits(lengths: list[int]) -> int:
    """The length to which the longest texts are cut, so that the short ones stay whole."""
    room = _CALLS_CHARACTERS
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return max(share, _LEAST_OF_A_CALL)
        room -= length
    return _CALLS_CHARACTERS


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n({len(text) - 2 * half:,} characters are left out)\n{text[-half:]}"


def _written(statement: str, files: Files, shown: Attachments) -> Iterator[str]:
    """Yields the files that the trial wrote. Generated bulk is only named, unless asked about."""

    def bulk_name(path: str) -> str | None:
        name = documents.bulk_name(path)
        return None if name == path and _names(statement, path) else name

    verbs = {file.path: "created" for file in files.created}
    written = {file.path: file for file in (*files.created, *files.changed)}
    if files.diff:
        # A whole file would hide which of its lines are the assistant's.
        parts = files.diff_by_path()
        is_compared = {
            path: "\n@@" in part and not (documents.is_document(path) or bulk_name(path))
            for path, part in parts.items()
        }
        yield "".join(
            part if is_compared[path] else part.partition("\n@@")[0].rstrip("\n") + "\n"
            for path, part in parts.items()
        )
        written = {
            path: written[path]
            for path in parts.keys() & written.keys()
            if not is_compared[path] or (documents.has_pages(path) and _names(statement, path))
        }
    bulk = Counter(filter(None, map(bulk_name, sorted(written))))
    for path in sorted(written, key=lambda path: (path not in verbs, path)):
        heading = f"--- {path} ({verbs.get(path, 'changed')})"
        if bulk_name(path):
            continue
        if path in files.not_kept:
            shown.gaps.append(path)
            yield f"{heading}\n(too large to show)"
        else:
            role: Role = "asked about" if _names(statement, path) else "written"
            yield f"{heading}\n{shown.text(written[path], role)}"
    for name, number in bulk.items():
        yield f"--- {name} ({count(number, 'file') if name[-1] == '/' else 'generated'}, not shown)"
    if not files.diff:
        yield from (f"--- {path} (deleted)" for path in sorted(files.deleted))


def _anonymous(trace: str) -> str:
    """The trace without its first event, which lists what was loaded and so tells the arm."""
    lines = (
        "(the session's set-up is left out)" if _SET_UP_EVENT.search(line, 0, 200) else line
        for line in trace.split("\n")
    )
    return "\n".join(lines)
