"""What is asked of an agent, and how one is named."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct

from liftcheck.model.content import File
from liftcheck.model.subject import OldCode, Subject, Toolset
from liftcheck.model.suite import CaseInput
from liftcheck.model.transcript import Outcome, Signal


class Task(Struct, frozen=True):
    """All that one trial's agent may see. It holds no check, no case id and no arm's name."""

    agent_input: CaseInput
    subject: Subject | None = None
    toolset: Toolset | None = None
    # The trial may end once all of these skills have fired, since its answer is then known.
    stop_on_skills: tuple[str, ...] = ()
    # A plain model call, such as a judge's: no tools, and no prompt of the agent's own.
    bare: bool = False
    # How many characters at the start of a bare prompt other calls repeat. In no key.
    shared_prefix: int = 0
    # Other skills that the agent has, the same in both arms.
    siblings: tuple[Subject, ...] = ()
    # One of `stop_on_skills` is enough, as the question is which fires first.
    stop_on_first: bool = False
    code: OldCode | None = None


_Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens. None: cached tokens cost what other input does."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None


class ProgramFiles(Struct, frozen=True):
    """The files of the repository behind a command or a function."""

    # Empty where the agent names nothing of it, and None where it is too large to read.
    version: str | None = ""
    # By full path. No ignored file and no `.env` is among them.
    files: tuple[str, ...] = ()


class AgentSpec(Struct, frozen=True):
    """The user's choice of agent. `name` is `cmd` with `command`, `python` with `function`."""

    name: str
    model: str | None = None
    base_url: str | None = None
    command: str | None = None
    # A callable, or `module:function`.
    function: Callable[..., Any] | str | None = None
    point_to_skill: bool = False
    allow_tools: tuple[str, ...] = ()
    # Where relative names in `command` or `function` start. None is the current folder.
    folder: str | None = None
    # Told (bytes done, bytes in all) while a model downloads.
    on_download: Callable[[int, int], None] | None = None
    # The run's own variables, `.env` included, and the names of those that only `.env` gave.
    env: Mapping[str, str] = {}
    from_dotenv: frozenset[str] = frozenset()
    # The variables of `--pass-env`.
    pass_env: frozenset[str] = frozenset()
    # Each address in use that only the repository names, with the flag that would confirm it.
    unconfirmed: Mapping[str, str] = {}
    # Whether a plan that has started to bill extra usage may go on.
    may_bill_extra: bool = False
    # The agent will only be described, so none of the repository's code may be imported for it.
    is_dry_run: bool = False
    # How hard the model reasons, in its vendor's word. None leaves that to the model.
    effort: str | None = None
    # None is Responses at OpenAI's own address, and Chat Completions at any other.
    openai_api: Literal["responses", "chat"] | None = None
    # By model, from the settings. They go before the price list.
    prices: Mapping[str, Price] = {}
    # Given the files and folders that a command or a function names.
    find_program: Callable[[Sequence[Path]], ProgramFiles] | None = None


class AgentIdentity(Struct, frozen=True):
    """Tells agents apart. Two runs can be compared when `name` and `model` agree."""

    name: str
    model: str | None
    # A hash of all else that shapes its answers. None: its trials are never reused.
    version: str | None


class Abilities(Struct, frozen=True):
    reports: frozenset[Signal] = frozenset()
    # Whether trials will come with a cost.
    priced: bool = False
    max_jobs: int | None = None
    # A cluster's worker is sent these.
    program: ProgramFiles = ProgramFiles()
    # The files that a command names. None for an agent that cannot be run from old code.
    command_files: tuple[str, ...] | None = None
    # Whether nothing can change the agent but what its identity and `Transcript.model` show.
    identity_known: bool = False
    # False where the subject reaches the agent as `Subject.text` alone.
    sees_subject_files: bool = True
    # Who is billed, such as "your Claude subscription". None where nobody is, or we cannot tell.
    payer: str | None = None
    billing_notes: tuple[str, ...] = ()
    # Whether it can run commands, and a plugin's hooks and servers. Both need a sandbox.
    has_shell: bool = False
    runs_plugins: bool = False


class Checkout(Struct, frozen=True):
    """A coding task's folder after its `setup`. Each trial works in a copy."""

    folder: str
    # Where it lay during `setup`, and the files and links that hold that path.
    made_in: str
    naming_itself: tuple[str, ...]
    # The mode, size and time of modification of everything in it.
    entries: Mapping[str, tuple[int, int, int]]
    # Where an instruction file that is the subject belongs.
    instruction_path: str | None
    has_fixtures: bool
    # The user's own working tree of the same repository.
    working_tree: str | None = None


# With `--no-sandbox`, with no flag, and with `--sandbox`.
Confinement = Literal["off", "default", "all"]


class Isolation(Struct, frozen=True):
    """What a trial's processes are kept from."""

    # No variable of the environment may name these.
    hidden_paths: tuple[str, ...] = ()
    hidden_names: tuple[str, ...] = ()
    # The suites, hidden tests and results, which not even the user's own program may read.
    answer_paths: tuple[str, ...] = ()
    # Where a scaffold is looked for.
    suite_root: str | None = None
    confinement: Confinement = "default"
    # A dry run may be the first look at a stranger's repository.
    is_dry_run: bool = False
    network: bool = True
    # The run's own variables, `.env` included. A trial gets them less what is hidden.
    env: Mapping[str, str] = {}
    # Those of them that the user has agreed to hand to code that an agent wrote.
    passed_variables: frozenset[str] = frozenset()
    # The candidate's text, and the pages of it that no other arm's folder may hold.
    subject_text: str | None = None
    subject_pages: tuple[str, ...] = ()

    @property
    def confines_own_code(self) -> bool:
        return self.confinement == "all" or (self.is_dry_run and self.confinement != "off")


# Given a tool's name and arguments: its result.
CallTool = Callable[[str, dict[str, Any]], Awaitable[Any]]


class Ask(Protocol):
    """The judge's model, with the run's retries, budget and stored replies behind it."""

    def __call__(
        self,
        prompt: str,
        *,
        readable: Callable[[str], bool] = ...,
        images: tuple[File, ...] = ...,
    ) -> Awaitable[Outcome]:
        """Asks the model. A reply that is not `readable` is asked for again, and never stored."""
