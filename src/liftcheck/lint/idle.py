"""Finds checks that a case's own files meet, so that an agent which does nothing passes them."""

from collections.abc import Iterator
from contextlib import suppress

from liftcheck import checks
from liftcheck.checks.base import CheckContext, Grading, LocalRule
from liftcheck.diagnostics import Problem
from liftcheck.formats.nodes import quoted
from liftcheck.model.checks import Check, Rule
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Transcript
from liftcheck.system.patterns import PatternError


def met_by_fixtures(case: Case) -> Iterator[Problem]:
    """Reports such checks, unless another check asks for work and they only guard against loss."""
    agent_input = case.agent_input
    if case.role in ("guard", "control") or agent_input.scaffold or case.setup or case.review:
        return
    met = [check for check in case.checks if _wants_file(check.rule) and _passes_idly(check, case)]
    unmet = [check for check in case.checks if met and not _passes_idly(check, case)]
    if any(check.rule.needs or not isinstance(check.rule, LocalRule) for check in unmet):
        return
    for check in met:
        message = (
            f"case {quoted(case.id)} passes {quoted(check.name)} before the agent has done anything"
        )
        hint = (
            "check for what the work changes, or add `role: guard` if the file has to stay as it is"
        )
        # A check on the reply can still fail the case, though not for work left undone.
        report = check.place.warning if unmet else check.place.error
        yield report("never-fails", message, hint)


def _wants_file(rule: Rule) -> bool:
    if isinstance(rule, checks.Matches):
        return rule.focus.source == "file" and (rule.min, rule.max) != (0, None)
    return isinstance(rule, checks.FileExists) and rule.exists


def _passes_idly(check: Check, case: Case) -> bool:
    files = Files(untouched=case.agent_input.fixtures)
    idle = Transcript("", tool_calls=(), skills=(), files=files, trace="")
    with suppress(PatternError):
        if isinstance(check.rule, LocalRule):
            return check.rule.grade(idle, CheckContext(case, idle, Grading("all"))).status == "pass"
    return False
