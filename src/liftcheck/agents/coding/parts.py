"""The parts of a skill or plugin, for programs that have to be given them one by one."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from liftcheck.model.content import File, Json
from liftcheck.model.subject import Subject
from liftcheck.text import frontmatter_fields, split_frontmatter

CLAUDE_MANIFEST = ".claude-plugin/plugin.json"
CODEX_MANIFEST = ".codex-plugin/plugin.json"
GEMINI_MANIFEST = "gemini-extension.json"

_ROOT_VARIABLE = re.compile(r"\$\{(?:CLAUDE_PLUGIN_ROOT|PLUGIN_ROOT|extensionPath)\}")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Page(Struct, frozen=True):
    """A skill, a sub-agent or a command: Markdown under frontmatter."""

    name: str
    path: PurePosixPath
    fields: Json
    body: str
    # A skill beside the subject. Its path starts from the program's folder of skills.
    is_sibling: bool = False

    @property
    def description(self) -> str:
        return str(self.fields.get("description") or "")

    @property
    def is_forked(self) -> bool:
        return self.fields.get("context") == "fork"


class Hook(Struct, frozen=True):
    event: str
    matcher: str
    # The entry as written: `type`, and for a command `command` and `timeout` in seconds.
    action: Json


class SubjectParts:
    def __init__(self, subject: Subject | None, siblings: Sequence[Subject] = ()) -> None:
        has_parts = subject is not None and subject.kind in ("skill", "plugin")
        self.files = {file.path: file for file in subject.files} if subject and has_parts else {}
        self.own_names = subject is not None and subject.own_names
        is_plugin = subject is not None and subject.kind == "plugin" and not self.own_names
        self.plugin = subject.name if subject and is_plugin else None
        manifests = (CLAUDE_MANIFEST, CODEX_MANIFEST, GEMINI_MANIFEST)
        self.manifest = next(filter(None, map(self.json, manifests)), {}) if self.plugin else {}
        self.skills = list(self._skills(subject)) if subject else []
        if self.own_names:
            self._file_by_skill()
        self.siblings = [_sibling(skill) for skill in siblings]
        moved = (replace(f, path=f"{s.name}/{f.path}") for s in siblings for f in s.files)
        self.sibling_files = {file.path: file for file in moved}
        self.every_skill = [*self.skills, *self.siblings]
        self.agents = self._pages("agents")
        self.commands = self._pages("commands")
        self.hooks = [
            Hook(event, str(group.get("matcher") or ""), action)
            for table in self._tables("hooks", "hooks/hooks.json")
            for event, groups in table.items()
            for group in _objects(groups)
            for action in _objects(group.get("hooks"))
        ]
        # The MCP servers, by the name that Claude Code gives each in its tools' names.
        self.servers = {
            server_name(f"plugin_{self.plugin}_{name}"): server
            for table in self._tables("mcpServers", ".mcp.json")
            for name, server in table.items()
            if isinstance(server, dict)
        }
        # Whether it is a plugin that was made for Gemini CLI alone.
        self.is_extension = GEMINI_MANIFEST in self.files and CLAUDE_MANIFEST not in self.files

    def skill(self, called: str) -> Page | None:
        """The skill that goes by this name or folder, with or without the plugin's prefix."""
        prefix, _, name = called.rpartition(":")
        if prefix and self.plugin and prefix != self.plugin:
            return None
        among = self.skills if prefix else [*self.siblings, *self.skills]
        named = (skill for skill in among if name in (skill.name, skill.path.parent.name))
        return next(named, None)

    def command(self, called: str) -> Page | None:
        """The command whose file has this name, with or without the plugin's prefix."""
        stem = called.removeprefix(self.full_name(""))
        return next((page for page in self.commands if page.path.stem == stem), None)

    def full_name(self, name: str) -> str:
        return f"{self.plugin}:{name}" if self.plugin else name

    def name_of(self, skill: Page) -> str:
        return skill.name if skill.is_sibling else self.full_name(skill.name)

    def context_files(self) -> list[str]:
        """The files that hold an extension's instructions."""
        named = self._declared("contextFileName", "GEMINI.md") if self.is_extension else ()
        return [name for name in named if name in self.files]

    def json(self, path: str) -> Json:
        with suppress(KeyError, msgspec.DecodeError):
            return msgspec.json.decode(self.files[str(PurePosixPath(path))].text, type=Json)
        return {}

    def _skills(self, subject: Subject) -> Iterator[Page]:
        pages = [
            _page(file, PurePosixPath(path).parent.name or subject.name)
            for path, file in self.files.items()
            if PurePosixPath(path).name == "SKILL.md"
        ]
        # A template deeper in the folder may bear a skill's name.
        pages.sort(key=lambda page: (page.path.parts[0] != "skills", len(page.path.parts)))
        for name in subject.skills:
            if subject.kind == "skill":
                yield replace(_page(self.files["SKILL.md"], name), name=name)
            elif page := next((p for p in pages if name in (p.name, p.path.parent.name)), None):
                yield replace(page, name=name)

    def _file_by_skill(self) -> None:
        """Keeps the folder that holds the skills, with each in a folder of its name."""
        names = {skill.path.parent: skill.name for skill in self.skills}
        shelf = min((folder.parent for folder in names), key=lambda folder: len(folder.parts))
        moved = {}
        for file in self.files.values():
            path = PurePosixPath(file.path)
            if home := next((folder for folder in path.parents if folder in names), None):
                moved[f"{names[home]}/{path.relative_to(home)}"] = file
            elif path.is_relative_to(shelf) and path.name != "SKILL.md":
                moved[str(path.relative_to(shelf))] = file
        self.files = {path: replace(file, path=path) for path, file in moved.items()}
        self.skills = [replace(s, path=PurePosixPath(s.name, "SKILL.md")) for s in self.skills]

    def _pages(self, kind: str) -> list[Page]:
        """The plugin's sub-agents or commands, as `kind` is `agents` or `commands`."""
        homes = [home for home in self._declared(kind, kind) if isinstance(home, str)]
        return [
            _page(file, path.stem)
            for file in self.files.values()
            if (path := PurePosixPath(file.path)).suffix == ".md"
            and any(map(path.is_relative_to, homes))
        ]

    def _declared(self, key: str, default: str) -> list[Any]:
        """A plugin's default place, then the paths or inline tables that its manifest adds."""
        given = self.manifest.get(key) or []
        entries = given if isinstance(given, list) else [given]
        added = [entry for entry in entries if str(entry).removeprefix("./") != default]
        return [default, *added] if self.plugin else []

    def _tables(self, key: str, default: str) -> Iterator[Json]:
        for entry in self._declared(key, default):
            table = self.json(entry) if isinstance(entry, str) else entry
            if isinstance(table, dict) and isinstance(inner := table.get(key, table), dict):
                yield inner


def server_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)


def rooted(text: str, root: Path) -> str:
    """The text with the plugin's folder in place of each variable that stands for it."""
    return _ROOT_VARIABLE.sub(lambda _: str(root), text)


def shell_command(action: Mapping[str, Any], root: Path) -> str:
    """A hook's command as one line for a shell, also where it has its arguments in a list."""
    if not isinstance(action.get("args"), list):
        return str(action["command"])
    return shlex.join(rooted(str(word), root) for word in (action["command"], *action["args"]))


def expanded(value: Any, root: Path, env: dict[str, str]) -> Any:
    """A server's entry with the plugin's folder and `${NAME:-default}` filled in."""
    if isinstance(value, dict):
        return {key: expanded(item, root, env) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, root, env) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda m: env.get(m[1]) or m[2] or "", rooted(value, root))
    return value


def markdown(fields: dict[str, str], body: str) -> str:
    # JSON strings are YAML too, and every program's parser reads them alike.
    front = "".join(f"{k}: {msgspec.json.encode(v).decode()}\n" for k, v in fields.items())
    return f"---\n{front}---\n{body}"


def _sibling(skill: Subject) -> Page:
    page = _page(File(f"{skill.name}/SKILL.md", skill.page.encode()), skill.name)
    return replace(page, name=skill.name, is_sibling=True)


def _page(file: File, default_name: str) -> Page:
    fields, (_, body) = dict(frontmatter_fields(file.text)), split_frontmatter(file.text)
    return Page(str(fields.get("name") or default_name), PurePosixPath(file.path), fields, body)


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
