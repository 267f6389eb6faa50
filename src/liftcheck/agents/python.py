"""A Python function as an agent: it takes a Request and returns the reply."""

import ast
import asyncio
import importlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from liftcheck import limits
from liftcheck.agents import Agent, Conversation, identity, prices, prompting, refuse_effort
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, ProgramFiles, Task
from liftcheck.model.content import Json
from liftcheck.model.transcript import Outcome, ToolCall, Transcript, TrialError, Usage
from liftcheck.system import python_host
from liftcheck.system.python_host import described
from liftcheck.system.threads import Threads
from liftcheck.system.workspace import Workspace
from liftcheck.text import encode_lossy, well_formed

_HINT = "name it as python:module:function, where module.py is in the current folder"
_SHAPE = 'return "reply", and optionally "tool_calls", "usage" and "model"'
_CANNOT_CONFINE = (
    "--sandbox cannot confine a function that lives in this process; "
    "name it as python:module:function, or use --cmd"
)
_Count = Annotated[int, Meta(ge=0)]


@dataclass(eq=False)
class Request:
    """One turn of one trial.

    `instructions` is the subject's text, or None in the arm that has none. `history` holds the
    earlier turns, each as `{"role": ..., "content": ...}`. `model` is what `--model` named.
    `env` holds the run's variables, those of `.env` included.
    """

    prompt: str
    instructions: str | None = None
    model: str | None = None
    history: list[dict[str, str]] = field(default_factory=list)
    # It holds keys, which must not reach a log.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    _folder: Callable[[], Path] = field(default=Path.cwd, repr=False)

    @property
    def folder(self) -> Path:
        """The trial's own folder. It holds the case's fixtures, and is removed afterwards."""
        return self._folder()


class _ReportedCall(Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json = {}
    result: Any = None
    failed: bool = False


class _Usage(Struct, forbid_unknown_fields=True):
    input_tokens: _Count | None = None
    cached_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cost_usd: Annotated[float, Meta(ge=0)] | None = None


class _Answer(Struct, forbid_unknown_fields=True):
    """The mapping that a function may return in place of a str. Users rely on its shape."""

    reply: str
    tool_calls: list[_ReportedCall] | None = None
    usage: _Usage | None = None
    model: str | None = None


class PythonAgent(Agent):
    def __init__(self, spec: AgentSpec) -> None:
        refuse_effort(spec, "a Python function", "set the effort in the function")
        self._spec = spec
        self._threads = Threads()
        if callable(spec.function):
            self._location, self._function = None, spec.function
        else:
            self._location = _locate(spec.function or "", Path(spec.folder or "").absolute())
            self._function = (_stand_in if spec.is_dry_run else _load)(*self._location)
        _check_signature(self._function)
        name = ":".join(self._location[1:]) if self._location else _full_name(self._function)
        program, version = self._program_and_version()
        self.identity = AgentIdentity(f"python:{name}", spec.model, version)
        only_text = _returns_only_text(self._function)
        self.abilities = Abilities(
            frozenset({"files"} if only_text else {"files", "tool_calls"}),
            priced=not only_text,
            program=program,
            sees_subject_files=spec.point_to_skill,
        )

    def _program_and_version(self) -> tuple[ProgramFiles, str | None]:
        if self._location:
            file = _module_file(*self._location[:2])
            values: str | None = ""  # Importing it makes its values, so its files hold them.
        else:
            function = _called(self._function)
            file = getattr(getattr(function, "__code__", None), "co_filename", None)
            values = identity.held_values(self._function, function)
        if not (file and Path(file).is_file()):
            return ProgramFiles(), None
        paths = [Path(file).absolute()]
        variables = identity.named_variables("", paths, self._spec.env)
        program = identity.program(self._spec, paths)
        return program, identity.version(self._spec, program, paths, values, variables)

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        confined = workspace.confines("own")
        call = partial(self._call_confined, workspace) if confined else self._call
        return nullcontext(_FunctionConversation(call, self._spec, task, workspace))

    async def close(self) -> None:
        self._threads.close()

    async def _call(self, request: Request) -> object:
        try:
            if inspect.iscoroutinefunction(self._function):
                return await self._function(request)
            result = await self._threads.call(partial(self._function, request))
            return await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            return _raised(described(error))
        except asyncio.CancelledError as error:
            if (trial := asyncio.current_task()) and trial.cancelling():
                raise
            return _raised(described(error))

    async def _call_confined(self, workspace: Workspace, request: Request) -> object:
        if self._location is None:
            return TrialError("setup", _CANNOT_CONFINE)
        folder, module, name = self._location
        package = folder / module.partition(".")[0]
        keys = ("prompt", "instructions", "model", "history")
        finished = await workspace.run(
            [sys.executable, "-P", python_host.__file__, "agent", f"{module}:{name}", str(folder)],
            stdin=json.dumps({key: getattr(request, key) for key in keys}).encode(),
            limit=limits.EVENT_STREAM_BYTES,
            readable=[python_host.__file__, package, package.with_suffix(".py")],
        )
        answer = python_host.answer(finished.stdout)
        if answer is None:
            ended = finished.failure or "ended before it returned"
            return TrialError("agent", f"the function's process {ended}")
        return _raised(answer["error"]) if "error" in answer else answer["value"]


class _FunctionConversation(Conversation):
    def __init__(
        self,
        call: Callable[[Request], Awaitable[object]],
        spec: AgentSpec,
        task: Task,
        workspace: Workspace,
    ) -> None:
        self._call = call
        self._spec = spec
        self._workspace = workspace
        self._instructions = prompting.instructions(task, workspace, spec.point_to_skill)
        history, case_env = task.agent_input.history, task.agent_input.env
        self._history = [{"role": m.role, "content": prompting.spoken(m)} for m in history]
        self._env = MappingProxyType({**spec.env, **case_env} if case_env else spec.env)
        self._calls: tuple[ToolCall, ...] | None = None
        self._bills: list[prices.PricedUsage] = []
        self._model: str | None = None

    async def send(self, text: str) -> Outcome:
        request = Request(
            text,
            self._instructions,
            self._spec.model,
            self._history.copy(),
            self._env,
            lambda: self._workspace.folder,
        )
        answer = _read(await self._call(request))
        if isinstance(answer, TrialError):
            return answer
        if answer.tool_calls is not None:
            self._calls = (*(self._calls or ()), *map(_tool_call, answer.tool_calls))
        self._model = answer.model or self._model
        if answer.usage:
            self._bills.append(self._bill(answer.usage))
        self._history += (
            {"role": "user", "content": text},
            {"role": "assistant", "content": answer.reply},
        )
        return Transcript(answer.reply, self._calls, model=self._model)

    def conclude(self, last: Outcome) -> Outcome:
        return prices.billed(last, self._bills)

    def _bill(self, usage: _Usage) -> prices.PricedUsage:
        if usage.cost_usd is not None:
            return prices.PricedUsage(Usage(**structs.asdict(usage)))
        return prices.PriceList(self._spec.prices).bill(
            self._model or self._spec.model,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
        )


def _read(result: object) -> _Answer | TrialError:
    """Reads what the function returned."""
    if isinstance(result, TrialError):
        return result
    if not isinstance(result, str | Mapping):
        return TrialError("agent", f"the function returned {type(result).__name__}, not str")
    try:
        # Both mend a lone surrogate, which could be neither stored nor printed.
        encoded = encode_lossy(result) if isinstance(result, str) else python_host.encoded(result)
        if len(encoded) > limits.REPLY_BYTES:
            size = limits.REPLY_BYTES // limits.MIB
            return TrialError("agent", f"the function's reply is over the limit of {size} MiB")
        if isinstance(result, str):
            return _Answer(encoded.decode())
        return msgspec.json.decode(encoded, type=_Answer)
    except (ValueError, TypeError, RecursionError) as error:
        return TrialError("agent", f"the function's mapping cannot be read: {error}; {_SHAPE}")


def _raised(error: str) -> TrialError:
    return TrialError("agent", well_formed(f"the function raised {error}"))


def _tool_call(call: _ReportedCall) -> ToolCall:
    result = call.result
    text = result if isinstance(result, str | None) else python_host.encoded(result).decode()
    return ToolCall(call.name, call.arguments, text, call.failed)


def _returns_only_text(function: Callable[..., Any]) -> bool:
    return getattr(_called(function), "__annotations__", {}).get("return") in (str, "str")


def _called(function: Callable[..., Any]) -> Any:
    """Finds the function that a call ends up in: for an object, its `__call__`."""
    inner = _innermost(function)
    return inner.__call__ if isinstance(inner, type) else inner


def _innermost(function: Callable[..., Any]) -> Any:
    """Looks through partials and decorators, to a function or to a callable object's class."""
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    return function if hasattr(function, "__qualname__") else type(function)


def _locate(reference: str, start: Path) -> tuple[Path, str, str]:
    """Splits a reference into the folder to import from, the module and the function's name."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise UsageError(f"{reference!r} does not name a module and a function", _HINT)
    if module.endswith(".py") or "/" in module:
        file = start / module
        return file.parent, file.stem, name
    return start, module, name


def _module_file(folder: Path, module: str) -> str | None:
    """Finds the file that a module would be imported from, and runs none of its packages."""
    top, *rest = module.split(".")
    with suppress(ImportError, ValueError):
        module_spec = PathFinder.find_spec(top, [str(folder)]) or importlib.util.find_spec(top)
        for part in rest:
            within = module_spec and module_spec.submodule_search_locations
            module_spec = PathFinder.find_spec(part, list(within)) if within else None
        return module_spec.origin if module_spec else None
    return None


def _stand_in(folder: Path, module: str, name: str) -> Callable[..., Any]:
    """Gives a dry run a function with the named one's return type, since to import it runs code."""
    if not (file := _module_file(folder, module)):
        raise UsageError(f"cannot load {module}:{name}: there is no module {module}", _HINT)

    def stand_in(request: Request) -> Any:
        raise RuntimeError("a dry run calls no agent")

    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        for node in ast.parse(Path(file).read_bytes()).body:
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            if node.name == name and node.returns:
                stand_in.__annotations__["return"] = ast.unparse(node.returns).strip("'")
    return stand_in


def _load(folder: Path, module: str, name: str) -> Callable[..., Any]:
    # It stays on the path, since the function may import its neighbours only when called.
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    _forget_namesake(folder, module)
    importlib.invalidate_caches()
    # Bytecode is matched to its source by the second, so a quick edit could run the old code.
    wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        function: Any = reduce(getattr, name.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {module}:{name}: {described(error)}", _HINT) from None
    finally:
        sys.dont_write_bytecode = wrote
    if not callable(function):
        raise UsageError(f"{module}:{name} is a {type(function).__name__}, not a function", _HINT)
    return function  # type: ignore[no-any-return]


def _check_signature(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError as error:
        message = f"{_full_name(function)} cannot be called with one argument: {error}"
        raise UsageError(message, "write it as `def agent(request): ...`") from None
    except ValueError:  # Built-in functions may have no signature to read.
        pass


def _full_name(function: Callable[..., Any]) -> str:
    inner = _innermost(function)
    return f"{getattr(inner, '__module__', None)}:{inner.__qualname__}"


def _forget_namesake(folder: Path, module: str) -> None:
    """Unloads another project's module of this name, since one process may run several."""
    file = folder / f"{module}.py"
    loaded = getattr(sys.modules.get(module), "__file__", None)
    if loaded and file.is_file() and Path(loaded) != file and module not in sys.stdlib_module_names:
        del sys.modules[module]


create = PythonAgent
