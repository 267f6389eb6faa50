"""A reviewer's note as a new case: a copy of the case that it is about, with words to avoid."""

import io
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from liftcheck.checks.text import Caseless, normal
from liftcheck.display import wording
from liftcheck.model.content import Json
from liftcheck.model.record import CaseInfo
from liftcheck.model.review import MarkedWords, Note
from liftcheck.review.pairs import DIFF, Pair
from liftcheck.text import decode_strict

# Unicode calls these punctuation, but they are part of `C#`, `50%` and `--dry-run`.
_PART_OF_WORDS = "#%&@/\\-_"
# What is true of the original's history, and not of a new case.
_NOT_COPIED = ("id", "source", "role", "fails_on")


class CaseDraft(NamedTuple):
    # One entry for a YAML list of cases, indented so that it can follow the last one in `file`.
    text: str
    file: Path
    # The file that it needs to itself, where nothing can be appended to that one.
    own_file: Path | None


def case_from(
    note: Note, pair: Pair, marks: Sequence[MarkedWords], run: str, suite_file: Path
) -> CaseDraft:
    case = pair.case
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
    places = dict.fromkeys(place for mark in marks for place in _places(mark, pair))
    marked = [words for path, words in places if not path]
    refused = [words for words in marked if any(Caseless(normal(w)).find(words) for w in wanted)]
    forbidden = [words for words in marked if words not in refused]
    not_in_files = [
        {"pattern": _pattern(words), "flags": "i", "file": path, "min": 0, "max": 0}
        for path, words in places
        if path
    ]

    fields: Json = {
        "id": f"{case.id}-note-{note.number}",
        "source": f"blind review of run {run}, by {note.reviewer}",
        **{key: value for key, value in own.items() if key not in _NOT_COPIED},
        "tags": list(dict.fromkeys([*_words(own.get("tags")), "draft"])),
    }
    for key, added in (("must_not", forbidden), ("matches", not_in_files)):
        if added:
            # A case's own list takes the place of the default one.
            listed = keys.get(key) or []
            listed = list(listed) if isinstance(listed, list) else [listed]
            fields[key] = listed + [check for check in added if check not in listed]
    if not (forbidden or not_in_files):
        fields["review"] = True

    remarks = [f"Note: {note.text}"] if note.text else []
    if refused:
        remarks.append(f"Marked, but the case asks for these words: {', '.join(refused)}")
    if entry is None:
        remarks.append(f"Copy any checks, files or history from {case.file}:{case.line}.")
    drafted = _yaml([fields])
    indent = _indent_to_append(text, drafted, fields["id"])
    own_file = None
    if indent is None:
        name = re.sub(r"[^\w-]+", "-", fields["id"])
        folder = file.parent if file.parent.name == "cases" else file.parent / "cases"
        own_file = folder / f"{name}.yaml"
        remarks.append(f"This belongs in cases/{name}.yaml in the suite's evals folder.")
    lines = [line for remark in remarks for line in textwrap.wrap(wording.visible(remark), 92)]
    commented = "".join(f"# {line}\n" for line in lines) + drafted
    return CaseDraft("\n" + textwrap.indent(commented, indent or ""), file, own_file)


def _places(mark: MarkedWords, pair: Pair) -> list[tuple[str, str]]:
    """The marked words, with the path of each file that they are in, or "" for a reply."""
    output, words = pair.outputs[mark.output], _bare(mark.text)
    paths = [path for path, shown in output.shown_paths.items() if shown == mark.file] or [""]
    if mark.file == DIFF:
        words = _bare(re.sub(r"^\+", "", mark.text, flags=re.MULTILINE))
        paths = [path for path, text in output.made.files.items() if path != DIFF and words in text]
    return [(path, words) for path in paths if words]


def _pattern(words: str) -> str:
    return r"\s+".join(map(re.escape, words.split()))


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
