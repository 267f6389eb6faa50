"""One suite on one agent, with versions of its subject that exist only in memory."""

from collections.abc import Collection, Sequence
from difflib import unified_diff
from typing import NamedTuple

from liftcheck import registry
from liftcheck.checks import Grading
from liftcheck.diagnostics import Problem, UsageError, shown
from liftcheck.display.wording import count, names
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.compare import PlannedComparison
from liftcheck.engine.plan import arms
from liftcheck.engine.plan.comparison import plan_comparison
from liftcheck.engine.plan.selection import Selection, select_suites
from liftcheck.engine.roles import Roles, new_agent, roles_for
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Side, live_side
from liftcheck.model.record import Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Sampling
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import Transcript
from liftcheck.reports import tables
from liftcheck.subjects.parts import lines_of


class Experiment(NamedTuple):
    runner: Runner
    suite: Suite
    cases: Sequence[Case]
    roles: Roles
    # The subject as it is in the working tree.
    original: Arm
    suite_warnings: Sequence[Problem]

    @classmethod
    async def of(cls, runner: Runner, command: str) -> "Experiment":
        """Chooses the one suite and the one model that `command` works on."""
        selections = select_suites(runner)
        # A trigger set beside a suite tests the description, and is taken only when it is named.
        ordinary = [s for s in selections if not all(case.only_triggers for case in s.cases)]
        if len(selections := ordinary or selections) > 1:
            paths = names([shown(selection.suite.path) for selection in selections], 5)
            raise UsageError(
                f"{command} takes one suite, and there are {paths}", "name one of them"
            )
        ((suite, cases, warnings),) = selections
        spec, *others = registry.agent_specs(runner.options)
        if others:
            which = "agent" if runner.options.agent[1:] else "model"
            raise UsageError(f"{command} takes one --{which}", f"run it once for each {which}")
        original = await arms.candidate_of(runner, suite)
        roles = roles_for(runner, new_agent(runner, spec), cases)
        return cls(runner, suite, cases, roles, original, warnings)

    @property
    def agent(self) -> RetryingAgent:
        assert self.roles.agent
        return self.roles.agent

    def side(self, arm: Arm, grading: Grading) -> Side:
        """Makes a side for trials outside any comparison."""
        return live_side(self.runner, self.roles, self.suite, arm, grading)

    def plan(
        self,
        baseline: Arm | None,
        candidate: Arm,
        sampling: Sampling,
        cases: Sequence[Case] | None = None,
        avoid: Collection[str] = (),
    ) -> PlannedComparison:
        """Plans a comparison that uses none of the series in `avoid`, which chose the candidate."""
        pairing = arms.with_mocks_checked(
            self.suite, arms.Pairing(baseline, candidate, avoid=avoid)
        )
        chosen = Selection(self.suite, self.cases if cases is None else cases, self.suite_warnings)
        planned = plan_comparison(self.runner, chosen, pairing, self.roles, sampling)
        return planned.with_spec(proposed=True)


def why_unscored(trial: Trial) -> str | None:
    """Says why a search can learn nothing from the trial, if it cannot."""
    if isinstance(trial.outcome, Transcript) and trial.outcome.leaks:
        return f"the agent loaded {trial.outcome.leaks[0]}, from outside its arm"
    if trial.grade and trial.grade.score is not None:
        return None
    return next(iter(tables.reasons(trial)), "no check could be applied")


def error_notices(errors: Sequence[str]) -> list[Notice]:
    counted = f"{count(len(errors), 'trial')} had no score"
    return [Notice("errors", f"{counted}. The first: {errors[0]}")] if errors else []


def patch(path: str, old: str, new: str) -> str:
    """Makes the diff for `git apply` or `patch -p1`. Line endings stay as they are."""
    # Git ends a name that holds a space with a tab.
    name = f"{path}\t" if " " in path else path
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified_diff(lines_of(old), lines_of(new), f"a/{name}", f"b/{name}")
    )
