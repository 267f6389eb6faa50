"""Turns Nodes into typed values. Every fault is logged once, in the user's own words."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from liftcheck.diagnostics import Place, Problem
from liftcheck.formats import slips
from liftcheck.formats.documents import Node, parse_json, quoted

T = TypeVar("T")
D = TypeVar("D")
Word = TypeVar("Word", bound=str)

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_DURATION = re.compile(r"([0-9.]{1,18}) ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?)")


class InvalidError(Exception):
    """Stops the reading of one value, whose problem is already in the log."""


class Log:
    """The problems of one reading. `about` opens each message, as in `case "refund": `."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.errors = 0
        self.about = ""
        # A value that aliases repeat is still one fault.
        self._said: dict[tuple[int, str], Node] = {}

    def add(self, problem: Problem, node: Node | None = None) -> None:
        self.errors += problem.severity == "error"
        if node is not None:
            if (id(node), problem.message) in self._said:
                return
            self._said[id(node), problem.message] = node
        file, line, code, severity = problem.file, problem.line, problem.code, problem.severity
        message = self.about + problem.message
        self.problems.append(Problem(file, line, code, severity, message, problem.hint))

    def extend(self, problems: list[Problem]) -> None:
        """Adds problems as they are, from a reader that names what they are about."""
        self.errors += sum(problem.severity == "error" for problem in problems)
        self.problems.extend(problems)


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
        """One line without its outer white space: a name or a path."""
        word = self.filled().strip()
        if not word.isprintable() and re.search("[\0-\x1f\x7f]", word):
            raise self.wrong("one line of text", "remove the line break or control character")
        return word

    def words(self) -> tuple[str, ...]:
        """A list of names, or one text with commas between them."""
        if self.node.text is None:
            return self.each(Value.word)
        # The commas in Bash(git add, git commit) are part of the name.
        parts = re.findall(r"(?:\([^()]*\)|[^,\n])+", self.node.text)
        return tuple(part.strip() for part in parts if part.strip())

    def flag(self) -> bool:
        if (flag := _FLAGS.get((self.node.text or "").strip().lower())) is None:
            raise self.wrong("true or false", f"write {self.key}: true")
        return flag

    def is_flag(self) -> bool:
        return (self.node.text or "").strip().lower() in _FLAGS

    def choice(self, words: Collection[Word]) -> Word:
        typed = (self.node.text or "").strip().lower()
        for word in words:
            if word == typed:
                return word
        near = slips.meant(typed, words)
        hint = f'did you mean "{near}"?' if near else "use one of them"
        raise self.wrong(f"one of {', '.join(words)}", hint)

    def number(self, wanted: str, fits: Callable[[float], bool], *, percent: bool = False) -> float:
        typed = (self.node.text or "").strip()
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

    def count(self, least: int = 0) -> int:
        wanted = f"a whole number from {least} up"
        return int(self.number(wanted, lambda n: least <= n < 2**53 and n.is_integer()))

    def seconds(self) -> float:
        timed = _DURATION.fullmatch((self.node.text or "").strip().lower())
        if timed and _NUMBER.fullmatch(timed[1]) and float(timed[1]) > 0:
            unit = 0.001 if timed[2] == "ms" else {"s": 1, "m": 60, "h": 3600}[timed[2][0]]
            return float(timed[1]) * unit
        return self.number("seconds above 0, or a time like 2m", lambda number: number > 0)

    def data(self) -> dict[str, Any]:
        if self.node.mapping is None:
            raise self.wrong("a mapping", "write {name: value}")
        data: dict[str, Any] = self.node.plain()
        return data

    def json_inside(self) -> "Value":
        """The JSON that this text holds."""
        found: list[Problem] = []
        node = parse_json(self.text(), self.place.file, found, self.node.line)
        self.log.extend(found)
        if node is None:
            raise InvalidError
        return Value(node, self.key, self.log, self.place)

    def items(self) -> list["Value"]:
        """A list's items, but for empty rows. A lone value is a list of one."""
        if self.node.items is None:
            return [self]
        filled = (node for node in self.node.items if node.value is not None or node.null_word)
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
        self, known: Collection[str], synonyms: Mapping[str, str] | None = None
    ) -> dict[str, "Value"]:
        """A mapping's values by their known names. A null is the same as no key."""
        found: dict[str, Value] = {}
        for pair in self.pairs():
            name = pair.known_as(known, synonyms or {})
            if name is None:
                hint = f"remove it, or use one of {', '.join(known)}"
                pair.warn("unknown-key", f"unknown key {quoted(pair.key)} is ignored", hint)
            elif name not in found:
                found[name] = pair
            elif pair.key in (*known, *(synonyms or ())) and found[name].key != pair.key:
                message = f"{quoted(pair.key)} and {quoted(found[name].key)} mean the same"
                pair.error("duplicate-key", message, "keep one of them")
        return {name: pair for name, pair in found.items() if pair.node.value is not None}

    def known_as(self, known: Collection[str], synonyms: Mapping[str, str]) -> str | None:
        """The known key that this one stands for. A slip is an error, and is read as meant."""
        if self.key in known or self.key in synonyms:
            return synonyms.get(self.key, self.key)
        near = slips.meant(self.key, known)
        if near is not None:
            message = f"unknown key {quoted(self.key)}"
            self.error("misspelt-key", message, f'did you mean "{near}"?')
        return near

    def lacks(self, key: str, example: str) -> InvalidError:
        message = f'an entry of {quoted(self.key)} has no "{key}"'
        return self.error("missing-key", message, f"write it like {example}")


def every(values: list[Value], read: Callable[[Value], T]) -> tuple[T, ...]:
    """Reads them all, so that each fault is logged, before it gives up."""
    found: list[T] = []
    for value in values:
        try:
            found.append(read(value))
        except InvalidError:
            continue
    if len(found) < len(values):
        raise InvalidError
    return tuple(found)


def optional(
    fields: Mapping[str, Value], key: str, read: Callable[[Value], T], default: D
) -> T | D:
    """`default` also stands in for a faulty value, whose error is in the log."""
    found = fields[key].attempt(read) if key in fields else None
    return default if found is None else found
