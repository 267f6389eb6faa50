"""A reviewer's note as the start of a new case."""

import io
import textwrap

from ruamel.yaml import YAML

from liftcheck.display import wording
from liftcheck.model.record import CaseInfo
from liftcheck.model.review import Note

_AROUND_WORDS = ".,;:!?\"'“”‘’()"


def case_from(note: Note, case: CaseInfo, run: str) -> str:
    """One entry for a YAML list of cases. Marked words become `must_not`."""
    marked = [words.strip(_AROUND_WORDS) for arm in note.marked.values() for words in arm]
    forbidden = list(dict.fromkeys(filter(None, marked)))
    fields = {
        "id": f"{case.id}-note-{note.number}",
        "source": f"blind review of run {run}, by {note.reviewer}",
        "tags": ["draft"],
        "kind": case.kind,
        "context": case.context,
        "prompt": wording.request(case),
        "input": case.input,
        "must_not": forbidden,
        "review": not forbidden,
    }
    out = io.StringIO()
    YAML().dump([{key: value for key, value in fields.items() if value}], out)
    remarks = [f"Note: {note.text}"] if note.text else []
    remarks.append(f"Copy any checks, files or history that it needs from {case.file}:{case.line}.")
    lines = [line for remark in remarks for line in textwrap.wrap(wording.visible(remark), 96)]
    return "".join(f"# {line}\n" for line in lines) + out.getvalue()
