"""Gives a Claude Code skill or plugin to a program that takes one only part by part."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

from msgspec.structs import replace

from liftcheck.agents import NotLoadableError
from liftcheck.agents.coding.launch import Launch
from liftcheck.agents.coding.parts import Hook, Page, markdown, rooted, shell_command
from liftcheck.agents.coding.settings import only
from liftcheck.model.content import File, Json
from liftcheck.model.transcript import ToolCall

# These are handed over in the program's own terms, and must not load a second time.
_TRANSLATED = ("hooks/hooks.json", ".mcp.json")
_CLAUDE_ONLY = ("bin", "output-styles", "monitors", ".lsp.json", "settings.json")
_ARGUMENTS = {
    "filePath": "file_path",
    "oldString": "old_string",
    "newString": "new_string",
    "agent_name": "subagent_type",
}


class PortableLaunch(Launch):
    # Where in the trial's folder the program finds skills, which a fixture may have put there.
    project_skills: ClassVar[tuple[str, ...]] = ()
    # The events whose hooks it runs.
    hook_events: ClassVar[tuple[str, ...]] = ()
    # Claude Code's name for each of the program's built-in tools.
    tool_names: ClassVar[Mapping[str, str]] = {}
    loads_context_files: ClassVar[bool] = False

    def skill_folder(self, skill: Page) -> Path:
        return super().skill_folder(skill) if skill.is_sibling else self.root / self._home(skill)

    def stage_subject(self) -> None:
        """Puts a skill, or a plugin with its skills under `skills/`, at `root`."""
        parts = self.parts
        left_out = {*_TRANSLATED, *(str(a.path) for a in parts.agents)} if parts.plugin else ()
        self.place((file for file in parts.files.values() if file.path not in left_out), self.root)
        # The program would list a second time what it finds in the trial's folder.
        siblings = {s.name: s for s in parts.siblings if not self._in_project(s.name)}
        theirs = (f for f in parts.sibling_files.values() if f.path.partition("/")[0] in siblings)
        self.place(theirs, self.skills_folder)
        for skill in (*parts.skills, *siblings.values()):
            self.place(self._skill_files(skill), self.skill_folder(skill))
        self.record.leaks += [
            f"the skill {name}, in {folder} of the trial's folder"
            for name in self.subject_names
            for folder in self._in_project(name)
        ]
        if not (parts.plugin or parts.own_names or all(s.description for s in parts.skills)):
            raise NotLoadableError(
                f"{self.title} loads a skill only if SKILL.md opens with frontmatter "
                "that has a description; add one"
            )
        self._note_left_out()

    def subagents(self) -> list[Page]:
        """The plugin's sub-agents, with no settings but their description."""
        limited = (a.name for a in self.parts.agents if a.fields.keys() & {"tools", "model"})
        self.cannot_load("the `tools` and `model` settings of sub-agents", limited)
        return [
            replace(
                agent,
                name=agent.name.replace("/", "-"),
                fields={"description": agent.description or agent.name},
                body=rooted(agent.body, self.root),
            )
            for agent in self.parts.agents
        ]

    def stage_hooks(self) -> list[Hook]:
        """Makes each hook that the program runs log its output, and returns them."""
        script, log = Path(__file__).with_name("run_hook.py"), self.scratch / "hooks.jsonl"
        self.record.hook_log = log
        hooks: list[Hook] = []
        for hook in filter(self._runs, self.parts.hooks):
            # In a file, as some programs expand variables in the commands that they are given.
            command = rooted(shell_command(hook.action, self.root), self.root)
            file = self.write(self.scratch / "hooks" / str(len(hooks)), command)
            action = self.script_hook(script, log, hook.event, self.root, file)
            hooks.append(replace(hook, action=action | only(hook.action, "timeout")))
        return hooks

    def script_hook(self, script: Path, *arguments: object) -> Json:
        """A hook that runs a copy of one of our scripts, since a sandbox hides the original."""
        copy = self.write(self.scratch / script.name, script.read_bytes())
        argv = [os.path.realpath(sys.executable), "-IS", *map(str, (copy, *arguments))]
        return {"type": "command", "command": shlex.join(argv)}

    def tool_prefix(self, server: str) -> str:
        """How the program starts the name of each tool of an MCP server."""
        return f"{server}_"

    def tool_call(self, name: str, arguments: object, in_subagent: bool = False) -> ToolCall:
        """Puts a call in the terms of Claude Code, which suites use."""
        fields: Json = arguments if isinstance(arguments, dict) else {}
        if self.tool_names.get(name) == "Skill":
            return self.skill_call(str(fields.get("name", "")), in_subagent)
        if name in self.tool_names:
            fields = {_ARGUMENTS.get(key, key): value for key, value in fields.items()}
            return ToolCall(self.tool_names[name], fields, in_subagent=in_subagent)
        servers = (*self.served, *self.parts.servers)
        if fitting := [s for s in servers if name.startswith(self.tool_prefix(s))]:
            server = max(fitting, key=len)
            name = f"mcp__{server}__{name.removeprefix(self.tool_prefix(server))}"
        return ToolCall(name, fields, in_subagent=in_subagent)

    def _note_left_out(self) -> None:
        parts = self.parts
        tops = (path.partition("/")[0] for path in parts.files if parts.plugin)
        undescribed = (skill.name for skill in parts.every_skill if not skill.description)
        forked = (skill.name for skill in parts.skills if skill.is_forked)
        commands = (command.path.stem for command in parts.commands)
        self.cannot_load("skills without a description", undescribed)
        self.cannot_load("a skill as a forked sub-agent", forked)
        self.cannot_load("some parts of the plugin", (top for top in tops if top in _CLAUDE_ONLY))
        self.cannot_load("commands for the model to choose from", commands)
        self.cannot_load("the plugin's hooks", (h.event for h in parts.hooks if not self._runs(h)))
        if not self.loads_context_files:
            self.cannot_load("an extension's context file", parts.context_files())

    def _runs(self, hook: Hook) -> bool:
        return hook.event in self.hook_events and "command" in hook.action

    def _in_project(self, skill: str) -> list[str]:
        top = self.workspace.folder
        return [home for home in self.project_skills if (top / home / skill / "SKILL.md").exists()]

    def _home(self, skill: Page) -> PurePosixPath:
        folder = skill.path.parent
        in_place = skill.is_sibling or not self.parts.plugin or str(folder.parent) == "skills"
        return folder if in_place else PurePosixPath("skills", skill.name)

    def _skill_files(self, skill: Page) -> Iterator[File]:
        """The skill's page as the program needs it, and its other files if it has had to move."""
        if self._home(skill) != skill.path.parent:
            for file in self.parts.files.values():
                if (path := PurePosixPath(file.path)).is_relative_to(skill.path.parent):
                    yield replace(file, path=str(path.relative_to(skill.path.parent)))
        files = self.parts.sibling_files if skill.is_sibling else self.parts.files
        text = files[str(skill.path)].text
        if skill.fields.get("name") != skill.name:
            # Claude Code takes a missing name from the folder; not all of the others do.
            text = markdown({"name": skill.name, "description": skill.description}, skill.body)
        text = text.replace("${CLAUDE_SKILL_DIR}", str(self.skill_folder(skill)))
        # Where the subject lies differs between the arms.
        yield File("SKILL.md", (text if skill.is_sibling else rooted(text, self.root)).encode())
