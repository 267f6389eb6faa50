"""Starts the user's own code in one version of the repository, with today's installed packages."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liftcheck.diagnostics import shown
from liftcheck.model.agent import Isolation
from liftcheck.model.suite import Source
from liftcheck.subjects.git import Git
from liftcheck.subjects.tree import Tree
from liftcheck.system import environment, platform, python_host
from liftcheck.system.folders import temporary_folder

_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
# pipx and `uv tool` leave these in an environment that holds none of the user's packages.
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")


class SourceLaunch:
    """How to start a source that is a command or a Python attribute. `root` is its suite's."""

    def __init__(self, source: Source, root: Path, tree: Tree, isolation: Isolation) -> None:
        self._source, self._tree, self._isolation = source, tree, isolation
        edges = (tree.working, *tree.bounds)
        self._upwards = [up for up in (root, *root.parents) if any(map(up.is_relative_to, edges))]
        self.folder = tree.at(root)
        # To be added to the run's own.
        self.variables = self._variables()
        limit = "; a dry run gives it no key, and no right to write" if isolation.is_dry_run else ""
        self.hint = f"try it by hand in {shown(root)}{limit}"

    def command(self) -> str:
        """Spells the command so that its absolute paths lead into this version."""

        def moved(match: re.Match[str]) -> str:
            there = self._tree.at(Path(match[0]))
            return str(there) if there.exists() else match[0]

        path = re.escape(f"{self._tree.working}/") + r"""[^\s'";&|]*"""
        return re.sub(path, moved, self._source.value)

    @contextmanager
    def prepared(self) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Gives the arguments to start, and the variables to add. A dry run confines them."""
        isolation, env, variables = self._isolation, self._isolation.env, self.variables
        if isolation.is_dry_run:
            variables = {
                name: re.sub(r"\$\{(\w+)\}", lambda m: env.get(m[1], "not-in-a-dry-run"), value)
                for name, value in variables.items()
            }
        if not (isolation.is_dry_run and isolation.confines_own_code):
            yield self._arguments(), variables
            return
        from liftcheck.system import sandbox
        from liftcheck.system.sandbox import policy, toolchains

        confining = sandbox.require(isolation.network, env, "a dry run of the repository's code")
        # A sandbox shows what the programs on PATH link to, so none that a clone brings may count.
        ignored = Git(self._tree.working, env).ignored()
        candidates = (folder / name for folder in self._upwards for name in _PROGRAM_FOLDERS)
        installed = [str(folder) for folder in candidates if not ignored.isdisjoint(folder.parents)]
        search = {"PATH": os.pathsep.join([*installed, *os.get_exec_path(env)])}
        host = Path(python_host.__file__).parent
        readable = (self._tree.folder, self._tree.working, sys.executable, host)
        with temporary_folder() as home:
            places = policy.confined(isolation, str(home), search, list(map(str, readable)))
            inside = toolchains.with_home(env, home, env) | {"TMPDIR": str(home)} | variables
            # The suite's variables, such as LD_PRELOAD, must not reach what sets up the sandbox.
            setting = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in inside.items())]
            moving = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(self.folder)]
            yield confining.wrap([*setting, *moving, *self._arguments()], places), {}

    def _arguments(self) -> list[str]:
        if self._source.how == "command":
            return [platform.shell(self._isolation.env), "-c", self.command()]
        python = shutil.which("python3", path=self.variables["PATH"]) or sys.executable
        inside = (folder for folder in self._upwards if folder.is_relative_to(self._tree.working))
        imports = (str(self._tree.at(path)) for up in inside for path in (up, up / "src"))
        return [python, python_host.__file__, "text", self._source.value, *imports]

    def _variables(self) -> dict[str, str]:
        tree, declared = self._tree, self._source.env
        added = {"PATH": os.pathsep.join(self._search_path()), "PYTHONDONTWRITEBYTECODE": "1"}
        if not tree.is_old:
            return added | declared
        env = {**self._isolation.env, **declared}
        redirected = environment.redirected_imports(tree.working, tree.folder, env)
        # Else `uv run` would install the old code into the working tree's environment.
        return added | declared | redirected | {"UV_NO_SYNC": "1"}

    def _search_path(self) -> list[str]:
        """Lists the folders of PATH, with the project's own programs first."""
        candidates = (
            version / name
            for folder in self._upwards
            for version in dict.fromkeys((self._tree.at(folder), folder))
            for name in _PROGRAM_FOLDERS
        )
        project = [str(folder) for folder in candidates if folder.is_dir()]
        search = os.get_exec_path(self._isolation.env)
        our_bin = str(Path(sys.executable).parent)
        # `.venv/bin/liftcheck`, with nothing activated, means that environment's Python.
        is_meant = (
            our_bin not in search
            and "VIRTUAL_ENV" not in self._isolation.env
            and not any(Path(sys.prefix, name).exists() for name in _TOOL_RECEIPTS)
        )
        return [*project, *([our_bin, *search] if is_meant else [*search, our_bin])]
