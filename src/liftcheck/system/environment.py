"""The user's environment, less whatever would tell a trial what is being tested.

A variable that points into the repository may be needed, like a virtual environment on PATH. It
is kept, but leads there through a link with a neutral name.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from liftcheck.model.agent import Isolation
from liftcheck.model.content import File
from liftcheck.system import folders
from liftcheck.system.variables import is_ordinary

# Git's are set inside a hook, and would turn an agent's `git commit` on the user's repository.
_DROPPED = re.compile(
    r"PWD|OLDPWD|_|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)"
)
_LOGIN = re.compile(
    r"(.*_)?(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|BASE_URL|PROXY|USER|LOGNAME|LANG|LC_\w+)", re.I
)
# A skill may be called "aws" or "uv", and the variables of that name tell nothing of it.
_CLOUDS = ("AWS_", "AZURE_", "GOOGLE_")
_SEARCHED = re.compile(r".*PATH|HOME")
# No variable can hold these, so they can stand for a trial's folders until those are made.
_LINKS = "\0links"
_WORK = "\0work"
IMPORT_REDIRECTION = Path(__file__).with_name("in_child")


class _Setting(NamedTuple):
    """All that a trial's variables depend on."""

    variables: tuple[tuple[str, str], ...]
    passed: frozenset[str]
    hidden_names: tuple[str, ...]
    hidden_paths: tuple[str, ...]
    bases: tuple[str, ...]
    current_folder: Path


class TrialEnvironment:
    """A trial's variables, and the folder in which its own folders are made."""

    def __init__(self, setting: _Setting) -> None:
        self._names = [
            re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.I)
            for name in setting.hidden_names
            if name
        ]
        hidden = setting.hidden_paths
        self._paths = {*map(os.path.abspath, hidden), *map(os.path.realpath, hidden)} - {"/"}
        bases = setting.bases
        self.base = next((base for base in bases if not self._reveals(base)), bases[0])
        # What a trial's links lead to. Each link is named by its position here.
        self.link_targets: list[str] = []
        self._templates: dict[str, str] = {}
        for name, value in setting.variables:
            template = self._template(name, value, is_passed=name in setting.passed)
            if template is not None:
                self._templates[name] = template

    def variables(self, work: str, links: str) -> dict[str, str]:
        """The variables of a trial that has these folders."""
        return {
            name: template.replace(_LINKS, links).replace(_WORK, work)
            for name, template in self._templates.items()
        }

    def lasting_variables(self, work: str) -> dict[str, str]:
        """The variables less all that leads into the repository, for work that outlives a trial."""
        return {
            name: ":".join(entries).replace(_WORK, work)
            for name, template in self._templates.items()
            if (entries := [entry for entry in template.split(":") if _LINKS not in entry])
        }

    def _template(self, name: str, value: str, *, is_passed: bool) -> str | None:
        """The variable's value in a trial, with marks for its folders. None if it is left out."""
        searched = _SEARCHED.fullmatch(name)
        is_needed = is_passed or _LOGIN.fullmatch(name)
        is_common = searched or is_ordinary(name) or name.startswith(_CLOUDS)
        if _DROPPED.fullmatch(name) or (not (is_needed or is_common) and self._reveals(name)):
            return None
        if name in ("PATH", "PYTHONPATH"):
            value = os.pathsep.join(_anchored(value))
        if not self._reveals(value):
            return value
        if value.startswith(("/", _WORK)) and (searched or value.rstrip("/") not in self._paths):
            entries = (e for e in value.split(":") if not (_WORK in e and self._reveals(e)))
            return ":".join(map(self._by_link, entries))
        return value if is_needed else None

    def _reveals(self, text: str) -> bool:
        """Whether the text holds a hidden name or path."""
        return any(name.search(text) for name in self._names) or any(
            re.search(rf"{re.escape(path)}(?![\w.-])", text) for path in self._paths
        )

    def _by_link(self, entry: str) -> str:
        """Rewrites a path so that a link stands for the part which reveals the subject."""
        if not self._reveals(entry):
            return entry
        path = Path(os.path.normpath(entry))
        for top in (path, *path.parents):
            if str(top) in self._paths or self._reveals(top.name):
                if str(top) not in self.link_targets:
                    self.link_targets.append(str(top))
                link = str(self.link_targets.index(str(top)))
                return str(Path(_LINKS, link, path.relative_to(top)))
        return str(path)


# Sorting the variables takes as much CPU as all the rest of a trial.
_remembered = lru_cache(maxsize=64)(TrialEnvironment)


def trial_environment(isolation: Isolation) -> TrialEnvironment:
    """Gives the environment that all trials with this isolation have."""
    variables = tuple(isolation.env.items()), isolation.passed_variables
    hidden = isolation.hidden_names, isolation.hidden_paths
    return _remembered(_Setting(*variables, *hidden, folders.bases(), Path.cwd()))


def redirected_imports(working: Path, copy: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Variables with which Python imports from `copy` what is installed from `working`."""
    trees = {"LIFTCHECK_WORKING_TREE": str(working), "LIFTCHECK_OLD_TREE": str(copy)}
    return imported_first(str(IMPORT_REDIRECTION), env) | trees


def redirection_files(working: str, copy: str) -> tuple[File, ...]:
    """Files that do the same from PYTHONPATH, where no variable may name the repository."""
    script = IMPORT_REDIRECTION / "sitecustomize.py"
    return File(script.name, script.read_bytes()), File("trees", os.fsencode(f"{working}\0{copy}"))


def imported_first(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """The variable that has Python look in this folder before any other."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, (folder, env.get("PYTHONPATH"))))}


def inert_git(env: Mapping[str, str]) -> dict[str, str]:
    """Variables with which git only reads a repository, whose settings a suite may have written."""
    return {
        "PATH": env.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_PARAMETERS": "'core.fsmonitor=false' 'log.showSignature=false'",
        "GIT_ALLOW_PROTOCOL": "",
    }


def _anchored(search: str) -> Iterator[str]:
    """Yields a search path's entries as absolute paths, which still hold after a `cd`.

    A relative entry means the trial's folder, where a scaffold may put a stub, and then ours.
    """
    for entry in filter(None, search.split(os.pathsep)):
        if not Path(entry).is_absolute() and ".." not in Path(entry).parts:
            yield str(Path(_WORK, entry))
        yield str(Path(entry).absolute())
