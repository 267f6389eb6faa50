"""The subject's pages: which the editor sees, which it may edit, and how an edit is saved."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from liftcheck import subjects
from liftcheck.authoring.experiment import Experiment, patch
from liftcheck.authoring.improve.page import EditablePage
from liftcheck.authoring.improve.proposals import RefusedError
from liftcheck.checks import Triggers
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import names
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case
from liftcheck.subjects.reading import pages_of, skill_name, text_path
from liftcheck.system import saving
from liftcheck.text import frontmatter_fields

# One version of the pages, by their names in the subject.
Texts = Mapping[str, str]

# A page of data can be a plugin's hooks or servers, and a model's words are never executed.
_PROSE = (".md", ".markdown", ".mdx", ".txt", ".rst")
_LICENCE = re.compile(
    r"(?i:(un)?licen[cs]es?([-_.].*)?)|(COPYING|COPYRIGHT|NOTICE|THIRD.PARTY.NOTICES)([-_.].*)?"
)


class EditedSubject:
    """The pages that the agent is given. With `file`, only that one may be edited."""

    def __init__(self, experiment: Experiment, cases: Sequence[Case], file: str | None) -> None:
        self._runner, self._suite = experiment.runner, experiment.suite
        self._original, subject = experiment.original, experiment.original.subject
        self._paths = subjects.source_files(self._suite, subject) if subject else {}
        if not (subject and self._paths):
            raise UsageError(
                f"improve needs a text that is in a file, and that of {self._suite.name} is not",
                "edit it yourself, and compare with `liftcheck run --against HEAD`",
            )
        self._subject = subject
        self._tests_body = not all(case.only_triggers for case in cases)
        self._triggered = _triggered_pages(subject, cases)
        texts = {subject.name: subject.text} | {file.path: file.text for file in subject.files}
        given = _given_pages(subject) if self._tests_body else []
        given = list(dict.fromkeys([*self._triggered, *given]))
        self.editable: dict[str, EditablePage] = {}
        obstacles = []
        for name in [self._named(file)] if file else [n for n in given if self._is_prose(n)]:
            if isinstance(page := self._page(name), EditablePage):
                self.editable[name] = page
            else:
                obstacles.append(page)
        if not self.editable:
            raise obstacles[0] if obstacles else UsageError(f"{subject.name} has no page to edit")
        # The first is the one that a reply means where it names none.
        self.texts: Texts = {name: page.text for name, page in self.editable.items()}
        self.read_only = {name: texts[name] for name in given if name not in self.editable}

    def allowed(self, proposed: Texts, current: Texts) -> Texts:
        """Gives `current` with those parts of the proposed pages that may change."""
        if others := [name for name in proposed if name not in self.editable]:
            raise RefusedError(f"it changes {names(others, 3)}, which may not be edited")
        edited = {n: self.editable[n].allowed(text, current[n]) for n, text in proposed.items()}
        return {**current, **edited}

    def subject(self, texts: Texts) -> Subject:
        return subjects.with_contents(self._suite, self._subject, self.edited(texts))

    def arm(self, texts: Texts, label: str) -> Arm:
        return replace(self._original, label=label, subject=self.subject(texts))

    def paths(self, pages: Iterable[str]) -> list[str]:
        """Gives the pages' paths from the repository's top."""
        return [self._runner.project.relative(self.editable[name].path) for name in pages]

    def patch(self, texts: Texts) -> str:
        edited = self.edited(texts)
        old = (self.editable[name].saved for name in edited)
        return "".join(map(patch, self.paths(edited), old, edited.values()))

    def require_writable(self) -> None:
        try:
            for page in self.editable.values():
                saving.require_writable(page.path)
        except OSError as error:
            hint = "make it writable, or leave out --write and apply the patch yourself"
            raise UsageError(f"cannot write {error.filename}: {error.strerror}", hint) from None

    def write(self, texts: Texts) -> str | None:
        """Replaces all of the edited files, or none of them and returns why."""
        edited = self.edited(texts)
        try:
            if touched := [name for name in edited if not self.editable[name].is_untouched()]:
                return f"{names(touched, 3)} changed meanwhile"
            saving.replace_together({self.editable[n].path: t.encode() for n, t in edited.items()})
        except OSError as error:
            return error.strerror
        return None

    def edited(self, texts: Texts) -> dict[str, str]:
        """Picks the pages that differ from the original, as they would be saved."""
        return {n: self.editable[n].as_saved(t) for n, t in texts.items() if t != self.texts[n]}

    def _is_prose(self, name: str) -> bool:
        return name == self._subject.name or name.lower().endswith(_PROSE)

    def _named(self, file: str) -> str:
        """Finds the subject's name for the file that `--file` gives."""
        typed = Path(file).expanduser().resolve()
        same = (name for name, path in self._paths.items() if path.resolve() == typed)
        if (name := min(same, key=self._is_linked, default=file)) not in self._paths:
            theirs = names([shown(path) for path in self._paths.values()])
            raise UsageError(f"--file {file} is no file of the subject", f"name one of {theirs}")
        return name

    def _page(self, name: str) -> EditablePage | UsageError:
        """Reads the page for editing, or says why it may not be edited."""
        path, another = self._paths[name].resolve(), "name another with --file"
        if self._is_linked(name):
            message = f"{name} is a link, or lies outside the subject, so others may depend on it"
            return UsageError(message, f"put a copy in its place, or {another}")
        if self._is_licence(name):
            return UsageError(f"{name} is a licence, which improve never edits", another)
        try:
            saved = path.read_bytes().decode()
        except UnicodeDecodeError:
            return UsageError(f"{shown(path)} is not UTF-8 text", another)
        if self._runner.masker.mask(saved) != saved:
            message = f"{shown(path)} holds a key, which must not reach the editor or a patch"
            return UsageError(message, "take the key out of it")
        page = EditablePage(
            path,
            saved,
            keeps_frontmatter=self._subject.kind in ("skill", "plugin"),
            body=self._tests_body,
            description=name in self._triggered,
        )
        if page.may_edit_body or page.may_edit_description:
            return page
        message = f"a trigger set tunes a skill's description, and {shown(path)} has none"
        return UsageError(message, "add `description:` to its frontmatter")

    def _is_linked(self, name: str) -> bool:
        """Whether the page is reached by a link, or by a path that leaves the subject's folder."""
        folder = text_path(self._suite)
        if self._subject.kind in ("file", "prompt"):
            # The user chose the file itself, as where CLAUDE.md is a link to AGENTS.md.
            if name == self._subject.name:
                return False
            folder = self._paths[self._subject.name].resolve().parent
        return os.path.realpath(folder / name) != str(folder / name)

    def _is_licence(self, name: str) -> bool:
        skills = (file for file in self._subject.files if file.path.endswith("SKILL.md"))
        terms = " ".join(str(frontmatter_fields(file.text).get("license")) for file in skills)
        own = Path(name).name
        return bool(_LICENCE.fullmatch(own)) or own in re.findall(r"[\w.-]*\w", terms)


def _given_pages(subject: Subject) -> list[str]:
    """Names the pages that an agent is led to, the main ones first."""
    if subject.kind == "prompt":
        return [subject.name]
    if subject.kind == "file":
        return [page.path for page in subject.instruction_pages]
    main, named, too_long = pages_of(subject)
    return [page.path for page in (*main, *named) if not page.is_binary and page not in too_long]


def _triggered_pages(subject: Subject, cases: Sequence[Case]) -> list[str]:
    """Names the pages whose descriptions the cases test."""
    rules = [c.rule for case in cases for c in case.checks if isinstance(c.rule, Triggers)]
    if not rules or subject.kind not in ("skill", "plugin"):
        return []
    skills = {rule.skill.rpartition(":")[2] for rule in rules if rule.skill}
    pages = [page for page in pages_of(subject).main if page.path.endswith("SKILL.md")]
    named = [p for p in pages if skill_name(p.text, Path(p.path).parent.name) in skills]
    return [page.path for page in named or pages]
