"""Blind review: people compare two outputs without knowing which arm made which."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import told_apart
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.review import EarlierQuestion, PairAnswer, ReviewerAnswers, Tally
from liftcheck.review import answers, draft, page, pairs, tally
from liftcheck.review.draft import CaseDraft
from liftcheck.review.pairs import Questions, Review
from liftcheck.store import Store


class BlindReview:
    """The review of a run: of each of its comparisons that has two arms."""

    def __init__(self, records: Sequence[ComparisonRecord], store: Store) -> None:
        self.run = records[0].result.id.partition(".")[0] if records else ""
        self.reviews = [
            pairs.gather(record) for record in told_apart(records) if record.spec.baseline
        ]
        if not self.reviews:
            raise UsageError(
                f"run {self.run} has no baseline, so a review has nothing to compare",
                "run it again with --against without, or --against HEAD",
            )
        self.reviews += list(pairs.between_candidates(self.reviews))
        self._kept = answers.AnswerStore(store)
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

    def listen(self, port: int | None) -> ThreadingHTTPServer:
        routes = page.Routes(self.page(served=True), self._answers_of, self._save)
        ports = page.usual_ports(self._kept.store_folder) if port is None else [port]
        return page.listen(routes, ports)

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

    def tallies(self) -> list[Tally]:
        everyone = self._kept.everyone()
        counted = [self._counted(review, list(everyone.values())) for review in self.reviews]
        notes = [
            (pair.id, answers.person(reviewer.reviewer))
            for review, (current, _) in zip(self.reviews, counted, strict=True)
            for pair in review.pairs
            for reviewer in sorted(current, key=lambda reviewer: reviewer.reviewer)
            if answers.has_note(reviewer.answers.get(pair.id, PairAnswer()))
        ]
        numbers = self._kept.note_numbers(self.run, notes)
        return [
            tally.of(review, current, numbers, earlier)
            for review, (current, earlier) in zip(self.reviews, counted, strict=True)
        ]

    def other_runs_answered(self) -> list[str]:
        return sorted({file.run for file in self._kept.files()} - {self.run})

    def draft(self, number: int, top: Path) -> CaseDraft:
        """The note with this number, as a case. `top` is the repository's."""
        for review, counted in zip(self.reviews, self.tallies(), strict=True):
            for note in (note for note in counted.notes if note.number == number):
                place = (note.case, note.sample)
                pair = next(pair for pair in review.pairs if (pair.case.id, pair.sample) == place)
                marks = self._answers_of(note.reviewer)[pair.id].marks
                return draft.case_from(note, pair, marks, self.run, top / review.spec.suite_path)
        raise UsageError(f"there is no note {number}", "`liftcheck review --tally` lists them")

    def _counted(
        self, review: Review, everyone: Sequence[ReviewerAnswers]
    ) -> tuple[list[ReviewerAnswers], tuple[EarlierQuestion, ...]]:
        """Everyone's answers to these pairs. One to a question that is asked as before counts."""
        earlier = [
            (pair.id, pair.id_under(then), then)
            for then in self._question_sets
            if then != review.questions
            for pair in review.pairs
        ]
        current, uncounted = [], Counter[str]()
        for entry in everyone:
            by_pair = {p.id: entry.answers[p.id] for p in review.pairs if p.id in entry.answers}
            for pair, earlier_id, then in earlier:
                if answer := entry.answers.get(earlier_id):
                    carried, dropped = answers.carried_over(answer, then, review.questions)
                    uncounted.update(dropped)
                    if carried.choices or carried.flags or carried.note:
                        by_pair[pair] = answers.merged(carried, by_pair.get(pair, PairAnswer()))
            current.append(structs.replace(entry, answers=by_pair))
        return current, tuple(EarlierQuestion(*entry) for entry in sorted(uncounted.items()))

    def _answers_of(self, reviewer: str) -> dict[str, PairAnswer]:
        kept = self._kept.everyone().get(answers.person(reviewer))
        counted = [self._counted(review, [kept])[0][0] for review in self.reviews] if kept else []
        return {
            pair: answer for comparison in counted for pair, answer in comparison.answers.items()
        }

    def _save(self, content: bytes) -> None:
        """Saves what a page sent, which may be the page of an earlier run."""
        given, blind_review = answers.decode(content, "the request"), self
        if given.answers.keys() - {pair.id for review in self.reviews for pair in review.pairs}:
            store = Store(self._kept.store_folder)
            blind_review = BlindReview(store.runs.load(given.run), store)
        blind_review.add([("the request", given)])
