"""`--out DIR`: a run as files that can be published, merged, or used as a baseline."""

import tempfile
from pathlib import Path

import msgspec

from liftcheck import reports
from liftcheck.api.results import Run
from liftcheck.diagnostics import CutShortError, UsageError
from liftcheck.store import Store, exported


def make(folder: Path) -> None:
    """Before the run, so that a folder that cannot be written costs nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(
            f"cannot write to --out {folder}: {error.strerror}", "name a folder that can be written"
        ) from error


def write(folder: Path, run: Run, store: Store) -> None:
    judgements = [j for each in run.evidence for j in store.outcomes.judgements(each.result.id)]
    result = msgspec.json.format(msgspec.json.encode(run.to_dict()))
    try:
        exported.write(folder, run.evidence, judgements)
        (folder / "result.json").write_bytes(result + b"\n")
        (folder / "summary.md").write_text(reports.render("md", run.evidence), encoding="utf-8")
    except OSError as error:
        raise CutShortError(
            f"cannot write to --out {folder}: {error.strerror}",
            f"the run is in the store: see `liftcheck report {run.id}`",
        ) from error
