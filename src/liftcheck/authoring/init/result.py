"""What `init` did. The field names are those of `--json`."""

import textwrap
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, json

from liftcheck.display.wording import count, money, names, one_line
from liftcheck.model import gates
from liftcheck.model.authoring import SuggestedCommand
from liftcheck.model.result import SCHEMA, Range, plain

_RULES_SHOWN = 30


class Dropped(Struct, frozen=True):
    id: str
    by: Literal["check", "pilot", "commit"]
    reason: str


class Coverage(Struct, frozen=True):
    id: str
    text: str
    cases: list[str]


class SuiteResult(Struct):
    path: str
    # By file, the ids of the cases that it got. In a dry run, those that it would get.
    written: dict[str, list[str]] = {}
    # What the drafter took the text to be for.
    purpose: str = ""
    rules: list[Coverage] = []
    # How many different cases the model wrote, of those that were asked for.
    drafts: int = 0
    dropped: list[Dropped] = []
    # Replies and trials that came from the store.
    reused: int = 0
    notes: list[str] = []


class InitCalls(Struct, frozen=True):
    drafter: int = 0
    # A pilot's.
    agent: int = 0
    judge: int = 0


class InitForecast(Struct, frozen=True):
    calls: Range[int]
    cost_usd: Range[float] | None


class InitResult(Struct, kw_only=True):
    """What `init` returns."""

    schema: int = SCHEMA
    status: Literal["complete", "incomplete"] = "complete"
    dry_run: bool = False
    suites: list[SuiteResult] = []
    notes: list[str] = []
    # Null where no model was to be asked.
    calls: InitCalls | None = None
    cost_usd: float | None = 0.0
    forecast: InitForecast | None = None
    next: list[SuggestedCommand] = []

    @property
    def exit_code(self) -> int:
        return gates.FINE if self.status == "complete" else gates.INCOMPLETE

    def to_dict(self) -> dict[str, Any]:
        """What `init --json` prints."""
        return plain(self)

    def stop_early(self, cause: str) -> None:
        self.status = "incomplete"
        self.notes.append(
            f"Stopped early: {cause}. What was paid for is kept, and the same command goes on from "
            "there."
        )

    def files(self) -> dict[str, str]:
        """Gives the files of `--out`."""
        page = textwrap.indent("\n".join(self.lines()), "    ")
        return {
            "result.json": f"{json.format(json.encode(self)).decode()}\n",
            "summary.md": f"## liftcheck init: {self.status}\n\n{page}\n",
        }

    def lines(self) -> Iterator[str]:
        for suite in self.suites:
            yield from _suite_lines(suite, "Would write" if self.dry_run else "Wrote")
        yield from self.notes
        if self.forecast:
            calls, cost = self.forecast.calls, self.forecast.cost_usd
            price = (
                f"roughly {money(cost.least)} to {money(cost.most)}" if cost else "no known price"
            )
            yield f"Dry run: {calls.least} to {calls.most} calls, at {price}. Nothing was spent."
        elif self.calls:
            yield f"Spent: {self._spent(self.calls)}."
        if self.next:
            yield "\nNext:"
            yield from (f"  {step.command}  # {step.purpose}" for step in self.next)

    def _spent(self, calls: InitCalls) -> str:
        kinds = (("pilot", calls.agent), ("judge", calls.judge))
        counts = [count(calls.drafter, "drafting call")]
        counts += [count(number, f"{kind} call") for kind, number in kinds if number]
        if reused := sum(suite.reused for suite in self.suites):
            counts.append(f"{reused} more from the store")
        cost = "the cost is unknown" if self.cost_usd is None else money(self.cost_usd)
        return f"{', '.join(counts)}; {cost}"


def _suite_lines(suite: SuiteResult, wrote: str) -> Iterator[str]:
    for file, ids in suite.written.items():
        yield f"{wrote} {file}: {names(ids, 24)}"
    if faulty := [dropped for dropped in suite.dropped if dropped.by == "check"]:
        yield f"{len(faulty)} of {count(suite.drafts, 'draft')} failed `check`, even when repaired:"
        yield from (f"  {dropped.id}: {dropped.reason}" for dropped in faulty)
    if easy := [dropped.id for dropped in suite.dropped if dropped.by == "pilot"]:
        yield f"The pilot dropped {count(len(easy), 'draft')} that passed without the text:"
        yield f"  {names(easy)}"
    if suite.purpose:
        yield f"The drafter took the text to be for this: {suite.purpose}"
    if covered := [rule for rule in suite.rules if rule.cases]:
        yield "Rules with cases:"
        for rule in covered[:_RULES_SHOWN]:
            yield f"  {one_line(rule.text, 90)}  ({count(len(rule.cases), 'case')})"
    if bare := [rule for rule in suite.rules if not rule.cases]:
        yield "Rules with no case:"
        yield from (f"  {one_line(rule.text, 90)}" for rule in bare[:_RULES_SHOWN])
    yield from suite.notes
