"""Masks the subject's and the model's names in all that a judge reads.

A name such as `plain-writing` or `zorblax` is masked wherever it stands. One that is also an
ordinary word (`tidy`, `pdf`) is masked only where it is used as a name: "the tidy skill",
"/tidy", "I used tidy". Elsewhere the judge cannot know it for a name either, and masking it
would garble the text that is being graded.
"""

import functools
import json
import re
from collections.abc import Iterable

MASK = "[name]"

_EVERYDAY = frozenset(
    """
    agent agents analysis analyze answer api architect archive ask assistant audit backend brief
    browser bug build calendar changelog chart chat check clarify clean cleanup clear code commit
    commits compact concise convert copy data database debug default demo deploy plan diagram
    diff doc docs document draft edit editor email example explain export fast fix flash format
    formal friendly frontend git grammar guide haiku help humanize image import install
    instructions issue label large learn lint local log mail main medium memory merge migrate mini
    model note notes opus outline plain plan planning plugin polish polite pro prompt proofread
    prose readme refactor refund release reply report research review rewrite rules search
    security setup shell ship short simple simplify skill skills slides small sonnet spec style
    subject summarise summarize summary support system table task terse test testing tests text
    tidy title titles todo tone tool tools translate triage update verify web work write writer
    writing
    """.split()  # noqa: SIM905
)
_SEPARATOR = re.compile(r"[-_ ]")
_KIND = r"(?:skill|plugin|plug-in|model|subagent|sub-agent|slash command|beceri|eklenti)"
# In a trace, a line break before a word is written \n.
_START = r"(?:(?<![^\W_])|(?<=\\[nt]))"
_END = r"(?![^\W_])"
_QUOTE = r"""[\\"'“”‘’`*]{0,4}"""
_VERB = (
    r"\b(?:use[ds]?|using|invok\w+|load\w*|activat\w+|per|via|called|named|follow(?:s|ed|ing)"
    r"|appl(?:ied|ying)|according to|thanks to|I am|I'm|claude|gemini)"
)
# What stands before and after a word that is used as a name.
_NAMING = (
    (rf"\b(?:{_KIND}s?|name|slash_commands){_QUOTE}[ :=(\[]{{1,3}}{_QUOTE}", ""),
    (r"(?:skills?|plugins?)[/\\]{1,2}|plugin_|(?<![\w./<])[/$@]|(?:\w|\[name\]):", ""),
    # "I used tidy to..." names it; "use git rebase" and `git status` do not.
    (
        rf"{_VERB} {_QUOTE}",
        r"(?![-.]\w) ?[^\w ]|$| (?:to|for|and|on|in|with|as|here|now|first|\d)\b",
    ),
    (r"[`\[]", r"[`\]]"),
    (_START, rf"{_QUOTE}(?:['’]s)?[ -](?:{_KIND}|rules|guidelines|instructions|style guide)"),
    (_START, r":\w|/SKILL|\.skill"),
)


class NameMasker:
    def __init__(self, names: tuple[str, ...], own_words: Iterable[str]) -> None:
        """`own_words` are the case's: a word that they use plainly belongs to the task."""
        self._names, self._own_words = names, own_words

    @functools.cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        case_text = "\n".join(self._own_words)
        patterns = []
        for name in _spellings(self._names):
            anywhere, as_name = _forms(name)
            ordinary = name.isalpha() and (
                name.lower() in _EVERYDAY or anywhere.search(as_name.sub("", case_text))
            )
            patterns += [as_name] if ordinary else [anywhere, as_name]
        return patterns

    def mask(self, text: str) -> str:
        if not _first_words(self._names).search(text):
            return text
        for pattern in self._patterns:
            text = pattern.sub(lambda match: match[match.lastindex or 1] + MASK, text)
        return text


@functools.lru_cache(maxsize=256)
def _first_words(names: tuple[str, ...]) -> re.Pattern[str]:
    """A pattern for the first word of each name, to pass quickly over a text that has none."""
    words = (re.escape(_SEPARATOR.split(name)[0]) for name in _spellings(names))
    return re.compile("|".join(words), re.I)


def _spellings(names: Iterable[str]) -> list[str]:
    """Each way to write the names, the longest first.

    `org/model` is also known as `model`, and JSON may escape a name.
    """
    forms = (
        form.strip()
        for name in names
        for form in (name, name.rpartition("/")[2], json.dumps(name)[1:-1])
    )
    return sorted(set(filter(None, forms)), key=lambda form: (-len(form), form))


@functools.lru_cache(maxsize=256)
def _forms(name: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Two patterns: for the name wherever it stands, and for where it is used as a name.

    The second also takes spaces for hyphens. In both, the group that matches holds what comes
    before the name.
    """
    words = list(map(re.escape, _SEPARATOR.split(name)))
    spaced = "[-_ ]".join(words)
    exact = spaced if " " in name else "[-_]".join(words)
    titled = " ".join(word[:1].upper() + word[1:] for word in words)
    if len(words) > 1:
        exact += f"|(?-i:{titled})"
    as_name = "|".join(
        rf"({before}){spaced}{_END}(?={after})" if after else rf"({before}){spaced}{_END}(?![-.]\w)"
        for before, after in _NAMING
    )
    return re.compile(rf"({_START})(?:{exact}){_END}", re.I), re.compile(as_name, re.I)
