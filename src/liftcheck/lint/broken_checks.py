"""Checks that cannot run, cannot pass or cannot fail."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from liftcheck import checks, matching
from liftcheck.checks import grade_text, script_function
from liftcheck.diagnostics import Problem
from liftcheck.formats.fixtures import UNDER_FIXTURES
from liftcheck.formats.nodes import quoted
from liftcheck.lint.idle import met_by_fixtures
from liftcheck.model.checks import Check, Rule
from liftcheck.model.suite import Case, Suite

_SCRIPT_FILE = re.compile(r"[\w./-]+\.(py|sh|js|mjs|ts|rb|pl)")
# Each label is tried against each other one.
_LABELS = 50
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|(ba)?sh|node|ruby|perl)")
_TEST_RUNNER = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(?:(?:npx|bunx|uvx|(?:uv|poetry) run|bundle exec) )?(?:\S*/)?"
    r"((?:npm|pnpm|yarn|bun)(?: run)? test|pytest|tox|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|python[\d.]* -m (?:pytest|unittest)|node --test|make (?:test|check)"
    r"|(?:go|cargo|deno|dotnet|mvn|gradlew?|mix|swift) test)(?![\w.-])"
)


def problems(suite: Suite) -> Iterator[Problem]:
    yield from blockers(suite)
    for case in suite.cases:
        # A case that no reply can pass fails its reference too, which is the same fault.
        yield from list(_contradictions(case)) or _answer_problems(case)
        yield from _unbounded(case)
        if case.unfilled:
            message = f"case {quoted(case.id)} still holds a TODO from `init`, so it tests nothing"
            yield case.place.warning("unfilled", message, "fill in its prompt and its checks")
        yield from host_tests(case)
        yield from met_by_fixtures(case)
        yield from _absent_fixture(case)
    yield from _rival_triggers(suite)
    yield from _twin_labels(suite)


def blockers(suite: Suite) -> list[Problem]:
    """Finds checks that would end every trial in an error, after it was paid for."""
    blocking = (_blocker(check) for _, check in _every_check(suite))
    return list(dict.fromkeys(filter(None, blocking)))


def _every_check(suite: Suite) -> Iterator[tuple[Case, Check]]:
    return ((case, check) for case in suite.cases for check in case.checks)


def _blocker(check: Check) -> Problem | None:
    if why := _schema_problem(check):
        hint = "fix it; the keywords are those of JSON Schema"
        return check.place.error("bad-value", f"json_schema: {why}", hint)
    if not isinstance(check.rule, checks.Script):
        return None
    root, script = Path(check.rule.root), check.rule.target
    first, second, *_ = (*script.split(), "")
    if function := script_function(script):
        name, exists = function[0], _has_module(root, function[0])
    else:
        name = second if _INTERPRETER.fullmatch(first) else first if "/" in first else ""
        exists = not _SCRIPT_FILE.fullmatch(name) or os.access(root / name, os.F_OK)
    if not exists:
        hint = "add it, or fix the path, which starts from the folder that holds evals/"
        message = f"the script {quoted(name, 200)} does not exist"
    elif "/" in first and _SCRIPT_FILE.fullmatch(first) and not os.access(root / first, os.X_OK):
        hint = "put its interpreter before it, as in `python3 FILE`, or `chmod +x` it"
        message = f"the script {quoted(first, 200)} is not executable"
    else:
        return None
    return check.place.error("missing-file", message, hint)


def _rival_triggers(suite: Suite) -> Iterator[Problem]:
    """Finds cases that want different skills to fire for the same request."""
    wanted: dict[tuple[str, str | None], tuple[Case, bool]] = {}
    winners: dict[str, tuple[Case, str]] = {}
    for case, check in _every_check(suite):
        if not isinstance(rule := check.rule, checks.Triggers) or check.turn is not None:
            continue
        prompt = case.agent_input.prompt.strip()
        other, fires = wanted.setdefault((prompt, rule.skill), (case, rule.expected))
        if fires != rule.expected and other.agent_input == case.agent_input:
            message = f"case {quoted(other.id)} has the same prompt, and expects the opposite"
            yield check.place.warning("never-passes", message, "keep one of the two")
        elif rule.winner:
            other, winner = winners.setdefault(prompt, (case, rule.winner))
            if winner != rule.winner and other.agent_input == case.agent_input:
                message = f"case {quoted(other.id)} wants {winner} to win the same prompt"
                yield check.place.warning("never-passes", message, "keep one of the two")


def _twin_labels(suite: Suite) -> Iterator[Problem]:
    """Finds labels that another label's words would earn too."""
    tried: set[checks.Label] = set()
    for case, check in _every_check(suite):
        rule = check.rule
        if isinstance(rule, checks.Label) and rule not in tried and len(tried) < _LABELS:
            tried.add(rule)
            only = structs.replace(case, checks=(structs.replace(check, turn=None),))
            others = (label for label in rule.labels[:_LABELS] if label != rule.expected)
            if twin := next((label for label in others if not _failures(only, label)), None):
                message = f"the labels {quoted(rule.expected)} and {quoted(twin)} read the same"
                yield check.place.warning("never-fails", message, "rename one of them")


def _absent_fixture(case: Case) -> Iterator[Problem]:
    """Finds a fixture's path that is left in the prompt. One that exists is rewritten."""
    given = case.agent_input
    prompt = given.prompt.removesuffix(case.input or "")
    may_exist = given.scaffold or any(UNDER_FIXTURES.search(file.path) for file in given.fixtures)
    if (mention := UNDER_FIXTURES.search(prompt)) and not may_exist:
        path = prompt[mention.start() :].split()[0].rstrip(".,`'\")")
        message = f"case {quoted(case.id)} names {quoted(path)}, which the agent does not get"
        yield case.place.warning("missing-fixture", message, "add the file, or fix the path")


def _contradictions(case: Case) -> Iterator[Problem]:
    """Finds checks that ask for opposite things of one turn."""
    by_turn: dict[int | None, list[Check]] = {}
    for check in case.checks:
        by_turn.setdefault(check.turn, []).append(structs.replace(check, turn=None))
    for turn in by_turn.values():
        for check, why in (
            *_forbidden_words(case, turn),
            *_opposites(turn),
            *_too_many_calls(turn),
        ):
            message = f"case {quoted(case.id)} can never pass: {why}"
            yield check.place.error("never-passes", message, "drop one of the two")


def _unbounded(case: Case) -> Iterator[Problem]:
    for check in case.checks:
        rule = check.rule
        if isinstance(rule, checks.Calls | checks.Matches) and (rule.min, rule.max) == (0, None):
            message = f"{quoted(check.name)} has min 0 and no max, so it can never fail"
            yield check.place.warning(
                "never-fails", message, "add max: 0 to forbid it, or raise min"
            )


def _schema_problem(check: Check) -> str | None:
    return check.rule.problem() if isinstance(check.rule, checks.JsonSchema) else None


def _has_module(root: Path, module: str) -> bool:
    stem = module.removesuffix(".py")
    names = (f"{stem}.py", stem.replace(".", "/"), stem.replace(".", "/") + ".py")
    homes = (root, root / "evals", root / "src")
    if any(os.access(home / name, os.F_OK) for home in homes for name in names):
        return True
    # The search for a top-level name imports nothing.
    package = stem.partition(".")[0]
    if not package.isidentifier() or any(os.access(home / package, os.F_OK) for home in homes):
        return False
    return package in sys.modules or find_spec(package) is not None


def _forbidden_words(case: Case, turn: Sequence[Check]) -> Iterator[tuple[Check, str]]:
    forbidding = tuple(check for check in turn if isinstance(check.rule, checks.MustNot))
    only = structs.replace(case, checks=forbidding)
    for check in turn if forbidding else ():
        groups = check.rule.groups if isinstance(check.rule, checks.MustHaveAny) else ()
        if isinstance(check.rule, checks.MustKeep):
            groups = tuple((string,) for string in check.rule.strings)
        for group in groups:
            if all(_failures(only, string) for string in group):
                yield check, f"{check.name} asks for {quoted(group[0])}, which must_not forbids"


def _opposites(turn: Sequence[Check]) -> Iterator[tuple[Check, str]]:
    """Finds each check that asks for more of a thing than another allows."""
    bounded = [(check, bounds) for check in turn if (bounds := _bounds(check.rule))]
    limits = [(check, thing, most) for check, (thing, _, most) in bounded if most is not None]
    for check, (thing, least, _) in bounded:
        for other, limited, most in limits:
            if other is not check and least > most and _covers(limited, thing):
                yield check, f"{quoted(check.name)} asks for what {quoted(other.name)} forbids"
                break


def _bounds(rule: Rule) -> tuple[object, int, int | None] | None:
    """Gives what a rule counts, with the least and the most that it allows."""
    if isinstance(rule, checks.Calls):
        return rule.call, rule.min, rule.max
    if isinstance(rule, checks.Matches):
        return structs.replace(rule, min=1, max=None), rule.min, rule.max
    if isinstance(rule, checks.FileExists):
        return (rule.glob, rule.created_only), int(rule.exists), None if rule.exists else 0
    return None


def _covers(limited: object, wanted: object) -> bool:
    if isinstance(limited, checks.CallPattern) and isinstance(wanted, checks.CallPattern):
        any_call = not limited.arguments and limited.input_match is None
        if any_call and all(
            any(matching.same_tool(name, tool) for name in limited.tools) for tool in wanted.tools
        ):
            return True
    return limited == wanted


def _too_many_calls(turn: Sequence[Check]) -> Iterator[tuple[Check, str]]:
    by_tool: dict[str, int] = {}
    in_one_check = 0
    for rule in (check.rule for check in turn):
        if isinstance(rule, checks.Calls) and rule.call.other_tools:
            # Its calls may be those that another check asks for.
            in_one_check = max(in_one_check, rule.min)
        elif isinstance(rule, checks.Calls):
            tool = rule.call.tool.rpartition("__")[2]
            by_tool[tool] = max(by_tool.get(tool, 0), rule.min)
        elif isinstance(rule, checks.CallOrder):
            in_one_check = max(in_one_check, len(rule.calls))
    needed = max(sum(by_tool.values()), in_one_check)
    for check in turn:
        if isinstance(check.rule, checks.MaxCalls) and check.rule.limit < needed:
            yield check, f"max_calls is {check.rule.limit}, but other checks ask for {needed}"


def _answer_problems(case: Case) -> Iterator[Problem]:
    """Grades the answers that a case already holds: its reference, and its input left alone."""
    name = f"case {quoted(case.id)}"
    on_last_reply = [check for check in case.checks if check.turn is None]
    wants_input_back = any(isinstance(check.rule, checks.Unchanged) for check in on_last_reply)
    if case.input is not None and wants_input_back and (why := _failures(case, case.input)):
        message = f"{name} wants its input back unchanged, but the input fails {why}"
        yield case.place.error("reference-fails", message, "fix the input or that check")
        return
    for check in on_last_reply:
        if isinstance(check.rule, checks.Equals) and (why := _failures(case, check.rule.text)):
            message = f'{name} can never pass: the text under "equals" fails {why}'
            yield check.place.error("never-passes", message, "fix that text or that check")
            return
    if case.reference is not None and (why := _failures(case, case.reference)):
        message = f"the reference of {name} fails {why}"
        hint = "fix the reference, or the check if it refuses a good answer"
        yield (case.reference_place or case.place).error("reference-fails", message, hint)
    if case.kind == "revise" and not wants_input_back and _input_passes(case):
        message = f"{name} asks for a revision, but its untouched input already passes"
        hint = "add a check that the input fails, such as must_not, or use kind: unchanged"
        yield case.place.warning("input-passes", message, hint)


def _failures(case: Case, reply: str) -> str:
    """Words the free checks that `reply` fails, with their reasons; "" if it fails none."""
    # An invalid schema has a line of its own.
    usable = tuple(check for check in case.checks if not _schema_problem(check))
    results = grade_text(structs.replace(case, checks=usable), reply).checks
    failed = (result for result in results if result.status in ("fail", "error"))
    return ", and ".join(f"{result.name} ({result.reason})" for result in failed)


def _input_passes(case: Case) -> bool:
    if case.input is None or case.review:
        return False
    grade = grade_text(case, case.input)
    # A judge or a script that was left out here may well fail it.
    return grade.passed and len(grade.checks) == sum(not c.needs_subject for c in case.checks)


def host_tests(case: Case) -> Iterator[Problem]:
    """Finds script checks that would run the tests of the user's own repository."""
    for check in case.checks:
        command = check.rule.target if isinstance(check.rule, checks.Script) else ""
        if (runner := _TEST_RUNNER.search(command)) and "LIFTCHECK_FILES" not in command:
            message = (
                f"a script runs in your own repository, so `{runner[1]}` would not see the "
                "agent's work"
            )
            hint = 'write "test" in place of "script"'
            yield check.place.warning("script-tests-host", message, hint)
