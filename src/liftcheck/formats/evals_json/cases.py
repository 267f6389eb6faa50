"""The items of an `evals.json` or a trigger set, as cases."""

from typing import NamedTuple, cast, get_args

from msgspec.structs import replace

from liftcheck.checks import Judged
from liftcheck.diagnostics import Place, closest
from liftcheck.formats import locate
from liftcheck.formats.evals_json import assertions, keys, triggers, unused
from liftcheck.formats.evals_json.files import CaseFixtures, naming_files
from liftcheck.formats.fixtures import Staged
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.text_files import TextFiles
from liftcheck.formats.values import Fields, InvalidError, Value, claim_id, has_errors, id_text
from liftcheck.matching import compact
from liftcheck.model.checks import Check
from liftcheck.model.suite import Case, CaseInput, Role, Split

_SYSTEM_KEYS = ("system", "system_prompt")
# A typo in one of these is an error. Any other key that is not read is named in a warning.
_GRADED_KEYS = (
    *(*keys.USUAL_LISTS, "expected_output", "ground_truth"),
    *("should_trigger", "should_not_trigger", "prompt", "files"),
)
_NO_TYPOS = (*_GRADED_KEYS, *keys.PROMPTS, *keys.LABELS, "id", "name", "expected_outputs", "file")
_TAG_KEYS = ("tags", "split", "category", "area", "family", "type")
_SPLITS: dict[str, Split] = {"train": "train"}
_SPLITS |= dict.fromkeys(("test", "validation", "holdout"), "test")


class ListedCase(NamedTuple):
    node: Node
    default_id: str
    # Keeps the ids of a file's later lists apart from those of its first.
    prefix: str = ""


class ItemReader:
    """Reads a file's items as cases. `skill` is the name of the skill under test."""

    def __init__(self, skill: str, files: CaseFixtures, texts: TextFiles) -> None:
        self._skill = skill
        self._subject = files.subject
        self._files = files
        self._texts = texts
        self._log = files.log

    def read(self, items: list[ListedCase], ids: dict[str, Place]) -> tuple[Case, ...]:
        """Reads the valid cases, and adds every case's id to those that are taken."""
        cases = [self._log.attempt(self._item, item, ids) for item in items]
        self._files.warn_of_own_pages()
        return tuple(filter(None, cases))

    def _item(self, item: ListedCase, ids: dict[str, Place]) -> Case:
        log, before = self._log, len(self._log)
        if item.node.mapping is None:
            message = f"a case must be a mapping, not {item.node.describe()}"
            hint = 'give it a "prompt", and "expectations" or "should_trigger"'
            raise log.error(item.node.place, "bad-value", message, hint)
        fields = Fields(Value(self._with_texts(item.node), "", log))
        typed = fields.take("id", "eval_id", "name", "eval_name")
        own_id = typed.read(Value.text) and id_text(typed.node)
        case_id = item.prefix + (own_id or item.default_id)
        claim_id(case_id, typed.place, ids, log)
        _require_no_typos(fields, case_id)
        turns = _turns(fields)
        if not turns[0].strip() and not has_errors(log[before:]):
            message = f"case {quoted(case_id)} has no prompt"
            hint = 'add "prompt", or "query" for a trigger'
            fields.first(*keys.PROMPTS).error("no-prompt", message, hint)
        case = self._case(fields, case_id, *turns)
        if not has_errors(log[before:]):
            unused.note_rest(fields, "case")
        return case

    def _with_texts(self, item: Node) -> Node:
        """Copies a case, with each file's text where a prompt or an expectation is its path."""
        values = dict(item.mapping or {})
        prompt_key = next(filter(item.get, keys.PROMPTS), "")
        fixtures = str(files.plain()) if (files := item.get("files")) else ""
        for key, node in list(values.items()):
            before = len(self._log)
            is_text = key in (prompt_key, *keys.OUTCOMES, *_SYSTEM_KEYS, "follow_ups")
            is_fixture = node.text and node.text in fixtures
            if (is_text or keys.holds_statements(key)) and not is_fixture:
                values[key] = self._texts.resolve(node, self._log)
            is_read = values[key].text != node.text
            if key == prompt_key == "prompt_file" and not is_read and len(self._log) == before:
                message = f'"prompt_file" names {node.describe()}, which is not a file of the suite'
                self._log.error(node.place, "missing-file", message, "put it in evals/")
            elif key == "expected" and is_read and not item.get("expected_output"):
                # Such a file holds a good answer, and no statement about one.
                values["expected_output"] = values.pop(key)
        return replace(item, value=values)

    def _case(self, fields: Fields, case_id: str, prompt: str, *follow_ups: str) -> Case:
        staged = self._files.for_case(fields, prompt)
        checks, outcome = self._checks(fields, case_id, staged)
        self._take_own_skill(fields)
        agent_input = CaseInput(
            naming_files(prompt, staged),
            fixtures=staged.files,
            follow_ups=tuple(map(staged.rewrite, follow_ups)),
            allowed_tools=fields.take("allowed_tools").read(Value.words) or (),
            system_suffix=fields.text(*_SYSTEM_KEYS),
            max_turns=fields.take("max_turns").read(Value.count, 1),
        )
        for_baseline = fields.text("prompt_baseline", "baseline_prompt")
        name = fields.take("name", "eval_name", "title").node.text
        tag_lists = [fields.take(key).node for key in _TAG_KEYS if key in fields]
        tags = (tag.text for node in tag_lists for tag in node.listed)
        has_role = fields["role"].node.text in get_args(Role)
        return Case(
            case_id,
            fields.whole.place,
            agent_input,
            tuple(checks),
            context=outcome,
            tags=tuple(dict.fromkeys(filter(None, tags))),
            timeout=_timeout(fields),
            role=cast(Role, fields.text("role")) if has_role else None,
            source=_as_text(fields.take("source")),
            split=_SPLITS.get(fields["split"].node.text or ""),
            name=None if name == case_id else name,
            baseline_prompt=naming_files(for_baseline, staged) if for_baseline else None,
        )

    def _checks(
        self, fields: Fields, case_id: str, staged: Staged
    ) -> tuple[list[Check], str | None]:
        """Reads a case's checks, and its expected output where that is a note for the judge."""
        before = len(self._log)
        checks = assertions.read_checks(fields, staged)
        expected = fields.take(*keys.OUTCOMES)
        if (outcome := _as_text(expected)) and not checks:
            statement = f"The result agrees with this account of what is expected: {outcome}"
            checks, outcome = [Check(expected.key, Judged(statement), expected.place)], None
        checks += triggers.read_checks(fields, self._skill, self._subject)
        if not checks and not has_errors(self._log[before:]):
            unread = ", ".join(map(quoted, fields.unused()))
            message = f"case {quoted(case_id)} has no check that liftcheck can apply"
            message += f" (it does not read {unread})" if unread else ""
            hint = 'add "expectations", "expected_output" or "should_trigger"'
            fields.whole.error("no-check", message, hint)
        return checks, outcome and f"The author expects: {outcome}"

    def _take_own_skill(self, fields: Fields) -> None:
        """Marks the skill that a case names as read, where the subject has that skill."""
        if self._subject and (named := keys.skill_of(fields.whole.node)):
            own = locate.skills_of(self._subject)
            if named == self._skill or any(locate.is_called(skill, named) for skill in own):
                fields.take(*keys.SKILLS)


def _turns(fields: Fields) -> tuple[str, ...]:
    """Reads the prompt, and the user's later turns."""
    first, later = fields.take(*keys.PROMPTS), fields.first("follow_ups", "followups")
    turns = first.read(Value.texts) if first.key == "turns" else (first.read(Value.text) or "",)
    has_later = later.node.items and all(item.text for item in later.node.items)
    return (turns or ("",)) + (fields.take(later.key).texts() if has_later else ())


def _timeout(fields: Fields) -> float | None:
    bare = fields["timeout"].node.value
    # A larger number may be in milliseconds, so it is left unread, and named.
    in_seconds = isinstance(bare, int) and 0 < bare < 1000
    return fields.take("timeout_seconds", *(["timeout"] if in_seconds else [])).read(Value.positive)


def _require_no_typos(fields: Fields, case_id: str) -> None:
    unknown = [k for k in fields.typed_keys if k not in _NO_TYPOS and not keys.holds_assertions(k)]
    near = {key: closest(key, _GRADED_KEYS) for key in unknown}
    typos = {key: meant for key, meant in near.items() if meant and meant not in fields}
    for key, meant in typos.items():
        message = f"case {quoted(case_id)} has an unknown key, {quoted(key)}"
        fields[key].error("unknown-key", message, f'did you mean "{meant}"?')
    if typos:
        raise InvalidError


def _as_text(value: Value) -> str | None:
    node = value.node
    if node.value in (None, [], {}):
        return None
    return (compact(node.plain()) if node.text is None else node.text).strip() or None
