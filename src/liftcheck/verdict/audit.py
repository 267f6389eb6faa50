"""What an audit makes of a comparison: the finding, what to do, and what has changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from liftcheck.display import wording
from liftcheck.model.audit import AuditRow, EarlierFinding
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import AuditFinding, Comparison
from liftcheck.verdict import idle, loading

_BY_URGENCY: tuple[AuditFinding, ...] = get_args(AuditFinding)
# Below this score, the cases or the agent's grants may be at fault, and not the skill.
_MOSTLY_FAILS = 0.5
_COUNTED = {
    "harms": ("harms", "harm"),
    "not-loaded": ("is not loaded", "are not loaded"),
    "idle": ("is idle", "are idle"),
    "unsettled": ("is unsettled", "are unsettled"),
    "no-cases": ("has no cases", "have no cases"),
    "saves": ("saves", "save"),
    "helps": ("helps", "help"),
}


def finding(result: Comparison) -> AuditFinding:
    """What the comparison with `without` says of the skill."""
    if result.verdict in ("better", "worse"):
        return "helps" if result.verdict == "better" else "harms"
    if result.status == "incomplete" or result.lift is None:
        return "unsettled"
    if loading.is_not_loaded(result):
        return "not-loaded"
    # Trials that had no score may be the skill's doing, so here they count as failures.
    with_it = result.arms.candidate
    gain = round(result.lift.estimate - with_it.errors / (with_it.errors + with_it.scored), 9)
    if result.usage.finding == "cheaper" and (gain >= 0 or result.verdict == "same"):
        return "saves"
    is_idle = idle.is_idle(result.lift) and gain > -idle.LEAN and not _takes_less(result)
    return "idle" if is_idle else "unsettled"


def action(result: Comparison, spec: ComparisonSpec) -> str:
    """Says what to do about the skill, in a sentence or two."""
    match finding(result):
        case "harms":
            return "Remove it, or have `ablate` find the part that does the harm."
        case "not-loaded" if result.loading and spec.candidate.subject:
            return f"{loading.diagnosis(result.loading, spec.candidate.subject)}."
        case "idle" if result.lift:
            bound = wording.points(result.lift.high).lstrip("+")
            if (result.arms.candidate.score or 0) < _MOSTLY_FAILS:
                return (
                    f"It adds at most {bound} points to cases that mostly fail. Read the replies."
                )
            return f"It adds at most {bound} points. Remove it, or add cases that need it."
        case "saves":
            return "Keep it: it scores no lower, and is cheaper."
        case "helps" if result.loading and result.loading.is_rare:
            return "Keep it, and edit the description: it was loaded in under half of its trials."
        case "helps":
            return "Keep it."
    tallies = (tally for case in result.cases for tally in (case.candidate, case.baseline) if tally)
    if cause := next((cause for tally in tallies for cause in tally.error_causes), None):
        return f"Fix this error, and audit again: {wording.one_line(cause, 200)}"
    if any(notice.code == "stopped" for notice in result.warnings):
        return "Run the same command again to go on."
    if result.verdict is None:
        return result.headline
    if _takes_less(result):
        return "It is cheaper, but scored lower. Read the replies that failed."
    return result.advice or "Add cases that fail without the skill."


def change(result: Comparison, earlier: Sequence[Comparison]) -> EarlierFinding | None:
    """What the last audit to finish this suite found, if that differs.

    `earlier` ends with the newest. Where that audit ran this agent and model too, their row counts.
    """
    finished = (past for past in earlier if past.finding and past.status == "complete")
    audited = [past for past in finished if past.run != result.run]
    if not audited or result.status == "incomplete":
        return None
    last = max(
        (past for past in audited if past.run == audited[-1].run),
        key=lambda past: (past.agent == result.agent, past.model == result.model),
    )
    if not last.finding or last.finding == result.finding:
        return None
    return EarlierFinding(last.finding, last.agent, last.model, last.id)


def in_order(rows: Iterable[AuditRow]) -> tuple[AuditRow, ...]:
    return tuple(sorted(rows, key=lambda row: (_BY_URGENCY.index(row.finding), row.name, row.path)))


def headline(rows: Sequence[AuditRow]) -> str:
    """Counts the findings, as in `Of 40 skills, 4 harm, 21 are idle, 15 help.`"""
    skills = len({row.path for row in rows})
    of = wording.count(skills, "skill")
    if len(rows) > skills:
        of = f"{wording.count(len(rows), 'row')} for {of}"
    findings = Counter(row.finding for row in rows)
    counted = (wording.count(times, *_COUNTED[kind]) for kind, times in findings.items())
    return f"Of {of}: {', '.join(counted)}."


def _takes_less(result: Comparison) -> bool:
    """Whether the effort is shown to be lower, even if the score keeps it from being `cheaper`."""
    ratio = result.usage.lead
    if ratio is None or ratio.high is None:
        return False
    return ratio.high < 1 and ratio.candidate_total < ratio.baseline_total
