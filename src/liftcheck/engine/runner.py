"""The resources of one command: its project, store, budget and jobs."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from liftcheck import registry, subjects
from liftcheck.diagnostics import CutShortError, LiftcheckError, StoreError, UsageError
from liftcheck.engine.answers import AnswerCache
from liftcheck.engine.budget import Budget
from liftcheck.engine.checkouts import Checkouts
from liftcheck.engine.pool import Pool
from liftcheck.engine.progress import Progress
from liftcheck.engine.results import Results
from liftcheck.masking import Masker
from liftcheck.options import AnyPath, Options
from liftcheck.project import Project
from liftcheck.store import Store
from liftcheck.system import dotenv, folders, platform, sandbox, workers

_FILES_A_JOB = 8
_SPARE_FILES = 128


@dataclass(frozen=True)
class Runner:
    """What all parts of one command share. `open_runner` makes it, and nothing changes it."""

    id: str
    project: Project
    options: Options
    progress: Progress
    masker: Masker
    store: Store
    answers: AnswerCache
    results: Results
    budget: Budget
    pool: Pool
    versions: subjects.Versions
    checkouts: Checkouts
    # What is pushed here is closed when the command ends.
    closing: AsyncExitStack
    # Each of these acts only the first time: the first for each message.
    say_once: Callable[[str], None]
    export_dotenv: Callable[[], None]

    def with_options(self, **changes: Any) -> "Runner":
        """Gives the same resources with other choices of what to compare, or who judges."""
        return replace(self, options=replace(self.options, **changes))


@asynccontextmanager
async def open_runner(
    path: AnyPath, overrides: Mapping[str, Any], progress: Progress | None = None
) -> AsyncIterator[Runner]:
    """Opens a command's resources. `overrides` are its flags, by the names of `Options`."""
    runner = _new_runner(Project(path, overrides), progress or Progress())
    options, closing = runner.options, runner.closing
    if options.sandbox:
        sandbox.require(not options.no_network, runner.project.env)
    folders.sweep()
    platform.allow_open_files(_FILES_A_JOB * options.jobs + _SPARE_FILES)
    if options.dry_run:
        runner.budget.stop("this is a dry run")
    try:
        async with closing:
            await closing.enter_async_context(runner.versions)
            closing.callback(workers.release)
            closing.callback(runner.checkouts.ready.close)
            if registry.check_keys():
                runner.export_dotenv()
            yield runner
    except LiftcheckError as error:
        # It may quote what a server or a script printed, with a key from `.env`.
        vars(error).update(runner.masker.mask(vars(error)))
        error.args = runner.masker.mask(error.args)
        # Exit code 2 promises that nothing was spent.
        if isinstance(error, StoreError | UsageError) and runner.budget.calls:
            hint = f"{error.hint}; the same command resumes from the trials that were saved"
            raise CutShortError(error.message, hint) from error
        raise
    runner.store.end(runner.id)


def _new_runner(project: Project, progress: Progress) -> Runner:
    run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    options = project.options
    store, closing = project.store(options.store), AsyncExitStack()
    budget = Budget(options.max_cost, options.max_trials)
    return Runner(
        id=run_id,
        project=project,
        options=options,
        progress=progress,
        masker=project.masker,
        store=store,
        answers=AnswerCache(store, project.masker, run_id, fresh=options.fresh),
        results=Results(run_id, store, options, closing),
        budget=budget,
        pool=Pool(options.jobs, budget),
        versions=subjects.Versions(options.timeout, project.env, project.isolation),
        checkouts=Checkouts(project.top, project.env, progress.say),
        closing=closing,
        say_once=cache(lambda message: progress.say(project.masker.mask(message))),
        export_dotenv=cache(lambda: closing.enter_context(dotenv.shown(project.dotenv))),
    )
