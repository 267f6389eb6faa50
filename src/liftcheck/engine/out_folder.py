"""`--out`: the folder that a command leaves its result in."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from liftcheck import reports
from liftcheck.diagnostics import CutShortError, UsageError
from liftcheck.model.record import Answer, Run
from liftcheck.store import exported


def begin(out: Path, run_id: str) -> None:
    """Makes the folder before the first call, so that one that cannot be written costs nothing."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        exported.begin(out, run_id)
    except OSError as error:
        message = f"cannot write to --out {out}: {error.strerror}"
        raise UsageError(message, "name a folder that can be written") from error


def write_run(out: Path, run: Run, judgements: list[Answer], shard: tuple[int, int] | None) -> None:
    result = msgspec.json.format(msgspec.json.encode(run.to_dict()))
    try:
        exported.write(out, run.records, judgements, shard)
        (out / "result.json").write_bytes(result + b"\n")
        (out / "summary.md").write_text(reports.render("md", run.records), encoding="utf-8")
    except OSError as error:
        raise CutShortError(
            f"cannot write to --out {out}: {error.strerror}",
            f"the run is in the store: see `liftcheck report {run.id}`",
        ) from error


def write_files(out: Path, files: Mapping[str, str | None]) -> None:
    """Writes the result of a command that is no comparison. None deletes an earlier file."""
    try:
        for name, text in {**files, exported.UNFINISHED_FILE: None}.items():
            if text is None:
                (out / name).unlink(missing_ok=True)
            else:
                (out / name).write_bytes(text.encode(errors="surrogateescape"))
    except OSError as error:
        raise CutShortError(
            f"cannot write to --out {out}: {error.strerror}",
            "the trials are in the store, so the same command need not pay again",
        ) from error
