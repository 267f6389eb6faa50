"""Reads a scaffold script, with the files that it may use.

The script runs where it lies, so these files do not limit what it can read. They tell when its
trials are out of date, and stand in for the repository on a machine that has none.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from liftcheck.diagnostics import Place
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.values import required
from liftcheck.model.content import File
from liftcheck.model.suite import Scaffold

# What follows `../`, `$DIR/` or `$(...)/`, and the sign that makes it only the start of a name.
_ANCHORED_PATH = re.compile(
    r"""(?:\.\.|\$\w++|[})])"?/(?:\.\./)*+([\w.-]++(?:/[\w.-]++)*+)("?[$*])?"""
)
_GLOB = re.compile(r"""(?:\$\w++|[})])"?/(\*[\w.-]*+)""")
_PLAIN_PATH = re.compile(r"(?<![\w./-])(?:\./)?(\w[\w.-]*+(?:/[\w.-]++)*+)")
_ASKS_FOR_TOP = re.compile(r"--show-(toplevel|cdup)")
_ASKS_FOR_ITSELF = re.compile(r"\$\{?0|BASH_SOURCE")
_SCRIPT_SUFFIXES = (".sh", ".bash")
# The least that git takes for a repository. It has no history to give away.
_EMPTY_REPOSITORY = (
    File(".git/HEAD", b"ref: refs/heads/main\n"),
    File(".git/objects/.keep", b""),
    File(".git/refs/.keep", b""),
)


@dataclass
class ScaffoldReader:
    """`shelf` is the folder in which the suite's cases lie side by side."""

    fixtures: Fixtures
    shelf: Path
    holds_answers: Callable[[Path], bool]

    def read(self, script: Path, place: Place) -> Scaffold:
        scripts, sources = {script: _text(script)}, [script]
        if _ASKS_FOR_ITSELF.search(scripts[script]) or _ASKS_FOR_TOP.search(scripts[script]):
            self._follow(scripts, sources)
        top = _top_asked_for(scripts)
        base = top or Path(os.path.commonpath([source.parent for source in sources]))
        files: dict[str, File] = {}
        for source in sources:
            read = self.fixtures.read(source, source.relative_to(base).as_posix(), place)
            files.update((file.path, file) for file in read)
        own = required(files.pop(script.relative_to(base).as_posix(), None))
        own = File(own.path, own.content.replace(b"\r\n", b"\n"), executable=True)
        beside = (*files.values(), *(_EMPTY_REPOSITORY if top else ()))
        return Scaffold(own, beside, Path(os.path.relpath(base, self.fixtures.root)).as_posix())

    def _follow(self, scripts: dict[Path, str], sources: list[Path]) -> None:
        """Adds to the scripts' texts and to the sources, until no script leads any further."""
        waiting, words = list(scripts), set[str]()
        for script in waiting:
            words.update(_PLAIN_PATH.findall(scripts[script]))
            names = {Path(word).name for word in words}
            named = [*self._named(script, scripts[script], _top_asked_for(scripts))]
            near = [path for known in scripts.items() for path in self._beside(*known, words)]
            for path in filter(self._may_take, dict.fromkeys((*named, *near))):
                if path not in sources:
                    sources.append(path)
                for file in sorted(path.rglob("*.*sh")) if path.is_dir() else [path]:
                    is_called = file in named or file.name in names
                    if file not in scripts and is_called and _is_script(file):
                        scripts[file] = _text(file)
                        waiting.append(file)

    def _beside(self, script: Path, text: str, words: set[str]) -> Iterator[Path]:
        """Yields a script's whole folder, or only what is named there if the cases lie in it."""
        folder = script.parent
        if not self.shelf.is_relative_to(folder):
            yield from (folder / name for name in locate.entries(folder) if name != "__pycache__")
        elif not self.fixtures.root.is_relative_to(folder):
            yield from (folder / word for word in sorted(words) if os.path.lexists(folder / word))
            for pattern in _GLOB.findall(text):
                yield from sorted(folder.glob(pattern))

    def _named(self, script: Path, text: str, top: Path | None) -> Iterator[Path]:
        """Yields what the script names from its own folder, from one above it, or from `top`."""
        folders = list(takewhile(self.fixtures.may_read, script.parents))
        if not top and ".." not in text and text.count("dirname") < 2:
            folders = folders[:1]
        for name, goes_on in dict.fromkeys(_ANCHORED_PATH.findall(text)):
            if ".." in Path(name).parts or name == ".":
                continue
            homes = [paths for folder in folders if (paths := _fitting(folder, name, goes_on))]
            # `$ROOT/lib` is not the `lib` beside the script, but `$HERE/lib` may be.
            for paths in (*homes[:1], *(homes[-1:] if top else ())):
                yield from paths
        if top:
            # As after `cd "$ROOT"`.
            paths = [top / name for name in _PLAIN_PATH.findall(text) if "/" in name]
            yield from (Path(os.path.normpath(path)) for path in paths if os.path.isfile(path))  # noqa: PTH113

    def _may_take(self, path: Path) -> bool:
        is_suite = self.shelf.is_relative_to(path) or self.holds_answers(path)
        return not is_suite and ".git" not in path.parts and self.fixtures.may_read(path)


def _fitting(folder: Path, name: str, goes_on: str) -> list[Path]:
    if goes_on:
        return sorted(folder.glob(f"{name}*"))
    return [folder / name] if os.path.lexists(folder / name) else []


def _is_script(file: Path) -> bool:
    return file.is_file() and (file.suffix in _SCRIPT_SUFFIXES or _text(file).startswith("#!"))


def _top_asked_for(scripts: dict[Path, str]) -> Path | None:
    asks = any(map(_ASKS_FOR_TOP.search, scripts.values()))
    return locate.repository_of(next(iter(scripts))) if asks else None


def _text(script: Path) -> str:
    return read_text(script, []) or ""
