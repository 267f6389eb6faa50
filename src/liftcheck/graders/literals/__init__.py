"""The literal checker: an edit may change words, but not code, names or numbers."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from liftcheck.graders.finding import PASSED, Finding, listed, quoted
from liftcheck.graders.literals import code
from liftcheck.graders.literals.compare import Comparison
from liftcheck.graders.literals.inventory import CODE, Inventory
from liftcheck.graders.literals.literal import Literal
from liftcheck.graders.literals.stand_ins import StandIns, first_difference
from liftcheck.model.grade import Mark

# Faults past these are counted, but nothing is looked for in their place.
_EXPLAINED = 20

_known = functools.lru_cache(maxsize=1024)(Inventory)


class Fault(NamedTuple):
    said: str
    before: str = ""
    after: str = ""


def check(original: str, reply: str, told: str, translated: bool) -> Finding:
    """`told` is all that the agent was told, where a number may come from too."""
    if reply.strip() == original.strip():
        return PASSED

    def faults_of(text: str) -> list[Fault]:
        return list(
            _faults(Comparison(_known(original), Inventory(text), _known(told), translated))
        )

    faults = faults_of(reply)
    if faults and (inside := code.unwrapped(reply)) is not None:
        faults = min(faults, faults_of(inside), key=len)
    if not faults:
        return PASSED
    shown = faults[:_EXPLAINED]
    marks = [Mark("input", fault.before.strip()) for fault in shown]
    marks += [Mark("reply", fault.after.strip()) for fault in shown]
    reason = listed([fault.said for fault in faults], "; ")
    return Finding("fail", reason, tuple(dict.fromkeys(mark for mark in marks if mark.text)))


def _faults(comparison: Comparison) -> Iterator[Fault]:
    original, reply = comparison.original, comparison.reply
    stand_ins = StandIns(original, reply)
    explained = []
    for number, lost in enumerate(comparison.lost()):
        other = stand_ins.take(lost) if number < _EXPLAINED else None
        if other:
            explained.append(other)
            yield _changed(lost, other, comparison)
        else:
            yield _missing(lost, comparison, stand_ins if number < _EXPLAINED else None)
    for copy, other in stand_ins.altered_copies():
        explained.append(other)
        fault = _changed(copy, other, comparison)
        yield fault._replace(said=f"in one place, {fault.said}")
    for made_up in comparison.invented():
        if not any(one.start <= made_up.start < one.end for one in explained[:_EXPLAINED]):
            written = reply.text[made_up.start : made_up.end]
            written = written if made_up.text in written and "\n" not in written else made_up.text
            yield Fault(f"the {made_up.kind} {quoted(written)} is invented", after=written)


def _changed(lost: Literal, other: Literal, comparison: Comparison) -> Fault:
    before, after = comparison.original.as_written(lost), comparison.reply.as_written(other)
    if lost.kind in CODE and other.kind not in CODE and before == after:
        return Fault(f"the {lost.kind} {quoted(before)} is no longer marked as code", before, after)
    if lost.kind != "code block" or other.kind not in CODE:
        return Fault(f"the {lost.kind} {quoted(before)} became {quoted(after)}", before, after)
    if before == after:
        return Fault(f"a code block's language {quoted(lost.unit)} became {quoted(other.unit)}")
    before, after = first_difference(before, after)
    if before and after:
        said = f"the line {quoted(before)} became {quoted(after)}"
    elif before or after:
        said = f"the line {quoted(before or after)} was {'removed' if before else 'added'}"
    else:
        said = "a blank line was added or removed"
    return Fault(f"in a code block, {said}", before, after)


def _missing(lost: Literal, comparison: Comparison, stand_ins: StandIns | None) -> Fault:
    before = comparison.original.as_written(lost)
    name = f"the {lost.kind} {quoted(before)}"
    words = stand_ins.words(lost) if stand_ins else None
    unmarked = stand_ins and lost.kind == "code block" and before in comparison.reply.text
    if lost.kind in CODE and (unmarked or words == before):
        return Fault(f"{name} is no longer marked as code", before, before)
    if words:
        return Fault(f"{name} became {quoted(words)}", before, words)
    return Fault(f"{name} is missing", before)
