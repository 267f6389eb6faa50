"""Cases that a model drafts: what they will cost, and which of them are written."""

from collections.abc import Mapping, Sequence

from liftcheck import registry
from liftcheck.authoring.init import from_history, pilot
from liftcheck.authoring.init.context import InitContext
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.draft import with_splits
from liftcheck.authoring.init.drafting import Drafter
from liftcheck.authoring.init.prompts import MOST_STATEMENTS
from liftcheck.authoring.init.result import Coverage, InitForecast
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import names
from liftcheck.engine.plan.forecast import ask_if_dear
from liftcheck.engine.plan.prices import guessed_price
from liftcheck.engine.roles import new_agent
from liftcheck.model.content import Json
from liftcheck.model.result import Range

_INTRODUCTION = """\
# A model drafted these cases. Read them before you trust a verdict, and mend or delete any that
# a good reply could fail. `liftcheck check` is free, and finds mistakes in this file.
"""


class FromModel:
    """One command. `requests` has each suite, with any logged requests that are to get checks."""

    def __init__(
        self, context: InitContext, writer: Writer, requests: Mapping[Destination, Sequence[Json]]
    ) -> None:
        self._context, self._writer, self._requests = context, writer, requests
        runner, size, piloting = context.runner, context.wanted.cases, context.wanted.pilot
        self._runner, self._piloting = runner, piloting
        # Whom the cases are for.
        self._agent = writer.agent
        if runner.options.agent or runner.options.cmd or piloting:
            (spec,) = registry.agent_specs(runner.options)
            self._agent = writer.agent if spec == writer.agent.spec else new_agent(runner, spec)
        for suite in requests:
            _require_draftable(suite, piloting=piloting)
        self._drafters = {
            suite: Drafter(writer, self._agent, suite, size, piloting=piloting)
            for suite in requests
        }

    async def run(self) -> None:
        """Drafts each suite's cases and writes them."""
        result = self._context.result
        if result.dry_run:
            result.forecast = await self._forecast()
            return
        await ask_if_dear(self._runner, self._likely_usd)
        for suite, drafter in self._drafters.items():
            await self._add_cases(suite, drafter)
            if drafter.errors or not (suite.cases or suite.result.written):
                result.status = "incomplete"
        if stopped := self._writer.bill.stopped:
            result.stop_early(stopped)
        errors = [error for drafter in self._drafters.values() for error in drafter.errors]
        if errors and not any(drafter.answers for drafter in self._drafters.values()):
            hint = "mend that, or run init without an agent"
            self._context.refusal = UsageError(f"the model drafted nothing: {errors[0]}", hint)

    async def _add_cases(self, suite: Destination, drafter: Drafter) -> None:
        requests, bill, notes = self._requests[suite], self._writer.bill, suite.result.notes
        reused = self._writer.reused
        drafts = await drafter.draft(requests)
        suite.result.reused += self._writer.reused - reused
        checked = {draft.data["id"] for draft in drafts}
        if self._piloting and drafts and not bill.stopped:
            drafts = await pilot.keep_hard(self._agent, suite, drafts, bill)
        # Written half-way, these would count as done, and the same command would not finish them.
        is_half_done = bill.stopped and (self._piloting or requests)
        if is_half_done or drafter.is_down:
            return
        cases = [*suite.cases, *(draft.case for draft in drafts if draft.case)]
        suite.result.rules = [
            Coverage(rule.id, rule.text, [case.id for case in cases if rule.is_tested_by(case)])
            for rule in drafter.rules
        ]
        blank = {case.agent_input.prompt: case.id for case in suite.suite.cases if case.unfilled}
        if copies := [blank[d.data["prompt"]] for d in drafts if d.data.get("prompt") in blank]:
            notes.append(f"You can delete the earlier copies with a TODO: {names(copies)}.")
        if unchecked := [
            r for r in requests if r["id"] not in checked and r["prompt"] not in blank
        ]:
            notes.append("Requests that got no sound check are written with a TODO.")
            drafts += (from_history.unfilled(request, suite) for request in unchecked)
        if drafts:
            introduction = from_history.INTRODUCTION if requests else _INTRODUCTION
            suite.write(with_splits(drafts, suite.cases), introduction)
        elif not bill.stopped:
            notes.append(_why_nothing(suite))

    async def _forecast(self) -> InitForecast:
        """Adds up the calls and the cost of drafting and piloting for all of the suites."""
        runner, writer = self._runner, self._writer
        calls, usd = Range(0, 0), Range(0.0, 0.0)
        agent = self._agent if self._piloting else writer.agent
        trial_usd = await guessed_price(runner, agent, 0, trial=True)
        for suite, drafter in self._drafters.items():
            drafting, cases = drafter.forecast(self._requests[suite])
            piloted = cases if self._piloting else 0
            trials = piloted * len(pilot.SAMPLES)
            with_judges = drafting.most + MOST_STATEMENTS * trials
            characters = len(drafter.usual_prompt())
            call_usd = await guessed_price(runner, writer.agent, characters, trial=False) or 0.0
            usd = Range(
                usd.least + drafting.least * call_usd + piloted * (trial_usd or 0.0),
                usd.most + with_judges * call_usd + trials * (trial_usd or 0.0),
            )
            calls = Range(calls.least + drafting.least + piloted, calls.most + with_judges + trials)
        return InitForecast(calls, None if trial_usd is None else usd)

    async def _likely_usd(self) -> float | None:
        usd = (await self._forecast()).cost_usd
        return (usd.least + usd.most) / 2 if usd else None


def _require_draftable(suite: Destination, *, piloting: bool) -> None:
    if not (suite.arm.subject or suite.arm.toolset):
        message = f"{suite.result.path} has no text to draft cases for"
        raise UsageError(message, 'name it under "subject"')
    if piloting and not suite.arm.subject:
        message = "--pilot runs the drafts without the text, and an agent needs its tools"
        raise UsageError(message, "leave --pilot out")
    suite.require_writable()


def _why_nothing(suite: Destination) -> str:
    result = suite.result
    if suite.cases and not result.drafts:
        if result.rules and all(rule.cases for rule in result.rules):
            return "Every rule has a case, so nothing was added. --cases N fills the suite up to N."
        return "The model wrote no new case, so nothing was added."
    if any(dropped.by == "pilot" for dropped in result.dropped):
        return "Nothing was written: the agent needs no text for these. --fresh drafts others."
    return (
        "Nothing was written, as the model gave no sound case. Try a stronger one, or run init "
        "without an agent for a template."
    )
