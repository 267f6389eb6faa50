"""`mocks/<server>/`: the answers that stand in for an MCP server."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from liftcheck.diagnostics import Place, Problem, not_utf8, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import Markdown, read_data, read_markdown
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.folders import require_inside
from liftcheck.formats.values import Fields, Value, has_errors
from liftcheck.model.content import File
from liftcheck.model.subject import Mock, MockReply, Tool
from liftcheck.system import patterns
from liftcheck.text import decode_strict

_SERVER_FILE = "_server.md"
_FILE_HOLE = re.compile(r"\{\{\s*file:\s*((?:[^{}]|\{[^{}]*+\})++)\}\}")
_REGEX_VALUE = re.compile(r"/(.+)/([dgimsuvy]*)", re.S)


class _Layer(Struct):
    """One `mocks/` folder, by server and tool."""

    mocks: dict[tuple[str, str], Mock] = {}
    definitions: dict[tuple[str, str], Tool] = {}
    broken: bool = False


class Mocks:
    """Reads each `mocks/` of an eval folder once, so that a fault in one is reported once."""

    def __init__(self, evals: Path, top: Path, fixtures: Fixtures, problems: list[Problem]) -> None:
        self._evals = evals
        self._top = top
        self._fixtures = fixtures
        self._problems = problems
        self._layers: dict[Path, _Layer] = {}
        self._own_servers: dict[Path | None, dict[str, str]] = {None: {}}

    def for_case(self, case: Path, plugin: Path | None) -> tuple[Mock, ...] | None:
        """Reads a case's mocks, of which the nearer override. Returns None if one has an error."""
        mocks: dict[tuple[str, str], Mock] = {}
        definitions: dict[tuple[str, str], Tool] = {}
        depth = len(case.parts) - len(self._evals.parts)
        layers = [self._layer(folder) for folder in reversed([case, *case.parents[:depth]])]
        for layer in layers:
            mocks |= layer.mocks
            definitions |= layer.definitions
        if any(layer.broken for layer in layers):
            return None
        if plugin and mocks and plugin not in self._own_servers:
            self._own_servers[plugin] = _own_servers(plugin)
        return tuple(
            structs.replace(
                mock, definition=definitions.get(key), plugin=self._own_servers[plugin].get(key[0])
            )
            for key, mock in mocks.items()
        )

    def _layer(self, holder: Path) -> _Layer:
        if holder not in self._layers:
            layer, problems = _Layer(), list[Problem]()
            for name, is_folder in locate.entries(holder / "mocks").items():
                if is_folder and not name.startswith("."):
                    self._read_server(holder / "mocks" / name, layer, problems)
                elif name == ".replay":
                    message = "recorded answers are not replayed: the judge's model plays the mock"
                    place = Place(shown(holder / "mocks" / name))
                    problems.append(place.warning("not-run", message, "make it a fixed mock"))
                elif name.endswith(".md") and name.lower() != "readme.md":
                    place = Place(shown(holder / "mocks" / name))
                    message = "the mock is never used: it belongs to no server"
                    problems.append(place.warning("not-run", message, "move it to mocks/<server>/"))
            layer.broken = has_errors(problems)
            self._problems += problems
            self._layers[holder] = layer
        return self._layers[holder]

    def _read_server(self, folder: Path, layer: _Layer, problems: list[Problem]) -> None:
        names = locate.entries(folder)
        paths = (folder.parent, folder, *(folder / name for name in names))
        if not require_inside(paths, self._top, problems):
            return
        if "_tools.json" in names:
            for tool in _definitions(folder / "_tools.json", problems):
                layer.definitions[folder.name, tool.name] = tool
        # A tool's own file overrides the one for the whole server.
        for name in sorted(names, key=lambda name: name != _SERVER_FILE):
            is_mock = name.endswith(".md") and not name.startswith(".") and name != "README.md"
            if is_mock and (markdown := read_markdown(folder / name, problems)):
                for mock in self._mocks(folder / name, markdown, problems):
                    layer.mocks[folder.name, mock.tool] = mock

    def _mocks(self, path: Path, markdown: Markdown, problems: list[Problem]) -> list[Mock]:
        fields = Fields(markdown.front or Node({}, shown(path), 1), problems)
        whole_server = path.name == _SERVER_FILE
        kind = fields.read("type", Value.choice, ("agent",) if whole_server else ("fixed", "agent"))
        played = kind == "agent" or whole_server
        keys = ("type", "expect", "abort_when" if played else "error", *["tools"] * whole_server)
        what = "an agent mock" if played else "a fixed mock"
        if ("type" in fields and kind is None) or not fields.only(keys, what):
            return []
        body = markdown.body.strip()
        mock = Mock(
            path.stem,
            server=path.parent.name,
            expect=dict(_expectations(fields.section("expect").node, "", problems)),
            template_files=self._template_files(path.parent, markdown, problems),
        )
        if not played:
            reply = MockReply(body, error=bool(fields.read("error", Value.flag)))
            return [structs.replace(mock, replies=(reply,), templated=True)]
        if not body:
            message, hint = "the agent mock has no body", "describe the server that it plays"
            fields.error("type", "bad-value", message, hint)
        if whole_server and (not (listed := fields.node.get("tools")) or listed.value == []):
            message, hint = "the mock answers no tool", "list them, as in `tools: [search, fetch]`"
            fields.error("tools", "missing-key", message, hint)
        mock = structs.replace(mock, played_from=body, abort_when=fields.text("abort_when"))
        tools = fields.texts("tools") if whole_server else (mock.tool,)
        return [structs.replace(mock, tool=tool) for tool in tools]

    def _template_files(
        self, folder: Path, markdown: Markdown, problems: list[Problem]
    ) -> tuple[File, ...]:
        """Reads the files that a mock names. A name with a hole may be any file of its folder."""
        files: dict[str, File] = {}
        for typed in dict.fromkeys(name.strip() for name in _FILE_HOLE.findall(markdown.body)):
            fixed, hole, _ = typed.partition("{")
            relative = Path(fixed.rpartition("/")[0] if hole else typed)
            place = markdown.body_place
            if relative.is_absolute() or ".." in relative.parts:
                message = f"{quoted(typed)} leads outside the folder of the mock"
                problems.append(place.error("fixture-outside", message, "put a copy in fixtures/"))
            elif not locate.exists(folder, str(relative)):
                message = f"fixture {quoted(typed)} does not exist"
                hint = "add it, or fix the path, which starts from the folder of the mock"
                problems.append(place.error("missing-fixture", message, hint))
            else:
                read = self._fixtures.read(
                    folder / relative, "/".join(relative.parts), place, problems
                )
                files.update((file.path, file) for file in read or ())
        for file in files.values():
            try:
                decode_strict(file.content)
            except UnicodeDecodeError as error:
                # A hole in the name may never come to this file.
                if not file.is_binary or file.path in markdown.body:
                    problems.append(not_utf8(shown(folder / file.path), error))
        return tuple(files.values())


def _expectations(node: Node, prefix: str, problems: list[Problem]) -> Iterator[tuple[str, Any]]:
    for key, value in (node.mapping or {}).items():
        if value.mapping is not None:
            yield from _expectations(value, f"{prefix}{key}.", problems)
            continue
        regex = _REGEX_VALUE.fullmatch(value.text or "")
        if regex and (why := patterns.problem(regex[1], "javascript", regex[2])):
            message = f"{value.describe()} is not a JavaScript regex: {why}"
            hint = 'fix it, or write ["/text/"] to match the slashes too'
            problems.append(value.place.error("bad-regex", message, hint))
        yield prefix + key, value.plain()


def _definitions(path: Path, problems: list[Problem]) -> Iterator[Tool]:
    document = read_data(path, problems)
    if document is None:
        return
    reply = Fields(document.get("result") or document, problems)
    listed = reply.take("tools")
    tools = listed.items if listed else None
    if tools is None or not all(tool.get("name") for tool in tools):
        message = "the file is not a reply to tools/list"
        hint = 'save {"tools": [{"name", "description", "inputSchema"}]}'
        problems.append(document.place.error("bad-value", message, hint))
        return
    _warn_of_unused(reply)
    for tool in tools:
        fields = Fields(tool, problems)
        hints = fields.section("annotations").node.plain()
        schema = fields.section("inputSchema").node.plain() or {"type": "object"}
        name, description = fields.text("name") or "", fields.text("description") or ""
        _warn_of_unused(fields)
        yield Tool(name, description, schema, hints)


def _warn_of_unused(fields: Fields) -> None:
    for key in sorted(set(fields.unused()) - {"title", "icons", "_meta"}):
        fields.warn(key, "unknown-key", f"{quoted(key)} is not passed on to the agent", "remove it")


def _own_servers(plugin: Path) -> dict[str, str]:
    """Maps the name of each of the plugin's MCP servers to the name of the plugin."""
    declared = locate.manifest_value(plugin, "mcpServers")
    configs = [_config(plugin, ".mcp.json")]
    for node in (declared.items or [declared]) if declared else ():
        configs.append(_config(plugin, node.text) if node.text else node)
    name = locate.manifest_value(plugin, "name")
    return {
        server: (name and name.text) or plugin.name
        for config in filter(None, configs)
        for server in (config.get("mcpServers") or config).mapping or ()
    }


def _config(plugin: Path, name: str) -> Node | None:
    return read_data(plugin / name, []) if locate.exists(plugin, name) else None
