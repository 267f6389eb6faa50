import asyncio
import contextvars
import functools
import json
import shutil
import sys
import threading

import pytest

import liftcheck

CASES = [{"id": "a", "prompt": "Hi", "must_keep": ["hello"]}]


def test_a_function_gets_the_prompt_and_only_the_candidate_gets_instructions(trials):
    def agent(request):
        return f"{request.prompt}|{request.model}|{request.instructions}"

    baseline, candidate = trials(agent=agent, model="small", against="without")

    assert baseline["reply"] == "Say hello.|small|None"
    assert candidate["reply"].endswith("Be brief.")


async def greet(request, greeting="hello"):
    await asyncio.sleep(0)
    return greeting


class Greeter:
    async def __call__(self, request):
        return await greet(request)


@pytest.mark.parametrize(
    "agent", [greet, Greeter(), functools.partial(greet), lambda request: greet(request)]
)
def test_any_async_callable_is_an_agent(trial, agent):
    assert trial(agent=agent)["reply"] == "hello"


def test_a_function_can_work_on_the_fixtures_in_its_folder(trial):
    def agent(request):
        (request.folder / "out.txt").write_bytes(b"made")
        return (request.folder / "in.txt").read_text(encoding="utf-8")

    outcome = trial({"files": {"in.txt": "given"}}, agent=agent)

    assert outcome["reply"] == "given"
    assert [file["path"] for file in outcome["files"]["created"]] == ["out.txt"]


def test_a_follow_up_comes_with_the_turns_before_it(trial):
    requests = []

    def agent(request):
        requests.append(request)
        return f"reply {len(requests)}"

    outcome = trial({"follow_ups": ["Again."]}, agent=agent)

    assert outcome["reply"] == "reply 2"
    assert [request.history for request in requests] == [
        [],
        [{"role": "user", "content": "Say hello."}, {"role": "assistant", "content": "reply 1"}],
    ]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (lambda request: None, "returned NoneType"),
        (lambda request: 1 / 0, "ZeroDivisionError: division by zero (test_python.py:"),
        (lambda request: sys.exit(1), "SystemExit"),
        (lambda request: next(iter(())), "StopIteration"),
        (lambda request: "x" * 5_000_000, "over the limit"),
    ],
)
def test_a_function_that_gives_no_reply_is_an_error_not_a_score(trial, agent, cause):
    outcome = trial(agent=agent)

    assert outcome["kind"] == "agent"
    assert cause in outcome["cause"]


def test_blocking_functions_run_as_many_at_once_as_jobs_says(trials):
    together = threading.Barrier(64)

    def agent(request):
        together.wait(30)
        return "hello"

    assert [each["reply"] for each in trials(agent=agent, runs=64, jobs=64)] == ["hello"] * 64


def test_with_one_job_a_function_keeps_what_is_bound_to_its_thread(trials):
    kept = threading.local()

    def agent(request):
        kept.calls = getattr(kept, "calls", 0) + 1
        return str(kept.calls)

    assert {outcome["reply"] for outcome in trials(agent=agent, runs=3, jobs=1)} == {"1", "2", "3"}


def test_a_function_that_hangs_times_out_and_does_not_hold_up_exit(project):
    project.write("bot.py", "import time\ndef reply(request): time.sleep(3600)")

    done = project.liftcheck(
        "run", project.skill(CASES), "--agent", "python:bot:reply", "--runs=1", "--timeout=0.2"
    )

    assert done.code == 3
    assert "timed out" in done.text


def test_editing_the_module_ends_reuse_but_the_runs_stay_comparable(project):
    run = ("run", project.skill(CASES), "--agent", "python:bot:reply", "--runs=1", "--json")
    project.write("bot.py", "def reply(request): print('noise'); return 'hello'")
    first, again = project.liftcheck(*run).json, project.liftcheck(*run).json

    project.write("bot.py", "def reply(request): print('noise'); return 'howdy'")
    edited = project.liftcheck(*run, "--baseline", first["id"]).json

    assert [each["calls"]["agent"] for each in (first, again, edited)] == [2, 0, 1 + 6]
    assert edited["lift"]["estimate"] == -1
    # Three fresh pairs show that the agent changed, and not the text.
    assert (len(edited["confirmations"]), edited["regressions"]) == (1, [])


def test_two_functions_in_one_file_never_share_trials(project):
    skill = project.skill(CASES)

    def rate(agent):
        result = liftcheck.run(skill, agent=agent, against="none", runs=1)
        return result.to_dict()["arms"]["candidate"]["pass_rate"]

    assert [rate(lambda request: "hello"), rate(lambda request: "goodbye")] == [1, 0]
    assert [rate(functools.partial(greet, greeting=word)) for word in ("hello", "no")] == [1, 0]


def test_a_function_with_no_source_file_is_never_reused(project):
    skill, agent = project.skill(CASES), eval("lambda request: 'hello'")

    results = [liftcheck.run(skill, agent=agent, runs=1).to_dict() for _ in range(2)]

    assert [result["calls"]["agent"] for result in results] == [2, 2]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("python:absent:reply", "No module named 'absent'"),
        ("python:two_arguments:absent", "absent"),
        ("python:two_arguments", "module and a function"),
        ("python:two_arguments:reply", "one argument"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused_with_the_cause(project, agent, cause):
    project.write("two_arguments.py", "def reply(prompt, instructions): return prompt")

    done = project.liftcheck("run", project.skill(CASES), "--agent", agent)

    assert done.code == 2
    assert cause in done.text


ANSWER = {
    "reply": "Closed.",
    "tool_calls": [{"name": "close", "arguments": {"id": 7}, "result": {"ok": True}}],
    "usage": {"input_tokens": 100, "output_tokens": 5, "cost_usd": 0.25},
    "model": "acme-2026-01",
}


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_function_may_return_its_calls_and_usage(project, sandbox):
    if sandbox and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    project.write("bot.py", f"def reply(request): return {ANSWER}")
    cases = [
        {"id": "a", "prompt": "Hi", "follow_ups": ["Again"], "calls": [{"tool": "close"}]},
        {"id": "b", "prompt": "Ho", "calls": [{"tool": "open"}]},
    ]
    flags = ["--against=none", "--runs=1", "--max-cost=5", *(["--sandbox"] if sandbox else [])]

    result = project.liftcheck(
        "run", project.skill(cases), "--agent=python:bot:reply", *flags, "--json", "--out=out"
    ).json

    assert (result["arms"]["candidate"]["pass_rate"], result["cost_usd"]) == (0.5, 0.75)
    rows = map(json.loads, (project.root / "out/results.jsonl").read_bytes().splitlines())
    outcome = next(row["outcome"] for row in rows if row["case"] == "a")
    call = {"name": "close", "arguments": {"id": 7}, "result": '{"ok": true}'}
    assert outcome["tool_calls"] == [call, call]
    assert (outcome["usage"]["input_tokens"], outcome["model"]) == (200, "acme-2026-01")


def test_tokens_with_no_cost_are_priced_by_the_model(trial):
    answer = {"reply": "hello", "usage": {"input_tokens": 1000, "output_tokens": 100}}

    outcome = trial(agent=lambda request: answer, model="gpt-4o")

    assert outcome["usage"]["cost_usd"] == pytest.approx(0.0035)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"text": "hello"}, "`text`"),
        ({"reply": "hello", "toolcalls": []}, "`toolcalls`"),
        ({"reply": "hello", "tool_calls": [{"name": "a", "arguments": "{}"}]}, "arguments"),
        ({"reply": "hello", "usage": {"cost_usd": -1}}, "cost_usd"),
    ],
)
def test_a_mapping_of_another_shape_is_an_error_that_names_the_key(trial, answer, cause):
    outcome = trial(agent=lambda request: answer)

    assert outcome["kind"] == "agent"
    assert cause in outcome["cause"]


def test_a_function_gets_the_runs_variables_and_the_callers_context(project, trial):
    project.write(".env", "ACME_REGION=north")
    project.write("liftcheck.toml", 'pass-env = "ACME_REGION"')
    user = contextvars.ContextVar("user", default="nobody")
    user.set("ada")

    outcome = trial(agent=lambda request: f"{request.env['ACME_REGION']} {user.get()}")

    assert outcome["reply"] == "north ada"
