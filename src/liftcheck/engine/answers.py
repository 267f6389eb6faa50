"""Answers by key: from earlier runs, from this one, or still on their way."""

import asyncio
import time

from msgspec.structs import replace

from liftcheck.engine.budget import Bill, Charge
from liftcheck.masking import Masker
from liftcheck.model.agent import AgentIdentity
from liftcheck.model.record import Answer
from liftcheck.model.transcript import Outcome, Transcript, TrialError
from liftcheck.store import Store


class AnswerCache:
    """Finds and stores the outcomes of calls, so that a run pays for each key once.

    Secrets are masked on the way in, and put back on the way out, so that checks see the same text
    whether an answer is new or stored.
    """

    def __init__(self, store: Store, masker: Masker, run: str, *, fresh: bool) -> None:
        self.run = run
        self._outcomes = store.outcomes
        self._masker = masker
        self._fresh = fresh
        self._charges: dict[str, Charge] = {}
        self._in_flight: dict[str, asyncio.Event] = {}

    def earlier(self, agent: AgentIdentity, *keys: str) -> list[Answer]:
        """Finds an answer for each key, all made by one earlier run; or none at all."""
        if self._fresh or agent.version is None:
            return []
        stored = [self._revealed(answer) for answer in self._outcomes.find(keys, but=self.run)]
        revealed = [answer for answer in stored if answer]
        return revealed if len(revealed) == len(stored) else []

    def has_begun(self, key: str) -> bool:
        return key in self._charges

    def begin(self, key: str, charge: Charge, bill: Bill) -> None:
        """Claims the key. Until `save` or `abandon`, whoever else needs it waits."""
        self._charges[key] = charge
        self._in_flight[key] = asyncio.Event()
        bill.charges.add(charge)

    async def shared(self, key: str, bill: Bill) -> Answer | None:
        """Waits for this run's own answer. None if there is none, nor any on its way."""
        while flight := self._in_flight.get(key):
            await flight.wait()
        if key not in self._charges:
            return None
        bill.charges.add(self._charges[key])
        answer = self._outcomes.made_by(self.run, key)
        return self._revealed(answer) or answer

    def save(
        self, key: str, outcome: Outcome, *, reusable: bool, judged_key: str | None = None
    ) -> Answer:
        if isinstance(outcome, Transcript) and outcome.masked is not None:
            # A cluster's worker has masked its own keys.
            outcome = self._masker.reveal(outcome) or outcome
        try:
            masked = self._masker.conceal(outcome)
        except (UnicodeEncodeError, OverflowError) as error:
            masked = outcome = TrialError("agent", f"the answer cannot be stored: {error}")
            reusable = False
        answer = Answer(key, time.time(), masked, judged_key, self.run)
        self._outcomes.save(answer, reusable=reusable)
        if flight := self._in_flight.pop(key, None):
            flight.set()
        return answer if masked is outcome else replace(answer, outcome=outcome)

    def abandon(self, key: str) -> None:
        del self._charges[key]
        self._in_flight.pop(key).set()

    def adopt(self, answer: Answer) -> Answer:
        """Takes in an answer that was made, and masked, elsewhere."""
        self._outcomes.save(answer, reusable=is_reusable(answer.outcome))
        return self._revealed(answer) or answer

    def _revealed(self, answer: Answer) -> Answer | None:
        if not isinstance(answer.outcome, Transcript):
            return answer
        real = self._masker.reveal(answer.outcome)
        if real is None:
            return None
        return answer if real is answer.outcome else replace(answer, outcome=real)


def is_reusable(outcome: Outcome) -> bool:
    """Whether a later run may use it. A time-out may: to draw again would hide the fault."""
    if isinstance(outcome, Transcript):
        return not outcome.leaks
    return outcome.time_limit is not None
