"""Finds code and the numbers of list items, as people and models type them.

That is looser than Markdown. A parser misreads a fence that is indented too far, or whose code is
indented too little, and a sound edit near it would fail.
"""

import re
import textwrap
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

# A fence may stand in a quotation or a list item, at any depth.
_OPENING = re.compile(
    r"^(?P<lead>(?:[ \t>]|(?:[-*+]|\d{1,3}[.)])[ \t])*+)"
    r"(?P<fence>`{3,}+(?![^`\n]*+`)|~{3,}+(?![^~\n]*+~))[ \t]*+(?P<language>\S*+).*+\n?",
    re.M,
)
_CLOSING = re.compile(r"^(?P<lead>[ \t>]*+)(?P<fence>`{3,}+|~{3,}+)[ \t]*+$", re.M)
_TICKS_OR_BREAK = re.compile(r"(?<!`)`++|\n(?=[ \t]*+(?:\n|(?:[-*+]|\d{1,3}[.)]) ))")
_INDENTED = re.compile(
    r"^(?P<above>[ \t]*+\S.*+)\n(?:[ \t]*+\n)++(?P<depth> {4,}+|\t++)(?=\S)", re.M
)
_PARAGRAPH = re.compile(r".++(?:\n[ \t]++\S.*+)*+")
_ITEM = re.compile(r"[ \t]*+(?:[-*+•]|\d{1,3}[.)]|[a-z][.)]) ")
# People indent prose too. It opens with a mark, a capitalised word or a long run of plain words,
# or it holds inline code, or it ends as a sentence does.
_PROSE = re.compile(
    r"[>\"“'‘(*_]|[A-ZÇĞİÖŞÜ](?:[a-zçğıöşü'’]++[,:]?(?!\S)(?! [=(])| [a-z])|.*`"
    r"|\w++(?:,? [a-zçğıöşü'’]++(?![^\s,.])){7}|(?!--)[^#;{]*\s[\w'’]++[.?!][\"”)]?\Z"
)
_LINE_BREAK = re.compile(r"(?<![ \t])[ \t]*+\n[ \t]*+")


class Code(NamedTuple):
    text: str
    start: int
    end: int
    # None for inline code.
    language: str | None = None


def code(text: str) -> Iterator[Code]:
    position = 0
    while opening := _OPENING.search(text, position):
        yield from _unfenced(text, position, opening.start())
        closing = _closing(text, opening)
        body = text[opening.end() : closing.start() if closing else None]
        position = closing.end() if closing else len(text)
        content = _dedented(body, opening["lead"].count(">"))
        yield Code(content, opening.start("fence"), position, opening["language"])
    yield from _unfenced(text, position, len(text))


def _unfenced(text: str, start: int, end: int) -> Iterator[Code]:
    position = start
    while match := _INDENTED.search(text, position, end):
        above, position = match["above"].rstrip(), match.end()
        in_item = _ITEM.match(above) and not above.endswith(":") and len(match["depth"]) < 6
        if in_item or above.startswith(match["depth"]):
            continue
        paragraph = _PARAGRAPH.match(text, position, end)
        if not paragraph or _ITEM.match(paragraph[0]) or _PROSE.match(paragraph[0].rstrip()):
            continue
        block = re.compile(rf".*+(?:\n(?:[ \t]*+\n)*+{match['depth'][:8]}.*+)*+")
        if lines := block.match(text, position, end):
            yield from _spans(text, start, position)
            content = _dedented(match["depth"] + lines[0], 0)
            yield Code(content, position, lines.end(), "")
            start = position = lines.end()
    yield from _spans(text, start, end)


def unwrapped(reply: str) -> str | None:
    """What is inside, where a model has put its whole answer in one fence."""
    first, _, rest = reply.strip().partition("\n")
    inside, _, last = rest.rpartition("\n")
    return inside if _OPENING.match(first) and _CLOSING.match(last) else None


def _closing(text: str, opening: re.Match[str]) -> re.Match[str] | None:
    lead = opening["lead"]
    for match in _CLOSING.finditer(text, opening.end()):
        # One that stands much further in is part of the code, as in a docstring.
        level = len(match["lead"]) < len(lead) + 4 and match["lead"].count(">") <= lead.count(">")
        if level and match["fence"].startswith(opening["fence"]):
            return match
    return None


def _dedented(body: str, quotes: int) -> str:
    """The block without its indentation, its quotation signs and spaces at the ends of lines."""
    if quotes:
        body = re.sub(rf"(?m)^(?:[ \t]*+>){{1,{quotes}}}", "", body)
    return textwrap.dedent("\n".join(map(str.rstrip, body.split("\n")))).strip("\n")


def _spans(text: str, start: int, end: int) -> Iterator[Code]:
    runs: list[re.Match[str]] = []
    for match in _TICKS_OR_BREAK.finditer(text, start, end):
        if match[0] == "\n":
            yield from _paired(text, runs)
            runs = []
        elif not _is_apostrophe(text, match, runs):
            runs.append(match)
    yield from _paired(text, runs)


def _is_apostrophe(text: str, match: re.Match[str], before: list[re.Match[str]]) -> bool:
    """Whether a backtick opens nothing: it is escaped, or is typed as in don`t and API`si."""
    if len(before) % 2 or len(match[0]) > 1 or not match.start():
        return False
    around = text[match.start() - 1 : match.end() + 1 : 2]
    latin = len(around) == 2 and around.isalpha() and max(around) < "\u0250"
    return latin or around.startswith("\\")


def _paired(text: str, runs: list[re.Match[str]]) -> Iterator[Code]:
    """Yields the code between each run of backticks and the next one of its length."""
    by_length: dict[int, deque[re.Match[str]]] = defaultdict(deque)
    for run in runs:
        by_length[len(run[0])].append(run)
    position = 0
    for run in runs:
        later = by_length[len(run[0])]
        later.popleft()
        if later and run.start() >= position:
            position = later[0].end()
            content = _LINE_BREAK.sub(" ", text[run.end() : later[0].start()])
            yield Code(content.strip() or content, run.start(), position)


_LINE = re.compile(
    r"^[ \t>]*+(?:[-*+•][ \t]++|(?P<heading>#{1,6}+[ \t]++))?[*_]{0,2}+"
    r"(?:(?:Step|Adım|Schritt|STEP|ADIM) (?P<step>\d{1,3})(?=[*_]{0,2}[ \t]*+(?:[:.)—–-](?!\d)|$))"
    r"|[(\[]?(?P<item>\d{1,3})(?:[.)\]]|-(?= ))[*_]{0,2}(?=[ \t]|$|[^\W\d_]{2})"
    r"|(?(heading)(?P<section>\d{1,2}\.\d{1,2})\.?(?= [A-ZÇĞİÖŞÜ])|(?!)))",
    re.M,
)
_INLINE = re.compile(r"(?<!\S)(?P<style>\(?)(?P<item>\d{1,2})(?P<end>[.)])(?= )")
_IN_CHINESE = re.compile(
    r"(?:^|(?<=[：；。]))[ \t]*+(?:（(\d\d?)）|(\d\d?)(?:[、．](?!\d)|）)"
    r"|步骤 ?(\d\d?)[：:]|第 ?(\d\d?) ?步[：:，])",
    re.M,
)
_MONTH = re.compile(
    r" (?:Januar|Februar|März|April|Mai|Ju[nl]i|August|(?:Sept|Nov|Dez)ember|Oktober)\b"
)
_INLINE_STEP = re.compile(r"(?<=[.;:] )(?:Step|Adım|Schritt) (\d\d?):(?= )")
_FOOTNOTE = re.compile(r"(?<![\w\\])\[\^?(\d{1,2})\]|(?<=\w)\[\^(\d{1,2})\]")
_FIGURE_OF_SPEECH = re.compile(r"(?<![\w/.:])(?:24/7|7/24|24x7|7x24|1:1|1-on-1)(?![\w/]|[.:]\d)")


def item_numbers(prose: str) -> list[tuple[int, int]]:
    """The numbers that only count off items, which an editor may add, drop or change."""
    spans = [*_line_markers(prose), *_inline_markers(prose)]
    spans += [
        match.span(match.lastindex or 0)
        for marks in (_FOOTNOTE, _INLINE_STEP, _IN_CHINESE)
        for match in marks.finditer(prose)
    ]
    return spans + [match.span() for match in _FIGURE_OF_SPEECH.finditer(prose)]


def _line_markers(prose: str) -> Iterator[tuple[int, int]]:
    lines = list(_LINE.finditer(prose))
    items = {int(line["item"]) for line in lines if line["item"]}
    for line in lines:
        if not line["item"]:
            yield line.span("step" if line["step"] else "section")
            continue
        number = int(line["item"])
        in_series = number - 1 in items or number + 1 in items or (number == 1 and len(lines) > 1)
        if in_series or not _belongs_to_a_sentence(prose, line, number):
            yield line.span("item")


def _belongs_to_a_sentence(prose: str, line: re.Match[str], number: int) -> bool:
    """Whether a number that opens a line is no list marker.

    Turkish writes "3. denemede" for "on the third try", and a wrapped line may open "443.".
    """
    if line[0].strip() not in (f"{number}.", f"{number})"):
        return False
    after = prose[line.end() : line.end() + 12]
    ordinal = line[0].endswith(".") and (after[:2].strip().islower() or bool(_MONTH.match(after)))
    wrapped = line.start() > 1 and prose[line.start() - 2].isalpha() and number > 20
    return ordinal or wrapped or number > 99


def _inline_markers(prose: str) -> Iterator[tuple[int, int]]:
    """Yields the markers that count from one in one style, as in "(1) build, (2) ship"."""
    series: list[re.Match[str]] = []
    for match in _INLINE.finditer(prose):
        number, style = int(match["item"]), match.group("style", "end")
        if number == 1 and _opens_a_list(prose, match):
            series = [match]
        elif series and number == len(series) + 1 and style == series[0].group("style", "end"):
            series.append(match)
            yield from (item.span("item") for item in series[-2:])


def _opens_a_list(prose: str, match: re.Match[str]) -> bool:
    """Whether a "1." or "1)" opens a list, and does not end a sentence."""
    before = prose[max(match.start() - 2, 0) : match.start()]
    return match["end"] == ")" or before.strip() in ("", ":", ".") or before.endswith("\n")
