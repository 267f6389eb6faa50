"""A subject taken apart, into its sections or into the hunks of an edit, and put together again."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from math import ceil
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from liftcheck.model.content import File
from liftcheck.model.subject import Arm, Subject, Tool, Toolset
from liftcheck.model.suite import Suite
from liftcheck.subjects import reading, sections
from liftcheck.text import decode_lossy

T = TypeVar("T")

CHARACTERS_A_TOKEN = 4
_LONG_SECTION_CHARACTERS = 1200
_HEADING_CHARACTERS = 60
_LICENCE_HEADING = re.compile(r"licen[cs]e|copyright")
_INSTRUCTIONS = "the server's instructions"


class Part(NamedTuple):
    id: str
    heading: str
    text: str
    # A name of `source_files`, with the first and last line there. None for a tool.
    file: str | None = None
    lines: tuple[int, int] | None = None
    # What a case could list under `rules` to name it.
    rule: str | None = None
    is_page: bool = False

    @property
    def tokens(self) -> int:
        return tokens(self.text)


def tokens(text: str) -> int:
    return ceil(len(text.encode()) / CHARACTERS_A_TOKEN)


class Sections:
    """A subject as its sections. Frontmatter is none, as an agent needs it to load the rest."""

    def __init__(self, suite: Suite, arm: Arm) -> None:
        self._suite, self._arm = suite, arm
        self.texts: dict[str, str] = {}
        self.paths = reading.source_files(suite, arm.subject) if arm.subject else {}
        parts: list[Part] = []
        for name, is_page in self._files():
            path = self.paths.get(name)
            assert arm.subject is not None
            saved = path.read_bytes() if path else arm.subject.text.encode()
            # A patch has to match the file as it was saved, with any byte order mark.
            self.texts[name], text = saved.decode(errors="surrogateescape"), decode_lossy(saved)
            parts += _page(name, text) if is_page else _sections(name, text)
        self.parts: Sequence[Part] = _with_unique_ids([*parts, *_descriptions(arm.toolset)])

    def without(self, cut: Collection[int]) -> Arm:
        """Builds the arm less the parts with these numbers."""
        subject, toolset = self._arm.subject, self._arm.toolset
        if subject and (edited := self.edited(cut)):
            subject = reading.with_contents(self._suite, subject, edited)
        if toolset:
            silent = {self.parts[index].heading for index in cut if self.parts[index].file is None}
            tools = (replace(t, description="") if t.name in silent else t for t in toolset.tools)
            instructions = None if _INSTRUCTIONS in silent else toolset.instructions
            toolset = replace(toolset, tools=tuple(tools), instructions=instructions)
        label = "an empty text" if len(cut) == len(self.parts) else "trimmed"
        return Arm(label if cut else self._arm.label, subject, toolset)

    def edited(self, cut: Collection[int]) -> dict[str, str]:
        """Gives the new text of each file that loses something."""
        gone: dict[str, set[int]] = {}
        for part in (self.parts[index] for index in cut):
            if part.file and part.lines:
                gone.setdefault(part.file, set()).update(range(part.lines[0] - 1, part.lines[1]))
        return {
            name: "".join(
                line for n, line in enumerate(lines_of(self.texts[name])) if n not in lost
            )
            for name, lost in gone.items()
        }

    def trimmable(self, unnoticed: Collection[int], harmful: Collection[int]) -> frozenset[int]:
        """Chooses what may go. An unnoticed page stays, with what names it, as does a licence."""
        pages = [p for index, p in enumerate(self.parts) if p.is_page and index not in harmful]
        page_names = [PurePosixPath(page.heading).name for page in pages]

        def stays(part: Part) -> bool:
            is_licence = _LICENCE_HEADING.fullmatch(part.rule or "")
            return bool(part.is_page or is_licence or any(n in part.text for n in page_names))

        return frozenset(harmful).union(i for i in unnoticed if not stays(self.parts[i]))

    def _files(self) -> Iterator[tuple[str, bool]]:
        """Yields each name, and whether it is a reference page, which stands or goes whole."""
        subject = self._arm.subject
        if subject and subject.kind in ("skill", "plugin"):
            pages = reading.pages_of(subject)
            yield from ((file.path, False) for file in pages.main)
            readable = (page for page in pages.named if not reading.encoding_problem(page, ""))
            yield from ((page.path, True) for page in readable)
        elif subject:
            yield from ((name, False) for name in self.paths or [subject.name])


class Hunks:
    """An edit as its hunks. To cut one is to take it back; cutting all gives the old version."""

    def __init__(self, suite: Suite, old: Arm, new: Arm) -> None:
        self._suite, self._old, self._new = suite, old, new
        self.paths = reading.source_files(suite, new.subject) if new.subject else {}
        self._before, self._after = _files(old.subject), _files(new.subject)
        self.texts: dict[str, str] = {}
        # For each hunk within a file: the new lines' range, and the lines that they replaced.
        self._replaced: dict[int, tuple[range, list[str]]] = {}
        parts: list[Part] = []
        for name in sorted(self._before.keys() | self._after.keys()):
            was, now = self._before.get(name), self._after.get(name)
            if was == now:
                continue
            self.texts[name] = "" if now is None or now.is_binary else now.text
            if was and now and was.content != now.content and all(map(_is_text, (was, now))):
                for part, replaced in _hunks(name, was.text, now.text):
                    self._replaced[len(parts)] = replaced
                    parts.append(part)
            else:
                verb = "changes" if was and now else "adds" if now else "deletes"
                text = self.texts[name]
                parts.append(Part("", f"{verb} {name}", text, name, (1, len(lines_of(text)) or 1)))
        before, after = _tools(old.toolset), _tools(new.toolset)
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                parts.append(Part("", name, after[name].description if name in after else ""))
        self.parts: Sequence[Part] = [p._replace(id=f"hunk-{n}") for n, p in enumerate(parts, 1)]

    def without(self, cut: Collection[int]) -> Arm:
        """Builds the new arm with the hunks of these numbers taken back."""
        files, tools = dict(self._after), _tools(self._new.toolset)
        # From the last, so that the ranges before it still hold.
        for index in sorted(cut, reverse=True):
            part = self.parts[index]
            if part.file is None:
                _take_back(tools, _tools(self._old.toolset), part.heading)
            elif index in self._replaced:
                span, old_lines = self._replaced[index]
                lines = lines_of(files[part.file].text)
                lines[span.start : span.stop] = old_lines
                files[part.file] = replace(files[part.file], content="".join(lines).encode())
            else:
                _take_back(files, self._before, part.file)
        subject, toolset = self._new.subject, self._new.toolset
        if subject and files != self._after:
            subject = reading.with_files(self._suite, subject, list(files.values()))
        if toolset:
            instructions = tools.pop(_INSTRUCTIONS, None)
            text = instructions.description if instructions else None
            toolset = replace(toolset, tools=tuple(tools.values()), instructions=text)
        return Arm(self._new.label, subject, toolset)


# Each has `parts`, the `texts` and `paths` of its files by name, and `without`.
Divisible = Sections | Hunks


def lines_of(text: str) -> list[str]:
    """Splits a text into lines, with their endings. Only a line feed ends one, as for git."""
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + ([last] if last else [])


def _page(name: str, text: str) -> list[Part]:
    whole = Part(sections.rule_key(name), name, text, name, (1, len(lines_of(text))), is_page=True)
    return [whole] if text.strip() else []


def _sections(name: str, text: str) -> Iterator[Part]:
    """Yields the sections that hold text. A long one, or the only one, comes block by block."""
    lines, blocks = lines_of(text), sections.markdown_blocks(text)
    filled = [
        (section, starts)
        for section in sections.markdown_sections(text)
        if (starts := [line for line in blocks if section.first <= line <= section.last])
    ]
    for section, starts in filled:
        title = sections.rule_key(section.heading)
        # A heading stays while other text stands under it.
        first = starts[0] if section.end > section.last else section.first
        whole = "".join(lines[first - 1 : section.last])
        if len(starts) == 1 or (len(filled) > 1 and len(whole) <= _LONG_SECTION_CHARACTERS):
            heading = section.heading or _opening(whole)
            yield Part(title or "top", heading, whole, name, (first, section.last), title or None)
            continue
        for number, (start, stop) in enumerate(pairwise([*starts, section.last + 1]), 1):
            block = "".join(lines[start - 1 : stop - 1])
            rule = min(sections.declared_ids(block), default=title or None)
            heading = ": ".join(filter(None, (section.heading, _opening(block))))
            yield Part(f"{title or 'top'}-{number}", heading, block, name, (start, stop - 1), rule)


def _opening(text: str) -> str:
    words = " ".join(text.lstrip("-*+ \t\r\n").split())
    return words if len(words) <= _HEADING_CHARACTERS else f"{words[: _HEADING_CHARACTERS - 1]}…"


def _descriptions(toolset: Toolset | None) -> list[Part]:
    return [
        Part(f"tool-{sections.rule_key(name)}", name, tool.description)
        for name, tool in _tools(toolset).items()
        if tool.description.strip()
    ]


def _with_unique_ids(parts: Sequence[Part]) -> list[Part]:
    taken: Counter[str] = Counter()
    unique = []
    for part in parts:
        taken[part.id] += 1
        suffix = f"~{taken[part.id]}" if taken[part.id] > 1 else ""
        unique.append(part._replace(id=part.id + suffix))
    return unique


def _files(subject: Subject | None) -> dict[str, File]:
    if subject is None:
        return {}
    if subject.kind == "prompt":
        return {subject.name: File(subject.name, f"{subject.text}\n".encode())}
    return {file.path: file for file in subject.files}


def _is_text(file: File) -> bool:
    return file.text.encode() == file.content and not file.is_binary


def _tools(toolset: Toolset | None) -> dict[str, Tool]:
    """Maps the tools by name, with the server's own instructions as one more."""
    tools = {tool.name: tool for tool in toolset.tools} if toolset else {}
    if toolset and toolset.instructions:
        tools[_INSTRUCTIONS] = Tool(_INSTRUCTIONS, toolset.instructions, {})
    return tools


def _take_back(now: dict[str, T], before: dict[str, T], name: str) -> None:
    if name in before:
        now[name] = before[name]
    else:
        del now[name]


def _hunks(name: str, old: str, new: str) -> Iterator[tuple[Part, tuple[range, list[str]]]]:
    was, now = lines_of(old), lines_of(new)
    for kind, start, stop, first, last in SequenceMatcher(None, was, now, False).get_opcodes():
        if kind != "equal":
            added, removed = "".join(now[first:last]), "".join(was[start:stop])
            verb = "changes to" if added.strip() and removed.strip() else "adds"
            heading = (
                f"{verb} “{_opening(added)}”" if added.strip() else f"deletes “{_opening(removed)}”"
            )
            # A deletion has no line of its own, and is placed at the line after it.
            line = min(first + 1, len(now) or 1)
            part = Part("", heading, added, name, (line, max(line, last)))
            yield part, (range(first, last), was[start:stop])
