"""What a trial has done so far, collected from a program's events."""

import time
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck.agents import failures
from liftcheck.agents.coding.logs import json_lines, read_log
from liftcheck.agents.coding.parts import server_name
from liftcheck.agents.prices import PricedUsage, PriceList, billed
from liftcheck.model.transcript import (
    Event,
    HookEvent,
    Outcome,
    Subagent,
    ToolCall,
    Transcript,
    TrialError,
    Usage,
)
from liftcheck.tools import Toolbox


class Recording:
    """All of its times are in seconds since the epoch, as in the programs' logs."""

    def __init__(self, prices: PriceList, box: Toolbox) -> None:
        self._prices = prices
        self._box = box
        self.lines: list[str] = []
        # Both by the program's own ids, in the order in which they began.
        self.calls: dict[str, ToolCall] = {}
        self.subagents: dict[str, Subagent] = {}
        self.skills: list[str] = []
        # Each with its time. None for a program that runs no hooks.
        self.hooks: list[tuple[float, HookEvent]] | None = None
        # Where run_hook.py writes, for a program that does not report its hooks.
        self.hook_log: Path | None = None
        self.bills: list[PricedUsage] = []
        self.leaks: list[str] = []
        self.not_loaded: list[str] = []
        # The current turn's answer, set only once the program has said that the turn is over.
        self.reply: str | None = None
        self.error: TrialError | None = None
        self.out_of_turns = False
        self._turns_began: list[float] = []
        self._turns_ended: list[float] = []
        self._calls_began: dict[str, float] = {}
        self._remarks: list[tuple[float, list[str]]] = []
        # In the order in which they first answered, and whether as the agent's own model.
        self._models: dict[str, bool] = {}

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.reply = None
        self._turns_began.append(time.time())
        try:
            yield
        finally:
            self._turns_ended.append(time.time())

    def answered_by(self, model: str | None, *, aside: bool = False) -> None:
        """Records a model. `aside` is for one that the user's choice of model does not govern."""
        if model:
            self._models[model] = self._models.get(model, False) or not aside

    def call_began(self, call_id: str, timestamp: float | None = None) -> None:
        self._calls_began.setdefault(call_id, timestamp or time.time())

    def add_call(self, call_id: str, call: ToolCall, timestamp: float | None = None) -> None:
        self.call_began(call_id, timestamp)
        self.calls[call_id] = call

    def update_call(self, call_id: str, **changes: Any) -> None:
        if call_id in self.calls:
            self.calls[call_id] = replace(self.calls[call_id], **changes)

    def add_remark(
        self, text: str, timestamp: float | None = None, *, continues: bool = False
    ) -> None:
        """Records what the agent itself wrote, between its calls or at the end."""
        if continues and self._remarks:
            self._remarks[-1][1].append(text)
        else:
            self._remarks.append((timestamp or time.time(), [text]))

    def add_subagent(self, call_id: str, result: str | None) -> None:
        """Records the sub-agent that a call of the tool `Agent` has started."""
        arguments = self.calls[call_id].arguments
        name, prompt = (str(arguments.get(key, "")) for key in ("subagent_type", "prompt"))
        self.subagents[call_id] = Subagent(name, prompt, result)

    def update_subagent(self, subagent_id: str, **changes: Any) -> None:
        if subagent_id in self.subagents:
            self.subagents[subagent_id] = replace(self.subagents[subagent_id], **changes)

    def read_hook_log(self) -> None:
        if self.hook_log:
            entries = json_lines(read_log(self.hook_log))
            self.hooks = [(entry["at"], HookEvent(**entry["hook"])) for entry in entries]

    def add_bill(self, model: str | None, usage: Usage, cache_writes: int = 0) -> None:
        """Records a request, with the program's own cost if it has one. No input means unknown."""
        bill = self._prices.bill(
            model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            written_tokens=cache_writes,
        )
        if usage.cost_usd is not None and not self._prices.given_for(model):
            # The program's own figure holds, and the cache saved the same share of it.
            share = bill.saved_usd / listed if (listed := bill.usage.cost_usd) else 0.0
            bill = PricedUsage(usage, usage.cost_usd * share)
        self.bills.append(bill if usage.input_tokens else PricedUsage())

    def outcome(self, stopped_because: str = "") -> Outcome:
        """Gives the trial as it stands. `stopped_because` is set if it was ended early."""
        if error := self._box.fault or self.error:
            return error
        transcript = Transcript(
            self.reply or "",
            self._tool_calls(),
            trace="\n".join(self.lines),
            leaks=tuple(dict.fromkeys(self.leaks)),
            not_loaded=tuple(dict.fromkeys(self.not_loaded)),
        )
        if self._box.aborted:
            return replace(transcript, ending="aborted", ending_reason=self._box.aborted)
        if stopped_because:
            return replace(transcript, ending="stopped_early", ending_reason=stopped_because)
        if self.out_of_turns:
            reason = "the agent used up its turns"
            return replace(transcript, ending="turn_limit", ending_reason=reason)
        return transcript

    def unanswered(self, asked_at: float | None) -> TrialError | None:
        """The provider's error, if the time ran out in a request that it had kept since then."""
        seconds = sum(self._turns_ended) - sum(self._turns_began)
        return failures.unanswered(self._turns_ended[-1] - asked_at, seconds) if asked_at else None

    def completed(self, outcome: Outcome) -> Outcome:
        """Adds the usage, and to a transcript the sub-agents, the hooks and the models."""
        outcome = billed(outcome, self.bills)
        if isinstance(outcome, TrialError):
            return outcome
        own = [model for model, is_own in self._models.items() if is_own]
        return replace(
            outcome,
            subagents=tuple(self.subagents.values()),
            hooks=None if self.hooks is None else tuple(hook for _, hook in self.hooks),
            model=own[0] if own else None,
            fallback_models=tuple(own[1:]),
            other_models=tuple(model for model in self._models if model not in own),
        )

    def steps(self) -> list[list[Event]]:
        """Lists the events of each turn by the clock, as output, logs and hooks report apart."""
        remarks = ((moment, "".join(pieces)) for moment, pieces in self._remarks)
        timed = [(moment, Event("assistant", text)) for moment, text in remarks if text.strip()]
        # A call with no time of its own follows the one before it.
        moment = self._turns_began[0] if self._turns_began else 0.0
        for call_id, call in zip_longest(self.calls, self._tool_calls()):
            moment = self._calls_began.get(call_id, moment)
            timed.append((moment, Event("call", call=call)))
        timed += [(moment, Event("hook", hook=hook)) for moment, hook in self.hooks or ()]
        turns: list[list[Event]] = [[] for _ in self._turns_began]
        for moment, event in sorted(timed, key=lambda entry: entry[0]):
            turns[max(0, bisect(self._turns_began, moment) - 1)].append(event)
        return turns

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        """Lists the calls, with what the toolbox knows of those that it answered."""
        unmatched = list(self._box.calls)
        calls = []
        for call in self.calls.values():
            twin = None if call.denied else next((c for c in unmatched if _same(c, call)), None)
            if twin:
                unmatched.remove(twin)
                name = call.name[: -len(twin.name)] + twin.name
                call = replace(twin, name=name, in_subagent=call.in_subagent)
            calls.append(call)
        return (*calls, *unmatched)


def _same(served: ToolCall, seen: ToolCall) -> bool:
    """Tells whether these are one call. A program shows `threads.close` as `threads_close`."""
    wanted, name = server_name(served.name), server_name(seen.name)
    return served.arguments == seen.arguments and (
        name == wanted or (name.startswith("mcp__") and name.endswith(f"__{wanted}"))
    )
