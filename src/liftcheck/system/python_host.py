"""Runs a user's `module:name` in a process of its own: an agent, a check, or a prompt's text.

That keeps two modules of one name apart, and lets a time-out or the sandbox apply. The user's own
Python may run this file, so it imports nothing of liftcheck and needs no recent syntax.

Arguments: `agent`, `check` or `text`; the target; the folders to import from. The argument of the
call comes as JSON on stdin. Stdout gets `{"value": ...}`, or `{"error": ..., "missing": bool}`.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
import traceback
from collections.abc import Awaitable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any


class Record(dict):  # type: ignore[type-arg]
    """A JSON object that can be read as `record["reply"]` or as `record.reply`."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"{name}; there are {', '.join(self)}")


class _MissingError(Exception):
    pass


def ruling(result: Any) -> tuple[bool, str]:
    """Reads a check's result. Only a bool will do: a forgotten `return` is no failure."""
    pair = isinstance(result, (tuple, list)) and len(result) == 2
    passed, reason = result if pair else (result, None)
    # By name, so that numpy's will do too.
    if type(passed).__name__ not in ("bool", "bool_"):
        raise TypeError(f"it returned {result!r}, not True, False or (bool, reason)")
    return bool(passed), "" if reason is None else str(reason)


def described(error: BaseException) -> str:
    """The error and where it arose, in place of a traceback that is mostly not the user's."""
    message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    if len(message) > 1000:
        # The word that is cut may be a key, of which a part would not be masked.
        message = re.sub(r"[\w+/=.-]*\Z", "…", message[:1000], count=1, flags=re.ASCII)
    frames = traceback.extract_tb(error.__traceback__)
    if frames and frames[-1].filename != __file__ and not frames[-1].filename.startswith("<frozen"):
        return f"{message} ({Path(frames[-1].filename).name}:{frames[-1].lineno})"
    return message


def encoded(value: object) -> bytes:
    """Writes JSON. A lone surrogate, which could be neither stored nor printed, becomes `?`."""

    def plain(other: object) -> object:
        return dict(other) if isinstance(other, Mapping) else str(other)

    return json.dumps(value, ensure_ascii=False, default=plain).encode(errors="replace")


def answer(stdout: bytes) -> dict[str, Any] | None:
    """Reads what this program printed. None if it ended before it could."""
    try:
        printed = json.loads(stdout)
    except ValueError:
        return None
    return printed if isinstance(printed, dict) else None


def _module(name: str) -> object:
    if name.endswith(".py") or "/" in name:
        file = Path(name if name.endswith(".py") else f"{name}.py").absolute()
        sys.path.insert(0, str(file.parent))
        if file.is_file():
            spec = importlib.util.spec_from_file_location(file.stem, file)
            assert spec and spec.loader
            module = importlib.util.module_from_spec(spec)
            sys.modules.setdefault(file.stem, module)
            spec.loader.exec_module(module)
            return module
        name = file.stem
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise _MissingError(f"there is no module {error.name}") from None
        raise


def _find(target: str) -> Any:
    module, _, attribute = target.rpartition(":" if ":" in target else ".")
    value = _module(module)
    for step in attribute.split("."):
        try:
            value = value[step] if isinstance(value, dict) else getattr(value, step)
        except (AttributeError, KeyError) as error:
            raise _MissingError(f"{module} has no {attribute} ({error})") from None
    return value


def _awaited(result: Any) -> Any:
    if not isinstance(result, Awaitable):
        return result
    import asyncio

    async def wait() -> Any:
        return await result

    return asyncio.run(wait())


def _run(use: str, target: str) -> Any:
    if use == "text":
        source = _find(target)
        text = _awaited(source() if callable(source) else source)
        if not isinstance(text, str):
            raise TypeError(
                f"{target.rpartition(':')[2]} is of type {type(text).__name__}, not text"
            )
        return f"{text}"
    stdin = sys.stdin.buffer.read()
    if use == "check":
        return ruling(_awaited(_find(target)(json.loads(stdin, object_hook=Record))))
    request = SimpleNamespace(**json.loads(stdin), folder=Path.cwd(), env=os.environ)
    reply = _awaited(_find(target)(request))
    if not isinstance(reply, (str, Mapping)):
        raise TypeError(f"it returned {type(reply).__name__}, not str")
    return reply


def _main(use: str, target: str, *folders: str) -> None:
    here = Path(__file__).resolve().parent
    sys.path[:] = [*folders, *(entry for entry in sys.path if Path(entry).resolve() != here)]
    # Whatever the user's code prints goes to stderr, so that it cannot be taken for the answer.
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        try:
            out.write(encoded({"value": _run(use, target)}))
        except _MissingError as error:
            out.write(encoded({"error": str(error), "missing": True}))
        except BaseException as error:
            out.write(encoded({"error": described(error), "missing": False}))


if __name__ == "__main__":
    _main(*sys.argv[1:])
