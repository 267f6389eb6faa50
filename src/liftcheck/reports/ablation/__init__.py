"""What `ablate` found: in a sentence, in the terminal, and on a page that shows the text itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import RenderableType

from liftcheck.display import wording
from liftcheck.model.authoring import AblationRecord, AblationResult, SectionResult, Trimmed
from liftcheck.reports import json_text, screen
from liftcheck.reports.screen import Line, Paragraph

OUT_FILES = ("report.html", "trim.patch")
_MEANINGS = {
    "helps": "these cases pass with it and fail without it",
    "harms": "these cases fail with it and pass without it",
    "mixed": "it helps some cases and harms others",
    "saves": "these cases take fewer tokens with it, and score no lower",
    "wastes": "these cases take more tokens with it than its length explains, and score no higher",
    "unsettled": "it may matter, but the trials did not confirm in which way",
    "unnoticed": "no case moved without it. The suite may lack a case for it",
}
# Of more sections than fit the screen, those to act on are shown.
_RANKS = {**dict.fromkeys(("harms", "wastes", "mixed"), 1), "unnoticed": 4}
_VERBS = {
    "helps": ("helps", "help"),
    "harms": ("harms", "harm"),
    "mixed": ("both helps and harms", "both help and harm"),
    "saves": ("saves effort", "save effort"),
    "wastes": ("wastes effort", "waste effort"),
    "unsettled": ("is unsettled", "are unsettled"),
    "unnoticed": ("is unnoticed by every case", "are unnoticed by every case"),
}


class Stretch(NamedTuple):
    """Lines of a file. Those between the sections have none."""

    text: str
    section: SectionResult | None


def headline(suite: str, sections: Sequence[SectionResult], noun: str) -> str:
    counts = Counter[str](section.finding for section in sections)
    *clauses, last = (
        f"{counts[f]} {verbs[counts[f] > 1]}" for f, verbs in _VERBS.items() if counts[f]
    )
    listed = f"{', '.join(clauses)} and {last}" if clauses else last
    return f"Of {wording.count(len(sections), noun)} in {suite}, {listed}."


def trim_summary(trimmed: Trimmed) -> str:
    test = trimmed.comparison
    before, after = (
        wording.percent(arm.score if arm else None)
        for arm in (test.arms.baseline, test.arms.candidate)
    )
    lost = f"At most {100 * trimmed.most_lost:.0f} points of this suite's score can have been lost"
    saving = f"saves about {trimmed.tokens_saved:,} tokens"
    if test.usage.lead:
        saving = f"made trials take {wording.takes(test.usage)}"
    sentences = (
        f"Cutting {wording.names(trimmed.cut)} {saving}. "
        f"The shorter text scored {after} against {before}. "
        f"{lost if trimmed.most_lost else 'It does better, so nothing was lost on this suite'}; "
        "what no case tests was not measured."
    )
    back = f" Put back, as a case missed them: {wording.names(trimmed.put_back)}."
    return sentences + (back if trimmed.put_back else "")


def label(section: SectionResult) -> str:
    """The finding, with its ratio where it is about effort, as in `saves, 0.40x`."""
    ratio = section.token_ratio
    return section.finding if ratio is None else f"{section.finding}, {wording.times(ratio)}x"


def cases_by_effect(section: SectionResult) -> dict[str, tuple[str, ...]]:
    """The section's cases: in one list with no heading or, if it is `mixed`, in two."""
    if section.finding == "mixed":
        return {"helps": section.helped, "harms": section.harmed}
    return {"": section.cases}


def place(section: SectionResult) -> str:
    if section.file is None or section.lines is None:
        return "tool description"
    first, last = section.lines
    return f"{section.file}:{first}" + (f"-{last}" if last > first else "")


def summary(
    result: AblationResult, *, verbose: bool = False, report: str | None = None
) -> RenderableType:
    def row(section: SectionResult) -> tuple[str, ...]:
        effects = cases_by_effect(section).items()
        cases = (
            f"{effect} {wording.case_ids(ids, 999 if verbose else 1)}" for effect, ids in effects
        )
        where = place(section).rpartition("/")[2]
        return label(section), section.heading, where, "; ".join(cases), f"{section.tokens:,}"

    noun = "hunk" if result.against else "section"
    rows = [("finding", noun, "where", "cases", "tokens"), *map(row, result.sections)]
    title, *texts = screen.aligned(rows, left=4, width=10_000 if verbose else screen.WIDTH)
    findings = [section.finding for section in result.sections]
    table = [
        Line(text, screen.colour(finding), rank=_RANKS.get(finding, 2), noun=noun, kind="row")
        for finding, text in zip(findings, texts, strict=True)
    ]
    legend = [
        Line(f"{name}: {meaning}.", "dim", most=2, rank=3, noun="note")
        for name, meaning in _MEANINGS.items()
        if name in findings and (verbose or name not in ("helps", "harms"))
    ]
    by_rules: dict[tuple[str, ...], list[str]] = {}
    for case, rules in result.rules.items():
        by_rules.setdefault(rules, []).append(case)
    advice = [
        Line(f"`rules: [{', '.join(rules)}]` on {wording.names(cases)}")
        for rules, cases in by_rules.items()
    ]
    opening = [Line(result.headline, "bold", most=3)]
    if result.status == "incomplete":
        opening.append(Line("Incomplete: the search did not finish.", "bold yellow"))
    if result.trimmed:
        opening.append(Line(trim_summary(result.trimmed), most=5))
    paragraphs = [
        Paragraph(opening),
        Paragraph(table, title),
        Paragraph(legend),
        Paragraph(advice if verbose else [], "For --changed, put", Counter(note=len(advice))),
        screen.warnings(result.warnings),
        Paragraph([Line(wording.spent(result), "dim", most=2)], is_foot=True),
    ]
    return screen.spaced(paragraphs) if verbose else screen.fitted(paragraphs, screen.ROOM, report)


def html(record: AblationRecord) -> str:
    from liftcheck.display import page

    result = record.result
    texts = {
        name: list(_stretches(name, text, result.sections)) for name, text in record.files.items()
    }
    if tools := [section for section in result.sections if section.file is None]:
        texts["Tool descriptions"] = [
            Stretch(record.descriptions[section.id], section) for section in tools
        ]
    return page.render(
        __name__,
        "ablation.html",
        result=result,
        texts=texts,
        prompts=record.prompts,
        contrasts=record.contrasts,
        cases_by_effect=cases_by_effect,
        case_id=wording.case_id,
        meanings=_MEANINGS,
        label=label,
        place=place,
        spent=wording.spent(result),
        trim_summary=result.trimmed and trim_summary(result.trimmed),
    )


def files(record: AblationRecord) -> dict[str, str]:
    """The files of `--out`, by name."""
    trimmed = record.result.trimmed
    patch = {"trim.patch": trimmed.patch} if trimmed else {}
    return {"report.html": html(record), "result.json": json_text(record.result), **patch}


def _stretches(file: str, text: str, sections: Sequence[SectionResult]) -> Iterator[Stretch]:
    """Divides a file into its sections and what lies between them."""
    lines, shown = text.replace("\r\n", "\n").split("\n"), 0
    for section in (section for section in sections if section.file == file):
        first, last = section.lines or (1, 0)
        # A hunk that only deletes has no line of its own.
        last = last if section.tokens else first - 1
        if between := "\n".join(lines[shown : first - 1]).strip("\n"):
            yield Stretch(between, None)
        yield Stretch("\n".join(lines[first - 1 : last]).strip("\n"), section)
        shown = max(shown, last)
    if rest := "\n".join(lines[shown:]).strip("\n"):
        yield Stretch(rest, None)
