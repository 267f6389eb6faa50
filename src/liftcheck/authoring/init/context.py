"""What one `init` was asked for, and what it works with."""

from dataclasses import dataclass
from typing import NamedTuple

from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.result import InitResult
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import UsageError
from liftcheck.engine.runner import Runner


class Wanted(NamedTuple):
    """The flags that only `init` has."""

    case_id: str | None = None
    tools: str | None = None
    cases: int | None = None
    pilot: bool = False
    # The folder of the logs; empty for the usual ones.
    from_history: str | None = None
    from_commits: bool = False
    setup: str | None = None
    test: str | None = None

    @property
    def is_bare(self) -> bool:
        """Whether no flag says where the cases are to come from."""
        return self.case_id is None and self.from_history is None and not self.from_commits


@dataclass
class InitContext:
    runner: Runner
    wanted: Wanted
    suites: list[Destination]
    # None where no model is to be asked.
    writer: Writer | None
    result: InitResult
    # The error to end with, where a search has found no case at all.
    refusal: UsageError | None = None
