"""Tells the files that liftcheck wrote, which it may replace, from those of the user."""

import re
from pathlib import Path

import msgspec

from liftcheck.diagnostics import UsageError, shown

_HEAD_BYTES = 4096
# How each report, and each file of an `--out` folder, begins.
_OPENING = re.compile(
    rb"""
      <!doctype\ html>.*?<meta\ name="generator"\ content="liftcheck">
    | \#\#\ liftcheck(?:\ improve|\ init|\ audit)?:\x20
    | <\?xml[^>]*>\s*<testsuites\ name="liftcheck"
    | suite,run,agent,model,status,graded,verdict,case,arm,
    | \{"schema":\d+,"comparison":"\d{8}-\d{6}-
    | \d{8}-\d{6}-[0-9a-f]{6}\Z
    """,
    re.VERBOSE | re.DOTALL,
)
# The fields by which a result, `init`'s result, an ablation, `run.json` and a benchmark's
# metadata are known.
_FIELD_SETS = (
    {"schema", "status", "headline", "suite", "calls"},
    {"schema", "status", "dry_run", "suites", "next"},
    {"schema", "status", "headline", "skills", "calls"},
    {"result", "files", "descriptions", "prompts", "contrasts"},
    {"schema", "comparisons", "judgements"},
    {"skill_name", "evals_run", "runs_per_configuration", "status", "verdict"},
)


def may_replace(file: Path) -> bool:
    """Whether a write would lose nothing of the user's: the file is absent, empty or our own."""
    if not file.is_file():
        return True
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    if not head or _OPENING.match(head):
        return True
    return head.startswith(b"{") and _is_own_json(read_json(file))


def refusal(file: Path, instead: str) -> UsageError:
    """The error for a file that is not to be replaced. `instead` is what else could be named."""
    return UsageError(
        f"{shown(file)} holds text that liftcheck did not write, so it is not overwritten",
        f"move or delete it, or name another {instead}",
    )


def read_json(file: Path) -> object:
    """The file's value, or None if it is absent or no JSON."""
    try:
        return msgspec.json.decode(file.read_bytes())
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _is_own_json(value: object) -> bool:
    match value:
        case {"schema": int(), "results": list(results)}:
            return all(map(_is_own_json, results))
        case {"metadata": metadata, "run_summary": _}:
            return _is_own_json(metadata)
    return isinstance(value, dict) and any(fields <= value.keys() for fields in _FIELD_SETS)
