"""Tells one version of a command or a function from the next, without running it."""

import hashlib
import inspect
import os
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from liftcheck import limits
from liftcheck.masking import is_secret
from liftcheck.model.agent import AgentSpec, ProgramFiles
from liftcheck.model.content import digest
from liftcheck.text import decode_lossy, well_formed

# These say where and for whom a program runs, and differ from one shell or build to the next.
_AMBIENT = re.compile(
    r"_|PATH|\w*HOME|(OLD)?PWD|TE?MP(DIR)?|TERM|SHELL|SHLVL|USER|LOGNAME|HOSTNAME|LANG|CI"
    r"|PYTHONPATH|VIRTUAL_ENV|(LC|XDG|SSH|GITHUB|RUNNER|CI|PYTEST)_\w+|\w+_PROXY"
    r"|(\w+_)?(LOG|LOGS|DEBUG|VERBOSE)(_\w+)?",
    re.I,
)
_ASSIGNMENT = re.compile(rb"^\s*(?:export +)?(\w+)\s*=.*\n?", re.M)
_PLAIN_DATA = (str, int, float, tuple, list, dict)


def program(spec: AgentSpec, paths: Sequence[Path]) -> ProgramFiles:
    """Finds the repository's files behind an agent that names these files and folders."""
    return spec.find_program(paths) if spec.find_program else ProgramFiles()


def version(
    spec: AgentSpec, files: ProgramFiles, paths: Sequence[Path], *more: object
) -> str | None:
    """Hashes the repository's files, those that the agent names wherever they lie, and `more`."""
    named = [_fingerprint(path) for path in paths if not path.is_dir()]
    parts = (files.version, named, spec.point_to_skill, *more)
    return None if None in parts else digest(*parts)


def named_variables(text: str, scripts: Iterable[Path], env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables whose name is a word of the text or of a script, but for secrets."""
    words = set(re.findall(r"\w+", text))
    for script in scripts:
        with suppress(OSError), script.open("rb") as file:
            if b"\0" not in (source := file.read(limits.MIB)):
                words.update(re.findall(r"\w+", decode_lossy(source)))
    return {
        name: well_formed(re.sub(r"://[^/\s@]*@", "://", env[name]))
        for name in sorted(words & env.keys())
        if not (is_secret(name) or _AMBIENT.fullmatch(name))
    }


def held_values(agent: Callable[..., Any], function: Callable[..., Any]) -> str | None:
    """Hashes the values that an agent and its function hold. None if pickle cannot save them.

    They are in no file, and without them `Bot("small")` and `Bot("large")` would share trials.
    """
    hasher = _Hasher()
    try:
        names = inspect.getclosurevars(function)
        data = {k: v for k, v in names.globals.items() if isinstance(v, _PLAIN_DATA)}
        values = {k: v for k, v in {**data, **names.nonlocals}.items() if not is_secret(k)}
        # Its place in the file tells two lambdas apart.
        place = list(function.__code__.co_positions())
        instance = None if inspect.isfunction(agent) else agent
        defaults = (function.__defaults__, function.__kwdefaults__)
        _Pickler(hasher).dump((instance, place, defaults, sorted(values.items())))
    except Exception:  # An object may refuse in any way.
        return None
    return hasher.hash.hexdigest()


class _Pickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        """Names a class, also one that was made inside a function."""
        return f"{obj.__module__}.{obj.__qualname__}" if isinstance(obj, type) else None


class _Hasher:
    """A file for pickle to write to. It gives up on something as large as a model's weights."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._size = 0

    def write(self, data: Any) -> None:
        self._size += memoryview(data).nbytes
        if self._size > limits.SUBJECT_BYTES:
            raise OverflowError
        self.hash.update(data)


def _fingerprint(path: Path) -> str:
    """Hashes a file. It may be a model's weights, so a large one is read only at its two ends."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            content = file.read(4 * limits.MIB)
            file.seek(max(file.tell(), size - limits.MIB))
            content += file.read(limits.MIB)
    except OSError:
        return "unreadable"
    if path.name.startswith(".env") or path.suffix == ".env":
        content = _ASSIGNMENT.sub(_unless_secret, content)
        size = len(content)
    return f"{size} {hashlib.sha256(content).hexdigest()}"


def _unless_secret(line: re.Match[bytes]) -> bytes:
    return b"" if is_secret(line[1].decode()) else line[0]
