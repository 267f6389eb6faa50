"""Runs comparisons: feeds the stopping rule with trials, and keeps what they showed."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from liftcheck import checks
from liftcheck.engine.budget import Bill, Permit
from liftcheck.engine.denials import Denials
from liftcheck.engine.judge import JudgeLog
from liftcheck.engine.pool import first_failure
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Sides
from liftcheck.engine.trial import prepare_coding_tasks, run_trial
from liftcheck.model.record import ComparisonRecord, ComparisonSpec, Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Asking, Conclusion, Observation, Slot
from liftcheck.model.transcript import Transcript
from liftcheck.verdict import crashes, reuse
from liftcheck.verdict.judges import Panel, SharedJudgements
from liftcheck.verdict.replay import certain_slots
from liftcheck.verdict.summary import Summary, decide_all, observed

Q = TypeVar("Q")
A = TypeVar("A")
T = TypeVar("T")

_TRIALS_A_WRITE = 500
# Stands for an outcome that is in the store already, and may be large.
_NOT_NEEDED = Transcript("")
_MOST_STRAGGLERS = 3
# Looking ahead replays the whole comparison. That is not worth it for an agent that answers at
# once, or in a long run, whose batches are wide.
_SLOW_SECONDS = 0.05
_MOST_TRIALS_REPLAYED = 256


class PlannedComparison(NamedTuple):
    """A comparison that is ready to run. Nothing has been spent on it in this command."""

    spec: ComparisonSpec
    sides: Sides
    # Whether an agent with this identity is sure to be the same agent. None where none is called.
    identity_known: bool | None = None
    # What its trials cost before this run, as for merged shards.
    paid: Bill | None = None

    def with_spec(self, **changes: Any) -> "PlannedComparison":
        return self._replace(spec=replace(self.spec, **changes))

    def with_sampling(self, **changes: Any) -> "PlannedComparison":
        plan = self.spec.plan
        return self.with_spec(plan=replace(plan, sampling=replace(plan.sampling, **changes)))


async def compare(runner: Runner, *planned: PlannedComparison) -> list[ComparisonRecord]:
    """Runs the comparisons together, and saves their results in this order."""
    runner.results.begin()
    prepared = [await _prepared(comparison) for comparison in planned]
    ids = runner.results.new_ids(len(prepared))
    runner.progress.comparing([comparison.spec for comparison in prepared])
    records = []
    with first_failure():
        async with asyncio.TaskGroup() as group:
            for task in runner.pool.start(group, map(partial(_run, runner), ids, prepared)):
                await asyncio.wait([task])
                if not task.exception():
                    records.append(_saved(runner, task.result()))
    return records


async def feed(rule: Generator[Q, A, T], answer: Callable[[Q], Awaitable[A]]) -> T:
    """Runs a rule that does no I/O to its end, and answers each of its requests."""
    try:
        request = next(rule)
        while True:
            request = rule.send(await answer(request))
    except StopIteration as ended:
        result: T = ended.value
        return result


class _Pass:
    """One pass through the stopping rule, and the counts of its trials.

    A batch waits for its slowest trial. Meanwhile, the trials that the rule will ask for however
    that one ends are started. So looking ahead changes neither a result nor the number of calls.
    """

    def __init__(
        self, runner: Runner, name: str, planned: PlannedComparison, bill: Bill, log: JudgeLog
    ) -> None:
        self.name, self.spec, self.bill = name, planned.spec, bill
        candidate = planned.sides["candidate"]
        jury, cases = candidate.roles.jury, candidate.cases.values()
        spreads = {case.id: jury.spread(case, candidate.grading) for case in cases if jury.judges}
        self.summary = Summary(self.spec)
        self.panel = Panel(self.spec)
        self.shared_judgements = SharedJudgements(self.spec, spreads)
        self.denials = Denials(bill)
        self._runner, self._sides, self._log = runner, planned.sides, log
        self._drawn = 0
        self._unwritten: list[tuple[int, Trial]] = []
        # Trials that have been started, and not counted yet.
        self._started: dict[Slot, asyncio.Task[Trial | None]] = {}

    async def follow(self, rule: Asking[T], *, look_ahead: bool = False) -> T:
        """Feeds the rule with trials. Only `decide_all` can be replayed to `look_ahead`."""
        history: dict[Slot, Observation] | None = {} if look_ahead else None
        with first_failure():
            async with asyncio.TaskGroup() as group:
                result = await feed(rule, partial(self._draw, group, history))
        self._started.clear()
        return result

    def write(self) -> None:
        """Adds the trials that were counted to the comparison in the store."""
        store = self._runner.store
        store.runs.add_trials(self.name, self._unwritten)
        store.outcomes.tie_judgements(trial for _, trial in self._unwritten)
        self._unwritten.clear()

    async def _draw(
        self, group: asyncio.TaskGroup, history: dict[Slot, Observation] | None, slots: list[Slot]
    ) -> list[Observation]:
        """Runs one batch of trials, and gives what they showed in the order of the slots."""
        await self._runner.pool.wait_for_turn()
        self._start(group, slots)
        if history is None or self._drawn + len(slots) > _MOST_TRIALS_REPLAYED:
            return [self._count(await self._started.pop(slot)) for slot in slots]
        await self._look_ahead(group, history, slots)
        history |= {slot: self._count(await self._started.pop(slot)) for slot in slots}
        return [history[slot] for slot in slots]

    def _start(self, group: asyncio.TaskGroup, slots: Sequence[Slot]) -> None:
        for slot in [slot for slot in slots if slot not in self._started]:
            permit = self._runner.pool.permit(self.bill)
            trial = self._trial(self.denials.start_trial(), slot, permit)
            self._started[slot] = group.create_task(trial)

    async def _trial(self, position: int, slot: Slot, permit: Permit) -> Trial | None:
        side = self._sides[slot.arm]
        trial = await run_trial(side, slot, permit, self._log)
        # A batch is counted only when it is whole, and by then it has been paid for.
        if trial and side.series:
            self.denials.add(position, side.cases[slot.case], trial)
        return trial

    async def _look_ahead(
        self, group: asyncio.TaskGroup, history: dict[Slot, Observation], slots: Sequence[Slot]
    ) -> None:
        """Waits for the batch. While few of it are left, starts what is certain to come next."""
        tasks = {slot: self._started[slot] for slot in slots}
        while self._runner.pool.may_start_early and (
            running := {slot: task for slot, task in tasks.items() if not task.done()}
        ):
            wait = partial(asyncio.wait, running.values(), return_when=asyncio.FIRST_COMPLETED)
            if len(running) <= _MOST_STRAGGLERS and not (await wait(timeout=_SLOW_SECONDS))[0]:
                endings = {slot: self._possible(slot) for slot in running}
                ended = {s: _seen(task.result()) for s, task in tasks.items() if s not in running}
                if all(endings.values()):
                    rule, known = partial(decide_all, self.spec), history | ended
                    # Once a straggler has ended, a new look has a third as many endings to try.
                    is_too_late = partial(_any_done, running.values())
                    look = asyncio.to_thread(certain_slots, rule, known, endings, is_too_late)
                    self._start(group, await look)
            await wait()

    def _possible(self, slot: Slot) -> list[Observation]:
        """Lists all that the trial may show. Empty where that is not known."""
        side = self._sides[slot.arm]
        case = side.cases.get(slot.case)
        scores = checks.possible_scores(case, side.grading) if case else []
        return ["error", *scores] if scores else []

    def _count(self, trial: Trial | None) -> Observation:
        """Adds the next trial in plan order to the counts, and gives what it showed."""
        position, self._drawn = self._drawn, self._drawn + 1
        if trial:
            self.summary.add(trial)
            self.panel.add(trial)
            self.shared_judgements.add(trial)
            self._unwritten.append((position, replace(trial, outcome=_NOT_NEEDED)))
            if len(self._unwritten) >= _TRIALS_A_WRITE:
                self.write()
        return _seen(trial)


class _Finished(NamedTuple):
    last_pass: _Pass
    conclusion: Conclusion
    notices: list[Notice]
    # When it began and ended.
    span: tuple[float, float]


async def _run(runner: Runner, name: str, planned: PlannedComparison) -> _Finished:
    """Follows the stopping rule, and starts again without any stored answers that prove stale."""
    spec, began = planned.spec, time.time()
    bill, log, notices = planned.paid or Bill(), JudgeLog(), list[Notice]()
    stale: reuse.StaleTrials | None = None
    # A shard shares no judgement, since `merge` could not ask a judge again.
    judgements = planned.sides["candidate"].judgements._replace(owners={} if spec.shard else None)
    while True:
        sides = {
            arm: dataclasses.replace(
                side, may_reuse=stale and stale.may_reuse, judgements=judgements
            )
            for arm, side in planned.sides.items()
        }
        current = _Pass(runner, name, planned._replace(sides=sides), bill, log)
        # Several judges each follow the rule in turn, which cannot be replayed.
        rule = current.panel.decide(decide_all)
        conclusion = await current.follow(rule, look_ahead=not spec.judges)
        trials = current.summary.trials
        if judgements.from_earlier_runs and (models := log.changed_models()):
            judgements = judgements._replace(from_earlier_runs=False)
            notices.append(reuse.judge_changed(models))
        elif judgements.owners is None and current.shared_judgements.could_be_luck(conclusion):
            judgements = judgements._replace(owners=current.shared_judgements.first_users())
        elif planned.identity_known is None or (stale and stale.all_of_them):
            break
        else:
            judges_known = log.identities_known or not judgements.from_earlier_runs
            known = planned.identity_known and judges_known
            check = reuse.StaleCheck(spec, trials).run(conclusion, known, again=stale is not None)
            if (stale := await current.follow(check)) is None:
                break
            if stale.all_of_them:
                judgements = judgements._replace(from_earlier_runs=False)
            notices = [stale.notice]
        # The trials that this run has paid for are used again.
        runner.store.runs.drop_trials(name)
    if kept := crashes.to_keep(trials, two_arms=spec.plan.two_arms):
        runner.store.outcomes.keep(kept.origins)
        notices.append(kept.notice)
    # The rule sees only an error where a limit kept a judge from a trial that was made already.
    if bill.refused or (spec.guards_against_harm and crashes.fall_on_candidate(trials)):
        conclusion = replace(conclusion, complete=False)
    current.write()
    runner.progress.compared()
    return _Finished(current, conclusion, notices, (began, time.time()))


def _saved(runner: Runner, finished: _Finished) -> ComparisonRecord:
    """Stores the result. Of comparisons that share a trial, the first to be saved pays for it."""
    counts, conclusion, notices, span = finished
    spent, judge_usd = counts.bill.settle()
    result = counts.summary.comparison(
        counts.name,
        conclusion,
        span,
        calls=spent.calls,
        cost_usd=spent.cost_usd,
        judge_cost_usd=judge_usd,
        stopped=counts.bill.stopped,
        versions_tried=runner.store.runs.versions_tried(counts.spec),
        notices=notices,
    )
    # What keeps the run from a verdict, such as contamination, holds for each judge too.
    is_withheld = conclusion.verdict and not result.verdict
    judges = None if is_withheld else counts.panel.result()
    result = replace(result, judges=judges, priced_usd=spent.priced_usd)
    spec = replace(counts.spec, missing_grants=counts.denials.missing_grants)
    return runner.store.runs.finish(runner.masker.mask(result), runner.masker.conceal(spec))


async def _prepared(planned: PlannedComparison) -> PlannedComparison:
    """Makes the checkouts of its coding tasks, and adds any notices about them."""
    spec = planned.spec
    case_ids = (*spec.plan.cases, *spec.candidate_only, *spec.left_to_people)
    notices = await prepare_coding_tasks(planned.sides["candidate"], case_ids)
    return planned.with_spec(notices=(*spec.notices, *notices))


def _any_done(tasks: Iterable[asyncio.Task[Any]]) -> bool:
    return any(task.done() for task in tasks)


def _seen(trial: Trial | None) -> Observation:
    return observed(trial) if trial else "skipped"
