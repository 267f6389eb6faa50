"""What judging costs, and how often a shared judgement gives a false verdict.

`cost` grades one reply of 5,000 tokens against six statements, on the tests' scripted server, which
counts tokens and Anthropic's prompt cache. Give it another `liftcheck` to compare the two.
`luck` simulates arms that are equally good, before a judge that passes at random.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from unittest import mock

import liftcheck
from liftcheck.verdict.judges import SharedJudgements

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import agent_clis
from support.model_server import ModelServer, Say
from support.model_server.cache import PromptCache
from support.network import keep_only_loopback

REPLY = "word " * 4000
# The published prices of a cache write and a cache read, against plain input.
WRITE, READ = 1.25, 0.1
# Cases, statements, wordings that an arm chooses among, whether the arms share them, and the
# chance that the judge passes a statement.
PROFILES = {
    "one wording an arm": (4, 6, 1, False, 0.9),
    "one wording an arm, one statement": (4, 1, 1, False, 0.5),
    "three wordings an arm": (4, 6, 3, False, 0.9),
    "the same three wordings": (4, 6, 3, True, 0.9),
}


def write_skill(folder, cases, statements):
    (folder / "evals").mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies.\n---\nBe brief.\n")
    judged = [f"The reply keeps to rule {n} of the house style." for n in range(statements)]
    listed = [{"id": f"c{n}", "prompt": f"Task {n}.", "judge": judged} for n in range(cases)]
    (folder / "evals/cases.json").write_text(json.dumps({"scoring": "share", "cases": listed}))
    return folder


def input_cost(program, judge, folder):
    """In tokens at the plain price; and the bytes of a request beyond the reply."""
    cache, counted = PromptCache(), []

    def script(request):
        counted.append(cache.count(request))
        return Say("VERDICT: PASS", usage=counted[-1])

    (folder / "replies.json").write_text(json.dumps({"c0": REPLY}))
    with ModelServer(script) as server, tempfile.TemporaryDirectory() as home:
        env = os.environ | agent_clis.environment("claude", server.url, Path(home))
        command = [program, "grade", write_skill(folder / "tidy", 1, 6), "--judge", judge]
        command += ["--outputs", "replies.json", "--store", ":memory:"]
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    cost = sum(each.fresh + WRITE * each.written + READ * each.cached for each in counted)
    return cost, max(len(json.dumps(each.body)) for each in server.requests) - len(REPLY)


def cost(programs, folder):
    keep_only_loopback()
    for judge in ("anthropic:claude-haiku-4-5", "claude:claude-haiku-4-5", "claude"):
        for program in programs:
            tokens, beyond = input_cost(program, judge, folder)
            print(f"{judge}, {program}: {tokens:,.0f} tokens, {beyond:,} bytes beyond the reply")


def simulated(skill, profile, seed):
    *_, wordings, shared, chance = profile
    rng = Random(seed)

    async def agent(request):
        return f"wording {rng.randrange(wordings)}{'' if shared or request.instructions else '!'}"

    async def judge(request):
        return f"VERDICT: {'PASS' if rng.random() < chance else 'FAIL'}"

    options = {"seed": seed, "jobs": 1, "store": ":memory:"}
    return liftcheck.run(skill, agent=agent, judge=judge, **options).to_dict()


def false_verdicts(skill, profile, runs):
    seen = Counter()
    for seed in range(runs):
        result = simulated(skill, profile, seed)
        seen["false"] += result["verdict"] in ("better", "worse")
        seen["judged"] += result["calls"]["judge"]
        seen["statements"] += result["calls"]["agent"] * profile[1]
    return f"{seen['false']}/{runs} false, {seen['judged'] / seen['statements']:.0%} of the calls"


def luck(runs, folder):
    for name, profile in PROFILES.items():
        skill = write_skill(folder / "tidy", *profile[:2])
        with mock.patch.object(SharedJudgements, "could_be_luck", return_value=False):
            unguarded = false_verdicts(skill, profile, runs)
        print(f"{name}: {false_verdicts(skill, profile, runs)}; never judged apart: {unguarded}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("cost", "luck"))
    parser.add_argument("others", nargs="*", help="for cost: other liftcheck programs")
    parser.add_argument("--runs", type=int, default=60)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "cost":
            cost([Path(sys.executable).with_name("liftcheck"), *given.others], Path(scratch))
        else:
            luck(given.runs, Path(scratch))
