"""Checks on a reply: the words that it holds, how far it moved from the input, and its form."""

import functools
import json
import os
import re
from itertools import combinations
from typing import NoReturn

from liftcheck.checks.base import PASSED, CheckContext, Finding, LocalRule
from liftcheck.checks.reasons import listed, quoted, shortened
from liftcheck.checks.text import Caseless, fold, merge_i, normal
from liftcheck.checks.turns import follow_ups
from liftcheck.display.wording import count
from liftcheck.model.checks import Mark
from liftcheck.model.content import Json
from liftcheck.model.transcript import Transcript
from liftcheck.system import patterns
from liftcheck.text import markdown_tokens, well_formed

_EXCERPT = 40

# Chinese and Japanese have no spaces, so there each character counts.
_WORD = re.compile(r"[^\s\u3000-\u30ff\u3400-\u9fff]+|\S")
_NOT_A_WORD = re.compile(r"[\W_]+")
# A hyphen between two words. After a Chinese character it may be a minus.
_JOINT = re.compile(r"(?<=[^\W\u3000-\u9fff])-(?=\w)")
_ANSWER = "(?:label|answer|verdict|class|category|result|etiket)"
_LEAD_IN = re.compile(rf"^(?:final )?{_ANSWER} ")
_JSON_FIELD = re.compile(rf'"{_ANSWER}"\s*:\s*"([^"]*)"', re.I)


class Literals(LocalRule, frozen=True):
    gate = "fidelity"

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        from liftcheck.checks import literals

        agent_input, translated = context.case.agent_input, context.case.kind == "translate"
        history = (turn.text for turn in agent_input.history)
        told = normal(
            "\n\n".join((agent_input.prompt, *history, *follow_ups(context.case, transcript)))
        )
        return literals.check(context.original, context.reply, told, translated=translated)


class MustKeep(LocalRule, frozen=True):
    gate = "fidelity"
    strings: tuple[str, ...]

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        reply = context.reply
        lost = [string for string in map(normal, self.strings) if string not in reply]
        if not lost:
            return PASSED
        text = Caseless(reply)
        reasons, marks = [], []
        for string in lost:
            marks.append(Mark("input", string))
            if recased := text.find(string):
                reasons.append(f"{quoted(string)} became {quoted(recased)}")
                marks.append(Mark("reply", recased))
            else:
                reasons.append(f"{quoted(string)} is missing")
        return Finding("fail", listed(reasons, "; "), tuple(marks))


class MustNot(LocalRule, frozen=True):
    strings: tuple[str, ...]

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        for text in context.all_replies:
            if phrases := list(dict.fromkeys(filter(None, map(Caseless(text).find, self.strings)))):
                where = "the reply" if text == context.reply else "an earlier message"
                marks = tuple(Mark("reply", string) for string in phrases)
                return Finding("fail", f"{where} says {listed(list(map(quoted, phrases)))}", marks)
        return PASSED


class MustHaveAny(LocalRule, frozen=True):
    groups: tuple[tuple[str, ...], ...]

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        text = Caseless(context.reply)
        lacking = [
            f"none of {listed(list(map(quoted, group)))}" if group[1:] else f"no {quoted(*group)}"
            for group in self.groups
            if group and all(text.find(string) is None for string in group)
        ]
        return Finding("fail", f"the reply has {listed(lacking, '; ')}") if lacking else PASSED


class Unchanged(LocalRule, frozen=True):
    gate = "restraint"

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        reply, original = context.reply.strip(), context.original.strip()
        if reply == original:
            return PASSED
        before, after = _differing(original, reply)
        if before and after:
            change = f"{quoted(before)} became {quoted(after)}"
        else:
            change = f"{quoted(before)} was removed" if before else f"{quoted(after)} was added"
        marks = (Mark("input", before.strip()), Mark("reply", after.strip()))
        return Finding("fail", f"the text was changed: {change}", tuple(m for m in marks if m.text))


class Equals(LocalRule, frozen=True):
    text: str

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        reply, wanted = context.reply.strip(), normal(self.text).strip()
        if reply == wanted:
            return PASSED
        reason = f"wanted {quoted(wanted)}; the reply is {quoted(reply)}"
        before, after = _differing(wanted, reply)
        if len(wanted) > _EXCERPT and after != reply:
            reason = f"the reply has {quoted(after)} where {quoted(before)} is wanted"
        return Finding("fail", reason, (Mark("reply", after),) if after.strip() else ())


class MaxChange(LocalRule, frozen=True):
    gate = "restraint"
    limit: float

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        from rapidfuzz.distance import Levenshtein

        before, after = _WORD.findall(context.original), _WORD.findall(context.reply)
        words = max(len(before), len(after))
        # The hint makes the work grow with the distance, not with the square of the length.
        edits = Levenshtein.distance(before, after, score_hint=64)
        if not edits or edits / words <= self.limit:
            return PASSED
        share = _above(edits / words, self.limit)
        return _over_limit(f"{edits:,} of {count(words, 'word')} changed ({share})", self.limit)


class MaxLenRatio(LocalRule, frozen=True):
    gate = "restraint"
    limit: float

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        after, before = len(context.reply.strip()), len(context.original.strip())
        ratio = after / max(before, 1)
        if ratio <= self.limit:
            return PASSED
        sizes = f"{count(after, 'character')} for the input's {before:,}"
        return _over_limit(f"{sizes} ({_above(ratio, self.limit)})", self.limit)


class MaxFirstLine(LocalRule, frozen=True):
    characters: int

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        line = context.reply.lstrip().partition("\n")[0].rstrip()
        if len(line) <= self.characters:
            return PASSED
        length = f"the first line has {count(len(line), 'character')}"
        return _over_limit(length, self.characters, Mark("reply", line))


class MinLines(LocalRule, frozen=True):
    lines: int

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        reply = context.reply.strip()
        lines = reply.count("\n") + 1 if reply else 0
        if lines >= self.lines:
            return PASSED
        return Finding(
            "fail", f"the reply has {count(lines, 'line')}; wanted at least {self.lines}"
        )


def _over_limit(measured: str, limit: float, *marks: Mark) -> Finding:
    return Finding("fail", f"{measured}; the limit is {limit:g}", marks)


def _above(value: float, limit: float) -> str:
    """Writes the value with as many digits as it takes not to read as the limit itself."""
    return next((f"{value:.{n}f}" for n in range(2, 9) if round(value, n) > limit), repr(value))


def _differing(before: str, after: str) -> tuple[str, str]:
    """What is left of each once the whole words that they start and end with alike are gone."""
    start = _shared_words(before, after)
    before, after = before[start:], after[start:]
    end = _shared_words(before[::-1], after[::-1])
    return before[: len(before) - end], after[: len(after) - end]


def _shared_words(first: str, second: str) -> int:
    shared = os.path.commonprefix([first, second])  # noqa: RUF071 - these are not paths
    after = first[len(shared) :][:1] + second[len(shared) :][:1]
    return len(shared) if after.isspace() else max(shared.rfind(" "), shared.rfind("\n")) + 1


class JsonSchema(LocalRule, frozen=True):
    schema: Json

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        document = _unfenced(well_formed(context.reply.strip()))
        try:
            json.loads(document, parse_constant=_refuse)
        except ValueError as error:
            return Finding("fail", f"the reply is not JSON ({error}): {quoted(document)}")
        except RecursionError:
            return Finding("fail", "the reply is nested too deeply to be read as JSON")
        violations = [
            shortened(text, 200) for text in patterns.schema_violations(self.schema, document)
        ]
        return Finding("fail", "; ".join(violations)) if violations else PASSED

    def problem(self) -> str | None:
        """Why no reply could be checked against the schema, or None."""
        return _schema_problem(json.dumps(self.schema))


def _unfenced(reply: str) -> str:
    """Takes the code out of a reply that is one closed block of JSON and nothing else."""
    # Most replies are plain JSON, which may be long.
    blocks = [] if reply.startswith(("{", "[")) else markdown_tokens(reply)
    if [block.type for block in blocks] != ["fence"] or not reply.endswith(blocks[0].markup):
        return reply
    return blocks[0].content if blocks[0].info.strip().lower() in ("", "json") else reply


# Asking takes a child process, and many cases share a schema.
@functools.lru_cache(maxsize=256)
def _schema_problem(written: str) -> str | None:
    try:
        patterns.schema_violations(json.loads(written), None)
    except patterns.PatternError as error:
        return str(error)
    return None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")


class Label(LocalRule, frozen=True):
    """The reply names `expected`, and no other of the suite's `labels`."""

    expected: str
    labels: tuple[str, ...]

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        reply = context.reply
        named = _named_labels(reply, (self.expected, *self.labels))
        observed = named[0] if len(named) == 1 else None
        if observed == self.expected:
            return Finding("pass", expected=self.expected, observed=observed)
        answer = listed(list(map(quoted, named))) or f"no label: {quoted(reply.strip())}"
        reason = f"wanted {quoted(self.expected)}; the reply names {answer}"
        return Finding("fail", reason, expected=self.expected, observed=observed)


def _named_labels(reply: str, labels: tuple[str, ...]) -> list[str]:
    """The labels that the reply names.

    A last or first line that is only a label decides, whatever the reasoning mentions.
    """
    signs = _telling_signs(labels)
    by_words, mention = _label_forms(labels, signs)
    text = reply.strip()
    for line in (text.rpartition("\n")[2], text.partition("\n")[0]):
        plain = _words(line, signs)
        for form in (line.strip(), plain, _LEAD_IN.sub("", plain)):
            if form in by_words:
                return [by_words[form]]
    fields = (_words(value, signs) for value in _JSON_FIELD.findall(text))
    if stated := list(dict.fromkeys(by_words[words] for words in fields if words in by_words)):
        return stated
    mentions = (match["label"] for match in mention.finditer(_words(text, signs)))
    return list(dict.fromkeys(by_words[words] for words in mentions if words))


@functools.lru_cache(maxsize=256)
def _telling_signs(labels: tuple[str, ...]) -> frozenset[str]:
    """Finds the signs in which alone two labels differ, as do `1` and `-1`, or `<5` and `>5`."""
    spelt = [
        (_words(label), set(re.findall(r"[^\w\s]", _JOINT.sub("", label.replace("−", "-")))))
        for label in labels
    ]
    return frozenset(
        sign
        for (words, signs), (other_words, other_signs) in combinations(spelt, 2)
        if words and words == other_words
        for sign in signs ^ other_signs
    )


@functools.lru_cache(maxsize=256)
def _label_forms(
    labels: tuple[str, ...], signs: frozenset[str]
) -> tuple[dict[str, str], re.Pattern[str]]:
    by_words = {_words(normal(label), signs) or label: label for label in reversed(labels)}
    # The longest first, so that "not spam" is not read as "spam". A denied label is not named.
    choice = "|".join(map(re.escape, sorted(by_words, key=len, reverse=True)))
    return by_words, re.compile(
        rf"(?<!\S)(?:(?P<label>{choice})|no[nt] (?:an? )?(?:{choice}))(?!\S)"
    )


def _words(text: str, signs: frozenset[str] = frozenset()) -> str:
    """The text as the plain words by which labels are compared, with `signs` spelt as letters.

    `Low-signal`, `LOW_SIGNAL` and `**low signal**` are one label; `C` and `C++` are two.
    """
    spelt = merge_i(fold(text)).replace("+", "plus").replace("−", "-")
    spelt = _JOINT.sub(" ", spelt).translate({ord(sign): f"x{ord(sign)}x" for sign in signs})
    return _NOT_A_WORD.sub(" ", re.sub(r"(?<=\w)#", "sharp", spelt)).strip()
