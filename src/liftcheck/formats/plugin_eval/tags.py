"""Finds the cases that `--tag` would skip, since they lack the tag of their component."""

import re
from pathlib import Path

from liftcheck.formats import locate
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Value

_NAMES_SHOWN = 5


def report_missing(cases: dict[Path, Value], root: Path, required: tuple[str, ...] | bool) -> None:
    """Reports them if tags are `required`, or most cases have theirs. Takes `tags` by folder."""
    tags = {case: _spellings(value.read(Value.texts) or ()) for case, value in cases.items()}
    components = _components(root)
    by_group: dict[Path, set[str]] = {}
    for case in cases:
        by_group.setdefault(case.parent, set()).update(tags[case])
    listed = set(required) if isinstance(required, tuple) else None
    lacking: dict[Path, list[str]] = {}
    for case in cases:
        wanted = listed or _own(case, root, components, by_group[case.parent]) or components
        if tags[case].isdisjoint(wanted) if wanted else required and not tags[case]:
            lacking[case] = sorted(wanted)
    if not required and 2 * len(lacking) > len(cases):
        return
    for case, names in lacking.items():
        choice = " or ".join(map(quoted, names[:_NAMES_SHOWN])) or "a tag"
        message = f"case {quoted(case.name)} lacks its component's tag, so --tag skips it"
        hint = f'add {choice}{", or the like," * (len(names) > _NAMES_SHOWN)} to "tags"'
        (cases[case].error if required else cases[case].warn)("missing-tag", message, hint)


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
