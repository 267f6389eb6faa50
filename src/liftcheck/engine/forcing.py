"""One round with the skill forced, which says whether a skill that seldom loads would help."""

import dataclasses
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import PlannedComparison
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Series, Side
from liftcheck.engine.trial import run_trials
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import CallCounts, total
from liftcheck.model.sampling import Slot
from liftcheck.model.totals import Spent
from liftcheck.verdict.loading import LoadCount, is_not_loaded, lone_skill


def may_be_forced(planned: PlannedComparison) -> bool:
    """Whether the comparison gets a forced round if its skill turns out to load seldom."""
    side, sampling = planned.sides["candidate"], planned.spec.plan.sampling
    agent, skill = side.roles.agent, lone_skill(planned.spec.candidate.subject)
    is_wanted = sampling.audit or (sampling.runs == "auto" and not sampling.prove)
    can_tell = agent and "skills" in agent.abilities.reports
    return bool(is_wanted and can_tell and skill and side.grading.against_without)


async def add_forced_rounds(
    runner: Runner, planned: Sequence[PlannedComparison], records: Sequence[ComparisonRecord]
) -> list[ComparisonRecord]:
    """Runs that round for each skill that needs it, and gives all the records, updated."""
    due = {
        record.result.id: _with_forced_round(runner, comparison.sides["candidate"], record)
        for comparison, record in zip(planned, records, strict=True)
        if is_not_loaded(record.result) and may_be_forced(comparison)
    }
    updated = dict(zip(due, await runner.pool.together(due.values()), strict=True))
    return [updated.get(record.result.id, record) for record in records]


async def _with_forced_round(
    runner: Runner, side: Side, record: ComparisonRecord
) -> ComparisonRecord:
    result, loads, bill = record.result, LoadCount(record.spec), Bill()
    for stored in record.trials():
        loads.add(stored)
    without = {
        case.id: case.baseline.score
        for case in result.cases
        if case.id in loads.cases and case.baseline and case.baseline.score is not None
    }
    skill = str(lone_skill(record.spec.candidate.subject))
    forced = dataclasses.replace(side, series={c: _forced(side.series[c], skill) for c in without})
    trials = await run_trials(runner, [(forced, Slot(c, "candidate", 1)) for c in without], bill)
    scores = {t.case: t.grade.score for t in trials if t and t.grade and t.grade.score is not None}
    loading = result.loading
    if loading and scores and not bill.stopped:
        baseline = fmean(without[case] for case in scores)
        loading = replace(loading, forced_score=fmean(scores.values()), score_without=baseline)
    of_round, judge_usd = bill.settle()
    spent = Spent.on([result, of_round])
    reused = CallCounts(reused=sum(trial.reused for trial in trials if trial))
    result = replace(
        result,
        loading=loading,
        calls=CallCounts.total([spent.calls, reused]),
        cost_usd=spent.cost_usd,
        priced_usd=spent.priced_usd,
        judge_cost_usd=total([result.judge_cost_usd, judge_usd]),
    )
    runner.store.runs.update(result)
    return replace(record, result=result)


def _forced(series: Series, skill: str) -> Series:
    """The same task, with a prompt that runs the skill as a user would."""
    task, prompt = series.task, series.task.agent_input.prompt
    if prompt.split(maxsplit=1)[:1] in ([f"/{skill}"], [f"${skill}"]):
        return series
    agent_input = replace(task.agent_input, prompt=f"/{skill} {prompt}")
    return Series(replace(task, agent_input=agent_input), keys.forced(series.name))
