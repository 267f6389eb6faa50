"""The pairs of outputs that reviewers compare, without what would give their arms away.

Every id is a hash of content and is the same with the arms swapped, so no key or seed exists from
which the arm could be worked out. For the same reason, answers hold for any run with these outputs.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from liftcheck.display.wording import clipped, history, visible
from liftcheck.model.checks import Grade
from liftcheck.model.content import File, digest
from liftcheck.model.record import CaseInfo, ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.model.subject import ArmName
from liftcheck.model.suite import ReviewQuestion
from liftcheck.model.transcript import Files, Transcript

Questions = tuple[ReviewQuestion, ...]

QUESTIONS = (
    ReviewQuestion("send", "Which would you send?", "choice"),
    ReviewQuestion("meaning", "Does either change what the original says?", "flag"),
    ReviewQuestion("unnatural", "Is either unnatural for this channel, and where?", "mark"),
)

_FILE_CHARACTERS = 100_000
_MASK = "[name]"
# Where agents are given the subject, in the trial's folder.
_SUBJECT_FOLDER = r"(?:skill(?:-\d+)?|\.(?:agents|claude|codex|gemini|opencode)/skills)/"
_SUBJECT_PATH = re.compile(rf"(?<![A-Za-z0-9-]){_SUBJECT_FOLDER}[\w./-]*\.\w+", re.ASCII)
_KIND = r"(?:skill|plug-?in|beceri|eklenti|技能|插件|スキル|스킬)"
_CLAUSE = re.compile(r"(?:[^\n.!?:;,。！？：；，]|[.:,](?=\w))+[.!?:;,。！？：；，]*\s*", re.ASCII)
# A longer clause says more than that a skill is in use.
_ANNOUNCEMENT_CHARACTERS = 100


class Content(NamedTuple):
    """A reply, the text of each file that was written, and the files that were deleted."""

    text: str
    files: dict[str, str]
    deleted: tuple[str, ...]

    def texts(self) -> list[str]:
        return [self.text, *self.files, *self.files.values()]


class ArmOutput(Struct, frozen=True):
    id: str
    made: Content
    shown: Content
    # The share of its judged checks that passed, where it has any.
    judged: float | None

    @property
    def length(self) -> int:
        return len(self.shown.text) + sum(map(len, self.shown.files.values()))

    def says(self, words: str) -> bool:
        return any(words in text for text in self.shown.texts() + self.made.texts())


class Pair(Struct, frozen=True):
    id: str
    case: CaseInfo
    sample: int
    baseline: ArmOutput
    candidate: ArmOutput
    # What the files that either output rewrote or deleted said before.
    originals: dict[str, str]

    @property
    def outputs(self) -> dict[str, ArmOutput]:
        return {output.id: output for output in (self.baseline, self.candidate)}

    def arm_of(self, output: str) -> ArmName:
        return "candidate" if output == self.candidate.id else "baseline"

    def id_under(self, questions: Questions) -> str:
        case, both = self.case, sorted(self.outputs)
        return digest(case.id, self.sample, case.input_hash, case.context, questions, both)[:16]


class Review(Struct, frozen=True):
    """What one comparison gives people to look at."""

    result: Comparison
    spec: ComparisonSpec
    questions: Questions
    pairs: tuple[Pair, ...]
    identical: int
    # Cases in which something that points to the subject is masked or left out.
    masked: tuple[str, ...]


def gather(record: ComparisonRecord) -> Review:
    questions = record.spec.review_questions or QUESTIONS
    distinct: dict[tuple[str, str], Pair] = {}
    identical = 0
    for pair in _pairs(record):
        if pair.baseline.id == pair.candidate.id:
            identical += 1
        else:
            # The same two outputs again are no new evidence.
            named = structs.replace(pair, id=pair.id_under(questions))
            distinct.setdefault((pair.baseline.id, pair.candidate.id), named)
    pairs = _blinded(list(distinct.values()), record.spec)
    masked = (p.case.id for p in pairs if any(o.shown != o.made for o in p.outputs.values()))
    return Review(
        record.result, record.spec, questions, pairs, identical, tuple(dict.fromkeys(masked))
    )


def _pairs(record: ComparisonRecord) -> Iterator[Pair]:
    """Yields the pairs in the suite's order, without confirming trials, which oversample cases."""
    outputs: dict[str, dict[int, dict[ArmName, ArmOutput]]] = defaultdict(lambda: defaultdict(dict))
    originals: dict[str, dict[str, File]] = defaultdict(dict)
    for trial in record.trials():
        outcome = trial.outcome
        if trial.confirming or trial.recorded or not isinstance(outcome, Transcript):
            continue
        # A trial that we ended when its skill fired has no reply, which would give its arm away.
        if outcome.ending != "stopped_early":
            outputs[trial.case][trial.sample][trial.arm] = _output(trial.case, outcome, trial.grade)
        files = outcome.files or Files()
        originals[trial.case] |= {file.path: file for file in files.untouched + files.originals}
    for case in record.spec.cases:
        for sample, arms in sorted(outputs[case.id].items()):
            if len(arms) == 2:
                yield _pair(case, sample, arms["baseline"], arms["candidate"], originals[case.id])


def _pair(
    case: CaseInfo, sample: int, old: ArmOutput, new: ArmOutput, before: dict[str, File]
) -> Pair:
    if old.id == new.id and old.made.deleted != new.made.deleted:
        old, new = (structs.replace(o, id=digest(o.id, o.made.deleted)[:16]) for o in (old, new))
    touched = {path for o in (old, new) for path in (*o.made.files, *o.made.deleted)}
    originals = _texts(before[path] for path in sorted(before) if visible(path) in touched)
    return Pair("", case, sample, old, new, originals)


def _output(case: str, transcript: Transcript, grade: Grade | None) -> ArmOutput:
    text = visible(unicodedata.normalize("NFC", transcript.reply).strip())
    folder = transcript.files or Files()
    files = tuple(sorted(folder.created + folder.changed, key=lambda file: file.path))
    judged = [check for check in grade.checks if check.judge_reply is not None] if grade else []
    readable = judged and all(check.status in ("pass", "fail") for check in judged)
    share = sum(check.status == "pass" for check in judged) / len(judged) if readable else None
    # Of a repository's files no originals are kept, but a diff against them is.
    diff = {"All changes, as a diff": clipped(folder.diff, _FILE_CHARACTERS)} if folder.diff else {}
    content = Content(text, diff | _texts(files), tuple(map(visible, folder.deleted)))
    return ArmOutput(digest(case, text, files)[:16], content, content, share)


def _texts(files: Iterable[File]) -> dict[str, str]:
    return {
        visible(file.path): "" if file.is_binary else clipped(file.text, _FILE_CHARACTERS)
        for file in files
    }


def _blinded(pairs: Sequence[Pair], spec: ComparisonSpec) -> tuple[Pair, ...]:
    subjects = [arm.subject for arm in (spec.baseline, spec.candidate) if arm and arm.subject]
    names = {name for subject in subjects for name in (subject.name, *subject.skills) if name}
    if not names:
        return tuple(pairs)
    # Other scripts put no space around a name, so only Latin letters and digits continue one.
    spellings = ("[-_ ]".join(map(re.escape, re.split("[-_ ]", name))) for name in names)
    name = (
        rf"(?<![a-z0-9])(?:{'|'.join(sorted(spellings, key=lambda s: (-len(s), s)))})(?![a-z0-9])"
    )
    anywhere = re.compile(name, re.I)
    as_skill = re.compile(rf"{name}\W{{0,3}}{_KIND}|{_KIND}s?\W{{1,3}}{name}|技能{name}", re.I)

    def uses_name(output: ArmOutput) -> bool:
        return any(anywhere.search(as_skill.sub("", text)) for text in output.made.texts())

    # A word that both arms use, or that the case does, is an ordinary word and tells nothing.
    shared = any(uses_name(p.baseline) for p in pairs) and any(
        uses_name(p.candidate) for p in pairs
    )

    def blinded(pair: Pair) -> Pair:
        case = pair.case
        told = [case.prompt, history(case), *case.follow_ups, *pair.originals.values()]
        own = "\n".join([*told, *pair.originals])
        mask = _Mask(as_skill, None if shared or anywhere.search(own) else anywhere, own)
        old, new = (
            structs.replace(o, shown=mask.content(o.made)) for o in (pair.baseline, pair.candidate)
        )
        # What both outputs say tells nothing.
        if old.shown != old.made and new.shown != new.made:
            return pair
        originals = {path: text for path, text in pair.originals.items() if mask.keeps(path)}
        return structs.replace(pair, baseline=old, candidate=new, originals=originals)

    return tuple(map(blinded, pairs))


class _Mask(NamedTuple):
    as_skill: re.Pattern[str]
    anywhere: re.Pattern[str] | None
    # All that the case itself says, which both arms may repeat.
    own: str

    def content(self, made: Content) -> Content:
        files: dict[str, str] = {}
        for path, text in made.files.items():
            if self.keeps(path):
                shown = self._masked(path)
                files[f"{shown} ({len(files)})" if shown in files else shown] = self._text(text)
        return Content(self._text(made.text), files, tuple(filter(self.keeps, made.deleted)))

    def keeps(self, path: str) -> bool:
        folder = re.match(_SUBJECT_FOLDER, path)
        return not folder or folder[0] in self.own

    def _text(self, text: str) -> str:
        """The text with the subject masked.

        A mask in "Using the tidy skill." would tell as much as the name, so that clause goes.
        """
        if not self._points_to_subject(text):
            return self._masked(text)
        rest = _CLAUSE.sub(lambda clause: "" if self._announces(clause[0]) else clause[0], text)
        return self._masked(rest.strip() or text)

    def _announces(self, clause: str) -> bool:
        return len(clause.strip()) <= _ANNOUNCEMENT_CHARACTERS and self._points_to_subject(clause)

    def _points_to_subject(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._unmistakable())

    def _masked(self, text: str) -> str:
        for pattern in filter(None, (*self._unmistakable(), self.anywhere)):
            text = pattern.sub(_MASK, text)
        return text

    def _unmistakable(self) -> list[re.Pattern[str]]:
        return [
            pattern for pattern in (self.as_skill, _SUBJECT_PATH) if not pattern.search(self.own)
        ]
