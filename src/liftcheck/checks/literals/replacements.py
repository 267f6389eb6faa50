"""Finds what stands in a reply where a literal stood in the original."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator

from liftcheck.checks.literals import numbers
from liftcheck.checks.literals.inventory import Inventory, form
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

_CANDIDATES, _COMPARED_LENGTH, _SUSPECTS = 50, 200, 20
_NEAR, _NEARLY_THE_SAME = 0.5, 0.75


class Replacements:
    """Pairs lost literals with the reply's new ones, each of which replaces at most one."""

    def __init__(self, original: Inventory, reply: Inventory) -> None:
        self._original, self._reply = original, reply
        # Literals that the reply has more often than the original.
        self._surplus = [
            literal
            for literal in reply.literals
            if reply.counts_by_form[key := form(literal)] > original.counts_by_form[key]
        ]
        self._taken: set[Literal] = set()

    def take(self, lost: Literal) -> Literal | None:
        """Takes the literal that likeliest replaced `lost`, by its spelling and its neighbours."""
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
        whole = r"(?!\w)" if text[lost.start - 1].isspace() else ""
        left = rf"(?<!\S){re.escape(before[0])}{whole}[ \t]*+" if before else r"\A\s*+"
        right = rf" ?{re.escape(after[0])}(?!\S)" if after else r"\s{0,9}\Z"
        match = re.search(rf"{left}(.{{0,60}}?){right}", self._reply.text)
        return match[1].strip() or None if match else None

    def altered_copies(self) -> Iterator[tuple[Literal, Literal | str]]:
        """Finds a literal that stood twice, of which one copy has become something else.

        That it stands fewer times proves nothing, since an editor may merge two sentences.
        """
        original, reply = self._original, self._reply
        fewer = [
            old
            for old in original.literals
            if 0 < reply.counts[old.text] < original.counts[old.text]
        ]
        if not fewer:
            return
        held = {(old.text, old.unit, original.neighbours(old)) for old in original.literals}
        kept = {(new.text, reply.neighbours(new)) for new in reply.literals}
        arrivals = defaultdict(list)
        for new in self._surplus:
            is_extra = reply.counts[new.text] > original.counts[new.text]
            if is_extra and (new.text, new.unit, around := reply.neighbours(new)) not in held:
                arrivals[_family(new), around].append(new)
        unknown = [new for new in self._surplus if not original.counts[new.text]][:_CANDIDATES]
        moved = [old for old in fewer if (old.text, original.neighbours(old)) not in kept]
        for number, literal in enumerate(moved):
            rivals = arrivals[_family(literal), original.neighbours(literal)][:_CANDIDATES]
            searched = number < _SUSPECTS and literal.kind not in QUANTITIES
            if searched:
                rivals += [new for new in unknown if _is_variant(literal, new)]
            free = (new for new in rivals if new not in self._taken and _differ(literal, new))
            if rival := next(free, None):
                self._taken.add(rival)
                yield literal, rival
            elif searched and (words := self.words(literal)) and _is_respelt(literal, words):
                yield literal, words


def _differ(old: Literal, new: Literal) -> bool:
    same_value = numbers.values(old.text) & numbers.values(new.text)
    return old.text.lstrip("vV") != new.text.lstrip("vV") and not same_value


def _is_respelt(literal: Literal, words: str) -> bool:
    """Whether the words have the literal's letters, as "user ID" has those of `user_id`."""
    letters = [re.sub(r"[\W_]", "", text).lower() for text in (literal.text, words)]
    return literal.text not in words.replace("\\", "") and letters[0] == letters[1]


def _family(literal: Literal) -> str:
    return "code" if literal.kind in CODE else literal.kind


def _is_variant(literal: Literal, other: Literal) -> bool:
    letters, its_letters = (re.sub(r"\d+", "0", side.text) for side in (literal, other))
    renumbered = literal.kind == "identifier" and letters == its_letters
    alike = renumbered or _similarity(literal, other) >= _NEARLY_THE_SAME
    return _family(literal) == _family(other) and alike


def _similarity(old: Literal, new: Literal) -> float:
    from rapidfuzz.distance import Indel

    texts = (literal.text[:_COMPARED_LENGTH].lower() for literal in (old, new))
    return Indel.normalized_similarity(*texts)


def first_difference(block: str, other: str) -> tuple[str, str]:
    """The first line of each that the other lacks at that place; empty where lines were added."""
    lines, others = block.split("\n"), other.split("\n")
    start = next(
        (n for n, (old, new) in enumerate(zip(lines, others, strict=False)) if old != new),
        min(len(lines), len(others)),
    )
    nearby = lines[start : start + 50], others[start : start + 50]
    for change, first, last, begin, end in difflib.SequenceMatcher(None, *nearby).get_opcodes():
        if change != "equal":
            return "".join(nearby[0][first:last][:1]), "".join(nearby[1][begin:end][:1])
    return "", ""
