"""From a suite, its arms and an agent to one comparison that is ready to run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from liftcheck import lint
from liftcheck.checks import Script, Triggers
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import count, names
from liftcheck.engine.arms import Pairing, needs_subject
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.comparison import PlannedComparison
from liftcheck.engine.runner import Runner
from liftcheck.engine.sources import LiveTrials, RecordedTrials, TrialSource
from liftcheck.formats import locate
from liftcheck.lint import skills
from liftcheck.model import gates
from liftcheck.model.agent import Abilities, AgentIdentity
from liftcheck.model.checks import Rule
from liftcheck.model.content import digest
from liftcheck.model.record import CaseInfo, ComparisonSpec
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling, SamplingPlan
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects import Siblings
from liftcheck.verdict.diagnostics import LeakDetector
from liftcheck.verdict.warnings import idle_gates

GIVEN_OUTPUTS = AgentIdentity("outputs", None, None)
_SUITE_WARNINGS_SHOWN = 5
# A shard cannot see the verdict, so it cannot stop by it.
_SAMPLES_IN_A_SHARD = 3


def plan_comparison(
    runner: Runner,
    suite: Suite,
    cases: Sequence[Case],
    pairing: Pairing,
    agent: RetryingAgent | None,
    sampling: Sampling,
) -> PlannedComparison:
    """With no agent, every trial is one that `pairing` has recorded."""
    spec = _spec(runner, suite, cases, pairing, agent, sampling)
    subject, recorded = pairing.candidate.subject, pairing.recorded
    siblings = Siblings()
    if agent:
        old = pairing.baseline.subject if pairing.baseline else None
        siblings = runner.siblings(suite, subject, old)
        spec = _with_siblings(
            spec, suite, cases, siblings, agent.abilities, runner.options.siblings
        )
    grading = runner.grading(
        suite, subject, spec.agent.model, against_without=pairing.against_without, siblings=siblings
    )
    by_id = {case.id: case for case in cases}
    if agent is None:
        given = RecordedTrials(recorded, by_id, grading, runner.answers)
        return PlannedComparison(spec, {"baseline": given, "candidate": given})
    # The candidate chooses first, so that it keeps the trials it has from other kinds of run.
    taken = {trial.key.partition(":")[0] for trial in recorded.values()}.union(pairing.avoid)
    candidate = runner.live(suite, pairing.candidate, agent, grading, avoid=lambda: taken)
    sources: dict[ArmName, TrialSource] = {"candidate": candidate}
    baseline: LiveTrials | None = None
    if pairing.baseline and pairing.baseline_runnable:
        baseline = runner.live(
            suite,
            pairing.baseline,
            agent,
            grading,
            lambda: [*candidate.series_names(), *pairing.avoid],
        )
        baseline.partner, candidate.partner = candidate, baseline
        if subject and not pairing.baseline.subject:
            baseline.leaks = LeakDetector(subject, siblings.skills)
    if pairing.baseline:
        sources["baseline"] = RecordedTrials(recorded, by_id, grading, runner.answers, baseline)
    # An earlier run's trials have other keys if its agent, or what surrounded it, was another.
    known = agent.abilities.identity_known and all(
        baseline and trial.key.startswith(baseline.series[slot.case].name)
        for slot, trial in recorded.items()
    )
    return PlannedComparison(spec, sources, known)


def share_risk(planned: Sequence[PlannedComparison]) -> list[PlannedComparison]:
    """However many comparisons one command makes, together they risk one false alarm."""
    sharers = max(
        1, sum(bool(each.spec.plan.two_arms and each.spec.plan.cases) for each in planned)
    )

    def sharing(spec: ComparisonSpec) -> ComparisonSpec:
        sampling = replace(spec.plan.sampling, comparisons=sharers)
        return replace(spec, plan=replace(spec.plan, sampling=sampling))

    return [each._replace(spec=sharing(each.spec)) for each in planned]


def _spec(
    runner: Runner,
    suite: Suite,
    cases: Sequence[Case],
    pairing: Pairing,
    agent: RetryingAgent | None,
    sampling: Sampling,
) -> ComparisonSpec:
    options, subject = runner.options, pairing.candidate.subject
    notices = [*pairing.notices, *_suite_warnings(runner, suite), *lint.notices(suite, subject)]
    if pairing.against_without and subject:
        notices += (Notice("suite-warning", str(p)) for p in lint.free_lifts(suite, subject))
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
    plan = SamplingPlan(
        tuple(case.id for case in paired),
        sampling,
        two_arms=pairing.baseline is not None,
        judged=frozenset(case.id for case in graded if case.judged),
        recorded=recorded["baseline"],
        baseline_runnable=pairing.baseline_runnable,
        given=None if agent else {c.id: recorded["candidate"].get(c.id, 1) for c in cases},
        partial_credit=suite.scoring == "share" and any(len(case.checks) > 1 for case in paired),
    )
    judges = runner.judges if plan.judged else {}
    worked = lint.worked_examples(suite, subject)
    fail_on = gates.resolve(options.fail_on, two_arms=plan.two_arms)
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
        user=runner.user.identity
        if runner.user and any(case.agent_input.user for case in cases)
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
    )


def _storable(arm: Arm) -> Arm:
    """How the server was reached holds temporary paths, and perhaps a secret header."""
    return replace(arm, toolset=arm.toolset and replace(arm.toolset, server=None))


def _unobservable(cases: Sequence[Case]) -> Notice:
    needs = sorted({str(check.rule.needs) for case in cases for check in case.checks})
    return Notice(
        "unscored-checks",
        f"{count(len(cases), 'case')} unscored and not run, as this agent cannot report "
        f"{' or '.join(need.replace('_', ' ') for need in needs)}: "
        f"{names([case.id for case in cases])}.",
    )


def _suite_warnings(runner: Runner, suite: Suite) -> list[Notice]:
    folder = suite.path if suite.path.is_dir() else suite.path.parent
    ours = [p for p in runner.suite_warnings if Path(p.file).resolve().is_relative_to(folder)]
    said = [str(problem) for problem in ours[:_SUITE_WARNINGS_SHOWN]]
    if rest := ours[_SUITE_WARNINGS_SHOWN:]:
        said.append(f"`liftcheck check` lists {count(len(rest), 'more warning')}.")
    return [Notice("suite-warning", message) for message in said]


def _is_unobservable(case: Case, abilities: Abilities) -> bool:
    """Every check needs what this agent cannot report, so that a trial would be wasted."""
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
    )


def checks_hash(suite: Suite, cases: Sequence[Case]) -> str:
    """The same in any checkout of one commit."""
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
        said = f"Every trial also had {count(len(loaded), 'other skill')}: {names(loaded, 5)}."
        if not abilities.sees_subject_files:
            size = sum(len(skill.text) for skill in siblings.skills)
            said += f" This agent cannot choose, so it got each SKILL.md: {size:,} characters."
        yield Notice("siblings", said)
    else:
        said = "--siblings found no other skill to load. Name their folder: --siblings DIR."
        yield Notice("no-siblings", said)
    if left_out := siblings.left_out:
        more = f"; and {len(left_out) - 10:,} more" if len(left_out) > 10 else ""
        yield Notice("sibling-left-out", f"Not loaded: {'; '.join(left_out[:10])}{more}.")


def _overflow(suite: Suite, siblings: Siblings, spec: ComparisonSpec) -> Iterator[Notice]:
    subject = spec.candidate.subject
    own = locate.skills_of(suite.subject) if suite.subject and subject and subject.skills else []
    if said := skills.list_overflow(skills.read_skills([*own, *siblings.folders]), spec.agent):
        yield Notice(
            "skill-list-overflow", f"The model may not have seen every description: {said}."
        )


def _absent_skills(suite: Suite, cases: Sequence[Case], loaded: Sequence[str]) -> list[Notice]:
    """A winner has to be loaded. Any other name may be that of one of the agent's own skills."""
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
    said = f"Cases want {names(near)} to fire, which is not loaded; --siblings loads neighbours."
    return [Notice("sibling-not-loaded", said)] if near else []
