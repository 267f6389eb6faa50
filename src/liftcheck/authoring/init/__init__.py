"""`liftcheck init`: a template to fill in, or cases from a model, from logs or from commits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from liftcheck import registry
from liftcheck.authoring.init import from_history, next_steps, templates
from liftcheck.authoring.init.destination import Destination, destinations
from liftcheck.authoring.init.draft import with_splits
from liftcheck.authoring.init.drafting import DEFAULT_CASES
from liftcheck.authoring.init.from_commits import FromCommits, for_coding
from liftcheck.authoring.init.from_model import FromModel
from liftcheck.authoring.init.result import InitCalls, InitResult
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.engine.budget import Bill
from liftcheck.engine.progress import Progress
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.model.content import Json
from liftcheck.model.result import total
from liftcheck.options import AnyPath
from liftcheck.subjects.git import Git, repository_top

_BY_HAND = "# `liftcheck check` is free, and finds mistakes in this file.\n"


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

    @property
    def is_bare(self) -> bool:
        """Whether no flag says where the cases are to come from."""
        return self.case_id is None and self.from_history is None and not self.from_commits


async def init(
    path: AnyPath, wanted: Wanted, overrides: Mapping[str, Any], progress: Progress | None = None
) -> InitResult:
    """Adds to the suite that the path has, or starts one for each text under it."""
    async with open_runner(path, overrides, progress) as runner:
        runner.results.claim(())
        has_model = _asks_for_model(wanted, overrides)
        _refuse_conflicts(wanted, has_model=has_model)
        result = InitResult(dry_run=runner.options.dry_run)
        suites = destinations(runner, wanted.tools)
        if wanted.is_bare and not has_model:
            suites = _without_suite(suites, result.notes)
        result.suites = [suite.result for suite in suites]
        writer = _new_writer(runner, overrides) if has_model else None
        refusal = await _add_cases(runner, wanted, suites, writer, result)
        if not result.dry_run:
            if any(suite.result.written for suite in suites) and not wanted.from_commits:
                result.notes += _advice(wanted, has_model=has_model)
            if writer:
                _count_calls(writer.bill, result)
            if saved := [suite.suite for suite in suites if suite.exists]:
                going_on = (
                    for_coding(runner, overrides) if wanted.from_commits else (runner, overrides)
                )
                result.next = next_steps.after(*going_on, saved, wanted.case_id)
            runner.results.write_out(runner.masker.mask(result).files)
    # Out here, where it is not taken for a run cut short, although calls may have been made.
    if refusal:
        raise refusal
    return runner.masker.mask(result)


def _asks_for_model(wanted: Wanted, flags: Mapping[str, Any]) -> bool:
    # An agent in the settings is for runs. It drafts only on request, and sees no log or commit.
    is_named = any(map(flags.get, ("agent", "cmd", "editor", "editor_cmd")))
    is_private = wanted.from_history is not None or wanted.from_commits
    return is_named or bool((wanted.cases or wanted.pilot) and not is_private)


def _refuse_conflicts(wanted: Wanted, *, has_model: bool) -> None:
    case_id, logs = wanted.case_id, wanted.from_history
    if wanted.from_commits and (wanted.pilot or (case_id, wanted.tools, logs) != (None,) * 3):
        message = "--from-commits takes none of --case, --from-history, --pilot and --tools"
        raise UsageError(message, "run init once for each")
    if not wanted.from_commits and (wanted.setup, wanted.test) != (None, None):
        raise UsageError("--setup and --test are for coding tasks", "add --from-commits")
    is_an_id = case_id and case_id.strip() and case_id.isprintable()
    if case_id is not None and (has_model or logs is not None or not is_an_id):
        hint = "run: liftcheck init --case my-case; for drafts, give --cases"
        raise UsageError("--case takes an id, and no agent", hint)
    if wanted.pilot and not has_model:
        raise UsageError("--pilot sends your requests to a model", "name it with --agent")


def _without_suite(suites: Sequence[Destination], notes: list[str]) -> list[Destination]:
    """Picks those that can get a template, and notes the others."""
    existing = [suite.result.path for suite in suites if suite.exists]
    if len(existing) == len(suites):
        hint = "add a case with --case ID, or have a model draft some with --agent"
        raise UsageError(f"{existing[0]} exists, and init never overwrites", hint)
    notes += [f"{name} exists, and was left as it is." for name in existing]
    return [suite for suite in suites if not suite.exists]


def _new_writer(runner: Runner, flags: Mapping[str, Any]) -> Writer:
    """Makes the editor, or else the agent, the drafter. A flag counts for more than a setting."""
    options = runner.options
    if options.agent[1:] or options.model[1:]:
        which = "--agent" if options.agent[1:] else "--model"
        raise UsageError(f"init takes one {which}", "name the one that is to draft")
    by_editor = flags.get("editor") or flags.get("editor_cmd")
    if not (flags.get("agent") or flags.get("cmd")):
        by_editor = options.editor or options.editor_cmd
    if not by_editor:
        return Writer(runner, registry.agent_specs(options)[0], "drafter")
    agent = registry.agent_specs(options)[0] if options.agent or options.cmd else None
    return Writer(runner, registry.editor_spec(options, agent), "drafter")


async def _add_cases(
    runner: Runner,
    wanted: Wanted,
    suites: Sequence[Destination],
    writer: Writer | None,
    result: InitResult,
) -> UsageError | None:
    """Makes the cases and writes them. Gives the error to end with, if a search found none."""
    if wanted.from_commits:
        return await FromCommits(suites, writer, wanted.cases, wanted.setup, wanted.test).run(
            result
        )
    if wanted.case_id is not None:
        _add_blank_fix(suites, wanted.case_id.strip())
        return None
    for suite in suites:
        try:
            await suite.read_subject()
        except SuiteError as error:
            if writer or error.problems[0].code != "server-failed":
                raise
            cause = error.problems[0].message
            result.notes.append(f"The cases name no tool, as the server listed none: {cause}")
    requests: dict[Destination, list[Json]] = {suite: [] for suite in suites}
    if (logs := wanted.from_history) is not None:
        most = wanted.cases or DEFAULT_CASES
        requests = from_history.requests(suites, logs, most, result.notes, again=bool(writer))
    if writer:
        return await FromModel(runner, writer, requests, wanted.cases, piloting=wanted.pilot).run(
            result
        )
    for suite, logged in requests.items():
        if drafts := [from_history.unfilled(request, suite) for request in logged]:
            suite.write(with_splits(drafts, suite.cases), from_history.INTRODUCTION)
        else:
            suite.write(suite.template(), templates.INTRODUCTION)
    return None


def _add_blank_fix(suites: Sequence[Destination], case_id: str) -> None:
    suite = suites[0].suite
    if suites[1:]:
        raise UsageError("--case adds to one suite", f"name its skill, such as {shown(suite.root)}")
    if taken := next((case.place for case in suite.cases if case.id == case_id), None):
        message = f'there is a case "{case_id}" already, at {taken.file}:{taken.line}'
        raise UsageError(message, "choose a new id")
    top = repository_top(suite.root)
    head = Git(top, suites[0].runner.project.env).lookup("HEAD") if top else None
    suites[0].write([templates.blank_fix(case_id, head and head[:12])], _BY_HAND, replacing=False)


def _advice(wanted: Wanted, *, has_model: bool) -> Iterator[str]:
    if wanted.from_history is not None:
        yield (
            "Keys and home paths were taken out as far as they could be recognised. The cases are "
            "your private words: read them before you commit them."
        )
    if has_model:
        yield "The cases are model-written: read them before you trust a verdict."
    else:
        yield "Fill in each TODO. Until then, `run` leaves its case out."


def _count_calls(bill: Bill, result: InitResult) -> None:
    calls: Counter[str] = Counter()
    for charge in bill.charges:
        calls[charge.purpose] += charge.calls
    drafter, agent = calls.pop("drafter", 0), calls.pop("baseline", 0)
    result.calls = InitCalls(drafter, agent, calls.total())
    result.cost_usd = total([0.0, *(charge.usd for charge in bill.charges)])
