"""A project's recent commits, each with its files sorted into tests, code and the rest."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from liftcheck import limits
from liftcheck.authoring.init.from_commits.unfit import NO_CANDIDATE, UnfitError
from liftcheck.checks.test_evidence import holds_tests
from liftcheck.diagnostics import UsageError, shown
from liftcheck.formats.fixtures import inner_path
from liftcheck.model.content import File, Json
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Suite
from liftcheck.subjects.git import Entry, Git, repository_top
from liftcheck.system import folders
from liftcheck.text import decode_lossy

_TOO_LARGE = "the change is too large"
_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
_WORKSPACE_FILES = ("pnpm-workspace.yaml", "go.work")
_WORKSPACE = re.compile(rb'^\[(tool\.uv\.)?workspace\]|"workspaces"\s*:', re.M)
_SOURCE = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|cs|swift|exs?|dart|lua|sh"
    r"|[ch](c|pp)?)$"
)
_DOCUMENT = re.compile(r"\.(md|mdx|rst|adoc)$|^(docs?|examples?|bench(es|marks?)?|\.github)/", re.I)
_TEST_FOLDER = re.compile(
    r"(^|/)(tests?|specs?|e2e|test_?data|__(tests|snapshots|mocks|fixtures)__)/", re.I
)
_TEST_NAME = re.compile(r"(^|/)(conftest\.py|tests?\.\w+)$|[._-](test|spec|test-d)\.[\w.]+$")
_DATA_FOLDER = re.compile(r"(^|/)_*(fixtures?|test_?data|snapshots|mocks)_*/", re.I)
_COMMENT = re.compile(r"#|//|/?\*|>>>|\.\.\. ")
_PLAIN_MODES = ("100644", "100755", "000000")


class Commit(NamedTuple):
    """Paths start from the project's folder. A renamed file is a deleted one and a new one."""

    hash: str
    parent: str
    message: str
    # Test files with their helpers and data, and those of them that a runner is to be given.
    tests: tuple[Entry, ...]
    runnable: tuple[str, ...]
    deleted_tests: tuple[str, ...]
    code: tuple[Entry, ...]
    # Neither code nor tests, such as settings and documents.
    others: tuple[Entry, ...]
    # The lines of code that it adds and does not merely move, less comments and indentation.
    new_lines: Sequence[str] = ()

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def changes_settings(self) -> bool:
        return not all(_DOCUMENT.search(entry.name) for entry in self.others)


def is_deleted(entry: Entry) -> bool:
    return entry.mode == "000000"


def lines_of(patch: str, sign: str) -> list[str]:
    """Picks the lines that a patch adds or removes, less comments and indentation."""
    marked = (line for line in patch.split("\n") if line[:1] == sign and line[:4] != f"{sign * 3} ")
    lines = (line[1:].strip() for line in marked)
    return [line for line in lines if line and not _COMMENT.match(line) and "\0" not in line]


class CommitTree:
    """The project's files at one commit."""

    def __init__(self, git: Git, tree: str) -> None:
        self._git, self._tree = git, tree
        self.entries = {entry.name: entry for entry in git.entries(tree)}

    def text(self, name: str) -> str:
        """Reads a file. One that is not there is empty."""
        entry = self.entries.get(name)
        return decode_lossy(self._git.content(entry)) if entry and entry.kind == "blob" else ""

    def data(self, name: str) -> Json:
        """Reads a manifest. One that is not there, or is invalid, is empty."""
        with suppress(ValueError):
            data = (json.loads if name.endswith(".json") else tomllib.loads)(self.text(name))
            return data if isinstance(data, dict) else {}
        return {}

    def holds(self, phrase: str) -> bool:
        """Whether any file has this word or phrase."""
        with suppress(UsageError):  # It fails where it finds nothing.
            return not self._git.run("grep", "-qwIF", "-e", phrase, self._tree)
        return False


class History:
    """Reads the commits of the project that a suite's subject belongs to, and writes nothing."""

    def __init__(self, suite: Suite, env: Mapping[str, str]) -> None:
        top = repository_top(suite.root)
        if top is None:
            hint = "run it in a clone of the project, or leave --from-commits out"
            raise UsageError(f"{shown(suite.root)} is not in a git repository", hint)
        self._git = Git(top, env)
        self.is_shallow = self._git.run("rev-parse", "--is-shallow-repository").strip() == b"true"
        # Each step asks for the same few trees, and a tree may be large.
        self.tree = lru_cache(maxsize=4)(lambda commit: CommitTree(self._git, self._tree(commit)))
        is_skill = bool(suite.subject and suite.subject.is_dir())
        self.folder = top if is_skill else _project_folder(suite.root, top)
        self._prefix = _inside(self.folder, top)
        # An instruction file is about the code below it, unless it lies in a folder like .claude.
        scope = "" if is_skill else _inside(suite.root, self.folder)
        self._scope = re.sub(r"(^|(?<=/))\..*", "", scope)
        own = (path for path in (suite.root / "evals", suite.subject) if path and path != top)
        self._own = tuple(_inside(p, self.folder) for p in own if self.folder in p.parents)

    def recent(self) -> list[str]:
        """Lists the newest commits that have one parent."""
        if not self._git.lookup("HEAD"):
            return []
        options = (f"--max-count={limits.COMMITS_SEARCHED}", "--min-parents=1", "--max-parents=1")
        scope = filter(None, [self._prefix + self._scope])
        return self._git.run("rev-list", *options, "HEAD", "--", *scope).decode().split()

    def read(self, commit: str) -> Commit:
        """Sorts a commit's files. Raises UnfitError if they cannot make a task."""
        changed = [entry for entry in self._changed(commit) if not self._is_own(entry.name)]
        tests = [entry for entry in changed if self._is_test(entry)]
        rest = [entry for entry in changed if entry not in tests]
        code = [e for e in rest if _SOURCE.search(e.name) and not _DOCUMENT.search(e.name)]
        written = [entry for entry in tests if not is_deleted(entry)]
        if not (written and any(entry.name.startswith(self._scope) for entry in code)):
            raise UnfitError(NO_CANDIDATE)
        if len(code) + len(tests) > limits.TASK_FILES:
            raise UnfitError(_TOO_LARGE, f"over {limits.TASK_FILES} files")
        for entry in changed:
            if entry.mode not in _PLAIN_MODES or inner_path(entry.name) != entry.name:
                raise UnfitError("a submodule, a link or an odd name changed", entry.name)
        printed = self._git.run("rev-list", "-1", "--encoding=UTF-8", "--format=%P%n%B", commit)
        _, parent, message = decode_lossy(printed).split("\n", 2)
        read = Commit(
            commit,
            parent,
            message.replace("\r\n", "\n").strip(),
            tuple(written),
            tuple(entry.name for entry in written if self._is_runnable(entry)),
            tuple(entry.name for entry in tests if is_deleted(entry)),
            tuple(code),
            tuple(entry for entry in rest if entry not in code),
        )
        patch = self.patch(read, code)
        removed = set(lines_of(patch, "-"))
        new_lines = [line for line in lines_of(patch, "+") if line not in removed]
        if len(new_lines) > limits.TASK_LINES:
            raise UnfitError(_TOO_LARGE, f"over {limits.TASK_LINES} lines of new code")
        return read._replace(new_lines=new_lines)

    def patch(self, commit: Commit, entries: Iterable[Entry], context: int = 0) -> str:
        names = [entry.name for entry in entries]
        trees = self._tree(commit.parent), self._tree(commit.hash)
        return decode_lossy(
            self._git.run("diff-tree", "-r", "-M", f"-U{context}", *trees, "--", *names)
        )

    def files(self, commit: Commit) -> dict[str, File]:
        """Reads the files that a commit wrote, with their line endings, as a checkout has them."""
        written = [e for e in (*commit.tests, *commit.code, *commit.others) if not is_deleted(e)]
        with folders.temporary_folder() as scratch:
            self._git.check_out(written, scratch / "files", lfs=True)
            return {
                e.name: File(e.name, (scratch / "files" / e.name).read_bytes(), e.mode == "100755")
                for e in written
            }

    def changes_to(self, names: Iterable[str], commit: str) -> list[str]:
        """Lists the commits up to this one that changed one of the files, the newest first."""
        paths = [self._prefix + name for name in names]
        options = (f"--max-count={limits.VERSIONS_SEARCHED}", "--first-parent")
        return self._git.run("rev-list", *options, commit, "--", *paths).decode().split()

    def _tree(self, commit: str) -> str:
        return f"{commit}:{self._prefix}"

    def _changed(self, commit: str) -> Iterator[Entry]:
        try:
            listed = self._git.run(
                "diff-tree", "-r", "-z", self._tree(f"{commit}^"), self._tree(commit)
            )
        except UsageError:
            if self._prefix:  # The project's folder is new in this commit.
                return
            raise
        fields = os.fsdecode(listed).split("\0")
        for about, name in zip(fields[::2], fields[1::2], strict=False):
            old_mode, mode, old_hash, new_hash, _ = about[1:].split()
            mode = mode if old_mode in _PLAIN_MODES else old_mode
            yield Entry(mode, "blob", old_hash if mode == "000000" else new_hash, name)

    def _is_own(self, name: str) -> bool:
        """Whether the file is the suite's or the subject's, which no trial starts with."""
        return PurePosixPath(name).name in INSTRUCTION_FILES or f"{name}/".startswith(self._own)

    def _is_test(self, entry: Entry) -> bool:
        if _TEST_FOLDER.search(entry.name) or _TEST_NAME.search(entry.name):
            return True
        # Code about tests has such names too.
        return PurePosixPath(entry.name).name.startswith("test_") and self._holds_tests(entry)

    def _is_runnable(self, entry: Entry) -> bool:
        name = entry.name
        if not _SOURCE.search(name) or _DATA_FOLDER.search(name):
            return False
        return bool(re.search(r"_test\.go$|\.(test|spec)\.", name)) or self._holds_tests(entry)

    def _holds_tests(self, entry: Entry) -> bool:
        is_file = entry.mode in _PLAIN_MODES
        return is_file and holds_tests(File(entry.name, self._git.content(entry)))


def _inside(path: Path, folder: Path) -> str:
    """Spells the path from the folder, with a slash at its end. Empty for the folder itself."""
    return "".join(f"{part}/" for part in path.relative_to(folder).parts)


def _project_folder(start: Path, top: Path) -> Path:
    """Finds the nearest folder with a manifest, or the workspace that it is a member of."""
    upwards = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
    manifests = [f / name for f in upwards for name in _MANIFESTS if (f / name).is_file()]
    workspaces = [f for f in upwards if any((f / name).is_file() for name in _WORKSPACE_FILES)]
    workspaces += [file.parent for file in manifests if _WORKSPACE.search(file.read_bytes())]
    return next(iter([*workspaces, *(file.parent for file in manifests)]), top)
