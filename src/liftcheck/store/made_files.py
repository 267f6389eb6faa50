"""The files that agents made, as plain files in an `--out` folder."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from liftcheck import documents
from liftcheck.model.content import File, digest
from liftcheck.model.record import MADE_FILES_RECEIPT, ComparisonRecord
from liftcheck.model.transcript import Transcript
from liftcheck.store import own_files
from liftcheck.system import saving

_FOLDER = "files"
_IGNORE_ALL = b"*\n"
# Test runners and coding agents would run or obey these, wherever in a repository they lie.
_LOADED_UNASKED = re.compile(
    r"(?:^|/)(?:\.|__tests__/|(?:conftest\.py|test[^/]*\.(?:py|[cm]?js)|[^/]*_test\.\w+"
    r"|[^/]*\.(?:test|spec)\.\w+|(?:SKILL|AGENTS|CLAUDE|GEMINI)(?:\.\w+)?\.md)$)",
    re.IGNORECASE,
)


def replace(out: Path, records: Iterable[ComparisonRecord]) -> None:
    """Writes these trials' files in place of an earlier run's. One that was edited stays."""
    top = out / _FOLDER
    for receipt in list(top.glob(f"*/{MADE_FILES_RECEIPT}")):
        _remove_unedited(receipt)
    for record in records:
        folder, hashes = top / _as_name(record.result.id), {}
        for file in _files(record):
            path = folder / file.path
            # A file whose name is taken is still in results.jsonl.
            with suppress(FileExistsError, NotADirectoryError):
                if path.resolve().is_relative_to(folder.resolve()):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    saving.create(path, file.content)
                    hashes[file.path] = digest(file.content)
        if hashes:
            # Once committed, they would be in every coding task's checkout.
            saving.replace(folder / ".gitignore", _IGNORE_ALL)
            hashes[".gitignore"] = digest(_IGNORE_ALL)
            saving.replace(folder / MADE_FILES_RECEIPT, msgspec.json.encode(hashes))


def _files(record: ComparisonRecord) -> Iterator[File]:
    for trial in record.trials():
        if not (isinstance(trial.outcome, Transcript) and (files := trial.outcome.files)):
            continue
        folder = f"{_as_name(trial.case)}/{trial.arm}-{trial.sample}"
        for file in documents.split_bulk(files.created + files.changed)[0]:
            ending = ".txt" if _LOADED_UNASKED.search(file.path) else ""
            if file.path not in files.not_kept:
                yield File(f"{folder}/{file.path}{ending}", file.content)


def _as_name(text: str) -> str:
    name = re.sub(r"^\.|[^\w .-]", lambda sign: quote(sign[0], safe="").replace(".", "%2E"), text)
    return name if len(name.encode()) <= 100 else f"{name[:40]}-{digest(text)[:8]}"


def _remove_unedited(receipt: Path) -> None:
    hashes, folder = own_files.read_json(receipt), receipt.parent
    if not isinstance(hashes, dict) or folder.is_symlink():
        return
    for name, written in hashes.items():
        file = folder / name
        is_inside = file.resolve().is_relative_to(folder.resolve())
        if is_inside and file.is_file() and digest(file.read_bytes()) == written:
            file.unlink()
    # It stays beside an edited file, to mark the folder as no part of a subject.
    if not any(path != receipt and not path.is_dir() for path in folder.rglob("*")):
        receipt.unlink()
    for path in (*sorted(folder.rglob("*/"), reverse=True), folder, folder.parent):
        with suppress(OSError):
            path.rmdir()
