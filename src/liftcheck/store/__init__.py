"""Everything that outlives a run. The only package that knows SQL."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

import msgspec
from msgspec.structs import replace

from liftcheck.diagnostics import StoreError
from liftcheck.model.authoring import AblationRecord
from liftcheck.model.result import Notice
from liftcheck.store import exported, own_files
from liftcheck.store.database import FOLDER_NAME, Database
from liftcheck.store.outcomes import Outcomes
from liftcheck.store.runs import Runs, Tries
from liftcheck.store.uses import Uses, prune
from liftcheck.system import saving

__all__ = ["FOLDER_NAME", "Store"]

_ABLATION_FILE = "latest-ablation.json"


class Store:
    """The runs and outcomes in one folder, or in memory if there is none.

    Nothing is created until something is saved.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.database = Database(folder)
        self._uses = Uses()
        self.outcomes = Outcomes(self.database, self._uses)
        self.runs = Runs(self.database)
        self.tries = Tries(self.database, self._uses)

    def load(self, run: str | PathLike[str] | None) -> exported.StoredRun:
        """Loads a run by its id, from a folder that `--out` wrote, or for None the latest."""
        if run is not None and (path := Path(run).expanduser()).exists():
            folder = path if path.is_dir() else path.parent
            return _noting_unfinished(exported.read(folder), folder)
        stored = exported.StoredRun(self.runs.load(None if run is None else str(run)))
        return _noting_unfinished(stored, self.folder) if run in (None, "latest") else stored

    def begin(self, run: str) -> None:
        """Marks the run as unfinished until `end`, and records from now on which trials it uses."""
        self._uses.run = run
        # A store that cannot be written is reported when the first trial is saved.
        with suppress(OSError):
            if self.folder and own_files.may_replace(self.folder / exported.UNFINISHED_FILE):
                (self.folder / exported.UNFINISHED_FILE).write_text(run, encoding="utf-8")
            if self.folder and self.latest_ablation():
                (self.folder / _ABLATION_FILE).unlink()

    def keep_ablation(self, record: AblationRecord) -> None:
        """Keeps an ablation for `report`, until the next command begins."""
        # Its trials are saved, so a failure here must not cost the user the result.
        with suppress(OSError, UnicodeEncodeError):
            if self.folder and own_files.may_replace(self.folder / _ABLATION_FILE):
                saving.replace(self.folder / _ABLATION_FILE, msgspec.json.encode(record))

    def latest_ablation(self) -> AblationRecord | None:
        """The ablation, if that was the latest command."""
        if self.folder is None:
            return None
        try:
            content = (self.folder / _ABLATION_FILE).read_bytes()
            return msgspec.json.decode(content, type=AblationRecord)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def end(self, run: str) -> None:
        """Marks the run as finished."""
        if self._uses.run and self._uses.unwritten:
            # The result is saved already, and must not be lost for the sake of a later prune.
            with suppress(StoreError), self.database.transaction() as connection:
                self._uses.write(connection)
        if self.folder and _unfinished(self.folder) == run:
            (self.folder / exported.UNFINISHED_FILE).unlink(missing_ok=True)

    def prune(self, keep: int) -> tuple[int, int]:
        """Deletes old runs and old commands of other kinds, and returns how many of each."""
        return prune(self.database, keep)

    def take_in(self, run: str | PathLike[str]) -> exported.StoredRun:
        """Loads a run, and keeps its judge's replies, so that grading it again calls no judge."""
        stored = self.load(run)
        if stored.judgements:
            with self.database.connected():
                for judgement in stored.judgements:
                    self.outcomes.save(judgement, reusable=True)
        return stored


def _unfinished(folder: Path) -> str | None:
    """The id of the run that began in this folder and has not ended."""
    file = folder / exported.UNFINISHED_FILE
    with suppress(OSError):
        if own_files.may_replace(file):
            return file.read_text(encoding="utf-8")
    return None


def _noting_unfinished(stored: exported.StoredRun, folder: Path | None) -> exported.StoredRun:
    """Adds a warning to each result if a run in the folder has not ended."""
    stored = stored._replace(unfinished=_unfinished(folder) if folder else None)
    if not (stored.records and (run := stored.unfinished)):
        return stored
    shown = stored.records[0].result.run
    rest = "These are its finished comparisons" if run == shown else f"This is run {shown}"
    notice = Notice("unfinished", f"The latest run, {run}, was stopped or is still going. {rest}.")
    noted = (replace(r.result, warnings=(notice, *r.result.warnings)) for r in stored.records)
    records = [replace(r, result=result) for r, result in zip(stored.records, noted, strict=True)]
    return stored._replace(records=records)
