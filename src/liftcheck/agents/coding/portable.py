"""Staging for the programs that take a Claude Code plugin only part by part."""

import os
import shlex
import sys
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import ClassVar

from msgspec import structs

from liftcheck.agents.coding.launch import Launch, NotLoadableError
from liftcheck.agents.coding.parts import Hook, Page, markdown, rooted
from liftcheck.agents.coding.recording import logged
from liftcheck.model.content import File
from liftcheck.model.transcript import HookEvent

# These are handed over in the program's own terms, and must not load a second time.
_TRANSLATED = ("hooks/hooks.json", ".mcp.json")
_CLAUDE_ONLY = ("bin", "output-styles", "monitors", ".lsp.json", "settings.json")


class PortableLaunch(Launch):
    # Where in the trial's folder the program finds skills, which a fixture may have put there.
    project_skills: ClassVar[tuple[str, ...]] = ()

    def skill_folder(self, skill: Page) -> Path:
        return self.root / self._home(skill)

    def stage_subject(self) -> None:
        """Puts a skill, or a plugin with its skills under `skills/`, at `root`."""
        agents = {str(agent.path) for agent in self.parts.pages("agents")}
        files = self.parts.files.values()
        left_out = {*_TRANSLATED, *agents} if self.parts.plugin else ()
        self.place((file for file in files if file.path not in left_out), self.root)
        for skill in self.parts.skills:
            self.place(self._skill_files(skill), self.skill_folder(skill))
        self._note_copies()
        nameless = [skill.name for skill in self.parts.skills if not skill.description]
        if nameless and not self.parts.plugin:
            raise NotLoadableError(
                f"{self.title} loads a skill only if SKILL.md opens with frontmatter "
                "that has a description; add one"
            )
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
            for folder in self.project_skills
            for name in self.subject_names
            if (self.workspace.folder / folder / name / "SKILL.md").exists()
        ]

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

    def hook_events(self) -> list[HookEvent]:
        return [HookEvent(**entry) for entry in logged(self._hook_log)]

    def script_command(self, script: Path, *arguments: object) -> str:
        """Runs a copy of one of our scripts, since a sandbox hides where liftcheck is installed."""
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
        in_place = not self.parts.plugin or folder.parent == PurePosixPath("skills")
        return folder if in_place else PurePosixPath("skills", skill.name)

    def _skill_files(self, skill: Page) -> Iterator[File]:
        if self._home(skill) != skill.path.parent:
            for file in self.parts.files.values():
                if (path := PurePosixPath(file.path)).is_relative_to(skill.path.parent):
                    yield structs.replace(file, path=str(path.relative_to(skill.path.parent)))
        text = self.parts.files[str(skill.path)].text
        if skill.fields.get("name") != skill.name:
            # Claude Code takes a missing name from the folder; not all of the others do.
            text = markdown({"name": skill.name, "description": skill.description}, skill.body)
        text = text.replace("${CLAUDE_SKILL_DIR}", str(self.skill_folder(skill)))
        yield File("SKILL.md", rooted(text, self.root).encode())
