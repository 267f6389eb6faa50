"""Puts the subject where most agents look, and points to what they may have missed."""

import os
from collections.abc import AsyncIterable, Collection, Iterable, Mapping
from pathlib import Path

from msgspec import structs

from liftcheck import limits
from liftcheck.agents import prompting
from liftcheck.agents.coding.account import Account
from liftcheck.agents.coding.launch import BARE_PROMPT, PortableLaunch
from liftcheck.agents.coding.parts import Page
from liftcheck.agents.command_line import CommandLine
from liftcheck.model.agent import AgentSpec, Task
from liftcheck.model.content import File
from liftcheck.system.process import Finished, OnLine
from liftcheck.system.workspace import Trust, Workspace, folders

_INSTRUCTIONS = "AGENTS.md"
# A start of the description is enough, as an agent may shorten it or add to it.
_DESCRIPTION_COMPARED = 40


class AcpLaunch(PortableLaunch):
    title = "An ACP agent"

    def __init__(
        self,
        spec: AgentSpec,
        account: Account,
        task: Task,
        workspace: Workspace,
        served: dict[str, list[str]],
        line: CommandLine,
    ) -> None:
        super().__init__(spec, account, task, workspace, served)
        self._line = line
        # The skills and the instruction file that were placed, by the path of their text.
        self.pages: dict[Path, str] = {}

    @property
    def config(self) -> Path:
        return self.workspace.folder / ".agents"

    @property
    def plugin_folder(self) -> Path:
        return self.config

    def command(self) -> list[str]:
        argv = self._line.argv
        # A sandbox hides the folder that such a path passes through.
        for path in (path for path in self._line.files.values() if ".." in path.parts):
            argv = [word.replace(str(path), _direct(path)) for word in argv]
        return argv

    def stage(self) -> None:
        self.stage_subject()
        self.pages = {self._page(skill): skill.name for skill in self.parts.every_skill}
        if (subject := self.task.subject) and subject.kind == "file":
            if (text := self.instruction_file(_INSTRUCTIONS)) is None:
                file = self.workspace.folder / self.project_files(_INSTRUCTIONS)[-1]
            else:
                top = self.workspace.folder / _INSTRUCTIONS
                file = self.write(self.config / top.name if os.path.lexists(top) else top, text)
            self.pages[file] = _INSTRUCTIONS
        self.cannot_load("the plugin's hooks", (hook.event for hook in self.parts.hooks()))
        self.cannot_load("sub-agents", (page.name for page in self.parts.pages("agents")))
        self.cannot_load("MCP servers that are not mocked", self.real_servers())
        self.cannot_load("a limit on its turns", ["max_turns"] * bool(self.agent_input.max_turns))
        # The mocks may be served on this machine's own address.
        for name in ("NO_PROXY", "no_proxy") if self.served else ():
            listed = self.env.get(name) or self.env.get(name.swapcase())
            self.env[name] = f"{listed},127.0.0.1" if listed else "127.0.0.1"

    def place(self, files: Iterable[File], folder: Path) -> None:
        """Writes files. Those in the trial's folder are not taken for the agent's work."""
        workspace = self.workspace
        if not folder.is_relative_to(workspace.folder):
            super().place(files, folder)
            return
        for file in files:
            path = (folder / file.path).relative_to(workspace.folder).as_posix()
            folders.cleared(workspace.folder, path)
            # Not hidden from git, since some agents refuse to read what git ignores.
            workspace.place([structs.replace(file, path=path)])

    async def run_program(self, stdin: AsyncIterable[bytes], on_line: OnLine) -> Finished:
        return await self.workspace.run(
            self.command(),
            stdin=stdin,
            env=self.env,
            limit=limits.EVENT_STREAM_BYTES,
            on_line=on_line,
            readable=[*self.readable, *map(_direct, self._line.readable(self.workspace.isolation))],
            trust=self._chosen_trust(),
        )

    def preamble(self, commands: Mapping[str, str]) -> str:
        """What goes before the first prompt, given the descriptions of the agent's commands."""
        if self.task.bare:
            return f"{BARE_PROMPT} Use no tool."
        unlisted = [skill for skill in self.parts.every_skill if not _is_listed(skill, commands)]
        own = [self._page(skill) for skill in unlisted if not skill.is_sibling]
        own += [path for path, name in self.pages.items() if name == _INSTRUCTIONS]
        others = [self._page(skill) for skill in unlisted if skill.is_sibling]
        return prompting.paragraphs(
            self._pointer("These skills are installed. Follow one only where it fits: {}", others),
            self._pointer("Read {} in the current folder, and follow the instructions there.", own),
            "Run commands only with the `shell` tool of the MCP server `terminal`."
            if self.agent_input.shell is not None
            else None,
            *self.system_additions(),
        )

    def note_installed_copies(self, commands: Collection[str]) -> None:
        """Records a copy of the subject that an unconfined agent has found in the user's home."""
        home = Path(self.env.get("HOME", "/"))
        for name in () if self.is_confined else self.subject_names:
            shelves = (".*/skills", ".config/*/skills") if name in commands else (".agents/skills",)
            installed = (folder for shelf in shelves for folder in home.glob(shelf))
            if any((folder / name / "SKILL.md").exists() for folder in installed):
                self.record.leaks.append(f"the skill {name}, which is installed in your home")

    def _chosen_trust(self) -> Trust:
        return "untrusted"

    def _page(self, skill: Page) -> Path:
        return self.skill_folder(skill) / "SKILL.md"

    def _pointer(self, sentence: str, files: list[Path]) -> str | None:
        named = ", ".join(str(file.relative_to(self.workspace.folder)) for file in files)
        return sentence.format(named) if files else None


def _direct(path: Path) -> str:
    return str(path.parent.resolve() / path.name) if ".." in path.parts else str(path)


def _is_listed(skill: Page, commands: Mapping[str, str]) -> bool:
    """Whether the agent offers the skill as a command, and not its own command of that name."""
    start = " ".join(skill.description.split())[:_DESCRIPTION_COMPARED]
    return bool(start) and start in " ".join(commands.get(skill.name, "").split())
