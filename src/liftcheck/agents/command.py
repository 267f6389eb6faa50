"""Any command as an agent: the prompt goes to stdin and the reply comes from stdout."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from liftcheck import limits
from liftcheck.agents import Agent, Conversation, identity, prompting, refuse_effort
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Isolation, Task
from liftcheck.model.subject import OldCode
from liftcheck.model.transcript import Message, Outcome, Transcript, TrialError
from liftcheck.system import environment, sandbox
from liftcheck.system.process import Finished
from liftcheck.system.workspace import Workspace
from liftcheck.text import encode_lossy

# A shell's status for a command that SIGPIPE ended.
_BROKEN_PIPE = 141
_NOT_STARTED = re.compile(rb"not found|no such file|permission denied|is a directory", re.I)


class CommandAgent:
    def __init__(self, spec: AgentSpec) -> None:
        refuse_effort(spec, "a command", "put the command's own flag for it in --cmd")
        self._spec = spec
        self._text = spec.command or ""
        self._start = start = Path(spec.folder or "").absolute()
        self._line = line = parse_command(self._text, start, spec.env)
        variables = identity.named_variables(self._text, line.scripts(), spec.env)
        paths = [*line.files.values(), *_folders(self._text, spec.env)]
        program = identity.program(spec, paths)
        version = identity.version(spec, program, paths, self._text, variables)
        self.identity = AgentIdentity(self._text, spec.model, version)
        self.abilities = Abilities(
            frozenset({"files"}),
            program=program,
            command_files=tuple(map(str, line.files.values())),
            sees_subject_files=spec.point_to_skill,
        )

    async def start(self) -> None:
        pass

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        line = self._line
        shadowing = {file.path for file in task.agent_input.fixtures} & line.files.keys()
        if checkout := workspace.checkout:
            # Else `aider src/app.py` would edit the working tree.
            plain = {name: os.path.normpath(name) for name in line.files.keys() - line.started}
            shadowing |= {
                name
                for name, path in plain.items()
                if path in checkout.entries or path == checkout.instruction_path
            }
        if shadowing:
            line = CommandLine(self._text, self._start, self._spec.env, shadowing)
        return nullcontext(_CommandConversation(line, self._spec, task, workspace))

    async def close(self) -> None:
        pass


class _CommandConversation(Conversation):
    """Starts the command again for each message, with the conversation so far."""

    def __init__(
        self, line: "CommandLine", spec: AgentSpec, task: Task, workspace: Workspace
    ) -> None:
        self._command = spec.command or ""
        self._workspace = workspace
        self._instructions = prompting.instructions(task, workspace, spec.point_to_skill)
        self._history = task.agent_input.history
        self._env = workspace.environment()
        if spec.model:
            self._env["LIFTCHECK_MODEL"] = spec.model
        self._argv = line.argv
        is_unconfined = workspace.isolation.confinement == "off"
        self._readable = [] if is_unconfined else list(line.readable(workspace.isolation))
        if task.code:
            self._run_from(task.code)

    def _run_from(self, code: OldCode) -> None:
        """Has the command's paths, and Python's imports, lead into the old version."""
        inside = re.compile(rf"(?<![\w./-]){re.escape(code.working)}(?![\w.-])")
        self._argv = [inside.sub(lambda _: code.folder, word) for word in self._argv]
        self._readable += (Path(code.folder), environment.IMPORT_REDIRECTION)
        # In a coding task, imports lead to the trial's own copy.
        if not self._workspace.checkout:
            trees = Path(code.working), Path(code.folder)
            self._env |= environment.redirected_imports(*trees, self._env)

    async def send(self, text: str) -> Outcome:
        workspace = self._workspace
        prompt = prompting.paragraphs(self._instructions, prompting.thread(self._history, text))
        try:
            finished = await workspace.run(
                self._argv,
                stdin=encode_lossy(prompt),
                env=self._env,
                readable=self._readable,
                trust="own" if workspace.task.bare else "command",
            )
        except OSError as error:
            if Path(error.filename or "").name != Path(self._argv[0]).name:
                raise
            return TrialError("setup", f"cannot start {error.filename}: {error.strerror}")
        if finished.failure and (failure := self._error(finished)):
            return failure
        reply = finished.text
        self._history += (Message("user", text), Message("assistant", reply))
        return Transcript(reply)

    def _error(self, finished: Finished) -> TrialError | None:
        if finished.flooded:
            size = limits.REPLY_BYTES // limits.MIB
            return TrialError(
                "agent", f"the command {finished.failure} (the limit for a reply is {size} MiB)"
            )
        if finished.code == _BROKEN_PIPE and "|" in self._command:
            return None  # A filter such as `head` had read enough.
        missing = finished.code in (126, 127) and _NOT_STARTED.search(finished.stderr)
        return TrialError("setup" if missing else "agent", f"the command {finished.failure}")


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
    """A command, made to work from any folder.

    `argv` has the files that the command names by their full paths, and `files` lists them.

    A word that is one of `fixtures` is left to mean the trial's own file.
    """

    def __init__(
        self, text: str, start: Path, env: Mapping[str, str], fixtures: Collection[str] = ()
    ) -> None:
        self._env = env
        self._from_path: set[str] = set()
        self._start = start
        self._fixtures = fixtures
        # By the word that names each.
        self.files: dict[str, Path] = {}
        self._programs: set[str] = set()
        # The words that a command runs, as opposed to those that it is handed.
        self.started: set[str] = set()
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

    def _own_files(self) -> tuple[str, ...]:
        """Lists the files that are named from the starting folder and lie in it."""
        plain = {name: os.path.normpath(name) for name in self.files}
        return tuple(
            path
            for name, path in plain.items()
            if self.files[name] == self._start / name and not path.startswith(("/", "../"))
        )

    def readable(self, isolation: Isolation) -> Iterator[Path]:
        """Lists what a sandbox shows. To name a data file of the suite or home is not enough."""
        own = self._own_files()
        for name, path in self.files.items():
            hiders = sandbox.hiders(path, isolation)
            if name in self._programs:
                yield path
            elif os.path.normpath(name) in own:
                # One is the repository; a second is the subject or its suite.
                if hiders <= 1:
                    yield path
            elif not hiders and not sandbox.in_home(path, isolation.env):
                yield path

    def _which(self, program: str) -> str | None:
        return shutil.which(program, path=self._env.get("PATH", os.defpath))

    def _anchor(self, text: str) -> str:
        earlier: list[str] = []

        def replace(token: re.Match[str]) -> str:
            if not token["word"]:
                earlier.append(token[0])
                if token[0][0] not in "<>":
                    earlier.clear()
                return token[0]
            word = "".join(shlex.split(token[0]))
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
            self.started.add(word)
            return typed
        flag, name = next(_ASSIGNED.finditer(word)).groups("")
        # A bare word such as `run` is a subcommand, even where a file has that name.
        takes_file = _INTERPRETER.fullmatch(earlier[-1]) if earlier else not flag
        if not (takes_file or "/" in name or "." in name) or name in self._fixtures:
            return typed
        path = self._start / _expanded(name, self._env)
        # Unlike Path.is_file, this does not raise on a word that is too long for a file's name.
        if not os.path.isfile(path) or path.is_relative_to("/dev"):  # noqa: PTH113
            return typed
        self.files[name] = path
        runner = next((before for before in reversed(earlier) if not before.startswith("-")), "")
        if takes_file or _INTERPRETER.fullmatch(runner) or runner in _RUNNERS:
            self.started.add(name)
        if takes_file or path.suffix in _CODE_SUFFIXES or os.access(path, os.X_OK):
            self._programs.add(name)
        return flag + shlex.quote(str(path))


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """Fills in `~/`, `$NAME` and `${NAME}` where the run has them."""
    text = re.sub(r"(?<![\w./])~(?=/)", "$HOME", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: env.get(name[1] or name[2], name[0]), text)


def _folders(text: str, env: Mapping[str, str]) -> list[Path]:
    """Lists the folders through which a command can reach code without naming a file."""
    words = ["".join(shlex.split(token[0])) for token in _TOKEN.finditer(text) if token["word"]]
    if any("python" in word for word in words):
        words.append(env.get("PYTHONPATH", ""))
    # In a command of its own, as after `sh -c`, a path ends at a space.
    parts = (re.split(pattern, _expanded(word, env)) for word in words for pattern in _PATH_ENDS)
    names = {name for part in parts for name in part if name.startswith("/")}
    return sorted(Path(name) for name in names if os.path.isdir(name))  # noqa: PTH112


def parse_command(text: str, start: Path, env: Mapping[str, str]) -> CommandLine:
    if not text.strip():
        raise UsageError("the command is empty", "give one that reads a prompt on stdin")
    try:
        return CommandLine(text, start, env)
    except ValueError as error:
        raise UsageError(f"cannot read the command {text!r}: {error}", "check its quotes") from None


def create(spec: AgentSpec) -> Agent:
    return CommandAgent(spec)
