"""`init --from-commits`: coding tasks from the commits that changed both code and tests."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from liftcheck import limits, registry
from liftcheck.authoring.init import next_steps, target
from liftcheck.authoring.init.destination import Destination, existing_suite
from liftcheck.authoring.init.drafting import MODEL_FLAGS, new_drafter
from liftcheck.authoring.init.from_commits.ecosystems import NO_COMMAND, Proposer, TaskCommands
from liftcheck.authoring.init.from_commits.history import (
    NO_CANDIDATE,
    Commit,
    History,
    UnfitError,
)
from liftcheck.authoring.init.from_commits.proof import (
    CANNOT_RUN,
    FAILS_AFTER,
    MENDABLE,
    NEEDS_PACKAGES,
    SETUP_FAILS,
    Proof,
)
from liftcheck.authoring.init.from_commits.request import (
    SAYS_TOO_LITTLE,
    RequestWriter,
    request_in,
)
from liftcheck.authoring.init.result import (
    Dropped,
    InitCalls,
    InitForecast,
    InitResult,
    SuiteResult,
)
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import count, names, one_line, visible
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.model import Model
from liftcheck.engine.plan import prices
from liftcheck.engine.roles import ask_writer
from liftcheck.engine.runner import Runner
from liftcheck.formats import locate
from liftcheck.model.content import File, Json, digest
from liftcheck.model.result import Range, total
from liftcheck.model.transcript import TrialError
from liftcheck.system import folders, platform, sandbox

_DEFAULT_TASKS = 20
_USUAL_PROMPT = 8_000
_FAILURES_IN_A_ROW = 5
_WORDS_IN_AN_ID = 3
_LINES_OF_OUTPUT = 4
# pip's own "error:" only says that a subprocess failed.
_NAMES_AN_ERROR = re.compile(
    r"\s*(ERROR\b|FAILED |E  |[\w.]+Error\b|npm error |error(?!: subproc))"
)
_INTRODUCTION = """\
# Each task is a past commit: the agent starts from its parent, and the commit's tests judge the
# work. Read the requests, and mend or delete any that asks for less than its tests check.
"""
_UNSHALLOW = "run `git fetch --unshallow`; in GitHub Actions, give checkout `fetch-depth: 0`"


class _Candidate(NamedTuple):
    commit: Commit
    commands: TaskCommands
    writer: RequestWriter


class FromCommits:
    """One command. `setup` and `test` are the user's own, and `size` is `--cases`."""

    def __init__(
        self,
        runner: Runner,
        overrides: Mapping[str, Any],
        size: int | None,
        setup: str | None,
        test: str | None,
    ) -> None:
        platform.require_posix("--from-commits")
        project, options = runner.project, runner.options
        self.refusal: UsageError | None = None
        self._runner, self._overrides, self._size = runner, overrides, size or _DEFAULT_TASKS
        existing = existing_suite(project, locate.root_of(project.path))
        homes = [target.SuiteHome(existing.root)] if existing else target.find(project.path, None)
        if existing:
            target.refuse_other_text(project.path, existing)
        if homes[1:] or "tools" in homes[0].header:
            example = shown(homes[0].root) if homes[1:] else "AGENTS.md"
            raise UsageError("--from-commits makes tasks for one text", f"name it, as in {example}")
        self._home = homes[0]
        self._destination = Destination(project, self._home)
        self._history = History(self._destination.suite, project.env)
        self._proposer = Proposer(self._history, setup, test, project.env)
        self._outcome = SuiteResult(shown(self._destination.suite.path))
        self._result = InitResult(dry_run=options.dry_run, suites=[self._outcome])
        self._bill = Bill()
        # An agent in the settings is for runs, so that a bare `init` never spends.
        is_named = any(map(overrides.get, MODEL_FLAGS))
        self._model = new_drafter(runner, overrides) if is_named else None
        self._failed_installs: set[str] = set()
        self._failures: list[UnfitError] = []

    async def run(self) -> InitResult:
        runner, destination, result = self._runner, self._destination, self._result
        destination.arm = await runner.versions.working(destination.suite)
        if not result.dry_run:
            destination.require_writable()
            if not runner.options.no_sandbox:
                sandbox.require(not runner.options.no_network, runner.project.env, "a task's test")
        sources = (case.source or "" for case in destination.suite.cases)
        taken = {source[7:19] for source in sources if source.startswith("commit ")}
        had = len(taken)
        await self._add_until_enough(taken)
        self._conclude(len(taken), had)
        if self._model and result.dry_run:
            calls, agent = len(taken) - had, self._model.agent
            usd = await prices.guessed_price(runner, agent, _USUAL_PROMPT, trial=False)
            cost = None if usd is None else Range(0.0, calls * usd)
            result.forecast = InitForecast(Range(0, calls), cost)
        return runner.masker.mask(result)

    async def _add_until_enough(self, taken: set[str]) -> None:
        """Adds tasks to the suite, and their commits to `taken`."""
        for candidate in self._candidates(taken):
            commit = candidate.commit
            status = f"{len(taken)} of {count(self._size, 'task')}"
            self._runner.progress.step(f"{status}; trying {commit.hash[:7]}")
            try:
                await self._add(candidate)
            except UnfitError as unfit:
                self._drop(commit.hash, unfit)
                self._failures += [unfit] if unfit.reason in MENDABLE else []
                cause = one_line(_telling_lines(unfit.detail)[-1], 100)
                self._say(commit, f"dropped, as {unfit.reason}" + (cause and f" ({cause})"))
            except UsageError as error:
                if self._outcome.written or self._bill.charges:
                    self._stop(error.message)
                    self.refusal = error if not (taken or self._bill.stopped) else None
                    break
                raise
            else:
                taken.add(commit.hash[:12])
                self._failures.clear()
            if len(self._failures) >= _FAILURES_IN_A_ROW:
                self._outcome.notes.append(
                    f"Older commits were not tried, as {_FAILURES_IN_A_ROW} in a row could not be"
                    " made to pass. --setup and --test give other commands."
                )
                break

    def _candidates(self, taken: set[str]) -> Iterator[_Candidate]:
        """Yields the commits that are worth running, the newest first, until enough are `taken`."""
        changes = set()
        for name in self._history.recent():
            if len(taken) >= self._size:
                return
            try:
                commit = self._history.read(name)
                writer = RequestWriter(self._history, commit)
                change = digest(commit.subject.partition(" (#")[0], writer.added)
                if change in changes and name[:12] not in taken:
                    raise UnfitError("a later commit makes the same change")
                changes.add(change)
                if name[:12] in taken:
                    continue
                commands = self._proposer.commands(commit)
                if not self._model:
                    writer.from_message()
            except UnfitError as unfit:
                self._drop(name, unfit)
            else:
                yield _Candidate(commit, commands, writer)

    async def _add(self, candidate: _Candidate) -> None:
        """Proves the task and writes it. Raises UnfitError if it is none."""
        commit, commands, writer = candidate
        if commands.setup:
            self._runner.say_once(
                f"Installing, outside the sandbox: {visible('; '.join(commands.setup))}"
            )
        case = self._case(commit, commands)
        if self._result.dry_run:
            self._say(commit, f"would run {visible(commands.test[-1])}")
            self._outcome.written.setdefault(self._outcome.path, []).append(case["id"])
            return
        tests = self._history.files(commit.tests)
        note = self._runner.checkouts.cache / "unfit-commits" / digest(commit.hash, commands)
        if note.is_file() and not self._runner.options.fresh:
            raise UnfitError(note.read_text(encoding="utf-8"), "as an earlier command found")
        self._say(commit, f"running {one_line(commands.test[-1], 120)}")
        try:
            case = await self._proven(candidate, case, tests)
        except UnfitError as unfit:
            # Remembered, so that a second try does not take a flaky test for a sound one.
            if unfit.reason not in MENDABLE:
                with suppress(OSError):
                    note.parent.mkdir(exist_ok=True)
                    note.write_text(unfit.reason, encoding="utf-8")
            raise
        model = self._model
        request = await self._rewritten(model, writer) if model else writer.from_message()
        self._write(case | {"prompt": self._runner.masker.mask(request)}, tests)
        self._say(commit, "kept")

    def _case(self, commit: Commit, commands: TaskCommands) -> Json:
        destination = self._destination
        root = destination.suite.root
        words = re.findall(r"[^\W\d_]{4,}", commit.subject)[:_WORDS_IN_AN_ID]
        stem = "-".join((commit.hash[:7], *words))
        # An id that names a folder of hidden tests is taken, even if its case is gone.
        hidden = {path.name for path in (root / "evals/hidden").glob("*")}
        return {
            "id": destination.free_id(stem, hidden),
            "source": f"commit {commit.hash[:12]}",
            "prompt": "To be written.",
            "timeout": f"{limits.TASK_SECONDS // 60}m",
            "repo": {"path": os.path.relpath(self._history.folder, root), "ref": commit.parent},
            **({"setup": {"command": commands.setup}} if commands.setup else {}),
            "test": {"command": commands.test, "timeout": f"{limits.TEST_SECONDS // 60:g}m"},
        }

    async def _proven(self, candidate: _Candidate, case: Json, tests: tuple[File, ...]) -> Json:
        """Proves the task with an install that others can share, or else with one of its own."""
        commit = candidate.commit
        earlier = self._proposer.first_with_same_dependencies(commit.parent)
        if "setup" in case and earlier not in (commit.parent, *self._failed_installs):
            sharing = case | {"setup": case["setup"] | {"ref": earlier}}
            try:
                await self._prove(candidate, sharing, tests)
            except UnfitError as unfit:
                if unfit.reason not in (SETUP_FAILS, CANNOT_RUN, FAILS_AFTER):
                    raise
                self._failed_installs |= {earlier} if unfit.reason == SETUP_FAILS else set()
            else:
                return sharing
        await self._prove(candidate, case, tests)
        return case

    async def _prove(self, candidate: _Candidate, case: Json, tests: tuple[File, ...]) -> None:
        destination = self._destination
        read = destination.read(destination.fitted(case), strict=False)
        if isinstance(read, str):
            raise UnfitError(CANNOT_RUN, read)
        subject, commit = destination.arm.subject, candidate.commit
        proof = Proof(self._runner, self._history, destination.suite, subject, read, tests)
        try:
            await proof.run(commit, candidate.writer.added)
        except UnfitError as unfit:
            if unfit.reason == FAILS_AFTER and self._proposer.changes_dependencies(commit):
                raise UnfitError(NEEDS_PACKAGES, unfit.detail) from None
            raise

    async def _rewritten(self, model: Model, writer: RequestWriter) -> str:
        runner = self._runner
        prompt = runner.masker.mask(writer.question())
        key = keys.reply(model.agent.identity, "drafter", prompt)
        answer = await ask_writer(runner, model, prompt, key, self._bill, readable=request_in)
        self._outcome.reused += model.is_reused(answer)
        if isinstance(answer.outcome, TrialError):
            cause = self._bill.stopped or f"the agent wrote nothing: {answer.outcome.cause}"
            raise UsageError(one_line(cause), "mend that, or run init without an agent")
        return writer.from_reply(answer.outcome.reply)

    def _write(self, case: Json, tests: tuple[File, ...]) -> None:
        """Adds the task to the suite at once, so that an interrupted command loses none."""
        destination, place = self._destination, f"evals/hidden/{case['id']}"
        # Under their own names, the project's runner and compiler would pick the copies up.
        copies = [File(f"{file.path}.hidden", file.content, file.executable) for file in tests]
        listed = [{"from": f"{place}/{file.path}.hidden", "to": file.path} for file in tests]
        tags = {"tags": ["model-written"]} if self._model else {}
        case = destination.fitted(case | tags | {"test_files": listed})
        folder = destination.suite.root / place
        try:
            folders.write(copies, folder)
            if isinstance(fault := destination.read(case, strict=False), str):
                raise UnfitError(CANNOT_RUN, fault)
            written = destination.write([case], _INTRODUCTION, replacing=True)
        except (OSError, UnfitError, UsageError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                hint = "check its permissions, and the room on the disk"
                raise UsageError(f"cannot write {shown(folder)}: {error.strerror}", hint) from None
            raise
        for file, ids in written.items():
            self._outcome.written.setdefault(file, []).extend(ids)
        self._destination = Destination(self._runner.project, self._home)
        self._destination.arm = destination.arm

    def _say(self, commit: Commit, status: str) -> None:
        line = f"  {commit.hash[:7]} {one_line(commit.subject, 50)}: {status}"
        self._runner.progress.say(self._runner.masker.mask(line))

    def _drop(self, commit: str, unfit: UnfitError) -> None:
        reason = f"{unfit.reason}: {unfit.detail}" if unfit.detail else unfit.reason
        self._outcome.dropped.append(Dropped(commit[:12], "commit", reason))

    def _stop(self, cause: str) -> None:
        self._result.status = "incomplete"
        self._result.notes.append(f"Stopped early: {cause}. The same command goes on from there.")

    def _conclude(self, tasks: int, had: int) -> None:
        result, outcome, runner = self._result, self._outcome, self._runner
        by_reason = defaultdict(list)
        for dropped in outcome.dropped:
            by_reason[dropped.reason.partition(": ")[0]].append(dropped.id[:7])
        looked_at = count(tasks - had + len(outcome.dropped), "commit")
        gave = "could give" if result.dry_run else "gave"
        table = [f"{looked_at} {gave} {count(tasks - had, 'new task')}."]
        table[0] += " These were dropped:" if by_reason else ""
        for reason, commits in sorted(by_reason.items(), key=lambda pair: -len(pair[1])):
            which = "" if reason == NO_CANDIDATE else f": {names(commits, 5)}"
            table.append(f"  {len(commits):3}  {reason}{which}")
        if self._model and not result.dry_run:
            result.calls = InitCalls(sum(charge.calls for charge in self._bill.charges))
            result.cost_usd = total([0.0, *(charge.usd for charge in self._bill.charges)])
        if not tasks and result.status == "complete":
            self.refusal = self._why_nothing("\n".join(table), set(by_reason))
        outcome.notes[:0] = table
        if tasks < self._size and self._history.is_shallow:
            outcome.notes.append(f"This is a shallow clone. For more tasks, {_UNSHALLOW}.")
        elif tasks < self._size and SAYS_TOO_LITTLE in by_reason:
            outcome.notes.append("With --agent, a model writes the requests that are lacking.")
        if tasks and not result.dry_run:
            result.next = next_steps.after(
                *_for_coding(runner, self._overrides), [self._destination.suite], None
            )

    def _why_nothing(self, table: str, reasons: set[str]) -> UsageError:
        hint = "only a commit that changes code, and tests in files of their own, can be a task"
        if self._failures:
            last = self._failures[-1]
            lines = dict.fromkeys([last.detail.partition("\n")[0], *_telling_lines(last.detail)])
            table += "\nIn the last one, " + "\n".join(one_line(line, 240) for line in lines)
            hint = "give commands that work in a fresh clone, with --setup and --test"
        elif self._history.is_shallow:
            hint = f"this is a shallow clone, so {_UNSHALLOW}"
        elif NO_COMMAND in reasons:
            hint = "say how the tests are run, as in --test 'make test'"
        elif SAYS_TOO_LITTLE in reasons:
            hint = "add --agent, and a model writes the requests"
        return UsageError(f"no task could be made. {table}", hint)


def _telling_lines(output: str) -> list[str]:
    """Picks the last few lines that name an error, or else simply the last few."""
    lines = output.split("\n")
    return (list(filter(_NAMES_AN_ERROR.match, lines)) or lines)[-_LINES_OF_OUTPUT:]


def _for_coding(runner: Runner, overrides: Mapping[str, Any]) -> tuple[Runner, Mapping[str, Any]]:
    """Puts a coding agent in place of a model API, which can write requests but do no task."""
    options = runner.options
    chosen = registry.agent_specs(options)[0].name if options.agent or options.cmd else None
    if chosen not in (None, "anthropic", "openai", "local"):
        return runner, overrides
    search = runner.project.env.get("PATH")
    installed = (name for name in registry.AGENT_CLIS if shutil.which(name, path=search))
    agent = next(installed, registry.AGENT_CLIS[0])
    flags = {name: value for name, value in overrides.items() if name not in ("model", "base_url")}
    return runner.with_options(agent=(agent,), model=()), flags | {"agent": agent}
