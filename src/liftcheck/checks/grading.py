"""Applies a case's checks to a transcript, and makes a score of the findings."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import cache
from math import fsum

from msgspec.structs import asdict, replace

from liftcheck.checks import turns
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding, Grading, LocalRule
from liftcheck.checks.focus import Judged, Matches
from liftcheck.checks.reply import MustKeep
from liftcheck.checks.test_command import with_checkout_files
from liftcheck.documents import is_document
from liftcheck.model.checks import Check, CheckGrade, Gate, Grade
from liftcheck.model.sampling import Score
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript
from liftcheck.system.patterns import PatternError

_SIGNALS = {
    "tool_calls": "its tool calls",
    "skills": "which skills it activated",
    "files": "the files that it wrote",
    "trace": "a trace",
}
_UNFINISHED = {
    "turn_limit": "the agent used up its turn limit",
    "aborted": "the trial was aborted",
}
_SLOW_SECONDS = 0.5
_MOST_SUMS = 200

# By the turn that checks name. A Finding where the trial has no such turn.
_Contexts = dict[int | None, CheckContext | Finding]


async def grade(case: Case, transcript: Transcript, grading: Grading) -> Grade:
    """Applies all of the case's checks to the transcript."""
    contexts = _contexts(case, transcript, grading)
    if case.place.file in grading.slow_files or any(map(_reads_document, case.checks)):
        findings = await asyncio.to_thread(_local_findings, case.checks, contexts)
    else:
        started = time.monotonic()
        findings = _local_findings(case.checks, contexts)
        if time.monotonic() - started > _SLOW_SECONDS:
            grading.slow_files.add(case.place.file)
    findings |= await _awaited_findings(case.checks, contexts, findings)
    return _scored(case, case.checks, findings, transcript, grading)


def _reads_document(check: Check) -> bool:
    return isinstance(check.rule, Matches) and is_document(check.rule.focus.path or "")


async def judge_again(case: Case, transcript: Transcript, grading: Grading, graded: Grade) -> Grade:
    """Puts the judged statements to `grading.judge`. The other checks keep their results."""
    if transcript.ending in _UNFINISHED:
        return graded
    findings = {
        position: Finding(*(getattr(earlier, name) for name in Finding.__struct_fields__))
        for position, (check, earlier) in enumerate(zip(case.checks, graded.checks, strict=True))
        if not check.rule.asks_judge or earlier.status == "unknown"
    }
    contexts = _contexts(case, transcript, grading)
    findings |= await _awaited_findings(case.checks, contexts, findings)
    return _scored(case, case.checks, findings, transcript, grading)


def combined(grades: Sequence[Grade], judges: Sequence[str]) -> Grade:
    """One trial's grade from each judge's. It scores their mean, and passes if all say so."""
    results = [
        _most_telling(of_one_check, judges)
        for of_one_check in zip(*(g.checks for g in grades), strict=True)
    ]
    by_judge = tuple(None if g.score is None else (g.score, g.passed) for g in grades)
    scores = [grade.score for grade in grades if grade.score is not None]
    if len(scores) < len(grades):
        return Grade(tuple(results), None, False, by_judge=(None,) * len(grades))
    gates = {gate: all(g.gates.get(gate) for g in grades) for gate in grades[0].gates}
    passed = all(grade.passed for grade in grades)
    return Grade(tuple(results), fsum(scores) / len(scores), passed, gates, by_judge=by_judge)


def _most_telling(results: Sequence[CheckGrade], judges: Sequence[str]) -> CheckGrade:
    """The judges' result for one check that tells most: an error, or else a failure."""
    if not results[0].statement:
        return results[0]
    named = list(zip(judges, results, strict=True))
    judge, result = min(
        named, key=lambda pair: (pair[1].status != "error", pair[1].status != "fail")
    )
    if result.status == "error":
        return replace(result, reason=f"{judge}: {result.reason}")
    if result.judge_reply is None:
        return result
    by_judge = tuple(own.status == "pass" for own in results)
    split = f"the judges split; {judge} says: " if len(set(by_judge)) > 1 else ""
    replies = "\n\n".join(f"{name}:\n{own.judge_reply}" for name, own in named)
    return replace(result, reason=split + result.reason, judge_reply=replies, by_judge=by_judge)


def grade_text(case: Case, reply: str) -> Grade:
    """Applies only the checks that need no model, no suite code and nothing but the last reply."""
    free = [
        check
        for check in case.checks
        if isinstance(check.rule, LocalRule) and not check.rule.needs and check.turn is None
    ]
    transcript, grading = Transcript(reply), Grading("all")
    findings = _local_findings(free, {None: CheckContext(case, transcript, grading)})
    return _scored(case, free, findings, transcript, grading)


def _contexts(case: Case, transcript: Transcript, grading: Grading) -> _Contexts:
    named = {check.turn for check in case.checks}
    if named == {None}:
        return {None: _context(case, transcript, grading)}
    contexts: _Contexts = {}
    for turn in named:
        seen = transcript if turn is None else turns.at(turn, transcript)
        own = replace(case, checks=tuple(check for check in case.checks if check.turn == turn))
        contexts[turn] = seen if isinstance(seen, Finding) else _context(own, seen, grading)
    return contexts


def _context(case: Case, transcript: Transcript, grading: Grading) -> CheckContext:
    context = CheckContext(case, transcript, grading)
    if checkout := grading.checkouts.by_key.get(case.agent_input.checkout or ""):
        context.transcript = with_checkout_files(case, transcript, checkout)
    return context


def _local_findings(checks: Sequence[Check], contexts: _Contexts) -> dict[int, Finding]:
    """By position, the findings that need no waiting."""
    findings = {}
    for position, check in enumerate(checks):
        rule, needs, context = check.rule, check.rule.needs, contexts[check.turn]
        if isinstance(context, Finding):
            findings[position] = context
        elif needs and getattr(context.transcript, needs) is None:
            findings[position] = Finding("unknown", f"this agent cannot report {_SIGNALS[needs]}")
        elif isinstance(rule, LocalRule):
            try:
                findings[position] = rule.grade(context.transcript, context)
            except PatternError as error:
                findings[position] = Finding("error", str(error))
        elif context.transcript.ending in _UNFINISHED:
            findings[position] = Finding("unknown", "not run, as the trial has failed already")
    return findings


async def _awaited_findings(
    checks: Sequence[Check], contexts: _Contexts, known: Mapping[int, Finding]
) -> dict[int, Finding]:
    """By position, the findings that are not known yet: those of the judge and the suite's code."""
    pending = [position for position in range(len(checks)) if position not in known]
    if not pending:
        return {}
    from liftcheck.checks.judge import TrialJudge, all_of

    @cache
    def judge_of(context: CheckContext) -> TrialJudge:
        statements = [check.rule for check in context.case.checks if isinstance(check.rule, Judged)]
        return TrialJudge(context.case, context.transcript, statements, context.grading)

    async def apply(check: Check) -> Finding:
        context = contexts[check.turn]
        if isinstance(context, Finding):
            return context
        if isinstance(check.rule, Judged):
            return await judge_of(context).decide(check.rule)
        assert isinstance(check.rule, AwaitedRule)
        return await check.rule.grade(context.transcript, context)

    results = await all_of(apply(checks[position]) for position in pending)
    return dict(zip(pending, results, strict=True))


def _scored(
    case: Case,
    checks: Sequence[Check],
    findings: Mapping[int, Finding],
    transcript: Transcript,
    grading: Grading,
) -> Grade:
    all_count = not grading.against_without or all(check.needs_subject for check in checks)
    results, gates, unsure = [], dict[Gate, bool](), set[Gate]()
    earned = possible = 0.0
    for position, check in enumerate(checks):
        finding, gate = findings[position], check.rule.gate
        # Without an input there is nothing to keep, so the strings are part of the job.
        gate = "target" if isinstance(check.rule, MustKeep) and case.input is None else gate
        counts = finding.status != "unknown" and (all_count or not check.needs_subject)
        results.append(_result(check, gate, finding, counts))
        if counts and finding.status == "error":
            unsure.add(gate)
        elif counts:
            gates[gate] = gates.get(gate, True) and finding.status == "pass"
            possible += check.weight
            earned += check.weight if finding.status == "pass" else 0
    gates = {gate: held for gate, held in gates.items() if not held or gate not in unsure}
    if ending := _UNFINISHED.get(transcript.ending):
        why = f"{ending}: {transcript.ending_reason}" if transcript.ending_reason else ending
        results.insert(0, CheckGrade(transcript.ending, "target", "fail", why))
        return Grade(tuple(results), 0.0, False, {**gates, "target": False})
    if unsure or not possible:
        return Grade(tuple(results), None, False, gates)
    passed = all(gates.values())
    score = earned / possible if grading.scoring == "share" else float(passed)
    return Grade(tuple(results), score, passed, gates)


def possible_scores(case: Case, grading: Grading) -> list[Score]:
    """Every score that `_scored` can give a trial of this case. Empty where there are too many."""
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


def _result(check: Check, gate: Gate, finding: Finding, counts: bool) -> CheckGrade:
    statement = check.rule.statement if isinstance(check.rule, Judged) else ""
    return CheckGrade(check.name, gate, counted=counts, statement=statement, **asdict(finding))
