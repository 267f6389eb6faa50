"""A plan that is used up, a provider that is busy, and a reply that is cut off."""

import threading

import pytest
from support.agent_dialects import MODELS, next_step, write
from support.model_server import Fail, Say, limits

from liftcheck.agents.coding.conversation import CliConversation

pytestmark = pytest.mark.loopback_only

ALONE = ("--against", "none")
ONE_CASE = "- {id: one, prompt: Go., must_keep: [First half]}"


@pytest.mark.parametrize(
    ("agent", "refusal", "words"),
    [
        ("claude", limits.claude_limit("five_hour"), "hit your 5-hour limit"),
        ("claude", limits.claude_limit("seven_day_opus"), "Opus limit"),
        ("codex", limits.chatgpt_limit(), "usage limit"),
        ("codex", limits.openai_quota(), "Quota exceeded"),
        ("gemini", limits.gemini_daily_quota(), "exhausted your daily quota"),
        ("opencode", limits.chatgpt_limit(), "usage limit"),
    ],
)
def test_a_limit_stops_the_run_at_once(
    project, run, logins, model_server, tmp_path, agent, refusal, words
):
    project.skill([{"id": f"c{n}", "prompt": f"Go {n}.", "equals": "ok"} for n in range(5)])
    env = {}
    if agent == "claude":
        logins.log_in(agent, tmp_path / "home", seconds_left=7200)
        env = {"ANTHROPIC_API_KEY": None}
    model_server.script = lambda request: refusal

    ran = run(agent, *ALONE, "--jobs", 1, env=env)

    assert (ran.finished.code, len(model_server.requests)) == (3, 1)
    assert words in ran.warnings["stopped"]
    assert "resumes" in ran.warnings["stopped"]


@pytest.mark.parametrize(
    ("agent", "refusal", "env"),
    [
        ("codex", limits.openai_capacity(), {}),
        (
            "claude",
            Fail(429, "Rate limited"),
            {"ANTHROPIC_API_KEY": None, "CLAUDE_CODE_MAX_RETRIES": "0"},
        ),
    ],
)
def test_a_busy_provider_is_asked_again(
    project, run, logins, model_server, tmp_path, agent, refusal, env
):
    project.skill(ONE_CASE)
    logins.log_in("claude", tmp_path / "home", seconds_left=7200)
    sessions = []

    def script(request):
        sessions.append(request.body.get("prompt_cache_key") or request.body["metadata"])
        return refusal if sessions[-1] == sessions[0] else "First half"

    model_server.script = script
    ran = run(agent, *ALONE, env=env)

    assert ran.trial()["passed"]
    assert ran.result["calls"]["retries"] == 1


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_request_that_the_provider_never_answers_is_tried_again(
    project, run_here, agent_env, model_server, clock, monkeypatch, agent
):
    project.skill(ONE_CASE)
    has_begun, read_line = threading.Event(), CliConversation._read_line

    def read_and_tell(conversation, line):
        is_over = read_line(conversation, line)
        if b'"init"' in line or b'"turn.started"' in line:
            has_begun.set()
        return is_over

    monkeypatch.setattr(CliConversation, "_read_line", read_and_tell)

    def script(request):
        if len(model_server.requests) > 1:
            return "First half"
        # The wait counts from when the last event before the request was read.
        has_begun.wait(100)
        clock.skip(150)
        return Fail(hang=True)

    model_server.script = script

    run = run_here(agent, agent_env(agent), model=MODELS[agent], timeout=150)

    assert [trial["passed"] for trial in run.trials()] == [True]
    assert run.to_dict()["calls"]["retries"] == 1


def test_no_model_steps_in_after_a_refusal_and_each_one_that_answers_is_recorded(
    project, run, model_server
):
    project.skill([{"id": name, "prompt": f"Be {name}.", "equals": "ok"} for name in ("no", "two")])
    asked = "claude-fable-5-1"

    def script(request):
        if "Be no." in request.text:
            return Say(reason="refusal") if request.model == asked else "ok"
        then = Say("ok", model="claude-other-1")
        return next_step(request, [write("a.txt", "a")], then)

    model_server.script = script
    ran = run("claude", *ALONE, "--model", asked, model=False)

    assert {request.model for request in model_server.requests} == {asked}
    assert not ran.trial("no")["passed"]
    mixed = ran.transcript("two")
    assert (mixed["model"], mixed["fallback_models"]) == (asked, ["claude-other-1"])
    assert "claude-other-1" in ran.warnings["mixed-models"]


@pytest.mark.parametrize(
    ("agent", "failures"), [("claude", 0), ("codex", 4), ("gemini", 2), ("opencode", 3)]
)
def test_an_outage_is_soon_handed_back_to_be_retried_and_a_reply_that_was_cut_off_is_not(
    project, run, model_server, agent, failures
):
    project.skill(ONE_CASE)
    outage, cut_off = Fail(503, "no capacity"), Say("First half", cut_short=True)
    model_server.script = lambda _: outage if len(model_server.requests) <= failures else cut_off

    ran = run(agent, *ALONE)

    assert (ran.trial()["score"], ran.trial()["outcome"]["kind"]) == (None, "agent")
    assert "no capacity" not in ran.trial()["error"]
    assert ran.result["calls"]["retries"] == (1 if failures else 0)


def test_a_reply_that_claude_code_finishes_in_a_second_request_is_graded_whole(
    project, run, model_server
):
    project.skill(ONE_CASE)
    model_server.script = lambda request: (
        ", second half." if "First half" in request.text else Say("First half", cut_short=True)
    )

    assert run("claude", *ALONE).transcript()["reply"] == "First half, second half."
