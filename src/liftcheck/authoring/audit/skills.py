"""The skills under a path, and the cases that can show what each is worth."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck.diagnostics import UsageError, shown
from liftcheck.engine.plan.arms import needs_subject
from liftcheck.engine.plan.selection import Selection, select_loaded
from liftcheck.engine.runner import Runner
from liftcheck.formats import locate
from liftcheck.model.suite import Case, Suite


class FoundSkills(NamedTuple):
    # One for each skill with cases, and for each plugin that has cases as a whole.
    tested: list[Selection]
    untested: list[Path]
    # The suites of other subjects, such as an instruction file.
    other_suites: list[Suite]


def find_skills(runner: Runner) -> FoundSkills:
    """Finds every skill under the command's path. One invalid suite stops them all."""
    path = runner.project.path
    # A user's own folder of skills often holds links to them.
    listed = [*locate.skills_on(path), *locate.skills_in(path), *locate.outermost_skills(path)]
    skills = list(dict.fromkeys(skill.resolve() for skill in listed))
    loaded = runner.project.load([path, *(s for s in skills if not s.is_relative_to(path))])
    problems = tuple(problem for problem in loaded.problems if problem.code != "no-suite")
    suites = [s for s in loaded.suites if runner.options.subject or _skills_of(s)]
    usable = tuple(suite for suite in suites if any(map(_can_show_worth, suite.cases)))
    selections = select_loaded(runner, replace(loaded, suites=usable, problems=problems))
    if path.name == "SKILL.md":
        skills.append(path.parent)
    skills += (skill for suite in suites for skill in _skills_of(suite))
    if not (skills or selections):
        raise UsageError(
            f"{shown(path)} holds no skill",
            "name a repository, a plugin or a folder that holds NAME/SKILL.md",
        )
    covered = {own[0] for suite in usable if len(own := _skills_of(suite)) == 1}
    return FoundSkills(
        _one_for_each_subject(selections),
        [skill for skill in dict.fromkeys(skills) if skill not in covered],
        [suite for suite in loaded.suites if not (runner.options.subject or _skills_of(suite))],
    )


def _skills_of(suite: Suite) -> list[Path]:
    if suite.subject is None or suite.instructions:
        return []
    return [skill.resolve() for skill in locate.skills_of(suite.subject)]


def _can_show_worth(case: Case) -> bool:
    """Whether the case has a score both with the skill and without it."""
    return bool(case.checks) and not (case.unfilled or needs_subject(case))


def _one_for_each_subject(selections: Sequence[Selection]) -> list[Selection]:
    """Joins a subject's suites, unless they score their cases or offer tools differently."""
    joined: dict[object, Selection] = {}
    for suite, chosen, warnings in selections:
        if not (cases := tuple(filter(_can_show_worth, chosen))):
            continue
        key = suite.subject, suite.scoring, suite.tools and suite.path
        if first := joined.get(key):
            taken = {case.id for case in first.suite.cases}
            added = tuple(
                replace(case, id=f"{suite.path.name}:{case.id}") if case.id in taken else case
                for case in cases
            )
            suite = replace(first.suite, cases=(*first.suite.cases, *added))
            cases = (*first.cases, *added)
        joined[key] = Selection(suite, cases, warnings)
    return list(joined.values())
