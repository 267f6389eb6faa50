"""The literal checker: an edit may change words, but not code, names or numbers."""

import functools
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from liftcheck.checks.base import PASSED, Finding, listed, quoted
from liftcheck.checks.literals import markdown, numbers, scan
from liftcheck.checks.literals.compare import TextComparison
from liftcheck.checks.literals.inventory import Inventory
from liftcheck.checks.literals.replacements import (
    Replacements,
    first_difference,
    other_terms,
    swaps,
)
from liftcheck.checks.literals.scan import CODE, Literal
from liftcheck.model.checks import Mark

# Faults past these are counted, but nothing is looked for in their place.
_EXPLAINED = 20

# A reply with this many literals more than its input is no edit of it, and is read no further.
_FLOOD = 50_000

_THOUSANDS = re.compile(r"(?<=\d) (?=\d\d\d(?!\d))")

_known = functools.lru_cache(maxsize=1024)(Inventory)


class Fault(NamedTuple):
    message: str
    before: str = ""
    after: str = ""


def check(original: str, reply: str, told: str, translated: bool) -> Finding:
    """Fails a reply that loses, changes or invents a literal.

    `told` is all that the agent was told, where a number may come from too.
    """
    if reply.strip() == original.strip():
        return PASSED
    most = len(told) + _FLOOD
    if len(reply) > most and next(islice(scan.bare(reply), most, None), None):
        return Finding("fail", f"the reply adds over {_FLOOD:,} numbers or other literals")

    faults: list[Fault] = []
    for before, after in _ways_to_read(original, reply, translated):
        texts = _known(before, translated), Inventory(after, translated), _known(told, translated)
        of_this_reading = list(dict.fromkeys(_faults(TextComparison(*texts))))
        if not of_this_reading:
            return PASSED
        faults = min(faults or of_this_reading, of_this_reading, key=len)
    shown = faults[:_EXPLAINED]
    marks = [Mark("input", fault.before.strip()) for fault in shown]
    marks += [Mark("reply", fault.after.strip()) for fault in shown]
    reason = listed([fault.message for fault in faults], "; ")
    sources = {"input": original, "reply": reply}
    marks = [mark for mark in marks if mark.text and mark.text in sources[mark.where]]
    return Finding("fail", reason, tuple(dict.fromkeys(marks)))


def _ways_to_read(original: str, reply: str, translated: bool) -> Iterator[tuple[str, str]]:
    yield original, reply
    if (inside := markdown.unwrapped(reply)) is not None:
        yield original, inside
    # French writes 12 500 for 12,500; elsewhere these may be two numbers.
    if translated and (_THOUSANDS.search(original) or _THOUSANDS.search(reply)):
        yield _THOUSANDS.sub("\u00a0", original), _THOUSANDS.sub("\u00a0", reply)
    quarters = numbers.with_short_quarters(original), numbers.with_short_quarters(reply)
    if quarters != (original, reply) and re.search(r"\bQ[1-4]\b", quarters[0]):
        yield quarters


def _faults(comparison: TextComparison) -> Iterator[Fault]:
    original, reply = comparison.original, comparison.reply
    replacements = Replacements(original, reply)
    explained = []
    all_lost = comparison.lost()
    for number, lost in enumerate(all_lost):
        other = replacements.take(lost) if number < _EXPLAINED else None
        if other:
            explained.append(other)
            yield _changed(lost, other, comparison)
        else:
            yield _missing(lost, comparison, replacements if number < _EXPLAINED else None)
    for copy, variant in replacements.altered_copies():
        if isinstance(variant, str):
            fault = _became(copy, original.as_written(copy), variant)
        else:
            explained.append(variant)
            fault = _changed(copy, variant, comparison)
        yield fault._replace(message=f"in one place, {fault.message}")
    reported = {literal.text for literal in all_lost}
    for one, other in chain(
        comparison.other_units(), comparison.other_bounds(), comparison.other_words()
    ):
        if one.text not in reported:
            reported.add(one.text)
            yield _rewritten(one, other, comparison)
    inside_lost = {word for text in reported for word in re.findall("[A-Z]+", text)}
    for term, other in other_terms(original, reply):
        if term.text not in inside_lost:
            yield (
                _became(term, term.text, other.text) if other else _missing(term, comparison, None)
            )
    for one, other in swaps(original, reply):
        first, second = original.as_written(one), original.as_written(other)
        yield Fault(f"{quoted(first)} and {quoted(second)} have changed places", first, second)
    yield from _invented(comparison, explained)


def _invented(comparison: TextComparison, explained: list[Literal]) -> Iterator[Fault]:
    reply = comparison.reply
    for written in map(reply.as_written, comparison.added_signs()):
        yield Fault(f"the sign of {quoted(written)} is invented", after=written)
    in_code = {literal.start for literal in reply.literals if literal.kind in CODE}
    for made_up in comparison.invented():
        if not any(one.start <= made_up.start < one.end for one in explained[:_EXPLAINED]):
            written = made_up.text if made_up.start in in_code else reply.as_written(made_up)
            yield Fault(f"the {made_up.kind} {quoted(written)} is invented", after=written)


def _became(lost: Literal, before: str, after: str) -> Fault:
    return Fault(f"the {lost.kind} {quoted(before)} became {quoted(after)}", before, after)


def _rewritten(one: Literal, other: Literal, comparison: TextComparison) -> Fault:
    """The fault for a changed number.

    It quotes the words around it where these are all that differs: "at least 5", "at most 5".
    """
    before, after = comparison.original.as_written(one), comparison.reply.as_written(other)
    if before == after:
        before, after = _phrase(comparison.original, one), _phrase(comparison.reply, other)
        return Fault(f"the bound in {quoted(before)} became {quoted(after)}", before, after)
    return _became(one, before, after)


def _phrase(text: Inventory, literal: Literal) -> str:
    """The literal, with up to three words of its clause on either side."""
    before = text.text[max(literal.start - 30, 0) : literal.start]
    lead = re.search(r"(?:\b\w+ ?){0,3}\Z", before)
    trail = re.match(r"(?: ?\w+\b){0,3}", text.text[literal.end : literal.end + 30])
    return f"{lead[0] if lead else ''}{text.as_written(literal)}{trail[0] if trail else ''}"


def _changed(lost: Literal, other: Literal, comparison: TextComparison) -> Fault:
    before, after = comparison.original.as_written(lost), comparison.reply.as_written(other)
    if lost.month and other.month:
        before, after = f"{lost.month} {before}", f"{other.month} {after}"
    if lost.kind in CODE and other.kind not in CODE and before == after:
        return Fault(f"the {lost.kind} {quoted(before)} is no longer marked as code", before, after)
    if lost.kind != "code block" or other.kind not in CODE:
        return _became(lost, before, after)
    if before == after:
        return Fault(f"a code block's language {quoted(lost.unit)} became {quoted(other.unit)}")
    before, after = first_difference(before, after)
    if before and after:
        message = f"the line {quoted(before)} became {quoted(after)}"
    elif before or after:
        message = f"the line {quoted(before or after)} was {'removed' if before else 'added'}"
    else:
        message = "a blank line was added or removed"
    return Fault(f"in a code block, {message}", before, after)


def _missing(lost: Literal, comparison: TextComparison, replacements: Replacements | None) -> Fault:
    before = comparison.original.as_written(lost)
    name = f"the {lost.kind} {quoted(before)}"
    words = replacements.words(lost) if replacements else None
    unmarked = replacements and lost.kind == "code block" and before in comparison.reply.text
    if lost.kind in CODE and (unmarked or words == before):
        return Fault(f"{name} is no longer marked as code", before, before)
    if words:
        return _became(lost, before, words)
    return Fault(f"{name} is missing", before)
