"""A subject's sections, and the ids by which cases name its rules."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liftcheck.model.subject import Subject

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_NUMBERED = r"[A-Z]{1,8}[-_]?\d{1,3}(?:\.\d+)*[a-z]?"
_DECLARED = re.compile(
    rf"""
      ^\#+[ \t]+[*`\[(]*({_NUMBERED})\b
    | ^[ \t]*(?:(?:[-*+|]|\d+[.)])[ \t]*)? (?:
          (?:\*\*|[`(])({_NUMBERED})\b
        | ({_NUMBERED})(?:[.:)]\s|[ \t]+[-–—|]\s)
        | \**\[([A-Za-z][\w.-]+)\](?![(\[:])
      )
    | \{{\#([\w.-]+)\}}
    | <!--[ \t]*(?:rule|id):[ \t]*([\w.-]+)[ \t]*-->
    """,
    re.MULTILINE | re.VERBOSE,
)


class Section(NamedTuple):
    file: str
    # Its own heading, after those that it stands under.
    headings: tuple[str, ...]
    text: str

    @property
    def title(self) -> str:
        return self.headings[-1] if self.headings else f"the top of {self.file}"

    def names(self) -> set[str]:
        """The `key` of every id that a case could name this section by."""
        words = _WORD.findall("\n".join((*self.headings, self.text)))
        return set(map(key, (*words, *self.headings)))


def key(rule: str) -> str:
    """An id with letter case and punctuation aside: `Keep numbers` is `keep-numbers`."""
    return "-".join(re.findall(r"[^\W_]+", rule.casefold()))


def rule_ids(subject: Subject, named: Iterable[str] = ()) -> dict[str, tuple[str, ...]]:
    """The ids that the subject declares, and those of `named` in it, with their sections."""
    parts = sections(subject)
    titles: dict[str, list[str]] = {}
    for section in parts:
        for word in section.names():
            titles.setdefault(word, []).append(section.title)
    declared = {
        key(rule): rule
        for section in parts
        for found in _DECLARED.finditer("\n".join(_outside_code(section.text)))
        for rule in filter(None, found.groups())
    }
    named = list(named)
    taken = set(map(key, named))
    every = (*(rule for word, rule in declared.items() if word not in taken), *named)
    return {rule: tuple(titles[key(rule)]) for rule in every if key(rule) in titles}


def sections(subject: Subject) -> list[Section]:
    if subject.kind in ("file", "prompt"):
        return list(_split(subject.name, subject.text))
    pages = (file for file in subject.files if file.path.lower().endswith(".md"))
    return [section for page in pages for section in _split(page.path, page.text)]


def _split(file: str, text: str) -> Iterator[Section]:
    above: dict[int, str] = {}
    lines: list[str] = []
    for line, prose in zip(text.splitlines(), _outside_code(text), strict=True):
        if heading := _HEADING.match(prose):
            yield Section(file, tuple(above.values()), "\n".join(lines).strip())
            depth = len(heading[1])
            above = {level: title for level, title in above.items() if level < depth}
            above[depth] = heading[2].strip()
            lines = []
        lines.append(line)
    yield Section(file, tuple(above.values()), "\n".join(lines).strip())


def _outside_code(text: str) -> Iterator[str]:
    """Each line, or an empty one in place of fenced code."""
    fence = ""
    for line in text.splitlines():
        found = _FENCE.match(line)
        yield "" if fence or found else line
        if found and found[1].startswith(fence):
            fence = "" if fence else found[1]
