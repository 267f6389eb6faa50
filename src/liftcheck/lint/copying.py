"""Cases that an agent can pass by copying: from the subject, or from their own prompt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from liftcheck import checks
from liftcheck.diagnostics import Problem
from liftcheck.formats.nodes import quoted
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects.flattening import is_for_people
from liftcheck.text import without_code_fences

_PARAGRAPH_BREAK = re.compile(r"\n(?:[ \t]*+\n|[ \t]*+(?:[-*+]|\d++[.)]) )|^(?:#.*|---)$", re.M)
_PARAGRAPH_WORDS, _LONG_RUN_WORDS = 8, 14
_PROMPT_WORDS = 6
# An answer that this many cases share is a set phrase that the subject prescribes.
_SET_PHRASE_CASES = 3

Words = list[str]
Triple = tuple[str, str, str]

# Chinese, Japanese and Thai put no spaces between words, so each of their signs counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Slow to compile, so that is left until a text needs it.
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_ASCII_WORD = re.compile("[a-z0-9]+")
_PAGE_CHARACTERS = 1_000_000
_COMPARED_WORDS = 2_000
_PLACES_A_TRIPLE = 32
_NEAR_WORDS, _NEAR_SHARE = 6, 0.75


def worked_examples(suite: Suite, subject: Subject | None) -> frozenset[str]:
    marked = {case.id for case in suite.cases if case.worked_example}
    return frozenset(marked | (_Copies(suite, subject).examples().keys() if subject else set()))


def copied_case(suite: Suite, old: Subject, new: Subject) -> tuple[str, str] | None:
    """Finds the id of a case that an edit copies from, and what it copies."""
    before, after = (_Copies(suite, subject).examples() for subject in (old, new))
    for case_id, (what, _) in after.items():
        if case_id not in before:
            return case_id, f"the {what}"
    was, now = (f" {' '.join(words_of(subject.text))} " for subject in (old, new))
    runs = {case.id: _runs(case) for case in suite.cases}
    sharers = Counter(run for own_runs in runs.values() for run in own_runs)
    for case_id, own_runs in runs.items():
        for run in own_runs:
            if sharers[run] < _SET_PHRASE_CASES and f" {run} " in now and f" {run} " not in was:
                return case_id, quoted(run)
    return None


def _runs(case: Case) -> dict[str, None]:
    """Lists each stretch of a case's words that is too long, or too whole, to recur by chance."""
    asked = case.agent_input
    texts = (asked.prompt, case.input or "", _answer(case), *asked.follow_ups)
    runs: dict[str, None] = {}
    for text in (words_of(part)[:_COMPARED_WORDS] for part in texts):
        starts = range(max(1, len(text) - _PARAGRAPH_WORDS + 1)) if len(text) >= 3 else ()
        runs |= dict.fromkeys(" ".join(text[start : start + _PARAGRAPH_WORDS]) for start in starts)
    return runs


def problems(suite: Suite, subject: Subject | None) -> list[Problem]:
    warnings = [problem for case in suite.cases for problem in _answer_in_prompt(case)]
    if subject is None:
        return warnings
    warnings += _subject_as_fixture(suite, subject)
    copies = _Copies(suite, subject)
    examples = copies.examples()
    reported: set[tuple[str, ...]] = set()
    for case in suite.cases:
        name = f"case {quoted(case.id)}"
        if case.id in examples:
            what, file = examples[case.id]
            message = f"{name} is a worked example: its {what} is also in {file}"
            hint = "write a case that your text does not give away, or set worked_example: true"
            warnings.append(case.place.warning("worked-example", message, hint))
        elif not case.worked_example and (repeated := copies.paragraph_in(case)):
            file, run = repeated
            # A prompt from `defaults` is one fault, however many cases get it.
            if (key := (case.place.file, *run)) not in reported:
                reported.add(key)
                message = f"the prompt of {name} repeats {file}: {quoted(' '.join(run))}"
                hint = "ask as a user would, since this hands the text to the baseline too"
                warnings.append(case.place.warning("prompt-repeats-subject", message, hint))
    return warnings


class _Copies:
    def __init__(self, suite: Suite, subject: Subject) -> None:
        self._subject = subject
        shared = Counter(map(_answer, suite.cases))
        self._texts = {
            case.id: list(_own_texts(case, shared[_answer(case)] < _SET_PHRASE_CASES))
            for case in suite.cases
            if case.worked_example is None
        }
        self._prose = {
            c.id: words_of(without_code_fences(c.agent_input.prompt)) for c in suite.cases
        }
        own = (text for texts in self._texts.values() for _, text in texts)
        self._index = _Index(subject, (*own, *self._prose.values()))

    def examples(self) -> dict[str, tuple[str, str]]:
        """Finds, by case id, which of its texts stands in which file."""
        examples: dict[str, tuple[str, str]] = {}
        for case_id, texts in self._texts.items():
            for what, text in texts:
                if case_id not in examples and (file := self._index.nearly(text)):
                    examples[case_id] = what, file
        return examples

    def paragraph_in(self, case: Case) -> tuple[str, Words] | None:
        """Finds a whole paragraph or a long run of the subject in the prompt, and its file."""
        file, run = self._index.longest_run(self._prose[case.id])
        if len(run) < _PARAGRAPH_WORDS:
            return None
        if len(run) >= _LONG_RUN_WORDS:
            return file, run
        pieces = (
            " ".join(run[start:end])
            for start in range(len(run))
            for end in range(start + _PARAGRAPH_WORDS, len(run) + 1)
        )
        return None if self._paragraphs.isdisjoint(pieces) else (file, run)

    @cached_property
    def _paragraphs(self) -> set[str]:
        parts = (part for _, text in _pages(self._subject) for part in _PARAGRAPH_BREAK.split(text))
        return {" ".join(words_of(part)) for part in parts}


def _answer(case: Case) -> str:
    exact = (check.rule.text for check in case.checks if isinstance(check.rule, checks.Equals))
    return case.reference or next(exact, "")


def _own_texts(case: Case, with_answer: bool) -> Iterator[tuple[str, Words]]:
    """Yields the case's texts that are too long to stand in the subject by accident."""
    if case.input is None:
        # "Tidy this: TEXT" has an input in all but name.
        _, *rest = re.split(r":\s|\n\n", case.agent_input.prompt, maxsplit=1)
        texts = map(words_of, (case.agent_input.prompt, *rest))
        yield from (("prompt", text) for text in texts if len(text) >= _PROMPT_WORDS)
    elif _telling(text := words_of(case.input)):
        yield "input", text
    if with_answer and _telling(text := words_of(_answer(case))):
        yield "answer", text


def _telling(text: Words) -> bool:
    letters = len("".join(text).encode())
    return (len(text) == 3 and letters >= 20) or (len(text) > 3 and letters >= 15)


def _subject_as_fixture(suite: Suite, subject: Subject) -> Iterator[Problem]:
    skills = (file for file in subject.files if file.path.endswith("SKILL.md"))
    main = subject.files[:1] if subject.kind == "file" else skills
    names = {file.text.replace("\r\n", "\n"): file.path for file in main}
    for case in suite.cases:
        for file in (file for file in case.agent_input.fixtures if file.path.endswith(".md")):
            if name := names.get(file.text.replace("\r\n", "\n")):
                message = f"case {quoted(case.id)} hands {name} to the baseline as a fixture"
                yield case.place.warning("skill-as-fixture", message, 'take it out of "files"')


def _answer_in_prompt(case: Case) -> Iterator[Problem]:
    answer, given = words_of(_answer(case)), case.input or ""
    if len(answer) < 3 or answer == words_of(given):
        return
    # A revision may well be a part of its input.
    asked = case.agent_input.prompt.removesuffix(given) if given else case.agent_input.prompt
    if _holds(words_of(asked), answer):
        message = f"the prompt of case {quoted(case.id)} holds its own reference answer"
        hint = "take the answer out, since the agent can copy it"
        yield case.place.warning("answer-in-prompt", message, hint)


def words_of(text: str) -> Words:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFC", text).replace("İ", "i").replace("ı", "i").casefold()
    return re.findall(_WORD, folded)


def _holds(text: Words, part: Words) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(text)} "


def _pages(subject: Subject) -> Iterator[tuple[str, str]]:
    """Yields the name and text of each of the subject's text files; a huge one comes in parts."""
    pages = (file for file in subject.files if not file.is_binary and not is_for_people(file.path))
    texts = ((file.path, file.text) for file in pages)
    for name, text in texts if subject.files else [(subject.name, subject.text)]:
        for start in range(0, len(text), _PAGE_CHARACTERS):
            yield name, text[start : start + _PAGE_CHARACTERS]


class _Index:
    """Where the subject has three words in a row that one of `texts` has too.

    Building it reads the subject once; a question then costs what its text is long.
    """

    def __init__(self, subject: Subject, texts: Iterable[Words]) -> None:
        wanted = {triple for text in texts for triple in _triples(text[:_COMPARED_WORDS])}
        self._pages: list[tuple[str, Words]] = []
        self._places: dict[Triple, list[tuple[int, int]]] = {}
        for name, text in _pages(subject) if wanted else ():
            page = words_of(text)
            hits = [(n, triple) for n, triple in enumerate(_triples(page)) if triple in wanted]
            for position, triple in hits:
                places = self._places.setdefault(triple, [])
                if len(places) < _PLACES_A_TRIPLE:
                    places.append((len(self._pages), position))
            if hits:
                self._pages.append((name, page))

    def nearly(self, text: Words) -> str | None:
        """Finds the file with three quarters of `text` in one place, or all of a short one."""
        text = text[:_COMPARED_WORDS]
        slack = len(text) // 4 if len(text) >= _NEAR_WORDS else 0
        for (page, start), votes in self._starts(text).most_common(3):
            name, there = self._pages[page]
            if votes == len(text) - 2:
                return name
            if slack and _alike(text, there[max(start - slack, 0) : start + len(text) + slack]):
                return name
        return None

    def longest_run(self, text: Words) -> tuple[str, Words]:
        """Finds the most words in a row that `text` shares with one file, and that file."""
        best = ("", 0, 0)
        runs: dict[tuple[int, int], int] = {}
        for offset, triple in enumerate(_triples(text[:_COMPARED_WORDS])):
            places = self._places.get(triple, ())
            runs = {
                (page, position): runs.get((page, position - 1), 2) + 1 for page, position in places
            }
            for (page, _), length in runs.items():
                if length > best[1]:
                    best = (self._pages[page][0], length, offset + 3)
        name, length, end = best
        return name, text[end - length : end]

    def _starts(self, text: Words) -> Counter[tuple[int, int]]:
        return Counter(
            (page, position - offset)
            for offset, triple in enumerate(_triples(text))
            for page, position in self._places.get(triple, ())
        )


def _triples(text: Words) -> Iterator[Triple]:
    return zip(text, text[1:], text[2:], strict=False)


def _alike(text: Words, window: Words) -> bool:
    """Compares by words and by letters, so that small words around new content do not count."""
    there = set(window)
    letters = sum(len(word) for word in text if word in there)
    if letters < _NEAR_SHARE * sum(map(len, text)):
        return False
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(text, window) >= _NEAR_SHARE * len(text)
