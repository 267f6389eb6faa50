"""Compares a plus or a minus with the words that may say the same."""

import re
from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from liftcheck.checks.literals import units
from liftcheck.checks.literals.compare import TextComparison
from liftcheck.checks.literals.inventory import Inventory, first_copies
from liftcheck.checks.literals.scan import Literal

_FALL_BEFORE = re.compile(
    r"(?i)(?:\b(?:fell|falls?|drop\w*|shr[aiu]nk|down|decreas\w*|declin\w*|los[st]|sank|fiel|rückgang|verlust)"
    r"(?: by| of| um| von)? |(?:下降|减少|降低|下跌|亏损)了? ?)\Z"
)
_FALL_AFTER = re.compile(
    r"(?i) (?:lower|less|smaller|drop|decrease|below zero|unter null|weniger)"
    r"|(?<![ae]) (?:düş|azal)"
)
# Any of these near a number may say what the plus of "+12" says.
_RISE = re.compile(
    r"(?i)\b(?:r[io]s[ei]|gr[eo]w|gain|increas|add|extra|more|up\b(?! to)|plus|positi)"
    r"|\b(?:above|higher|zusätz)"
    r"|st[ie]{2}g|w[au]chs|mehr|höh|art[ıtma]|yüksel|büyü|fazla|[增涨升加正]|提高|零上|(?<!\w)[-−]\d"
)
_PLUS_BEFORE = re.compile(r"(?<![0-9A-Za-z+)%])\+")


def is_in_words(literal: Literal, text: Inventory, other_text: Inventory) -> bool:
    """Whether one text puts the other's minus in words.

    "A change of -30%" is "fell by 30%", unless the same words stand beside both.
    """
    signed, unsigned = (text, other_text) if literal.text[0] == "-" else (other_text, text)
    amounts = (value.removeprefix("-") for value in text.values(literal))
    return any(
        _is_a_fall(plain, unsigned)
        and units.agree(negative.unit, plain.unit)
        and not _is_a_fall(negative, signed)
        for amount in amounts
        if amount not in signed.in_digits and f"-{amount}" not in unsigned.in_digits
        for negative, plain in product(
            first_copies(signed.in_digits, f"-{amount}"), first_copies(unsigned.in_digits, amount)
        )
    )


def _is_a_fall(number: Literal, text: Inventory) -> bool:
    """Whether the words beside a number say what a minus would."""
    before = _FALL_BEFORE.search(text.prose, max(number.start - 20, 0), number.start)
    return bool(before or _FALL_AFTER.match(text.prose, number.end))


def added(edit: TextComparison) -> Iterator[Literal]:
    """The reply's "+12" for a plain 12. An editor may shorten "rose 12" so, in any words."""
    original, reply = edit.original, edit.reply
    if not (edit.translated and original.language) or "+" in original.prose:
        return
    for new in reply.literals:
        if new.kind == "number" and _PLUS_BEFORE.match(
            reply.prose, max(new.start - 1, 0), new.start
        ):
            copies = first_copies(original.in_digits, new.text)
            if copies and not any(_RISE.search(original.near(old, 40)) for old in copies):
                yield replace(new, start=new.start - 1)
