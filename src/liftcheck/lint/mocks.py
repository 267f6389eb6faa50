"""Finds the mocks, live entries and checks that name a tool or an argument which no arm has."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from liftcheck import matching
from liftcheck.checks.calls import CallPattern, call_patterns
from liftcheck.diagnostics import Place, Problem, closest, did_you_mean
from liftcheck.lint.arguments import Misfit, misfits
from liftcheck.model.subject import SHELL, Arm, Mock, Tool
from liftcheck.model.suite import Case, Suite
from liftcheck.text import decode_lossy


def mock_problems(suite: Suite, *arms: Arm) -> list[Problem]:
    """Finds names that are no arm's tool. Give all arms, as a tool may exist in only one."""
    tools = [tool for arm in arms if arm.toolset for tool in arm.toolset.tools]
    if suite.tools and not tools:
        return []
    problems = list(_live_problems(suite, tools))
    # A suite's own mocks come with every case, and are reported once.
    seen: set[tuple[str, ...]] = set()
    for case in suite.cases:
        for mock in case.agent_input.mocks:
            if mock.server is None and (key := (mock.tool, *mock.when)) not in seen:
                seen.add(key)
                problems += _mock_problems(suite, case, mock, tools)
        problems += _case_problems(case, tools)
    return list(dict.fromkeys(problems))


def _live_problems(suite: Suite, tools: list[Tool]) -> Iterator[Problem]:
    if suite.tools is None:
        return
    place = suite.tools.place
    if suite.tools.live and suite.tools.how == "file":
        message = "`live` needs a server to call, but these tools come from a file"
        yield place.error("missing-key", message, "use `command` or `url`, or a mock")
    for name in suite.tools.live:
        if not _named(name, tools):
            message = f'"{name}" is listed as live, but the server has no such tool'
            yield place.error("unknown-tool", message, _suggestion(name, tools))


def _mock_problems(suite: Suite, case: Case, mock: Mock, tools: list[Tool]) -> Iterator[Problem]:
    versions = _named(mock.tool, tools)
    if not versions:
        hint = _suggestion(mock.tool, tools)
        if mock.tool == "shell":
            hint = "the simulated shell takes its answers from the case's `shell` key"
        message = f'"{mock.tool}" is mocked, but there is no such tool'
        yield _place_of(mock, suite, case).error("unknown-tool", message, hint)
        return
    if any(reply.result in ("live", {"live": True}) for reply in mock.replies):
        message = f'the mock of {mock.tool} answers with the word "live", and runs nothing'
        hint = f"to run the real tool, write live: [{mock.tool}] under `tools`"
        yield _place_of(mock, suite, case).warning("bad-value", message, hint)
    for path, why, hint in misfits(mock.when, versions):
        message = f'a mock of {mock.tool} depends on "{path}", {why}'
        yield _place_of(mock, suite, case).warning("unknown-argument", message, hint)


def _case_problems(case: Case, tools: list[Tool]) -> Iterator[Problem]:
    if case.agent_input.shell is not None and _named("shell", tools):
        message = f'case "{case.id}" simulates a shell, but the server has a tool named "shell"'
        yield case.place.error("duplicate-id", message, "mock that tool, and drop `shell`")
    for check in case.checks:
        calls = call_patterns(check.rule)
        for call in calls:
            for path, why, hint in _call_misfits(call, case, tools):
                message = f'case "{case.id}" checks {call.name} for "{path}", {why}'
                yield check.place.error("unknown-argument", message, hint)
        for name in (name for call in calls for name in call.tools if not _named(name, tools)):
            # Other names may be the agent's own tools; only a near miss is surely a slip.
            if name == "shell" and case.agent_input.shell is None:
                message = f'case "{case.id}" checks calls to "shell", but simulates no shell'
                hint = "add shell: true; a coding agent's real shell is called Bash"
                yield check.place.warning("unknown-tool", message, hint)
            elif near := closest(name, [tool.name for tool in tools], slips=(len(name) + 1) // 6):
                message = f'case "{case.id}" checks calls to "{name}", but there is no such tool'
                yield check.place.warning("unknown-tool", message, f'did you mean "{near}"?')


def _call_misfits(call: CallPattern, case: Case, tools: list[Tool]) -> list[Misfit]:
    offered = tools if case.agent_input.shell is None else [*tools, SHELL]
    versions = [_named(name, offered) for name in call.tools]
    # A name that is not offered may be one of the agent's own tools, whose schema is unknown.
    return misfits(call.arguments, list(chain(*versions))) if all(versions) else []


def _named(name: str, tools: list[Tool]) -> list[Tool]:
    return [tool for tool in tools if matching.same_tool(name, tool.name)]


def _suggestion(name: str, tools: list[Tool]) -> str:
    names = sorted({tool.name for tool in tools})
    if not names:
        return "say where the tools come from in `tools`"
    return did_you_mean(name, names) or f"the tools are {', '.join(names)}"


def _place_of(mock: Mock, suite: Suite, case: Case) -> Place:
    """Finds a mock's line. It holds none, since moving it must not change a trial's key."""
    key = re.compile(rf"""(?<![\w-]){re.escape(mock.tool)}["']?\s*:""")
    for place in (case.place, *([suite.tools.place] if suite.tools else [])):
        file = Path(place.file)
        lines = decode_lossy(file.read_bytes()).split("\n") if file.is_file() else []
        for number, line in enumerate(lines, 1):
            if key.search(line):
                return Place(place.file, number)
    return case.place
