"""An audit as a table: in the terminal, as Markdown for an issue, and as a page."""

from collections.abc import Iterator, Sequence
from math import ceil

from rich.console import RenderableType

from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.model.audit import Audit, AuditRecord, AuditRow
from liftcheck.model.record import Run
from liftcheck.model.sampling import RISK
from liftcheck.reports import json_text, markdown, screen, terminal
from liftcheck.reports.screen import Line, Paragraph

PAGE_FILE = "audit.html"

_HEADER = ("skill", "agent", "finding", "without", "lift", "takes", "size")


def render(format: str, record: AuditRecord) -> str:
    if format == "json":
        return json_text(record.result)
    if format in ("md", "markdown"):
        return _markdown(record.result)
    if format != "html":
        raise UsageError(f'an audit has no report format "{format}"', "use html, md or json")
    from liftcheck.reports import html

    audit = record.result
    return html.render(
        wording.told_apart(record.comparisons),
        "audit.html",
        audit=audit,
        rows=list(zip(audit.skills, _cells(audit.skills), strict=True)),
        changes=list(_changes(audit)),
        notes=list(_notes(audit)),
    )


def files(record: AuditRecord) -> dict[str, str]:
    """What `--out` gets."""
    formats = {"result.json": "json", "summary.md": "md", PAGE_FILE: "html"}
    return {name: render(format, record) for name, format in formats.items()}


def summary(audit: Audit) -> RenderableType:
    cells = _cells(audit.skills)
    blocks: list[RenderableType] = [
        Line(audit.headline, "bold"),
        screen.table(_HEADER, cells, left=3, coloured="finding"),
        Paragraph([Line(change, indent=2) for change in _changes(audit)], "Since the last audit"),
        Paragraph(list(_actions(audit.skills, cells)), "What to do"),
        Paragraph(list(map(Line, _notes(audit)))),
    ]
    return screen.spaced(blocks)


def dry_run(run: Run) -> RenderableType:
    notices = Paragraph([Line(notice.message) for notice in run.passed_over])
    return screen.spaced([*terminal.dry_run(run.forecasts), notices])


def _actions(rows: Sequence[AuditRow], cells: Sequence[Sequence[str]]) -> Iterator[Line]:
    """Says what to do, once for all the skills that need the same."""
    by_action: dict[tuple[str, str | None], dict[str, None]] = {}
    several_agents = len({(row.agent, row.model) for row in rows if row.agent}) > 1
    for row, (name, agent, *_) in zip(rows, cells, strict=True):
        title = f"{name} on {agent}" if several_agents and row.agent else name
        by_action.setdefault((row.action, row.command), {})[title] = None
    for (action, command), titles in by_action.items():
        yield Line(f"{wording.names(list(titles))}: {action}", indent=2)
        if command:
            yield Line(command, kind="command")


def _markdown(audit: Audit) -> str:
    inert = markdown.inert
    blocks = [f"## liftcheck audit: {inert(audit.headline)}"]
    if changes := [f"- {inert(change)}" for change in _changes(audit)]:
        blocks += ["**Since the last audit**", "\n".join(changes)]
    rows = [
        (*map(inert, cells), _action_cell(row))
        for row, cells in zip(audit.skills, _cells(audit.skills), strict=True)
    ]
    blocks.append(markdown.table([*map(str.capitalize, _HEADER), "What to do"], rows))
    return "\n\n".join([*blocks, *(inert(note, 600) for note in _notes(audit))]) + "\n"


def _action_cell(row: AuditRow) -> str:
    sentence = markdown.with_code(row.action)
    return f"{sentence} {markdown.code(row.command)}" if row.command else sentence


def _cells(rows: Sequence[AuditRow]) -> list[tuple[str, ...]]:
    """Each row under `_HEADER`."""
    paths: dict[str, set[str]] = {}
    for row in rows:
        paths.setdefault(row.name, set()).add(row.path)
    several_agents = len({row.agent for row in rows if row.agent}) > 1
    return [
        (
            row.path if len(paths[row.name]) > 1 else row.name,
            _on(row.agent, row.model) if several_agents else row.model or row.agent or "-",
            row.finding,
            wording.percent(row.score_without) if row.id else "-",
            f"{wording.points(row.lift.estimate)} ({wording.bounds(row.lift)})"
            if row.lift
            else "-",
            _takes(row),
            f"{row.size_tokens:,} tokens",
        )
        for row in rows
    ]


def _takes(row: AuditRow) -> str:
    if row.usage is None:
        return "-"
    if (ratio := row.usage.lead) is None:
        return wording.UNKNOWN
    return f"{wording.times(ratio.ratio)} × {'tokens' if row.usage.tokens else 'cost'}"


def _on(agent: str | None, model: str | None) -> str:
    return f"{agent} ({model})" if model else agent or "-"


def _changes(audit: Audit) -> Iterator[str]:
    for row in audit.skills:
        if was := row.was:
            then, now = _on(was.agent, was.model), _on(row.agent, row.model)
            before = was.finding if then == now else f"{was.finding} on {then}"
            yield f"{row.name}: from {before} to {row.finding} on {now}."


def _notes(audit: Audit) -> Iterator[str]:
    yield from (notice.message for notice in audit.warnings)
    if decided := sum(row.finding not in ("no-cases", "unsettled") for row in audit.skills):
        yield (
            f"Each row has its own {RISK:.0%} risk, so about {ceil(RISK * decided):,} of "
            f"{wording.count(decided, 'finding')} may be wrong by chance. Lifts are in points, "
            "with their 95% intervals."
        )
    yield wording.in_all(audit)
