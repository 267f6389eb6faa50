"""The literals of an original and of a reply, side by side."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from liftcheck.checks.literals import scan
from liftcheck.checks.literals.inventory import Inventory, Stated, index
from liftcheck.checks.literals.scan import CODE, Literal

# A number that stands many times is judged by its first copies.
COPIES = 8


class TextComparison:
    """What several rules need to know of an original and a reply together."""

    def __init__(self, original: Inventory, reply: Inventory, told: Inventory) -> None:
        """`told` is all that the agent was told, the original included."""
        self.original, self.reply, self.told = original, reply, told
        self.translated = original.translated

    def are_in_one_place(self, old: Literal, new: Literal) -> bool:
        """Whether a literal of the original and one of the reply have the same neighbours."""
        return self.original.neighbours(old) == self.reply.neighbours(new)

    @cached_property
    def written(self) -> list[Literal]:
        """The reply's literals, with those inside any new code or new `name=value`."""
        literals = []
        for literal in self.reply.literals:
            inside: Iterable[Literal] = ()
            if literal.kind not in CODE:
                literals.append(literal)
                assigns = literal.kind == "identifier" and "=" in literal.text
                if assigns and literal.text not in self.told.facts:
                    inside = scan.bare(literal.text.replace("=", " "))
            elif literal.text not in self.original.code:
                inside = self.reply.inner[literal.text]
            literals += [replace(part, start=literal.start, end=literal.end) for part in inside]
        return literals

    @cached_property
    def reply_texts(self) -> set[str]:
        return {literal.text for literal in (*self.reply.everything, *self.written)}

    @cached_property
    def new_code_lines(self) -> set[str]:
        """The lines of the reply's new code, into which a command may have been moved."""
        added = self.reply.code.keys() - self.original.code.keys()
        return {line.strip().removeprefix("$ ") for text in added for line in text.split("\n")}

    @cached_property
    def reply_numbers(self) -> Stated:
        return index(self.written, self.reply.decimal_marks)

    @cached_property
    def newly_spelt(self) -> Stated:
        """The numbers that the reply gives in words more often than the original does.

        The "zwei" that translates "two" does not stand for the 2 of "Chapter 2" as well.
        """
        original, reply = self.original, self.reply
        spelt = {
            value: by_unit
            for value, by_unit in reply.in_words.items()
            if reply.copies_in_words(value) > original.copies_in_words(value, certain=True)
        }
        # Articles come and go, so a "one" can be counted only with a unit.
        spelt["1"] = {
            unit: copies
            for unit, copies in reply.in_words.get("1", {}).items()
            if not unit or len(set(copies)) > len(set(original.in_words.get("1", {}).get(unit, ())))
        }
        return spelt
