"""The variables with which the user's own code runs, in one version of their repository."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from liftcheck.subjects.tree import Tree

_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
# pipx and `uv tool` leave these in an environment that holds none of the user's packages.
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")


def variables(root: Path, tree: Tree, given: Mapping[str, str]) -> dict[str, str]:
    """What to add to the environment of a program that starts in this version's `root`."""
    added = {"PATH": os.pathsep.join(_search_path(root, tree)), "PYTHONDONTWRITEBYTECODE": "1"}
    added |= given
    if not tree.is_old:
        return added
    inherited = filter(None, [given.get("PYTHONPATH", os.environ.get("PYTHONPATH"))])
    return added | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("in_child")), *inherited]),
        "LIFTCHECK_WORKING_TREE": str(tree.working),
        "LIFTCHECK_OLD_TREE": str(tree.folder),
        # Else `uv run` would install the old code into the working tree's environment.
        "UV_NO_SYNC": "1",
    }


def import_folders(root: Path, tree: Tree) -> list[str]:
    folders = (folder for folder in _upwards(root, tree) if folder.is_relative_to(tree.working))
    return [str(tree.at(path)) for folder in folders for path in (folder, folder / "src")]


def relocated(command: str, tree: Tree) -> str:
    """The command with its absolute paths into the working tree leading into this version."""

    def moved(found: re.Match[str]) -> str:
        there = tree.at(Path(found[0]))
        return str(there) if there.exists() else found[0]

    return re.sub(re.escape(f"{tree.working}/") + r"""[^\s'";&|]*""", moved, command)


def named_files(target: str, root: Path) -> list[Path]:
    """The files that a command names, or the source of a `module:attribute`."""
    words = re.findall(r"""[^\s'";&|=:<>]+""", target)
    modules = (f"{folder}{word.replace('.', '/')}.py" for word in words for folder in ("", "src/"))
    paths = (Path(os.path.normpath(root / name)) for name in (*words, *modules))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (a word may be too long)


def _search_path(root: Path, tree: Tree) -> list[str]:
    candidates = (
        version / name
        for folder in _upwards(root, tree)
        for version in dict.fromkeys((tree.at(folder), folder))
        for name in _PROGRAM_FOLDERS
    )
    project = [str(folder) for folder in candidates if folder.is_dir()]
    ours = str(Path(sys.executable).parent)
    # `.venv/bin/liftcheck`, with nothing activated, means that environment's Python.
    ours_first = (
        ours not in os.get_exec_path()
        and "VIRTUAL_ENV" not in os.environ
        and not any(Path(sys.prefix, name).exists() for name in _TOOL_RECEIPTS)
    )
    return [*project, *([ours, *os.get_exec_path()] if ours_first else [*os.get_exec_path(), ours])]


def _upwards(root: Path, tree: Tree) -> list[Path]:
    edges = (tree.working, *tree.bounds)
    return [folder for folder in (root, *root.parents) if any(map(folder.is_relative_to, edges))]
