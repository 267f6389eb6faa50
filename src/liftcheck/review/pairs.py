"""The pairs of outputs that reviewers compare, without what would give their arms away.

Every id is a hash of content and is the same with the arms swapped, so no key or seed exists from
which the arm could be worked out. For the same reason, answers hold for any run with these outputs.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, repeat
from typing import NamedTuple

from msgspec import structs

from liftcheck import documents
from liftcheck.display.wording import history, visible
from liftcheck.documents import preview
from liftcheck.model.checks import Grade
from liftcheck.model.content import File, digest
from liftcheck.model.record import CaseInfo, ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.model.subject import ArmName
from liftcheck.model.suite import ReviewQuestion
from liftcheck.model.transcript import Files, Transcript
from liftcheck.review.blinding import Mask, SubjectNames

Questions = tuple[ReviewQuestion, ...]

QUESTIONS = (
    ReviewQuestion("send", "Which would you send?", "choice"),
    ReviewQuestion("meaning", "Does either change what the original says?", "flag"),
    ReviewQuestion("unnatural", "Is either unnatural for this channel, and where?", "mark"),
)

DIFF = "All changes, as a diff"


class Content(NamedTuple):
    """A reply, the text of each file that was written, and the files that were deleted."""

    text: str
    files: dict[str, str]
    deleted: tuple[str, ...]
    # Each earlier reply of a conversation, with what the user said to it.
    earlier: tuple[tuple[str, str], ...]
    # Lock files and folders such as `node_modules`, which are only named.
    bulk: tuple[str, ...]

    def texts(self) -> list[str]:
        spoken = (text for turn in self.earlier for text in turn)
        return [self.text, *spoken, *self.files, *self.files.values(), *self.deleted, *self.bulk]


@dataclass(frozen=True)
class ArmOutput:
    """What one trial `made`, and what reviewers are `shown` of that."""

    id: str
    made: Content
    shown: Content
    # The share of its judged checks that passed, where it has any.
    judged: float | None
    # The files that `made` has the text of, and all that lay in the folder.
    work: tuple[File, ...]
    present: tuple[File, ...]
    not_kept: tuple[str, ...]

    @property
    def identity(self) -> str:
        """A hash of all that was made. The id leaves out deleted files and earlier replies."""
        return digest(self.id, self.made.deleted, self.made.earlier)

    @property
    def length(self) -> int:
        replies = (self.shown.text, *(reply for reply, _ in self.shown.earlier))
        return sum(map(len, (*replies, *self.shown.files.values())))

    @property
    def shown_paths(self) -> dict[str, str]:
        """The path under which each written file is shown, by its own."""
        return dict(zip(self.made.files, self.shown.files, strict=True))

    def says(self, words: str) -> bool:
        return any(words in text for text in self.shown.texts() + self.made.texts())


@dataclass(frozen=True)
class Pair:
    """Both arms' outputs for one sample of a case, and what is asked about them."""

    case: CaseInfo
    sample: int
    questions: Questions
    baseline: ArmOutput
    candidate: ArmOutput
    # What the files that either output rewrote or deleted said before.
    originals: dict[str, str]

    @cached_property
    def id(self) -> str:
        return self.id_under(self.questions)

    @property
    def outputs(self) -> dict[str, ArmOutput]:
        return {output.id: output for output in (self.baseline, self.candidate)}

    def arm_of(self, output: str) -> ArmName:
        return "candidate" if output == self.candidate.id else "baseline"

    def id_under(self, questions: Questions) -> str:
        case, both = self.case, sorted(self.outputs)
        return digest(case.id, self.sample, case.input_hash, case.context, questions, both)[:16]


class Review(NamedTuple):
    """What one comparison gives people to look at."""

    result: Comparison
    spec: ComparisonSpec
    pairs: Sequence[Pair]
    identical: int
    # Whether another candidate of the run stands in the baseline's place.
    is_between_candidates: bool = False

    @property
    def questions(self) -> Questions:
        return self.spec.review_questions or QUESTIONS

    @property
    def masked(self) -> tuple[str, ...]:
        """The cases in which something that points to the subject is masked or left out."""
        masked = (p for p in self.pairs if any(o.shown != o.made for o in p.outputs.values()))
        return tuple(dict.fromkeys(pair.case.id for pair in masked))


def gather(record: ComparisonRecord) -> Review:
    """The comparison's distinct pairs of differing outputs, blinded."""
    distinct: dict[tuple[str, str], Pair] = {}
    identical = 0
    for pair in _pairs(record):
        if pair.baseline.id == pair.candidate.id:
            identical += 1
        else:
            # The same two outputs again are no new evidence.
            distinct.setdefault((pair.baseline.identity, pair.candidate.identity), pair)
    pairs = _blinded(list(distinct.values()), record.spec)
    return Review(record.result, record.spec, pairs, identical)


def between_candidates(reviews: Sequence[Review]) -> Iterator[Review]:
    """Pairs the outputs that face the same one of a baseline, or only that one would repeat."""
    for first, second in combinations(reviews, 2):
        if _setting(first) != _setting(second):
            continue
        rivals = {(pair.case.id, pair.sample): pair for pair in first.pairs}
        pairs, identical = [], 0
        for pair in second.pairs:
            rival = rivals.get((pair.case.id, pair.sample))
            if not rival or rival.baseline.made != pair.baseline.made:
                continue
            if rival.candidate.identity == pair.candidate.identity:
                identical += 1
                continue
            old, new = _told_apart(rival.candidate, pair.candidate)
            originals = dict(sorted((rival.originals | pair.originals).items()))
            pairs.append(replace(pair, baseline=old, candidate=new, originals=originals))
        if pairs:
            title = f"{second.result.suite} with {first.spec.candidate.label} as the baseline"
            result = structs.replace(second.result, suite=title)
            yield Review(result, second.spec, pairs, identical, is_between_candidates=True)


def _setting(review: Review) -> tuple[str, str, str | None]:
    return review.spec.suite_path, review.result.agent, review.result.model


def _pairs(record: ComparisonRecord) -> Iterator[Pair]:
    """Yields the pairs in the suite's order, without confirming trials, which oversample cases."""
    outputs: dict[str, dict[int, dict[ArmName, ArmOutput]]] = defaultdict(lambda: defaultdict(dict))
    originals: dict[str, dict[str, File]] = defaultdict(dict)
    cases = {case.id: case for case in record.spec.cases}
    for trial in record.trials():
        outcome = trial.outcome
        if trial.confirming or trial.recorded or not isinstance(outcome, Transcript):
            continue
        # A trial that we ended when its skill fired has no reply, which would give its arm away.
        if outcome.ending != "stopped_early":
            output = _output(cases[trial.case], outcome, trial.grade)
            outputs[trial.case][trial.sample][trial.arm] = output
        files = outcome.files or Files()
        originals[trial.case] |= {file.path: file for file in files.untouched + files.originals}
    questions = record.spec.review_questions or QUESTIONS
    for case in record.spec.cases:
        for sample, arms in sorted(outputs[case.id].items()):
            if len(arms) == 2:
                both = _told_apart(arms["baseline"], arms["candidate"])
                yield Pair(case, sample, questions, *both, _touched(originals[case.id], both))


def _touched(originals: dict[str, File], outputs: Iterable[ArmOutput]) -> dict[str, str]:
    """The text of each original that one of the outputs rewrote or deleted."""
    paths = {path for output in outputs for path in (*output.made.files, *output.made.deleted)}
    touched = (originals[path] for path in sorted(originals) if visible(path) in paths)
    return _texts(documents.split_bulk(touched)[0])


def _told_apart(old: ArmOutput, new: ArmOutput) -> tuple[ArmOutput, ArmOutput]:
    """The outputs, with ids that differ if only their deleted files or earlier replies do."""
    # Ids stay as they were where they can, since stored answers go by them.
    if old.id == new.id and old.made.deleted != new.made.deleted:
        old, new = (replace(o, id=digest(o.id, o.made.deleted)[:16]) for o in (old, new))
    if old.id == new.id and old.made.earlier != new.made.earlier:
        old, new = (replace(o, id=digest(o.id, o.made.earlier)[:16]) for o in (old, new))
    return old, new


def _output(case: CaseInfo, transcript: Transcript, grade: Grade | None) -> ArmOutput:
    text = _plain(transcript.reply)
    follow_ups = [end.next_message for end in transcript.turn_ends] or case.follow_ups
    turns = zip(transcript.earlier_replies, chain(follow_ups, repeat("")), strict=False)
    earlier = tuple((_plain(reply), _plain(follow_up)) for reply, follow_up in turns)
    folder = transcript.files or Files()
    files = tuple(sorted(folder.created + folder.changed, key=lambda file: file.path))
    # Of a repository's files no originals are kept, but a diff against them is.
    parts = (part for path, part in folder.diff_by_path().items() if not documents.bulk_name(path))
    diff = {DIFF: visible("".join(parts))} if folder.diff else {}
    work, bulk = documents.split_bulk(files)
    deleted, named = (tuple(map(visible, paths)) for paths in (folder.deleted, bulk))
    content = Content(text, diff | _texts(work), deleted, earlier, named)
    kept = tuple(file for file in work if file.path not in folder.not_kept)
    output_id, not_kept = digest(case.id, text, files)[:16], tuple(map(visible, folder.not_kept))
    return ArmOutput(output_id, content, content, _judged(grade), kept, folder.present, not_kept)


def _judged(grade: Grade | None) -> float | None:
    judged = [check for check in grade.checks if check.judge_reply is not None] if grade else []
    if not judged or any(check.status not in ("pass", "fail") for check in judged):
        return None
    return sum(check.status == "pass" for check in judged) / len(judged)


def _plain(message: str) -> str:
    return visible(unicodedata.normalize("NFC", message).strip())


def _texts(files: Iterable[File]) -> dict[str, str]:
    return {visible(file.path): visible(preview.text_of(file)) for file in files}


def _blinded(pairs: Sequence[Pair], spec: ComparisonSpec) -> list[Pair]:
    """The pairs, with what would point to the subject masked in what is shown."""
    subjects = [arm.subject for arm in (spec.baseline, spec.candidate) if arm and arm.subject]
    names = SubjectNames(subjects)
    # A word that both arms use, in whichever pairs, is an ordinary word and tells nothing.
    is_ordinary = all(
        any(names.is_used_as_word(getattr(pair, arm).made.texts()) for pair in pairs)
        for arm in ("baseline", "candidate")
    )

    def blinded(pair: Pair) -> Pair:
        case, outputs = pair.case, (pair.baseline, pair.candidate)
        in_both = pair.baseline.made.files.keys() & pair.candidate.made.files.keys()

        def keeps(path: str) -> bool:
            return path in in_both or path in case.prompt or not names.is_own_file(path)

        originals = {path: text for path, text in pair.originals.items() if keeps(path)}
        told = [case.prompt, history(case), *case.follow_ups, *originals, *originals.values()]
        texts = [output.made.texts() for output in outputs]
        mask = names.mask("\n".join(told), texts, is_ordinary=is_ordinary)
        old, new = (replace(output, shown=_masked(output.made, mask, keeps)) for output in outputs)
        return replace(pair, baseline=old, candidate=new, originals=originals)

    return list(map(blinded, pairs))


def _masked(made: Content, mask: Mask, keeps: Callable[[str], bool]) -> Content:
    files: dict[str, str] = {}
    for path in made.files:
        shown = mask.text(path)
        files[f"{shown} ({len(files)})" if shown in files else shown] = mask.text(made.files[path])
    earlier = tuple((mask.reply(reply), mask.text(follow_up)) for reply, follow_up in made.earlier)
    deleted, bulk = (
        tuple(map(mask.text, filter(keeps, paths))) for paths in (made.deleted, made.bulk)
    )
    return Content(mask.reply(made.text), files, deleted, earlier, bulk)
