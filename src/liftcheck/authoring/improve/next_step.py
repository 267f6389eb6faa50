"""The one command that best follows `improve`, with the user's own path and flags."""

import re
import shlex
from collections.abc import Mapping
from itertools import chain
from typing import Any

from liftcheck.diagnostics import shown
from liftcheck.engine.plan.commands import as_flags
from liftcheck.model.authoring import Improvement, SuggestedCommand
from liftcheck.model.suite import Suite
from liftcheck.options import IN_MEMORY, AnyPath, flag
from liftcheck.reports.next_step import FOR_INIT, MORE_CASES

_RUNS = r"--runs (\d+) would settle"


def after(
    result: Improvement, suite: Suite, path: AnyPath, typed: Mapping[str, Any], file: str | None
) -> SuggestedCommand | None:
    """None where there is no step, or a function was given that no command could name."""
    if any(map(callable, typed.values())):
        return None

    def step(purpose: str, flags: Mapping[str, Any], *words: str) -> SuggestedCommand:
        command = ["liftcheck", *words, *chain(*as_flags(flags))]
        return SuggestedCommand(shlex.join(command), purpose)

    again = ("improve", str(path), *(("--file", file) if file else ()))
    test = result.held_out
    if result.status == "incomplete" and not result.accepted:
        purpose = "mend the errors or raise the limit, and go on. What was paid for is reused"
        return step(purpose, typed, *again)
    if result.status == "complete" and result.accepted and not result.written:
        return step("read the patch, and then write it", typed, *again, "--write")
    leans = test and test.lift and test.lift.estimate > 0 and not test.regressions
    if test and leans and not result.accepted and (runs := re.search(_RUNS, test.advice or "")):
        return step("more runs should settle it", {**typed, "runs": runs[1]}, *again)
    if test and typed.get("store") != IN_MEMORY:
        store = {"store": typed.get("store")}
        return step("read the replies of the test", store, "report", test.id, "--open")
    # `init` writes beside the subject, and adds no triggers to a set of them.
    can_grow = suite.subject and suite.root in (suite.subject, suite.subject.parent)
    can_grow = can_grow and not all(case.only_triggers for case in suite.cases)
    if can_grow and not result.tried and result.train_score is not None:
        return SuggestedCommand(to_draft(suite, typed), "draft more cases")
    return None


def to_draft(suite: Suite, typed: Mapping[str, Any]) -> str:
    """The command that adds cases to the suite."""
    flags = {n: value for n, value in typed.items() if flag(n) in FOR_INIT and not callable(value)}
    words = ("init", shown(suite.root), "--cases", str(len(suite.cases) + MORE_CASES))
    return shlex.join(["liftcheck", *words, *chain(*as_flags(flags))])
