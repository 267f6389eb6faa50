"""Tools as a model sees them, and the answers that a suite scripts for them."""

from typing import Any

from msgspec import Struct

from liftcheck.model.content import File, Json


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str
    input_schema: Json
    # MCP's hints, such as `readOnlyHint`, which coding agents act on.
    annotations: Json = {}


class Server(Struct, frozen=True, omit_defaults=True):
    """How to reach a real MCP server: `command` on stdio, run in `folder`, or `url`."""

    command: str | None = None
    url: str | None = None
    folder: str | None = None
    # `${NAME}` in the url and in these is filled in on connecting, so that no key is held here.
    env: dict[str, str] = {}
    headers: dict[str, str] = {}


class Toolset(Struct, frozen=True, omit_defaults=True):
    """One server's tools, as one version of the repository lists them."""

    name: str
    tools: tuple[Tool, ...]
    instructions: str | None = None
    live: tuple[str, ...] = ()
    # Both are set only with live tools, whose results depend on the server's code.
    server: Server | None = None
    code_version: str | None = None


class MockReply(Struct, frozen=True, omit_defaults=True):
    result: Any
    error: bool = False


class Mock(Struct, frozen=True, omit_defaults=True):
    """Answers calls whose arguments match `when`: each reply in turn, then the last again."""

    tool: str
    replies: tuple[MockReply, ...] = ()
    when: Json = {}
    # The rest comes from plugin-eval folders, whose mocks name a server of the plugin.
    server: str | None = None
    # Set where that server is the plugin's own, and so absent from an arm without it.
    plugin: str | None = None
    templated: bool = False
    template_files: tuple[File, ...] = ()
    expect: Json = {}
    played_from: str | None = None
    abort_when: str | None = None
    definition: Tool | None = None


class ShellRule(Struct, frozen=True, omit_defaults=True):
    """What the simulated shell answers to a command in which the regex `pattern` is found."""

    pattern: str
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
