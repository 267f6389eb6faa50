"""The literals of one text, indexed for the questions that a comparison asks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from liftcheck.checks.literals import markdown, numbers, scan, units
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

_SCHEME = re.compile(r"^(?:\w+://|mailto:)?(?:www\.)?")
_NEIGHBOURHOOD, _NEARBY = 40, 80
_SENTENCE_END = re.compile(r"[\n。]|(?<=\w{4})[.!?] ")
_PHRASE_END = re.compile(rf"{_SENTENCE_END.pattern}|[,;，；\d]")
_NUMBERED = re.compile(r"(?<![A-Za-z])([A-Za-z]{2,}+)[ \u00a0-]?(\d++(?:\.\d++)*+)")
# A Chinese character counts as a word.
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+|\n")


class Inventory:
    def __init__(self, text: str, translated: bool) -> None:
        self.text, self.translated = text, translated
        self._readings: dict[tuple[str, str, str], list[numbers.Reading]] = {}

    @cached_property
    def prose(self) -> str:
        return scan.narrowed(self.text)

    @cached_property
    def language(self) -> str:
        return numbers.language(self.text)

    def readings(self, literal: Literal) -> list[numbers.Reading]:
        key = literal.text, literal.unit, literal.scale
        if key not in self._readings:
            marks = ".," if self.translated else "," if self.language in ("de", "tr") else "."
            self._readings[key] = numbers.readings(literal, marks)
        return self._readings[key]

    def values(self, literal: Literal) -> set[str]:
        if literal.kind in QUANTITIES:
            return {value for reading in self.readings(literal) for value, _ in reading}
        return set() if literal.kind == "hash" else set(numbers.inside(literal.text))

    def index(self, literals: Iterable[Literal]) -> "Stated":
        stated: Stated = defaultdict(lambda: defaultdict(list))
        for literal in literals:
            if literal.kind in QUANTITIES:
                facts = {fact for reading in self.readings(literal) for fact in reading}
            elif literal.kind == "version" or literal.text.startswith("#"):
                facts = {(literal.text.lstrip("#vV"), "")}
            else:
                continue
            for value, unit in facts:
                stated[value][unit].append(literal)
        return dict(stated)

    @cached_property
    def in_digits(self) -> "Stated":
        return self.index(self.literals)

    @cached_property
    def literals(self) -> list[Literal]:
        return scan.scan(self.text)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(literal.text for literal in self.literals)

    @cached_property
    def counts_by_form(self) -> Counter[Literal]:
        return Counter(map(form, self.literals))

    @cached_property
    def labels(self) -> dict[tuple[str, str], set[str]]:
        """The settings and periods that each number has, however the number is written."""
        labels = defaultdict(set)
        for literal in self.everything:
            for sort, label in literal.labels():
                for fact in self.values(literal):
                    labels[sort, fact].add(label)
        return dict(labels)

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
        return [*self.literals, *(one for some in self.inner.values() for one in some)]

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
    def in_words(self) -> "Stated":
        # Words have one value, whichever decimal mark their language has.
        return Inventory("", translated=True).index(numbers.in_words(self.prose))

    def copies_in_words(self, value: str, *, certain: bool = False) -> int:
        """How often the value stands in words.

        `certain` leaves out those that a month or "noon" only implies.
        """
        copies = self.in_words.get(value, {})
        counted = (unit for unit in copies if not (certain and units.OPTIONAL in unit))
        return len({one.start for unit in counted for one in copies[unit]})

    @cached_property
    def units(self) -> set[str]:
        return units.mentioned(self.prose)

    @cached_property
    def _words_only(self) -> str:
        return scan.blanked(
            self.prose, [(one.start, one.end) for one in self.literals if one.kind != "identifier"]
        )

    @cached_property
    def literal_words(self) -> set[str]:
        return {
            word for one in self.literals for word in _WORD.findall(self.as_written(one).lower())
        }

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

    def bounding_words(self, literal: Literal, *, own: bool = False) -> set[str]:
        """The words nearby that may bound a number.

        They are of the same sentence; with `own`, they stop at a comma or another number.
        """
        stop = _PHRASE_END if own else _SENTENCE_END
        reach = 12 if self.language == "zh" else 30
        before = stop.split(self.prose[max(literal.start - reach, 0) : literal.start])[-1]
        after = stop.split(self.prose[literal.end : literal.end + reach])[0]
        return set(units.BOUNDING.findall(f"{before} {after}".lower()))

    def bounds(self, literal: Literal) -> set[str]:
        if literal.bound:
            return {literal.bound}
        # The period of a rate may stand before the bound: "günde en az 5".
        digits = self.prose.find(literal.text, literal.start, literal.end)
        starts = {literal.start, max(digits, literal.start)}
        return set().union(
            *(units.bounds_in_words(self.prose, start, literal.end) for start in starts)
        )

    @cached_property
    def item_numbers(self) -> set[str]:
        return {self.text[start:end] for start, end in markdown.item_numbers(self.text)}

    def neighbours(self, literal: Literal) -> tuple[str, str]:
        """The words on either side, by which a place is recognised in the other text."""
        before = self.prose[max(literal.start - _NEIGHBOURHOOD, 0) : literal.start]
        after = _WORD.search(self.prose, literal.end, literal.end + _NEIGHBOURHOOD)
        return "".join(_WORD.findall(before)[-1:]).lower(), after[0].lower() if after else ""

    def as_written(self, literal: Literal) -> str:
        if literal.kind in CODE:
            return literal.text
        return self.text[literal.start : literal.end]


# For each value, and each unit that it has, the literals that state it.
Stated = dict[str, dict[str, list[Literal]]]


def form(literal: Literal) -> Literal:
    """The literal without its place."""
    return replace(literal, start=0, end=0)


def without_scheme(url: str) -> str:
    return _SCHEME.sub("", url, count=1).rstrip("/")
