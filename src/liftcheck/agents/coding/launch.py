"""What staging and starting a trial have in common, whichever program runs it."""

import asyncio
import base64
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import ClassVar

import msgspec

from liftcheck import limits
from liftcheck.agents import prompting
from liftcheck.agents.chat import Image
from liftcheck.agents.coding import grants
from liftcheck.agents.coding.account import CLOUD_FOLDERS, Account
from liftcheck.agents.coding.login import TrialLogin
from liftcheck.agents.coding.parts import Page, SubjectParts, expanded, rooted
from liftcheck.agents.coding.recording import Recording
from liftcheck.agents.coding.settings import user_home
from liftcheck.agents.coding.variables import without
from liftcheck.agents.prices import PriceList
from liftcheck.documents import IMAGE_TYPES
from liftcheck.masking import is_secret
from liftcheck.model.agent import AgentSpec, Task
from liftcheck.model.content import File, Json
from liftcheck.model.transcript import ToolCall
from liftcheck.system import folders, process, sandbox
from liftcheck.system.process import Finished, OnLine
from liftcheck.system.workspace import Trust, Workspace
from liftcheck.text import encode_lossy
from liftcheck.tools import Toolbox

# Each program falls back on its own system prompt if it is given an empty one.
BARE_PROMPT = "Do what the message asks, and answer in text."
CLAUDE_MODEL = re.compile(r"claude|^(sonnet|opus|haiku|fable|default|best)", re.IGNORECASE)
_POLL_SECONDS = 0.25
_INVOCATION = re.compile(r"[/$]([\w.:-]+)(?:\s+|$)")


@dataclass
class Launch(ABC):
    """One trial's configuration of a program, and the way to start it."""

    spec: AgentSpec
    account: Account
    task: Task
    workspace: Workspace
    box: Toolbox
    # The command of each of the toolbox's servers.
    served: dict[str, list[str]]

    title: ClassVar[str]
    config_name: ClassVar[str]

    def __post_init__(self) -> None:
        self.agent_input = self.task.agent_input
        self.scratch = self.workspace.scratch
        self.parts = SubjectParts(self.task.subject, self.task.siblings)
        self.record = Recording(PriceList(self.spec.prices), self.box)
        self.withheld = grants.withheld(self.agent_input)
        self.grants = grants.Grants(self.spec.allow_tools, self.withheld)
        self.model = self._choose_model()
        inherited = without(self.workspace.environment(), self.account.unneeded(self.spec))
        self.env = inherited | self.account.env | {"TMPDIR": str(self.workspace.temporary)}
        self._trust = self._choose_trust()
        self.is_confined = self.workspace.confines(self._trust)
        if self.is_confined:
            self.use_own_home()
        # What of the user's a confined program may reach.
        self.readable, self.writable = self.account.sandbox_paths(self.spec)
        self._token_commands: list[tuple[list[str], Path, Path]] = []
        self.login: TrialLogin | None = None
        # The program's name for the conversation, once its first turn has told it.
        self.session_id: str | None = None

    @abstractmethod
    def stage(self) -> None:
        """Writes the configuration and the subject, and completes `env`."""

    @abstractmethod
    def command(self) -> list[str]:
        """The command for the next turn, whose prompt comes on stdin."""

    async def before_turn(self) -> None:  # noqa: B027 (most programs need none)
        """Does the staging for which the program itself has to be run."""

    async def check_effort(self) -> None:  # noqa: B027 (not every program can be asked)
        """Raises UsageError if the program says that it would pass over `--effort`."""

    async def resolved_model(self) -> str | None:
        """The model that the program would use, where it is given an alias or no name."""
        return self.model

    def accepts_model(self, model: str) -> bool:
        return not CLAUDE_MODEL.search(model)

    def _choose_model(self) -> str | None:
        """Takes the flag's model, else the case's or the user's. Notes one that it cannot take."""
        named = None if self.spec.model else self.agent_input.model
        if named and not self.accepts_model(named):
            self.cannot_load("the model that a case names", [named])
            return self.account.model
        return named or self.account.model

    def _choose_trust(self) -> Trust:
        """Confines the program. Where no sandbox works, one that can start nothing still runs."""
        isolation = self.workspace.isolation
        starts_programs = self.grants.any_of(grants.SHELL) or self.parts.hooks or self.parts.servers
        if starts_programs and not self.task.bare:
            return "untrusted"
        is_on = isolation.confinement != "off"
        return "untrusted" if is_on and sandbox.find(isolation.network, isolation.env) else "own"

    # Running the program

    async def run(
        self, argv: list[str], stdin: process.Input, on_line: OnLine | None = None
    ) -> Finished:
        return await self.workspace.run(
            argv,
            stdin=stdin,
            env=self.env,
            limit=limits.EVENT_STREAM_BYTES,
            on_line=on_line,
            readable=self.readable,
            writable=self.writable,
            trust=self._trust,
        )

    async def run_logged_in(
        self,
        argv: list[str],
        stdin: str,
        on_line: OnLine | None = None,
        should_stop: Callable[[], bool] = bool,
    ) -> Finished | None:
        """Runs the program with the login. None if `should_stop`, asked now and then, ended it."""
        login = self.login
        await self._fetch_tokens()
        # Unwinds from the last: a renewal ends, then the program, and then the login is given back.
        async with AsyncExitStack() as stack:
            if login:
                stack.callback(login.release)
                await login.prepare()
            running = asyncio.create_task(self.run(argv, encode_lossy(stdin), on_line))
            stack.push_async_callback(asyncio.wait, [running])
            stack.callback(running.cancel)
            if login:
                stack.push_async_callback(login.finish_renewal, running)
            while (await asyncio.wait([running], timeout=_POLL_SECONDS))[1]:
                if login:
                    login.sync()
                if should_stop():
                    return None
            return running.result()

    async def output_of(self, argv: list[str], stdin: str = "") -> str:
        """Runs a command of the program's that calls no model, and returns what it prints."""
        finished = await self.run_logged_in(argv, stdin)
        return finished.text if finished else ""

    # Its home, login and keys

    def drop_variables(self, pattern: str) -> None:
        self.env = {name: v for name, v in self.env.items() if not re.fullmatch(pattern, name)}

    def use_own_home(self) -> None:
        """Moves the program to the trial's home, where it finds none of the user's skills."""
        self.env = self.workspace.with_own_home(self.env)
        if cloud := self.account.cloud:
            link = self.workspace.home / CLOUD_FOLDERS[cloud]
            if not link.is_symlink():
                link.symlink_to(user_home(self.spec) / CLOUD_FOLDERS[cloud])

    def share_login(self, folder: Path) -> None:
        """Puts the login in `folder`, where the program will look for it."""
        folder.mkdir(parents=True, exist_ok=True)
        for file in self.account.linked_files:
            (folder / file.name).symlink_to(file)
        if login := self.account.login:
            self.login = TrialLogin(login, folder / login.file.name)

    def token_file(self, argv: list[str], folder: Path) -> Path:
        """A file that gets what the user's own command prints, before each start of the program.

        The command may need the user's home or keyring, which the program cannot reach.
        """
        file = self.scratch / f"token-{len(self._token_commands)}"
        self._token_commands.append((argv, folder, file))
        return file

    async def _fetch_tokens(self) -> None:
        env = {**self.spec.env, **self.account.env}
        for argv, folder, file in self._token_commands:
            finished = await process.run(argv, cwd=folder, env=env)
            if finished.failure:
                raise OSError(f"your command that prints a token {finished.failure}")
            folders.put(File(file.name, finished.stdout), file.parent)

    def kept_from_shell(self) -> list[str]:
        """The keys among the program's variables that `--pass-env` does not name."""
        keys = (name for name in self.env if name.isidentifier() and is_secret(name))
        return sorted(n for n in keys if n not in self.spec.pass_env and not n.startswith("EVAL_"))

    def only_for_shell(self) -> dict[str, str]:
        """The keys of `--pass-env` that the program itself would pay with, in its login's place."""
        return {n: self.spec.env[n] for n in self.account.unused if n in self.spec.pass_env}

    def shell_start_file(self, marker: str) -> str:
        """Writes a file that leaves a shell only the keys of `--pass-env`, and returns its path.

        `marker` is set only in the shells that the program starts, and not in one that starts it.
        """
        lines = [f"unset {name}" for name in self.kept_from_shell()]
        lines += [f"export {name}={shlex.quote(v)}" for name, v in self.only_for_shell().items()]
        script = "\n".join((f'if [ -n "${{{marker}-}}" ]; then :', *lines, "fi\n"))
        return str(self.write(self.scratch / "shell.sh", script))

    # Its files

    @property
    def config(self) -> Path:
        """The folder that stands in for the program's own in the user's home."""
        return self.scratch / self.config_name

    @property
    def skills_folder(self) -> Path:
        """Where the program finds the skills that its user has installed."""
        return self.config / "skills"

    @property
    def plugin_folder(self) -> Path:
        return self.scratch / "plugin"

    @property
    def root(self) -> Path:
        """Where the skill's or plugin's files are."""
        if self.parts.plugin or not self.parts.skills:
            return self.plugin_folder
        return self.skills_folder / ("" if self.parts.own_names else self.parts.skills[0].name)

    def skill_folder(self, skill: Page) -> Path:
        return (self.skills_folder if skill.is_sibling else self.root) / skill.path.parent

    def added_folders(self) -> list[Path]:
        tops = dict.fromkeys(file.path.partition("/")[0] for file in self.agent_input.added_files)
        return [self.workspace.added_folder / top for top in tops]

    def readable_folders(self) -> list[Path]:
        """What the agent's tools may read, besides the trial's folder."""
        siblings = [self.skills_folder] if self.parts.siblings else []
        return [self.workspace.temporary, self.root, *siblings, *self.added_folders()]

    def place(self, files: Iterable[File], folder: Path) -> None:
        folders.write(files, folder)

    def write(self, file: Path, content: str | bytes | Json) -> Path:
        if isinstance(content, dict):
            content = msgspec.json.encode(content)
        encoded = content.encode() if isinstance(content, str) else content
        self.place([File(file.name, encoded)], file.parent)
        return file

    # What it is told

    def prompt(self, typed: str) -> str:
        """What to send for a turn. A leading `/name` or `$name` runs that skill or command."""
        if self.task.bare:
            return as_plain_message(typed)
        if invocation := _INVOCATION.match(typed):
            arguments = typed[invocation.end() :]
            if skill := self.parts.skill(invocation[1]):
                self.record.skills.append(skill.name)
                typed = self.invoke_skill(skill, arguments)
            elif command := self.parts.command(invocation[1]):
                typed = self.invoke_command(command, arguments)
        return typed if self.session_id else self.after_history(typed)

    def invoke_skill(self, skill: Page, arguments: str) -> str:
        """Writes a prompt that runs the skill. By default it holds the page, as in Claude Code."""
        page = self.invoke_command(skill, arguments)
        return f"Base directory for this skill: {self.skill_folder(skill)}\n\n{page}"

    def invoke_command(self, page: Page, arguments: str) -> str:
        body = rooted(page.body, self.root).strip()
        if "$ARGUMENTS" in body or not arguments:
            return body.replace("$ARGUMENTS", arguments)
        return f"{body}\n\nARGUMENTS: {arguments}"

    def after_history(self, prompt: str) -> str:
        """Quotes the earlier turns before the prompt, for a program that takes no thread."""
        return prompting.thread(self.agent_input.history, prompt)

    def system_addition(self) -> str:
        """What the subject and the case add to the program's system prompt."""
        subject, added = self.task.subject, ", ".join(map(str, self.added_folders()))
        return prompting.paragraphs(
            subject.text if subject and subject.kind == "prompt" else None,
            self.agent_input.system_suffix,
            added and f"You may also read these folders: {added}",
        )

    def images(self) -> dict[str, Image]:
        """The images that go with the prompt, by path, as a bare call has no tool to open them."""
        return {
            file.path: Image(media_type, base64.b64encode(file.content).decode())
            for file in (self.agent_input.fixtures if self.task.bare else ())
            if (media_type := IMAGE_TYPES.get(PurePosixPath(file.path).suffix.lower()))
        }

    def mocked_servers(self) -> dict[str, Json]:
        """The toolbox's servers, as entries of an `.mcp.json`."""
        return {name: {"command": argv[0], "args": argv[1:]} for name, argv in self.served.items()}

    def real_servers(self) -> dict[str, Json]:
        """The plugin's MCP servers that no mock replaces. Calling one needs a grant."""
        variables = without(self.env, self.kept_from_shell())
        return {
            name: expanded(server, self.root, variables)
            for name, server in self.parts.servers.items()
            if name not in self.served
        }

    # What it loads

    @property
    def subject_names(self) -> set[str]:
        """The names that the subject goes by, which an arm without it knows too."""
        return {*self.workspace.isolation.hidden_names, *(s.name for s in self.parts.skills)}

    def skill_call(self, called: str, in_subagent: bool) -> ToolCall:
        """Spells an activation as Claude Code reports it, which is how suites ask for one."""
        skill = self.parts.skill(called)
        name = self.parts.name_of(skill) if skill else called
        return ToolCall("Skill", {"skill": name}, in_subagent=in_subagent)

    def note_fired(self, called: str, *, may_be_ours: bool = True) -> None:
        """Records that a skill fired. A built-in one of the subject's name is marked as such."""
        if may_be_ours and (skill := self.parts.skill(called)):
            self.record.skills.append(skill.name)
        else:
            known = {*self.subject_names, *(sibling.name for sibling in self.parts.siblings)}
            clashes = called.rpartition(":")[2] in known
            self.record.skills.append(f"{called} (built in)" if clashes else called)

    def cannot_load(self, what: str, names: Iterable[str]) -> None:
        """Records these parts of the subject or the case, if there are any, as left out."""
        if listed := ", ".join(dict.fromkeys(names)):
            self.record.not_loaded.append(f"{self.title} cannot load {what} ({listed}).")


def as_plain_message(text: str) -> str:
    """Keeps a program from taking a text that starts with a slash for one of its own commands."""
    return f"The message:\n\n{text}" if text.lstrip().startswith("/") else text
