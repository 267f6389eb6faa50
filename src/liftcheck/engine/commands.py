"""`run` and `prove`: the commands that call an agent."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from liftcheck import registry, subjects
from liftcheck.diagnostics import UsageError, shown
from liftcheck.engine import arms, baselines
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.candidates import run_candidates
from liftcheck.engine.comparison import PlannedComparison
from liftcheck.engine.forecast import dry_run
from liftcheck.engine.plan import plan_comparison, share_risk
from liftcheck.engine.runner import Runner
from liftcheck.engine.scheduler import Progress
from liftcheck.model.record import ComparisonSpec, Run
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling
from liftcheck.model.suite import Case, Suite
from liftcheck.options import DECLARED, AnyPath, flag
from liftcheck.project import DEMO

_NOT_TO_REPEAT = ("out", "fresh", "dry_run", "shard")


class _Selection(NamedTuple):
    suite: Suite
    cases: Sequence[Case]
    against: str | None
    # What to say of how the cases were chosen.
    notices: tuple[Notice, ...] = ()
    # Those that `--changed` chose for their own sake, whatever became of the subject.
    edited: tuple[str, ...] = ()
    # What `--candidate` named. None is the working tree.
    candidate: str | None = None


async def run(
    path: AnyPath,
    overrides: Mapping[str, Any],
    progress: Progress | None = None,
    suites: Sequence[Path] = (),
) -> Run:
    """With `suites`, it runs only those, each known by its own path."""
    async with Runner(path, overrides, progress) as runner:
        options = runner.options
        selections = []
        for suite, cases in runner.select(suites):
            if suites and suite.path not in suites:
                continue
            said: tuple[Notice, ...] = ()
            edited: tuple[str, ...] = ()
            if options.changed:
                changes = await _changes(runner, suite)
                cases = tuple(case for case in cases if case.id in changes.cases)
                edited = changes.edited
                said = (Notice("changed", f"In {suite.name}, --changed chose {changes.why}"),)
            if cases:
                selections += [
                    _Selection(suite, cases, options.against, said, edited, candidate)
                    for candidate in options.candidate or [None]
                ]
            else:
                runner.passed_over += said
        planned = await _plan(runner, selections, options.sampling)
        if options.candidate[1:]:
            return await run_candidates(runner, planned)
        # With several suites, the next command is about one of them.
        paths = {runner.project.relative(s.suite.path): shown(s.suite.path) for s in selections}
        is_typed = not any(map(callable, overrides.values()))
        if runner.project.path != DEMO and is_typed and not options.candidate:
            # Only the settings can name an editor here, and the next command may need it.
            editor = {"editor": options.editor, "editor_cmd": options.editor_cmd}
            flags = list(as_flags({**overrides, **editor}))
            for at, each in enumerate(planned):
                typed = paths[each.spec.suite_path] if suites or len(paths) > 1 else str(path)
                spec = structs.replace(each.spec, command=((typed,), *flags))
                planned[at] = each._replace(spec=spec)
        return await run_or_forecast(runner, planned)


async def prove(
    path: AnyPath, overrides: Mapping[str, Any], progress: Progress | None = None
) -> Run:
    async with Runner(path, overrides, progress) as runner:
        options = runner.options
        if not (options.case or options.tag or options.changed):
            raise UsageError("which case is to be proved?", "add --case ID, or --changed")
        if overrides.get("against") in ("none", "self") or overrides.get("baseline"):
            raise UsageError("a proof needs the old text", "give --against a git ref or a folder")
        # The settings' baseline is for `run`, and must not override a case's `fails_on`.
        against = options.against if overrides.get("against") else None
        runner.options = replace(options, against=against, baseline=None, shard=None)
        selections = []
        for suite, cases in runner.select():
            by_commit = defaultdict(list)
            for case in await _to_prove(runner, suite, cases):
                by_commit[against or case.fails_on or options.changed or "HEAD"].append(case)
            selections += [_Selection(suite, group, commit) for commit, group in by_commit.items()]
        sampling = Sampling(prove=True, seed=options.seed)
        return await run_or_forecast(runner, await _plan(runner, selections, sampling))


async def run_or_forecast(runner: Runner, planned: Sequence[PlannedComparison]) -> Run:
    if runner.options.dry_run:
        return await dry_run(runner, ([each] for each in planned))
    return runner.finish(await runner.compare(*planned))


async def _to_prove(runner: Runner, suite: Suite, cases: Sequence[Case]) -> Sequence[Case]:
    if since := runner.options.changed:
        edited = (await _changes(runner, suite)).edited
        cases = [case for case in cases if case.role == "fix" and case.id in edited]
        if not cases:
            said = f"{suite.name}: no fix case was added or edited since {since}."
            runner.passed_over.append(Notice("changed", said))
    return cases


async def _changes(runner: Runner, suite: Suite) -> subjects.Changes:
    def old_suite(path: Path) -> Suite | None:
        found = runner.project.load([path]).suites
        return next((each for each in found if each.format == suite.format), None)

    return await subjects.changes(suite, str(runner.options.changed), old_suite, runner.versions)


async def _plan(
    runner: Runner, selections: Sequence[_Selection], sampling: Sampling
) -> list[PlannedComparison]:
    """One comparison for each suite and model. All that can be refused is refused here."""
    if not selections:
        return []
    specs = registry.agent_specs(runner.options)
    agents = [runner.agent(spec) for spec in specs]
    runner.appoint_judge([case for each in selections for case in each.cases], specs[0])
    planned: list[PlannedComparison] = []
    refusals: list[arms.NothingToCompareError] = []
    for each in selections:
        try:
            planned += [await _plan_one(runner, each, agent, sampling) for agent in agents]
        except arms.NothingToCompareError as refusal:
            refusals.append(refusal)
    # Passing over a proof would let the build pass without it.
    if refusals and (sampling.prove or not (planned or runner.options.changed)):
        raise refusals[0]
    runner.passed_over += [Notice("passed-over", f"Not run: {r.message}.") for r in refusals]
    if any(each.spec.plan.cases for each in planned) and not sampling.prove:
        planned = [each for each in planned if not _passed_over(runner, each.spec)]
    return share_risk(planned)


def _passed_over(runner: Runner, spec: ComparisonSpec) -> bool:
    """A trigger set beside other suites does not fail a run whose agent cannot report skills."""
    if spec.plan.cases or spec.candidate_only or spec.left_to_people:
        return False
    runner.passed_over.append(Notice("passed-over", f"{spec.suite}: {spec.notices[0].message}"))
    return True


async def _plan_one(
    runner: Runner, selection: _Selection, agent: RetryingAgent, sampling: Sampling
) -> PlannedComparison:
    suite, cases, against, said, edited, named = selection
    if runner.options.baseline:
        candidate = await arms.candidate_of(runner, suite, named)
        pairing = baselines.pair(runner, suite, cases, candidate, agent.identity)
        pairing = arms.with_mocks_checked(suite, pairing)
    else:
        try:
            pairing = await arms.pair(runner, suite, cases, against, agent.abilities, named)
        except arms.NothingToCompareError as refusal:
            if not (cases := [case for case in cases if case.id in edited]):
                raise
            pairing = await arms.pair(runner, suite, cases, "none", agent.abilities)
            alone = f"Only the added or edited cases are run, on one arm, as {refusal.message}."
            said = (*said, Notice("one-arm", alone))
    pairing = pairing._replace(notices=(*said, *pairing.notices))
    planned = plan_comparison(runner, suite, cases, pairing, agent, sampling)
    compared = set(planned.spec.plan.cases if pairing.baseline else ())
    if sampling.prove and (unprovable := [case.id for case in cases if case.id not in compared]):
        raise UsageError(
            f'case "{unprovable[0]}" cannot be proved: it cannot be scored on the old text',
            "it needs a check that this agent can report on, and an old version of the subject",
        )
    return planned._replace(spec=structs.replace(planned.spec, proposed=named is not None))


def as_flags(overrides: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """Flags or keyword arguments as they would be typed: each flag with its value, if any."""
    for name in (name for name in DECLARED if name not in _NOT_TO_REPEAT):
        value = overrides.get(name)
        if isinstance(value, list | tuple) and not DECLARED[name].repeats:
            value = shlex.join(map(str, value)) or None
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                yield (flag(name),) if each is True or each == "" else (flag(name), str(each))
