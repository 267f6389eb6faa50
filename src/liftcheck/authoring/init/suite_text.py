"""A suite's file as text: a whole new one, or an old one with cases added at its end."""

import io
import json
import re
import textwrap
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from liftcheck.formats.documents import parse_data
from liftcheck.model.content import Json
from liftcheck.text import well_formed

# White space at either end of the text or at the end of a line is safer in quotes.
_FITS_A_BLOCK = re.compile(r"(?!.*[^\S\n]$)\S[^\n]*\n.*\S\n?", re.DOTALL | re.MULTILINE)
_ROLES = {
    "fix": "A fix fails without the text, or on its old version, and passes with it.",
    "guard": "A guard keeps a good result from getting lost.",
    "control": "A control is ordinary work, which shows whether a fix overcorrects.",
}


def whole(header: Json, cases: list[Json]) -> str:
    """Writes a suite as YAML, with a comment on the first case of each role."""
    comments = {role: f"# {comment}\n" for role, comment in _ROLES.items()}
    entries = "\n".join(comments.pop(case.get("role", ""), "") + as_yaml([case]) for case in cases)
    opening = f"{as_yaml(header)}\n" if header else ""
    return f"\n{opening}cases:\n{textwrap.indent(entries, '  ')}"


def appended(file: Path, cases: list[Json]) -> str | None:
    """Gives the file's text with the cases at its end, or None if its layout does not allow it."""
    old = file.read_bytes().decode()
    newline = "\r\n" if "\r\n" in old else "\n"
    new = (_with_json if file.suffix == ".json" else _with_yaml)(old, cases, newline)
    return new if _cases_in(new, file) == [*_cases_in(old, file), *cases] else None


def _with_yaml(old: str, cases: list[Json], newline: str) -> str:
    indents = re.findall(r"^( *)- +(?:\{ *)?id:", old, re.MULTILINE)
    entries = "\n".join(as_yaml([case]) for case in cases)
    gap = "\n" if old.endswith("\n") else "\n\n"
    added = gap + textwrap.indent(entries, indents[0] if indents else "")
    return old + added.replace("\n", newline)


def _with_json(old: str, cases: list[Json], newline: str) -> str:
    before, _, after = old.rpartition("]")
    comma = "" if before.rstrip().endswith("[") else ","
    added = comma + json.dumps(cases, ensure_ascii=False, indent=2).removeprefix("[")
    return before.rstrip() + added.replace("\n", newline) + after


def _cases_in(text: str, file: Path) -> list[object]:
    document = parse_data(well_formed(text).replace("\r\n", "\n"), file, [])
    listed = document and (document.get("cases") or document).items
    return [node.plain() for node in listed or ()]


def as_yaml(data: object) -> str:
    yaml = YAML()
    yaml.width = 1_000_000
    written = io.StringIO()
    yaml.dump(_laid_out(data), written)
    return written.getvalue()


def _laid_out(data: object) -> object:
    """Styles the data for YAML: lists of words on one line, and long texts as blocks."""
    if isinstance(data, str) and not data.replace("\n", "").isprintable():
        # Only these quotes escape a character such as U+2028, which would be indented as a line.
        return DoubleQuotedScalarString(data)
    if isinstance(data, str) and _FITS_A_BLOCK.fullmatch(data):
        return LiteralScalarString(data)
    if isinstance(data, dict):
        return {_laid_out(key): _laid_out(value) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    listed = CommentedSeq(map(_laid_out, data))
    if all(isinstance(item, str) and "\n" not in item for item in data) and len(str(data)) < 70:
        listed.fa.set_flow_style()
    return listed
