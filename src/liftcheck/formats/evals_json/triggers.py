"""What a case or a list of queries says of which skills should fire."""

from pathlib import Path

from liftcheck.checks import Triggers
from liftcheck.formats import locate
from liftcheck.formats.evals_json.keys import LABELS
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Fields, Value
from liftcheck.model.checks import Check

_LISTS = {**LABELS, "near_neighbor": False, "should_not_fire": False, "should_not_activate": False}
# These label a list only in a file or under a key whose name speaks of triggers.
_VAGUE_LISTS = {"positive": True, "positives": True, "negative": False, "negatives": False}
_LIKE_A_BOOLEAN = frozenset({"true", "false", "yes", "no", "1", "0"})


def labelled_queries(fields: Fields, about_triggers: bool) -> list[Node]:
    """Reads the queries of lists whose names are labels, and gives each its label."""
    if fields.first("query", "prompt"):
        return []
    names = _LISTS | _VAGUE_LISTS if about_triggers else _LISTS
    lists = [fields.take(name) for name in names if fields[name].node.items]
    return [_with_label(item.node, names[item.key]) for value in lists for item in value.items()]


def read_checks(fields: Fields, skill: str, subject: Path | None) -> list[Check]:
    """Builds the checks that a case's labels and its `expected_skill` ask for."""
    labels = [fields.take(key) for key in LABELS if key in fields]
    wanted = [pair for label in labels for pair in label.read(_of_label) or ()]
    rules = {rule for rule, _ in wanted}
    for rule in rules:
        if rule.expected and Triggers(False, rule.skill) in rules:
            name = quoted(rule.skill) if rule.skill else "the skill"
            message = f"{name} is expected both to trigger and not to"
            fields["should_not_trigger"].error("never-passes", message, "keep one of the two")
    if (named := fields["expected_skill"].node).text:
        fields.take("expected_skill")
        if "should_trigger" not in fields:
            wanted.append((_routed_to(named.text, skill, subject), named))
    return [
        Check(f"triggers {rule.skill or ''}".strip(), rule, node.place, needs_subject=True)
        for rule, node in wanted
    ]


def _of_label(label: Value) -> list[tuple[Triggers, Node]]:
    fires, names = LABELS[label.key], label.node.listed
    if isinstance(label.node.value, bool):
        return [(Triggers(label.node.value == fires), label.node)]
    for name in names:
        if not isinstance(name.value, str) or name.value.strip().lower() in _LIKE_A_BOOLEAN:
            hint = "write true or false without quotes"
            raise label.with_node(name).wrong("true, false or the names of skills", hint)
    return [(Triggers(fires, skill), name) for name in names if (skill := str(name.value).strip())]


def _routed_to(named: str, skill: str, subject: Path | None) -> Triggers:
    """Builds the rule for a prompt that is meant for the skill `named`, when `skill` is tested."""
    if subject and not locate.is_skill(subject):
        is_ours = any(locate.is_called(own, named) for own in locate.skills_of(subject))
        fires = is_ours or named == skill
        winner = None if fires and locate.manifest_of(subject) else named
        return Triggers(fires, named if is_ours else None, winner=winner)
    if subject and named == subject.name:
        return Triggers(True, winner=locate.skill_name(subject))
    return Triggers(named == skill, winner=named)


def _with_label(item: Node, fires: bool) -> Node:
    keys = {"query": item} if item.mapping is None else item.mapping
    label = {"should_trigger": Node(fires, item.file, item.line)}
    return Node({**keys, **label}, item.file, item.line, None, item.key_lines)
