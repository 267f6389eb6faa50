"""How often `ablate` finds the sections that matter, and for how many calls.

Every run goes through `liftcheck.ablate` with a simulated agent. Prints a Markdown table, and exits
with 1 if a target is missed. A run depends only on its profile and its seed.

As a rule there are 20 cases: 10 need one of 4 sections, 2 are broken by a fifth, and the rest do
not care. Steady cases pass at 0.95 or 0.05, and flaky ones at 0.85 or 0.15.
"""

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import seeded

import liftcheck

MOST_FALSE_CLAIMS = 0.05
LEAVE_ONE_OUT_RUNS = 3

# Given the numbers of the sections that the text holds: whether a check is met, but for noise.
Check = Callable[[set[int]], bool]


def needs(*sections: int) -> Check:
    return lambda held: held.issuperset(sections)


def lacks(section: int) -> Check:
    return lambda held: section not in held


def indifferent(cases: int) -> list[list[Check]]:
    """One in four fails whatever the text."""
    return [[lambda held, passes=n % 4 < 3: passes] for n in range(cases)]


def usual(s: list[int], rest: int = 8):
    cases = [[needs(s[n % 4])] for n in range(10)] + [[lacks(s[4])]] * 2 + indifferent(rest)
    return cases, dict.fromkeys(s[:4], "helps") | {s[4]: "harms"}


def none_matters(s: list[int]):
    return indifferent(20), {}


def redundant(s: list[int]):
    """Neither of the two is missed alone, so to call either helpful would be false."""
    cases, truth = usual(s, rest=5)
    return cases + [[lambda held: bool(held & {s[5], s[6]})]] * 3, truth


def together(s: list[int]):
    cases, truth = usual(s, rest=5)
    return cases + [[needs(s[5], s[6])]] * 3, truth | dict.fromkeys(s[5:7], "helps")


def hidden_harm(s: list[int]):
    cases = [[lambda held, n=n: s[n % 2] in held and s[2] not in held] for n in range(12)]
    return cases + indifferent(8), {s[0]: "helps", s[1]: "helps", s[2]: "harms"}


def shares(s: list[int]):
    cases = [
        [needs(s[n % 4]), needs(s[(n + 1) % 4]), lacks(s[4]) if n < 2 else needs()]
        for n in range(5)
    ]
    return [case + [each for (each,) in indifferent(4)[1:]] for case in cases], usual(s)[1]


class Profile(NamedTuple):
    build: Callable[[list[int]], tuple[list[list[Check]], dict[int, str]]]
    sections: int = 12
    noise: float = 0.05
    most_calls: int | None = None
    least_found: float | None = None


PROFILES = {
    "12 sections, steady": Profile(usual, most_calls=240, least_found=0.95),
    "48 sections, steady": Profile(usual, 48, most_calls=290, least_found=0.95),
    "12 sections, flaky": Profile(usual, noise=0.15, most_calls=330, least_found=0.7),
    "none matters": Profile(none_matters, most_calls=150),
    "two cover for each other": Profile(redundant),
    "two work only together": Profile(together),
    "one breaks all that the others mend": Profile(hidden_harm),
    "share scores, 5 cases of 6 checks": Profile(shares),
}


def run_once(name: str, seed: int, folder: Path):
    profile, luck = PROFILES[name], Random(f"{name} {seed}")
    cases, truth = profile.build(luck.sample(range(profile.sections), 7))
    luck.shuffle(cases)
    body = "".join(f"## Part {n}\n\nRule #{n}.\n\n" for n in range(profile.sections))
    (folder / "SKILL.md").write_text(f"---\nname: simulated\ndescription: Rules.\n---\n{body}")
    kinds = ("must_keep", "matches", "must_have_any", "must_not", "max_first_line", "min_lines")
    wants = (["met0"], "met1", [["met2"]], ["unmet3"], 70, 2)
    suite = [
        {
            "id": f"case-{n}",
            "prompt": str(n),
            **dict(zip(kinds, wants[: len(checks)], strict=False)),
        }
        for n, checks in enumerate(cases)
    ]
    scoring = "share" if len(cases[0]) > 1 else "all"
    (folder / "evals/cases.json").write_text(json.dumps({"scoring": scoring, "cases": suite}))

    async def agent(request):
        held = set(map(int, re.findall(r"#(\d+)", request.instructions)))
        met = [
            check(held) != (luck.random() < profile.noise) for check in cases[int(request.prompt)]
        ]
        met += [True] * (len(kinds) - len(met))
        words = [f"met{n}" for n in range(3) if met[n]] + ["unmet3"] * (not met[3])
        return " ".join(["ok", *words, *["padding"] * 10 * (not met[4])]) + "\nmore" * met[5]

    result = liftcheck.ablate(folder, agent=agent, jobs=1, store=":memory:").to_dict()
    findings = [section["finding"] for section in result["sections"]]
    claims = {n: finding for n, finding in enumerate(findings) if finding in ("helps", "harms")}
    found = [claims.get(n) == finding for n, finding in truth.items()]
    return result["calls"]["agent"], found, bool(claims.items() - truth.items()), len(cases)


def measure(name: str, seeds: range) -> bool:
    profile = PROFILES[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "evals").mkdir()
        calls, found, false, cases = zip(
            *(run_once(name, s, Path(folder)) for s in seeds), strict=True
        )
    rate = fmean(each for run in found for each in run) if found[0] else None
    met = fmean(false) <= MOST_FALSE_CLAIMS and fmean(calls) <= (profile.most_calls or 10**9)
    met &= (rate or 0) >= (profile.least_found or 0)
    habit = (profile.sections + 1) * cases[0] * LEAVE_ONE_OUT_RUNS
    cells = [name, f"{habit:,}", f"{fmean(calls):.0f}", f"{rate:.1%}" if rate else ""]
    print(
        f"| {' | '.join(cells)} | {fmean(false):.1%}{'' if met else ' (a target is missed)'} |",
        flush=True,
    )
    return met


if __name__ == "__main__":
    columns = ("profile", "leaving one out", "calls", "sections found", "runs with a false claim")
    seeded.main(__doc__, PROFILES, measure, columns)
