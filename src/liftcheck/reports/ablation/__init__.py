"""What `ablate` found: in a sentence, in the terminal, and on a page that shows the text itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text

from liftcheck.display import wording
from liftcheck.model.authoring import AblationRecord, AblationResult, SectionResult, Trimmed
from liftcheck.reports import json_text
from liftcheck.reports.terminal import line, table_of

OUT_FILES = ("report.html", "trim.patch")
MEANINGS = {
    "helps": "these cases pass with it and fail without it",
    "harms": "these cases fail with it and pass without it",
    "mixed": "it helps some cases and harms others",
    "saves": "these cases take fewer tokens with it, and score no lower",
    "wastes": "these cases take more tokens with it than its length explains, and score no higher",
    "unsettled": "it may matter, but the trials did not confirm in which way",
    "unnoticed": "no case moved without it. The suite may lack a case for it",
}
_COLOURS = {
    **dict.fromkeys(("helps", "saves"), "green"),
    **dict.fromkeys(("harms", "wastes"), "red"),
    **dict.fromkeys(("mixed", "unsettled"), "yellow"),
    "unnoticed": "dim",
}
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


def spent(result: AblationResult) -> str:
    calls = [wording.count(result.calls.agent, "agent call")]
    calls += [wording.count(result.calls.judge, "judge call")] if result.calls.judge else []
    calls += [f"{result.calls.reused:,} reused"] if result.calls.reused else []
    return f"{', '.join(calls)}, cost {wording.money(result.cost_usd)}."


def summary(result: AblationResult) -> RenderableType:
    rows = [
        (
            line(label(section), _COLOURS[section.finding]),
            section.heading,
            place(section).rpartition("/")[2],
            "; ".join(
                f"{effect} {wording.case_ids(cases, 4)}".strip()
                for effect, cases in cases_by_effect(section).items()
            ),
            f"{section.tokens:,}",
        )
        for section in result.sections
    ]
    header = ("finding", "hunk" if result.against else "section", "where", "cases", "tokens")
    shown = {section.finding for section in result.sections}
    blocks: list[RenderableType] = [
        line(result.headline, "bold"),
        table_of(header, rows, left=4),
        Group(
            *(
                line(f"{name}: {meaning}.", "dim")
                for name, meaning in MEANINGS.items()
                if name in shown
            )
        ),
    ]
    if result.rules:
        by_rules: dict[tuple[str, ...], list[str]] = {}
        for case, rules in result.rules.items():
            by_rules.setdefault(rules, []).append(case)
        advice = (
            line(f"`rules: [{', '.join(rules)}]` on {wording.names(cases)}")
            for rules, cases in by_rules.items()
        )
        blocks.append(Group(line("For --changed, put", "bold"), *advice))
    if result.trimmed:
        blocks.append(line(trim_summary(result.trimmed)))
    if result.warnings:
        blocks.append(Group(*(line(notice.message, "yellow") for notice in result.warnings)))
    blocks.append(line(spent(result)))
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def html(record: AblationRecord) -> str:
    from liftcheck.display import page

    result = record.result
    texts = {
        name: list(
            _stretches(text, [section for section in result.sections if section.file == name])
        )
        for name, text in record.files.items()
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
        meanings=MEANINGS,
        label=label,
        place=place,
        spent=spent(result),
        trim_summary=result.trimmed and trim_summary(result.trimmed),
    )


def files(record: AblationRecord) -> dict[str, str]:
    """The files of `--out`, by name."""
    trimmed = record.result.trimmed
    patch = {"trim.patch": trimmed.patch} if trimmed else {}
    return {"report.html": html(record), "result.json": json_text(record.result), **patch}


def _stretches(text: str, sections: Sequence[SectionResult]) -> Iterator[Stretch]:
    lines, done = text.replace("\r\n", "\n").split("\n"), 0
    for section in sections:
        first, last = section.lines or (1, 0)
        # A hunk that only deletes has no line of its own.
        last = last if section.tokens else first - 1
        if between := "\n".join(lines[done : first - 1]).strip("\n"):
            yield Stretch(between, None)
        yield Stretch("\n".join(lines[first - 1 : last]).strip("\n"), section)
        done = max(done, last)
    if rest := "\n".join(lines[done:]).strip("\n"):
        yield Stretch(rest, None)
