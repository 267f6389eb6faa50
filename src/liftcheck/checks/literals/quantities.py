"""Decides whether a reply has kept a number, date or time, with its unit and its labels."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product

from liftcheck.checks.literals import signs, units
from liftcheck.checks.literals.compare import COPIES, TextComparison
from liftcheck.checks.literals.inventory import STEM, ByUnit, Inventory, Stated
from liftcheck.checks.literals.scan import Literal

ORDINAL = re.compile(r"st|nd|rd|th|['’]?[ıiuü]?nc[ıiuü]|\. [a-zçğıöşü]")
# A mark or a short symbol after a number may be its unit in another spelling, as 11" is.
_UNKNOWN_UNIT = re.compile(r"[\"”″′] [a-z\d]| ?[A-Z][A-Za-z]?\b(?<! I)(?<! A)")
_CALENDAR = {"minute", "hour", "day", "week", "month"}
_NAME_BEFORE = re.compile(r"([A-Za-z]{2,}+)[ \u00a0-]\Z")


def is_kept(literal: Literal, edit: TextComparison) -> bool:
    if _is_relabelled(literal, edit):
        return False
    original, reply = edit.original, edit.reply
    is_ordinal = not literal.unit and ORDINAL.match(
        original.text, literal.start + len(literal.text)
    )

    def is_stated(value: str, unit: str) -> bool:
        if _has(edit.reply_numbers, value, unit, literal, edit):
            return True
        if signs.is_in_words(literal, original, reply):
            return True
        # "1st" may become "first", and a translator spells out numbers as the language would.
        may_be_spelt = bool(is_ordinal or edit.translated or _may_be_bir(value, edit))
        return may_be_spelt and _has(edit.newly_spelt, value, unit, literal, edit)

    if any(all(is_stated(*fact) for fact in reading) for reading in original.readings(literal)):
        return True
    # "Windows 11" may become "Windows-11".
    name = _NAME_BEFORE.search(original.prose, max(literal.start - 20, 0), literal.start)
    is_joined = name and (name[1], literal.text) in reply.numbered_names
    return bool(is_joined) and not literal.unit and literal.text not in edit.reply_numbers


def _may_be_bir(value: str, edit: TextComparison) -> bool:
    """Whether a 1 may have become Turkish "bir", which is the article too."""
    is_one = value == "1" and edit.reply.language == "tr"
    return is_one and edit.reply.copies_in_words("1") > edit.original.copies_in_words("1")


def _has(stated: Stated, value: str, unit: str, old: Literal, edit: TextComparison) -> bool:
    """Whether these numbers of the reply have the value, in a unit that fits."""
    by_unit = stated.get(value, {})
    # "It took 5 ms, and 5 is fine" may become "It took 5 ms".
    if not unit and by_unit.keys() & edit.original.in_digits.get(value, {}).keys():
        return True
    return any(
        _fits(old, unit, new, new_unit, edit)
        for new_unit, copies in by_unit.items()
        for new in copies[:COPIES]
    )


def _fits(old: Literal, old_unit: str, new: Literal, new_unit: str, edit: TextComparison) -> bool:
    """Whether the reply's copy of a number has the original's unit, or may do without it."""
    if old_unit and new_unit:
        return units.agree(old_unit, new_unit)
    unit = old_unit or new_unit
    if not unit or units.OPTIONAL in unit:
        return True
    text, bare = (edit.reply, new) if old_unit else (edit.original, old)
    if bare.kind != "number" or text.names_freely(unit, bare):
        return True
    if unit in units.LEADING and (old_unit or unit == "percent"):
        return False
    if edit.translated and not text.language:
        return True
    if edit.are_in_one_place(old, new):
        return False
    if _UNKNOWN_UNIT.match(text.prose, bare.end):
        return True
    # "From 10 minutes down to 3" names its unit once.
    may_be_implied = not edit.translated or unit in _CALENDAR
    return may_be_implied and bool(units.meanings(unit) & text.units)


def _is_relabelled(literal: Literal, edit: TextComparison) -> bool:
    """Whether a number has another setting, period or month than it had.

    `5 MB/s` may be put in any words, but not as `5 MB/min`; nor `min=5` as `max=5`.
    """
    original, reply = edit.original, edit.reply
    # In words, `retries=3` still speaks of retrying.
    stem = STEM.match(literal.setting.lower())
    if stem and not edit.translated and stem[0] not in reply.stems:
        return True
    for sort, label in literal.labels():
        if sort == "month" and label in reply.units:
            continue
        before, after = (text.labels(sort, original.values(literal)) for text in (original, reply))
        if label not in after and after - before:
            return True
        if sort == "period" and not after and _has_lost_period(literal, edit):
            return True
    return False


def _has_lost_period(literal: Literal, edit: TextComparison) -> bool:
    """Whether a rate has become a plain amount.

    `5 MB/s` is not `5 MB`, though `100 req/s` is "100 RPS".
    """
    is_rate = re.search("/| per ", edit.original.as_written(literal))
    if not is_rate or literal.period in edit.reply.units:
        return False
    return bool(edit.reply.language or not edit.translated) and not edit.reply.has_short_rate


def other_units(edit: TextComparison) -> Iterator[tuple[Literal, Literal]]:
    """Finds a number that stands more than once, of which one copy has a new unit."""
    original, reply = edit.original, edit.reply
    for value, before in original.in_digits.items():
        after = reply.in_digits.get(value, {})
        if sum(map(len, (*before.values(), *after.values()))) < 3:
            continue
        for old_unit, new_unit in product(*_units_left_over(before, after)):
            if _is_spelt(value, old_unit, new_unit, edit):
                continue
            old = _odd_one(before[old_unit], original, after.get(old_unit, []), reply)
            new = _odd_one(after[new_unit], reply, before.get(new_unit, []), original)
            if old.scale and new.scale:
                fits = old.scale == new.scale and _fits(old, old.unit, new, new.unit, edit)
            else:
                fits = _fits(old, old_unit, new, new_unit, edit)
            if not fits:
                yield old, new


def _units_left_over(before: ByUnit, after: ByUnit) -> tuple[Counter[str], Counter[str]]:
    """Pairs off a number's copies whose units are equal, and then those whose units agree."""
    old, new = (Counter({unit: len(side[unit]) for unit in side}) for side in (before, after))
    old, new = old - new, new - old
    for old_unit, new_unit in product(old, new):
        if units.agree(old_unit, new_unit):
            pairs = min(old[old_unit], new[new_unit])
            old[old_unit] -= pairs
            new[new_unit] -= pairs
    return +old, +new


def _is_spelt(value: str, old_unit: str, new_unit: str, edit: TextComparison) -> bool:
    """Whether one side has this copy in words, so that it is in no count."""
    may_be_spelt = edit.translated and new_unit != "percent"
    is_spelt_now = may_be_spelt and old_unit in edit.reply.in_words.get(value, ())
    return is_spelt_now or new_unit in edit.original.in_words.get(value, ())


def _odd_one(
    copies: list[Literal], text: Inventory, others: list[Literal], other_text: Inventory
) -> Literal:
    """The copy whose neighbours no copy in the other text has."""
    places = set(map(other_text.neighbours, others))
    return next((copy for copy in copies if text.neighbours(copy) not in places), copies[-1])
