"""One case that a model wrote: what it may hold, and which half of the suite it joins."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from liftcheck.authoring.init.rules import TextRule, fingerprint, words
from liftcheck.model.content import Json
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Case

PILOTED = "piloted"
# No key that reads a file or runs a command: a model's words are never executed.
CHECK_KEYS = (
    *("literals", "must_keep", "unchanged", "max_change", "max_len_ratio", "must_not"),
    *("must_have_any", "max_first_line", "matches", "equals", "json_schema", "file_exists"),
    *("judge", "triggers", "calls", "must_not_call", "call_order", "max_calls"),
)
KEPT_KEYS = (
    *("id", "role", "rules", "kind", "context", "system", "prompt", "input", "files"),
    *("follow_ups", "user", *CHECK_KEYS, "reference"),
)
# Models add these to explain themselves, or they are ours to set.
KEYS_OF_NO_EFFECT = ("description", "rule", "reason", "notes", "title", "tags", "source", "split")
_PHRASE_WORDS = 6
_TELLING_RUN = 5
_CITES_THE_TEXT = re.compile(
    r"\b(follows?|obeys?|according to|per|(required|described) (by|in)|compl\w+ with) "
    r"(the (skill|reference|guidelines|instructions|rules?)(?=\W*$|,|['’]s)"
    r"|(the )?(SKILL|AGENTS|CLAUDE|GEMINI)\.md)",
    re.IGNORECASE | re.MULTILINE,
)
# A coding agent takes settings from these and from hidden files, and settings can hold commands.
_SETTINGS_FILES = {name.lower() for name in (*INSTRUCTION_FILES, "opencode.json", "opencode.jsonc")}


@dataclass(eq=False)
class Draft:
    """`data` is the case as it would stand in the suite. Once checked, it has a case or a fault."""

    data: Json
    rule: TextRule | None = None
    # For a request from the user's logs: all but the checks.
    logged: Json | None = None
    case: Case | None = None
    fault: str = ""

    @property
    def is_trigger(self) -> bool:
        return self._checks == ["triggers"]

    @property
    def is_control(self) -> bool:
        return self.data.get("role") == "control"

    @property
    def request(self) -> str:
        """The fingerprint of what the agent is asked."""
        return fingerprint(self._joined("prompt", "input"))

    def listed(self, key: str) -> list[Any]:
        value = self.data.get(key) or []
        return value if isinstance(value, list) else [value]

    def forbidden(self, *, may_judge: bool) -> str | None:
        """Names a file or a check that `check` would allow an author, but not a model."""
        for file in self.listed("files"):
            if not isinstance(file, dict) or file.keys() != {"path", "content"}:
                return 'each of its "files" needs just a "path" and a "content"'
            parts = PurePosixPath(str(file["path"]).strip().lower().replace("\\", "/")).parts
            if any(part.startswith(".") or part in _SETTINGS_FILES for part in parts):
                return f"{file['path']} could hold an agent's settings; use an ordinary file"
        if not isinstance(self.data.get("json_schema") or {}, dict):
            return 'its "json_schema" is not a schema'
        if not may_judge and (self.data.get("judge") or self.data.get("user")):
            return 'this agent cannot judge; use "must_keep" or "must_not", or name a --judge'
        if cited := _CITES_THE_TEXT.search("\n".join(map(str, self.listed("judge")))):
            return f'the judge cannot see the text, so say what "{cited[0]}" would look like'
        # Weak models write such a check, which cannot fail.
        given = self._joined("input", "files")
        if self._checks == ["must_not"] and all(
            len(text.split()) > _PHRASE_WORDS and text not in given
            for text in map(str, self.listed("must_not"))
        ):
            return (
                'no reply would hold its "must_not" word for word; forbid a word or a short phrase'
            )
        return None

    def unlike_a_user(self, skills: Iterable[str], rules: Iterable[TextRule]) -> str | None:
        """Says how the request is one that no user would make, if it is."""
        if self.logged:
            return None
        if not self.request:
            return "its prompt holds no words"
        request = self._joined("prompt", "system", "user")
        for skill in skills:
            if _names_skill(request, skill):
                return f'its prompt names the skill "{skill}"; ask as a user would'
        for rule in () if self.is_trigger else rules:
            if _repeats(request, rule):
                return f'its prompt gives away the rule "{rule.text}"; ask as a user would'
        return None

    @property
    def _checks(self) -> list[str]:
        return [key for key in CHECK_KEYS if self.data.get(key) is not None]

    def _joined(self, *keys: str) -> str:
        return " ".join(str(self.data.get(key) or "") for key in keys)


def _names_skill(request: str, skill: str) -> bool:
    """Whether the request names the skill as a skill, since `pdf` is also an ordinary word."""
    name = re.escape(skill).replace(r"\-", "[- ]")
    return bool(re.search(rf"\b{name}\W? skill\b|(?<!\S)[/$]{name}(?![\w/-])", request, re.I))


def _repeats(request: str, rule: TextRule) -> bool:
    """Whether the request repeats the rule's own words, which hands it to the baseline too."""
    own, asked = words(rule.text), f" {fingerprint(request)} "
    length = _TELLING_RUN * (1 if " " in rule.text else 2)
    runs = (own[start : start + length] for start in range(max(1, len(own) - length + 1)))
    return len(own) > 2 and any(f" {' '.join(run)} " in asked for run in runs)


def with_splits(drafts: Sequence[Draft], existing: Sequence[Case]) -> list[Json]:
    """Marks the cases `train` and `test` in turn for each rule, and so keeps the halves alike."""
    held: Counter[tuple[object, object]] = Counter((case.role, case.split) for case in existing)
    for rule in {draft.rule for draft in drafts if draft.rule}:
        held.update((rule, case.split) for case in existing if rule.is_tested_by(case))
    marked = []
    for draft in drafts:
        case = draft.data
        kind = case.get("role") or str(case.get("triggers"))
        groups = [draft.rule, kind] if draft.rule else [kind]
        split = min(("train", "test"), key=lambda side: [held[group, side] for group in groups])
        held.update((group, split) for group in groups)
        first = {key: case[key] for key in ("id", "role", "rules") if key in case}
        marked.append(first | {"split": split} | {k: v for k, v in case.items() if k != "split"})
    return marked
