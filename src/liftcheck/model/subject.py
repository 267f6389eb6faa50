"""The text and the tools under test, and the versions of them that a run compares."""

from typing import Any, Literal

from msgspec import Struct, structs

from liftcheck.model.content import File, Json, digest

ArmName = Literal["baseline", "candidate"]
ARMS: tuple[ArmName, ...] = ("baseline", "candidate")

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
# What an instruction file imports with these endings is its own text. The rest is the project's.
IMPORTED_PAGES = (".md", ".txt")


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str
    input_schema: Json
    # MCP's hints, such as `readOnlyHint`, which coding agents act on.
    annotations: Json = {}
    output_schema: Json | None = None


SHELL = Tool(
    "shell",
    "Run a shell command in the working folder and return its output.",
    {
        "type": "object",
        "properties": {"command": {"type": "string", "description": "The command to run."}},
        "required": ["command"],
    },
)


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


class Subject(Struct, frozen=True, omit_defaults=True):
    """One version of the text. `files` never holds a suite, its fixtures or its results.

    A `file` is an instruction file such as AGENTS.md. It comes first in `files`, and then those
    that it may import, by their paths from its folder. A `prompt` was fetched from code.
    """

    kind: Literal["skill", "plugin", "file", "prompt"]
    name: str
    # What an agent with no way of its own to load a subject is given as instructions.
    text: str
    files: tuple[File, ...] = ()
    skills: tuple[str, ...] = ()
    # A `plugin` that is only a folder of skills. Each is installed alone, so it has no prefix.
    own_names: bool = False

    def has_skill(self, name: str) -> bool:
        """Whether this skill, which an agent may name as `plugin:skill`, is one of its own."""
        return name.rpartition(":")[2] in self.skills

    @property
    def page(self) -> str:
        """The SKILL.md of a `skill`."""
        return next(file.text for file in self.files if file.path == "SKILL.md")

    @property
    def instruction_pages(self) -> tuple[File, ...]:
        """A `file` itself, and the pages that it imports."""
        main, *imported = self.files
        return (main, *(file for file in imported if file.path.endswith(IMPORTED_PAGES)))


class OldCode(Struct, frozen=True, omit_defaults=True):
    """A version of the repository, in `folder`, that a command runs from in place of `working`."""

    version: str
    working: str = ""
    folder: str = ""
    is_committed: bool = False


class Arm(Struct, frozen=True, omit_defaults=True):
    """What the agent is given on one side. `label` is for people: "without", "HEAD"."""

    label: str
    subject: Subject | None = None
    toolset: Toolset | None = None
    code: OldCode | None = None

    def content_hash(self) -> str:
        # Where the server is started from differs between checkouts of the same code.
        toolset = self.toolset and structs.replace(self.toolset, server=None)
        return digest(self.subject, toolset, *([self.code.version] if self.code else []))

    def text_hash(self) -> str:
        """The hash of all but the subject's files, which some agents are never shown."""
        subject = self.subject and structs.replace(self.subject, files=())
        return structs.replace(self, subject=subject).content_hash()
