"""A small model that runs in this process, on the CPU, and needs no key."""

import importlib.util
import json
import os
import secrets
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from liftcheck.agents import completions, prices, prompting, refuse_effort
from liftcheck.agents.chat import Call, Chat, ChatAgent, ModelTurn, ResultsTurn, Turn, UserTurn
from liftcheck.agents.weights import fetch_weights
from liftcheck.diagnostics import UsageError
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec
from liftcheck.model.content import digest
from liftcheck.model.transcript import TrialError, Usage
from liftcheck.system.threads import Threads
from liftcheck.tools.results import text_result

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# Above zero, since a verdict counts each sample of a case as new evidence.
_TEMPERATURE = 0.3
_MAX_TOKENS = 512
_MOST_SKIPPED = 48
_BUSY_SHARE_OF_CPU = 0.3
# The engine reuses the subject's prefix from an earlier prompt, but starts afresh if it finds the
# very same prompt. A short memory has lost that by the next round.
_CACHED_PROMPTS = 4
# The engine recognises a call in this form, whichever model wrote it.
_HOW_TO_CALL = (
    "You can call the tools below. To call one, reply with only "
    '{"name": "the tool\'s name", "arguments": {...}}'
)


class LocalAgent(ChatAgent):
    is_remote = False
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
        self._spec = spec
        self._model = spec.model or DEFAULT_MODEL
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

    async def close(self) -> None:
        self._threads.close()
        self._runner = None

    def _load(self) -> None:
        folder = fetch_weights(self._model, self._spec.env, self._spec.on_download)
        # In the hub's cache, a model's folder is named after its commit.
        in_cache = folder.parent.name == "snapshots"
        self._revision = f"{self._model}@{folder.name[:12]}" if in_cache else self._model
        _configure_engine(self._spec.env)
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

    async def complete(self, chat: Chat) -> ModelTurn | TrialError:
        abandoned = threading.Event()
        try:
            return await self._threads.call(lambda: self._generate(chat, abandoned))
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
                calls += (
                    completions.decoded_call(call.id, call.function.name, call.function.arguments)
                    for call in delta.tool_calls or ()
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
    if not threads and (busy := psutil.cpu_percent(interval=0.3) / 100) > _BUSY_SHARE_OF_CPU:
        threads = str(min(4, max(1, int((os.cpu_count() or 1) * (1 - busy)))))
    if threads:
        os.environ.setdefault("CANDLE_NUM_THREADS", threads)


def _as_plain_text(chat: Chat, knows_tools: bool) -> Chat:
    """Leaves out images, and puts tools into words for a model whose template drops them."""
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


def _template_shows_tools(folder: Path) -> bool:
    """Tells whether the chat template shows tools to the model. Most small models' drop them."""
    if templates := list(folder.glob("chat_template.*")):
        return b"tools" in templates[0].read_bytes()
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    return "tools" in str(settings.get("chat_template"))


create = LocalAgent
