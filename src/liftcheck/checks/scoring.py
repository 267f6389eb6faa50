"""Makes a score of a trial's findings, and one grade of several judges' grades."""

from collections.abc import Sequence
from math import fsum

from msgspec.structs import asdict, replace

from liftcheck.checks.base import Finding, Grading
from liftcheck.checks.focus import Judged
from liftcheck.checks.reply import MustKeep
from liftcheck.model.checks import Check, CheckGrade, Gate, Grade
from liftcheck.model.sampling import Score
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript

# The endings with which a trial fails, whatever its checks say.
UNFINISHED = {"turn_limit": "the agent used up its turn limit", "aborted": "the trial was aborted"}
_MOST_SUMS = 200
_MOST_TELLING = ("error", "fail", "pass", "unknown")


def scored(
    case: Case, findings: Sequence[Finding], transcript: Transcript, grading: Grading
) -> Grade:
    """Makes a grade of the findings, of which each of the case's checks has one."""
    all_count = not grading.against_without or all(check.needs_subject for check in case.checks)
    results, gates, unsure = [], dict[Gate, bool](), set[Gate]()
    earned = possible = 0.0
    for check, finding in zip(case.checks, findings, strict=True):
        counts = finding.status != "unknown" and (all_count or not check.needs_subject)
        results.append(result := _result(case, check, finding, counts))
        if counts and finding.status == "error":
            unsure.add(result.gate)
        elif counts:
            gates[result.gate] = gates.get(result.gate, True) and finding.status == "pass"
            possible += check.weight
            earned += check.weight if finding.status == "pass" else 0
    gates = {gate: held for gate, held in gates.items() if not held or gate not in unsure}
    if ending := UNFINISHED.get(transcript.ending):
        why = f"{ending}: {transcript.ending_reason}" if transcript.ending_reason else ending
        results.insert(0, CheckGrade(transcript.ending, "target", "fail", why))
        return Grade(tuple(results), 0.0, False, {**gates, "target": False})
    if unsure or not possible:
        return Grade(tuple(results), None, False, gates)
    passed = all(gates.values())
    score = earned / possible if grading.scoring == "share" else float(passed)
    return Grade(tuple(results), score, passed, gates)


def _result(case: Case, check: Check, finding: Finding, counts: bool) -> CheckGrade:
    rule = check.rule
    # Without an input there is nothing to keep, so the strings are part of the job.
    gate = "target" if isinstance(rule, MustKeep) and case.input is None else rule.gate
    statement = rule.statement if isinstance(rule, Judged) else ""
    return CheckGrade(check.name, gate, counted=counts, statement=statement, **asdict(finding))


def possible_scores(case: Case, grading: Grading) -> list[Score]:
    """Every score that `scored` can give a trial of this case. Empty where there are too many."""
    scores = {Score(0.0, False), Score(1.0, True)}
    if grading.scoring != "share":
        return sorted(scores)
    sums = {(0.0, 0.0, True)}
    for weight in (check.weight for check in case.checks):
        # A check passes, fails, or does not count.
        sums |= {
            (earned + weight * passes, possible + weight, passed and passes)
            for earned, possible, passed in sums
            for passes in (True, False)
        }
        if len(sums) > _MOST_SUMS:
            return []
    scores |= {Score(earned / possible, passed) for earned, possible, passed in sums if possible}
    return sorted(scores)


def combined(grades: Sequence[Grade], judges: Sequence[str]) -> Grade:
    """One trial's grade from each judge's. It scores their mean, and passes if all say so."""
    by_check = zip(*(grade.checks for grade in grades), strict=True)
    results = tuple(_most_telling(of_one_check, judges) for of_one_check in by_check)
    by_judge = tuple(None if g.score is None else (g.score, g.passed) for g in grades)
    scores = [grade.score for grade in grades if grade.score is not None]
    if len(scores) < len(grades):
        return Grade(results, None, False, by_judge=(None,) * len(grades))
    gates = {gate: all(g.gates.get(gate) for g in grades) for gate in grades[0].gates}
    passed = all(grade.passed for grade in grades)
    return Grade(results, fsum(scores) / len(scores), passed, gates, by_judge=by_judge)


def _most_telling(results: Sequence[CheckGrade], judges: Sequence[str]) -> CheckGrade:
    """The judges' result for one check that tells most: an error, or else a failure."""
    if not results[0].statement:
        return results[0]
    by_name = list(zip(judges, results, strict=True))
    judge, result = min(by_name, key=lambda pair: _MOST_TELLING.index(pair[1].status))
    if result.status == "error":
        return replace(result, reason=f"{judge}: {result.reason}")
    if result.judge_reply is None:
        return result
    by_judge = tuple(ruling.status == "pass" for ruling in results)
    split = f"the judges split; {judge} says: " if len(set(by_judge)) > 1 else ""
    replies = "\n\n".join(f"{name}:\n{ruling.judge_reply}" for name, ruling in by_name)
    return replace(result, reason=split + result.reason, judge_reply=replies, by_judge=by_judge)
