"""The items of an `evals.json` or a trigger set, as cases."""

from pathlib import Path
from typing import cast, get_args

from msgspec.structs import replace

from liftcheck.checks import Judged, Triggers
from liftcheck.diagnostics import Place, Problem, closest
from liftcheck.formats import locate
from liftcheck.formats.evals_json.assertions import (
    USUAL_LISTS,
    AssertionReader,
    holds_assertions,
    holds_statements,
)
from liftcheck.formats.evals_json.files import CaseFixtures, naming_files
from liftcheck.formats.evals_json.unused import Unused
from liftcheck.formats.fixtures import Staged
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.text_files import TextFiles
from liftcheck.formats.values import Fields, Value, claim_id, has_errors, id_text
from liftcheck.matching import compact
from liftcheck.model.checks import Check
from liftcheck.model.suite import Case, CaseInput, Role, Split

PROMPT_KEYS = (
    "prompt",
    "query",
    "question",
    "task",
    "text",
    "user_prompt",
    "input",
    "turns",
    "prompt_file",
)
OUTCOME_KEYS = (
    "expected_output",
    "ground_truth",
    "expected_outcome",
    "expected_result",
    "expected_response",
    "expected_answer",
)
_SYSTEM_KEYS = ("system", "system_prompt")
SKILL_KEYS = ("skill", "skill_name", "skills")

# A typo in one of these is an error. Any other key that is not read is named in a warning.
_GRADED_KEYS = (
    *USUAL_LISTS,
    *OUTCOME_KEYS[:2],
    "should_trigger",
    "should_not_trigger",
    "prompt",
    "files",
)
_NO_TYPOS = ("id", "name", "expected_outputs", "file")
_TAG_KEYS = ("tags", "split", "category", "area", "family", "type")
_SPLITS: dict[str, Split] = {
    "train": "train",
    "test": "test",
    "validation": "test",
    "holdout": "test",
}

_WANTED = (
    "should_trigger",
    "should_fire",
    "should_activate",
    "expected_trigger",
    "expect_trigger",
    "expect_activation",
)
LABELS = {**dict.fromkeys(_WANTED, True), "should_not_trigger": False}
_LISTS = {**LABELS, "near_neighbor": False, "should_not_fire": False, "should_not_activate": False}
# These label a list only in a file or under a key whose name speaks of triggers.
_VAGUE_LISTS = {"positive": True, "positives": True, "negative": False, "negatives": False}
_LIKE_A_BOOLEAN = frozenset({"true", "false", "yes", "no", "1", "0"})


class ItemReader:
    """Reads a file's items as cases. `skill` is the name of the skill under test."""

    def __init__(
        self,
        skill: str,
        subject: Path | None,
        files: CaseFixtures,
        texts: TextFiles,
        unused: Unused,
    ) -> None:
        self._texts = texts
        self._skill = skill
        self._subject = subject
        self._files = files
        self._unused = unused

    def read(
        self,
        item: Node,
        default_id: str,
        prefix: str,
        seen: dict[str, Place],
        problems: list[Problem],
    ) -> Case | None:
        if item.mapping is None:
            message = f"a case must be a mapping, not {item.describe()}"
            hint = 'give it a "prompt", and "expectations" or "should_trigger"'
            problems.append(item.place.error("bad-value", message, hint))
            return None
        own_problems: list[Problem] = []
        fields = Fields(self._with_texts(item, own_problems), own_problems)
        key = fields.first("id", "eval_id", "name", "eval_name")
        case_id = prefix + ((fields.text(key) and id_text(item.get(key))) or default_id)
        claim_id(case_id, fields.place(key), seen, fields.problems)
        case = None if _report_typos(fields, case_id) else self._case(fields, case_id)
        problems += fields.problems
        if has_errors(fields.problems):
            return None
        self._unused.add_rest(fields, "case")
        return case

    def _with_texts(self, item: Node, problems: list[Problem]) -> Node:
        """Copies a case, with each file's text where a prompt or an expectation is its path."""
        values = dict(item.mapping or {})
        prompt_key = next(filter(item.get, PROMPT_KEYS), "")
        fixtures = str(files.plain()) if (files := item.get("files")) else ""
        for key, node in list(values.items()):
            is_text = key in (prompt_key, *OUTCOME_KEYS, *_SYSTEM_KEYS, "follow_ups")
            if (is_text or holds_statements(key)) and not (node.text and node.text in fixtures):
                values[key] = self._texts.resolve(node, problems)
            is_read = values[key].text != node.text
            if key == prompt_key == "prompt_file" and not is_read and not problems:
                message = f'"prompt_file" names {node.describe()}, which is not a file of the suite'
                problems.append(node.place.error("missing-file", message, "put it in evals/"))
            elif key == "expected" and is_read and not item.get("expected_output"):
                # Such a file holds a good answer, and no statement about one.
                values["expected_output"] = values.pop(key)
        return replace(item, value=values)

    def _case(self, fields: Fields, case_id: str) -> Case | None:
        prompt, *follow_ups = _turns(fields, case_id)
        staged = self._files.stage(fields, prompt)
        before = len(fields.problems)
        checks, outcome = self._checks(fields, staged or Staged())
        if not checks and not has_errors(fields.problems[before:]):
            unread = ", ".join(map(quoted, fields.unused()))
            message = f"case {quoted(case_id)} has no check that liftcheck can apply"
            hint = 'add "expectations", "expected_output" or "should_trigger"'
            message += f" (it does not read {unread})" if unread else ""
            fields.problems.append(fields.node.place.error("no-check", message, hint))
        if staged is None:
            return None
        self._take_own_skill(fields)
        agent_input = CaseInput(
            naming_files(staged.rewrite(prompt), staged),
            fixtures=staged.files,
            follow_ups=tuple(map(staged.rewrite, follow_ups)),
            allowed_tools=fields.read("allowed_tools", Value.words) or (),
            system_suffix=fields.text(fields.first(*_SYSTEM_KEYS)),
            max_turns=fields.read("max_turns", Value.count, 1),
        )
        for_baseline = fields.text(fields.first("prompt_baseline", "baseline_prompt"))
        name = fields.take(fields.first("name", "eval_name", "title"))
        split, role = fields.node.get("split"), fields.node.get("role")
        return Case(
            case_id,
            fields.node.place,
            agent_input,
            tuple(checks),
            context=outcome,
            tags=_tags(fields),
            timeout=_timeout(fields),
            role=cast(Role, fields.text("role")) if role and role.text in get_args(Role) else None,
            source=_as_text(fields.take("source")),
            split=_SPLITS.get(split.text or "") if split else None,
            name=name.text if name and name.text != case_id else None,
            baseline_prompt=naming_files(staged.rewrite(for_baseline), staged)
            if for_baseline
            else None,
        )

    def _checks(self, fields: Fields, staged: Staged) -> tuple[list[Check], str | None]:
        """Reads a case's checks, and its expected output where that is a note for the judge."""
        checks = AssertionReader(staged, self._unused, fields.problems).lists(fields)
        outcome_key = fields.first(*OUTCOME_KEYS)
        outcome = _as_text(fields.take(outcome_key))
        triggers = _trigger_checks(fields)
        triggers += self._routing(fields)
        if outcome and not checks:
            statement = f"The result agrees with this account of what is expected: {outcome}"
            judged = Check(outcome_key, Judged(statement), fields.place(outcome_key))
            return [judged, *triggers], None
        return checks + triggers, outcome and f"The author expects: {outcome}"

    def _routing(self, fields: Fields) -> list[Check]:
        node = fields.node.get("expected_skill")
        if node is None or not node.text:
            return []
        fields.take("expected_skill")
        if "should_trigger" in fields:
            return []
        subject, named = self._subject, node.text
        check = _trigger_check(node, named == self._skill)
        if subject and not locate.is_skill(subject):
            if any(locate.is_called(skill, named) for skill in locate.skills_of(subject)):
                check = _trigger_check(node, True, named)
            if locate.manifest_of(subject) and check.rule != Triggers(False):
                return [check]
        elif subject and named == subject.name:
            check, named = _trigger_check(node, True), locate.skill_name(subject)
        return [replace(check, rule=replace(check.rule, winner=named))]

    def _take_own_skill(self, fields: Fields) -> None:
        """Marks the skill that a case names as read, where the subject has that skill."""
        subject, named = self._subject, skill_of(fields.node)
        if subject and named:
            own = locate.skills_of(subject)
            if named == self._skill or any(locate.is_called(skill, named) for skill in own):
                fields.take(fields.first(*SKILL_KEYS))


def skill_of(item: Node) -> str | None:
    node = next(filter(None, map(item.get, SKILL_KEYS)), None)
    return (node.items[0] if node.items and len(node.items) == 1 else node).text if node else None


def named_skills(cases: tuple[Case, ...]) -> set[str]:
    rules = (check.rule for case in cases for check in case.checks)
    return {rule.skill for rule in rules if isinstance(rule, Triggers) and rule.skill}


def _turns(fields: Fields, case_id: str) -> list[str]:
    """Reads the prompt, and the user's later turns."""
    key = fields.first(*PROMPT_KEYS)
    turns = list(fields.texts(key)) if key == "turns" else [fields.text(key) or ""]
    if not "".join(turns[:1]).strip() and not has_errors(fields.problems):
        message = f"case {quoted(case_id)} has no prompt"
        fields.error(key, "no-prompt", message, 'add "prompt", or "query" for a trigger')
    later = fields.first("follow_ups", "followups")
    node = fields.node.get(later)
    if node and node.items and all(item.text for item in node.items):
        turns += fields.texts(later)
    return turns or [""]


def _timeout(fields: Fields) -> float | None:
    bare = fields.node.get("timeout")
    # A larger number may be in milliseconds, so it is left unread, and named.
    in_seconds = bare and isinstance(bare.value, int) and 0 < bare.value < 1000
    key = "timeout" if in_seconds and "timeout_seconds" not in fields else "timeout_seconds"
    return fields.read(key, Value.positive)


def _report_typos(fields: Fields, case_id: str) -> bool:
    known = (*_GRADED_KEYS, *PROMPT_KEYS, *LABELS, *_NO_TYPOS)
    typos = {
        key: meant
        for key in fields.typed_keys
        if key not in known
        and not holds_assertions(key)
        and (meant := closest(key, _GRADED_KEYS))
        and meant not in fields
    }
    for key, meant in typos.items():
        message = f"case {quoted(case_id)} has an unknown key, {quoted(key)}"
        fields.error(key, "unknown-key", message, f'did you mean "{meant}"?')
    return bool(typos)


def _as_text(node: Node | None) -> str | None:
    if node is None or node.value in ([], {}):
        return None
    return (compact(node.plain()) if node.text is None else node.text).strip() or None


def _tags(fields: Fields) -> tuple[str, ...]:
    nodes = [node for key in _TAG_KEYS if (node := fields.take(key))]
    return tuple(dict.fromkeys(t.text for node in nodes for t in node.items or [node] if t.text))


def labelled_lists(fields: Fields, about_triggers: bool) -> list[Node]:
    """Reads the queries of lists whose names are labels, and gives each its label."""
    if "query" in fields or "prompt" in fields:
        return []
    names = _LISTS | _VAGUE_LISTS if about_triggers else _LISTS
    lists = {
        name: queries for name in names if (queries := fields.node.get(name)) and queries.items
    }
    for name in lists:
        fields.take(name)
    return [
        _with_label(item, names[name])
        for name, queries in lists.items()
        for item in queries.items or ()
        if item.value is not None
    ]


def _trigger_checks(fields: Fields) -> list[Check]:
    """Builds the checks that `should_trigger` and `should_not_trigger` ask for."""
    checks = [
        check
        for key in LABELS
        if (node := fields.take(key))
        for check in _label(key, node, fields.problems)
    ]
    rules = {check.rule for check in checks}
    for rule in rules:
        assert isinstance(rule, Triggers)
        if rule.expected and Triggers(False, rule.skill) in rules:
            message = (
                f"{quoted(rule.skill) if rule.skill else 'the skill'} is expected both to trigger "
                "and not to"
            )
            fields.error("should_not_trigger", "never-passes", message, "keep one of the two")
    return checks


def _trigger_check(node: Node, expected: bool, skill: str | None = None) -> Check:
    name = f"triggers {skill}" if skill else "triggers"
    return Check(name, Triggers(expected, skill), node.place, needs_subject=True)


def _label(key: str, node: Node, problems: list[Problem]) -> list[Check]:
    fires = LABELS[key]
    if isinstance(node.value, bool):
        return [_trigger_check(node, node.value == fires)]
    names = [node] if node.items is None else node.items
    for name in names:
        if not isinstance(name.value, str) or name.value.strip().lower() in _LIKE_A_BOOLEAN:
            message = f'"{key}" must be true, false or the names of skills, not {name.describe()}'
            hint = "write true or false without quotes"
            problems.append(name.place.error("bad-value", message, hint))
            return []
    return [
        _trigger_check(name, fires, skill) for name in names if (skill := str(name.value).strip())
    ]


def _with_label(item: Node, fires: bool) -> Node:
    keys = {"query": item} if item.mapping is None else item.mapping
    label = {"should_trigger": Node(fires, item.file, item.line)}
    return Node({**keys, **label}, item.file, item.line, None, item.key_lines)
