"""Which parts of a text save or waste effort: a few trials without each, then a test of suspects.

As in the search for what moves a score, the first trials only name suspects, and fresh pairs alone
decide. Each part is cut by itself, since one that saves and one that wastes would hide each other.
"""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from math import log, sqrt
from statistics import fmean
from typing import NamedTuple, TypeVar

from liftcheck.model.result import NOTABLE_RATIO
from liftcheck.model.sampling import (
    FIRST_FRESH_SAMPLE,
    RISK,
    Observation,
    OutOfBudgetError,
    Score,
    ask_for_scores,
)
from liftcheck.verdict.ablation import OPENING_SAMPLES, WHOLE, Cut, PartResult, Probe, fresh_pair
from liftcheck.verdict.betting import is_above
from liftcheck.verdict.usage import PairRatios

T = TypeVar("T")
Measuring = Generator[list[Probe], list[Observation], T]

# At each stage: the trials that a part has had, and the standard errors that keep it a suspect.
_STAGES = ((2, 0.8), (6, 2.0))
_MOST_PAIRS = 18
# A suspect is dropped once its pairs stand no better than after this many losses.
_HOPELESS_LOSSES = 2
# Past those that the search for scores uses.
_FIRST_SAMPLE = FIRST_FRESH_SAMPLE + 3000


class _Part(NamedTuple):
    number: int
    # Those of its own text. That it takes these is no finding.
    tokens: int

    @property
    def cut(self) -> Cut:
        return frozenset({self.number})

    def excess(self, saves: bool, with_it: float, without: float) -> float:
        """The log of the factor by which these tokens speak for the claim."""
        return log(without / with_it) if saves else log(with_it / (without + self.tokens))


@dataclass
class _EffortSuspect:
    part: _Part
    saves: bool
    cases: tuple[str, ...]
    pairs: int = 0
    wins: int = 0
    losses: int = 0
    # Without the part and with it, in the fresh pairs.
    tokens: list[tuple[float, float]] = field(default_factory=list)

    def add(self, with_it: Score | None, without: Score | None) -> None:
        self.pairs += 1
        if not (with_it and with_it.tokens and without and without.tokens):
            self.losses += 1
            return
        self.tokens.append((without.tokens, with_it.tokens))
        cheaper, dearer = (with_it, without) if self.saves else (without, with_it)
        if self.part.excess(self.saves, with_it.tokens, without.tokens) <= 0:
            self.losses += 1
        elif cheaper.value >= dearer.value:
            # To give up sooner is no saving.
            self.wins += 1

    def is_confirmed(self, level: float) -> bool:
        if not is_above({1: self.wins, -1: self.losses}, 0, level):
            return False
        without, with_it = map(sum, zip(*self.tokens, strict=True))
        return (with_it < without) == self.saves

    @property
    def is_hopeless(self) -> bool:
        return self.losses - self.wins / 2 >= _HOPELESS_LOSSES

    def is_open(self, level: float) -> bool:
        return self.pairs < _MOST_PAIRS and not self.is_hopeless and not self.is_confirmed(level)

    def result(self, level: float) -> PartResult:
        if self.is_hopeless and len(self.tokens) == self.pairs:
            return PartResult("unnoticed")
        if not self.is_confirmed(level):
            return PartResult("unsettled", self.cases)
        ratio = PairRatios(self.tokens).typical
        return PartResult("saves" if self.saves else "wastes", self.cases, ratio)


class EffortSearch:
    def __init__(self, tokens_by_part: Mapping[int, int], cases: Sequence[str]) -> None:
        self.complete = True
        self._parts = [_Part(*part) for part in tokens_by_part.items()]
        self._cases = cases
        # By case: the usual tokens with the whole text.
        self._usual: dict[str, float] = {}
        # The standard deviation of the log of one trial's tokens over the usual ones.
        self._noise = 0.0

    def run(self) -> Measuring[dict[int, PartResult]]:
        """The findings of the parts that seem to change the tokens."""
        try:
            yield from self._open()
            suspects = yield from self._screen()
            level = RISK / max(1, len(suspects))
            yield from _confirm(suspects, level)
        except OutOfBudgetError:
            self.complete = False
            return {part.number: PartResult("unsettled") for part in self._parts}
        return {suspect.part.number: suspect.result(level) for suspect in suspects}

    def _open(self) -> Measuring[None]:
        """Reads the trials with the whole text, which the search for scores has paid for."""
        samples = range(1, 1 + OPENING_SAMPLES)
        probes = [Probe(case, WHOLE, sample) for case in self._cases for sample in samples]
        scores = iter((yield from ask_for_scores(probes)))
        gaps = []
        for case in self._cases:
            first, second = (score and score.tokens for score in (next(scores), next(scores)))
            if first and second:
                self._usual[case] = sqrt(first * second)
                gaps.append(log(first / second))
        # A gap has twice a trial's variance, and a trial over the mean of two has 1.5 times.
        self._noise = sqrt(0.75 * fmean(gap**2 for gap in gaps)) if gaps else 0.0

    def _screen(self) -> Measuring[list[_EffortSuspect]]:
        """Tries the text without each part, and goes on with those that seem to matter."""
        cases = list(self._usual)
        tried: dict[_Part, list[tuple[str, float]]] = {part: [] for part in self._parts if cases}
        suspects: list[_EffortSuspect] = []
        done = 0
        for trials, errors in _STAGES:
            wanted = [(part, turn) for part in tried for turn in range(done, trials)]
            probes = [
                # Each part starts at another case, so that one odd trial cannot accuse them all.
                Probe(cases[(part.number + turn) % len(cases)], part.cut, 1 + turn // len(cases))
                for part, turn in wanted
            ]
            scores = yield from ask_for_scores(probes)
            for (part, _), probe, score in zip(wanted, probes, scores, strict=True):
                if score and score.tokens:
                    tried[part].append((probe.case, score.tokens))
            suspects = [
                suspect
                for part, its_trials in tried.items()
                for saves in (True, False)
                if its_trials and (suspect := self._suspect(part, saves, its_trials, errors))
            ]
            tried, done = {suspect.part: tried[suspect.part] for suspect in suspects}, trials
        return suspects

    def _suspect(
        self, part: _Part, saves: bool, trials: Collection[tuple[str, float]], errors: float
    ) -> _EffortSuspect | None:
        excesses = [(case, part.excess(saves, self._usual[case], taken)) for case, taken in trials]
        needed = max(log(NOTABLE_RATIO), errors * self._noise / sqrt(len(trials)))
        if fmean(excess for _, excess in excesses) <= needed:
            return None
        moved = {case for case, excess in excesses if excess > needed}
        return _EffortSuspect(part, saves, tuple(case for case in self._cases if case in moved))


def effort_calls(parts: int) -> tuple[int, int]:
    """The calls for so many parts: those of a run in which half need the search, and the most."""
    (first, _), (last, _) = _STAGES
    return parts * (first + last) // 4, parts * (last + 2 * _MOST_PAIRS)


def _confirm(suspects: Sequence[_EffortSuspect], level: float) -> Measuring[None]:
    while waiting := [suspect for suspect in suspects if suspect.is_open(level)]:
        probes = []
        for suspect in waiting:
            case = suspect.cases[suspect.pairs % len(suspect.cases)]
            probes += fresh_pair(case, WHOLE, suspect.part.number, _FIRST_SAMPLE + suspect.pairs)
        scores = yield from ask_for_scores(probes)
        for suspect, with_it, without in zip(waiting, scores[::2], scores[1::2], strict=True):
            suspect.add(with_it, without)
