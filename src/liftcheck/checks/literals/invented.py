"""Decides which of a reply's literals are made up."""

import re
from collections.abc import Iterator

from liftcheck.checks.literals import numbers, signs
from liftcheck.checks.literals.compare import TextComparison
from liftcheck.checks.literals.inventory import Inventory, with_other_end, without_scheme
from liftcheck.checks.literals.quantities import ORDINAL
from liftcheck.checks.literals.scan import QUANTITIES, Literal

_NEVER_INVENTED = QUANTITIES | {"URL", "version", "hash", "revision", "ticket"}
# The numbers that a translator is apt to spell out, but for 1, which is also an article.
_SMALL = frozenset(map(str, range(2, 13)))
_STEP = re.compile(
    r"(?i)\b(?:steps?|items?|points?|options?|adım|madde) (?:\d+(?:, | and |[-–]))*\Z"
)


def invented(edit: TextComparison) -> list[Literal]:
    by_text = {
        literal.text: literal
        for literal in edit.written
        if literal.kind in _NEVER_INVENTED and not _was_told(literal, edit)
    }
    return list(by_text.values())


def other_words(edit: TextComparison) -> Iterator[tuple[Literal, Literal]]:
    """Finds a number that stood twice, of which a translation spells one copy as another."""
    original, reply = edit.original, edit.reply
    if not edit.translated:
        return
    spelt = (copies[0] for by_unit in reply.in_words.values() for copies in by_unit.values())
    unknown = (new for new in spelt if new.text in _SMALL and not _is_known(new.text, edit))
    if made_up := next((new for new in unknown if not _was_told(new, edit)), None):
        for value in sorted(_SMALL & edit.newly_spelt.keys()):
            if original.counts[value] > reply.counts[value] + reply.copies_in_words(value):
                yield next(old for old in original.literals if old.text == value), made_up


def _was_told(literal: Literal, edit: TextComparison) -> bool:
    text, told = literal.text, edit.told
    if literal.unit == "percent" and not _may_have_percentages(edit):
        return False
    if text in edit.original.counts or text in told.facts or text.removeprefix("#") in told.facts:
        return True
    if literal.kind == "URL":
        return _is_known_address(text, told)
    if literal.kind == "ticket":  # "HTTP 404" is "HTTP-404" in a German compound.
        return tuple(text.split("-")) in told.numbered_names
    if literal.kind == "version":
        return _is_known(text.lstrip("vV"), edit)
    readings = numbers.readings(literal, ".,") if literal.kind in QUANTITIES else ()
    return bool(readings) and (
        signs.is_in_words(literal, edit.reply, edit.original)
        or any(all(_is_known(value, edit) for value, _ in reading) for reading in readings)
        or _refers_to_an_item(literal, edit)
    )


def _is_known(value: str, edit: TextComparison) -> bool:
    """Whether the agent was told this value.

    The input is asked apart, since the prompt around it may be in another language.
    """
    texts = edit.original, edit.told
    in_digits = any(value in text.facts for text in texts)
    return in_digits or any(value in text.in_words for text in texts)


def _is_known_address(url: str, told: Inventory) -> bool:
    if told.facts.intersection(with_other_end(url)):
        return True
    place = without_scheme(url)
    # A scheme may be added to a bare address or left out of a link's text, not changed.
    is_bare = "://" not in url or place in told.counts or f"www.{place}" in told.counts
    return place in told.facts and is_bare


def _may_have_percentages(edit: TextComparison) -> bool:
    is_unread = edit.translated and not edit.original.language
    return is_unread or "percent" in edit.told.units or "percent" in edit.original.units_in_words


def _refers_to_an_item(number: Literal, edit: TextComparison) -> bool:
    """Whether it names an item of a list, as in "step 2" or "the 2nd"."""
    reply = edit.reply
    step = _STEP.search(reply.text, max(number.start - 30, 0), number.start)
    refers = step or ORDINAL.match(reply.text, number.end)
    return bool(refers) and any(number.text in text.item_numbers for text in (edit.told, reply))
