"""Which cases the editor learns from, and which are held out."""

import re
from collections.abc import Sequence

from liftcheck import limits
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import count
from liftcheck.model.authoring import CaseSplit
from liftcheck.model.content import digest
from liftcheck.model.suite import Case, Split, Suite

_FEWEST: dict[Split, int] = {
    "train": limits.FEWEST_TRAINING_CASES,
    "test": limits.FEWEST_TEST_CASES,
}
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})", re.DOTALL)


def split(suite: Suite, usable: Sequence[str], to_draft: str) -> CaseSplit:
    """Divides the usable cases into training and test cases.

    The whole suite is divided, so that choosing some cases moves none to the other side.
    """
    sides = _sides([case for case in suite.cases if case.checks and not case.unfilled])
    train, test = (tuple(case for case in usable if sides[case] == side) for side in _FEWEST)
    if len(train) < _FEWEST["train"] or len(test) < _FEWEST["test"]:
        raise UsageError(
            f"{suite.name} has too few cases to improve on: {count(len(train), 'training case')} "
            f"and {count(len(test), 'test case')} can be scored, and it takes at least "
            f"{_FEWEST['train']} and {_FEWEST['test']} with different prompts",
            f"draft more with `{to_draft}`; "
            "`split: train` or `split: test` on a case chooses its side",
        )
    return CaseSplit(train, test)


def _sides(cases: Sequence[Case]) -> dict[str, Split]:
    # To show the editor one of two cases with the same input is to show it both.
    by_input: dict[str, list[Case]] = {}
    for case in sorted(cases, key=lambda case: case.id):
        by_input.setdefault(digest(case.agent_input), []).append(case)
    sides: dict[str, Split] = {}
    movable = []
    for twins in by_input.values():
        ids, marked = [case.id for case in twins], {case.split for case in twins}
        if marked == {None}:
            movable.append(ids)
        side = "test" if "test" in marked else "train" if "train" in marked else _by_id(ids[0])
        sides |= dict.fromkeys(ids, side)
    # In a small suite, the ids may leave one side short.
    for side, fewest in _FEWEST.items():
        for ids in sorted(movable, key=digest):
            if list(sides.values()).count(side) >= fewest:
                break
            sides |= dict.fromkeys(ids, side)
    return sides


def _by_id(case_id: str) -> Split:
    """Chooses the side for an id, as good as at random. Of `a-1` and `a-2`, one goes to each."""
    numbered = _NUMBERED.fullmatch(case_id)
    stem, number = (numbered[1], int(numbered[2])) if numbered else (case_id, 0)
    return "test" if (int(digest(stem, (number + 1) // 2), 16) + number) % 2 else "train"
