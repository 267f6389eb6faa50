"""The check that keeps `improve` from writing an edit which loses a case."""

from random import Random
from statistics import fmean

import pytest

from liftcheck.model.sampling import Score
from liftcheck.verdict.losses import lost_cases
from liftcheck.verdict.schedule import Samples


def share_lost(old, new, cases=300):
    """Each arm is the list of scores that its trials are drawn from."""
    luck, arms = Random(1), {"baseline": old, "candidate": new}
    rule = lost_cases({str(n): Samples([], []) for n in range(cases)})
    try:
        slots = next(rule)
        while True:
            values = [luck.choice(arms[slot.arm]) for slot in slots]
            slots = rule.send(["error" if v is None else Score(v, v == 1) for v in values])
    except StopIteration as ended:
        return fmean(str(n) in ended.value for n in range(cases))


MOSTLY, SELDOM = [1] * 17 + [0] * 3, [1] * 3 + [0] * 17


@pytest.mark.parametrize(
    ("old", "new"),
    [(MOSTLY, SELDOM), ([1], [None]), ([1], [5 / 6]), ([0.8, 0.9], [0.2, 0.3])],
)
def test_a_lost_case_is_found(old, new):
    assert share_lost(old, new) >= 0.96


@pytest.mark.parametrize("scores", [MOSTLY, SELDOM, [0, 1], [1, 5 / 6, 4 / 6], [0.2], [None]])
def test_equal_arms_seldom_lose_a_case(scores):
    assert share_lost(scores, scores) <= 0.05
