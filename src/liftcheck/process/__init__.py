"""Child processes that leave nothing behind, however they end."""

from liftcheck.process.child import Finished, run
from liftcheck.process.family import Family

__all__ = ["Family", "Finished", "run"]
