"""Each folder here holds one run with a review, as that format's first release wrote it."""

import json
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


def test_a_released_review_still_counts(project, released):
    tally = project.liftcheck("review", "--json", "--store", released / "store").json

    assert tally["preference"]["votes"] == 2
