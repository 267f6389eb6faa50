"""One trial's place to work. Each folder is made on first use, so an API call costs no mkdir."""

import asyncio
import errno
import os
import posixpath
import shutil
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.masking import is_secret
from liftcheck.model.agent import Ask, CallTool, Checkout, Isolation, Task
from liftcheck.model.content import File
from liftcheck.model.suite import CaseInput, Scaffold
from liftcheck.model.transcript import Files, TrialError
from liftcheck.system import copies, diff, folders, platform, process, sandbox, scaffolds, snapshot
from liftcheck.system.checkouts import ReadyCheckouts, copy_checkout
from liftcheck.system.environment import (
    TrialEnvironment,
    imported_first,
    redirection_files,
    trial_environment,
)
from liftcheck.system.sandbox import Policy, Sandbox, policy, toolchains
from liftcheck.system.variables import is_ordinary
from liftcheck.text import decode_lossy

StrPath = str | Path
# `untrusted` is a coding agent, or code that an agent wrote. `command` is the user's program in
# the agent's place. `own` is the user's other code, which only `--sandbox` confines. `setup` is
# such code too, but cannot change the active Python environment.
Trust = Literal["untrusted", "command", "own", "setup"]

_SCAFFOLD_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ", "USER", "PWD")


class Workspace:
    def __init__(
        self,
        task: Task,
        isolation: Isolation,
        mock_model: Ask | None = None,
        checkouts: ReadyCheckouts | None = None,
        live_tools: CallTool | None = None,
    ) -> None:
        self._checkouts = checkouts or ReadyCheckouts()
        self.task = task
        self.isolation = isolation
        # The model that plays mocks which have no fixed result.
        self.mock_model = mock_model
        # Set where the server of the live tools is on another machine.
        self.live_tools = live_tools
        # The folders made so far, by their use.
        self._made: dict[str, str] = {}
        key = task.agent_input.checkout
        self.checkout: Checkout | None = self._checkouts.by_key[key] if key else None
        # The copies of the subject that the folder holds, in an arm that should be without them.
        self.copies: list[str] = []
        # What the agent's work is told from: the checkout, and all that was added to it since.
        self._origin: snapshot.Origin | None = None
        self._before = snapshot.Snapshot()
        # The paths of the subject's files in the folder.
        self.placed: set[str] = set()
        self._closed = False

    @classmethod
    @asynccontextmanager
    async def left_by(
        cls, agent_input: CaseInput, files: Files, isolation: Isolation, checkouts: ReadyCheckouts
    ) -> AsyncIterator[Self]:
        """The folder that a trial left: the very one if it is still there, or else its like."""
        task = Task(CaseInput("", env=agent_input.env, checkout=agent_input.checkout))
        workspace = cls(task, isolation, checkouts=checkouts)
        if kept := checkouts.take_folder(files):
            workspace._made["work"] = kept
        async with workspace:
            if not kept and (files.present or files.layout):
                await asyncio.to_thread(snapshot.restore, files, workspace.folder)
            yield workspace

    async def __aenter__(self) -> Self:
        if self.checkout and "work" not in self._made:
            try:
                await self._start_from(self.checkout)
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
        """A folder for homes and settings. A confined process can write here too."""
        return Path(self._folder_for("scratch"))

    @cached_property
    def temporary(self) -> Path:
        """The trial's own TMPDIR."""
        (folder := self.scratch / "tmp").mkdir()
        return folder

    @cached_property
    def home(self) -> Path:
        """Stands in for the user's home folder, with what toolchains need of it."""
        toolchains.furnish_home(self.scratch / "home", self.folder, self.isolation.env)
        return self.scratch / "home"

    @property
    def added_folder(self) -> Path:
        """The folder that holds the case's `added_files`."""
        return Path(self._folder_for("added", self.task.agent_input.added_files))

    async def prepare(self) -> TrialError | None:
        """Runs the scaffold, looks for copies of the subject, and places an instruction file."""
        scaffold, subject = self.task.agent_input.scaffold, self.task.subject
        if scaffold and (error := await self._run_scaffold(scaffold)):
            return error
        if self.isolation.subject_text != (subject and subject.text):
            await self._look_for_copies(self.isolation.subject_pages)
        if subject and (path := self.instruction_path):
            main, *pages = moved_to(path, subject.instruction_pages)
            self.place_in_project(main)
            for page in (page for page in pages if not page.path.startswith("../")):
                # A page that the folder still has is the project's own.
                if not (there := self.folder / page.path).exists() or not there.stat().st_size:
                    self.place_in_project(page)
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
        self.placed.update(file.path for file in moved)

    def place_in_project(self, file: File) -> None:
        """Places a file so that git neither lists it as new nor cleans it away."""
        folders.cleared(self.folder, file.path)
        if not (self.folder / ".git").is_dir():
            self.place([file])
            return
        rules = self.folder / ".git/info/exclude"
        earlier = rules.read_bytes() if rules.exists() else b""
        self.place([file, File(".git/info/exclude", earlier + f"/{file.path}\n".encode())])

    def environment(self) -> dict[str, str]:
        """The variables for the trial's processes."""
        work, targets = self._work(), self._environment.link_targets
        if targets and "links" not in self._made:
            links = self._folder_for("links")
            for index, target in enumerate(targets):
                Path(links, str(index)).symlink_to(target)
        variables = self._environment.variables(work, self._made.get("links", ""))
        variables = {**variables, "PWD": work, **self.task.agent_input.env}
        if self.checkout and self.checkout.working_tree:
            # An editable install would have Python import the working tree's code.
            files = redirection_files(self.checkout.working_tree, work)
            variables |= imported_first(self._folder_for("imports", files), variables)
        return variables

    def environment_without_secrets(self) -> dict[str, str]:
        """The variables for code that an agent wrote: the ordinary ones, and those named for it."""
        named = {*self.isolation.passed_variables, *self.task.agent_input.env}
        return {
            name: value
            for name, value in self.environment().items()
            if name in named or (is_ordinary(name) and not is_secret(name, value))
        }

    def is_disk_full(self) -> bool:
        return "work" in self._made and folders.is_full(self._made["work"])

    def with_own_home(self, env: Mapping[str, str]) -> dict[str, str]:
        """These variables, changed so that programs write to the trial's home."""
        return toolchains.with_home(env, self.home, self.isolation.env) | self.task.agent_input.env

    def confines(self, trust: Trust) -> bool:
        """Whether such a process is kept from all of the user's files."""
        is_on = self.isolation.confinement != "off"
        return self.isolation.confines_own_code or (is_on and trust == "untrusted")

    def lasting_environment(self) -> dict[str, str]:
        """The variables for a `setup`, whose work outlives this folder's links."""
        work = self._work()
        return self._environment.lasting_variables(work) | {"PWD": work}

    async def run_shell(
        self, command: str, env: Mapping[str, str], seconds: float, trust: Trust = "setup"
    ) -> process.Finished:
        """Runs a `setup` or a `test`. Its errors are in `stdout`; `stopped` means out of time."""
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
                    trust=trust,
                )
        except TimeoutError:
            return process.Finished(-platform.KILL_SIGNAL, bytes(printed), b"", stopped=True)

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: process.Input = b"",
        env: Mapping[str, str] | None = None,
        limit: int = limits.REPLY_BYTES,
        on_line: process.OnLine | None = None,
        readable: Iterable[StrPath] = (),
        writable: Iterable[StrPath] = (),
        trust: Trust = "own",
    ) -> process.Finished:
        """Runs a program in the folder, confined as far as `trust` and the user's choice ask.

        A confined program may also reach `readable` and `writable`. Raises UsageError if it has
        to be confined and cannot be, and OSError if it cannot be started.
        """
        folder = self._work()
        env = self.environment() if env is None else env
        confining, command = self._sandbox(trust), argv
        if confining:
            env, rights = self._inside_sandbox(trust, argv[0], env, readable, writable)
            command = confining.wrap(argv, rights)
        finished = await process.run(
            command, cwd=folder, env=env, stdin=stdin, limit=limit, on_line=on_line
        )
        if confining and finished.code == 1 and finished.stderr.startswith(confining.error_prefix):
            raise OSError(errno.EPERM, decode_lossy(finished.stderr).strip(), argv[0])
        return finished

    def files(self) -> Files:
        """Reads the folder, and says what the agent has done to it so far."""
        if "work" not in self._made:
            return Files(untouched=self.task.agent_input.fixtures)
        folder, before, origin = self._made["work"], self._before, self._origin
        after = snapshot.take(folder, before, origin)
        files = snapshot.compare(before, after, self.placed, folder, origin)
        if origin is None:
            return files
        return replace(files, diff=diff.unified(files, before, after, origin, self.isolation.env))

    async def finish(self) -> Files:
        """Reads the files as the trial ends. A checkout's copy is left for the test to run in."""
        if self.checkout is None:
            return self.files()
        files = await asyncio.to_thread(self.files)
        # The test has to see the same in both arms, and when it is run again.
        for name in self.placed - {file.path for file in files.changed}:
            if os.path.lexists(self.folder / name):
                path = folders.cleared(self.folder, name)
                if name in self.checkout.entries:
                    shutil.copy2(Path(self.checkout.folder, name), path, follow_symlinks=False)
        await self._checkouts.keep_folder(self._made.pop("work"), files)
        return files

    @cached_property
    def _environment(self) -> TrialEnvironment:
        return trial_environment(self.isolation)

    def _sandbox(self, trust: Trust) -> Sandbox | None:
        """The sandbox for such a process, if it needs one, or would gain by one that works."""
        isolation = self.isolation
        if self.confines(trust):
            return sandbox.require(isolation.network, isolation.env, "a trial")
        is_wanted = (trust == "command" and (isolation.answer_paths or self.checkout)) or (
            trust == "setup" and policy.active_environments(self.lasting_environment())
        )
        is_on = isolation.confinement != "off"
        return sandbox.find(isolation.network, isolation.env) if is_on and is_wanted else None

    def _inside_sandbox(
        self,
        trust: Trust,
        program: str,
        env: Mapping[str, str],
        readable: Iterable[StrPath],
        writable: Iterable[StrPath],
    ) -> tuple[Mapping[str, str], Policy]:
        """The variables and the policy with which a program runs in a sandbox."""
        folder = self._work()
        program = process.require_program(program, folder, env)
        if self.confines(trust):
            homes = tuple(made for use, made in self._made.items() if use != "links")
            env = env if env.get("HOME", "").startswith(homes) else self.with_own_home(env)
            # Java heeds neither HOME nor TMPDIR.
            java = f'-Duser.home="{env["HOME"]}" -Djava.io.tmpdir="{self.temporary}"'
            java = f"{java} {env.get('JAVA_TOOL_OPTIONS', '')}".strip()
            env = {**env, "TMPDIR": str(self.temporary), "JAVA_TOOL_OPTIONS": java}
            make_policy = policy.confined
        elif trust == "setup":
            # Where pip cannot write to a Conda environment, it would install in the user's home.
            env = {**env, "TMPDIR": str(self.temporary), "PIP_USER": "0"}
            # `pip install -e .` would leave them leading to a folder that is soon gone.
            return env, Policy(folder, policy.active_environments(env), keeps_rights=True)
        else:
            # Under Landlock, new files cannot be read in a folder that holds a hidden one.
            shared = f"{folders.bases()[0]}{os.sep}"
            if any(path.startswith(shared) for path in self.isolation.hidden_paths):
                env = {**env, "TMPDIR": str(self.temporary)}
            make_policy = partial(policy.without_answers, is_coding_task=bool(self.checkout))
        shown = [program, *self._made.values(), *map(str, readable)]
        own = [self._made[use] for use in ("work", "scratch") if use in self._made]
        return env, make_policy(self.isolation, folder, env, shown, [*own, *map(str, writable)])

    def _work(self) -> str:
        if "work" not in self._made:
            fixtures = self.task.agent_input.fixtures
            self._folder_for("work", fixtures)
            self._before.files = snapshot.states(fixtures)
        return self._made["work"]

    def _folder_for(self, use: str, files: tuple[File, ...] = ()) -> str:
        """Gives the folder for this use. At first it is made, and holds these files."""
        if self._closed:
            # A function that timed out runs on in its thread, and may ask only now.
            raise FileNotFoundError("the trial is over, and its folder is gone")
        if use not in self._made:
            base = self._environment.base
            # Programs make their sockets in the scratch folder.
            self._made[use] = folders.make(folders.short_base(base) if use == "scratch" else base)
            if files:
                folders.write(files, Path(self._made[use]))
        return self._made[use]

    async def _start_from(self, checkout: Checkout) -> None:
        folder = self._folder_for("work")
        await copy_checkout(checkout, folder, self.isolation.env)
        self._origin = snapshot.Origin(checkout, folder)
        fixtures = () if checkout.has_fixtures else self.task.agent_input.fixtures
        for file in fixtures:
            folders.put(file, Path(folder))
        self._before.files = snapshot.states(fixtures)

    async def _look_for_copies(self, pages: tuple[str, ...]) -> None:
        if not pages:
            return
        env = self.isolation.env
        if self.checkout:
            self.copies += await self._checkouts.copies_in(self.checkout, pages, env)
        if self.task.agent_input.scaffold:
            made = {*self._before.files, *self._before.links, *self._before.modes}
            self.copies += await copies.in_folder(self._work(), sorted(made), pages, env)
        else:
            self.copies += copies.among(self.task.agent_input.fixtures, pages)

    async def _run_scaffold(self, scaffold: Scaffold) -> TrialError | None:
        """Runs the scaffold where it lies, or else from a copy of its files."""
        files, name = (*scaffold.beside, scaffold.script), f"the scaffold {scaffold.script.path}"
        place = await asyncio.to_thread(scaffolds.own_place, scaffold, self.isolation)
        try:
            base = place or self._folder_for("scaffold", files)
            home = self._folder_for("scaffold home")
            inherited = self.environment()
            env = {name: inherited[name] for name in _SCAFFOLD_VARIABLES if name in inherited}
            finished = await self.run(
                ["bash", f"{base}/{scaffold.script.path}"],
                env=env | {"HOME": home},
                limit=limits.EVENT_STREAM_BYTES,
                writable=[home],
            )
        except OSError as error:
            return TrialError("scaffold", f"the scaffold could not be started: {error}")
        if finished.failure:
            return TrialError("scaffold", f"{name} {finished.failure}")
        take = partial(snapshot.take, self._work(), self._before, self._origin)
        self._before = await asyncio.to_thread(take)
        stubs = scaffolds.files_naming(base, self._before)
        if stubs and place:
            scaffolds.redirect(self.folder, stubs, place, self._folder_for("scaffold", files))
            if link := next((stub for stub in stubs if not (self.folder / stub).exists()), None):
                cause = f"{name} left the link {link}, which a trial cannot follow; copy the file"
                return TrialError("scaffold", cause)
            self._before = await asyncio.to_thread(take)
        # The copy came from the suite, so it goes before the agent starts, unless a stub needs it.
        if stubs:
            Path(self._made["scaffold"], scaffold.script.path).unlink(missing_ok=True)
        elif not place:
            folders.remove(self._made.pop("scaffold"))
        return None


def moved_to(path: str, files: Sequence[File]) -> list[File]:
    """Moves an instruction file to `path`, and with it the files after it, which it imports."""
    main, *imported = files
    folder = posixpath.dirname(path)
    moved = (replace(f, path=posixpath.normpath(posixpath.join(folder, f.path))) for f in imported)
    return [replace(main, path=path), *moved]
