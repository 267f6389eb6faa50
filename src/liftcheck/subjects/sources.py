"""Instructions and tools that live in the user's code, fetched from one version of it."""

import hashlib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from liftcheck import limits, matching
from liftcheck.diagnostics import Place, SuiteError, shown
from liftcheck.model.agent import Isolation
from liftcheck.model.content import Json, digest
from liftcheck.model.subject import Server, Subject, Tool, Toolset
from liftcheck.model.suite import Source, Suite
from liftcheck.subjects import reading
from liftcheck.subjects.git import Git
from liftcheck.subjects.launch import SourceLaunch
from liftcheck.subjects.tree import DEPENDENCY_FOLDERS, Tree
from liftcheck.system import python_host
from liftcheck.text import decode_strict, well_formed

_NOT_CODE = re.compile(r"(README|CHANGELOG|LICENSE)(\.(md|rst|txt))?|.*\.log")
_IMPORTABLE = "write module:attribute, importable from the folder that holds evals/ or its src/"


class _Listed(Struct):
    name: str
    description: str | None = None
    schema: Json | None = msgspec.field(default=None, name="inputSchema")
    # As the Anthropic API, and the Python SDK's own dump, spell it.
    input_schema: Json | None = None
    annotations: Json | None = None
    output_schema: Json | None = msgspec.field(default=None, name="outputSchema")


class _Listing(Struct):
    tools: list[_Listed]
    instructions: str | None = None
    name: str | None = None


class SourceReader:
    """Fetches each source once for each version, as that may start the user's code."""

    def __init__(self, timeout: float | None, env: Mapping[str, str], isolation: Isolation) -> None:
        self._env, self._isolation = env, isolation
        # The limit is meant for trials, which may be far shorter or longer than a start-up.
        least, most = limits.FETCH_SECONDS_RANGE
        self._seconds = min(max(timeout or limits.FETCH_SECONDS, least), most)
        self._texts: dict[tuple[Path, Tree], Subject] = {}
        self._toolsets: dict[tuple[Path, Tree], Toolset] = {}

    async def instructions(self, suite: Suite, source: Source, tree: Tree) -> Subject:
        if (suite.path, tree) not in self._texts:
            self._texts[suite.path, tree] = (
                reading.read_prompt_file(suite, source, tree)
                if source.how == "file"
                else await self._printed_text(suite, source, tree)
            )
        return self._texts[suite.path, tree]

    async def tools(self, suite: Suite, source: Source, tree: Tree) -> Toolset:
        if (suite.path, tree) not in self._toolsets:
            self._toolsets[suite.path, tree] = (
                _from_file(suite, source, tree)
                if source.how == "file"
                else await self._served_tools(suite, source, tree)
            )
        return self._toolsets[suite.path, tree]

    async def _printed_text(self, suite: Suite, source: Source, tree: Tree) -> Subject:
        # Here, so that `check` does not wait for asyncio.
        import asyncio

        from liftcheck.system import process

        launch = SourceLaunch(source, suite.root.resolve(), tree, self._isolation)

        def failure(what: str, hint: str = "", code: str = "instructions-failed") -> SuiteError:
            message = f"`{source.value}` {what}"
            return SuiteError([source.place.error(code, message, hint or launch.hint)])

        try:
            with launch.prepared() as (argv, added):
                env = {**self._isolation.env, **added}
                async with asyncio.timeout(self._seconds):
                    finished = await process.run(argv, cwd=launch.folder, env=env)
        except TimeoutError:
            hint = f"{launch.hint}, or raise --timeout"
            raise failure(f"did not end within {self._seconds:g} s", hint) from None
        except OSError as error:
            raise failure(f"could not be started: {error}") from None
        if finished.failure:
            raise failure(finished.failure)
        text = finished.text
        if source.how == "python":
            answer = python_host.answer(finished.stdout) or {"error": "it ended early"}
            if answer.get("missing"):
                raise failure(f"was not found: {answer['error']}", _IMPORTABLE, "subject-missing")
            if "error" in answer:
                raise failure(f"failed: {answer['error']}")
            text = well_formed(answer["value"])
        if not text.strip() and not tree.is_old:
            raise failure("gave no text", "a command has to print the instructions on stdout")
        return reading.prompt("instructions", text)

    async def _served_tools(self, suite: Suite, source: Source, tree: Tree) -> Toolset:
        if source.how == "url":
            server = Server(url=source.value, headers=source.headers)
            hint = "start the server first, and check its address and `headers`"
            toolset = await self._list_tools(server, source, self._env, hint)
        else:
            launch = SourceLaunch(source, suite.root.resolve(), tree, self._isolation)
            server = Server(launch.command(), folder=str(launch.folder), env=launch.variables)
            with launch.prepared() as (argv, added):
                stand_in = structs.replace(server, command=shlex.join(argv), env=added)
                started = stand_in if self._isolation.is_dry_run else server
                toolset = await self._list_tools(started, source, self._isolation.env, launch.hint)
        live = tuple(
            tool.name
            for tool in toolset.tools
            if any(matching.same_tool(name, tool.name) for name in source.live)
        )
        if not live:
            return toolset
        version = digest(source.value, source.env, _code(suite, source, tree, self._env))
        return structs.replace(toolset, live=live, server=server, code_version=version)

    async def _list_tools(
        self, server: Server, source: Source, env: Mapping[str, str], hint: str
    ) -> Toolset:
        from liftcheck.tools.client import Connection, ServerError

        connection = Connection(server, env, self._seconds)
        try:
            return _toolset(await connection.listing(), source, source.place)
        except ServerError as failure:
            raise SuiteError([source.place.error("server-failed", str(failure), hint)]) from None
        finally:
            await connection.close()


def read_toolset(suite: Suite) -> Toolset | None:
    """Reads the working tree's tools, if that needs no server to start."""
    if suite.tools is None or suite.tools.how != "file":
        return None
    return _from_file(suite, suite.tools, reading.working_tree(suite, suite.root))


def _from_file(suite: Suite, source: Source, tree: Tree) -> Toolset:
    file = reading.source_file(suite, source, tree)
    place = Place(shown(suite.root / source.value))
    if file.stat().st_size > limits.SUITE_FILE_BYTES:
        raise _invalid(place, f"the file is over {limits.SUITE_FILE_BYTES // limits.MIB} MiB")
    try:
        saved = json.loads(decode_strict(file.read_bytes()))
    except json.JSONDecodeError as error:
        raise _invalid(Place(place.file, error.lineno), f"this is not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise _invalid(place, "this is not JSON in UTF-8, or is nested too deeply") from None
    if isinstance(saved, list):
        saved = {"tools": saved}
    return _toolset(saved.get("result", saved) if isinstance(saved, dict) else saved, source, place)


def _toolset(reply: Any, source: Source, place: Place) -> Toolset:
    """Reads a reply to `tools/list`. Raises SuiteError."""
    try:
        listing = msgspec.convert(reply, _Listing)
    except msgspec.ValidationError as error:
        raise _invalid(place, f"this is not a list of tools: {error}") from None
    if not listing.tools:
        raise _invalid(place, f"`{source.value}` lists no tools")
    ((name, times),) = Counter(tool.name for tool in listing.tools).most_common(1)
    if times > 1:
        raise _invalid(place, f'{times} tools are named "{name}"')
    tools = tuple(
        Tool(
            tool.name,
            tool.description or "",
            {"type": "object"} | (tool.schema or tool.input_schema or {}),
            tool.annotations or {},
            tool.output_schema,
        )
        for tool in listing.tools
    )
    # It becomes part of each tool's name, where APIs allow few signs and `__` separates.
    server = re.sub(r"[^A-Za-z0-9-]+", "_", source.name or listing.name or "").strip("_")
    return Toolset(server or "tools", tools, listing.instructions or None)


def _invalid(place: Place, message: str) -> SuiteError:
    hint = 'write it as a reply to tools/list: {"tools": [{"name", "description", "inputSchema"}]}'
    return SuiteError([place.error("bad-value", message, hint)])


def _code(
    suite: Suite, source: Source, tree: Tree, env: Mapping[str, str]
) -> list[tuple[bytes, bytes]]:
    """Lists the name and hash of each file of the repository, since a live tool may read any."""
    left_out = [*reading.private_paths(suite), *Git(tree.working, env).ignored()]
    named = named_files(source.value, suite.root.resolve())
    files = {*tree.files(tree.folder, left_out), *map(tree.at, named)}
    return [
        (os.fsencode(file.relative_to(tree.folder)), _hash(file))
        for file in sorted(files)
        if file.is_relative_to(tree.folder)
        and file.is_file()
        and not _NOT_CODE.fullmatch(file.name)
    ]


def _hash(file: Path) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


def named_files(target: str, root: Path) -> list[Path]:
    """Lists the files that a command names, or the source of a `module:attribute`."""
    words = re.findall(r"""[^\s'";&|=:<>]+""", target)
    modules = (f"{folder}{word.replace('.', '/')}.py" for word in words for folder in ("", "src/"))
    paths = (Path(os.path.normpath(root / name)) for name in (*words, *modules))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (a word may be too long)


def entry_files(suite: Suite, source: Source) -> list[Path]:
    """Lists the repository's own files that the source names."""
    root = suite.root.resolve()
    if source.how == "file":
        return [Path(os.path.normpath(root / source.value))]
    top = reading.working_tree(suite, root).working
    return [
        file
        for file in named_files(source.value, root)
        if file.is_relative_to(top) and DEPENDENCY_FOLDERS.isdisjoint(file.relative_to(top).parts)
    ]
