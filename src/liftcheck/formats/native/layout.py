"""Which files make up a native suite."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.diagnostics import Problem
from liftcheck.formats import locate, other_tools
from liftcheck.formats.documents import read_data, read_text
from liftcheck.formats.evals_json.assertions import snake_case
from liftcheck.formats.evals_json.spelling import is_graded_key
from liftcheck.formats.fixtures import FIXTURE_FOLDERS
from liftcheck.formats.native.sheet import likely_columns, read_sheet
from liftcheck.formats.nodes import Node
from liftcheck.formats.reader import DATA_SUFFIXES, Search, children
from liftcheck.formats.tables import TABLE_SUFFIXES

SUFFIXES = (*DATA_SUFFIXES, *TABLE_SUFFIXES)
# These cannot hold a suite's own keys, so a cases.yaml may stand beside them.
_ONLY_CASES = (".jsonl", *TABLE_SUFFIXES)
_OUR_CHECKS = frozenset(
    (
        *("literals", "must_keep", "unchanged", "max_change", "max_len_ratio", "must_not"),
        *("must_have_any", "max_first_line", "matches", "equals", "json_schema", "file_exists"),
        *("script", "judge", "triggers", "calls", "must_not_call", "call_order", "max_calls"),
    )
)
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
    def files(self) -> tuple[Path, ...]:
        return self.main + self.case_files + self.references + self.triggers


def read_document(path: Path, problems: list[Problem]) -> Node | None:
    read = read_sheet if path.suffix.lower() in TABLE_SUFFIXES else read_data
    return read(path, problems)


def layout_at(path: Path, search: Search) -> Layout | None:
    named = path == search.start
    if path.is_dir():
        if path.name.lower() == "evals" or (named and not (path / "evals").is_dir()):
            return _of_folder(path, bare=path.name.lower() == "evals") or _holding(path, named)
        return _of_folder(path, bare=False) if _is_group(path) else None
    if not named:
        return _unnamed(path)
    if whole := _holding(path, named):
        return whole
    if path.suffix.lower() not in SUFFIXES or path.name == "case.yaml":
        return None
    if "json" in path.suffix.lower() and not (looks_like_suite(path) or _stem(path) == "cases"):
        return None
    if _is_foreign(path):
        return None
    return _of_file(path)


def _of_file(path: Path) -> Layout:
    references = _named(path.parent, "references")
    return Layout(locate.root_of(path), path.parent, (path,), references=references)


def _is_group(folder: Path) -> bool:
    """Tells whether the folder is `evals/NAME/`, which may hold a suite of its own."""
    return folder.parent.name.lower() == "evals" and folder.name.lower() != "cases"


def _unnamed(path: Path) -> Layout | None:
    """Lays out a file that the search met. Beside `cases.yaml`, it may be an old copy of that."""
    in_evals = path.parent.name.lower() == "evals"
    if not (in_evals or _stem(path) == "cases") or not is_surely_suite(path):
        return None
    if _stem(path) == "cases":
        return _of_folder(path.parent, bare=False)
    return None if _of_folder(path.parent, bare=True) else _of_file(path)


def is_surely_suite(path: Path) -> bool:
    """Tells a suite from other programs' files, which have `input` and `script` too."""
    text = read_text(path, []) or ""
    if "prompt" not in text or not any(key in text for key in _OUR_CHECKS):
        return False
    return {"id", "prompt"} <= _case_keys(path) and looks_like_suite(path)


def looks_like_suite(path: Path) -> bool:
    keys = _case_keys(path)
    ours = keys & _OUR_CHECKS or ("input" in keys and keys & {"kind", "label", "review"})
    return bool(ours and keys & {"prompt", "input"}) and keys.isdisjoint(_THEIR_KEYS)


def _case_keys(path: Path) -> set[str]:
    """Collects the keys of the file, of its defaults and of whatever in it could be a case."""
    node = read_document(path, [])
    if node is None:
        return set()
    cases = node.get("cases") or node.get("evals") or node
    is_known = cases is not node or node.get("prompt")
    lists = [cases] if is_known else [node, *(node.mapping or {}).values()]
    parts = (node, node.get("defaults") or node, *(i for part in lists for i in part.items or ()))
    return {key for part in parts for key in part.mapping or ()}


def _holding(path: Path, named: bool) -> Layout | None:
    """Finds the suite that the user means by naming one of its parts."""
    for home in path.parents[:4] if named else ():
        if home.name.lower() == "evals" or (home == path.parent and _stem(path) == "cases"):
            layout = _of_folder(home, bare=home.name.lower() == "evals")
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


def _of_folder(home: Path, *, bare: bool) -> Layout | None:
    """Lays out the suite in a folder. With `bare`, a `cases/` folder is enough to make one."""
    main = tuple(file for file in _named(home, "cases") if not _is_foreign(file))
    lines = tuple(file for file in main if file.suffix.lower() in _ONLY_CASES)
    main = tuple(file for file in main if file not in lines)
    if not main and not lines and not bare:
        return None
    folders = [path for path in children(home) if path.name.lower() == "cases" and path.is_dir()]
    case_files = (*lines, *(file for folder in folders for file in _case_files(folder, 0)))
    if not main and not case_files:
        return None
    root = home.parent if home.name.lower() == "evals" else home
    return Layout(
        root, home, main, case_files, _named(home, "references"), _named(home, "triggers")
    )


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
    suffixes = SUFFIXES if stem == "cases" else DATA_SUFFIXES
    named = (path for path in children(home) if _stem(path) == stem)
    return tuple(path for path in named if path.suffix.lower() in suffixes and not path.is_dir())


def _stem(path: Path) -> str | None:
    return path.stem.lower() if path.suffix.lower() in SUFFIXES else None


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
