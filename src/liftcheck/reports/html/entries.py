"""The lines of a trial that open, and the room that the page has for them."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from liftcheck.display.wording import clipped, fair_share
from liftcheck.documents.preview import Preview

_PAGE_CHARACTERS = 20_000_000
_TEXT_CHARACTERS = 60_000


class Expandable(Struct, frozen=True):
    """A line that opens: a step of the timeline, or a file."""

    name: str
    gist: str = ""
    notes: tuple[str, ...] = ()
    texts: tuple[tuple[str, str], ...] = ()
    # A message is shown open.
    is_message: bool = False
    is_diff: bool = False
    preview: Preview = Preview()


class ExpandableList(Struct, frozen=True):
    entries: Sequence[Expandable] = ()
    not_shown: int = 0


class TextLimit(Struct, frozen=True):
    """The characters that a trial's steps may take together. Its files get as many again."""

    total: int

    @classmethod
    def among(cls, trials: int) -> "TextLimit":
        return cls(max(2_000, min(1_000_000, _PAGE_CHARACTERS // max(trials, 1))))

    def clipped(self, text: str) -> str:
        """Cuts one reply, prompt or reason."""
        return clipped(text, min(self.total, _TEXT_CHARACTERS))

    def listed(self, entries: Iterable[Expandable]) -> ExpandableList:
        """Takes the entries that fit, and cuts the longest of their texts."""
        given = list(entries)
        shown = given[: self.total // 100]
        sizes = [len(text) for entry in shown for _, text in entry.texts]
        most = max(100, fair_share(sizes, self.total))
        fitted = [
            structs.replace(entry, texts=tuple((name, clipped(t, most)) for name, t in entry.texts))
            for entry in shown
        ]
        return ExpandableList(fitted, len(given) - len(shown))
