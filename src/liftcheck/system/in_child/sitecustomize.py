"""Run by the user's own Python as it starts, in a copy of their repository.

An editable install leads to the working tree, so an old version, or a coding task's test, would
import that code. This sends those imports to the copy.
It has to work on any Python 3, with nothing installed.
"""

# Importing pathlib would slow every start of Python.
# ruff: noqa: PTH118, PTH120, PTH123, PTH208

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location


def trees() -> "list[str]":
    """The working tree and its copy, from a file beside this one or else from variables."""
    try:
        with open(os.path.join(os.path.dirname(__file__), "trees"), "rb") as file:
            return os.fsdecode(file.read()).split("\0")
    except FileNotFoundError:
        return [os.environ["LIFTCHECK_WORKING_TREE"], os.environ["LIFTCHECK_OLD_TREE"]]


WORKING, OLD = (tree + os.sep for tree in trees())


def in_old_version(path: str) -> str:
    real = os.path.realpath(path) + os.sep
    prefixes = (os.path.realpath(prefix) + os.sep for prefix in (sys.prefix, sys.base_prefix))
    installed = real.startswith(tuple(p for p in prefixes if p.startswith(WORKING)))
    if not real.startswith(WORKING) or real.startswith(OLD) or installed or "-packages/" in real:
        return path
    return (OLD + real[len(WORKING) :]).rstrip(os.sep)


class OldVersionFinder:
    """Redirects installs that use an import hook, which `sys.path` does not reach."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        for finder in sys.meta_path:
            spec = (
                finder is not self and hasattr(finder, "find_spec") and finder.find_spec(name, path)
            )
            if spec:
                return self._moved(spec)
        return None

    def _moved(self, spec: ModuleSpec) -> "ModuleSpec | None":
        if not spec.has_location or not spec.origin:
            return spec
        origin = in_old_version(spec.origin)
        # A script that is run from the working tree keeps the modules beside it.
        script = os.path.realpath(getattr(sys.modules["__main__"], "__file__", os.sep))
        if origin == spec.origin or os.path.dirname(spec.origin) == os.path.dirname(script):
            return spec
        if not os.access(origin, os.F_OK):
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return spec_from_file_location(spec.name, origin)


def hidden_installs() -> "Iterator[str]":
    """The folders that .pth files name in the working tree. Python drops those it cannot see."""
    for packages in [entry for entry in sys.path if entry.endswith("-packages")]:
        with suppress(OSError):
            for name in sorted(name for name in os.listdir(packages) if name.endswith(".pth")):
                with open(os.path.join(packages, name), "rb") as file:
                    lines = os.fsdecode(file.read()).splitlines()
                yield from (line for line in lines if (line + os.sep).startswith(WORKING))


def redirect_setuptools_finders() -> None:
    """Points them at the copy: they offer only what they see, and a sandbox hides the rest."""
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages = getattr(module, "MAPPING", {})
            packages.update({package: in_old_version(path) for package, path in packages.items()})


def run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.path += [folder for folder in hidden_installs() if folder not in sys.path]
redirect_setuptools_finders()
sys.path[:] = [in_old_version(p) for p in sys.path if p + os.sep + "sitecustomize.py" != __file__]
sys.meta_path.insert(0, OldVersionFinder())
run_the_one_that_this_hides()
