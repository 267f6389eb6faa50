"""`run --candidate`, repeated: a race, and then one comparison each over the race's trials."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from random import Random

from msgspec.structs import replace

from liftcheck.display.wording import count
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.plan import forecast
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Side
from liftcheck.engine.trial import run_trials
from liftcheck.model.record import ComparisonRecord, Run
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import ARMS
from liftcheck.verdict.ranking import ArmScores, Race, ranks

# The candidates of one suite on one model.
Group = list[PlannedComparison]


async def run_candidates(
    runner: Runner, planned: Sequence[PlannedComparison], passed_over: Sequence[Notice]
) -> Run:
    """Races the candidates of each suite and model, compares them, and ranks them."""
    groups = _sharing_risk(planned)
    if runner.options.dry_run:
        return Run(forecasts=await forecast.of_groups(runner, groups), passed_over=passed_over)
    await forecast.ask_before_comparing(runner, groups)
    began = time.monotonic()
    raced = await runner.pool.together(_race(runner, group) for group in groups)
    racing = time.monotonic() - began
    finished = iter(await compare(runner, *chain.from_iterable(group for group, _ in raced)))
    records: list[ComparisonRecord] = []
    for group, dropped in raced:
        theirs = [next(finished) for _ in group]
        for record, rank in zip(theirs, ranks(theirs, dropped), strict=True):
            result = replace(
                record.result, rank=rank, seconds=round(record.result.seconds + racing, 3)
            )
            records.append(replace(record, result=result))
            runner.store.runs.update(result)
    return runner.results.finish(records, passed_over)


def _sharing_risk(planned: Sequence[PlannedComparison]) -> list[Group]:
    """Groups the candidates. Each verdict gets a share of the risk, and so does each ranking."""
    groups: defaultdict[object, Group] = defaultdict(list)
    for comparison in planned:
        groups[comparison.spec.suite_path, comparison.spec.agent].append(comparison)

    def sharing(comparison: PlannedComparison) -> PlannedComparison:
        risk = comparison.spec.plan.sampling.risk / (len(planned) + len(groups))
        return comparison.with_sampling(risk=risk, comparisons=1, quick=False)

    return [list(map(sharing, group)) for group in groups.values()]


async def _race(runner: Runner, group: Group) -> tuple[Group, set[int]]:
    """Gives each comparison the rounds that it has had, and says which were dropped early."""
    spec = group[0].spec
    if not spec.plan.cases:
        return group, set()
    runner.progress.say(f"{spec.suite}: {count(len(group), 'candidate')}, round by round")
    race, bill = Race(spec.plan, len(group)), Bill()
    order = Random(f"race {spec.plan.sampling.seed}")
    while not bill.stopped and (wanted := race.next_rounds()):
        arms = [
            (race.candidates[index], group[index].sides["candidate"], n)
            for index, n in wanted.items()
        ]
        if spec.baseline:
            arms.append((race.baseline, group[0].sides["baseline"], max(wanted.values())))
        slots: list[tuple[ArmScores, Side, Slot]] = []
        for sample in range(1 + min(arm.rounds for arm, _, _ in arms), 1 + max(wanted.values())):
            # A case's trials start together, so that a provider's bad minute hits every arm.
            for case in order.sample(sorted(spec.plan.cases), len(spec.plan.cases)):
                slots += [
                    (
                        arm,
                        side,
                        Slot(case, "baseline" if arm is race.baseline else "candidate", sample),
                    )
                    for arm, side, rounds in order.sample(arms, len(arms))
                    if arm.rounds < sample <= rounds
                ]
        trials = await run_trials(runner, [(side, slot) for _, side, slot in slots], bill)
        for (arm, _, slot), trial in zip(slots, trials, strict=True):
            arm.rounds = max(arm.rounds, slot.sample)
            if trial:
                arm.add(trial)
    runs = spec.plan.sampling.runs
    dropped = {index for index in race.dropped if race.candidates[index].rounds != runs}
    cut = [
        _cut_to(comparison, arm.rounds, dropped=index in dropped)
        for index, (comparison, arm) in enumerate(zip(group, race.candidates, strict=True))
    ]
    # A comparison finds its trials' charges by their keys, but not those of calls within a trial.
    within = Bill({charge for charge in bill.charges if charge.purpose not in ARMS})
    return [*cut[:-1], cut[-1]._replace(paid=within)], dropped


def _cut_to(planned: PlannedComparison, rounds: int, *, dropped: bool) -> PlannedComparison:
    if not dropped:
        is_open = planned.spec.plan.sampling.runs == "auto"
        return planned.with_sampling(runs=rounds, confirm=True) if is_open else planned
    message = (
        f"This candidate was clearly behind, so it was dropped after {count(rounds, 'round')}."
    )
    cut = planned.with_sampling(runs=rounds, regression_gate=False)
    return cut.with_spec(notices=(Notice("dropped", message), *planned.spec.notices))
