"""What an ablation's trials show of each section: the same case with it and without it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from liftcheck.display.wording import clipped
from liftcheck.model.authoring import Attempts, Contrast
from liftcheck.model.record import Trial
from liftcheck.model.transcript import Transcript
from liftcheck.reports import tables
from liftcheck.verdict.ablation import Cut, Probe

_CHARACTERS_KEPT = 4_000


class _Ending(NamedTuple):
    passed: bool
    reply: str
    reasons: tuple[str, ...]


class Contrasts:
    def __init__(self) -> None:
        self._endings: defaultdict[str, dict[Cut, list[_Ending]]] = defaultdict(dict)

    def add(self, probe: Probe, trial: Trial) -> None:
        status, outcome = tables.status(trial), trial.outcome
        if status in ("pass", "fail") and isinstance(outcome, Transcript) and not outcome.leaks:
            reasons = tuple(clipped(reason, _CHARACTERS_KEPT) for reason in tables.reasons(trial))
            ending = _Ending(status == "pass", clipped(outcome.reply, _CHARACTERS_KEPT), reasons)
            self._endings[probe.case].setdefault(probe.cut, []).append(ending)

    def of(self, part: int, cases: Iterable[str]) -> dict[str, Contrast]:
        """By case, the two versions that differ in this part alone and had the most trials."""
        contrasts = {}
        for case in cases:
            by_cut = self._endings[case]
            pairs = [
                (endings, by_cut[cut | {part}])
                for cut, endings in by_cut.items()
                if part not in cut and cut | {part} in by_cut
            ]
            if pairs:
                fullest = max(pairs, key=lambda pair: min(map(len, pair)))
                contrasts[case] = Contrast(*map(_summed, fullest))
        return contrasts


def _summed(endings: Sequence[_Ending]) -> Attempts:
    passed = sum(ending.passed for ending in endings)
    usual = next(ending for ending in endings if ending.passed == (2 * passed > len(endings)))
    return Attempts(passed, len(endings), usual.reply, usual.reasons)
