"""One warning for a cause that many files share."""

import re
from collections.abc import Iterable

from msgspec import structs

from liftcheck.diagnostics import Problem
from liftcheck.display.wording import count

# With one remedy, these have one cause, whichever page, case or key each names.
_HABITS = frozenset(
    (
        *("page-left-out", "no-subject", "unknown-key", "check-not-applied", "skill-frontmatter"),
        *("prompt-names-skill", "free-lift", "two-prompts", "skill-as-fixture"),
        *("description-cut", "home-path-in-fixture"),
    )
)
_OF_A_CASE = re.compile(r'^case ".*?": ')
_QUOTED = re.compile(r'"[^"]*"')
_PLACES_NAMED = 3


def once_each(problems: Iterable[Problem]) -> list[Problem]:
    """Joins the warnings that have one cause into the first of them. Errors stay as they are."""
    by_cause: dict[object, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_cause.setdefault(_cause(problem), []).append(problem)
    return [_joined(first, rest) if rest else first for first, *rest in by_cause.values()]


def _cause(problem: Problem) -> object:
    if problem.severity == "error":
        return problem
    message = "" if problem.code in _HABITS else _OF_A_CASE.sub("", problem.message)
    return problem.code, message, problem.hint


def _joined(first: Problem, rest: list[Problem]) -> Problem:
    places = ", ".join(f"{problem.file}:{problem.line}" for problem in rest[:_PLACES_NAMED])
    places += ", ..." if rest[_PLACES_NAMED:] else ""
    message = f"{first.message}; likewise in {count(len(rest), 'more place')} ({places})"
    if first.code in ("unknown-key", "check-not-applied"):
        # Every key that could change a score is named somewhere.
        keys = (k for p in rest for k in _QUOTED.findall(_OF_A_CASE.sub("", p.message)))
        if others := [key for key in dict.fromkeys(keys) if key not in first.message]:
            message += f", also with {', '.join(others)}"
    return structs.replace(first, message=message)
