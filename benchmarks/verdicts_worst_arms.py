"""A seeded search for the two arms with equal means that most often pass for a lift.

Each arm has two or three score values. The chance of a false `better` is computed exactly, for an
opponent who sees every score and chooses which arm runs next, so it bounds that of any schedule.
Exits with 1 if the bets on the arms' own means exceed their share of the risk.
"""

import argparse
import sys
from collections import Counter, defaultdict
from functools import cache, lru_cache
from itertools import product
from math import prod
from operator import add
from random import Random

from liftcheck.verdict.two_arms import Bets, Lead

LEVEL = 0.025

# The chance of each score.
Arm = dict[float, float]


def false_better(bets: Bets, candidate: Arm, baseline: Arm, cases: int, rounds: int) -> float:
    """The most that any order of up to `rounds` rounds of each arm makes of the chance."""
    arms = candidate, baseline
    outcomes = [_one_round(arm, cases) for arm in arms]
    scores = tuple(map(tuple, arms))

    @cache
    def chance(*seen: tuple[int, ...]) -> float:
        if _ends_better(bets, scores, seen):
            return 1.0
        return max(after_a_round(side, seen) for side in (0, 1))

    def after_a_round(side: int, seen: tuple[tuple[int, ...], ...]) -> float:
        if sum(seen[side]) == cases * rounds:
            return 0.0
        total = 0.0
        for more, likelihood in outcomes[side].items():
            grown = tuple(map(add, seen[side], more))
            total += likelihood * chance(*seen[:side], grown, *seen[side + 1 :])
        return total

    return chance(*((0,) * len(arm) for arm in arms))


@lru_cache(maxsize=20_000)
def _ends_better(bets: Bets, scores: tuple[tuple, ...], seen: tuple[tuple, ...]) -> bool:
    """Whether each arm's scores, `seen` so often, end `better`. Their chances play no part."""
    leader, other = (dict(zip(*arm, strict=True)) for arm in zip(scores, seen, strict=True))
    return bets.show(Lead(leader, other, {}), 0, LEVEL)


def _one_round(arm: Arm, cases: int) -> dict[tuple[int, ...], float]:
    """The chance of each way in which a round can divide among the arm's scores."""
    ways: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for scores in product(arm, repeat=cases):
        ways[tuple(map(Counter(scores).__getitem__, arm))] += prod(map(arm.__getitem__, scores))
    return ways


def _arm(mean: float, below: float, above: float, steady: float) -> Arm:
    """Scores some way below and above the mean, and with the chance `steady` the mean itself."""
    low, high = mean * (1 - below), mean + (1 - mean) * above
    rises = (mean - low) / (high - low)
    arm = {low: (1 - steady) * (1 - rises), high: (1 - steady) * rises}
    return {**arm, mean: steady} if steady else arm


def search(bets: Bets, seed: int, steps: int, cases: int, rounds: int) -> tuple[float, Arm, Arm]:
    """Climbs from random arms to worse ones. Returns the worst chance, with its arms."""
    random = Random(seed)
    three_values = seed % 3

    def tried(shape: list[float]) -> tuple[float, Arm, Arm]:
        mean = 0.02 + 0.96 * shape[0]
        candidate = _arm(mean, shape[1], shape[2], 0.9 * shape[5] * (three_values == 1))
        baseline = _arm(mean, shape[3], shape[4], 0.9 * shape[5] * (three_values == 2))
        return false_better(bets, candidate, baseline, cases, rounds), candidate, baseline

    # Wide arms are the dangerous ones, and narrow ones give the climb no slope to follow.
    shape = [random.random(), *(random.uniform(0.7, 1) for _ in range(4)), random.random() / 2]
    worst = tried(shape)
    for _ in range(steps):
        nearby = [min(1.0, max(0.01, each + random.gauss(0, 0.2))) for each in shape]
        if (result := tried(nearby))[0] > worst[0]:
            shape, worst = nearby, result
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    exceeded = False
    for partial_credit, seed in product((True, False), range(arguments.seeds)):
        bets = Bets.for_suite(large=False, partial_credit=partial_credit)
        chance, *arms = search(bets, seed, arguments.steps, cases=3, rounds=4)
        shown = ({round(score, 2): round(p, 2) for score, p in arm.items()} for arm in arms)
        print(f"{chance:.2%}", *shown, flush=True)
        exceeded |= chance > LEVEL * (1 - bets.pairs_share)
    return int(exceeded)


if __name__ == "__main__":
    sys.exit(main())
