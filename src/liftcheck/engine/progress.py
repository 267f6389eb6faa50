"""What a command tells of itself as it goes."""

from collections.abc import Sequence

from liftcheck.model.record import ComparisonSpec, Trial


class Progress:
    """Hears what a run does, and does nothing. The command line overrides it."""

    # Whether someone is there to answer `confirm`.
    can_ask = False

    def say(self, message: str) -> None:
        """Tells something to know before calls are paid for."""

    def confirm(self, question: str) -> bool:
        """Asks a question whose answer is yes or no."""
        return False

    def downloading(self, done: int, total: int) -> None:
        """Tells how many bytes of the embedded model are here."""

    def step(self, status: str) -> None:
        """Tells how far work has come that makes no trials, such as drafting."""

    def comparing(self, specs: Sequence[ComparisonSpec]) -> None:
        """Tells that these comparisons begin."""

    def compared(self) -> None:
        """Tells that one comparison has all of its trials."""

    def requested(self, name: str) -> None:
        """Tells that a trial is wanted. Several parts of a command may want the same one."""

    def finished(self, name: str, trial: Trial, *, paid: bool) -> None:
        """Tells that a trial was graded, or ended in an error. A shared one is `paid` once."""
