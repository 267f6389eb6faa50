"""One attempt at a trial: a fresh folder, and the turns, in the same way for every agent."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck.agents import Agent, Conversation, NotLoadableError
from liftcheck.model.agent import Ask, CallTool, Isolation, Task
from liftcheck.model.transcript import Event, Files, Outcome, Transcript, TrialError, TurnEnd
from liftcheck.system.checkouts import ReadyCheckouts
from liftcheck.system.workspace import Workspace

LONGEST_RETRY_AFTER = 300.0
_RETRIES = 5
_FIRST_PAUSE = 0.5


class UserMessage(NamedTuple):
    """The agent gets `text`, if there is any, even when it is the `last`."""

    text: str | None
    last: bool = False


# Given the messages from the prompt on, the user's and the agent's in turn: what comes next.
Speak = Callable[[Sequence[str]], Awaitable[UserMessage | TrialError]]


class OtherParties(NamedTuple):
    """Whom the agent talks to in one trial: the models that play its mocks and its user."""

    mock: Ask | None = None
    user: Speak | None = None
    # Set where the server of the live tools is on another machine.
    live_tools: CallTool | None = None


class LocalExecutor:
    """The `Executor` that makes its attempts on this machine."""

    def __init__(self, agent: Agent, checkouts: ReadyCheckouts) -> None:
        self._agent = agent
        self._checkouts = checkouts

    async def start(self) -> None:
        await self._agent.start()

    async def close(self) -> None:
        await self._agent.close()

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, parties: OtherParties
    ) -> Outcome:
        """Tries the task once, on this machine, in a fresh folder."""
        try:
            async with Workspace(
                task, isolation, parties.mock, self._checkouts, parties.live_tools
            ) as workspace:
                outcome = await converse(self._agent, task, workspace, timeout, parties.user)
                if workspace.is_disk_full():
                    cause = f"the disk that holds {workspace.folder.parent} is full"
                    return TrialError("setup", cause, usage=outcome.usage, events=outcome.events)
                if not isinstance(outcome, Transcript):
                    return outcome
                if workspace.copies:
                    leak = f"the subject from its folder, where {workspace.copies[0]} holds it"
                    outcome = replace(outcome, leaks=(*outcome.leaks, leak))
                if "files" in self._agent.abilities.reports:
                    return replace(outcome, files=await workspace.finish())
                return outcome
        except NotLoadableError as reason:
            return TrialError("setup", str(reason))
        except OSError as error:
            return TrialError("harness", f"the trial could not be set up: {error}")


async def converse(
    agent: Agent, task: Task, workspace: Workspace, timeout: float, speak: Speak | None
) -> Outcome:
    """Sends the user's messages in turn. Raises OSError if the trial cannot be set up."""
    conversation: Conversation | None = None
    turns: list[Transcript] = []
    messages: list[str] = []
    ends: list[TurnEnd] = []
    user_fault: TrialError | None = None
    if error := await _prepare(workspace, timeout):
        return error
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            began = time.perf_counter()
            async with agent.open(task, workspace) as conversation:
                message = UserMessage(task.agent_input.prompt, task.agent_input.most_turns == 1)
                while message.text is not None:
                    messages.append(message.text)
                    outcome = await conversation.send(message.text)
                    outcome, waited = await _resent(conversation, outcome, deadline)
                    began += waited
                    if isinstance(outcome, TrialError):
                        break
                    turns.append(outcome)
                    if message.last:
                        break
                    # The time between turns is not the agent's.
                    began -= time.perf_counter()
                    with _paused(deadline):
                        answer = await _next_message(task, turns, ends, speak)
                        if isinstance(answer, UserMessage) and answer.text is not None:
                            ends.append(await _turn_end(outcome, answer.text, agent, workspace))
                    began += time.perf_counter()
                    if isinstance(answer, TrialError):
                        outcome = user_fault = answer
                        break
                    message = answer
    except OSError:
        if not deadline.expired():
            raise
        outcome = TrialError("timeout", f"timed out after {timeout:g} s")
    if conversation is not None:
        outcome = conversation.conclude(outcome)
        outcome = replace(outcome, events=tuple(_events(messages, turns, conversation.steps())))
    if user_fault:
        return replace(user_fault, usage=outcome.usage, events=outcome.events)
    if isinstance(outcome, TrialError):
        return outcome
    outcome = _stopped_if_asked(outcome, task)
    earlier = tuple(turn.reply for turn in turns[:-1])
    seconds = time.perf_counter() - began
    last = await asyncio.to_thread(workspace.files) if ends and ends[0].files else Files()
    kept = tuple(_without_untouched(ends, last))
    return replace(outcome, earlier_replies=earlier, turn_ends=kept, seconds=seconds)


def _stopped_if_asked(trial: Transcript, task: Task) -> Transcript:
    """Ends a trial at its `stop_after`. Its reply is all that it said since the user last spoke."""
    if trial.ending != "turn_limit" or not task.agent_input.stops_at_limit:
        return trial
    start = max(index for index, event in enumerate(trial.events) if event.kind == "user")
    reply = "\n\n".join(event.text for event in trial.events[start:] if event.kind == "assistant")
    return replace(trial, reply=reply, ending="stopped_as_asked", ending_reason="")


async def _prepare(workspace: Workspace, timeout: float) -> TrialError | None:
    """Fills the folder. A scaffold has as long as the agent, but takes none of its time."""
    try:
        async with asyncio.timeout(timeout if workspace.task.agent_input.scaffold else None):
            return await workspace.prepare()
    except TimeoutError:
        return TrialError("scaffold", f"the scaffold did not end within {timeout:g} s")


async def _resent(
    conversation: Conversation, outcome: Outcome, deadline: asyncio.Timeout
) -> tuple[Outcome, float]:
    """Repeats a failed request where to restart the trial would pay for the earlier ones again.

    Also gives the seconds spent waiting, which are not the agent's.
    """
    waited = 0.0

    async def resend(error: TrialError, pause: float) -> Outcome | None:
        nonlocal waited
        if not conversation.paid_requests:
            return None
        waited += pause
        with _paused(deadline):
            await asyncio.sleep(pause)
        return await conversation.resend()

    return await retried(outcome, resend, lambda: conversation.paid_requests), waited


async def retried(
    outcome: Outcome,
    retry: Callable[[TrialError, float], Awaitable[Outcome | None]],
    request_number: Callable[[], int] = int,
) -> Outcome:
    """Has `retry` pause and try again while the provider is at fault, a few times a request.

    `retry` is given the error and the seconds to pause for, and may decline with None.
    """
    failures: Counter[int] = Counter()
    while isinstance(outcome, TrialError) and outcome.kind == "provider":
        asked, retries = outcome.retry_after or 0.0, failures[request_number()]
        # Each try at an unanswered request takes the whole time limit.
        if retries >= (1 if outcome.unanswered else _RETRIES) or asked > LONGEST_RETRY_AFTER:
            break
        failures[request_number()] += 1
        pause = max(asked, _FIRST_PAUSE * 2.0**retries * random.uniform(0.5, 1))
        if (another := await retry(outcome, pause)) is None:
            break
        outcome = another
    return outcome


def _events(
    messages: list[str], turns: list[Transcript], steps: Sequence[Sequence[Event]] | None
) -> Iterator[Event]:
    """Lists all that was said and done. After an error, the last message has no turn."""
    calls_before = 0
    for number, message in enumerate(messages):
        turn = turns[number] if number < len(turns) else Transcript("")
        if steps is None:
            calls = (turn.tool_calls or ())[calls_before:]
            calls_before += len(calls)
            done: Sequence[Event] = [Event("call", call=call) for call in calls]
        else:
            done = steps[number] if number < len(steps) else ()
        yield Event("user", message)
        yield from done
        replies = [event.text.strip() for event in done if event.kind == "assistant"]
        if turn.reply.strip() and replies[-1:] != [turn.reply.strip()]:
            yield Event("assistant", turn.reply)


async def _turn_end(
    turn: Transcript, next_message: str, agent: Agent, workspace: Workspace
) -> TurnEnd:
    files = await asyncio.to_thread(workspace.files) if "files" in agent.abilities.reports else None
    calls, trace = len(turn.tool_calls or ()), len(turn.trace or "")
    return TurnEnd(next_message, calls, trace, turn.skills, files)


def _without_untouched(ends: list[TurnEnd], last: Files) -> Iterator[TurnEnd]:
    to_the_end = set(last.untouched)
    for end in ends:
        if end.files:
            touched_later = tuple(file for file in end.files.untouched if file not in to_the_end)
            yield replace(end, files=replace(end.files, untouched=touched_later))
        else:
            yield end


async def _next_message(
    task: Task, turns: list[Transcript], ends: list[TurnEnd], speak: Speak | None
) -> UserMessage | TrialError:
    """What the user says after these replies."""
    case = task.agent_input
    if turns[-1].ending != "finished" or len(turns) >= case.most_turns:
        return UserMessage(None)
    if len(turns) <= len(case.follow_ups):
        return UserMessage(case.follow_ups[len(turns) - 1])
    sent = (case.prompt, *(end.next_message for end in ends))
    exchange = [text for n, turn in enumerate(turns) for text in (sent[n], turn.reply)]
    assert speak is not None
    return await speak(exchange)


@contextmanager
def _paused(deadline: asyncio.Timeout) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    left = (deadline.when() or 0.0) - loop.time()
    deadline.reschedule(None)
    try:
        yield
    finally:
        deadline.reschedule(loop.time() + left)
