"""The plot of each case's tokens in both arms, on a scale where equal ratios have equal lengths."""

from math import floor, log, log10
from typing import NamedTuple

from liftcheck.model.result import Comparison

_CASES_PLOTTED = 20
_MOST_TICKS = 6
# The room beyond the least and the most, as a factor.
_EDGE = 1.25


class PlottedCase(NamedTuple):
    id: str
    baseline: float
    candidate: float


class EffortPlot(NamedTuple):
    # Those that changed most come first.
    cases: list[PlottedCase]
    left_out: int
    least: float
    most: float

    def x(self, tokens: float) -> str:
        return f"{100 * log(tokens / self.least) / log(self.most / self.least):.2f}%"

    def ticks(self) -> list[float]:
        """Round numbers within the plot."""
        powers = range(floor(log10(self.least)), floor(log10(self.most)) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            round_numbers = (step * 10.0**power for power in powers for step in steps)
            ticks = [tick for tick in round_numbers if self.least <= tick <= self.most]
            if len(ticks) <= _MOST_TICKS:
                break
        return ticks


def of(result: Comparison) -> EffortPlot | None:
    cases = [
        PlottedCase(case.id, case.baseline.tokens, case.candidate.tokens)
        for case in result.cases
        if case.baseline and case.baseline.tokens and case.candidate.tokens
    ]
    if not cases:
        return None
    cases.sort(key=lambda case: -abs(log(case.candidate / case.baseline)))
    shown = cases[:_CASES_PLOTTED]
    amounts = [amount for case in shown for amount in (case.baseline, case.candidate)]
    return EffortPlot(shown, len(cases) - len(shown), min(amounts) / _EDGE, max(amounts) * _EDGE)
