"""The files that a case's `repo` gives a trial: a commit's, less the suite and the subject."""

import os
import posixpath
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from liftcheck.diagnostics import Problem, SuiteError, UsageError, shown
from liftcheck.model.content import digest
from liftcheck.model.subject import INSTRUCTION_FILES, Subject
from liftcheck.model.suite import Repo, Suite
from liftcheck.subjects import reading
from liftcheck.subjects.git import Entry, Git, repository_top
from liftcheck.subjects.tree import OUT_FILES
from liftcheck.system import copies
from liftcheck.system.folders import upwards
from liftcheck.text import decode_lossy, well_formed

COMMIT_HASH = re.compile(r"[0-9a-f]{7,64}")
# The folder of any suite or run, wherever it lay at that commit.
_SUITE_OR_RUN = re.compile(
    r"((?:.*?/)?evals)/(?:cases/.*|(?:.*/)?(?:(?:cases|triggers|evals|case)\.(?:ya?ml|jsonl?)"
    r"|graders/[^/]+\.md))|((?:.*/)?(?:\.liftcheck(?=/)|liftcheck\.toml$)).*"
)
_COMPONENTS = ("skills", "commands", "agents", "hooks", "output-styles", "references", ".mcp.json")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
# A copy has new inodes, and without those of `core` git would read every file in every trial.
_OWN_SETTINGS = """
[user]
    name = Developer
    email = dev@example.com
[gc]
    auto = 0
[maintenance]
    auto = false
[core]
    checkStat = minimal
    trustctime = false
"""
_WHOLE_HISTORY = 2**31 - 1
_AN_HOUR = 3600


class RepoFiles(NamedTuple):
    git: Git
    entries: tuple[Entry, ...]
    # Parts of the subject that a build may need to find, and so are there, empty.
    emptied: tuple[str, ...]
    # Where an instruction file that is the subject belongs.
    instruction_path: str | None
    # The subject's files that were left out, and submodules.
    left_out: tuple[str, ...]

    def content_hash(self) -> str:
        """Hashes the files. A commit that changed only the suite or the subject has the same."""
        # A name need not be UTF-8.
        entries = [entry._replace(name=well_formed(entry.name)) for entry in self.entries]
        return digest(entries, self.emptied, self.instruction_path)


def main_pages(subject: Subject | None) -> tuple[str, ...]:
    """Lists the texts by which a copy of the subject is known."""
    if subject is None or subject.kind in ("file", "prompt"):
        return (subject.text,) if subject else ()
    return tuple(page.text for page in reading.pages_of(subject).main)


def repo_problems(suite: Suite, env: Mapping[str, str]) -> list[Problem]:
    """Finds the faults of the cases' `repo` that show without the network."""
    problems: list[Problem] = []
    for repo in dict.fromkeys(case.repo for case in suite.cases):
        try:
            if repo and repo.path:
                _local(repo, repo.path, env)
        except SuiteError as error:
            problems += error.problems
    return problems


def repo_files(
    repo: Repo, suite: Suite, subject: Subject | None, clones: Path, env: Mapping[str, str]
) -> RepoFiles:
    """Chooses the commit's files that a trial gets. One from an address is kept in `clones`."""
    top = repo.path
    git, tree = _local(repo, top, env) if top else _fetched(repo, clones, env)
    entries = {entry.name: entry for entry in git.entries(tree)}
    # `own` is all that stands for the subject.
    own, instruction_path = _subject_paths(suite, subject, top)
    if top and instruction_path:
        own |= set(_former_names(top, instruction_path))
    if subject:
        own |= set(_copies(git, tree, entries, subject, own))
    hidden = own | set(_suite_paths(suite, top, entries))
    links = {e.name: os.fsdecode(git.content(e)) for e in entries.values() if e.mode == "120000"}
    own |= _linked(links, own, hidden, suite)
    hidden |= own
    kept = tuple(e for e in entries.values() if e.kind == "blob" and not _among(e.name, hidden))
    if not kept:
        message = f"{repo.ref} has no files in {_name(repo)}, apart from the suite and the subject"
        raise _bad_repo(repo, message, "commit them, or fix the path")
    # Each is named by the highest of the subject's paths that it lies in.
    left_out = sorted({own_steps[-1] for name in entries if (own_steps := _among(name, own))})
    readmes = tuple(name for name in left_out if name.upper().startswith("README."))
    submodules = (entry.name for entry in entries.values() if entry.kind == "commit")
    return RepoFiles(git, kept, readmes, instruction_path, (*left_out, *submodules))


def write_repository(files: RepoFiles, folder: Path, env: Mapping[str, str]) -> None:
    """Makes its one commit from the files, so that no object of the real history comes along."""
    files.git.check_out(files.entries, folder, lfs=True)
    for name in files.emptied:
        (folder / name).touch()
    # Python and git miss an edit that keeps a file's size within the second of its last one.
    earlier = time.time() - _AN_HOUR
    for entry in files.entries:
        os.utime(folder / entry.name, (earlier, earlier), follow_symlinks=False)
    plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    # The commit has one hash on every machine, so that a trial's own commits fit any copy.
    plain |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2024-01-01T12:00:00Z")
    git = Git(folder, {"PATH": env.get("PATH", os.defpath), **plain})
    git.run("init", "-q", "--template=", "--initial-branch=main")
    with (folder / ".git/config").open("a") as settings:
        settings.write(_OWN_SETTINGS)
    git.run("add", "--all", "--force")
    git.run("commit", "-q", "-m", "Initial commit")
    git.run("repack", "-adq", "--window=0")


def _local(repo: Repo, path: Path, env: Mapping[str, str]) -> tuple[Git, str]:
    """Finds the repository, and the commit's tree of that folder."""
    top = repository_top(path)
    if top is None:
        message = f"{shown(path)} is not in a git repository"
        raise _bad_repo(repo, message, "run git init there, and commit")
    git = Git(top, env)
    try:
        commit = git.commit_of(repo.ref)
    except UsageError as error:
        raise _bad_repo(repo, error.message.removesuffix(", nor a folder"), error.hint) from None
    if path == top:
        return git, commit
    folder = path.relative_to(top).as_posix()
    if tree := git.tree_of(commit, folder):
        return git, tree
    raise _bad_repo(repo, f"{repo.ref} has no folder {folder}", "commit it, or fix the path")


def _fetched(repo: Repo, clones: Path, env: Mapping[str, str]) -> tuple[Git, str]:
    """Fetches the commit into a repository that is kept in `clones`."""
    from filelock import FileLock

    folder = clones / f"clone-{digest(repo.url)}"
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    git = Git(folder, {**env, "GIT_TERMINAL_PROMPT": "0"})
    with FileLock(f"{folder}.lock"):
        git.run("init", "-q")
        # A branch or a tag may have moved since the last run.
        if COMMIT_HASH.fullmatch(repo.ref) and (commit := git.lookup(repo.ref)):
            return git, commit
        with suppress(UsageError):
            git.fetch(str(repo.url), f"+{repo.ref}:refs/last", depth=1)
            return git, git.commit_of("refs/last")
        try:
            # A server takes no short hash.
            everything = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
            git.fetch(str(repo.url), *everything, depth=_WHOLE_HISTORY)
        except UsageError as error:
            cause = _CREDENTIALS.sub("", error.message.partition(f"{folder}: ")[2] or error.message)
            message = f"{_name(repo)} cannot be fetched: {cause}"
            raise _bad_repo(repo, message, "try `git ls-remote` on it") from None
    if commit := git.lookup(repo.ref) or git.lookup(f"origin/{repo.ref}"):
        return git, commit
    message = f'"{repo.ref}" is not a commit, branch or tag of {_name(repo)}'
    raise _bad_repo(repo, message, "push it there, or fix the ref")


def _bad_repo(repo: Repo, message: str, hint: str) -> SuiteError:
    return SuiteError([repo.place.error("bad-repo", message, hint)])


def _name(repo: Repo) -> str:
    return shown(repo.path) if repo.path else _CREDENTIALS.sub("", f"{repo.url}")


def _subject_paths(
    suite: Suite, subject: Subject | None, top: Path | None
) -> tuple[set[str], str | None]:
    """Finds the subject's paths in the repository, and where an instruction file is to go."""
    if subject is None:
        return set(), None
    files, path = reading.source_files(suite, subject), reading.text_path(suite)
    paths = list(files.values())
    if subject.kind in ("skill", "plugin") and top and top.is_relative_to(path):
        # The repository is the plugin, and the task is about the rest of it.
        pages = (files[page.path] for page in reading.pages_of(subject).main)
        paths = [*pages, *(path / name for name in (*_COMPONENTS, *reading.MANIFESTS))]
    elif subject.kind in ("skill", "plugin"):
        paths = [path, *(file for file in paths if file.name == "SKILL.md")]
    own = set(_relative([*paths, *(own_path.resolve() for own_path in paths)], top))
    if subject.kind != "file":
        return own, None
    place = next(_relative([files[subject.name]], top), subject.name)
    return own | {place}, place


def _former_names(top: Path, place: str) -> Iterator[str]:
    """Finds where the subject's text may once have stood, as in a CLAUDE.md that now imports it."""
    folder, own_name = posixpath.split(place)
    for name in INSTRUCTION_FILES if own_name in INSTRUCTION_FILES else ():
        file = top / folder / name
        is_other_text = file.is_file() and file.resolve() != (top / place).resolve()
        words = decode_lossy(file.read_bytes()).split() if is_other_text else []
        if words in ([], [f"@{own_name}"], [f"@./{own_name}"]):
            yield posixpath.join(folder, name)


def _copies(
    git: Git, tree: str, entries: Mapping[str, Entry], subject: Subject, own: set[str]
) -> Iterator[str]:
    """Finds installed, generated or older copies, as a .cursorrules that repeats AGENTS.md."""

    @cache
    def text(name: str) -> str:
        return decode_lossy(git.content(entries[name])).replace("\r\n", "\n")

    blobs = [name for name, entry in entries.items() if entry.mode.startswith("100")]
    skills = [name for name in blobs if posixpath.basename(name) == "SKILL.md"]
    then = (name for name in (blobs if subject.kind == "file" else skills) if _among(name, own))
    pages = (*main_pages(subject), *map(text, then))
    for name in skills if subject.skills else ():
        folder = posixpath.dirname(name)
        if reading.skill_name(text(name), posixpath.basename(folder)) in subject.skills:
            yield folder or name
    lines = {line for page in pages for line in copies.telling_lines(page) or [page.strip()]}
    sought = "".join(f"{line}\n" for line in lines if line).encode()
    with suppress(UsageError):  # It fails where it finds nothing.
        listed = git.run("grep", "-lzIF", "-f", "-", tree, stdin=sought) if sought else b""
        for name in (os.fsdecode(line).partition(":")[2] for line in listed.split(b"\0")):
            if copies.DOCUMENT.fullmatch(name) and copies.is_copy(text(name), pages):
                yield (name in skills and posixpath.dirname(name)) or name


def _suite_paths(suite: Suite, top: Path | None, entries: Mapping[str, Entry]) -> Iterator[str]:
    """Yields the files and folders of any suite or run, and this suite's hidden tests."""
    for name in entries:
        if suite_or_run := _SUITE_OR_RUN.fullmatch(name):
            yield suite_or_run[1] or suite_or_run[2]
        elif posixpath.basename(name) == OUT_FILES[0]:
            beside = [posixpath.join(posixpath.dirname(name), out) for out in OUT_FILES]
            yield from beside if beside[1] in entries else ()
    written = [suite.path, *(Path(case.place.file).resolve() for case in suite.cases)]
    written += [path for path in suite.private if path.stem.lower() in ("references", "triggers")]
    home = suite.path if suite.path.is_dir() else suite.path.parent
    yield from _relative([*written, suite.root / "evals", *[home] * (home != suite.root)], top)
    for case in suite.cases:
        # A test that is put back where it came from is the project's own, and may be read.
        files = (file for check in case.checks for file in getattr(check.rule, "files", ()))
        targets = {step for file in files for step in upwards(file.path)}
        yield from (name for name in _relative([*case.test_sources], top) if name not in targets)


def _linked(links: Mapping[str, str], own: set[str], hidden: set[str], suite: Suite) -> set[str]:
    """Finds the links to what is hidden or to the working tree, and the subject's targets."""
    working = repository_top(suite.root) or suite.root
    leads = {
        name: posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        for name, target in links.items()
    }
    linked = {name for name, target in leads.items() if Path(target).is_relative_to(working)}
    while True:
        more = {name for name, target in leads.items() if _among(target, hidden | linked)}
        more |= {target for name, target in leads.items() if name in own or name in more & linked}
        if more <= linked:
            return linked
        linked |= more


def _relative(paths: list[Path], top: Path | None) -> Iterator[str]:
    return (path.relative_to(top).as_posix() for path in paths if top and top in path.parents)


def _among(name: str, paths: set[str]) -> list[str]:
    """Picks those of the paths that are this name, or a folder above it."""
    return [step for step in upwards(name) if step in paths]
