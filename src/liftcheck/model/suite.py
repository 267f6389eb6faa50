"""Suites and cases, the same whichever format they were read from."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from liftcheck.diagnostics import Place, Problem
from liftcheck.model.checks import Check
from liftcheck.model.content import File
from liftcheck.model.subject import Mock, ShellRule
from liftcheck.model.transcript import Message

Role = Literal["fix", "guard", "control"]
Kind = Literal["revise", "unchanged", "translate", "draft"]
Split = Literal["train", "test"]
Scoring = Literal["all", "share"]

# What `init` writes where the author has to. A bare TODO could be part of a real case.
BLANK = "TODO(init)"
BLANK_PROMPT = "TODO the request that went wrong"
BLANK_WORDS = "TODO words that only the bad reply holds"


class Scaffold(Struct, frozen=True, omit_defaults=True):
    """A Bash script that fills the trial's folder, and the files beside it that it may read."""

    script: File
    beside: tuple[File, ...] = ()
    # The folder that their paths start from, seen from the suite's root. None for an inline script.
    base: str | None = None


class Repo(Struct, frozen=True):
    """A commit whose files a trial starts with. It has a `path` or a `url`."""

    path: Path | None
    url: str | None
    ref: str
    place: Place


class Setup(Struct, frozen=True):
    """A shell command that runs once, in the folder that each trial gets a copy of."""

    command: str
    place: Place
    timeout: float | None = None
    # An earlier commit at which it runs, so that tasks can share one install.
    ref: str | None = None


class User(Struct, frozen=True):
    """The person whom a model plays. The agent learns of them only what they say."""

    goal: str = ""
    knows: tuple[str, ...] = ()
    # The most replies that the agent gives.
    max_turns: int = 6


class CaseInput(Struct, frozen=True, omit_defaults=True):
    """All of a case that reaches the agent, and so all of it that a stored trial depends on."""

    prompt: str
    fixtures: tuple[File, ...] = ()
    scaffold: Scaffold | None = None
    # Readable by absolute path, outside the trial's folder.
    added_files: tuple[File, ...] = ()
    history: tuple[Message, ...] = ()
    # A Claude Code session, as JSON lines, that the prompt continues.
    session: str | None = None
    follow_ups: tuple[str, ...] = ()
    # The first that fits a call answers it, so a case's own come before the suite's.
    mocks: tuple[Mock, ...] = ()
    # None means no simulated shell; an empty one still answers from the fixtures.
    shell: tuple[ShellRule, ...] | None = None
    allowed_tools: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    system_suffix: str | None = None
    env: dict[str, str] = {}
    model: str | None = None
    max_turns: int | None = None
    # Speaks once the follow-ups are used up.
    user: User | None = None
    # What a model is told of the machine, to answer the commands that `shell` does not foresee.
    played_shell: str | None = None
    # The hash of what the case's `repo` and `setup` come to. It is filled in as a run is planned.
    checkout: str | None = None
    # Whether a trial that reaches `max_turns` is graded as it stands. Otherwise it fails.
    stops_at_limit: bool = False
    # Only the simulated shell has these. Their paths start from its `/`.
    shell_files: tuple[File, ...] = ()
    # The simulated shell's working folder, where it shows the trial's files.
    shell_folder: str | None = None

    @property
    def has_played_tools(self) -> bool:
        return self.played_shell is not None or any(mock.played_from for mock in self.mocks)

    @property
    def most_turns(self) -> int:
        return max(1 + len(self.follow_ups), self.user.max_turns if self.user else 1)


class Case(Struct, frozen=True):
    id: str
    place: Place
    agent_input: CaseInput
    checks: tuple[Check, ...]
    # The text to work on. `agent_input.prompt` already ends with it.
    input: str | None = None
    reference: str | None = None
    context: str | None = None
    kind: Kind | None = None
    role: Role | None = None
    source: str | None = None
    fails_on: str | None = None
    tags: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    timeout: float | None = None
    # None leaves it to detection.
    worked_example: bool | None = None
    review: bool = False
    reference_place: Place | None = None
    # An editor that improves the subject never sees a `test` case.
    split: Split | None = None
    # What its author calls a case whose id is only a number.
    name: str | None = None
    # The prompt of an arm with no subject, where the suite gives that arm its own.
    baseline_prompt: str | None = None
    # It still holds a placeholder from `init`, and is not run.
    unfilled: bool = False
    repo: Repo | None = None
    setup: Setup | None = None
    # Where its `test_files` were read from.
    test_sources: tuple[Path, ...] = ()

    def input_for(self, *, has_subject: bool) -> CaseInput:
        if has_subject or self.baseline_prompt is None:
            return self.agent_input
        return structs.replace(self.agent_input, prompt=self.baseline_prompt)

    @property
    def judged(self) -> bool:
        return any(check.rule.asks_judge for check in self.checks)

    @property
    def only_triggers(self) -> bool:
        return bool(self.checks) and all(c.rule.needs == "skills" for c in self.checks)


class Source(Struct, frozen=True):
    """Where text that lives in code is fetched from. Paths start from the suite's root."""

    how: Literal["file", "python", "command", "url"]
    value: str
    place: Place
    # The rest applies to `tools` only.
    name: str | None = None
    live: tuple[str, ...] = ()
    env: dict[str, str] = {}
    headers: dict[str, str] = {}


class ReviewQuestion(Struct, frozen=True):
    """A question for reviewers.

    A `choice` picks one of two outputs or neither, a `flag` any of them, and a `mark` words in
    them.
    """

    id: str
    text: str
    kind: Literal["choice", "flag", "mark"]


class Suite(Struct, frozen=True):
    name: str
    format: str
    # The suite's file, or its folder where it has many. All paths here are absolute.
    path: Path
    # The folder that holds `evals/`.
    root: Path
    cases: tuple[Case, ...]
    # A skill or plugin folder, or an instruction file. None where none was found.
    subject: Path | None = None
    instructions: Source | None = None
    tools: Source | None = None
    # The suite's own files and folders, which no arm may see.
    private: tuple[Path, ...] = ()
    scoring: Scoring = "all"
    # Of the cases' labels, the one that precision and recall are about.
    positive_label: str | None = None
    review_questions: tuple[ReviewQuestion, ...] = ()
    # Found by reading. They fail `check`, but do not stop a run.
    check_only: tuple[Problem, ...] = ()
    # Every file and folder that the cases may be read from. None where the format cannot tell.
    read_from: tuple[Path, ...] | None = None


class Loaded(Struct, frozen=True):
    """What reading found. The counts include suites and cases too broken to be in `suites`."""

    suites: tuple[Suite, ...] = ()
    problems: tuple[Problem, ...] = ()
    suite_count: int = 0
    case_count: int = 0
