"""One trial's place to work. Each folder is made on first use, so an API call costs no mkdir."""

import asyncio
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.model.agent import Ask, Checkout, Isolation, Task
from liftcheck.model.content import File
from liftcheck.model.suite import CaseInput, Scaffold
from liftcheck.model.transcript import Files, TrialError
from liftcheck.system import copies, folders, platform, process, sandbox, snapshot
from liftcheck.system.environment import IMPORT_REDIRECTION, TrialEnvironment, trial_environment
from liftcheck.system.folders import sweep, temporary_folder
from liftcheck.system.process import OnLine

__all__ = ["Workspace", "folders", "sweep", "temporary_folder"]

StrPath = str | Path

_SCAFFOLD_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ", "USER", "PWD")
# Folders that wait for their test. One that no check came for makes way for a newer one.
_MOST_WAITING = 8


class Workspace:
    def __init__(self, task: Task, isolation: Isolation, mock_model: Ask | None = None) -> None:
        self.task = task
        self.isolation = isolation
        # The model that plays mocks which have no fixed result.
        self.mock_model = mock_model
        self._made: dict[str, str] = {}
        key = task.agent_input.checkout
        self.checkout: Checkout | None = isolation.checkouts[key] if key else None
        # The copies of the subject that the folder holds, in an arm that should be without them.
        self.copies: list[str] = []
        self._origin: snapshot.Origin | None = None
        self._before = snapshot.Snapshot()
        self._placed: set[str] = set()
        self._closed = False

    @classmethod
    @asynccontextmanager
    async def left_by(
        cls, agent_input: CaseInput, files: Files, isolation: Isolation
    ) -> AsyncIterator[Self]:
        """The folder that a trial left: the very one if it is still there, or else its like."""
        task = Task(CaseInput("", env=agent_input.env, checkout=agent_input.checkout))
        workspace = cls(task, isolation)
        waiting = workspace.checkout.finished if workspace.checkout else {}
        if is_real := files.layout and waiting.get(files.layout.folder) == files:
            assert files.layout
            workspace._made["work"] = files.layout.folder
            del waiting[files.layout.folder]
        async with workspace:
            if not is_real and (files.present or files.layout):
                await asyncio.to_thread(snapshot.restore, files, workspace.folder)
            yield workspace

    async def __aenter__(self) -> Self:
        if self.checkout and "work" not in self._made:
            try:
                await self._copy(self.checkout)
            except BaseException:
                await self.__aexit__()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        large = self.checkout and self._made.pop("work", None)
        while self._made:
            folders.remove(self._made.popitem()[1])
        if large:
            await asyncio.to_thread(folders.remove, large)

    @property
    def folder(self) -> Path:
        """Where the agent works. It starts with the fixtures and nothing else."""
        return Path(self._work())

    @property
    def scratch(self) -> Path:
        """For homes and settings. A sandboxed process can write here too."""
        return Path(self._made.get("scratch") or self._make("scratch"))

    @property
    def added_folder(self) -> Path:
        """Holds the case's `added_files`."""
        return Path(
            self._made.get("added") or self._make("added", self.task.agent_input.added_files)
        )

    async def prepare(self) -> TrialError | None:
        scaffold, subject = self.task.agent_input.scaffold, self.task.subject
        if scaffold and (error := await self._build(scaffold)):
            return error
        if self.isolation.subject_text != (subject and subject.text):
            await self._look_for_copies(self.isolation.subject_pages)
        if subject and (path := self.instruction_path):
            self.place_in_project(File(path, subject.files[0].content))
        return None

    @property
    def instruction_path(self) -> str | None:
        """Where the folder has the arm's instruction file, in a coding task with a repository."""
        subject = self.task.subject
        if self.checkout and subject and subject.kind == "file":
            return self.checkout.instruction_path
        return None

    def place(self, files: Iterable[File], under: str = "") -> None:
        """Puts the subject in the folder, where `files()` will not take it for the agent's work."""
        moved = [File(Path(under, f.path).as_posix(), f.content, f.executable) for f in files]
        folders.write(moved, self.folder)
        self._before.files |= snapshot.states(moved)
        self._placed.update(file.path for file in moved)

    def place_in_project(self, file: File) -> None:
        """Like `place`, and git neither lists the file as new nor cleans it away."""
        folders.cleared(self.folder, file.path)
        rules = self.folder / ".git/info/exclude"
        earlier = rules.read_bytes() if rules.exists() else b""
        self.place([file, File(".git/info/exclude", earlier + f"/{file.path}\n".encode())])

    def environment(self) -> dict[str, str]:
        work, targets = self._work(), self._environment.link_targets
        if targets and "links" not in self._made:
            links = self._make("links")
            for index, target in enumerate(targets):
                Path(links, str(index)).symlink_to(target)
        variables = self._environment.variables(work, self._made.get("links", ""))
        return {**variables, "PWD": work, **self.task.agent_input.env}

    def lasting_environment(self) -> dict[str, str]:
        return {**self._environment.lasting_variables(self._work()), "PWD": self._work()}

    async def run_shell(
        self, command: str, env: Mapping[str, str], seconds: float
    ) -> process.Finished:
        """A suite's `setup` or `test`. Its errors are in `stdout`; `stopped` means out of time."""
        if self.isolation.sandbox:
            # Package managers and test runners write to a home, and the real one is hidden.
            env = {**env, "HOME": str(self.scratch)}
        shell = shutil.which("bash", path=env.get("PATH", "")) or platform.shell(env)
        # Of several lines, each has to succeed.
        script = f"exec 2>&1; {'set -e; ' if chr(10) in command else ''}{command}"
        printed = bytearray()
        try:
            async with asyncio.timeout(seconds):
                return await self.run(
                    [shell, "-c", script],
                    env=env,
                    limit=limits.EVENT_STREAM_BYTES,
                    on_line=lambda line: printed.extend(line + b"\n"),
                    readable=[IMPORT_REDIRECTION],
                )
        except TimeoutError:
            return process.Finished(-platform.KILL_SIGNAL, bytes(printed), b"", stopped=True)

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        limit: int = limits.REPLY_BYTES,
        on_line: OnLine | None = None,
        readable: Iterable[StrPath] = (),
        writable: Iterable[StrPath] = (),
    ) -> process.Finished:
        """`process.run` in the folder. `readable` and `writable` matter only in a sandbox."""
        folder = self._work()
        env = self.environment() if env is None else env
        if self.isolation.sandbox:
            own = [self._made[use] for use in ("work", "scratch") if use in self._made]
            argv = sandbox.wrap(
                argv,
                self.isolation,
                folder=folder,
                env=env,
                readable=[*self._made.values(), *map(str, readable)],
                writable=[*own, *map(str, writable)],
            )
        found = self._environment.locate(argv[0], env.get("PATH"))
        return await process.run(
            argv, cwd=folder, env=env, stdin=stdin, limit=limit, on_line=on_line, executable=found
        )

    def files(self) -> Files:
        if "work" not in self._made:
            return Files(untouched=self.task.agent_input.fixtures)
        folder, before, origin = self._made["work"], self._before, self._origin
        after = snapshot.take(folder, before, origin)
        files = snapshot.compare(before, after, self._placed, folder, origin)
        if origin is None:
            return files
        return replace(
            files, diff=snapshot.unified(files, before, after, origin, self.isolation.env)
        )

    async def finish(self) -> Files:
        """`files()`, as the trial ends. A checkout's copy is left for the test to run in."""
        if self.checkout is None:
            return self.files()
        files = await asyncio.to_thread(self.files)
        # The test has to see the same in both arms, and when it is run again.
        for name in self._placed - {file.path for file in files.changed}:
            if os.path.lexists(self.folder / name):
                folders.cleared(self.folder, name)
        waiting = self.checkout.finished
        waiting[self._made.pop("work")] = files
        if len(waiting) > _MOST_WAITING:
            del waiting[oldest := next(iter(waiting))]
            await asyncio.to_thread(folders.remove, oldest)
        return files

    @cached_property
    def _environment(self) -> TrialEnvironment:
        return trial_environment(self.isolation)

    def _work(self) -> str:
        if "work" not in self._made:
            fixtures = self.task.agent_input.fixtures
            self._make("work", fixtures)
            self._before.files = snapshot.states(fixtures)
        return self._made["work"]

    def _make(self, use: str, files: tuple[File, ...] = ()) -> str:
        if self._closed:
            # A function that timed out runs on in its thread, and may ask only now.
            raise FileNotFoundError("the trial is over, and its folder is gone")
        folder = self._made[use] = folders.make(self._environment.base)
        if files:
            folders.write(files, Path(folder))
        return folder

    async def _copy(self, checkout: Checkout) -> None:
        folder = self._make("work")
        path = {"PATH": f"{os.defpath}:{self.isolation.env.get('PATH', '')}"}
        copied = await process.run(["cp", "-a", f"{checkout.folder}/.", folder], env=path)
        if copied.failure:
            raise OSError(f"cp {copied.failure}")
        await asyncio.to_thread(_relocate, checkout, folder)
        self._origin = snapshot.Origin(checkout, folder)
        fixtures = () if checkout.has_fixtures else self.task.agent_input.fixtures
        for file in fixtures:
            folders.put(file, Path(folder))
        self._before.files = snapshot.states(fixtures)

    async def _look_for_copies(self, pages: tuple[str, ...]) -> None:
        if not pages:
            return
        if self.task.agent_input.scaffold:
            made = {*self._before.files, *self._before.links, *self._before.modes}
            found = await copies.in_folder(self._work(), sorted(made), pages, self.isolation.env)
        else:
            found = copies.among(self.task.agent_input.fixtures, pages)
        self.copies = [*(self.checkout.copies[pages] if self.checkout else ()), *found]

    async def _build(self, scaffold: Scaffold) -> TrialError | None:
        try:
            beside = self._make("scaffold", (*scaffold.beside, scaffold.script))
            home = self._make("scaffold home")
            inherited = self.environment()
            env = {name: inherited[name] for name in _SCAFFOLD_VARIABLES if name in inherited}
            finished = await self.run(
                ["bash", f"{beside}/{scaffold.script.path}"],
                env=env | {"HOME": home},
                limit=limits.EVENT_STREAM_BYTES,
                writable=[home],
            )
        except OSError as error:
            return TrialError("scaffold", f"the scaffold could not be started: {error}")
        if finished.failure:
            return TrialError("scaffold", f"the scaffold {scaffold.script.path} {finished.failure}")
        before = await asyncio.to_thread(snapshot.take, self._work(), self._before, self._origin)
        self._before = before
        # These came from the suite, so they go before the agent starts, unless a stub needs them.
        is_needed = any(beside in target for target in before.links.values()) or any(
            beside.encode() in state.file.content for state in before.files.values()
        )
        if is_needed:
            Path(beside, scaffold.script.path).unlink(missing_ok=True)
        else:
            folders.remove(self._made.pop("scaffold"))
        return None


def _relocate(checkout: Checkout, folder: str) -> None:
    """Makes the copy's virtual environment and the like lead to the copy."""
    for name in checkout.naming_itself:
        path = Path(folder, name)
        mode, _, modified = checkout.entries[name]
        if stat.S_ISLNK(mode):
            target = str(path.readlink()).replace(checkout.made_in, folder)
            folders.cleared(Path(folder), name).symlink_to(target)
        else:
            path.chmod(stat.S_IRUSR | stat.S_IWUSR)
            path.write_bytes(snapshot.relocated(path.read_bytes(), checkout.made_in, folder))
            path.chmod(stat.S_IMODE(mode))
        os.utime(path, ns=(modified, modified), follow_symlinks=False)
