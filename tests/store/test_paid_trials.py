"""`paid-1/` holds what release 1 (commit 8765a61) stored and drew for the runs below.

If a test here fails, users pay again for trials that they already have. The folder is never edited.
"""

import json
import shutil
import sys
from pathlib import Path
from random import Random

import pytest
from support import agent_clis

import liftcheck

PAID = Path(__file__).parents[1] / "released" / "paid-1"
# Part of the keys. Nothing listens there, so a call would fail.
URL = "http://127.0.0.1:18765"
RULE = "Always say good."

RUNS = {
    "command": ["--cmd", "./agent.sh"],
    "same text twice": ["--cmd", "./agent.sh", "--against", "self"],
    "python": ["--agent", "python:paid_agent:answer"],
    "anthropic": ["--agent", "anthropic", "--model", "claude-sonnet-4-5", "--base-url", URL],
    "openai": ["--agent", "openai", "--model", "gpt-4.1", "--base-url", f"{URL}/v1"],
    "local": ["--agent", "local"],
    "claude": ["--agent", "claude", "--model", "claude-sonnet-4-5"],
    "codex": ["--agent", "codex", "--model", "gpt-5.5"],
    "gemini": ["--agent", "gemini", "--model", "gemini-2.5-pro"],
    "opencode": ["--agent", "opencode", "--model", "gpt-4.1"],
}
# A coding agent's version is read from its package, so these stand in whatever the tests install.
PACKAGES = {
    "claude": ("@anthropic-ai/claude-code", "2.1.358"),
    "codex": ("@openai/codex", "0.177.3"),
    "gemini": ("@google/gemini-cli", "0.72.0"),
    "opencode": ("opencode-ai", "1.19.5"),
}
# Each case's chance to pass, without the text and with it.
PROFILES = {
    "lift": [(0.2, 0.9)] * 6,
    "equal": [(0.5, 0.5)] * 4,
    "one broken": [(0.98, 0.02), *[(0.95, 0.95)] * 8],
}
SAMPLINGS = {"auto": {}, "quick": {"quick": True}, "confirm": {"runs": 2, "confirm": True}}
SEEDS = (0, 1, 7)


def run_paid(project, name, *flags, installed=False):
    cases = [
        {"id": "plain", "prompt": "How is it?", "must_have_any": [["good"]]},
        {"id": "same-prompt", "prompt": "How is it?", "must_not": ["bad"]},
        {"id": "judged", "prompt": "And today?", "judge": ["It is cheerful.", "It is short."]},
    ]
    project.skill(cases, body=RULE)
    project.write("agent.sh", "#!/bin/sh\ngrep -q 'say good' && echo good || echo bad\n", True)
    project.write("judge.sh", "#!/bin/sh\ncat >/dev/null\necho 'VERDICT: PASS'\n", True)
    project.write("paid_agent.py", "def answer(request):\n    return request.instructions or ''\n")
    env = {}
    if name in PACKAGES:
        env = agent_clis.environment(name, URL, project.root.parent / "home")
    if name in PACKAGES and not installed:
        package, version = PACKAGES[name]
        project.write("../package/package.json", {"name": package, "version": version})
        program = project.write(f"../package/bin/{name}", "#!/bin/sh\nexit 1\n", True)
        env["PATH"] = f"{program.parent}:{env['PATH']}"
    arguments = [*RUNS[name], "--judge-cmd", "./judge.sh", "--runs", "1", *flags]
    result = project.liftcheck("run", *arguments, "--json", "--out", "../out", env=env).json
    out = project.root.parent / "out"
    trials = map(json.loads, (out / "results.jsonl").read_bytes().splitlines())
    judgements = json.loads((out / "run.json").read_bytes())["judgements"]
    keys = {f"{trial['case']} {trial['arm']}": trial["key"] for trial in trials}
    return result, keys, sorted(reply["key"] for reply in judgements)


def drawn(project, profile, sampling, seed):
    chances = PROFILES[profile]
    cases = [
        {"id": f"c{n}", "prompt": str(n), "must_have_any": [["good"]]} for n in range(len(chances))
    ]
    streams = {}

    async def agent(request):
        case, has_text = int(request.prompt), bool(request.instructions)
        stream = streams.setdefault((case, has_text), Random(f"{seed} {case} {has_text}"))
        return "good" if stream.random() < chances[case][has_text] else "bad"

    options = {"seed": seed, "jobs": 1, "store": ":memory:", **SAMPLINGS[sampling]}
    result = liftcheck.run(project.skill(cases), agent=agent, evidence="bounded", **options)
    slots = (f"{trial['case']}{trial['arm'][0]}{trial['sample']}" for trial in result.trials())
    found = {name: result.to_dict()[name] for name in ("verdict", "regressions", "fixes")}
    return {"trials": " ".join(slots), **found}


@pytest.mark.parametrize("name", RUNS)
def test_the_first_releases_trials_keep_their_keys_and_are_reused_with_no_call(project, name):
    if name == "python" and sys.version_info[:2] != (3, 11):
        pytest.skip("a function's key holds its bytecode, and the store was written by Python 3.11")
    store = shutil.copytree(PAID / "store", project.root.parent / "store")
    golden = json.loads((PAID / "keys.json").read_bytes())[name]

    result, keys, judge_keys = run_paid(project, name, "--store", store, "--max-trials", 0)

    assert result["calls"] == {"agent": 0, "judge": 0, "reused": 6, "retries": 0}
    assert result["status"] == "complete"
    assert keys == golden["trials"]
    assert set(judge_keys) == set(golden["judge"])


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("profile", PROFILES)
def test_a_seed_draws_the_trials_that_it_drew_in_the_first_release(project, profile, sampling):
    golden = json.loads((PAID / "sequences.json").read_bytes())

    for seed in SEEDS:
        assert drawn(project, profile, sampling, seed) == golden[f"{profile}, {sampling}, {seed}"]
