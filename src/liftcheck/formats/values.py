"""Turns Nodes into typed values. Every fault is logged once, in the user's own words."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from liftcheck.diagnostics import Place, Problem, closest, did_you_mean
from liftcheck.formats.documents import parse_json
from liftcheck.formats.nodes import Node, quoted
from liftcheck.options import SWITCHES, BadValueError, read_seconds

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_NOTHING: tuple[object, ...] = (None, "", [])
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


class InvalidError(Exception):
    """Stops the reading of one value, whose problem is already in the log."""


class Log:
    """The problems of one reading. `about` opens each message, as in `case "refund": `.

    `strict` is for another tool's files, which have to stay readable by that tool: there "yes"
    is no flag, "3" no number, and a lone value no list.
    """

    def __init__(self, problems: list[Problem] | None = None, *, strict: bool = False) -> None:
        self.problems = [] if problems is None else problems
        self.strict = strict
        self.errors = 0
        self.about = ""
        # A value that aliases repeat is still one fault.
        self._reported: dict[tuple[int, str], Node] = {}

    def add(self, problem: Problem, node: Node | None = None) -> None:
        self.errors += problem.severity == "error"
        if node is not None:
            if (id(node), problem.message) in self._reported:
                return
            self._reported[id(node), problem.message] = node
        self.problems.append(replace(problem, message=self.about + problem.message))

    def extend(self, problems: list[Problem]) -> None:
        """Adds problems as they are, from a reader that names what they are about."""
        self.errors += sum(problem.severity == "error" for problem in problems)
        self.problems.extend(problems)

    def run(self, read: Callable[..., T], *arguments: object) -> T:
        """Calls such a reader, whose last argument is a list for its problems, and adds those."""
        problems: list[Problem] = []
        result = read(*arguments, problems)
        self.extend(problems)
        return result

    def require(self, read: Callable[..., T | None], *arguments: object) -> T:
        """Runs the reader, and raises InvalidError where it gives None."""
        if (result := self.run(read, *arguments)) is None:
            raise InvalidError
        return result


class Value:
    """What stands under `key`. Each method gives it as one type, or raises InvalidError."""

    __slots__ = ("key", "log", "node", "place")

    def __init__(self, node: Node, key: str, log: Log, place: Place | None = None) -> None:
        self.node = node
        self.key = key
        self.log = log
        self.place = place or node.place

    def error(self, code: str, message: str, hint: str) -> InvalidError:
        self.log.add(self.place.error(code, message, hint), self.node)
        return InvalidError()

    def warn(self, code: str, message: str, hint: str) -> None:
        self.log.add(self.place.warning(code, message, hint), self.node)

    def wrong(self, wanted: str, hint: str) -> InvalidError:
        message = f"{quoted(self.key)} takes {wanted}, not {self.node.describe()}"
        return self.error("bad-value", message, hint)

    def attempt(self, read: Callable[["Value"], T]) -> T | None:
        try:
            return read(self)
        except InvalidError:
            return None

    def text(self) -> str:
        if self.node.text is None and not self.node.null_word:
            raise self.wrong("text", "put text that holds ': ' or starts with [ or { in quotes")
        return self.node.null_word or self.node.text or ""

    def filled(self) -> str:
        if not (text := self.text()).strip():
            raise self.error("bad-value", f"{quoted(self.key)} is empty", "fill it in or remove it")
        return text

    def word(self) -> str:
        """Reads one line without its outer white space: a name or a path."""
        word = self.filled().strip()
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
        parse = partial(parse_json, first_line=self.node.line)
        node: Node = self.log.require(parse, self.text(), self.place.file)
        return Value(node, self.key, self.log, self.place)

    def items(self) -> list["Value"]:
        """Lists a list's items, but for empty rows. A lone value is a list of one."""
        if self.node.items is None:
            if self.log.strict:
                raise self.wrong("a list", 'write it as ["one", "two"]')
            return [self]
        filled = (
            node
            for node in self.node.items
            if node.value is not None or (node.null_word and not self.log.strict)
        )
        return [Value(node, self.key, self.log) for node in filled]

    def each(self, read: Callable[["Value"], T]) -> tuple[T, ...]:
        return every(self.items(), read)

    def pairs(self) -> list["Value"]:
        if self.node.mapping is None:
            raise self.wrong("a mapping", "write lines of `name: value`")
        return [
            Value(node, key, self.log, self.node.key_place(key))
            for key, node in self.node.mapping.items()
        ]

    def texts_by_name(self) -> dict[str, str]:
        return dict(every(self.pairs(), lambda pair: (pair.key, pair.text())))

    def fields(
        self,
        known: Collection[str],
        spellings: Mapping[str, str] = {},
        *,
        misnomers: Mapping[str, str] = {},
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
        return self.holding({k: pair for k, pair in values.items() if pair.node.value is not None})

    def holding(self, values: Mapping[str, "Value"]) -> "Fields":
        """Makes the fields of a mapping that stands here and has these values."""
        nodes = {key: value.node for key, value in values.items()}
        fields = Fields(Node(nodes, self.node.file, self.node.line), self.log)
        fields.update(values)
        return fields

    def known_as(self, known: Collection[str], misnomers: Mapping[str, str] = {}) -> str | None:
        """Finds the known key that this one means, and logs an error unless it is that key.

        `misnomers` gives our key for the other words that people try.
        """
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
    """The values of a mapping by key, less its nulls, with an account of the keys that were read.

    A bare list of problems, in place of a log, reads strictly, as for another tool's file.
    """

    def __init__(self, node: Node, log: Log | list[Problem]) -> None:
        self.node = node
        self._log = log if isinstance(log, Log) else Log(log, strict=True)
        self.problems = self._log.problems
        self._used: set[str] = set()
        for key in self.typed_keys:
            if inner := node.get(key):
                self[key] = Value(inner, key, self._log, self.place(key))

    @property
    def typed_keys(self) -> Collection[str]:
        """Every key in the file, also one that is set to null."""
        return self.node.mapping or ()

    def has_any(self, *keys: str) -> bool:
        return any(key in self for key in keys)

    def take(self, key: str) -> Node | None:
        self._used.add(key)
        return self.node.get(key)

    def read(self, key: str, read: Callable[..., T], *arguments: Any) -> T | None:
        """Reads a key with a method of Value. A faulty value is reported, and reads as absent."""
        self._used.add(key)
        value = self.get(key)
        return value.attempt(lambda value: read(value, *arguments)) if value else None

    def text(self, key: str) -> str | None:
        return self.read(key, Value.text)

    def words(self, key: str) -> list[Node]:
        """Lists the items of a list of texts."""
        items = self.read(key, Value.items) or ()
        return [item.node for item in items if item.attempt(Value.text)]

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(item.text or "" for item in self.words(key))

    def section(self, key: str) -> "Fields":
        node = self.node.get(key) if self.read(key, Value.pairs) else None
        return Fields(node or Node({}, self.node.file, self.node.line), self._log)

    def first(self, *aliases: str) -> str:
        """Picks whichever of these spellings is given, else the usual one."""
        return next((key for key in aliases if key in self), aliases[0])

    def unused(self) -> list[str]:
        """Lists the keys that hold something, and that nothing has read."""
        filled = (k for k, v in (self.node.mapping or {}).items() if v.value not in _NOTHING)
        return [key for key in filled if key not in self._used]

    def only(self, known: Collection[str], what: str) -> bool:
        """Reports every other key, and tells whether there was none."""
        unknown = [key for key in self.typed_keys if key not in known]
        for key in unknown:
            hint = did_you_mean(key, known) or f"use only {', '.join(known)}"
            self.error(key, "unknown-key", f"{what} has an unknown key, {quoted(key)}", hint)
        return not unknown

    def place(self, key: str) -> Place:
        node = self.node.get(key)
        return node.place if node and node.file != self.node.file else self.node.key_place(key)

    def error(self, key: str, code: str, message: str, hint: str) -> None:
        self.problems.append(self.place(key).error(code, message, hint))

    def warn(self, key: str, code: str, message: str, hint: str) -> None:
        self.problems.append(self.place(key).warning(code, message, hint))

    def refuse(self, key: str, wanted: str, hint: str) -> None:
        self.read(key, Value.wrong, wanted, hint)


def every(values: list[Value], read: Callable[[Value], T]) -> tuple[T, ...]:
    """Reads them all, so that each fault is logged, before it gives up."""
    results: list[T] = []
    for value in values:
        try:
            results.append(read(value))
        except InvalidError:
            continue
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
