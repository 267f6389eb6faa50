"""One command's run: it owns the environment, the store, the budget, the judge and the pool."""

import asyncio
import os
import secrets
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from liftcheck import lint, registry, reports, subjects
from liftcheck.checks import Grading
from liftcheck.diagnostics import (
    CutShortError,
    LiftcheckError,
    Problem,
    StoreError,
    SuiteError,
    UsageError,
)
from liftcheck.engine.answers import Answers
from liftcheck.engine.budget import GIVE_A_PRICE, Budget, Charge, Cost
from liftcheck.engine.calls import Executor, LocalExecutor, RetryingAgent
from liftcheck.engine.checkouts import Checkouts
from liftcheck.engine.comparison import PlannedComparison, RunningComparison
from liftcheck.engine.judge import Judge, Judgements, JudgeSession
from liftcheck.engine.pool import Pool, first_failure
from liftcheck.engine.scheduler import Progress, Scheduler, Wanted
from liftcheck.engine.sources import LiveTrials, time_limit
from liftcheck.engine.user import SimulatedUser
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Isolation, Task
from liftcheck.model.record import ComparisonRecord, Run, Trial
from liftcheck.model.result import Notice
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case, CaseInput, Suite
from liftcheck.model.transcript import Outcome, Transcript, TrialError
from liftcheck.options import AnyPath, resolve
from liftcheck.project import Project, select
from liftcheck.store import exported
from liftcheck.system import dotenv, patterns, platform, sandbox, workspace

T = TypeVar("T")

_FILES_A_JOB = 8
_SPARE_FILES = 128


class Runner:
    """Use it as `async with Runner(path, options) as runner`."""

    def __init__(
        self, path: AnyPath, overrides: Mapping[str, Any], progress: Progress | None = None
    ) -> None:
        """`overrides` holds flags or keyword arguments, by the names of `Options`."""
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.project = project = Project(path)
        self.options = options = resolve(overrides, project.settings.options)
        self.progress = progress or Progress()
        self.masker = project.masker
        self.store = project.store(options.store)
        self.budget = Budget(options.max_cost, options.max_trials)
        self.answers = Answers(self.store, self.masker, self.id, fresh=options.fresh)
        self.versions = subjects.Versions(options.timeout, project.env)
        self.checkouts = Checkouts(project.top, project.env, self.progress.say)
        self.suite_warnings: list[Problem] = []
        # Suites that were not run, and why.
        self.passed_over: list[Notice] = []
        self.out = Path(options.out).expanduser().resolve() if options.out else None
        self._pool = Pool(options.jobs, take_turns=self.budget.limited)
        self._scheduler = Scheduler(self._pool, self.budget, self.masker, self.progress)
        self._closing = AsyncExitStack()
        self._comparisons = 0
        self._said_of_billing: set[str] = set()
        self._is_ready = self._shows_dotenv = False

    async def __aenter__(self) -> Self:
        if self.options.sandbox:
            sandbox.require(not self.options.no_network, self.project.env)
        workspace.sweep()
        platform.allow_open_files(_FILES_A_JOB * self.options.jobs + _SPARE_FILES)
        await self._closing.enter_async_context(self.versions)
        self._closing.callback(patterns.release)
        self._closing.callback(self.checkouts.close)
        if self.options.dry_run:
            self.budget.stop("this is a dry run")
        if registry.check_keys():
            self._show_dotenv()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        await self._closing.__aexit__(kind, error, trace)
        if error is None:
            self.store.end(self.id)
        if isinstance(error, LiftcheckError):
            # It may quote what a server or a script printed, with a key from `.env`.
            vars(error).update(self.masker.mask(vars(error)))
            error.args = self.masker.mask(error.args)
        # Exit code 2 promises that nothing was spent.
        if isinstance(error, StoreError | UsageError) and self.budget.calls:
            hint = f"{error.hint}; the same command resumes from the trials that were saved"
            raise CutShortError(error.message, hint) from error

    @property
    def judges(self) -> dict[str, AgentIdentity]:
        session = self._scheduler.judges
        return {judge.name: judge.agent.identity for judge in session.judges} if session else {}

    @property
    def user(self) -> RetryingAgent | None:
        return self._scheduler.user.agent if self._scheduler.user else None

    @property
    def judge(self) -> RetryingAgent | None:
        """The first, where there are several."""
        return self._scheduler.judges.judges[0].agent if self._scheduler.judges else None

    def judge_calls(self, case: Case) -> int:
        return self._scheduler.judges.calls(case) if self._scheduler.judges else 0

    def select(self, paths: Sequence[Path] = ()) -> list[tuple[Suite, tuple[Case, ...]]]:
        """Every suite with its chosen cases. One invalid suite stops them all."""
        loaded = self.project.load(paths)
        self.masker.spare(case.id for suite in loaded.suites for case in suite.cases)
        blockers = [problem for suite in loaded.suites for problem in lint.blockers(suite)]
        problems = [self.masker.mask(each) for each in (*loaded.problems, *blockers)]
        if any(problem.severity == "error" for problem in problems):
            raise SuiteError(problems)
        self.suite_warnings = problems
        for problem in self.project.settings.warnings:
            self.progress.say(self.masker.mask(str(problem)))
        chosen = select(loaded.suites, self.options, written=(self.store.folder, self.out))
        self._say_unfilled([case for _, cases in chosen for case in cases])
        return [self.checkouts.resolve(suite, cases) for suite, cases in chosen]

    def agent(self, spec: AgentSpec, role: str = "agent") -> RetryingAgent:
        """Cheap: nothing is started until the first call."""
        project, options = self.project, self.options
        if registry.runs_in_process(spec):
            self._show_dotenv()
        spec = replace(
            spec,
            env=project.env,
            openai_api=options.openai_api,
            prices=dict(options.prices),
            from_dotenv=frozenset(project.dotenv),
            on_download=self.progress.downloading,
        )
        agent = registry.agent(spec)
        executor: Executor = LocalExecutor(agent)
        if options.cluster and role == "agent":
            from liftcheck.engine.cluster import ClusterExecutor

            executor = ClusterExecutor(options.cluster, registry.agent, spec, agent)
        else:
            # A cluster's workers pay with their own keys and logins.
            self._say_who_pays(agent.identity.name, agent.abilities)
        if options.max_cost is not None and not agent.abilities.priced:
            self._say_price_unknown(f"the {role} {agent.identity.model or agent.identity.name}")
        retrying = RetryingAgent(
            role, agent.identity, agent.abilities, executor, self.budget, self.masker, options.jobs
        )
        self._closing.push_async_callback(retrying.close)
        return retrying

    def appoint_judge(self, cases: Sequence[Case], agent: AgentSpec | None) -> None:
        """Only where a case needs one, to grade or to play a mocked server; and so for the user."""
        options, limit = self.options, time_limit(self.options.timeout)
        cases = [case for case in cases if not case.unfilled]
        hired: list[tuple[AgentSpec, RetryingAgent]] = []
        for case in cases:
            if case.judged or (agent and case.agent_input.has_played_tools):
                specs = registry.judge_specs(options, agent, case.id)
                if not (options.judge or options.judge_cmd):
                    self.progress.say(f"{specs[0].name} is also the judge; --judge names another.")
                hired = [(spec, self.agent(spec, "judge")) for spec in specs]
                names = [registry.label(spec) for spec in specs]
                judges = [
                    Judge(
                        f"{name} ({number})" if names.count(name) > 1 else name,
                        *(model, self.answers, self.budget, limit),
                    )
                    for number, (name, (_, model)) in enumerate(zip(names, hired, strict=True), 1)
                ]
                self._scheduler.judges = JudgeSession(judges, together=options.judge_together)
                break
        if agent and (talks := next((case for case in cases if case.agent_input.user), None)):
            if options.cluster:
                said = f'case "{talks.id}" has a simulated user, which cannot run on a cluster'
                raise UsageError(said, "drop --cluster, or choose other cases")
            spec = registry.user_spec(options, agent, talks.id)
            model = hired[0][1] if hired and hired[0][0] == spec else self.agent(spec, "user")
            self._scheduler.user = SimulatedUser(model, limit)

    def siblings(self, suite: Suite, *versions: Subject | None) -> subjects.Siblings:
        """The working tree's, whichever `versions` of the subject are compared."""
        options = self.options
        # One candidate's folder is no sibling of another candidate.
        named = filter(os.path.exists, map(os.path.expanduser, options.candidate))
        return self.project.siblings(suite, options.siblings, *versions, but=list(map(Path, named)))

    def grading(
        self,
        suite: Suite,
        subject: Subject | None,
        model: str | None,
        *,
        against_without: bool,
        siblings: subjects.Siblings | None = None,
    ) -> Grading:
        """How both arms of a comparison are isolated and graded. `subject` is the candidate's."""
        siblings = siblings or self.siblings(suite, subject)
        own_names = (subject.name, *subject.skills) if subject else ()
        places = (self.project.top, suite.root, suite.subject, *suite.private, *siblings.folders)
        places += self.checkouts.hidden_paths(suite)
        isolation = Isolation(
            hidden_paths=tuple(dict.fromkeys(str(place) for place in places if place)),
            hidden_names=own_names,
            sandbox=self.options.sandbox,
            network=not self.options.no_network,
            env=self.project.env,
            subject_text=subject.text if subject else None,
            subject_pages=subjects.main_pages(subject),
            checkouts=self.checkouts.ready,
        )
        return Grading(
            suite.scoring,
            against_without,
            skills=subject.skills if subject else (),
            hidden_names=(*own_names, *filter(None, [model])),
            isolation=isolation,
            custom=registry.checks(),
            siblings=siblings.skills,
        )

    def live(
        self,
        suite: Suite,
        arm: Arm,
        agent: RetryingAgent,
        grading: Grading,
        avoid: Callable[[], Collection[str]] = tuple,
    ) -> LiveTrials:
        """Sources with the same content share their trials, with one call in flight for each."""
        trials = LiveTrials(suite, arm, agent, grading, self.answers, self.options.timeout, avoid)
        trials.player = self.judge.identity if self.judge else None
        trials.user = self.user.identity if self.user else None
        return trials

    async def compare(self, *planned: PlannedComparison) -> list[ComparisonRecord]:
        """Runs them together, and saves their results in this order."""
        self._get_ready()
        planned = tuple([await self._with_checkouts(each) for each in planned])
        first, self._comparisons = self._comparisons + 1, self._comparisons + len(planned)
        names = [f"{self.id}.{number}" for number in range(first, self._comparisons + 1)]
        running = [
            RunningComparison(name, each, self._scheduler, self.store)
            for name, each in zip(
                [self.id] if self._comparisons == 1 else names, planned, strict=False
            )
        ]
        records = []
        with first_failure():
            async with asyncio.TaskGroup() as group:
                work = self._pool.enrol([each.run(self.progress) for each in running])
                for each, task in zip(running, list(map(group.create_task, work)), strict=True):
                    await asyncio.wait([task])
                    if not task.exception():
                        result, spec = self.masker.mask(each.result()), each.spec
                        records.append(self.store.runs.finish(result, self.masker.conceal(spec)))
        return records

    async def trials(self, wanted: Wanted, cost: Cost) -> list[Trial | None]:
        """Graded trials outside any comparison. None where the run stopped before one began."""
        self._get_ready()
        for source, case in dict.fromkeys((source, slot.case) for source, slot in wanted):
            if isinstance(source, LiveTrials):
                await self._prepare(source, [case])
        found: list[Trial | None] = [None] * len(wanted)
        await self._scheduler.draw(wanted, cost, found.__setitem__, Judgements())
        return found

    async def ask(
        self,
        agent: RetryingAgent,
        role: str,
        prompt: str,
        key: str,
        cost: Cost,
        isolation: Isolation | None = None,
        keep: Callable[[str], object] = lambda reply: True,
    ) -> tuple[Outcome, bool]:
        """One plain model call within the budget, such as a drafter's, and whether it was reused.

        A reply that `keep` approves is stored under `key`, and no later run pays for it.
        """
        if stored := self.answers.earlier(agent.identity, key):
            return stored[0].outcome, True
        if agent.stopped:
            return TrialError("agent", agent.stopped), False
        self._get_ready()
        async with self._pool.turn():
            reservation = await self.budget.reserve(cost, [role])
        if reservation is None:
            return TrialError("harness", f"the {role} was not asked: {cost.stopped}"), False
        cost.charges.add(charge := Charge(role))
        task = Task(CaseInput(prompt), bare=True)
        isolation = isolation or Isolation(env=self.project.env)
        self.budget.begin(reservation, role)
        limit = time_limit(self.options.timeout)
        outcome = await agent.call(task, isolation, limit, reservation, charge)
        self.budget.release(reservation)
        outcome = self.masker.mask(outcome)
        if isinstance(outcome, Transcript) and keep(outcome.reply):
            kept = Transcript(
                outcome.reply,
                usage=outcome.usage,
                ending_reason=outcome.ending_reason,
            )
            self.answers.save(key, kept, reusable=True)
        return outcome, False

    async def together(self, work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Overlaps work that calls `trials` or `ask`. A limit cuts it alike whatever the timing."""
        return await self._pool.together(work)

    def finish(self, records: Sequence[ComparisonRecord]) -> Run:
        """Also writes `--out`."""
        run = Run(records, passed_over=self.passed_over)
        if self.out is None:
            return run
        self._get_ready()
        judgements = [j for each in records for j in self.store.outcomes.judgements(each.result.id)]
        result = msgspec.json.format(msgspec.json.encode(run.to_dict()))
        try:
            exported.write(self.out, records, judgements, self.options.shard)
            (self.out / "result.json").write_bytes(result + b"\n")
            (self.out / "summary.md").write_text(reports.render("md", records), encoding="utf-8")
        except OSError as error:
            raise CutShortError(
                f"cannot write to --out {self.out}: {error.strerror}",
                f"the run is in the store: see `liftcheck report {run.id}`",
            ) from error
        return run

    def write_out(self, files: Callable[[], Mapping[str, str | None]]) -> None:
        """`--out` for a command whose result is no comparison. None deletes an earlier file."""
        if self.out is None:
            return
        self._get_ready()
        try:
            for name, text in {**files(), exported.UNFINISHED_FILE: None}.items():
                if text is None:
                    (self.out / name).unlink(missing_ok=True)
                else:
                    (self.out / name).write_bytes(text.encode(errors="surrogateescape"))
        except OSError as error:
            raise CutShortError(
                f"cannot write to --out {self.out}: {error.strerror}",
                "the trials are in the store, so the same command need not pay again",
            ) from error

    async def _with_checkouts(self, planned: PlannedComparison) -> PlannedComparison:
        source, spec = planned.sources.get("candidate"), planned.spec
        if not isinstance(source, LiveTrials):
            return planned
        cases = (*spec.plan.cases, *spec.candidate_only, *spec.left_to_people)
        notices = await self._prepare(source, cases)
        return planned._replace(spec=replace(spec, notices=(*spec.notices, *notices)))

    async def _prepare(self, source: LiveTrials, ids: Iterable[str]) -> list[Notice]:
        tasks = [case for name in ids if (case := source.cases[name]).agent_input.checkout]
        if tasks and self.options.cluster:
            raise UsageError(
                f'case "{tasks[0].id}" has `repo` or `setup`, which cannot run on a cluster',
                "split the work with --shard instead",
            )
        if tasks and "files" not in source.agent.abilities.reports:
            raise UsageError(
                f'case "{tasks[0].id}" has `repo` or `setup`, but this agent works in no folder',
                "use a coding agent, --cmd or a Python function, or leave it out with --case",
            )
        return await self.checkouts.prepare(tasks, source.grading.isolation)

    def _get_ready(self) -> None:
        """Before the first call, so that a folder that cannot be written costs nothing."""
        if self._is_ready:
            return
        if self.out and not self.options.dry_run:
            try:
                self.out.mkdir(parents=True, exist_ok=True)
                exported.begin(self.out, self.id)
            except OSError as error:
                message = f"cannot write to --out {self.out}: {error.strerror}"
                raise UsageError(message, "name a folder that can be written") from error
        self._closing.enter_context(self.store.database.connected())
        if not self.options.dry_run:
            self.store.begin(self.id)
        self._is_ready = True

    def _say_unfilled(self, cases: Sequence[Case]) -> None:
        blank = [case for case in cases if case.unfilled]
        if blank and len(blank) == len(cases):
            where = f"{blank[0].place.file}:{blank[0].place.line}"
            raise UsageError(
                f"nothing was run: every case still holds a TODO from `init`, as at {where}",
                "fill them in, or have a model draft cases: liftcheck init PATH --agent NAME",
            )
        if blank:
            self.progress.say(lint.unfilled_notice(blank).message)

    def _show_dotenv(self) -> None:
        if not self._shows_dotenv:
            self._closing.enter_context(dotenv.shown(self.project.dotenv))
            self._shows_dotenv = True

    def _say_who_pays(self, name: str, abilities: Abilities) -> None:
        billed = [f"{name} is billed to {abilities.payer}"] if abilities.payer else []
        for sentence in (*billed, *abilities.billing_notes):
            if sentence not in self._said_of_billing:
                self._said_of_billing.add(sentence)
                self.progress.say(self.masker.mask(f"{sentence}."))

    def _say_price_unknown(self, who: str) -> None:
        said = self.masker.mask(f"the price of {who} is unknown, so --max-cost cannot hold")
        if self.options.max_trials is None and not self.options.dry_run:
            raise UsageError(said, f"{GIVE_A_PRICE}, or limit the run with --max-trials")
        self.progress.say(f"Note: {said}; only --max-trials can limit its calls.")
