"""Whether the stored trials of a comparison may stand beside its other trials.

A key holds all that we can see of an agent. But a model can change behind its name, and a command
can depend on what no one declared. A difference between two days would then pass for the text's,
or hide it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from math import copysign, fsum, sqrt
from statistics import fmean, median
from typing import NamedTuple

from liftcheck.display.wording import names
from liftcheck.model.gates import TOO_DEAR
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import (
    FIRST_FRESH_SAMPLE,
    Asking,
    Conclusion,
    Observation,
    SamplingPlan,
    Score,
    Slot,
)
from liftcheck.model.subject import ArmName
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.verdict.usage import PairRatios

# Past those that a confirmation can use: a stored arm's one new trial of a case, then fresh pairs.
RECHECK_SAMPLE = FIRST_FRESH_SAMPLE + 999
# Fresh pairs show a difference once this many more agree with it than disagree.
_LEAD = 3
_MOST_PAIRS = 6
# A resumed run has a few pairs from two runs, and its verdict does not rest on those.
_SHARE_OF_THE_LIFT = 0.25
# A smaller change in one case is one statement in several, which often flips by chance.
_NOTABLE_MOVE = 0.2


class StaleTrials(NamedTuple):
    """Which stored trials a comparison has to do without, and why."""

    notice: Notice
    may_reuse: Callable[[str, Outcome], bool]
    all_of_them: bool


class _Origin(NamedTuple):
    made: float
    run: str | None
    model: str | None
    score: float | None
    tokens: float | None


class _Pair(NamedTuple):
    case: str
    baseline: _Origin
    candidate: _Origin


def most_calls(plan: SamplingPlan) -> int:
    """Bounds the calls that it takes to check stored trials."""
    for_cost = 1 + 2 * _MOST_PAIRS if plan.sampling.dearer_gate else 0
    return len(plan.cases) + 2 * 2 * _MOST_PAIRS + for_cost


class Origins:
    """When, and by which model, each trial of a comparison was made."""

    def __init__(self) -> None:
        self._trials: dict[Slot, _Origin] = {}
        self._fresh_pairs = Counter[str]()

    def add(self, trial: Trial, seen: Observation) -> None:
        if isinstance(outcome := trial.outcome, Transcript) and not trial.confirming:
            score = seen.value if isinstance(seen, Score) else None
            slot = Slot(trial.case, trial.arm, trial.sample)
            tokens = outcome.usage.tokens
            self._trials[slot] = _Origin(trial.made, trial.run, outcome.model, score, tokens)

    def find_stale(
        self, spec: ComparisonSpec, conclusion: Conclusion, identity_known: bool, *, again: bool
    ) -> Asking[StaleTrials | None]:
        """Finds stored trials that today's contradict. `again`: some were set aside already."""
        pairs = self._pairs()
        apart = [pair for pair in pairs if pair.baseline.run != pair.candidate.run]
        models = {(old.model, new.model) for _, old, new in apart}
        if changed := sorted({m for pair in models if _differ(*pair) for m in pair if m}):
            return self._model_changed(changed, all_of_them=again)
        if not spec.plan.baseline_runnable or (identity_known and all(a == b for a, b in models)):
            return None
        # A shard gives no verdict, but `merge` will, and can make no call.
        has_verdict = conclusion.verdict in ("better", "worse") or spec.shard
        if has_verdict and not (yield from self._lift_holds(pairs, apart)):
            return _all_stale("showed a difference that new ones did not")
        if not has_verdict and not (yield from self._ratio_holds(spec, pairs, apart)):
            return _all_stale("showed a difference in tokens that new ones did not")
        is_red = conclusion.verdict == "worse" or conclusion.regressions
        if spec.guards_against_harm and not is_red and (yield from self._hides(spec, apart, -1)):
            return _all_stale("hid a harm that new ones showed")
        # An audit advises to remove a skill that shows no gain.
        is_idle = spec.plan.sampling.audit and conclusion.complete and not has_verdict
        if is_idle and (yield from self._hides(spec, apart, 1)):
            return _all_stale("hid a gain that new ones showed")
        is_gated = spec.plan.sampling.dearer_gate and not (has_verdict or is_red)
        if is_gated and (yield from self._hides_cost(apart)):
            return _all_stale("hid a cost that fresh pairs showed")
        return None

    def _pairs(self) -> list[_Pair]:
        """Sets each case's trials side by side. The arm with fewer starts again from its first."""
        last: dict[tuple[str, ArmName], int] = {}
        for case, arm, sample in sorted(self._trials):
            last[case, arm] = sample

        def beside(case: str, arm: ArmName, sample: int) -> _Origin | None:
            return self._trials.get(Slot(case, arm, (sample - 1) % last.get((case, arm), 1) + 1))

        return [
            _Pair(case, old, new)
            for case, sample in sorted({(slot.case, slot.sample) for slot in self._trials})
            if (old := beside(case, "baseline", sample))
            and (new := beside(case, "candidate", sample))
        ]

    def _lift_holds(self, pairs: Sequence[_Pair], apart: Sequence[_Pair]) -> Asking[bool]:
        """Tests a lift that rests on pairs from different runs, on the cases that moved most."""
        lift, gaps = fsum(_gaps(pairs).values()), _gaps(apart)
        if not lift or fsum(gaps.values()) / lift <= _SHARE_OF_THE_LIFT:
            return True
        side = copysign(1, lift)
        telling = sorted((c for c in gaps if side * gaps[c] > 0), key=lambda c: (-abs(gaps[c]), c))
        return (yield from self._fresh_pairs_agree(telling, side)) is True

    def _ratio_holds(
        self, spec: ComparisonSpec, pairs: Sequence[_Pair], apart: Sequence[_Pair]
    ) -> Asking[bool]:
        """Tests a verdict on tokens that rests on pairs from different runs."""
        ratios = PairRatios([(old.tokens, new.tokens) for _, old, new in pairs])
        ratio = ratios.summary(spec.plan.sampling.risk)
        if not ratio or ratio.finding == "unclear" or len(apart) <= _SHARE_OF_THE_LIFT * len(pairs):
            return True

        def beyond_halfway(old: Score, new: Score) -> float:
            return (new.tokens or 0) - (old.tokens or 0) * sqrt(ratio.ratio)

        cases, side = (
            list(dict.fromkeys(case for case, _, _ in apart)),
            copysign(1, ratio.ratio - 1),
        )
        return (yield from self._fresh_pairs_agree(cases, side, beyond_halfway)) is True

    def _hides(self, spec: ComparisonSpec, apart: Sequence[_Pair], side: int) -> Asking[bool]:
        """Runs the older arm once more, in each case where it could move the lift to this side."""
        scores: defaultdict[tuple[str, ArmName], list[float]] = defaultdict(list)
        for slot, origin in self._trials.items():
            scores[slot.case, slot.arm] += [] if origin.score is None else [origin.score]
        means = {key: fmean(values) for key, values in scores.items() if values}

        def move(slot: Slot, score: float) -> float:
            """How much further to that side the lift would be, were this the score of the arm."""
            old = means.get((slot.case, "baseline"), float(side > 0))
            new = means.get((slot.case, "candidate"), float(side < 0))
            lift = new - score if slot.arm == "baseline" else score - old
            # The stopping rule has weighed what the stored trials show.
            return side * lift - max(0.0, side * (new - old))

        older: dict[str, ArmName] = {
            case: "baseline" if old.made < new.made else "candidate"
            for case, old, new in reversed(apart)
        }
        slots = [
            Slot(case, older[case], RECHECK_SAMPLE) for case in spec.plan.cases if case in older
        ]
        slots = [slot for slot in slots if max(move(slot, 0), move(slot, 1)) >= _NOTABLE_MOVE]
        observations = (yield slots) if slots else []
        moves = {
            slot.case: move(slot, seen.value)
            for slot, seen in zip(slots, observations, strict=True)
            if isinstance(seen, Score) and move(slot, seen.value) >= _NOTABLE_MOVE
        }
        moved = sorted(moves, key=lambda case: (-moves[case], case))
        if "skipped" in observations:
            return True
        return bool(moved) and (yield from self._fresh_pairs_agree(moved, side)) is not False

    def _hides_cost(self, apart: Sequence[_Pair]) -> Asking[bool]:
        """Runs the older arm once more in one case, in case it then makes the edit look dear."""
        known = [(case, old, new) for case, old, new in apart if old.tokens and new.tokens]
        if not known or median(_token_ratio(old, new) for _, old, new in known) > TOO_DEAR:
            return False
        case, old, new = known[0]
        arm: ArmName = "baseline" if old.made < new.made else "candidate"
        [today] = yield [Slot(case, arm, self._next_sample(case))]
        if not isinstance(today, Score):
            return False
        ratio = _token_ratio(today, new) if arm == "baseline" else _token_ratio(old, today)
        cases = list(dict.fromkeys(case for case, _, _ in known))
        shown = self._fresh_pairs_agree(cases, 1, lambda *pair: _token_ratio(*pair) - TOO_DEAR)
        return ratio > TOO_DEAR and (yield from shown) is not False

    def _next_sample(self, case: str) -> int:
        self._fresh_pairs[case] += 1
        return RECHECK_SAMPLE + self._fresh_pairs[case]

    def _fresh_pairs_agree(
        self,
        cases: Sequence[str],
        side: float,
        gap: Callable[[Score, Score], float] = lambda old, new: new.value - old.value,
    ) -> Asking[bool | None]:
        """Whether fresh pairs show the candidate on this side. None where a limit came first."""
        upcoming, drawn, lead = cycle(cases[:_MOST_PAIRS]), 0, 0
        while 0 < _LEAD - lead <= _MOST_PAIRS - drawn:
            slots = []
            for case in islice(upcoming, _LEAD - lead):
                sample = self._next_sample(case)
                slots += [Slot(case, "baseline", sample), Slot(case, "candidate", sample)]
                drawn += 1
            if "skipped" in (seen := (yield slots)):
                return None
            for old, new in zip(seen[::2], seen[1::2], strict=True):
                if isinstance(old, Score) and isinstance(new, Score) and gap(old, new):
                    lead += 1 if side * gap(old, new) > 0 else -1
        return lead >= _LEAD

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
        return StaleTrials(Notice("stale-trials", message), may_reuse, all_of_them)


def judge_changed(models: list[str]) -> Notice:
    message = (
        f"Another model now judges under the same name ({names(models)}), so every reply was "
        "judged again."
    )
    return Notice("stale-trials", message)


def _all_stale(finding: str) -> StaleTrials:
    message = (
        f"Stored trials {finding}. The agent or the judge may have changed, so both arms were run "
        "again."
    )
    return StaleTrials(Notice("stale-trials", message), lambda case, outcome: False, True)


def _token_ratio(old: _Origin | Score, new: _Origin | Score) -> float:
    return (new.tokens or 0) / old.tokens if old.tokens else 0.0


def _differ(old: str | None, new: str | None) -> bool:
    return None not in (old, new) and old != new


def _gaps(pairs: Sequence[_Pair]) -> dict[str, float]:
    """By case, the sum of the candidate's scores less the baseline's."""
    gaps: defaultdict[str, list[float]] = defaultdict(list)
    for case, old, new in pairs:
        if old.score is not None and new.score is not None:
            gaps[case].append(new.score - old.score)
    return {case: fsum(values) for case, values in gaps.items()}
