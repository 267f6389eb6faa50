"""What can be found out about a valid suite without calling a model or running its code."""

from liftcheck.diagnostics import Problem
from liftcheck.lint import answers, broken_checks, giveaways, secrets, subject_checks
from liftcheck.lint.advice import notices, unknown_rules
from liftcheck.lint.broken_checks import blockers
from liftcheck.lint.giveaways import worked_examples
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite

__all__ = ["blockers", "notices", "problems", "worked_examples"]


def problems(suite: Suite, subject: Subject | None) -> list[Problem]:
    found = [*suite.check_only, *blockers(suite)]
    for case in suite.cases:
        # A case that no reply can pass fails its reference too, which is the same fault.
        found += broken_checks.contradictions(case) or answers.problems(case)
        found += broken_checks.idle(case) + broken_checks.unfilled(case)
    found += giveaways.problems(suite, subject)
    found += secrets.problems(suite)
    if subject is not None:
        found += subject_checks.problems(suite, subject)
        found += unknown_rules(suite, subject)
    return list(dict.fromkeys(found))
