"""Says which parts of a subject will not reach the agent as their author wrote them."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.display.wording import names
from liftcheck.formats.documents import parse_json, parse_markdown
from liftcheck.formats.reader import children
from liftcheck.lint.skills import skill_files
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite
from liftcheck.subjects import reading
from liftcheck.subjects.flattening import PAGE_SUFFIXES, PATH, REFERENCE_FOLDERS, is_for_people
from liftcheck.subjects.tree import Tree, is_excluded, is_result
from liftcheck.text import decode_lossy

_SETTINGS_FILES = (*reading.MANIFESTS, "hooks/hooks.json", ".mcp.json")


def misreadings(suite: Suite, subject: Subject) -> list[Problem]:
    """Warns of the parts of the working tree's subject that an agent will not get as written."""
    if subject.kind == "prompt" or suite.subject is None:
        return []
    path = reading.text_path(suite)
    tree = reading.working_tree(suite, path)
    if subject.kind == "file":
        return list(_imports_left_out(suite, subject))
    problems = [*_unparsed(subject, path), *_garbled_or_too_long(subject, path)]
    private = reading.private_paths(suite)
    for absent, place in _absent(subject, path, tree).items():
        real = Path(os.path.realpath(absent))
        if not any(real.is_relative_to(hidden) for hidden in private if hidden not in path.parents):
            why, hint = _cause(absent, path, tree)
            message = f"no agent gets {shown(absent)}, because {why}"
            problems.append(place.warning("page-left-out", message, hint))
    return problems


def _unparsed(subject: Subject, folder: Path) -> Iterator[Problem]:
    problems: list[Problem] = []
    for file in skill_files(subject):
        parse_markdown(file.text, shown(folder / file.path), problems)
    for file in subject.files if subject.kind == "plugin" else ():
        if file.path in _SETTINGS_FILES:
            parse_json(file.text, shown(folder / file.path), problems)
    for problem in problems:
        message = f"{problem.message}, so an agent may not load it"
        yield structs.replace(problem, severity="warning", message=message)


def _garbled_or_too_long(subject: Subject, folder: Path) -> Iterator[Problem]:
    pages = reading.pages_of(subject)
    for page in pages.named:
        if problem := reading.encoding_problem(page, shown(folder / page.path)):
            yield structs.replace(problem, severity="warning")
    if paths := [page.path for page in pages.too_long if not is_for_people(page.path)]:
        message = (
            f"an agent that cannot open files does not get {names(paths, 5)}, as its"
            f" pages may add only {limits.PAGES_IN_PROMPT_BYTES // 1024} KiB to the prompt"
        )
        hint = "shorten or split them, or use a coding agent or --point-to-skill"
        yield Place(shown(folder / paths[0])).warning("page-left-out", message, hint)


def _absent(subject: Subject, folder: Path, tree: Tree) -> dict[Path, Place]:
    """Finds the links out, and the pages relied on, that are on disk but not in the subject."""
    held = {folder / file.path for file in subject.files}
    folders = {above for file in held for above in file.parents if above.is_relative_to(folder)}
    places: dict[Path, Place] = {}
    pages = reading.pages_of(subject)
    for page in (*pages.main, *(page for page in pages.named if page.path.endswith(".md"))):
        for named, line in () if is_for_people(page.path) else _named_pages(page, folder):
            places.setdefault(named, Place(shown(folder / page.path), line))
    shelves = (above / name for above in folders for name in REFERENCE_FOLDERS)
    for above in sorted({*folders, *filter(tree.holds, shelves)}):
        for path in children(above):
            is_page = above.name in REFERENCE_FOLDERS and path.name.endswith(PAGE_SUFFIXES)
            if is_page or (path.is_symlink() and not (tree.holds(path) and path.exists())):
                places.setdefault(path, Place(shown(path)))
    return {
        path: place
        for path, place in places.items()
        if _as_held(path, folder) not in held
        and _as_held(path, folder) not in folders
        and not is_for_people(path.name)
        and not _is_never_shown(path, folder)
        and (not path.is_file() or path.stat().st_size)
    }


def _as_held(path: Path, folder: Path) -> Path:
    """Spells a path as the subject in `folder` does, whose names are all text."""
    if not path.is_relative_to(folder):
        return path
    return folder / decode_lossy(os.fsencode(path.relative_to(folder)))


def _named_pages(page: File, folder: Path) -> Iterator[tuple[Path, int]]:
    for number, line in enumerate(page.text.split("\n"), 1):
        for word in (word.rstrip(".") for word in PATH.findall(line)):
            if word.lower().endswith(PAGE_SUFFIXES) and not word.startswith("/"):
                path = Path(os.path.normpath((folder / page.path).parent / word))
                if os.path.lexists(path):
                    yield path, number


def _is_never_shown(path: Path, folder: Path) -> bool:
    steps = Path(os.path.relpath(path, folder)).parts
    return "evals" in steps or any(map(is_excluded, steps))


def _cause(path: Path, folder: Path, tree: Tree) -> tuple[str, str]:
    """Words why the path is no part of the subject in `folder`, and the remedy."""
    if not path.exists():
        return "it is a link to nothing", "fix the link"
    if not tree.holds(path):
        return "it leads outside the repository", "copy it in"
    if not path.is_relative_to(folder):
        return "it lies outside the subject's folder", "link it from inside, or test the plugin"
    if path.is_file() and is_result(path):
        return "it reads like a suite or a run's results", "if it is neither, save it as a .md page"
    return "git ignores it, or it leads to a folder that is left out", "commit it there"


def _imports_left_out(suite: Suite, subject: Subject) -> Iterator[Problem]:
    files = list(reading.source_files(suite, subject).values())
    folder = files[0].resolve().parent
    loaded = {file.resolve() for file in (*files, *(folder / held.path for held in subject.files))}
    for file in files:
        for number, line in enumerate(decode_lossy(file.read_bytes()).split("\n"), 1):
            for name in reading.MENTION.findall(line):
                path = Path(os.path.realpath(file.resolve().parent / name))
                if name.startswith("~/") or (os.path.isfile(path) and path not in loaded):  # noqa: PTH113
                    message = f"the import @{name} is not followed, so no agent gets it"
                    hint = "import a file of the repository, outside the suite, that git tracks"
                    yield Place(shown(file), number).warning("page-left-out", message, hint)
