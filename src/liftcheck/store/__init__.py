"""Everything that outlives a run. The only package that knows SQL."""

from pathlib import Path

from liftcheck.store.database import FOLDER_NAME, Database
from liftcheck.store.outcomes import Outcomes
from liftcheck.store.runs import Runs

__all__ = ["FOLDER_NAME", "Store"]


class Store:
    """With no folder, it lives in memory. Nothing is created until something is saved."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.database = Database(folder)
        self.outcomes = Outcomes(self.database)
        self.runs = Runs(self.database)
