"""Finds what stands in a reply where a literal stood in the original."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator

from liftcheck.graders.literals.inventory import CODE, Inventory
from liftcheck.graders.literals.literal import QUANTITIES, Literal

_CANDIDATES, _COMPARED_LENGTH, _SUSPECTS = 50, 200, 20
_NEAR, _NEARLY_THE_SAME = 0.5, 0.75


class StandIns:
    def __init__(self, original: Inventory, reply: Inventory) -> None:
        self._original, self._reply = original, reply
        # Literals that the reply has more often than the original, or in another unit.
        had = {(literal.text, literal.unit) for literal in original.literals}
        self._surplus = [
            literal
            for literal in reply.literals
            if reply.counts[literal.text] > original.counts[literal.text]
            or (literal.text, literal.unit) not in had
        ]
        self._taken: set[Literal] = set()

    def take(self, lost: Literal) -> Literal | None:
        """The likeliest, by its spelling and its neighbours. None stands in for two."""
        around = self._original.neighbours(lost)
        free = [literal for literal in self._surplus if literal not in self._taken]
        free.sort(key=lambda literal: (literal.kind != lost.kind, abs(literal.start - lost.start)))

        def likeness(literal: Literal) -> float:
            beside = sum(map(str.__eq__, around, self._reply.neighbours(literal)))
            return _similarity(lost, literal) + 0.2 * beside + 0.3 * (literal.kind == lost.kind)

        best = max(free[:_CANDIDATES], key=likeness, default=None)
        if best is None or likeness(best) < _NEAR:
            return None
        self._taken.add(best)
        return best

    def words(self, lost: Literal) -> str | None:
        """The plain words between the same neighbours, such as "three" for "3"."""
        text = self._original.text
        before = text[max(lost.start - 40, 0) : lost.start].split()[-1:]
        after = text[lost.end : lost.end + 40].split()[:1]
        left = rf"(?<!\S){re.escape(before[0])}[ \t]*+" if before else r"\A\s*+"
        right = rf" ?{re.escape(after[0])}(?!\S)" if after else r"\s{0,9}\Z"
        found = re.search(rf"{left}(.{{0,60}}?){right}", self._reply.text)
        return found[1].strip() or None if found else None

    def altered_copies(self) -> Iterator[tuple[Literal, Literal]]:
        """Where a literal stood twice, and one of the two has become something else.

        That it stands fewer times proves nothing, since an editor may merge two sentences.
        """
        before, after = self._original.counts, self._reply.counts
        fewer = [one for one in self._original.literals if 0 < after[one.text] < before[one.text]]
        if not fewer or not self._surplus:
            return
        by_place = defaultdict(list)
        for literal in self._surplus:
            by_place[_family(literal), self._reply.neighbours(literal)].append(literal)
        held = {(one.text, self._original.neighbours(one)) for one in self._original.literals}
        kept = {(one.text, self._reply.neighbours(one)) for one in self._reply.literals}
        new = [one for one in self._surplus if not before[one.text]][:_CANDIDATES]
        gone = [one for one in fewer if (one.text, self._original.neighbours(one)) not in kept]
        for number, literal in enumerate(gone):
            around = self._original.neighbours(literal)
            there = by_place[_family(literal), around][:_CANDIDATES]
            rivals = [one for one in there if (one.text, around) not in held]
            if number < _SUSPECTS and literal.kind not in QUANTITIES:
                rivals += [one for one in new if _is_variant(literal, one)]
            if rival := next((one for one in rivals if one not in self._taken), None):
                self._taken.add(rival)
                yield literal, rival


def _family(literal: Literal) -> str:
    return "code" if literal.kind in CODE else literal.kind


def _is_variant(literal: Literal, other: Literal) -> bool:
    return _family(literal) == _family(other) and _similarity(literal, other) >= _NEARLY_THE_SAME


def _similarity(one: Literal, other: Literal) -> float:
    from rapidfuzz.distance import Indel

    texts = (literal.text[:_COMPARED_LENGTH].lower() for literal in (one, other))
    return Indel.normalized_similarity(*texts)


def first_difference(block: str, other: str) -> tuple[str, str]:
    """The first line of each that the other lacks at that place; empty where lines were added."""
    lines, others = block.split("\n"), other.split("\n")
    start = next(
        (n for n, (one, two) in enumerate(zip(lines, others, strict=False)) if one != two),
        min(len(lines), len(others)),
    )
    nearby = lines[start : start + 50], others[start : start + 50]
    for change, first, last, begin, end in difflib.SequenceMatcher(None, *nearby).get_opcodes():
        if change != "equal":
            return "".join(nearby[0][first:last][:1]), "".join(nearby[1][begin:end][:1])
    return "", ""
