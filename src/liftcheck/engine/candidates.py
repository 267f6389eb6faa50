"""`run --candidate`, repeated: a race, and then one comparison each over the race's trials."""

import time
from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from liftcheck.display.wording import count
from liftcheck.engine.budget import ARMS, Cost
from liftcheck.engine.comparison import PlannedComparison
from liftcheck.engine.forecast import dry_run
from liftcheck.engine.runner import Runner
from liftcheck.engine.sources import TrialSource
from liftcheck.model.record import ComparisonRecord, Run
from liftcheck.model.result import Notice
from liftcheck.model.sampling import SamplingPlan, Slot
from liftcheck.verdict.ranking import ArmScores, Race, ranks

# The candidates of one suite on one model.
Group = list[PlannedComparison]


async def run_candidates(runner: Runner, planned: Sequence[PlannedComparison]) -> Run:
    groups = _sharing_risk(planned)
    if runner.options.dry_run:
        return await dry_run(runner, groups)
    began = time.monotonic()
    raced = await runner.together(_race(runner, group) for group in groups)
    racing = time.monotonic() - began
    finished = iter(await runner.compare(*(each for group, _ in raced for each in group)))
    records: list[ComparisonRecord] = []
    for group, dropped in raced:
        theirs = [next(finished) for _ in group]
        for record, rank in zip(theirs, ranks(theirs, dropped), strict=True):
            result = replace(
                record.result, rank=rank, seconds=round(record.result.seconds + racing, 3)
            )
            records.append(replace(record, result=result))
            runner.store.runs.update(result)
    return runner.finish(records)


def _sharing_risk(planned: Sequence[PlannedComparison]) -> list[Group]:
    """Each verdict gets one share of the command's risk, and so does each group's order."""
    groups: dict[object, Group] = {}
    for each in planned:
        groups.setdefault((each.spec.suite_path, each.spec.agent), []).append(each)

    def sharing(each: PlannedComparison) -> PlannedComparison:
        plan = each.spec.plan
        risk = plan.sampling.risk / (len(planned) + len(groups))
        sampling = replace(plan.sampling, risk=risk, comparisons=1, quick=False)
        return _with_design(each, replace(plan, sampling=sampling))

    return [list(map(sharing, group)) for group in groups.values()]


async def _race(runner: Runner, group: Group) -> tuple[Group, set[int]]:
    """Gives each comparison the rounds that it has had, and says which were dropped early."""
    spec = group[0].spec
    if not spec.plan.cases:
        return group, set()
    runner.progress.say(f"{spec.suite}: {count(len(group), 'candidate')}, round by round")
    race, cost = Race(spec.plan, len(group)), Cost()
    order = Random(f"race {spec.plan.sampling.seed}")
    while not cost.stopped and (wanted := race.next_rounds()):
        arms = [
            (race.candidates[at], group[at].sources["candidate"], n) for at, n in wanted.items()
        ]
        if spec.baseline:
            arms.append((race.baseline, group[0].sources["baseline"], max(wanted.values())))
        slots: list[tuple[ArmScores, TrialSource, Slot]] = []
        for sample in range(1 + min(arm.rounds for arm, _, _ in arms), 1 + max(wanted.values())):
            # A case's trials start together, so that a provider's bad minute hits every arm.
            for case in order.sample(sorted(spec.plan.cases), len(spec.plan.cases)):
                slots += [
                    (
                        arm,
                        source,
                        Slot(case, "baseline" if arm is race.baseline else "candidate", sample),
                    )
                    for arm, source, rounds in order.sample(arms, len(arms))
                    if arm.rounds < sample <= rounds
                ]
        trials = await runner.trials([(source, slot) for _, source, slot in slots], cost)
        for (arm, _, slot), trial in zip(slots, trials, strict=True):
            arm.rounds = max(arm.rounds, slot.sample)
            if trial:
                arm.add(trial)
    runs = spec.plan.sampling.runs
    dropped = {at for at in race.dropped if race.candidates[at].rounds != runs}
    cut = [
        _cut_to(each, arm.rounds, dropped=at in dropped)
        for at, (each, arm) in enumerate(zip(group, race.candidates, strict=True))
    ]
    # A comparison finds its trials' charges by their keys, but not those of calls within a trial.
    within = Cost({charge for charge in cost.charges if charge.purpose not in ARMS})
    return [*cut[:-1], cut[-1]._replace(paid=within)], dropped


def _cut_to(planned: PlannedComparison, rounds: int, *, dropped: bool) -> PlannedComparison:
    plan = planned.spec.plan
    sampling = plan.sampling
    if sampling.runs != "auto" and not dropped:
        return planned
    confirm = sampling.confirm or not dropped
    # The scores chose where to stop, so no pair may take the mean of several stored samples.
    recorded = {case: min(samples, rounds) for case, samples in plan.recorded.items()}
    sampling = replace(sampling, runs=rounds, confirm=confirm)
    said = f"It was clearly behind, so it was dropped after {count(rounds, 'round')}."
    plan = replace(plan, sampling=sampling, recorded=recorded)
    return _with_design(planned, plan, *[Notice("dropped", said)] * dropped)


def _with_design(
    planned: PlannedComparison, plan: SamplingPlan, *notices: Notice
) -> PlannedComparison:
    spec = planned.spec
    return planned._replace(spec=replace(spec, plan=plan, notices=(*notices, *spec.notices)))
