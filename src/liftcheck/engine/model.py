"""One plain call to a model, as the judge, a mock, the user, the drafter and the editor make it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from liftcheck.engine.answers import AnswerCache
from liftcheck.engine.budget import Charge, Permit
from liftcheck.engine.calls import RetryingAgent
from liftcheck.model.agent import Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.record import Answer
from liftcheck.model.suite import CaseInput
from liftcheck.model.transcript import Outcome, Transcript, TrialError


class Model:
    """An agent that answers prompts for one `purpose`, with no tools and no prompt of its own."""

    def __init__(
        self,
        purpose: str,
        agent: RetryingAgent,
        answers: AnswerCache,
        timeout: float,
        *,
        tries: int,
    ) -> None:
        """`tries` is how often it is asked for a reply that can be read."""
        self.purpose = purpose
        self.agent = agent
        self._answers = answers
        self._timeout = timeout
        self._tries = tries
        self._warming: dict[str, asyncio.Event] = {}

    async def ask(
        self,
        prompt: str,
        *,
        key: str | None,
        permit: Permit,
        readable: Callable[[str], object],
        isolation: Isolation,
        images: tuple[File, ...] = (),
        shared_prefix: int = 0,
        may_reuse: bool = True,
        about: str | None = None,
    ) -> Answer:
        """Gives the answer under `key`, or else pays for one and stores it if it is `readable`.

        With no key nothing is stored. `about` is the key of the trial that the answer is kept with.
        """
        if key and may_reuse and (stored := self.stored(key)):
            return stored
        if key and (shared := await self._answers.shared(key, permit.bill)):
            return shared
        task = Task(CaseInput(prompt, fixtures=images), bare=True, shared_prefix=shared_prefix)
        charge = Charge(self.purpose)
        if key is None:
            permit.bill.charges.add(charge)
            return self._unstored(await self._call(task, isolation, readable, permit, charge))
        self._answers.begin(key, charge, permit.bill)
        try:
            outcome = await self._call(task, isolation, readable, permit, charge)
        except BaseException:
            # This trial may time out while others wait for the same answer.
            self._answers.abandon(key)
            raise
        if isinstance(outcome, TrialError) or not readable(outcome.reply):
            self._answers.abandon(key)
            return self._unstored(outcome)
        reply = Transcript(
            outcome.reply,
            usage=outcome.usage,
            ending_reason=outcome.ending_reason,
            model=outcome.model,
        )
        return self._answers.save(key, reply, reusable=True, judged_key=about)

    def stored(self, key: str) -> Answer | None:
        """Finds what an earlier run was answered."""
        return next(iter(self._answers.earlier(self.agent.identity, key)), None)

    def is_reused(self, answer: Answer) -> bool:
        return answer.run != self._answers.run

    async def _call(
        self,
        task: Task,
        isolation: Isolation,
        readable: Callable[[str], object],
        permit: Permit,
        charge: Charge,
    ) -> Outcome:
        outcome: Outcome | None = None
        async with self._after_warming(task):
            for _ in range(self._tries):
                if self.agent.stopped and not permit.is_mid_trial:
                    permit.bill.refuse([self.purpose], self.agent.stopped)
                    break
                if not permit.begin(self.purpose):
                    break
                outcome = await self.agent.call(task, isolation, self._timeout, permit, charge)
                if isinstance(outcome, TrialError) or readable(outcome.reply):
                    break
        unasked = f"the run stopped before the {self.purpose} was asked"
        return outcome or TrialError("harness", unasked)

    @asynccontextmanager
    async def _after_warming(self, task: Task) -> AsyncIterator[None]:
        """Lets one call go ahead, since those that start together all miss the provider's cache."""
        if not task.shared_prefix:
            yield
            return
        prefix = digest(task.agent_input.prompt[: task.shared_prefix], task.agent_input.fixtures)
        if warming := self._warming.get(prefix):
            await warming.wait()
            yield
            return
        self._warming[prefix] = asyncio.Event()
        try:
            yield
        finally:
            self._warming.pop(prefix).set()

    def _unstored(self, outcome: Outcome) -> Answer:
        return Answer("", time.time(), outcome, run=self._answers.run)
