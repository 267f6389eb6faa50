"""One trial from end to end: found or made, then graded, and returned."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from liftcheck import checks, documents, registry
from liftcheck.checks import TestCommand
from liftcheck.diagnostics import UsageError
from liftcheck.engine import keys, user
from liftcheck.engine.answers import is_reusable
from liftcheck.engine.budget import Bill, Charge, Permit
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.conversation import OtherParties
from liftcheck.engine.judge import JudgedTrial, JudgeLog
from liftcheck.engine.model import Model
from liftcheck.engine.pool import first_failure
from liftcheck.engine.progress import Progress
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Side, as_trial, time_limit
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File
from liftcheck.model.record import Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.system import sandbox

# Until a call has told its price, these bound how many trials start at once under a limit.
_PRESUMED_USD = {
    **dict.fromkeys(registry.CODING_AGENTS, 1.0),
    **dict.fromkeys(("anthropic", "openai"), 0.25),
}


async def run_trial(side: Side, slot: Slot, permit: Permit, log: JudgeLog) -> Trial | None:
    """Finds the slot's trial or pays for it, grades it, and returns it.

    Gives None where a limit or a dead agent keeps it from starting.
    """
    answers, charge = side.runner.answers, None
    # A forecast only looks trials up, and they are no part of the progress.
    progress, name = Progress() if permit.bill.is_dry else side.runner.progress, side.name(slot)
    progress.requested(name)
    async with permit:
        # One trial at a time gets this far, in plan order, so no two pay for the same key.
        async with permit.queue:
            trial = side.find(slot)
            if trial or answers.has_begun(side.key(slot)):
                await _reserve_judges(side, slot, trial, permit)
            elif await _reserve_whole_trial(side, slot, permit):
                answers.begin(side.key(slot), charge := Charge(slot.arm), permit.bill)
            else:
                return None
        if charge:
            trial = await _make(side, slot, permit, charge)
        trial = await _graded(side, trial or await _shared(side, slot, permit.bill), permit, log)
    progress.finished(name, trial, paid=charge is not None)
    return trial


async def run_trials(
    runner: Runner, wanted: Sequence[tuple[Side, Slot]], bill: Bill
) -> list[Trial | None]:
    """Runs one batch of trials outside any comparison."""
    runner.results.begin()
    for side, case_id in dict.fromkeys((side, slot.case) for side, slot in wanted):
        await prepare_coding_tasks(side, [case_id])
    await runner.pool.wait_for_turn()
    log = JudgeLog()
    with first_failure():
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(run_trial(side, slot, runner.pool.permit(bill), log))
                for side, slot in wanted
            ]
    return [task.result() for task in tasks]


async def prepare_coding_tasks(side: Side, case_ids: Iterable[str]) -> list[Notice]:
    """Makes these cases' checkouts, so that a `setup` or `test` that cannot work costs nothing."""
    if not (side.series and side.roles.agent):
        return []
    cases = [side.cases[name] for name in case_ids]
    _require_sandbox(side, cases)
    tasks = [case for case in cases if case.agent_input.checkout]
    unread = [case for case in tasks if case.agent_input.shell is None]
    if unread and "files" not in side.roles.agent.abilities.reports:
        raise UsageError(
            f'case "{unread[0].id}" has `repo` or `setup`, but this agent works in no folder',
            "give the case shell: true, or use a coding agent, --cmd or a Python function",
        )
    return await side.runner.checkouts.prepare(cases, side.grading.isolation)


def _require_sandbox(side: Side, cases: list[Case]) -> None:
    """Raises UsageError if these trials have to be confined, and no sandbox passes its probe."""
    isolation, agent = side.grading.isolation, side.roles.agent
    if isolation.confinement == "off" or agent is None:
        return
    require = partial(sandbox.require, isolation.network, isolation.env)
    if any(isinstance(check.rule, TestCommand) for case in cases for check in case.checks):
        require("a coding task's test")
    # A cluster's workers probe for themselves.
    if not side.runner.options.cluster:
        subjects = (series.task.subject for series in side.series.values())
        has_plugin = any(subject and subject.kind == "plugin" for subject in subjects)
        if agent.abilities.has_shell or (agent.abilities.runs_plugins and has_plugin):
            require(f"{agent.identity.name}, with a shell or a plugin,")


async def _reserve_judges(side: Side, slot: Slot, trial: Trial | None, permit: Permit) -> None:
    """Makes room for grading a trial that needs no call to the agent."""
    was_stored = trial and slot not in side.recorded and isinstance(trial.outcome, Transcript)
    if trial and was_stored and side.roles.agent:
        side.roles.agent.note_stored_answer()
        permit.note_price(slot.arm, trial.outcome.usage.cost_usd)
    if case := side.cases.get(slot.case):
        await permit.reserve_if_possible(["judge"] * side.roles.jury.calls(case))


async def _reserve_whole_trial(side: Side, slot: Slot, permit: Permit) -> bool:
    """Makes room for the agent's call with those of its user and judges. Says whether it could."""
    case, (agent, jury, _, user_model) = side.cases[slot.case], side.roles
    assert agent
    judge_calls, user_calls = jury.calls(case), user.most_calls(case.agent_input)
    calls = [slot.arm, *["judge"] * judge_calls, *["user"] * user_calls]
    presumed_usd = _PRESUMED_USD.get(agent.identity.name, 0.0) if agent.abilities.priced else 0.0
    if not await permit.reserve(calls, presumed_usd):
        return False
    helpers: list[RetryingAgent] = [judge.model.agent for judge in jury.judges if judge_calls]
    helpers += [user_model.agent] if user_model and user_calls else []
    if stopped := next((m.stopped for m in (agent, *helpers) if m.stopped), permit.bill.stopped):
        permit.bill.refuse(calls, stopped)
        return False
    # A judge with no key should come to light before the agent is paid.
    for helper in helpers:
        await helper.start()
    return permit.begin(slot.arm)


async def _make(side: Side, slot: Slot, permit: Permit, charge: Charge) -> Trial:
    """Calls the agent, stores the outcome, and gives it as a trial that has no grade yet."""
    case, task, grading = side.cases[slot.case], side.series[slot.case].task, side.grading
    agent, _, mock, user_model = side.roles
    assert agent
    parties = OtherParties(
        partial(_play_mock, mock, grading.isolation, permit) if mock else None,
        partial(user.speak, user_model, case.agent_input, grading, permit) if user_model else None,
    )
    timeout = time_limit(side.runner.options.timeout, case)
    outcome = await agent.call(task, grading.isolation, timeout, permit, charge, parties)
    if side.leaks and isinstance(outcome, Transcript):
        leaks = side.leaks.loaded(outcome, task.agent_input)
        outcome = replace(outcome, leaks=(*outcome.leaks, *leaks))
    if isinstance(outcome, Transcript) and outcome.files:
        masker = side.runner.masker
        files = await documents.with_masked_texts(outcome.files, masker, grading.isolation)
        outcome = replace(outcome, files=files)
    answer = side.runner.answers.save(side.key(slot), outcome, reusable=is_reusable(outcome))
    return as_trial(slot, answer, reused=False)


async def _shared(side: Side, slot: Slot, bill: Bill) -> Trial:
    """Waits for the trial that another part of this command pays for."""
    answer = await side.runner.answers.shared(side.key(slot), bill)
    assert answer is not None
    return as_trial(slot, answer, reused=False)


async def _graded(side: Side, trial: Trial, permit: Permit, log: JudgeLog) -> Trial:
    """Grades the trial as it really was, and then masks the keys in it."""
    case, outcome, grade = side.cases.get(trial.case), trial.outcome, trial.grade
    jury, masker = side.roles.jury, side.runner.masker
    if case and case.checks and grade is None and isinstance(outcome, Transcript):
        if jury.judges and case.judged:
            judged = JudgedTrial(trial.slot, trial.key, permit, side.judgements, log)
            grade = await jury.grade(case, outcome, side.grading, judged)
        else:
            grade = await checks.grade(case, outcome, side.grading)
        grade = masker.mask_quotes(grade, of=outcome)
    return replace(trial, outcome=masker.mask(outcome), grade=grade)


async def _play_mock(
    model: Model,
    isolation: Isolation,
    permit: Permit,
    prompt: str,
    *,
    readable: Callable[[str], bool] = bool,
    images: tuple[File, ...] = (),
) -> Outcome:
    """Answers for a mocked server or shell. Both arms get the stored answer, and so one luck."""
    key = keys.reply(model.agent.identity, model.purpose, prompt, images)
    answer = await model.ask(
        prompt, key=key, permit=permit, readable=readable, isolation=isolation, images=images
    )
    return answer.outcome
