"""What a Dask worker does: one run's attempts, with its own agent, checkouts and sandbox.

The models that play the user and the mocks, the live tools and the repository stay with the
command. An attempt that needs one of them sends a question, and waits for `answer`.
"""

import asyncio
import itertools
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from liftcheck.agents import Agent
from liftcheck.diagnostics import LiftcheckError, UsageError
from liftcheck.engine import old_code
from liftcheck.engine.checkouts import Checkouts
from liftcheck.engine.conversation import LocalExecutor, OtherParties
from liftcheck.masking import Masker
from liftcheck.model.agent import AgentIdentity, AgentSpec, Isolation, Task
from liftcheck.model.content import File
from liftcheck.model.subject import OldCode, Subject
from liftcheck.model.transcript import Outcome, TrialError
from liftcheck.system import folders, sandbox

T = TypeVar("T")
Party = Literal["mock", "user", "live_tools", "checkout", "old_code"]

_decode_subject: Callable[[bytes], Subject | None] = msgspec.msgpack.Decoder(Subject | None).decode


class Question(NamedTuple):
    """A call that only the command can answer."""

    # The attempt that asks, and the address of its worker.
    attempt: str
    worker: str
    number: int
    party: Party
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True)
class AgentRecipe:
    """All that a worker needs to make the same agent as the command has."""

    run: str
    create: Callable[[AgentSpec], Agent]
    spec: AgentSpec
    identity: AgentIdentity
    program: tuple[File, ...]
    # The names, and never the values, of the variables that are set for the command.
    variables: frozenset[str]


def hold(value: T) -> T:
    return value


async def attempt(
    recipe: AgentRecipe,
    name: str,
    subject: bytes,
    siblings: bytes,
    rest: bytes,
    isolation: Isolation,
    timeout: float,
) -> bytes:
    """Makes one attempt, and gives its outcome, packed and without this worker's keys."""
    task = replace(
        msgspec.msgpack.decode(rest, type=Task),
        subject=_decode_subject(subject),
        siblings=msgspec.msgpack.decode(siblings, type=tuple[Subject, ...]),
    )
    isolation = replace(isolation, env=dict(os.environ))
    if recipe.run not in _runs:
        _runs[recipe.run] = _RunOnWorker(recipe, isolation)
    run = _runs[recipe.run]
    run.attempts.add(running := asyncio.create_task(run.attempt(name, task, isolation, timeout)))
    running.add_done_callback(run.attempts.discard)
    outcome: Outcome
    try:
        outcome = await running
    except LiftcheckError as error:
        outcome = TrialError("setup", f"on a worker: {error}")
    except asyncio.CancelledError:
        # Dask would take a cancellation for the worker's own end.
        outcome = TrialError("harness", "the run was interrupted")
    return msgspec.msgpack.encode(run.masker.conceal(outcome))


async def answer(run_name: str, number: int, reply: object) -> None:
    """Hands the command's reply to the attempt that asked, if that still waits."""
    waiting = _runs[run_name].questions.pop(number)
    if not waiting.cancelled():
        waiting.set_result(reply)


async def finish(run_name: str) -> None:
    """Ends a run's attempts, since Dask does not cancel a task that has begun."""
    if run := _runs.pop(run_name, None):
        for running in run.attempts:
            running.cancel()
        await asyncio.gather(*run.attempts, return_exceptions=True)
        await run.closing.aclose()


class _RunOnWorker:
    """One run's agent on this worker."""

    def __init__(self, recipe: AgentRecipe, isolation: Isolation) -> None:
        self.closing = AsyncExitStack()
        self.attempts: set[asyncio.Task[Outcome]] = set()
        self.questions: dict[int, asyncio.Future[object]] = {}
        self.masker = Masker(isolation.env, recipe.spec.pass_env)
        self._name = recipe.run
        self._numbers = itertools.count()
        self._checkouts = Checkouts(Path(recipe.spec.folder or ""), isolation.env, lambda _: None)
        self.closing.callback(self._checkouts.ready.close)
        # What stands for the command's `/`, where the agent's files had to be sent.
        self._root = Path("/")
        self._old_code: dict[OldCode, OldCode] = {}
        self._making_old_code = asyncio.Lock()
        self._executor = asyncio.ensure_future(self._start(recipe, isolation))

    async def attempt(self, name: str, task: Task, isolation: Isolation, timeout: float) -> Outcome:
        executor, ask = await asyncio.shield(self._executor), partial(self._ask, name)
        if key := task.agent_input.checkout:
            hidden = (*isolation.hidden_paths, str(self._checkouts.cache))
            isolation = replace(isolation, hidden_paths=hidden)
            await self._checkouts.make_from(key, partial(ask, "checkout", key), isolation)
        if code := task.code:
            task = replace(task, code=await self._old_code_here(code, partial(ask, "old_code")))
        parties = OtherParties(
            partial(ask, "mock"), partial(ask, "user"), partial(ask, "live_tools")
        )
        return await executor.attempt(task, isolation, timeout, parties)

    async def _old_code_here(
        self, code: OldCode, fetch: Callable[[OldCode], Awaitable[old_code.PackedCode]]
    ) -> OldCode:
        """Makes this worker's copy of an old version, once."""
        async with self._making_old_code:
            if code not in self._old_code:
                working = self._root / Path(code.working).relative_to("/")
                into = self.closing.enter_context(folders.temporary_folder())
                self._old_code[code] = await asyncio.to_thread(
                    old_code.unpack, await fetch(code), code, working, into
                )
        return self._old_code[code]

    async def _ask(self, attempt: str, party: Party, *arguments: Any, **keywords: Any) -> Any:
        from distributed import get_worker
        from distributed.protocol import pickle

        worker, number = get_worker(), next(self._numbers)
        self.questions[number] = waiting = asyncio.get_running_loop().create_future()
        masked = self.masker.mask(arguments)
        question = Question(attempt, worker.address, number, party, masked, keywords)
        worker.log_event(self._name, pickle.dumps(question))
        if isinstance(reply := await waiting, Exception):
            raise reply
        return reply

    async def _start(self, recipe: AgentRecipe, isolation: Isolation) -> LocalExecutor:
        folders.sweep()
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
                "the agent on a worker differs from the one on this machine",
                "install the same versions, with the same settings and variables, on every machine",
            )
        executor = LocalExecutor(agent, self._checkouts.ready)
        self.closing.push_async_callback(executor.close)
        await executor.start()
        return executor

    def _spec_here(self, recipe: AgentRecipe) -> AgentSpec:
        """Writes the agent's files to a folder of the run's, unless they are here already."""
        start = Path(recipe.spec.folder or "")
        paths = [Path("/", file.path) for file in recipe.program]
        if not (start.is_dir() and all(map(_holds, paths, recipe.program))):
            self._root = self.closing.enter_context(folders.temporary_folder())
            start, *paths = (self._root / path.relative_to("/") for path in (start, *paths))
            start.mkdir(parents=True, exist_ok=True)
            folders.write(recipe.program, self._root)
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
