"""Checks on a chosen part of a trial (its reply, trace, files or mocked calls), and that part."""

import functools
import re
from typing import Literal

from liftcheck import documents, matching
from liftcheck.checks.base import PASSED, CheckContext, Finding, LocalRule, within
from liftcheck.checks.reasons import bounds, listed, quoted
from liftcheck.checks.text import nfc, normal
from liftcheck.display.wording import count
from liftcheck.model.checks import Focus, Mark, Rule
from liftcheck.model.content import File
from liftcheck.model.transcript import Files, Signal, ToolCall, Transcript
from liftcheck.system import patterns

_GLOB_SIGN = re.compile(r"(\*\*/|\*\*|\*|\?)")
_GLOB_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_NAMES = {
    "reply": "the reply",
    "trace": "the trace",
    "files": "the names of the created files",
    "mock_calls": "the mocked calls",
}


def name_of(focus: Focus) -> str:
    return _NAMES.get(focus.source) or f"the file {focus.path}"


def content_of(focus: Focus, transcript: Transcript) -> str | File | Finding:
    """The part of the trial that is in focus, or a Finding if that file cannot be had."""
    files = transcript.files or Files()
    if focus.source == "reply":
        return transcript.reply
    if focus.source == "trace":
        return transcript.trace or ""
    if focus.source == "files":
        return "\n".join(file.path for file in files.created)
    if focus.source == "mock_calls":
        return "\n".join(_mock_line(call) for call in transcript.tool_calls or () if call.mocked)
    path = _relative(focus.path or "")
    file = next((file for file in files.present if nfc(file.path) == path), None)
    if file is None:
        return Finding("fail", f"there is no file {path}; {_created(files)}")
    if file.path in files.not_kept:
        return Finding("error", f"the file {path} was too large to keep, so it cannot be checked")
    return file


def unreadable(file: File, reading: documents.Reading) -> Finding | None:
    """What a check on this file comes to, if it has no text to go by."""
    if reading.state == "damaged":
        return Finding("fail", f"{file.path} is damaged, and cannot be opened: {reading.cause}")
    if reading.state == "unread":
        return Finding("error", f"{file.path} cannot be read: {reading.cause}")
    return None


class Matches(LocalRule, frozen=True):
    """Passes when the number of matches lies in min..max. `flags` are letters, as in `im`."""

    pattern: str
    flavour: Literal["python", "javascript"] = "python"
    flags: str = ""
    min: int = 1
    max: int | None = None
    focus: Focus = Focus()

    @property
    def needs(self) -> Signal | None:
        return self.focus.needs

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        content = content_of(self.focus, transcript)
        if isinstance(content, Finding):
            return content
        # `claude plugin eval`, whose patterns are JavaScript's, means the last message alone.
        if self.focus.source == "reply" and self.max == 0 and self.flavour == "python":
            findings = map(self._search, context.all_replies)
            return next((finding for finding in findings if finding.status != "pass"), PASSED)
        if isinstance(content, str):
            return self._search(content)
        if not documents.is_document(content.path):
            return self._search(content.text)
        reading = documents.read(content, context.grading.isolation)
        if finding := unreadable(content, reading):
            return finding
        finding = self._search(reading.text)
        if reading.state == "partial" and not self._is_settled(reading.text):
            return Finding("error", f"{content.path} cannot be read whole: {reading.cause}")
        return finding

    def _is_settled(self, text: str) -> bool:
        """Whether more text could not change the result."""
        enough = self.min if self.max is None else self.max + 1
        return patterns.count(nfc(self.pattern), nfc(text), self.flavour, self.flags) >= enough

    def _search(self, text: str) -> Finding:
        # JavaScript knows CRLF as a line end; Python's `$` would not match before it.
        text = normal(text) if self.flavour == "python" else nfc(text)
        search = (nfc(self.pattern), text, self.flavour, self.flags)
        only_presence = self.min <= 1 and self.max in (None, 0)
        number = int(patterns.found(*search)) if only_presence else patterns.count(*search)
        if within(number, self.min, self.max):
            return PASSED
        pattern, place = f"/{self.pattern}/{self.flags}", name_of(self.focus)
        if not number:
            shown = f": {quoted(text.strip())}" if self.focus.source == "reply" else ""
            return Finding("fail", f"no match for {pattern} in {place}{shown}")
        first = patterns.first(*search) or ""
        matched = quoted(first) if only_presence else count(number, "match", "matches")
        reason = f"{pattern} found {matched} in {place}; wanted {bounds(self.min, self.max)}"
        marked = first.strip() and self.focus.source == "reply"
        return Finding("fail", reason, (Mark("reply", first),) if marked else ())


class FileExists(LocalRule, frozen=True):
    signal = "files"
    glob: str
    exists: bool = True
    created_only: bool = False

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        files = transcript.files or Files()
        pattern = glob_pattern(self.glob, folders=not self.created_only)
        among = files.created if self.created_only else files.present
        matching_paths = [
            file.path for file in among if patterns.found(pattern, nfc(file.path), flags="s")
        ]
        if bool(matching_paths) == self.exists:
            return PASSED
        if matching_paths:
            return Finding(
                "fail", f"no file should match {self.glob}; found {listed(matching_paths)}"
            )
        return Finding("fail", f"no file matches {self.glob}; {_created(files)}")


@functools.lru_cache(maxsize=1024)
def glob_pattern(glob: str, folders: bool) -> str:
    parts = _GLOB_SIGN.split(_relative(glob).rstrip("/") if folders else _relative(glob))
    body = "".join(_GLOB_MEANING.get(part) or re.escape(part) for part in parts)
    # A name without wildcards may be a folder's, which exists if it holds a file.
    return rf"\A{body}(?:\Z|/)" if folders and len(parts) == 1 else rf"\A{body}\Z"


def _relative(path: str) -> str:
    return nfc(path).removeprefix("./")


def _created(files: Files) -> str:
    return f"the trial created {listed([file.path for file in files.created]) or 'none'}"


def _mock_line(call: ToolCall) -> str:
    """A mocked call as `claude plugin eval` writes it, which existing patterns depend on."""
    ending = {"isError": True, "verdict": "tool_error"} if call.failed else {"verdict": "ok"}
    line = {"tool": call.name, "input": call.arguments, "output": call.result or ""}
    return matching.compact(line | ending)


class Judged(Rule, frozen=True):
    """A statement for the judge. With no `focus`, it sees the reply and the written files."""

    asks_judge = True
    statement: str
    focus: Focus | None = None
    # A recorded transcript that the trial has to be no worse than.
    compared_with: str | None = None

    @property
    def needs(self) -> Signal | None:
        return self.focus.needs if self.focus else None
