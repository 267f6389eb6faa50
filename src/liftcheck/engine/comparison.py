"""Runs one comparison: feeds the stopping rule with trials, and keeps what they showed."""

import time
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck.engine.batches import Batches
from liftcheck.engine.budget import Cost
from liftcheck.engine.judge import Judgements
from liftcheck.engine.scheduler import Progress, Scheduler
from liftcheck.engine.sources import Sources
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import Comparison, Notice
from liftcheck.model.sampling import Conclusion
from liftcheck.model.transcript import Transcript
from liftcheck.store import Store
from liftcheck.verdict import reuse
from liftcheck.verdict.judges import Panel, SharedJudgements
from liftcheck.verdict.summary import Summary, decide_all, observed

_TRIALS_A_WRITE = 500
# Stands for an outcome that is in the store already, and may be large.
_NOT_NEEDED = Transcript("")


class PlannedComparison(NamedTuple):
    """All that could be refused has been, and nothing is spent yet."""

    spec: ComparisonSpec
    sources: Sources
    # Whether an agent with this identity is sure to be the same agent. None where none is called.
    identity_known: bool | None = None
    # What its trials cost before this run, as for merged shards.
    paid: Cost | None = None


class RunningComparison:
    def __init__(
        self, name: str, planned: PlannedComparison, scheduler: Scheduler, store: Store
    ) -> None:
        self.spec = planned.spec
        self._name = name
        self._planned = planned
        self._scheduler = scheduler
        self._store = store
        self._cost = planned.paid or Cost()
        self._notices: list[Notice] = []
        self._unwritten: list[tuple[int, Trial]] = []
        # A shard shares none, since `merge` could not ask a judge again.
        self._judgements = Judgements(shared=not self.spec.shard)
        self._batches = Batches(scheduler, planned.sources, self._cost, self._judgements, self._add)
        self._doubt: reuse.Doubt | None = None
        self._count_anew()
        self._conclusion = Conclusion(complete=False)
        self._began = self._ended = time.time()

    async def run(self, progress: Progress) -> None:
        progress.comparing(self.spec)
        # Several judges each follow the rule in turn, which cannot be replayed.
        again = None if self.spec.judges else partial(decide_all, self.spec)
        while True:
            self._conclusion = await self._batches.run(self._panel.decide(decide_all), again)
            if not (self._doubts_judgements() or await self._doubts_trials()):
                break
            self._start_again()
        if crashes := self._origins.lopsided_crashes(two_arms=self.spec.plan.two_arms):
            self._store.outcomes.keep(crashes.origins)
            self._notices.append(crashes.notice)
        self._write()
        self._ended = time.time()
        progress.compared()

    def result(self) -> Comparison:
        """Of comparisons that share a trial, the first that is asked for its result pays for it."""
        calls, usd, judge_usd = self._cost.settle()
        result = self._summary.comparison(
            self._name,
            self._conclusion,
            (self._began, self._ended),
            calls=calls,
            cost_usd=usd,
            judge_cost_usd=judge_usd,
            stopped=self._cost.stopped,
            versions_tried=self._store.runs.versions_tried(self.spec),
            notices=self._notices,
        )
        # What keeps the run from a verdict, such as contamination, holds for each judge too.
        withheld = self._conclusion.verdict and not result.verdict
        return replace(result, judges=None if withheld else self._panel.result())

    def _doubts_judgements(self) -> bool:
        """If so, it also sets aside those in doubt."""
        judgements = self._judgements
        if judgements.may_reuse and (models := judgements.changed_models()):
            judgements.may_reuse = False
            self._notices.append(reuse.judge_changed(models))
            return True
        if judgements.keepers is None and self._shared.could_be_luck(self._conclusion):
            judgements.keepers = self._shared.first_users()
            return True
        return False

    async def _doubts_trials(self) -> bool:
        """If so, it also sets aside those in doubt."""
        if (known := self._planned.identity_known) is None:
            return False
        known &= self._judgements.judges_known or not self._judgements.may_reuse
        doubt = await self._batches.run(self._origins.doubt(self.spec, self._conclusion, known))
        if doubt is None:
            return False
        for source in self._planned.sources.values():
            source.distrust(doubt.may_reuse)
        self._judgements.may_reuse &= not doubt.final
        self._notices, self._doubt = [doubt.notice], doubt
        return True

    def _add(self, position: int, trial: Trial) -> None:
        self._summary.add(trial)
        self._panel.add(trial)
        self._shared.add(trial)
        self._origins.add(position, trial, observed(trial))
        self._unwritten.append((position, replace(trial, outcome=_NOT_NEEDED)))
        if len(self._unwritten) >= _TRIALS_A_WRITE:
            self._write()

    def _start_again(self) -> None:
        """The trials that this run has paid for are used again."""
        self._count_anew()
        self._unwritten.clear()
        self._store.runs.drop_trials(self._name)

    def _count_anew(self) -> None:
        self._summary, self._origins = Summary(self.spec), reuse.Origins(after=self._doubt)
        judges, source = self._scheduler.judges, self._planned.sources["candidate"]
        cases = source.cases.values()
        spreads = {case.id: judges.spread(case, source.grading) for case in cases} if judges else {}
        self._panel, self._shared = Panel(self.spec), SharedJudgements(self.spec, spreads)

    def _write(self) -> None:
        self._store.runs.add_trials(self._name, self._unwritten)
        self._store.outcomes.tie_judgements(trial for _, trial in self._unwritten)
        self._unwritten.clear()
