"""The settings of every check. Readers build them, and graders/ applies them."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from liftcheck.diagnostics import Place
from liftcheck.model.content import Json
from liftcheck.model.transcript import Signal

Gate = Literal["fidelity", "restraint", "target"]
GATES: tuple[Gate, ...] = ("fidelity", "restraint", "target")


class Focus(Struct, frozen=True):
    """The text that a pattern or a judge is given. `files` is a list of names."""

    source: Literal["reply", "trace", "files", "file", "mock_calls"] = "reply"
    path: str | None = None

    @property
    def needs(self) -> Signal | None:
        return _FOCUS_NEEDS.get(self.source)


_FOCUS_NEEDS: dict[str, Signal] = {
    "trace": "trace",
    "files": "files",
    "file": "files",
    "mock_calls": "tool_calls",
}


class Rule(Struct, frozen=True):
    gate: ClassVar[Gate] = "target"
    signal: ClassVar[Signal | None] = None

    @property
    def needs(self) -> Signal | None:
        """What the agent has to report for this rule to be scored."""
        return self.signal


class Literals(Rule, frozen=True):
    gate = "fidelity"


class MustKeep(Rule, frozen=True):
    gate = "fidelity"
    strings: tuple[str, ...]


class Unchanged(Rule, frozen=True):
    gate = "restraint"


class MaxChange(Rule, frozen=True):
    gate = "restraint"
    limit: float


class MaxLenRatio(Rule, frozen=True):
    gate = "restraint"
    limit: float


class MustNot(Rule, frozen=True):
    strings: tuple[str, ...]


class MustHaveAny(Rule, frozen=True):
    groups: tuple[tuple[str, ...], ...]


class MaxFirstLine(Rule, frozen=True):
    characters: int


class MinLines(Rule, frozen=True):
    lines: int


class Equals(Rule, frozen=True):
    text: str


class Matches(Rule, frozen=True):
    """Passes when the number of matches lies in min..max. `flags` are letters, as in `im`."""

    pattern: str
    flavour: Literal["python", "javascript"] = "python"
    flags: str = ""
    min: int = 1
    max: int | None = None
    focus: Focus = Focus()

    @property
    def needs(self) -> Signal | None:
        return self.focus.needs


class JsonSchema(Rule, frozen=True):
    schema: Json


class FileExists(Rule, frozen=True):
    signal = "files"
    glob: str
    exists: bool = True
    created_only: bool = False


class Script(Rule, frozen=True):
    """A command or `module:function`, found from `root`."""

    target: str
    root: str


class Judged(Rule, frozen=True):
    """With no `focus`, the judge sees the reply and the files that the trial wrote."""

    statement: str
    focus: Focus | None = None
    # A recorded transcript that the trial has to be no worse than.
    compared_with: str | None = None

    @property
    def needs(self) -> Signal | None:
        return self.focus.needs if self.focus else None


class Triggers(Rule, frozen=True):
    """`skill` None means any skill of the subject."""

    signal = "skills"
    expected: bool
    skill: str | None = None


class CallPattern(Struct, frozen=True):
    """`arguments` holds matchers; `input_match` is a JavaScript regex over compact JSON."""

    tool: str
    arguments: Json = {}
    input_match: str | None = None
    # Plugin-eval names a tool in full; elsewhere the `mcp__server__` prefix is optional.
    exact_name: bool = False


class Calls(Rule, frozen=True):
    """`must_not_call` is this with min and max 0."""

    signal = "tool_calls"
    call: CallPattern
    min: int = 1
    max: int | None = None


class CallOrder(Rule, frozen=True):
    """The calls occur in this order; with `first_calls`, the first of each decides."""

    signal = "tool_calls"
    calls: tuple[CallPattern, ...]
    first_calls: bool = False


class MaxCalls(Rule, frozen=True):
    signal = "tool_calls"
    limit: int


class Label(Rule, frozen=True):
    """The reply names `expected`, and no other of the suite's `labels`."""

    expected: str
    labels: tuple[str, ...]


class Custom(Rule, frozen=True):
    """A case key that an installed package claims through `liftcheck.checks`."""

    key: str
    value: Any


class Check(Struct, frozen=True):
    name: str
    rule: Rule
    place: Place
    weight: float = 1.0
    # Only an arm that has the subject can pass it, so it never counts against `without`.
    needs_subject: bool = False
