"""The values that a number, date or time may stand for, however a language writes it."""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal

from liftcheck.checks.literals import units
from liftcheck.checks.literals.scan import Literal

# A value and its unit.
Fact = tuple[str, str]
# One way to read a literal: facts, all of which the other text has to state.
Reading = tuple[Fact, ...]

_WRITTEN = {
    point: re.compile(
        rf"(?P<whole>-?(?:[1-9]\d{{0,2}}(?:[{group} \u00a0\u202f\u2009]\d\d\d(?!\d))++|\d++))"
        rf"(?:[{point}](\d++))?"
    )
    for group, point in (",.", ".,")
}
_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?:[:.](\d\d))?)?")
_DIGITS = re.compile(r"\d++(?:[.,]\d++)*+")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SECONDS |= {"month": 2_629_800, f"year {units.OPTIONAL}": 12 * 2_629_800}
_MONTH_NUMBER = f"calendar {units.OPTIONAL}"
# Longer runs of digits are compared only as written.
_LONGEST = 24

_COMMON_WORDS = {
    "en": re.compile(r"(?i)\b(?:the|and|is|are|of|to|it|with|for|you|we|this|that|at|by|from)\b"),
    "tr": re.compile(
        r"[ğışİŞ]|\w'[dt][ae]\b|\b(?:[Bb]ir|ve|[Bb]u|ile|var|yok|için|veya)\b"
        r"|yor|gerek|[ae]bilir|[dt][ıuü]r\b"
    ),
    "de": re.compile(
        r"(?i)[äß]|\b(?:der|die|das|und|ist|sind|mit|für|sie|wir|ein\w{0,2}|nicht|auf|im|zu|von|wird)\b"
    ),
    "zh": re.compile(r"[\u4e00-\u9fff]"),
    # Japanese, which shares characters with Chinese.
    "": re.compile(r"[\u3040-\u30ff]"),
}


@functools.lru_cache(maxsize=16)
def language(text: str) -> str:
    """Which of the four known languages the text is in, or nothing."""
    counts = {name: len(words.findall(text, 0, 4000)) for name, words in _COMMON_WORDS.items()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] and not counts[""] else ""


def readings(literal: Literal, decimal_marks: str) -> tuple[Reading, ...]:
    """Each way to read a number, a date or a time.

    With both marks, as in a translation, `1.500` is fifteen hundred or one and a half.
    """
    if literal.kind == "date":
        return (((literal.text, ""),), *(_dates(literal.text) if len(decimal_marks) > 1 else ()))
    return _number_readings(literal.text, literal.unit, literal.scale, decimal_marks)


@functools.lru_cache(maxsize=4096)
def _number_readings(text: str, unit: str, scale: str, decimal_marks: str) -> tuple[Reading, ...]:
    translated, amounts = len(decimal_marks) > 1, sorted(values(text, decimal_marks))
    spellings = [text, *amounts]
    if text.startswith("0") and (translated or units.month(unit)):
        spellings.append(text.removeprefix("0"))
    # A scale stays with the digits, so that "5 million" is not "5".
    facts = [(value, scale + unit.replace(" ", "-") if scale else unit) for value in spellings]
    for amount in amounts:
        facts += _converted(Decimal(amount.replace("·", ".")), unit, scale, translated)
    return tuple(
        (fact,) for fact in dict.fromkeys((*facts, *_on_the_clock(text, unit, translated)))
    )


def _converted(amount: Decimal, unit: str, scale: str, translated: bool) -> Iterator[Fact]:
    """Yields the amount multiplied out, as a plain sum of money, or in seconds."""
    if scale:
        yield _plain(amount.scaleb(units.SCALES[scale])), unit
        return
    for name in units.meanings(unit) & units.SCALES.keys():
        rest = " ".join(meaning for meaning in unit.split() if meaning != name)
        yield _plain(amount.scaleb(units.SCALES[name])), rest and f"{rest} {units.OPTIONAL}"
    if unit in units.LEADING and unit != "percent":  # "50,00 €" is 50 euros.
        yield _plain(amount), unit
    if translated and unit in _SECONDS:
        yield f"{_plain(amount * _SECONDS[unit])} s", ""


def _on_the_clock(text: str, unit: str, translated: bool) -> Iterator[Fact]:
    """Yields the times of day that it may be: `3 pm` is 3:00 pm, and 15:00."""
    clock, halves = _CLOCK.fullmatch(text), units.meanings(unit) & {"am", "pm"}
    if clock and (halves or ":" in text or (translated and not unit)):
        hour, minutes = int(clock[1]), f"{clock[2] or '00'}:{clock[3] or '00'}"
        yield f"{hour}:{minutes}", unit if len(halves) == 1 else ""
        if len(halves) == 1:
            yield f"{hour % 12 + 12 * ('pm' in halves)}:{minutes}", unit


def values(text: str, decimal_marks: str = ".,") -> set[str]:
    """The number's values, without grouping and with `·` for the decimal mark."""
    matches = (_WRITTEN[mark].fullmatch(text) for mark in decimal_marks if len(text) <= _LONGEST)
    return {
        re.sub(r"[^\d-]", "", parts["whole"]) + (f"·{parts[2]}" if parts[2] else "")
        for parts in matches
        if parts
    }


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}".replace(".", "·")


def inside(text: str) -> Iterator[str]:
    """Yields the numbers inside a literal, such as a URL's port or the 2 of `v2`."""
    for digits in _DIGITS.findall(text):
        yield digits
        yield from values(digits)


def _dates(text: str) -> Iterator[Reading]:
    """Yields each way to read a date: `03/04/2025` is in March or April."""
    if "T" in text:
        return
    if re.fullmatch(r"\d\d?\.\d\d?\.\d\d", text):
        text = f"{text[:-2]}20{text[-2:]}"
    if text.endswith("."):  # "am 15.3." has no year.
        day, month = map(int, text.split(".")[:2])
        yield _day_of_year(month, day)
        return
    first, second, third = map(int, re.split(r"[-/.]", text))
    orders = [(first, second, third)] if first > 31 else [(third, second, first)]
    if first <= 12 and "." not in text:
        orders.append((third, first, second))
    for year, month, day in orders:
        if 1 <= month <= 12:
            yield (str(year), ""), *_day_of_year(month, day)


def _day_of_year(month: int, day: int) -> Reading:
    return (str(month), _MONTH_NUMBER), (str(day), f"{units.MONTHS[month - 1]} {units.OPTIONAL}")


_NUMBER_WORDS = {
    "en": """
    zero 0 one 1 two 2 three 3 four 4 five 5 six 6 seven 7 eight 8 nine 9 ten 10 eleven 11 twelve 12
    thirteen 13 fourteen 14 fifteen 15 sixteen 16 seventeen 17 eighteen 18 nineteen 19 twenty 20
    thirty 30 forty 40 fifty 50 sixty 60 seventy 70 eighty 80 ninety 90 hundred 100 thousand 1000
    million 1000000 billion 1000000000 once 1 single 1 twice 2 double 2 doubled 2 both 2 triple 3
    tripled 3 dozen 12 first 1 third 3 fourth 4 fifth 5 sixth 6 seventh 7 eighth 8 ninth 9 tenth 10
    eleventh 11 twelfth 12 twentieth 20 dual 2 pair 2 couple 2 quad 4
    """,
    "tr": """
    sıfır 0 bir 1 tek 1 iki 2 üç 3 dört 4 dörd 4 beş 5 altı 6 yedi 7 sekiz 8 dokuz 9 on 10 yirmi 20
    otuz 30 kırk 40 elli 50 altmış 60 yetmiş 70 seksen 80 doksan 90 yüz 100 bin 1000 milyon 1000000
    milyar 1000000000 ilk 1 çift 2
    """,
    "de": """
    null 0 ein 1 eins 1 zwei 2 drei 3 vier 4 fünf 5 sechs 6 sieben 7 acht 8 neun 9 zehn 10 elf 11
    zwölf 12 sechzehn 16 siebzehn 17 zwanzig 20 dreißig 30 vierzig 40 fünfzig 50 sechzig 60
    siebzig 70 achtzig 80 neunzig 90 hundert 100 tausend 1000 million 1000000 milliarde 1000000000
    erst 1 dritt 3 siebt 7 beid 2 doppelt 2 dutzend 12 einzig 1 einzeln 1
    """,
}
_AMOUNTS = {
    name: {word: int(value) for word, value in re.findall(r"([^\W\d]+) (\d+)", words)}
    for name, words in _NUMBER_WORDS.items()
}
_ANY = {name: "|".join(sorted(words, key=len, reverse=True)) for name, words in _AMOUNTS.items()}
_PHRASES = {
    "en": re.compile(rf"\b(?:{_ANY['en']})(?:(?: and |[ -])(?:{_ANY['en']})){{0,7}}(?:fold)?\b"),
    "tr": re.compile(
        rf"\b(?:{_ANY['tr']})(?: ?(?:{_ANY['tr']})){{0,7}}"
        r"(?=(?:[ıiuü]?nc[ıiuü]\w*|[dt][ae]n?|[dt][ıiuü]r|ş?[ae]r|l[ıiuü]k?|[nys]?[aeıiuü]\w{0,3})?\b)"
    ),
    "de": re.compile(
        rf"\b(?:{_ANY['de']})(?:(?:und|e? (?=mill))?(?:{_ANY['de']})){{0,7}}"
        r"(?=(?:s?t?e[mnrs]?|n|s?tens|s?tel|mal\w*|fach\w*|einhalb|\w{3,8}ig\w{0,2}"
        r"|(?:minuten|stunden|tage|wochen|monats|jahres|zimmer|sterne|gänge|kern)\w+)?\b)"
    ),
}
_AND_A_HALF = re.compile(r" buçuk|einhalb| and a half|个?半")
_CHINESE_DIGITS = dict(
    zip("零〇一二两三四五六七八九双首", (0, 0, 1, 2, 2, *range(3, 10), 2, 1), strict=True)
)
_CHINESE_AMOUNTS = {**_CHINESE_DIGITS, "十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_CHINESE = re.compile(
    rf"(?!百分)(?P<whole>[{''.join(_CHINESE_AMOUNTS)}]{{1,16}})(?:点(?P<part>[零一二三四五六七八九]{{1,6}}))?"
)
# Words that state a number without naming it.
_IMPLIED = [
    (re.compile(pattern), value, unit)
    for pattern, value, unit in (
        (r"\b(?:an?|per|each|every|pro|jede[nrs]?|her)(?= \w)|[每单]", "1", None),
        (r"\bsecond\b(?<!\d second)", "2", ""),
        (r"\b(?:half|halved|yarısı|yarıya|hälfte|halbiert)|一半|减半|半价", "50", "percent"),
        (r"\b(?:half an?|halbe[ns]?|yarım)\b|半个?", "0.5", None),
        (r"viertelstunde|quarter of an hour|çeyrek saat|一刻钟", "15", "minute"),
        (r"\b(?:hex|hexade[cz]imal)", "16", ""),
        (r"\b(?:anderthalb|eineinhalb)\b", "1.5", None),
        (r"\b(?:noon|midday|mittags?|öğlen?)\b|中午", "12", "pm optional"),
        (r"\b(?:midnight|mitternacht|gece yarısı)|午夜", "12", "am optional"),
    )
]
_CAPITALISED = re.compile(r"\b[A-ZŞ][^\W\d]{2,12}")
_DECADE = re.compile(
    r"(?:(\d\d) ?世纪 ?)?(?<!\d)(\d0)(?: ?年代|er)|\b(1\d|20)(\d0)(?='?(?:s|er|l[ae]r))"
)
_HALF_BEFORE = re.compile(r"\bhalb (\w+)")
_CHINESE_CLOCK = re.compile(
    r"([一二两三四五六七八九十]{1,3})点(半|一刻|[零一二三四五六七八九十]{1,3}(?=分))"
)
_TENTHS = re.compile(
    r"(?<![\d.])([1-9一二两三四五六七八九])\.?([1-9一二三四五六七八九])? ?([折成])"
)


def in_words(text: str) -> Iterator[Literal]:
    """The numbers that a text gives in words, which another text may give in digits."""
    lower, written_in = text.replace("İ", "i").lower(), language(text)
    for name, phrases in _PHRASES.items():
        # "on", "bin" and "elf" are English words too.
        if name == "en" or written_in != "en":
            for match in phrases.finditer(lower):
                amounts = [_AMOUNTS[name][word] for word in re.findall(_ANY[name], match[0])]
                totals = {_total(amounts)}
                if name == "en":  # "two and three", "the first two"
                    totals |= {*amounts, _total(amounts[:-1] or amounts)}
                yield from (_spelt(text, match, str(total)) for total in totals)
    for match in _CHINESE.finditer(text):
        part = "".join(str(_CHINESE_DIGITS[digit]) for digit in match["part"] or "")
        for whole in _in_chinese(match["whole"]):
            yield _spelt(text, match, f"{whole}.{part}" if part else whole)
    yield from _implied(text, lower)
    yield from _chinese_idioms(text)
    yield from _times(text, lower)


def _implied(text: str, lower: str) -> Iterator[Literal]:
    for pattern, value, unit in _IMPLIED:
        for match in pattern.finditer(lower):
            if unit is not None:
                yield Literal("number", value, *match.span(), unit)
            elif (number := _spelt(text, match, value)).unit or number.scale:
                yield number
    for match in _CAPITALISED.finditer(text):
        if month := units.month(units.named(match[0])):
            value = str(units.MONTHS.index(month) + 1)
            yield Literal("number", value, *match.span(), _MONTH_NUMBER)


def _spelt(text: str, match: re.Match[str], value: str) -> Literal:
    end = match.end()
    if half := _AND_A_HALF.match(text, end):
        value, end = f"{value}.5", half.end()
    elif ending := re.match(r"(?:e[mnrs]?|n|t?en)\b", text[end : end + 4]):
        end += ending.end()
    unit, scale, start, stop = units.around(text, match.start(), end)
    # In "doubled to 3 GB" the unit is not that of both.
    unit = unit if (start, stop) != (match.start(), end) else ""
    if units.minus(text, match.start()) is not None and text[match.start() - 1] not in "-–":
        value = f"-{value}"
    return Literal("number", value, start, stop, unit, scale)


def _in_chinese(numerals: str) -> list[str]:
    amounts = [_CHINESE_AMOUNTS[numeral] for numeral in numerals]
    if max(amounts) < 10:  # 二〇二五 is a year, and 两三 is "two or three".
        return ["".join(map(str, amounts)), *map(str, amounts)]
    done = group = digit = 0
    for amount in amounts:
        if amount >= 10**4:
            done, group, digit = done + (group + digit or 1) * amount, 0, 0
        elif amount >= 10:
            group, digit = group + (digit or 1) * amount, 0
        else:
            digit = amount
    # 一万五 is 15,000.
    if len(amounts) > 2 and amounts[-2] > 10:
        digit *= amounts[-2] // 10
    return [str(done + group + digit)]


def _chinese_idioms(text: str) -> Iterator[Literal]:
    """Yields the numbers that Chinese idioms state.

    The 1990s are the 90s of century 20, 三成 is 30%, and 八折 is 20% off.
    """
    for match in _DECADE.finditer(text):
        if match[3]:
            stated = [str(int(match[3]) + 1), match[4]]
        else:
            stated = [f"{int(match[1] or 20) - 1}{match[2]}"]
        yield from (Literal("number", value, *match.span()) for value in stated)
    for match in _TENTHS.finditer(text):
        tens, ones, idiom = match.groups("0")
        share = 10 * int(_CHINESE_DIGITS.get(tens, tens)) + int(_CHINESE_DIGITS.get(ones, ones))
        percent = 100 - share if idiom == "折" else share
        yield Literal("number", str(percent), *match.span(), "percent")


def _times(text: str, lower: str) -> Iterator[Literal]:
    """Yields the times of day in words: German's "halb acht" is 7:30, as is 七点半."""
    for match in _HALF_BEFORE.finditer(lower):
        if hour := _AMOUNTS["de"].get(match[1]):
            yield Literal("time", f"{hour - 1 or 12}:30", *match.span())
    for match in _CHINESE_CLOCK.finditer(text):
        minutes = {"半": "30", "一刻": "15"}.get(match[2]) or _in_chinese(match[2])[0]
        time = f"{_in_chinese(match[1])[0]}:{minutes:0>2}"
        yield Literal("time", time, *match.span(), units.half_of_day(text, match.start()))


def _total(amounts: list[int]) -> int:
    done = current = 0
    for amount in amounts:
        if amount >= 1000:
            done, current = done + (current or 1) * amount, 0
        else:
            current = (current or 1) * amount if amount == 100 else current + amount
    return done + current


_NTH = """
    1 1st first ilk birinci erste 一; 2 2nd second ikinci zweite 二; 3 3rd third üçüncü dritte 三;
    4 4th fourth dördüncü son vierte 四
"""
_QUARTERS = {nth: names.split()[0] for names in _NTH.split(";") for nth in names.split()}
_QUARTER = re.compile(
    r"(?i)\b(?:([1-4])[QÇ]\b|Ç([1-4])\b|([1-4]\.|\w{3,8}+)"
    r"(?:[ -](?:quarters?|çeyre\w++|quartals?)|(?= (?:and|ve|und) \S{1,8}+ (?:quart|çeyre))))"
    r"|第? ?([1-4一二三四]) ?季度"
)


def with_short_quarters(text: str) -> str:
    """The text with `Q2` for "second quarter", "2. çeyrek" and the like."""

    def short(match: re.Match[str]) -> str:
        nth = match[match.lastindex or 0].replace("İ", "i").lower().removesuffix(".")
        number = _QUARTERS.get(nth) or _QUARTERS.get(nth[:-1])
        return match[0] if not number else f" Q{number} " if match[4] else f"Q{number}"

    return _QUARTER.sub(short, text)
