"""What the path that was given to `init` is: a skill, a plugin, instructions or an MCP server."""

import re
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from liftcheck.diagnostics import Place, UsageError, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_data, read_text
from liftcheck.formats.reader import Search, children
from liftcheck.model.content import Json
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Source, Suite

_RUNNERS = {".py": "python", ".js": "node", ".mjs": "node", ".cjs": "node", ".ts": "node"}
_MCP_SERVER = re.compile(
    r"mcp\.server|fastmcp|@modelcontextprotocol/(sdk/)?server|\bMCPServer\b|tools/list"
)
_SAVED_TOOLS = re.compile(r'"input_?[sS]chema"')
_TEXT_SUFFIXES = (".md", ".mdc", ".txt", ".prompt")


class SuiteHome(Struct, frozen=True):
    """Where a new suite goes, and what it tests."""

    # The folder that gets `evals/`.
    root: Path
    # The suite's keys that say what is under test, where the folder alone does not.
    header: Json = {}

    def empty_suite(self) -> Suite:
        """Gives the suite as it will be read once it has been written, but for its cases."""
        root, place, evals = self.root, Place(shown(self.root)), self.root / "evals"
        suite = Suite(root.name, "native", evals / "cases.yaml", root, (), root, private=(evals,))
        if name := self.header.get("subject"):
            return replace(suite, subject=root / name)
        if text := self.header.get("instructions"):
            return replace(suite, subject=None, instructions=Source("file", text["file"], place))
        if tools := self.header.get("tools"):
            key, value = next(iter(tools.items()))
            subject = root if locate.is_skill_or_plugin(root) else None
            source = Source(key, value, place, tools.get("name"))
            return replace(suite, subject=subject, tools=source)
        return suite


def find(path: Path, tools: str | None) -> list[SuiteHome]:
    """Finds where to start suites for the path: in one place, or in each skill of a folder."""
    if tools:
        key = "url" if re.match("https?://", tools) else "command"
        return [SuiteHome(locate.root_of(path), {"tools": {key: tools}})]
    if path.name in ("SKILL.md", "evals", ".claude-plugin", "plugin.json"):
        return find(path.parent, None)
    if home := _in_folder(path) if path.is_dir() else _of_file(path):
        return [home]
    if skills := locate.skills_under(path, Search(path, path)):
        # A skill's own examples and templates may hold a SKILL.md too.
        return [SuiteHome(skill) for skill in skills if set(skill.parents).isdisjoint(skills)]
    if home := _configured(path / ".mcp.json") if path.is_dir() else None:
        return [home]
    hint = (
        "name a folder with SKILL.md, a plugin, a file like AGENTS.md, or a server's file;"
        " or give the server's command with --tools"
    )
    raise UsageError(f"{shown(path)} is no skill, plugin, instruction file or MCP server", hint)


def refuse_other_text(path: Path, suite: Suite) -> None:
    """Refuses a text that the folder's one suite is not about."""
    is_text = path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES and path.name != "SKILL.md"
    own = suite.root / suite.instructions.value if suite.instructions else suite.subject
    if is_text and not (own and path.is_relative_to(own.resolve())):
        message = f"{shown(suite.path)} exists, and is not about {shown(path)}"
        raise UsageError(message, f"to add to it, run: liftcheck init {shown(suite.path)}")


def _in_folder(folder: Path) -> SuiteHome | None:
    if locate.is_skill_or_plugin(folder):
        return SuiteHome(folder)
    for file in (*children(folder), *children(folder / "src"), *folder.glob("src/*/server.py")):
        if not file.name.startswith("test") and (source := _server(file, folder)):
            return SuiteHome(folder, {"tools": source})
    if files := locate.instruction_files(folder):
        return _of_file(files[0])
    return SuiteHome(folder) if (folder / "hooks/hooks.json").is_file() else None


def _of_file(file: Path) -> SuiteHome | None:
    if file.suffix.lower() in _TEXT_SUFFIXES:
        is_known = file.name in INSTRUCTION_FILES
        header: Json = {"subject": file.name} if is_known else {"instructions": {"file": file.name}}
        return SuiteHome(file.parent, header)
    root = file.parent.parent if file.parent.name in ("src", "dist", "build") else file.parent
    if source := _server(file, root, named=True):
        return SuiteHome(root, {"tools": source})
    return _configured(file)


def _server(file: Path, root: Path, *, named: bool = False) -> Json | None:
    name = file.relative_to(root).as_posix()
    if file.suffix == ".json" and (named or file.name == "tools.json"):
        return {"file": name} if _SAVED_TOOLS.search(read_text(file, []) or "") else None
    if file.suffix in _RUNNERS and _MCP_SERVER.search(read_text(file, []) or ""):
        return {"command": shlex.join([_RUNNERS[file.suffix], name])}
    return None


def _configured(file: Path) -> SuiteHome | None:
    """Finds the one server of a file like .mcp.json. Its `env` may hold keys, and is not copied."""
    document = read_data(file, []) if file.suffix == ".json" else None
    servers = document and document.get("mcpServers")
    if not (servers and servers.mapping and len(servers.mapping) == 1):
        return None
    ((name, server),) = servers.mapping.items()
    url, command, arguments = (server.get(key) for key in ("url", "command", "args"))
    if url and url.text:
        return SuiteHome(file.parent, {"tools": {"url": url.text, "name": name}})
    if not command or not command.text:
        return None
    words = [command.text, *(word.text or "" for word in (arguments and arguments.items) or ())]
    return SuiteHome(file.parent, {"tools": {"command": shlex.join(words), "name": name}})
