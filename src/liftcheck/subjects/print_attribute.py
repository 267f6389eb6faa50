"""Run by the user's own Python: prints the text at `module:attribute`, and nothing else.

Arguments: the target, then the folders to import from.
"""

import asyncio
import importlib
import inspect
import os
import runpy
import sys
import traceback
from types import SimpleNamespace, TracebackType

NOT_FOUND = 3


def give_up(reason: str, code: int) -> None:
    sys.stderr.write(reason + "\n")
    sys.exit(code)


def load(name: str) -> object:
    if name.endswith(".py"):
        if not os.access(name, os.F_OK):
            give_up(f"there is no file {name}", NOT_FOUND)
        sys.path.insert(0, name.rpartition("/")[0])
        return SimpleNamespace(**runpy.run_path(name))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            give_up(f"there is no module {error.name}", NOT_FOUND)
        raise


def report(kind: type, error: BaseException, trace: "TracebackType | None") -> None:
    """The error and where it arose, in place of a traceback that is mostly the import system's."""
    frame = traceback.extract_tb(trace)[-1]
    sys.stderr.write(f"{kind.__name__}: {error} ({frame.filename}:{frame.lineno})\n")


def main(target: str, *folders: str) -> None:
    sys.path[:1] = folders
    # Whatever the module prints as it is imported is not the text.
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        module, _, attribute = target.rpartition(":" if ":" in target else ".")
        value = load(module)
        for step in attribute.split("."):
            try:
                value = value[step] if isinstance(value, dict) else getattr(value, step)
            except (AttributeError, KeyError):
                give_up(f"{module} has no {attribute}", NOT_FOUND)
        value = value() if callable(value) else value
        value = asyncio.run(value) if inspect.iscoroutine(value) else value
        if not isinstance(value, str):
            give_up(f"{attribute} is of type {type(value).__name__}, not text", 1)
        out.write(f"{value}".encode())


if __name__ == "__main__":
    sys.excepthook = report
    main(*sys.argv[1:])
