"""What a trial has done so far, collected from a program's events."""

import time
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from liftcheck.agents.coding.parts import server_name
from liftcheck.agents.prices import PricedUsage, PriceList
from liftcheck.model.content import Json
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
from liftcheck.text import decode_lossy
from liftcheck.tools import Toolbox


class Recording:
    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self.lines: list[str] = []
        # Both by the program's own ids, in the order in which they began.
        self.calls: dict[str, ToolCall] = {}
        self.subagents: dict[str, Subagent] = {}
        self.skills: list[str] = []
        self.hooks: list[HookEvent] | None = None
        self.bills: list[PricedUsage] = []
        self.leaks: list[str] = []
        self.not_loaded: list[str] = []
        # The current turn's answer, set only once the program has said that the turn is over.
        self.reply: str | None = None
        self.error: TrialError | None = None
        self.out_of_turns = False
        # In seconds since the epoch.
        self._turns_began: list[float] = []
        self._calls_began: dict[str, float] = {}
        self._remarks: list[tuple[float, list[str]]] = []
        self._hooks_ran: list[tuple[float, Event]] = []
        # In the order in which they first answered, and whether as the agent's own model.
        self._models: dict[str, bool] = {}

    def begin_turn(self) -> None:
        self.reply = None
        self._turns_began.append(time.time())

    def answered_by(self, model: str | None, *, aside: bool = False) -> None:
        """Records a model. `aside` is for one that the user's choice of model does not govern."""
        if model:
            self._models[model] = self._models.get(model, False) or not aside

    def models(self) -> dict[str, Any]:
        """The fields of a Transcript that name its models."""
        own = [model for model, is_own in self._models.items() if is_own]
        return {
            "model": own[0] if own else None,
            "fallback_models": tuple(own[1:]),
            "other_models": tuple(model for model in self._models if model not in own),
        }

    def call_began(self, call_id: str, timestamp: float | None = None) -> None:
        self._calls_began.setdefault(call_id, timestamp or time.time())

    def add_remark(
        self, text: str, timestamp: float | None = None, *, continues: bool = False
    ) -> None:
        """Records what the agent itself wrote, between its calls or at the end."""
        if continues and self._remarks:
            self._remarks[-1][1].append(text)
        else:
            self._remarks.append((timestamp or time.time(), [text]))

    def hook_ran(self, hook: HookEvent, timestamp: float | None = None) -> None:
        self.hooks = self.hooks or []
        self.hooks.append(hook)
        self._hooks_ran.append((timestamp or time.time(), Event("hook", hook=hook)))

    def outcome(self, box: Toolbox, stopped_because: str = "") -> Outcome:
        """Gives the trial as it stands. `stopped_because` is set if it was ended early."""
        if error := box.fault or self.error:
            return error
        transcript = Transcript(
            self.reply or "",
            self.tool_calls(box.calls),
            trace="\n".join(self.lines),
            leaks=tuple(dict.fromkeys(self.leaks)),
            not_loaded=tuple(dict.fromkeys(self.not_loaded)),
        )
        if box.aborted:
            return structs.replace(transcript, ending="aborted", ending_reason=box.aborted)
        if stopped_because:
            return structs.replace(
                transcript, ending="stopped_early", ending_reason=stopped_because
            )
        if self.out_of_turns:
            reason = "the agent used up its turns"
            return structs.replace(transcript, ending="turn_limit", ending_reason=reason)
        return transcript

    def steps(self, served: Sequence[ToolCall]) -> list[list[Event]]:
        """Lists the events of each turn by the clock, as output, logs and hooks report apart."""
        remarks = ((timestamp, "".join(pieces)) for timestamp, pieces in self._remarks)
        timed = [
            (timestamp, Event("assistant", text)) for timestamp, text in remarks if text.strip()
        ]
        # A call with no time of its own follows the one before it.
        timestamp = self._turns_began[0] if self._turns_began else 0.0
        for key, call in zip_longest(self.calls, self.tool_calls(served)):
            timestamp = self._calls_began.get(key, timestamp)
            timed.append((timestamp, Event("call", call=call)))
        turns: list[list[Event]] = [[] for _ in self._turns_began]
        for timestamp, event in sorted(timed + self._hooks_ran, key=lambda entry: entry[0]):
            turns[max(0, bisect(self._turns_began, timestamp) - 1)].append(event)
        return turns

    def update(self, call_id: str, **changes: Any) -> None:
        if call_id in self.calls:
            self.calls[call_id] = structs.replace(self.calls[call_id], **changes)

    def set_subagent_result(self, subagent_id: str, text: str | None) -> None:
        if subagent_id in self.subagents:
            self.subagents[subagent_id] = structs.replace(self.subagents[subagent_id], result=text)

    def spent(
        self,
        model: str | None,
        *,
        read: int,
        cached: int,
        made: int,
        written: int = 0,
        cost: float | None = None,
    ) -> None:
        """Records one bill. `read` takes in `cached` and `written`, and 0 means unknown."""
        bill = self._prices.bill(
            model,
            input_tokens=read,
            output_tokens=made,
            cached_tokens=cached,
            written_tokens=written,
        )
        if cost is not None and not self._prices.given_for(model):
            # The program's own figure holds, and the cache saved the same share of it.
            share = bill.saved_usd / listed if (listed := bill.usage.cost_usd) else 0.0
            bill = PricedUsage(Usage(read, cached, made, cost), cost * share)
        self.bills.append(bill if read else PricedUsage())

    def tool_calls(self, served: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
        """Lists the calls, with what the toolbox knows of those that it answered."""
        unmatched = list(served)
        calls = []
        for call in self.calls.values():
            twin = None if call.denied else next((c for c in unmatched if _same(c, call)), None)
            if twin:
                unmatched.remove(twin)
                name = call.name[: -len(twin.name)] + twin.name
                call = structs.replace(twin, name=name, in_subagent=call.in_subagent)
            calls.append(call)
        return (*calls, *unmatched)


def _same(served: ToolCall, seen: ToolCall) -> bool:
    """Tells whether these are one call. A program shows `threads.close` as `threads_close`."""
    wanted, name = server_name(served.name), server_name(seen.name)
    return served.arguments == seen.arguments and (
        name == wanted or (name.startswith("mcp__") and name.endswith(f"__{wanted}"))
    )


def time_of(entry: Json) -> float | None:
    """When the program says that an event or a line of its log was made."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(entry["timestamp"]).timestamp()
    return None


def text_of(content: object) -> str:
    """A tool's result, given as a string or as content blocks."""
    if isinstance(content, list):
        blocks = (block for block in content if isinstance(block, dict))
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in blocks)
    return "" if content is None else str(content)


def decoded(line: str) -> Json | None:
    """Reads a JSON object. None for all else, such as a warning or a line that was cut off."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(line, type=Json)
    return None


def logged(file: Path) -> Iterator[Json]:
    """The records of a JSON lines file that a program keeps."""
    with suppress(FileNotFoundError), file.open("rb") as lines:
        yield from filter(None, (decoded(decode_lossy(line)) for line in lines))


class Tail:
    """Reads what a program has added to a log since the last look."""

    def __init__(self) -> None:
        self._seen: dict[Path, int] = {}

    def lines(self, file: Path) -> list[str]:
        start = self._seen.get(file, 0)
        with file.open("rb") as log:
            log.seek(start)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._seen[file] = start + len(whole) + len(newline)
        return decode_lossy(whole).split("\n")
