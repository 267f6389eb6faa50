"""The read-only commands that the simulated shell answers from a case's files."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from getopt import gnu_getopt
from pathlib import Path

from liftcheck.system import patterns
from liftcheck.text import decode_lossy


class CommandError(Exception):
    """The real command would fail too, with these words."""


class SimulatedDisk:
    """The files, by absolute path, and the folder that a command line has moved to.

    A file is given as its content, or as a real file that is read when it is asked for.
    """

    def __init__(self, files: Mapping[str, bytes | Path], cwd: str) -> None:
        self.cwd = cwd
        self.files = files
        paths = (path.split("/") for path in (*self.files, f"{cwd}/"))
        self.folders = {"/".join(p[:end]) or "/" for p in paths for end in range(1, len(p))}

    def absolute(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.cwd, name))

    def is_folder(self, name: str) -> bool:
        return self.absolute(name) in self.folders

    def read(self, name: str) -> str:
        return decode_lossy(self.content(name))

    def content(self, name: str) -> bytes:
        if (file := self.files.get(self.absolute(name))) is not None:
            return file if isinstance(file, bytes) else file.read_bytes()
        reason = "Is a directory" if self.is_folder(name) else "No such file or directory"
        raise CommandError(f"{name}: {reason}")

    def below(self, name: str) -> list[str]:
        """Lists every path under a folder, relative to it. A file has none."""
        if not self.is_folder(name):
            self.read(name)
        start = self.absolute(name).rstrip("/") + "/"
        paths = (*self.files, *self.folders)
        return sorted(
            path[len(start) :] for path in paths if path.startswith(start) and path != start
        )

    def glob(self, pattern: str) -> list[str]:
        wanted = self.absolute(pattern)
        paths = sorted(
            path
            for path in (*self.files, *self.folders)
            if path.count("/") == wanted.count("/") and fnmatchcase(path, wanted)
        )
        return paths if pattern[0] == "/" else [posixpath.relpath(p, self.cwd) for p in paths]


def _parsed(arguments: list[str], short: str, *long: str) -> tuple[dict[str, str], list[str]]:
    options, rest = gnu_getopt(arguments, short, list(long))
    # Options that are repeated, as `-e` and `--include` may be, have one value a line.
    return {name: "\n".join(v for n, v in options if n == name) for name, _ in options}, rest


def _input(names: list[str], piped: str, disk: SimulatedDisk) -> str:
    return "".join(map(disk.read, names)) if names else piped


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _cat(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    options, names = _parsed(arguments, "n")
    text = _input(names, piped, disk)
    if not options:
        return text
    return _lines(f"{number:6}\t{line}" for number, line in enumerate(text.splitlines(), 1))


def _cd(arguments: list[str], _piped: str, disk: SimulatedDisk) -> str:
    if arguments and not disk.is_folder(arguments[0]):
        raise CommandError(f"{arguments[0]}: No such file or directory")
    disk.cwd = disk.absolute(arguments[0]) if arguments else disk.cwd
    return ""


def _ls(arguments: list[str], _piped: str, disk: SimulatedDisk) -> str:
    options, names = _parsed(arguments, "1aAFhlRrt")
    shown = []
    for name in names or ["."]:
        entries = [
            path
            for path in disk.below(name)
            if ("-R" in options or "/" not in path)
            and (not path.startswith(".") or options.keys() & {"-a", "-A"})
        ]
        places = [(e, f"{name}/{e}") for e in entries] if disk.is_folder(name) else [(name, name)]
        shown += [_long(*place, disk) if "-l" in options else place[0] for place in places]
    return _lines(shown)


def _long(label: str, name: str, disk: SimulatedDisk) -> str:
    is_folder = disk.is_folder(name)
    mode, size = ("drwxr-xr-x", 4096) if is_folder else ("-rw-r--r--", len(disk.content(name)))
    return f"{mode} 1 user user {size:6} Jan  1 09:00 {label}"


def _counted(arguments: list[str], piped: str, disk: SimulatedDisk) -> tuple[str, list[str]]:
    spelled_out = [re.sub(r"^-(\d+)$", r"-n\1", word) for word in arguments]
    options, names = _parsed(spelled_out, "n:")
    return options.get("-n", "10"), _input(names, piped, disk).splitlines()


def _head(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    count, lines = _counted(arguments, piped, disk)
    return _lines(lines[: int(count)])


def _tail(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    count, lines = _counted(arguments, piped, disk)
    start = int(count) - 1 if count.startswith("+") else len(lines) - abs(int(count))
    return _lines(lines[max(0, start) :])


def _sed(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    options, (script, *names) = _parsed(arguments, "n")
    span = re.fullmatch(r"([1-9]\d*)(?:,(\d+|\$))?p", script)
    if not options or not span:
        raise ValueError(script)
    end = None if span[2] == "$" else int(span[2] or span[1])
    return _lines(_input(names, piped, disk).splitlines()[int(span[1]) - 1 : end])


def _wc(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    options, names = _parsed(arguments, "lwc")

    def row(text: str, label: str) -> str:
        counts = {"-l": text.count("\n"), "-w": len(text.split()), "-c": len(text.encode())}
        chosen = (str(count) for flag, count in counts.items() if flag in options or not options)
        return " ".join([*chosen, label]).strip()

    rows = [row(disk.read(name), name) for name in names] or [row(piped, "")]
    return _lines(rows + ([row(_input(names, piped, disk), "total")] if len(names) > 1 else []))


def _sort(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    options, names = _parsed(arguments, "ru")
    lines = _input(names, piped, disk).splitlines()
    return _lines(sorted(set(lines) if "-u" in options else lines, reverse="-r" in options))


def _find(arguments: list[str], _piped: str, disk: SimulatedDisk) -> str:
    start, *words = arguments if arguments and arguments[0][:1] != "-" else [".", *arguments]
    tests: dict[str, Callable[[str, str], bool]] = {
        "-name": lambda path, glob: fnmatchcase(posixpath.basename(path), glob),
        "-iname": lambda path, glob: fnmatchcase(posixpath.basename(path).lower(), glob.lower()),
        "-path": fnmatchcase,
        "-type": lambda path, kind: disk.is_folder(path) == (kind == "d"),
        "-maxdepth": lambda path, depth: path[len(start.rstrip("/")) :].count("/") <= int(depth),
    }
    paths = [start, *(posixpath.join(start, path) for path in disk.below(start))]
    for test, value in zip(words[::2], words[1::2], strict=True):
        if test not in tests:
            raise ValueError(test)
        paths = [path for path in paths if tests[test](path, value)]
    return _lines(paths)


def _grep(arguments: list[str], piped: str, disk: SimulatedDisk) -> str:
    options, names = _parsed(arguments, "cEe:FHhIilnqRrsvw", "include=")
    wanted = (options["-e"] if "-e" in options else names.pop(0)).split("\n")
    pattern = "(?i)" * ("-i" in options) + "|".join(_as_regex(one, options) for one in wanted)
    recursive = bool(options.keys() & {"-r", "-R"}) and not piped
    names = _files_in(names, disk) if recursive else names
    globs = options.get("--include", "*").split("\n")
    names = [n for n in names if any(fnmatchcase(posixpath.basename(n), glob) for glob in globs)]
    labelled = (recursive or len(names) > 1 or "-H" in options) and "-h" not in options
    shown = []
    for name in names or [""]:
        text = disk.read(name) if name else piped
        if recursive and "\0" in text:
            continue
        label = f"{name}:" if labelled else ""
        matches = [
            f"{label}{number}:{line}" if "-n" in options else f"{label}{line}"
            for number, line in enumerate(text.splitlines(), 1)
            if patterns.found(pattern, line) != ("-v" in options)
        ]
        if "-l" in options:
            shown += [name] if matches else []
        else:
            shown += [f"{label}{len(matches)}"] if "-c" in options else matches
    if not shown:
        raise CommandError
    return "" if "-q" in options else _lines(shown)


def _as_regex(pattern: str, options: dict[str, str]) -> str:
    if "-F" in options:
        pattern = re.escape(pattern)
    elif "-E" not in options:
        # Without -E, these signs are special only behind a backslash.
        swapped = {sign: f"\\{sign}" for sign in "|+?(){}"}
        swapped |= {escaped: sign for sign, escaped in swapped.items()}
        pattern = re.sub(r"\\?.", lambda part: swapped.get(part[0], part[0]), pattern)
    return rf"\b(?:{pattern})\b" if "-w" in options else pattern


def _files_in(names: list[str], disk: SimulatedDisk) -> list[str]:
    paths = (
        path
        for name in names or [""]
        for path in (name, *(posixpath.join(name, below) for below in disk.below(name)))
    )
    return [path for path in paths if not disk.is_folder(path)]


COMMANDS: dict[str, Callable[[list[str], str, SimulatedDisk], str]] = {
    "cat": _cat,
    "cd": _cd,
    "echo": lambda arguments, _piped, _disk: _lines([" ".join(arguments)]),
    "find": _find,
    "grep": _grep,
    "head": _head,
    "ls": _ls,
    "pwd": lambda _arguments, _piped, disk: _lines([disk.cwd]),
    "rg": lambda arguments, piped, disk: _grep(["-rE", *arguments], piped, disk),
    "sed": _sed,
    "sort": _sort,
    "tail": _tail,
    "true": lambda _arguments, _piped, _disk: "",
    "wc": _wc,
}
