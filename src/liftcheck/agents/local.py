"""A small model that runs in this process, on the CPU, and needs no key."""

import fnmatch
import importlib.util
import io
import json
import os
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from liftcheck.agents import Agent, Conversation, completions, prices, prompting, refuse_effort
from liftcheck.agents.chat import Call, Chat, ModelTurn, ResultsTurn, Turn, UserTurn, open_chat
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Task
from liftcheck.model.content import digest
from liftcheck.model.transcript import TrialError, Usage
from liftcheck.system.threads import Threads
from liftcheck.system.workspace import Workspace
from liftcheck.tools.results import text_result

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# Above zero, since a verdict counts each sample of a case as new evidence.
_TEMPERATURE = 0.3
_MAX_TOKENS = 512
_MOST_SKIPPED = 48
_BUSY = 0.3
# The engine reuses the subject's prefix from an earlier prompt, but starts afresh if it finds the
# very same prompt. A short memory has lost that by the next round.
_CACHED_PROMPTS = 4


class LocalAgent:
    # More at once would share the same cores, and only bring each nearer to its time-out.
    abilities = Abilities(
        frozenset({"tool_calls"}),
        priced=True,
        max_jobs=1,
        identity_known=True,
        sees_subject_files=False,
    )

    def __init__(self, spec: AgentSpec) -> None:
        refuse_effort(spec, "the embedded model")
        self._env = spec.env
        self._model = spec.model or DEFAULT_MODEL
        self._on_download = spec.on_download
        self._threads = Threads()
        self._runner: Any = None
        self._engine_free = threading.Lock()
        folder = Path(self._model).expanduser()
        stats = [(file.name, file.stat()) for file in sorted(folder.glob("*.*"))]
        files = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
        self.identity = AgentIdentity(
            "local", self._model, digest(_TEMPERATURE, _MAX_TOKENS, files)
        )

    async def start(self) -> None:
        if not all(map(importlib.util.find_spec, ("mistralrs", "huggingface_hub"))):
            hint = "install liftcheck's `local` extra; in a clone: pip install '.[local]'"
            raise UsageError("the embedded model is not installed", hint)
        await self._threads.call(self._load)

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        return open_chat(self._complete, task, workspace, remote=False)

    async def close(self) -> None:
        self._threads.close()
        self._runner = None

    def _load(self) -> None:
        folder = fetch_weights(self._model, self._env, self._on_download)
        # In the hub's cache, a model's folder is named after its commit.
        in_cache = folder.parent.name == "snapshots"
        self._revision = f"{self._model}@{folder.name[:12]}" if in_cache else self._model
        _configure_engine(self._env)
        from mistralrs import ModelDType, Runner, Which

        try:
            self._knows_tools = _template_shows_tools(folder)
            which: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32)
            self._runner = Runner(
                which=which,
                token_source="none",
                in_situ_quant="Q8_0",
                prefix_cache_n=_CACHED_PROMPTS,
            )
        except ValueError as error:
            hint = "choose a text model that mistral.rs supports"
            raise UsageError(f"cannot load the model {self._model}: {error}", hint) from None
        self._skip_random_numbers()

    def _skip_random_numbers(self) -> None:
        """Uses up some random numbers. With no seed, a resumed run would repeat its samples."""
        from mistralrs import CompletionRequest

        skipped = 1 + secrets.randbelow(_MOST_SKIPPED)
        request = CompletionRequest(
            model="default", prompt="1, 2, 3, 4, 5,", max_tokens=skipped, temperature=_TEMPERATURE
        )
        self._runner.send_completion_request(request)

    async def _complete(self, chat: Chat) -> ModelTurn | TrialError:
        abandoned = threading.Event()
        try:
            return await self._threads.call(partial(self._generate, chat, abandoned))
        except ValueError as error:
            return TrialError("agent", f"the embedded model failed: {error}")
        finally:
            abandoned.set()

    def _generate(self, chat: Chat, abandoned: threading.Event) -> ModelTurn:
        from mistralrs import ChatCompletionRequest, ToolChoice

        tools = [json.dumps(completions.definition(tool)) for tool in chat.tools]
        request = ChatCompletionRequest(
            model="default",
            messages=completions.messages(_as_plain_text(chat, self._knows_tools)),
            max_tokens=_MAX_TOKENS,
            temperature=_TEMPERATURE,
            tool_schemas=tools or None,
            tool_choice=ToolChoice.Auto if tools else None,
            # Streamed so that a trial that timed out stops using the cores.
            stream=True,
        )
        text, usage, reason = "", Usage(), None
        calls: list[Call] = []
        with self._engine_free:
            for chunk in self._runner.send_chat_completion_request(request):
                if abandoned.is_set():
                    break
                delta, reason = chunk.choices[0].delta, chunk.choices[0].finish_reason
                text += delta.content or ""
                for call in delta.tool_calls or ():
                    function = call.function
                    calls.append(
                        completions.decoded_call(call.id, function.name, function.arguments)
                    )
                if chunk.usage:
                    usage = Usage(chunk.usage.prompt_tokens, 0, chunk.usage.completion_tokens, 0.0)
        if reason not in ("stop", "length", "tool_calls"):
            raise ValueError(f"it ended without a reply ({reason})")
        cut_short = f"stopped at {_MAX_TOKENS} tokens" if reason == "length" else ""
        return ModelTurn(
            text, tuple(calls), prices.PricedUsage(usage), cut_short=cut_short, model=self._revision
        )


def _configure_engine(env: Mapping[str, str]) -> None:
    """Exports the native library's settings, which it reads once from the environment."""
    import psutil

    # It would otherwise log to stdout, where the results go.
    os.environ.setdefault("RUST_LOG", env.get("RUST_LOG", "off"))
    threads = env.get("CANDLE_NUM_THREADS")
    # Its threads spin while they wait for each other, so busy cores want fewer.
    if not threads and (busy := psutil.cpu_percent(interval=0.3) / 100) > _BUSY:
        threads = str(min(4, max(1, int((os.cpu_count() or 1) * (1 - busy)))))
    if threads:
        os.environ.setdefault("CANDLE_NUM_THREADS", threads)


# The engine recognises a call in this form, whichever model wrote it.
_HOW_TO_CALL = (
    "You can call the tools below. To call one, reply with only "
    '{"name": "the tool\'s name", "arguments": {...}}'
)


def _as_plain_text(chat: Chat, knows_tools: bool) -> Chat:
    turns = [_without_images(turn) for turn in chat.turns]
    if knows_tools:
        return structs.replace(chat, turns=turns)
    tools = prompting.listed(chat.tools)
    system = prompting.paragraphs(chat.system, tools and _HOW_TO_CALL, tools)
    return Chat(system, chat.tools, [_without_calls(turn) for turn in turns])


def _without_images(turn: Turn) -> Turn:
    if isinstance(turn, UserTurn) and turn.images:
        raise ValueError("it cannot see images")
    if isinstance(turn, ResultsTurn):
        return ResultsTurn(
            tuple((call, text_result(r.text, r.is_error)) for call, r in turn.results)
        )
    return turn


def _without_calls(turn: Turn) -> Turn:
    if isinstance(turn, ModelTurn):
        calls = (
            json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
            for call in turn.calls
        )
        return ModelTurn(prompting.paragraphs(turn.text, *calls))
    if isinstance(turn, ResultsTurn):
        results = (f"Result of {call.name}: {result.text}" for call, result in turn.results)
        return UserTurn(prompting.paragraphs(*results))
    return turn


Progress = Callable[[int, int], None]

# Repositories also carry the same weights in other formats, which are several times the size.
_WANTED = (
    "config.json",
    "generation_config.json",
    "chat_template.*",
    "tokenizer.json",
    "tokenizer_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
)
_HINT = "--model takes a folder, or a hub model as OWNER/NAME, whose first use needs the network"


def fetch_weights(model: str, env: Mapping[str, str], progress: Progress | None) -> Path:
    folder = Path(model).expanduser()
    verb = "read" if folder.is_dir() else "download"
    try:
        if not folder.is_dir():
            folder = _cached(model, env) or _download(model, env, progress)
        missing = _missing(folder)
    except Exception as error:  # The hub's, its HTTP client's, or the disk's.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"cannot {verb} the model {model}: {cause}", _HINT) from None
    if missing:
        raise UsageError(f"the model {model} has no {missing}", _HINT)
    return folder


def _template_shows_tools(folder: Path) -> bool:
    """Tells whether the chat template shows tools to the model. Most small models' drop them."""
    if templates := list(folder.glob("chat_template.*")):
        return b"tools" in templates[0].read_bytes()
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    return "tools" in str(settings.get("chat_template"))


def _missing(folder: Path) -> str | None:
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        names += json.loads(index.read_bytes())["weight_map"].values()
    else:
        names.append("model.safetensors")
    return next((name for name in names if not (folder / name).is_file()), None)


def _cache_folder(env: Mapping[str, str]) -> Path | None:
    home = env.get("HF_HOME")
    folder = env.get("HF_HUB_CACHE") or (home and f"{home}/hub")
    return Path(folder).expanduser() if folder else None


def _cached(model: str, env: Mapping[str, str]) -> Path | None:
    """Finds the model in the hub's cache, unless its download was cut off."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model, "config.json", _cache_folder(env))
    if isinstance(config, str) and not _missing(Path(config).parent):
        return Path(config).parent
    return None


def _download(model: str, env: Mapping[str, str], progress: Progress | None) -> Path:
    from huggingface_hub import HfApi, hf_hub_url
    from tqdm import tqdm  # type: ignore[import-untyped]

    endpoint, token = env.get("HF_ENDPOINT"), env.get("HF_TOKEN")
    hub = HfApi(endpoint, token)
    listed = hub.model_info(model).siblings or []
    # A mirror may leave the sizes out of its listing.
    sizes = {
        file.rfilename: hub.get_hf_file_metadata(
            url=hf_hub_url(model, file.rfilename, endpoint=endpoint)
        ).size
        or 0
        for file in listed
        if any(fnmatch.fnmatch(file.rfilename, pattern) for pattern in _WANTED)
    }
    if not any(name.endswith(".safetensors") for name in sizes):
        raise LookupError("it has no safetensors weights")
    report = progress or (lambda done, total: None)
    done, total = 0, sum(sizes.values())

    class Relay(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            report(min(total, done + int(self.n)), total)

    # config.json comes last, so that finding it means that the rest came too.
    for name in sorted(sizes, key="config.json".__eq__):
        path = hub.hf_hub_download(model, name, cache_dir=_cache_folder(env), tqdm_class=Relay)
        done += sizes[name]
        report(done, total)
    return Path(path).parent


def create(spec: AgentSpec) -> Agent:
    return LocalAgent(spec)
