"""Applies a case's checks to a transcript."""

import asyncio
import time
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from liftcheck.checks import turns
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding, Grading, LocalRule, all_of
from liftcheck.checks.checkout_files import with_checkout_files
from liftcheck.checks.focus import Judged, Matches
from liftcheck.checks.scoring import UNFINISHED, scored
from liftcheck.documents import is_document
from liftcheck.model.checks import Check, Grade, Rule
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript
from liftcheck.system.patterns import PatternError

_SIGNALS = {
    "tool_calls": "its tool calls",
    "skills": "which skills it activated",
    "files": "the files that it wrote",
    "trace": "a trace",
}
_SLOW_SECONDS = 0.5

# A rule that has to wait for the judge or the suite's code, and what it is to be applied to.
_Pending = tuple[Rule, CheckContext]


async def grade(case: Case, transcript: Transcript, grading: Grading) -> Grade:
    """Applies all of the case's checks to the transcript."""
    if case.place.file in grading.slow_files or any(map(_reads_document, case.checks)):
        begun = await asyncio.to_thread(_begin, case.checks, case, transcript, grading)
    else:
        started = time.monotonic()
        begun = _begin(case.checks, case, transcript, grading)
        if time.monotonic() - started > _SLOW_SECONDS:
            grading.slow_files.add(case.place.file)
    return scored(case, await _finish(begun), transcript, grading)


async def judge_again(case: Case, transcript: Transcript, grading: Grading, graded: Grade) -> Grade:
    """Puts the judged statements to `grading.judge`. The other checks keep their results."""
    if transcript.ending in UNFINISHED:
        return graded
    judged = [check for check in case.checks if check.rule.asks_judge]
    judgements = iter(await _finish(_begin(judged, case, transcript, grading)))
    findings = [
        next(judgements)
        if check.rule.asks_judge
        else Finding(*(getattr(earlier, name) for name in Finding.__struct_fields__))
        for check, earlier in zip(case.checks, graded.checks, strict=True)
    ]
    return scored(case, findings, transcript, grading)


def grade_text(case: Case, reply: str) -> Grade:
    """Applies only the checks that need no model, no suite code and nothing but the last reply."""
    free = tuple(
        check
        for check in case.checks
        if isinstance(check.rule, LocalRule) and not check.rule.needs and check.turn is None
    )
    case, transcript, grading = replace(case, checks=free), Transcript(reply), Grading("all")
    return scored(
        case, _findings_among(_begin(free, case, transcript, grading)), transcript, grading
    )


def _reads_document(check: Check) -> bool:
    return isinstance(check.rule, Matches) and is_document(check.rule.focus.path or "")


def _begin(
    checks: Sequence[Check], case: Case, transcript: Transcript, grading: Grading
) -> list[Finding | _Pending]:
    """Applies those of the checks that need no waiting."""
    named_turns = {check.turn for check in checks}
    contexts = {turn: _context(turn, case, transcript, grading) for turn in named_turns}
    return [_apply(check.rule, contexts[check.turn]) for check in checks]


def _context(
    turn: int | None, case: Case, transcript: Transcript, grading: Grading
) -> CheckContext | Finding:
    """What the checks that name this turn share, or a Finding if the trial has no such turn."""
    of_turn = transcript if turn is None else turns.one_turn(turn, transcript)
    if isinstance(of_turn, Finding):
        return of_turn
    case = replace(case, checks=tuple(check for check in case.checks if check.turn == turn))
    checkout = grading.checkouts.by_key.get(case.agent_input.checkout or "")
    return CheckContext(case, with_checkout_files(case, of_turn, checkout), grading, of_turn.files)


def _apply(rule: Rule, context: CheckContext | Finding) -> Finding | _Pending:
    if isinstance(context, Finding):
        return context
    if rule.needs and getattr(context.transcript, rule.needs) is None:
        return Finding("unknown", f"this agent cannot report {_SIGNALS[rule.needs]}")
    if isinstance(rule, LocalRule):
        try:
            return rule.grade(context.transcript, context)
        except PatternError as error:
            return Finding("error", str(error))
    if context.transcript.ending in UNFINISHED:
        return Finding("unknown", "not run, as the trial has failed already")
    return rule, context


def _findings_among(begun: Sequence[Finding | _Pending]) -> list[Finding]:
    return [step for step in begun if isinstance(step, Finding)]


async def _finish(begun: Sequence[Finding | _Pending]) -> list[Finding]:
    """Applies the rules that are pending, all at once."""
    if len(findings := _findings_among(begun)) == len(begun):
        return findings
    from liftcheck.checks.judge import TrialJudge

    @cache
    def judge_of(context: CheckContext) -> TrialJudge | None:
        return TrialJudge(context, context.grading.judge) if context.grading.judge else None

    async def finish(step: Finding | _Pending) -> Finding:
        if isinstance(step, Finding):
            return step
        rule, context = step
        if isinstance(rule, AwaitedRule):
            return await rule.grade(context.transcript, context)
        assert isinstance(rule, Judged)
        if judge := judge_of(context):
            return await judge.decide(rule)
        return Finding("error", "there is no judge; name one with --judge or --judge-cmd")

    return await all_of(map(finish, begun))
