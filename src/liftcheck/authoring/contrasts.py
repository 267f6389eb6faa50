"""What an ablation's trials show of each section: the same case with it and without it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from liftcheck.display.wording import clipped
from liftcheck.model.authoring import Attempts, Contrast
from liftcheck.model.record import Trial
from liftcheck.model.transcript import Transcript
from liftcheck.reports import tables
from liftcheck.verdict.ablation import Cut, Probe

_CHARACTERS_KEPT = 4_000


class Contrasts:
    def __init__(self) -> None:
        # By case and cut: each trial that was scored.
        self._trials: defaultdict[str, dict[Cut, list[Attempts]]] = defaultdict(dict)

    def add(self, probe: Probe, trial: Trial) -> None:
        status, outcome = tables.status(trial), trial.outcome
        if status in ("pass", "fail") and isinstance(outcome, Transcript) and not outcome.leaks:
            reasons = tuple(clipped(reason, _CHARACTERS_KEPT) for reason in tables.reasons(trial))
            reply = clipped(outcome.reply, _CHARACTERS_KEPT)
            attempt = Attempts(int(status == "pass"), 1, reply, reasons)
            self._trials[probe.case].setdefault(probe.cut, []).append(attempt)

    def of(self, part: int, cases: Iterable[str]) -> dict[str, Contrast]:
        """Picks for each case the two most tried versions that differ in this part alone."""
        contrasts = {}
        for case in cases:
            by_cut = self._trials[case]
            pairs = [
                (trials, by_cut[cut | {part}])
                for cut, trials in by_cut.items()
                if part not in cut and cut | {part} in by_cut
            ]
            if pairs:
                fullest = max(pairs, key=lambda pair: min(map(len, pair)))
                contrasts[case] = Contrast(*map(_summed, fullest))
        return contrasts


def _summed(trials: Sequence[Attempts]) -> Attempts:
    passed = sum(trial.passed for trial in trials)
    usual = next(trial for trial in trials if trial.passed == (2 * passed > len(trials)))
    return replace(usual, passed=passed, scored=len(trials))
