"""Finds two literals that have changed places, while the words beside them have not."""

import re

from liftcheck.checks.literals.inventory import Inventory
from liftcheck.checks.literals.scan import Literal

_BETWEEN = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+|->|→|(?<=\d)[-–:](?=\d)|\A[-–:~]\Z")
_JOINERS = frozenset(
    "and or nor vs versus ve veya ya da ile und oder sowie bzw 和 与 或 及 以 者".split()  # noqa: SIM905
)
_CLAUSE_END = re.compile(r"[,;.!?](?!\S)|[\n，；。、]| (?:and|ve|und|but) |和")
_CLAUSE, _APART = 120, 400

_Pair = tuple[Literal, Literal]


def swaps(original: Inventory, reply: Inventory) -> list[_Pair]:
    """The original's pairs that are swapped. Those that kept both neighbours are tried first."""
    # The literals of each text, by the word before them, the word after them, and both.
    places: dict[tuple[str | None, str | None], tuple[list[Literal], list[Literal]]] = {}
    for side, text in enumerate((original, reply)):
        for literal in text.literals:
            before, after = text.neighbours(literal)
            for place in ((before, after), (before, None), (None, after)):
                places.setdefault(place, ([], []))[side].append(literal)
    for both_sides in (True, False):
        replaced = {
            (old.text, new.text): (old, new)
            for place, literals in places.items()
            if (None not in place) == both_sides
            for old, new in zip(*literals, strict=False)
            if old.text != new.text and old.kind != "code block"
        }
        swapped = [
            (old, back[0])
            for old, new in replaced.values()
            if (back := replaced.get((new.text, old.text)))
            and old.start < back[0].start
            and new.start < back[1].start
            and _is_swap(original, (old, back[0]), reply, (new, back[1]))
        ]
        if swapped:
            return swapped
    return []


def _is_swap(original: Inventory, old: _Pair, reply: Inventory, new: _Pair) -> bool:
    """Whether two values have traded meanings.

    A sound edit may reorder a list, or move each value along with its own words.
    """
    between = _between(original, *old)
    if between is not None and _JOINERS.issuperset(between):
        return False
    first, second = (_clause(original, literal) for literal in old)
    if first == second and _CLAUSE_END.search(original.prose, old[0].end, old[1].start):
        # Two clauses that say the same of their values may come in either order.
        return False
    if between is not None and between == _between(reply, *new):
        # "A, B and C" may be listed in any order.
        is_list = set(between) - _JOINERS <= original.literal_words and len(between) > 1
        return not is_list
    only_first, only_second = first - second, second - first
    at_first, at_second = (_clause(reply, literal) for literal in new)
    stayed = at_first & only_first and at_second & only_second
    went_along = at_first & only_second or at_second & only_first
    followed_by = [original.neighbours(literal)[1] for literal in old]
    go_on_alike = followed_by == [reply.neighbours(literal)[1] for literal in new]
    return go_on_alike and bool(stayed) and not went_along


def _between(text: Inventory, first: Literal, second: Literal) -> list[str] | None:
    if second.start - first.end > _APART:
        return None
    words = text.prose[first.end : second.start].lower()
    # The Turkish ending of "2025'in" is not the English word.
    return _BETWEEN.findall(re.sub(r"\A['’]\w+", "", words) if text.translated else words)


def _clause(text: Inventory, literal: Literal) -> set[str]:
    before, after = map(_CLAUSE_END.split, text.sides(literal, _CLAUSE))
    return set(_BETWEEN.findall(f"{before[-1]} {after[0]}".lower()))
