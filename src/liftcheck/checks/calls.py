"""Checks on what an agent did: the tools that it called, and the skills that fired."""

import difflib
import itertools
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, structs

from liftcheck import matching
from liftcheck.checks.base import (
    PASSED,
    CheckContext,
    Finding,
    Grading,
    LocalRule,
    bounds,
    listed,
    shortened,
    within,
)
from liftcheck.display.wording import count
from liftcheck.model.checks import ANY_SKILL, FIRES, QUIET, Route, Rule
from liftcheck.model.content import Json
from liftcheck.model.transcript import ToolCall, Transcript
from liftcheck.system import patterns

_STATES = {True: FIRES, False: QUIET}


class CallPattern(Struct, frozen=True):
    """`arguments` holds matchers; `input_match` is a JavaScript regex over compact JSON."""

    tool: str
    arguments: Json = {}
    input_match: str | None = None
    # Plugin-eval names a tool in full; elsewhere the `mcp__server__` prefix is optional.
    exact_name: bool = False


class Calls(LocalRule, frozen=True):
    """`must_not_call` is this with min and max 0."""

    signal = "tool_calls"
    call: CallPattern
    min: int = 1
    max: int | None = None

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        made = _calls_made(transcript, context, [self.call])
        places = _places(self.call, made)
        if within(len(places), self.min, self.max):
            return PASSED
        if not places:
            return Finding("fail", _never(self.call, made))
        if self.max == 0:
            first = made[places[0]]
            return Finding("fail", f"{self.call.tool} must not be called; called {_shown(first)}")
        said = f"{count(len(places), 'call')} of {_described(self.call)}"
        return Finding("fail", f"{said}; wanted {bounds(self.min, self.max)}")


class CallOrder(LocalRule, frozen=True):
    """The calls occur in this order; with `first_calls`, the first of each decides."""

    signal = "tool_calls"
    calls: tuple[CallPattern, ...]
    first_calls: bool = False

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        made = _calls_made(transcript, context, self.calls)
        reached, previous = -1, ""
        for pattern in self.calls:
            places = _places(pattern, made)
            if not places:
                return Finding("fail", _never(pattern, made))
            later = [
                place for place in places[: 1 if self.first_calls else None] if place > reached
            ]
            if not later:
                order = [name for name, _ in itertools.groupby(call.name for call in made)]
                said = f"wanted {_described(pattern)} after {previous}"
                return Finding("fail", f"{said}; the order was {shortened(' → '.join(order), 300)}")
            reached, previous = later[0], _described(pattern)
        return PASSED


class MaxCalls(LocalRule, frozen=True):
    signal = "tool_calls"
    limit: int

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        made = transcript.tool_calls or ()
        if len(made) <= self.limit:
            return PASSED
        said = f"{count(len(made), 'tool call')} ({_tally(made)}); the limit is {self.limit}"
        return Finding("fail", said)


class Triggers(LocalRule, frozen=True):
    """`skill` None means any skill of the subject.

    Where `winner` is loaded, the rule is instead that it fires before any skill that competes.
    """

    signal = "skills"
    expected: bool
    skill: str | None = None
    winner: str | None = None

    def winner_among(self, competing: Sequence[str]) -> str | None:
        return _first_of([self.winner] if self.winner else [], competing)

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        how, activated = context.grading, list(dict.fromkeys(transcript.skills or ()))
        if winner := self.winner_among(how.competing_skills):
            return _contest(winner, activated, how)
        wanted = [self.skill] if self.skill else how.skills
        if not wanted:
            return Finding("unknown", "the subject has no skill that could be activated")
        ours = [name for name in activated if any(_same_skill(skill, name) for skill in wanted)]
        taker = _first_of(wanted, activated) or _taker(activated, how)
        about = _first_of(wanted, how.competing_skills) or wanted[0]
        route = Route(about if len(wanted) == 1 else ANY_SKILL, self.expected, taker)
        found = Finding("pass", route=route)
        # Precision and recall are the subject's.
        if not _first_of(wanted, [sibling.name for sibling in how.siblings]):
            expected, observed = _STATES[self.expected], _STATES[bool(ours)]
            found = structs.replace(found, expected=expected, observed=observed)
        if self.expected == bool(ours):
            return found
        if ours:
            said = f"{listed(ours)} was activated, and should have stayed quiet"
        else:
            said = _not_activated(wanted, activated)
        return structs.replace(found, status="fail", reason=said)


def _contest(winner: str, activated: Sequence[str], how: Grading) -> Finding:
    taker = _taker(activated, how)
    found = Finding("pass", route=Route(winner, True, taker))
    if how.skills:
        wanted, fired = winner in how.skills, taker in how.skills
        # Of several skills of the subject, the wrong one is no hit.
        observed = fired and (taker == winner or not wanted)
        found = structs.replace(found, expected=_STATES[wanted], observed=_STATES[observed])
    if taker == winner:
        return found
    said = _not_activated([winner], activated)
    if taker in how.competing_skills:
        said = f"{taker} took the prompt, which {winner} should have won"
    return structs.replace(found, status="fail", reason=said)


def _taker(activated: Sequence[str], how: Grading) -> str | None:
    """The first to fire of the subject's skills and its siblings, or else of the agent's own."""
    return _first_of(how.competing_skills, activated) or next(iter(activated), None)


def _first_of(skills: Sequence[str], names: Sequence[str]) -> str | None:
    """The first of `names` that is one of `skills`."""
    return next((name for name in names if any(_same_skill(s, name) for s in skills)), None)


def _not_activated(wanted: Sequence[str], activated: Sequence[str]) -> str:
    others = f"; the agent activated {listed(activated)}" if activated else ""
    return f"{listed(wanted, ' or ')} was not activated{others}"


def calls_the_subject(rule: Rule) -> bool:
    """Whether it is about a tool that an agent has only with the subject loaded."""
    wanted = (
        [rule.call]
        if isinstance(rule, Calls)
        else rule.calls
        if isinstance(rule, CallOrder)
        else []
    )
    return any(one.tool == "Skill" or one.tool.startswith("mcp__plugin_") for one in wanted)


def _calls_made(
    transcript: Transcript, context: CheckContext, wanted: Sequence[CallPattern]
) -> Sequence[ToolCall]:
    """The simulated shell takes the real one's place, so a check on that one is about it."""
    made = transcript.tool_calls or ()
    if context.case.agent_input.shell is None or all(one.tool != "Bash" for one in wanted):
        return made
    return [
        structs.replace(call, name="Bash") if matching.same_tool("shell", call.name) else call
        for call in made
    ]


def _same_skill(wanted: str, activated: str) -> bool:
    """A plugin's skill is called `plugin:skill`, and either side may leave the plugin out."""
    return wanted == activated.rpartition(":")[2] or activated in (
        wanted,
        wanted.rpartition(":")[2],
    )


def _named(pattern: CallPattern, call: ToolCall) -> bool:
    if pattern.exact_name:
        return pattern.tool == call.name
    return matching.same_tool(pattern.tool, call.name)


def _differences(pattern: CallPattern, call: ToolCall) -> list[str]:
    found = matching.differences(pattern.arguments, call.arguments)
    regex = pattern.input_match
    if regex and not patterns.found(regex, matching.compact(call.arguments), "javascript"):
        found.append(f"its input does not match /{regex}/")
    return found


def _places(pattern: CallPattern, made: Sequence[ToolCall]) -> list[int]:
    return [
        place
        for place, call in enumerate(made)
        if _named(pattern, call) and not _differences(pattern, call)
    ]


def _never(pattern: CallPattern, made: Sequence[ToolCall]) -> str:
    if same_tool := [call for call in made if _named(pattern, call)]:
        nearest = min(same_tool, key=lambda call: len(_differences(pattern, call)))
        how = listed(_differences(pattern, nearest), "; ")
        return f"no call of {pattern.tool} matches; the nearest is {_shown(nearest)}: {how}"
    if not made:
        return f"wanted {_described(pattern)}; no tool was called"
    by_name = {call.name.rpartition("__")[2]: call for call in reversed(made)}
    name = difflib.get_close_matches(pattern.tool.rpartition("__")[2], by_name, 1, cutoff=0)[0]
    said = f"wanted {_described(pattern)}; the nearest call is {_shown(by_name[name])}"
    return f"{said}, among {_tally(made)}" if len(made) > 1 else said


def _described(pattern: CallPattern) -> str:
    arguments = f" with {shortened(matching.compact(pattern.arguments), 160)}"
    regex = f" matching /{pattern.input_match}/" if pattern.input_match else ""
    return f"{pattern.tool}{arguments if pattern.arguments else ''}{regex}"


def _shown(call: ToolCall) -> str:
    return f"{call.name}({shortened(matching.compact(call.arguments), 200)})"


def _tally(made: Sequence[ToolCall]) -> str:
    times = Counter(call.name for call in made).most_common()
    return listed([name if number == 1 else f"{name} ×{number}" for name, number in times])
