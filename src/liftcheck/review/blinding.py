"""Masks what would tell a reviewer which output had the subject. It never removes work."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from liftcheck.model.subject import Subject
from liftcheck.text import code_fences

_MASK = "[name]"
# Where agents are given the subject, in the trial's folder.
_FOLDER = r"(?:skill(?:-\d+)?|\.(?:agents|claude|codex|gemini|opencode)/skills)"
_IN_PATH = re.compile(rf"(?<![A-Za-z0-9-]){_FOLDER}(?=/[\w./-]*\.\w|/[\w./-]*/\Z)", re.ASCII)
_MAIN_PAGES = tuple(
    re.compile(rf"\b{name}\.md\b", re.ASCII) for name in ("SKILL", "CLAUDE", "AGENTS", "GEMINI")
)
_KIND = r"(?:skill|plug-?in|beceri|eklenti|技能|插件|スキル|스킬)"
# A clause that says only that the subject is in use, which tells as much with a mask as without.
# "Use tidy." is advice to the user, and is no such clause.
_ANNOUNCEMENT = r"""(?:^|(?<=[.!]\ ))
    (?:(?:I(?:['’](?:ll|m|ve)|\ (?:will|am|have))?|Let\ me)\ (?:first\ )?
        (?:us(?:e|ed|ing)|(?:read|load|follow)(?:ed|ing)?)
      |using|(?:read|load|follow)ing|per|according\ to)
    \ (?:the\ |my\ )?[`*"]*(?:{0})(?:[/:][\w/-]*(?:{0}))?[`*"]*(?:\ (?:first|now|here|for\ this))?
    (?:[.,:!](?:\ +|$)|$)"""


class Mask(NamedTuple):
    """What is hidden in one pair of outputs. `told` is what the case itself says."""

    patterns: tuple[re.Pattern[str], ...]
    announcement: re.Pattern[str]
    told: str

    def text(self, text: str) -> str:
        for pattern in self.patterns:
            text = pattern.sub(_MASK, text)
        return text

    def reply(self, reply: str) -> str:
        """Masks a reply, and leaves out each announcement that is neither code nor a quotation."""
        masked = self.text(reply)
        if not self.announcement.search(masked):
            return masked
        code = {number for fence in code_fences(masked) for number in fence.lines}
        lines = (
            line if number in code else self.announcement.sub(self._if_quoted, line)
            for number, line in enumerate(masked.split("\n"))
        )
        return "\n".join(lines).strip() or masked

    def _if_quoted(self, clause: re.Match[str]) -> str:
        return clause[0] if clause[0].strip() in self.told else ""


class SubjectNames:
    """The ways in which an output can point to the subjects of one comparison."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        names = {name for subject in subjects for name in (subject.name, *subject.skills) if name}
        spellings = ("[-_ ]".join(map(re.escape, re.split("[-_ ]", name))) for name in names)
        choice = "|".join(sorted(spellings, key=lambda spelling: (-len(spelling), spelling)))
        # Other scripts put no space around a name, so only Latin letters and digits continue one.
        name = rf"(?<![a-z0-9])(?:{choice or '(?!)'})(?![a-z0-9])"
        self._anywhere = re.compile(name, re.I)
        self._as_skill = re.compile(
            rf"{name}\W{{0,3}}{_KIND}|{_KIND}s?\W{{1,3}}{name}|技能{name}", re.I
        )
        named = (re.escape(_MASK), self._as_skill.pattern, *(page.pattern for page in _MAIN_PAGES))
        self._announcement = re.compile(_ANNOUNCEMENT.format("|".join(named)), re.I | re.M | re.X)
        paths = "|".join(re.escape(file.path) for subject in subjects for file in subject.files)
        self._own_file = re.compile(rf"{_FOLDER}/(?:{name}/)?(?:{paths}|.*__pycache__/)")

    def is_own_file(self, path: str) -> bool:
        """Whether a part of the subject itself lies here, which only its arm's folder has."""
        return bool(self._own_file.fullmatch(path))

    def is_used_as_word(self, texts: Iterable[str]) -> bool:
        return any(self._anywhere.search(self._as_skill.sub("", text)) for text in texts)

    def mask(self, told: str, outputs: Sequence[Sequence[str]], *, is_ordinary: bool) -> Mask:
        """Masks what only one of the outputs says. What the case `told` both, tells nothing."""

        def tells(pattern: re.Pattern[str]) -> bool:
            sayers = sum(any(map(pattern.search, texts)) for texts in outputs)
            return sayers == 1 and not pattern.search(told)

        patterns = (_IN_PATH, self._as_skill, *_MAIN_PAGES, *[self._anywhere] * (not is_ordinary))
        return Mask(tuple(filter(tells, patterns)), self._announcement, told)
