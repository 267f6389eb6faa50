"""`run` and `prove`: the commands that call an agent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from liftcheck import registry, subjects
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import names
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.forcing import add_forced_rounds
from liftcheck.engine.plan import arms, baselines, candidates, forecast
from liftcheck.engine.plan.changed import ChangeFinder
from liftcheck.engine.plan.comparison import plan_comparison, share_risk
from liftcheck.engine.plan.selection import Selection, select_suites
from liftcheck.engine.progress import Progress
from liftcheck.engine.roles import Roles, new_agent, roles_for
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.model.record import ComparisonSpec, Run, Typed
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling
from liftcheck.model.suite import Case, Suite
from liftcheck.options import AnyPath
from liftcheck.project import DEMO
from liftcheck.reports import command_line


class _Question(NamedTuple):
    """Some cases, and the two versions that they are to compare."""

    selection: Selection
    against: str | None
    # What to say of how the cases were chosen.
    notices: tuple[Notice, ...] = ()
    # Those that `--changed` chose for their own sake, whatever became of the subject.
    for_own_sake: tuple[str, ...] = ()
    # What `--candidate` named. None is the working tree.
    candidate: str | None = None


async def run(
    path: AnyPath,
    overrides: Mapping[str, Any],
    progress: Progress | None = None,
    suites: Sequence[Path] = (),
) -> Run:
    """Compares each suite's arms. With `suites`, it runs only those, each known by its own path."""
    async with open_runner(path, overrides, progress) as runner:
        options = runner.options
        selections = [
            selection
            for selection in select_suites(runner, suites)
            if not suites or selection.suite.path in suites
        ]
        questions, unchanged = await _questions(runner, selections)
        planned, refused = await _plan(runner, questions, options.sampling)
        passed_over = [*unchanged, *refused]
        if options.candidate[1:]:
            return await candidates.run_candidates(runner, planned, passed_over)
        is_typed = all(map(command_line.can_be_typed, overrides.values()))
        if runner.project.path != DEMO and is_typed and not options.candidate:
            ran = [question.selection.suite for question in questions]
            planned = _with_commands(
                runner, planned, ran, str(path), overrides, one_by_one=bool(suites)
            )
        return await run_or_forecast(runner, planned, passed_over)


async def prove(
    path: AnyPath, overrides: Mapping[str, Any], progress: Progress | None = None
) -> Run:
    """Tests on fresh pairs that the chosen cases fail on the old text and pass now."""
    async with open_runner(path, overrides, progress) as opened:
        options = opened.options
        if not (options.case or options.tag or options.changed):
            raise UsageError(
                "prove needs to know which cases to test", "add --case ID, or --changed"
            )
        if overrides.get("against") in ("none", "self") or overrides.get("baseline"):
            raise UsageError(
                "a proof needs the old text", "name its commit or folder, as in --against HEAD"
            )
        # The settings' baseline is for `run`, and must not override a case's `fails_on`.
        against = options.against if overrides.get("against") else None
        runner = opened.with_options(against=against, baseline=None, shard=None)
        questions, passed_over = [], []
        selections = select_suites(runner)
        finder = ChangeFinder(runner, len(selections))
        for selection in selections:
            by_commit = defaultdict(list)
            for case in await _to_prove(runner, selection, finder):
                by_commit[against or case.fails_on or options.changed or "HEAD"].append(case)
            for commit, cases in by_commit.items():
                questions.append(_Question(selection._replace(cases=cases), commit))
            if not by_commit:
                message = f"no case with `role: fix` was added or edited since {options.changed}."
                passed_over.append(Notice("changed", f"{selection.suite.name}: {message}"))
        planned, _ = await _plan(runner, questions, Sampling(prove=True, seed=options.seed))
        return await run_or_forecast(runner, planned, passed_over)


async def run_or_forecast(
    runner: Runner, planned: Sequence[PlannedComparison], passed_over: Sequence[Notice] = ()
) -> Run:
    """Runs the comparisons or, in a dry run, says what they would cost."""
    groups = [[comparison] for comparison in planned]
    if runner.options.dry_run:
        return Run(forecasts=await forecast.of_groups(runner, groups), passed_over=passed_over)
    await forecast.ask_before_comparing(runner, groups)
    records = await add_forced_rounds(runner, planned, await compare(runner, *planned))
    forecast.say_cost_to_finish(runner, records)
    return runner.results.finish(records, passed_over)


async def _questions(
    runner: Runner, selections: Sequence[Selection]
) -> tuple[list[_Question], list[Notice]]:
    """Makes one for each suite and candidate. Also says where `--changed` chose no case."""
    options, questions, unchanged = runner.options, [], list[Notice]()
    untouched: defaultdict[str, list[str]] = defaultdict(list)
    finder = ChangeFinder(runner, len(selections))
    for selection in selections:
        question = _Question(selection, options.against)
        if options.changed:
            changes = await finder.changes(selection.suite)
            if not changes.cases:
                untouched[changes.why].append(selection.suite.name)
                continue
            cases = tuple(case for case in selection.cases if case.id in changes.cases)
            why = (Notice("changed", f"In {selection.suite.name}, --changed chose {changes.why}."),)
            question = _Question(
                selection._replace(cases=cases), options.against, why, changes.for_own_sake
            )
        if question.selection.cases:
            questions += [question._replace(candidate=name) for name in options.candidate or [None]]
        else:
            unchanged += question.notices
    unchanged += (
        Notice("changed", f"Nothing was run for {names(suites)}: {why}.")
        for why, suites in untouched.items()
    )
    return questions, unchanged


async def _to_prove(runner: Runner, selection: Selection, finder: ChangeFinder) -> Sequence[Case]:
    if not runner.options.changed:
        return selection.cases
    edited = (await finder.changes(selection.suite)).edited
    return [case for case in selection.cases if case.role == "fix" and case.id in edited]


async def _plan(
    runner: Runner, questions: Sequence[_Question], sampling: Sampling
) -> tuple[list[PlannedComparison], list[Notice]]:
    """Plans one comparison for each question and agent, and says which suites were passed over."""
    if not questions:
        return [], []
    agents = [new_agent(runner, spec) for spec in registry.agent_specs(runner.options)]
    cases = [case for question in questions for case in question.selection.cases]
    roles = roles_for(runner, agents[0], cases)
    planned: list[PlannedComparison] = []
    refusals: list[arms.NothingToCompareError] = []
    reasons = []
    for question in questions:
        # An edit to a script is none to an agent that gets only text, but is one to the others.
        refused = []
        for agent in agents:
            own_roles = roles._replace(agent=agent)
            try:
                planned.append(await _plan_one(runner, question, own_roles, sampling))
            except arms.NothingToCompareError as refusal:
                refusals.append(refusal)
                refused.append(agent.identity.name)
        if refused:
            where = f" on {names(refused)}" if len(refused) < len(agents) else ""
            reasons.append(f"Not run{where}: {refusals[-1].message}.")
    # Passing over a proof would let the build pass without it.
    if refusals and (sampling.prove or not (planned or runner.options.changed)):
        raise refusals[0]
    if any(comparison.spec.plan.cases for comparison in planned) and not sampling.prove:
        # A trigger set beside other suites does not fail a run whose agent cannot report skills.
        empty = [comparison.spec for comparison in planned if _has_no_trials(comparison.spec)]
        reasons += [f"{spec.suite}: {spec.notices[0].message}" for spec in empty]
        planned = [comparison for comparison in planned if not _has_no_trials(comparison.spec)]
    if runner.options.agent[1:] and planned and not runner.options.dry_run:
        # One that cannot start must not end the run when the others have been paid for.
        for agent in agents:
            await agent.start()
    return share_risk(planned), [Notice("passed-over", reason) for reason in reasons]


def _has_no_trials(spec: ComparisonSpec) -> bool:
    return not (spec.plan.cases or spec.candidate_only or spec.left_to_people)


async def _plan_one(
    runner: Runner, question: _Question, roles: Roles, sampling: Sampling
) -> PlannedComparison:
    selection, against, notices, for_own_sake, named = question
    suite, cases = selection.suite, selection.cases
    assert roles.agent
    if runner.options.baseline:
        candidate = await arms.candidate_of(runner, suite, named)
        pairing = arms.with_mocks_checked(
            suite, baselines.pair(runner, selection, candidate, roles)
        )
    else:
        try:
            pairing = await arms.pair(runner, suite, cases, against, roles.agent.abilities, named)
        except arms.NothingToCompareError as refusal:
            if not (cases := [case for case in cases if case.id in for_own_sake]):
                raise
            pairing = await arms.pair(runner, suite, cases, "none", roles.agent.abilities)
            ids = names([case.id for case in cases])
            alone = f"There is no baseline, since {refusal.message}. These cases run alone: {ids}."
            notices = (*notices, Notice("one-arm", alone))
    pairing = pairing._replace(notices=(*notices, *pairing.notices))
    planned = plan_comparison(runner, selection._replace(cases=cases), pairing, roles, sampling)
    compared = set(planned.spec.plan.cases if pairing.baseline else ())
    if sampling.prove and (unprovable := [case.id for case in cases if case.id not in compared]):
        raise UsageError(
            f'case "{unprovable[0]}" cannot be proved: it cannot be scored on the old text',
            "it needs a check that this agent can report on, and an old version of the subject",
        )
    return planned.with_spec(proposed=named is not None)


def _with_commands(
    runner: Runner,
    planned: Sequence[PlannedComparison],
    suites: Sequence[Suite],
    path: str,
    overrides: Mapping[str, Any],
    *,
    one_by_one: bool,
) -> list[PlannedComparison]:
    """Gives each the command that repeats it: for one of several suites, by that suite's path."""
    # Only the settings can name an editor here, and the next command may need it.
    editor = {"editor": runner.options.editor, "editor_cmd": runner.options.editor_cmd}
    flags = list(command_line.to_words(command_line.to_repeat({**overrides, **editor})))
    by_path = {runner.project.relative(suite.path): suite for suite in suites}
    here = Path.cwd()
    folder = here.relative_to(subjects.repository_top(here) or here).as_posix()

    def with_command(comparison: PlannedComparison) -> PlannedComparison:
        suite = by_path[comparison.spec.suite_path]
        own = shown(suite.path) if one_by_one or len(by_path) > 1 else path
        subject = suite.subject
        # `init` writes beside the subject, which is not where every suite lies.
        is_beside = subject and suite.root == (subject if subject.is_dir() else subject.parent)
        for_init = shown(subject) if subject and is_beside else None
        typed = Typed(folder, own if one_by_one else path, for_init)
        return comparison.with_spec(command=((own,), *flags), typed=typed)

    return list(map(with_command, planned))
