"""Reviewers' answers: one JSON file a person, in the store's `reviews` folder."""

from pathlib import Path

import msgspec
from msgspec import structs

from liftcheck.diagnostics import StoreError, UsageError
from liftcheck.model.content import digest
from liftcheck.model.review import ANSWERS_SCHEMA, Answers, PairAnswer
from liftcheck.store.database import Database


class Reviews:
    def __init__(self, store_folder: Path | None) -> None:
        if store_folder is None:
            raise UsageError("a review needs a store to keep its answers", "name a --store folder")
        self._folder = store_folder / "reviews"

    def everyone(self) -> list[Answers]:
        return [_read(path) for path in sorted(self._folder.glob("*.json"))]

    def answers_of(self, reviewer: str) -> dict[str, PairAnswer]:
        path = self._path(reviewer)
        return _read(path).answers if path.exists() else {}

    def add(self, given: Answers) -> int:
        """Keeps the later of two answers to one pair. Says how many were new or changed."""
        path = self._path(given.reviewer)
        try:
            # For its lock: a server's threads, or two imports, may add for one person at once.
            with Database(self._folder.parent).transaction():
                self._folder.mkdir(exist_ok=True)
                kept = self.answers_of(given.reviewer)
                news = {
                    pair: answer
                    for pair, answer in given.answers.items()
                    if pair not in kept or (answer != kept[pair] and answer.at >= kept[pair].at)
                }
                unfinished = path.with_suffix(".part")
                merged = structs.replace(given, answers=kept | news)
                unfinished.write_bytes(msgspec.json.encode(merged))
                unfinished.replace(path)
        except OSError as error:
            hint = "make room there, or name another --store"
            raise StoreError(f"cannot save answers in {self._folder}: {error}", hint) from error
        return len(news)

    def _path(self, reviewer: str) -> Path:
        """`Ada` and `ada ` are one person."""
        return self._folder / f"{digest(reviewer.lower().split())}.json"


def _read(path: Path) -> Answers:
    try:
        answers = msgspec.json.decode(path.read_bytes(), type=Answers)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "delete it, and import that reviewer's answers again"
        raise StoreError(f"cannot read {path}: {error}", hint) from error
    if answers.schema > ANSWERS_SCHEMA:
        raise StoreError(f"{path} is from a newer version of liftcheck", "upgrade liftcheck")
    return answers
