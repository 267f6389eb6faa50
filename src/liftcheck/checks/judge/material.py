"""What a judge is shown of a trial. What cannot be shown is named, never dropped."""

import io
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from msgspec import Struct

from liftcheck import limits, matching
from liftcheck.checks import focus, turns
from liftcheck.checks.base import Finding, listed
from liftcheck.checks.blinding import NameMasker
from liftcheck.checks.focus import Judged
from liftcheck.display.wording import count
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, ToolCall, Transcript

# What the model APIs accept in one request.
_IMAGES, _IMAGE_BYTES = 20, 3 * limits.MIB
_MODELS = 20
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# Binary files whose content a statement is likely to be about.
_FOR_PEOPLE = (*_IMAGE_SUFFIXES, ".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub")
# Written by tools, not by the agent, and large enough to cost many observer calls.
_TOOLING = re.compile(r"(?:[^/]+/)*?(?:\.git|\.venv|node_modules|__pycache__)/")
_SET_UP_EVENT = re.compile(r'"(?:sub)?type": ?"init"')
_GIVEN_BYTES = 40_000
_CALLS_CHARACTERS, _LEAST_OF_A_CALL = 60_000, 400
_SKILL_HEADER = re.compile(r"^[\s\d|:→]{0,12}description:", re.M)
_ABOUT_SUBJECT = re.compile(r"\b(?:skill|plug-?in|beceri|eklenti)|技能", re.I)
_ABOUT_HOOKS = re.compile(r"\bhooks?\b", re.I)
_ABOUT_ACTIONS = re.compile(
    r"\b(?:tools?|(?:call|invoke|execute|fetch|search)(?:e?s|e?d)?|runs?|ran|commands?|subagents?)\b",
    re.I,
)
_MODEL_FIELD = re.compile(
    r'"model(?:ID|_id)?": ?"([\w./:@-]{3,100})[\["]|"models": ?\{ ?"([^"]{3,100})"'
)

SUFFIXES = (".docx", ".pptx", ".xlsx")

_PARTS = re.compile(
    r"word/(?:document|header\d*|footer\d*|footnotes|comments)\.xml"
    r"|ppt/(?:slides/slide|notesSlides/notesSlide)\d+\.xml|xl/workbook\.xml|xl/worksheets/\w+\.xml"
)
_SHARED_STRINGS = "xl/sharedStrings.xml"


class Exhibit(NamedTuple):
    """One titled piece of what the judge is shown."""

    title: str
    text: str


class Material(Struct):
    sections: list[Exhibit] = []
    images: list[File] = []
    # What the judge is not shown although the statement may be about it.
    gaps: list[str] = []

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
    rule: Judged, case: Case, transcript: Transcript, names: NameMasker
) -> Material | Finding:
    """Gathers what the judge is shown, or a Finding if the outcome is plain without a judge."""
    material = Material([Exhibit("the task", _task(case, transcript))])
    material.add(
        "the assistant's system prompt for this task", case.agent_input.system_suffix or ""
    )
    material.add("background from the author of the task", case.context or "")
    material.add("the user, of whom the assistant knew only what they said", _user(case))
    given = _given(rule, case, transcript, material)
    material.add("the files as they were before the assistant began", "\n\n".join(given))
    if rule.compared_with is not None:
        material.sections.append(Exhibit("the reference attempt", _anonymous(rule.compared_with)))
        if transcript.trace and not rule.focus:
            material.add("the trace", _anonymous(transcript.trace))
    elif rule.focus is None:
        _add_actions(rule.statement, transcript, names, material)
    if rule.focus is None:
        material.sections.append(Exhibit("the reply", transcript.reply))
        written = _written(transcript.files or Files(), material)
        material.add("the files that the assistant wrote", "\n\n".join(written))
        return material
    content, title = focus.content_of(rule.focus, transcript), focus.name_of(rule.focus)
    if isinstance(content, Finding):
        return content
    if isinstance(content, File):
        if (readable := _readable(content, material)) is None:
            return Finding("error", f"{title} is neither text nor an image that a judge can take")
        content = readable
    elif rule.focus.source == "trace":
        content = _anonymous(content)
    material.sections.append(Exhibit(title, content))
    return material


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


def _given(rule: Judged, case: Case, transcript: Transcript, material: Material) -> Iterator[str]:
    """Yields the case's own files while they are few, and any file that is asked about.

    It adds their images, and what it leaves out, to `material`.
    """
    own = (*case.agent_input.fixtures, *case.agent_input.added_files)
    files = transcript.files or Files()
    untouched = (file for file in files.untouched if file.path not in files.not_kept)
    by_path = {file.path: file for file in (*untouched, *own)}
    wanted = {path for path in by_path if _names(rule.statement, path)}
    if rule.focus is None:
        few = sum(len(file.content) for file in own if not file.is_binary) <= _GIVEN_BYTES
        changed = {file.path for file in files.changed}
        wanted |= {
            file.path
            for file in own
            if few or file.path in changed or _names(case.agent_input.prompt, file.path)
        }
    for path in sorted(wanted):
        yield f"--- {path}\n{_content(by_path[path], material)}"
    left_out = sorted(file.path for file in own if file.path not in wanted)
    if left_out and rule.focus is None:
        yield f"--- not shown: {listed(left_out)}"
        material.gaps.append(f"{count(len(left_out), 'file')} that neither it nor the prompt names")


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


def _written(files: Files, material: Material) -> Iterator[str]:
    """Yields the files that the trial wrote, and adds their images and gaps to `material`."""
    if files.diff:
        # A whole file would hide which of its lines are the assistant's.
        yield files.diff
        diff = files.diff
        shown_whole = (
            file
            for file in files.created + files.changed
            if f" b/{file.path}\n" in diff and f"+++ b/{file.path}\n@@" not in diff
        )
        files = Files(tuple(shown_whole), not_kept=files.not_kept)
    tooling = Counter[str]()
    for verb, group in (("created", files.created), ("changed", files.changed)):
        for file in sorted(group, key=lambda file: file.path):
            if folder := _TOOLING.match(file.path):
                tooling[folder[0]] += 1
            elif file.path in files.not_kept:
                material.gaps.append(file.path)
                yield f"--- {file.path} ({verb})\n(too large to show)"
            else:
                yield f"--- {file.path} ({verb})\n{_content(file, material)}"
    yield from (f"--- {path} ({count(n, 'file')}, not shown)" for path, n in tooling.items())
    yield from (f"--- {path} (deleted)" for path in sorted(files.deleted))


def _content(file: File, material: Material) -> str:
    if (content := _readable(file, material)) is not None:
        return content
    if PurePosixPath(file.path).suffix.lower() in _FOR_PEOPLE:
        material.gaps.append(file.path)
    return f"(binary, {len(file.content):,} bytes, not shown)"


def _readable(file: File, material: Material) -> str | None:
    """The file as text, if it can be. Adds an image, or a lost layout, to `material`."""
    if not file.is_binary:
        return file.text
    suffix, images = PurePosixPath(file.path).suffix.lower(), material.images
    if suffix in _IMAGE_SUFFIXES and len(images) < _IMAGES and len(file.content) <= _IMAGE_BYTES:
        # Renamed, since its own name could give the subject's away.
        images.append(File(f"image-{len(images) + 1}{suffix}", file.content))
        return f"(an image, attached as {images[-1].path})"
    if suffix in SUFFIXES and (text := text_of(file)):
        material.gaps.append(f"the layout of {file.path}")
        return f"(its text alone, without layout or pictures)\n{text}"
    return None


def _anonymous(trace: str) -> str:
    """The trace without its first event, which lists what was loaded and so tells the arm."""
    lines = (
        "(the session's set-up is left out)" if _SET_UP_EVENT.search(line, 0, 200) else line
        for line in trace.split("\n")
    )
    return "\n".join(lines)


def text_of(file: File) -> str | None:
    """The text of an Office file. None if it is broken, or unpacks past a reply's limit."""
    try:
        with ZipFile(io.BytesIO(file.content)) as archive:
            names = [n for n in archive.namelist() if _PARTS.fullmatch(n) or n == _SHARED_STRINGS]
            if sum(archive.getinfo(name).file_size for name in names) > limits.REPLY_BYTES:
                return None
            # The shorter name first, so that slide 2 comes before slide 10.
            names.sort(key=lambda name: (name.rstrip("0123456789.xml"), len(name), name))
            parts = {name: ElementTree.fromstring(archive.read(name)) for name in names}
        strings = [_words(item) for item in parts.pop(_SHARED_STRINGS, ())]
        lines = (line for name in parts for line in (f"[{name}]", *_lines(parts[name], strings)))
        return "\n".join(lines) or None
    except (BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, ValueError, LookupError):
        return None


def _lines(part: ElementTree.Element, strings: list[str]) -> Iterator[str]:
    yield from (f"sheet: {sheet.get('name')}" for sheet in part.iterfind(".//{*}sheet"))
    yield from filter(None, map(_words, part.iterfind(".//{*}p")))
    for cell in part.iterfind(".//{*}row/{*}c"):
        value, formula = cell.findtext("{*}v") or _words(cell), cell.findtext("{*}f")
        shown = strings[int(value)] if cell.get("t") == "s" else value
        if shown or formula:
            yield f"{cell.get('r')}: {shown}{f' (={formula})' if formula else ''}"


def _words(element: ElementTree.Element) -> str:
    return "".join(run.text or "" for run in element.iterfind(".//{*}t"))
