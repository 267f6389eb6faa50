"""Finds the cases that `--tag COMPONENT` would pass over."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from liftcheck.diagnostics import Problem
from liftcheck.formats.documents import quoted
from liftcheck.formats.foreign import layout
from liftcheck.formats.foreign.plugin_eval.case import Entry

_NAMES_SHOWN = 5


def untagged(
    entries: Sequence[Entry], root: Path, required: tuple[str, ...] | bool
) -> Iterator[tuple[Entry, Problem]]:
    """Errors where a tag is `required`; else warnings, if most cases carry their component's."""
    known = [(entry, *entry.tags) for entry in entries if entry.tags]
    components = _components(root)
    wanted = [
        set(required)
        if isinstance(required, tuple) and required
        else _own(entry.folder, root, components) or components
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
    """The names of its skills, agents, commands and hooks."""
    names = {
        name if is_folder else Path(name).stem
        for shelf in layout.SHELVES
        for name, is_folder in layout.entries(root / shelf).items()
        if name != "evals" and not name.startswith(".")
    }
    return names | ({layout.skill_name(root), root.name} if layout.is_skill(root) else set())


def _own(case: Path, root: Path, components: set[str]) -> set[str]:
    """The component that the case's path or name gives away, or else the groups it lies in."""
    above = case.parent.relative_to(root).parts if root in case.parents else ()
    prefixes = (name for name in components if case.name.startswith((f"{name}-", f"{name}_")))
    if own := components.intersection(above) or set(prefixes):
        return own
    groups = set(above[1:]) - {"evals", "cases"}
    return groups | components if groups else set()


def _spellings(tags: tuple[str, ...]) -> set[str]:
    """`skill:tidy` names the component `tidy` as well."""
    return {*tags, *(re.sub(r"^(?:.*[:/]|(?:skill|agent|command|hook)-)", "", t) for t in tags)}
