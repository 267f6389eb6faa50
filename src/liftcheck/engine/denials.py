"""Trials that fail for want of a grant, which no edit to the text can mend."""

from liftcheck.agents.coding import grants
from liftcheck.checks import Calls
from liftcheck.engine.budget import Bill
from liftcheck.model.record import Trial
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript

_FIRST_TRIALS = 4


class Denials:
    """Stops a comparison whose first trials all fail after the agent was refused a tool.

    Stored trials stop nothing, so the same command again goes on without the grant.
    """

    def __init__(self, bill: Bill) -> None:
        self._bill = bill
        self._started = 0
        self._first_denied = 0
        self._failures = 0
        # For each trial that failed after a denial: the tools.
        self._denied: list[set[str]] = []

    def start_trial(self) -> int:
        """Gives the next trial its position in plan order."""
        self._started += 1
        self._stop_if_hopeless()
        return self._started - 1

    def add(self, position: int, case: Case, trial: Trial) -> None:
        if not trial.grade or trial.grade.score is None or trial.grade.passed:
            return
        self._failures += 1
        if isinstance(trial.outcome, Transcript) and (tools := _lacking(case, trial.outcome)):
            self._denied.append(tools)
            self._first_denied += position < _FIRST_TRIALS and not trial.reused
            self._stop_if_hopeless()

    @property
    def missing_grants(self) -> tuple[str, ...]:
        """The tools to grant, where most failures came after a denial."""
        explains_most = 2 * len(self._denied) > self._failures
        return self._tools() if explains_most else ()

    def _tools(self) -> tuple[str, ...]:
        return tuple(sorted({tool for tools in self._denied for tool in tools}))

    def _stop_if_hopeless(self) -> None:
        if self._first_denied == _FIRST_TRIALS < self._started:
            why = (
                f"the first {_FIRST_TRIALS} trials failed after the agent was refused a tool; add "
                f"--allow-tools {','.join(self._tools())}, or run again to go on without that"
            )
            self._bill.refuse((), why)


def _lacking(case: Case, transcript: Transcript) -> set[str]:
    """Finds the refused tools that a grant would open, less those that the case means to deny."""
    agent_input = case.agent_input
    unwanted = {name for name, _ in grants.rules(agent_input.disallowed_tools)}
    for rule in (check.rule for check in case.checks):
        unwanted.update(rule.call.tools if isinstance(rule, Calls) and rule.max == 0 else ())
    if agent_input.shell is not None:
        unwanted.add(grants.SHELL)
    denied = {call.name for call in transcript.tool_calls or () if call.denied} - unwanted
    return set() if case.only_triggers else set(filter(grants.Grants(()).lacks, denied))
