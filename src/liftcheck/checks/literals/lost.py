"""Decides which of the original's literals a reply has lost."""

import re
from functools import cached_property

from liftcheck.checks.literals import quantities
from liftcheck.checks.literals.compare import TextComparison
from liftcheck.checks.literals.inventory import Inventory, first_copies, form, with_other_end
from liftcheck.checks.literals.scan import CODE, QUANTITIES, Literal

# Each search reads the whole reply, so their number is bounded to keep the time linear.
_SEARCHES, _SEARCHED_LENGTH = 100, 300
_NEVER_SEARCHED = {*CODE, *QUANTITIES, "URL"}
_APOSTROPHE = re.compile(r"(?<!\w)(\w++)['’](\w++)")
# The name and the number of "Windows-11", which may also be written apart.
_NUMBERED = re.compile(r"([A-Z][A-Za-z]++)-?(\d++(?:\.\d++)*+)")
_VERSION_WORD = re.compile(r"(?i)version|release|sürüm|versiyon|版")
_CHINESE_CHOICE = re.compile(r"[\u4e00-\u9fff]/[A-Za-z]++(?![/.])|[A-Za-z]/[\u4e00-\u9fff]")
# German joins nouns to either end of a literal: "Standard-config.yaml", "--force-Option".
_FIRST_NOUNS = re.compile(r"\A(?:[A-ZÄÖÜ][^\W\d_]++-)++(?=[^A-Z]|\w*[\d_.])")
_LAST_NOUN = re.compile(r"-[A-ZÄÖÜ](?:[a-zäöüß]++|[A-Z]{2,4})\Z")


def lost(edit: TextComparison) -> list[Literal]:
    """The first copy of each literal that the reply lacks, in their order."""
    distinct = {form(literal): literal for literal in reversed(edit.original.literals)}
    spellings = _Spellings(edit)
    unseen = [literal for literal in distinct.values() if not _is_kept(literal, edit, spellings)]
    searchable = [
        literal
        for literal in unseen
        if literal.kind not in _NEVER_SEARCHED and len(literal.text) <= _SEARCHED_LENGTH
    ]
    hidden = set(filter(spellings.stands_alone, searchable[:_SEARCHES]))
    return sorted((old for old in unseen if old not in hidden), key=lambda old: old.start)


def _is_kept(literal: Literal, edit: TextComparison, spellings: "_Spellings") -> bool:
    if literal.kind == "code block":
        languages = edit.reply.code.get(literal.text, set())
        return bool(languages) and (not literal.unit or bool(languages & {literal.unit, ""}))
    if literal.kind == "code":
        return literal.text in edit.reply.code or literal.text in edit.new_code_lines
    if literal.kind in QUANTITIES:
        return quantities.is_kept(literal, edit)
    return literal.text in edit.reply_texts or spellings.has(literal)


class _Spellings:
    """The other ways in which a reply may hold a literal that is neither code nor a number."""

    def __init__(self, edit: TextComparison) -> None:
        self._edit, self._reply = edit, edit.reply

    def has(self, literal: Literal) -> bool:
        translated = self._edit.translated
        return (
            literal.text in self._without_apostrophes
            or not self._edit.reply_texts.isdisjoint(_respellings(literal, translated))
            or (literal.kind == "version" and self._has_version(literal))
            or self._is_in_compound(literal)
            or self._is_written_apart(literal)
            or (translated and self._is_alternative(literal))
        )

    def stands_alone(self, literal: Literal) -> bool:
        """Whether the reply has it in company that hides it from the scan: "-rf" opening a line."""
        # Markdown may escape an underscore.
        text = re.escape(literal.text).replace("_", r"\\?_")
        # "test.next" may have been two sentences that lacked a space.
        if literal.kind == "identifier" and re.fullmatch(r"[A-Za-z]+\.[A-Za-z]+", literal.text):
            text += "|(?i:" + text.replace(r"\.", r"[.,;:!?]\s+") + ")"
        alone = rf"(?<![\w/.\\@$#{{<-])(?:{text})(?![\w}}>/]|[.\\:@#+=-]\w)"
        return bool(re.search(alone, self._spaced))

    def _has_version(self, literal: Literal) -> bool:
        """Whether the reply has the version's number.

        `v3` is "version 3", but `v2.4.1` is also a tag, which an editor must leave as it is.
        """
        number = literal.text.lstrip("vV")
        copies = first_copies(self._edit.reply_numbers, number)
        if number == literal.text or self._edit.translated:
            return bool(copies)
        is_named = any(_VERSION_WORD.search(self._reply.near(copy, 20)) for copy in copies)
        return is_named and number.count(".") < 2

    def _is_in_compound(self, literal: Literal) -> bool:
        stems = _without_nouns(literal, self._edit.original)
        # `X-Api-Key` and `X-Api-Token` share a stem, but are not one name.
        shared = {stem for stem in stems & self._stems if not stem.replace("-", "").isalpha()}
        return literal.text in self._stems or bool(shared or stems & self._edit.reply_texts)

    def _is_written_apart(self, literal: Literal) -> bool:
        if self._edit.translated:
            may_be_apart = literal.kind in ("identifier", "ticket")
        else:
            may_be_apart = literal.kind == "identifier" and "-" in literal.text
        numbered = _NUMBERED.fullmatch(literal.text) if may_be_apart else None
        return numbered is not None and numbered.groups() in self._reply.numbered_names

    def _is_alternative(self, literal: Literal) -> bool:
        """Whether its slash says "or", as in "CPU/内存", and the reply has the word."""
        is_choice = literal.text.count("/") == 1 and literal.text.strip("/").lower() in self._words
        return is_choice and bool(_CHINESE_CHOICE.search(self._edit.original.near(literal, 1)))

    @cached_property
    def _without_apostrophes(self) -> set[str]:
        """The reply's words without their apostrophe: "GitHubda" rightly becomes "GitHub'da"."""
        return {stem + suffix for stem, suffix in _APOSTROPHE.findall(self._reply.text)}

    @cached_property
    def _spaced(self) -> str:
        """The reply with spaces for Chinese, which puts none around a literal."""
        return re.sub(r"[\u2e80-\u9fff]+", " ", self._reply.prose)

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall("[a-z]+", self._reply.prose.lower()))

    @cached_property
    def _stems(self) -> set[str]:
        reply = self._reply
        return {stem for literal in reply.literals for stem in _without_nouns(literal, reply)}


def _respellings(literal: Literal, translated: bool) -> list[str]:
    text = literal.text
    if literal.kind == "URL":
        return [f"http://{text}", f"https://{text}", *with_other_end(text)]
    if not translated:
        return []
    if literal.kind == "ticket":  # "#412" is "Nr. 412".
        return [text.removeprefix("#")]
    if re.fullmatch(r"\d[DB]", text):  # Turkish has 3B for 3D.
        return [f"{text[0]}D", f"{text[0]}B"]
    # "GitHub's" is "GitHubs".
    is_name = literal.kind == "identifier" and text.isalnum() and text[0].isupper()
    return [text + "s", text.removesuffix("s")] if is_name else []


def _without_nouns(literal: Literal, text: Inventory) -> set[str]:
    stems = [literal.text]
    is_short_name = literal.kind not in CODE and len(literal.text) < _SEARCHED_LENGTH
    if is_short_name and text.language in ("de", ""):
        while len(stems) < 4 and (noun := _LAST_NOUN.search(stems[-1])):
            stems.append(stems[-1][: noun.start()])
        stems += [_FIRST_NOUNS.sub("", stem) for stem in stems]
    return set(stems)
