"""What `improve` found: in a sentence, in the terminal, and in the files of `--out`."""

from rich.console import RenderableType

from liftcheck.display import wording
from liftcheck.model.authoring import Improvement
from liftcheck.model.result import Comparison, Notice
from liftcheck.reports import json_text, markdown, screen
from liftcheck.reports.screen import Line, Paragraph

OUT_FILES = ("improve.patch",)
_UNPROVEN = "The best edit is unproven, and was not written:"
_MOST_WARNINGS = 2
_NOT_ABOUT_THE_EDIT = (
    *("no-source", "no-controls", "unexercised-rules", "revised-against-cases"),
    *("reused", "siblings", "dropped"),
)


def headline(test: Comparison | None, why_not: str | None) -> str:
    gain = "better" if test and test.verdict == "better" else "cheaper"
    decision = f"Not accepted: {why_not}." if why_not else f"Accepted: the edit is {gain}."
    if test is None or test.lift is None or test.arms.baseline is None:
        return decision
    new, old = (wording.percent(arm.score) for arm in (test.arms.candidate, test.arms.baseline))
    is_stated = not why_not and test.usage.finding != "unclear"
    price = f", for {wording.takes(test.usage)}" if is_stated else ""
    return (
        f"{decision} On {wording.count(len(test.cases), 'held-out case')} it scores {new} against "
        f"{old}, a lift of {wording.interval(test.lift)}{price}."
    )


def summary(result: Improvement, *, verbose: bool = False) -> RenderableType:
    blocks: list[RenderableType] = [
        Line(result.headline, "bold green" if result.accepted else "bold")
    ]
    if rows := [(str(edit.number), edit.outcome, edit.reason) for edit in result.tried]:
        blocks.append(screen.table(("edit", "outcome", "why"), rows, left=3, coloured="outcome"))
    of_test = _warnings_of_test(result)[: None if verbose else _MOST_WARNINGS]
    blocks.append(screen.warnings([*result.warnings, *of_test]))
    blocks.append(Paragraph(list(map(Line, _closing(result)))))
    if patch := result.unproven_patch:
        # The bar keeps it from `git apply`, to which the output may be piped.
        barred = (Line(f"| {text}", kind="command") for text in patch.splitlines())
        blocks.append(Paragraph([Line(_UNPROVEN, "bold yellow"), *barred]))
    return screen.spaced([*blocks, screen.next_step(result.next)])


def files(result: Improvement) -> dict[str, str]:
    """The files of `--out`, by name."""
    inert, patch = markdown.inert, result.patch or result.unproven_patch
    blocks = [
        f"## liftcheck improve: {inert(result.suite)}",
        f"**{inert(result.headline, 600)}**",
        "\n".join(f"{edit.number}. {edit.outcome}: {inert(edit.reason)}" for edit in result.tried),
        *(inert(notice.message, 500) for notice in (*result.warnings, *_warnings_of_test(result))),
        _UNPROVEN if result.unproven_patch else "",
        markdown.fenced("diff", patch.rstrip()) if patch else "",
        *map(inert, _closing(result)),
    ]
    return {
        "result.json": json_text(result),
        "summary.md": "\n\n".join(filter(None, blocks)) + "\n",
        **({"improve.patch": result.patch} if result.patch else {}),
    }


def _warnings_of_test(result: Improvement) -> list[Notice]:
    of_test = result.held_out.warnings if result.held_out else ()
    return [notice for notice in of_test if notice.code not in _NOT_ABOUT_THE_EDIT]


def _closing(result: Improvement) -> list[str]:
    """Says what was spent, drafted and written."""
    lines = [wording.spent(result)]
    if drafted := [str(case["id"]) for case in result.drafted]:
        lines.append(
            f"The editor drafted {wording.count(len(drafted), 'held-out case')} before any edit: "
            f"{wording.names(drafted, 3)}. The suite is unchanged, and --json has them."
        )
    if result.written:
        lines.append(f"Wrote {', '.join(result.files)}.")
    return lines
