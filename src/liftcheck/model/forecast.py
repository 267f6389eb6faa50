"""What `--dry-run` says of one comparison. These field names are a public format."""

from typing import Generic, TypeVar

from msgspec import Struct

from liftcheck.model.result import SCHEMA, Notice

Amount = TypeVar("Amount", int, float)


class Range(Struct, Generic[Amount], frozen=True):
    least: Amount
    most: Amount


class PlannedCalls(Struct, frozen=True):
    agent: Range[int]
    judge: Range[int]
    reused: int


class Forecast(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    dry_run: bool = True
    suite: str
    agent: str
    model: str | None
    baseline: str | None
    candidate: str
    cases: tuple[str, ...]
    calls: PlannedCalls
    # From earlier trials; null where there are none, or they had no price.
    cost_usd: Range[float] | None
    warnings: tuple[Notice, ...]
