"""Finds the function that a user named, and tells one version of it from the next."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from liftcheck.diagnostics import UsageError
from liftcheck.model.content import digest

_HINT = "name it as python:module:function, where module.py is in the current folder"


def locate(reference: str, start: Path) -> tuple[Path, str, str]:
    """The folder to import from, the module, and the function's name in it."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise UsageError(f"{reference!r} does not name a module and a function", _HINT)
    if module.endswith(".py") or "/" in module:
        file = start / module
        return file.parent, file.stem, name
    return start, module, name


def load(folder: Path, module: str, name: str) -> Callable[..., Any]:
    # It stays on the path, since the function may import its neighbours only when called.
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    _forget_namesake(folder, module)
    importlib.invalidate_caches()
    # Bytecode is matched to its source by the second, so a quick edit could run the old code.
    wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        found: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {module}:{name}: {described(error)}", _HINT) from None
    finally:
        sys.dont_write_bytecode = wrote
    if not callable(found):
        raise UsageError(f"{module}:{name} is a {type(found).__name__}, not a function", _HINT)
    return found  # type: ignore[no-any-return]


def own_files(folder: Path, module: str, start: Path) -> tuple[str, ...]:
    """The module's source, or all of its package's, if it is the user's own."""
    top = folder / module.partition(".")[0]
    files = sorted(top.rglob("*.py")) if top.is_dir() else [top.with_suffix(".py")]
    inside = (file for file in files if file.is_file() and file.is_relative_to(start))
    return tuple(str(file.relative_to(start)) for file in inside if ".." not in file.parts)


def check_signature(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError as error:
        message = f"{full_name(function)} cannot be called with one argument: {error}"
        raise UsageError(message, "write it as `def agent(request): ...`") from None
    except ValueError:  # Built-in functions may have no signature to read.
        pass


def full_name(function: Callable[..., Any]) -> str:
    inner = _innermost(function)
    return f"{getattr(inner, '__module__', None)}:{inner.__qualname__}"


def version(function: Callable[..., Any]) -> str | None:
    inner = _innermost(function)
    try:
        code = inner.__call__.__code__ if isinstance(inner, type) else inner.__code__
        source = Path(code.co_filename).read_bytes()
    except (AttributeError, OSError):
        return None
    bound = (function.args, function.keywords) if isinstance(function, functools.partial) else ()
    # The file may have been edited since it was imported, and two lambdas may share a line.
    compiled = (code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, str)])
    return digest(source, inner.__qualname__, code.co_firstlineno, repr(compiled), repr(bound))


def described(error: BaseException) -> str:
    said = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return said[:1000].encode(errors="replace").decode()


def _innermost(function: Callable[..., Any]) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if hasattr(function, "__qualname__") else type(function)


def _forget_namesake(folder: Path, module: str) -> None:
    """One process may run two projects, each with an agent.py of its own."""
    file = folder / f"{module}.py"
    loaded = getattr(sys.modules.get(module), "__file__", None)
    if loaded and file.is_file() and Path(loaded) != file and module not in sys.stdlib_module_names:
        del sys.modules[module]
