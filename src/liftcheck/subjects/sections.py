"""A subject's sections, and the ids by which cases name its rules."""

import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from liftcheck.model.subject import Subject
from liftcheck.text import markdown_tokens, split_frontmatter, well_formed, without_code_fences

if TYPE_CHECKING:
    from markdown_it.token import Token

_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_NUMBERING = re.compile(r"^[\d.)]+\s+")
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
    """A heading and the lines up to the next one. What stands before the first has level 0."""

    heading: str
    level: int
    # Counted from 1, and both included.
    first: int
    last: int
    # The last line of its last subsection.
    end: int


def markdown_sections(text: str) -> list[Section]:
    """Splits a text into sections that cover each of its lines once, in order."""
    lines = text.removesuffix("\n").count("\n") + 1 if text else 0
    tokens, front = _parsed(text)
    starts = [
        (opening.map[0], int(opening.tag[1]), " ".join(words.content.split()))
        for opening, words in itertools.pairwise(tokens)
        # One in a quotation or a list item belongs to that.
        if opening.type == "heading_open" and opening.level == 0 and opening.map
    ]
    if front < (starts[0][0] if starts else lines):
        starts.insert(0, (front, 0, ""))
    sections: list[Section] = []
    last, ends = lines, dict.fromkeys(range(7), lines)
    for start, level, heading in reversed(starts):
        sections.append(Section(heading, level, start + 1, last, ends[level] if level else last))
        last = start
        ends.update(dict.fromkeys(range(level, 7), start))
    if front:
        sections.append(Section("", 0, 1, front, front))
    return sections[::-1]


def markdown_blocks(text: str) -> list[int]:
    """Lists the first line of each paragraph, list item, table and so on. Headings are none."""
    lists = ("bullet_list_open", "ordered_list_open", "heading_open")
    return [
        token.map[0] + 1
        for token in _parsed(text)[0]
        if token.map
        and (token.type not in lists if token.level == 0 else token.type == "list_item_open")
        and token.level <= 1
    ]


def _parsed(text: str) -> tuple[list["Token"], int]:
    """Parses the text's blocks, and counts the lines of its frontmatter."""
    front, body = split_frontmatter(well_formed(text))
    lines = front.removesuffix("\n").count("\n") + 1 if front else 0
    return markdown_tokens("\n" * lines + body), lines


class Passage(NamedTuple):
    """A section of a subject, with its text."""

    file: str
    # Its own heading, after those that it stands under.
    headings: tuple[str, ...]
    text: str
    # Whether the first of the headings is of level 1, and not its own.
    under_title: bool = False

    @property
    def title(self) -> str:
        return self.headings[-1] if self.headings else f"the top of {self.file}"

    def heading_ids(self) -> set[str]:
        """Collects the rules that the whole section is about. A page's title says too little."""
        headings = self.headings[1:] if self.under_title else self.headings
        titles = (rule_key(form) for h in headings for form in (h, _NUMBERING.sub("", h)))
        return {*titles, *(rule for heading in headings for rule in declared_ids(f"# {heading}"))}


def declared_ids(text: str) -> set[str]:
    """Collects the keys of the ids that the text gives to rules, and not of words it uses."""
    return set(map(rule_key, _declarations(text)))


def _declarations(text: str) -> list[str]:
    return [rule for forms in _DECLARED.findall(text) for rule in forms if rule]


def rule_key(rule: str) -> str:
    """Sets an id's letter case and punctuation aside: `Keep numbers` is `keep-numbers`."""
    return "-".join(re.findall(r"[^\W_]+", rule.casefold()))


def rule_keys(subject: Subject) -> set[str]:
    """Collects the key of each word and heading that a case could name a rule by."""
    headings = (heading for passage in of_subject(subject) for heading in passage.headings)
    words = {word for _, text in _pages(subject) for word in _WORD.findall(text)}
    return set(map(rule_key, words.union(headings)))


def rule_ids(subject: Subject) -> list[str]:
    """Lists the ids that the subject gives to its rules, as it spells them."""
    # Most subjects have no ids, and are spared the parser's import.
    texts = (without_code_fences(text) for _, text in _pages(subject) if _DECLARED.search(text))
    declared = {rule_key(rule): rule for text in texts for rule in _declarations(text)}
    whole_words = rule_keys(subject) if declared else set()
    return [rule for key, rule in declared.items() if key in whole_words]


def of_subject(subject: Subject) -> list[Passage]:
    return [passage for file, text in _pages(subject) for passage in _passages(file, text)]


def _pages(subject: Subject) -> list[tuple[str, str]]:
    if subject.kind in ("file", "prompt"):
        return [(subject.name, subject.text)]
    return [(file.path, file.text) for file in subject.files if file.path.lower().endswith(".md")]


def _passages(file: str, text: str) -> Iterator[Passage]:
    lines = text.split("\n")
    above: dict[int, str] = {}
    for section in markdown_sections(text):
        if section.level:
            above = {level: title for level, title in above.items() if level < section.level}
            above[section.level] = section.heading
        own = "\n".join(lines[section.first - 1 : section.last]).strip()
        yield Passage(file, tuple(above.values()), own, 1 in above and section.level > 1)
