"""Has the editor draft held-out cases that test what the training cases fail."""

from collections.abc import Sequence

from msgspec.structs import replace

from liftcheck import registry
from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.improve.editor import failed_statements
from liftcheck.authoring.improve.versions import StoppedError
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.drafting import Drafter
from liftcheck.authoring.init.rules import cited_by
from liftcheck.authoring.init.target import SuiteHome
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.model.content import Json
from liftcheck.model.record import Trial
from liftcheck.model.suite import Case
from liftcheck.reports import tables

_MOST_TOPICS, MOST_DRAFTS, _DRAFTS_A_TOPIC = 4, 8, 4
# Each topic takes one call, and one more for repairs.
MOST_DRAFTING_CALLS = 2 * _MOST_TOPICS

Failures = Sequence[tuple[Case, Trial]]


async def draft_fresh_cases(
    experiment: Experiment, failures: Failures, editor: Writer, notes: list[str]
) -> list[tuple[Case, Json]]:
    """Gives each new and sound draft, also as it would stand in a suite. It changes no file.

    `notes` gains the reasons why there are not more of them.
    """
    runner, suite, agent = experiment.runner, experiment.suite, experiment.agent
    if not (topics := _topics(failures)):
        return []
    runner.progress.say("Too few held-out cases could show a fix, so the editor drafts some.")
    try:
        destination = Destination(runner, SuiteHome(suite.root))
        destination.suite = replace(destination.suite, subject=suite.subject, cases=suite.cases)
        # The editor is shown the unedited text, and no held-out case, even as it drafts.
        destination.arm, destination.cases = experiment.original, [case for case, _ in failures]
        # The cases run at once, so the user cannot name a judge for them later.
        drafter = Drafter(
            editor, agent, destination, may_judge=agent.spec.name in registry.CODING_AGENTS
        )
        drafts = await drafter.for_topics(topics, min(_DRAFTS_A_TOPIC, MOST_DRAFTS // len(topics)))
        _, cases = runner.checkouts.resolve(suite, [draft.case for draft in drafts if draft.case])
    except UsageError as error:
        notes.append(f"No draft could be checked: {error.message}.")
        return []
    if editor.bill.stopped:
        raise StoppedError(editor.bill.stopped)
    notes += destination.result.notes
    notes += (f"{draft.id} was dropped: {draft.reason}." for draft in destination.result.dropped)
    taken = {case.agent_input.prompt for case in suite.cases}
    return [
        (replace(case, split="test"), draft.data | {"split": "test"})
        for case, draft in zip(cases, drafts, strict=True)
        if case.agent_input.prompt not in taken
    ]


def _topics(failures: Failures) -> list[str]:
    """Lists what to test: each rule, or else each check, that the training cases fail."""
    topics: dict[object, str] = {}
    for case, trial in failures:
        # The drafter writes no triggers, and no hidden tests.
        if case.only_triggers or case.test_sources:
            continue
        rule = cited_by(case) or " ".join(f'The rule "{name}".' for name in case.rules)
        failed = " ".join(failed_statements(trial) or tables.reasons(trial))
        request = wording.one_line(case.agent_input.prompt, 300)
        topic = f'{rule} Asked "{request}", the agent failed this: {failed}'
        topics.setdefault(rule or failed, wording.one_line(topic, 1000))
    return list(topics.values())[:_MOST_TOPICS]
