"""Reads an editor's reply: the whole file in a code fence, or edits to it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from textwrap import dedent
from typing import NamedTuple

import msgspec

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

# The text to find, and what takes its place.
Edit = tuple[str, str]


class UnreadableError(ValueError):
    """Says what is wrong with a reply, in words that its editor can act on."""


class _Fence(NamedTuple):
    line: int
    indent: int
    marks: str
    info: str

    def closes(self, opening: "_Fence") -> bool:
        return not self.info and self.marks.startswith(opening.marks)


def read(reply: str, current: str) -> str:
    """The file as the reply would have it. Both have line feeds alone."""
    if edits := _marked_edits(reply, current):
        return _applied(edits, current)
    text = _whole_file(reply, current)
    if edits := _json_edits(text or reply) or _diff_edits(text or reply, current):
        return _applied(edits, current)
    if text is None:
        raise UnreadableError(
            "it has no closed code fence around the file, and no search-and-replace edit"
        )
    if not text.strip():
        raise UnreadableError("its code fence is empty")
    if (gap := _ELISION.search(text)) and gap[0] not in current:
        raise UnreadableError("it leaves part of the file out")
    return text


def _marked_edits(reply: str, current: str) -> list[Edit]:
    """The reply's search-and-replace edits, but for those that the file itself shows."""
    explained = set(_all_marked(current))
    edits = [edit for edit in _all_marked(reply) if edit not in explained]
    if not edits and any(map(_SEARCH.fullmatch, set(reply.split("\n")) - set(current.split("\n")))):
        raise UnreadableError("a search-and-replace edit is not closed")
    return edits


def _all_marked(text: str) -> list[Edit]:
    edits = [(m[2].removesuffix("\n"), m[4].removesuffix("\n")) for m in _TAGS.finditer(text)]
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
                edits.append(("\n".join(block[:index]), "\n".join(block[index + 1 :])))
            block = None
        elif block is not None:
            block.append(line)
    return edits


def _json_edits(text: str) -> list[Edit]:
    data = None
    with suppress(msgspec.DecodeError, RecursionError):
        data = msgspec.json.decode(text)
    items = data.get("edits", [data]) if isinstance(data, dict) else data
    edits = []
    for item in items if isinstance(items, list) else ():
        fields = item if isinstance(item, dict) else {}
        old, new = (
            next((fields[key] for key in keys if key in fields), None)
            for keys in (_OLD_KEYS, _NEW_KEYS)
        )
        if not (isinstance(old, str) and isinstance(new, str)):
            return []
        edits.append((old, new))
    return edits


def _diff_edits(text: str, current: str) -> list[Edit]:
    """The hunks of a unified diff. Models miscount lines, so only their text is used."""
    _, *hunks = re.split(r"^@@ .*\n", text, flags=re.M)
    if re.search(r"^@@ ", current, re.M) and not re.match(r"diff |--- \S|@@ ", text):
        return []

    def side(hunk: str, signs: str) -> str:
        lines = hunk.rstrip("\n").split("\n")
        return "\n".join(line[1:] for line in lines if line[:1] in signs)

    return [(side(hunk, " -"), side(hunk, " +")) for hunk in hunks]


def _applied(edits: list[Edit], text: str) -> str:
    for old, new in edits:
        if not old.strip():
            text = f"{text.rstrip()}\n\n{new.strip()}\n"
            continue
        places = list(re.finditer(re.escape(old), text))
        if len(places) > 1:
            places = list(re.finditer(f"^{re.escape(old)}$", text, re.M)) or places
        if not places:
            places = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
            new = new.strip()
        if len(places) != 1:
            where = f"in {len(places)} places" if places else "nowhere"
            raise UnreadableError(f'the text to replace, "{old.strip()[:60]}", stands {where}')
        start, end = places[0].span()
        whole_lines = text[start - 1 : start] in ("", "\n") and text[end : end + 1] == "\n"
        text = text[:start] + new + text[end + (whole_lines and not new) :]
    return text


def _whole_file(reply: str, current: str) -> str | None:
    """The file that the reply holds. Of several readings, it takes the one most like the old."""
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
    """Each text that a fence may hold. None at all where one stays open, as in a cut-off reply."""
    # The last fence may share its line with the text.
    lines = re.sub(r"(?<=[^`\s])(`{3,})\Z", r"\n\1", reply.rstrip()).split("\n")
    fences = [
        _Fence(line_number, len(match[1]), match[2], match[3].strip())
        for line_number, line in enumerate(lines)
        if (match := _FENCE.fullmatch(line))
    ]
    if len(fences) > _MOST_FENCES:
        raise UnreadableError(f"it has over {_MOST_FENCES:,} code fences")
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


def _ends(opening: _Fence, later: list[_Fence]) -> Iterator[int]:
    """The lines at which a fence may end: those that leave no fence inside it open."""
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
