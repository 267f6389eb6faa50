"""Reads an editor's reply: whole files in code fences, or edits to them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from textwrap import dedent
from typing import NamedTuple

import msgspec

from liftcheck.agents.chat import without_thinking
from liftcheck.model.authoring import EditOutcome
from liftcheck.model.transcript import Transcript

_FENCE = re.compile(r"([ \t]*+)(`{3,}+(?=[^`]*+$)|~{3,}+)[ \t]*+(.*)")
_MOST_FENCES = 1000
_SEARCH = re.compile(r"\s*+[<-]{3,}+ *(SEARCH|FIND|ORIGINAL)\W*", re.I)
_DIVIDER = re.compile(r"\s*+(={3,}+)\s*")
_REPLACE = re.compile(r"\s*+[>+]{3,}+ *(REPLACE|UPDATED)\W*", re.I)
_TAGS = re.compile(
    r"<(search|find|old)>\n?((?:(?!</?\1>).)*+)</\1>\s*+<(replace|new)>\n?(.*?)</\3>", re.I | re.S
)
_OLD_KEYS = ("search", "find", "old", "old_str", "old_string", "old_text")
_NEW_KEYS = ("replace", "new", "new_str", "new_string", "new_text")
_ELISION = re.compile(
    r"^[^\w\n]*[\[(<….][^\w\n]*(the )?(rest|remainder|remaining|existing|other|unchanged)\b"
    r"[^\n]{0,60}?(unchanged|same|as before|omitted|\.\.\.|…)[^\w\n]*$",
    re.I | re.M,
)

_PATH_KEYS = ("path", "file", "file_path", "filename")
# A line that holds only a file's name, with any markup around it.
_FILE_LINE = re.compile(
    r"""[\s#*_`]*+(?:<file (?:path|name)=|(?:file|path)[*_]*+:)?[\s*`"']*+"""
    r"""(?P<name>[^*`"<>]{1,300}?)[\s*`"':>]*+""",
    re.I,
)
_LIKE_A_PATH = re.compile(r"\S*(\.[a-z]\w*|/\w+)|LICEN[CS]E", re.I)
_DIFF_HEADER = re.compile(r"^(?:(?:diff|index) .*\n)*--- .*\n\+\+\+ ([^\t\n]*).*\n(?=@@ )", re.M)


class _Edit(NamedTuple):
    old: str
    new: str
    # As the reply spells it, if it does.
    file: str = ""


class RefusedError(ValueError):
    """Says why an edit is not tried, in words that its editor can act on."""

    def __init__(self, reason: str, outcome: EditOutcome = "refused") -> None:
        super().__init__(reason)
        self.outcome = outcome


def _unreadable(why: str) -> RefusedError:
    return RefusedError(f"the reply cannot be read: {why}", "unreadable")


class _Fence(NamedTuple):
    line: int
    indent: int
    marks: str
    info: str

    def closes(self, opening: "_Fence") -> bool:
        return not self.info and self.marks.startswith(opening.marks)


def read(
    answer: Transcript, editable: Mapping[str, str], read_only: Mapping[str, str]
) -> dict[str, str]:
    """Gives the new text of each file that the reply changes, whether or not that may be edited.

    All texts have line feeds alone.
    """
    if answer.ending_reason:
        raise _unreadable(f"it was cut off ({answer.ending_reason})")
    pages = {**editable, **read_only}
    texts = dict(pages)
    parts = _by_file(without_thinking(answer.reply).replace("\r\n", "\n"), pages)
    for name, part in parts:
        if name and name not in pages:
            return {name: part}
        # What opens a reply with named files may be talk, or show a line of them.
        is_talk = not name and len(parts) > 1
        if not is_talk or _marked_edits(part, "\n".join(pages.values())):
            texts |= _read_part(part, {name: texts[name]} if name else texts)
    return {
        name: text for name, text in texts.items() if text.strip() != pages.get(name, "").strip()
    }


def _by_file(reply: str, pages: Mapping[str, str]) -> list[tuple[str, str]]:
    """Splits the reply at each line that names the file of the fence or the edit after it."""
    parts: list[tuple[str, list[str]]] = [("", [])]
    open_fences: list[_Fence] = []
    is_in_edit, before = False, ""
    for line in reply.split("\n"):
        fence = None if is_in_edit else _fence(0, line)
        opens = fence or _SEARCH.fullmatch(line) or line.startswith("<search>")
        if opens and not (open_fences or is_in_edit) and (name := _file_named(before, pages)):
            parts.append((name, []))
        if fence and open_fences and fence.closes(open_fences[-1]):
            open_fences.pop()
        elif fence:
            open_fences.append(fence)
        is_in_edit = not _REPLACE.fullmatch(line) if is_in_edit else bool(_SEARCH.fullmatch(line))
        parts[-1][1].append(line)
        before = line if line.strip() else before
    return [(name, "\n".join(lines)) for name, lines in parts]


def _file_named(line: str, pages: Mapping[str, str]) -> str | None:
    """Finds the file that the line names, if it holds nothing else."""
    if not (match := _FILE_LINE.fullmatch(line)):
        return None
    spelt = match["name"]
    name = _page_named(spelt, pages) or (spelt if _LIKE_A_PATH.fullmatch(spelt) else None)
    # In a file that came without its fence, such a line would open one of its examples.
    return name if name and not any(f"\n{line}\n" in text for text in pages.values()) else None


def _page_named(spelt: str, pages: Mapping[str, str]) -> str | None:
    """Finds the page of this name, which may have more of its folders before it, or fewer."""
    if spelt in pages or ".." in spelt.split("/"):
        return spelt if spelt in pages else None
    within = [name for name in pages if spelt.endswith(f"/{name}")]
    around = [name for name in pages if name.endswith(f"/{spelt}")]
    return max(within, key=len, default=around[0] if len(around) == 1 else None)


def _read_part(reply: str, pages: Mapping[str, str]) -> dict[str, str]:
    every_page = "\n".join(pages.values())
    if edits := _marked_edits(reply, every_page):
        return _applied(edits, pages)
    lines = set(filter(str.strip, reply.split("\n")))
    name = max(pages, key=lambda name: len(lines.intersection(pages[name].split("\n"))))
    text = _whole_file(reply, pages[name])
    if edits := _json_edits(text or reply) or _diff_edits(text or reply, every_page):
        return _applied(edits, pages)
    if text is None:
        raise _unreadable(
            "it has no closed code fence around the file, and no search-and-replace edit"
        )
    if not text.strip():
        raise _unreadable("its code fence is empty")
    if (gap := _ELISION.search(text)) and gap[0] not in pages[name]:
        raise _unreadable("it leaves part of the file out")
    return {name: text}


def _marked_edits(reply: str, current: str) -> list[_Edit]:
    """Finds the reply's search-and-replace edits, but for those that the file itself shows."""
    explained = set(_all_marked(current))
    edits = [edit for edit in _all_marked(reply) if edit not in explained]
    if not edits and any(map(_SEARCH.fullmatch, set(reply.split("\n")) - set(current.split("\n")))):
        raise _unreadable("a search-and-replace edit is not closed")
    return edits


def _all_marked(text: str) -> list[_Edit]:
    edits = [_Edit(m[2].removesuffix("\n"), m[4].removesuffix("\n")) for m in _TAGS.finditer(text)]
    block: list[str] | None = None
    for line in text.split("\n"):
        if _SEARCH.fullmatch(line):
            block = []
        elif block is not None and _REPLACE.fullmatch(line):
            dividers = {
                index: m[1]
                for index, inner_line in enumerate(block)
                if (m := _DIVIDER.fullmatch(inner_line))
            }
            if dividers:
                # A heading may be underlined with the same sign.
                index = min(dividers, key=lambda index: len(dividers[index]) != 7)
                edits.append(_Edit("\n".join(block[:index]), "\n".join(block[index + 1 :])))
            block = None
        elif block is not None:
            block.append(line)
    return edits


def _json_edits(text: str) -> list[_Edit]:
    data = None
    with suppress(msgspec.DecodeError, RecursionError):
        data = msgspec.json.decode(text)
    items = data.get("edits", [data]) if isinstance(data, dict) else data
    edits = []
    for item in items if isinstance(items, list) else ():
        fields = item if isinstance(item, dict) else {}
        old, new, file = (
            next((fields[key] for key in keys if key in fields), None)
            for keys in (_OLD_KEYS, _NEW_KEYS, _PATH_KEYS)
        )
        if not (isinstance(old, str) and isinstance(new, str)):
            return []
        edits.append(_Edit(old, new, str(file or "")))
    return edits


def _diff_edits(text: str, current: str) -> list[_Edit]:
    """Finds the hunks of a unified diff. Models miscount lines, so only their text is used."""
    if re.search(r"^@@ ", current, re.M) and not re.match(r"diff |--- \S|@@ ", text):
        return []

    def side(hunk: str, signs: str) -> str:
        lines = hunk.rstrip("\n").split("\n")
        return "\n".join(line[1:] for line in lines if line[:1] in signs)

    pieces = ["", *_DIFF_HEADER.split(text)]
    return [
        _Edit(side(hunk, " -"), side(hunk, " +"), file)
        for file, diff in zip(pieces[::2], pieces[1::2], strict=True)
        for hunk in re.split(r"^@@ .*\n", diff, flags=re.M)[1:]
    ]


def _applied(edits: list[_Edit], pages: Mapping[str, str]) -> dict[str, str]:
    """Makes each edit in the page that it names, or else in the one that holds its old text."""
    texts = dict(pages)
    for old, new, file in edits:
        named = _page_named(file, pages)
        if not old.strip():
            name = named or file or next(iter(pages))
            texts[name] = f"{texts.get(name, '').rstrip()}\n\n{new.strip()}\n"
            continue
        searched = {named: texts[named]} if named else texts
        places = _places(re.escape(old), searched)
        if len(places) > 1:
            places = _places(f"(?m)^{re.escape(old)}$", searched) or places
        if not places:
            places = _places(r"\s+".join(map(re.escape, old.split())), searched)
            new = new.strip()
        if len(places) != 1:
            where = f"in {len(places)} places" if places else "nowhere"
            raise _unreadable(f'the text to replace, "{old.strip()[:60]}", stands {where}')
        ((name, start, end),) = places
        text = texts[name]
        whole_lines = text[start - 1 : start] in ("", "\n") and text[end : end + 1] == "\n"
        texts[name] = text[:start] + new + text[end + (whole_lines and not new) :]
    return texts


def _places(pattern: str, pages: Mapping[str, str]) -> list[tuple[str, int, int]]:
    return [(name, *m.span()) for name, text in pages.items() for m in re.finditer(pattern, text)]


def _whole_file(reply: str, current: str) -> str | None:
    """Finds the file in the reply. Of several readings, it takes the one most like the old."""
    own = [line.strip() for line in current.split("\n") if line.strip()] or [""]

    def likeness(text: str) -> tuple[int, ...]:
        lines = [line.strip() for line in text.split("\n") if line.strip()] or [""]
        is_doubled = lines.count(own[0]) > max(1, 2 * own.count(own[0]) - 1)
        kept = len(set(own).intersection(lines))
        return lines != own, lines[0] == own[0], not is_doubled, kept, len(text)

    readings = _fenced(reply)
    fenced_lines = {line.strip() for text in readings for line in text.split("\n")}
    bare = {line.strip() for line in reply.split("\n")}.intersection(own) - fenced_lines
    bare = {line for line in bare if not _FENCE.fullmatch(line)}
    # Without a fence around the file, nothing shows where it ends, and those in it are its own.
    if len(bare) > 1 or reply.strip().partition("\n")[0].strip() in bare:
        return None
    best = max(readings, key=likeness, default=None)
    # What a fence inside the unchanged file holds is no new version of it.
    return current if best and best in current and current.strip() in reply else best


def _fenced(reply: str) -> list[str]:
    """Lists each text that a fence may hold: none if one stays open, as in a cut-off reply."""
    # The last fence may share its line with the text.
    lines = re.sub(r"(?<=[^`\s])(`{3,})\Z", r"\n\1", reply.rstrip()).split("\n")
    fences = [fence for number, line in enumerate(lines) if (fence := _fence(number, line))]
    if len(fences) > _MOST_FENCES:
        raise _unreadable(f"it has over {_MOST_FENCES:,} code fences")
    after, texts = 0, []
    for index, opening in enumerate(fences):
        if opening.line < after:
            continue
        ends = list(_ends(opening, fences[index + 1 :]))
        if not ends:
            return []
        after = ends[0] + 1
        for end in {ends[0], ends[-1]}:
            text = "\n".join(lines[opening.line + 1 : end])
            texts.append(dedent(text) if opening.indent else text)
    return texts


def _fence(number: int, line: str) -> _Fence | None:
    match = _FENCE.fullmatch(line)
    return _Fence(number, len(match[1]), match[2], match[3].strip()) if match else None


def _ends(opening: _Fence, later: list[_Fence]) -> Iterator[int]:
    """Yields the lines at which a fence may end: those that leave no fence inside it open."""
    inner: _Fence | None = None
    for fence in later:
        if inner is None:
            if fence.closes(opening) and fence.indent <= opening.indent + 1:
                yield fence.line
            inner = fence
        elif fence.closes(inner):
            inner = None
        elif fence.info and inner.closes(opening) and fence.marks == opening.marks:
            return  # That was the end, and another block begins.
