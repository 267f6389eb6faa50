"""The judges as checks get them: which stored judgement a trial may use, and who gave it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import hypot
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck import checks
from liftcheck.engine import keys
from liftcheck.engine.budget import Permit
from liftcheck.engine.model import Model
from liftcheck.model.agent import Isolation
from liftcheck.model.checks import Grade
from liftcheck.model.content import File
from liftcheck.model.result import total
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE, Slot
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Outcome, Transcript

# A judge that starts with this many unreadable answers cannot follow the format at all.
_HOPELESS_AFTER = 10


class JudgementReuse(NamedTuple):
    """Which judgements the trials of one comparison may have."""

    from_earlier_runs: bool = True
    # Once identical replies are judged apart: by judgement, the one trial that keeps it.
    owners: Mapping[str, Slot] | None = None

    def may_share(self, slot: Slot, key: str) -> bool:
        """Whether the trial may share a judgement with those that gave an identical reply."""
        # A confirmation needs evidence of its own.
        is_fresh = slot.sample >= FIRST_FRESH_SAMPLE
        return not is_fresh and (self.owners is None or self.owners.get(key) == slot)


class JudgeLog:
    """Which models gave the judgements of one comparison: in earlier runs, and in this one."""

    def __init__(self) -> None:
        self._earlier: defaultdict[str, set[str]] = defaultdict(set)
        self._now: defaultdict[str, set[str]] = defaultdict(set)
        # Whether nothing can have changed a judge but what its identity shows.
        self.identities_known = True

    def add(self, judge: "Judge", reply: Transcript, *, reused: bool) -> None:
        self.identities_known &= judge.model.agent.abilities.identity_known
        if reply.model:
            (self._earlier if reused else self._now)[judge.name].add(reply.model)

    def changed_models(self) -> list[str]:
        """Names the models of a judge whose stored judgements come from one that is gone."""
        both = ((self._earlier[judge], now) for judge, now in self._now.items())
        return sorted({model for old, now in both if old - now for model in old | now})


@dataclass
class JudgedTrial:
    """What ties the judges' calls to one trial, and what they add up to."""

    slot: Slot
    key: str
    permit: Permit
    reuse: JudgementReuse
    log: JudgeLog
    # The keys of its judgements that an identical reply gets too.
    shared: set[str] = field(default_factory=set)
    costs: list[float | None] = field(default_factory=list)


class Judge:
    """One model that grades statements, for the whole command."""

    def __init__(self, name: str, model: Model, identity: object) -> None:
        """`identity` opens the key of each reply."""
        self.name = name
        self.model = model
        self._identity = identity
        self._was_read = False
        self._unreadable = 0

    async def ask(
        self,
        trial: JudgedTrial,
        isolation: Isolation,
        prompt: str,
        *,
        readable: Callable[[str], bool] = bool,
        images: tuple[File, ...] = (),
        shared_prefix: int = 0,
    ) -> Outcome:
        """Gets one judgement for the trial: its own if it has one, else an identical reply's."""
        key = keys.own_judgement(self._identity, trial.key, prompt, images)
        shared_key = keys.shared_judgement(self._identity, prompt, images)
        if trial.reuse.may_share(trial.slot, shared_key) and not self.model.stored(key):
            trial.shared.add(key := shared_key)
        answer = await self.model.ask(
            prompt,
            key=key,
            permit=trial.permit,
            readable=readable,
            isolation=isolation,
            images=images,
            shared_prefix=shared_prefix,
            may_reuse=trial.reuse.from_earlier_runs,
            about=trial.key,
        )
        if isinstance(reply := answer.outcome, Transcript):
            trial.costs.append(reply.usage.cost_usd)
            trial.log.add(self, reply, reused=self.model.is_reused(answer))
            self._stop_if_hopeless(was_read=readable(reply.reply))
        return reply

    def _stop_if_hopeless(self, *, was_read: bool) -> None:
        self._was_read |= was_read
        self._unreadable += not was_read
        if self._unreadable >= _HOPELESS_AFTER and not self._was_read:
            self.model.agent.stop(
                f"the judge gave no verdict on any of its first {_HOPELESS_AFTER} statements, so "
                "its model may be too weak; name another with --judge"
            )


class Jury(NamedTuple):
    """All judges of a command, which may be none. Each grades every statement."""

    judges: Sequence[Judge] = ()
    # Whether statements that share their material go to a judge in one call.
    together: bool = False

    def calls(self, case: Case) -> int:
        """Counts the calls for one trial, if every reply can be read."""
        if not self.judges:
            return 0
        judged = [(c.turn, c.rule) for c in case.checks if isinstance(c.rule, checks.Judged)]
        if self.together:
            groups = {(t, r.focus, r.compared_with and r.statement) for t, r in judged}
            return len(groups) * len(self.judges)
        return len(judged) * len(self.judges)

    def spread(self, case: Case, grading: checks.Grading) -> float:
        """How far the judge's luck can move a score, where one statement alone moves it by 1."""
        if grading.scoring == "all" or self.together or not case.judged:
            return 1.0
        weights = [check.weight for check in case.checks if check.rule.asks_judge]
        counted = sum(check.weight for check in case.checks if not check.needs_subject)
        return hypot(*weights) / max(counted, sum(weights))

    async def grade(
        self, case: Case, transcript: Transcript, grading: checks.Grading, trial: JudgedTrial
    ) -> Grade:
        """Applies all of the case's checks, and puts the judged ones to every judge."""
        first, *others = (
            replace(
                grading,
                judge=partial(judge.ask, trial, grading.isolation),
                judge_together=self.together,
            )
            for judge in self.judges
        )
        grade = await checks.grade(case, transcript, first)
        if others:
            again = (checks.judge_again(case, transcript, other, grade) for other in others)
            grades = [grade, *await asyncio.gather(*again)]
            grade = checks.combined(grades, [judge.name for judge in self.judges])
        usd = total([0.0, *trial.costs])
        return replace(grade, judgements=tuple(sorted(trial.shared)), judge_cost_usd=usd)
