"""Finds a bound that has changed: `>=18` as `>18` or `18`, or "at least 18" as "at most 18"."""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from liftcheck.checks.literals.compare import COPIES, TextComparison
from liftcheck.checks.literals.inventory import ByUnit, Inventory
from liftcheck.checks.literals.scan import Literal

_NEWER = "later|newer|higher|above|more|greater|up|over|höher|neuer|mehr|später"
_OLDER = "earlier|lower|below|less|fewer|under|niedriger|weniger|früher"
# Each bound: the words that put it before a number, and those that put it after.
_IN_WORDS = {
    bound: (re.compile(rf"(?i)(?:{before}) ?\Z"), re.compile(rf"(?i){after}"))
    for bound, (before, after) in {
        ">=": (
            r"at least|minimum of|not? (?:less|fewer) than|mindestens|nicht weniger als|en az"
            r"|至少(?:需要)?.{0,4}|最少|不[少低小]于",
            rf"(?: old)? (?:or|and|oder|und) (?:{_NEWER}|older|älter)\b| at least"
            r"| ve(?:ya)? (?:ü[sz]|sonras)"
            r"|.{0,2}?(?:以上|或更[高新多])",
        ),
        "<=": (
            r"at most|up to|maximum of|not? more than|not exceed|höchstens|maximal"
            r"|bis zu|nicht mehr als|en (?:fazla|çok)"
            r"|[最至]多(?:只能|可以)?.{0,4}|不能?(?:超过|[多高大]于)",
            rf"(?: old)? (?:or|and|oder|und) (?:{_OLDER}|younger|jünger)\b| at most"
            r"| ve(?:ya)? (?:alt|önces)"
            r"|.{0,2}?(?:以下|或更[低早少])",
        ),
        ">": (
            r"(?:more|greater|larger|longer|higher) than|\bover|\babove|excess of|\büber"
            r"|(?:mehr|größer) als|超过|[大高多]于",
            r"'?[dt][ae]n (?:fazla|çok|büyük)",
        ),
        "<": (
            r"(?:less|fewer|smaller|shorter|lower) than|\bunder|\bbelow|\bunter"
            r"|(?:weniger|kleiner) als|[小低少]于",
            r"'?[dt][ae]n (?:az|küçük)",
        ),
    }.items()
}
# Any of these near a number may say what a sign said.
_BOUNDING = re.compile(
    rf"(?i)\b(?:{_NEWER}|{_OLDER}|older|älter|younger|than|least|most|within|beyond|since|from|after"
    r"|before|prior|until|plus|past|top|give or|ab|seit|über|unter|bis|als|vor|nach|az|artı)\b"
    r"|\b(?:mini?m|min\b|max|exceed|excess|start|onward|upward|limit|cap(?:s|ped)?\b|adult|short"
    r"|mindest|höchst|inner|grenz|(?:über|unter)(?:st[ei]{2}g|schr|halb)|azı|fazla|çok|üst|üze|alt[ıi]|aş"
    r"|sonra|önce|itibaren|kadar|büyük|küçük|yeni|eski|sınır|geç|içinde)"
    r"|以[上下内后前来]|[之及或]更|之[后前内]|[至最][少多低高大小]|超|[大小高低多少早晚]于|[多余起满]|不[到足]|开始|正负|[上下]限"
)
# But these cannot stand for a plus.
_DOWNWARD = re.compile(
    rf"{_OLDER}|most|max|within|before|prior|until|limit|cap|short|bis|vor|höchst|inner|unter|alt[ıi]"
    r"|önce|kadar|küçük|eski|içinde|.?[下内前]|[至最]多|不[到足]|[小低少早]于"
)
# And only these are rightly translated as one.
_UPWARD = re.compile(
    r"(?:later|newer|higher|above|more|greater|over|older|least|beyond|plus|since|ab|seit|az|artı)\Z"
    r"|min|exce|onward|upward|adult|höher|neuer|mehr|älter|über|fazla|üst|üze|aş|itibaren|büyük|yeni"
    r"|以上|以来|[及或]更|[至最][少低]|[超多余起满]|[大高]于"
)
_AGE = re.compile(r"(?i)\b(?:age[ds]?|years|jahre)")
_NEGATION = re.compile(
    r"(?i)\b(?:not(?! exceed| more than| less than)|no(?! more| less| fewer)|never|cannot|unless"
    r"|nicht(?! mehr als| weniger als)|kein\w*|değil)\b"
    r"|n['’]t|m[ae]m[ae]l|m[ae]z|不(?![少低小超多高大]|能超)|[无未没]"
)
_OPPOSITE = {">=": "<=", "+": "<=", ">": "<", "<=": ">=", "<": ">"}
_SENTENCE_END = re.compile(r"[\n。]|(?<=\w{4})[.!?] ")
_PHRASE_END = re.compile(rf"{_SENTENCE_END.pattern}|[,;，；\d]")


class _BoundedNumber(NamedTuple):
    literal: Literal
    # Its sign, or else what the words beside it say.
    bounds: set[str]

    @property
    def sign(self) -> str:
        return self.literal.bound


def other_bounds(edit: TextComparison) -> Iterator[tuple[Literal, Literal]]:
    """Yields each number of the original whose bound has changed, with its copy in the reply."""
    for value, by_unit in edit.original.in_digits.items():
        in_reply = edit.reply_numbers.get(value)
        if not in_reply and edit.translated:
            in_reply = edit.reply.in_words.get(value)
        if not in_reply:
            continue
        before, after = _bounded(by_unit, edit.original), _bounded(in_reply, edit.reply)
        dropped = [old for old in before if not any(_agree(old, new) for new in after)]
        added = [new for new in after if not any(_agree(old, new) for old in before)]
        if dropped and added:
            if all(_has_changed(old, new, edit) for old, new in product(dropped, added)):
                yield dropped[0].literal, added[0].literal
        elif len(before) == len(after) > 1 and _signs(before) != _signs(after):
            # With as many copies as before, each answers to the one in its place.
            in_order = (
                sorted(side, key=lambda copy: copy.literal.start) for side in (before, after)
            )
            for old, new in zip(*in_order, strict=True):
                if _has_changed(old, new, edit):
                    yield old.literal, new.literal


def _bounded(by_unit: ByUnit, text: Inventory) -> list[_BoundedNumber]:
    literals = (literal for copies in by_unit.values() for literal in copies[:COPIES])
    return [_BoundedNumber(literal, _bounds(literal, text.prose)) for literal in literals]


def _signs(copies: list[_BoundedNumber]) -> list[str]:
    return sorted(copy.sign for copy in copies)


def _agree(old: _BoundedNumber, new: _BoundedNumber) -> bool:
    """Whether two bounds agree. Signs must be the same; words need only point the same way."""
    if {old.sign, new.sign}.isdisjoint(("", "+")):
        return old.sign == new.sign
    before, after = ({bound[0].replace("+", ">") for bound in side.bounds} for side in (old, new))
    return before == after or bool(before & after)


def _has_changed(old: _BoundedNumber, new: _BoundedNumber, edit: TextComparison) -> bool:
    if _agree(old, new):
        return False
    if old.sign and new.sign:
        return True
    if old.bounds and new.bounds:
        return _is_reversed(old, new, edit)
    return bool(old.sign or new.sign) and _lacks_words_for_sign(old.literal, new.literal, edit)


def _is_reversed(old: _BoundedNumber, new: _BoundedNumber, edit: TextComparison) -> bool:
    original, reply = edit.original, edit.reply
    # "Not under 18" is "over 18", near enough, and "under 3 fails" is "at least 3 passes".
    is_negated = _NEGATION.search(f"{original.near(old.literal, 40)} {reply.near(new.literal, 40)}")
    goes_on_alike = original.neighbours(old.literal)[1] == reply.neighbours(new.literal)[1] != ""
    bounds = {">=", ">"} if new.sign == "+" else new.bounds
    is_opposite = any(_OPPOSITE.get(bound) in bounds for bound in old.bounds)
    return is_opposite and (not is_negated or goes_on_alike)


def _lacks_words_for_sign(old: Literal, new: Literal, edit: TextComparison) -> bool:
    """Whether the copy that has no sign has no words nearby that may say what the other's does."""
    text, bare = (edit.reply, new) if old.bound else (edit.original, old)
    # A translator often puts a plus in words, but seldom words as a plus.
    adds_plus = edit.translated and new.bound == "+"
    is_unread = edit.translated and not text.language and text.neighbours(bare)[1]
    if is_unread and not adds_plus:
        return False
    words = _bounding_words(bare, text, _PHRASE_END if adds_plus else _SENTENCE_END)
    if edit.are_in_one_place(old, new):
        words -= _bounding_words(old, edit.original) & _bounding_words(new, edit.reply)
    if adds_plus:
        return not any(map(_UPWARD.match, words))
    return all(map(_DOWNWARD.match, words)) if "+" in (old.bound, new.bound) else not words


def _bounding_words(
    number: Literal, text: Inventory, stop: re.Pattern[str] = _SENTENCE_END
) -> set[str]:
    """The words nearby that may bound a number, up to a `stop` on either side."""
    before, after = text.sides(number, 12 if text.language == "zh" else 30)
    return set(_BOUNDING.findall(f"{stop.split(before)[-1]} {stop.split(after)[0]}".lower()))


def _bounds(number: Literal, prose: str) -> set[str]:
    if number.bound:
        return {number.bound}
    # The period of a rate may stand before the bound: "günde en az 5".
    starts = {number.start, max(prose.find(number.text, number.start, number.end), number.start)}
    return {bound for start in starts for bound in _in_words(prose, start, number.end)}


def _in_words(prose: str, start: int, end: int) -> set[str]:
    """The bounds that the words beside a number state.

    The first that fits counts, so that "no more than" is not read as "more than".
    """
    for bound, (before, after) in _IN_WORDS.items():
        if match := before.search(prose, max(start - 20, 0), start) or after.match(prose, end):
            # An older person has the higher number, but an older version the lower.
            is_older = re.search("older|älter", match[0])
            if is_older and not _AGE.search(prose, max(start - 12, 0), end):
                return set()
            # 以上 and 以下 may take in the number itself, or not.
            return {bound, bound[0]} if "以" in match[0] else {bound}
    return set()
