"""Blind review: people compare two outputs without knowing which arm made which."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import told_apart
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.review import EarlierQuestion, PairAnswer, ReviewerAnswers, Tally
from liftcheck.review import answers, draft, page, pairs, tally
from liftcheck.review.draft import CaseDraft
from liftcheck.review.pairs import Questions, Review
from liftcheck.review.tally import AnsweredPair
from liftcheck.store import Store


class BlindReview:
    """The review of a run: of each of its comparisons that has two arms."""

    def __init__(self, records: Sequence[ComparisonRecord], store: Store) -> None:
        self.run = records[0].result.run if records else ""
        self.reviews = [
            pairs.gather(record) for record in told_apart(records) if record.spec.baseline
        ]
        if not self.reviews:
            raise UsageError(
                f"run {self.run} has no baseline, so a review has nothing to compare",
                "run it again with --against without, or --against HEAD",
            )
        if store.folder is None:
            raise UsageError("a review needs a store to keep its answers", "name a --store folder")
        self.reviews += list(pairs.between_candidates(self.reviews))
        self.store_folder, self._kept = store.folder, answers.AnswerStore(store.folder)
        self._question_sets = self._questions_ever_asked(store)

    def _questions_ever_asked(self, store: Store) -> tuple[Questions, ...]:
        asked = [pairs.QUESTIONS, *(review.questions for review in self.reviews)]
        for file in self._kept.files():
            asked += file.question_sets
            # A file of release 1 names only its run, which may have been pruned since.
            if not file.question_sets:
                with suppress(UsageError):
                    asked += [record.spec.review_questions for record in store.runs.load(file.run)]
        return tuple(dict.fromkeys(filter(None, asked)))

    def page(self, *, served: bool = False) -> str:
        if not any(review.pairs for review in self.reviews):
            cause = "no case has an output in both arms"
            if any(review.identical for review in self.reviews):
                cause = "the two arms gave identical outputs"
            raise UsageError(
                f"run {self.run} has nothing to review: {cause}", "`liftcheck report` shows them"
            )
        return page.render(self.run, self.reviews, served=served)

    def add(self, given: Sequence[tuple[str, ReviewerAnswers]]) -> list[int]:
        """Saves all of these answers or none, and returns how many pairs each changed.

        Each comes with the name of its source.
        """
        for source, submitted in given:
            answers.verify(submitted, self.reviews, source)
        asked = self._question_sets
        return [
            self._kept.add(structs.replace(submitted, question_sets=asked))
            for _, submitted in given
        ]

    def save(self, content: bytes) -> None:
        """Saves what a page sent, which may be the page of an earlier run."""
        given, blind_review = answers.decode(content, "the request"), self
        if given.answers.keys() - {pair.id for review in self.reviews for pair in review.pairs}:
            store = Store(self.store_folder)
            blind_review = BlindReview(store.runs.load(given.run), store)
        blind_review.add([("the request", given)])

    def answers_of(self, reviewer: str) -> dict[str, PairAnswer]:
        """What one person has answered, by pair."""
        kept = self._kept.everyone().get(answers.person(reviewer))
        return {
            pair.id: answer
            for review in self.reviews
            for pair, by_reviewer in self._answered(review, [kept] if kept else [])[0]
            for answer in by_reviewer.values()
        }

    def tallies(self) -> list[Tally]:
        """Adds up the answers to each review, and saves the numbers that new notes get."""
        everyone = self._kept.everyone().values()
        counted = [self._answered(review, everyone) for review in self.reviews]
        notes = [
            (pair.id, answers.person(name))
            for answered, _ in counted
            for pair, by_reviewer in answered
            for name in sorted(by_reviewer)
            if answers.has_note(by_reviewer[name])
        ]
        numbers = self._kept.note_numbers(self.run, notes)
        return [
            tally.of(review, answered, numbers, earlier)
            for review, (answered, earlier) in zip(self.reviews, counted, strict=True)
        ]

    def other_runs_answered(self) -> list[str]:
        return sorted({file.run for file in self._kept.files()} - {self.run})

    def draft(self, number: int, top: Path) -> CaseDraft:
        """The note with this number, as a case. `top` is the repository's."""
        for review, counted in zip(self.reviews, self.tallies(), strict=True):
            for note in (note for note in counted.notes if note.number == number):
                place = (note.case, note.sample)
                pair = next(pair for pair in review.pairs if (pair.case.id, pair.sample) == place)
                marks = self.answers_of(note.reviewer)[pair.id].marks
                return draft.case_from(note, pair, marks, self.run, top / review.spec.suite_path)
        raise UsageError(f"there is no note {number}", "`liftcheck review --tally` lists them")

    def _answered(
        self, review: Review, everyone: Collection[ReviewerAnswers]
    ) -> tuple[list[AnsweredPair], tuple[EarlierQuestion, ...]]:
        """The pairs with their answers, and the answered questions that are no longer asked.

        An answer that was given under other questions counts for those that are asked as before.
        """
        answered, uncounted = [], Counter[str]()
        earlier_sets = [then for then in self._question_sets if then != review.questions]
        for pair in review.pairs:
            by_name = {e.reviewer: e.answers[pair.id] for e in everyone if pair.id in e.answers}
            for then, entry in product(earlier_sets, everyone):
                if answer := entry.answers.get(pair.id_under(then)):
                    carried, dropped = answers.carried_over(answer, then, review.questions)
                    uncounted.update(dropped)
                    if carried.choices or carried.flags or carried.note:
                        today = by_name.get(entry.reviewer, PairAnswer())
                        by_name[entry.reviewer] = answers.merged(carried, today)
            answered.append(AnsweredPair(pair, by_name))
        return answered, tuple(EarlierQuestion(*entry) for entry in sorted(uncounted.items()))
