"""From the table of scores to the lift, its interval and the verdict."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import ceil, fsum

from msgspec.structs import replace

from liftcheck.model.sampling import Interval, Lean, Outlook, Score, Verdict
from liftcheck.model.subject import ArmName
from liftcheck.verdict import betting, projection
from liftcheck.verdict.betting import Counts
from liftcheck.verdict.schedule import Rounds, Samples, Schedule, ScoreTable, mean_score
from liftcheck.verdict.two_arms import Lead

# The least and the most that a value can be, whichever way its unscored trials would have gone.
Span = tuple[float, float]
# Picks the value that a span is taken to have.
Filling = Callable[[Span], float]

_UNKNOWN: Span = (0.0, 1.0)
# Past this many samples a case, other cases are the only sensible advice.
_MOST_RUNS_ADVISED = 100
# A lean is plain if one arm won this many pairs, and this many times as many as it lost.
_PLAIN_LEAN = 4


class Lift:
    """What the rounds so far show of candidate minus baseline."""

    def __init__(self, schedule: Schedule, table: ScoreTable) -> None:
        self._schedule, self._table = schedule, table
        self._sampling, self._bets = schedule.plan.sampling, schedule.bets
        self._drawn = table.whole_rounds()
        # For each case: the baseline's scores that count, and the candidate's.
        self._cases = list(map(self._counted, table.cases.values()))
        self._baseline = Counter(span for old, _ in self._cases for span in old)
        self._candidate = Counter(span for _, new in self._cases for span in new)
        self._pairs = Counter(gain for arms in self._cases for gain in map(_gain, *arms))
        self.by_case: dict[str, float] = {}
        for case, samples in table.cases.items():
            baseline, candidate = map(mean_score, samples)
            if baseline is not None and candidate is not None:
                self.by_case[case] = candidate - baseline
        self.estimate = fsum(self.by_case.values()) / len(self.by_case) if self.by_case else None
        # Each arm's lead over the other, with every unscored trial going against it.
        self.leads: dict[ArmName, Lead] = {
            "candidate": self._candidates_lead(min, max).coarse(),
            "baseline": self._candidates_lead(max, min).reversed().coarse(),
        }

    @cached_property
    def interval(self) -> Interval | None:
        if self.estimate is None:
            return None
        risk = self._sampling.risk
        low = self._bets.lower_bound(self.leads["candidate"], risk / 2)
        high = 0.0 - self._bets.lower_bound(self.leads["baseline"], risk / 2)
        # `worse` may have only a share of the risk, and the interval must not claim more than it.
        if high < 0 and not self._shows_lead("baseline", self.leads["baseline"]):
            high = 0.0
        return betting.interval_around(self.estimate, low, high, risk)

    @property
    def verdict(self) -> Verdict | None:
        if self.interval is None:
            return None
        low, high, margin = self.interval.low, self.interval.high, self._sampling.margin
        if low > 0:
            return "better"
        if high < 0:
            return "worse"
        return "same" if -margin <= low and high <= margin else "unclear"

    @property
    def has_leader(self) -> bool:
        """Whether an arm is shown to lead, which costs far less than the verdict that says so."""
        return any(self._shows_lead(arm, lead) for arm, lead in self.leads.items())

    @property
    def settled(self) -> bool:
        # The first test is far cheaper than finding the interval.
        return self._would_settle(**self.leads) and self.verdict not in ("unclear", None)

    @property
    def beyond_suite(self) -> Interval | None:
        """The interval with the case as the unit, which speaks of other cases like these."""
        if (lift := self.interval) is None:
            return None
        gains = Counter(_gain(*map(_mean_span, arms)) for arms in self._cases if all(arms))
        least, most = _filled(gains, min), _filled(gains, max)
        by_case = betting.interval(lift.estimate, least, most, self._sampling.risk)
        # Cases like these cannot be known better than these themselves.
        return replace(by_case, low=min(by_case.low, lift.low), high=max(by_case.high, lift.high))

    @cached_property
    def hangs_on_gaps(self) -> bool:
        """Whether the verdict is open, and the missing scores could have settled it."""
        least, most = self.leads["candidate"], self.leads["baseline"].reversed()
        if self.verdict != "unclear" or least == most:
            return False
        fillings = (least, most, self._likely)
        return any(self._would_settle(lead, lead.reversed()) for lead in fillings)

    @property
    def outlook(self) -> Outlook | None:
        """For `unclear`: why the verdict is open, and what would settle it."""
        schedule, table = self._schedule, self._table
        if self.verdict != "unclear":
            return None
        if table.cut_short:
            return Outlook("stopped")
        if self.hangs_on_gaps:
            return Outlook("errors" if table.unscored else "uneven-samples", table.unscored)
        runs, calls = self._runs_to_settle(), None
        if runs and schedule.can_run_both:
            calls = sum(
                max(0, runs - len(arm)) for samples in table.cases.values() for arm in samples
            )
        tied = sum(not any(map(_tie, map(_gain, *arms))) for arms in self._cases if all(arms))
        outlook = Outlook("noise", runs=runs, calls=calls, tied_cases=tied, lean=self._lean())
        if set(self._likely.gains) == {0}:
            return replace(outlook, cause="ties")
        shares = self._sampling.comparisons > 1
        if shares and self._bets.show(self.leads["baseline"], 0, self._sampling.risk / 2):
            return replace(outlook, cause="shared-risk")
        return outlook

    def is_within_margin(self, lead: Lead) -> bool:
        """Whether these scores show that their leader is not behind by more than the margin."""
        return self._bets.show(lead, -self._sampling.margin, self._sampling.risk / 2)

    def _shows_lead(self, arm: ArmName, lead: Lead) -> bool:
        return self._bets.show(lead, 0, self._schedule.levels[arm])

    def _would_settle(self, candidate: Lead, baseline: Lead) -> bool:
        """Whether these leads of the two arms would be `better`, `worse` or `same`."""
        return (
            self._shows_lead("candidate", candidate)
            or self._shows_lead("baseline", baseline)
            or (self.is_within_margin(candidate) and self.is_within_margin(baseline))
        )

    def _runs_to_settle(self) -> int | None:
        """The samples a case and arm that would bring a verdict, if the trials went on so."""
        lead, cases = self._likely, len(self._table.cases)
        done = Rounds(*(int(betting.size_of(arm) // cases) for arm in (lead.other, lead.leader)))
        # A recorded baseline counts in full, whatever the runs.
        runs = max(done.candidate if self._schedule.plan.recorded else max(done), min(done) + 1)
        most, choices = max(2 * runs, _MOST_RUNS_ADVISED), []
        while runs <= most:
            choices.append(runs)
            runs = ceil(runs * 1.05)

        def settles(runs: int) -> bool:
            grown = projection.continued(lead, runs * cases, runs * cases)
            return self._would_settle(grown, grown.reversed())

        fewest = bisect_left(choices, True, key=settles)
        return choices[fewest] if fewest < len(choices) else None

    def _lean(self) -> Lean | None:
        """How many pairs each arm won, where one plainly won more."""
        ahead = sum(times for (least, _), times in self._pairs.items() if least > 0)
        behind = sum(times for (_, most), times in self._pairs.items() if most < 0)
        plain = max(ahead, behind) >= _PLAIN_LEAN * max(1, min(ahead, behind))
        agrees = (ahead - behind) * (self.estimate or 0) > 0
        return Lean(ahead, behind, self._pairs.total()) if plain and agrees else None

    @cached_property
    def _likely(self) -> Lead:
        """The lead if each unscored trial were usual for its arm, and its pair a tie."""

        def usual(spans: Counter[Span]) -> Counts:
            known = {least: times for (least, most), times in spans.items() if least == most}
            return _filled(spans, partial(_nearest, betting.mean_of(known) if known else 0.5))

        return Lead(usual(self._candidate), usual(self._baseline), _filled(self._pairs, _tie))

    def _candidates_lead(self, ours: Filling, theirs: Filling) -> Lead:
        candidate, baseline = _filled(self._candidate, ours), _filled(self._baseline, theirs)
        return Lead(candidate, baseline, _filled(self._pairs, ours))

    def _counted(self, samples: Samples) -> tuple[list[Span], list[Span]]:
        """One case's scores in the rounds that count: whole ones, so that cases weigh alike."""
        old_rounds, new_rounds = self._drawn
        if not self._sampling.quick:
            # The verdict is about the whole suite: a case that a limit kept out could be anything.
            old_rounds, new_rounds = max(1, old_rounds), max(1, new_rounds)
        elif len(samples.candidate) > new_rounds:
            if old_rounds == new_rounds:
                old_rounds = min(len(samples.baseline), len(samples.candidate))
            new_rounds = len(samples.candidate)
        old_depth, new_depth = self._schedule.baseline_depth, self._schedule.candidate_depth
        old = samples.baseline if old_depth else samples.baseline[:old_rounds]
        new = samples.candidate if new_depth else samples.candidate[:new_rounds]
        return _groups(old, old_depth or old_rounds), _groups(new, new_depth or new_rounds)


def _groups(samples: Sequence[Score | None], depth: int) -> list[Span]:
    """The samples dealt into `depth` groups, and the mean of each."""
    spans = [(score.value, score.value) if score else _UNKNOWN for score in samples]
    if len(spans) <= depth:
        return spans + [_UNKNOWN] * (depth - len(spans))
    return [_mean_span(spans[group::depth]) for group in range(depth)]


def _mean_span(spans: Sequence[Span]) -> Span:
    least, most = zip(*spans, strict=True)
    return fsum(least) / len(spans), fsum(most) / len(spans)


def _gain(old: Span, new: Span) -> Span:
    return new[0] - old[1], new[1] - old[0]


def _nearest(value: float, span: Span) -> float:
    return min(max(value, span[0]), span[1])


def _tie(span: Span) -> float:
    return _nearest(0.0, span)


def _filled(spans: Counter[Span], pick: Filling) -> Counts:
    counts: Counter[float] = Counter()
    for span, times in spans.items():
        counts[pick(span)] += times
    return counts
