"""Files that are not UTF-8, and that an agent could be given only as text."""

from collections.abc import Iterable, Iterator

from liftcheck.diagnostics import Problem, shown
from liftcheck.formats.nodes import quoted
from liftcheck.model.agent import Abilities
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects import reading
from liftcheck.subjects.flattening import PAGE_SUFFIXES


def garbled_files(
    suite: Suite, cases: Iterable[Case], subject: Subject | None, abilities: Abilities
) -> list[Problem]:
    """Finds what would reach this agent garbled. One that opens files gets their bytes whole."""
    problems: list[Problem] = []
    if "files" not in abilities.reports:
        problems += _garbled_fixtures(cases)
    if subject and subject.kind in ("skill", "plugin") and not abilities.sees_subject_files:
        pages, folder = reading.pages_of(subject), reading.text_path(suite)
        for page in (page for page in pages.named if page not in pages.too_long):
            problems += filter(None, [reading.encoding_problem(page, shown(folder / page.path))])
    return problems


def _garbled_fixtures(cases: Iterable[Case]) -> Iterator[Problem]:
    """Names each fixture once, at the first case that has it."""
    first_users: dict[File, Case] = {}
    for case in cases:
        for file in case.agent_input.fixtures:
            first_users.setdefault(file, case)
    for file, case in first_users.items():
        is_text = not file.is_binary or file.path.lower().endswith(PAGE_SUFFIXES)
        if is_text and (problem := reading.encoding_problem(file, file.path)):
            message = (
                f"this agent gets the fixture {quoted(file.path, 200)} as text, but"
                f" {problem.message} in line {problem.line}"
            )
            yield case.place.error("encoding", message, f"{problem.hint}, or use a coding agent")
