"""Adds up the answers, and words the result. Three votes on one pair are one piece of evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from liftcheck.display.wording import bounds, count, names, one_line, percent, points
from liftcheck.model.review import (
    NO_PREFERENCE,
    Agreement,
    EarlierQuestion,
    FlagCount,
    FlaggedWinner,
    JudgeCheck,
    LengthBias,
    Note,
    PairAnswer,
    Preference,
    Tally,
)
from liftcheck.model.sampling import Interval
from liftcheck.model.subject import ArmName
from liftcheck.model.suite import ReviewQuestion
from liftcheck.review.answers import has_note, person
from liftcheck.review.pairs import ArmOutput, Pair, Review
from liftcheck.verdict.betting import mean_interval

ENOUGH_REVIEWERS = 3
_NOTE_CHARACTERS = 2_000


class AnsweredPair(NamedTuple):
    """A pair with its answers, `by` each reviewer's name."""

    pair: Pair
    by: dict[str, PairAnswer]

    def votes(self, question: ReviewQuestion) -> list[int]:
        """1 for the candidate, -1 for the baseline, 0 for neither."""
        worth = {self.pair.candidate.id: 1, self.pair.baseline.id: -1, NO_PREFERENCE: 0}
        return [worth[a.choices[question.id]] for a in self.by.values() if question.id in a.choices]

    def side(self, question: ReviewQuestion) -> int:
        """The majority's vote."""
        return _sign(sum(self.votes(question)))

    def flags(self, question: ReviewQuestion, output: ArmOutput) -> int:
        """How many reviewers flagged the output."""
        return sum(output.id in answer.flags.get(question.id, ()) for answer in self.by.values())


def of(
    review: Review,
    pairs: Sequence[AnsweredPair],
    note_numbers: Mapping[tuple[str, str], int],
    earlier_questions: tuple[EarlierQuestion, ...],
) -> Tally:
    """Adds up everyone's answers. `note_numbers` are by pair and person."""
    choices = [question for question in review.questions if question.kind == "choice"]
    flags = [question for question in review.questions if question.kind != "choice"]
    main = choices[0] if choices else None
    heard = [len(answered.votes(main)) if main else len(answered.by) for answered in pairs]
    short = sum(reviewers < ENOUGH_REVIEWERS for reviewers in heard)
    return Tally(
        id=review.result.id,
        suite=review.result.suite,
        model=review.result.model,
        provisional=short > 0,
        reviewers=tuple(sorted({name for answered in pairs for name in answered.by})),
        pairs=len(pairs),
        pairs_answered=sum(map(bool, heard)),
        pairs_short=short,
        identical=review.identical,
        preference=_preference(pairs, main) if main else None,
        other_choices=tuple(_preference(pairs, question) for question in choices[1:]),
        agreement=_agreement([answered.votes(main) for answered in pairs]) if main else None,
        flags=tuple(_flag_count(pairs, question) for question in flags),
        preferred_but_flagged=tuple(_flagged_winners(pairs, main, flags)) if main else (),
        judge=_judge(pairs, main) if main else None,
        notes=tuple(sorted(_notes(pairs, note_numbers), key=lambda note: note.number)),
        earlier_questions=earlier_questions,
        masked=review.masked,
    )


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _lean(interval: Interval | None) -> int:
    """The side of 0 on which the whole interval lies, if any."""
    return (interval.low > 0) - (interval.high < 0) if interval else 0


def _preference(pairs: Sequence[AnsweredPair], question: ReviewQuestion) -> Preference:
    votes = [cast for answered in pairs if (cast := answered.votes(question))]
    sides = Counter(_sign(sum(cast)) for cast in votes)
    interval = mean_interval([fmean(cast) for cast in votes]) if votes else None
    arms: dict[int, ArmName] = {1: "candidate", -1: "baseline"}
    return Preference(
        question.id,
        question.text,
        candidate=sides[1],
        baseline=sides[-1],
        tied=sides[0],
        votes=sum(map(len, votes)),
        interval=interval,
        favours=arms.get(_lean(interval)),
    )


def _agreement(votes: Sequence[list[int]]) -> Agreement | None:
    shared = [cast for cast in votes if len(cast) > 1]
    if not shared:
        return None
    pooled = [vote for cast in shared for vote in cast]
    observed = sum(_alike(cast) * len(cast) for cast in shared) / len(pooled)
    by_chance = _alike(pooled)
    alpha = (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return Agreement(observed, alpha, len(shared))


def _alike(votes: list[int]) -> float:
    """The chance that two of these votes are the same."""
    return sum(n * (n - 1) for n in Counter(votes).values()) / (len(votes) * (len(votes) - 1))


def _flag_count(pairs: Sequence[AnsweredPair], question: ReviewQuestion) -> FlagCount:
    return FlagCount(
        question.id,
        question.text,
        baseline=sum(answered.flags(question, answered.pair.baseline) > 0 for answered in pairs),
        candidate=sum(answered.flags(question, answered.pair.candidate) > 0 for answered in pairs),
    )


def _flagged_winners(
    pairs: Sequence[AnsweredPair], main: ReviewQuestion, flags: Sequence[ReviewQuestion]
) -> Iterator[FlaggedWinner]:
    for answered in pairs:
        pair = answered.pair
        winner = {1: pair.candidate, -1: pair.baseline}.get(answered.side(main))
        for question in flags:
            if winner and question.kind == "flag" and (by := answered.flags(question, winner)):
                place = (pair.case.id, pair.sample, pair.arm_of(winner.id))
                yield FlaggedWinner(*place, question.id, question.text, by, len(answered.by))


def _judge(pairs: Sequence[AnsweredPair], main: ReviewQuestion) -> JudgeCheck | None:
    picks = []
    for answered in pairs:
        old, new = answered.pair.baseline, answered.pair.candidate
        if old.judged is not None and new.judged is not None and answered.votes(main):
            longer = _sign(new.length - old.length)
            picks.append((_sign(new.judged - old.judged), answered.side(main), longer))
    if not picks:
        return None
    both = Counter(judge * people for judge, people, _ in picks)
    decided = both[1] + both[-1]
    return JudgeCheck(
        pairs=len(picks),
        agreed=both[1],
        disagreed=both[-1],
        agreement=both[1] / decided if decided else None,
        judge_length=_length_bias([judge * longer for judge, _, longer in picks]),
        people_length=_length_bias([people * longer for _, people, longer in picks]),
    )


def _length_bias(picks: Sequence[int]) -> LengthBias:
    """How often the longer text was picked.

    A pick is 1 for the longer text, -1 for the shorter, and 0 where it says nothing.
    """
    decided = [pick for pick in picks if pick]
    words: dict[int, Literal["longer", "shorter"]] = {1: "longer", -1: "shorter"}
    lean = _lean(mean_interval(decided)) if decided else 0
    return LengthBias(decided.count(1), len(decided), words.get(lean))


def _notes(pairs: Sequence[AnsweredPair], numbers: Mapping[tuple[str, str], int]) -> Iterator[Note]:
    for answered in pairs:
        pair = answered.pair
        for reviewer, answer in answered.by.items():
            marked: dict[ArmName, tuple[str, ...]] = {}
            for mark in answer.marks:
                arm = pair.arm_of(mark.output)
                marked[arm] = (*marked.get(arm, ()), mark.text)
            if has_note(answer):
                number = numbers[pair.id, person(reviewer)]
                yield Note(number, pair.case.id, pair.sample, reviewer, answer.note.strip(), marked)


def text(tally: Tally) -> str:
    """The tally in words. Its first line is the outcome."""
    return "\n".join(_lines(tally))


def _lines(tally: Tally) -> Iterator[str]:
    yield _headline(tally)
    model = f" on {tally.model}" if tally.model else ""
    yield (
        f"{one_line(tally.suite + model)}, run {tally.id}: "
        f"{tally.pairs_answered} of {count(tally.pairs, 'pair')} answered; "
        f"{count(tally.identical, 'identical pair')} not shown."
    )
    for earlier in tally.earlier_questions:
        yield (
            f'Not counted: {count(earlier.answers, "answer")} to "{one_line(earlier.text)}", '
            "which this run does not ask in those words. The tally of the earlier run has them."
        )
    if not tally.reviewers:
        return
    if tally.masked:
        yield (
            f"In {names(tally.masked)}, words that would show which output had your text were "
            "masked."
        )
    yield f"{count(len(tally.reviewers), 'reviewer')}: {names(tally.reviewers)}."
    if tally.provisional:
        yield f"Fewer than {ENOUGH_REVIEWERS} have answered {count(tally.pairs_short, 'pair')}."
    for choice in filter(None, (tally.preference, *tally.other_choices)):
        yield from _choice(choice)
        if choice is tally.preference and tally.agreement:
            yield _agreement_line(tally.agreement)
    for flag in tally.flags:
        yield f"\n{one_line(flag.text)}"
        yield f"  Flagged outputs: candidate {flag.candidate}, baseline {flag.baseline}."
        for winner in tally.preferred_but_flagged:
            if winner.question == flag.question:
                fault = "changed the meaning" if flag.question == "meaning" else "is flagged"
                yield (
                    f"  Warning: in {one_line(winner.case)}, the preferred output ({winner.arm}) "
                    f"{fault}, according to {winner.flagged_by} of {winner.reviewers}."
                )
    if tally.judge:
        yield from _judge_lines(tally.judge)
    if tally.notes:
        yield "\nNotes (`liftcheck review --draft NUMBER` turns one into a case)"
        yield from (line for note in tally.notes for line in _note(note))


def _headline(tally: Tally) -> str:
    if not tally.reviewers:
        return "No answers yet." if tally.pairs else "Nothing to review."
    if not tally.preference:
        outcome = "The review asks for no preference."
    elif tally.preference.favours:
        outcome = f"Reviewers prefer the {tally.preference.favours}."
    else:
        outcome = "The answers show no clear preference."
    return f"{outcome} This is provisional." if tally.provisional else outcome


def _choice(choice: Preference) -> Iterator[str]:
    yield f"\n{one_line(choice.text)}"
    yield (
        f"  Pairs won: candidate {choice.candidate}, baseline {choice.baseline}, "
        f"tied {choice.tied} ({count(choice.votes, 'vote')})."
    )
    if choice.interval:
        yield (
            f"  Preference for the candidate: {points(choice.interval.estimate)} points "
            f"(95% interval over pairs {bounds(choice.interval)})."
        )


def _agreement_line(agreement: Agreement) -> str:
    alpha = "" if agreement.alpha is None else f" (Krippendorff's alpha {agreement.alpha:.2f})"
    return f"  Agreement between reviewers: {percent(agreement.rate)}{alpha}."


def _judge_lines(judge: JudgeCheck) -> Iterator[str]:
    yield f"\nThe judge, on {count(judge.pairs, 'pair')} that it graded"
    if judge.agreement is None:
        yield "  In none did both the judge and the people pick a side."
    else:
        yield (
            f"  It agrees with the people in {judge.agreed} of the "
            f"{judge.agreed + judge.disagreed} where both picked a side "
            f"({percent(judge.agreement)})."
        )
    yield f"  The judge {_length(judge.judge_length)}"
    yield f"  The people {_length(judge.people_length)}"


def _length(bias: LengthBias) -> str:
    lean = f"a clear lean to the {bias.favours}" if bias.favours else "no clear lean"
    return f"picked the longer text in {bias.longer} of {bias.pairs}: {lean}."


def _note(note: Note) -> Iterator[str]:
    remark = f": {one_line(note.text, _NOTE_CHARACTERS)}" if note.text else ""
    yield f"  {note.number}. {one_line(note.case)}, by {one_line(note.reviewer)}{remark}"
    for arm, phrases in note.marked.items():
        yield f"     marked in the {arm}: " + ", ".join(f'"{one_line(p)}"' for p in phrases)
