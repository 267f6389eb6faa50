"""Checks that cannot run, cannot pass or cannot fail."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from liftcheck import checks, matching
from liftcheck.checks import grade_text, script_function
from liftcheck.diagnostics import Problem
from liftcheck.formats.fixtures import UNDER_FIXTURES
from liftcheck.formats.nodes import quoted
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


def blockers(suite: Suite) -> list[Problem]:
    """Finds checks that would end every trial in an error, after it was paid for."""
    problems = []
    for case in suite.cases:
        for check in case.checks:
            if why := _schema_problem(check):
                hint = "fix it; the keywords are those of JSON Schema"
                problems.append(check.place.error("bad-value", f"json_schema: {why}", hint))
            elif isinstance(check.rule, checks.Script) and (name := _missing_script(check.rule)):
                message = f"the script {quoted(name, 200)} does not exist"
                hint = "add it, or fix the path, which starts from the folder that holds evals/"
                problems.append(check.place.error("missing-file", message, hint))
            elif isinstance(check.rule, checks.Script) and (name := _not_executable(check.rule)):
                message = f"the script {quoted(name, 200)} is not executable"
                hint = "put its interpreter before it, as in `python3 FILE`, or `chmod +x` it"
                problems.append(check.place.error("missing-file", message, hint))
    return list(dict.fromkeys(problems))


def label_problems(suite: Suite) -> Iterator[Problem]:
    """Finds labels that no agent can earn, or cannot earn all at once."""
    wanted: dict[tuple[str, str | None], tuple[Case, bool]] = {}
    winners: dict[str, tuple[Case, str]] = {}
    tried: set[checks.Label] = set()
    for case in suite.cases:
        for check in case.checks:
            rule = check.rule
            if isinstance(rule, checks.Triggers) and check.turn is None:
                key = (case.agent_input.prompt.strip(), rule.skill)
                other, fires = wanted.setdefault(key, (case, rule.expected))
                if fires != rule.expected and other.agent_input == case.agent_input:
                    message = (
                        f"case {quoted(other.id)} has the same prompt, and expects the opposite"
                    )
                    yield check.place.warning("never-passes", message, "keep one of the two")
                elif rule.winner:
                    other, winner = winners.setdefault(key[0], (case, rule.winner))
                    if winner != rule.winner and other.agent_input == case.agent_input:
                        message = f"case {quoted(other.id)} wants {winner} to win the same prompt"
                        yield check.place.warning("never-passes", message, "keep one of the two")
            elif isinstance(rule, checks.Label) and rule not in tried and len(tried) < _LABELS:
                tried.add(rule)
                only = structs.replace(case, checks=(structs.replace(check, turn=None),))
                twins = (
                    label
                    for label in rule.labels[:_LABELS]
                    if label != rule.expected and not _failures(only, label)
                )
                if twin := next(twins, None):
                    message = f"the labels {quoted(rule.expected)} and {quoted(twin)} read the same"
                    yield check.place.warning("never-fails", message, "rename one of them")


def absent_fixtures(suite: Suite) -> Iterator[Problem]:
    """Finds fixtures' paths that are left in a prompt. One that exists is rewritten."""
    for case in suite.cases:
        prompt = case.agent_input.prompt.removesuffix(case.input or "")
        if (mention := UNDER_FIXTURES.search(prompt)) and not _fills_its_folder(case):
            path = prompt[mention.start() :].split()[0].rstrip(".,`'\")")
            message = f"case {quoted(case.id)} names {quoted(path)}, which the agent does not get"
            yield case.place.warning("missing-fixture", message, "add the file, or fix the path")


def _fills_its_folder(case: Case) -> bool:
    agent_input = case.agent_input
    in_place = any(UNDER_FIXTURES.search(file.path) for file in agent_input.fixtures)
    return bool(in_place or agent_input.scaffold or getattr(agent_input, "repo", None))


def contradictions(case: Case) -> list[Problem]:
    """Finds checks that ask for opposite things of one turn."""
    by_turn: dict[int | None, list[Check]] = {}
    for check in case.checks:
        by_turn.setdefault(check.turn, []).append(structs.replace(check, turn=None))
    parts = (structs.replace(case, checks=tuple(of_turn)) for of_turn in by_turn.values())
    return [
        check.place.error(
            "never-passes", f"case {quoted(case.id)} can never pass: {why}", "drop one of the two"
        )
        for part in parts
        for check, why in (*_forbidden_words(part), *_opposites(part), *_too_many_calls(part))
    ]


def never_failing(case: Case) -> list[Problem]:
    return [
        check.place.warning(
            "never-fails",
            f"{quoted(check.name)} has min 0 and no max, so it can never fail",
            "add max: 0 to forbid it, or raise min",
        )
        for check in case.checks
        if isinstance(check.rule, checks.Calls | checks.Matches)
        and (check.rule.min, check.rule.max) == (0, None)
    ]


def _schema_problem(check: Check) -> str | None:
    return check.rule.problem() if isinstance(check.rule, checks.JsonSchema) else None


def _missing_script(rule: checks.Script) -> str | None:
    root = Path(rule.root)
    if function := script_function(rule.target):
        return None if _has_module(root, function[0]) else function[0]
    first, second, *_ = (*rule.target.split(), "")
    name = second if _INTERPRETER.fullmatch(first) else first if "/" in first else ""
    return name if _SCRIPT_FILE.fullmatch(name) and not os.access(root / name, os.F_OK) else None


def _not_executable(rule: checks.Script) -> str | None:
    first, *_ = (*rule.target.split(), "")
    named = "/" in first and _SCRIPT_FILE.fullmatch(first)
    return first if named and not os.access(Path(rule.root, first), os.X_OK) else None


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


def unfilled(case: Case) -> list[Problem]:
    if case.unfilled:
        message = f"case {quoted(case.id)} still holds a TODO from `init`, so it tests nothing"
        return [case.place.warning("unfilled", message, "fill in its prompt and its checks")]
    return []


def _forbidden_words(case: Case) -> Iterator[tuple[Check, str]]:
    forbidding = tuple(check for check in case.checks if isinstance(check.rule, checks.MustNot))
    if not forbidding:
        return
    only = structs.replace(case, checks=forbidding)
    for check in case.checks:
        groups: tuple[tuple[str, ...], ...] = ()
        if isinstance(check.rule, checks.MustKeep):
            groups = tuple((string,) for string in check.rule.strings)
        elif isinstance(check.rule, checks.MustHaveAny):
            groups = check.rule.groups
        for group in groups:
            if all(_failures(only, string) for string in group):
                yield check, f"{check.name} asks for {quoted(group[0])}, which must_not forbids"


def _opposites(case: Case) -> Iterator[tuple[Check, str]]:
    """Finds each check that asks for more of a thing than another allows."""
    bounded = [(check, bounds) for check in case.checks if (bounds := _bounds(check.rule))]
    limits = [(check, thing, most) for check, (thing, _, most) in bounded if most is not None]
    for check, (thing, least, _) in bounded:
        for other, limited, most in limits:
            if other is not check and least > most and _covers(limited, thing):
                yield check, f"{quoted(check.name)} asks for what {quoted(other.name)} forbids"
                break


def _bounds(rule: Rule) -> tuple[object, int, int | None] | None:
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


def _too_many_calls(case: Case) -> Iterator[tuple[Check, str]]:
    by_tool: dict[str, int] = {}
    in_one_check = 0
    for rule in (check.rule for check in case.checks):
        if isinstance(rule, checks.Calls) and rule.call.other_tools:
            # Its calls may be those that another check asks for.
            in_one_check = max(in_one_check, rule.min)
        elif isinstance(rule, checks.Calls):
            tool = rule.call.tool.rpartition("__")[2]
            by_tool[tool] = max(by_tool.get(tool, 0), rule.min)
        elif isinstance(rule, checks.CallOrder):
            in_one_check = max(in_one_check, len(rule.calls))
    needed = max(sum(by_tool.values()), in_one_check)
    for check in case.checks:
        if isinstance(check.rule, checks.MaxCalls) and check.rule.limit < needed:
            yield check, f"max_calls is {check.rule.limit}, but other checks ask for {needed}"


def answer_problems(case: Case) -> list[Problem]:
    """Grades the answers that a case already holds: its reference, and its input left alone."""
    name = f"case {quoted(case.id)}"
    if case.input is not None and _wants_input_back(case) and (why := _failures(case, case.input)):
        message = f"{name} wants its input back unchanged, but the input fails {why}"
        return [case.place.error("reference-fails", message, "fix the input or that check")]
    problems = []
    for check in case.checks:
        if check.turn is not None:
            continue
        if isinstance(check.rule, checks.Equals) and (why := _failures(case, check.rule.text)):
            message = f'{name} can never pass: the text under "equals" fails {why}'
            return [check.place.error("never-passes", message, "fix that text or that check")]
    if case.reference is not None and (why := _failures(case, case.reference)):
        message = f"the reference of {name} fails {why}"
        hint = "fix the reference, or the check if it refuses a good answer"
        problems.append(
            (case.reference_place or case.place).error("reference-fails", message, hint)
        )
    if _input_passes(case):
        message = f"{name} asks for a revision, but its untouched input already passes"
        hint = "add a check that the input fails, such as must_not, or use kind: unchanged"
        problems.append(case.place.warning("input-passes", message, hint))
    return problems


def _wants_input_back(case: Case) -> bool:
    return any(isinstance(c.rule, checks.Unchanged) and c.turn is None for c in case.checks)


def _failures(case: Case, reply: str) -> str:
    """Words the free checks that `reply` fails, with their reasons; "" if it fails none."""
    # An invalid schema has a line of its own.
    usable = tuple(check for check in case.checks if not _schema_problem(check))
    results = grade_text(structs.replace(case, checks=usable), reply).checks
    failed = (result for result in results if result.status in ("fail", "error"))
    return ", and ".join(f"{result.name} ({result.reason})" for result in failed)


def _input_passes(case: Case) -> bool:
    if case.kind != "revise" or case.input is None or case.review or _wants_input_back(case):
        return False
    grade = grade_text(case, case.input)
    # A judge or a script that was left out here may well fail it.
    return grade.passed and len(grade.checks) == sum(not c.needs_subject for c in case.checks)


def host_tests(case: Case) -> list[Problem]:
    problems = []
    for check in case.checks:
        command = check.rule.target if isinstance(check.rule, checks.Script) else ""
        if (runner := _TEST_RUNNER.search(command)) and "LIFTCHECK_FILES" not in command:
            message = (
                f"a script runs in your own repository, so `{runner[1]}` would not see the "
                "agent's work"
            )
            hint = 'write "test" in place of "script"'
            problems.append(check.place.warning("script-tests-host", message, hint))
    return problems
