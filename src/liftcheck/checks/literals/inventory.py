"""The literals of one text, indexed for the questions that a comparison asks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from liftcheck.checks.literals import markdown, numbers, scan, units
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

_SCHEME = re.compile(r"^(?:\w+://|mailto:)?(?:www\.)?")
_NEIGHBOURHOOD, _NEARBY = 40, 80
_NUMBERED = re.compile(r"(?<![A-Za-z])([A-Za-z]{2,}+)[ \u00a0-]?(\d++(?:\.\d++)*+)")
# A Chinese character counts as a word.
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+|\n")
STEM = re.compile(r"(?<![^\W_])[^\W_]{3}")
_SHORT_RATE = re.compile(r"(?i)[a-z]p[smh]\b|/ ?[smhd]\b|Hz|stundenk|时速|p\. ?a\.|/sa\b")

# The literals that state one value, by their unit.
ByUnit = dict[str, list[Literal]]
# The same for each value of a text.
Stated = dict[str, ByUnit]


class Inventory:
    """Works out each thing about a text only when it is asked, and only once."""

    def __init__(self, text: str, translated: bool) -> None:
        self.text, self.translated = text, translated

    @cached_property
    def prose(self) -> str:
        return scan.narrowed(self.text)

    @cached_property
    def language(self) -> str:
        return numbers.language(self.text)

    @cached_property
    def decimal_marks(self) -> str:
        return ".," if self.translated else "," if self.language in ("de", "tr") else "."

    def readings(self, literal: Literal) -> tuple[numbers.Reading, ...]:
        return numbers.readings(literal, self.decimal_marks)

    def values(self, literal: Literal) -> set[str]:
        if literal.kind in QUANTITIES:
            return {value for reading in self.readings(literal) for value, _ in reading}
        return set() if literal.kind == "hash" else set(numbers.inside(literal.text))

    @cached_property
    def in_digits(self) -> Stated:
        return index(self.literals, self.decimal_marks)

    @cached_property
    def literals(self) -> list[Literal]:
        return scan.scan(self.text)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(literal.text for literal in self.literals)

    @cached_property
    def counts_by_form(self) -> Counter[Literal]:
        return Counter(map(form, self.literals))

    def labels(self, sort: str, values: Iterable[str]) -> set[str]:
        """The settings, periods or months that these values have, however they are written."""
        return {label for value in values for label in self._labels.get((sort, value), ())}

    @cached_property
    def _labels(self) -> dict[tuple[str, str], set[str]]:
        labels = defaultdict(set)
        for literal in self.everything:
            for sort, label in literal.labels():
                for value in self.values(literal):
                    labels[sort, value].add(label)
        return labels

    @cached_property
    def code(self) -> dict[str, set[str]]:
        """Each piece of code, with the languages that it is marked as."""
        languages = defaultdict(set)
        for literal in self.literals:
            if literal.kind in CODE:
                languages[literal.text].add(literal.unit)
        return dict(languages)

    @cached_property
    def inner(self) -> dict[str, list[Literal]]:
        """The literals inside each piece of code. Their places count from its start."""
        return {text: list(scan.bare(text)) for text in self.code}

    @cached_property
    def everything(self) -> list[Literal]:
        return [*self.literals, *chain.from_iterable(self.inner.values())]

    @cached_property
    def facts(self) -> set[str]:
        """All that another text may repeat without inventing anything."""
        facts = set()
        for literal in self.everything:
            facts.add(literal.text)
            if literal.kind in ("URL", "address"):
                place = without_scheme(literal.text)
                facts.update((place, re.split("[/:@]", place)[literal.kind == "address"]))
            if literal.kind != "identifier" or not literal.text.isalnum() or self.translated:
                facts.update(self.values(literal))
        return facts

    @cached_property
    def in_words(self) -> Stated:
        # Words have one value, whichever decimal mark their language has.
        return index(numbers.in_words(self.prose), ".,")

    def copies_in_words(self, value: str, *, certain: bool = False) -> int:
        """How often the value stands in words.

        `certain` leaves out those that a month or "noon" only implies.
        """
        by_unit = self.in_words.get(value, {})
        counted = (unit for unit in by_unit if not (certain and units.OPTIONAL in unit))
        return len({copy.start for unit in counted for copy in by_unit[unit]})

    @cached_property
    def units_in_words(self) -> set[str]:
        """The units of the numbers that stand in words."""
        return set(chain.from_iterable(self.in_words.values()))

    @cached_property
    def units(self) -> set[str]:
        return units.mentioned(self.prose)

    @cached_property
    def _words_only(self) -> str:
        others = (literal for literal in self.literals if literal.kind != "identifier")
        return scan.blanked(self.prose, [(literal.start, literal.end) for literal in others])

    @cached_property
    def literal_words(self) -> set[str]:
        return set(_WORD.findall(" ".join(map(self.as_written, self.literals)).lower()))

    @cached_property
    def stems(self) -> set[str]:
        return set(STEM.findall(self.text.lower()))

    @cached_property
    def has_short_rate(self) -> bool:
        return bool(_SHORT_RATE.search(self.prose))

    @cached_property
    def numbered_names(self) -> set[tuple[str, ...]]:
        """Each name with a number, as in "Windows 11", however the two are joined."""
        return set(_NUMBERED.findall(self.prose))

    def names_freely(self, unit: str, literal: Literal) -> bool:
        """Whether the unit stands near it and belongs to no other number, or heads its column."""
        if "|" in self.near(literal, 12):
            return bool(units.meanings(unit) & self._free_units)
        # "One" is everywhere, as an article, so a word has to stand close to its unit.
        reach = _NEARBY if re.search(r"\d", self.near(literal, 0)) else 16
        near = self._words_only[max(literal.start - reach, 0) : literal.end + reach]
        return bool(units.meanings(unit) & units.mentioned(near))

    @cached_property
    def _free_units(self) -> set[str]:
        return units.mentioned(self._words_only)

    def near(self, literal: Literal, reach: int = _NEARBY) -> str:
        return self.prose[max(literal.start - reach, 0) : literal.end + reach]

    def sides(self, literal: Literal, reach: int) -> tuple[str, str]:
        """This many characters before the literal, and after it."""
        start, end = literal.start, literal.end
        return self.prose[max(start - reach, 0) : start], self.prose[end : end + reach]

    @cached_property
    def item_numbers(self) -> set[str]:
        return {self.text[start:end] for start, end in markdown.item_numbers(self.text)}

    def neighbours(self, literal: Literal) -> tuple[str, str]:
        """The words on either side, by which a place is recognised in the other text."""
        before, after = self.sides(literal, _NEIGHBOURHOOD)
        following = _WORD.search(after)
        return "".join(_WORD.findall(before)[-1:]).lower(), following[
            0
        ].lower() if following else ""

    def as_written(self, literal: Literal) -> str:
        if literal.kind in CODE:
            return literal.text
        return self.text[literal.start : literal.end]


def index(literals: Iterable[Literal], decimal_marks: str) -> Stated:
    stated: Stated = {}
    for literal in literals:
        if literal.kind in QUANTITIES:
            facts = set(chain.from_iterable(numbers.readings(literal, decimal_marks)))
        elif literal.kind == "version" or literal.text.startswith("#"):
            facts = {(literal.text.lstrip("#vV"), "")}
        else:
            continue
        for value, unit in facts:
            stated.setdefault(value, {}).setdefault(unit, []).append(literal)
    return stated


def first_copies(stated: Stated, value: str) -> list[Literal]:
    """The first literal that states the value in each unit."""
    return [copies[0] for copies in stated.get(value, {}).values()]


def form(literal: Literal) -> Literal:
    """The literal without its place."""
    return replace(literal, start=0, end=0)


def without_scheme(url: str) -> str:
    return _SCHEME.sub("", url, count=1).rstrip("/")


def with_other_end(url: str) -> list[str]:
    """A bare host's address with and without a final slash, which are the same."""
    host = re.fullmatch(r"(\w+://[^/]++)/?", url)
    return [host[1], f"{host[1]}/"] if host else []
