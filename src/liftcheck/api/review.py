"""Blind review of a run: its page, its answers, and their tally."""

from collections.abc import Sequence
from http.server import ThreadingHTTPServer
from pathlib import Path

from msgspec import Struct

from liftcheck.api import history
from liftcheck.api.options import AnyPath
from liftcheck.api.site import Site
from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.model.review import Answers, PairAnswer, Tally
from liftcheck.review import answers, draft, page, pairs, server, tally
from liftcheck.store import Store
from liftcheck.store.reviews import Reviews


class Imported(Struct, frozen=True):
    file: Path
    reviewer: str
    answers: int
    news: int


class RunReview:
    """Covers each comparison of the run that has two arms."""

    def __init__(self, store: Store, run: AnyPath | None) -> None:
        evidence = history.load_from(store, run)
        self.run = evidence[0].result.id.partition(".")[0] if evidence else ""
        self.reviews = [pairs.gather(each) for each in evidence if each.setup.baseline]
        if not self.reviews:
            raise UsageError(
                f"run {self.run} has one arm, and a review compares two",
                "run it again with --against without, a git ref or a folder",
            )
        self._kept = Reviews(store.folder)

    @classmethod
    def of(cls, run: AnyPath | None, store: AnyPath | None) -> "RunReview":
        return cls(Site().store(store), run)

    @classmethod
    def importing(
        cls, files: Sequence[Path], run: AnyPath | None, store: AnyPath | None
    ) -> tuple["RunReview", list[Imported]]:
        """Takes all of the files or none. With no `run`, it is the one that they were made for."""
        given = [(file, answers.read(file)) for file in files]
        opened = Site().store(store)
        review = cls(opened, run) if run else cls._made_for(opened, *given[0])
        for file, each in given:
            answers.verify(each, review.reviews, str(file))
        return review, [
            Imported(file, each.reviewer, len(each.answers), review._kept.add(each))
            for file, each in given
        ]

    @classmethod
    def _made_for(cls, store: Store, file: Path, given: Answers) -> "RunReview":
        if not any(past.id.partition(".")[0] == given.run for past in store.runs.results()):
            raise UsageError(
                f"{file} belongs to run {wording.one_line(given.run, 80)}, "
                f"which is not in {store.folder}",
                "import it where the review was made, or name that --store or --out folder",
            )
        return cls(store, given.run)

    def page(self, *, served: bool = False) -> str:
        if not any(review.pairs for review in self.reviews):
            identical = sum(review.identical for review in self.reviews)
            cause = (
                "the two arms gave identical outputs"
                if identical
                else "no case has an output in both arms"
            )
            raise UsageError(
                f"run {self.run} has nothing to review: {cause}", "`liftcheck report` shows them"
            )
        return page.render(self.run, self.reviews, served=served)

    def listen(self, port: int) -> ThreadingHTTPServer:
        desk = server.Desk(self.page(served=True), self._answers_of, self._take)
        return server.listen(desk, port)

    def tallies(self) -> list[Tally]:
        return tally.tallies(self.reviews, self._kept.everyone())

    def draft(self, number: int) -> str:
        """The note with this number in the tally, as a case in YAML."""
        for review, counted in zip(self.reviews, self.tallies(), strict=True):
            for note in counted.notes:
                if note.number == number:
                    case = next(pair.case for pair in review.pairs if pair.case.id == note.case)
                    return draft.case_from(note, case, self.run)
        raise UsageError(f"there is no note {number}", "`liftcheck review --tally` lists them")

    def _answers_of(self, reviewer: str) -> dict[str, PairAnswer]:
        shown = {pair.id for review in self.reviews for pair in review.pairs}
        kept = self._kept.answers_of(reviewer)
        return {pair: answer for pair, answer in kept.items() if pair in shown}

    def _take(self, content: bytes) -> None:
        given = answers.decode(content, "the request")
        answers.verify(given, self.reviews, "the request")
        self._kept.add(given)
