"""Runs the turns of one trial, in the same way for every agent."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from liftcheck.agents import Agent, Conversation
from liftcheck.engine import user
from liftcheck.model.agent import Task
from liftcheck.model.transcript import Event, Files, Outcome, Transcript, TrialError, TurnEnd
from liftcheck.system.workspace import Workspace

LONGEST_RETRY_AFTER = 300.0
_RETRIES = 5
_FIRST_PAUSE = 0.5


async def converse(
    agent: Agent, task: Task, workspace: Workspace, timeout: float, speak: user.Speak | None
) -> Outcome:
    """Raises OSError if the trial cannot be set up."""
    conversation: Conversation | None = None
    turns: list[Transcript] = []
    messages: list[str] = []
    ends: list[TurnEnd] = []
    user_fault: TrialError | None = None
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            if error := await workspace.prepare():
                return error
            began = time.perf_counter()
            async with agent.open(task, workspace) as conversation:
                said = user.Said(task.agent_input.prompt, last=task.agent_input.most_turns == 1)
                while said.message is not None:
                    messages.append(said.message)
                    outcome = await conversation.send(said.message)
                    outcome, waited = await _resent(conversation, outcome, deadline)
                    began += waited
                    if isinstance(outcome, TrialError):
                        break
                    turns.append(outcome)
                    if said.last:
                        break
                    # The time between turns is not the agent's.
                    began -= time.perf_counter()
                    with _paused(deadline):
                        answer = await _next_message(task, turns, ends, speak)
                        if isinstance(answer, user.Said) and answer.message is not None:
                            ends.append(await _turn_end(outcome, answer.message, agent, workspace))
                    began += time.perf_counter()
                    if isinstance(answer, TrialError):
                        outcome = user_fault = answer
                        break
                    said = answer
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
    earlier = tuple(turn.reply for turn in turns[:-1])
    seconds = time.perf_counter() - began
    last = await asyncio.to_thread(workspace.files) if ends and ends[0].files else Files()
    kept = tuple(_without_untouched(ends, last))
    return replace(outcome, earlier_replies=earlier, turn_ends=kept, seconds=seconds)


async def _resent(
    conversation: Conversation, outcome: Outcome, deadline: asyncio.Timeout
) -> tuple[Outcome, float]:
    """Repeats a failed request where to restart the trial would pay for the earlier ones again.

    Also gives the seconds spent waiting, which are not the agent's.
    """
    waited = 0.0
    failures: Counter[int] = Counter()
    while isinstance(outcome, TrialError) and (request := conversation.paid_requests):
        pause = pause_before_retry(outcome, failures[request])
        if pause is None:
            break
        failures[request] += 1
        waited += pause
        with _paused(deadline):
            await asyncio.sleep(pause)
        outcome = await conversation.resend()
    return outcome, waited


def pause_before_retry(error: TrialError, retries: int) -> float | None:
    """None where the error is not to be retried."""
    asked = error.retry_after or 0.0
    if error.kind != "provider" or retries >= _RETRIES or asked > LONGEST_RETRY_AFTER:
        return None
    return max(asked, _FIRST_PAUSE * 2.0**retries * random.uniform(0.5, 1))


def _events(
    messages: list[str], turns: list[Transcript], steps: Sequence[Sequence[Event]] | None
) -> Iterator[Event]:
    """After an error, the last message has no turn."""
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
        said = [event.text.strip() for event in done if event.kind == "assistant"]
        if turn.reply.strip() and said[-1:] != [turn.reply.strip()]:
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
    task: Task, turns: list[Transcript], ends: list[TurnEnd], speak: user.Speak | None
) -> user.Said | TrialError:
    """What the user says after these replies."""
    case = task.agent_input
    if turns[-1].ending != "finished" or len(turns) >= case.most_turns:
        return user.Said(None)
    if len(turns) <= len(case.follow_ups):
        return user.Said(case.follow_ups[len(turns) - 1])
    said = (case.prompt, *(end.next_message for end in ends))
    exchange = [text for n, turn in enumerate(turns) for text in (said[n], turn.reply)]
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
