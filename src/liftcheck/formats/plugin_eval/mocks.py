"""`mocks/<server>/`: the answers that stand in for an MCP server."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from liftcheck.diagnostics import Place, not_utf8, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import Markdown, read_data, read_markdown
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.plugin_eval.folders import require_inside
from liftcheck.formats.values import Fields, Log, Value, required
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


class Mocks:
    """Reads each `mocks/` of an eval folder once, so that a fault in one is reported once."""

    def __init__(self, evals: Path, fixtures: Fixtures) -> None:
        self._evals = evals
        self._fixtures = fixtures
        self._log = log = fixtures.log
        self._layer = functools.cache(lambda holder: log.attempt(self._read, holder / "mocks"))
        self._own_servers = functools.cache(_own_servers)

    def for_case(self, case: Path, plugin: Path | None) -> tuple[Mock, ...] | None:
        """Reads a case's mocks, of which the nearer override. Returns None if one has an error."""
        holders = [case, *case.parents[: len(case.parts) - len(self._evals.parts)]]
        layers = [layer for holder in reversed(holders) if (layer := self._layer(holder))]
        if len(layers) < len(holders):
            return None
        mocks = {key: mock for layer in layers for key, mock in layer.mocks.items()}
        tools = {key: tool for layer in layers for key, tool in layer.definitions.items()}
        servers = self._own_servers(plugin) if plugin and mocks else {}
        return tuple(
            structs.replace(mock, definition=tools.get(key), plugin=servers.get(key[0]))
            for key, mock in mocks.items()
        )

    def _read(self, folder: Path) -> _Layer:
        layer = _Layer()
        for name, is_folder in locate.entries(folder).items():
            place = Place(shown(folder / name))
            if is_folder and not name.startswith("."):
                self._read_server(folder / name, layer)
            elif name == ".replay":
                message = "recorded answers are not replayed: the judge's model plays the mock"
                self._log.warn(place, "not-run", message, "make it a fixed mock")
            elif name.endswith(".md") and name.lower() != "readme.md":
                message = "the mock is never used: it belongs to no server"
                self._log.warn(place, "not-run", message, "move it to mocks/<server>/")
        return layer

    def _read_server(self, folder: Path, layer: _Layer) -> None:
        names = locate.entries(folder)
        paths = (folder.parent, folder, *(folder / name for name in names))
        if not require_inside(paths, self._fixtures.top, self._log):
            return
        if "_tools.json" in names:
            for tool in _definitions(folder / "_tools.json", self._log):
                layer.definitions[folder.name, tool.name] = tool
        # A tool's own file overrides the one for the whole server.
        for name in sorted(names, key=lambda name: name != _SERVER_FILE):
            if name.endswith(".md") and not name.startswith(".") and name != "README.md":
                for mock in self._log.attempt(self._mocks, folder / name) or ():
                    layer.mocks[folder.name, mock.tool] = mock

    def _mocks(self, path: Path) -> list[Mock]:
        page = required(read_markdown(path, self._log))
        fields = Fields(Value(page.front or Node({}, shown(path), 1), "", self._log))
        whole_server = path.name == _SERVER_FILE
        kinds = ("agent",) if whole_server else ("fixed", "agent")
        played = (fields["type"].choice(kinds) if "type" in fields else kinds[0]) == "agent"
        keys = ("type", "expect", "abort_when" if played else "error", *["tools"] * whole_server)
        fields.require_only(keys, "an agent mock" if played else "a fixed mock")
        body = page.body.strip()
        mock = Mock(
            path.stem,
            server=path.parent.name,
            expect=fields["expect"].read(_expectations) or {},
            template_files=self._template_files(path.parent, page),
        )
        if not played:
            reply = MockReply(body, error=bool(fields["error"].read(Value.flag)))
            return [structs.replace(mock, replies=(reply,), templated=True)]
        if not body:
            message, hint = "the agent mock has no body", "describe the server that it plays"
            fields["type"].error("bad-value", message, hint)
        mock = structs.replace(mock, played_from=body, abort_when=fields.text("abort_when"))
        if not whole_server:
            return [mock]
        if not fields["tools"] or not (tools := fields["tools"].texts()):
            message, hint = "the mock answers no tool", "list them, as in `tools: [search, fetch]`"
            raise fields["tools"].error("missing-key", message, hint)
        return [structs.replace(mock, tool=tool) for tool in tools]

    def _template_files(self, folder: Path, page: Markdown) -> tuple[File, ...]:
        """Reads the files that a mock names. A name with a hole may be any file of its folder."""
        files: dict[str, File] = {}
        for typed in dict.fromkeys(name.strip() for name in _FILE_HOLE.findall(page.body)):
            fixed, hole, _ = typed.partition("{")
            relative, place = Path(fixed.rpartition("/")[0] if hole else typed), page.body_place
            if relative.is_absolute() or ".." in relative.parts:
                message = f"{quoted(typed)} leads outside the folder of the mock"
                self._log.error(place, "fixture-outside", message, "put a copy in fixtures/")
            elif not locate.exists(folder, str(relative)):
                message = f"fixture {quoted(typed)} does not exist"
                hint = "add it, or fix the path, which starts from the folder of the mock"
                self._log.error(place, "missing-fixture", message, hint)
            else:
                read = self._fixtures.read(folder / relative, "/".join(relative.parts), place)
                files.update((file.path, file) for file in read)
        for file in files.values():
            try:
                decode_strict(file.content)
            except UnicodeDecodeError as error:
                # A hole in the name may never come to this file.
                if not file.is_binary or file.path in page.body:
                    self._log.append(not_utf8(shown(folder / file.path), error))
        return tuple(files.values())


def _expectations(value: Value, prefix: str = "") -> dict[str, Any]:
    """Reads what a mock expects of its input, by dotted path."""
    expected: dict[str, Any] = {}
    for pair in value.pairs():
        if pair.node.mapping is not None:
            expected |= _expectations(pair, f"{prefix}{pair.key}.")
            continue
        regex = _REGEX_VALUE.fullmatch(pair.node.text or "")
        if regex and (why := patterns.problem(regex[1], "javascript", regex[2])):
            message = f"{pair.node.describe()} is not a JavaScript regex: {why}"
            pair.error("bad-regex", message, 'fix it, or write ["/text/"] to match the slashes too')
        expected[prefix + pair.key] = pair.node.plain()
    return expected


def _definitions(path: Path, log: Log) -> Iterator[Tool]:
    if (document := read_data(path, log)) is None:
        return
    reply = Fields(Value(document.get("result") or document, "", log))
    tools = reply.take("tools").node.items
    if tools is None or not all(tool.get("name") for tool in tools):
        hint = 'save {"tools": [{"name", "description", "inputSchema"}]}'
        log.error(document.place, "bad-value", "the file is not a reply to tools/list", hint)
        return
    _warn_of_unused(reply)
    for fields in (Fields(Value(tool, "", log)) for tool in tools):
        hints = fields.take("annotations").read(Value.data) or {}
        schema = fields.take("inputSchema").read(Value.data) or {"type": "object"}
        yield Tool(fields.text("name") or "", fields.text("description") or "", schema, hints)
        _warn_of_unused(fields)


def _warn_of_unused(fields: Fields) -> None:
    for key in sorted(set(fields.unused()) - {"title", "icons", "_meta"}):
        fields[key].warn("unknown-key", f"{quoted(key)} is not passed on to the agent", "remove it")


def _own_servers(plugin: Path) -> dict[str, str]:
    """Maps the name of each of the plugin's MCP servers to the name of the plugin."""
    declared = locate.manifest_value(plugin, "mcpServers")
    configs = [_config(plugin, ".mcp.json")]
    for node in declared.listed if declared else ():
        configs.append(_config(plugin, node.text) if node.text else node)
    name = locate.manifest_value(plugin, "name")
    return {
        server: (name and name.text) or plugin.name
        for config in filter(None, configs)
        for server in (config.get("mcpServers") or config).mapping or ()
    }


def _config(plugin: Path, name: str) -> Node | None:
    return read_data(plugin / name, []) if locate.exists(plugin, name) else None
