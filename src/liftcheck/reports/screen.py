"""Lines for the terminal, and the choice of those that fit one screen."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import inf
from typing import Literal

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from liftcheck.display.wording import count, one_line, visible
from liftcheck.model.authoring import SuggestedCommand
from liftcheck.model.result import Notice

WIDTH = 80
# Of a screen's 24 lines, three are left for what goes to stderr, such as the report's path.
ROOM = 21
_LEAST_COLUMN = 10
_LONGEST_WORD = 12
_LONGEST_SENTENCE = 2000
# Without these warnings, a result would be misread.
LOUD = ("contaminated", "subject-in-baseline", "empty-replies", "stopped", "unfinished")
_GOOD = ("better", "cheaper", "proved", "fixed", "improved", "helps", "saves", "kept")
_BAD = ("worse", "dearer", "not proved", "regressed", "declined", "failing", "harms", "wastes")
_DOUBTFUL = ("unclear", "suspect", "flaky", "partial", "unscored", "mixed", "unsettled")
_COLOURS = {
    **dict.fromkeys(_GOOD, "green"),
    **dict.fromkeys((*_BAD, "copies"), "red"),
    **dict.fromkeys((*_DOUBTFUL, "not-loaded"), "yellow"),
    "unnoticed": "dim",
}
_console = cache(Console)


def colour(outcome: str) -> str:
    """The style for a verdict, a case's standing, a finding or the fate of an edit."""
    return _COLOURS.get(outcome, "")


@dataclass(eq=False)
class Line:
    """Text that cannot act on a terminal, and is cut where it would take over `most` lines."""

    text: str
    style: str = ""
    most: int = 1
    # Those of the lowest rank get room first. One of rank 0 always keeps a line.
    rank: float = 0
    # What it counts as where it is left out.
    noun: str = ""
    indent: int = 0
    # What is kept of its end where it is cut.
    tail: str = ""
    # A row keeps its spaces. A command is never cut or wrapped, since it has to be pasted.
    kind: Literal["sentence", "row", "command"] = "sentence"

    def __post_init__(self) -> None:
        self.text = _tidy(self.text) if self.kind == "sentence" else visible(self.text)

    def _wrapped(self, width: int) -> list[str]:
        text, margin = self.text + self.tail, " " * self.indent
        if self.kind == "command":
            return text.split("\n")
        if cell_len(margin + text) <= width:
            return [margin + text]
        first, *rest = Text(text).wrap(_console(), max(width - 2 * self.indent, 1))
        return [margin + first.plain.rstrip(), *(2 * margin + row.plain.rstrip() for row in rest)]

    @cached_property
    def height(self) -> int:
        """The lines that it takes, whether it is wrapped here or piped to a terminal."""
        whole = (" " * self.indent + self.text + self.tail).expandtabs().split("\n")
        piped = sum(max(1, len(chop_cells(row, WIDTH))) for row in whole)
        return max(piped, len(self._wrapped(WIDTH)))

    def cut(self, lines: int) -> "Line":
        """Shortens it to fit so many lines, at the end of a word where one is near."""

        def ending_at(length: int) -> Line:
            return replace(self, text=f"{self.text[:length].rstrip()}…")

        if self.kind == "command" or (len(self.text) <= lines * WIDTH and self.height <= lines):
            return self
        lengths = range(min(len(self.text), lines * WIDTH))
        most = max(0, bisect_right(lengths, lines, key=lambda n: ending_at(n).height) - 1)
        word_end = self.text.rfind(" ", max(1, most - _LONGEST_WORD), most + 1)
        return ending_at(most if word_end < 0 else word_end)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for row in self._wrapped(options.max_width):
            yield Segment(row, Style.parse(self.style))
            yield Segment.line()


@dataclass
class Paragraph:
    lines: Sequence[Line]
    # Shown only with one of the lines.
    title: str = ""
    # What it has no line for, by noun.
    omits: Counter[str] = field(default_factory=Counter)
    # The line that counts what was left out goes at its end.
    is_foot: bool = False

    def __bool__(self) -> bool:
        return bool(self.lines)

    def __rich__(self) -> Group:
        heading = [Line(self.title, "bold", kind="row")] if self.title else []
        return Group(*heading, *self.lines)


def _tidy(text: str) -> str:
    return one_line(text, _LONGEST_SENTENCE)


def warnings(notices: Iterable[Notice]) -> Paragraph:
    """Gives each warning a line, of which the first of each loud kind is always shown."""
    lines, unheard = list[Line](), set(LOUD)
    for index, notice in enumerate(notices):
        style, rank = ("bold red", 0) if notice.code in unheard else ("yellow", 1.5 + index)
        unheard.discard(notice.code)
        tail = f" [{one_line(notice.code, 30)}]"
        lines.append(Line(notice.message, style, most=3, rank=rank, noun="note", tail=tail))
    return Paragraph(lines)


def next_step(step: SuggestedCommand | None, most: float = inf) -> Paragraph:
    """Says what to do next, with its command unless that takes over `most` lines."""
    if step is None:
        return Paragraph([])
    purpose = Line(f"Next: {step.purpose}.", most=3)
    command = Line(step.command, "bold", kind="command")
    if command.height > most:
        return Paragraph([replace(purpose, tail=" The command is long: --verbose has it.")])
    return Paragraph([purpose, command])


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], left: int, coloured: str | None = None
) -> Table:
    """Lays out a table whose cells wrap. Its first `left` columns are words, and the rest numbers.

    The cells under the heading `coloured` open with an outcome, and take its colour.
    """
    laid_out = Table(box=None, pad_edge=False, header_style="bold")
    for index, name in enumerate(header):
        side: Literal["left", "right"] = "left" if index < left else "right"
        laid_out.add_column(Text(_tidy(name)), justify=side, overflow="fold")
    for row in rows:
        cells = [Text(_tidy(cell)) for cell in row]
        if coloured:
            cell = cells[header.index(coloured)]
            cell.style = colour(cell.plain.partition(" (")[0])
        laid_out.add_row(*cells)
    return laid_out


def aligned(rows: Sequence[Sequence[str]], left: int, width: int = WIDTH) -> list[str]:
    """Lays out a table with one line a row. Of its first `left` columns, the widest are cut."""
    columns = [[_tidy(cell) for cell in column] for column in zip(*rows, strict=True)]
    widths = [min(width, max(map(cell_len, column))) for column in columns]
    while sum(size + 2 for size in widths if size) - 2 > width:
        if (widest := max(widths[:left])) <= _LEAST_COLUMN:
            break
        widths[widths.index(widest)] -= 1
    padded = [
        [_padded(cell, size, right=index >= left) for cell in column]
        for index, (column, size) in enumerate(zip(columns, widths, strict=True))
        if size
    ]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _padded(cell: str, width: int, *, right: bool) -> str:
    if cell_len(cell) > width:
        # Long names tend to differ at their ends.
        start, end = (chop_cells(text, (width - 1) // 2)[0] for text in (cell, cell[::-1]))
        cell = f"{start}…{end[::-1]}"
    gap = " " * (width - cell_len(cell))
    return gap + cell if right else cell + gap


def fitted(paragraphs: Sequence[Paragraph], room: int, report: str | None = None) -> Group:
    """Shows as much as fits the room, and counts the rest. `report` is the command for that."""
    places = {line: index for index, part in enumerate(paragraphs) for line in part.lines}
    omitted = sum((part.omits for part in paragraphs), Counter[str]())
    shown: dict[Line, Line] = {}
    opened: set[int] = set()
    # The first paragraph has no empty line above it.
    room += 1 - _not_shown(omitted + Counter(line.noun for line in places), report).height
    needed = [(line, 1) for line in places if not line.rank]
    wanted = [(line, line.most) for line in sorted(places, key=lambda line: line.rank)]
    for line, most in needed + wanted:
        index = places[line]
        heading = 0 if index in opened else 1 + bool(paragraphs[index].title)
        free = room - heading + (shown[line].height if line in shown else 0)
        if free > 0 or not line.rank:
            shown[line] = line.cut(max(1, min(most, free)))
            room = free - shown[line].height
            opened.add(index)
    omitted += Counter(line.noun for line in places if line.noun and line not in shown)
    is_cut = any(shown.get(line) is not line for line in places)
    note = [_not_shown(omitted, report)] if omitted or is_cut else []
    parts = []
    for part in paragraphs:
        kept = [shown[line] for line in part.lines if line in shown]
        parts.append(replace(part, lines=kept + note if part.is_foot else kept))
    # Where even what has to be said is too much, the empty lines go.
    return spaced(parts) if room >= 0 else Group(*filter(None, parts))


def _not_shown(counts: Counter[str], report: str | None) -> Line:
    counted = ", ".join(count(number, noun) for noun, number in counts.items() if noun and number)
    opening = f"Not shown: {counted}." if counted else "Some of this is cut."
    if report and cell_len(report) <= WIDTH:
        return Line(f"{opening} See: {report} --verbose", "dim", kind="command")
    return Line(f"{opening} Add --verbose to see it all.", "dim")


def spaced(blocks: Iterable[RenderableType]) -> Group:
    """Shows the blocks in full, with an empty line between those that have anything to show."""
    parts = [part for block in blocks if block for part in (Line(""), block)]
    return Group(*parts[1:])
