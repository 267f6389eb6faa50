"""The one command that best follows `improve`, with the user's own path and flags."""

from liftcheck.diagnostics import shown
from liftcheck.model.authoring import Improvement, SuggestedCommand
from liftcheck.model.suite import Suite
from liftcheck.options import IN_MEMORY, AnyPath
from liftcheck.reports import command_line
from liftcheck.reports.command_line import FOR_INIT, MORE_CASES, Flags, only, suggest


def after(
    result: Improvement, suite: Suite, path: AnyPath, typed: Flags, file: str | None
) -> SuggestedCommand | None:
    """Chooses the step. There is none if an option, such as a function, cannot be typed."""
    if not all(map(command_line.can_be_typed, typed.values())):
        return None

    def again(purpose: str, **changes: object) -> SuggestedCommand:
        flags = {"file": file, **command_line.to_repeat(typed), **changes}
        return suggest(purpose, "improve", str(path), flags)

    test = result.held_out
    if result.status == "incomplete" and not result.accepted:
        return again("mend the errors or raise the limit, and go on. What was paid for is reused")
    if result.status == "complete" and result.accepted and not result.written:
        return again("read the patch, and then write it", write=True)
    leans = test and test.lift and test.lift.estimate > 0 and not test.regressions
    if test and leans and test.runs_to_settle and not result.accepted:
        return again("more runs should settle it", runs=test.runs_to_settle)
    if test and typed.get("store") != IN_MEMORY:
        flags = {"open": True, **only(typed, "store")}
        return suggest("read the replies of the test", "report", test.id, flags)
    # `init` writes beside the subject, and adds no triggers to a set of them.
    can_grow = suite.subject and suite.root in (suite.subject, suite.subject.parent)
    can_grow = can_grow and not all(case.only_triggers for case in suite.cases)
    if can_grow and not result.tried and result.train_score is not None:
        return SuggestedCommand(to_draft(suite, typed), "draft more cases")
    return None


def to_draft(suite: Suite, typed: Flags) -> str:
    """Builds the command that adds cases to the suite."""
    carried = only(command_line.to_repeat(typed), *FOR_INIT)
    size = len(suite.cases) + MORE_CASES
    return command_line.build("init", shown(suite.root), {"cases": size, **carried})
