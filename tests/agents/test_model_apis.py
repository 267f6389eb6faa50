import json
import time
from email.utils import formatdate

import pytest
from support.model_server import Fail, Say, Tokens

import liftcheck

PRICED = {"anthropic": "claude-sonnet-4-5", "openai": "gpt-4o"}
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.fixture(params=PRICED)
def api(request, model_server):
    return {"agent": request.param, "model": PRICED[request.param], "base_url": model_server.url}


def in_turn(*answers):
    waiting = iter(answers)
    return lambda request: next(waiting)


def test_the_skill_is_the_system_prompt_and_a_local_server_needs_no_key(trials, api, model_server):
    model_server.script = lambda request: f"{request.system}|{request.prompt}"

    baseline, candidate = trials(against="without", **api)

    assert baseline["reply"] == "|Say hello."
    assert candidate["reply"].endswith("Be brief.|Say hello.")
    assert {(r.model, r.streamed) for r in model_server.requests} == {(api["model"], False)}


def test_the_key_and_the_address_come_from_dot_env(project, api, model_server):
    prefix = api["agent"].upper()
    project.write(
        ".env", f"{prefix}_API_KEY=sk-acme-0123456789\n{prefix}_BASE_URL={api['base_url']}/v1"
    )
    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])

    done = project.liftcheck("run", skill, "--agent", api["agent"], "--against=none", "--runs=1")

    assert done.code == 0, done.text
    assert "sk-acme-0123456789" in json.dumps(model_server.requests[0].headers)
    assert model_server.requests[0].model in done.text


def test_a_missing_key_is_refused_by_its_name(trial, api, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    with pytest.raises(liftcheck.UsageError, match=f"{api['agent'].upper()}_API_KEY"):
        trial(agent=api["agent"])


def test_an_address_with_no_scheme_is_refused(trial):
    with pytest.raises(liftcheck.UsageError, match="http://"):
        trial(agent="openai", base_url="localhost:11434")


def test_text_fixtures_are_inlined_and_images_attached(project, trial, api, model_server):
    project.write("skills/tidy/evals/files/notes.txt", "Meeting at noon")
    project.write("skills/tidy/evals/files/chart.png", PNG)

    trial({"files": ["evals/files/notes.txt", "evals/files/chart.png"]}, **api)

    (request,) = model_server.requests
    assert "Meeting at noon" in request.prompt
    assert request.body["messages"][-1]["content"][0]["type"] in ("image", "image_url")
    assert "iVBORw0KGgo" in json.dumps(request.body)


def test_cached_tokens_are_counted_and_priced_once(trial, api, model_server):
    model_server.script = lambda request: Say("ok", usage=Tokens(fresh=100, cached=900, output=10))
    fresh, cached, output = {"anthropic": (3, 0.3, 15), "openai": (2.5, 1.25, 10)}[api["agent"]]

    assert trial(**api)["usage"] == {
        "input_tokens": 1000,
        "cached_tokens": 900,
        "output_tokens": 10,
        "cost_usd": pytest.approx((100 * fresh + 900 * cached + 10 * output) / 1e6),
    }


def test_an_unknown_price_or_count_is_unknown_not_zero(trial, api, model_server):
    model_server.script = in_turn("ok", Say("ok", usage=None))

    assert "cost_usd" not in trial(**api | {"model": "llama3.2"})["usage"]
    assert not trial(**api).get("usage")


@pytest.mark.parametrize(
    "fault",
    [Fail(429), Fail(500), Fail(529), Fail(half_body=True), Fail(drop=True), Fail(200, "oops")],
    ids=["429", "500", "529", "half-a-body", "no-answer", "error-with-status-200"],
)
def test_a_providers_fault_is_retried_and_never_scored(trial, api, model_server, fault):
    model_server.script = in_turn(fault, "hello")

    assert trial(**api)["reply"] == "hello"


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_is_read_in_each_of_its_forms(project, model_server, form):
    headers = {
        "seconds": {"Retry-After": "7500"},
        "milliseconds": {"retry-after-ms": "7500000"},
        "date": {"Retry-After": formatdate(time.time() + 7590, usegmt=True)},
    }[form]
    model_server.script = lambda request: Fail(429, headers=headers)
    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])

    result = liftcheck.run(skill, agent="openai", base_url=model_server.url, jobs=1)

    assert "a pause of 7,5" in json.dumps(result.to_dict())
    assert len(model_server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        (Fail(401, "bad key"), "setup", "_API_KEY"),
        (Fail(404, "no such model"), "setup", "--model"),
        (Fail(429, "Pay up", code="insufficient_quota"), "setup", "Pay up"),
        (Fail(400, "Your credit balance is too low"), "setup", "credit balance"),
        (Fail(400, "prompt is too long"), "agent", "too long"),
        (Say("Half a sent", cut_short=True), "agent", "cut the reply short"),
    ],
    ids=["key", "model", "quota", "credit", "too-long", "truncated"],
)
def test_what_a_retry_cannot_mend_is_an_error_at_once(
    trial, api, model_server, answer, kind, cause
):
    model_server.script = lambda request: answer

    outcome = trial(**api)

    assert outcome["kind"] == kind
    assert cause in outcome["cause"]
    assert len(model_server.requests) == 1


def test_an_empty_reply_is_the_models_own_and_is_graded(trial, api, model_server):
    model_server.script = lambda request: ""

    assert trial(**api)["reply"] == ""


def test_a_server_that_never_answers_times_out_and_is_not_asked_again(trial, api, model_server):
    model_server.script = lambda request: Fail(hang=True)

    assert trial(timeout=1, **api)["kind"] == "timeout"
    assert len(model_server.requests) <= 1
