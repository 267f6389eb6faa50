"""Applies a case's checks to a transcript, and makes a score of the findings."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from math import fsum

from msgspec.structs import replace

from liftcheck.checks import turns
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding, Grading, LocalRule
from liftcheck.checks.focus import Judged
from liftcheck.checks.test_command import with_checkout_files
from liftcheck.model.checks import Check, CheckResult, Gate, Grade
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


async def grade(case: Case, transcript: Transcript, how: Grading) -> Grade:
    contexts = _contexts(case, transcript, how)
    if case.place.file in how.slow_files:
        found = await asyncio.to_thread(_immediate, case.checks, contexts)
    else:
        started = time.monotonic()
        found = _immediate(case.checks, contexts)
        if time.monotonic() - started > _SLOW_SECONDS:
            how.slow_files.add(case.place.file)
    found |= await _awaited(case.checks, contexts, found)
    return _scored(case.checks, found, transcript, how)


async def judge_again(case: Case, transcript: Transcript, how: Grading, graded: Grade) -> Grade:
    """Puts the judged statements to `how.judge`. The other checks keep their results."""
    if transcript.ending in _UNFINISHED:
        return graded
    found = {
        position: Finding(
            r.status, r.reason, r.marks, r.judge_reply, r.expected, r.observed, r.route
        )
        for position, (check, r) in enumerate(zip(case.checks, graded.checks, strict=True))
        if not check.rule.asks_judge or r.status == "unknown"
    }
    contexts = _contexts(case, transcript, how)
    for position, check in enumerate(case.checks):
        if isinstance(missing := contexts[check.turn], Finding):
            found[position] = missing
    found |= await _awaited(case.checks, contexts, found)
    return _scored(case.checks, found, transcript, how)


def combined(grades: Sequence[Grade], judges: Sequence[str]) -> Grade:
    """One trial's grade from each judge's. It scores their mean, and passes if all say so."""
    results = [_by_all(each, judges) for each in zip(*(g.checks for g in grades), strict=True)]
    by_judge = tuple(None if g.score is None else Score(g.score, g.passed) for g in grades)
    scores = [score.value for score in by_judge if score]
    if len(scores) < len(grades):
        return Grade(tuple(results), None, False, by_judge=(None,) * len(grades))
    gates = {gate: all(g.gates.get(gate) for g in grades) for gate in grades[0].gates}
    passed = all(grade.passed for grade in grades)
    return Grade(tuple(results), fsum(scores) / len(scores), passed, gates, by_judge=by_judge)


def _by_all(each: Sequence[CheckResult], judges: Sequence[str]) -> CheckResult:
    """The result that tells most: an error, or else a failure."""
    if not each[0].statement:
        return each[0]
    named = list(zip(judges, each, strict=True))
    judge, result = min(
        named, key=lambda pair: (pair[1].status != "error", pair[1].status != "fail")
    )
    if result.status == "error":
        return replace(result, reason=f"{judge}: {result.reason}")
    if result.judge_reply is None:
        return result
    by_judge = tuple(one.status == "pass" for one in each)
    split = f"the judges split; {judge} says: " if len(set(by_judge)) > 1 else ""
    replies = "\n\n".join(f"{name}:\n{one.judge_reply}" for name, one in named)
    return replace(result, reason=split + result.reason, judge_reply=replies, by_judge=by_judge)


def grade_text(case: Case, reply: str) -> Grade:
    """Applies only the checks that need no model, no suite code and nothing but the last reply."""
    free = [
        check
        for check in case.checks
        if isinstance(check.rule, LocalRule) and not check.rule.needs and check.turn is None
    ]
    transcript, how = Transcript(reply), Grading("all")
    found = _immediate(free, {None: CheckContext(case, transcript, how)})
    return _scored(free, found, transcript, how)


def _contexts(case: Case, transcript: Transcript, how: Grading) -> _Contexts:
    named = {check.turn for check in case.checks}
    if named == {None}:
        return {None: _context(case, transcript, how)}
    contexts: _Contexts = {}
    for turn in named:
        seen = transcript if turn is None else turns.at(turn, transcript)
        own = replace(case, checks=tuple(check for check in case.checks if check.turn == turn))
        contexts[turn] = seen if isinstance(seen, Finding) else _context(own, seen, how)
    return contexts


def _context(case: Case, transcript: Transcript, how: Grading) -> CheckContext:
    context = CheckContext(case, transcript, how)
    if checkout := how.isolation.checkouts.get(case.agent_input.checkout or ""):
        context.transcript = with_checkout_files(case, transcript, checkout)
    return context


def _immediate(chosen: Sequence[Check], contexts: _Contexts) -> dict[int, Finding]:
    """By position, the findings that need no waiting."""
    found = {}
    for position, check in enumerate(chosen):
        rule, needs, context = check.rule, check.rule.needs, contexts[check.turn]
        if isinstance(context, Finding):
            found[position] = context
        elif needs and getattr(context.transcript, needs) is None:
            found[position] = Finding("unknown", f"this agent cannot report {_SIGNALS[needs]}")
        elif isinstance(rule, LocalRule):
            try:
                found[position] = rule.grade(context.transcript, context)
            except PatternError as error:
                found[position] = Finding("error", str(error))
        elif context.transcript.ending in _UNFINISHED:
            found[position] = Finding("unknown", "not run, as the trial has failed already")
    return found


async def _awaited(
    chosen: Sequence[Check], contexts: _Contexts, found: Mapping[int, Finding]
) -> dict[int, Finding]:
    waiting = {
        position: check.rule.grade(context.transcript, context)
        for position, check in enumerate(chosen)
        if position not in found
        and isinstance(check.rule, AwaitedRule)
        and isinstance(context := contexts[check.turn], CheckContext)
    }
    if not waiting:
        return {}
    from liftcheck.checks.judge import all_of

    return dict(zip(waiting, await all_of(waiting.values()), strict=True))


def _scored(
    chosen: Sequence[Check], found: Mapping[int, Finding], transcript: Transcript, how: Grading
) -> Grade:
    all_count = not how.against_without or all(check.needs_subject for check in chosen)
    results, gates, unsure = [], dict[Gate, bool](), set[Gate]()
    earned = possible = 0.0
    for position, check in enumerate(chosen):
        finding, gate = found[position], check.rule.gate
        counts = finding.status != "unknown" and (all_count or not check.needs_subject)
        results.append(_result(check, finding, counts))
        if counts and finding.status == "error":
            unsure.add(gate)
        elif counts:
            gates[gate] = gates.get(gate, True) and finding.status == "pass"
            possible += check.weight
            earned += check.weight if finding.status == "pass" else 0
    gates = {gate: held for gate, held in gates.items() if not held or gate not in unsure}
    if ending := _UNFINISHED.get(transcript.ending):
        why = f"{ending}: {transcript.ending_reason}" if transcript.ending_reason else ending
        results.insert(0, CheckResult(transcript.ending, "target", "fail", why))
        return Grade(tuple(results), 0.0, False, {**gates, "target": False})
    if unsure or not possible:
        return Grade(tuple(results), None, False, gates)
    passed = all(gates.values())
    score = earned / possible if how.scoring == "share" else float(passed)
    return Grade(tuple(results), score, passed, gates)


def possible_scores(case: Case, how: Grading) -> list[Score]:
    """Every score that `_scored` can give a trial of this case. Empty where there are too many."""
    scores = {Score(0.0, False), Score(1.0, True)}
    if how.scoring != "share":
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


def _result(check: Check, finding: Finding, counts: bool) -> CheckResult:
    return CheckResult(
        check.name,
        check.rule.gate,
        finding.status,
        finding.reason,
        finding.marks,
        counts,
        finding.judge_reply,
        finding.expected,
        finding.observed,
        check.rule.statement if isinstance(check.rule, Judged) else "",
        route=finding.route,
    )
