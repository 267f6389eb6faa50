"""The literal checker: an edit may change words, but not code, names or numbers.

`scan` finds a text's literals, an `Inventory` indexes them, and a `TextComparison` holds those of
the input and the reply. Each rule that compares them has a module, and this one words the faults.
"""

import functools
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from liftcheck.checks.base import PASSED, Finding
from liftcheck.checks.literals import markdown, numbers, scan, signs
from liftcheck.checks.literals.bounds import other_bounds
from liftcheck.checks.literals.compare import TextComparison
from liftcheck.checks.literals.invented import invented, other_words
from liftcheck.checks.literals.inventory import Inventory
from liftcheck.checks.literals.lost import lost
from liftcheck.checks.literals.quantities import other_units
from liftcheck.checks.literals.replacements import Replacements, first_difference
from liftcheck.checks.literals.scan import CODE, Literal
from liftcheck.checks.literals.swaps import swaps
from liftcheck.checks.literals.terms import other_terms
from liftcheck.checks.reasons import listed, quoted
from liftcheck.model.checks import Mark

# Faults past these are counted, but nothing is looked for in their place.
_EXPLAINED = 20

# A reply with this many literals more than its input is no edit of it, and is read no further.
_FLOOD = 50_000

_THOUSANDS = re.compile(r"(?<=\d) (?=\d\d\d(?!\d))")

# Every trial of a case has the same input.
_cached_inventory = functools.lru_cache(maxsize=1024)(Inventory)


class Fault(NamedTuple):
    message: str
    # The words to mark in the input, and in the reply.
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
        edit = TextComparison(
            _cached_inventory(before, translated),
            Inventory(after, translated),
            _cached_inventory(told, translated),
        )
        of_this_reading = list(dict.fromkeys(_faults(edit)))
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


def _faults(edit: TextComparison) -> Iterator[Fault]:
    """Yields what each rule finds. A literal is named in one fault only, where that can be told."""
    original, reply = edit.original, edit.reply
    replacements, successors, all_lost = Replacements(original, reply), [], lost(edit)
    for old in all_lost[:_EXPLAINED]:
        if new := replacements.take(old):
            successors.append(new)
        yield _changed(old, new, edit) if new else _unreplaced(old, replacements.words(old), edit)
    yield from (_missing(old, original) for old in all_lost[_EXPLAINED:])
    for old, variant in replacements.altered_copies():
        if isinstance(variant, str):
            fault = _became(old, original.as_written(old), variant)
        else:
            successors.append(variant)
            fault = _changed(old, variant, edit)
        yield fault._replace(message=f"in one place, {fault.message}")
    reported = {old.text for old in all_lost}
    for old, new in chain(other_units(edit), other_bounds(edit), other_words(edit)):
        if old.text not in reported:
            reported.add(old.text)
            yield _rewritten(old, new, edit)
    inside_lost = {word for text in reported for word in re.findall("[A-Z]+", text)}
    for old, new in other_terms(original, reply):
        if old.text not in inside_lost:
            yield _became(old, old.text, new.text) if new else _missing(old, original)
    for pair in swaps(original, reply):
        first, second = map(original.as_written, pair)
        yield Fault(f"{quoted(first)} and {quoted(second)} have changed places", first, second)
    yield from _invented(edit, successors[:_EXPLAINED])


def _invented(edit: TextComparison, successors: list[Literal]) -> Iterator[Fault]:
    reply = edit.reply
    for written in map(reply.as_written, signs.added(edit)):
        yield Fault(f"the sign of {quoted(written)} is invented", after=written)
    in_code = {literal.start for literal in reply.literals if literal.kind in CODE}
    for made_up in invented(edit):
        if not any(new.start <= made_up.start < new.end for new in successors):
            written = made_up.text if made_up.start in in_code else reply.as_written(made_up)
            yield Fault(f"the {made_up.kind} {quoted(written)} is invented", after=written)


def _became(old: Literal, before: str, after: str) -> Fault:
    return Fault(f"the {old.kind} {quoted(before)} became {quoted(after)}", before, after)


def _missing(old: Literal, original: Inventory) -> Fault:
    before = original.as_written(old)
    return Fault(f"the {old.kind} {quoted(before)} is missing", before)


def _unmarked(code: Literal) -> Fault:
    message = f"the {code.kind} {quoted(code.text)} is no longer marked as code"
    return Fault(message, code.text, code.text)


def _unreplaced(old: Literal, words: str | None, edit: TextComparison) -> Fault:
    """The fault for a literal in whose place stand only these plain words, or nothing."""
    is_bare_block = old.kind == "code block" and old.text in edit.reply.text
    if old.kind in CODE and (is_bare_block or words == old.text):
        return _unmarked(old)
    if words:
        return _became(old, edit.original.as_written(old), words)
    return _missing(old, edit.original)


def _rewritten(old: Literal, new: Literal, edit: TextComparison) -> Fault:
    """The fault for a changed number.

    It quotes the words around it where these are all that differs: "at least 5", "at most 5".
    """
    before, after = edit.original.as_written(old), edit.reply.as_written(new)
    if before == after:
        before, after = _phrase(edit.original, old), _phrase(edit.reply, new)
        return Fault(f"the bound in {quoted(before)} became {quoted(after)}", before, after)
    return _became(old, before, after)


def _phrase(text: Inventory, literal: Literal) -> str:
    """The literal, with up to three words of its clause on either side."""
    before = text.text[max(literal.start - 30, 0) : literal.start]
    lead = re.search(r"(?:\b\w+ ?){0,3}\Z", before)
    trail = re.match(r"(?: ?\w+\b){0,3}", text.text[literal.end : literal.end + 30])
    return f"{lead[0] if lead else ''}{text.as_written(literal)}{trail[0] if trail else ''}"


def _changed(old: Literal, new: Literal, edit: TextComparison) -> Fault:
    """The fault for a literal in whose place stands another."""
    before, after = edit.original.as_written(old), edit.reply.as_written(new)
    if old.month and new.month:
        before, after = f"{old.month} {before}", f"{new.month} {after}"
    if old.kind in CODE and new.kind not in CODE and before == after:
        return _unmarked(old)
    if old.kind != "code block" or new.kind not in CODE:
        return _became(old, before, after)
    if before == after:
        return Fault(f"a code block's language {quoted(old.unit)} became {quoted(new.unit)}")
    before, after = first_difference(before, after)
    if before and after:
        message = f"the line {quoted(before)} became {quoted(after)}"
    elif before or after:
        message = f"the line {quoted(before or after)} was {'removed' if before else 'added'}"
    else:
        message = "a blank line was added or removed"
    return Fault(f"in a code block, {message}", before, after)
