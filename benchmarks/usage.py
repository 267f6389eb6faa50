"""How often the verdict on tokens is right, and for how many calls.

Every run goes through `liftcheck.run` with a simulated agent, old text against new. Prints a
Markdown table, and exits with 1 if a target is missed. A run depends only on its profile and seed.

The cases differ tenfold in size, and a trial's tokens have a log-normal spread. A dearer text often
takes a round more, to settle the gate.
"""

import json
import tempfile
from pathlib import Path
from random import Random
from statistics import fmean

import seeded

import liftcheck

CASES = 6
SPREAD = 0.35
CALLS_ALLOWED = 30
LEAST_FOUND, MOST_FALSE = 0.9, 0.05
# The new text's true ratio of tokens to the old one's.
PROFILES = {"ratio 0.4": 0.4, "equal": 1.0, "ratio 3": 3.0}


def run_once(name: str, seed: int, folder: Path) -> tuple[int, bool, bool, bool, bool, bool]:
    ratio, luck = PROFILES[name], Random(f"{name} {seed}")

    async def agent(request):
        size = 20_000 * 10 ** (int(request.prompt) / (CASES - 1))
        factor = ratio if "new" in request.instructions else 1
        tokens = round(size * factor * luck.lognormvariate(0, SPREAD))
        return {"reply": "ok", "usage": {"input_tokens": tokens, "output_tokens": 0}}

    options = {"agent": agent, "against": str(folder / "old"), "jobs": 1, "store": ":memory:"}
    done = liftcheck.run(folder / "new", **options)
    result = done.to_dict()
    tokens, calls = result["usage"]["tokens"], result["calls"]["agent"]
    cheaper, dearer = (tokens["verdict"] == verdict for verdict in ("cheaper", "dearer"))
    found = (cheaper if ratio < 1 else dearer) and ratio != 1 and calls <= CALLS_ALLOWED
    covered = tokens["low"] <= ratio <= tokens["high"]
    return calls, cheaper, dearer, found, covered, done.exit_code == 1


def measure(name: str, seeds: range) -> bool:
    cases = [{"id": f"case-{n}", "prompt": str(n), "must_keep": ["ok"]} for n in range(CASES)]
    with tempfile.TemporaryDirectory() as folder:
        for version in ("old", "new"):
            Path(folder, version, "evals").mkdir(parents=True)
            text = f"---\nname: simulated\ndescription: Rules.\n---\nThe {version} text."
            Path(folder, version, "SKILL.md").write_text(text)
        Path(folder, "new/evals/cases.json").write_text(json.dumps(cases))
        runs = [run_once(name, seed, Path(folder)) for seed in seeds]
    calls, *shares = map(fmean, zip(*runs, strict=True))
    cheaper, dearer, found, *_ = shares
    # A dearer text has no target, since the run goes on until the gate is settled too.
    met = {0.4: found >= LEAST_FOUND, 1: cheaper + dearer <= MOST_FALSE}.get(PROFILES[name], True)
    cells = " | ".join(f"{share:.1%}" for share in shares)
    print(f"| {name}{'' if met else ' (missed)'} | {calls:.0f} | {cells} |", flush=True)
    return met


if __name__ == "__main__":
    columns = ("tokens", "calls", "cheaper", "dearer", "found in 30 calls", "covered", "gate fails")
    seeded.main(__doc__, PROFILES, measure, columns)
