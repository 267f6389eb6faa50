"""Each folder here holds one run with a review, as that format's first release wrote it."""

import json
import re
import shutil
from pathlib import Path

import pytest

import liftcheck

RELEASED = sorted(Path(__file__).parents[1].glob("released/format-*"))


def holds(now, then):
    """Later versions may add fields, but neither drop nor change one."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def released(request, project):
    return shutil.copytree(request.param, project.root / "kept")


@pytest.mark.parametrize("source", ["store", "out"])
def test_a_released_run_opens_whole(released, source):
    result = json.loads((released / "out/result.json").read_bytes())
    trials = list(map(json.loads, (released / "out/results.jsonl").read_bytes().splitlines()))

    run = liftcheck.load_run(
        released / "out" if source == "out" else None, store=released / "store"
    )

    assert holds(run.to_dict(), result)
    assert holds(run.trials(), trials)
    assert "notes.txt" in run.report("html")
    # Also those under a code that no run gives any more.
    codes = set(re.findall(r'"code": "(.+?)"', json.dumps(result)))
    assert codes
    assert [code for code in codes if code not in run.report("html")] == []


def test_a_released_review_still_counts(project, released):
    tally = project.liftcheck("review", "--json", "--store", released / "store").json

    assert tally["preference"]["votes"] == 2


@pytest.mark.parametrize("source", ["store", "out"])
def test_a_released_run_serves_as_the_baseline(project, released, source):
    stored = liftcheck.load_run(released / "out")
    (comparison,) = json.loads((released / "out/run.json").read_bytes())["comparisons"]
    spec = comparison["setup"]
    cases = [{"id": c["id"], "prompt": c["prompt"], "must_not": ["worse"]} for c in spec["cases"]]
    project.skill(cases, body="Another text.")
    project.write("agent.py", "def agent(request):\n    return 'worse'\n")
    project.write("agent.sh", "echo worse\n")
    name = spec["agent"]["name"]
    agent = ("--agent", name) if name.startswith("python:") else ("--cmd", name)
    baseline = stored.id if source == "store" else released / "out"

    done = project.liftcheck(
        *("run", "skills/tidy", *agent, "--baseline", baseline, "--store", released / "store"),
        *("--runs", 1, "--fail-on", "never", "--out", "new"),
    )

    def replies(run, arm):
        trials = (t for t in run.trials() if t["arm"] == arm and t["sample"] == 1)
        return {t["case"]: t["outcome"]["reply"] for t in trials if "reply" in t["outcome"]}

    assert done.code == 0, done.text
    then, now = (
        replies(stored, "candidate"),
        replies(liftcheck.load_run(project.root / "new"), "baseline"),
    )
    assert then
    assert then.items() <= now.items()


def test_every_agents_run_in_a_released_store_opens_whole(project):
    store = shutil.copytree(RELEASED[0].with_name("paid-1") / "store", project.root / "kept")

    listed = project.liftcheck("runs", "--json", "--store", store).json["results"]

    assert len({run["agent"] for run in listed}) == 9
    assert {len(liftcheck.load_run(run["id"], store=store).trials()) for run in listed} == {6}
