"""Makes a user's command work from a trial's folder, and finds the files that it names."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Checkout, Isolation
from liftcheck.model.content import File
from liftcheck.system import sandbox

_TOKEN = re.compile(
    r"""(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|<>()`])+)|[<>]+[&|]?|[;&|()`\n]""",
    re.S,
)
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_SHELL_SYNTAX = re.compile(r"[;&|<>()`$*?\[\]{}~#!\\\n]|^\s*\w+=")
_ASSIGNED = re.compile(r"(-{0,2}[\w-]+=)?(.*)", re.S)
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|(.*/)?(python[\d.]*|node|ruby|perl)")
_CODE_SUFFIXES = (".cjs", ".jar", ".js", ".mjs", ".pl", ".py", ".rb", ".sh", ".ts")
_PATH_ENDS = (r"[=:]", r"""[=:\s;&'"]""")
_RUNNERS = ("run", "exec", "env", "source", "tsx", "ts-node", "bun", "deno")


class CommandLine:
    """A command whose `argv` has the full path of each file that it names from `start`.

    A word that is one of `trial_files` is left to mean the trial's own file.
    """

    def __init__(
        self, text: str, start: Path, env: Mapping[str, str], trial_files: Collection[str] = ()
    ) -> None:
        self._text = text
        self._start = start
        self._env = env
        self._trial_files = trial_files
        # By the word that names each.
        self.files: dict[str, Path] = {}
        # Of those words: the programs, those that PATH leads to, and those that the command runs.
        self._programs: set[str] = set()
        self._from_path: set[str] = set()
        self._started: set[str] = set()
        anchored = self._anchor(text)
        words = shlex.split(anchored) if not _SHELL_SYNTAX.search(_QUOTED.sub("", anchored)) else []
        if words and self._which(words[0]):
            self.argv = words
        elif self._which("bash"):
            # Otherwise `agent | jq` would turn the agent's outage into an empty reply to grade.
            self.argv = ["bash", "-o", "pipefail", "-c", anchored]
        else:
            self.argv = ["/bin/sh", "-c", anchored]

    def scripts(self) -> Iterator[Path]:
        """Lists the programs that it names, but for those of the system that PATH leads to."""
        for name in sorted(self._programs):
            if name not in self._from_path or self.files[name].is_relative_to(self._start):
                yield self.files[name]

    def folders(self) -> list[Path]:
        """Lists the folders through which it can reach code without naming a file."""
        words = [_unquoted(token[0]) for token in _TOKEN.finditer(self._text) if token["word"]]
        if any("python" in word for word in words):
            words.append(self._env.get("PYTHONPATH", ""))
        # In a command of its own, as after `sh -c`, a path ends at a space.
        parts = (re.split(end, _expanded(word, self._env)) for word in words for end in _PATH_ENDS)
        names = {name for part in parts for name in part if name.startswith("/")}
        return sorted(Path(name) for name in names if os.path.isdir(name))  # noqa: PTH112

    def readable(self, isolation: Isolation) -> Iterator[Path]:
        """Lists what a sandbox shows. To name a data file of the suite or home is not enough."""
        for name, path in self.files.items():
            is_below_start = not os.path.normpath(name).startswith(("/", "../"))
            if name in self._programs:
                yield path
            elif is_below_start and path == self._start / name:
                # One is the repository; a second is the subject or its suite.
                if sandbox.hidden_depth(path, isolation) <= 1:
                    yield path
            elif not sandbox.hidden_depth(path, isolation) and not sandbox.in_home(
                path, isolation.env
            ):
                yield path

    def for_trial(self, fixtures: Iterable[File], checkout: Checkout | None) -> "CommandLine":
        """Gives the command as a trial runs it, whose own files come before their namesakes."""
        names = self.files.keys() & {file.path for file in fixtures}
        # Else `aider src/app.py` would edit the working tree.
        for name in self.files.keys() - self._started:
            path = os.path.normpath(name)
            if checkout and (path in checkout.entries or path == checkout.instruction_path):
                names.add(name)
        return CommandLine(self._text, self._start, self._env, names) if names else self

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self._env.get("PATH", os.defpath))

    def _anchor(self, text: str) -> str:
        """Gives each file in the text its full path, and notes it in `files`."""
        earlier: list[str] = []

        def replace(token: re.Match[str]) -> str:
            if not token["word"]:
                earlier.append(token[0])
                if token[0][0] not in "<>":
                    earlier.clear()
                return token[0]
            word = _unquoted(token[0])
            anchored = self._anchor_word(word, token[0], earlier)
            if earlier or not re.match(r"\w+=", word):
                earlier.append(word)
            return anchored

        return _TOKEN.sub(replace, text)

    def _anchor_word(self, word: str, typed: str, earlier: list[str]) -> str:
        """Gives a file's name its full path. `earlier` holds this command's words so far."""
        if earlier and (earlier[-1].startswith(">") or earlier[0] == "tee"):
            return typed
        if len(earlier) > 1 and earlier[-1] == "-c" and _SHELL.fullmatch(earlier[-2]):
            literal = typed[0] == "'" or not re.search("[$`]", typed)
            return shlex.quote(self._anchor(word)) if literal else typed
        if not earlier and "/" not in word and (program := self._which(word)):
            self.files[word] = Path(program).absolute()
            self._programs.add(word)
            self._from_path.add(word)
            self._started.add(word)
            return typed
        flag, name = next(_ASSIGNED.finditer(word)).groups("")
        # A bare word such as `run` is a subcommand, even where a file has that name.
        takes_file = _INTERPRETER.fullmatch(earlier[-1]) if earlier else not flag
        if not (takes_file or "/" in name or "." in name) or name in self._trial_files:
            return typed
        path = self._start / _expanded(name, self._env)
        # Unlike Path.is_file, this does not raise on a word that is too long for a file's name.
        if not os.path.isfile(path) or path.is_relative_to("/dev"):  # noqa: PTH113
            return typed
        self.files[name] = path
        runner = next((before for before in reversed(earlier) if not before.startswith("-")), "")
        if takes_file or _INTERPRETER.fullmatch(runner) or runner in _RUNNERS:
            self._started.add(name)
        if takes_file or path.suffix in _CODE_SUFFIXES or os.access(path, os.X_OK):
            self._programs.add(name)
        return flag + shlex.quote(str(path))


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """Fills in `~/`, `$NAME` and `${NAME}` where the run has them."""
    text = re.sub(r"(?<![\w./])~(?=/)", "$HOME", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: env.get(name[1] or name[2], name[0]), text)


def parse_command(text: str, start: Path, env: Mapping[str, str]) -> CommandLine:
    if not text.strip():
        raise UsageError("the command is empty", "give one that reads a prompt on stdin")
    try:
        return CommandLine(text, start, env)
    except ValueError as error:
        raise UsageError(f"cannot read the command {text!r}: {error}", "check its quotes") from None
