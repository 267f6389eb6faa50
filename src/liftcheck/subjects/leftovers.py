"""Files that lie beside a subject and are no part of it: suites, results, secrets and litter."""

import re
from pathlib import Path

DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})

_NAMES = DEPENDENCY_FOLDERS | {
    *(".git", ".gitignore", ".gitattributes", ".github", ".hg", ".svn"),
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox"),
    *(".DS_Store", "Thumbs.db", ".idea", ".vscode"),
    *(".liftcheck", "liftcheck.toml", ".envrc", ".npmrc", ".netrc"),
}
_PATTERN = re.compile(r"\.env(\..*)?|.*(\.env|\.py[co]|\.sw[op]|\.egg-info|\.orig|~)|\.#.*")

_REPORT_SUFFIXES = (".json", ".jsonl", ".html", ".md", ".xml", ".csv", ".txt", ".log")
_OUT_FILES = ("results.jsonl", "run.json", "result.json", "summary.md")
_HEAD_BYTES = 4096
# How the reports of liftcheck begin, and the suites and results of other tools.
_OPENINGS = re.compile(
    rb"""
      <meta\ name="generator"\ content="liftcheck
    | \A\#\#\ liftcheck:
    | <testsuites\ name="liftcheck
    | \A(?:\xef\xbb\xbf)?suite,[^\n]*\bcase,[^\n]*\barm,
    | \A\s*\{\s*"schema":[^{]*(?:\{[^{]*)?"status":\s*"(?:in)?complete"
    | "format":\s*"liftcheck-
    """,
    re.VERBOSE,
)
_JSON_SUITE_KEYS = re.compile(
    rb'"should_trigger"\s*:\s*[tf]|"evals"\s*:\s*\[|"(?:run_summary|eval_id)"\s*:'
)


def is_litter(name: str) -> bool:
    return name in _NAMES or bool(_PATTERN.fullmatch(name))


def is_foreign_folder(folder: Path) -> bool:
    """Whether it holds suites, another tool's runs or installed packages."""
    if (folder / "SKILL.md").exists():
        return False
    return (
        folder.name.lower() == "evals"
        or (folder.name.endswith("-workspace") and any(folder.glob("iteration-*")))
        or (folder / "pyvenv.cfg").exists()
    )


def is_result(file: Path) -> bool:
    """Whether a run wrote it, or it holds another suite's cases."""
    if file.suffix not in _REPORT_SUFFIXES or file.name == "SKILL.md":
        return False
    if file.name in _OUT_FILES and all(file.with_name(name).exists() for name in _OUT_FILES[:2]):
        return True
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    # The shell makes the file of `liftcheck run > out.json` before anything is read.
    if not head or _OPENINGS.search(head):
        return True
    return file.suffix == ".json" and bool(_JSON_SUITE_KEYS.search(head))
