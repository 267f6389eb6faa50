"""Runs a trial's turns through a program, and has what it reports reach the trial's Recording."""

import time
from abc import abstractmethod
from typing import Generic, TypeVar

from msgspec import structs

from liftcheck.agents import Conversation, failures
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.logs import decoded
from liftcheck.model.content import Json
from liftcheck.model.transcript import FIRST_SKILL_FIRED, Event, Outcome, TrialError
from liftcheck.system.process import Finished
from liftcheck.text import decode_lossy

L = TypeVar("L", bound=Launch)


class CliConversation(Conversation, Generic[L]):
    """Starts the program once a turn. A subclass reads one program's events and logs."""

    def __init__(self, launch: L) -> None:
        self._launch = launch
        self._record = launch.record
        # The calls and hooks that have begun and not ended.
        self._running: set[str] = set()
        # When the program last did something in this turn, after which it may ask its model.
        self._last_progress: float | None = None

    @abstractmethod
    def _read_event(self, event: Json) -> None:
        """Takes one line of the program's output."""

    def _poll_logs(self) -> bool:
        """Takes what the running program has added to its logs. True ends the trial."""
        return False

    @abstractmethod
    def _end_turn(self, finished: Finished) -> None:
        """Completes the turn once the program has exited, or was stopped on one of its events."""

    @abstractmethod
    def _end_trial(self) -> None:
        """Adds what the program told only its logs. Called however the trial ended."""

    async def send(self, text: str) -> Outcome:
        with self._record.turn():
            await self._launch.box.unless_ended(self._turn(text))
        return self._outcome()

    def conclude(self, last: Outcome) -> Outcome:
        self._end_trial()
        self._record.read_hook_log()
        if isinstance(last, TrialError) and last.kind == "timeout":
            return self._record.completed(self._record.unanswered(self._asked_at()) or last)
        # The program's logs may tell of an error that its events did not.
        outcome = self._outcome()
        if isinstance(outcome, TrialError) and self._launch.login:
            outcome = self._launch.login.reconsider(outcome)
        return self._record.completed(outcome)

    def steps(self) -> list[list[Event]]:
        return self._record.steps()

    def _note_progress(self) -> None:
        self._last_progress = time.time()

    def _note_extra_billing(self) -> None:
        """Ends the trial, and with it the run, unless the user has said what it may cost."""
        if not self._launch.spec.may_bill_extra:
            cause = "your plan is past its usage limit and bills extra usage"
            remedy = "to go on and pay for that, add --max-cost USD"
            self._record.error = TrialError("setup", f"{cause}; {remedy}")

    async def _turn(self, typed: str) -> None:
        launch, record = self._launch, self._record
        try:
            await launch.before_turn()
            prompt = launch.prompt(typed)
            finished = await launch.run_logged_in(
                launch.command(), prompt, self._read_line, self._poll_logs
            )
        except OSError as error:
            record.error = TrialError("setup", f"{launch.title} could not be started: {error}")
            return
        if finished is None:
            return
        self._last_progress = None
        self._end_turn(finished)
        if finished.flooded:
            record.error = TrialError("agent", f"{launch.title} {finished.failure}")
        elif not self._is_over() and (finished.failure or record.reply is None):
            failure = finished.failure or "ended without an answer"
            record.error = failures.from_message(f"{launch.title} {failure}")

    def _read_line(self, raw: bytes) -> bool:
        line = decode_lossy(raw)
        if event := decoded(line):
            self._record.lines.append(line)
            self._read_event(event)
            return self._is_over()
        return False

    def _outcome(self) -> Outcome:
        reason = FIRST_SKILL_FIRED if self._launch.task.stop_on_first else "the skill had fired"
        outcome = self._record.outcome(reason if self._has_fired() else "")
        if isinstance(outcome, TrialError):
            return outcome
        return structs.replace(outcome, skills=tuple(dict.fromkeys(self._record.skills)))

    def _asked_at(self) -> float | None:
        """Since when the program has waited for its model. None if it has not, or does not tell."""
        # A logged hook shows only once it has ended.
        may_be_busy = self._running or (self._record.hook_log and self._launch.parts.hooks)
        return None if may_be_busy or self._record.reply is not None else self._last_progress

    def _is_over(self) -> bool:
        return bool(self._record.error) or self._record.out_of_turns or self._has_fired()

    def _has_fired(self) -> bool:
        task = self._launch.task
        awaited = {name.rpartition(":")[2] for name in task.stop_on_skills}
        fired = awaited.intersection(self._record.skills)
        return bool(fired) and (task.stop_on_first or fired == awaited)
