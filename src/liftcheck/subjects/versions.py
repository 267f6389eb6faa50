"""The arms of a comparison: the working tree, a commit, or a folder that holds an old copy."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.model.agent import Abilities, Isolation
from liftcheck.model.content import digest
from liftcheck.model.subject import INSTRUCTION_FILES, Arm, OldCode, Subject, Toolset
from liftcheck.model.suite import Source, Suite
from liftcheck.subjects import old_copy, old_program, reading, sources
from liftcheck.subjects.differences import TreeDiff
from liftcheck.subjects.git import Git, NoOldVersion, RememberingGit, repository_top
from liftcheck.subjects.tree import DEPENDENCY_FOLDERS, Tree
from liftcheck.system.folders import temporary_folder
from liftcheck.text import decode_lossy

if TYPE_CHECKING:
    import asyncio

# As git has it for a renamed file.
_LEAST_LIKENESS = 0.5


class NewSubject(NoOldVersion):
    """The subject did not exist in the old version."""


def without(candidate: Arm) -> Arm:
    """Makes the arm that lacks the text. The tools stay, as the setting in which it is tested."""
    return Arm("without", None, candidate.toolset)


class Versions:
    """Keeps old checkouts until it is left, since live tools run from them."""

    def __init__(self, timeout: float | None, env: Mapping[str, str], isolation: Isolation) -> None:
        self.env = env
        self._isolation = isolation
        # The limit is meant for trials, which may be far shorter or longer than a start-up.
        least, most = limits.FETCH_SECONDS_RANGE
        self._seconds = min(max(timeout or limits.FETCH_SECONDS, least), most)
        self._folders = ExitStack()
        self._copies: dict[tuple[Path, str | Path], Tree] = {}
        self._subject_trees: dict[tuple[Path, str], Tree] = {}
        self._differences: dict[Tree, TreeDiff] = {}
        self._repositories: dict[Path, Git] = {}
        self._runnable: set[Tree] = set()
        self._toolsets: dict[tuple[Path, Tree], Toolset] = {}
        self._prompts: dict[tuple[Path, Tree], Subject] = {}
        self._locks: dict[tuple[Path, Tree], asyncio.Lock] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._folders.close()

    async def working(self, suite: Suite) -> Arm:
        subject = await self._subject(suite, reading.working_tree(suite, reading.text_path(suite)))
        toolset = await self._toolset(suite, reading.working_tree(suite, suite.root))
        return Arm("working tree", subject, toolset)

    async def at(self, suite: Suite, ref_or_folder: str) -> Arm:
        has_text = bool(suite.subject or suite.instructions)
        if not has_text and not suite.tools:
            raise NoOldVersion(
                f'the suite has no text under test to look for in "{ref_or_folder}"',
                "name one with --subject, or in the suite: `subject`, `instructions` or `tools`",
            )
        subject = await self._old_subject(suite, ref_or_folder) if has_text else None
        try:
            toolset = await self._old_toolset(suite, ref_or_folder)
        except NoOldVersion:
            if not has_text:
                raise
            # It is the text that is compared; the old one may have the same tools.
            toolset = (await self.working(suite)).toolset
        moved = self.subject_tree(suite, ref_or_folder).moved if subject and subject.files else None
        label = f"{ref_or_folder} ({shown(moved[1])})" if moved else ref_or_folder
        return Arm(label, subject, toolset)

    def code_at(
        self, suite: Suite, against: str, abilities: Abilities
    ) -> tuple[OldCode, list[Path]]:
        """Makes the old version that a command can run from, and lists the files that differ.

        Beside `instructions`, the command's own files stay today's, as they are not under test.
        """
        entry_files = _entry_files(suite, suite.instructions) if suite.instructions else []
        old = self.old_tree(suite, against, *entry_files or [suite.root.resolve()])
        old.fetch(old.folder)
        program = _inside(old, abilities.program.files)
        ignored = _inside(old, Git(old.working, self.env).ignored())
        copy = old_program.runnable_copy(
            old, self._new_folder(old), program, suite.private, ignored
        )
        for file in _inside(old, abilities.command_files or ()):
            if suite.instructions and file not in entry_files:
                old_program.lend(copy, file, as_link=file not in program)
            elif not copy.at(file).exists():
                raise NoOldVersion(
                    f"the command names {shown(file)}, which {against} does not have",
                    "commit it, or run the source in place of what is built from it",
                )
        edited = old_program.edited(copy, program)
        if suite.instructions:
            for file in [file for file, before in edited.items() if before is None]:
                old_program.lend(copy, file, as_link=False)
                del edited[file]
        version = digest(old.commit, [(shown(file), before) for file, before in edited.items()])
        code = OldCode(version, str(copy.working), str(copy.folder), bool(old.commit))
        return code, list(edited)

    def subject_tree(self, suite: Suite, against: str) -> Tree:
        """Fetches the old version of the subject's files, wherever they then lay."""
        path = reading.text_path(suite)
        if (path, against) not in self._subject_trees:
            tree = self.old_tree(suite, against, path)
            _fetch_subject(tree, path)
            if tree.commit and not reading.is_version_of(tree.at(path), path):
                earlier = _moved_from(path, suite, self.git(tree.working), tree.commit)
                tree = replace(tree, moved=(path, earlier) if earlier else None)
                _fetch_subject(tree, path)
            self._subject_trees[path, against] = tree
        return self._subject_trees[path, against]

    def differences(self, old: Tree) -> TreeDiff:
        if old not in self._differences:
            self._differences[old] = TreeDiff(old, self.env)
        return self._differences[old]

    def git(self, top: Path) -> Git:
        """Gives one Git for each repository, so that a ref is looked up once for all suites."""
        if top not in self._repositories:
            self._repositories[top] = RememberingGit(top, self.env)
        return self._repositories[top]

    def old_tree(self, suite: Suite, against: str, *landmarks: Path) -> Tree:
        """Finds the version that `against` names, of the repository around the `landmarks`.

        A folder has to hold one of them.
        """
        sought = landmarks[0]
        working = reading.working_tree(suite, sought if sought.exists() else suite.root)
        given = Path(os.path.expanduser(against))  # noqa: PTH111 (no error for an unknown user)
        on_disk = bool(against) and os.path.exists(given)  # noqa: PTH110 (a ref may be too long)
        copies = (_as_old_copy(given.resolve(), path, working) for path in landmarks if on_disk)
        copy = next(filter(None, copies), None)
        try:
            commit = self._commit(working, against)
        except UsageError:
            if copy:
                return copy
            if on_disk:
                raise NoOldVersion(
                    f'"{against}" holds no version of {shown(sought)}',
                    "give the old subject's own folder, or an old copy of the repository",
                ) from None
            raise
        if copy and not given.is_absolute():
            raise UsageError(
                f'"{against}" is both a folder and a git ref',
                f'write "./{against}" for the folder, or "{against}^0" for the ref',
            )
        key = (working.working, commit)
        if key not in self._copies:
            self._copies[key] = old_copy.from_commit(
                self.git(working.working), commit, self._new_folder(working)
            )
        return self._copies[key]

    def _commit(self, working: Tree, ref: str) -> str:
        if repository_top(working.working) is None:
            raise NoOldVersion(
                f'"{ref}" is not a folder, and {shown(working.working)} is not in a git repository',
                "commit the old text to a git repository, or give a folder that holds it",
            )
        return self.git(working.working).commit_of(ref)

    def _new_folder(self, tree: Tree) -> Path:
        return Path(self._folders.enter_context(temporary_folder())).resolve() / (
            tree.working.name or "root"
        )

    async def _old_subject(self, suite: Suite, against: str) -> Subject | None:
        if suite.instructions:
            tree = self._tree_for(suite, suite.instructions, against)
            try:
                return await self._subject(suite, tree)
            except SuiteError as error:
                raise _in_old_version(
                    error, suite, suite.instructions, tree, against, self.env
                ) from None
        path = reading.text_path(suite)
        tree = self.subject_tree(suite, against)
        if not reading.is_version_of(tree.at(path), path):
            raise _new(shown(path), against, "without")
        return await self._subject(suite, tree)

    async def _old_toolset(self, suite: Suite, against: str) -> Toolset | None:
        if suite.tools is None:
            return None
        tree = self._tree_for(suite, suite.tools, against)
        if suite.tools.how == "url":
            return await self._toolset(suite, reading.working_tree(suite, suite.root))
        try:
            return await self._toolset(suite, tree)
        except SuiteError as error:
            raise _in_old_version(error, suite, suite.tools, tree, against, self.env) from None

    def _tree_for(self, suite: Suite, source: Source, against: str) -> Tree:
        root = suite.root.resolve()
        tree = self.old_tree(suite, against, *_entry_files(suite, source) or [root])
        if source.how in ("file", "url"):
            return tree
        tree.fetch(tree.folder)
        if tree not in self._copies.values():
            key = (tree.working, tree.folder)
            if key not in self._copies:
                self._copies[key] = old_copy.from_folder(tree, self._new_folder(tree))
            tree = self._copies[key]
        if tree not in self._runnable:
            old_copy.lend_dependencies(tree)
            self._runnable.add(tree)
        tree.at(root).mkdir(parents=True, exist_ok=True)
        return tree

    async def _subject(self, suite: Suite, tree: Tree) -> Subject | None:
        if suite.instructions is None:
            return reading.read_files(suite, tree, self.env)
        async with self._fetching(suite, tree):
            key = (suite.path, tree)
            if key not in self._prompts:
                self._prompts[key] = await sources.fetch_instructions(
                    suite, suite.instructions, tree, self._seconds, self._isolation
                )
            return self._prompts[key]

    async def _toolset(self, suite: Suite, tree: Tree) -> Toolset | None:
        if suite.tools is None:
            return None
        async with self._fetching(suite, tree):
            key = (suite.path, tree)
            if key not in self._toolsets:
                self._toolsets[key] = await sources.fetch_tools(
                    suite, suite.tools, tree, self._seconds, self.env, self._isolation
                )
            return self._toolsets[key]

    def _fetching(self, suite: Suite, tree: Tree) -> "asyncio.Lock":
        """Gives the lock by which overlapping comparisons start the user's code only once."""
        import asyncio

        return self._locks.setdefault((suite.path, tree), asyncio.Lock())


def _inside(tree: Tree, paths: Iterable[str | Path]) -> list[Path]:
    plain = (Path(os.path.normpath(path)) for path in paths)
    return sorted(path for path in plain if path.is_relative_to(tree.working))


def _fetch_subject(tree: Tree, path: Path) -> None:
    main = reading.marker(path)
    if main and main != path and main.name in INSTRUCTION_FILES:
        # The folder of an instruction file is often the whole repository.
        names = (*INSTRUCTION_FILES, *reading.MANIFESTS, "SKILL.md")
        tree.fetch(*(tree.at(path) / name for name in names))
    else:
        tree.fetch(tree.at(path))


def _moved_from(path: Path, suite: Suite, git: Git, commit: str) -> Path | None:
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


def _entry_files(suite: Suite, source: Source) -> list[Path]:
    """Lists the repository's own files that the source names."""
    root = suite.root.resolve()
    if source.how == "file":
        return [Path(os.path.normpath(root / source.value))]
    top = reading.working_tree(suite, root).working
    return [
        file
        for file in sources.named_files(source.value, root)
        if file.is_relative_to(top) and DEPENDENCY_FOLDERS.isdisjoint(file.relative_to(top).parts)
    ]


def _as_old_copy(given: Path, sought: Path, working: Tree) -> Tree | None:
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


def _in_old_version(
    error: SuiteError,
    suite: Suite,
    source: Source,
    tree: Tree,
    against: str,
    env: Mapping[str, str],
) -> UsageError:
    instead = "none" if source is suite.tools else "without"
    tree.fetch(*map(tree.at, _entry_files(suite, source)))
    absent = [file for file in _entry_files(suite, source) if not tree.at(file).exists()]
    ignored = Git(reading.working_tree(suite, suite.root).working, env).ignored() if absent else ()
    for file in absent:
        if any(path in ignored for path in (file, *file.parents)):
            return NoOldVersion(
                f"git ignores {shown(file)}, so {against} does not have it",
                "run the source instead, or build first, as in `npm run build >&2 && node ...`",
            )
    if absent or error.problems[0].code == "subject-missing":
        return _new(shown(absent[0]) if absent else source.value, against, instead)
    return SuiteError(
        structs.replace(problem, message=f"in {against}, {problem.message}")
        for problem in error.problems
    )


def _new(what: str, against: str, instead: str) -> NewSubject:
    return NewSubject(
        f"{what} is new: it did not exist in {against}",
        f"use --against {instead}, or name a commit that has it",
    )
