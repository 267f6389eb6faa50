"""What liftcheck asks of git. Only `fetch` and `run` can write to the repository."""

import os
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from liftcheck.diagnostics import UsageError
from liftcheck.text import decode_lossy

# A hook that calls liftcheck exports these, and they would send git to another repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (
    "core.fsmonitor=false",
    # A clone can hold a folder that looks like a bare repository, with settings that run commands.
    "safe.bareRepository=explicit",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    f"core.hooksPath={os.devnull}",
)
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_LFS_SKIP_SMUDGE": "1"}


class NoOldVersion(UsageError):  # noqa: N818
    """There is nothing earlier to compare with."""


class Entry(NamedTuple):
    """A file, link or submodule of a commit."""

    mode: str
    kind: str
    hash: str
    name: str


class CommitListing:
    """What a commit holds. It may be long, so only the lines that are asked for are parsed."""

    def __init__(self, printed: bytes) -> None:
        # Git sorts them by name.
        self._lines = printed.split(b"\0")[:-1]

    def at(self, name: str) -> list[Entry]:
        """Lists the file, link or submodule of this name, if there is one."""
        return self._between(os.fsencode(name), os.fsencode(name) + b"\0")

    def under(self, folder: str) -> list[Entry]:
        """Lists all that lies in the folder, at any depth. The top is called ""."""
        if not folder:
            return list(map(_entry, self._lines))
        # "0" is the character after "/".
        return self._between(os.fsencode(f"{folder}/"), os.fsencode(f"{folder}0"))

    def _between(self, first: bytes, end: bytes) -> list[Entry]:
        start, stop = (
            bisect_left(self._lines, name, key=lambda line: line.partition(b"\t")[2])
            for name in (first, end)
        )
        return list(map(_entry, self._lines[start:stop]))


def repository_top(path: Path) -> Path | None:
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


class Git:
    """Runs git in one folder, with a run's variables.

    It looks each ref up once, so that all suites of a command get the same commit.
    """

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        self._env = {name: value for name, value in env.items() if name not in _LOCATING}
        self._answers: dict[tuple[str, ...], str | None] = {}

    def ignored(self) -> frozenset[Path]:
        """Lists the untracked files and folders here that git is told to ignore."""
        if repository_top(self.folder) is None:
            return frozenset()
        try:
            listed = self.run("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        except UsageError:
            # Git is missing or refuses this repository; the subject can be read without it.
            return frozenset()
        return frozenset(self.folder / name for name in _names(listed)) - {self.folder}

    def lookup(self, ref: str) -> str | None:
        """Finds the hash of the commit that `ref` names."""
        if ref.startswith("-") or "\0" in ref:
            return None
        return self._ask_once("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def commit_of(self, ref: str) -> str:
        """Looks `ref` up, or raises a UsageError that says why there is no such commit."""
        if commit := self.lookup(ref):
            return commit
        # Refused here with git's own words if the repository cannot be read at all.
        shallow = self.run("rev-parse", "--is-shallow-repository").strip() == b"true"
        if not self.lookup("HEAD"):
            raise NoOldVersion(
                f"this repository has no commit yet, so there is no {ref} to compare with",
                "commit the old text first, or compare with a folder that holds it",
            )
        if shallow:
            raise UsageError(
                f'"{ref}" is not in this repository, which is a shallow clone',
                "run `git fetch --unshallow`; in GitHub Actions, give checkout `fetch-depth: 0`",
            )
        remote = f"origin/{ref}"
        raise UsageError(
            f'"{ref}" is not a commit, branch or tag of this repository, nor a folder',
            f'did you mean "{remote}"?'
            if self.lookup(remote)
            else "`git log --oneline` lists commits; a remote branch may need `git fetch`",
        )

    def fork_point(self, ref: str) -> str | None:
        """Finds where HEAD left `ref`, if that has gone on since and the history reaches back."""
        commit = self.lookup(ref)
        if commit is None or commit == self.lookup("HEAD"):
            return None
        shared = self._ask_once("merge-base", commit, "HEAD")
        return None if shared == commit else shared

    def tree_of(self, commit: str, folder: str) -> str | None:
        """Finds the hash of one of the commit's folders."""
        return self._ask_once("rev-parse", "--verify", f"{commit}:{folder}/")

    def listing(self, commit: str) -> CommitListing:
        return CommitListing(self.run("ls-tree", "-rz", "--full-tree", commit))

    def entries(self, commit: str) -> list[Entry]:
        return self.listing(commit).under("")

    def content(self, entry: Entry) -> bytes:
        return self.run("cat-file", "blob", entry.hash)

    def check_out(self, entries: Iterable[Entry], into: Path, *, lfs: bool = False) -> None:
        """Writes them through an index of its own, beside `into`. `lfs` fetches large files."""
        index = into.with_name(f"{into.name}.index")
        listed = os.fsencode("".join(f"{e.mode} {e.hash}\t{e.name}\0" for e in entries))
        self.run("update-index", "-z", "--index-info", stdin=listed, GIT_INDEX_FILE=str(index))
        self.run(
            "checkout-index",
            "-af",
            f"--prefix={into}/",
            GIT_INDEX_FILE=str(index),
            GIT_LFS_SKIP_SMUDGE=str(int(not lfs)),
        )
        index.unlink(missing_ok=True)

    def same_as_committed(self, entries: Iterable[Entry]) -> list[Entry]:
        """Picks the entries whose file in the working tree git would store just as they have it."""
        entries = [entry for entry in entries if "\n" not in entry.name]
        listed = os.fsencode("".join(f"./{entry.name}\n" for entry in entries))
        hashes = self.run("hash-object", "--stdin-paths", stdin=listed).decode("ascii").split()
        return [entry for entry, now in zip(entries, hashes, strict=True) if entry.hash == now]

    def files(self) -> list[str]:
        return _names(self.run("ls-files", "-z"))

    def unwatched(self) -> list[str]:
        """Lists the tracked paths whose content may change unseen: links, and assumed files."""
        lines = _names(self.run("ls-files", "-zsv"))
        return [line.partition("\t")[2] for line in lines if not line.startswith("H 100")]

    def changed_since(self, commit: str) -> list[str]:
        """Lists the working tree's files that were edited, added or deleted."""
        # `git diff` would write the index, where it only needs to look past new time stamps.
        compared = self.run("diff-index", "--numstat", "-z", "--no-renames", commit, "--")
        untracked = self.run("ls-files", "-zo", "--exclude-standard")
        return [*(line.split("\t", 2)[2] for line in _names(compared)), *_names(untracked)]

    def deleted_since(self, commit: str) -> list[str]:
        return _names(self.run("diff-index", "--name-only", "-z", "--diff-filter=D", commit, "--"))

    def tracks_modes(self) -> bool:
        return self._ask_once("config", "--type=bool", "core.fileMode") != "false"

    def fetch(self, url: str, *refspecs: str, depth: int) -> None:
        self._answers.clear()
        self.run("fetch", "-q", f"--depth={depth}", "--", url, *refspecs)

    def run(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        """Returns what the command prints. Raises UsageError if it fails."""
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                input=stdin,
                capture_output=True,
                env=self._env | _VARIABLES | variables,
            )
        except FileNotFoundError:
            raise UsageError(
                "git is not installed", "install it, or compare with a folder"
            ) from None
        if done.returncode:
            cause = decode_lossy(done.stderr).strip()
            raise UsageError(f"git {arguments[0]} failed in {self.folder}: {cause}")
        return done.stdout

    def _ask_once(self, *arguments: str) -> str | None:
        """Returns the word that the command prints, or None if it fails."""
        if arguments not in self._answers:
            try:
                self._answers[arguments] = decode_lossy(self.run(*arguments)).strip()
            except UsageError:
                self._answers[arguments] = None
        return self._answers[arguments]


def _entry(line: bytes) -> Entry:
    about, _, name = os.fsdecode(line).partition("\t")
    return Entry._make([*about.split(), name])


def _names(listed: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]
