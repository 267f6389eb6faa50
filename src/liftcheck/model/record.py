"""What is kept of a run. The store and `--out` hold these, so fields may only be added."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct, field

from liftcheck.model.agent import AgentIdentity
from liftcheck.model.checks import Grade
from liftcheck.model.result import SCHEMA, Comparison, Forecast, Notice, plain, ranked_groups
from liftcheck.model.sampling import SamplingPlan, Score, Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Kind, ReviewQuestion, Role, User
from liftcheck.model.totals import Foretold, Spent
from liftcheck.model.transcript import Masked, Message, Outcome

# Marks a folder of `--out` that holds what agents made, which is no suite and no part of a subject.
MADE_FILES_RECEIPT = ".made-by-agents"


class Answer(Struct, frozen=True, omit_defaults=True):
    """What one call ended in. `key` and `made` (seconds since the epoch) tell it from any other."""

    key: str
    made: float
    outcome: Outcome
    # For a judge's reply: the key of the trial that it is about.
    judged_key: str | None = None
    # The run that paid for it, where that is known.
    run: str | None = None


class Trial(Struct, frozen=True):
    """One attempt at one case in one arm, with its grade."""

    case: str
    arm: ArmName
    sample: int
    # The hash under which the store holds the outcome.
    key: str
    outcome: Outcome
    # None for an error, and for a case that is left to people.
    grade: Grade | None
    reused: bool = False
    # When the agent answered, in seconds since the epoch.
    made: float = 0.0
    # The run that paid for it, where that is known.
    run: str | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.case, self.arm, self.sample)

    @property
    def score(self) -> Score | None:
        if self.grade is None or self.grade.score is None:
            return None
        return Score(self.grade.score, self.grade.passed, self.outcome.usage.tokens)

    @property
    def origin(self) -> tuple[str, float]:
        return self.key, self.made

    @property
    def recorded(self) -> bool:
        """Whether it is only a score from another tool's results, with no reply to show."""
        return bool(self.grade and self.grade.score is not None and not self.grade.checks)

    @property
    def confirming(self) -> bool:
        return self.slot.confirming


class FixtureInfo(Struct, frozen=True, omit_defaults=True):
    path: str
    size: int
    # Only of a short text file.
    text: str = ""


class CaseInfo(Struct, frozen=True, omit_defaults=True):
    """What reports need of a case, as it stood at the run."""

    id: str
    file: str
    line: int
    prompt: str
    input_hash: str = field(name="scene_hash")
    history: tuple[Message, ...] = ()
    follow_ups: tuple[str, ...] = ()
    input: str | None = None
    reference: str | None = None
    context: str | None = None
    kind: Kind | None = None
    role: Role | None = None
    source: str | None = None
    tags: tuple[str, ...] = ()
    worked_example: bool = False
    review: bool = False
    name: str | None = None
    user: User | None = None
    system: str | None = None
    fixtures: tuple[FixtureInfo, ...] = ()


class Typed(Struct, frozen=True):
    """Where a run was typed, from the repository's top, and its paths as seen from there."""

    folder: str
    # Of all its suites.
    path: str
    # What `init` takes to add cases to this suite, if anything.
    subject: str | None = None


class ComparisonSpec(Struct, frozen=True, kw_only=True):
    """What one comparison set out to compare."""

    suite: str
    # The suite's path from the repository's top: what its earlier runs are found by.
    suite_path: str
    # Of the whole suite's prompts and fixtures, whichever cases were selected.
    cases_hash: str = ""
    cases: tuple[CaseInfo, ...]
    baseline: Arm | None
    candidate: Arm
    agent: AgentIdentity
    judge: AgentIdentity | None = None
    plan: SamplingPlan = field(name="design")
    # Cases outside the lift that only the candidate runs, such as triggers against `without`.
    candidate_only: tuple[str, ...] = ()
    # Cases with no check, which are run for people to review.
    left_to_people: tuple[str, ...] = ()
    positive_label: str | None = None
    review_questions: tuple[ReviewQuestion, ...] = ()
    # Known before any trial: worked examples, missing controls, what `--changed` chose.
    notices: tuple[Notice, ...] = ()
    # The gates that make the exit code 1.
    fail_on: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    # For a shard: of how its cases are graded, which has to be the same in every shard.
    checks_hash: str = ""
    # By name, where there are several. `judge` is then the first.
    judges: dict[str, AgentIdentity] = {}
    # The model that plays the user.
    user: AgentIdentity | None = None
    # How to run it again: the path, then each flag with its value. Empty where no command could.
    command: tuple[tuple[str, ...], ...] = ()
    typed: Typed | None = None
    masked: Masked = None
    # The candidate is not the working tree's: `--candidate`, `ablate` or `improve` gave it.
    proposed: bool = False
    # The other skills that both arms had: by name, the hash of each.
    siblings: dict[str, str] = {}
    # Lines of the subject that a sibling has too, so that a baseline may quote them.
    siblings_say: tuple[str, ...] = ()
    # The tools whose refusal came before most of the failures.
    missing_grants: tuple[str, ...] = ()
    # The commit that the candidate is or, for the working tree, that it stood on.
    commit: str | None = None

    @property
    def guards_against_harm(self) -> bool:
        """Whether a gate is on that a worse candidate should fail."""
        return self.plan.two_arms and bool(self.fail_on)

    def in_shard(self, cases: Iterable[str]) -> tuple[str, ...]:
        """Those of the cases that this shard runs, each with both of its arms."""
        if self.shard is None:
            return tuple(cases)
        index, shards = self.shard
        own = {case.id for case in self.cases[index - 1 :: shards]}
        return tuple(case for case in cases if case in own)


class PastRun(Struct, frozen=True):
    result: Comparison
    commit: str | None


class ComparisonRecord(Struct, frozen=True):
    """One comparison with all that stands behind it: what every report is made from."""

    result: Comparison
    spec: ComparisonSpec
    # Reads them anew at each call, in planned order, so that a large run is never all in memory.
    trials: Callable[[], Iterator[Trial]]
    # This suite's earlier comparisons, the oldest first.
    earlier: Callable[[], list[PastRun]] = list


class Run(Struct, frozen=True):
    """One command's comparisons or, for a dry run, its forecasts."""

    records: Sequence[ComparisonRecord] = ()
    forecasts: Sequence[Forecast] = ()
    # Suites that were passed over, and why.
    passed_over: Sequence[Notice] = ()

    @property
    def id(self) -> str | None:
        return self.records[0].result.run if self.records else None

    def to_dict(self) -> dict[str, Any]:
        results = [*(record.result for record in self.records), *self.forecasts]
        groups = ranked_groups(record.result for record in self.records)
        if len(results) == 1 and not (groups and self.passed_over):
            return plain(results[0])
        extras = {"ranking": list(chain(*groups)), "warnings": self.passed_over}
        given = {key: value for key, value in extras.items() if value}
        totals = (
            Foretold.by(self.forecasts)
            if self.forecasts
            else Spent.on([record.result for record in self.records])
        )
        return plain({"schema": SCHEMA, "results": results, **plain(totals), **given})


class RecordedScore(Struct, frozen=True):
    """One run of one case in another tool's results, such as a `benchmark.json`."""

    case: str
    score: float
    passed: bool
