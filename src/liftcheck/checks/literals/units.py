"""What is said of a number: its sign, unit, scale, period and bound.

Units have one name in English, Turkish, German and Chinese: `5 min` is `5 dakika` and `5分钟`.
A name with spaces lists the things that it may mean.
"""

import functools
import re
from typing import NamedTuple

# Among a unit's meanings, this says that it may be left out, or may be no unit at all.
OPTIONAL = "optional"

# Name: forms that match as written; English words, which may be plural; Turkish stems.
_UNITS = """
percent: % Prozent 百分之; percent pct; yüzde
dollar: $ USD US-Dollar 美元 美金; dollar buck; dolar
euro: € EUR 欧元; euro; avro euro
pound: £ GBP lb lbs Pfund 英镑 磅; pound; sterlin
lira: ₺ TL TRY 里拉; lira; lira
yuan: ¥ CNY RMB JPY 元 日元 块钱 人民币; yuan yen;
nanosecond: ns Nanosekunde Nanosekunden 纳秒; nanosecond; nanosaniye
microsecond: µs μs Mikrosekunde Mikrosekunden 微秒; microsecond; mikrosaniye
millisecond: ms Millisekunde Millisekunden 毫秒; millisecond msec milli; milisaniye
second: s sn Sek Sekunde Sekunden 秒 秒钟; second sec; saniye
minute: dk dak Minuten 分钟; minute min; dakika
hour: h sa Std Stunde Stunden 小时 钟头; hour hr; saat
day: d Tag Tage Tagen Tages 天 工作日 自然日; day; gün
week: Woche Wochen 周 星期 礼拜; week wk; hafta
month: mo Monat Monate Monaten Monats 个月; month; ay
year optional: Jahr Jahre Jahren Jahres 年 岁 周岁 周年; year yr; yıl sene
bit: 比特; bit; bit
byte: B Oktett Oktette 字节; byte octet; bayt
kilobyte: KB kB kb Kb KByte kByte 千字节; kilobyte kbyte; kilobayt
megabyte: MB mb MByte 兆字节; megabyte meg; megabayt
gigabyte: GB gb GByte 吉字节; gigabyte gig; gigabayt
terabyte: TB tb TByte; terabyte; terabayt
petabyte: PB; petabyte; petabayt
KiB: KiB Ki; kibibyte; kibibayt
MiB: MiB Mi; mebibyte; mebibayt
GiB: GiB Gi; gibibyte; gibibayt
TiB: TiB Ti; tebibyte;
kilobit: Kbps kbps kBit; kilobit kbit; kilobit
megabit: Mb Mbps MBit; megabit mbit; megabit
gigabit: Gb Gbps GBit; gigabit gbit; gigabit
hertz: Hz 赫兹; hertz;
kilohertz: kHz; kilohertz;
megahertz: MHz; megahertz;
gigahertz: GHz; gigahertz;
pixel: px Pixeln 像素; pixel; piksel
million pixel: MP; megapixel; megapiksel
rem: rem;;
millimetre: mm Millimetern 毫米; millimetre millimeter; milimetre
centimetre: cm Zentimeter Zentimetern 厘米; centimetre centimeter; santimetre santim
metre: Metern 米; metre meter; metre
kilometre: km Kilometern Stundenkilometer 公里 千米; kilometre kilometer; kilometre
mile: mi mph Meile Meilen 英里; mile; mil
foot: ft feet Fuß 英尺; foot;
inch: inches Zoll 英寸; inch; inç
milligram: mg Milligramm 毫克; milligram; miligram
gram: g gr Gramm 克; gram; gram
kilogram: kg Kilogramm 公斤 千克; kilogram kilo; kilogram kilo
millilitre: ml mL 毫升; millilitre milliliter; mililitre
litre: l L Litern 升; litre liter; litre
tablespoon: tbsp Esslöffel 汤匙; tablespoon;
teaspoon: tsp Teelöffel 茶匙; teaspoon;
watt: W 瓦; watt;
kilowatt: kW 千瓦; kilowatt; kilovat
volt: V 伏; volt; volt
milliampere: mA 毫安; milliamp milliampere; miliamper
milliampere-hour: mAh 毫安时;;
celsius: °C ℃ 摄氏度; celsius;
fahrenheit: °F ℉ 华氏度; fahrenheit;
celsius fahrenheit optional: ° Grad 度; degree; derece
point optional: pt Punkte Punkten Prozentpunkte Prozentpunkten 百分点; point; puan
times optional: x × fach fache fachen mal 倍; fold; kat
am optional: am AM a.m A.M;;
pm optional: pm PM p.m P.M;;
am pm optional: Uhr o'clock;;
am pm point hour optional: 点 点钟 时;;
minute point optional: 分;;
bit optional: 位;;
yuan optional: 块;;
day optional: 日 号;;
month calendar optional: 月;;
minute metre million: m;;
thousand kilobyte KiB: k K;;
million megabyte MiB megabit: M 兆;;
gigabyte GiB gigabit optional: G;;
terabyte optional: T;;
thousand: Tsd Tausend 千; thousand; bin
myriad: 万;;
million: Mio Millionen 百万; million mn; milyon
ten-million: 千万;;
hundred-million: 亿;;
billion: Mrd Milliarde Milliarden; billion bn; milyar
trillion: Billionen 万亿; trillion; trilyon
"""
SCALES = {
    "thousand": 3,
    "myriad": 4,
    "million": 6,
    "ten-million": 7,
    "hundred-million": 8,
    "billion": 9,
    "trillion": 12,
}
_MONTHS = """
    January Januar Ocak; February Februar Şubat; March März Mart; April Nisan; May Mai Mayıs;
    June Juni Haziran; July Juli Temmuz; August Ağustos; September Eylül; October Oktober Ekim;
    November Kasım; December Dezember Aralık
"""
MONTHS = [names.split()[0] for names in _MONTHS.split(";")]
_SUFFIXES = r"(?:l[ıiuü][kğ]|l[ae]r|[dt][ae]n?|[dt][ıiuü]r|ki|[nys]?[ıiuü]n?|y?l?[ae]){0,3}"
# These only look like a Turkish unit with a suffix.
_NOT_SUFFIXED = "aynı bina binde bite biti saatleri saatlerinde günleri ayları"


def _lexicon() -> tuple[dict[str, str], dict[str, str]]:
    """The units by each exact form, and by each Turkish stem."""
    exact: dict[str, str] = {}
    stems: dict[str, str] = {}
    for line in _UNITS.strip().split("\n"):
        name, forms, english, turkish = re.split("[:;]", line)
        plurals = [f"{word}s" for word in english.split()]
        exact |= dict.fromkeys([*forms.split(), *english.split(), *plurals], name)
        stems |= dict.fromkeys(turkish.split(), name)
    for *names, turkish in map(str.split, _MONTHS.split(";")):
        name = f"{names[0]} {OPTIONAL}"
        exact |= {form[:letters]: name for form in names for letters in (3, 4, None)}
        stems[turkish] = name
    return exact | dict.fromkeys(_NOT_SUFFIXED.split(), ""), stems


_EXACT, _STEMS = _lexicon()
_SUFFIXED = re.compile(f"({'|'.join(sorted(_STEMS, key=len, reverse=True))}){_SUFFIXES}")
# As in "14-tägig", "Werktage" and "hourly".
_DERIVED = {
    "percent": r"prozent(?!p).*|percentages?",
    "second": r"sekünd.*",
    "minute": r"minüt.*",
    "hour": r"stünd.*|.+stunden|hourly",
    "day": r"tägig.*|täglich.*|.+[sk]tage?n?|kalendertage?n?|daily",
    "week": r"wöch.*|weekly",
    "month": r"monat(?:ig|lich).*|monthly",
    f"year {OPTIONAL}": r"jähr.*|yearly|annual(?:ly)?",
}
_CHINESE = "|".join(
    sorted((form for form in _EXACT if "\u4e00" <= form[0] <= "\u9fff"), key=len, reverse=True)
)
_LETTERS = r"[A-Za-zµμ\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f]{1,24}+"
_GAP, _EMPHASIS = r"[ \n\u00a0\u202f\u2009]", r"[*_`]{0,3}+"
# These open longer words: 升级 is "upgrade", 克隆 "clone" and 元素 "element".
_NO_UNIT = "升级|克隆|元素|元数据|元组|周期|时间|分[区支片配别之为]|位[于置]|日志|度量|点击|天气"

_AFTER = re.compile(
    rf"(?:st|nd|rd|th|\.(?= [A-Z])|,[-–])?\+?{_EMPHASIS}"
    rf"(?:{_GAP}?{_EMPHASIS}(?P<sign>[%€₺£℃℉]|° ?[CF]\b|°|\$(?![A-Za-z0-9{{(]))(?!\d)"
    rf"|{_GAP}?[多余]?(?:个(?!月))?(?!{_NO_UNIT})(?P<chinese>{_CHINESE})"
    r"|(?: of(?= [A-Z])"
    r"| (?:business|working|calendar|full|more|percentage|iş|weitere)(?= )"
    r"| (?:degrees|Grad)(?= Celsius| Fahrenheit))?"
    rf"(?:{_GAP}|-)?{_EMPHASIS}"
    rf"(?P<word>per cent|US-Dollar|o'clock|[apAP]\.[mM]\b|{_LETTERS})(?![0-9²³]|_[A-Za-z]))"
)
_BEFORE = re.compile(
    rf"(?:(?P<sign>[%$€£₺¥]|百分之|人民币){_EMPHASIS}|(?<![\d%] )(?<!\d)(?P<spaced>[%$€£]){_GAP}"
    r"|(?P<word>[Yy]üzde|USD|EUR|GBP|[A-Z][a-z]{2,8})(?:(?<=\b\w{3})(?<!May)\.)? )-?\Z"
)
LEADING = ("percent", "dollar", "euro", "pound", "lira", "yuan")
_TO = r"(?:[-–—~/x×→至到或和、]|->|to|and|or|by|through|ila|ile|ve|veya|bis|und|oder|auf)"
_NUMBER = r"\d(?:[.,:]?\d){0,20}+"
_RANGE = re.compile(
    rf"\.?(?:'[dt][ae]n(?= \d)|(?:, {_NUMBER}){{0,6}}+,? ?{_TO}) ?[%$€]?-?{_NUMBER}"
)
_RANGE_START = re.compile(r"(?P<sign>[%$€£]|[Yy]üzde )\d[\d.,]{0,20}+ ?(?:[-–]|ila) ?\Z")
_CHINESE_MONTH = re.compile(r"(?<!\d)(1[0-2]|0?[1-9]) ?月 ?(?:\d\d? ?[日号]? ?[-–—~至到和、] ?)?\Z")
_HALF_OF_DAY = re.compile(r"(?:(上午|早上|早晨|凌晨)|下午|晚上|傍晚) ?\Z")

_PER = re.compile(
    rf"(?: per (?:user|seat|person)(?= per ))?"
    rf"(?:[ ]?{_LETTERS}){{0,2}}?(?: ?/ ?| (?:per|an?|each|every|pro|je|im|am) )"
    rf"(?P<word>{_LETTERS})"
    rf"|[\u4e00-\u9fff]{{0,3}} ?[/每](?P<chinese>{_CHINESE})"
)
_PER_BEFORE = re.compile(
    r"(?<!\d )\b(?P<word>\w{2,10}[dt][ae]) (?:en (?:fazla|çok|az) )?\Z"
    rf"|每个?(?P<chinese>{_CHINESE})(?:(?!每)[\u4e00-\u9fff]){{0,6}} ?\Z"
    r"|\b[Pp]ro (?P<german>\w{3,8})(?: [^\W\d]{1,12}){0,3} \Z"
)
_PERIODS = ("millisecond", "second", "minute", "hour", "day", "week", "month", "year")
_MENTION = re.compile(rf"[%$€£₺¥℃℉]|°[CF]?|百分|{_CHINESE}|[A-Z]?[a-zäöüßçğıöşü]++|[A-Z]++")


class Measure(NamedTuple):
    unit: str
    scale: str
    start: int
    end: int


@functools.lru_cache(maxsize=4096)
def named(word: str) -> str:
    """The unit that this word or sign stands for, or nothing."""
    lower = word.lower()
    if word in _EXACT or (len(word) > 2 and lower in _EXACT):
        return _EXACT[word if word in _EXACT else lower]
    if suffixed := _SUFFIXED.fullmatch(word) or _SUFFIXED.fullmatch(lower):
        return _STEMS[suffixed[1]]
    return next((name for name, form in _DERIVED.items() if re.fullmatch(form, lower)), "")


def meanings(unit: str) -> set[str]:
    return set(unit.split()) - {OPTIONAL}


def month(unit: str) -> str:
    """The month that this unit is, or nothing."""
    name = unit.partition(" ")[0]
    return name if name in MONTHS else ""


def agree(one: str, other: str) -> bool:
    """Whether both can mean the same."""
    # Chinese has one word for a day and for a day of the month.
    is_date = f"day {OPTIONAL}" in (one, other) and (month(one) or month(other))
    return one == other or bool(is_date or meanings(one) & meanings(other))


def mentioned(text: str) -> set[str]:
    """Every unit that this text names, with a number or without."""
    words = {word for word in _MENTION.findall(text) if len(word) > 1 or not word.isascii()}
    # German has them inside longer words: "Gehminuten", "Fünfjahresplan".
    inside = re.findall("(?i)(?<!milli)sekunde|minute|stunde|tage|woche|monat|jahr", text)
    words |= {word.title() for word in inside}
    words |= set(re.findall(r"[%$]|(?<=\()[a-z](?=\))", text))
    words |= {"%"} if "百分" in words else set()
    return {meaning for word in words for meaning in meanings(named(word))}


def around(prose: str, start: int, end: int) -> Measure:
    """The unit and scale of the number that stands here, and the place of all together."""
    before = _BEFORE.search(prose, max(start - 12, 0), start)
    lead = _unit_in(before)
    unit, scale, stop = _following(prose, start, end)
    if before and lead in LEADING:
        # After a currency, the m of "$5m" is no metre.
        short = {"byte": "billion"}.get(unit) or next(iter(meanings(unit) & SCALES.keys()), "")
        return Measure(lead, scale or short, before.start(), stop if scale or short else end)
    if before and not unit and month(lead) and end - start <= 2:
        return Measure(lead, "", before.start(), end)
    if unit or scale:
        return Measure(_in_chinese_order(prose, start, unit), scale, start, stop)
    if ":" in prose[start:end] and (half := half_of_day(prose, start)):
        return Measure(half, "", start, end)
    # In "5-10 ms" and "%5-10" the unit may be that of both.
    if other := _RANGE.match(prose, end):
        unit, scale, _ = _following(prose, other.end() - 1, other.end())
    elif first := _RANGE_START.search(prose, max(start - 32, 0), start):
        unit = named(first["sign"].strip())
    shared = f"{unit} {scale}".split()
    return Measure(" ".join(dict.fromkeys([*shared, OPTIONAL])) if shared else "", "", start, end)


def _following(prose: str, start: int, end: int) -> tuple[str, str, int]:
    """The unit and the scale that follow a number, and where they end."""
    after = _AFTER.match(prose, end)
    unit = _unit_in(after)
    # A full stop ends the sentence, but for German's "15. März".
    is_month = month(unit)
    if not after or not unit or (after[0][0] == "." and not is_month):
        return "", "", end
    if (is_month and end - start > 2) or after[0].endswith(("ly", "lich")):
        return "", "", end
    if unit in SCALES:
        has_full_stop = prose.endswith(("Tsd.", "Mio.", "Mrd."), 0, after.end() + 1)
        counted = _AFTER.match(prose, after.end() + has_full_stop)
        name = _unit_in(counted)
        return name, unit, counted.end() if counted and name else after.end()
    # "500s" and "1990s" may be plurals.
    if after[0] == "s" and (end - start > 2 or prose.endswith(("the ", "'"), 0, start)):
        unit += f" {OPTIONAL}"
    return unit, "", after.end()


def _in_chinese_order(prose: str, start: int, unit: str) -> str:
    """The unit, given that Chinese puts the month or the half of the day before the number."""
    is_day = unit == f"day {OPTIONAL}"
    if is_day and (before := _CHINESE_MONTH.search(prose, max(start - 14, 0), start)):
        return f"{MONTHS[int(before[1]) - 1]} {OPTIONAL}"
    return (half_of_day(prose, start) or unit) if unit.startswith("am pm") else unit


def month_of_year(prose: str, start: int, end: int) -> str:
    """The month in "March 2025"."""
    is_year = end - start == 4 and prose[start:end].isdecimal()
    return month(_unit_in(_BEFORE.search(prose, max(start - 12, 0), start))) if is_year else ""


def half_of_day(prose: str, start: int) -> str:
    half = _HALF_OF_DAY.search(prose, max(start - 3, 0), start)
    return f"{'am' if half[1] else 'pm'} {OPTIONAL}" if half else ""


def period(prose: str, start: int, end: int) -> tuple[str, int, int]:
    """What a rate is counted by, as in `5 MB/s`, "5 calls a minute" and "günde 5 kez"."""
    for match in (_PER.match(prose, end), _PER_BEFORE.search(prose, max(start - 40, 0), start)):
        name = _unit_in(match).partition(" ")[0]
        if match and name in _PERIODS:
            return name, min(start, match.start()), max(end, match.end())
    return "", start, end


def _unit_in(match: re.Match[str] | None) -> str:
    return named(match[match.lastindex or 0].replace(" ", "")) if match else ""


# A minus follows a space, a bracket, a quote or emphasis that opens; elsewhere it is a hyphen.
_MINUS = re.compile(
    r"(?:(?<![^\s(\[=:,;|<>≤≥~\0\"“„'‘\u2e80-\u9fff\uff00-\uffef])(?<!\d )(?<!\d[年月日号点时天个])"
    rf"{_EMPHASIS}|(?<=[%$€£])(?<!\d.))(?P<sign>[-−–]){_EMPHASIS}[%$€£₺¥]?\Z"
    r"|(?<!\d )(?<!or )(?P<word>\b(?:[Mm]inus|[Nn]egative|[Ee]ksi) (?:%|yüzde )?|零下 ?|负)\Z"
)
_TIGHT_BULLET = re.compile(r"^-[^\W\d]", re.M)


def minus(prose: str, start: int) -> int | None:
    """Where the minus of the number that starts here stands, if it has one."""
    match = _MINUS.search(prose, max(start - 16, 0), start)
    if not match:
        return None
    place = match.start("sign" if match["sign"] else "word")
    opens_line = not place or prose[place - 1] == "\n"
    if opens_line and _TIGHT_BULLET.search(prose, max(start - 300, 0), start + 300):
        return None
    return place


# A lone > may also close a tag, end an arrow or open a quotation.
_SIGN = re.compile(
    rf"([<>]=|\+/-|[≤≥<±]|(?:(?<=[^\s>] )|(?<=[(\u4e00-\u9fff])|(?<=\s\*\*))>){_GAP}?{_EMPHASIS}\Z"
)
_PLUS = re.compile(rf"{_EMPHASIS}\+(?![A-Za-z0-9+(]| \d)")
_IN_ASCII = {"≤": "<=", "≥": ">=", "+/-": "±"}


def bound_by_sign(prose: str, start: int, end: int) -> tuple[str, int, int]:
    """The bound in `>=18`, `±2` or `18+`, with the place of sign and number together."""
    if sign := _SIGN.search(prose, max(start - 7, 0), start):
        return _IN_ASCII.get(sign[1], sign[1]), sign.start(), end
    if plus := _PLUS.match(prose, end):
        return "+", start, plus.end()
    return "+" if re.search(r"\d\+", prose[start:end]) else "", start, end
