"""The case folders of `claude plugin eval`, as one suite for each eval folder and subject."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.nodes import quoted
from liftcheck.formats.plugin_eval import folders
from liftcheck.formats.plugin_eval.case import CaseFolder, read_case
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.plugin_eval.mocks import Mocks
from liftcheck.formats.reader import Claim, Search
from liftcheck.formats.values import claim_id
from liftcheck.model.suite import Loaded, Suite

_NAMES_SHOWN = 5


def read(path: Path, search: Search, /) -> Claim | None:
    if not path.is_dir():
        if path != search.start or path.name not in folders.CASE_FILES:
            return None
        path = path.parent
        search = structs.replace(search, start=path)
    problems: list[Problem] = []
    by_evals: dict[Path, list[CaseFolder]] = {}
    for evals in folders.eval_folders(path, search, problems):
        cases = [
            case
            for case in folders.case_folders(evals, problems)
            if case.is_relative_to(search.start)
        ]
        if cases and folders.require_inside([evals], search.top, problems):
            by_evals[evals] = _read_cases(evals, cases, search.top, problems)
            subject, place = by_evals[evals][0].subject, Place(shown(evals))
            problems += locate.doubt_about(subject, evals.parent, place, search)
    if not by_evals:
        return Claim(Loaded(problems=tuple(problems))) if problems else None
    entries = [entry for own_entries in by_evals.values() for entry in own_entries]
    first = next(iter(by_evals))
    for entry, problem in _untagged(entries, _subject(first) or first.parent, search.require_tag):
        problems.append(problem)
        entry.case = None if problem.severity == "error" else entry.case
    suites = tuple(
        suite for evals, own_entries in by_evals.items() for suite in _suites(evals, own_entries)
    )
    taken = [entry.folder for entry in entries]
    taken += (evals / name for evals in by_evals for name in ("mocks", "results"))
    return Claim(Loaded(suites, tuple(problems), len(suites), len(entries)), tuple(taken))


def _subject(evals: Path) -> Path | None:
    """Finds the subject. A skill's cases run with its whole plugin, as in the other runner."""
    root = evals.parent
    plugin, skill = locate.enclosing_plugin(root), locate.enclosing_skill(root)
    if plugin and skill and plugin in skill.parents and plugin / "skills" not in skill.parents:
        return skill
    return plugin or skill or (root if locate.skills_in(root) else locate.subject_in(root))


def _read_cases(
    evals: Path, cases: list[Path], top: Path, problems: list[Problem]
) -> list[CaseFolder]:
    subject = _subject(evals)
    reach = subject if subject and subject in evals.parents else evals.parent
    top = locate.wider(top, reach)
    fixtures = Fixtures(evals.parent, top)
    mocks = Mocks(evals, top, fixtures, problems)
    seen: dict[str, Place] = {}
    entries = []
    for folder in cases:
        entry = read_case(CaseFiles(folder, evals.parent, fixtures), subject, mocks, top, problems)
        if entry.id and not claim_id(*entry.id, seen, problems):
            entry.case = None
        entries.append(entry)
    return entries


def _suites(evals: Path, entries: list[CaseFolder]) -> list[Suite]:
    # A broken case may not have got as far as naming its plugin.
    valid = [entry for entry in entries if entry.case] or entries[:1]
    subjects = list(dict.fromkeys(entry.subject for entry in valid))
    root = evals.parent
    return [
        Suite(
            name=f"{root.name}/{subject.name}" if subject and len(subjects) > 1 else root.name,
            format="plugin-eval",
            path=evals,
            root=root,
            cases=tuple(entry.case for entry in valid if entry.case and entry.subject == subject),
            subject=subject,
            private=(evals,),
            scoring="share",
            check_only=tuple(problem for entry in entries for problem in entry.check_only),
        )
        for subject in subjects
    ]


def _untagged(
    entries: Sequence[CaseFolder], root: Path, required: tuple[str, ...] | bool
) -> Iterator[tuple[CaseFolder, Problem]]:
    """Reports cases without their component's tag: if `required`, or if most have theirs."""
    known = [(entry, *entry.tags) for entry in entries if entry.tags]
    components = _components(root)
    by_group: dict[Path, set[str]] = {}
    for entry, tags, _ in known:
        by_group.setdefault(entry.folder.parent, set()).update(_spellings(tags))
    wanted = [
        set(required)
        if isinstance(required, tuple) and required
        else _own(entry.folder, root, components, by_group[entry.folder.parent]) or components
        for entry, _, _ in known
    ]
    lacking = [
        (entry, place, names)
        for (entry, tags, place), names in zip(known, wanted, strict=True)
        if not (names & _spellings(tags) if names or not required else tags)
    ]
    if not required and 2 * len(lacking) > len(known):
        return
    for entry, place, names in lacking:
        listed = sorted(names)
        choice = " or ".join(map(quoted, listed[:_NAMES_SHOWN])) or "a tag"
        message = f"case {quoted(entry.folder.name)} lacks its component's tag, so --tag skips it"
        hint = f'add {choice}{", or the like," * (len(listed) > _NAMES_SHOWN)} to "tags"'
        if names or required:
            yield entry, (place.error if required else place.warning)("missing-tag", message, hint)


def _components(root: Path) -> set[str]:
    """Collects the names of its skills, agents, commands and hooks."""
    names = {
        name if is_folder else Path(name).stem
        for shelf in locate.SHELVES
        for name, is_folder in locate.entries(root / shelf).items()
        if name != "evals" and not name.startswith(".")
    }
    return names | ({locate.skill_name(root), root.name} if locate.is_skill(root) else set())


def _own(case: Path, root: Path, components: set[str], group_tags: set[str]) -> set[str]:
    """Finds the tags that the case's folder asks for. `group_tags` are its neighbours'."""
    steps = case.relative_to(root).parts if root in case.parents else (case.name,)
    groups = [step for step in steps[1:-1] if step not in ("evals", "cases", *locate.SHELVES)]
    if own := [step for step in groups if step in components]:
        return {own[0]}
    # As evals/rules/routing/ stands for rules/routing.md.
    if len(steps) > 2 and steps[2] in (Path(name).stem for name in locate.entries(root / steps[1])):
        return {steps[2]}
    if own := [step for step in groups if step in group_tags]:
        return {own[-1]}
    if groups:
        return {*groups, *components}
    named = {name for name in components if re.match(rf"{re.escape(name)}([-_]|$)", case.name)}
    return named or components.intersection(steps)


def _spellings(tags: tuple[str, ...]) -> set[str]:
    """Adds to the tags the components that they name: `tidy` for `skill:tidy`."""
    return {*tags, *(re.sub(r"^(?:.*[:/]|(?:skill|agent|command|hook)-)", "", t) for t in tags)}
