"""Puts the subject where most agents look, and points to what they may have missed."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from liftcheck.agents import prompting
from liftcheck.agents.coding.instructions import stage_instructions
from liftcheck.agents.coding.launch import BARE_PROMPT
from liftcheck.agents.coding.parts import Page
from liftcheck.agents.coding.portable import PortableLaunch
from liftcheck.agents.command_line import CommandLine
from liftcheck.model.content import File
from liftcheck.system import folders
from liftcheck.system.workspace import Trust

_INSTRUCTIONS = "AGENTS.md"
# A start of the description is enough, as an agent may shorten it or add to it.
_DESCRIPTION_COMPARED = 40


@dataclass
class AcpLaunch(PortableLaunch):
    line: CommandLine

    title = "An ACP agent"

    @property
    def config(self) -> Path:
        return self.workspace.folder / ".agents"

    @property
    def plugin_folder(self) -> Path:
        return self.config

    def command(self) -> list[str]:
        argv = self.line.argv
        # A sandbox hides the folder that such a path passes through.
        for path in (path for path in self.line.files.values() if ".." in path.parts):
            argv = [word.replace(str(path), str(_direct(path))) for word in argv]
        return argv

    def stage(self) -> None:
        self.readable += map(_direct, self.line.readable(self.workspace.isolation))
        self.stage_subject()
        # The skills and the instruction file that were placed, by the path of their text.
        self.pages = {self._page(skill): skill.name for skill in self.parts.every_skill}
        if self.task.subject and self.task.subject.kind == "file":
            self.pages[self._stage_instructions()] = _INSTRUCTIONS
        self.cannot_load("sub-agents", (agent.name for agent in self.parts.agents))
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
            self.system_addition(),
        )

    def note_installed_copies(self, commands: Collection[str]) -> None:
        """Records a copy of the subject that an unconfined agent has found in the user's home."""
        home = Path(self.env.get("HOME", "/"))
        for name in () if self.is_confined else self.subject_names:
            shelves = (".*/skills", ".config/*/skills") if name in commands else (".agents/skills",)
            installed = (folder for shelf in shelves for folder in home.glob(shelf))
            if any((folder / name / "SKILL.md").exists() for folder in installed):
                self.record.leaks.append(f"the skill {name}, which is installed in your home")

    def _choose_trust(self) -> Trust:
        return "untrusted"

    def _stage_instructions(self) -> Path:
        """Places the instruction file, beside the skills if its own place is taken."""
        text, project_files = stage_instructions(self, _INSTRUCTIONS)
        if text is None:
            return project_files[-1]
        top = self.workspace.folder / _INSTRUCTIONS
        return self.write(self.config / top.name if os.path.lexists(top) else top, text)

    def _page(self, skill: Page) -> Path:
        return self.skill_folder(skill) / "SKILL.md"

    def _pointer(self, sentence: str, files: list[Path]) -> str | None:
        named = ", ".join(str(file.relative_to(self.workspace.folder)) for file in files)
        return sentence.format(named) if files else None


def _direct(path: Path) -> Path:
    return path.parent.resolve() / path.name if ".." in path.parts else path


def _is_listed(skill: Page, commands: Mapping[str, str]) -> bool:
    """Whether the agent offers the skill as a command, and not its own command of that name."""
    start = " ".join(skill.description.split())[:_DESCRIPTION_COMPARED]
    return bool(start) and start in " ".join(commands.get(skill.name, "").split())
