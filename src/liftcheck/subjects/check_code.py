"""Which cases have a check that runs code which has changed."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from liftcheck.checks import Custom, Script, script_function
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects.differences import TreeDiff
from liftcheck.subjects.mentions import PROSE
from liftcheck.subjects.repos import COMMIT_HASH
from liftcheck.subjects.sources import named_files
from liftcheck.subjects.tree import Tree, is_excluded

# These change what code does without being named in it.
_SETTINGS = re.compile(
    r".*[.-]lock(\..+)?|requirements.*\.txt|(pyproject|Cargo)\.toml|(package|tsconfig)\.json"
    r"|go\.(mod|sum)|conftest\.py|setup\.cfg|(pytest|tox)\.ini|.*\.config\.\w+"
)


def affected_cases(suite: Suite, old: Tree, differences: TreeDiff) -> set[str]:
    """Finds the cases with a check that runs code which has changed.

    No import statement is parsed, since a check may be in any language. A file counts as run if
    code that is run so much as names it, which errs on the side of running more.
    """
    commands = {case.id: runs_code for case in suite.cases if (runs_code := tuple(_commands(case)))}
    if not commands:
        return set()
    written = {suite.path.resolve(), *(Path(case.place.file).resolve() for case in suite.cases)}
    root, index = suite.root.resolve(), differences.mentions
    starts = {command: _started_by(command, root) for command in chain(*commands.values())}
    runs = {command: index.reached(files, written) for command, files in starts.items()}
    # Git is silent on the files that it does not track, and calls all of a moved skill's new.
    doubtful = {file.resolve() for file in chain(*starts.values())} - index.files
    doubtful |= {f for f in differences.files if any(map(f.is_relative_to, old.moved or ()))}
    changed = {
        file
        for file in (differences.files | doubtful) - written
        if not _is_installed(file, old) and (file not in doubtful or _differs(file, old))
    }
    code = {file for file in changed if file.suffix not in PROSE}
    unexplained = code.difference(*filter(None, runs.values()), _fixtures(suite, code))
    home = suite.path.resolve() if suite.path.is_dir() else suite.path.resolve().parent
    general = any(
        file.is_relative_to(home)
        or (_SETTINGS.fullmatch(file.name) and root.is_relative_to(file.parent))
        for file in unexplained
    )

    def affected(files: set[Path] | None) -> bool:
        return bool(code) if files is None else general or not changed.isdisjoint(files)

    stale = {command for command, files in runs.items() if affected(files)}
    return {case for case, own_commands in commands.items() if stale.intersection(own_commands)}


def _started_by(command: str, root: Path) -> list[Path]:
    """Lists the files that a command names, with each `__init__.py` that their import runs."""
    files = named_files(command, root)
    module = script_function(command)
    steps = module[0].removesuffix(".py").split(".") if module else []
    packages = (Path(*steps[:depth], "__init__.py") for depth in range(1, len(steps) + 1))
    homes = (root, root / "evals", root / "src")
    initialisers = [home / package for package in packages for home in homes]
    beside = [root / "evals" / f"{'/'.join(steps)}.py"] if steps else []
    return [*files, *filter(os.path.isfile, (*initialisers, *beside))]


def _commands(case: Case) -> Iterator[str]:
    for check in case.checks:
        if isinstance(check.rule, Script):
            yield check.rule.target
        elif isinstance(check.rule, Custom):
            # Its package may be this repository's own.
            yield ""
    if case.repo and case.repo.path and not COMMIT_HASH.fullmatch(case.repo.ref):
        # The task itself moves with the repository.
        yield ""


def _differs(file: Path, old: Tree) -> bool:
    """Compares a file's content in the two versions. It may be named as it was before a move."""
    if old.moved and file.is_relative_to(old.moved[1]) and not file.is_relative_to(old.moved[0]):
        file = old.moved[0] / file.relative_to(old.moved[1])
    old.fetch(before := old.at(file))
    return not (file.is_file() and before.is_file() and file.read_bytes() == before.read_bytes())


def _is_installed(file: Path, old: Tree) -> bool:
    inside = file.is_relative_to(old.working)
    return not inside or any(map(is_excluded, file.relative_to(old.working).parts))


def _fixtures(suite: Suite, files: Iterable[Path]) -> set[Path]:
    """Picks the files that a case holds a copy of, so that it counts as edited itself."""
    held = {file.content for case in suite.cases for file in case.agent_input.fixtures}
    sizes = set(map(len, held))
    return {
        f for f in files if f.is_file() and f.stat().st_size in sizes and f.read_bytes() in held
    }
