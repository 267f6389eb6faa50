"""What a command with several comparisons takes in all, spent or foretold."""

from collections.abc import Sequence
from math import ceil, fsum, sqrt

from msgspec import Struct, convert

from liftcheck.model.result import CallCounts, Comparison, Forecast, Likely, total

# How far one user's suites run over their forecasts together, and not each by its own luck.
_CORRELATION = 0.25


class Spent(Struct, frozen=True):
    calls: CallCounts
    cost_usd: float | None
    # Of the calls that had a price.
    priced_usd: float

    @classmethod
    def on(cls, results: Sequence["Comparison | Spent"]) -> "Spent":
        calls = CallCounts.total(result.calls for result in results)
        priced_usd = fsum(result.cost_usd or result.priced_usd for result in results)
        return cls(calls, total([0.0, *(result.cost_usd for result in results)]), priced_usd)


class Foretold(Struct, frozen=True):
    likely: Likely
    nine_in_ten: Likely

    @classmethod
    def by(cls, forecasts: Sequence[Forecast]) -> "Foretold":
        """Adds up the forecasts. Their margins partly cancel, as few run over at once."""
        likely: dict[str, float | None] = {}
        high: dict[str, float | None] = {}
        for name in Likely.__struct_fields__:
            usual = [getattr(forecast.likely, name) for forecast in forecasts]
            highs = [getattr(forecast.nine_in_ten, name) for forecast in forecasts]
            if None in usual:
                likely[name] = high[name] = None
                continue
            margins = [most - middle for middle, most in zip(usual, highs, strict=True)]
            apart = fsum(margin**2 for margin in margins)
            margin = sqrt(_CORRELATION * fsum(margins) ** 2 + (1 - _CORRELATION) * apart)
            likely[name] = sum(usual)
            high[name] = sum(usual) + (margin if name == "cost_usd" else ceil(margin))
        return cls(convert(likely, Likely), convert(high, Likely))
