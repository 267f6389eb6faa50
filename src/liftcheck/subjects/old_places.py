"""Finds a subject's place in an old version: in a commit before a move, or in a copied folder."""

from pathlib import Path

from liftcheck.model.suite import Suite
from liftcheck.subjects import reading
from liftcheck.subjects.git import Git, repository_top
from liftcheck.subjects.tree import Tree
from liftcheck.text import decode_lossy

# As git has it for a renamed file.
_LEAST_LIKENESS = 0.5


def as_old_copy(given: Path, sought: Path, working: Tree) -> Tree | None:
    """Finds which of the folders around `sought` it is that `given` is an old copy of."""
    edge = repository_top(given) or (given if given.is_dir() else given.parent)
    bounds = (edge, working.working)
    if given.is_file():
        if given.name == "SKILL.md" and sought.is_dir():
            return Tree(sought, given.parent, bounds)
        return Tree(sought, given, bounds) if sought.is_file() else None
    is_subject = sought.is_dir() and reading.marker(sought) is not None
    # Outside a repository, nothing says how far up a copy may have started.
    tops = [
        folder
        for folder in (*reversed(sought.parents), *([sought] if sought.is_dir() else []))
        if folder.is_relative_to(working.working) or not (working.working / ".git").exists()
    ]
    for top in tops:
        there = given / sought.relative_to(top)
        if reading.is_version_of(there, sought) if is_subject else there.exists():
            return Tree(top, given, bounds)
    return None


def moved_from(path: Path, suite: Suite, git: Git, commit: str) -> Path | None:
    """Finds the subject that is gone since `commit` and had this one's name, text or suite.

    Git's own search for renames would miss a move that is not yet staged.
    """
    main = reading.marker(path)
    if main is None or not main.is_relative_to(git.folder):
        return None
    ending = main.relative_to(path).parts
    entries = {git.folder / entry.name: entry for entry in git.entries(commit)}

    def then(old: Path, file: Path) -> str:
        entry = file.is_relative_to(path) and entries.get(old / file.relative_to(path))
        return decode_lossy(git.content(entry)) if entry and entry.kind == "blob" else ""

    def likeness(old: Path) -> float:
        name = reading.skill_name(then(old, main), old.name)
        named = bool(ending) and name == reading.skill_name(_text(main), path.name)
        texts = (file for file in (main, suite.path.resolve()) if file.is_file())
        return named + max(_shared_lines(then(old, file), _text(file)) for file in texts)

    gone = (
        file.parents[len(ending) - 1] if ending else file
        for file in entries
        if (file.parts[-len(ending) :] == ending if ending else file.suffix == main.suffix)
        and not (file.exists() and file.resolve() == file)
    )
    best = max(((likeness(old), old) for old in gone), default=None)
    return best[1] if best and best[0] >= _LEAST_LIKENESS else None


def _text(file: Path) -> str:
    return decode_lossy(file.read_bytes())


def _shared_lines(old: str, new: str) -> float:
    """Measures the share of the longer text that lies in lines which both have."""
    before, after = ({line.strip() for line in text.splitlines()} for text in (old, new))
    shared, *sizes = (sum(map(len, lines)) for lines in (before & after, before, after))
    return shared / max(1, *sizes)
