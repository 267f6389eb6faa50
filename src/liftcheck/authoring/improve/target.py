"""The one file that is edited: which it is, what of it may change, and how it is saved."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from liftcheck import subjects
from liftcheck.authoring.experiment import Experiment, patch
from liftcheck.checks import Triggers
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import names
from liftcheck.formats.documents import parse_markdown
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case
from liftcheck.subjects.reading import pages_of, skill_name
from liftcheck.system import saving
from liftcheck.text import split_frontmatter, well_formed

# The Agent Skills specification's limit.
DESCRIPTION_CHARACTERS = 1024
# An edit that takes away this much, and half of the file, has more likely lost it than cut it.
_LARGE_CUT = 1000
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t].*)*)", re.MULTILINE)


class RefusedError(ValueError):
    """Says why an edit is not tried."""


class EditedFile:
    """The file that `improve` edits.

    Its texts have line feeds alone. What is saved gets the file's own endings again.
    """

    def __init__(self, experiment: Experiment, cases: Sequence[Case], file: str | None) -> None:
        runner, self._suite, _, _, self._original, _ = experiment
        subject = self._original.subject
        paths = subjects.source_files(self._suite, subject) if subject else {}
        if not (subject and paths):
            raise UsageError(
                f"improve needs a text that is in a file, and that of {self._suite.name} is not",
                "edit it yourself, and compare with `liftcheck run --against HEAD`",
            )
        self._subject = subject
        self._key = _named(file, paths) if file else _main_file(subject, cases)
        self.path = paths[self._key].resolve()
        self.name = runner.project.relative(self.path)
        self._on_disk = self.path.read_bytes()
        try:
            self._saved = self._on_disk.decode()
        except UnicodeDecodeError:
            raise UsageError(f"{self.name} is not UTF-8 text", "name another --file") from None
        if runner.masker.mask(self._saved) != self._saved:
            message = f"{self.name} holds a key, which must not reach the editor or a patch"
            raise UsageError(message, "take the key out of it")
        self.text = well_formed(self._saved).replace("\r\n", "\n")
        self._front = split_frontmatter(self.text)[0] if subject.kind in ("skill", "plugin") else ""
        # What no case could test stays as it is.
        self.may_edit_body = not all(case.only_triggers for case in cases)
        self.may_edit_description = bool(_DESCRIPTION.search(self._front) and _triggers(cases))
        if not (self.may_edit_body or self.may_edit_description):
            message = f"a trigger set tunes a skill's description, and {self.name} has none"
            raise UsageError(message, "add `description:` to its frontmatter")

    @property
    def has_frontmatter(self) -> bool:
        return bool(self._front)

    def allowed(self, proposed: str, current: str) -> str:
        """`current` with those parts of the proposal that may change."""
        proposed = well_formed(proposed)
        if "\0" in proposed:
            raise RefusedError("it holds a NUL character")
        front, body = self._divided(current)
        new_front, new_body = self._divided(proposed)
        # For a description alone, an editor may send only its line.
        description = _DESCRIPTION.search(new_front if self.may_edit_body else proposed)
        if description and self.may_edit_description:
            entry = _valid_description(description[0])
            front = _DESCRIPTION.sub(lambda _: entry, front, count=1)
        if self.may_edit_body and new_body.strip() != body.strip():
            size = len(self.text) - len(self._front)
            if size - len(new_body) > max(_LARGE_CUT, size // 2) or not new_body.strip():
                raise RefusedError("it deletes most of the file")
            blank_lines = body[: len(body) - len(body.lstrip("\n"))]
            ending = self.text[len(self.text.rstrip("\n")) :]
            body = blank_lines + new_body.lstrip("\n").rstrip() + ending
        return front + body

    def subject(self, text: str) -> Subject:
        return subjects.with_contents(self._suite, self._subject, {self._key: self._as_saved(text)})

    def arm(self, text: str, label: str) -> Arm:
        return replace(self._original, label=label, subject=self.subject(text))

    def patch(self, text: str) -> str:
        return patch(self.name, self._saved, self._as_saved(text))

    def require_writable(self) -> None:
        try:
            saving.require_writable(self.path)
        except OSError as error:
            hint = "make it writable, or leave out --write and apply the patch yourself"
            raise UsageError(f"cannot write {error.filename}: {error.strerror}", hint) from None

    def write(self, text: str) -> str | None:
        """Replaces the file whole, or returns why it did not."""
        try:
            if self.path.read_bytes() != self._on_disk:
                return "it was edited meanwhile"
            saving.replace(self.path, self._as_saved(text).encode())
        except OSError as error:
            return error.strerror
        return None

    def _divided(self, text: str) -> tuple[str, str]:
        return split_frontmatter(text) if self._front else ("", text)

    def _as_saved(self, text: str) -> str:
        if 2 * self._saved.count("\r\n") > self._saved.count("\n"):
            text = text.replace("\n", "\r\n")
        byte_order_mark = self._saved.removesuffix(well_formed(self._saved))
        return byte_order_mark + text


def description_of(text: str) -> str | None:
    page = parse_markdown(text, "", [])
    node = page and page.front and page.front.get("description")
    return node.text if node else None


def _triggers(cases: Sequence[Case]) -> list[Triggers]:
    return [c.rule for case in cases for c in case.checks if isinstance(c.rule, Triggers)]


def _named(file: str, paths: dict[str, Path]) -> str:
    """The subject's key for the file that `--file` names."""
    typed = Path(file).expanduser().resolve()
    matching_key = next((key for key, path in paths.items() if path.resolve() == typed), file)
    if matching_key not in paths:
        theirs = names([shown(path) for path in paths.values()])
        raise UsageError(f"--file {file} is no file of the subject", f"name one of {theirs}")
    return matching_key


def _main_file(subject: Subject, cases: Sequence[Case]) -> str:
    if subject.kind in ("file", "prompt"):
        return subject.name
    pages = pages_of(subject).main
    skills = {rule.skill.rpartition(":")[2] for rule in _triggers(cases) if rule.skill}
    tested = [
        page for page in pages if skill_name(page.text, Path(page.path).parent.name) in skills
    ]
    if len(pages := tested or pages) != 1:
        choice = names([page.path for page in pages or subject.files])
        message = f"improve edits one file, and which of {subject.name} is not clear"
        raise UsageError(message, f"name one with --file: {choice}")
    return pages[0].path


def _valid_description(entry: str) -> str:
    """The entry, in quotes if a model wrote a colon into plain YAML. Refuses a wrong length."""
    description = description_of(f"---\n{entry}\n---\n")
    if description is None:
        description = " ".join(entry.removeprefix("description:").split())
        entry = f"description: {json.dumps(description, ensure_ascii=False)}"
    if not 0 < len(description.strip()) <= DESCRIPTION_CHARACTERS:
        raise RefusedError(f"a description has from 1 to {DESCRIPTION_CHARACTERS:,} characters")
    return entry
