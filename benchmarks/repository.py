"""What a large repository costs, as ratios within one run.

Each figure is the CPU time of whole processes, their children included, and the median of the
rounds. `--liftcheck` names another installation, for `old-versions` and `many-suites`.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from liftcheck.engine.plan.grading import grading_of
from liftcheck.engine.plan.selection import select_suites
from liftcheck.engine.runner import open_runner
from liftcheck.model.agent import Task
from liftcheck.subjects import Siblings
from liftcheck.system.workspace import Workspace

SKILL = "---\nname: tidy\ndescription: Tidies text.\n---\nBe {}.\n"
CASES = "cases:\n" + "".join(
    f"  - {{id: c{n}, prompt: Say ok., must_not: [x]}}\n" for n in range(8)
)


def cpu(argv, folder):
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(argv, cwd=folder, stdout=printed, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        printed.seek(0)
        if status:
            sys.exit(f"{argv} failed:\n{printed.read()[-3000:]}")
    return usage.ru_utime + usage.ru_stime


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def many_files(count, under):
    return {f"{under}/p{n // 100}/f{n}.js": f"export const n = {n};\n" * 20 for n in range(count)}


def commit(folder):
    who = ["-c", "user.name=acme", "-c", "user.email=dev@acme.example", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *who, *arguments], cwd=folder, check=True)


def old_versions(liftcheck, files, rounds):
    """One edited skill, alone in its repository and among many other files."""
    flags = {"--against HEAD": ["--against", "HEAD"], "--changed": ["--changed", "HEAD"]}
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, count in ((small, 0), (large, files)):
            write(folder, many_files(count, "src"))
            write(folder, {"tidy/SKILL.md": SKILL.format("brief"), "tidy/evals/cases.yaml": CASES})
            commit(folder)
            write(folder, {"tidy/SKILL.md": SKILL.format("short")})
        for name, words in flags.items():
            argv = [liftcheck, "run", "tidy", "--cmd", "cat", "--dry-run", *words]
            times = [(cpu(argv, small), cpu(argv, large)) for _ in range(rounds)]
            alone, among = map(statistics.median, zip(*times, strict=True))
            print(
                f"{name}: {among / alone:.2f} ({among:.2f} s with {files:,} files, {alone:.2f} s)"
            )


def many_suites(liftcheck, _files, rounds):
    """A folder of 30 skills and one of 300, each skill with a suite. One skill is edited."""
    commands = {
        "check": ["check"],
        "--changed": ["run", "--cmd", "cat", "--dry-run", "--changed", "HEAD"],
    }
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        for folder, count in ((few, 30), (many, 300)):
            for name in (f"tidy-{n}" for n in range(count)):
                skill = {
                    "SKILL.md": SKILL.replace("tidy", name).format(name),
                    "references/style.md": f"The style of {name}.\n",
                    "evals/cases.yaml": CASES,
                }
                write(Path(folder, "skills", name), skill)
            commit(folder)
            write(folder, {"skills/tidy-0/references/style.md": "Another style.\n"})
        for name, words in commands.items():
            argv = [liftcheck, *words]
            times = [(cpu(argv, few), cpu(argv, many)) for _ in range(rounds)]
            of_30, of_300 = map(statistics.median, zip(*times, strict=True))
            print(f"{name}, 300 suites ÷ 30: {of_300 / of_30:.1f} ({of_300:.2f} s, {of_30:.2f} s)")


def coding_task(liftcheck, files, rounds):
    """A task whose `setup` installs many files, and an agent that edits one line."""
    with tempfile.TemporaryDirectory() as top:
        app, installed, out = (Path(top, name) for name in ("app", "installed", "out"))
        write(installed, many_files(files, "."))
        task = {
            "repo": ".",
            "setup": f"cp -a {installed} node_modules",
            "test": "grep -q fixed app.txt",
            "prompt": "Fix it.",
        }
        write(app, {"app.txt": "broken\n", "AGENTS.md": "Be brief.\n"})
        write(app, {"evals/cases.json": json.dumps({"cases": [{"id": "fix", **task}]})})
        commit(app)
        os.environ["XDG_CACHE_HOME"] = f"{top}/cache"
        agent = ("--cmd", "echo fixed > app.txt; echo Done.", "--against", "none", "--jobs", "1")

        def run(trials, *flags):
            return cpu([liftcheck, "run", *agent, "--runs", str(trials), *flags], app)

        run(1, "--out", out)
        stored = size(app / ".liftcheck"), size(out)
        run(4, "--out", out)
        grown = (size(app / ".liftcheck") - stored[0]) / 3, (size(out) - stored[1]) / 3
        print(f"a further trial adds {grown[0]:,.0f} bytes to the store, {grown[1]:,.0f} to --out")
        times = asyncio.run(starts(app, rounds))
        copy, start, end = map(statistics.median, zip(*times, strict=True))
        print(f"a trial's start ÷ cp -a: {start / copy:.2f} ({start:.2f} s and {copy:.2f} s)")
        print(f"finding what it changed ÷ cp -a: {end / copy:.2f} ({end:.2f} s)")


async def starts(app, rounds):
    """In this process, since a whole run's time varies by more than a start adds to the copy."""

    def spent():
        return sum(os.times()[:4])

    async with open_runner(app, {}) as runner:
        ((suite, (case,), _),) = select_suites(runner)
        isolation = grading_of(
            runner, suite, None, None, Siblings(), against_without=False
        ).isolation
        await runner.checkouts.prepare([case], isolation)
        source = runner.checkouts.ready.by_key[case.agent_input.checkout].folder
        task, times = Task(case.agent_input), []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                copy = cpu(["cp", "-a", f"{source}/.", folder], app)
            began = spent()
            async with Workspace(task, isolation, checkouts=runner.checkouts.ready) as workspace:
                await workspace.prepare()
                started = spent()
                workspace.files()
                times.append((copy, started - began, spent() - started))
        return times


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


MEASURES = {"old-versions": old_versions, "many-suites": many_suites, "coding-task": coding_task}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--liftcheck", default=str(Path(sys.executable).with_name("liftcheck")))
    parser.add_argument("--files", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=MEASURES)
    options = parser.parse_args()
    for name, measure in MEASURES.items():
        if options.only in (None, name):
            measure(options.liftcheck, options.files, options.rounds)
