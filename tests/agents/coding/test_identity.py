"""A stored trial is reused only where the program would be the same agent."""

import importlib

import pytest
from support.agent_dialects import MODELS
from support.model_server import Say

from liftcheck.model.agent import AgentSpec

pytestmark = pytest.mark.loopback_only

ALONE = ("--against", "none")
ONE_CASE = "- {id: one, prompt: Go., equals: ok}"
CODEX_PROVIDER = """
    model_provider = "work"
    [model_providers.work]
    env_http_headers = {x-route = "ROUTE", x-key = "GATEWAY_KEY"}
"""
OPENCODE_PROVIDER = {"provider": {"work": {"options": {"baseURL": "{env:ROUTE}"}}}}


@pytest.fixture
def identity(agent_env):
    def of(agent, model=None, **variables):
        spec = AgentSpec(agent, model or MODELS[agent], env=agent_env(agent) | variables)
        return importlib.import_module(f"liftcheck.agents.coding.{agent}").create(spec).identity

    return of


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        *(("claude", f"ANTHROPIC_DEFAULT_{kind}_MODEL") for kind in ("OPUS", "SONNET", "HAIKU")),
        ("claude", "ANTHROPIC_DEFAULT_MODEL"),
        ("claude", "ANTHROPIC_BEDROCK_BASE_URL"),
        ("claude", "CLAUDE_CODE_USE_VERTEX"),
        ("claude", "CLAUDE_CODE_SUBAGENT_MODEL"),
        ("claude", "CLAUDE_CODE_EFFORT_LEVEL"),
        ("claude", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
        ("claude", "CLAUDE_CODE_EXTRA_BODY"),
        ("claude", "MAX_THINKING_TOKENS"),
        ("codex", "ROUTE"),
        ("gemini", "GOOGLE_VERTEX_BASE_URL"),
        ("gemini", "GOOGLE_GENAI_API_VERSION"),
        ("gemini", "GEMINI_PROMPT_COREMANDATES"),
        ("opencode", "ROUTE"),
        ("opencode", "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"),
    ],
)
def test_a_variable_that_shapes_the_answers_makes_another_agent(project, identity, agent, name):
    project.write("../home/.codex/config.toml", CODEX_PROVIDER)
    project.write("../home/.config/opencode/opencode.json", OPENCODE_PROVIDER)

    assert (
        len({identity(agent), identity(agent, **{name: "1"}), identity(agent, **{name: "2"})}) == 3
    )


@pytest.mark.parametrize("agent", MODELS)
def test_a_new_key_or_an_unrelated_variable_keeps_the_trials(project, identity, agent):
    project.write("../home/.codex/config.toml", CODEX_PROVIDER)
    keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GATEWAY_KEY")
    others = ("TERM", "CLAUDE_CODE_SESSION_ID", "CLAUDE_EFFORT")

    assert identity(agent, **dict.fromkeys((*keys, *others), "new")) == identity(agent)


def test_opencode_goes_by_the_address_of_the_provider_in_use(identity):
    def of(**variables):
        return identity("opencode", "anthropic/claude-sonnet-4-5", **variables)

    assert of(ANTHROPIC_BASE_URL="http://127.0.0.1:1") != of() == of(AZURE_RESOURCE_NAME="acme")


def test_the_effort_in_my_settings_applies_and_the_flag_outranks_it(project, run, model_server):
    project.skill(ONE_CASE)

    def sent(settings, *flags):
        project.write("../home/.claude/settings.json", settings)
        model_server.requests.clear()
        run("claude", *ALONE, "--model", "claude-sonnet-4-6", *flags, model=False)
        return [request.body["output_config"]["effort"] for request in model_server.requests]

    assert sent({"effortLevel": "low"}) == ["low"]
    assert sent({"env": {"CLAUDE_CODE_EFFORT_LEVEL": "medium"}}) == ["medium"]
    assert sent({"effortLevel": "low"}, "--effort", "high") == ["high"]
    assert sent({"effortLevel": "low"}) == []


@pytest.mark.parametrize(
    ("agent", "model", "effort", "hint"),
    [
        ("claude", "claude-sonnet-4-5", "low", "leave out --effort"),
        ("claude", "claude-sonnet-4-6", "xhigh", "use --effort high"),
        ("claude", "opus", "extreme", "low, medium, high"),
        ("codex", "gpt-5.5", "max", "low, medium, high, xhigh"),
        ("gemini", "gemini-2.5-pro", "low", "Gemini 3"),
        ("opencode", "openai/gpt-4.1", "low", "leave out --effort"),
    ],
)
def test_an_effort_that_the_program_would_pass_over_is_refused(
    project, run, model_server, agent, model, effort, hint
):
    project.skill(ONE_CASE)

    finished = run(agent, "--model", model, "--effort", effort, model=False).finished

    assert (finished.code, model_server.requests) == (2, [])
    assert hint in finished.text


def test_an_alias_that_has_moved_does_not_pass_for_a_better_skill(project, run, model_server):
    cases = [{"id": f"c{n}", "prompt": f"Go {n}.", "equals": "good"} for n in range(2)]
    project.skill(cases)
    model_server.script = lambda request: Say("bad", model="claude-sonnet-4-5-20260101")
    run("claude")
    project.skill(cases, body="Be brief,")
    model_server.script = lambda request: Say("good", model="claude-sonnet-4-5-20260601")

    ran = run("claude")

    assert ran.result["lift"]["estimate"] == 0
    assert ran.transcript("c0", "baseline")["model"] == "claude-sonnet-4-5-20260601"
