"""`audit`: one comparison with and without for each skill, and one row to say what it is worth."""

from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck import registry, verdict
from liftcheck.authoring.audit.skills import find_skills
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import count, names
from liftcheck.engine import forcing
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.plan import arms, forecast
from liftcheck.engine.plan.comparison import plan_comparison
from liftcheck.engine.plan.selection import Selection
from liftcheck.engine.progress import Progress
from liftcheck.engine.roles import new_agent, roles_for
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.engine.trial import run_trials
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.model.audit import Audit, AuditRecord, AuditRow
from liftcheck.model.record import ComparisonRecord, Run
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling, Slot
from liftcheck.model.totals import Spent
from liftcheck.options import AnyPath, Options, flag
from liftcheck.reports import audit as reports
from liftcheck.reports.command_line import FOR_INIT, build, only, to_repeat
from liftcheck.subjects.parts import tokens
from liftcheck.verdict import audit as findings
from liftcheck.verdict.loading import LoadCount, lone_skill

# An audit compares the working tree with no skill, and is no gate. The settings' are for `run`.
_NOT_TAKEN = ("against", "baseline", "candidate", "changed", "fail_on", "shard", "quick", "confirm")
# Fewer trials than these cannot say that a skill seldom loads.
_TRIALS_TO_TELL_LOADING = 8
# The warnings that the table itself shows, since a finding cannot be read without them.
_URGENT = ("stopped", "denied-tools", "contaminated", "subject-in-baseline", "stale-trials")


async def audit(
    path: AnyPath, overrides: Mapping[str, Any], progress: Progress | None = None
) -> AuditRecord | Run:
    """Audits every skill under the path. A dry run gives the forecasts instead."""
    for name in filter(overrides.get, _NOT_TAKEN):
        raise UsageError(f"audit takes no {flag(name)}", "leave it out, or use `liftcheck run`")
    async with open_runner(path, overrides, progress) as opened:
        unset = {name: getattr(Options, name) for name in _NOT_TAKEN}
        runner = opened.with_options(**unset | {"fail_on": ("never",)})
        runner.results.claim([reports.PAGE_FILE])
        tested, untested, other_suites = find_skills(runner)
        suites = [runner.project.relative(suite.path) for suite in other_suites]
        message = f"These suites test no skill, and were not run: {names(suites)}."
        notices = [Notice("passed-over", message)] if suites else []
        planned = await _plan(runner, tested)
        groups = [[comparison] for comparison, _ in planned]
        if runner.options.dry_run:
            if untested:
                lacking = names([skill.name for skill in untested])
                message = f"These skills have no cases, and so cost nothing: {lacking}."
                notices.append(Notice("passed-over", message))
            return Run(forecasts=await forecast.of_groups(runner, groups), passed_over=notices)
        await forecast.ask_before_comparing(runner, groups)
        runner.results.begin()
        records = await _compare(runner, [comparison for comparison, _ in planned])
        rows = [_row(record, skill) for record, (_, skill) in zip(records, planned, strict=True)]
        rows += (_row_without_cases(runner, overrides, skill) for skill in untested)
        record = _gathered(runner, rows, records, notices)
        runner.results.write_out(lambda: reports.files(record))
        return record


async def _plan(
    runner: Runner, selections: Sequence[Selection]
) -> list[tuple[PlannedComparison, Path]]:
    """Plans one comparison for each skill and agent, and gives it with the skill's folder."""
    if not selections:
        return []
    options = runner.options
    agents = [new_agent(runner, spec) for spec in registry.agent_specs(options)]
    roles = roles_for(runner, agents[0], [case for chosen in selections for case in chosen.cases])
    sampling = Sampling(options.runs, margin=options.margin, seed=options.seed, audit=True)
    planned = []
    for selection in selections:
        suite = selection.suite
        for agent in agents:
            pairing = await arms.pair(runner, suite, selection.cases, "without", agent.abilities)
            own_roles = roles._replace(agent=agent)
            comparison = plan_comparison(runner, selection, pairing, own_roles, sampling)
            planned.append((comparison, suite.subject or suite.root))
    if agents[1:] and not options.dry_run:
        # One that cannot start must not end the audit when the others have been paid for.
        for agent in agents:
            await agent.start()
    return planned


async def _compare(runner: Runner, planned: Sequence[PlannedComparison]) -> list[ComparisonRecord]:
    """Gives every comparison its first round, and only then follows each to its finding."""
    if not planned:
        return []
    runner.progress.say(f"A first round for each of {count(len(planned), 'comparison')}")
    planned = [comparison._replace(paid=Bill()) for comparison in planned]
    loads = await runner.pool.together(_first_round(runner, comparison) for comparison in planned)
    planned = await runner.pool.together(
        _ended_if_not_loaded(runner, comparison, counted)
        for comparison, counted in zip(planned, loads, strict=True)
    )
    records = await forcing.add_forced_rounds(runner, planned, await compare(runner, *planned))
    forecast.say_cost_to_finish(runner, records)
    return [_with_finding(runner, record) for record in records]


async def _first_round(runner: Runner, planned: PlannedComparison) -> LoadCount:
    loads, once = LoadCount(planned.spec), planned.with_sampling(runs=1).spec.plan
    await _draw(runner, planned, verdict.first_slots(once) if once.cases else [], loads)
    return loads


async def _ended_if_not_loaded(
    runner: Runner, planned: PlannedComparison, loads: LoadCount
) -> PlannedComparison:
    """Fixes the rounds of a skill that seldom loads, since more would only test the baseline."""
    plan, loading = planned.spec.plan, loads.result()
    if not (loading and loading.is_rare and plan.sampling.runs == "auto"):
        return planned
    rounds = ceil(_TRIALS_TO_TELL_LOADING / max(len(loads.cases), len(plan.cases) / 2))
    further = [Slot(c, "candidate", sample) for sample in range(2, rounds + 1) for c in plan.cases]
    await _draw(runner, planned, further, loads)
    if not ((loading := loads.result()) and loading.is_rare):
        return planned
    return planned.with_sampling(runs=rounds)


async def _draw(
    runner: Runner, planned: PlannedComparison, slots: Sequence[Slot], loads: LoadCount
) -> None:
    """Runs trials ahead of the comparison, which finds them made and pays for them."""
    assert planned.paid
    wanted = [(planned.sides[slot.arm], slot) for slot in slots]
    for trial in filter(None, await run_trials(runner, wanted, planned.paid)):
        loads.add(trial)


def _with_finding(runner: Runner, record: ComparisonRecord) -> ComparisonRecord:
    """Stores the finding with the comparison, where the next audit looks for it."""
    result = record.result
    finding, action = findings.finding(result), findings.action(result, record.spec)
    if finding == "not-loaded" and result.loading and result.loading.forced_score is None:
        result = replace(result, status="incomplete")
    advice = result.advice if finding == "unsettled" else action
    result = replace(result, finding=finding, advice=advice)
    runner.store.runs.update(result)
    return replace(record, result=result)


def _row(record: ComparisonRecord, folder: Path) -> AuditRow:
    result, subject = record.result, record.spec.candidate.subject
    assert subject and result.finding
    is_unsettled = result.finding == "unsettled"
    return AuditRow(
        name=lone_skill(subject) or subject.name,
        path=shown(folder),
        agent=result.agent,
        model=result.model,
        finding=result.finding,
        score_without=result.arms.baseline.score if result.arms.baseline else None,
        score_with=result.arms.candidate.score,
        lift=result.lift,
        usage=result.usage,
        loading=result.loading,
        size_tokens=tokens(subject.page if subject.kind == "skill" else subject.text),
        action=findings.action(result, record.spec) if is_unsettled else str(result.advice),
        was=findings.change(result, [past.result for past in record.earlier()]),
        id=result.id,
    )


def _row_without_cases(runner: Runner, overrides: Mapping[str, Any], skill: Path) -> AuditRow:
    options = runner.options
    # `init` takes one agent, and drafts with that of the settings only where it is named.
    named = [agent for agent in options.agent[:1] if isinstance(agent, str)]
    one_agent = {"agent": named, "model": options.model[:1], "cmd": options.cmd}
    flags = only(to_repeat({**overrides, **one_agent}), *FOR_INIT)
    return AuditRow(
        name=locate.skill_name(skill),
        path=shown(skill),
        finding="no-cases",
        size_tokens=tokens(read_text(skill / "SKILL.md", []) or ""),
        action="Get cases for it.",
        command=build("init", shown(skill), flags),
    )


def _gathered(
    runner: Runner,
    rows: Sequence[AuditRow],
    records: Sequence[ComparisonRecord],
    notices: Sequence[Notice],
) -> AuditRecord:
    rows, results = findings.in_order(rows), [record.result for record in records]
    urgent = (notice for r in results for notice in r.warnings if notice.code in _URGENT)
    spent = Spent.on(results)
    result = Audit(
        status="incomplete" if any(r.status == "incomplete" for r in results) else "complete",
        headline=findings.headline(rows),
        skills=rows,
        calls=spent.calls,
        cost_usd=spent.cost_usd,
        priced_usd=spent.priced_usd,
        warnings=(*dict.fromkeys(urgent), *notices),
    )
    by_id = {record.result.id: record for record in records}
    return AuditRecord(runner.masker.mask(result), [by_id[row.id] for row in rows if row.id])
