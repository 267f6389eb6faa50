"""Decides which literals a reply has lost, and which it has made up."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product, starmap

from msgspec.structs import replace

from liftcheck.checks.literals import numbers, scan, units
from liftcheck.checks.literals.inventory import Inventory, Stated, form, without_scheme
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

# A number that stands many times is judged by its first copies.
_COPIES = 8
_NEGATION = re.compile(
    r"(?i)\b(?:not(?! exceed| more than| less than)|no(?! more| less| fewer)|never|cannot|unless"
    r"|nicht(?! mehr als| weniger als)|kein\w*|değil)\b"
    r"|n['’]t|m[ae]m[ae]l|m[ae]z|不(?![少低小超多高大]|能超)|[无未没]"
)
# A mark or a short symbol after a number may be its unit in another spelling, as 11" is.
_UNKNOWN_UNIT = re.compile(r"[\"”″′] [a-z\d]| ?[A-Z][A-Za-z]?\b(?<! I)(?<! A)")
_OPPOSITE = {">=": "<=", "+": "<=", ">": "<", "<=": ">=", "<": ">"}
_PLUS_BEFORE = re.compile(r"(?<![0-9A-Za-z+)%])\+")
# The numbers that a translator is apt to spell out, but for 1, which is also an article.
_SMALL = frozenset(map(str, range(2, 13)))
_CALENDAR = {"minute", "hour", "day", "week", "month"}


def _with_other_end(url: str) -> list[str]:
    """A bare host's address with and without a final slash, which are the same."""
    host = re.fullmatch(r"(\w+://[^/]++)/?", url)
    return [host[1], f"{host[1]}/"] if host else []


# Each search reads the whole reply, so their number is bounded to keep the time linear.
_SEARCHES, _SEARCHED_LENGTH = 100, 300
_NEVER_INVENTED = QUANTITIES | {"URL", "version", "hash", "revision", "ticket"}
_APOSTROPHE = re.compile(r"(?<!\w)(\w++)['’](\w++)")
# The name and the number of "Windows-11", which may also be written apart.
_NUMBERED = re.compile(r"([A-Z][A-Za-z]++)-?(\d++(?:\.\d++)*+)")
_VERSION_WORD = re.compile(r"(?i)version|release|sürüm|versiyon|版")
# German joins nouns to either end of a literal: "Standard-config.yaml", "--force-Option".
_FIRST_NOUNS = re.compile(r"\A(?:[A-ZÄÖÜ][^\W\d_]++-)++(?=[^A-Z]|\w*[\d_.])")
_LAST_NOUN = re.compile(r"-[A-ZÄÖÜ](?:[a-zäöüß]++|[A-Z]{2,4})\Z")
_ORDINAL = re.compile(r"st|nd|rd|th|['’]?[ıiuü]?nc[ıiuü]|\. [a-zçğıöşü]")
_STEM = re.compile(r"(?<![^\W_])[^\W_]{3}")
_STEP = re.compile(
    r"(?i)\b(?:steps?|items?|points?|options?|adım|madde) (?:\d+(?:, | and |[-–]))*\Z"
)


class TextComparison:
    """The literals of an original and of a reply, side by side."""

    def __init__(self, original: Inventory, reply: Inventory, told: Inventory) -> None:
        """`told` is all that the agent was told, the original included."""
        self.original, self.reply, self._told = original, reply, told
        self._translated = original.translated
        self._searches = _SEARCHES

    def lost(self) -> list[Literal]:
        distinct = {form(one): one for one in reversed(self.original.literals)}
        return sorted(
            (literal for literal in distinct.values() if not self._is_kept(literal)),
            key=lambda literal: literal.start,
        )

    def invented(self) -> list[Literal]:
        by_text = {
            literal.text: literal
            for literal in self._added
            if literal.kind in _NEVER_INVENTED and not self._was_told(literal)
        }
        return list(by_text.values())

    @cached_property
    def _added(self) -> list[Literal]:
        """The reply's literals, with those inside any new code or new `name=value`."""
        literals = []
        for literal in self.reply.literals:
            inside: Iterable[Literal] = ()
            if literal.kind not in CODE:
                literals.append(literal)
                if self._is_new_assignment(literal):
                    inside = scan.bare(literal.text.replace("=", " "))
            elif literal.text not in self.original.code:
                inside = self.reply.inner[literal.text]
            literals += [replace(one, start=literal.start, end=literal.end) for one in inside]
        return literals

    def _is_new_assignment(self, literal: Literal) -> bool:
        assigns = literal.kind == "identifier" and "=" in literal.text
        return assigns and literal.text not in self._told.facts

    def _is_kept(self, literal: Literal) -> bool:
        if literal.kind == "code block":
            languages = self.reply.code.get(literal.text, set())
            return bool(languages) and (not literal.unit or bool(languages & {literal.unit, ""}))
        if literal.kind == "code":
            return literal.text in self.reply.code or literal.text in self._new_code_lines
        if self._is_relabelled(literal):
            return False
        if literal.kind == "version" and self._is_version_kept(literal):
            return True
        if literal.kind in QUANTITIES:
            return self._is_quantity_kept(literal)
        return literal.text in self._texts or self._stands_anyway(literal)

    @cached_property
    def _texts(self) -> set[str]:
        return {literal.text for literal in (*self.reply.everything, *self._added)}

    @cached_property
    def _new_code_lines(self) -> set[str]:
        """The lines of the reply's new code, into which a command may have been moved."""
        added = (text for text in self.reply.code if text not in self.original.code)
        return {line.strip().removeprefix("$ ") for text in added for line in text.split("\n")}

    @cached_property
    def _unspaced_suffixes(self) -> set[str]:
        """The reply's words without their apostrophe: "GitHubda" rightly becomes "GitHub'da"."""
        return {stem + suffix for stem, suffix in _APOSTROPHE.findall(self.reply.text)}

    def _stands_anyway(self, literal: Literal) -> bool:
        """Whether the reply has it in company that hides it from the scan: "-rf" opening a line.

        Each search of the whole reply uses up one of `_searches`.
        """
        if literal.text in self._unspaced_suffixes:
            return True
        if self._is_in_compound(literal):
            return True
        numbered = (
            literal.kind == "identifier" or (literal.kind == "ticket" and self._translated)
        ) and _NUMBERED.fullmatch(literal.text)
        if (
            numbered
            and (self._translated or "-" in literal.text)
            and numbered.groups() in self.reply.numbered_names
        ):
            return True
        # "#412" is "Nr. 412", and "GitHub's" is "GitHubs".
        if self._translated and self._respellings(literal) & self._texts:
            return True
        if self._translated and self._is_alternative(literal):
            return True
        if literal.kind == "URL":
            linked = [f"{scheme}://{literal.text}" for scheme in ("http", "https")]
            linked += _with_other_end(literal.text)
            return any(url in self._texts for url in linked)
        if not self._searches or len(literal.text) > _SEARCHED_LENGTH:
            return False
        self._searches -= 1
        # Markdown may escape an underscore.
        text = re.escape(literal.text).replace("_", r"\\?_")
        # "test.next" may have been two sentences that lacked a space.
        if literal.kind == "identifier" and re.fullmatch(r"[A-Za-z]+\.[A-Za-z]+", literal.text):
            text += "|(?i:" + text.replace(r"\.", r"[.,;:!?]\s+") + ")"
        alone = rf"(?<![\w/.\\@$#{{<-])(?:{text})(?![\w}}>/]|[.\\:@#+=-]\w)"
        return bool(re.search(alone, self._spaced_reply))

    @staticmethod
    def _respellings(literal: Literal) -> set[str]:
        if literal.kind == "ticket":
            return {literal.text.removeprefix("#")}
        if re.fullmatch(r"\d[DB]", literal.text):  # Turkish has 3B for 3D.
            return {f"{literal.text[0]}D", f"{literal.text[0]}B"}
        is_name = (
            literal.kind == "identifier" and literal.text.isalnum() and literal.text[0].isupper()
        )
        return {literal.text + "s", literal.text.removesuffix("s")} if is_name else set()

    @cached_property
    def _spaced_reply(self) -> str:
        """The reply with spaces for Chinese, which puts none around a literal."""
        return re.sub(r"[\u2e80-\u9fff]+", " ", self.reply.prose)

    def _is_alternative(self, literal: Literal) -> bool:
        """Whether its slash says "or", as in "CPU/内存", and the reply has the word."""
        word = re.search(
            r"[\u4e00-\u9fff]/[A-Za-z]++(?![/.])|[A-Za-z]/[\u4e00-\u9fff]",
            self.original.near(literal, 1),
        )
        return (
            bool(word)
            and literal.text.count("/") == 1
            and literal.text.strip("/").lower() in self._words
        )

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall("[a-z]+", self.reply.prose.lower()))

    def _is_in_compound(self, literal: Literal) -> bool:
        own = _without_nouns(literal, self.original)
        # `X-Api-Key` and `X-Api-Token` share a stem, but are not one name.
        shared = {stem for stem in own & self._reply_stems if not stem.replace("-", "").isalpha()}
        return literal.text in self._reply_stems or bool(shared or own & self._texts)

    @cached_property
    def _reply_stems(self) -> set[str]:
        return {stem for one in self.reply.literals for stem in _without_nouns(one, self.reply)}

    def _is_version_kept(self, literal: Literal) -> bool:
        """Whether the reply has the version in another spelling.

        `v3` is "version 3", but `v2.4.1` is also a tag, which an editor must leave as it is.
        """
        number = literal.text.lstrip("vV")
        copies = self._in_reply.get(number, {}).values()
        if number == literal.text:
            return bool(copies)
        named = any(_VERSION_WORD.search(self.reply.near(some[0], 20)) for some in copies)
        return bool(copies) if self._translated else named and number.count(".") < 2

    @cached_property
    def _in_reply(self) -> Stated:
        return self.reply.index(self._added)

    @cached_property
    def _newly_spelt(self) -> Stated:
        """The numbers that the reply gives in words more often than the original does.

        The "zwei" that translates "two" does not stand for the 2 of "Chapter 2" as well.
        """
        spelt: Stated = {}
        for value, now in self.reply.in_words.items():
            was = self.original.in_words.get(value, {})
            if value == "1":
                # Articles come and go, so only those with a unit can be counted.
                spelt[value] = {
                    unit: some
                    for unit, some in now.items()
                    if not unit or len(set(some)) > len(set(was.get(unit, ())))
                }
            elif self.reply.copies_in_words(value) > self.original.copies_in_words(
                value, certain=True
            ):
                spelt[value] = now
        return spelt

    def other_words(self) -> Iterator[tuple[Literal, Literal]]:
        """Finds a number that stood twice, of which a translation spells one copy as another."""
        if not self._translated:
            return
        spelt = (some[0] for copies in self.reply.in_words.values() for some in copies.values())
        new = (
            one
            for one in spelt
            if one.text in _SMALL and not self._is_known(one.text) and not self._was_told(one)
        )
        if other := next(new, None):
            for value in sorted(_SMALL & self._newly_spelt.keys()):
                was = self.original.counts[value]
                if was > self.reply.counts[value] + self.reply.copies_in_words(value):
                    yield next(one for one in self.original.literals if one.text == value), other

    def added_signs(self) -> Iterator[Literal]:
        """The reply's "+12" for a plain 12. An editor may shorten "rose 12" so, in any words."""
        if not (self._translated and self.original.language) or "+" in self.original.prose:
            return
        for one in self.reply.literals:
            if one.kind == "number" and _PLUS_BEFORE.search(
                self.reply.prose, max(one.start - 1, 0), one.start
            ):
                copies = self.original.in_digits.get(one.text, {}).values()
                near = [self.original.near(some[0], 40) for some in copies]
                if near and not any(map(units.RISE.search, near)):
                    yield replace(one, start=one.start - 1)

    def _is_quantity_kept(self, literal: Literal) -> bool:
        place = literal.start + len(literal.text)
        ordinal = not literal.unit and _ORDINAL.match(self.original.text, place)

        def is_stated(value: str, unit: str) -> bool:
            if self._has(self._in_reply, value, unit, literal):
                return True
            if self._is_sign_in_words(literal, self.original, self.reply):
                return True
            # "1st" may become "first", and a translator spells out numbers as the language would.
            may_be_spelt = bool(ordinal or self._translated or self._is_one_spelt(value))
            return may_be_spelt and self._has(self._newly_spelt, value, unit, literal)

        if any(all(is_stated(*fact) for fact in way) for way in self.original.readings(literal)):
            return True
        name = re.search(
            r"([A-Za-z]{2,}+)[ \u00a0-]\Z",
            self.original.prose[max(literal.start - 20, 0) : literal.start],
        )
        is_joined = name and (name[1], literal.text) in self.reply.numbered_names
        return bool(is_joined) and not literal.unit and literal.text not in self._in_reply

    def _is_one_spelt(self, value: str) -> bool:
        """Whether a 1 may have become Turkish "bir", which is the article too."""
        is_one = value == "1" and self.reply.language == "tr"
        return is_one and self.reply.copies_in_words("1") > self.original.copies_in_words("1")

    @staticmethod
    def _is_sign_in_words(literal: Literal, text: Inventory, other_text: Inventory) -> bool:
        """Whether one text puts the other's minus in words.

        "A change of -30%" is "fell by 30%", unless the same words stand beside both.
        """
        signed, unsigned = (text, other_text) if literal.text[0] == "-" else (other_text, text)
        for value in text.values(literal):
            amount = value.removeprefix("-")
            if amount in signed.in_digits or f"-{amount}" in unsigned.in_digits:
                continue
            negative, plain = (
                [some[0] for some in side.in_digits.get(key, {}).values()]
                for side, key in ((signed, f"-{amount}"), (unsigned, amount))
            )
            for one, other in product(negative, plain):
                is_said = units.is_a_fall(unsigned.prose, other.start, other.end)
                if (
                    is_said
                    and units.agree(one.unit, other.unit)
                    and not units.is_a_fall(signed.prose, one.start, one.end)
                ):
                    return True
        return False

    def _has(self, stated: Stated, value: str, unit: str, literal: Literal) -> bool:
        seen = stated.get(value, {})
        # "It took 5 ms, and 5 is fine" may become "It took 5 ms".
        if not unit and seen.keys() & self.original.in_digits.get(value, {}).keys():
            return True
        return any(
            self._fits(literal, unit, other, its_unit)
            for its_unit, others in seen.items()
            for other in others[:_COPIES]
        )

    def _fits(self, literal: Literal, unit: str, other: Literal, its_unit: str) -> bool:
        """Whether the reply's copy of a number has the original's unit, or may do without it."""
        if unit and its_unit:
            return units.agree(unit, its_unit)
        named = unit or its_unit
        if not named or units.OPTIONAL in named:
            return True
        text, bare = (self.reply, other) if unit else (self.original, literal)
        if bare.kind != "number" or text.names_freely(named, bare):
            return True
        if named in units.LEADING and (unit or named == "percent"):
            return False
        if self._translated and not text.language:
            return True
        if self.original.neighbours(literal) == self.reply.neighbours(other):
            return not unit and text.names_freely(named, bare)
        if _UNKNOWN_UNIT.match(text.prose, bare.end):
            return True
        # "From 10 minutes down to 3" names its unit once.
        may_be_implied = not self._translated or named in _CALENDAR
        return may_be_implied and bool(units.meanings(named) & text.units)

    def other_units(self) -> Iterator[tuple[Literal, Literal]]:
        """Finds a number that stands more than once, of which one copy has a new unit."""
        for value, was in self.original.in_digits.items():
            now = self.reply.in_digits.get(value, {})
            if sum(map(len, (*was.values(), *now.values()))) < 3:
                continue
            gone, come = (
                {unit: len(some) for unit, some in copies.items()} for copies in (was, now)
            )
            for is_same in (str.__eq__, units.agree):
                for unit, its_unit in product(gone, come):
                    if is_same(unit, its_unit):
                        both = min(gone[unit], come[its_unit])
                        gone[unit] -= both
                        come[its_unit] -= both
            for unit, its_unit in product(gone, come):
                if gone[unit] and come[its_unit] and not self._was_spelt(value, unit, its_unit):
                    literal = _odd_one(was[unit], self.original, now.get(unit, []), self.reply)
                    other = _odd_one(
                        now[its_unit], self.reply, was.get(its_unit, []), self.original
                    )
                    if literal.scale and other.scale:
                        fits = literal.scale == other.scale and self._fits(
                            literal, literal.unit, other, other.unit
                        )
                    else:
                        fits = self._fits(literal, unit, other, its_unit)
                    if not fits:
                        yield literal, other

    def _was_spelt(self, value: str, unit: str, its_unit: str) -> bool:
        """Whether one side has this copy in words, so that it is in no count."""
        return (
            self._translated
            and its_unit != "percent"
            and unit in self.reply.in_words.get(value, ())
        ) or (its_unit in self.original.in_words.get(value, ()))

    def other_bounds(self) -> Iterator[tuple[Literal, Literal]]:
        """Finds changed bounds: `>=18` as `>18` or `18`, or "at least 18" as "at most 18"."""
        for value, was in self.original.in_digits.items():
            now = self._in_reply.get(value)
            if not now and self._translated:
                now = self.reply.in_words.get(value)
            if not now:
                continue
            ones, others = (
                [one for some in copies.values() for one in some[:_COPIES]] for copies in (was, now)
            )
            had = [(one, self.original.bounds(one)) for one in ones]
            has = [(one, self.reply.bounds(one)) for one in others]
            gone = [pair for pair in had if not any(_same_bound(pair, other) for other in has)]
            come = [pair for pair in has if not any(_same_bound(pair, other) for other in had)]
            if len(had) == len(has) > 1:
                # With as many copies as before, each answers to the one in its place.
                signs = [sorted(one.bound for one in some) for some in (ones, others)]
                if signs[0] != signs[1] and not (gone and come):
                    in_order = (sorted(some, key=lambda pair: pair[0].start) for some in (had, has))
                    yield from (
                        (a[0], b[0])
                        for a, b in zip(*in_order, strict=True)
                        if self._is_rebounded(a, b)
                    )
                    continue
            if gone and come and all(starmap(self._is_rebounded, product(gone, come))):
                yield gone[0][0], come[0][0]

    def _is_rebounded(self, old: tuple[Literal, set[str]], new: tuple[Literal, set[str]]) -> bool:
        (literal, had), (other, has) = old, new
        if _same_bound(old, new):
            return False
        if literal.bound and other.bound:
            return True
        if had and has:
            # "Not under 18" is "over 18", near enough, and "under 3 fails" is "at least 3 passes".
            negated = _NEGATION.search(
                self.original.near(literal, 40) + " " + self.reply.near(other, 40)
            )
            plain = (
                not negated
                or self.original.neighbours(literal)[1] == self.reply.neighbours(other)[1] != ""
            )
            if other.bound == "+":
                has = {">=", ">"}
            return plain and any(_OPPOSITE.get(bound) in has for bound in had)
        text, bare = (self.reply, other) if literal.bound else (self.original, literal)
        # A translator often puts a plus in words, but seldom words as a plus.
        adds_plus = self._translated and other.bound == "+"
        is_unread = self._translated and not text.language and text.neighbours(bare)[1]
        if not (literal.bound or other.bound) or (is_unread and not adds_plus):
            return False
        words = text.bounding_words(bare, own=adds_plus)
        if self.original.neighbours(literal) == self.reply.neighbours(other):
            words -= self.original.bounding_words(literal) & self.reply.bounding_words(other)
        if adds_plus:
            return not any(map(units.UPWARD.match, words))
        if "+" in (literal.bound, other.bound):
            return all(map(units.DOWNWARD.match, words))
        return not words

    def _is_relabelled(self, literal: Literal) -> bool:
        """Whether a number has another setting, period or month than it had.

        `5 MB/s` may be put in any words, but not as `5 MB/min`; nor `min=5` as `max=5`.
        """
        # In words, `retries=3` still speaks of retrying.
        stem = _STEM.match(literal.setting.lower())
        if stem and not self._translated and stem[0] not in self._stems:
            return True
        for sort, label in literal.labels():
            was, now = (
                set().union(
                    *(text.labels.get((sort, fact), ()) for fact in self.original.values(literal))
                )
                for text in (self.original, self.reply)
            )
            if sort == "month" and label in self.reply.units:
                continue
            if label not in now and now - was:
                return True
            if sort == "period" and not now and self._has_lost_period(literal):
                return True
        return False

    def _has_lost_period(self, literal: Literal) -> bool:
        """Whether a rate has become a plain amount.

        `5 MB/s` is not `5 MB`, though `100 req/s` is "100 RPS".
        """
        is_rate = re.search("/| per ", self.original.as_written(literal))
        if not is_rate or literal.period in self.reply.units:
            return False
        known = self.reply.language or not self._translated
        return bool(known) and not self._has_short_rate

    @cached_property
    def _has_short_rate(self) -> bool:
        return bool(
            re.search(
                r"(?i)[a-z]p[smh]\b|/ ?[smhd]\b|Hz|stundenk|时速|p\. ?a\.|/sa\b", self.reply.prose
            )
        )

    @cached_property
    def _stems(self) -> set[str]:
        return set(_STEM.findall(self.reply.text.lower()))

    @cached_property
    def _may_have_percentages(self) -> bool:
        spelt = any("percent" in its_units for its_units in self.original.in_words.values())
        return (
            spelt
            or "percent" in self._told.units
            or (self._translated and not self.original.language)
        )

    def _is_known(self, value: str) -> bool:
        """Whether the agent was told this value.

        The input is asked apart, since the prompt around it may be in another language.
        """
        texts = self.original, self._told
        return any(value in text.facts for text in texts) or any(
            value in text.in_words for text in texts
        )

    def _was_told(self, literal: Literal) -> bool:
        if literal.unit == "percent" and not self._may_have_percentages:
            return False
        if literal.text in self.original.counts:
            return True
        told = self._told
        if literal.text in told.facts or literal.text.removeprefix("#") in told.facts:
            return True
        if literal.kind == "URL":
            if told.facts.intersection(_with_other_end(literal.text)):
                return True
            place = without_scheme(literal.text)
            # A scheme may be added to a bare address or left out of a link's text, not changed.
            return place in told.facts and (
                "://" not in literal.text or place in told.counts or f"www.{place}" in told.counts
            )
        if literal.kind == "ticket":  # "HTTP 404" is "HTTP-404" in a German compound.
            return tuple(literal.text.split("-")) in told.numbered_names
        if literal.kind == "version":
            return self._is_known(literal.text.lstrip("vV"))
        if literal.kind not in QUANTITIES:
            return False
        if self._is_sign_in_words(literal, self.reply, self.original):
            return True
        ways = numbers.readings(literal, ".,")
        if any(all(self._is_known(value) for value, _ in way) for way in ways):
            return True
        named_step = _STEP.search(self.reply.text, max(literal.start - 30, 0), literal.start)
        refers = named_step or _ORDINAL.match(self.reply.text, literal.end)
        items = (told.item_numbers, self.reply.item_numbers)
        return bool(refers) and any(literal.text in known for known in items)


def _without_nouns(literal: Literal, text: Inventory) -> set[str]:
    stems = [literal.text]
    if (
        text.language in ("de", "")
        and literal.kind not in CODE
        and len(literal.text) < _SEARCHED_LENGTH
    ):
        while len(stems) < 4 and (noun := _LAST_NOUN.search(stems[-1])):
            stems.append(stems[-1][: noun.start()])
        stems += [_FIRST_NOUNS.sub("", stem) for stem in stems]
    return set(stems)


def _odd_one(
    copies: list[Literal], text: Inventory, others: list[Literal], other_text: Inventory
) -> Literal:
    """The copy whose neighbours no copy in the other text has."""
    places = {other_text.neighbours(one) for one in others}
    return next((one for one in copies if text.neighbours(one) not in places), copies[-1])


def _same_bound(one: tuple[Literal, set[str]], other: tuple[Literal, set[str]]) -> bool:
    """Whether two bounds agree. Signs must be the same; words need only point the same way."""
    signs = {one[0].bound, other[0].bound}
    if "" not in signs and "+" not in signs:
        return len(signs) == 1
    ways = [{bound[0].replace("+", ">") for bound in bounds} for _, bounds in (one, other)]
    return ways[0] == ways[1] or bool(ways[0] & ways[1])
