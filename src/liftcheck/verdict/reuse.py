"""Whether the stored trials of a comparison may stand beside its other trials.

A key holds all that we can see of an agent. But a model can change behind its name, and a command
can depend on what no one declared. A difference between two days would then pass for the text's,
or hide it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from math import copysign, fsum, sqrt
from statistics import fmean, median
from typing import NamedTuple

from liftcheck.display.wording import names
from liftcheck.model.gates import TOO_DEAR
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import Notice
from liftcheck.model.sampling import (
    FIRST_FRESH_SAMPLE,
    Asking,
    Conclusion,
    OutOfBudgetError,
    SamplingPlan,
    Score,
    Slot,
    ask_for_scores,
)
from liftcheck.model.subject import ArmName
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.verdict.facts import TrialFacts
from liftcheck.verdict.usage import Amounts, PairRatios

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


class _UnscoredError(Exception):
    """A new trial that the check cannot do without had no score, twice."""


class _Pair(NamedTuple):
    case: str
    old: TrialFacts
    new: TrialFacts

    @property
    def older_arm(self) -> ArmName:
        return "baseline" if self.old.made < self.new.made else "candidate"

    @property
    def tokens(self) -> Amounts:
        return self.old.effort.tokens, self.new.effort.tokens


def most_calls(plan: SamplingPlan) -> int:
    """Bounds the calls that it takes to check stored trials, if each gets a score."""
    for_cost = 1 + 2 * _MOST_PAIRS if plan.sampling.dearer_gate else 0
    tests = 3 if plan.sharded_cases else 2
    return len(plan.cases) + tests * 2 * _MOST_PAIRS + for_cost


class StaleCheck:
    """Looks for stored trials, among those of one comparison, that today's contradict."""

    def __init__(self, spec: ComparisonSpec, trials: Sequence[TrialFacts]) -> None:
        self._spec = spec
        self._trials = [trial for trial in trials if not (trial.error or trial.slot.confirming)]
        self._pairs = _side_by_side({trial.slot: trial for trial in self._trials})
        # The pairs whose halves come from different runs.
        self._apart = [pair for pair in self._pairs if pair.old.run != pair.new.run]
        self._fresh_pairs = Counter[str]()

    def run(
        self, conclusion: Conclusion, identity_known: bool, *, again: bool
    ) -> Asking[StaleTrials | None]:
        """Asks for the new trials that the check needs. `again`: some were set aside already."""
        spec, models = self._spec, {(old.model, new.model) for _, old, new in self._apart}
        if changed := {m for old, new in models if old and new and old != new for m in (old, new)}:
            return self._model_changed(sorted(changed), all_of_them=again)
        if not spec.plan.baseline_runnable or (identity_known and all(a == b for a, b in models)):
            return None
        try:
            if not (fault := (yield from self._fault(conclusion))):
                return None
            message = (
                f"Stored trials {fault}. The agent or the judge may have changed, so both arms "
                "were run again."
            )
        except OutOfBudgetError:
            message = "The run stopped before its stored trials were checked, so they do not count."
        except _UnscoredError:
            message = "Errors kept stored trials from being checked, so both arms were run again."
        return StaleTrials(Notice("stale-trials", message), lambda case, outcome: False, True)

    def _fault(self, conclusion: Conclusion) -> Asking[str | None]:
        """What the stored trials got wrong, if new ones show that they got anything wrong."""
        spec = self._spec
        # A shard gets every check, since `merge` may give any verdict, and can make no call.
        has_verdict = conclusion.verdict in ("better", "worse") and not spec.shard
        if (has_verdict or spec.shard) and not (yield from self._lift_holds()):
            return "showed a difference that new ones did not"
        if not has_verdict and not (yield from self._ratio_holds()):
            return "showed a difference in tokens that new ones did not"
        is_red = (has_verdict and conclusion.verdict == "worse") or conclusion.regressions
        if spec.guards_against_harm and not is_red and (yield from self._hides_lift(-1)):
            return "hid a harm that new ones showed"
        # An audit advises to remove a skill that shows no gain.
        is_idle = spec.plan.sampling.audit and conclusion.complete and not has_verdict
        if is_idle and (yield from self._hides_lift(1)):
            return "hid a gain that new ones showed"
        is_gated = spec.plan.sampling.dearer_gate and not (has_verdict or is_red)
        if is_gated and (yield from self._hides_cost()):
            return "hid a cost that fresh pairs showed"
        return None

    def _lift_holds(self) -> Asking[bool]:
        """Tests a lift that rests on pairs from different runs, on the cases that moved most."""
        lift, gaps = fsum(_gaps(self._pairs).values()), _gaps(self._apart)
        if not lift or fsum(gaps.values()) / lift <= _SHARE_OF_THE_LIFT:
            return True
        side = copysign(1, lift)
        telling = sorted((c for c in gaps if side * gaps[c] > 0), key=lambda c: (-abs(gaps[c]), c))
        return (yield from self._fresh_pairs_agree(telling, side))

    def _ratio_holds(self) -> Asking[bool]:
        """Tests a verdict on tokens that rests on pairs from different runs."""
        ratios = PairRatios([pair.tokens for pair in self._pairs])
        ratio = ratios.summary(self._spec.plan.sampling.risk)
        few_are_apart = len(self._apart) <= _SHARE_OF_THE_LIFT * len(self._pairs)
        if not ratio or few_are_apart:
            return True
        # Pairs that are too few in one shard may be enough in all.
        if ratio.finding == "unclear" and not (self._spec.shard and ratio.ratio > TOO_DEAR):
            return True

        def beyond_halfway(old: Score, new: Score) -> float:
            return (new.tokens or 0) - (old.tokens or 0) * sqrt(ratio.ratio)

        side = copysign(1, ratio.ratio - 1)
        return (yield from self._fresh_pairs_agree(_cases(self._apart), side, beyond_halfway))

    def _hides_lift(self, side: int) -> Asking[bool]:
        """Runs the older arm once more, in each case where it could move the lift to this side."""
        scores: defaultdict[tuple[str, ArmName], list[float]] = defaultdict(list)
        for trial in self._trials:
            if trial.score:
                scores[trial.slot.case, trial.slot.arm].append(trial.score.value)
        means = {key: fmean(values) for key, values in scores.items()}

        def move(slot: Slot, score: float) -> float:
            """How much further to that side the lift would be, were this the score of the arm."""
            old = means.get((slot.case, "baseline"), float(side > 0))
            new = means.get((slot.case, "candidate"), float(side < 0))
            lift = new - score if slot.arm == "baseline" else score - old
            # The stopping rule has weighed what the stored trials show.
            return side * lift - max(0.0, side * (new - old))

        older = {pair.case: pair.older_arm for pair in reversed(self._apart)}
        slots = [Slot(c, older[c], RECHECK_SAMPLE) for c in self._spec.plan.cases if c in older]
        slots = [slot for slot in slots if max(move(slot, 0), move(slot, 1)) >= _NOTABLE_MOVE]
        today = yield from self._scores(slots)
        moves = {
            slot.case: move(slot, score.value)
            for slot, score in zip(slots, today, strict=True)
            if move(slot, score.value) >= _NOTABLE_MOVE
        }
        moved = sorted(moves, key=lambda case: (-moves[case], case))
        return bool(moved) and (yield from self._fresh_pairs_agree(moved, side))

    def _hides_cost(self) -> Asking[bool]:
        """Runs the older arm once more in one case, in case it then makes the edit look dear."""
        known = [pair for pair in self._apart if all(pair.tokens)]
        if not known or median(_ratio(*pair.tokens) for pair in known) > TOO_DEAR:
            return False
        case, arm, (old, new) = known[0].case, known[0].older_arm, known[0].tokens
        [today] = yield from self._scores([Slot(case, arm, self._next_sample(case))])
        ratio = _ratio(today.tokens, new) if arm == "baseline" else _ratio(old, today.tokens)

        def beyond_the_gate(old: Score, new: Score) -> float:
            return _ratio(old.tokens, new.tokens) - TOO_DEAR

        agree = self._fresh_pairs_agree(_cases(known), 1, beyond_the_gate)
        return ratio > TOO_DEAR and (yield from agree)

    def _scores(self, slots: list[Slot]) -> Asking[list[Score]]:
        """Asks for these trials, and for another in place of each error, which checks nothing."""
        first = yield from ask_for_scores(slots)
        spare = [
            slot._replace(sample=self._next_sample(slot.case))
            for slot, score in zip(slots, first, strict=True)
            if score is None
        ]
        second = [score for score in (yield from ask_for_scores(spare)) if score]
        if len(second) < len(spare):
            raise _UnscoredError
        return [score or second.pop(0) for score in first]

    def _next_sample(self, case: str) -> int:
        self._fresh_pairs[case] += 1
        return RECHECK_SAMPLE + self._fresh_pairs[case]

    def _fresh_pairs_agree(
        self,
        cases: Sequence[str],
        side: float,
        gap: Callable[[Score, Score], float] = lambda old, new: new.value - old.value,
    ) -> Asking[bool]:
        """Whether fresh pairs show the candidate on this side."""
        upcoming, drawn, lead = cycle(cases[:_MOST_PAIRS]), 0, 0
        while 0 < _LEAD - lead <= _MOST_PAIRS - drawn:
            slots = []
            for case in islice(upcoming, _LEAD - lead):
                sample = self._next_sample(case)
                slots += [Slot(case, "baseline", sample), Slot(case, "candidate", sample)]
                drawn += 1
            scores = yield from self._scores(slots)
            for old, new in zip(scores[::2], scores[1::2], strict=True):
                if gap(old, new):
                    lead += 1 if side * gap(old, new) > 0 else -1
        return lead >= _LEAD

    def _model_changed(self, models: list[str], *, all_of_them: bool) -> StaleTrials:
        by_age = sorted(self._trials, key=lambda trial: trial.made)
        newest = {trial.slot.case: trial.model for trial in by_age}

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


def _side_by_side(trials: Mapping[Slot, TrialFacts]) -> list[_Pair]:
    """Pairs each case's trials. The arm with fewer starts again from its first."""
    last = {(case, arm): sample for case, arm, sample in sorted(trials)}

    def beside(case: str, arm: ArmName, sample: int) -> TrialFacts | None:
        return trials.get(Slot(case, arm, (sample - 1) % last.get((case, arm), 1) + 1))

    return [
        _Pair(case, old, new)
        for case, sample in sorted({(slot.case, slot.sample) for slot in trials})
        if (old := beside(case, "baseline", sample)) and (new := beside(case, "candidate", sample))
    ]


def _cases(pairs: Sequence[_Pair]) -> list[str]:
    return list(dict.fromkeys(pair.case for pair in pairs))


def _ratio(old: float | None, new: float | None) -> float:
    return (new or 0) / old if old else 0.0


def _gaps(pairs: Sequence[_Pair]) -> dict[str, float]:
    """By case, the sum of the candidate's scores less the baseline's."""
    gaps: defaultdict[str, list[float]] = defaultdict(list)
    for case, old, new in pairs:
        if old.score and new.score:
            gaps[case].append(new.score.value - old.score.value)
    return {case: fsum(values) for case, values in gaps.items()}
