"""The other skills that an agent has while the subject is tested. Both arms get the same ones."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.model.content import File, digest
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite
from liftcheck.subjects import reading
from liftcheck.subjects.repos import main_pages
from liftcheck.system import copies

_BACKUP = re.compile(
    r"(?:old[-_ ])?(.+?)(?:[-_. ]+(?:old|new|bak|backup|copy|orig|snapshot|draft|v[\d.]+))*", re.I
)
_NAME_LINE = re.compile(r"^name:.*", re.MULTILINE)
_DESCRIPTION_LINE = re.compile(r"^description: *(\w.*)", re.MULTILINE)
# Lines that so many neighbours hold come from a template, and are no sign of a copy.
_TEMPLATE_USERS = 3


class Siblings(NamedTuple):
    skills: tuple[Subject, ...] = ()
    folders: tuple[Path, ...] = ()
    # For each skill or file that is not loaded, its path and the reason.
    left_out: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [skill.name for skill in self.skills]

    def hashes(self) -> dict[str, str]:
        return {skill.name: digest(skill) for skill in self.skills}


class SiblingReader:
    """Reads each folder once, however many suites it is a neighbour of."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._read: dict[Path, Subject | str] = {}

    def read(
        self, suite: Suite, folders: Sequence[Path], versions: Iterable[Subject | None]
    ) -> Siblings:
        """Reads the skills in `folders`, less the subject, of which `versions` are known.

        `suite.private` has to hold the neighbours' suites too.
        """
        own = reading.text_path(suite) if suite.subject and not suite.instructions else None
        others = [folder for folder in folders if not _is_within(folder, own)]
        by_folder = {folder: self._skill(suite, folder) for folder in others}
        readable = [skill for skill in by_folder.values() if isinstance(skill, Subject)]
        likeness = _Likeness([version for version in versions if version], readable)
        skills: dict[str, tuple[Subject, Path]] = {}
        left_out = []
        for folder, skill in by_folder.items():
            if isinstance(skill, str):
                left_out.append(f"{shown(folder)} ({skill})")
            elif why := likeness.why_alike(skill, folder):
                left_out.append(f"{shown(folder)} ({why})")
            elif skill.name not in skills:
                parts = {file.path for file in skill.files if likeness.holds(file, folder, own)}
                left_out += [f"{shown(folder / p)} (a part of the subject)" for p in sorted(parts)]
                kept = tuple(file for file in skill.files if file.path not in parts)
                skills[skill.name] = structs.replace(skill, text=skill.page, files=kept), folder
            elif (first := skills[skill.name][1]).resolve() != folder.resolve():
                left_out.append(f"{shown(folder)} ({shown(first)} has the same name)")
        chosen = [skills[name] for name in sorted(skills)]
        if sum(len(f.content) for skill, _ in chosen for f in skill.files) > limits.SUBJECT_BYTES:
            raise UsageError(
                f"the siblings are over {limits.SUBJECT_BYTES // limits.MIB} MiB together",
                "give --siblings a folder with fewer, or have git ignore their large files",
            )
        return Siblings(
            tuple(skill for skill, _ in chosen),
            tuple(folder.resolve() for _, folder in chosen),
            tuple(left_out),
        )

    def _skill(self, suite: Suite, folder: Path) -> Subject | str:
        """Reads a neighbour, or says why it cannot be read."""
        if folder not in self._read:
            as_subject = structs.replace(suite, subject=folder, instructions=None)
            try:
                self._read[folder] = reading.read_skill(as_subject, self._env)
            except SuiteError as error:
                self._read[folder] = error.problems[0].message
        return self._read[folder]


class _Likeness:
    """Recognises the subject under another name."""

    def __init__(self, versions: Sequence[Subject], neighbours: Sequence[Subject]) -> None:
        self._names = {name.lower() for version in versions for name in version.skills}
        pages = {_NAME_LINE.sub("", page) for version in versions for page in main_pages(version)}
        self._descriptions = {
            description for page in pages for description in _DESCRIPTION_LINE.findall(page)
        }
        users = Counter(
            line
            for skill in neighbours
            if not self._is_called_alike(skill.name)
            for line in copies.telling_lines(skill.page)
        )
        self._pages = pages
        self._own_lines = [
            "\n".join(line for line in page.splitlines() if users[line.strip()] < _TEMPLATE_USERS)
            for page in pages
        ]

    def why_alike(self, skill: Subject, folder: Path) -> str | None:
        """Says why this skill is taken for the subject, if it is."""
        if skill.name.lower() in self._names:
            return "it has the subject's name"
        if self._is_called_alike(skill.name) or self._is_called_alike(folder.name):
            return "it is named as a version of the subject"
        return "a copy of the subject" if self._is_copy(skill.page) else None

    def holds(self, file: File, folder: Path, own: Path | None) -> bool:
        """Tells whether a neighbour's file is the subject's, by a link or as a copy."""
        if file.path == "SKILL.md":
            return False
        real, path = Path(os.path.realpath(folder / file.path)), PurePosixPath(file.path)
        # The nearest decides, as a plugin may be the whole repository with the neighbour inside.
        home = next(
            (step for step in (real, *real.parents) if step in (own, folder.resolve())), None
        )
        named = path.name == "SKILL.md" and reading.skill_name(file.text, path.parent.name)
        if (own and home == own) or (named and named.lower() in self._names):
            return True
        return bool(copies.DOCUMENT.fullmatch(file.path)) and self._is_copy(file.text)

    def _is_called_alike(self, name: str) -> bool:
        stem = _BACKUP.fullmatch(name)
        return bool(stem and stem[1].lower() in self._names)

    def _is_copy(self, text: str) -> bool:
        text = _NAME_LINE.sub("", text)
        if not copies.is_copy(text, self._pages):
            return False
        described_alike = not self._descriptions.isdisjoint(_DESCRIPTION_LINE.findall(text))
        return described_alike or copies.is_copy(text, self._own_lines)


def _is_within(folder: Path, own: Path | None) -> bool:
    """Tells whether it is the subject or one of its skills, directly or by a link."""
    real = Path(os.path.realpath(folder / "SKILL.md")).parent
    return own is not None and (real == own or real.parent in (own, own / "skills"))
