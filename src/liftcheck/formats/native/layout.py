"""Which files make up a native suite."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.formats import locate, other_tools
from liftcheck.formats.documents import read_data, read_text
from liftcheck.formats.evals_json.keys import is_graded_key, snake_case
from liftcheck.formats.fixtures import FIXTURE_FOLDERS
from liftcheck.formats.native.sheet import likely_columns, read_sheet
from liftcheck.formats.nodes import Node
from liftcheck.formats.reader import DATA_SUFFIXES, Claim, Search, children
from liftcheck.formats.tables import TABLE_SUFFIXES
from liftcheck.formats.values import Log

_SUFFIXES = (*DATA_SUFFIXES, *TABLE_SUFFIXES)
# These cannot hold a suite's own keys, so a cases.yaml may stand beside them.
_ONLY_CASES = (".jsonl", *TABLE_SUFFIXES)
_OUR_CHECKS = frozenset(
    (
        *("literals", "must_keep", "unchanged", "max_change", "max_len_ratio", "must_not"),
        *("must_have_any", "max_first_line", "matches", "equals", "json_schema", "file_exists"),
        *("script", "judge", "triggers", "calls", "must_not_call", "call_order", "max_calls"),
    )
)
# Spares the parsing of files that can hold no case of ours.
_OUR_KEY = re.compile(rf"""(?:{"|".join(_OUR_CHECKS)}|input)["']?\s*:""")
_THEIR_KEYS = (
    *("expectations", "assertions", "expected_output", "expected_behavior", "ground_truth"),
    *("should_trigger", "skill_name", "expected_behaviors", "criteria", "success_criteria"),
)


class Layout(Struct, frozen=True):
    root: Path
    # The folder of the suite's files: `evals/`, unless the user names a file elsewhere.
    home: Path
    # More than one is a fault.
    main: tuple[Path, ...]
    case_files: tuple[Path, ...] = ()
    references: tuple[Path, ...] = ()
    triggers: tuple[Path, ...] = ()
    # Only the cases of this file are wanted.
    only: Path | None = None

    @property
    def outer_root(self) -> Path | None:
        """For `evals/NAME/cases.yaml`, the folder that holds `evals/`."""
        return self.home.parents[1] if self.root == self.home and _is_group(self.home) else None

    @property
    def bases(self) -> tuple[Path, Path]:
        """The folders that a path in the suite may start from."""
        return self.root, self.outer_root or self.home

    @property
    def path(self) -> Path:
        """The suite's main file, or else the file or folder of its cases."""
        return self.home / self.files[0].relative_to(self.home).parts[0]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.main + self.case_files + self.references + self.triggers


def read_document(path: Path, log: Log) -> Node | None:
    is_sheet = path.suffix.lower() in TABLE_SUFFIXES
    return log.attempt(read_sheet, path, log) if is_sheet else read_data(path, log)


def layout_at(path: Path, search: Search) -> Layout | None:
    if path != search.start:
        return _met(path)
    if path.is_dir():
        if _is_evals(path) or not (path / "evals").is_dir():
            return _of_folder(path) or _holding(path)
        return _met(path)
    if whole := _holding(path):
        return whole
    is_any_json = "json" in path.suffix.lower() and _stem(path) != "cases"
    if not _may_be_suite(path) or (is_any_json and not _looks_like_suite(path)):
        return None
    return None if _is_foreign(path) else _of_file(path)


def passed_over(path: Path) -> Claim | None:
    """Warns of a file that looks like a suite, and is part of none."""
    if not _may_be_suite(path) or path.is_dir():
        return None
    if _looks_like_suite(path) if _is_evals(path.parent) else _is_surely_suite(path):
        # It may be an old copy, and running that would double the cost.
        message = "this looks like a suite, but only runs when it is named on the command line"
        return Claim.not_run(path, message, "call it cases.yaml, or move it into evals/cases/")
    if path.name.lower() == "cases.csv" and "prompt" in (likely_columns(path) or ()):
        message = "this sheet has prompts, but no column of checks, so it does not run"
        hint = "add a column such as must_keep or judge, or move it to evals/fixtures/"
        return Claim.not_run(path, message, hint)
    return None


def _may_be_suite(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and file.name != "case.yaml"


def _is_evals(folder: Path) -> bool:
    return folder.name.lower() == "evals"


def _of_file(path: Path) -> Layout:
    references = _named(path.parent, "references")
    return Layout(locate.root_of(path), path.parent, (path,), references=references)


def _is_group(folder: Path) -> bool:
    """Tells whether the folder is `evals/NAME/`, which may hold a suite of its own."""
    return _is_evals(folder.parent) and folder.name.lower() != "cases"


def _met(path: Path) -> Layout | None:
    """Lays out what the search met. A file beside `cases.yaml` may be an old copy of that."""
    if path.is_dir():
        return _of_folder(path) if _is_evals(path) or _is_group(path) else None
    if _stem(path) == "cases":
        return _of_folder(path.parent) if _is_surely_suite(path) else None
    is_alone = _is_evals(path.parent) and _is_surely_suite(path) and not _of_folder(path.parent)
    return _of_file(path) if is_alone else None


def _is_surely_suite(path: Path) -> bool:
    """Tells a suite from other programs' files, which have `input` and `script` too."""
    keys = _keys_unless_theirs(path)
    return {"id", "prompt"} <= keys and not keys.isdisjoint(_OUR_CHECKS)


def _looks_like_suite(path: Path) -> bool:
    keys = _keys_unless_theirs(path)
    ours = keys & _OUR_CHECKS or ("input" in keys and keys & {"kind", "label", "review"})
    return bool(ours and keys & {"prompt", "input"})


def _keys_unless_theirs(path: Path) -> set[str]:
    text = read_text(path, []) or ""
    has_prompt = "prompt" in text or "input" in text
    may_be_ours = path.suffix.lower() in TABLE_SUFFIXES or (has_prompt and _OUR_KEY.search(text))
    keys = _case_keys(path) if may_be_ours else set()
    return keys if keys.isdisjoint(_THEIR_KEYS) else set()


def _case_keys(path: Path) -> set[str]:
    """Collects the keys of the file, of its defaults and of whatever in it could be a case."""
    if (node := read_document(path, Log())) is None:
        return set()
    cases = node.get("cases", "evals") or node
    is_known = cases is not node or node.get("prompt")
    lists = [cases] if is_known else [node, *(node.mapping or {}).values()]
    parts = (node, node.get("defaults") or node, *(i for part in lists for i in part.items or ()))
    return {key for part in parts for key in part.mapping or ()}


def _holding(path: Path) -> Layout | None:
    """Finds the suite that the user means by naming one of its parts."""
    for home in path.parents[:4]:
        if _is_evals(home) or (home == path.parent and _stem(path) == "cases"):
            layout = _of_folder(home)
            if layout is None:
                return None
            if path in layout.main:
                return structs.replace(layout, main=(path,))
            if layout.case_files == (path,) and path.parent == home:
                return layout
            if any(file.is_relative_to(path) for file in layout.case_files):
                return structs.replace(layout, only=path)
            return layout if path in layout.references else None
    return None


def _of_folder(home: Path) -> Layout | None:
    """Lays out the suite in a folder. In `evals/`, a `cases/` folder is enough to make one."""
    main = tuple(file for file in _named(home, "cases") if not _is_foreign(file))
    lines = tuple(file for file in main if file.suffix.lower() in _ONLY_CASES)
    main = tuple(file for file in main if file not in lines)
    if not main and not lines and not _is_evals(home):
        return None
    folders = [path for path in children(home) if path.name.lower() == "cases" and path.is_dir()]
    case_files = (*lines, *(file for folder in folders for file in _case_files(folder, 0)))
    if not main and not case_files:
        return None
    root = home.parent if _is_evals(home) else home
    references, triggers = _named(home, "references"), _named(home, "triggers")
    return Layout(root, home, main, case_files, references, triggers)


def _case_files(folder: Path, depth: int) -> Iterator[Path]:
    paths = [path for path in children(folder) if not path.name.startswith(".")]
    if any(path.name in ("prompt.md", "case.yaml") for path in paths):
        return
    for path in paths:
        if path.is_dir():
            skipped = path.name in FIXTURE_FOLDERS or path.is_symlink()
            if not skipped and depth < limits.NESTING_DEPTH:
                yield from _case_files(path, depth + 1)
        elif _stem(path) and not _is_foreign(path):
            # JSON lines may as well be a case's history, and a table its fixture.
            surely = depth == 0 and path.suffix.lower() not in _ONLY_CASES
            yield from [path] if surely or _holds_case(path) else []


def _holds_case(path: Path) -> bool:
    """Tells a case from a fixture, which may also lie below the first level."""
    return not _case_keys(path).isdisjoint(("prompt", "input", *_OUR_CHECKS))


def _named(home: Path, stem: str) -> tuple[Path, ...]:
    suffixes = _SUFFIXES if stem == "cases" else DATA_SUFFIXES
    named = (path for path in children(home) if _stem(path) == stem)
    return tuple(path for path in named if path.suffix.lower() in suffixes and not path.is_dir())


def _stem(path: Path) -> str | None:
    return path.stem.lower() if path.suffix.lower() in _SUFFIXES else None


def _is_our_sheet(path: Path) -> bool:
    """Tells cases from a table of the same name that another suite's author keeps beside it."""
    if (columns := likely_columns(path)) is None:
        return True
    beside = [
        other
        for other in children(path.parent)
        if (other.is_dir() and other.name not in FIXTURE_FOLDERS)
        or other.suffix.lower() in DATA_SUFFIXES
    ]
    if any(_stem(other) == "cases" for other in beside):
        return not columns.isdisjoint(("prompt", "input"))
    return not beside or not columns.isdisjoint((*_OUR_CHECKS, "kind", "label", "review"))


def _is_foreign(path: Path) -> bool:
    """Tells whether the file is another tool's, or in a dialect of evals.json."""
    if other_tools.tool_of(path):
        return True
    in_our_place = "cases" in (_stem(path), *path.parts[-3:-1])
    if path.suffix.lower() in TABLE_SUFFIXES:
        return not _is_our_sheet(path)
    if in_our_place and "json" not in path.suffix.lower():
        return False
    keys = _case_keys(path)
    theirs = path.name == "evals.json" or any(
        snake_case(key) in _THEIR_KEYS or (is_graded_key(key) and not in_our_place) for key in keys
    )
    return theirs and keys.isdisjoint(_OUR_CHECKS)
