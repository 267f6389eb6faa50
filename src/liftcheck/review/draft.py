"""A reviewer's note as a new case: a copy of the case that it is about, with words to avoid."""

import io
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from liftcheck.display import wording
from liftcheck.model.content import Json
from liftcheck.model.record import CaseInfo
from liftcheck.model.review import Note
from liftcheck.text import decode_strict

# Unicode calls these punctuation, but they are part of `C#`, `50%` and `--dry-run`.
_PART_OF_WORDS = "#%&@/\\-_"
# What is true of the original's history, and not of a new case.
_NOT_COPIED = ("id", "source", "role", "fails_on")


def case_from(note: Note, case: CaseInfo, run: str, suite_file: Path) -> str:
    """One entry for a YAML list of cases, indented so that it can be appended to the suite."""
    file = suite_file if suite_file.name == Path(case.file).name else Path(case.file)
    text, document = _read(file)
    entry = _entry(document, case.id)
    suite = _read(suite_file)[1]
    defaults = (suite.get("defaults") if isinstance(suite, Mapping) else None) or {}
    own = _as_recorded(case) if entry is None else entry
    keys = {**defaults, **own}

    wanted = _words([keys.get(key) for key in ("must_keep", "must_have_any", "equals")])
    wanted += _words(case.reference)
    if case.kind == "unchanged" or keys.get("unchanged"):
        wanted += _words(case.input)
    marked = [bare for arm in note.marked.values() for words in arm if (bare := _bare(words))]
    refused = [words for words in marked if any(words.lower() in w.lower() for w in wanted)]
    forbidden = [words for words in marked if words not in refused]

    fields = {
        "id": f"{case.id}-note-{note.number}",
        "source": f"blind review of run {run}, by {note.reviewer}",
        **{key: value for key, value in own.items() if key not in _NOT_COPIED},
        "tags": list(dict.fromkeys([*_words(own.get("tags")), "draft"])),
    }
    if forbidden:
        # A case's own list takes the place of the default one.
        fields["must_not"] = list(dict.fromkeys(_words(keys.get("must_not")) + forbidden))
    else:
        fields["review"] = True

    remarks = [f"Note: {note.text}"] if note.text else []
    if refused:
        remarks.append(f"Marked, but the case asks for these words: {', '.join(refused)}")
    if entry is None:
        remarks.append(f"Copy any checks, files or history from {case.file}:{case.line}.")
    drafted = _yaml([fields])
    indent = _indent_to_append(text, drafted, fields["id"])
    if indent is None:
        name = re.sub(r"[^\w-]+", "-", fields["id"])
        remarks.append(f"Save this as cases/{name}.yaml in the suite's evals folder.")
    lines = [line for remark in remarks for line in textwrap.wrap(wording.visible(remark), 92)]
    return "\n" + textwrap.indent("".join(f"# {line}\n" for line in lines) + drafted, indent or "")


def _read(file: Path) -> tuple[str, Any]:
    with suppress(OSError, UnicodeDecodeError):
        text = decode_strict(file.read_bytes())
        return text, _parsed(text)
    return "", None


def _parsed(text: str) -> Any:
    yaml = YAML()
    yaml.preserve_quotes = True
    with suppress(YAMLError):
        return yaml.load(text)


def _entries(document: Any) -> Iterator[tuple[str, Json]]:
    """The cases of a file in our own format, by id."""
    cases = document.get("cases", [document]) if isinstance(document, Mapping) else document
    named: Iterable[tuple[Any, Any]] = cases.items() if isinstance(cases, Mapping) else ()
    if isinstance(cases, list):
        named = ((case.get("id"), case) for case in cases if isinstance(case, Mapping))
    yield from ((str(name), dict(case)) for name, case in named if isinstance(case, Mapping))


def _entry(document: Any, case_id: str) -> Json | None:
    entry = dict(_entries(document)).get(case_id)
    foreign = {"assertions", "expectations", "expected_output", "query"}
    return entry if entry is not None and foreign.isdisjoint(entry) else None


def _as_recorded(case: CaseInfo) -> Json:
    """The case as the run recorded it, for one whose file is in another format or is gone."""
    fields = {
        "tags": list(case.tags),
        "kind": case.kind,
        "context": case.context,
        "prompt": wording.request(case),
        "input": case.input,
        "follow_ups": list(case.follow_ups),
        "review": case.review,
    }
    return {key: value for key, value in fields.items() if value}


def _indent_to_append(text: str, drafted: str, case_id: str) -> str | None:
    """The indent that makes the draft the file's last case. None if the file ends otherwise."""
    for indent in dict.fromkeys(re.findall(r"^( *)-\s", text, re.MULTILINE)):
        entries = list(_entries(_parsed(f"{text}\n{textwrap.indent(drafted, indent)}")))
        if entries and entries[-1][0] == case_id:
            return str(indent)
    return None


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return [word for item in value for word in _words(item)]
    return [] if value is None else [str(value)]


def _bare(words: str) -> str:
    punctuation = {c for c in words if unicodedata.category(c).startswith("P") or c in "` \n"}
    return words.strip("".join(punctuation.difference(_PART_OF_WORDS)))


def _yaml(data: object) -> str:
    yaml, written = YAML(), io.StringIO()
    yaml.width = 1_000
    yaml.dump(data, written)
    return written.getvalue()
