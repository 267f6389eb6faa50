"""What can be found out about a valid suite without calling a model or running its code."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

from liftcheck import subjects
from liftcheck.diagnostics import Place, Problem, SuiteError, UsageError, shown
from liftcheck.display.wording import names
from liftcheck.formats import Settings
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import has_errors
from liftcheck.lint import broken_checks, copying, secrets, skills
from liftcheck.lint.broken_checks import blockers
from liftcheck.lint.copying import worked_examples
from liftcheck.lint.garbling import garbled_files
from liftcheck.lint.misreadings import misreadings
from liftcheck.lint.mocks import mock_problems
from liftcheck.lint.repeats import once_each
from liftcheck.lint.skills import Neighbours
from liftcheck.lint.subject import free_lifts, subject_problems
from liftcheck.model.result import Notice
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.options import AnyPath
from liftcheck.project import Project
from liftcheck.subjects.sections import rule_ids, rule_key
from liftcheck.system import workers

__all__ = [
    "blockers",
    "check_paths",
    "garbled_files",
    "mock_problems",
    "notices",
    "problems",
    "unfilled_notice",
    "worked_examples",
]

_NAMED = 8
_ABOUT_THE_WITHOUT_ARM = ("prompt-names-skill", "free-lift", "two-prompts", "skill-as-fixture")


def problems(
    suite: Suite, subject: Subject | None, around: Neighbours | None = None
) -> list[Problem]:
    """Finds what is wrong with a suite and its subject, once both have been read."""
    of_cases = (*broken_checks.problems(suite), *copying.problems(suite, subject))
    of_subject = subject_problems(suite, subject, around or Neighbours()) if subject else ()
    every = (*suite.check_only, *of_cases, *secrets.problems(suite), *of_subject)
    return list(dict.fromkeys(every))


def notices(
    suite: Suite, subject: Subject | None, settings: Settings, *, against_without: bool
) -> list[Notice]:
    """Words what a run's result says of its suite."""
    warnings = misreadings(suite, subject) if subject else []
    warnings += free_lifts(suite, subject) if subject and against_without else ()
    warnings += (problem for case in suite.cases for problem in broken_checks.host_tests(case))
    warnings = once_each(settings.unwaived(warnings))
    named = [Notice("suite-warning", str(problem)) for problem in warnings[:_NAMED]]
    if warnings[_NAMED:]:
        named.append(Notice("suite-warning", "`liftcheck check` lists more such warnings."))
    return named + [gap for gap in _gaps(suite, subject) if gap.code not in settings.waive]


def unfilled_notice(cases: Sequence[Case]) -> Notice:
    ids = names([case.id for case in cases], _NAMED)
    message = f"These cases were not run, as each still holds a TODO from `init`: {ids}."
    return Notice("unfilled", message)


def _gaps(suite: Suite, subject: Subject | None) -> Iterator[Notice]:
    """Notes the controls, sources and rules that a suite lacks. Only ours has keys for them."""
    cases = [case for case in suite.cases if not case.only_triggers]
    if suite.format != "native" or not cases:
        return
    if not any(map(_is_control, cases)):
        gap = "No case checks that your text leaves ordinary work alone."
        yield Notice("no-controls", f"{gap} Add one with `role: control`.")
    if unsourced := names([case.id for case in cases if not case.source], _NAMED):
        gap = "Cases from real use tell more than invented ones."
        yield Notice("no-source", f"{gap} Say under `source` where these came from: {unsourced}.")
    exercised = {rule_key(rule) for case in suite.cases for rule in case.rules}
    declared = rule_ids(subject) if subject else []
    if untested := names([rule for rule in declared if rule_key(rule) not in exercised], _NAMED):
        gap = f"No case tests these rules of your text: {untested}."
        yield Notice("unexercised-rules", f"{gap} Add one, and list them under its `rules`.")


def _is_control(case: Case) -> bool:
    return case.role == "control" or case.kind == "unchanged"


def _unmet_requirements(suite: Suite, settings: Settings, *, is_whole: bool) -> Iterator[Problem]:
    """Enforces the settings' rules on the formats that have keys for a source and a role."""
    if suite.format not in ("native", "evals.json"):
        return
    for case in suite.cases if settings.require_source else ():
        if not case.source:
            message = f"case {quoted(case.id)} names no source, which the settings require"
            yield case.place.error("no-source", message, 'say under "source" where it came from')
    if settings.require_control and is_whole and not any(map(_is_control, suite.cases)):
        message = "the suite has no control, which the settings require"
        hint = "add a case of ordinary work with `role: control`"
        yield Place(shown(suite.path)).error("no-controls", message, hint)


def check_paths(paths: Sequence[AnyPath]) -> tuple[int, int, tuple[Problem, ...]]:
    """Counts the suites and cases under the paths, and finds their problems."""
    try:
        projects = list(map(Project, paths))
        project, given = projects[0], [project.path for project in projects]
        masker = project.masker
    except SuiteError as error:
        return 0, 0, error.problems
    try:
        loaded = project.load(given)
        reported = [*project.settings.warnings, *loaded.problems]
        # Many suites may have the same neighbours.
        read_list = cache(skills.read_list)
        for suite in loaded.suites:
            reported += _problems(suite, project, read_list)
            # The control may be a case that is broken, or in a file that was not named.
            is_whole = not has_errors(loaded.problems) and not any(
                path.parent.is_relative_to(suite.path.parent / "cases") for path in given
            )
            reported += _unmet_requirements(suite, project.settings, is_whole=is_whole)
        if not loaded.suite_count:
            reported += (problem for path in given for problem in skills.problems_at(path))
    finally:
        workers.release()
    moot = _moot_codes(project.settings)
    kept = (problem for problem in project.settings.unwaived(reported) if problem.code not in moot)
    problems = sorted(map(masker.mask, kept), key=lambda p: (p.file, p.line))
    return loaded.suite_count, loaded.case_count, tuple(once_each(problems))


def _moot_codes(settings: Settings) -> list[str]:
    """Lists the warnings that are about a comparison which the settings rule out."""
    against = settings.options.get("against", "without")
    codes = [] if against == "without" else [*_ABOUT_THE_WITHOUT_ARM]
    if settings.options.get("subject") or against in ("none", "self"):
        codes.append("no-subject")
    return codes


def _problems(suite: Suite, project: Project, read_list: skills.ListReader) -> list[Problem]:
    """Reads a suite's subject, tools and neighbours, and finds the problems of them all."""
    subject, around, wanted = None, None, project.settings.options.get("siblings")

    @cache
    def beside() -> Collection[str]:
        with suppress(UsageError):
            return () if wanted else project.siblings(suite, True, subject).names
        return ()

    reported = subjects.repo_problems(suite, project.env)
    try:
        subject = subjects.read_subject(suite, project.env)
        reported += mock_problems(suite, Arm("", toolset=subjects.read_toolset(suite)))
        around = Neighbours(project.siblings(suite, wanted, subject), beside, read_list)
    except SuiteError as error:
        reported += error.problems
    except UsageError as error:
        reported.append(Place(shown(suite.path)).error("unreadable", error.message, error.hint))
    return reported + problems(suite, subject, around)
