"""`liftcheck init`: a template to fill in, cases that a model drafts, or cases from logs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from liftcheck import registry, subjects
from liftcheck.authoring.init import from_history, next_steps, pilot, target, templates
from liftcheck.authoring.init.destination import Destination, existing_suite
from liftcheck.authoring.init.drafting import (
    DEFAULT_CASES,
    MODEL_FLAGS,
    Draft,
    Drafter,
    new_drafter,
    with_splits,
)
from liftcheck.authoring.init.from_commits import FromCommits
from liftcheck.authoring.init.prompts import MOST_STATEMENTS
from liftcheck.authoring.init.result import (
    Coverage,
    InitCalls,
    InitForecast,
    InitResult,
    SuiteResult,
)
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.display.wording import names
from liftcheck.engine.budget import Bill
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.model import Model
from liftcheck.engine.plan import forecast, prices
from liftcheck.engine.progress import Progress
from liftcheck.engine.roles import new_agent
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.formats import locate
from liftcheck.model.content import Json
from liftcheck.model.result import Range, total
from liftcheck.options import AnyPath
from liftcheck.subjects import git

_DRAFTED = """\
# A model drafted these cases. Read them before you trust a verdict, and mend or delete any that
# a good reply could fail. `liftcheck check` is free, and finds mistakes in this file.
"""
_FROM_LOGS = """\
# These requests come from your own conversations. Read them before you commit this file.
# `liftcheck run` leaves out a case that still holds a TODO.
"""
_BY_HAND = "# `liftcheck check` is free, and finds mistakes in this file.\n"
_READ_FIRST = (
    "Keys and home paths were taken out as far as they could be recognised. The cases are your "
    "private words: read them before you commit them."
)


class Wanted(NamedTuple):
    """The flags that only `init` has."""

    case_id: str | None = None
    tools: str | None = None
    cases: int | None = None
    pilot: bool = False
    # The folder of the logs; empty for the usual ones.
    from_history: str | None = None
    from_commits: bool = False
    setup: str | None = None
    test: str | None = None


async def init(
    path: AnyPath, wanted: Wanted, overrides: Mapping[str, Any], progress: Progress | None = None
) -> InitResult:
    async with open_runner(path, overrides, progress) as runner:
        runner.results.claim(())
        command = _command(runner, wanted, overrides)
        result = await command.run()
        encoded = msgspec.json.format(msgspec.json.encode(result)).decode()
        if not result.dry_run:
            runner.results.write_out(
                lambda: {"result.json": f"{encoded}\n", "summary.md": _page(result)}
            )
    # Out here, as it is no run cut short: the agent answered no call at all.
    if command.refusal:
        raise command.refusal
    return result


def _command(runner: Runner, wanted: Wanted, overrides: Mapping[str, Any]) -> "_Init | FromCommits":
    if not wanted.from_commits:
        if wanted.setup is not None or wanted.test is not None:
            raise UsageError("--setup and --test are for coding tasks", "add --from-commits")
        return _Init(runner, wanted, overrides)
    if wanted.pilot or (wanted.case_id, wanted.tools, wanted.from_history) != (None,) * 3:
        message = "--from-commits takes none of --case, --from-history, --pilot and --tools"
        raise UsageError(message, "run init once for each")
    return FromCommits(runner, overrides, wanted.cases, wanted.setup, wanted.test)


def _page(result: InitResult) -> str:
    lines = "\n".join(result.lines()).split("\n")
    return f"## liftcheck init: {result.status}\n\n" + "".join(f"    {line}\n" for line in lines)


class _Init:
    def __init__(self, runner: Runner, wanted: Wanted, overrides: Mapping[str, Any]) -> None:
        self.refusal: UsageError | None = None
        self._runner, self._wanted, self._overrides = runner, wanted, overrides
        self._result = InitResult(dry_run=runner.options.dry_run)
        self._bill = Bill()
        # An agent in the settings is for runs. It drafts only when a flag asks for drafts, and it
        # is never shown the user's logs.
        named = any(map(overrides.get, MODEL_FLAGS))
        asked = bool(wanted.cases or wanted.pilot) and wanted.from_history is None
        self._drafting = named or asked
        self._model: Model | None = None
        # Whom the cases are for, where that is not the drafter.
        self._agent: RetryingAgent | None = None
        self._refuse_conflicts()

    async def run(self) -> InitResult:
        runner, wanted, result = self._runner, self._wanted, self._result
        suites = await self._destinations()
        if self._drafting:
            options = runner.options
            self._model = new_drafter(runner, self._overrides)
            if options.agent or options.cmd or wanted.pilot:
                (spec,) = registry.agent_specs(options)
                self._agent = None if spec == self._model.agent.spec else new_agent(runner, spec)
        requests: Sequence[list[Json] | None] = [None] * len(suites)
        if wanted.from_history is not None:
            logs = Path(wanted.from_history).expanduser() if wanted.from_history else None
            most = wanted.cases or DEFAULT_CASES
            requests = from_history.cases(
                runner.project, logs, suites, most, result.notes, again=self._drafting
            )
        if (model := self._model) and result.dry_run:
            result.forecast = await self._forecast(model, suites, requests)
        elif model:

            async def likely_usd() -> float | None:
                usd = (await self._forecast(model, suites, requests)).cost_usd
                return (usd.least + usd.most) / 2 if usd else None

            await forecast.ask_if_dear(runner, likely_usd)
        for destination, own in zip(suites, requests, strict=True):
            result.suites.append(outcome := SuiteResult(shown(destination.suite.path)))
            await self._add_cases(destination, own, outcome)
        if self._model and not result.dry_run:
            self._settle()
        written = (existing_suite(runner.project, place.suite.root) for place in suites)
        if (saved := list(filter(None, written))) and not result.dry_run:
            result.next = next_steps.after(runner, self._overrides, saved, wanted.case_id)
        return runner.masker.mask(result)

    def _drafter(self, model: Model, destination: Destination, outcome: SuiteResult) -> Drafter:
        agent, size, piloting = self._agent or model.agent, self._wanted.cases, self._wanted.pilot
        return Drafter(
            self._runner, model, agent, destination, size, self._bill, outcome, piloting=piloting
        )

    def _refuse_conflicts(self) -> None:
        wanted, case_id = self._wanted, self._wanted.case_id
        others = self._drafting or wanted.from_history is not None
        if case_id is not None and (others or not case_id.strip() or not case_id.isprintable()):
            hint = "run: liftcheck init --case my-case"
            raise UsageError(
                "--case takes an id, and no agent", f"{hint}; for drafts, give --cases"
            )
        if wanted.pilot and not self._drafting:
            raise UsageError("--pilot sends your requests to a model", "name it with --agent")
        options = self._runner.options
        if self._drafting and (options.agent[1:] or options.model[1:]):
            which = "--agent" if options.agent[1:] else "--model"
            raise UsageError(f"init takes one {which}", "name the one that is to draft")

    async def _destinations(self) -> list[Destination]:
        project, wanted = self._runner.project, self._wanted
        existing = existing_suite(project, locate.root_of(project.path))
        homes = (
            [target.SuiteHome(existing.root)]
            if existing
            else target.find(project.path, wanted.tools)
        )
        suites = [Destination(project, home) for home in homes]
        if existing:
            target.refuse_other_text(project.path, existing)
        if wanted.case_id is not None:
            if suites[1:]:
                example = shown(suites[0].suite.root)
                raise UsageError("--case adds to one suite", f"name its skill, such as {example}")
            return suites
        if not self._drafting and wanted.from_history is None:
            if all(suite.exists for suite in suites):
                hint = "add a case with --case ID, or have a model draft some with --agent"
                name = shown(suites[0].suite.path)
                raise UsageError(f"{name} exists, and init never overwrites", hint)
            passed = (shown(suite.suite.path) for suite in suites if suite.exists)
            self._result.notes += [f"{name} exists, and was left as it is." for name in passed]
            suites = [suite for suite in suites if not suite.exists]
        for suite in suites:
            await self._read_subject(suite)
        return suites

    async def _read_subject(self, destination: Destination) -> None:
        try:
            destination.arm = arm = await self._runner.versions.working(destination.suite)
        except SuiteError as error:
            if self._drafting or error.problems[0].code != "server-failed":
                raise
            cause = error.problems[0].message
            self._result.notes.append(f"The cases name no tool, as the server listed none: {cause}")
            return
        name = shown(destination.suite.path)
        if self._drafting and not (arm.subject or arm.toolset):
            raise UsageError(f"{name} has no text to draft cases for", 'name it under "subject"')
        if self._wanted.pilot and not arm.subject:
            message = "--pilot runs the drafts without the text, and an agent needs its tools"
            raise UsageError(message, "leave --pilot out")
        if self._drafting:
            destination.require_writable()

    async def _add_cases(
        self, destination: Destination, requests: list[Json] | None, outcome: SuiteResult
    ) -> None:
        """Makes one suite's new cases and writes them, noting in `outcome` what was done."""
        if requests == []:
            where = shown(destination.suite.root)
            outcome.notes.append(f"{where}: no new request used the skill, or had to be corrected.")
            return
        if self._model:
            cases = await self._drafted(self._model, destination, requests, outcome)
        elif requests:
            cases = with_splits(_unfilled(requests, destination), destination.cases)
        elif self._wanted.case_id is not None:
            cases = [self._blank_fix(destination, self._wanted.case_id.strip())]
        else:
            cases = destination.template()
        if not cases:
            return
        if self._model or requests:
            introduction = _FROM_LOGS if requests else _DRAFTED
        else:
            introduction = _BY_HAND if self._wanted.case_id else templates.INTRODUCTION
        if self._result.dry_run:
            outcome.written = {outcome.path: [case["id"] for case in cases]}
            return
        outcome.written = destination.write(
            cases, introduction, replacing=bool(self._model or requests)
        )
        advice = [_READ_FIRST] if requests else []
        if self._model:
            advice.append("The cases are model-written: read them before you trust a verdict.")
        else:
            advice.append("Fill in each TODO. Until then, `run` leaves its case out.")
        self._result.notes += [note for note in advice if note not in self._result.notes]

    def _blank_fix(self, destination: Destination, case_id: str) -> Json:
        for case in destination.suite.cases:
            if case.id == case_id:
                message = (
                    f'there is a case "{case_id}" already, at {case.place.file}:{case.place.line}'
                )
                raise UsageError(message, "choose a new id")
        commit = None
        if top := subjects.repository_top(destination.suite.root):
            with suppress(UsageError):
                commit = git.Git(top, self._runner.project.env).commit_of("HEAD")[:12]
        return templates.blank_fix(case_id, commit)

    async def _drafted(
        self,
        model: Model,
        destination: Destination,
        requests: list[Json] | None,
        outcome: SuiteResult,
    ) -> list[Json]:
        runner, bill, result = self._runner, self._bill, self._result
        piloting = self._wanted.pilot
        if result.dry_run:
            return []
        drafter = self._drafter(model, destination, outcome)
        drafts = await (drafter.add_checks(requests) if requests else drafter.draft())
        if drafter.errors and not drafter.answers and not any(s.written for s in result.suites):
            hint = "mend that, or run init without an agent"
            self.refusal = UsageError(f"the model drafted nothing: {drafter.errors[0]}", hint)
        elif drafter.answers:
            self.refusal = None
        checked = {draft.data["id"] for draft in drafts}
        if piloting and drafts and not bill.stopped:
            agent = self._agent or model.agent
            drafts = await pilot.keep_hard(runner, agent, destination, drafts, bill, outcome)
        if drafter.errors:
            result.status = "incomplete"
        # Written half-way, these would count as done, and the same command would not finish them.
        if self.refusal or (bill.stopped and (piloting or requests)):
            return []
        outcome.rules = _coverage(drafter, destination, drafts)
        cases = [draft.data for draft in drafts]
        earlier = {c.agent_input.prompt: c.id for c in destination.suite.cases if c.unfilled}
        if copies := [earlier[case["prompt"]] for case in cases if case.get("prompt") in earlier]:
            outcome.notes.append(f"You can delete the earlier copies with a TODO: {names(copies)}.")
        unchecked = [
            case
            for case in requests or ()
            if case["id"] not in checked and case["prompt"] not in earlier
        ]
        if unchecked:
            outcome.notes.append("Requests that got no sound check are written with a TODO.")
        elif not cases and not bill.stopped:
            outcome.notes.append(_why_nothing(outcome, has_cases=bool(destination.cases)))
            result.status = result.status if destination.cases else "incomplete"
        return with_splits([*drafts, *_unfilled(unchecked, destination)], destination.cases)

    async def _forecast(
        self, model: Model, suites: Sequence[Destination], requests: Sequence[list[Json] | None]
    ) -> InitForecast:
        """Adds up the calls and the cost of drafting and piloting for all of the suites."""
        runner, wanted = self._runner, self._wanted
        calls, usd = Range(0, 0), Range(0.0, 0.0)
        agent = (self._agent if wanted.pilot else None) or model.agent
        trial = await prices.guessed_price(runner, agent, 0, trial=True)
        for destination, own in zip(suites, requests, strict=True):
            if own == []:
                continue
            drafter = self._drafter(model, destination, SuiteResult(""))
            least, most, cases, characters = drafter.forecast(len(own) if own else None)
            piloted = cases if wanted.pilot else 0
            trials = piloted * len(pilot.SAMPLES)
            judged = MOST_STATEMENTS * trials
            call = await prices.guessed_price(runner, model.agent, characters, trial=False) or 0.0
            usd = Range(
                usd.least + least * call + piloted * (trial or 0.0),
                usd.most + (most + judged) * call + trials * (trial or 0.0),
            )
            calls = Range(calls.least + least + piloted, calls.most + most + trials + judged)
        return InitForecast(calls, None if trial is None else usd)

    def _settle(self) -> None:
        result, bill = self._result, self._bill
        calls: Counter[str] = Counter()
        for charge in bill.charges:
            calls[charge.purpose] += charge.calls
        drafter, agent = calls.pop("drafter", 0), calls.pop("baseline", 0)
        result.calls = InitCalls(drafter, agent, calls.total())
        result.cost_usd = total([0.0, *(charge.usd for charge in bill.charges)])
        if bill.stopped:
            result.status = "incomplete"
            result.notes.append(
                f"Stopped early: {bill.stopped}. What was paid for is kept, and the same command "
                "goes on from there."
            )


def _why_nothing(outcome: SuiteResult, *, has_cases: bool) -> str:
    if (
        has_cases
        and outcome.rules
        and all(rule.cases for rule in outcome.rules)
        and not outcome.drafts
    ):
        return "Every rule has a case, so nothing was added. --cases N fills the suite up to N."
    if any(dropped.by == "pilot" for dropped in outcome.dropped):
        return "Nothing was written: the agent needs no text for these. --fresh drafts others."
    if has_cases and not outcome.drafts:
        return "The model wrote no new case, so nothing was added."
    return (
        "Nothing was written, as the model gave no sound case. Try a stronger one, or run init "
        "without an agent for a template."
    )


def _coverage(drafter: Drafter, destination: Destination, new: Sequence[Draft]) -> list[Coverage]:
    cases = [*destination.cases, *(draft.case for draft in new if draft.case)]
    return [
        Coverage(rule.id, rule.text, [case.id for case in cases if rule.is_tested_by(case)])
        for rule in drafter.rules
    ]


def _unfilled(requests: Sequence[Json], destination: Destination) -> list[Draft]:
    return [Draft(destination.fitted(from_history.unfilled(case))) for case in requests]
