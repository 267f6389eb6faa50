"""A comparison, or its forecast, as `--json` gives it. These field names are a public format."""

from collections.abc import Collection, Iterable
from math import fsum, inf
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from liftcheck.model.checks import Gate
from liftcheck.model.sampling import Confirmation, Interval, Verdict

SCHEMA = 1
# A difference in effort of less than this factor is worth no further round, and no headline.
NOTABLE_RATIO = 1.1

# `passing`, `flaky` and `failing`: all, some or none of the candidate's trials pass.
# With partial credit, a score that is short of full has `improved`, `declined` or stays `partial`.
# Only a run that an earlier release stored can have `guard`, which is a kind of `passing`.
Standing = Literal[
    "regressed",
    "suspect",
    "fixed",
    "improved",
    "guard",
    "passing",
    "failing",
    "flaky",
    "unscored",
    "declined",
    "partial",
]

UsageVerdict = Literal["cheaper", "dearer", "unclear"]

# In the order of an audit's rows.
AuditFinding = Literal["harms", "not-loaded", "idle", "unsettled", "no-cases", "saves", "helps"]

Amount = TypeVar("Amount", int, float)


def plain(value: object) -> dict[str, Any]:
    """The value as plain data, as `--json` would give it."""
    data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(value))
    return data


def total(amounts: Collection[float | None]) -> float | None:
    """The sum, or None if any part is unknown.

    It is exact, so the order in which trials finished leaves no trace.
    """
    return None if not amounts or None in amounts else fsum(filter(None, amounts))


class PerTrial(Struct, frozen=True):
    """Means over the arm's finished trials. Null where any of them left it unknown."""

    input_tokens: float | None = None
    output_tokens: float | None = None
    seconds: float | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> float | None:
        return total([self.input_tokens, self.output_tokens])


class Ratio(Struct, frozen=True):
    """What the candidate takes, as a multiple of what the baseline takes, in a typical pair."""

    verdict: UsageVerdict
    ratio: float
    low: float
    # Null where too few pairs set no upper bound.
    high: float | None
    # Over the pairs that gave a ratio.
    baseline_total: float
    candidate_total: float

    @property
    def finding(self) -> UsageVerdict:
        """The verdict, unless the difference is too small to act on."""
        return "unclear" if 1 / NOTABLE_RATIO < self.ratio < NOTABLE_RATIO else self.verdict


class UsageRatios(Struct, frozen=True):
    """What the text costs. Each is null where no pair of trials reported it."""

    tokens: Ratio | None = None
    cost: Ratio | None = None
    turns: Ratio | None = None
    time: Ratio | None = None

    @property
    def known(self) -> dict[str, Ratio]:
        return {name: ratio for name, ratio in msgspec.structs.asdict(self).items() if ratio}

    @property
    def lead(self) -> Ratio | None:
        """The ratio that speaks for all: that of tokens or, if they are unknown, of cost."""
        return self.tokens or self.cost

    @property
    def finding(self) -> UsageVerdict:
        return self.lead.finding if self.lead else "unclear"


class Loading(Struct, frozen=True):
    """In how many of the candidate's trials the agent loaded the skill, controls aside."""

    loaded: int
    trials: int
    # The score of one round with the skill forced, and the baseline's on the same cases.
    forced_score: float | None = None
    score_without: float | None = None

    @property
    def is_rare(self) -> bool:
        return 2 * self.loaded < self.trials


class Confusion(Struct, frozen=True):
    """A confusion matrix: `counts[expected][observed]` trials.

    Precision and recall are about `positive`.
    """

    counts: dict[str, dict[str, int]]
    positive: str
    precision: float | None
    recall: float | None
    misses: tuple[str, ...]


class Routing(Struct, frozen=True):
    """What became of the prompts that are meant for one skill or, unless `wanted`, not for it."""

    skill: str
    wanted: bool
    trials: int
    passed: int
    # Trials by the skill that took the prompt, the most frequent first.
    taken_by: dict[str, int]
    # Trials in which no skill fired.
    untaken: int
    misses: tuple[str, ...]


class GateCount(Struct, frozen=True):
    """How many cases pass one group of checks. A case with no such check passes.

    A case with several trials counts as the share of them that pass.
    """

    passed: float
    cases: int


class ArmResult(Struct, frozen=True):
    """The figures of one arm.

    Rates and `score` are means over the cases that both arms have a score for.
    """

    label: str
    pass_rate: float | None
    score: float | None
    passed: int
    scored: int
    errors: int
    timeouts: int
    held_out_pass_rate: float | None
    gates: dict[Gate, float]
    per_trial: PerTrial
    triggers: Confusion | None = None
    labels: Confusion | None = None
    routing: tuple[Routing, ...] = ()
    gate_counts: dict[Gate, GateCount] = {}


class CaseTally(Struct, frozen=True):
    """One case in one arm. Confirming trials are counted apart, in `confirmations`."""

    passed: int
    scored: int
    errors: int
    score: float | None
    gates: dict[Gate, int]
    # Of its trials and of judging them, whenever they were paid for.
    cost_usd: float | None
    # Why trials failed, and why others have no score: the most frequent first.
    failures: tuple[str, ...] = ()
    error_causes: tuple[str, ...] = ()
    # The mean of its finished trials. Null where any of them left it unknown.
    tokens: float | None = None

    @property
    def fails(self) -> bool:
        return self.scored > 0 and 2 * self.passed <= self.scored


class CaseResult(Struct, frozen=True):
    id: str
    worked_example: bool
    standing: Standing
    baseline: CaseTally | None
    candidate: CaseTally


class Arms(Struct, frozen=True):
    baseline: ArmResult | None
    candidate: ArmResult


class CallCounts(Struct, frozen=True):
    """The calls that this command made, and the trials that it reused from the store."""

    agent: int = 0
    judge: int = 0
    reused: int = 0
    # Further attempts after a fault of the provider or the network.
    retries: int = 0
    # The simulated user's. Left out where it made none.
    user: int | UnsetType = UNSET

    @classmethod
    def total(cls, counts: Iterable["CallCounts"]) -> "CallCounts":
        columns = zip(*map(msgspec.structs.astuple, counts), strict=True)
        summed = cls(*(sum(filter(None, column)) for column in columns))
        return msgspec.structs.replace(summed, user=summed.user or UNSET)


class JudgeResult(Struct, frozen=True):
    name: str
    verdict: Verdict | None
    lift: Interval | None


class Split(Struct, frozen=True):
    """A statement on which the judges differed in `split` of `trials`."""

    case: str
    statement: str
    trials: int
    split: int
    # In how many of the trials each judge let it pass.
    passed: tuple[int, ...]


class Judges(Struct, frozen=True):
    """How several judges compare.

    `agreement` is the share of the `judged` statements, over all trials, on which all agreed.
    """

    each: tuple[JudgeResult, ...]
    agreement: float | None
    judged: int
    splits: tuple[Split, ...]


class Notice(Struct, frozen=True):
    """Something that the number does not say. Codes are stable; messages are not."""

    code: str
    message: str


class Rank(Struct, frozen=True):
    """One of several candidates for a suite's subject, on one model."""

    candidate: str
    # 1 plus those in `behind` and, if it is `worse`, the others that are not.
    # Equal ranks are in no proved order.
    rank: int
    # The candidates that the trials show to do better, or as well for fewer tokens.
    behind: tuple[str, ...]
    # It had clearly lost, so it got fewer trials.
    dropped: bool
    # Of its comparison with the baseline.
    verdict: Verdict | None
    score: float | None
    lift: Interval | None
    id: str
    # The suite's path.
    suite: str
    model: str | None
    agent: str = ""
    # The mean of a trial.
    tokens: float | None = None


class Comparison(Struct, frozen=True, kw_only=True):
    """The result of comparing two arms on one suite and one agent."""

    schema: int = SCHEMA
    id: str
    status: Literal["complete", "incomplete"]
    verdict: Verdict | None
    # The verdict in one plain sentence, and what would settle an open one.
    headline: str
    advice: str | None = None
    # The `--runs` that the advice expects to settle it.
    runs_to_settle: int | None = None
    # Only a run that an earlier release stored can have `randomisation`.
    evidence: Literal["bounded", "randomisation"] = "bounded"
    lift: Interval | None
    lift_beyond_suite: Interval | None = None
    usage: UsageRatios = UsageRatios()
    suite: str
    agent: str
    model: str | None
    # The models that answered, where the agent says: the snapshots behind an alias.
    answered_by: tuple[str, ...] = ()
    # The other skills that both arms had.
    siblings: tuple[str, ...] = ()
    # ISO 8601, in UTC.
    started: str
    seconds: float
    arms: Arms
    cases: tuple[CaseResult, ...]
    regressions: tuple[str, ...] = ()
    fixes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    confirmations: tuple[Confirmation, ...] = ()
    not_run: tuple[str, ...] = ()
    # Null unless there are several.
    judges: Judges | None = None
    calls: CallCounts
    # What this invocation spent, judges included, and the judges' part of it.
    cost_usd: float | None
    judge_cost_usd: float | None = None
    # What the calls cost that had a price: the least that a null `cost_usd` can be.
    priced_usd: float = 0.0
    warnings: tuple[Notice, ...] = ()
    # Null unless the run had several candidates.
    rank: Rank | None = None
    # Null unless the subject is one skill, and the agent says what it loads.
    loading: Loading | None = None
    # Null outside an audit.
    finding: AuditFinding | None = None

    @property
    def run(self) -> str:
        """Its run's id. Where a run has several comparisons, theirs are `RUN.1`, `RUN.2`."""
        return self.id.partition(".")[0]


def ranked_groups(results: Iterable[Comparison]) -> list[list[Rank]]:
    """The candidates of each suite, agent and model, the best first."""
    groups: dict[tuple[str, str, str | None], list[Rank]] = {}
    for rank in filter(None, (result.rank for result in results)):
        groups.setdefault((rank.suite, rank.agent, rank.model), []).append(rank)
    return [
        sorted(group, key=lambda r: (r.rank, -round(r.score or 0, 9), r.tokens or inf))
        for group in groups.values()
    ]


class Range(Struct, Generic[Amount], frozen=True):
    least: Amount
    most: Amount


class PlannedCalls(Struct, frozen=True):
    agent: Range[int]
    judge: Range[int]
    reused: int
    # The simulated user's. Left out where no trial needs one.
    user: Range[int] | UnsetType = UNSET
    # Only for `improve`.
    editor: Range[int] | UnsetType = UNSET


class Likely(Struct, frozen=True):
    """What a run takes, between the least and the most."""

    agent_calls: int
    judge_calls: int
    cost_usd: float | None
    user_calls: int = 0
    editor_calls: int = 0


class Forecast(Struct, frozen=True, kw_only=True):
    """What a comparison would take, as a dry run works it out."""

    schema: int = SCHEMA
    dry_run: bool = True
    suite: str
    agent: str
    model: str | None
    baseline: str | None
    candidate: str
    cases: tuple[str, ...]
    # What a usual run takes, and what nine runs in ten stay within.
    likely: Likely
    nine_in_ten: Likely
    calls: PlannedCalls
    # Null where a price is unknown.
    cost_usd: Range[float] | None
    # `prompt-sizes` is a rough guess, for an agent or judge that has no earlier run.
    cost_from: Literal["earlier-runs", "prompt-sizes"] | None = None
    warnings: tuple[Notice, ...]
