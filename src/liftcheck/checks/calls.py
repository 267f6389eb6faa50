"""Checks on what an agent did: the tools that it called, and the skills that fired."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, product

from msgspec import Struct, structs

from liftcheck import matching
from liftcheck.checks.base import PASSED, CheckContext, Finding, Grading, LocalRule, within
from liftcheck.checks.reasons import bounds, listed, shortened
from liftcheck.diagnostics import closest
from liftcheck.display.wording import count
from liftcheck.model.checks import ANY_SKILL, FIRES, QUIET, Route, Rule
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall, Transcript
from liftcheck.system import patterns

_STATES = {True: FIRES, False: QUIET}


class CallPattern(Struct, frozen=True):
    """Describes the calls that a check is about.

    `arguments` holds matchers; `input_match` is a JavaScript regex over compact JSON.
    """

    tool: str
    arguments: Json = {}
    input_match: str | None = None
    # Plugin-eval names a tool in full; elsewhere the `mcp__server__` prefix is optional.
    exact_name: bool = False
    # A call of any of these counts as well.
    other_tools: tuple[str, ...] = ()

    @property
    def tools(self) -> tuple[str, ...]:
        return (self.tool, *self.other_tools)

    @property
    def name(self) -> str:
        return " or ".join(self.tools)


class Calls(LocalRule, frozen=True):
    """Passes if the number of matching calls lies in min..max. `must_not_call` has both 0."""

    signal = "tool_calls"
    call: CallPattern
    min: int = 1
    max: int | None = None

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        calls = _calls_made(transcript, context, [self.call])
        if unknown := _undecidable([self.call], calls):
            return unknown
        places = _places(self.call, calls)
        if within(len(places), self.min, self.max):
            return PASSED
        if not places:
            return Finding("fail", _why_none_matched(self.call, calls))
        if self.max == 0:
            first = calls[places[0]]
            return Finding("fail", f"{self.call.name} must not be called; called {_shown(first)}")
        observed_calls = f"{count(len(places), 'call')} of {_described(self.call)}"
        return Finding("fail", f"{observed_calls}; wanted {bounds(self.min, self.max)}")


class CallOrder(LocalRule, frozen=True):
    """The calls occur in this order; with `first_calls`, the first of each decides."""

    signal = "tool_calls"
    calls: tuple[CallPattern, ...]
    first_calls: bool = False

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        calls = _calls_made(transcript, context, self.calls)
        if unknown := _undecidable(self.calls, calls):
            return unknown
        reached, previous = -1, ""
        for pattern in self.calls:
            places = _places(pattern, calls)
            if not places:
                return Finding("fail", _why_none_matched(pattern, calls))
            counted = places[:1] if self.first_calls else places
            if not (later := [place for place in counted if place > reached]):
                order = " → ".join(name for name, _ in groupby(call.name for call in calls))
                wanted = f"wanted {_described(pattern)} after {previous}"
                return Finding("fail", f"{wanted}; the order was {shortened(order, 300)}")
            reached, previous = later[0], _described(pattern)
        return PASSED


class MaxCalls(LocalRule, frozen=True):
    signal = "tool_calls"
    limit: int

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        calls = transcript.tool_calls or ()
        if len(calls) <= self.limit:
            return PASSED
        reason = f"{count(len(calls), 'tool call')} ({_tally(calls)}); the limit is {self.limit}"
        return Finding("fail", reason)


class Triggers(LocalRule, frozen=True):
    """Passes if a skill fires, or stays quiet, as expected.

    `skill` None means any skill of the subject. Where `winner` is loaded, the rule is instead that
    it fires before any skill that competes.
    """

    signal = "skills"
    expected: bool
    skill: str | None = None
    winner: str | None = None

    def winner_among(self, competing: Sequence[str]) -> str | None:
        return _first_of([self.winner] if self.winner else [], competing)

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        grading, activated = context.grading, list(dict.fromkeys(transcript.skills or ()))
        if winner := self.winner_among(grading.competing_skills):
            return _contest(winner, activated, grading)
        wanted = [self.skill] if self.skill else grading.skills
        if not wanted:
            return Finding("unknown", "the subject has no skill that could be activated")
        ours = [name for name in activated if any(_same_skill(skill, name) for skill in wanted)]
        taker = _first_of(wanted, activated) or _taker(activated, grading)
        about = _first_of(wanted, grading.competing_skills) or wanted[0]
        route = Route(about if len(wanted) == 1 else ANY_SKILL, self.expected, taker)
        finding = Finding("pass", route=route)
        # Precision and recall are the subject's.
        if not _first_of(wanted, [sibling.name for sibling in grading.siblings]):
            expected, observed = _STATES[self.expected], _STATES[bool(ours)]
            finding = structs.replace(finding, expected=expected, observed=observed)
        if self.expected == bool(ours):
            return finding
        if ours:
            reason = f"{listed(ours)} was activated, and should have stayed quiet"
        else:
            reason = _not_activated(wanted, activated)
        return structs.replace(finding, status="fail", reason=reason)


def _contest(winner: str, activated: Sequence[str], grading: Grading) -> Finding:
    """Passes if `winner` fired before any skill that competes with it."""
    taker = _taker(activated, grading)
    finding = Finding("pass", route=Route(winner, True, taker))
    if grading.skills:
        wanted, fired = winner in grading.skills, taker in grading.skills
        # Of several skills of the subject, the wrong one is no hit.
        observed = fired and (taker == winner or not wanted)
        finding = structs.replace(finding, expected=_STATES[wanted], observed=_STATES[observed])
    if taker == winner:
        return finding
    reason = _not_activated([winner], activated)
    if taker in grading.competing_skills:
        reason = f"{taker} took the prompt, which {winner} should have won"
    return structs.replace(finding, status="fail", reason=reason)


def _taker(activated: Sequence[str], grading: Grading) -> str | None:
    """The first to fire of the subject's skills and its siblings, or else of the agent's own."""
    return _first_of(grading.competing_skills, activated) or next(iter(activated), None)


def _first_of(skills: Sequence[str], names: Sequence[str]) -> str | None:
    """The first of `names` that is one of `skills`."""
    return next((name for name in names if any(_same_skill(s, name) for s in skills)), None)


def _not_activated(wanted: Sequence[str], activated: Sequence[str]) -> str:
    others = f"; the agent activated {listed(activated)}" if activated else ""
    return f"{listed(wanted, ' or ')} was not activated{others}"


def calls_the_subject(rule: Rule) -> bool:
    """Whether it is about a tool that an agent has only with the subject loaded."""
    return any(
        all(tool == "Skill" or tool.startswith("mcp__plugin_") for tool in pattern.tools)
        for pattern in call_patterns(rule)
    )


def call_patterns(rule: Rule) -> tuple[CallPattern, ...]:
    if isinstance(rule, Calls):
        return (rule.call,)
    return rule.calls if isinstance(rule, CallOrder) else ()


def _calls_made(
    transcript: Transcript, context: CheckContext, wanted: Sequence[CallPattern]
) -> Sequence[ToolCall]:
    """The trial's calls, with the simulated shell named `Bash` where a check asks for that."""
    calls = transcript.tool_calls or ()
    if context.case.agent_input.shell is None or all("Bash" not in p.tools for p in wanted):
        return calls
    return [
        structs.replace(call, name="Bash") if matching.same_tool("shell", call.name) else call
        for call in calls
    ]


def _undecidable(wanted: Sequence[CallPattern], calls: Sequence[ToolCall]) -> Finding | None:
    """The finding if the agent has said too little of a call to tell whether it matches."""
    for pattern, call in product(wanted, calls):
        lacks_arguments = pattern.input_match or pattern.arguments.keys() - call.arguments.keys()
        if pattern.tool in call.might_be and (call.might_be[1:] or lacks_arguments):
            return Finding("unknown", "this agent did not report a call's name or arguments")
    return None


def _same_skill(wanted: str, activated: str) -> bool:
    """Whether two names mean one skill. Either may leave out the plugin of `plugin:skill`."""
    own_name = wanted.rpartition(":")[2]
    return activated in (wanted, own_name) or wanted == activated.rpartition(":")[2]


def _named(pattern: CallPattern, call: ToolCall) -> bool:
    if pattern.exact_name:
        return call.name in pattern.tools
    return any(matching.same_tool(tool, call.name) for tool in pattern.tools)


def _differences(pattern: CallPattern, call: ToolCall) -> list[str]:
    differences = matching.differences(pattern.arguments, call.arguments)
    regex = pattern.input_match
    if regex and not patterns.found(regex, matching.compact(call.arguments), "javascript"):
        differences.append(f"its input does not match /{regex}/")
    return differences


def _places(pattern: CallPattern, calls: Sequence[ToolCall]) -> list[int]:
    return [
        place
        for place, call in enumerate(calls)
        if _named(pattern, call) and not _differences(pattern, call)
    ]


def _why_none_matched(pattern: CallPattern, calls: Sequence[ToolCall]) -> str:
    """The reason for a failure in which no call matched."""
    if same_tool := [call for call in calls if _named(pattern, call)]:
        nearest = min(same_tool, key=lambda call: len(_differences(pattern, call)))
        differences = listed(_differences(pattern, nearest), "; ")
        return f"no call of {pattern.name} matches; the nearest is {_shown(nearest)}: {differences}"
    if not calls:
        return f"wanted {_described(pattern)}; no tool was called"
    by_name = {call.name.rpartition("__")[2]: call for call in reversed(calls)}
    name = closest(pattern.tool.rpartition("__")[2], by_name, slips=None) or ""
    reason = f"wanted {_described(pattern)}; the nearest call is {_shown(by_name[name])}"
    return f"{reason}, among {_tally(calls)}" if len(calls) > 1 else reason


def _described(pattern: CallPattern) -> str:
    arguments = f" with {shortened(matching.compact(pattern.arguments), 160)}"
    regex = f" matching /{pattern.input_match}/" if pattern.input_match else ""
    return f"{pattern.name}{arguments if pattern.arguments else ''}{regex}"


def _shown(call: ToolCall) -> str:
    return f"{call.name}({shortened(matching.compact(call.arguments), 200)})"


def _tally(calls: Sequence[ToolCall]) -> str:
    times = Counter(call.name for call in calls).most_common()
    return listed([name if number == 1 else f"{name} ×{number}" for name, number in times])
