"""Who takes part in a command: the agent, its judges and its user."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck import limits, registry
from liftcheck.diagnostics import UsageError
from liftcheck.engine.budget import GIVE_A_PRICE
from liftcheck.engine.calls import Executor, RetryingAgent
from liftcheck.engine.conversation import LocalExecutor
from liftcheck.engine.judge import Judge, Jury
from liftcheck.engine.model import Model
from liftcheck.engine.runner import Runner
from liftcheck.model.agent import AgentSpec
from liftcheck.model.suite import Case
from liftcheck.programs import find_program

# In a trial, an unreadable reply would waste the agent's call.
_TRIES_IN_A_TRIAL = 3


class Roles(NamedTuple):
    """The models of one comparison. With no `agent`, its replies were made elsewhere."""

    agent: RetryingAgent | None = None
    jury: Jury = Jury()
    # The first judge, where it plays mocked tools or the shell.
    mock: Model | None = None
    user: Model | None = None

    @property
    def judge(self) -> RetryingAgent | None:
        """The first judge."""
        return self.jury.judges[0].model.agent if self.jury.judges else None


def roles_for(runner: Runner, agent: RetryingAgent | None, cases: Sequence[Case]) -> Roles:
    """Gives the agent the judges and the user that these cases need, and no others."""
    cases = [case for case in cases if not case.unfilled]
    judged = (c for c in cases if c.judged or (agent and c.agent_input.has_played_tools))
    jury = _jury(runner, agent, case) if (case := next(judged, None)) else Jury()
    judge = jury.judges[0].model.agent if jury.judges else None
    mock = _model(runner, "mock", judge, _TRIES_IN_A_TRIAL) if judge else None
    if not (agent and (talking := [case for case in cases if case.agent_input.user])):
        return Roles(agent, jury, mock)
    spec = registry.user_spec(runner.options, agent.spec, talking[0].id)
    user = judge if judge and judge.spec == spec else new_agent(runner, spec, "user")
    return Roles(agent, jury, mock, _model(runner, "user", user, _TRIES_IN_A_TRIAL))


def new_agent(runner: Runner, spec: AgentSpec, role: str = "agent") -> RetryingAgent:
    """Makes an agent, and says who pays for it. Nothing is started until its first call."""
    project, options = runner.project, runner.options
    if registry.runs_in_process(spec) and not options.dry_run:
        runner.export_dotenv()
    spec_here = replace(
        project.access.equip(spec),
        on_download=runner.progress.downloading,
        find_program=partial(find_program, project, options),
    )
    agent = registry.agent(spec_here)
    identity, abilities = agent.identity, agent.abilities
    executor: Executor = LocalExecutor(agent, runner.checkouts.ready)
    if options.cluster and role == "agent":
        from liftcheck.engine.cluster import ClusterExecutor

        executor = ClusterExecutor(
            options.cluster, registry.agent, spec_here, agent, runner.checkouts
        )
    else:
        # A cluster's workers pay with their own keys and logins.
        billed = [f"{identity.name} is billed to {abilities.payer}"] if abilities.payer else []
        for sentence in (*billed, *abilities.billing_notes):
            runner.say_once(f"{sentence}.")
    for sentence in project.access.describe(spec) if role == "agent" else ():
        runner.say_once(sentence)
    if runner.budget.is_chosen and not abilities.priced:
        _refuse_unknown_price(runner, f"the {role} {identity.model or identity.name}")
    retrying = RetryingAgent(
        role, spec, agent, executor, runner.budget, runner.masker, options.jobs
    )
    runner.closing.push_async_callback(retrying.close)
    return retrying


def _jury(runner: Runner, agent: RetryingAgent | None, needed_by: Case) -> Jury:
    options = runner.options
    specs = registry.judge_specs(options, agent.spec if agent else None, needed_by.id)
    if not (options.judge or options.judge_cmd):
        runner.say_once(f"{specs[0].name} is also the judge; --judge names another.")
    labels = list(map(registry.label, specs))
    judges: list[Judge] = []
    for index, (label, spec) in enumerate(zip(labels, specs, strict=True)):
        model = _model(runner, "judge", new_agent(runner, spec, "judge"), _TRIES_IN_A_TRIAL)
        identity = model.agent.identity
        # Two functions can look alike, and must not be given each other's replies.
        has_twin = any(judge.model.agent.identity == identity for judge in judges)
        name = f"{label} ({index + 1})" if labels.count(label) > 1 else label
        judges.append(Judge(name, model, (identity, index) if has_twin else identity))
    return Jury(judges, options.judge_together)


def _model(runner: Runner, purpose: str, agent: RetryingAgent, tries: int) -> Model:
    timeout = runner.options.timeout or limits.TRIAL_SECONDS
    return Model(purpose, agent, runner.answers, timeout, tries=tries)


def _refuse_unknown_price(runner: Runner, who: str) -> None:
    """Refuses a --max-cost that cannot hold, unless --max-trials limits the calls."""
    message = runner.masker.mask(f"the price of {who} is unknown, so --max-cost cannot limit it")
    if runner.options.max_trials is None and not runner.options.dry_run:
        raise UsageError(message, f"{GIVE_A_PRICE}, or limit the run with --max-trials")
    runner.progress.say(f"Note: {message}; only --max-trials can limit its calls.")
