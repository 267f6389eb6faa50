"""Which parts of a text matter to which cases: a search for suspects, then a test of each.

Each case runs twice with the whole text and twice with none, and those that differ are searched.
The search bisects. It puts the parts in a row, cuts the row's tail, and keeps a belief about where
the cut begins to change a case. It only names suspects, so its guesses can cost calls but cannot
make a claim false. Each suspect then gets fresh pairs, with and without it, and they alone decide.
Where a harmful part hides another's help, both halves of such a pair leave it out.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import ceil, log2, sqrt
from typing import NamedTuple, TypeVar

from liftcheck.model.authoring import Finding
from liftcheck.model.sampling import FIRST_FRESH_SAMPLE, RISK, OutOfBudgetError

T = TypeVar("T")
# The parts that are left out, by their numbers.
Cut = frozenset[int]
# What one trial passed: the case as a whole or, with partial credit, each check by its name.
# Empty for a trial with no score.
Passes = dict[str, bool]


class Probe(NamedTuple):
    case: str
    cut: Cut
    sample: int
    # For half of a fresh pair: the other half's cut.
    partner: Cut | None = None


def fresh_pair(case: str, base: Cut, part: int, sample: int) -> list[Probe]:
    """A trial with the part and one without it. `base` is cut from both."""
    without = base | {part}
    return [Probe(case, base, sample, without), Probe(case, without, sample, base)]


# Is sent what each probe showed, or None for one that a limit kept from running.
Probing = Generator[list[Probe], list[Passes | None], T]

WHOLE: Cut = frozenset()
OPENING_SAMPLES = 2

# Cases are searched a few at a time, so that later ones can try the parts that earlier ones found.
_CASES_AT_ONCE = 4
_BELIEF_IN_KNOWN_PARTS = 0.6
_BELIEF_THAT_IT_HELPS = 0.8
_SURE, _LIKELY, _POSSIBLE = 0.9, 0.5, 0.2
_LEAST_NOISE, _MOST_NOISE = 0.04, 0.25
# Calls in all for cases that fail both with the text and without it.
_TRIES_FOR_FAILING_CASES = 16
_LATER_ROUNDS = 3

# A fresh trial that agrees with the claim multiplies the stake by twice this, and one that does not
# by twice the rest. Where a part makes no difference, a pair cannot gain on average.
_BET = 0.9
_HOPELESS_STAKE = 0.06
_MOST_PAIRS = 14
# Past those that a comparison uses.
_FIRST_SAMPLE = FIRST_FRESH_SAMPLE + 2000


class Clue(NamedTuple):
    """A part that seems to decide one check of one case, once `base` is cut."""

    part: int
    helps: bool
    case: str
    check: str
    base: Cut
    belief: float


class PartResult(NamedTuple):
    finding: Finding
    cases: tuple[str, ...] = ()
    token_ratio: float | None = None
    helped: tuple[str, ...] = ()
    harmed: tuple[str, ...] = ()


class _Belief(NamedTuple):
    """The chances that cuts make no difference to one check, or that each part does and how."""

    always: float
    never: float
    at_random: float
    helps: list[float]
    harms: list[float]

    @property
    def indifferent(self) -> float:
        return self.always + self.never + self.at_random

    @property
    def settled(self) -> bool:
        return max(self.indifferent, *self.helps, *self.harms) >= _SURE

    def chances(self) -> list[float]:
        """The chance that the check passes, for each number of parts that are kept."""
        passing = self.always + self.at_random / 2 + sum(self.harms)
        steps = (helps - harms for helps, harms in zip(self.helps, self.harms, strict=True))
        return list(accumulate(steps, initial=passing))


@dataclass
class _Row:
    """One case, with parts in the order in which they are kept. `base` is always cut."""

    case: str
    parts: list[int]
    base: Cut = WHOLE
    # How likely it is beforehand that none of these parts matters.
    indifference: float = 0.5
    probes: int = 0

    @cached_property
    def cuts(self) -> list[Cut]:
        return [self.base.union(self.parts[kept:]) for kept in range(len(self.parts) + 1)]


@dataclass
class _Suspect:
    """The claim that a part helps or harms, and the fresh pairs that each of its clues has had."""

    part: int
    helps: bool
    clues: list[Clue]
    stake: float = 1.0
    pairs: Counter[Clue] = field(default_factory=Counter)
    misses: Counter[Clue] = field(default_factory=Counter)
    confirmed: bool = False

    @property
    def is_open(self) -> bool:
        alive = self.stake > _HOPELESS_STAKE and self.pairs.total() < _MOST_PAIRS
        return alive and not self.confirmed

    def next_clue(self) -> Clue:
        """The clue to test next. The cases take turns, but one that has disagreed waits longer."""
        return min(
            self.clues, key=lambda clue: self.pairs[clue] + 3 * self.misses[clue] - 4 * clue.belief
        )

    def supported_clues(self) -> list[Clue]:
        """The clues that fresh pairs agreed with or, having had none, the search was sure of."""
        return [
            clue
            for clue in self.clues
            if (self.pairs[clue] > self.misses[clue] if self.pairs[clue] else clue.belief >= _SURE)
        ] or self.clues

    def add(self, clue: Clue, with_part: Passes, without: Passes) -> None:
        # A trial with no score counts against the claim.
        agreeing = (
            with_part.get(clue.check) is self.helps,
            without.get(clue.check) is (not self.helps),
        )
        for agrees in agreeing:
            self.stake *= 2 * (_BET if agrees else 1 - _BET)
        self.pairs[clue] += 1
        self.misses[clue] += agreeing.count(False)


class Ablation:
    """The search over one text's parts. It is not `complete` if a limit or errors cut it short."""

    def __init__(self, parts: int, cases: Sequence[str], risk: float = RISK) -> None:
        self.complete = True
        self._parts, self._everything = range(parts), frozenset(range(parts))
        self._cases = cases
        self._risk = risk
        self._trials: defaultdict[tuple[str, Cut], list[Passes]] = defaultdict(list)
        self._clues: list[Clue] = []
        self._noise = _LEAST_NOISE

    @property
    def unscored(self) -> list[str]:
        """Cases that have no score with the whole text, or none without it."""
        ends = (WHOLE, self._everything)
        return [c for c in self._cases if not all(any(self._trials[c, cut]) for cut in ends)]

    def run(self) -> Probing[list[PartResult]]:
        suspects: list[_Suspect] = []
        try:
            yield from self._open()
            yield from self._search([_Row(c, list(self._parts)) for c in self._cases], reorder=True)
            yield from self._search_failing_cases()
            yield from self._search_the_rest()
            suspects = self._suspects()
            yield from self._confirm(suspects)
        except OutOfBudgetError:
            self.complete = False
        self.complete &= not self.unscored
        return [self._result(part, suspects) for part in self._parts]

    def missed(self, cases: Iterable[str], cut: Cut, *, spared: Cut) -> Probing[set[int]]:
        """Finds the parts of `cut` that these cases seem to need. Those `spared` stay cut."""
        known = len(self._clues)
        rows = [_Row(case, sorted(cut - spared), spared, 0.1) for case in cases if cut - spared]
        try:
            yield from self._try([(row.case, end) for row in rows for end in (spared, cut)])
            yield from self._search(rows)
        except OutOfBudgetError:
            self.complete = False
        return {clue.part for clue in self._clues[known:] if clue.helps and clue.belief >= _LIKELY}

    def _try(self, wanted: Sequence[tuple[str, Cut]]) -> Probing[list[Passes]]:
        """Runs one more trial of each case on its cut, and keeps what they passed."""
        taken: Counter[tuple[str, Cut]] = Counter()
        probes = []
        for version in wanted:
            taken[version] += 1
            probes.append(Probe(*version, len(self._trials[version]) + taken[version]))
        seen = yield from _ask(probes)
        for version, passes in zip(wanted, seen, strict=True):
            self._trials[version].append(passes)
        return seen

    def _open(self) -> Probing[None]:
        """Tries the whole text and none of it, and learns from the repeats how noisy a trial is."""
        ends = [(case, cut) for case in self._cases for cut in (WHOLE, self._everything)]
        yield from self._try(ends * OPENING_SAMPLES)
        repeats = [
            first[check] != second[check]
            for first, second in (self._trials[end][:2] for end in ends)
            for check in first.keys() & second.keys()
        ]
        # Two trials that each slip with chance e disagree with chance 2e(1 - e).
        disagreement = min(0.5, (sum(repeats) + 1) / (len(repeats) + 6))
        self._noise = min(_MOST_NOISE, max(_LEAST_NOISE, (1 - sqrt(1 - 2 * disagreement)) / 2))

    def _search(self, rows: Sequence[_Row], *, reorder: bool = False) -> Probing[None]:
        """Probes each row until its beliefs are settled, and notes its clues."""
        waiting = deque(rows)
        while waiting:
            batch: list[tuple[_Row, Cut]] = []
            while waiting and len(batch) < _CASES_AT_ONCE:
                row = waiting.popleft()
                if reorder and not row.probes:
                    # Side by side, known parts are told apart by few cuts.
                    row.parts.sort(key=self._known().__contains__)
                beliefs = self._beliefs(row)
                if (cut := _next_cut(row, beliefs)) is None:
                    self._clues += _clues(row, beliefs)
                    self.complete &= not self._left_open_by_errors(row, beliefs)
                else:
                    batch.append((row, cut))
                    row.probes += 1
            yield from self._try([(row.case, cut) for row, cut in batch])
            waiting.extendleft(row for row, _ in reversed(batch))

    def _left_open_by_errors(self, row: _Row, beliefs: dict[str, _Belief]) -> bool:
        trials = [passes for cut in row.cuts for passes in self._trials.get((row.case, cut), ())]
        return not (all(trials) or all(belief.settled for belief in beliefs.values()))

    def _search_failing_cases(self) -> Probing[None]:
        """Searches the cases that fail at both ends, which one part may help and another break."""
        failing = {
            case: checks
            for case in self._cases
            if (checks := self._failing(case, WHOLE) & self._failing(case, self._everything))
        }
        # For any two parts, one of these cuts the first and keeps the second.
        splits = [
            frozenset(part for part in self._parts if part >> bit & 1 == side)
            for bit in reversed(range((len(self._parts) - 1).bit_length()))
            for side in (1, 0)
        ]
        tries = _TRIES_FOR_FAILING_CASES
        for turn in range(len(splits) + 1):
            harmful = self._known(helps=False)
            wanted = [(case, harmful) for case in failing if not self._trials[case, harmful]]
            if not wanted and turn < len(splits):
                others = enumerate(list(failing)[: min(tries, _CASES_AT_ONCE)], start=turn)
                wanted = [(case, splits[index % len(splits)]) for index, case in others]
                tries -= len(wanted)
            for _ in range(2):
                seen = yield from self._try(wanted)
                both = zip(wanted, seen, strict=True)
                wanted = [
                    (case, cut)
                    for (case, cut), passes in both
                    if any(map(passes.get, failing[case]))
                ]
            rows = [_Row(case, sorted(cut), indifference=0.1) for case, cut in wanted]
            yield from self._search(rows, reorder=True)
            # The cases that have waited longest come next.
            order = [*list(failing)[_CASES_AT_ONCE:], *list(failing)[:_CASES_AT_ONCE]]
            failing = {case: failing[case] for case in order if case not in dict(wanted)}

    def _search_the_rest(self) -> Probing[None]:
        """Cuts all that no case has noticed, since a case may need more than one part."""
        cases = list(dict.fromkeys(clue.case for clue in self._clues if clue.belief >= _LIKELY))
        for _ in range(_LATER_ROUNDS):
            harmful, known = self._known(helps=False) - self._known(helps=True), self._known()
            if not (rest := [part for part in self._parts if part not in known]):
                return
            wanted = [(case, harmful.union(rest)) for case in cases]
            seen = yield from self._try(wanted)
            cases = [
                case
                for case, passes in zip(cases, seen, strict=True)
                if self._fails_now(case, passes)
            ]
            yield from self._search([_Row(case, list(rest), harmful, 0.8) for case in cases])
            if self._known() == known:
                return

    def _fails_now(self, case: str, passes: Passes) -> bool:
        checks = {clue.check for clue in self._clues if clue.case == case}
        return any(passes.get(check) is False for check in checks)

    def _failing(self, case: str, cut: Cut) -> set[str]:
        trials = self._trials[case, cut]
        checks = {check for passes in trials for check in passes}
        return {check for check in checks if not any(passes.get(check) for passes in trials)}

    def _known(self, *, helps: bool | None = None) -> Cut:
        """The parts that likely matter, in either way unless one is given."""
        likely = (clue for clue in self._clues if clue.belief >= _LIKELY)
        return frozenset(clue.part for clue in likely if helps in (None, clue.helps))

    def _beliefs(self, row: _Row) -> dict[str, _Belief]:
        """By check, what the row's trials so far make likely."""
        trials = [self._trials.get((row.case, cut), ()) for cut in row.cuts]
        checks = sorted({check for some in trials for passes in some for check in passes})
        priors = [self._prior(row, helps) for helps in (True, False)]
        odds = (1 - self._noise) / self._noise
        beliefs = {}
        for check in checks:
            # The passes less the failures at each cut. Likelihoods are relative to coin tosses.
            margins = [sum(2 * p[check] - 1 for p in some if check in p) for some in trials]
            tosses = sum(check in passes for some in trials for passes in some)
            scale, total = (4 * self._noise * (1 - self._noise)) ** (tosses / 2), sum(margins)
            rises = [total - 2 * below for below in accumulate(margins[:-1])]
            belief = _Belief(
                0.44 * row.indifference * scale * odds ** (total / 2),
                0.44 * row.indifference * scale * odds ** (-total / 2),
                0.12 * row.indifference,
                [p * scale * odds ** (rise / 2) for p, rise in zip(priors[0], rises, strict=True)],
                [p * scale * odds ** (-rise / 2) for p, rise in zip(priors[1], rises, strict=True)],
            )
            whole = belief.indifferent + sum(belief.helps) + sum(belief.harms)
            beliefs[check] = _Belief(
                belief.always / whole,
                belief.never / whole,
                belief.at_random / whole,
                [weight / whole for weight in belief.helps],
                [weight / whole for weight in belief.harms],
            )
        return beliefs

    def _prior(self, row: _Row, helps: bool) -> list[float]:
        known = self._known(helps=helps).intersection(row.parts)
        extra = _BELIEF_IN_KNOWN_PARTS if known else 0
        mass = (1 - row.indifference) * (
            _BELIEF_THAT_IT_HELPS if helps else 1 - _BELIEF_THAT_IT_HELPS
        )
        even = (1 - extra) / len(row.parts)
        return [mass * (even + (extra / len(known) if part in known else 0)) for part in row.parts]

    def _suspects(self) -> list[_Suspect]:
        grouped: defaultdict[tuple[int, bool], list[Clue]] = defaultdict(list)
        for clue in self._clues:
            if clue.belief >= _LIKELY:
                grouped[clue.part, clue.helps].append(clue)
        return [_Suspect(part, helps, clues) for (part, helps), clues in sorted(grouped.items())]

    def _confirm(self, suspects: Sequence[_Suspect]) -> Probing[None]:
        """Tests the suspects on fresh pairs. By Holm's method, one that is confirmed frees risk."""
        while waiting := [suspect for suspect in suspects if suspect.is_open]:
            clues = [suspect.next_clue() for suspect in waiting]
            probes = []
            for suspect, clue in zip(waiting, clues, strict=True):
                sample = _FIRST_SAMPLE + suspect.pairs.total()
                probes += fresh_pair(clue.case, clue.base, clue.part, sample)
            seen = yield from _ask(probes)
            for suspect, clue, *both in zip(waiting, clues, seen[::2], seen[1::2], strict=True):
                suspect.add(clue, *both)
            unconfirmed = sorted((s for s in suspects if not s.confirmed), key=lambda s: s.stake)
            while unconfirmed and unconfirmed[-1].stake >= len(unconfirmed) / self._risk:
                unconfirmed.pop().confirmed = True

    def _result(self, part: int, suspects: Sequence[_Suspect]) -> PartResult:
        confirmed = [suspect for suspect in suspects if suspect.part == part and suspect.confirmed]
        if len(confirmed) == 1:
            (claim,) = confirmed
            return PartResult(
                "helps" if claim.helps else "harms", self._in_order(claim.supported_clues())
            )
        if confirmed:
            harmed, helped = (suspect.supported_clues() for suspect in confirmed)
            cases = self._in_order([*helped, *harmed])
            return PartResult("mixed", cases, None, self._in_order(helped), self._in_order(harmed))
        clues = [clue for clue in self._clues if clue.part == part]
        noticed = clues or not self.complete
        return PartResult("unsettled" if noticed else "unnoticed", self._in_order(clues))

    def _in_order(self, clues: Sequence[Clue]) -> tuple[str, ...]:
        named = {clue.case for clue in clues}
        return tuple(case for case in self._cases if case in named)


def _most_probes(parts: int, checks: int) -> int:
    """The most trials that the search of one row may take."""
    return (2 * ceil(log2(parts + 1)) + 6) * min(checks, 3)


def further_calls(parts: int, cases: int, checks: int) -> tuple[int, int]:
    """The calls after the opening: those of a run in which half the cases move, and the most."""
    likely = cases / 2 * (log2(parts + 1) + 3) + 10 * min(parts, cases * checks / 4)
    rows = cases * (2 + _LATER_ROUNDS)
    failing = 2 * (_TRIES_FOR_FAILING_CASES + cases * 2 * parts.bit_length())
    fresh = 2 * _MOST_PAIRS * min(2 * parts, rows * checks)
    return round(likely), rows * (_most_probes(parts, checks) + 1) + failing + fresh


def _ask(probes: list[Probe]) -> Probing[list[Passes]]:
    seen = (yield probes) if probes else []
    if None in seen:
        raise OutOfBudgetError
    return [passes or {} for passes in seen]


def _next_cut(row: _Row, beliefs: dict[str, _Belief]) -> Cut | None:
    """The cut whose outcome is most in doubt. None once the search of this row is over."""
    unsettled = [belief.chances() for belief in beliefs.values() if not belief.settled]
    if not unsettled or row.probes >= _most_probes(len(row.parts), len(beliefs)):
        return None
    doubts = [sum(p * (1 - p) for p in chances) for chances in zip(*unsettled, strict=True)]
    return row.cuts[doubts.index(max(doubts))]


def _clues(row: _Row, beliefs: dict[str, _Belief]) -> list[Clue]:
    return [
        Clue(part, helps, row.case, check, row.base, chance)
        for check, belief in beliefs.items()
        for helps, chances in ((True, belief.helps), (False, belief.harms))
        for part, chance in zip(row.parts, chances, strict=True)
        if chance >= _POSSIBLE
    ]
