"""`init --from-commits`: coding tasks from the commits that changed both code and tests."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence

from liftcheck import limits
from liftcheck.authoring.init.context import InitContext
from liftcheck.authoring.init.destination import writing
from liftcheck.authoring.init.from_commits import unfit
from liftcheck.authoring.init.from_commits.ecosystems import TaskCommands, commands_for
from liftcheck.authoring.init.from_commits.history import Commit, History
from liftcheck.authoring.init.from_commits.proof import Prover
from liftcheck.authoring.init.from_commits.request import RequestWriter, request_in
from liftcheck.authoring.init.from_commits.unfit import UnfitError
from liftcheck.authoring.init.result import Dropped, InitForecast
from liftcheck.authoring.writer import Writer
from liftcheck.checks.test_output import failing_lines
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import count, names, one_line, visible
from liftcheck.engine.plan import prices
from liftcheck.model.content import File, Json, digest
from liftcheck.model.result import Range
from liftcheck.model.transcript import TrialError
from liftcheck.system import folders, platform, sandbox

_DEFAULT_TASKS = 20
_USUAL_PROMPT = 8_000
_FAILURES_IN_A_ROW = 5
_WORDS_IN_AN_ID = 3
_LINES_OF_OUTPUT = 4
_INTRODUCTION = """\
# Each task is a past commit: the agent starts from its parent, and the commit's tests judge the
# work. Read the requests, and mend or delete any that asks for less than its tests check.
"""
_UNSHALLOW = "run `git fetch --unshallow`; in GitHub Actions, give checkout `fetch-depth: 0`"


class FromCommits:
    def __init__(self, context: InitContext) -> None:
        platform.require_posix("--from-commits")
        destination, *others = context.suites
        suite = destination.suite
        if others or (suite.tools and not destination.exists):
            example = shown(suite.root) if others else "AGENTS.md"
            raise UsageError("--from-commits makes tasks for one text", f"name it, as in {example}")
        self._context, self._runner, self._writer = context, context.runner, context.writer
        self._destination, self._size = destination, context.wanted.cases or _DEFAULT_TASKS
        self._history = History(suite, self._runner.project.env)
        self._prover = Prover(destination, self._history)
        sources = (case.source or "" for case in suite.cases)
        # The short hashes of the commits that were tasks already, and of those that are now.
        self._had = {source[7:19] for source in sources if source.startswith("commit ")}
        self._tasks = set(self._had)
        self._changes: set[str] = set()
        self._dropped: defaultdict[str, list[str]] = defaultdict(list)
        # Since the last task: those that other commands might have made pass.
        self._failures: list[UnfitError] = []

    async def run(self) -> None:
        """Adds tasks to the suite, and says what became of the other commits."""
        runner, destination, writer = self._runner, self._destination, self._writer
        context, result = self._context, self._context.result
        await destination.read_subject()
        if not result.dry_run:
            destination.require_writable()
            if not runner.options.no_sandbox:
                sandbox.require(not runner.options.no_network, runner.project.env, "a task's test")
        try:
            await self._search()
        except UsageError as error:
            if not (destination.result.written or (writer and writer.bill.charges)):
                raise
            result.stop_early(error.message)
            context.refusal = None if self._tasks or (writer and writer.bill.stopped) else error
        else:
            context.refusal = None if self._tasks else self._why_nothing()
        destination.result.reused = writer.reused if writer else 0
        destination.result.notes += [*self._table(), *self._advice()]
        if writer and result.dry_run:
            calls = len(self._tasks - self._had)
            usd = await prices.guessed_price(runner, writer.agent, _USUAL_PROMPT, trial=False)
            cost = None if usd is None else Range(0.0, calls * usd)
            result.forecast = InitForecast(Range(0, calls), cost)

    async def _search(self) -> None:
        """Tries the commits, the newest first, until there are enough tasks."""
        for name in self._history.recent():
            if len(self._tasks) >= self._size or len(self._failures) >= _FAILURES_IN_A_ROW:
                return
            try:
                await self._add(self._history.read(name))
            except UnfitError as error:
                self._dropped[error.reason].append(name[:7])
                self._destination.result.dropped.append(Dropped(name[:12], "commit", str(error)))

    async def _add(self, commit: Commit) -> None:
        """Makes a task of the commit, unless it is one already. Raises UnfitError if it is none."""
        runner, history, wanted = self._runner, self._history, self._context.wanted
        change = digest(commit.subject.partition(" (#")[0], commit.new_lines)
        is_repeated = change in self._changes
        self._changes.add(change)
        if commit.hash[:12] in self._had:
            return
        if is_repeated:
            raise UnfitError("a later commit makes the same change")
        before, path = history.tree(commit.parent), runner.project.env.get("PATH")
        commands = commands_for(commit, before, wanted.setup, wanted.test, path)
        request = RequestWriter(history, commit)
        prompt = "To be written." if self._writer else request.from_message()
        task = self._task(commit, commands, prompt)
        status = f"{len(self._tasks)} of {count(self._size, 'task')}"
        runner.progress.step(f"{status}; trying {commit.hash[:7]}")
        if setup := "; ".join(commands.setup):
            runner.say_once(f"Installing, outside the sandbox: {visible(setup)}")
        if runner.options.dry_run:
            self._say(commit, f"would run {visible(commands.test[-1])}")
            self._destination.write([task], _INTRODUCTION)
        else:
            self._say(commit, f"running {one_line(commands.test[-1], 120)}")
            await self._prove_and_write(commit, task, request)
        self._tasks.add(commit.hash[:12])

    async def _prove_and_write(self, commit: Commit, task: Json, request: RequestWriter) -> None:
        files = self._history.files(commit)
        try:
            task = await self._prover.proven(commit, task, files)
            if self._writer:
                prompt = self._runner.masker.mask(await _rewritten(self._writer, request))
                task |= {"prompt": prompt, "tags": ["model-written"]}
            self._write(task, [files[entry.name] for entry in commit.tests])
        except UnfitError as raised:
            # A setup has the user's keys, and may print them.
            error = UnfitError(raised.reason, self._runner.masker.mask(raised.detail))
            self._failures += [error] if error.is_mendable else []
            cause = one_line(_telling_lines(error.detail)[-1], 100)
            self._say(commit, f"dropped, as {error.reason}" + (cause and f" ({cause})"))
            raise error from None
        self._failures.clear()
        self._say(commit, "kept")

    def _task(self, commit: Commit, commands: TaskCommands, prompt: str) -> Json:
        root = self._destination.suite.root
        words = re.findall(r"[^\W\d_]{4,}", commit.subject)[:_WORDS_IN_AN_ID]
        # An id that names a folder of hidden tests is taken, even if its case is gone.
        hidden = {path.name for path in (root / "evals/hidden").glob("*")}
        return {
            "id": self._destination.free_id("-".join((commit.hash[:7], *words)), hidden),
            "source": f"commit {commit.hash[:12]}",
            "prompt": self._runner.masker.mask(prompt),
            "timeout": f"{limits.TASK_SECONDS // 60}m",
            "repo": {"path": os.path.relpath(self._history.folder, root), "ref": commit.parent},
            **({"setup": {"command": commands.setup}} if commands.setup else {}),
            "test": {
                "command": [*commands.activate, *commands.test],
                "timeout": f"{limits.TEST_SECONDS // 60:g}m",
            },
        }

    def _write(self, task: Json, tests: Sequence[File]) -> None:
        """Adds the task to the suite at once, so that an interrupted command loses none."""
        destination, place = self._destination, f"evals/hidden/{task['id']}"
        # Under their own names, the project's runner and compiler would pick the copies up.
        copies = [File(f"{file.path}.hidden", file.content, file.executable) for file in tests]
        listed = [{"from": f"{place}/{file.path}.hidden", "to": file.path} for file in tests]
        case = destination.fitted(task | {"test_files": listed})
        folder = destination.suite.root / place
        try:
            with writing(folder):
                folders.write(copies, folder)
            if isinstance(fault := destination.read(case, strict=False), str):
                raise UnfitError(unfit.CANNOT_RUN, fault)
            destination.write([case], _INTRODUCTION)
        except (UnfitError, UsageError):
            shutil.rmtree(folder, ignore_errors=True)
            raise
        destination.load()

    def _say(self, commit: Commit, status: str) -> None:
        line = f"  {commit.hash[:7]} {one_line(commit.subject, 50)}: {status}"
        self._runner.progress.say(self._runner.masker.mask(line))

    def _table(self) -> list[str]:
        """Says how many commits became tasks, and why the others did not."""
        new = len(self._tasks - self._had)
        looked_at = count(new + sum(map(len, self._dropped.values())), "commit")
        gave = "could give" if self._runner.options.dry_run else "gave"
        lines = [f"{looked_at} {gave} {count(new, 'new task')}."]
        lines[0] += " These were dropped:" if self._dropped else ""
        for reason, commits in sorted(self._dropped.items(), key=lambda pair: -len(pair[1])):
            which = "" if reason == unfit.NO_CANDIDATE else f": {names(commits, 5)}"
            lines.append(f"  {len(commits):3}  {reason}{which}")
        return lines

    def _advice(self) -> Iterator[str]:
        if len(self._failures) >= _FAILURES_IN_A_ROW:
            yield (
                f"Older commits were not tried, as {_FAILURES_IN_A_ROW} in a row could not be made "
                "to pass. --setup and --test give other commands."
            )
        if len(self._tasks) < self._size and self._history.is_shallow:
            yield f"This is a shallow clone. For more tasks, {_UNSHALLOW}."
        elif len(self._tasks) < self._size and unfit.SAYS_TOO_LITTLE in self._dropped:
            yield "With --agent, a model writes the requests that are lacking."

    def _why_nothing(self) -> UsageError:
        table = "\n".join(self._table())
        hint = "only a commit that changes code, and tests in files of their own, can be a task"
        if self._failures:
            output = self._failures[-1].detail
            lines = dict.fromkeys([output.partition("\n")[0], *_telling_lines(output)])
            table += "\nIn the last one, " + "\n".join(one_line(line, 240) for line in lines)
            hint = "give commands that work in a fresh clone, with --setup and --test"
        elif self._history.is_shallow:
            hint = f"this is a shallow clone, so {_UNSHALLOW}"
        elif unfit.NO_COMMAND in self._dropped:
            hint = "say how the tests are run, as in --test 'make test'"
        elif unfit.SAYS_TOO_LITTLE in self._dropped:
            hint = "add --agent, and a model writes the requests"
        return UsageError(f"no task could be made. {table}", hint)


async def _rewritten(writer: Writer, request: RequestWriter) -> str:
    outcome = await writer.ask(request.question(), request_in)
    if isinstance(outcome, TrialError):
        cause = writer.bill.stopped or f"the agent wrote nothing: {outcome.cause}"
        raise UsageError(one_line(cause), "mend that, or run init without an agent")
    return request.from_reply(outcome.reply)


def _telling_lines(output: str) -> list[str]:
    """Picks the last few lines that name an error, or else simply the last few."""
    return (failing_lines(output) or output.split("\n"))[-_LINES_OF_OUTPUT:]
