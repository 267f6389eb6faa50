"""A judge's call through a coding agent holds the text to grade and little else."""

import asyncio
import base64
import importlib
import json

import pytest
from support.agent_dialects import AGENTS, MODELS
from support.model_server import Call, Say

from liftcheck.model.agent import AgentSpec, Isolation, Task
from liftcheck.model.content import File
from liftcheck.model.suite import CaseInput
from liftcheck.system.workspace import Workspace

pytestmark = pytest.mark.loopback_only

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAA"
    "AABJRU5ErkJggg=="
)
IMAGE = File("image-1.png", base64.b64decode(PIXEL))
SHARED, OWN = "The reply: thanks, @ops!\n\n", "The statement: it is kind."


def ask(agent, env, task, model=None):
    spec = AgentSpec(agent, model, env=env)
    program = importlib.import_module(f"liftcheck.agents.coding.{agent}").create(spec)

    async def call():
        async with Workspace(task, Isolation(env=env)) as workspace:
            async with program.open(task, workspace) as conversation:
                last = await conversation.send(task.agent_input.prompt)
            return conversation.conclude(last)

    return asyncio.run(call())


@pytest.mark.parametrize("agent", AGENTS)
def test_a_bare_call_has_its_image_no_tools_and_under_3_kb_besides(agent, agent_env, model_server):
    reading = Say(calls=[Call("read_file", {"file_path": IMAGE.path})])
    model_server.script = lambda request: "Seen." if PIXEL in str(request.body) else reading
    task = Task(CaseInput(SHARED + OWN, fixtures=(IMAGE,)), bare=True)
    # Codex's default model is the one that brings tools of its own.
    model = None if agent == "codex" else MODELS[agent]

    outcome = ask(agent, agent_env(agent), task, model)

    first = model_server.requests[0]
    assert (outcome.reply, outcome.model) == ("Seen.", first.model)
    assert SHARED + OWN in first.text
    assert first.tool_names == (["read_file"] if agent == "gemini" else [])
    assert len(json.dumps(first.body)) - len(SHARED + OWN) < 3000


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_it_can_be_the_judge(agent, project, agent_env, model_server):
    project.skill("- {id: kind, prompt: Greet me., judge: The reply is kind.}", name="greeter")
    model_server.script = lambda request: "It greets warmly.\nVERDICT: PASS"

    finished = project.liftcheck(
        *("run", "--cmd", "echo Hello, friend", "--judge", f"{agent}:{MODELS[agent]}"),
        *("--against", "none", "--runs", "1", "--json"),
        env=agent_env(agent),
    )

    assert finished.json["arms"]["candidate"]["pass_rate"] == 1
    (request,) = model_server.requests
    assert "Hello, friend" in request.prompt
    assert "greeter" not in request.text


def test_a_subscriber_can_judge_and_only_the_shared_start_is_marked_for_the_cache(
    agent_env, logins, model_server, tmp_path
):
    logins.log_in("claude", tmp_path / "home", seconds_left=7200)
    model_server.script = lambda request: logins.answer(request, "Fine.")
    env = {name: value for name, value in agent_env("claude").items() if "API_KEY" not in name}

    outcome = ask(
        "claude", env, Task(CaseInput(SHARED + OWN), bare=True, shared_prefix=len(SHARED))
    )

    (request,) = model_server.requests
    marked = [b["text"] for b in request.body["messages"][0]["content"] if "cache_control" in b]
    assert (outcome.reply, marked) == ("Fine.", [SHARED])
    assert json.dumps(request.body).count("cache_control") == 1


def test_a_text_that_starts_with_a_slash_reaches_the_model(agent_env, model_server):
    ask("claude", agent_env("claude"), Task(CaseInput("/help is broken"), bare=True))

    assert "/help is broken" in model_server.requests[0].text


def test_a_gemini_judge_that_never_looked_at_the_image_gives_no_grade(agent_env):
    task = Task(CaseInput(OWN, fixtures=(IMAGE,)), bare=True)

    outcome = ask("gemini", agent_env("gemini"), task, MODELS["gemini"])

    assert "without looking at every image" in outcome.cause
