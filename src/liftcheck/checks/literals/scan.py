"""Finds the literals of a text, in one pass."""

import functools
import re
from collections.abc import Iterator
from typing import Literal as OneOf
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from liftcheck.checks.literals import markdown, units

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
    "revision",
    "ticket",
    "placeholder",
    "term",
    "number",
    "date",
    "time",
]
QUANTITIES: frozenset[Kind] = frozenset({"number", "date", "time"})
CODE = ("code", "code block")


class Literal(Struct, frozen=True):
    """A piece of text that an edit must leave as it is."""

    kind: Kind
    # What is compared: code without its backticks, a number without its unit.
    text: str
    start: int
    end: int
    # A number's unit or month, under one name for all languages; a block's language.
    unit: str = ""
    # The "million" of "5 million".
    scale: str = ""
    # What else is said of a number, which an edit may put in words but not change:
    # the setting that it is the value of (`p50=12`), the period of its rate (`/s`), the sign
    # that makes it a bound (`>=18`), and the month before a year.
    setting: str = ""
    period: str = ""
    bound: str = ""
    month: str = ""

    def labels(self) -> list[tuple[str, str]]:
        every = ("setting", self.setting), ("period", self.period), ("month", self.month)
        return [pair for pair in every if pair[1]]


# Latin letters only, since Chinese and Japanese put no space around a literal.
_W = r"0-9A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f"
_CJK = r"\u2e80-\u9fff\uac00-\ud7af"
_URL_SIGN = rf"[^\s\0<>\"`|\\“”‘’«»—…{_CJK}\uff00-\uffef\]]"
# Every repeat is possessive or bounded, which keeps the time linear.
_TOKEN = re.compile(
    rf"""
    (?:[A-ZÇĞİÖŞÜ]?[a-zçğıöşü]++[,.;:!?]?\s++)++
  | (?P<URL>(?:[A-Za-z][A-Za-z0-9+]{{1,20}}+://|www\.(?=\w)|mailto:(?=\w)|git@(?=\w))
        (?:{_URL_SIGN}|\](?![(\[])|(?<=[/=\#])[\u3040-\u9fff\uac00-\ud7af]++)++)
  | \]\((?![A-Za-z]{{2,20}}:)(?P<target>[^\s\0()<>]{{1,500}}+)(?=[ )])
  | (?P<placeholder>
        \$?\{{\{{[^{{}}\n\0]{{1,100}}+\}}\}}\}}? | \{{%[^{{}}\n\0]{{1,100}}+\}}
      | [$%\#]?\{{[^\s{{}}\0"']{{0,60}}+\}} | \$\([^\s()\0]{{1,60}}+\) | \$[A-Za-z_][{_W}]*+
      | (?<![{_W}%])%(?:[A-Z_]{{2,40}}+%
           |(?:\(\w{{1,40}}+\)|\d\$)?[-+0]?\d?(?:\.\d)?[sdfvq@](?![{_W}]))
      | <(?!(?:br|p|b|i|em|strong|code)>)[A-Za-z][\w-]{{0,40}}+(?:\ \w{{1,20}}+){{0,3}}+>
      | \[[A-Z][A-Z_ ]{{2,40}}+\](?![(\[:]) )
  | (?<![{_W}\-\0)\]])(?<![{_W}\0-]["“”«»*'’])(?<![{_W}][:+.])(?P<flag>
        (?:--[A-Za-z]|-[A-Za-z](?![{_W}]*+-(?!\w)))(?:[A-Za-z0-9_]|[-.](?=[A-Za-z0-9]))*+(?![{_W}])
        (?:=(?:"[^"\n\0]{{0,100}}+"
           |[^\s\0"'’“”«»)\]*,;.!?{_CJK}\uff00-\uffef]|[,;.*](?=\w))++)? )
  | (?<![\w.-])(?P<pin>[a-z][\w-]{{1,60}}+(?:[=<>~!]=|@[\^~])\d++(?:\.[0-9a-z]++)++)
  | (?P<revision>(?:(?:[a-z]{{1,20}}+/)?(?:[A-Z_]{{0,12}}HEAD|main|master|develop|stash)
        |(?=[a-f]{{0,40}}+\d)[0-9a-f]{{7,40}}+|v\d[\d.]{{0,20}}+)
        (?:[~^](?<!~~)(?!~)\d*+|@\{{\w{{1,20}}+\}})++)
  | (?P<clock>(?P<hour>[0-2]?\d)\ ?[点时]\ ?(?:半|(?P<minute>[0-5]?\d)(?!\d)(?:\ ?分)?))
  | (?:(?<=\b[Aa]m\ )|(?<=\b[Vv]om\ )|(?<=\bzum\ ))
        (?P<day>[0-3]?\d\.(?:1[0-2]|0?[1-9])\.(?:\d\d)?)(?!\d)
  | (?P<myriads>\d{{1,4}}亿\d{{1,4}}万|\d{{1,4}}万\d千)
  | (?P<grouped>\d{{1,3}}+(?:[\u00a0\u202f\u2009]\d\d\d(?!\d))++(?:[.,]\d++)?)
  | (?P<word>
        (?:(?<![{_W}.)\]\0])(?:[A-Za-z]:(?=[\\/])|~(?=/)|\.\.?(?=[\\/])|[.@\#](?=[{_W}])|\*(?=\.\w)\.
           |(?<![\\/<>-])(?=[\\/]++[{_W}.{{])[\\/])|[{_W}])
        (?:[{_W}]|(?:/|\\(?!\s|$))(?!-|\w{{2,10}}+://)|(?:::|[.:@\#+=-])(?=[{_W}])(?!\w{{2,10}}+://)
           |(?<=\d),(?=\d)|[=:](?=/[{_W}])
           |(?<=[\\/])(?:\.\.(?=[\\/])|\$?\{{\w{{1,40}}+\}}|<[\w-]{{1,40}}+>|\*\*(?=/)|\*(?!\*)))*+
        (?P<call>\(\))?)
    """,
    re.X,
)
# The groups above that are literals as they stand.
_KINDS: dict[str, Kind] = {
    "target": "path",
    "placeholder": "placeholder",
    "revision": "revision",
    "pin": "version",
    "day": "date",
}
_NAME = re.compile(r"[^\W\d][\w.-]{2,}+=\Z")
# Full-width forms, one character for one, so that every place stays as it is.
_FULL_WIDTH = re.compile(
    r"[０-９Ａ-Ｚａ-ｚ％＄＋＜＞＝／～￥￡\u2011]|(?<=[\d０-９])[．：](?=[\d０-９])|－(?=[\d０-９])"
)
_SUFFIX = re.compile(r"'[a-zçğıöşü]{0,12}\Z")
_VERSIONED = re.compile(
    r"(?i)\b(?:version|versiyon|sürümü?|release|python|java|node|node\.js|go|ruby|php|perl|rust|tls"
    r"|ssl|http|oauth|ubuntu|debian|alpine|macos|ios|android|postgres(?:ql)?|mysql|redis|django"
    r"|rails|react|kubernetes|terraform|typescript)[ /]\Z"
)
_CLOSERS = {")": "(", "]": "[", "}": "{"}


def narrowed(text: str) -> str:
    """The text with ordinary characters for its full-width ones."""
    return _FULL_WIDTH.sub(lambda match: normalize("NFKC", match[0]).replace("\u2010", "-"), text)


def scan(text: str) -> list[Literal]:
    """The text's literals: its code, then those of the text around that."""
    code = [
        Literal("code" if language is None else "code block", content, start, end, language or "")
        for content, start, end, language in markdown.code(text)
    ]
    prose = blanked(narrowed(text), [(literal.start, literal.end) for literal in code])
    prose = blanked(prose, markdown.item_numbers(prose))
    return [literal for literal in code if literal.text] + list(bare(prose))


def bare(prose: str) -> Iterator[Literal]:
    """Yields the literals of a text in which no code or list is to be looked for."""
    for token in _TOKEN.finditer(prose):
        group = token.lastgroup
        if not group:
            continue
        text, start = token[group], token.start(group)
        if group == "word":
            yield from _in_word(prose, token)
        elif group == "URL":
            yield _literal("URL", _trimmed(text), start)
        elif group in _KINDS:
            yield _literal(_KINDS[group], text, start)
        elif group == "grouped":
            yield _bounded(prose, _quantity(prose, _literal("number", text, start)))
        elif group == "myriads":  # 1万5千 is 15,000.
            parts = re.findall(r"(\d+)(\D)", text)
            amounts = (int(count) * 10 ** units.SCALES[units.named(name)] for count, name in parts)
            yield Literal("number", str(sum(amounts)), *token.span())
        elif group == "clock":
            time = f"{token['hour']}:{token['minute'] or 30:0>2}"
            yield Literal("time", time, *token.span(), units.half_of_day(prose, start))
        elif not _is_ordinary_hyphen(prose, text, start):
            yield _literal("flag", text.rstrip("_"), start)


def _literal(kind: Kind, text: str, start: int) -> Literal:
    return Literal(kind, text, start, start + len(text))


def _in_word(prose: str, token: re.Match[str]) -> Iterator[Literal]:
    word, start = token["word"], token.start()
    if token["call"] and "/" not in word:
        name = word.lstrip("_") if word.count("__") != 2 else word
        yield _literal("identifier", name, token.end() - len(name))
    elif re.fullmatch(r"\.\d+", word):
        yield _bounded(prose, _quantity(prose, Literal("number", f"0{word}", start, token.end())))
    else:
        for literal in _classify(word.removesuffix("()"), start):
            is_quantity = literal.kind in ("number", "time")
            yield _bounded(prose, _quantity(prose, literal) if is_quantity else literal)


def _bounded(prose: str, literal: Literal) -> Literal:
    if literal.kind not in ("number", "version"):
        return literal
    bound, start, end = units.bound_by_sign(prose, literal.start, literal.end)
    return replace(literal, start=start, end=end, bound=bound) if bound else literal


def _quantity(prose: str, literal: Literal) -> Literal:
    """Widens a number to take in its sign, its unit and its labels."""
    text = literal.text
    unit, scale, start, end = units.around(prose, literal.start, literal.end)
    if literal.kind == "number" and (minus := units.minus(prose, literal.start)) is not None:
        text, start = f"-{text}", min(start, minus)
    name = _NAME.search(prose, max(start - 60, 0), start) if prose[start - 1] == "=" else None
    if "." in text and (not unit or units.OPTIONAL in unit) and _is_version(prose, literal):
        return Literal("version", text, literal.start, literal.end)
    period, start, end = units.period(prose, start, end)
    if not name:
        month = units.month_of_year(prose, literal.start, literal.end)
        return Literal(literal.kind, text, start, end, unit, scale, period=period, month=month)
    # With no unit it is read by a program, which takes `rate=0.2` but not `rate=0,2`.
    setting = name[0] if unit else name[0] + text
    return Literal(literal.kind, text, name.start(), end, unit, scale, setting, period)


def _is_version(prose: str, number: Literal) -> bool:
    """Whether a number is a version, as in Python 3.11, which no translation writes 3,11."""
    named = _VERSIONED.search(prose, max(number.start - 12, 0), number.start)
    about = named or prose.startswith(" sürüm", number.end)
    return bool(about and re.fullmatch(r"\d+\.\d\d?", number.text))


def _is_ordinary_hyphen(prose: str, text: str, start: int) -> bool:
    """Whether a hyphen opens no flag.

    Examples are "-Fix the build", typed with no space, and German's "Dateiname und -größe".
    """
    if text in ("-in", "-innen") and prose[start - 1] == "/":  # As in "Nutzer/-innen".
        return True
    opens_line = not start or prose[start - 1] == "\n"
    shortened = len(text) > 4 and prose.endswith((" und ", " oder ", " bzw. "), 0, start)
    is_word = len(text) > 3 and text.replace("-", "", 4 if shortened else 1).isalpha()
    return is_word and text[1] != "-" and (opens_line or shortened)


def _trimmed(url: str) -> str:
    """The URL without the sentence's punctuation, an unopened bracket or a Turkish suffix."""
    spare = {closer: url.count(closer) - url.count(opener) for closer, opener in _CLOSERS.items()}
    end, suffixed = len(url), False
    while end:
        last = url[end - 1]
        if last in ".,;:!?*_~'" or spare.get(last, 0) > 0:
            spare[last] = spare.get(last, 0) - 1
            end -= 1
        elif not suffixed and (suffix := _SUFFIX.search(url, max(end - 13, 0), end)):
            end, suffixed = suffix.start(), True
        else:
            break
    return url[:end]


def blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """The text with NUL in each span, which no literal can hold, so all else keeps its place."""
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], "\0" * (end - start)]
            position = end
    return "".join([*pieces, text[position:]])


def _choice(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_SHAPES: dict[Kind, str] = {
    "date": r"\d{4}([-/.])(?:0?[1-9]|1[0-2])\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2[12]\d{3}"
    r"|\d{4}-\d\d-\d\dT\d\d:[\d:.+Z-]++",
    "time": r"[0-2]?\d:[0-5]\d(?::[0-5]\d)?",
    "number": r"\d++(?:[.,]\d++)?|[1-9]\d{0,2}(?:(?:,\d\d\d)++(?:\.\d++)?"
    r"|(?:\.\d\d\d){2}|(?:\.\d\d\d)++,\d++|(?:\.\d\d\d)+\.000)",
    "version": r"(?:[vV]\d++(?:\.(?:\d++|x))*+|\d++(?:\.\d++)*+\.x|\d++(?:\.\d++){2,}+"
    r"|\d++\.\d++(?=-?(?:rc|alpha|beta)|[ab]\d))"
    r"(?i:[-.]?(?:rc|alpha|beta|dev|pre|post|next|canary|snapshot|preview|nightly)"
    r"(?:[.-]?\d++)*+|[ab]\d++|-\d(?:\w|-)*+)?(?:\+[\w.]++)?",
    "hash": r"(?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{7,}|(?=[A-F]*+\d)(?=\d*+[A-F])[0-9A-F]{7,}"
    r"|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
    "ticket": r"(?!(?:UTF|SHA|AES|ISO|RFC|GPT|RSA|COVID)-)[A-Z][A-Z0-9]++(?:-\d++)++"
    r"|(?:[\w.-]++/)?[\w.-]*+#\d++",
    "address": r"[\w.+-]*+@[\w-]++(?:\.[\w-]++)*+",
    "URL": r"(?:[a-z0-9-]++\.)+(?:com|org|net|io|dev|gov|edu|co|ai|tr|uk|de|eu|example)"
    r"(?::\d+)?(?:/.*)?",
}
_NUMBER_WITH_UNIT = re.compile(r"(\d[\d.,:]*+)([^\W\d_]++)")
_MEASURE = re.compile(r"\d++(?:[.,]\d++)?[^\W\d_]*+(?:/[a-z]{1,6})?")
_DIRECTORY = _choice(
    "src lib usr etc bin pkg cmd opt var tmp origin upstream refs dist vendor packages scripts docs"
    " tests assets components templates utils migrations application multipart"
)
_SHALLOW_DIRECTORY = _choice("app apps api test config public internal services modules deploy")
_BRANCH = _choice("feature feat fix bugfix hotfix release chore")
_PATH = re.compile(
    r"(?:[/~.\\@]|[A-Za-z]:[\\/]).*|.*(?:/|\\.*|[*{<].*|[./]\.\w[^/]*+|/[:.].*)"
    rf"|{_DIRECTORY}/(?!{_DIRECTORY}$|code$|examples$).+|src/.+|{_SHALLOW_DIRECTORY}/[^/]++/.+"
    rf"|{_BRANCH}/.*[-\d].*|(?:text/(?:html|plain|csv|css|xml)|image/(?:png|jpeg|gif|svg\+xml))"
)
_NOT_A_PATH = re.compile(r"w/|/[sh]|\d.*/[\d.,]*+\w*+|[A-Z][\w.]*+/[A-Z]\w*+\.js")
_FILE_NAME = re.compile(r".+\.[^\W\d]\w*+(?:[:#].*)?")
# `.js` is missing, since Node.js and Next.js are names.
_FILE_TYPES = _choice("ya?ml json toml ini cfg conf md txt csv log lock py sh sql xml html go rs")
_FILE = re.compile(rf".*\w\.{_FILE_TYPES}|\*?\.\w.*")
_ABBREVIATION = re.compile(r"(?:[^\W\d_]\.)++[^\W\d_]|(?i:ph\.d|[bm]\.sc|ltd\.şti|prof\.dr)")
# After a full stop with no space, these start a sentence; they name no member or file type.
_OPENER = re.compile(
    _choice("""
    the this that these then we i you they please but and also however so if when it he she my our
    your there what why how could let thanks thank still just nothing maybe anyway pls was were did
    does should bu ve ama sonra ancak bir lütfen ben biz sen siz bunu yani tekrar
    """),
    re.I,
)
# And these end one. The last are the endings of Turkish verbs.
_CLOSER = re.compile(
    _choice(r"""
    ok okay yes no thanks sorry done fine again too here there me you them yesterday tamam evet yok
    \w{2,}(?:d[iu][mk]?|[st]ti[mk]?|yor(?:u[mz])?|[ae]c[ae]k)
    """),
    re.I,
)
_HUMP = re.compile(r"[a-z][A-Z]|[A-Z]{3}[a-z]{2,}$")
# These only look like names in code.
_ORDINARY_WORD = re.compile(
    r"[YMQW]o[YMQW]|Wi-?Fi|MwSt|USt|PhD|[BM]Sc|PoC|ToS|ToDo|[kMG]Wh|mAh|\w+Innen|\w+_innen"
)
_HEADER = re.compile(
    r"(?:X(?!-Server|-Window)|Content|Cache|Retry|User(?=-Agent)|Set|Accept|If|Last)(?:-[A-Z][A-Za-z]*+)++"
)
_BEFORE_A_NUMBER = re.compile(
    "(?i)Q[1-4]|"
    + _choice("top mid pre post sub under over non tier level day step phase early late ilk")
)
# From the loosest to the tightest, which is the colon of a time: 09:14-09:52 is two times.
_PARTS = (r"[^/]", r"[^=]", r"\d:(?=\d\d)|[^:]", r"[^+#@]", r"[^-]", r"[^,]", r"[^.]", r"[^:]")
_JOINS = [re.compile(f"(?:{part})+") for part in _PARTS]
# As in "UTF-8-encoded" and "UTF-8-Datei".
_COMPOUND = re.compile(r"([^/=]+)-([^\W\d_]{2,})")
_DIMENSIONS = re.compile(r"\d++(?:x\d++)++")
_ACRONYM_AND_SUFFIX = re.compile(r"[A-Z]++(?:es$|l[ae]r|[dt][ae]n?|n?[iu]n)\w*+")
# No literal but a URL, a path or a key is this long, and those are kept whole anyway.
_LONGEST = 300


def _classify(word: str, start: int) -> Iterator[Literal]:
    """The literals in a run of letters, digits and the punctuation that joins them."""
    if not re.fullmatch(r"__[a-z]+(?:_[a-z]+)*__", word[:_LONGEST]):
        # Underscores at either end are Markdown's emphasis.
        start += len(word) - len(word.lstrip("_"))
        word = word.strip("_")
    if kind := "identifier" if len(word) > _LONGEST else _kind(word):
        yield _literal(kind, word, start)
    elif (attached := _NUMBER_WITH_UNIT.fullmatch(word)) and _is_suffix(attached[2]):
        yield from _classify(attached[1], start)
    elif (compound := _COMPOUND.fullmatch(word)) and not units.named(compound[2]):
        yield from _classify(compound[1], start)
        yield from _classify(compound[2], start + compound.start(2))
    elif parts := _parts(word):
        for part in parts:
            yield from _classify(part[0], start + part.start())
    elif _is_identifier(word):
        yield _literal("identifier", word, start)


@functools.lru_cache(maxsize=4096)
def _kind(word: str) -> Kind | None:
    if word.isalpha():
        return None
    for kind, shape in _SHAPES.items():
        if re.fullmatch(shape, word):
            return kind
    if "=" in word:
        name, _, value = word.partition("=")
        is_name = len(name) > 2 and not name[0].isdigit()
        return "identifier" if is_name and not _MEASURE.fullmatch(value) else None
    if "/" in word or "\\" in word:
        return "path" if _is_path(word) else None
    if _FILE.fullmatch(word):
        return "path"
    return "identifier" if _is_compound_name(word) else None


def _is_path(word: str) -> bool:
    """Whether a word with a slash is a path.

    A slash also joins alternatives (and/or, CI/CD, Deno/Node.js) and units (km/h).
    """
    if _NOT_A_PATH.fullmatch(word):
        return False
    *folders, name = word.split("/")
    if _FILE_NAME.fullmatch(name):
        return not _ABBREVIATION.fullmatch(name)
    technical = len(folders) > 1 and word.islower() and re.search(r"[_\d].*/", word)
    return bool(technical or _PATH.fullmatch(word))


def _is_compound_name(word: str) -> bool:
    """Whether its punctuation is part of it, as in `os.path`, `std::vec` and `us-east-1`."""
    if "::" in word or _HEADER.fullmatch(word) or re.fullmatch(r"#[a-z\d][\w-]*|#[\dA-F]+", word):
        return True
    if re.fullmatch(r"(?:UTC|GMT)[+-][\d:]+", word):
        return True
    if re.fullmatch(r"(?:[a-z][\w.-]*|\d+(?:\.\d+){3})[:@](?:v?\d[\w.:-]*|latest)", word):
        return True
    first, last = word.partition("-")[0], word.rpartition("-")[2]
    if "-" in word and re.fullmatch(r"[A-Za-z][\w.-]*", word) and _kind(first) != "version":
        numbered = any(map(str.isdigit, last)) and "-to-" not in word
        return (numbered and not _BEFORE_A_NUMBER.fullmatch(first)) or _is_dotted(last)
    return _is_dotted(word)


def _is_dotted(word: str) -> bool:
    if not re.fullmatch(r"[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)++", word, re.A):
        return False
    *owners, member = word.split(".")
    if _ABBREVIATION.fullmatch(word) or (_OPENER.fullmatch(member) and len(owners) == 1):
        return False
    if _CLOSER.fullmatch(owners[0]):
        return False
    # "finished.Next" lacks a space, while "fmt.Println" and "React.Component" are names.
    return not (member.istitle() and len(owners) == 1 and len(owners[0]) > 4 and word[0].islower())


def _parts(word: str) -> list[re.Match[str]]:
    if _DIMENSIONS.fullmatch(word) and not word.startswith("0x"):
        return list(re.finditer(r"\d+", word))
    for join in _JOINS:
        if word and not join.fullmatch(word):
            return list(join.finditer(word))
    return []


def _is_suffix(letters: str) -> bool:
    """Whether letters after a number are a suffix, as in 5ms and 3rd; 2FA and 5xx are names."""
    return letters != "xx" and (letters.islower() or bool(units.named(letters)))


def _is_identifier(word: str) -> bool:
    if _ORDINARY_WORD.fullmatch(word):
        return False
    if "_" in word or any(map(str.isdigit, word)):
        return True
    has_hump = _HUMP.search(word) and not _ACRONYM_AND_SUFFIX.fullmatch(word)
    return bool(has_hump) and not units.named(word)
