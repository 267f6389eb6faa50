"""From a suite, its arms and an agent to one comparison that is ready to run."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from liftcheck import lint
from liftcheck.checks import Grading, Script, Triggers
from liftcheck.diagnostics import SuiteError, UsageError
from liftcheck.display.wording import count, names
from liftcheck.engine import keys
from liftcheck.engine.compare import PlannedComparison
from liftcheck.engine.plan.arms import Pairing, needs_subject
from liftcheck.engine.plan.grading import grading_of, siblings_of
from liftcheck.engine.plan.selection import Selection
from liftcheck.engine.roles import Roles
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Side, Sides, live_side
from liftcheck.formats import locate
from liftcheck.lint import secrets, skills
from liftcheck.model import gates
from liftcheck.model.agent import Abilities, AgentIdentity
from liftcheck.model.checks import Rule
from liftcheck.model.content import digest
from liftcheck.model.record import CaseInfo, ComparisonSpec, FixtureInfo
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling, SamplingPlan
from liftcheck.model.subject import Arm, ArmName, OldCode
from liftcheck.model.suite import Case, CaseInput, Suite
from liftcheck.subjects import Siblings
from liftcheck.verdict.diagnostics import LeakDetector
from liftcheck.verdict.warnings import idle_gates

GIVEN_OUTPUTS = AgentIdentity("outputs", None, None)
_SUITE_WARNINGS_SHOWN = 5
_FIXTURE_BYTES_SHOWN = 16_000
# A shard cannot see the verdict, so it cannot stop by it.
_SAMPLES_IN_A_SHARD = 3


def plan_comparison(
    runner: Runner, selection: Selection, pairing: Pairing, roles: Roles, sampling: Sampling
) -> PlannedComparison:
    """Plans one comparison. With no agent, every trial is one that `pairing` has recorded."""
    spec = _spec(runner, selection, pairing, roles, sampling)
    suite, cases, subject = selection.suite, selection.cases, pairing.candidate.subject
    siblings = Siblings()
    if agent := roles.agent:
        if garbled := lint.garbled_files(suite, cases, subject, agent.abilities):
            raise SuiteError(map(runner.masker.mask, garbled))
        old = pairing.baseline.subject if pairing.baseline else None
        siblings = siblings_of(runner, suite, subject, old)
        spec = _with_siblings(
            spec, suite, cases, siblings, agent.abilities, runner.options.siblings
        )
    grading = grading_of(
        runner, suite, subject, spec.agent.model, siblings, against_without=pairing.against_without
    )
    recorded = Side(runner, roles, {c.id: c for c in cases}, grading, recorded=pairing.recorded)
    if agent is None:
        return PlannedComparison(spec, {"baseline": recorded, "candidate": recorded})
    sides: Sides = {"baseline": recorded, **_live_sides(runner, roles, suite, pairing, grading)}
    # An earlier run's trials have other keys if its agent, or what surrounded it, was another.
    series = sides["baseline"].series
    is_same_agent = agent.abilities.identity_known and all(
        series and keys.series_of(trial.key) == series[slot.case].name
        for slot, trial in pairing.recorded.items()
    )
    return PlannedComparison(spec, sides, is_same_agent)


def share_risk(planned: Sequence[PlannedComparison]) -> list[PlannedComparison]:
    """Has all the comparisons of one command risk one false alarm together."""
    plans = [comparison.spec.plan for comparison in planned]
    sharers = max(1, sum(bool(plan.two_arms and plan.cases) for plan in plans))
    return [comparison.with_sampling(comparisons=sharers) for comparison in planned]


def _live_sides(
    runner: Runner, roles: Roles, suite: Suite, pairing: Pairing, grading: Grading
) -> Sides:
    """Makes the sides that can be run."""
    # The candidate chooses first, so that it keeps the trials it has from other kinds of run.
    taken = {keys.series_of(trial.key) for trial in pairing.recorded.values()}.union(pairing.avoid)
    candidate = live_side(runner, roles, suite, pairing.candidate, grading, taken)
    if not (pairing.baseline and pairing.baseline_runnable):
        return {"candidate": candidate}
    taken = {*candidate.series_names, *pairing.avoid}
    baseline = live_side(runner, roles, suite, pairing.baseline, grading, taken)
    lacking = None if pairing.baseline.subject else pairing.candidate.subject
    leaks = LeakDetector(lacking, grading.siblings) if lacking else None
    baseline = dataclasses.replace(baseline, recorded=pairing.recorded, leaks=leaks)
    return {
        "baseline": baseline.paired_with(candidate),
        "candidate": candidate.paired_with(baseline),
    }


def _spec(
    runner: Runner, selection: Selection, pairing: Pairing, roles: Roles, sampling: Sampling
) -> ComparisonSpec:
    suite, cases, agent = selection.suite, selection.cases, roles.agent
    options, subject = runner.options, pairing.candidate.subject
    notices = [*pairing.notices, *_suite_warnings(selection)]
    settings = runner.project.settings
    notices += lint.notices(suite, subject, settings, against_without=pairing.against_without)
    if options.shard and sampling.runs == "auto":
        sampling = replace(sampling, runs=_SAMPLES_IN_A_SHARD)
    abilities = agent.abilities if agent else Abilities()
    if blind := [case for case in cases if _is_unobservable(case, abilities)]:
        notices.insert(0, _unobservable(blind))
    if blank := [case for case in cases if case.unfilled]:
        notices.insert(0, lint.unfilled_notice(blank))
    recorded: dict[ArmName, dict[str, int]] = {"baseline": {}, "candidate": {}}
    for case_id, arm, sample in pairing.recorded:
        recorded[arm][case_id] = max(sample, recorded[arm].get(case_id, 0))

    def stands_alone(case: Case) -> bool:
        if agent and not pairing.baseline_runnable:
            return case.id not in recorded["baseline"]
        return pairing.against_without and needs_subject(case)

    graded = [case for case in cases if case.checks and not _is_unobservable(case, abilities)]
    graded = [case for case in graded if not case.unfilled]
    paired = [case for case in graded if not stands_alone(case)]
    two_arms = pairing.baseline is not None
    fail_on = gates.resolve(
        options.fail_on, two_arms=two_arms, old_against_new=not pairing.against_without
    )
    plan = SamplingPlan(
        tuple(case.id for case in paired),
        replace(sampling, dearer_gate="dearer" in fail_on),
        two_arms=two_arms,
        judged=frozenset(case.id for case in graded if case.judged),
        recorded=recorded["baseline"],
        baseline_runnable=pairing.baseline_runnable,
        given=None if agent else {c.id: recorded["candidate"].get(c.id, 1) for c in cases},
        partial_credit=suite.scoring == "share" and any(len(case.checks) > 1 for case in paired),
        sharded_cases=len(paired) if options.shard else None,
    )
    judges = {j.name: j.model.agent.identity for j in roles.jury.judges} if plan.judged else {}
    worked = lint.worked_examples(suite, subject)
    if options.fail_on and not sampling.prove:
        notices += idle_gates(options.fail_on, plan)
    return ComparisonSpec(
        suite=suite.name,
        suite_path=runner.project.relative(suite.path),
        cases_hash=digest([case.agent_input for case in suite.cases]),
        cases=tuple(_describe(case, case.id in worked) for case in cases),
        baseline=pairing.baseline and _storable(pairing.baseline),
        candidate=_storable(pairing.candidate),
        agent=agent.identity if agent else GIVEN_OUTPUTS,
        judge=next(iter(judges.values()), None),
        judges=judges if len(judges) > 1 else {},
        user=roles.user.agent.identity
        if roles.user and any(case.agent_input.user for case in cases)
        else None,
        plan=plan,
        candidate_only=tuple(case.id for case in graded if stands_alone(case)),
        left_to_people=tuple(case.id for case in cases if not (case.checks or case.unfilled)),
        positive_label=suite.positive_label,
        review_questions=suite.review_questions,
        notices=tuple(notices),
        fail_on=("not-proved",) if sampling.prove else fail_on,
        shard=options.shard,
        checks_hash=checks_hash(suite, cases) if options.shard else "",
        commit=_commit(runner, pairing.candidate),
    )


def _commit(runner: Runner, candidate: Arm) -> str | None:
    ref = "HEAD" if candidate.label == "working tree" else candidate.label
    return runner.versions.git(runner.project.top).lookup(ref)


def _storable(arm: Arm) -> Arm:
    """Drops how the server was reached, which holds temporary paths, and perhaps a secret."""
    toolset = arm.toolset and replace(arm.toolset, server=None)
    return replace(arm, toolset=toolset, code=arm.code and OldCode(arm.code.version))


def _unobservable(cases: Sequence[Case]) -> Notice:
    needs = sorted({str(check.rule.needs) for case in cases for check in case.checks})
    return Notice(
        "unscored-checks",
        f"Left out {count(len(cases), 'case')}, as this agent cannot report "
        f"{' or '.join(need.replace('_', ' ') for need in needs)}: "
        f"{names([case.id for case in cases])}.",
    )


def _suite_warnings(selection: Selection) -> list[Notice]:
    suite = selection.suite
    folder = suite.path if suite.path.is_dir() else suite.path.parent
    ours = [p for p in selection.warnings if Path(p.file).resolve().is_relative_to(folder)]
    messages = [str(problem) for problem in ours[:_SUITE_WARNINGS_SHOWN]]
    if rest := ours[_SUITE_WARNINGS_SHOWN:]:
        messages.append(f"`liftcheck check` lists {count(len(rest), 'more warning')}.")
    return [Notice("suite-warning", message) for message in messages]


def _is_unobservable(case: Case, abilities: Abilities) -> bool:
    """Whether every check needs what this agent cannot report, so that a trial is wasted."""
    needs = {check.rule.needs for check in case.checks}
    return bool(needs) and None not in needs and not needs & abilities.reports


def _describe(case: Case, worked_example: bool) -> CaseInfo:
    return CaseInfo(
        id=case.id,
        file=case.place.file,
        line=case.place.line,
        prompt=case.agent_input.prompt,
        input_hash=digest(case.agent_input),
        history=case.agent_input.history,
        follow_ups=case.agent_input.follow_ups,
        input=case.input,
        reference=case.reference,
        context=case.context,
        kind=case.kind,
        role=case.role,
        source=case.source,
        tags=case.tags,
        worked_example=worked_example,
        review=case.review,
        name=case.name,
        user=case.agent_input.user,
        system=case.agent_input.system_suffix,
        fixtures=tuple(_fixtures(case.agent_input)),
    )


def _fixtures(given: CaseInput) -> Iterator[FixtureInfo]:
    """Lists a case's files, with the text of as many as fit."""
    room = _FIXTURE_BYTES_SHOWN
    for file in (*given.fixtures, *given.added_files, *given.shell_files):
        size = len(file.content)
        is_shown = size <= room and not file.is_binary
        room -= size * is_shown
        yield FixtureInfo(file.path, size, secrets.removed(file.text, None) if is_shown else "")


def checks_hash(suite: Suite, cases: Sequence[Case]) -> str:
    """Hashes how the cases are graded, alike in any checkout of one commit."""
    graded = [
        (
            (case.input, case.reference, case.context, case.timeout),
            [(c.name, c.weight, c.needs_subject, _settings(c.rule)) for c in case.checks],
        )
        for case in cases
    ]
    return digest(suite.scoring, graded)


def _settings(rule: Rule) -> object:
    if not isinstance(rule, Script):
        return type(rule).__name__, asdict(rule)
    words = re.split(r"[\s:'\"]+", rule.target)
    named = [name for word in words for name in (word, f"{word.replace('.', '/')}.py")]
    files = [Path(rule.root, folder, name) for name in named for folder in (".", "evals")]
    own = [file for file in files if file.is_relative_to(rule.root) and os.path.isfile(file)]  # noqa: PTH113
    return rule.target, [file.read_bytes() for file in own]


def _with_siblings(
    spec: ComparisonSpec,
    suite: Suite,
    cases: Sequence[Case],
    siblings: Siblings,
    abilities: Abilities,
    asked_for: object,
) -> ComparisonSpec:
    subject = spec.candidate.subject
    notices = list(_sibling_notices(siblings, abilities)) if asked_for else []
    if "skills" in abilities.reports:
        loaded = [*(subject.skills if subject else ()), *siblings.names]
        notices += _absent_skills(suite, cases, loaded)
        notices += _overflow(suite, siblings, spec) if len(loaded) > 1 else ()
    shared: list[str] = []
    if subject and siblings.skills:
        own = LeakDetector(subject, siblings.skills).lines
        shared = [line for line in LeakDetector(subject).lines if line not in own]
    return replace(
        spec,
        siblings=siblings.hashes(),
        siblings_say=tuple(shared),
        notices=(*notices, *spec.notices),
    )


def _sibling_notices(siblings: Siblings, abilities: Abilities) -> Iterator[Notice]:
    if loaded := siblings.names:
        message = f"Every trial also had {count(len(loaded), 'other skill')}: {names(loaded, 5)}."
        if not abilities.sees_subject_files:
            size = sum(len(skill.text) for skill in siblings.skills)
            message += (
                f" This agent cannot load skills by itself, so it got every SKILL.md: {size:,} "
                "characters."
            )
        yield Notice("siblings", message)
    else:
        message = "--siblings found no other skill to load. Name their folder: --siblings DIR."
        yield Notice("sibling-not-loaded", message)
    if left_out := siblings.left_out:
        more = f"; and {len(left_out) - 10:,} more" if len(left_out) > 10 else ""
        yield Notice("sibling-not-loaded", f"--siblings left out {'; '.join(left_out[:10])}{more}.")


def _overflow(suite: Suite, siblings: Siblings, spec: ComparisonSpec) -> Iterator[Notice]:
    subject = spec.candidate.subject
    own = locate.skills_of(suite.subject) if suite.subject and subject and subject.skills else []
    if message := skills.list_overflow(skills.read_skills([*own, *siblings.folders]), spec.agent):
        yield Notice(
            "description-cut", f"The model may not have seen every description: {message}."
        )


def _absent_skills(suite: Suite, cases: Sequence[Case], loaded: Sequence[str]) -> list[Notice]:
    """Refuses a winner that is not loaded. Any other name may be one of the agent's own skills."""
    absent: dict[str, None] = {}
    for case in cases:
        for rule in (check.rule for check in case.checks if not case.unfilled):
            if not (isinstance(rule, Triggers) and rule.expected and rule.skill):
                continue
            if rule.skill.rpartition(":")[2] in loaded or rule.winner_among(loaded):
                continue
            if rule.winner:
                raise UsageError(
                    f'case "{case.id}" wants the skill "{rule.skill}" to win, which is not loaded',
                    f"add --siblings [DIR], or name a loaded one: {names(loaded) or 'none is'}",
                )
            absent[rule.skill] = None
    beside = locate.neighbours(suite.subject, suite.root) if absent else []
    near = [name for name in absent if any(locate.is_called(skill, name) for skill in beside)]
    message = (
        f"Some cases expect the agent to use {names(near)}, which it was not given. Add --siblings."
    )
    return [Notice("sibling-not-loaded", message)] if near else []
