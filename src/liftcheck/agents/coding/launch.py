"""What staging a trial has in common, whichever program runs it."""

import asyncio
import os
import posixpath
import re
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path, PurePosixPath
from typing import ClassVar

import msgspec
from msgspec import structs

from liftcheck import limits
from liftcheck.agents import NotLoadableError, prompting
from liftcheck.agents.coding import grants
from liftcheck.agents.coding.account import (
    CLOUD_FOLDERS,
    Account,
    home_folder,
    kept_from_shell,
    only_for_shell,
    sandbox_paths,
    unneeded,
    without,
)
from liftcheck.agents.coding.login import TrialLogin
from liftcheck.agents.coding.parts import Hook, Page, SubjectParts, expanded, markdown, rooted
from liftcheck.agents.coding.recording import Recording, logged
from liftcheck.agents.prices import PriceList
from liftcheck.documents import IMAGE_TYPES
from liftcheck.model.agent import AgentSpec, Task
from liftcheck.model.content import File, Json
from liftcheck.model.subject import IMPORTED_PAGES, INSTRUCTION_FILES
from liftcheck.model.transcript import HookEvent, ToolCall
from liftcheck.system import process, sandbox
from liftcheck.system.process import Finished
from liftcheck.system.workspace import Trust, Workspace, folders, moved_to
from liftcheck.text import decode_lossy, encode_lossy

# Each program falls back on its own system prompt if it is given an empty one.
BARE_PROMPT = "Do what the message asks, and answer in text."
CLAUDE_MODEL = re.compile(r"claude|^(sonnet|opus|haiku|fable|default|best)", re.IGNORECASE)
_POLL_SECONDS = 0.25
_INVOCATION = re.compile(r"[/$]([\w.:-]+)(?:\s+|$)")
# These are handed over in the program's own terms, and must not load a second time.
_TRANSLATED = ("hooks/hooks.json", ".mcp.json")
# Claude Code loads these with the folder's CLAUDE.md, and so would in one arm only.
_LOADED_ALONG = (".claude", "CLAUDE.local.md")
_CLAUDE_ONLY = ("bin", "output-styles", "monitors", ".lsp.json", "settings.json")


class Launch(ABC):
    """One trial's configuration. `served` holds the command of each of the toolbox's servers."""

    title: ClassVar[str]

    def __init__(
        self,
        spec: AgentSpec,
        account: Account,
        task: Task,
        workspace: Workspace,
        served: dict[str, list[str]],
    ) -> None:
        self.spec = spec
        self.account = account
        self.task = task
        self.agent_input = task.agent_input
        self.workspace = workspace
        self.served = served
        self.parts = SubjectParts(task.subject, task.siblings)
        self.record = Recording(PriceList(spec.prices))
        self.withheld = {
            name for name, only in grants.rules(self.agent_input.disallowed_tools) if not only
        }
        if self.agent_input.shell is not None:
            self.withheld.add(grants.SHELL)
        self.grants = grants.Grants(
            grants.spell(*rule)
            for rule in grants.rules(spec.allow_tools)
            if rule[0] not in self.withheld
        )
        self.model = self._choose_model(spec.model)
        self.scratch = workspace.scratch
        self.temporary = workspace.temporary
        inherited = without(workspace.environment(), unneeded(spec, account))
        self.env = inherited | account.env | {"TMPDIR": str(self.temporary)}
        self._trust = self._chosen_trust()
        self.is_confined = workspace.confines(self._trust)
        if self.is_confined:
            self.use_own_home()
        # What of the user's a confined program may reach.
        self.readable, self.writable = sandbox_paths(spec, account)
        self._token_commands: list[tuple[list[str], Path, Path]] = []
        self.login: TrialLogin | None = None
        # The program's name for the conversation, once its first turn has told it.
        self.session_id: str | None = None
        self.has_project_instructions = workspace.checkout is not None

    @property
    @abstractmethod
    def config(self) -> Path:
        """The folder that stands in for the program's own in the user's home."""

    @abstractmethod
    def stage(self) -> None:
        """Writes the configuration and the subject, and completes `env`."""

    @abstractmethod
    def command(self) -> list[str]:
        """The command for the next turn, whose prompt comes on stdin."""

    async def check_effort(self) -> None:  # noqa: B027 (most programs have nothing to ask)
        """Raises UsageError if the program says that it would pass over `--effort`."""

    async def resolved_model(self) -> str | None:
        return self.model

    async def before_turn(self) -> None:  # noqa: B027 (most programs need none)
        """Does the staging for which the program itself has to be run."""

    async def run(
        self,
        argv: list[str],
        stdin: str = "",
        *,
        on_line: Callable[[bytes], bool] | None = None,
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
            running = asyncio.create_task(
                self.workspace.run(
                    argv,
                    stdin=encode_lossy(stdin),
                    env=self.env,
                    limit=limits.EVENT_STREAM_BYTES,
                    on_line=on_line,
                    readable=self.readable,
                    writable=self.writable,
                    trust=self._trust,
                )
            )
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
        finished = await self.run(argv, stdin)
        return finished.text if finished else ""

    def prompt(self, typed: str) -> str:
        """What to send for a turn. A leading `/name` or `$name` runs that skill or command."""
        if self.task.bare:
            # The program would take this for one of its own commands.
            return f"The message:\n\n{typed}" if typed.lstrip().startswith("/") else typed
        if invocation := _INVOCATION.match(typed):
            rest = typed[invocation.end() :]
            if skill := self.parts.skill(invocation[1]):
                self.record.skills.append(skill.name)
                typed = self.invoke_skill(skill, rest)
            elif command := self._command(invocation[1]):
                typed = self.invoke_command(command, rest)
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

    @property
    def root(self) -> Path:
        """Where the skill's or plugin's files are."""
        if self.parts.plugin or not self.parts.skills:
            return self.plugin_folder
        shelf = self.skills_folder
        return shelf if self.parts.own_names else shelf / self.parts.skills[0].name

    @property
    def skills_folder(self) -> Path:
        """Where the program finds the skills that its user has installed."""
        return self.config / "skills"

    @property
    def plugin_folder(self) -> Path:
        return self.scratch / "plugin"

    @property
    def subject_names(self) -> set[str]:
        """The names that the subject goes by, which an arm without it knows too."""
        return {*self.workspace.isolation.hidden_names, *(s.name for s in self.parts.skills)}

    def skill_folder(self, skill: Page) -> Path:
        return (self.skills_folder if skill.is_sibling else self.root) / skill.path.parent

    def skill_call(self, called: str, in_subagent: bool) -> ToolCall:
        """Spells an activation as Claude Code reports it, which is how suites ask for one."""
        skill = self.parts.skill(called)
        name = self.parts.name_of(skill) if skill else called
        return ToolCall("Skill", {"skill": name}, in_subagent=in_subagent)

    def activated(self, called: str, *, ours: bool = True) -> None:
        """Records that a skill fired. A built-in one of the subject's name is marked as such."""
        if ours and (skill := self.parts.skill(called)):
            self.record.skills.append(skill.name)
        else:
            known = {*self.subject_names, *(sibling.name for sibling in self.parts.siblings)}
            clashes = called.rpartition(":")[2] in known
            self.record.skills.append(f"{called} (built in)" if clashes else called)

    def instruction_file(self, name: str) -> str | None:
        """Puts the instruction file in the trial's folder as `name`, with what it imports.

        Where it has no place there, this returns the text for the program's own folder.
        """
        subject, workspace = self.task.subject, self.workspace
        if not subject or subject.kind != "file":
            return None
        main, *imported = subject.instruction_pages if workspace.checkout else subject.files
        # Only the programs that have a name of their own for the file follow an import.
        follows_imports = name != "AGENTS.md"
        # As where CLAUDE.md is only `@AGENTS.md`.
        own = next((f for f in imported if f.path.removeprefix("../") == name != main.path), None)
        if not follows_imports:
            unread = (file.path for file in subject.files[1:] if file is not own)
            self.cannot_load("a file through an @import", unread)
        real, wanted = workspace.instruction_path, (self.project_files(name) or [name])[-1]
        if real == wanted or (real, name) == (".claude/CLAUDE.md", "CLAUDE.md"):
            return None
        if own:
            is_imported = follows_imports and f"@{main.path}" in own.text
            if main.text.strip() != f"@{own.path}" and not is_imported:
                self.cannot_load(f"an instruction file beside {name}", [main.path])
            wanted = real or main.path
        if self._place_in_project(moved_to(wanted, (main, *imported)), name):
            return None
        if real and follows_imports and self._imports(wanted, real):
            return None
        if own or not (follows_imports and imported):
            return (own or main).text
        # Deep enough for the imports that lead upwards.
        depth = max(file.path.count("../") for file in imported)
        path = f"instructions/{'sub/' * depth}{main.path}"
        self.place(moved_to(path, (main, *imported)), self.config)
        return f"@./{path}\n"

    def _place_in_project(self, files: list[File], name: str) -> bool:
        """Places the files, unless one would leave the folder or take the place of another."""
        folder = self.workspace.folder
        if any(file.path.startswith("../") for file in files):
            return False
        is_alone = name != "CLAUDE.md" or not any((folder / n).exists() for n in _LOADED_ALONG)
        if not (is_alone or self.has_project_instructions):
            return False
        placed = self.workspace.placed
        present = [f for f in files if f.path not in placed and os.path.lexists(folder / f.path)]
        # The case's own package.json is the one that an import of it means.
        if any(file is files[0] or file.path.endswith(IMPORTED_PAGES) for file in present):
            return False
        for file in files:
            if file.path not in placed and file not in present:
                self.workspace.place_in_project(file)
        self.has_project_instructions = True
        return True

    def _imports(self, path: str, imported: str) -> bool:
        """Whether the repository's file at `path` mentions the other as an import."""
        file = self.workspace.folder / path
        relative = posixpath.relpath(f"/{imported}", f"/{posixpath.dirname(path)}")
        text = decode_lossy(file.read_bytes()) if file.is_file() else ""
        return bool(re.search(rf"@(\./)?{re.escape(relative)}", text))

    def project_files(self, name: str) -> list[str]:
        """Where the project's instructions lie: at its top, and beside a subject further down."""
        if not self.has_project_instructions:
            return []
        checkout = self.workspace.checkout
        real = PurePosixPath((checkout and checkout.instruction_path) or name)
        is_nested = real.name in INSTRUCTION_FILES and not real.parent.name.startswith(".")
        return list(dict.fromkeys((name, str(real.with_name(name)) if is_nested else name)))

    def system_additions(self) -> list[str]:
        subject = self.task.subject
        additions = [subject.text] if subject and subject.kind == "prompt" else []
        if self.agent_input.system_suffix:
            additions.append(self.agent_input.system_suffix)
        if folders := self.added_folders():
            additions.append(f"You may also read these folders: {', '.join(map(str, folders))}")
        return additions

    def images(self) -> list[File]:
        """The images that go with the prompt, as a bare call has no tool to open them with."""
        files = self.agent_input.fixtures if self.task.bare else ()
        return [file for file in files if PurePosixPath(file.path).suffix.lower() in IMAGE_TYPES]

    def added_folders(self) -> list[Path]:
        tops = dict.fromkeys(file.path.partition("/")[0] for file in self.agent_input.added_files)
        return [self.workspace.added_folder / top for top in tops]

    def mocked_servers(self) -> dict[str, Json]:
        """The toolbox's servers, as entries of an `.mcp.json`."""
        return {name: {"command": argv[0], "args": argv[1:]} for name, argv in self.served.items()}

    def real_servers(self) -> dict[str, Json]:
        """The plugin's MCP servers that no mock replaces. Calling one needs a grant."""
        variables = without(self.env, kept_from_shell(self.spec, self.env))
        return {
            name: expanded(server, self.root, variables)
            for name, server in self.parts.servers().items()
            if name not in self.served
        }

    def cannot_load(self, what: str, names: Iterable[str]) -> None:
        if listed := ", ".join(dict.fromkeys(names)):
            self.record.not_loaded.append(f"{self.title} cannot load {what} ({listed}).")

    def place(self, files: Iterable[File], folder: Path) -> None:
        folders.write(files, folder)

    def write(self, file: Path, content: str | bytes | Json) -> Path:
        if isinstance(content, dict):
            content = msgspec.json.encode(content)
        encoded = content.encode() if isinstance(content, str) else content
        self.place([File(file.name, encoded)], file.parent)
        return file

    def use_own_home(self) -> None:
        """Moves the program to the trial's home, where it finds none of the user's skills."""
        self.env = self.workspace.with_own_home(self.env)
        if cloud := self.account.cloud:
            link = self.workspace.home / CLOUD_FOLDERS[cloud]
            if not link.is_symlink():
                link.symlink_to(home_folder(self.spec) / CLOUD_FOLDERS[cloud])

    def token_file(self, argv: list[str], folder: Path) -> Path:
        """A file that gets what the user's own command prints, before each start of the program.

        The command may need the user's home or keyring, which the program cannot reach.
        """
        file = self.scratch / f"token-{len(self._token_commands)}"
        self._token_commands.append((argv, folder, file))
        return file

    async def _fetch_tokens(self) -> None:
        for argv, folder, file in self._token_commands:
            finished = await process.run(
                argv, cwd=folder, env={**self.spec.env, **self.account.env}
            )
            if finished.failure:
                raise OSError(f"your command that prints a token {finished.failure}")
            folders.put(File(file.name, finished.stdout), file.parent)

    def _chosen_trust(self) -> Trust:
        """Where no sandbox works, an agent that can start no program may run all the same."""
        isolation = self.workspace.isolation
        starts = self.grants.any_of(grants.SHELL) or self.parts.hooks() or self.parts.servers()
        if starts and not self.task.bare:
            return "untrusted"
        is_on = isolation.confinement != "off"
        return "untrusted" if is_on and sandbox.find(isolation.network, isolation.env) else "own"

    def share_login(self, folder: Path) -> None:
        """Puts the login in `folder`, where the program will look for it."""
        folder.mkdir(parents=True, exist_ok=True)
        for file in self.account.linked_files:
            (folder / file.name).symlink_to(file)
        if login := self.account.login:
            self.login = TrialLogin(login, folder / login.file.name)

    def shell_start_file(self, marker: str) -> str:
        """Writes a file that leaves a shell only the keys of `--pass-env`, and returns its path.

        `marker` is set only in the shells that the program starts, and not in one that starts it.
        """
        lines = [f"unset {name}" for name in kept_from_shell(self.spec, self.env)]
        passed = only_for_shell(self.spec, self.account)
        lines += [f"export {name}={shlex.quote(value)}" for name, value in passed.items()]
        script = "\n".join((f'if [ -n "${{{marker}-}}" ]; then :', *lines, "fi\n"))
        return str(self.write(self.scratch / "shell.sh", script))

    def drop_variables(self, pattern: str) -> None:
        self.env = {name: v for name, v in self.env.items() if not re.fullmatch(pattern, name)}

    def accepts_model(self, model: str) -> bool:
        return not CLAUDE_MODEL.search(model)

    def _choose_model(self, flag: str | None) -> str | None:
        """Takes the flag's model, else the case's or the user's. Notes one that it cannot take."""
        named = self.agent_input.model
        if flag or not named:
            return self.account.model
        if self.accepts_model(named):
            return named
        self.cannot_load("the model that a case names", [named])
        return self.account.model

    def _command(self, called: str) -> Page | None:
        pages = self.parts.pages("commands")
        named = (p for p in pages if called in (p.path.stem, self.parts.full_name(p.path.stem)))
        return next(named, None)


class PortableLaunch(Launch):
    """A launch of a program that takes a Claude Code plugin only part by part."""

    # Where in the trial's folder the program finds skills, which a fixture may have put there.
    project_skills: ClassVar[tuple[str, ...]] = ()

    def skill_folder(self, skill: Page) -> Path:
        return super().skill_folder(skill) if skill.is_sibling else self.root / self._home(skill)

    def stage_subject(self) -> None:
        """Puts a skill, or a plugin with its skills under `skills/`, at `root`."""
        agents = {str(agent.path) for agent in self.parts.pages("agents")}
        files = self.parts.files.values()
        left_out = {*_TRANSLATED, *agents} if self.parts.plugin else ()
        self.place((file for file in files if file.path not in left_out), self.root)
        # The program would list a second time what it finds in the trial's folder.
        siblings = {s.name: s for s in self.parts.siblings if not self._in_project(s.name)}
        theirs = self.parts.sibling_files.values()
        self.place((f for f in theirs if f.path.partition("/")[0] in siblings), self.skills_folder)
        for skill in (*self.parts.skills, *siblings.values()):
            self.place(self._skill_files(skill), self.skill_folder(skill))
        self._note_copies()
        nameless = [skill.name for skill in self.parts.skills if not skill.description]
        if nameless and not (self.parts.plugin or self.parts.own_names):
            raise NotLoadableError(
                f"{self.title} loads a skill only if SKILL.md opens with frontmatter "
                "that has a description; add one"
            )
        nameless += [skill.name for skill in self.parts.siblings if not skill.description]
        self.cannot_load("skills without a description", nameless)
        forked = [s.name for s in self.parts.skills if s.fields.get("context") == "fork"]
        self.cannot_load("a skill as a forked sub-agent", forked)
        tops = (path.partition("/")[0] for path in self.parts.files if self.parts.plugin)
        self.cannot_load("some parts of the plugin", (top for top in tops if top in _CLAUDE_ONLY))
        commands = [command.path.stem for command in self.parts.pages("commands")]
        self.cannot_load("commands for the model to choose from", commands)

    def _note_copies(self) -> None:
        self.record.leaks += [
            f"the skill {name}, in {folder} of the trial's folder"
            for name in self.subject_names
            for folder in self._in_project(name)
        ]

    def _in_project(self, skill: str) -> list[str]:
        top = self.workspace.folder
        return [home for home in self.project_skills if (top / home / skill / "SKILL.md").exists()]

    def subagents(self) -> list[Page]:
        pages = self.parts.pages("agents")
        limited = [page.name for page in pages if page.fields.keys() & {"tools", "model"}]
        self.cannot_load("the `tools` and `model` settings of sub-agents", limited)
        return [
            structs.replace(
                page,
                name=page.name.replace("/", "-"),
                fields={"description": page.description or page.name},
                body=rooted(page.body, self.root),
            )
            for page in pages
        ]

    def hooks_for(self, events: Collection[str]) -> list[Hook]:
        """The plugin's hooks for these events, each with a command that records its output."""
        self.record.hooks = []
        hooks = self.parts.hooks()
        usable = [hook for hook in hooks if hook.event in events and "command" in hook.action]
        self.cannot_load("the plugin's hooks", (h.event for h in hooks if h not in usable))
        return [self._recorded(hook) for hook in usable]

    def read_hook_log(self) -> None:
        self.record.hooks = []
        for entry in logged(self._hook_log):
            timestamp = entry.pop("at")
            self.record.hook_ran(HookEvent(**entry), timestamp)

    def script_command(self, script: Path, *arguments: object) -> str:
        """A command that runs a copy of one of our scripts, since a sandbox hides the original."""
        copy = self.write(self.scratch / script.name, script.read_bytes())
        return shlex.join([os.path.realpath(sys.executable), "-IS", *map(str, (copy, *arguments))])

    @property
    def _hook_log(self) -> Path:
        return self.scratch / "hooks.jsonl"

    def _recorded(self, hook: Hook) -> Hook:
        command = str(hook.action["command"])
        if arguments := hook.action.get("args"):
            command = shlex.join(rooted(str(word), self.root) for word in (command, *arguments))
        # In a file, as some programs expand variables in the commands that they are given.
        file = self.scratch / "hooks" / str(len(list(self.scratch.glob("hooks/*"))))
        self.write(file, rooted(command, self.root))
        script = Path(__file__).with_name("run_hook.py")
        wrapped = self.script_command(script, self._hook_log, hook.event, self.root, file)
        action = {key: hook.action[key] for key in ("timeout",) if key in hook.action}
        return structs.replace(hook, action={**action, "type": "command", "command": wrapped})

    def _home(self, skill: Page) -> PurePosixPath:
        folder = skill.path.parent
        in_place = skill.is_sibling or not self.parts.plugin or str(folder.parent) == "skills"
        return folder if in_place else PurePosixPath("skills", skill.name)

    def _skill_files(self, skill: Page) -> Iterator[File]:
        if self._home(skill) != skill.path.parent:
            for file in self.parts.files.values():
                if (path := PurePosixPath(file.path)).is_relative_to(skill.path.parent):
                    yield structs.replace(file, path=str(path.relative_to(skill.path.parent)))
        files = self.parts.sibling_files if skill.is_sibling else self.parts.files
        text = files[str(skill.path)].text
        if skill.fields.get("name") != skill.name:
            # Claude Code takes a missing name from the folder; not all of the others do.
            text = markdown({"name": skill.name, "description": skill.description}, skill.body)
        text = text.replace("${CLAUDE_SKILL_DIR}", str(self.skill_folder(skill)))
        # Where the subject lies differs between the arms.
        yield File("SKILL.md", (text if skill.is_sibling else rooted(text, self.root)).encode())
