"""Turns Nodes into typed values. Every fault is logged once, in the user's own words."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from liftcheck.diagnostics import Place, Problem, closest, did_you_mean
from liftcheck.formats.documents import parse_json
from liftcheck.formats.nodes import Node, quoted
from liftcheck.options import SWITCHES, BadValueError, read_seconds

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_NUMBER = re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


class InvalidError(Exception):
    """Stops the reading of one value, whose problem is already in the log."""


class Log(list[Problem]):
    """The problems of one reading.

    `strict` is for another tool's files, which have to stay readable by that tool: there "yes"
    is no flag, "3" no number, and a lone value no list.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self.strict = strict
        # Opens each message, as in `case "refund": `.
        self.about = ""
        # What liftcheck does not apply: its name, what holds it (such as "case"), and its place.
        self.unapplied: list[tuple[str, str, Place]] = []
        self._worded: dict[object, Problem] = {}

    def add(self, problem: Problem, node: Node | None = None) -> None:
        worded = replace(problem, message=self.about + problem.message)
        if node is not None:
            # A value that aliases repeat is still one fault, so it keeps its first wording.
            worded = self._worded.setdefault((id(node), node.place, problem.message), worded)
        self.append(worded)

    def error(self, place: Place, code: str, message: str, hint: str) -> InvalidError:
        self.add(place.error(code, message, hint))
        return InvalidError()

    def warn(self, place: Place, code: str, message: str, hint: str) -> None:
        self.add(place.warning(code, message, hint))

    def attempt(self, read: Callable[..., T], *arguments: object) -> T | None:
        """Calls a reader. Gives None if it logged an error, whether it stopped there or went on."""
        before = len(self)
        with suppress(InvalidError):
            result = read(*arguments)
            return None if has_errors(self[before:]) else result
        return None


class Value:
    """What stands under `key`. Each method gives it as one type, or raises InvalidError.

    It is false where the key is absent or null.
    """

    __slots__ = ("key", "log", "node", "place")

    def __init__(self, node: Node, key: str, log: Log, place: Place | None = None) -> None:
        self.node = node
        self.key = key
        self.log = log
        self.place = place or node.place

    def __bool__(self) -> bool:
        return self.node.value is not None

    def at(self, key: str) -> "Value":
        """Gives what this mapping has under `key`, which may be nothing."""
        place = self.node.key_place(key)
        node = (self.node.mapping or {}).get(key) or Node(None, place.file, place.line)
        return Value(node, key, self.log, place)

    def with_node(self, node: Node) -> "Value":
        return Value(node, self.key, self.log, self.place)

    def read(self, read: Callable[..., T], *arguments: Any) -> T | None:
        """Applies a reader, such as a method of Value. An absent or faulty value gives None."""
        try:
            return read(self, *arguments) if self else None
        except InvalidError:
            return None

    def error(self, code: str, message: str, hint: str) -> InvalidError:
        self.log.add(self.place.error(code, message, hint), self.node)
        return InvalidError()

    def warn(self, code: str, message: str, hint: str) -> None:
        self.log.add(self.place.warning(code, message, hint), self.node)

    def wrong(self, wanted: str, hint: str) -> InvalidError:
        message = f"{quoted(self.key)} takes {wanted}, not {self.node.describe()}"
        return self.error("bad-value", message, hint)

    def text(self) -> str:
        if self.node.text is None and not self.node.null_word:
            raise self.wrong("text", "put text that holds ': ' or starts with [ or { in quotes")
        return self.node.null_word or self.node.text or ""

    def filled(self) -> str:
        if not (text := self.text()).strip():
            raise self.error("bad-value", f"{quoted(self.key)} is empty", "fill it in or remove it")
        return text

    def stripped(self) -> str:
        return self.filled().strip()

    def word(self) -> str:
        """Reads one line without its outer white space: a name or a path."""
        word = self.stripped()
        if not word.isprintable() and re.search("[\0-\x1f\x7f]", word):
            raise self.wrong("one line of text", "remove the line break or control character")
        return word

    def words(self) -> tuple[str, ...]:
        """Reads a list of names, or one text with commas between them."""
        if self.node.text is None:
            return self.each(Value.word)
        # The commas in Bash(git add, git commit) are part of the name.
        parts = re.findall(r"(?:\([^()]*\)|[^,\n])+", self.node.text)
        return tuple(part.strip() for part in parts if part.strip())

    def texts(self) -> tuple[str, ...]:
        return self.each(Value.text)

    def flag(self) -> bool:
        if self.log.strict and not isinstance(self.node.value, bool):
            raise self.wrong("true or false", "write it without quotes")
        if (flag := SWITCHES.get((self.node.text or "").strip().lower())) is None:
            raise self.wrong("true or false", f"write {self.key}: true")
        return flag

    def is_flag(self) -> bool:
        return (self.node.text or "").strip().lower() in SWITCHES

    def choice(self, words: Collection[Word]) -> Word:
        typed = self.node.text or ""
        typed = typed if self.log.strict else typed.strip().lower()
        for word in words:
            if word == typed:
                return word
        hint = did_you_mean(typed, words) or "use one of them"
        raise self.wrong(f"one of {', '.join(words)}", hint)

    def number(self, wanted: str, fits: Callable[[float], bool], *, percent: bool = False) -> float:
        typed = (self.node.text or "").strip()
        if self.log.strict and isinstance(self.node.value, str):
            raise self.wrong(wanted, "write digits, without quotes")
        digits = typed.strip("% ") if percent else typed
        if not _NUMBER.fullmatch(digits):
            hint = "write a point for decimals, and no commas" if "," in typed else "write digits"
            raise self.wrong(wanted, hint)
        number = float(digits) / (1 if digits == typed else 100)
        if not math.isfinite(number) or not fits(number):
            raise self.wrong(wanted, "choose a value in that range")
        return number

    def positive(self) -> float:
        return self.number("a number above 0", lambda number: number > 0)

    def count(self, least: int = 0, most: int | None = None) -> int:
        wanted = f"a whole number from {least} {'up' if most is None else f'to {most}'}"
        count = int(self.number(wanted, lambda n: n <= (most or 2**53 - 1) and n.is_integer()))
        if count < least:
            raise self.wrong(wanted, f"make it at least {least}")
        return count

    def seconds(self) -> float:
        try:
            return read_seconds(self.node.text or "")
        except BadValueError:
            raise self.wrong("seconds above 0, or a time like 2m", "write 90 or 1.5m") from None

    def data(self) -> dict[str, Any]:
        if self.node.mapping is None:
            raise self.wrong("a mapping", "write {name: value}")
        data: dict[str, Any] = self.node.plain()
        return data

    def json_inside(self) -> "Value":
        """Parses the JSON that this text holds."""
        node = parse_json(self.text(), self.place.file, self.log, self.node.line)
        return self.with_node(required(node))

    def items(self) -> list["Value"]:
        """Lists a list's items, but for empty rows. A lone value is a list of one."""
        if self.node.items is None:
            if self.log.strict:
                raise self.wrong("a list", 'write it as ["one", "two"]')
            return [self]
        items = (Value(node, self.key, self.log) for node in self.node.items)
        if self.log.strict:
            return [item for item in items if item.node.value not in (None, "")]
        return [item for item in items if item or item.node.null_word]

    def each(self, read: Callable[["Value"], T]) -> tuple[T, ...]:
        return every(self.items(), read)

    def pairs(self) -> list["Value"]:
        if self.node.mapping is None:
            raise self.wrong("a mapping", "write lines of `name: value`")
        return [self.at(key) for key in self.node.mapping]

    def texts_by_name(self) -> dict[str, str]:
        return dict(every(self.pairs(), lambda pair: (pair.key, pair.text())))

    def fields(
        self,
        known: Collection[str],
        misnomers: Mapping[str, str] = {},
        spellings: Mapping[str, str] = {},
    ) -> "Fields":
        """Reads a mapping by its known keys, and reports any other. A null is no key.

        `spellings` are accepted in place of a known key, and `misnomers` are refused.
        """
        values: dict[str, Value] = {}
        for pair in self.pairs():
            name = spellings.get(pair.key) or pair.known_as(known, misnomers)
            if name is None:
                hint = f"remove it, or use one of {', '.join(known)}"
                pair.warn("unknown-key", f"unknown key {quoted(pair.key)} is ignored", hint)
            elif (first := values.setdefault(name, pair)) is not pair and all(
                key in known or key in spellings for key in (first.key, pair.key)
            ):
                message = f"{quoted(pair.key)} and {quoted(first.key)} mean the same"
                pair.error("duplicate-key", message, "keep one of them")
        return Fields(self, {name: pair for name, pair in values.items() if pair})

    def entry(
        self, known: tuple[str, ...], example: str, misnomers: Mapping[str, str] = {}
    ) -> "Fields":
        """Reads a mapping that needs the first known key. Any other value stands for that key."""
        if self.node.mapping is None:
            return Fields(self, {known[0]: self})
        if known[0] not in (fields := self.fields(known, misnomers)):
            raise self.lacks(known[0], example)
        return fields

    def known_as(self, known: Collection[str], misnomers: Mapping[str, str] = {}) -> str | None:
        """Finds the known key that this one means, and logs an error unless it is that key."""
        if self.key in known:
            return self.key
        if meant := misnomers.get(self.key) or closest(self.key, known):
            message = f"unknown key {quoted(self.key)}"
            self.error("misspelt-key", message, f'did you mean "{meant}"?')
        return meant

    def lacks(self, key: str, example: str) -> InvalidError:
        message = f'an entry of {quoted(self.key)} has no "{key}"'
        return self.error("missing-key", message, f"write it like {example}")


class Fields(dict[str, Value]):
    """The values of a mapping by key, with an account of the keys that were read.

    A null is no key, and looking up an absent key gives a value of nothing.
    """

    def __init__(self, whole: Value, values: Mapping[str, Value] | None = None) -> None:
        if values is None:
            values = {key: pair for key in whole.node.mapping or () if (pair := whole.at(key))}
        super().__init__(values)
        self.whole = whole
        self.log = whole.log
        self._used: set[str] = set()

    def __missing__(self, key: str) -> Value:
        place = self.whole.node.key_place(key)
        return Value(Node(None, place.file, place.line), key, self.log)

    @property
    def typed_keys(self) -> Collection[str]:
        """Every key in the file, also one that is set to null."""
        return self.whole.node.mapping or ()

    def first(self, *keys: str) -> Value:
        """Finds the value under whichever of these keys is given first."""
        return self[next((key for key in keys if key in self), keys[0])]

    def take(self, *keys: str) -> Value:
        """Finds the `first` value, and marks its key as read."""
        value = self.first(*keys)
        self._used.add(value.key)
        return value

    def take_all(self) -> None:
        self._used.update(self)

    def text(self, *keys: str) -> str | None:
        return self.take(*keys).read(Value.text)

    def unused(self) -> list[str]:
        """Lists the keys that hold something, and that nothing has read."""
        filled = (key for key, value in self.items() if value.node.value not in ("", []))
        return [key for key in filled if key not in self._used]

    def require_only(self, known: Collection[str], what: str) -> None:
        """Reports every other key, and raises InvalidError if there is one."""
        unknown = [key for key in self.typed_keys if key not in known]
        for key in unknown:
            hint = did_you_mean(key, known) or f"use only {', '.join(known)}"
            self[key].error("unknown-key", f"{what} has an unknown key, {quoted(key)}", hint)
        if unknown:
            raise InvalidError


def required(result: T | None) -> T:
    """Raises InvalidError where a reader has logged its problem and given None."""
    if result is None:
        raise InvalidError
    return result


def every(values: list[Value], read: Callable[[Value], T]) -> tuple[T, ...]:
    """Reads them all, so that each fault is logged, before it gives up."""
    results: list[T] = []
    for value in values:
        with suppress(InvalidError):
            results.append(read(value))
    if len(results) < len(values):
        raise InvalidError
    return tuple(results)


def id_text(node: Node | None) -> str:
    """Reads an id. A table library writes the id 1 as 1.0, which is still the same case."""
    if node and isinstance(node.value, float) and node.value.is_integer():
        return str(int(node.value))
    return ((node and node.text) or "").strip()


def has_errors(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def claim_id(case_id: str, place: Place, seen: dict[str, Place], problems: list[Problem]) -> bool:
    """Adds an id to those `seen`. Reports one that is taken, and then returns False."""
    if case_id not in seen:
        seen[case_id] = place
        return True
    first = seen[case_id]
    where = f"line {first.line}" if first.file == place.file else first.file
    message = f"duplicate id {quoted(case_id)}: it is also the case at {where}"
    problems.append(place.error("duplicate-id", message, "rename one of them"))
    return False
