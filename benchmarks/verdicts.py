"""How often liftcheck is right, and for how many calls, where the truth is known.

Every run goes through `liftcheck.run` with a simulated agent. Prints a Markdown table, and exits
with 1 if a target is missed. A run depends only on its profile and its seed.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random

from verdicts_profiles import PROFILES, Profile

import liftcheck

SHOWN = ("better", "worse", "same", "covered", "found", "false alarm")
HABIT_RUNS = 3
RUNS_A_STEP = 50
MOST_WRONG = 0.05
MOST_FALSE_ALARMS = 0.02
LEAST_COVERED = 0.95


class SimulatedAgent:
    """The arm is whichever one the subject's text names; with no subject, the baseline."""

    def __init__(self, profile: Profile, seed: int) -> None:
        self._profile = profile
        self._random = Random(f"{profile.name} {seed}")
        self._chances = {arm: profile.chances(arm) for arm in ("baseline", "candidate")}

    async def reply(self, request: liftcheck.Request) -> str:
        arm = "candidate" if "candidate" in (request.instructions or "") else "baseline"
        chance = self._chances[arm][int(request.prompt)]
        met = [self._random.random() < chance for _ in range(self._profile.checks)]
        if self._random.random() < self._profile.errors.get((arm, all(met)), 0):
            raise RuntimeError("a simulated fault")
        if self._profile.failures_are_slow and not all(met):
            await asyncio.sleep(0.001)
        return " ".join(["done", *(f"point{index}" for index, ok in enumerate(met) if ok)])


@dataclass
class Measured:
    profile: Profile
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def runs(self) -> int:
        return self.counts["runs"]

    def add(self, result: dict) -> None:
        profile, verdict, lift = self.profile, result["verdict"], result["lift"]
        old, new = profile.chances("baseline"), profile.chances("candidate")
        changes = {f"case-{index}": new[index] - old[index] for index in range(len(old))}
        true = {"better": profile.lift > 0, "worse": profile.lift < 0}
        true["same"] = abs(profile.lift) <= 0.05
        self.counts["runs"] += 1
        self.counts["calls"] += result["calls"]["agent"]
        self.counts[verdict] += 1
        self.counts["wrong"] += not true.get(verdict, True)
        self.counts["covered"] += lift is None or lift["low"] <= profile.lift <= lift["high"]
        self.counts["false alarm"] += any(changes[case] >= 0 for case in result["regressions"])
        if changes["case-0"] > 0:
            self.counts["found"] += verdict == "better" or "case-0" in result["fixes"]
        elif changes["case-0"] < 0:
            self.counts["found"] += "case-0" in result["regressions"]

    def rate(self, outcome: str) -> float:
        return self.counts[outcome] / self.runs

    def misses(self) -> list[str]:
        least = {"covered": LEAST_COVERED, **self.profile.at_least}
        most = {"wrong": MOST_WRONG, "false alarm": MOST_FALSE_ALARMS}
        missed = [f"{name} below {at:.0%}" for name, at in least.items() if self.rate(name) < at]
        missed += [f"{name} above {at:.0%}" for name, at in most.items() if self.rate(name) > at]
        if self.profile.most_calls and self.rate("calls") > self.profile.most_calls:
            missed.append(f"calls above {self.profile.most_calls}")
        return missed

    def row(self) -> str:
        profile = self.profile
        habit = HABIT_RUNS * len(profile.chances("baseline")) * (1 if profile.stored else 2)
        rates = {name: f"{self.rate(name):.1%}" for name in SHOWN}
        if "found" not in profile.at_least:
            rates["found"] = ""
        return table_row(profile.name, str(habit), f"{self.rate('calls'):.0f}", *rates.values())


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def write_skill(folder: Path, profile: Profile, arm: str) -> Path:
    checks = {"must_keep": ["point0"]}
    if profile.checks > 1:
        checks = {"matches": [f"point{index}" for index in range(profile.checks)]}
    cases = [
        {"id": f"case-{index}", "prompt": str(index), **checks}
        for index in range(len(profile.chances(arm)))
    ]
    skill = folder / "simulated"
    (skill / "evals").mkdir(parents=True, exist_ok=True)
    text = f"---\nname: simulated\ndescription: Plays one arm.\n---\nBe the {arm}.\n"
    (skill / "SKILL.md").write_text(text, encoding="utf-8")
    suite = {"cases": cases, **({"scoring": "share"} if profile.checks > 1 else {})}
    (skill / "evals" / "cases.json").write_text(json.dumps(suite), encoding="utf-8")
    return skill


def simulate(profile: Profile, seed: int, folder: Path) -> dict:
    options = {"agent": SimulatedAgent(profile, seed).reply, "seed": seed, "store": ":memory:"}
    if profile.stored:
        # A fresh store for each run, or it would reuse the confirming trials of the last.
        with tempfile.TemporaryDirectory() as store:
            options["store"] = store
            old = write_skill(folder, profile, "baseline")
            earlier = liftcheck.run(old, against="none", runs=profile.stored, **options)
            new = write_skill(folder, profile, "candidate")
            return liftcheck.run(new, baseline=earlier.id, **options, **profile.options).to_dict()
    skill = write_skill(folder, profile, "candidate")
    return liftcheck.run(skill, **options, **profile.options).to_dict()


def measure(profile: Profile, seeds: range) -> Measured:
    measured = Measured(profile)
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            measured.add(simulate(profile, seed, Path(folder)))
    return measured


def report(totals: list[Measured]) -> str:
    missed = [f"{each.profile.name}: {miss}" for each in totals for miss in each.misses()]
    return "\n".join(
        [
            table_row("profile", "habit", "calls", *SHOWN),
            table_row("---", *["---:"] * (2 + len(SHOWN))),
            *(each.row() for each in totals),
            f"\n{totals[0].runs:,} runs of each.",
            *(missed or ["Every target is met."]),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="*", metavar="PROFILE", help="by default, all")
    parser.add_argument("--runs", type=int, default=1000, help="runs of each profile")
    parser.add_argument("--first-seed", type=int, default=100_000)
    parser.add_argument("--out", type=Path, help="a file that holds the table so far")
    arguments = parser.parse_args()
    if unknown := set(arguments.profiles) - set(PROFILES):
        parser.error(f"no profile {min(unknown)!r}; choose from: {'; '.join(PROFILES)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    profiles = [PROFILES[name] for name in arguments.profiles or PROFILES]
    totals = [Measured(profile) for profile in profiles]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    with ProcessPoolExecutor() as pool:
        for start in range(0, len(seeds), RUNS_A_STEP):
            step = partial(measure, seeds=seeds[start : start + RUNS_A_STEP])
            for total, part in zip(totals, pool.map(step, profiles), strict=True):
                total.counts += part.counts
            if arguments.out:
                arguments.out.write_text(f"{report(totals)}\n", encoding="utf-8")
    print(report(totals))
    return int(any(each.misses() for each in totals))


if __name__ == "__main__":
    sys.exit(main())
