"""The CPU time that confinement adds to a process of a trial, its children included."""

import argparse
import asyncio
import os
import resource
import statistics
import tempfile
from pathlib import Path

from liftcheck.model.agent import Isolation, Task
from liftcheck.model.suite import CaseInput
from liftcheck.system import sandbox
from liftcheck.system.workspace import Workspace

TARGET_MS = 50
TRIALS = 20


def spent():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


async def milliseconds(isolation, trust):
    began = spent()
    for _ in range(TRIALS):
        async with Workspace(Task(CaseInput("")), isolation) as workspace:
            finished = await workspace.run(["true"], trust=trust)
            assert not finished.failure, finished.failure
    return (spent() - began) / TRIALS * 1000


async def measure(env, rounds):
    top = Path(__file__).resolve().parents[1]
    hidden = {"hidden_paths": (str(top),), "answer_paths": (str(top / "tests"),), "env": env}
    off, default = Isolation(confinement="off", **hidden), Isolation(**hidden)
    name = sandbox.require(True, env).name
    for trust, what in (("untrusted", "a coding agent or a test"), ("command", "--cmd")):
        added = statistics.median(
            [
                await milliseconds(default, trust) - await milliseconds(off, trust)
                for _ in range(rounds)
            ]
        )
        print(f"{name}, {what} ÷ {TARGET_MS} ms: {added / TARGET_MS:.2f} ({added:.1f} ms)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    asyncio.run(measure(dict(os.environ), rounds))
    with tempfile.TemporaryDirectory() as folder:
        # A bubblewrap that fails leaves the work to Landlock.
        Path(folder, "bwrap").symlink_to("/bin/false")
        asyncio.run(measure({**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}, rounds))
