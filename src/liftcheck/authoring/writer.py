"""The drafter or the editor: a model that is asked once for each reply, outside any trial."""

from collections.abc import Callable

from liftcheck import limits
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.model import Model
from liftcheck.engine.roles import new_agent
from liftcheck.engine.runner import Runner
from liftcheck.model.agent import AgentSpec, Confinement, Isolation
from liftcheck.model.transcript import Outcome


class Writer:
    def __init__(self, runner: Runner, spec: AgentSpec, role: str) -> None:
        self.agent = new_agent(runner, spec, role)
        self.bill = Bill()
        # How many replies came from the store.
        self.reused = 0
        self._runner = runner
        timeout = runner.options.timeout or limits.TRIAL_SECONDS
        self._model = Model(role, self.agent, runner.answers, timeout, tries=1)

    async def ask(
        self,
        prompt: str,
        readable: Callable[[str], object],
        *,
        key: str | None = None,
        isolation: Isolation | None = None,
        shared_prefix: int = 0,
    ) -> Outcome:
        """Asks the model, and masks keys both ways. A `readable` reply is stored for later runs."""
        runner = self._runner
        confinement: Confinement = "off" if runner.options.no_sandbox else "default"
        runner.results.begin()
        async with runner.pool.permit(self.bill) as permit:
            async with permit.queue:
                await permit.reserve_if_possible([self._model.purpose])
            answer = await self._model.ask(
                runner.masker.mask(prompt),
                key=key or keys.reply(self.agent.identity, "drafter", prompt),
                permit=permit,
                readable=readable,
                isolation=isolation or Isolation(confinement=confinement, env=runner.project.env),
                shared_prefix=shared_prefix,
            )
        self.reused += self._model.is_reused(answer)
        return runner.masker.mask(answer.outcome)
