import json
import time
from email.utils import formatdate

import pytest
from support.model_server import COUNTED, Call, Fail, ModelServer, Say, Tokens, limits

import liftcheck
from liftcheck.agents import openai
from liftcheck.model.agent import AgentSpec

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

    result = liftcheck.run(skill, agent=api["agent"], against="none", runs=1)

    assert result.exit_code == 0
    assert "sk-acme-0123456789" in json.dumps(model_server.requests[0].headers)
    assert model_server.requests[0].model in result.report("md")


def test_a_proxy_and_headers_come_from_dot_env_too(project, trial, api, model_server):
    headers = f"{api['agent'].upper()}_CUSTOM_HEADERS=X-Team: acme"
    with ModelServer(lambda request: "by proxy") as proxy:
        project.write(".env", f"HTTP_PROXY={proxy.url}\n{headers}")
        through = trial(**api)["reply"]
        project.write(".env", f"HTTP_PROXY={proxy.url}\nNO_PROXY=localhost,127.0.0.1")

        assert (through, trial(**api)["reply"]) == ("by proxy", "ok")
        assert proxy.requests[0].headers["x-team"] == "acme"


def test_openai_itself_gets_responses():
    # Made but never started, since a run would contact OpenAI.
    default, chat = (
        openai.create(AgentSpec("openai", "gpt-5.6", openai_api=api)) for api in (None, "chat")
    )

    assert (default.endpoint.path, chat.endpoint.path) == ("/responses", "/chat/completions")
    assert default.identity != chat.identity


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
def test_a_providers_fault_is_retried_and_never_scored(trial, api, model_server, clock, fault):
    model_server.script = in_turn(fault, "hello")

    assert trial(**api)["reply"] == "hello"


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date", "words", "details"])
def test_retry_after_is_read_in_each_of_its_forms(project, model_server, form):
    headers = {
        "seconds": {"Retry-After": "7500"},
        "milliseconds": {"retry-after-ms": "7500000"},
        "date": {"Retry-After": formatdate(time.time() + 7590, usegmt=True)},
    }.get(form, {})
    message = "Please try again in 2h5m0.5s." if form == "words" else "Too many requests. " * 50
    fields = {"details": [{"retryDelay": "7500s"}]} if form == "details" else {}
    model_server.script = lambda request: Fail(429, message, headers, fields=fields)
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
        (Fail(429, "None left", code="credit_balance_exhausted"), "setup", "None left"),
        (Fail(429, "Capped", code="project_spend_limit_exceeded"), "setup", "Capped"),
        (limits.gemini_daily_quota(), "setup", "PerDay"),
        (Say("", reason="content_filter: RECITATION"), "agent", "RECITATION"),
        (Say("Half a sent", reason="SAFETY"), "agent", "SAFETY"),
        (Fail(400, "Your credit balance is too low"), "setup", "credit balance"),
        (Fail(400, "prompt is too long"), "agent", "too long"),
        (Say("Half a sent", cut_short=True), "agent", "cut the reply short"),
    ],
)
def test_what_a_retry_cannot_mend_is_an_error_at_once(
    trial, api, model_server, answer, kind, cause
):
    model_server.script = lambda request: answer

    outcome = trial(**api)

    assert outcome["kind"] == kind
    assert cause in outcome["cause"]
    assert len(model_server.requests) == 1


@pytest.mark.parametrize("kind", ["command", "function", "provider"])
def test_a_long_error_is_not_cut_within_a_key(trial, model_server, monkeypatch, kind):
    key = f"sk-{'Z9' * 30}"
    monkeypatch.setenv("ACME_API_KEY", key)
    message = " ".join([key] * 40)
    model_server.script = lambda request: Fail(400, message)

    def function(request):
        raise ValueError(message)

    agents = {
        "command": {"cmd": f"echo {message} >&2; exit 1"},
        "function": {"agent": function},
        "provider": {"agent": "openai:m", "base_url": model_server.url},
    }

    cause = trial(**agents[kind])["cause"]

    assert "*" * len(key) in cause and "Z9" not in cause


def test_an_empty_reply_is_the_models_own_and_is_graded(trial, api, model_server):
    model_server.script = lambda request: ""

    assert trial(**api)["reply"] == ""


def test_a_call_that_is_never_answered_is_tried_once_more_and_again_by_the_next_run(
    project, trial, api, model_server, clock
):
    def hang_twice(request):
        if len(model_server.requests) > 2:
            return "hello"
        clock.skip(200)
        return Fail(hang=True)

    model_server.script = hang_twice
    options = {"timeout": 200, "store": project.root / "store", **api}

    assert (trial(**options)["kind"], len(model_server.requests)) == ("provider", 2)
    assert trial(**options)["reply"] == "hello"


def test_the_snapshot_that_answered_is_recorded(trial, api, model_server):
    model_server.script = lambda request: Say("ok", model="acme-2026-01-01")

    assert trial(**api)["model"] == "acme-2026-01-01"


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("<think>Lyon? No.</think>\n\nParis", "Paris"),
        ("Lyon? No.\n</think>\nParis", "Paris"),
        ("[THINK]Lyon? No.[/THINK]Paris", "Paris"),
        ("Write <think> and\n</think>\naround it.", "Write <think> and\n</think>\naround it."),
        ("Paris \ud835", "Paris ?"),
    ],
    ids=["tagged", "closed-only", "mistral", "mentioned", "half-a-character"],
)
def test_the_answer_is_graded_without_the_reasoning_before_it(
    trial, api, model_server, said, reply
):
    model_server.script = lambda request: said

    assert (trial(**api)["reply"], len(model_server.requests)) == (reply, 1)


@pytest.mark.parametrize("answer", [Say(reasoning="Hmm."), "<think>Hmm.</think>", "<think>Hmm"])
def test_reasoning_with_no_answer_is_not_scored(trial, api, model_server, answer):
    model_server.script = lambda request: answer

    assert "no answer" in trial(**api)["cause"]


def test_reasoning_that_only_the_total_counts_is_priced(trial, model_server):
    model_server.script = lambda request: Say("ok", usage=Tokens(100, output=10, unlisted=990))

    usage = trial(agent="openai", model="gpt-4o", base_url=model_server.url)["usage"]

    assert (usage["output_tokens"], usage["cost_usd"]) == (1000, pytest.approx(0.01025))


@pytest.mark.parametrize(
    ("text", "read", "is_cut"),
    [
        ("Keep the numbers. " * 2000, 2050, True),
        ("Keep the numbers. " * 1100, 4096, True),
        ("保留所有数字和单位。" * 1200, 2000, True),
        ("Keep the numbers. " * 1100, 4400, False),
        (f"|{'-' * 200}|\n" * 200, 900, False),
    ],
    ids=["halved", "just-over", "chinese", "whole", "few-tokens"],
)
def test_a_prompt_that_the_server_cut_is_an_error_not_a_score(
    trial, model_server, text, read, is_cut
):
    model_server.script = lambda request: Say("ok", usage=Tokens(fresh=read))

    outcome = trial(body=text, agent="openai", model="qwen3:8b", base_url=model_server.url)

    assert ("OLLAMA_CONTEXT_LENGTH" in outcome.get("cause", "")) == is_cut


@pytest.mark.parametrize(("model", "read"), [("qwen3", 4096), ("gpt-4o", 4096), ("gpt-4o", 300)])
def test_another_servers_count_is_taken_as_honest(trial, model_server, model, read):
    model_server.script = lambda request: Say("ok", usage=Tokens(fresh=read))
    api = {"agent": "openai", "model": model, "base_url": model_server.url}

    assert trial(body="Keep the numbers. " * 1100, **api)["reply"] == "ok"


@pytest.mark.parametrize(
    ("model", "effort", "room"),
    [("claude-sonnet-5-5", None, 64_000), ("claude-opus-4-6", "max", 128_000)],
)
def test_a_model_that_thinks_has_room_and_its_stream_is_read_whole(
    trial, model_server, clock, model, effort, room
):
    look = Say("Let me see.", [Call("look", {"at": "é"})], reasoning="Hmm.")
    model_server.script = in_turn(look, Fail(half_body=True), Say("Done.", usage=Tokens(7, 3, 2)))

    outcome = trial(agent="anthropic", model=model, effort=effort, base_url=model_server.url)

    assert (outcome["reply"], outcome["tool_calls"][0]["arguments"]) == ("Done.", {"at": "é"})
    assert (outcome["usage"]["input_tokens"], outcome["usage"]["output_tokens"]) == (20, 7)
    assert {(r.body["max_tokens"], r.streamed) for r in model_server.requests} == {(room, True)}


@pytest.mark.parametrize("pasted", [False, True], ids=["base", "whole-endpoint"])
def test_a_query_stays_after_the_path_and_the_sdk_sets_no_time_limit(
    trial, api, model_server, pasted
):
    path = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions"}[api["agent"]]

    trial(**api | {"base_url": f"{model_server.url}{path if pasted else '/v1'}?api-version=1"})

    (request,) = model_server.requests
    assert model_server.paths == [f"{path}?api-version=1"]
    assert request.headers.get("x-stainless-read-timeout", "None") == "None"


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"agent": "anthropic"}, '"output_config": {"effort": "high"}'),
        ({"agent": "openai"}, '"reasoning_effort": "high"'),
        ({"agent": "openai", "openai_api": "responses"}, '"reasoning": {"effort": "high"}'),
    ],
)
def test_effort_reaches_the_model_and_has_trials_of_its_own(project, model_server, options, sent):
    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])
    options = {**options, "base_url": model_server.url, "store": project.root / "store"}

    for effort in (None, "High", "high"):
        liftcheck.run(skill, against="none", runs=1, effort=effort, **options)

    assert [sent in json.dumps(request.body) for request in model_server.requests] == [False, True]


@pytest.mark.parametrize(
    "options",
    [{"cmd": "cat"}, {"agent": str}, {"agent": "local"}, {"agent": "anthropic"}],
    ids=["cmd", "python", "local", "another-vendors-level"],
)
def test_an_effort_that_would_change_nothing_is_refused(trial, options):
    with pytest.raises(liftcheck.UsageError, match="effort"):
        trial(effort="minimal", **options)


def test_the_cache_saves_money_and_favours_neither_arm(project, model_server):
    model_server.script = lambda request: Say("ok", usage=COUNTED)
    cases = [{"id": f"c{n}", "prompt": f"Task {n}", "equals": "ok"} for n in range(3)]
    skill = project.skill(cases, body="Keep the numbers. " * 1000)
    options = {"agent": "anthropic", "model": "claude-sonnet-4-5", "base_url": model_server.url}

    result = liftcheck.run(skill, against="self", runs=1, jobs=1, store=":memory:", **options)

    summary = result.to_dict()
    first, second = (arm["per_trial"]["cost_usd"] for arm in summary["arms"].values())
    assert first == pytest.approx(second)
    # One write at 1.25 times the price of input, and five reads at a tenth of it.
    assert summary["cost_usd"] == pytest.approx(1.75 * first, rel=0.03)


def test_prices_can_be_given_in_the_settings_and_the_refusal_says_so(project, model_server):
    model_server.script = lambda request: Say("ok", usage=Tokens(1000, cached=2000, output=100))
    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])
    options = {"agent": "openai:acme-2", "base_url": model_server.url, "max_cost": 1}
    with pytest.raises(liftcheck.UsageError, match=r"\[prices]"):
        liftcheck.run(skill, **options)

    project.write("liftcheck.toml", "[prices]\nacme-2 = {input = 2, output = 10, cache_read = 0.5}")
    priced = liftcheck.run(skill, runs=1, **options).to_dict()

    assert priced["cost_usd"] == pytest.approx(2 * 0.004)


def test_a_run_that_stops_for_want_of_a_price_names_the_model_that_answered(project):
    def agent(request) -> dict:
        return {"reply": "ok", "model": "acme-9", "usage": {"input_tokens": 9, "output_tokens": 1}}

    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])

    result = liftcheck.run(skill, agent=agent, runs=9, max_cost=1, store=":memory:")

    assert "--prices (for acme-9)" in json.dumps(result.to_dict())


@pytest.mark.parametrize(
    "prices", ["acme-2", "=1/2", "a=1", "a=1/x", "a=-1/2", "a=nan/2", {"a": {"in": 1, "out": 2}}]
)
def test_a_price_that_cannot_be_read_is_refused(trial, prices):
    with pytest.raises(liftcheck.UsageError, match="million tokens"):
        trial(cmd="cat", prices=prices)


def test_a_trial_that_keeps_failing_half_way_is_not_restarted_past_the_limit(
    project, model_server, clock
):
    dear = Tokens(fresh=400_000, output=0)
    # The request is repeated, and then the trial would begin again.
    model_server.script = lambda request: (
        Fail(500) if request.tool_results else Say(calls=[Call("look")], usage=dear)
    )
    skill = project.skill([{"id": "a", "prompt": "Hi", "equals": "ok"}])
    options = {"agent": "openai:m", "base_url": model_server.url, "prices": "m=1/1"}

    result = liftcheck.run(skill, against="none", max_cost=0.7, store=":memory:", **options)

    assert result.to_dict()["cost_usd"] == pytest.approx(0.4)
    assert sum(not request.tool_results for request in model_server.requests) == 1
