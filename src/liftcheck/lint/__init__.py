"""What can be found out about a valid suite without calling a model or running its code."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

from liftcheck import subjects
from liftcheck.diagnostics import Place, Problem, SuiteError, UsageError, shown
from liftcheck.formats import Settings
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import has_errors
from liftcheck.lint import broken_checks, copying, idle, secrets, skills
from liftcheck.lint.broken_checks import blockers
from liftcheck.lint.copying import worked_examples
from liftcheck.lint.garbling import garbled_files
from liftcheck.lint.repeats import once_each
from liftcheck.lint.skills import Neighbours, SkillLists
from liftcheck.lint.subject import free_lifts, misreadings, subject_problems
from liftcheck.model.result import Notice
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.options import AnyPath
from liftcheck.project import Project
from liftcheck.system import workers

__all__ = [
    "blockers",
    "check_paths",
    "free_lifts",
    "garbled_files",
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
    suite_problems = [*suite.check_only, *blockers(suite)]
    for case in suite.cases:
        # A case that no reply can pass fails its reference too, which is the same fault.
        suite_problems += broken_checks.contradictions(case) or broken_checks.answer_problems(case)
        suite_problems += broken_checks.never_failing(case) + broken_checks.unfilled(case)
        suite_problems += (*broken_checks.host_tests(case), *idle.met_by_fixtures(case))
    suite_problems += (*broken_checks.label_problems(suite), *broken_checks.absent_fixtures(suite))
    suite_problems += copying.problems(suite, subject)
    suite_problems += secrets.problems(suite)
    if subject is not None:
        suite_problems += subject_problems(suite, subject, around or Neighbours(SkillLists()))
        suite_problems += _unknown_rules(suite, subject)
    return list(dict.fromkeys(suite_problems))


def notices(
    suite: Suite, subject: Subject | None, settings: Settings, *, against_without: bool
) -> list[Notice]:
    """Words what a run's result says of its suite."""
    warnings = misreadings(suite, subject) if subject else []
    warnings += free_lifts(suite, subject) if subject and against_without else ()
    warnings += dict.fromkeys(
        problem for case in suite.cases for problem in broken_checks.host_tests(case)
    )
    warnings = once_each(settings.unwaived(warnings))
    named = [Notice("suite-warning", str(problem)) for problem in warnings[:_NAMED]]
    if warnings[_NAMED:]:
        named.append(Notice("suite-warning", "`liftcheck check` lists more such warnings."))
    return named + [gap for gap in _gaps(suite, subject) if gap.code not in settings.waive]


def unfilled_notice(cases: Sequence[Case]) -> Notice:
    ids = _some([case.id for case in cases])
    return Notice(
        "unfilled", f"These cases were not run, as each still holds a TODO from `init`: {ids}."
    )


def _gaps(suite: Suite, subject: Subject | None) -> list[Notice]:
    """Notes the controls, sources and rules that a suite lacks. Only ours has keys for them."""
    cases = [case for case in suite.cases if not case.only_triggers]
    if suite.format != "native" or not cases:
        return []
    gaps = []
    if not any(map(_is_control, cases)):
        message = (
            "No case checks that your text leaves ordinary work alone. Add one with `role: "
            "control`."
        )
        gaps.append(Notice("no-controls", message))
    if unsourced := [case.id for case in cases if not case.source]:
        message = (
            "Cases from real use tell more than invented ones. Say under `source` where these "
            f"came from: {_some(unsourced)}."
        )
        gaps.append(Notice("no-source", message))
    exercised = {rule.lower() for case in suite.cases for rule in case.rules}
    declared = subjects.rule_ids(subject) if subject else {}
    if idle := [rule for rule in declared if rule.lower() not in exercised]:
        message = (
            f"No case tests these rules of your text: {_some(idle)}. Add one, and list them under "
            "its `rules`."
        )
        gaps.append(Notice("unexercised-rules", message))
    return gaps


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


def _unknown_rules(suite: Suite, subject: Subject) -> Iterator[Problem]:
    named = {rule for case in suite.cases for rule in case.rules}
    # Where the subject gives its rules no ids, the cases' own names for them are all there is.
    if not named or not (declared := subjects.rule_ids(subject)):
        return
    known = {rule.lower() for rule in subjects.rule_ids(subject, sorted(named))}
    for case in suite.cases:
        for rule in case.rules:
            if rule.lower() not in known:
                known.add(rule.lower())
                message = f"case {quoted(case.id)} names an unknown rule, {quoted(rule)}"
                hint = f"the subject's rules are {_some(list(declared))}"
                yield case.place.warning("unknown-name", message, hint)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def check_paths(paths: Sequence[AnyPath]) -> tuple[int, int, tuple[Problem, ...]]:
    """Counts the suites and cases under the paths, and finds their problems."""
    try:
        project, *others = map(Project, paths)
        masker = project.masker
    except SuiteError as error:
        return 0, 0, error.problems
    try:
        given = [other.path for other in (project, *others)]
        loaded = project.load(given)
        reported = [*project.settings.warnings, *loaded.problems]
        lists = SkillLists()
        for suite in loaded.suites:
            reported += _problems(suite, project, lists)
            # The control may be a case that is broken, or in a file that was not named.
            is_whole = not has_errors(loaded.problems) and not any(
                path.parent.is_relative_to(suite.path.parent / "cases") for path in given
            )
            reported += _unmet_requirements(suite, project.settings, is_whole=is_whole)
        if not loaded.suite_count:
            reported += (
                problem
                for other in (project, *others)
                for problem in skills.problems_at(other.path)
            )
        moot = _moot_codes(project.settings)
        reported = [p for p in project.settings.unwaived(reported) if p.code not in moot]
    finally:
        workers.release()
    problems = sorted(map(masker.mask, dict.fromkeys(reported)), key=lambda p: (p.file, p.line))
    return loaded.suite_count, loaded.case_count, tuple(once_each(problems))


def _moot_codes(settings: Settings) -> list[str]:
    """Lists the warnings that are about a comparison which the settings rule out."""
    against = settings.options.get("against", "without")
    codes = [] if against == "without" else [*_ABOUT_THE_WITHOUT_ARM]
    if settings.options.get("subject") or against in ("none", "self"):
        codes.append("no-subject")
    return codes


def _problems(suite: Suite, project: Project, lists: SkillLists) -> list[Problem]:
    subject, around, env = None, None, project.env
    reading_problems = subjects.repo_problems(suite, env)
    try:
        subject = subjects.read_subject(suite, env)
        reading_problems += subjects.mock_problems(
            suite, Arm("", toolset=subjects.read_toolset(suite))
        )
        around = _neighbours(suite, subject, project, lists)
    except SuiteError as error:
        reading_problems += error.problems
    except UsageError as error:
        place = Place(shown(suite.path))
        reading_problems.append(place.error("unreadable", error.message, error.hint))
    return reading_problems + problems(suite, subject, around)


def _neighbours(
    suite: Suite, subject: Subject | None, project: Project, lists: SkillLists
) -> Neighbours:
    wanted = project.settings.options.get("siblings")

    @cache
    def beside() -> Collection[str]:
        with suppress(UsageError):
            return () if wanted else project.siblings(suite, True, subject).names
        return ()

    return Neighbours(lists, project.siblings(suite, wanted, subject), beside)
