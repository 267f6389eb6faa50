"""Finds eval folders, and the case folders in them."""

import os
from collections.abc import Iterable
from pathlib import Path

from liftcheck import limits
from liftcheck.diagnostics import Place, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.fixtures import FIXTURE_FOLDERS
from liftcheck.formats.nodes import quoted
from liftcheck.formats.reader import Search
from liftcheck.formats.values import Log

CASE_FILES = ("prompt.md", "case.yaml")
_NO_CASES_BELOW = frozenset({"mocks", "results", "node_modules", ".git", ".liftcheck"})
_SUITE_SUFFIXES = (".json", ".yaml", ".yml")


def eval_folders(path: Path, search: Search, log: Log) -> list[Path]:
    """Lists the eval folders to read on reaching `path`, which may lie inside one."""
    if locate.manifest_of(path):
        return _of_plugin(path, log)
    if path.name == "evals":
        return [] if _came_with_its_plugin(path, search) else [path]
    if path == search.start:
        for folder in locate.upwards(path):
            if folder.name == "evals" or _is_moved_here(folder):
                return [folder]
    if not _is_surely_a_case(path) or locate.evals_folder(path):
        return []
    # `--eval-dir` allows any name, which only the content gives away.
    holder = locate.enclosing_plugin(path.parent) or locate.enclosing_skill(path.parent)
    name = path.relative_to(holder).parts[0] if holder else None
    return [holder / name if holder and name and name not in locate.SHELVES else path.parent]


def case_folders(evals: Path, log: Log) -> list[Path]:
    cases = _walk(evals, 0, log)
    if cases and not any(map(_is_surely_a_case, cases)) and _holds_another_suite(evals):
        return []
    return cases


def require_inside(paths: Iterable[Path], top: Path, log: Log) -> bool:
    """Reports a link that would bring text from outside to a model; True if there is none."""
    for path in paths:
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(top):
            message, hint = "the link leads outside the repository", "put a copy here"
            log.error(Place(shown(path)), "fixture-outside", message, hint)
            return False
    return True


def _of_plugin(plugin: Path, log: Log) -> list[Path]:
    """Lists a plugin's eval folders and its components', since its way of tagging spans all."""
    usual, moved = plugin / "evals", _moved_folders(plugin, log)
    if moved and usual not in moved and case_folders(usual, Log()):
        message = f"the cases here do not run: plugin.json moves them to {quoted(moved[0].name)}"
        log.warn(Place(shown(usual)), "not-run", message, "move them there")
    nested = [
        plugin / shelf / name / "evals"
        for shelf in locate.SHELVES
        for name in (".", *locate.entries(plugin / shelf))
        if locate.exists(plugin, f"{shelf}/{name}/evals")
        and not locate.manifest_of(plugin / shelf / name)
    ]
    return list(dict.fromkeys((*(moved or [usual]), *nested)))


def _came_with_its_plugin(evals: Path, search: Search) -> bool:
    plugin = locate.enclosing_plugin(evals.parent)
    if plugin is None or not plugin.is_relative_to(search.start):
        return False
    between = evals.parent.relative_to(plugin).parts
    return not between or (len(between) <= 2 and between[0] in locate.SHELVES)


def _moved_folders(plugin: Path, log: Log) -> list[Path]:
    experimental = locate.manifest_value(plugin, "experimental")
    named = experimental.get("evals") if experimental else None
    folders = []
    for node in named.listed if named else ():
        folder = Path(os.path.normpath(plugin / (node.text or ".")))
        if plugin in folder.parents and locate.exists(folder, "."):
            folders.append(folder)
        else:
            message = f'"experimental.evals" is {node.describe()}, which is no folder of the plugin'
            log.warn(node.place, "bad-value", message, "name the folder that holds the cases")
    return folders


def _is_moved_here(folder: Path) -> bool:
    plugin = locate.enclosing_plugin(folder.parent)
    return plugin is not None and folder in _moved_folders(plugin, Log())


def _is_surely_a_case(folder: Path) -> bool:
    """Tells a case from other tools' and fixtures' files called prompt.md or case.yaml."""
    if locate.exists(folder, "graders"):
        return any(locate.exists(folder, name) for name in CASE_FILES)
    if not locate.exists(folder, "case.yaml"):
        return False
    text = read_text(folder / "case.yaml", []) or ""
    return "graders:" in text or "execution:" in text


def _holds_another_suite(evals: Path) -> bool:
    names = (*locate.entries(evals), *locate.entries(evals / "cases"))
    return any(name.endswith(_SUITE_SUFFIXES) for name in names)


def _walk(folder: Path, depth: int, log: Log, data: bool = False) -> list[Path]:
    """Lists the case folders below this one. `data` says that it lies among fixtures."""
    names = locate.entries(folder)
    has_case_file = any(name in names for name in CASE_FILES)
    if has_case_file and ((depth and not data) or _is_surely_a_case(folder)):
        return [folder]
    # Graders with no prompt are a case that would silently not run.
    has_graders = any(name.endswith(".md") for name in locate.entries(folder / "graders"))
    if depth and not data and has_graders and "eval.yaml" not in names:
        return [folder]
    if depth >= limits.NESTING_DEPTH:
        return []
    return [
        case
        for name, is_folder in names.items()
        if is_folder and name not in _NO_CASES_BELOW and not _skip_link(folder / name, log)
        for case in _walk(folder / name, depth + 1, log, data or name in FIXTURE_FOLDERS)
    ]


def _skip_link(folder: Path, log: Log) -> bool:
    """Passes over a folder that is a link, with a warning if it holds a case."""
    if not folder.is_symlink():
        return False
    if _is_surely_a_case(folder):
        message, hint = "the case does not run: its folder is a link", "copy the folder here"
        log.warn(Place(shown(folder)), "not-run", message, hint)
    return True
