"""What a text asks of the agent, and how many cases each of its rules gets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice

from msgspec import Struct

from liftcheck.display.wording import one_line
from liftcheck.lint.copying import words_of
from liftcheck.model.content import File
from liftcheck.model.subject import Arm, Subject
from liftcheck.model.suite import Case
from liftcheck.subjects import reading, sections
from liftcheck.subjects.flattening import is_for_people

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])")
_BLOCK_START = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+|#]|\d+[.)]) )|(?<=---)\n|\n(?=---|\w+: )")
_MARKUP = re.compile(r"^\s*(?:(?:[-*+#>]+|\d+[.)])\s+)*")
_SMALL_WORDS = frozenset(("a", "an", "the", "of", "to", "is", "are", "it", "you", "your", "and"))
_LEAST_SHARED = 0.5
_SIDES, _CASES_A_MAIN_RULE = 2, 3
_TO_TEST = ", to test: "


class TextRule(Struct, frozen=True):
    """One thing that the subject asks of the agent."""

    # What `--changed` knows it by: its declared id, its heading or its tool. It may have none.
    id: str
    text: str
    # The subject's page that states it.
    file: str = ""

    @property
    def citation(self) -> str:
        """How a draft's `source` ends, which tells apart the rules under one heading."""
        return _TO_TEST + one_line(self.text, 90)

    def is_tested_by(self, case: Case) -> bool:
        if case.source and _TO_TEST in case.source:
            return case.source.endswith(self.citation)
        return sections.rule_key(self.id) in map(sections.rule_key, case.rules)


def cited_by(case: Case) -> str:
    """Gives the sentence that a drafted case was written to test. Empty for any other case."""
    return (case.source or "").partition(_TO_TEST)[2]


def of_tools(arm: Arm) -> list[TextRule]:
    """Makes a rule for each tool, under the tool's name, by which `--changed` knows it."""
    return [
        TextRule(
            tool.name, f"Call {tool.name}, with the right arguments, just when a task needs it."
        )
        for tool in (arm.toolset.tools if arm.toolset else ())
    ]


def pages(subject: Subject | None) -> list[File]:
    """Lists the Markdown pages that a skill or a plugin gives an agent, or leads it to."""
    if subject is None or subject.kind in ("file", "prompt"):
        return []
    main, named, _ = reading.pages_of(subject)
    every = (page for page in (*main, *named) if page.path.lower().endswith(".md"))
    return [page for page in every if not is_for_people(page.path)]


def found_in(subject: Subject, quotes: Iterable[str]) -> list[TextRule]:
    """Finds the sentence that each quote is nearest to. A rule that a model made up has none."""
    sentences = {rule: _telling_words(rule.text) for rule in _sentences(subject)}
    rules = []
    for wanted in filter(None, map(_telling_words, quotes if sentences else ())):
        nearest = max(sentences, key=lambda rule: _likeness(wanted, sentences[rule]))
        # A quote may be a part of a long sentence, or run on past a short one.
        shorter = min(len(wanted), max(len(sentences[nearest]), 3))
        if len(wanted & sentences[nearest]) >= _LEAST_SHARED * shorter:
            rules.append(nearest)
    return list(dict.fromkeys(rules))


def of_other_pages(subject: Subject, rules: Sequence[TextRule]) -> list[TextRule]:
    """Makes one rule that stands for each further page that has none of `rules`."""
    others = {page.path for page in pages(subject)} - {"SKILL.md", *(rule.file for rule in rules)}
    by_page: dict[str, TextRule] = {}
    for rule in _sentences(subject) if others else ():
        if rule.file in others and not (rule.file in by_page and by_page[rule.file].id):
            by_page[rule.file] = TextRule(rule.id, f"Do as {rule.file} says.", rule.file)
    return list(by_page.values())


def allot(
    rules: Sequence[TextRule], cases: Sequence[Case], room: int, usual: int, most: int
) -> Counter[TextRule]:
    """Shares new cases among the rules: `room` in all, or up to `most` where rules lack cases.

    One rule of each page and each tool comes first, and then as many of the leading rules as
    `usual` cases can test well. Each gets a case on both sides of `improve`'s split.
    """
    tests = {rule: [case for case in cases if rule.is_tested_by(case)] for rule in rules}
    # A case with no `split` may fall on either side.
    lacking = {rule: _SIDES - len({c.split or c.id for c in tests[rule]}) for rule in rules}
    bare = [rule for rule in rules if lacking[rule] > 0]
    reached = {rule.file or rule.id for rule in rules if rule not in bare}
    firsts: dict[str, TextRule] = {}
    for rule in (rule for rule in bare if (rule.file or rule.id) not in reached):
        firsts.setdefault(rule.file or rule.id, rule)
    numbers: Counter[TextRule] = Counter()
    for rule in dict.fromkeys((*firsts.values(), *bare[: max(1, usual // _CASES_A_MAIN_RULE)])):
        if not numbers or numbers.total() + lacking[rule] <= most:
            numbers[rule] = min(lacking[rule], most)
    chosen = [rule for rule in rules if rule in numbers]
    chosen = chosen or sorted(rules, key=lambda rule: len(tests[rule]))
    numbers.update(islice(cycle(chosen), max(0, room - numbers.total())))
    return numbers


def words(text: str) -> list[str]:
    return words_of(text.replace("'", "").replace("’", ""))


def fingerprint(request: str) -> str:
    """A key that is the same for requests which differ only in case, spacing or punctuation."""
    return " ".join(words(request))


def _telling_words(text: str) -> frozenset[str]:
    return frozenset(words(text)) - _SMALL_WORDS


def _likeness(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / len(first | second)


def _sentences(subject: Subject) -> Iterator[TextRule]:
    spelt = {sections.rule_key(name): name for name in sections.rule_ids(subject)}
    shown = {page.path for page in pages(subject)} or {subject.name}
    for passage in (passage for passage in sections.of_subject(subject) if passage.file in shown):
        title = passage.headings[-1] if passage.headings else ""
        heading = min(sections.declared_ids(f"# {title}"), default=sections.rule_key(title))
        text = passage.text.partition("\n")[2] if passage.headings else passage.text
        for block in _BLOCK_START.split(text.replace("\r\n", "\n")):
            key = min(sections.declared_ids(block), default=heading)
            for sentence in _SENTENCE_END.split(" ".join(_MARKUP.sub("", block).split())):
                if words(sentence) and not block.startswith("name:"):
                    yield TextRule(spelt.get(key, key), sentence, passage.file)
