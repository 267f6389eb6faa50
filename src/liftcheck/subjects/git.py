"""What liftcheck asks of git. None of it writes to the working tree, the index or .git."""

import os
import subprocess
from pathlib import Path

from liftcheck.diagnostics import UsageError

# A hook that calls liftcheck exports these, and they would send git to another repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    f"core.hooksPath={os.devnull}",
)


class NoOldVersion(UsageError):  # noqa: N818
    """There is nothing earlier to compare with."""


def repository_top(path: Path) -> Path | None:
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def ignored(folder: Path) -> frozenset[Path]:
    """The untracked files and folders in `folder` that git is told to ignore."""
    if repository_top(folder) is None:
        return frozenset()
    try:
        listed = _git(folder, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    except UsageError:
        # Git is missing or refuses this repository; the subject can be read without it.
        return frozenset()
    return frozenset(folder / name for name in _names(listed)) - {folder}


def commit_of(top: Path, ref: str) -> str:
    # Refused here with git's own words if the repository cannot be read at all.
    shallow = _git(top, "rev-parse", "--is-shallow-repository").strip() == b"true"
    if found := _lookup(top, ref):
        return found
    if not _lookup(top, "HEAD"):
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
        if _lookup(top, remote)
        else "`git log --oneline` lists commits; a remote branch may need `git fetch`",
    )


def fork_point(top: Path, ref: str) -> str | None:
    """Where HEAD parted from `ref`, if `ref` has gone on since and the history reaches that far."""
    if not (commit := _lookup(top, ref)):
        return None
    try:
        shared = _git(top, "merge-base", commit, "HEAD").decode("ascii").strip()
    except UsageError:
        return None
    return None if shared == commit else shared


def check_out(top: Path, commit: str, into: Path) -> list[str]:
    """Writes the commit's files through an index of its own. Returns the submodules' paths."""
    into.mkdir(parents=True)
    index = str(into.with_name(f"{into.name}.index"))
    _git(top, "read-tree", commit, GIT_INDEX_FILE=index)
    _git(top, "checkout-index", "--all", f"--prefix={into}/", GIT_INDEX_FILE=index)
    entries = _names(_git(top, "ls-files", "-z", "--stage", GIT_INDEX_FILE=index))
    return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]


def same_as_committed(top: Path, commit: str, names: list[str]) -> list[str]:
    """Those of the working tree's files that git would store just as `commit` has them."""
    stored = {}
    for entry in _names(_git(top, "ls-tree", "-rz", commit)):
        about, _, name = entry.partition("\t")
        stored[name] = about.split()[2]
    names = [name for name in names if name in stored and "\n" not in name]
    listed = os.fsencode("".join(f"./{name}\n" for name in names))
    hashes = _git(top, "hash-object", "--stdin-paths", stdin=listed).decode("ascii").split()
    return [name for name, now in zip(names, hashes, strict=True) if stored[name] == now]


def tracks_modes(top: Path) -> bool:
    return _git(top, "config", "--type=bool", "--default=true", "core.fileMode").strip() == b"true"


def _lookup(top: Path, ref: str) -> str | None:
    if ref.startswith("-") or "\0" in ref:
        return None
    try:
        found = _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except UsageError:
        return None
    return found.decode("ascii").strip()


def _names(listed: bytes) -> list[str]:
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def _git(folder: Path, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            input=stdin,
            capture_output=True,
            env={**inherited, "GIT_OPTIONAL_LOCKS": "0", "GIT_LFS_SKIP_SMUDGE": "1", **variables},
        )
    except FileNotFoundError:
        raise UsageError("git is not installed", "install it, or compare with a folder") from None
    if done.returncode:
        said = done.stderr.decode("utf-8", errors="replace").strip()
        raise UsageError(f"git {arguments[0]} failed in {folder}: {said}")
    return done.stdout
