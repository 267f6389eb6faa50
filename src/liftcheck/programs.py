"""The repository as the program behind a command or a function: all but suites and subjects."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from liftcheck import formats, limits, subjects
from liftcheck.diagnostics import SuiteError, UsageError
from liftcheck.formats.locate import SKIPPED_FOLDERS
from liftcheck.masking import is_secret
from liftcheck.model.agent import ProgramFiles
from liftcheck.model.content import digest
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Suite
from liftcheck.options import Options
from liftcheck.project import Project
from liftcheck.store import exported
from liftcheck.subjects.git import Git
from liftcheck.subjects.reading import MANIFESTS

_Role = Literal["subject", "suite"]

_SUBJECT_MARKERS = tuple(f"/{name}" for name in ("SKILL.md", *MANIFESTS))
_NEVER_PART = frozenset({*INSTRUCTION_FILES, "liftcheck.toml", ".env", ".DS_Store"})
_DOTENV = re.compile(r"\.env.*|.*\.env", re.S)
_CODE_SUFFIXES = (".cjs", ".js", ".mjs", ".pl", ".py", ".rb", ".sh", ".ts")
_SUBMODULE = "160000"


class _TooManyFilesError(Exception):
    pass


def find_program(project: Project, options: Options, named: Sequence[Path]) -> ProgramFiles:
    """Lists and hashes the repositories in which an agent names a file or a folder.

    Those are the suites' repository and the one that the command is typed in.
    """
    named = [path.parent.resolve() / path.name for path in named]
    places = {*named, *(path.resolve() for path in named)}
    tops = dict.fromkeys([project.top, subjects.repository_top(Path.cwd()) or project.top])
    versions, sendable = [], set()
    # The agent hashes those that it names by itself, less any keys in them.
    own = {path.as_posix() for path in named}
    for top in (top for top in tops if any(place.is_relative_to(top) for place in places)):
        try:
            hashes, is_by_git = _hashes(top, project.env)
        except _TooManyFilesError:
            return ProgramFiles(None)
        kept = _without_suites_and_subjects(hashes, project, options, top, places)
        start = len(top.as_posix())
        # The program may read `.env` by itself.
        dotenv = formats.read_env(top).values
        settings = {name: value for name, value in dotenv.items() if not is_secret(name, value)}
        parts = (*((name[start:], hashes[name]) for name in kept - own), *settings.items())
        versions.append(os.fsencode("\0".join(sorted(map("\0".join, parts)))))
        # Without git nothing says which files are private, so only code may be sent.
        sendable |= kept if is_by_git else {name for name in kept if name.endswith(_CODE_SUFFIXES)}
        sendable |= own & hashes.keys()
    files = sorted(name for name in sendable if not is_dotenv(name.rpartition("/")[2]))
    return ProgramFiles(digest(versions), tuple(files)) if versions else ProgramFiles()


def is_dotenv(name: str) -> bool:
    """Tells whether a file of this name may hold keys, and so is never sent to a worker."""
    return bool(_DOTENV.fullmatch(name))


def _hashes(top: Path, env: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """Hashes the files under `top` by their full paths, and tells whether git chose them."""
    if (top / ".git").exists():
        with suppress(UsageError):  # Git is missing, or refuses this repository.
            return _hashes_by_git(top, env), True
    return _read(_walk(top)), False


def _walk(top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = set(folders) - SKIPPED_FOLDERS
        yield from (Path(folder, name).as_posix() for name in files)


def _hashes_by_git(top: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Hashes each file that is not ignored. Only edited and untracked ones have to be read."""

    def listed(*flags: str) -> list[str]:
        return os.fsdecode(Git(top, env).run("ls-files", "-z", *flags)).split("\0")[:-1]

    hashes, prefix = {}, top.as_posix()
    for line in listed("--stage"):
        about, _, name = line.partition("\t")
        mode, content, _ = about.split()
        if mode != _SUBMODULE:
            hashes[f"{prefix}/{name}"] = content
        elif (top / name / ".git").exists():
            hashes |= _hashes_by_git(top / name, env)
    skipped = [f"--exclude={name}/" for name in SKIPPED_FOLDERS]
    changed = listed("--modified", "--others", "--exclude-standard", *skipped)
    for name in changed:
        hashes.pop(f"{prefix}/{name}", None)
        if name.endswith("/") and (top / name / ".git").is_dir():  # A clone, and no work tree.
            hashes |= _hashes_by_git(top / name, env)
    return hashes | _read(f"{prefix}/{name}" for name in changed)


def _read(paths: Iterable[str]) -> dict[str, str]:
    """Hashes files as git would, so that to commit one changes nothing."""
    hashes = {}
    if len(names := list(islice(paths, limits.PROGRAM_FILES_READ + 1))) > limits.PROGRAM_FILES_READ:
        raise _TooManyFilesError
    for name in names:
        path = Path(name)
        with suppress(OSError):
            if path.is_symlink():
                content = os.fsencode(path.readlink())
            elif not path.is_file() or path.suffix == ".log":
                continue
            elif (status := path.stat()).st_size > limits.PROGRAM_FILE_READ_BYTES:
                content = f"{status.st_size} {status.st_mtime_ns}".encode()
            else:
                content = path.read_bytes()
            blob = b"blob %d\0%b" % (len(content), content)
            hashes[name] = hashlib.sha1(blob, usedforsecurity=False).hexdigest()
    return hashes


def _without_suites_and_subjects(
    hashes: Mapping[str, str], project: Project, options: Options, top: Path, places: set[Path]
) -> set[str]:
    """Picks the paths that are the program's. `places` are those that the agent names."""
    roles = _roles(hashes, project, options, top)
    # A plugin may be the whole repository, and an agent may be kept beside its suite.
    around_agent = {folder.as_posix() for place in places for folder in (place, *place.parents)}

    @cache
    def left_out_in(folder: str) -> frozenset[str]:
        above = left_out_in(parent) if (parent := posixpath.dirname(folder)) != folder else ()
        role = roles.get(folder)
        return frozenset([*above, role if folder in around_agent else "all"] if role else above)

    def is_kept(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        left_out = left_out_in(folder)
        return not (
            path in roles
            or name in _NEVER_PART
            or "all" in left_out
            or ("subject" in left_out and name.lower().endswith(".md"))
            or ("suite" in left_out and not name.endswith(_CODE_SUFFIXES))
        )

    return set(filter(is_kept, hashes))


def _roles(
    hashes: Mapping[str, str], project: Project, options: Options, top: Path
) -> dict[str, _Role]:
    """Finds the files and folders of every subject and suite, whether it is run now or not.

    What a run wrote counts as a suite's.
    """
    roles: dict[str, _Role] = {}
    suite_folders = set()
    for path in hashes:
        if path.endswith(_SUBJECT_MARKERS):
            marker = next(filter(path.endswith, _SUBJECT_MARKERS))
            roles[path.removesuffix(marker)] = "subject"
        elif (index := path.find("/evals/", len(top.as_posix()))) >= 0:
            suite_folders.add(f"{path[:index]}/evals")
        elif (folder := path.removesuffix(f"/{exported.TRIALS_FILE}")) != path:
            roles |= {folder: "suite"} if f"{folder}/{exported.RUN_FILE}" in hashes else {}
    # A skill's own suite lies within it, and need not be read.
    unread = [Path(name) for name in sorted(suite_folders) if posixpath.dirname(name) not in roles]
    if project.path.is_file():
        unread.append(project.path)
    for suite in project.load(unread).suites if unread else ():
        roles |= {path.as_posix(): "suite" for path in (suite.path, *suite.private)}
        roles |= {path.as_posix(): "subject" for path in _subject_paths(suite, project.env)}
    roles |= dict.fromkeys(suite_folders, "suite")
    texts = (*options.candidate, options.against, options.subject)
    roles |= dict.fromkeys(_full_paths(texts), "subject")
    written = (options.out, project.store(options.store).folder)
    return roles | {path: "suite" for path in _full_paths(written) if not top.is_relative_to(path)}


def _subject_paths(suite: Suite, env: Mapping[str, str]) -> Iterator[Path]:
    if suite.subject:
        yield suite.subject
    if suite.tools and suite.tools.how == "file":
        yield (suite.root / suite.tools.value).resolve()
    with suppress(SuiteError):
        if not (suite.subject and suite.subject.is_dir()) and (
            subject := subjects.read_subject(suite, env)
        ):
            yield from (path.resolve() for path in subjects.source_files(suite, subject).values())


def _full_paths(typed: Iterable[object]) -> Iterator[str]:
    paths = (path for path in typed if path and isinstance(path, str | os.PathLike))
    return (Path(path).expanduser().resolve().as_posix() for path in paths)
