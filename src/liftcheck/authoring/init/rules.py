"""What a text asks of the agent. A model picks the rules out, and the text itself names them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from liftcheck.lint.copying import words_of
from liftcheck.model.subject import Arm, Subject
from liftcheck.subjects import sections

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])")
_BLOCK_START = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+|#]|\d+[.)]) )|(?<=---)\n|\n(?=---|\w+: )")
_MARKUP = re.compile(r"^\s*(?:(?:[-*+#>]+|\d+[.)])\s+)*")
_SMALL_WORDS = frozenset(("a", "an", "the", "of", "to", "is", "are", "it", "you", "your", "and"))
_ID_WORDS = 5
_LOOSE_END = re.compile(r"(?:-(?:or|with|in|on|for|at|as|by|that|when|if))+$")
_LEAST_SHARED = 0.5
_TELLING_RUN = 5


class TextRule(Struct, frozen=True):
    """One thing that the subject asks of the agent."""

    id: str
    text: str
    # The subject's page that states it.
    file: str = ""


class _Sentence(NamedTuple):
    rule: TextRule
    words: frozenset[str]


def of_tools(arm: Arm) -> list[TextRule]:
    """A rule for each tool, under the tool's name, by which `--changed` knows it."""
    return [
        TextRule(
            tool.name, f"Call {tool.name}, with the right arguments, just when a task needs it."
        )
        for tool in (arm.toolset.tools if arm.toolset else ())
    ]


def found_in(subject: Subject, quotes: Iterable[str]) -> list[TextRule]:
    """The rule of the sentence that each quote is nearest to.

    So a rule has one id whoever picks it out, and one that a model made up has none.
    """
    sentences = list(_sentences(subject))
    by_id: dict[str, TextRule] = {}
    for wanted in (frozenset(words(quote)) - _SMALL_WORDS for quote in quotes):
        nearest = max(
            sentences, key=lambda sentence: _likeness(wanted, sentence.words), default=None
        )
        if nearest is None or not wanted:
            continue
        # A quote may be a part of a long sentence, or run on past a short one.
        shorter = min(len(wanted), max(len(nearest.words), 3))
        if len(wanted & nearest.words) >= _LEAST_SHARED * shorter:
            by_id.setdefault(nearest.rule.id, nearest.rule)
    return list(by_id.values())


def given_away(request: str, rules: Iterable[TextRule]) -> TextRule | None:
    """A rule whose own words the request repeats, which hands it to the baseline too."""
    request_words = f" {' '.join(words(request))} "
    for rule in rules:
        own = words(rule.text)
        run = _TELLING_RUN * (1 if " " in rule.text else 2)
        runs = (own[start : start + run] for start in range(max(1, len(own) - run + 1)))
        if len(own) > 2 and any(f" {' '.join(phrase)} " in request_words for phrase in runs):
            return rule
    return None


def skill_named(request: str, skills: Iterable[str]) -> str | None:
    """The skill that the request names as a skill, since `pdf` is also an ordinary word."""
    for skill in skills:
        name = re.escape(skill).replace(r"\-", "[- ]")
        if re.search(rf"\b{name}\W? skill\b|(?<!\S)[/$]{name}(?![\w/-])", request, re.IGNORECASE):
            return skill
    return None


def words(text: str) -> list[str]:
    return words_of(text.replace("'", "").replace("’", ""))


def fingerprint(request: str) -> str:
    """A key that is the same for requests which differ only in case, spacing or punctuation."""
    return " ".join(words(request))


def _likeness(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / len(first | second)


def _sentences(subject: Subject) -> Iterator[_Sentence]:
    spelt = {sections.rule_key(name): name for name in sections.rule_ids(subject)}
    taken: dict[str, list[str]] = {}
    for passage in sections.of_subject(subject):
        heading = min(sections.declared_ids(f"# {passage.title}"), default=None)
        text = passage.text.partition("\n")[2] if passage.headings else passage.text
        for block in filter(str.strip, _BLOCK_START.split(text.replace("\r\n", "\n"))):
            declared = min(sections.declared_ids(block), default=heading)
            for sentence in _SENTENCE_END.split(" ".join(_MARKUP.sub("", block).split())):
                own = [word for word in words(sentence) if word not in _SMALL_WORDS]
                if not own or block.startswith("name:"):
                    continue
                if declared:
                    name = spelt.get(declared, declared)
                elif spelt:
                    # `check` then wants every case to name a declared id or a heading.
                    name = sections.rule_key(passage.headings[-1]) if passage.headings else own[0]
                else:
                    name = _LOOSE_END.sub("", "-".join(own[:_ID_WORDS]))
                    if taken.setdefault(name, own) != own:
                        name = "-".join(own[: 3 * _ID_WORDS])
                yield _Sentence(TextRule(name, sentence, passage.file), frozenset(own))
