"""Coding tasks: each `repo` and `setup` is made ready once, and kept for later runs."""

import asyncio
import filecmp
import mmap
import os
import shutil
import stat
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from liftcheck import limits, subjects
from liftcheck.checks import TestCommand
from liftcheck.checks.test_command import MissingProgramError
from liftcheck.checks.test_output import excerpt
from liftcheck.diagnostics import SuiteError, UsageError
from liftcheck.display.wording import names
from liftcheck.engine import keys
from liftcheck.model.agent import Checkout, Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.result import Notice
from liftcheck.model.suite import Case, CaseInput, Repo, Setup, Suite
from liftcheck.subjects import repos
from liftcheck.system import environment, folders, platform, process, snapshot
from liftcheck.system.checkouts import ReadyCheckouts
from liftcheck.system.workspace import Workspace

_FORMAT = 3
_DAY = 24 * 3600


class _PackedFiles(NamedTuple):
    """A task's repository as a tar file, for a machine that has no clone of it."""

    archive: bytes
    instruction_path: str | None
    left_out: tuple[str, ...] = ()


class Recipe(NamedTuple):
    """What a checkout is made from."""

    files: repos.RepoFiles | _PackedFiles | None
    setup: Setup | None
    # With no repository, the fixtures are what `setup` works on.
    fixtures: tuple[File, ...]
    # The working tree that `files` are a commit of.
    tree: str | None
    # The key and the recipe of the checkout in which `setup` runs, where that is another.
    shared: "tuple[str, Recipe] | None" = None


class _Made(Struct):
    """Describes a checkout. It is written last, so that one which has it is whole."""

    made_in: str
    naming_itself: tuple[str, ...]
    entries: int
    # What was there before `setup`.
    committed: frozenset[str]


class Checkouts:
    def __init__(self, top: Path, env: Mapping[str, str], say: Callable[[str], None]) -> None:
        home = Path(env.get("HOME") or Path.home())
        self.cache = Path(env.get("XDG_CACHE_HOME") or home / ".cache", "liftcheck", "checkouts")
        self.ready = ReadyCheckouts()
        self._top = top
        self._env = env
        self._run = partial(process.run_utility, env=env)
        self._say = say
        self._recipes: dict[str, Recipe] = {}
        self._lock = asyncio.Lock()

    def resolve(self, suite: Suite, cases: Sequence[Case]) -> tuple[Suite, tuple[Case, ...]]:
        """Gives each coding task's input the hash of what it starts from. Runs nothing."""
        tasks = [case for case in cases if case.repo or case.setup]
        if not tasks:
            return suite, tuple(cases)
        platform.require_posix(f'case "{tasks[0].id}", which has `repo` or `setup`,')
        subject = subjects.read_subject(suite, self._env)
        by_commit: dict[object, repos.RepoFiles] = {}

        def files_of(repo: Repo) -> repos.RepoFiles:
            if (where := (repo.path, repo.url, repo.ref)) not in by_commit:
                by_commit[where] = repos.repo_files(
                    repo, suite, subject, self._create_cache(), self._env
                )
            return by_commit[where]

        resolved = {}
        for case in tasks:
            repo, setup = case.repo, case.setup
            files = files_of(repo) if repo else None
            tree = str(repo.path) if repo and repo.path else None
            recipe = Recipe(files, setup, () if files else case.agent_input.fixtures, tree)
            command = setup.command if setup else None
            key = keys.checkout(files and files.content_hash(), command, recipe.fixtures)
            if repo and setup and setup.ref:
                earlier = files_of(replace(repo, ref=setup.ref, place=setup.place))
                if (shared := keys.checkout(earlier.content_hash(), command, ())) != key:
                    recipe = recipe._replace(shared=(shared, recipe._replace(files=earlier)))
                    key = keys.checkout(digest(key, shared), command, ())
            self._recipes[key] = recipe
            resolved[case.id] = replace(case, agent_input=replace(case.agent_input, checkout=key))
        every = tuple(resolved.get(case.id, case) for case in suite.cases)
        return replace(suite, cases=every), tuple(resolved.get(case.id, case) for case in cases)

    def hidden_paths(self, suite: Suite) -> tuple[Path, ...]:
        """Where a repository's later history lies, and what a trial must not change."""
        tasks = [case for case in suite.cases if case.agent_input.checkout]
        paths = {case.repo.path for case in tasks if case.repo and case.repo.path}
        tops = filter(None, map(subjects.repository_top, paths))
        return (*tops, self.cache) if tasks else ()

    async def prepare(self, cases: Iterable[Case], isolation: Isolation) -> list[Notice]:
        """Makes the cases' checkouts, and tries each `test` on the untouched files."""
        left_out: dict[str, None] = {}
        passing = []
        for case in cases:
            if key := case.agent_input.checkout:
                async with self._lock:
                    if key not in self.ready.by_key:
                        recipe = self._recipes[key]
                        self.ready.by_key[key] = await self._checkout(key, recipe, isolation)
                files = self._recipes[key].files
                left_out |= dict.fromkeys(files.left_out if files else ())
            if await self._passes_untouched(case, isolation):
                passing.append(case.id)
        return list(_notices(list(left_out), passing))

    async def packed(self, key: str) -> Recipe:
        """Gives a checkout's recipe in a form that another machine can follow."""
        return await self._packed(self._recipes[key])

    async def _packed(self, recipe: Recipe) -> Recipe:
        if not isinstance(recipe.files, repos.RepoFiles):
            return recipe
        with folders.temporary_folder() as scratch:
            (tree := Path(scratch, "files")).mkdir()
            await asyncio.to_thread(repos.write_repository, recipe.files, tree, self._env)
            await self._run("tar", "-czf", f"{tree}.tgz", "-C", str(tree), ".")
            archive = Path(f"{tree}.tgz").read_bytes()
        files = _PackedFiles(archive, recipe.files.instruction_path)
        shared = recipe.shared and (recipe.shared[0], await self._packed(recipe.shared[1]))
        return recipe._replace(files=files, shared=shared)

    async def make_from(
        self, key: str, fetch_recipe: Callable[[], Awaitable[Recipe]], isolation: Isolation
    ) -> None:
        """Makes a checkout ready, once, from a recipe that another machine has."""
        async with self._lock:
            if key not in self.ready.by_key:
                self.ready.by_key[key] = await self._checkout(key, await fetch_recipe(), isolation)

    def _create_cache(self) -> Path:
        try:
            self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot prepare coding tasks in {self.cache}: {error.strerror}"
            raise UsageError(
                message, "set XDG_CACHE_HOME to a folder that can be written"
            ) from None
        return self.cache.resolve()

    async def _checkout(self, key: str, recipe: Recipe, isolation: Isolation) -> Checkout:
        from filelock import AsyncFileLock

        # Paths inside it are rewritten in place, which takes trial folders of one length.
        length = len(environment.trial_environment(isolation).base)
        home = self._create_cache() / digest(_FORMAT, str(self._top), key, length)
        if isolation.is_dry_run and recipe.setup and _stored(home) is None:
            # What `setup` makes without the user's keys and home must not serve a real run.
            home = home.with_name(f"{home.name}-dry")
        folder = str(home / "files")
        try:
            async with AsyncFileLock(f"{home}.lock"):
                made, entries = _stored(home), await asyncio.to_thread(_entries, folder)
                if made is None or made.entries != len(entries):
                    self._remove_unused()
                    made = await self._build(recipe, home, isolation)
                    entries = await asyncio.to_thread(_entries, folder)
                os.utime(home)
        except OSError as error:
            hint = f"free some space, or delete {self.cache}"
            raise UsageError(f"a coding task could not be prepared: {error}", hint) from None
        place = recipe.files.instruction_path if recipe.files else None
        return Checkout(
            folder, made.made_in, made.naming_itself, entries, place, not recipe.files, recipe.tree
        )

    async def _build(self, recipe: Recipe, home: Path, isolation: Isolation) -> _Made:
        folders.remove(str(home))
        shared = await self._checkout(*recipe.shared, isolation) if recipe.shared else None
        task = Task(CaseInput("", fixtures=recipe.fixtures))
        async with Workspace(task, isolation) as workspace:
            folder = workspace.folder
            if isinstance(recipe.files, _PackedFiles):
                await self._run("tar", "-xzpof", "-", "-C", str(folder), stdin=recipe.files.archive)
            elif recipe.files:
                await asyncio.to_thread(repos.write_repository, recipe.files, folder, self._env)
            committed = frozenset(await asyncio.to_thread(_entries, str(folder)))
            if recipe.setup and not shared:
                await self._set_up(recipe.setup, workspace)
            made = await asyncio.to_thread(_surveyed, str(folder), committed)
            home.mkdir()
            # Unlike shutil, this keeps all that a copy to another file system can.
            await self._run("mv", str(folder), str(home / "files"))
        if shared:
            made = await asyncio.to_thread(_add_installed, shared, home / "files", committed)
        (home / "made.json").write_bytes(msgspec.json.encode(made))
        return made

    async def _set_up(self, setup: Setup, workspace: Workspace) -> None:
        name = f"the setup `{setup.command.splitlines()[0]}`"
        is_dry_run = workspace.isolation.is_dry_run
        note = (
            "without your keys, as this is a dry run"
            if is_dry_run
            else "which is kept for later runs"
        )
        self._say(f"Running {name}, {note}.")
        seconds = setup.timeout or limits.SETUP_SECONDS
        done = await workspace.run_shell(setup.command, workspace.lasting_environment(), seconds)
        if done.stopped:
            ended, hint = (
                f"did not end within {seconds:g} s",
                "allow it more time, as in setup: {command: ..., timeout: 20m}",
            )
        elif done.code:
            ended = f"exited with code {done.code}"
            hint = (
                "it runs in a fresh copy of the commit, without the suite or your installed files, "
                "and cannot change your active Python environment"
            )
        else:
            return
        message = f"{name} {ended}: {excerpt(done.text) or 'it printed nothing'}"
        raise SuiteError([setup.place.error("setup-failed", message, hint)])

    async def _passes_untouched(self, case: Case, isolation: Isolation) -> bool:
        """Whether doing nothing would pass every test. Raises SuiteError if one cannot run."""
        passes = []
        for check in case.checks:
            if not isinstance(check.rule, TestCommand):
                continue
            try:
                passes.append(await check.rule.passes_untouched(case, isolation, self.ready))
            except OSError as error:
                hint = "fix that, and run again"
                if isinstance(error, MissingProgramError):
                    hint = "install it in `setup`, and name it by its path there"
                message = f"the test cannot start: {error}"
                raise SuiteError([check.place.error("setup-failed", message, hint)]) from None
        return bool(passes) and all(passes) and case.role not in ("guard", "control")

    def _remove_unused(self) -> None:
        for folder in self.cache.iterdir():
            with suppress(OSError):  # Another run may be at it too.
                if (
                    folder.is_dir()
                    and time.time() - folder.stat().st_mtime > limits.CACHE_DAYS * _DAY
                ):
                    folders.remove(str(folder))


def _stored(home: Path) -> _Made | None:
    try:
        return msgspec.json.decode((home / "made.json").read_bytes(), type=_Made)
    except (OSError, msgspec.DecodeError):
        return None


def _entries(folder: str) -> dict[str, tuple[int, int, int]]:
    return {n: (s.st_mode, s.st_size, s.st_mtime_ns) for n, _, s in snapshot.walk(folder)}


def _surveyed(folder: str, committed: frozenset[str]) -> _Made:
    """Finds what holds the folder's own path, as scripts' first lines and editable installs do."""
    entries = list(snapshot.walk(folder))
    naming = (
        name
        for name, path, status in entries
        if (stat.S_ISLNK(status.st_mode) and folder in str(Path(path).readlink()))
        or (stat.S_ISREG(status.st_mode) and status.st_size and _holds(path, os.fsencode(folder)))
    )
    return _Made(folder, tuple(naming), len(entries), committed)


def _add_installed(shared: Checkout, folder: Path, committed: frozenset[str]) -> _Made:
    """Gives a commit's files what `setup` added to another commit's, as hard links if it can."""
    source = Path(shared.folder)
    made = msgspec.json.decode(source.with_name("made.json").read_bytes(), type=_Made)
    for name in committed:
        ours, theirs = folder / name, source / name
        is_plain = ours.is_file() and not ours.is_symlink() and not name.startswith(".git/")
        if is_plain and not (theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)):
            # Otherwise `make` and Cargo would take what was built from the other commit as fresh.
            os.utime(ours)
    added = set()
    for name, (mode, _, _) in shared.entries.items():
        path = folder / name
        if name in made.committed or name in committed or name.startswith(".git/"):
            continue
        above = (step for step in Path(name).parents if str(step) in committed)
        if any((folder / step).is_symlink() or (folder / step).is_file() for step in above):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        added.add(name)
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
        elif stat.S_ISLNK(mode):
            path.symlink_to((source / name).readlink())
        elif stat.S_ISREG(mode):
            try:
                path.hardlink_to(source / name)
            except OSError:
                shutil.copy2(source / name, path)
    naming = tuple(name for name in made.naming_itself if name in added)
    return _Made(made.made_in, naming, len(_entries(str(folder))), committed)


def _holds(path: str, sought: bytes) -> bool:
    with (
        Path(path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held,
    ):
        return held.find(sought) >= 0


def _notices(left_out: list[str], passing: list[str]) -> Iterator[Notice]:
    if left_out:
        yield Notice(
            "left-out-of-repo",
            f"A task starts without submodules or its commit's copy of your text: {names(left_out)}"
            ". The text under test is added afterwards.",
        )
    if passing:
        yield Notice(
            "never-fails",
            f"In {names(passing)}, the test passes before the agent has done anything. Name a "
            "commit from before the fix, or mark the case `role: guard`.",
        )
