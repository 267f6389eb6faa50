"""Markdown for a pull request comment or a job summary: verdict first, and bounded in size."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from liftcheck.display import wording
from liftcheck.model.record import ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.model.totals import Spent
from liftcheck.reports import details, diffs, next_step, ranking, tables

# GitHub refuses a comment of over 65,536 characters.
_BYTES = 60_000
_CASES = 50
_WARNINGS = 20
_FINDINGS = 15
_EDIT_LINES = 80
_EDIT_LINE_CHARACTERS = 400
_EDITED_PARTS = 20

# Markup, and the start of an address. An underscore inside a word is no markup.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|:(?=//)|(?<=www)\.", re.I)
# Mentions and issue references are found after rendering, so no escape stops them.
_REFERENCE = re.compile(r"@(?=\w)|#(?=\d)|\bGH(?=-\d)", re.I)
_WORD_JOINER = "&#8288;"


def render(records: Sequence[ComparisonRecord]) -> str:
    step = next_step.after(records)
    ending = [f"**Next:** {inert(step.purpose)}.", fenced("sh", step.command)] if step else []
    ending = _fitting(ending, _BYTES // 10)
    results = [record.result for record in records]
    blocks = _fitting(_overview(results), _BYTES // 2) if len(results) != 1 else []
    room = _BYTES - len(_joined(blocks + ending).encode())
    blocks += _fitting((block for record in records for block in _comparison(record)), room)
    return _joined(blocks + ending)


def inert(text: str, limit: int = 300) -> str:
    """The text escaped, so that it reads the same but holds no markup, link or mention."""
    escaped = html.escape(wording.one_line(text, limit), quote=False)
    return _REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", _MARKUP.sub(r"\\\g<0>", escaped))


def code(text: str) -> str:
    """The text as a span of code or, where it would end that span or a table's cell, escaped."""
    return inert(text, 600) if re.search("[`|]", text) else f"`{wording.one_line(text, 600)}`"


def with_code(message: str) -> str:
    """The message escaped, but for the first span between backticks, which stays code."""
    if parts := re.fullmatch("([^`]*) `([^`]+)`( ?)(.*)", message, re.DOTALL):
        before, span, gap, after = parts.groups()
        return f"{inert(before)} {code(span)}{gap}{inert(after)}"
    return inert(message, 600)


def fenced(language: str, text: str) -> str:
    """The text in a code fence that none of its lines can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{wording.visible(text)}\n{fence}"


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _fitting(blocks: Iterable[str], room: int) -> list[str]:
    """Takes blocks while they fit so many bytes, and says if any are left out."""
    kept: list[str] = []
    for block in blocks:
        room -= len(block.encode()) + 2
        if room < 0:
            return [*kept, "The rest is too long for a comment: see `liftcheck report`."]
        kept.append(block)
    return kept


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _outcome(result: Comparison) -> str:
    verdict = wording.heading(result)
    return f"{verdict} (incomplete)" if result.status == "incomplete" else verdict


def _overview(results: Sequence[Comparison]) -> Iterator[str]:
    outcomes = Counter(map(_outcome, results))
    counted = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.items())
    yield f"## liftcheck: {counted or 'nothing was run'}"
    if results:
        yield inert(wording.in_all(Spent.on(results)))
    for order in ranking.of(results):
        yield f"**{inert(order.headline, 600)}** {ranking.NOTE}"
        heads = [name.capitalize() for name in ranking.HEADER]
        yield table(heads, [list(map(inert, row)) for row in order.rows])
    rows = [
        (
            inert(result.suite, 80),
            inert(wording.runner(result), 80),
            _outcome(result),
            wording.interval(result.lift) if result.arms.baseline else "one arm",
            str(len(result.regressions)),
            wording.graded(result),
        )
        for result in results
    ]
    header = ("Suite", "Agent", "Verdict", "Lift", "Regressions", "Graded")
    for start in range(0, len(rows), _CASES):
        yield table(header, rows[start : start + _CASES])


def _comparison(record: ComparisonRecord) -> Iterator[str]:
    result, names = record.result, tables.case_names(record.spec)
    yield f"## liftcheck: {_outcome(result)} · {inert(wording.title(result), 120)}"
    yield f"**{inert(result.headline, 600)}**"
    if facts := [
        f"- **{name}:** {inert(value, 1000)}" for name, value in details.facts(result, names)
    ]:
        yield "\n".join(facts)
    yield from _listed(details.arms(result), _CASES)
    if basis := tables.basis(result):
        yield basis
    for listing in details.routing(result):
        yield from _listed(listing, _CASES)
    yield from _edit(record.spec)
    if result.warnings:
        yield _warnings(result)
    run = f"Run {inert(result.id)} on {inert(wording.runner(result))}"
    yield f"{run}: {wording.graded(result)}, {inert(wording.spent(result))}"
    yield from _listed(details.cases(result, names), _CASES)
    for listing in details.causes(record, names):
        yield from _listed(listing, _FINDINGS)


def _listed(listing: details.Listing, most: int) -> Iterator[str]:
    title, header, rows = listing
    if rows:
        heading = f"### {title}\n\n" if title else ""
        cells = ([*map(inert, row)] for row in rows[:most])
        yield heading + table([inert(name, 80) for name in header], cells)
    if len(rows) > most:
        yield f"And {len(rows) - most:,} more: see `liftcheck report`."


def _warnings(result: Comparison) -> str:
    lines = [
        f"- **{inert(notice.code, 40)}:** {inert(notice.message, 500)}"
        for notice in result.warnings[:_WARNINGS]
    ]
    if (rest := len(result.warnings) - _WARNINGS) > 0:
        lines.append(f"- and {rest:,} more")
    return "### Warnings\n\n" + "\n".join(lines)


def _edit(spec: ComparisonSpec) -> Iterator[str]:
    """Yields the diff against an older text. Against none, the edit would be the whole subject."""
    if not (spec.baseline and (spec.baseline.subject or spec.baseline.toolset)):
        return
    diff = diffs.of_subject(spec, _EDIT_LINES)
    parts = diff.parts if diff else []
    lines = []
    for part in parts[:_EDITED_PARTS]:
        name = wording.one_line(part.name, 120)
        lines.append(f"@@ {name}: {part.state}, +{part.added} -{part.removed} @@")
        lines += map(_diff_line, part.lines)
        if part.lines_not_shown:
            lines.append(f"  … {wording.count(part.lines_not_shown, 'more line')}")
    if (rest := len(parts) - _EDITED_PARTS) > 0:
        lines.append(f"@@ and {rest:,} more @@")
    if lines:
        yield "### The edit\n\n" + fenced("diff", "\n".join(lines))


def _diff_line(line: diffs.DiffLine) -> str:
    if line.change == "gap":
        return "  …"
    text = "".join(piece.text for piece in line.pieces)
    if len(text) > _EDIT_LINE_CHARACTERS:
        # A paragraph is often one line, and the change may be anywhere in it.
        same = takewhile(lambda piece: piece.change == "same", line.pieces)
        start = len("".join(piece.text for piece in same)) % len(text)
        start = max(0, start - _EDIT_LINE_CHARACTERS // 4)
        text = "…" * bool(start) + wording.one_line(text[start:], _EDIT_LINE_CHARACTERS)
    sign = {"added": "+", "removed": "-", "same": " "}[line.change]
    return f"{sign} {text}".rstrip()
