"""A run as a folder of plain files: what `--out` writes, and `--baseline` and `merge` read."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from liftcheck.diagnostics import Place, SuiteError, UsageError
from liftcheck.model.content import Json, digest
from liftcheck.model.record import Answer, ComparisonRecord, ComparisonSpec, Run, Trial
from liftcheck.model.result import SCHEMA, Comparison
from liftcheck.model.transcript import TrialError
from liftcheck.store import made_files, own_files
from liftcheck.system import saving
from liftcheck.text import decode_lossy, decode_strict

T = TypeVar("T")

TRIALS_FILE = "results.jsonl"
RUN_FILE = "run.json"
RUN_FILES = (TRIALS_FILE, RUN_FILE)
RESULT_FILE = "result.json"
SUMMARY_FILE = "summary.md"
# In a store or an `--out` folder: the id of a run that has begun there and has not ended.
UNFINISHED_FILE = "unfinished"
_PATCH_FILES = ("trim.patch", "improve.patch")
_NO_RESULT = "## liftcheck: no result"


class StoredRun(NamedTuple):
    records: list[ComparisonRecord]
    judgements: Sequence[Answer] = ()
    shard: tuple[int, int] | None = None
    # The id of a later run that began in the same place, and has not ended.
    unfinished: str | None = None


class _SchemaField(Struct):
    schema: int


class _LineOwner(Struct):
    comparison: str


class _ExportedComparison(Struct, rename={"spec": "setup"}):
    result: Comparison
    spec: ComparisonSpec
    trials: int


class _RunFile(_SchemaField):
    comparisons: list[_ExportedComparison]
    # So that grading these trials again on another machine calls no judge.
    judgements: list[Answer]
    # A shard with nothing to run has no comparison that could say which it is.
    shard: tuple[int, int] | None = None
    # Tells the summary that was written with this run from one that the user has added to.
    summary_hash: str | None = None


def rows(record: ComparisonRecord) -> Iterator[Json]:
    """The lines of results.jsonl: each trial whole, after the fields that most readers want."""
    for trial in record.trials():
        outcome, grade = trial.outcome, trial.grade
        yield {
            "schema": SCHEMA,
            "comparison": record.result.id,
            "case": trial.case,
            "arm": trial.arm,
            "sample": trial.sample,
            "passed": grade.passed if grade and grade.score is not None else None,
            "score": grade.score if grade else None,
            "error": outcome.cause if isinstance(outcome, TrialError) else None,
            **msgspec.json.decode(msgspec.json.encode(trial)),
        }


def require_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuses a folder in which one of these files, or one that `begin` writes, is the user's."""
    for name in (RESULT_FILE, SUMMARY_FILE, UNFINISHED_FILE, *names):
        file = folder / name
        if file.is_dir() or not _may_replace(file):
            raise own_files.refusal(file, "folder with --out")
        saving.require_writable(file)


def begin(folder: Path, run: str, names: Sequence[str]) -> None:
    """Takes an earlier result out of the folder, so that nobody mistakes it for this run's.

    `names` are the files that this command will write. The earlier trials stay, since they may be
    this run's baseline.
    """
    require_replaceable(folder, names)
    summary = f"{_NO_RESULT}\n\nRun {run} has not finished."
    if (folder / RUN_FILE).exists():
        summary += f" `{TRIALS_FILE}` and `{RUN_FILE}` in this folder are those of an earlier run."
    saving.replace_all(
        {folder / UNFINISHED_FILE: [run.encode()], folder / SUMMARY_FILE: [f"{summary}\n".encode()]}
    )
    for patch in (folder / name for name in _PATCH_FILES):
        if patch.name in names:
            _remove(patch)
            _receipt(patch).unlink(missing_ok=True)
        elif patch.is_file() and _may_replace(patch):
            saving.replace(_receipt(patch), digest(patch.read_bytes()).encode())
    _remove(folder / RESULT_FILE)


def write_run(
    folder: Path, run: Run, summary: str, judgements: list[Answer], shard: tuple[int, int] | None
) -> None:
    """Writes a run's result, its summary, its trials, and what `--baseline` needs besides."""
    entries = []

    def trial_lines() -> Iterator[bytes]:
        for record in run.records:
            count = 0
            for row in rows(record):
                count += 1
                yield msgspec.json.encode(row) + b"\n"
            entries.append(_ExportedComparison(record.result, record.spec, count))

    def run_file() -> Iterator[bytes]:
        yield msgspec.json.encode(_RunFile(SCHEMA, entries, judgements, shard, _hash(summary)))

    chunks: dict[str, Iterable[bytes]] = {
        TRIALS_FILE: trial_lines(),
        RUN_FILE: run_file(),
        SUMMARY_FILE: [summary.encode()],
        RESULT_FILE: [msgspec.json.format(msgspec.json.encode(run.to_dict())), b"\n"],
    }
    _finish(folder, chunks)
    made_files.replace(folder, run.records)


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Writes the result of a command that is no comparison."""
    _finish(folder, {name: [text.encode(errors="surrogateescape")] for name, text in texts.items()})


def _finish(folder: Path, chunks: Mapping[str, Iterable[bytes]]) -> None:
    # The user may have saved a file there while the command ran.
    require_replaceable(folder, chunks)
    saving.replace_all({folder / name: content for name, content in chunks.items()})
    if SUMMARY_FILE not in chunks:
        _remove(folder / SUMMARY_FILE)
    (folder / UNFINISHED_FILE).unlink(missing_ok=True)


def _receipt(patch: Path) -> Path:
    """The file that holds a patch's hash, once another command has replaced its result."""
    return patch.with_name(f".{patch.name}.hash")


def _may_replace(file: Path) -> bool:
    """Whether nothing of the user's would be lost. A patch or a summary may have been edited."""
    text = file.read_bytes() if file.is_file() and file.suffix in (".patch", ".md") else b""
    if text and file.name in _PATCH_FILES:
        if _receipt(file).is_file() and _receipt(file).read_bytes() == digest(text).encode():
            return True
        match own_files.read_json(file.with_name(RESULT_FILE)):
            case {"patch": str(patch)} | {"trimmed": {"patch": str(patch)}}:
                return patch.encode(errors="surrogateescape") == text
    if text.startswith(b"## liftcheck: ") and not text.startswith(_NO_RESULT.encode()):
        match own_files.read_json(file.with_name(RUN_FILE)):
            case {"summary_hash": str(written)}:
                return written == _hash(decode_lossy(text))
    return own_files.may_replace(file)


def _hash(summary: str) -> str:
    # By words, since git may change the line endings of a folder that was committed.
    return digest(summary.split())


def _remove(file: Path) -> None:
    """Deletes the file. One that has links, which are the user's, is emptied instead."""
    if file.is_file() and (file.is_symlink() or file.stat().st_nlink > 1):
        os.truncate(file, 0)
    elif not file.is_symlink():
        file.unlink(missing_ok=True)


def read(folder: Path) -> StoredRun:
    """Reads a folder that `--out` wrote. Its trials are read on demand."""
    for name in (RUN_FILE, TRIALS_FILE):
        if not (folder / name).is_file():
            raise UsageError(
                f"{folder} has no {name}", "name a folder that `liftcheck run --out` wrote"
            )
    place = Place(str(folder / RUN_FILE))
    content = (folder / RUN_FILE).read_bytes()
    if (schema := _decode(content, _SchemaField, place).schema) > SCHEMA:
        raise UsageError(
            f"{folder} was written by a newer version of liftcheck (format {schema})",
            "upgrade liftcheck",
        )
    run = _decode(content, _RunFile, place)
    trials = partial(_trials, folder / TRIALS_FILE)
    records = [ComparisonRecord(e.result, e.spec, partial(trials, e)) for e in run.comparisons]
    return StoredRun(records, run.judgements, run.shard)


def is_out_folder(folder: Path, holding: Path | None = None) -> bool:
    """Whether `run --out` wrote the folder, and also the file `holding` if one is given."""
    names = (RUN_FILE, TRIALS_FILE, RESULT_FILE)
    return (folder / RUN_FILE).is_file() and (holding is None or holding.name in names)


def _trials(path: Path, entry: _ExportedComparison) -> Iterator[Trial]:
    count = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            place = Place(str(path), number)
            if line.strip() and _decode(line, _LineOwner, place).comparison == entry.result.id:
                count += 1
                yield _decode(line, Trial, place)
    if count != entry.trials:
        raise _damaged(Place(str(path)), f"it holds {count} of the run's {entry.trials} trials")


def _decode(content: bytes, shape: type[T], place: Place) -> T:
    try:
        return msgspec.json.decode(decode_strict(content), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(place, str(error)) from error


def _damaged(place: Place, cause: str) -> SuiteError:
    hint = "write the folder again with `liftcheck run --out`"
    return SuiteError([place.error("unreadable", f"the file is damaged: {cause}", hint)])
