"""The arms of a comparison: the working tree, a commit, or a folder that holds an old copy."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from msgspec import structs

from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.model.agent import Abilities, Isolation
from liftcheck.model.subject import INSTRUCTION_FILES, Arm, OldCode, Toolset
from liftcheck.model.suite import Source, Suite
from liftcheck.subjects import old_copy, old_program, reading
from liftcheck.subjects.differences import TreeDiff
from liftcheck.subjects.git import Git, NoOldVersion, repository_top
from liftcheck.subjects.old_places import as_old_copy, moved_from
from liftcheck.subjects.sources import SourceReader, entry_files
from liftcheck.subjects.tree import Tree
from liftcheck.system.folders import temporary_folder


class NewSubject(NoOldVersion):
    """The subject did not exist in the old version."""

    def __init__(self, what: str, against: str, instead: str = "without") -> None:
        hint = f"use --against {instead}, or name a commit that has it"
        super().__init__(f"{what} is new: it did not exist in {against}", hint)


def without(candidate: Arm) -> Arm:
    """Makes the arm that lacks the text. The tools stay, as the setting in which it is tested."""
    return Arm("without", None, candidate.toolset)


class Versions:
    """Keeps old checkouts until it is left, since live tools run from them."""

    def __init__(self, timeout: float | None, env: Mapping[str, str], isolation: Isolation) -> None:
        self._env = env
        self._sources = SourceReader(timeout, env, isolation)
        self._folders = ExitStack()
        self._repositories: dict[Path, Git] = {}
        self._commits: dict[tuple[Path, str], Tree] = {}
        self._subject_trees: dict[tuple[Path, str], Tree] = {}
        self._runnable: dict[Tree, Tree] = {}
        self._differences: dict[Path, TreeDiff] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._folders.close()

    async def working(self, suite: Suite) -> Arm:
        tree = reading.working_tree(suite, suite.root)
        subject = (
            await self._sources.instructions(suite, suite.instructions, tree)
            if suite.instructions
            else reading.read_subject(suite, self._env)
        )
        toolset = await self._sources.tools(suite, suite.tools, tree) if suite.tools else None
        return Arm("working tree", subject, toolset)

    async def at(self, suite: Suite, against: str) -> Arm:
        """Reads the version that a git ref or a folder holds. Raises NoOldVersion."""
        label, subject = against, None
        if suite.instructions:
            with self._old_source(suite, suite.instructions, against) as tree:
                subject = await self._sources.instructions(suite, suite.instructions, tree)
        elif suite.subject:
            path, tree = reading.text_path(suite), self.subject_tree(suite, against)
            if not reading.is_version_of(tree.at(path), path):
                raise NewSubject(shown(path), against)
            subject = reading.read_files(suite, tree, self._env)
            label += f" ({shown(tree.moved[1])})" if tree.moved else ""
        elif not suite.tools:
            raise NoOldVersion(
                f'the suite has no text under test to look for in "{against}"',
                "name one with --subject, or in the suite: `subject`, `instructions` or `tools`",
            )
        try:
            return Arm(label, subject, await self._old_tools(suite, against))
        except NoOldVersion:
            if subject is None:
                raise
            # It is the text that is compared; the old one may have the same tools.
            return Arm(label, subject, (await self.working(suite)).toolset)

    def code_at(
        self, suite: Suite, against: str, abilities: Abilities
    ) -> tuple[OldCode, list[Path]]:
        """Makes the old version that a command can run from, and lists the files that differ."""
        landmarks = entry_files(suite, suite.instructions) if suite.instructions else []
        old = self.old_tree(suite, against, *landmarks)
        git, into = self.git(old.working), self._new_folder(old)
        return old_program.old_code(suite, abilities, old, against, git, into)

    def subject_tree(self, suite: Suite, against: str) -> Tree:
        """Fetches the old version of the subject's files, wherever they then lay."""
        path = reading.text_path(suite)
        if (path, against) not in self._subject_trees:
            tree = self.old_tree(suite, against, path)
            _fetch_subject(tree, path)
            if tree.commit and not reading.is_version_of(tree.at(path), path):
                earlier = moved_from(path, suite, self.git(tree.working), tree.commit)
                tree = replace(tree, moved=(path, earlier) if earlier else None)
                _fetch_subject(tree, path)
            self._subject_trees[path, against] = tree
        return self._subject_trees[path, against]

    def differences(self, old: Tree) -> TreeDiff:
        """Compares the working tree with `old`, which has to be a commit's."""
        if old.folder not in self._differences:
            self._differences[old.folder] = TreeDiff(self.git(old.working), old)
        return self._differences[old.folder]

    def git(self, top: Path) -> Git:
        """Gives one Git for each repository, so that a ref is looked up once for all suites."""
        if top not in self._repositories:
            self._repositories[top] = Git(top, self._env)
        return self._repositories[top]

    def old_tree(self, suite: Suite, against: str, *landmarks: Path) -> Tree:
        """Finds the version that `against` names, of the repository around the `landmarks`.

        A folder has to hold one of them. By default, that is the suite's root.
        """
        landmarks = landmarks or (suite.root.resolve(),)
        sought = landmarks[0]
        working = reading.working_tree(suite, sought if sought.exists() else suite.root)
        given = Path(os.path.expanduser(against))  # noqa: PTH111 (no error for an unknown user)
        on_disk = bool(against) and os.path.exists(given)  # noqa: PTH110 (a ref may be too long)
        copies = (as_old_copy(given.resolve(), path, working) for path in landmarks if on_disk)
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
        if (key := (working.working, commit)) not in self._commits:
            git, into = self.git(working.working), self._new_folder(working)
            self._commits[key] = old_copy.from_commit(git, commit, into)
        return self._commits[key]

    def _commit(self, working: Tree, ref: str) -> str:
        if repository_top(working.working) is None:
            raise NoOldVersion(
                f'"{ref}" is not a folder, and {shown(working.working)} is not in a git repository',
                "commit the old text to a git repository, or give a folder that holds it",
            )
        return self.git(working.working).commit_of(ref)

    def _new_folder(self, tree: Tree) -> Path:
        scratch = self._folders.enter_context(temporary_folder())
        return scratch.resolve() / (tree.working.name or "root")

    async def _old_tools(self, suite: Suite, against: str) -> Toolset | None:
        if suite.tools is None:
            return None
        with self._old_source(suite, suite.tools, against) as tree:
            if suite.tools.how != "url":
                return await self._sources.tools(suite, suite.tools, tree)
        # A server at an address has only one version.
        return (await self.working(suite)).toolset

    @contextmanager
    def _old_source(self, suite: Suite, source: Source, against: str) -> Iterator[Tree]:
        """Gives the old version that a source is fetched from, and explains a failure there."""
        root, files = suite.root.resolve(), entry_files(suite, source)
        tree = self.old_tree(suite, against, *files)
        if source.how in ("command", "python"):
            tree = self._made_runnable(tree)
            tree.at(root).mkdir(parents=True, exist_ok=True)
        try:
            yield tree
        except SuiteError as error:
            absent = [file for file in files if not tree.at(file).exists()]
            ignored = self.git(reading.working_tree(suite, root).working).ignored()
            if built := [file for file in absent if not ignored.isdisjoint((file, *file.parents))]:
                raise NoOldVersion(
                    f"git ignores {shown(built[0])}, so {against} does not have it",
                    "run the source instead, or build first, as in `npm run build >&2 && node ...`",
                ) from None
            if absent or error.problems[0].code == "subject-missing":
                what = shown(absent[0]) if absent else source.value
                instead = "none" if source is suite.tools else "without"
                raise NewSubject(what, against, instead) from None
            raise SuiteError(
                structs.replace(problem, message=f"in {against}, {problem.message}")
                for problem in error.problems
            ) from None

    def _made_runnable(self, old: Tree) -> Tree:
        """Writes all of an old version, with today's installed packages."""
        if old not in self._runnable:
            if old.commit:
                old.fetch(old.folder)
                old_copy.lend_dependencies(old)
                self._runnable[old] = old
            else:
                self._runnable[old] = old_copy.from_folder(old, self._new_folder(old))
        return self._runnable[old]


def _fetch_subject(tree: Tree, path: Path) -> None:
    main = reading.marker(path)
    if main and main != path and main.name in INSTRUCTION_FILES:
        # The folder of an instruction file is often the whole repository.
        names = (*INSTRUCTION_FILES, *reading.MANIFESTS, "SKILL.md")
        tree.fetch(*(tree.at(path) / name for name in names))
    else:
        tree.fetch(tree.at(path))
