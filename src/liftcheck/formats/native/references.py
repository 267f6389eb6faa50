"""references.json: a good answer for each case, by id."""

from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import Problem
from liftcheck.formats import slips
from liftcheck.formats.documents import quoted, read_data
from liftcheck.formats.values import Log, Value
from liftcheck.model.suite import Case

# Looking for a near id costs as much as there are ids.
_HINTED = 20


def join(
    cases: list[Case], files: tuple[Path, ...], ids: Collection[str] | None, log: Log
) -> list[Case]:
    """`ids` is None where a fault hides some of them."""
    given = {pair.key.strip(): pair for file in files for pair in _pairs(file, log)}
    strangers = [pair for key, pair in given.items() if ids is not None and key not in ids]
    for number, pair in enumerate(strangers):
        near = slips.meant(pair.key, ids or ()) if number < _HINTED else None
        hint = f"did you mean {quoted(near)}?" if near else "remove it, or mend the id"
        pair.warn("unknown-reference", f"there is no case {quoted(pair.key)}", hint)
    return [_with(case, given[case.id]) if case.id in given else case for case in cases]


def _pairs(file: Path, log: Log) -> list[Value]:
    found: list[Problem] = []
    node = read_data(file, found)
    log.extend(found)
    if node is None or node.value is None:
        return []
    document = Value(node, file.name, log)
    if node.mapping is None:
        document.wrong("case ids with their texts", 'write {"case-id": "a good answer"}')
        return []
    pairs = []
    for pair in document.pairs():
        if pair.node.text is not None:
            pairs.append(pair)
        elif pair.node.value is not None:
            message = f"the reference of {quoted(pair.key)} is {pair.node.describe()}, not text"
            pair.error("bad-value", message, "give one good answer, in quotes")
    return pairs


def _with(case: Case, pair: Value) -> Case:
    if case.reference is None:
        return structs.replace(case, reference=pair.text(), reference_place=pair.place)
    if case.reference.strip() != pair.text().strip():
        message = f"case {quoted(case.id)} has a different reference of its own, which is used"
        pair.warn("two-references", message, "keep one of them")
    return case
