"""`--out`: the folder that a command leaves its result in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from liftcheck import reports
from liftcheck.diagnostics import CutShortError, LiftcheckError, UsageError
from liftcheck.model.record import Answer, Run
from liftcheck.store import exported

_NAME_ANOTHER = "name a folder that can be written"


def require_replaceable(out: Path, names: Sequence[str]) -> None:
    """Refuses a folder in which these files cannot be written, or are the user's."""
    with _failing_as(UsageError, out, _NAME_ANOTHER):
        exported.require_replaceable(out, names)


def begin(out: Path, run_id: str, names: Sequence[str]) -> None:
    """Makes the folder before the first call, so that one that cannot be written costs nothing."""
    with _failing_as(UsageError, out, _NAME_ANOTHER):
        out.mkdir(parents=True, exist_ok=True)
        exported.begin(out, run_id, names)


def write_run(out: Path, run: Run, judgements: list[Answer], shard: tuple[int, int] | None) -> None:
    hint = f"the run is in the store: see `liftcheck report {run.id}`"
    with _failing_as(CutShortError, out, hint):
        exported.write_run(out, run, reports.render("md", run.records), judgements, shard)


def write_files(out: Path, files: Mapping[str, str]) -> None:
    """Writes the result of a command that is no comparison."""
    hint = "the trials are in the store, so the same command need not pay again"
    with _failing_as(CutShortError, out, hint):
        exported.write_files(out, files)


@contextmanager
def _failing_as(kind: type[LiftcheckError], out: Path, hint: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write to --out {out}: {error.strerror}", hint) from error
