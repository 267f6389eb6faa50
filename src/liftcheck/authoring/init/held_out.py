"""Fresh held-out cases, for `improve` to test an edit on."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck import registry
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.drafting import Drafter
from liftcheck.authoring.init.result import SuiteResult
from liftcheck.authoring.init.target import SuiteHome
from liftcheck.engine.budget import Bill
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.model import Model
from liftcheck.engine.runner import Runner
from liftcheck.model.content import Json
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Suite


class HeldOut(NamedTuple):
    # Each has `split: test`, an id that the suite lacks, and a request that it lacks.
    cases: list[Case]
    # The same cases in the same order, as they would stand in cases.yaml.
    entries: list[Json]
    # Why there are fewer than were asked for, in whole sentences.
    notes: list[str]


async def draft_held_out(
    runner: Runner,
    drafter: Model,
    suite: Suite,
    arm: Arm,
    topics: Sequence[str],
    bill: Bill,
    *,
    agent: RetryingAgent,
    each: int = 2,
) -> HeldOut:
    """Has `drafter` write `each` new cases for each topic, and returns those that pass `check`.

    A topic is a sentence: a rule of the text, or a statement or check that failed. The drafter sees
    `arm`, which must be the unedited text, and the requests of `suite`, which may be of any format.
    `agent` is not called: it only decides which checks can be scored. A topic takes one call for up
    to four cases, and one more if they need repair. The calls go on `bill`, under the drafter's own
    purpose, and their replies are stored. A limit or a failed call gives fewer cases, and no
    exception. The suite's files stay as they are.
    """
    destination = Destination(runner.project, SuiteHome(suite.root))
    destination.arm, destination.cases = arm, [case for case in suite.cases if not case.unfilled]
    destination.suite = replace(destination.suite, subject=suite.subject)
    result = SuiteResult("")
    # The cases run at once, so the user cannot name a judge for them later.
    may_judge = agent.spec.name in registry.CODING_AGENTS
    writer = Drafter(
        runner, drafter, agent, destination, None, bill, result, piloting=False, may_judge=may_judge
    )
    drafts = await writer.for_topics(topics, each)
    notes = [f"{dropped.id} was dropped: {dropped.reason}." for dropped in result.dropped]
    cases = [replace(draft.case, split="test") for draft in drafts if draft.case]
    entries = [draft.data | {"split": "test"} for draft in drafts]
    return HeldOut(list(runner.checkouts.resolve(suite, cases)[1]), entries, result.notes + notes)
