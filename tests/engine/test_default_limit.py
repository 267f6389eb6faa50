"""With no flag, a command spends at most $20."""

import asyncio
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from support.model_server import Say, Tokens
from support.project import LIFTCHECK
from support.simple import RULE, cases, warning

import liftcheck


@pytest.fixture
def dear(model_server, monkeypatch):
    """A dollar a call, which is also what a forecast guesses."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    model_server.script = lambda _: Say("good", usage=Tokens(0, cached=0, output=1000))
    url = f"{model_server.url}/v1"
    return {"agent": "openai", "model": "acme-2", "base_url": url, "prices": "acme-2=0/1000"}


@pytest.mark.parametrize("jobs", [1, 8])
def test_a_run_stops_at_the_limit_and_the_same_command_goes_on(
    project, dear, model_server, monkeypatch, jobs
):
    for name in ("first", "second", "third"):
        project.skill(cases(5, prompt=name), name=name)
    monkeypatch.chdir(project.root)

    stopped = liftcheck.run(".", **dear, runs=1, jobs=jobs)
    calls = len(model_server.requests)
    resumed = liftcheck.run(".", **dear, runs=1, jobs=jobs)

    assert (stopped.exit_code, calls) == (3, 20)
    assert "limit of $20.00; --max-cost USD sets another" in json.dumps(stopped.to_dict())
    assert (resumed.exit_code, len(model_server.requests)) == (0, 30)


@pytest.mark.parametrize("limit", ["none", "None", float("inf"), 100])
def test_another_limit_replaces_it(project, run, dear, limit):
    project.skill(cases(12))

    assert run(**dear, runs=1, max_cost=limit)["cost_usd"] == pytest.approx(24)


def test_a_judge_with_no_price_is_not_counted_at_the_agents(project, run, dear):
    project.skill(cases(8, judge=["It is kind.", "It is short."]))

    result = run(**dear, runs=1, judge=lambda request: "VERDICT: PASS")

    assert (result["status"], warning(result, "stopped")) == ("complete", "")


def test_far_below_the_limit_no_trial_waits_for_a_price(project, run):
    project.skill(cases(8), body=RULE)
    all_jobs = asyncio.Barrier(16)

    async def agent(request):
        await all_jobs.wait()
        return {"reply": "good", "usage": {"cost_usd": 0.01}}

    result = run(agent=agent, jobs=16, timeout=30, runs=2)

    assert (result["status"], result["cost_usd"]) == ("complete", pytest.approx(0.32))


def on_a_terminal(project, dear, answer, *flags, command="run"):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in dear.items()]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [LIFTCHECK, command, "--runs=1", *options, *flags],
        cwd=project.root,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    os.write(ours, answer)
    shown = b""
    with suppress(OSError):
        while printed := os.read(ours, 65536):
            shown += printed
    os.close(ours)
    return process.wait(), shown.decode()


def test_on_a_terminal_a_dearer_forecast_asks_first(project, dear, model_server):
    project.skill(cases(12))

    code, shown = on_a_terminal(project, dear, b"n\n")
    assert (code, model_server.requests) == (2, [])
    assert "likely to cost $24.00, over the default limit of $20.00. Spend up to $39.00?" in shown

    code, shown = on_a_terminal(project, dear, b"n\n", command="audit")
    assert (code, model_server.requests, "Spend up to $36.00?" in shown) == (2, [], True)

    code, shown = on_a_terminal(project, dear, b"y\n")
    assert (code, len(model_server.requests)) == (0, 24)
    assert "24 of 24 trials" in shown, "the forecast's trials are no part of the progress"

    # What is in the store costs nothing.
    code, shown = on_a_terminal(project, dear, b"n\n")
    assert (code, "Spend up to" in shown) == (0, False)
