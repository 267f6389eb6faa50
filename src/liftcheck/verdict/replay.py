"""What the stopping rule would do with observations that are given, and not paid for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from math import nan, prod
from typing import TypeVar

from liftcheck.model.sampling import Asking, NotEndedError, Observation, Score, Slot

T = TypeVar("T")

# Each ending takes one run of the rule: three trials that pass or fail, or one with partial credit.
_MOST_ENDINGS = 64


def replay(rule: Asking[T], observe: Callable[[Slot], Observation | None]) -> T | list[Slot]:
    """The rule's result, or else its first batch with a slot for which `observe` has nothing."""
    try:
        slots = next(rule)
        while len(seen := list(filter(None, map(observe, slots)))) == len(slots):
            slots = rule.send(seen)
    except StopIteration as ended:
        result: T = ended.value
        return result
    return slots


def certain_slots(
    rule: Callable[[], Asking[object]],
    seen: Mapping[Slot, Observation],
    running: Mapping[Slot, Collection[Observation]],
    is_too_late: Callable[[], bool] = bool,
) -> Sequence[Slot]:
    """What the rule asks for next, whichever of the given scores the `running` trials get.

    They may take any number of tokens, so nothing is certain once the rule looks at those.
    It gives up once it `is_too_late`.
    """
    if prod(map(len, running.values())) > _MOST_ENDINGS:
        return []
    certain: list[Slot] | None = None
    # Endings in which all trials go alike are the likeliest to show that nothing is certain.
    for ending in sorted(product(*running.values()), key=lambda ending: len(set(ending))):
        if is_too_late():
            return []
        supposed = (end._replace(tokens=nan) if isinstance(end, Score) else end for end in ending)
        try:
            wanted = replay(rule(), {**seen, **dict(zip(running, supposed, strict=True))}.get)
        except NotEndedError:
            return []
        if not isinstance(wanted, list):
            return []
        certain = wanted if certain is None else list(filter(set(wanted).__contains__, certain))
        if not certain:
            break
    return certain or []
