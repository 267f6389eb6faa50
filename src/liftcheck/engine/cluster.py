"""Attempts on Dask workers. The store, the budget and the stopping rule stay here."""

import asyncio
import contextlib
import os
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from liftcheck import limits
from liftcheck.agents import Agent
from liftcheck.diagnostics import LiftcheckError, UsageError
from liftcheck.engine.calls import LocalExecutor
from liftcheck.engine.conversation import OtherParties
from liftcheck.masking import Masker
from liftcheck.model.agent import AgentIdentity, AgentSpec, Isolation, ProgramFiles, Task
from liftcheck.model.content import File, digest
from liftcheck.model.subject import Subject
from liftcheck.model.transcript import Outcome, TrialError
from liftcheck.system import sandbox, workspace
from liftcheck.system.checkouts import ReadyCheckouts

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60

T = TypeVar("T")

decode_outcome: Callable[[bytes], Outcome] = msgspec.msgpack.Decoder(Outcome).decode
_decode_subject: Callable[[bytes], Subject | None] = msgspec.msgpack.Decoder(Subject | None).decode


class ClusterExecutor:
    def __init__(
        self, address: str, create: Callable[[AgentSpec], Agent], spec: AgentSpec, local: Agent
    ) -> None:
        self._address = address
        program = _files_to_send(local.abilities.program.files)
        variables = frozenset(spec.env)
        # A worker has its own variables and keys, and ours never cross the network.
        spec = replace(
            spec,
            folder=str(Path.cwd()),
            env={},
            from_dotenv=frozenset(),
            on_download=None,
            find_program=partial(_program_as_sent, local.abilities.program.version),
        )
        self._recipe = AgentRecipe(
            secrets.token_hex(8), create, spec, local.identity, program, variables
        )
        self._client: Any = None
        self._contents: dict[str, Any] = {}
        # Holds each task, so that its id is not given to another.
        self._sent: dict[int, tuple[Task, list[Any]]] = {}

    async def start(self) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise UsageError(
                "--cluster needs Dask", "install its extra; in a clone: pip install '.[cluster]'"
            ) from error
        try:
            self._client = await Client(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UsageError(
                f"no Dask scheduler answers at {self._address}: {error}",
                "start one with `dask scheduler`, and give its address as tcp://HOST:PORT",
            ) from error
        self._sent_recipe = self._client.submit(hold, self._recipe, pure=False)

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, parties: OtherParties
    ) -> Outcome:
        if task.agent_input.has_played_tools or (task.toolset and task.toolset.live):
            return TrialError("setup", "live tools and model-played mocks cannot run on a cluster")
        if id(task) not in self._sent:
            rest = replace(task, subject=None, siblings=())
            self._sent[id(task)] = task, [*map(self._send, (task.subject, task.siblings, rest))]
        _, parts = self._sent[id(task)]
        future = self._client.submit(
            attempt,
            self._sent_recipe,
            *parts,
            replace(isolation, env={}),
            timeout,
            pure=False,
        )
        try:
            return await self._outcome(future)
        except Exception as error:
            # Dask has by now tried a lost task again on other workers.
            return TrialError("setup", f"the cluster could not run the trial: {error!r}")
        finally:
            future.release()

    async def _outcome(self, future: Any) -> Outcome:
        deserted = False
        while True:
            try:
                packed = await future.result(timeout=_SECONDS_WITHOUT_WORKERS / 2)
                return decode_outcome(packed)
            except TimeoutError:
                was_deserted, deserted = deserted, not await self._client.nthreads()
                if was_deserted and deserted:
                    return TrialError("setup", f"the cluster at {self._address} has no workers")

    def _send(self, value: object) -> Any:
        """Once for each content. Unlike scattered data, a task's result survives its worker."""
        packed = msgspec.msgpack.encode(value)
        key = f"liftcheck-content-{digest(packed)}"
        if key not in self._contents:
            self._contents[key] = self._client.submit(hold, packed, key=key)
        return self._contents[key]

    async def close(self) -> None:
        if self._client is None:
            return
        # A cluster that is gone has nothing left to end.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self._client.run(finish, self._recipe.run, on_error="ignore")
        await self._client.close()


def _files_to_send(names: Sequence[str]) -> tuple[File, ...]:
    """Reads the agent's files, but no link that leads away from them, as to an ignored file."""
    listed = set(map(Path, names))
    paths = [
        path
        for path in sorted(listed)
        if path.is_file() and (not path.is_symlink() or path.resolve() in listed)
    ]
    if sum(path.stat().st_size for path in paths) > limits.PROGRAM_SENT_BYTES:
        size = limits.PROGRAM_SENT_BYTES // limits.MIB
        raise UsageError(
            f"the agent's repository has more than the {size} MiB that a worker can be sent",
            "install the agent on the workers and name it by its command, or use --shard",
        )
    return tuple(
        File(str(path).lstrip("/"), path.read_bytes(), executable=bool(path.stat().st_mode & 0o100))
        for path in paths
    )


def _program_as_sent(version: str | None, named: Sequence[Path]) -> ProgramFiles:
    """Stands in for the search of a repository, which a worker does not have."""
    return ProgramFiles(version)


@dataclass(frozen=True)
class AgentRecipe:
    """All that a worker needs to make the same agent as the coordinator has."""

    run: str
    create: Callable[[AgentSpec], Agent]
    spec: AgentSpec
    identity: AgentIdentity
    program: tuple[File, ...]
    # The names, and never the values, of the variables that are set on the coordinator.
    variables: frozenset[str]


class _RunOnWorker:
    """One run's agent on this worker."""

    def __init__(self, recipe: AgentRecipe, isolation: Isolation) -> None:
        self.closing = AsyncExitStack()
        self.attempts: set[asyncio.Task[Any]] = set()
        self.executor = asyncio.ensure_future(self._start(recipe, isolation))

    async def _start(self, recipe: AgentRecipe, isolation: Isolation) -> LocalExecutor:
        workspace.sweep()
        if isolation.confinement == "all":
            sandbox.require(isolation.network, isolation.env)
        spec = replace(self._spec_here(recipe), env=isolation.env)
        agent = twin = recipe.create(spec)
        if agent.identity != recipe.identity and spec.name in ("cmd", "python"):
            # The user's code may read a variable that only workers have, such as their name.
            shared = {name: spec.env[name] for name in recipe.variables & spec.env.keys()}
            twin = recipe.create(replace(spec, env=shared))
        if twin.identity != recipe.identity:
            raise UsageError(
                "a worker's agent differs from the coordinator's",
                "install the same versions, with the same settings and variables, on every machine",
            )
        executor = LocalExecutor(agent, ReadyCheckouts())
        self.closing.push_async_callback(executor.close)
        await executor.start()
        return executor

    def _spec_here(self, recipe: AgentRecipe) -> AgentSpec:
        """Writes the agent's files to a folder of the run's, unless they are here already."""
        start = Path(recipe.spec.folder or "")
        paths = [Path("/", file.path) for file in recipe.program]
        if not (start.is_dir() and all(map(_holds, paths, recipe.program))):
            root = Path(self.closing.enter_context(workspace.temporary_folder()))
            start, *paths = (root / path.relative_to("/") for path in (start, *paths))
            start.mkdir(parents=True, exist_ok=True)
            for path, file in zip(paths, recipe.program, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
                path.chmod(0o700 if file.executable else 0o600)
        self.closing.callback(_unload_modules, set(map(str, paths)))
        return replace(recipe.spec, folder=str(start))


def _unload_modules(files: set[str]) -> None:
    """Makes a later run on this worker import the agent's code anew."""
    modules = dict(sys.modules)
    # By package, since one with no `__init__.py` has no file, and holds on to its modules.
    packages = {
        name.partition(".")[0]
        for name, module in modules.items()
        if getattr(module, "__dict__", {}).get("__file__") in files
    }
    for name in modules:
        if name.partition(".")[0] in packages - {"liftcheck"}:
            del sys.modules[name]


_runs: dict[str, _RunOnWorker] = {}


def _holds(path: Path, file: File) -> bool:
    return path.is_file() and path.read_bytes() == file.content


def hold(value: T) -> T:
    return value


async def attempt(
    recipe: AgentRecipe,
    subject: bytes,
    siblings: bytes,
    rest: bytes,
    isolation: Isolation,
    timeout: float,
) -> bytes:
    task = replace(
        msgspec.msgpack.decode(rest, type=Task),
        subject=_decode_subject(subject),
        siblings=msgspec.msgpack.decode(siblings, type=tuple[Subject, ...]),
    )
    isolation = replace(isolation, env=dict(os.environ))
    if recipe.run not in _runs:
        _runs[recipe.run] = _RunOnWorker(recipe, isolation)
    here = _runs[recipe.run]
    outcome: Outcome
    try:
        executor = await here.executor
        running = asyncio.create_task(executor.attempt(task, isolation, timeout, OtherParties()))
        here.attempts.add(running)
        running.add_done_callback(here.attempts.discard)
        outcome = await running
    except LiftcheckError as error:
        outcome = TrialError("setup", f"on a worker: {error}")
    except asyncio.CancelledError:
        # Dask would take a cancellation for the worker's own end.
        outcome = TrialError("harness", "the run was interrupted")
    return msgspec.msgpack.encode(Masker(isolation.env).conceal(outcome))


async def finish(run: str) -> None:
    """Dask does not cancel a task that has begun, so an interrupted run's are ended here."""
    if here := _runs.pop(run, None):
        for running in here.attempts:
            running.cancel()
        await asyncio.gather(*here.attempts, return_exceptions=True)
        await here.closing.aclose()
