"""The good answers that span a suite's cases: its `references.json`, and its labels."""

from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from liftcheck.checks import Label
from liftcheck.diagnostics import closest
from liftcheck.formats.documents import read_data
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, Log, Value, has_errors
from liftcheck.model.checks import Check
from liftcheck.model.suite import Case

# Looking for a near id costs as much as there are ids.
_HINTED = 20


def join_references(
    cases: list[Case], files: tuple[Path, ...], ids: Collection[str], log: Log
) -> list[Case]:
    """Gives the cases their references from `files`."""
    # An error may hide the case that a reference is for.
    is_whole = not has_errors(log)
    given = {pair.key.strip(): pair for file in files for pair in _references_in(file, log)}
    unknown = [pair for key, pair in given.items() if is_whole and key not in ids]
    for number, pair in enumerate(unknown):
        near = closest(pair.key, ids) if number < _HINTED else None
        hint = f"did you mean {quoted(near)}?" if near else "remove it, or fix the id"
        pair.warn("unknown-name", f"there is no case {quoted(pair.key)}", hint)
    return [_with_reference(case, given[case.id]) if case.id in given else case for case in cases]


def _references_in(file: Path, log: Log) -> list[Value]:
    node = read_data(file, log)
    if node is None or node.value is None:
        return []
    document = Value(node, file.name, log)
    if node.mapping is None:
        document.wrong("case ids with their texts", 'write {"case-id": "a good answer"}')
        return []
    for pair in document.pairs():
        if pair and pair.node.text is None:
            message = f"the reference of {quoted(pair.key)} is {pair.node.describe()}, not text"
            pair.error("bad-value", message, "give one good answer, in quotes")
    return [pair for pair in document.pairs() if pair.node.text is not None]


def _with_reference(case: Case, pair: Value) -> Case:
    if case.reference is None:
        return structs.replace(case, reference=pair.text(), reference_place=pair.place)
    if case.reference.strip() != pair.text().strip():
        message = f"case {quoted(case.id)} has a different reference of its own, which is used"
        pair.warn("duplicate-key", message, "keep one of them")
    return case


def share_labels(cases: list[Case], fields: Fields) -> tuple[list[Case], str | None]:
    """Gives each `label` check all the labels. Also returns the one that recall is about."""
    declared = fields["labels"].read(Value.words) or ()
    used = [c.rule.expected for case in cases for c in case.checks if isinstance(c.rule, Label)]
    spellings: dict[str, str] = {}
    for label in declared or used:
        spellings.setdefault(label.casefold(), label)
    labels = tuple(spellings.values())
    hint = f"use one of {', '.join(labels[:20])}" if labels else 'give the cases a "label"'

    def shared(case: Case, check: Check) -> Check:
        if not isinstance(check.rule, Label):
            return check
        expected = check.rule.expected
        if expected.casefold() not in spellings:
            message = f'case {quoted(case.id)}: {quoted(expected)} is not among "labels"'
            fields.log.error(check.place, "unknown-name", message, hint)
        rule = Label(spellings.get(expected.casefold(), expected), labels)
        return structs.replace(check, rule=rule)

    positive = fields["positive_label"].read(Value.word)
    if positive is not None and positive.casefold() not in spellings and not has_errors(fields.log):
        message = f"{quoted(positive)} is not one of the labels"
        fields["positive_label"].error("unknown-name", message, hint)
    if used:
        cases = [structs.replace(c, checks=tuple(shared(c, k) for k in c.checks)) for c in cases]
    return cases, positive and spellings.get(positive.casefold())
