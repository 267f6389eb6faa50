"""Walks the paths that the user gave, and offers what it meets to each reader."""

import os
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.display.wording import count
from liftcheck.formats import evals_json, locate, native, other_tools, plugin_eval
from liftcheck.formats.documents import unreadable
from liftcheck.formats.fixtures import FIXTURE_FOLDERS
from liftcheck.formats.reader import DATA_SUFFIXES, Claim, Reader, Search
from liftcheck.formats.tables import TABLE_SUFFIXES
from liftcheck.formats.values import has_errors
from liftcheck.model.record import MADE_FILES_RECEIPT
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Loaded, Suite

# Files that mark a virtual environment, a build's cache or agents' work, whatever its name.
_GENERATED = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", MADE_FILES_RECEIPT})
# A suite in one of these is probably some test's input, or a copy.
_LAST_RESORT = frozenset({"fixtures", "__fixtures__", "testdata", "vendor", "dist", "build"})
_OUR_READERS = (native.read, plugin_eval.read, evals_json.read)
_SUBJECT_FILES = ("SKILL.md", *INSTRUCTION_FILES)
_TO_GET_A_SUITE = (
    "write one with `liftcheck init`, or name an evals/cases.yaml, an evals.json or a folder "
    "of cases"
)


def load(
    paths: Sequence[Path],
    *,
    require_tag: tuple[str, ...] | bool = (),
    custom_keys: frozenset[str] = frozenset(),
    readers: Sequence[Reader] = (),
) -> Loaded:
    """Reads every suite under `paths`. Bad content, and a path with no suite, are Problems."""
    by_identity: dict[object, Loaded] = {}
    for path in paths:
        for loaded in _suites_at(path, readers, Search(path, path, require_tag, custom_keys)):
            # Paths that overlap find the same suite.
            identity = [(s.path, s.format, *(c.id for c in s.cases)) for s in loaded.suites]
            by_identity.setdefault((*identity, loaded.problems), loaded)
    distinct = by_identity.values()
    suites = [_noting_no_subject(suite) for loaded in distinct for suite in loaded.suites]
    return Loaded(
        _sharing_private_files(suites),
        tuple(_in_order(problem for loaded in distinct for problem in loaded.problems)),
        sum(loaded.suite_count for loaded in distinct),
        sum(loaded.case_count for loaded in distinct),
    )


def _suites_at(given: Path, readers: Sequence[Reader], search: Search) -> list[Loaded]:
    """Reads the suites at one path, or else says why there is none."""
    if not os.path.exists(given):  # noqa: PTH110
        message, hint = "no such file or folder", "give a skill, a plugin or an evals folder"
        return [Loaded(problems=(Place(shown(given)).error("no-suite", message, hint),))]
    path = Path(os.path.realpath(given.parent if given.name == "SKILL.md" else given))
    path = locate.as_on_disk(path)
    top = locate.top_of(path)
    start = path.parent if path.name in _SUBJECT_FILES else path
    walk = _Walk(readers, structs.replace(search, start=start, top=top))
    results = walk.results
    if start != path:
        results = [own for loaded in results if (own := _about(loaded, path)).suites]
    elif not results and path != top and (path.suffix == ".md" or locate.is_skill_or_plugin(path)):
        # Its suite may be kept elsewhere in the repository.
        anywhere = _Walk(readers, structs.replace(search, start=top, top=top)).results
        results = [loaded for loaded in anywhere if any(s.subject == path for s in loaded.suites)]
    problems = [_of_another_tool(tool, files) for tool, files in walk.other_tools.items()]
    if not any(loaded.suite_count or has_errors(loaded.problems) for loaded in results):
        message = "no suite found here" if start.is_dir() else "this file is not a suite"
        problems = [structs.replace(p, code="no-suite", severity="error") for p in problems]
        problems = problems or [Place(shown(path)).error("no-suite", message, _TO_GET_A_SUITE)]
    return [*results, Loaded(problems=tuple(problems))]


def _of_another_tool(tool: str, files: list[Path]) -> Problem:
    first = min(files, key=lambda file: len(file.parts))
    more = f", with {count(len(files) - 1, 'more file')}," if files[1:] else ""
    message = f"this file{more} is in the format of {tool}, which liftcheck does not read"
    hint = f"run it with {tool}, or write its cases as an evals.json or with liftcheck init"
    return Place(shown(first)).warning("not-run", message, hint)


class _Walk:
    """Searches one path. `added_readers` are those of other packages."""

    def __init__(self, added_readers: Sequence[Reader], search: Search) -> None:
        self.results: list[Loaded] = []
        # The files that no reader took, by the tool that they are for.
        self.other_tools: dict[str, list[Path]] = {}
        self._added_readers = added_readers
        self._readers = (*_OUR_READERS, *added_readers)
        self._search = search
        self._taken: set[Path] = set()
        self._seen: set[str] = set()
        self._links: list[Path] = []
        self._last_resort: list[Path] = []
        if not search.start.is_dir():
            self._offer_file(search.start)
            return
        self._descend(search.start)
        # Links come last, so that a suite is found under its own name.
        for link in self._links:
            self._descend(link)
        if not self.results:
            for folder in self._last_resort:
                self._descend(folder)

    def _descend(self, start: Path) -> None:
        waiting = [start]
        while waiting:
            folder = waiting.pop()
            if folder in self._taken or (real := os.path.realpath(folder)) in self._seen:
                continue
            self._seen.add(real)
            entries = self._listed(folder)
            if folder != start and not _GENERATED.isdisjoint(entry.name for entry in entries):
                continue
            for reader in self._readers if entries else ():
                self._offer(reader, folder)
            if folder not in self._taken:
                waiting += reversed([path for entry in entries if (path := self._meet(entry))])

    def _listed(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                return sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if folder.name == "evals" or folder == self._search.start:
                self.results.append(Loaded(problems=(unreadable(folder, error),)))
            return []

    def _meet(self, entry: os.DirEntry[str]) -> Path | None:
        """Offers a file to the readers; returns a folder that is to be searched next."""
        name = entry.name
        if not os.path.isdir(entry):  # noqa: PTH112
            is_table = name.lower().endswith(TABLE_SUFFIXES) and "/evals/" in entry.path
            if (is_table or name.lower().endswith(DATA_SUFFIXES)) and not name.startswith("."):
                self._offer_file(Path(entry.path))
            return None
        path = Path(entry.path)
        if name in locate.SKIPPED_FOLDERS or entry.path.endswith("/.claude/worktrees"):
            return None
        start = self._search.start
        if name in FIXTURE_FOLDERS and "evals" in (start.name, *path.relative_to(start).parts):
            return None
        if entry.is_symlink():
            if path.resolve().is_relative_to(self._search.top):
                self._links.append(path)
        elif name in _LAST_RESORT and not locate.is_skill_or_plugin(path):
            self._last_resort.append(path)
        else:
            return path
        return None

    def _offer_file(self, file: Path) -> None:
        if file in self._taken:
            return
        tool = other_tools.tool_of(file)
        readers = self._added_readers if tool else self._readers
        if not any(self._offer(reader, file) for reader in readers) and tool:
            self.other_tools.setdefault(tool, []).append(file)

    def _offer(self, reader: Reader, path: Path) -> bool:
        try:
            claim = reader(path, self._search)
        except OSError as error:
            claim = Claim(Loaded(problems=(unreadable(Path(error.filename or path), error),)))
        if claim is not None:
            self.results.append(claim.loaded)
            self._taken.update(claim.taken)
        return claim is not None


def _about(loaded: Loaded, file: Path) -> Loaded:
    """Keeps the suites of the instruction file that the user named."""
    suites = tuple(
        structs.replace(suite, subject=file)
        for suite in loaded.suites
        if suite.subject in locate.instruction_files(file.parent)
    )
    problems = (p for p in loaded.problems if (p.code, p.severity) != ("two-subjects", "warning"))
    return structs.replace(loaded, suites=suites, problems=tuple(problems))


def _noting_no_subject(suite: Suite) -> Suite:
    """Warns where another tool's suite has no subject. One of ours may be only for `grade`."""
    if suite.format == "native" or suite.subject or suite.instructions or suite.tools:
        return suite
    message = "no skill or plugin was found for this suite, so `run` has nothing to compare"
    hint = 'name one with --subject PATH, or with "skill_path" in an evals.json'
    problem = Place(shown(suite.path)).warning("no-subject", message, hint)
    return structs.replace(suite, check_only=(*suite.check_only, problem))


def _sharing_private_files(suites: list[Suite]) -> tuple[Suite, ...]:
    """Hides each suite's files from the arms of every other suite of the same subject."""
    private: dict[Path | None, dict[Path, None]] = {}
    for suite in suites:
        private.setdefault(suite.subject or suite.root, {}).update(dict.fromkeys(suite.private))
    return tuple(structs.replace(s, private=tuple(private[s.subject or s.root])) for s in suites)


def _in_order(problems: Iterable[Problem]) -> Iterator[Problem]:
    """Sorts the problems, and names once a key that many cases of a file carry."""
    alike: dict[object, list[Problem]] = {}
    for problem in sorted(dict.fromkeys(problems), key=attrgetter("file", "line")):
        # In a spreadsheet, the name of a column stands for a key of every case.
        in_sheet = problem.file.lower().endswith(TABLE_SUFFIXES)
        is_column = in_sheet and problem.code in ("misspelt-key", "no-check", "no-prompt")
        repeats = is_column or (problem.severity, problem.code) == ("warning", "unknown-key")
        # What follows the name of the case.
        fault = problem.message.rpartition('": ')[2]
        alike.setdefault((problem.file, fault) if repeats else problem, []).append(problem)
    for first, *rest in alike.values():
        also = f", here and {count(len(rest), 'more time')}" if rest else ""
        yield structs.replace(first, message=first.message + also)
