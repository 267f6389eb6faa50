"""Whether the stored trials of a comparison may stand beside its other trials.

A key holds all that we can see of an agent. But a model can change behind its name, and a command
can depend on what no one declared. A lift between two days would then pass for the text's.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import cycle, islice
from math import comb, copysign, fsum
from typing import NamedTuple

from liftcheck.display.wording import count, names
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import (
    FIRST_FRESH_SAMPLE,
    Asking,
    Conclusion,
    Observation,
    Score,
    Slot,
)
from liftcheck.model.subject import ArmName
from liftcheck.model.transcript import Outcome, Transcript, TrialError

# Past those that a confirmation can use.
_FIRST_SAMPLE = FIRST_FRESH_SAMPLE + 1000
# Fresh pairs bear a verdict out once this many more agree with it than disagree.
_LEAD = 3
MOST_PAIRS = 6
# A resumed run has a few pairs from two runs, and its verdict does not rest on those.
_SHARE_OF_THE_LIFT = 0.25
# Four crashes in one arm and none in the other.
_LOPSIDED = 1 / 16


class StaleTrials(NamedTuple):
    """Which stored trials a comparison has to do without, and why."""

    notice: Notice
    may_reuse: Callable[[str, Outcome], bool]
    all_of_them: bool


class Crashes(NamedTuple):
    notice: Notice
    origins: list[tuple[str, float]]


class _Origin(NamedTuple):
    made: float
    run: str | None
    model: str | None
    score: float | None


class Origins:
    """When, and by which model, each trial of a comparison was made."""

    def __init__(self) -> None:
        self._trials: dict[Slot, _Origin] = {}
        self._crashes: defaultdict[ArmName, dict[int, Trial]] = defaultdict(dict)
        self._last_answer: dict[ArmName, int] = {}

    def add(self, position: int, trial: Trial, seen: Observation) -> None:
        outcome = trial.outcome
        if isinstance(outcome, TrialError):
            if outcome.kind == "agent":
                self._crashes[trial.arm][position] = trial
            return
        if not trial.reused:
            self._last_answer[trial.arm] = max(position, self._last_answer.get(trial.arm, 0))
        if not trial.confirming:
            score = seen.value if isinstance(seen, Score) else None
            slot = Slot(trial.case, trial.arm, trial.sample)
            self._trials[slot] = _Origin(trial.made, trial.run, outcome.model, score)

    def find_stale(
        self, spec: ComparisonSpec, conclusion: Conclusion, identity_known: bool, *, again: bool
    ) -> Asking[StaleTrials | None]:
        """Finds stored trials that today's contradict. `again`: some were set aside already."""
        pairs = self._pairs()
        apart = [(case, old, new) for case, old, new in pairs if old.run != new.run]
        models = {(old.model, new.model) for _, old, new in apart}
        if changed := sorted({m for pair in models if _differ(*pair) for m in pair if m}):
            return self._model_changed(changed, all_of_them=again)
        if not spec.plan.baseline_runnable or (identity_known and all(a == b for a, b in models)):
            return None
        lift, gaps = fsum(_gaps(pairs).values()), _gaps(apart)
        # A shard gives no verdict, but `merge` will, and can make no call.
        claimed = conclusion.verdict in ("better", "worse") or spec.shard
        if not (claimed and lift and fsum(gaps.values()) / lift > _SHARE_OF_THE_LIFT):
            return None
        side = copysign(1, lift)
        telling = sorted((c for c in gaps if side * gaps[c] > 0), key=lambda c: (-abs(gaps[c]), c))
        if (yield from _fresh_pairs_agree(telling[:MOST_PAIRS], side)):
            return None
        message = (
            "Stored trials showed a difference that fresh pairs did not bear out. The agent or the "
            "judge may have changed since, so they were set aside and both arms were run now."
        )
        return StaleTrials(Notice("stale-trials", message), lambda case, outcome: False, True)

    def lopsided_crashes(self, *, two_arms: bool) -> Crashes | None:
        """Finds crashes that one arm's text brings about, which retries would hide."""
        total = sum(map(len, self._crashes.values()))
        for arm, crashes in self._crashes.items():
            # Where no answer followed, the agent may simply have been down.
            amid = [
                t
                for position, t in crashes.items()
                if position < self._last_answer.get(arm, 0) or t.reused
            ]
            chance = sum(comb(total, n) for n in range(len(crashes), total + 1)) / 2**total
            if amid and chance <= _LOPSIDED:
                others = f", and in {total - len(crashes)} of the other arm" if two_arms else ""
                message = (
                    f"The agent crashed in {count(len(crashes), 'trial')} of the {arm}{others}. "
                    "That may be the text's doing, so they are not tried again; if the cause lay "
                    "elsewhere, run with --fresh."
                )
                origins = [trial.origin for trial in crashes.values()]
                return Crashes(Notice("uneven-crashes", message), origins)
        return None

    def _pairs(self) -> list[tuple[str, _Origin, _Origin]]:
        """Each case's trials side by side. The arm with fewer starts again from its first."""
        last: dict[tuple[str, ArmName], int] = {}
        for case, arm, sample in sorted(self._trials):
            last[case, arm] = sample

        def beside(case: str, arm: ArmName, sample: int) -> _Origin | None:
            return self._trials.get(Slot(case, arm, (sample - 1) % last.get((case, arm), 1) + 1))

        return [
            (case, old, new)
            for case, sample in sorted({(slot.case, slot.sample) for slot in self._trials})
            if (old := beside(case, "baseline", sample))
            and (new := beside(case, "candidate", sample))
        ]

    def _model_changed(self, models: list[str], *, all_of_them: bool) -> StaleTrials:
        by_age = sorted(self._trials.items(), key=lambda item: item[1].made)
        newest = {slot.case: origin.model for slot, origin in by_age}

        def may_reuse(case: str, outcome: Outcome) -> bool:
            model = outcome.model if isinstance(outcome, Transcript) else None
            return not all_of_them and model == newest.get(case)

        message = (
            f"Another model now answers under the same name ({names(models)}), so the older "
            "one's trials were set aside."
        )
        return StaleTrials(Notice("model-changed", message), may_reuse, all_of_them)


def judge_changed(models: list[str]) -> Notice:
    message = (
        f"Another model now judges under the same name ({names(models)}), so every reply was "
        "judged again."
    )
    return Notice("model-changed", message)


def _differ(old: str | None, new: str | None) -> bool:
    return None not in (old, new) and old != new


def _gaps(pairs: list[tuple[str, _Origin, _Origin]]) -> dict[str, float]:
    """By case, the sum of the candidate's scores less the baseline's."""
    gaps: defaultdict[str, list[float]] = defaultdict(list)
    for case, old, new in pairs:
        if old.score is not None and new.score is not None:
            gaps[case].append(new.score - old.score)
    return {case: fsum(values) for case, values in gaps.items()}


def _fresh_pairs_agree(cases: list[str], side: float) -> Asking[bool]:
    upcoming, drawn, lead = cycle(cases), Counter[str](), 0
    while 0 < _LEAD - lead <= MOST_PAIRS - drawn.total():
        slots = []
        for case in islice(upcoming, _LEAD - lead):
            sample = _FIRST_SAMPLE + drawn[case]
            slots += [Slot(case, "baseline", sample), Slot(case, "candidate", sample)]
            drawn[case] += 1
        seen = yield slots
        for old, new in zip(seen[::2], seen[1::2], strict=True):
            if isinstance(old, Score) and isinstance(new, Score) and new.value != old.value:
                lead += 1 if side * (new.value - old.value) > 0 else -1
    return lead >= _LEAD
