"""A piece of text that an edit must leave as it is."""

from typing import Literal as OneOf

from msgspec import Struct

# These names stand in a failure's reason.
Kind = OneOf[
    "code block",
    "code",
    "URL",
    "address",
    "path",
    "flag",
    "identifier",
    "version",
    "hash",
    "ticket",
    "placeholder",
    "number",
    "date",
    "time",
]
QUANTITIES: frozenset[Kind] = frozenset({"number", "date", "time"})


class Literal(Struct, frozen=True):
    kind: Kind
    # What is compared: code without its backticks, a number without its unit.
    text: str
    start: int
    end: int
    # A number's unit or month, under a name that English and Turkish share; a block's language.
    unit: str = ""
