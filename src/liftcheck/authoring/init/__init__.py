"""`liftcheck init`: a template to fill in, or cases from a model, from logs or from commits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from liftcheck import registry
from liftcheck.authoring.init import from_history, next_steps, templates
from liftcheck.authoring.init.context import InitContext, Wanted
from liftcheck.authoring.init.destination import Destination, destinations
from liftcheck.authoring.init.draft import with_splits
from liftcheck.authoring.init.from_commits import FromCommits
from liftcheck.authoring.init.from_model import FromModel
from liftcheck.authoring.init.result import InitCalls, InitResult
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.engine.progress import Progress
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.model.result import total
from liftcheck.options import AnyPath
from liftcheck.subjects.git import Git, repository_top

__all__ = ["Wanted", "init"]

_BY_HAND = "# `liftcheck check` is free, and finds mistakes in this file.\n"
_PRIVATE = (
    "Keys and home paths were taken out as far as they could be recognised. The cases are your "
    "private words: read them before you commit them."
)
_MODEL_WRITTEN = "The cases are model-written: read them before you trust a verdict."
_UNFILLED = "Fill in each TODO. Until then, `run` leaves its case out."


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
        context = InitContext(runner, wanted, suites, writer, result)
        await _add_cases(context)
        if not result.dry_run:
            _conclude(context, overrides)
            runner.results.write_out(runner.masker.mask(result).files)
    # Out here, where it is not taken for a run cut short, although calls may have been made.
    if context.refusal:
        raise context.refusal
    return runner.masker.mask(result)


def _asks_for_model(wanted: Wanted, flags: Mapping[str, Any]) -> bool:
    # An agent in the settings is for runs. It drafts only on request, and sees no log or commit.
    is_named = any(map(flags.get, ("agent", "cmd", "editor", "editor_cmd")))
    is_private = wanted.from_history is not None or wanted.from_commits
    return is_named or (bool(wanted.cases or wanted.pilot) and not is_private)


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


async def _add_cases(context: InitContext) -> None:
    """Makes the cases, from wherever the flags say, and writes them."""
    wanted, suites = context.wanted, context.suites
    if wanted.from_commits:
        await FromCommits(context).run()
        return
    if wanted.case_id is not None:
        _add_blank_fix(suites, wanted.case_id.strip())
        return
    for suite in suites:
        try:
            await suite.read_subject()
        except SuiteError as error:
            if context.writer or error.problems[0].code != "server-failed":
                raise
            cause = error.problems[0].message
            context.result.notes.append(
                f"The cases name no tool, as the server listed none: {cause}"
            )
    requests = {suite: [] for suite in suites} if wanted.is_bare else from_history.requests(context)
    if context.writer:
        await FromModel(context, context.writer, requests).run()
        return
    for suite, logged in requests.items():
        if drafts := [from_history.unfilled(request, suite) for request in logged]:
            suite.write(with_splits(drafts, suite.cases), from_history.INTRODUCTION)
        else:
            suite.write(suite.template(), templates.INTRODUCTION)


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


def _conclude(context: InitContext, flags: Mapping[str, Any]) -> None:
    """Adds to the result what was spent, and what the user is to do next."""
    wanted, writer, result = context.wanted, context.writer, context.result
    if writer:
        calls: Counter[str] = Counter()
        for charge in writer.bill.charges:
            calls[charge.purpose] += charge.calls
        drafter, agent = calls.pop("drafter", 0), calls.pop("baseline", 0)
        result.calls = InitCalls(drafter, agent, calls.total())
        result.cost_usd = total([0.0, *(charge.usd for charge in writer.bill.charges)])
    if any(suite.written for suite in result.suites) and not wanted.from_commits:
        result.notes += [_PRIVATE] if wanted.from_history is not None else []
        result.notes.append(_MODEL_WRITTEN if writer else _UNFILLED)
    for suite in context.suites:
        suite.load()
    if saved := [suite.suite for suite in context.suites if suite.exists]:
        result.next = next_steps.after(context.runner, flags, saved, wanted)
