"""Attempts on Dask workers. The store, the budget and the stopping rule stay here."""

import asyncio
import contextlib
import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from liftcheck import limits
from liftcheck.agents import Agent
from liftcheck.diagnostics import UsageError
from liftcheck.engine import old_code, worker
from liftcheck.engine.checkouts import Checkouts
from liftcheck.engine.conversation import OtherParties
from liftcheck.engine.pool import first_failure
from liftcheck.model.agent import AgentSpec, Isolation, ProgramFiles, Task
from liftcheck.model.content import File, digest
from liftcheck.model.transcript import Outcome, TrialError
from liftcheck.tools.client import Connection, ServerError

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60

_decode_outcome: Callable[[bytes], Outcome] = msgspec.msgpack.Decoder(Outcome).decode


class ClusterExecutor:
    def __init__(
        self,
        address: str,
        create: Callable[[AgentSpec], Agent],
        spec: AgentSpec,
        local: Agent,
        checkouts: Checkouts,
    ) -> None:
        self._checkouts = checkouts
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
        self._recipe = worker.AgentRecipe(
            secrets.token_hex(8), create, spec, local.identity, program, variables
        )
        self._client: Any = None
        # By the name of the attempt that asks.
        self._questions = defaultdict[str, asyncio.Queue[worker.Question]](asyncio.Queue)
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
        self._client.subscribe_topic(self._recipe.run, self._receive)
        self._sent_recipe = self._client.submit(worker.hold, self._recipe, pure=False)

    async def attempt(
        self, task: Task, isolation: Isolation, timeout: float, parties: OtherParties
    ) -> Outcome:
        """Has a worker make the attempt, and meanwhile answers its questions."""
        if id(task) not in self._sent:
            # How the server is reached may hold a secret header.
            toolset = task.toolset and replace(task.toolset, server=None)
            rest = replace(task, subject=None, siblings=(), toolset=toolset)
            self._sent[id(task)] = task, [*map(self._send, (task.subject, task.siblings, rest))]
        name, (_, parts) = secrets.token_hex(8), self._sent[id(task)]
        future = self._client.submit(
            worker.attempt,
            *(self._sent_recipe, name, *parts, replace(isolation, env={}), timeout),
            pure=False,
        )
        try:
            with first_failure():
                async with contextlib.AsyncExitStack() as closing, asyncio.TaskGroup() as group:
                    servers = cache(partial(_connect, task, isolation, closing))
                    answering = group.create_task(self._answer_all(name, parties, servers))
                    outcome = await self._outcome(future)
                    answering.cancel()
        finally:
            self._questions.pop(name, None)
            future.release()
        return outcome

    async def _outcome(self, future: Any) -> Outcome:
        deserted = False
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    return _decode_outcome(await future.result(_SECONDS_WITHOUT_WORKERS / 2))
                was_deserted, deserted = deserted, not await self._client.nthreads()
                if was_deserted and deserted:
                    return TrialError("setup", f"the cluster at {self._address} has no workers")
        except Exception as error:
            # Dask has by now tried a lost task again on other workers.
            return TrialError("setup", f"the cluster could not run the trial: {error!r}")

    def _receive(self, event: tuple[float, bytes]) -> None:
        question: worker.Question = pickle.loads(event[1])
        self._questions[question.attempt].put_nowait(question)

    async def _answer_all(
        self, attempt: str, parties: OtherParties, server_for: Callable[[str], Connection]
    ) -> None:
        """Answers an attempt's questions, until it is cancelled."""
        while question := await self._questions[attempt].get():
            reply: object
            if question.party == "checkout":
                reply = await self._checkouts.packed(*question.arguments)
            elif question.party == "old_code":
                reply = await asyncio.to_thread(old_code.pack, *question.arguments)
            elif question.party == "live_tools":
                try:
                    reply = await server_for(question.worker).call(*question.arguments)
                except ServerError as error:
                    reply = error
            else:
                party = getattr(parties, question.party)
                reply = await party(*question.arguments, **question.keywords)
            await self._client.run(
                *(worker.answer, self._recipe.run, question.number, reply),
                workers=[question.worker],
                on_error="ignore",
            )

    def _send(self, value: object) -> Any:
        """Sends each content once. Unlike scattered data, a task's result survives its worker."""
        packed = msgspec.msgpack.encode(value)
        key = f"liftcheck-content-{digest(packed)}"
        if key not in self._contents:
            self._contents[key] = self._client.submit(worker.hold, packed, key=key)
        return self._contents[key]

    async def close(self) -> None:
        if self._client is None:
            return
        # A cluster that is gone has nothing left to end.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self._client.run(worker.finish, self._recipe.run, on_error="ignore")
        await self._client.close()


def _connect(
    task: Task, isolation: Isolation, closing: contextlib.AsyncExitStack, worker_address: str
) -> Connection:
    """Starts the live tools' server. A trial that moves to another worker begins with a new one."""
    assert task.toolset and task.toolset.server
    connection = Connection(task.toolset.server, isolation.env)
    closing.push_async_callback(connection.close)
    return connection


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
