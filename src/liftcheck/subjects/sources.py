"""Instructions and tools that live in the user's code, fetched from one version of it."""

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
from liftcheck.subjects.tree import Tree
from liftcheck.system import environment, platform, python_host
from liftcheck.system.folders import temporary_folder
from liftcheck.text import decode_strict, well_formed

_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")
# pipx and `uv tool` leave these in an environment that holds none of the user's packages.
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")
_NOT_CODE = re.compile(r"(README|CHANGELOG|LICENSE)(\.(md|rst|txt))?|.*\.log")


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


async def fetch_instructions(
    suite: Suite, source: Source, tree: Tree, seconds: float, isolation: Isolation
) -> Subject:
    if source.how == "file":
        return reading.read_prompt_file(suite, source, tree)
    # Here, so that `check` does not wait for asyncio.
    import asyncio

    from liftcheck.system import process

    root, env = suite.root.resolve(), isolation.env
    variables = _variables(root, tree, source.env, env)

    def command() -> list[str]:
        if source.how != "python":
            return [platform.shell(env), "-c", _relocated(source.value, tree)]
        python = shutil.which("python3", path=variables["PATH"]) or sys.executable
        return [python, python_host.__file__, "text", source.value, *import_folders(root, tree)]

    def failure(what: str, hint: str, code: str = "instructions-failed") -> SuiteError:
        return SuiteError([source.place.error(code, f"`{source.value}` {what}", hint)])

    by_hand = _by_hand(root, isolation)
    try:
        with _started(command(), variables, root, tree, isolation) as (argv, added):
            async with asyncio.timeout(seconds):
                finished = await process.run(argv, cwd=tree.at(root), env={**env, **added})
    except TimeoutError:
        raise failure(
            f"did not end within {seconds:g} s", f"{by_hand}, or raise --timeout"
        ) from None
    except OSError as error:
        raise failure(f"could not be started: {error}", by_hand) from None
    if finished.failure:
        raise failure(finished.failure, by_hand)
    text = finished.text
    if source.how == "python":
        answer = python_host.answer(finished.stdout) or {
            "error": "it ended early",
            "missing": False,
        }
        if answer.get("missing"):
            hint = (
                "write module:attribute, importable from the folder that holds evals/ or its src/"
            )
            raise failure(f"was not found: {answer['error']}", hint, "subject-missing")
        if "error" in answer:
            raise failure(f"failed: {answer['error']}", by_hand)
        text = well_formed(answer["value"])
    subject = reading.prompt("instructions", text)
    if not subject.text and not tree.is_old:
        raise failure("gave no text", "a command has to print the instructions on stdout")
    return subject


def read_toolset(suite: Suite) -> Toolset | None:
    """The working tree's tools, where they can be had without starting a server."""
    if suite.tools is None or suite.tools.how != "file":
        return None
    return _from_file(suite, suite.tools, reading.working_tree(suite, suite.root))


async def fetch_tools(
    suite: Suite,
    source: Source,
    tree: Tree,
    seconds: float,
    env: Mapping[str, str],
    isolation: Isolation,
) -> Toolset:
    if source.how == "file":
        return _from_file(suite, source, tree)
    root = suite.root.resolve()
    if source.how == "url":
        server = Server(url=source.value, headers=source.headers)
        hint = "start the server first, and check its address and `headers`"
        listing = await _listing(server, source, env, seconds, hint)
    else:
        variables = _variables(root, tree, source.env, env)
        server = Server(_relocated(source.value, tree), folder=str(tree.at(root)), env=variables)
        hint = _by_hand(root, isolation)
        if isolation.is_dry_run:
            argv = [platform.shell(env), "-c", str(server.command)]
            variables = {name: _without_secrets(v, isolation.env) for name, v in variables.items()}
            with _started(argv, variables, root, tree, isolation) as (argv, added):
                stand_in = structs.replace(server, command=shlex.join(argv), env=added)
                listing = await _listing(stand_in, source, isolation.env, seconds, hint)
        else:
            listing = await _listing(server, source, env, seconds, hint)
    toolset = _toolset(listing, source, source.place)
    live = tuple(
        tool.name
        for tool in toolset.tools
        if any(matching.same_tool(name, tool.name) for name in source.live)
    )
    if not live:
        return toolset
    version = digest(source.value, source.env, _code(suite, source, tree, env))
    return structs.replace(toolset, live=live, server=server, code_version=version)


async def _listing(
    server: Server, source: Source, env: Mapping[str, str], seconds: float, hint: str
) -> Json:
    from liftcheck.tools.client import Connection, ServerError

    connection = Connection(server, env, seconds)
    try:
        return await connection.listing()
    except ServerError as failure:
        raise SuiteError([source.place.error("server-failed", str(failure), hint)]) from None
    finally:
        await connection.close()


@contextmanager
def _started(
    argv: list[str], variables: dict[str, str], root: Path, tree: Tree, isolation: Isolation
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Gives the command that starts a source, and the variables to add. A dry run confines it."""
    if not (isolation.is_dry_run and isolation.confines_own_code):
        yield argv, variables
        return
    from liftcheck.system import sandbox
    from liftcheck.system.sandbox import policy, toolchains

    env = isolation.env
    confining = sandbox.require(isolation.network, env, "a dry run of the repository's code")
    # A sandbox shows what the programs on PATH link to, so none that a clone brings may count.
    ignored = Git(tree.working, env).ignored()
    candidates = (folder / name for folder in _upwards(root, tree) for name in _PROGRAM_FOLDERS)
    installed = [str(folder) for folder in candidates if not ignored.isdisjoint(folder.parents)]
    search = {"PATH": os.pathsep.join([*installed, *os.get_exec_path(env)])}
    readable = (tree.folder, tree.working, sys.executable, Path(python_host.__file__).parent)
    with temporary_folder() as home:
        places = policy.confined(isolation, str(home), search, list(map(str, readable)))
        inside = toolchains.with_home(env, home, env) | {"TMPDIR": str(home)} | variables
        # The suite's variables, such as LD_PRELOAD, must not reach what sets up the sandbox.
        setting = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in inside.items())]
        moving = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(tree.at(root))]
        yield confining.wrap([*setting, *moving, *argv], places), {}


def _without_secrets(value: str, env: Mapping[str, str]) -> str:
    """Fills in each `${NAME}`, with a placeholder for one that a dry run keeps back."""
    return re.sub(r"\$\{(\w+)\}", lambda match: env.get(match[1], "not-in-a-dry-run"), value)


def _by_hand(root: Path, isolation: Isolation) -> str:
    limit = "; a dry run gives it no key, and no right to write" if isolation.is_dry_run else ""
    return f"try it by hand in {shown(root)}{limit}"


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
    """The name and hash of each file of the repository, since a live tool may read any."""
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


def _variables(
    root: Path, tree: Tree, declared: Mapping[str, str], env: Mapping[str, str]
) -> dict[str, str]:
    """What to add to the environment of a program that starts in this version's `root`."""
    added = {"PATH": os.pathsep.join(_search_path(root, tree, env)), "PYTHONDONTWRITEBYTECODE": "1"}
    added |= declared
    if not tree.is_old:
        return added
    redirected = environment.redirected_imports(tree.working, tree.folder, {**env, **declared})
    # Else `uv run` would install the old code into the working tree's environment.
    return added | redirected | {"UV_NO_SYNC": "1"}


def import_folders(root: Path, tree: Tree) -> list[str]:
    folders = (folder for folder in _upwards(root, tree) if folder.is_relative_to(tree.working))
    return [str(tree.at(path)) for folder in folders for path in (folder, folder / "src")]


def _relocated(command: str, tree: Tree) -> str:
    """The command with its absolute paths into the working tree leading into this version."""

    def moved(match: re.Match[str]) -> str:
        there = tree.at(Path(match[0]))
        return str(there) if there.exists() else match[0]

    return re.sub(re.escape(f"{tree.working}/") + r"""[^\s'";&|]*""", moved, command)


def named_files(target: str, root: Path) -> list[Path]:
    """The files that a command names, or the source of a `module:attribute`."""
    words = re.findall(r"""[^\s'";&|=:<>]+""", target)
    modules = (f"{folder}{word.replace('.', '/')}.py" for word in words for folder in ("", "src/"))
    paths = (Path(os.path.normpath(root / name)) for name in (*words, *modules))
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (a word may be too long)


def _search_path(root: Path, tree: Tree, env: Mapping[str, str]) -> list[str]:
    candidates = (
        version / name
        for folder in _upwards(root, tree)
        for version in dict.fromkeys((tree.at(folder), folder))
        for name in _PROGRAM_FOLDERS
    )
    project = [str(folder) for folder in candidates if folder.is_dir()]
    search = os.get_exec_path(env)
    ours = str(Path(sys.executable).parent)
    # `.venv/bin/liftcheck`, with nothing activated, means that environment's Python.
    ours_first = (
        ours not in search
        and "VIRTUAL_ENV" not in env
        and not any(Path(sys.prefix, name).exists() for name in _TOOL_RECEIPTS)
    )
    return [*project, *([ours, *search] if ours_first else [*search, ours])]


def _upwards(root: Path, tree: Tree) -> list[Path]:
    edges = (tree.working, *tree.bounds)
    return [folder for folder in (root, *root.parents) if any(map(folder.is_relative_to, edges))]
