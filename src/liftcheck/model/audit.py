"""An audit, as `--json` gives it. These field names are a public format."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import SCHEMA, AuditFinding, CallCounts, Loading, Notice, UsageRatios
from liftcheck.model.sampling import Interval


class EarlierFinding(Struct, frozen=True):
    """What the last audit found, where this one finds something else."""

    finding: AuditFinding
    agent: str
    model: str | None
    id: str


class AuditRow(Struct, frozen=True, kw_only=True):
    """One skill on one agent and model. A skill with no cases has one row, on none."""

    name: str
    path: str
    agent: str | None = None
    model: str | None = None
    finding: AuditFinding
    score_without: float | None = None
    score_with: float | None = None
    lift: Interval | None = None
    usage: UsageRatios | None = None
    loading: Loading | None = None
    # Of its main pages, guessed from their length.
    size_tokens: int
    action: str
    # What to type for that action, where one command does it.
    command: str | None = None
    was: EarlierFinding | None = None
    # Of its comparison.
    id: str | None = None


class Audit(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    status: Literal["complete", "incomplete"]
    headline: str
    # Those that need action come first.
    skills: tuple[AuditRow, ...]
    calls: CallCounts
    cost_usd: float | None
    priced_usd: float
    warnings: tuple[Notice, ...] = ()


class AuditRecord(Struct, frozen=True):
    """An audit with the comparisons behind its rows, in the same order."""

    result: Audit
    comparisons: Sequence[ComparisonRecord]
