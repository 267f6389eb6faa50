"""How well `audit` sorts 40 skills whose worth is known, and for how many calls.

Every audit goes through `liftcheck.audit` with a simulated agent. Prints a Markdown table, and
exits with 1 if a target is missed. An audit depends only on its seed.
"""

import json
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean

import seeded

import liftcheck

CASES = 12
# By the right finding: how many skills, and the pass rate without each and with it.
KINDS = {"idle": (21, 0.95, 0.95), "helps": (15, 0.45, 0.9), "harms": (4, 0.95, 0.55)}
LEAST_RIGHT = 0.9
MOST_CALLS = 2250
LEAST_ON_BUDGET = 0.9


def write_skills(folder: Path) -> None:
    for kind, (skills, _, _) in KINDS.items():
        for name in (f"{kind}-{number}" for number in range(skills)):
            cases = [{"id": f"c{n}", "prompt": f"{name} {n}", "equals": "ok"} for n in range(CASES)]
            (folder / name / "evals").mkdir(parents=True)
            (folder / name / "evals/cases.json").write_text(json.dumps(cases))
            (folder / name / "SKILL.md").write_text(f"---\ndescription: Rules.\n---\nBe {name}.")


def audit_once(folder: Path, seed: int, **options) -> dict:
    # One for each case and arm, so that the order of the calls changes no score.
    luck = cache(lambda prompt, has_skill: Random(f"{seed} {prompt} {has_skill}"))

    async def agent(request):
        _, *rates = KINDS[request.prompt.partition("-")[0]]
        has_skill = request.instructions is not None
        return "ok" if luck(request.prompt, has_skill).random() < rates[has_skill] else "no"

    return liftcheck.audit(folder, agent=agent, seed=seed, store=":memory:", **options).to_dict()


def measure(name: str, seeds: range) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        write_skills(Path(folder))
        forecast = audit_once(Path(folder), 0, dry_run=True)
        audits = [audit_once(Path(folder), seed) for seed in seeds]
    rows = (row for audit in audits for row in audit["skills"])
    right = Counter(row["finding"] for row in rows if row["name"].startswith(row["finding"]))
    shares = [right[kind] / (skills * len(seeds)) for kind, (skills, _, _) in KINDS.items()]
    calls = [audit["calls"]["agent"] for audit in audits]
    likely, budget = (forecast[figure]["agent_calls"] for figure in ("likely", "nine_in_ten"))
    on_budget = fmean(made <= budget for made in calls)
    met = min(shares) >= LEAST_RIGHT and fmean(calls) <= MOST_CALLS and on_budget >= LEAST_ON_BUDGET
    figures = [f"{share:.1%}" for share in shares]
    figures += [f"{fmean(calls):,.0f}", f"{likely:,}", f"{budget:,}", f"{on_budget:.0%}"]
    print(f"| {name}{'' if met else ' (a target is missed)'} | {' | '.join(figures)} |")
    return met


if __name__ == "__main__":
    columns = ("skills", *KINDS, "calls", "likely", "nine in ten", "on budget")
    seeded.main(__doc__, ["40 of 12 cases"], measure, columns, runs=12)
