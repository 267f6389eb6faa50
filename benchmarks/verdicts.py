"""How often liftcheck is right, and for how many calls, where the truth is known.

Every run goes through `liftcheck.run` with a simulated agent, which replays published trials or
passes at known rates. `--direct` hands the same scores straight to the stopping rule, which is far
quicker. Prints a Markdown table, and exits with 1 if a target is missed. A run depends only on its
suite and its seed.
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
from math import ceil
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import msgspec
import verdicts_replays
from verdicts_profiles import PROFILES, Outcome, Profile
from verdicts_replays import COLLAPSES, GROUPS, PUBLISHED, Replay

import liftcheck
from liftcheck import verdict
from liftcheck.model.sampling import Observation, Sampling, SamplingPlan, Score, Slot
from liftcheck.verdict.replay import replay

CALLS = ("habit", "likely", "nine in ten", "calls")
SHOWN = ("better", "worse", "same", "covered", "found", "false alarm", "on budget")
HABIT_RUNS = 3
MOST_WRONG = 0.05
MOST_WRONG_EACH_WAY = 0.025
MOST_FALSE_ALARMS = 0.02
LEAST_COVERED = 0.95
# A run is on budget if it stays within the dry run's figure for nine runs in ten.
LEAST_ON_BUDGET = 0.9

Simulated = Profile | Replay


class SimulatedAgent:
    """The arm is whichever one the subject's text names; with no subject, the baseline."""

    def __init__(self, suite: Simulated, seed: int) -> None:
        self._suite = suite
        self._seed = seed
        # One for each case and arm, so that the order of the calls changes no score.
        self._streams: dict[tuple[str, int], Random] = {}
        self.calls = 0

    def __getstate__(self) -> str:
        """The trials that it has played make it no other agent."""
        return f"{self._suite.name} {self._seed}"

    async def reply(self, request: liftcheck.Request) -> str:
        arm = "candidate" if "candidate" in (request.instructions or "") else "baseline"
        if (met := self._trial(arm, int(request.prompt))) is None:
            raise RuntimeError("a simulated fault")
        if self._suite.failures_are_slow and not all(met):
            await asyncio.sleep(0.001)
        return " ".join(["done", *(f"point{index}x" for index, ok in enumerate(met) if ok)])

    def observe(self, slot: Slot) -> Observation:
        met = self._trial(slot.arm, int(slot.case.removeprefix("case-")))
        return "error" if met is None else Score(sum(met) / len(met), all(met))

    def _trial(self, arm: str, case: int) -> list[bool] | None:
        """Whether each statement is met, or None for a fault."""
        self.calls += 1
        if (arm, case) not in self._streams:
            self._streams[arm, case] = Random(f"{self._suite.name} {self._seed} {arm} {case}")
        random = self._streams[arm, case]
        met = self._suite.trial(arm, case, random)
        return None if random.random() < self._suite.errors.get((arm, all(met)), 0) else met


@dataclass
class Row:
    """Suites that are measured together, each as often, and what their runs came to."""

    name: str
    suites: list[Simulated]
    at_least: dict[Outcome, float] = field(default_factory=dict)
    most_calls: float | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, suite: Simulated, result: dict, forecast: dict) -> None:
        ending, interval = result["verdict"], result["lift"]
        old, new = suite.chances("baseline"), suite.chances("candidate")
        changes = {f"case-{index}": new[index] - old[index] for index in range(len(old))}
        lift = round(fmean(changes.values()), 9)
        true = {"better": lift > 0, "worse": lift < 0, "same": abs(lift) <= 0.05}
        self.counts["runs"] += 1
        self.counts["habit"] += HABIT_RUNS * len(old) * (1 if suite.stored or suite.reworded else 2)
        self.counts["calls"] += result["calls"]["agent"]
        self.counts["likely"] += forecast["likely"]["agent_calls"]
        self.counts["nine in ten"] += (budget := forecast["nine_in_ten"]["agent_calls"])
        self.counts["on budget"] += result["calls"]["agent"] <= budget
        self.counts[ending] += 1
        self.counts["wrong"] += not true.get(ending, True)
        self.counts[f"false {ending}"] += not true.get(ending, True)
        self.counts["covered"] += not interval or interval["low"] <= lift <= interval["high"]
        self.counts["false alarm"] += any(changes[case] >= 0 for case in result["regressions"])
        if changes["case-0"] > 0:
            self.counts["found"] += ending == "better" or "case-0" in result["fixes"]
        elif changes["case-0"] < 0:
            self.counts["found"] += "case-0" in result["regressions"]

    def rate(self, outcome: str) -> float:
        return self.counts[outcome] / self.counts["runs"]

    def misses(self) -> list[str]:
        least = {"covered": LEAST_COVERED, **self.at_least}
        if self.name in GROUPS:
            least["on budget"] = LEAST_ON_BUDGET
        most = {"wrong": MOST_WRONG, "false alarm": MOST_FALSE_ALARMS}
        most |= dict.fromkeys(("false better", "false worse"), MOST_WRONG_EACH_WAY)
        missed = [f"{name} below {at:.0%}" for name, at in least.items() if self.rate(name) < at]
        missed += [f"{name} above {at:.1%}" for name, at in most.items() if self.rate(name) > at]
        if self.most_calls and self.rate("calls") > self.most_calls:
            missed.append(f"calls above {self.most_calls}")
        return missed

    def __str__(self) -> str:
        rates = {name: f"{self.rate(name):.1%}" for name in SHOWN}
        if "found" not in self.at_least:
            rates["found"] = ""
        calls = (f"{self.rate(name):.0f}" for name in CALLS)
        return table_row(self.name, f"{self.counts['runs']:,}", *calls, *rates.values())


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def row_named(name: str) -> Row:
    if group := GROUPS.get(name):
        return Row(name, group.replays(verdicts_replays.read()), group.at_least, group.most_calls)
    if profile := PROFILES.get(name):
        return Row(name, [profile], profile.at_least, profile.most_calls)
    return Row(name, [COLLAPSES[name]])


def write_skill(folder: Path, suite: Simulated, arm: str, wording: str = "Be") -> Path:
    cases = [
        {
            "id": f"case-{case}",
            "prompt": str(case),
            "matches": [f"point{index}x" for index in range(suite.statements(case))],
        }
        for case in range(len(suite.chances(arm)))
    ]
    skill = folder / "simulated"
    (skill / "evals").mkdir(parents=True, exist_ok=True)
    text = f"---\nname: simulated\ndescription: Plays one arm.\n---\n{wording} the {arm}.\n"
    (skill / "SKILL.md").write_text(text, encoding="utf-8")
    written = json.dumps({"cases": cases, "scoring": "share"})
    (skill / "evals" / "cases.json").write_text(written, encoding="utf-8")
    return skill


def simulate(suite: Simulated, seed: int, folder: Path, **given: Any) -> dict:
    agent = SimulatedAgent(suite, seed).reply
    options = {"agent": agent, "seed": seed, "store": ":memory:"}
    if not (suite.stored or suite.reworded):
        skill = write_skill(folder, suite, "candidate")
        return liftcheck.run(skill, **options, **suite.options, **given).to_dict()
    # A fresh store for each run, or it would reuse the trials of the last.
    with tempfile.TemporaryDirectory() as store:
        options["store"] = store
        if suite.stored:
            old = write_skill(folder, suite, "baseline")
            options["baseline"] = liftcheck.run(
                old, against="none", runs=suite.stored, **options
            ).id
        else:
            liftcheck.run(write_skill(folder, suite, "candidate", "Play"), **options)
        new = write_skill(folder, suite, "candidate")
        return liftcheck.run(new, **options, **suite.options, **given).to_dict()


def plan_of(suite: Simulated, seed: int) -> SamplingPlan:
    cases = range(len(suite.chances("baseline")))
    return SamplingPlan(
        tuple(f"case-{case}" for case in cases),
        Sampling(seed=seed, **suite.options),
        partial_credit=any(suite.statements(case) > 1 for case in cases),
    )


def simulate_directly(suite: Simulated, seed: int) -> dict:
    agent = SimulatedAgent(suite, seed)
    conclusion = replay(verdict.decide(plan_of(suite, seed)), agent.observe)
    return {**msgspec.to_builtins(conclusion), "calls": {"agent": agent.calls}}


def measure(name: str, runs: int, first_seed: int, direct: bool = False) -> Row:
    row = row_named(name)
    with tempfile.TemporaryDirectory() as folder:
        for suite in row.suites:
            run = partial(simulate, suite, folder=Path(folder))
            forecast = run(first_seed, dry_run=True)
            # Only a real run can say what the store saves.
            if direct and not (suite.stored or suite.reworded):
                run = partial(simulate_directly, suite)
            for seed in range(first_seed, first_seed + ceil(runs / len(row.suites))):
                row.add(suite, run(seed), forecast)
    return row


def main() -> int:
    names = [*GROUPS, *COLLAPSES, *PROFILES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    parser.add_argument("--runs", type=int, default=1000, help="for each row, at least")
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--direct", action="store_true", help="skip all but the stopping rule")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(names):
        parser.error(f"no row {min(unknown)!r}; choose from: {'; '.join(names)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    chosen = arguments.rows or names
    if set(chosen) & set(GROUPS) and not PUBLISHED.exists():
        if arguments.rows:
            parser.error(f"the published trials are not in {PUBLISHED}")
        print(f"The published suites are left out: {PUBLISHED} is missing.", file=sys.stderr)
        chosen = [name for name in chosen if name not in GROUPS]
    print(table_row("suites", "runs", *CALLS, *SHOWN))
    print(table_row("---", *["---:"] * (1 + len(CALLS) + len(SHOWN))))
    settings = {name: getattr(arguments, name) for name in ("runs", "first_seed", "direct")}
    missed = []
    with ProcessPoolExecutor(arguments.processes) as pool:
        for row in pool.map(partial(measure, **settings), chosen):
            print(row, flush=True)
            missed += [f"{row.name}: {miss}" for miss in row.misses()]
    print("", *(missed or ["Every target is met."]), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
