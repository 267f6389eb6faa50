"""liftcheck's speed beside its peers, as ratios within one run. `make benchmark` runs it.

Each figure is from whole processes, their children included. CPU a trial is the difference
between a long and a short run, which leaves start-up out. Contenders take turns, and the median
of the rounds counts. The ideal wall time is the sum of the trials' times divided by the jobs.

Run it on an idle machine, where three rounds take about half an hour. To repeat one measure:
make benchmark ARGS='--only http_agent --rounds 5'. The pinned promptfoo is the last for Node 20.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peak_memory import LAUNCHER
from peers import MODEL, prompts

from liftcheck import check

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_server import ModelServer
from support.network import keep_only_loopback

LIFTCHECK = str(Path(sys.executable).with_name("liftcheck"))
PEERS = str(Path(__file__).with_name("peers.py").absolute())
PROMPTFOO = Path(__file__).absolute().with_name("promptfoo") / "node_modules/.bin/promptfoo"
# It would otherwise report its use, look for updates, and offer to share its results. With log
# files, this version at times crashes as it exits.
PROMPTFOO_OFFLINE = [
    f"PROMPTFOO_DISABLE_{what}=1"
    for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "DEBUG_LOG", "ERROR_LOG")
]
JOBS = 8


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    printed: str


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def measure(argv, files=None):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as printed:
        write(folder, files or {})
        env = {**os.environ, "HOME": folder, "OPENAI_API_KEY": "sk-dummy-0123456789"}
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, argv)), cwd=folder, env=env, stdout=printed, stderr=subprocess.STDOUT
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        printed.seek(0)
        if status:
            sys.exit(f"{argv} failed:\n{printed.read()[-3000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, wall, printed.read())


SKILL = {"SKILL.md": "---\nname: speed\ndescription: Says good.\n---\nSay good.\n"}


def liftcheck(trials, *agent, jobs=JOBS, launcher=()):
    """As users run it: at most 100 cases, sampled as often as it takes, into a store on disk."""
    cases = [
        {"id": f"case-{number}", "prompt": prompt, "must_have_any": [["good"]]}
        for number, prompt in enumerate(prompts(min(trials, 100)))
    ]
    sampling = ["--against", "none", "--runs", trials // len(cases), "--jobs", jobs]
    files = {**SKILL, "evals/cases.json": json.dumps(cases)}
    cost = measure([*launcher, LIFTCHECK, "run", *agent, *sampling], files)
    if f" {trials:,} agent call" not in cost.printed:
        sys.exit(f"liftcheck did not make {trials} calls:\n{cost.printed[-3000:]}")
    return cost


def promptfoo(trials, url=None):
    """As users run it: from the command line, into its database on disk. Its cache is off."""
    server = {"id": f"openai:chat:{MODEL}", "config": {"apiBaseUrl": url}}
    config = {
        "prompts": ["{{prompt}}"],
        # It hands a command the prompt as an argument, and not on stdin.
        "providers": [server if url else "exec: /bin/echo"],
        "defaultTest": {"assert": [{"type": "contains", "value": "good"}]},
        "tests": [{"vars": {"prompt": prompt}} for prompt in prompts(trials)],
    }
    flags = ["--no-cache", "--no-table", "--no-progress-bar", "--max-concurrency", JOBS]
    files = {"promptfooconfig.json": json.dumps(config)}
    cost = measure(["env", *PROMPTFOO_OFFLINE, PROMPTFOO, "eval", *flags], files)
    if f" {trials:,} passed" not in cost.printed:
        sys.exit(f"promptfoo did not pass {trials} trials:\n{cost.printed[-3000:]}")
    return cost


def medians(contenders, rounds):
    samples = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in samples) for name in contenders}


def cpu_a_trial(run, many):
    return (run(many + 100).cpu - run(100).cpu) / many


def row(name, ratio, target, detail):
    met = "" if ratio <= target else " (missed)"
    print(f"| {name} | {ratio:.3f}{met} | ≤ {target} | {detail} |", flush=True)


def beside(costs, base):
    return ", ".join(
        f"{name} {cost * 1000:.2f} ms ({cost / costs[base]:.2f})" for name, cost in costs.items()
    )


def peer(python, name, trials, url=None):
    return measure([python, PEERS, name, trials, JOBS, *filter(None, [url])])


def command_agent(python, rounds):
    costs = medians(
        {
            "liftcheck": partial(
                cpu_a_trial, lambda n: liftcheck(n, "--cmd", "cat", "--no-sandbox"), 3000
            ),
            "bare loop": partial(cpu_a_trial, partial(peer, python, "bare"), 3000),
            "pydantic-evals": partial(cpu_a_trial, partial(peer, python, "pydantic-evals"), 3000),
            "Inspect": partial(cpu_a_trial, partial(peer, python, "inspect"), 400),
            "promptfoo": partial(cpu_a_trial, promptfoo, 400),
        },
        rounds,
    )
    ratio = costs["liftcheck"] / costs["promptfoo"]
    row("CPU a trial, `--cmd cat` ÷ promptfoo", ratio, 0.5, beside(costs, "promptfoo"))


def http_agent(python, rounds):
    with ModelServer() as server:
        server.script = lambda request: "good"
        url = f"{server.url}/v1"
        agent = ("--agent", "openai", "--model", MODEL, "--base-url", url)
        theirs = partial(peer, python, url=url)
        costs = medians(
            {
                "liftcheck": partial(cpu_a_trial, lambda n: liftcheck(n, *agent), 2000),
                "pydantic-evals": partial(cpu_a_trial, partial(theirs, "pydantic-evals"), 2000),
                "Inspect": partial(cpu_a_trial, partial(theirs, "inspect"), 400),
                "promptfoo": partial(cpu_a_trial, partial(promptfoo, url=url), 400),
            },
            rounds,
        )
    ratio = costs["liftcheck"] / costs["promptfoo"]
    row("CPU a trial, HTTP agent ÷ promptfoo", ratio, 0.5, beside(costs, "promptfoo"))


def one_trial(python, rounds):
    with ModelServer() as server:
        server.script = lambda request: "good"
        url = f"{server.url}/v1"
        openai = ("--agent", "openai", "--model", MODEL, "--base-url", url)
        _one_trial(python, rounds, ("--cmd", "cat"), None)
        _one_trial(python, rounds, openai, url)


def _one_trial(python, rounds, agent, url):
    costs = medians(
        {
            "liftcheck": lambda: liftcheck(1, *agent).cpu,
            "pydantic-evals": lambda: peer(python, "pydantic-evals", 1, url).cpu,
            "Inspect": lambda: peer(python, "inspect", 1, url).cpu,
            "promptfoo": lambda: promptfoo(1, url).cpu,
        },
        rounds,
    )
    name = f"CPU of a one-trial run, `{' '.join(agent[:2])}` ÷ pydantic-evals"
    row(name, costs["liftcheck"] / costs["pydantic-evals"], 0.5, beside(costs, "pydantic-evals"))


SLOW_AGENT = """
import asyncio, os, random, time

luck = random.Random(os.environ["SEED"])


async def answer(request):
    began = time.monotonic()
    chance = float(request.prompt.split()[bool(request.instructions)])
    good = luck.random() < chance
    await asyncio.sleep(luck.lognormvariate(0, 0.5))
    print("took", time.monotonic() - began)
    return "good" if good else "bad"
"""
# Each suite's chance to pass, without the text and with it: clear, modest and no lifts.
CHANCES = [(0.1, 0.9), (0.4, 0.8), (0.7, 0.7), (0.3, 0.95)]


def many_suites(python, rounds):
    files = {"slow.py": SLOW_AGENT}
    for n in range(20):
        old, new = CHANCES[n % len(CHANCES)]
        cases = [
            {"id": f"case-{c}", "prompt": f"{old} {new} {n} {c}", "must_have_any": [["good"]]}
            for c in range(4)
        ]
        files[f"skill-{n}/SKILL.md"] = SKILL["SKILL.md"].replace("speed", f"skill-{n}")
        files[f"skill-{n}/evals/cases.json"] = json.dumps(cases)
    ratios = []
    for seed in range(rounds):
        run = ["run", "--agent", "python:slow:answer", "--jobs", 32, "--fail-on", "never"]
        cost = measure(["env", f"SEED={seed}", LIFTCHECK, *run], files)
        times = [float(each) for each in re.findall(r"^took (\S+)$", cost.printed, re.M)]
        ratios.append((cost.wall / (sum(times) / 32), len(times), cost.wall))
    ratio, trials, wall = sorted(ratios)[len(ratios) // 2]
    name = "Wall time of 20 suites of 4 cases, `--runs auto`, `--jobs 32` ÷ the ideal"
    detail = (
        f"{trials} trials in {wall:.1f} s, start-up included; the worst was {max(ratios)[0]:.2f}"
    )
    row(name, ratio, 1.4, detail)


def many_trials(python, rounds):
    # The short runs stand on both sides of the long one, since the machine's speed drifts.
    sizes = [*[10_000] * rounds, 100_000, *[10_000] * rounds]
    short = [liftcheck(trials, "--cmd", "cat", launcher=LAUNCHER) for trials in sizes]
    many = short.pop(rounds)
    few = statistics.fmean(each.wall for each in short)
    detail = f"{many.wall:.0f} s and {few:.1f} s"
    row("Time of 100,000 trials ÷ 10,000", many.wall / few, 11, detail)
    megabytes = int(re.findall(r"^(\d+) MB at the peak$", many.printed, re.M)[-1])
    row("Memory of 100,000 trials ÷ 400 MB", megabytes / 400, 1, f"{megabytes} MB")


def check_cpu(files):
    return measure([LIFTCHECK, "check"], files).cpu


def native_suite(cases):
    text = "".join(
        f"- id: case-{n}\n  kind: revise\n  prompt: Tidy this up.\n"
        f"  input: We should utilize `--flag-{n}` before v2.{n}.1 ships.\n  must_not: [utilize]\n"
        f"  reference: We should use `--flag-{n}` before v2.{n}.1 ships.\n"
        for n in range(cases)
    )
    return {**SKILL, "evals/cases.yaml": text}


def plugin_suite(cases):
    files = {".claude-plugin/plugin.json": '{"name": "speed"}'}
    files["skills/speed/SKILL.md"] = SKILL["SKILL.md"]
    for n in range(cases):
        files[f"evals/case-{n}/prompt.md"] = f"---\nmax_turns: 5\ntags: [speed]\n---\nTask {n}\n"
        files[f"evals/case-{n}/graders/says.md"] = f"---\ntype: regex\npattern: good {n}\n---\n"
        files[f"evals/case-{n}/graders/fires.md"] = "---\ntype: tool_used\ntool: Skill\n---\n"
        files[f"evals/case-{n}/graders/kind.md"] = "---\ntype: llm\n---\nThe reply is kind.\n"
    return files


def check_alone(folder):
    began = time.process_time()
    check(folder)
    return time.process_time() - began


def checking(python, rounds):
    suites = {100: native_suite(100), 1000: native_suite(1000), "plugin": plugin_suite(30)}
    # Within this process, since a small suite costs less than start-up varies by.
    with tempfile.TemporaryDirectory() as top:
        for name, files in suites.items():
            write(Path(top, str(name)), files)
        checks = {name: partial(check_alone, Path(top, str(name))) for name in suites}
        cpu = medians(checks, 3 * rounds)
    detail = f"{cpu[1000] * 1000:.0f} ms and {cpu[100] * 1000:.0f} ms"
    row("`check` on 1,000 cases ÷ on 100, start-up aside", cpu[1000] / cpu[100], 11, detail)
    whole = statistics.median(check_cpu(suites["plugin"]) for _ in range(3 * rounds))
    detail = f"{cpu['plugin'] * 1000:.0f} ms; the whole command takes {whole * 1000:.0f} ms"
    row("`check` on a 30-case plugin ÷ 0.1 s, start-up aside", cpu["plugin"] / 0.1, 1, detail)


MEASURES = {
    each.__name__: each
    for each in (
        command_agent,
        http_agent,
        one_trial,
        many_suites,
        many_trials,
        checking,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python with benchmarks/peers.txt")
    parser.add_argument("--liftcheck", default=LIFTCHECK, help="the command to measure")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    arguments = parser.parse_args()
    LIFTCHECK = Path(arguments.liftcheck).absolute()
    keep_only_loopback()
    print("| measure | ratio | target | behind it |\n| --- | --- | --- | --- |")
    for name in arguments.only:
        MEASURES[name](Path(arguments.peers).absolute(), arguments.rounds)
