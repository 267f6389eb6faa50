"""`--pilot`: tries drafts without the text, to find those that leave it room to help."""

from collections.abc import Sequence

from msgspec.structs import replace

from liftcheck import subjects
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.draft import PILOTED, Draft
from liftcheck.authoring.init.next_steps import with_judge
from liftcheck.authoring.init.result import Dropped
from liftcheck.display.wording import count, names
from liftcheck.engine.budget import Bill
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.plan.grading import grading_of, siblings_of
from liftcheck.engine.roles import roles_for
from liftcheck.engine.side import live_side
from liftcheck.engine.trial import prepare_coding_tasks, run_trials
from liftcheck.model.sampling import Slot

# A draft is kept for having failed, so that trial would count against the baseline of any verdict
# that reused it. A comparison's samples count from 1, and none can ask for these.
SAMPLES = (-1, -2)


async def keep_hard(
    agent: RetryingAgent, destination: Destination, drafts: Sequence[Draft], bill: Bill
) -> list[Draft]:
    """Tries the drafts without the text, and returns all but those that pass each time.

    Controls and triggers are not tried.
    """
    runner, arm, result = destination.runner, destination.arm, destination.result
    tried = [d.case for d in drafts if d.case and not (d.is_control or d.is_trigger)]
    reported = {None, *agent.abilities.reports}
    cases = [case for case in tried if any(check.rule.needs in reported for check in case.checks)]
    suite, _ = runner.checkouts.resolve(replace(destination.suite, cases=tuple(cases)), cases)
    judging = with_judge(runner.options)
    roles = roles_for(
        runner.with_options(judge=judging.judge, judge_cmd=judging.judge_cmd), agent, cases
    )
    siblings, model = siblings_of(runner, suite, arm.subject), agent.identity.model
    grading = grading_of(runner, suite, arm.subject, model, siblings, against_without=True)
    side = live_side(runner, roles, suite, subjects.without(arm), grading)
    runner.progress.say(f"{suite.name}: trying {count(len(cases), 'draft')} without the text")
    easy, failed = [case.id for case in cases], set()
    await prepare_coding_tasks(side, easy)
    for sample in SAMPLES:
        wanted = [(side, Slot(case_id, "baseline", sample)) for case_id in easy]
        trials = [trial for trial in await run_trials(runner, wanted, bill) if trial]
        result.reused += sum(trial.reused for trial in trials)
        scored = {t.case: t.grade.passed for t in trials if t.grade and t.grade.score is not None}
        easy = [case_id for case_id in easy if scored.get(case_id)]
        failed |= {case_id for case_id, passed in scored.items() if not passed}
    reason = f"the agent passed it {len(SAMPLES)} times of {len(SAMPLES)} without the text"
    result.dropped += [Dropped(case_id, "pilot", reason) for case_id in easy]
    unscored = [case.id for case in tried if case.id not in (*easy, *failed)]
    if unscored and not bill.stopped:
        result.notes.append(f"The pilot got no score for these, and kept them: {names(unscored)}.")
    for draft in drafts:
        if draft.data["id"] in failed:
            draft.data["tags"].append(PILOTED)
    return [draft for draft in drafts if draft.data["id"] not in easy]
