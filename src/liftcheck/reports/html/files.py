"""The files that a trial wrote: as text, as a diff or as pages, each with a way to save it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from liftcheck import documents, limits
from liftcheck.display.wording import count
from liftcheck.documents import preview
from liftcheck.documents.preview import Preview
from liftcheck.model.content import File
from liftcheck.model.record import Trial
from liftcheck.model.transcript import Files, Transcript
from liftcheck.reports.html.entries import Expandable

# What the page holds whole of one comparison.
_HELD_BYTES, _HELD_DOCUMENTS = 20 * limits.MIB, 40
_NOT_HELD = Preview(note="A report this large does not hold this file. `run --out` saves it.")

# A case's id and a sample's number, which stand for that trial in both arms.
Sample = tuple[str, int]


class Weight(NamedTuple):
    """What it takes to hold a trial's files whole."""

    size: int
    documents: int


def weight(trial: Trial) -> Weight:
    work = _kept(_files_of(trial))
    pictured = sum(documents.has_pages(file.path) for file in work)
    return Weight(sum(len(file.content) for file in work), pictured)


def samples_held(samples: Iterable[Sample], weights: Mapping[Sample, list[Weight]]) -> set[Sample]:
    """The first samples whose files fit the page. Both arms' are held, or neither's."""
    held, taken = set[Sample](), Weight(0, 0)
    for sample in samples:
        more = Weight(*map(sum, zip(taken, *weights[sample], strict=True)))
        fits = more.size <= _HELD_BYTES and more.documents <= _HELD_DOCUMENTS
        if more.size > taken.size and (fits or not held):
            held.add(sample)
            taken = more
    return held


def entries(trial: Trial, *, held: bool) -> Iterator[Expandable]:
    """Lists the files. Only those that are `held` are read, drawn and can be saved."""
    files = _files_of(trial)
    previews = preview.previews(_kept(files), files.present) if held else {}
    notes = dict.fromkeys(files.deleted, "deleted") | {f.path: "created" for f in files.created}
    written, diffs = {file.path: file for file in _written(files)}, files.diff_by_path()
    work, bulk = documents.split_bulk(written.values())
    for path in diffs or (*(file.path for file in work), *files.deleted):
        note, file = (notes.get(path, "changed"),), written.get(path)
        shown = previews.get(path, _NOT_HELD if file and preview.has_look(path) else Preview())
        if file and documents.bulk_name(path):
            continue
        if path in files.not_kept:
            yield Expandable(path, "too large to keep", note)
        elif diffs and not (file and (file.is_binary or documents.is_document(path))):
            text = re.sub(r"\A.*\n(--- .*\n\+\+\+ .*\n)?", "", diffs[path])
            signs = Counter(line[:1] for line in text.split("\n"))
            gist = f"+{signs['+']} −{signs['-']}"
            yield Expandable(path, gist, note, (("", text),), is_diff=True, preview=shown)
        elif file:
            text = preview.text_of(file) if held or not documents.is_document(path) else ""
            texts = (("", text),) if text else ()
            yield Expandable(path, count(len(file.content), "byte"), note, texts, preview=shown)
        else:
            yield Expandable(path, notes=note)
    yield from (Expandable(name, count(n, "file"), ("generated",)) for name, n in bulk.items())


def _files_of(trial: Trial) -> Files:
    return (isinstance(trial.outcome, Transcript) and trial.outcome.files) or Files()


def _written(files: Files) -> list[File]:
    """Lists the files that were created or changed, but in a coding task none that git ignores."""
    in_diff = files.diff_by_path()
    return [f for f in files.created + files.changed if files.diff is None or f.path in in_diff]


def _kept(files: Files) -> list[File]:
    work, _ = documents.split_bulk(_written(files))
    return [file for file in work if file.path not in files.not_kept]
