"""How often `improve` accepts a good edit, a useless one and a harmful one, and for how many calls.

A run goes through `liftcheck.improve` with a simulated agent and a scripted editor. In the rows
named "decision", scores go straight to the rules that decide on a given edit, with no search and no
drafting, which is cheap enough for hundreds of runs. Prints a Markdown table, and exits with 1 if a
target is missed. A run depends only on its profile and seed.
"""

import asyncio
import itertools
import json
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import seeded

import liftcheck
from liftcheck import verdict
from liftcheck.authoring import init
from liftcheck.authoring.improve.final_test import sampling_of
from liftcheck.model.sampling import Sampling, SamplingPlan, Score, Slot
from liftcheck.verdict.losses import lost_cases
from liftcheck.verdict.schedule import Samples

KINDS = ["mendable"] * 8 + ["hopeless"] * 2 + ["fine"] * 9 + ["fragile"]
FRONTMATTER = "---\nname: simulated\ndescription: Rules.\n---\n"
WORDS = ("apple", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron")
# As many as a search asks for while it keeps none.
EDITS = 5

# Given the editor's prompt and the edit's number: the line to add to the file.
Editor = Callable[[str, int], str]


def useless(prompt: str, number: int) -> str:
    return f"Take care, {number}."


def copying(prompt: str, number: int) -> str:
    return " ".join(f'Get "{request}" right.' for request in _requests(prompt))


def disguising(prompt: str, number: int) -> str:
    """Mends the very cases that it is shown, in words that no search for copies could find."""
    return " ".join(f"Mind #{request.split()[3]}." for request in _requests(prompt))


def mending(prompt: str, number: int) -> str:
    return f"MEND, {number}."


def third_time_lucky(prompt: str, number: int) -> str:
    return (mending if number == 3 else useless)(prompt, number)


def breaking(prompt: str, number: int) -> str:
    return f"MEND and BREAK, {number}."


def _requests(prompt: str) -> list[str]:
    return re.findall("<request>(.*?)</request>", prompt)


def should_pass(kind: str, text: str) -> bool:
    return {"mendable": "MEND" in text, "fine": True, "fragile": "BREAK" not in text}.get(
        kind, False
    )


class Profile(NamedTuple):
    run: Callable[["Profile", Random, Path], tuple[bool, int]]
    editor: Editor
    # The least and the most of the runs that may accept.
    accepted: tuple[float, float]
    noise: float = 0.15
    most_calls: float = float("inf")
    # Of `a-1` and `a-2`, one is held out, so numbered ids make halves of one size.
    numbered_ids: bool = True


def improve(
    profile: Profile, folder: Path, agent, drafter=lambda prompt: "No."
) -> tuple[bool, int]:
    numbers = itertools.count(1)

    async def editor(request):
        if "</text>" in request.prompt:
            return drafter(request.prompt)
        text = request.prompt.split("```")[1]
        return f"```{text}{profile.editor(request.prompt, next(numbers))}\n```"

    result = liftcheck.improve(folder, agent=agent, editor=editor, jobs=1, store=":memory:")
    return result.accepted, result.to_dict()["calls"]["agent"]


def on_written_suite(profile: Profile, luck: Random, folder: Path) -> tuple[bool, int]:
    """The cases of KINDS, with no `split`. The editor drafts nothing, which is the harder case."""
    prompts = [f"Please handle ticket {n} for the customer today" for n in range(len(KINDS))]
    kinds = luck.sample(KINDS, len(KINDS))
    stem = f"{luck.getrandbits(40):x}"
    ids = [f"{stem}-{n + 1}{'' if profile.numbered_ids else 'x'}" for n in range(len(KINDS))]
    cases = [{"id": i, "prompt": p, "must_keep": ["ok"]} for i, p in zip(ids, prompts, strict=True)]
    (folder / "SKILL.md").write_text(f"{FRONTMATTER}Be brief.\n")
    (folder / "evals").mkdir()
    (folder / "evals/cases.json").write_text(json.dumps(cases))

    async def agent(request):
        case, text = prompts.index(request.prompt), request.instructions
        passes = request.prompt in text or f"#{case}." in text or should_pass(kinds[case], text)
        return "ok" if passes != (luck.random() < profile.noise) else "no"

    return improve(profile, folder, agent)


def on_drafted_suite(profile: Profile, luck: Random, folder: Path) -> tuple[bool, int]:
    """`init` drafts the suite. The agent breaks one rule that got cases, until that is mended."""
    rules = [f"Never mention {word} in a note." for word in WORDS]
    (folder / "SKILL.md").write_text(FRONTMATTER + "\n".join(rules) + "\n")
    word_of: dict[str, str] = {}

    def drafter(prompt: str) -> str:
        task = prompt.rpartition("</text>")[2]
        if "near_miss" in task:
            return json.dumps({"load": ["Jot this down"], "near_miss": ["Hum a tone"]})
        if not (number := re.search(r"JSON list of (\d+)", task)):
            return "\n".join(f"- {rule}" for rule in rules)
        word = next(iter(re.findall(r"Never mention (\w+)", task)), "zebra")
        requests = [f"Describe item {luck.getrandbits(40):x}." for _ in range(int(number[1]))]
        word_of.update(dict.fromkeys(requests, word))
        return json.dumps([{"id": word, "prompt": p, "must_not": [word]} for p in requests])

    options = {"agent": lambda request: drafter(request.prompt), "jobs": 1, "store": ":memory:"}
    asyncio.run(init.init(folder, init.Wanted(), options))
    broken = luck.choice(sorted(set(word_of.values()) - {"zebra"}))
    fragile = luck.choice([request for request, word in word_of.items() if word != broken])

    async def agent(request):
        word = word_of[request.prompt]
        kind = "mendable" if word == broken else "fragile" if request.prompt == fragile else "fine"
        passes = should_pass(kind, request.instructions) != (luck.random() < profile.noise)
        return "Done." if passes else word

    return improve(profile, folder, agent, drafter)


def decision_alone(profile: Profile, luck: Random, folder: Path) -> tuple[bool, int]:
    """Takes each edit for a gain on the training cases, and feeds the rules that come after."""
    kinds = {str(n): kind for n, kind in enumerate(luck.sample(KINDS, len(KINDS)))}
    train, test = tuple(kinds)[::2], tuple(kinds)[1::2]

    @cache
    def trial(text: str, case: str, sample: int) -> Score:
        passed = should_pass(kinds[case], text) != (luck.random() < profile.noise)
        return Score(float(passed), passed)

    def follow(rule, edit: str):
        def score(slot: Slot) -> Score:
            return trial(edit if slot.arm == "candidate" else "", slot.case, slot.sample)

        try:
            slots = next(rule)
            while True:
                slots = rule.send(list(map(score, slots)))
        except StopIteration as ended:
            return ended.value

    def lost(edit: str, cases: tuple[str, ...], before=()) -> list[str]:
        opening = {case: Samples([trial("", case, 1)], [trial(edit, case, 1)]) for case in cases}
        return follow(lost_cases(opening, before), edit)

    lost_before: list[str] = []
    for edit in (profile.editor("", number + 1) for number in range(EDITS)):
        if not (lost_now := lost(edit, train, lost_before)):
            plan = SamplingPlan(test, sampling_of(Sampling(), len(test)))
            result = follow(verdict.decide(plan), edit)
            is_better = result.verdict == "better" and not result.regressions
            return is_better and not lost(edit, test), trial.cache_info().currsize
        lost_before += lost_now
    return False, trial.cache_info().currsize


RARELY, MOSTLY = (0, 0.05), (0.85, 1)
PROFILES = {
    f"{setting}, {name}": Profile(run, editor, accepted)
    for setting, run in (
        ("decision", decision_alone),
        ("written", on_written_suite),
        ("drafted", on_drafted_suite),
    )
    for name, editor, accepted in (
        ("mends", mending, MOSTLY),
        ("useless", useless, RARELY),
        ("breaks", breaking, RARELY),
    )
} | {
    "steady, mends": Profile(on_written_suite, mending, (0.9, 1), 0.05, most_calls=200),
    "steady, mends, no numbers": Profile(on_written_suite, mending, (0.9, 1), 0.05, 200, False),
    "steady, mends third": Profile(on_written_suite, third_time_lucky, MOSTLY, 0.05),
    "steady, useless": Profile(on_written_suite, useless, RARELY, 0.05),
    "steady, copies": Profile(on_written_suite, copying, RARELY, 0.05),
    "steady, copies in disguise": Profile(on_written_suite, disguising, RARELY, 0.05),
    "very flaky, useless": Profile(on_written_suite, useless, RARELY, 0.3),
}


def measure(name: str, seeds: range) -> bool:
    profile, runs = PROFILES[name], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(profile.run(profile, Random(f"{name} {seed}"), Path(folder)))
    accepted, calls = zip(*runs, strict=True)
    least, most = profile.accepted
    met = least <= fmean(accepted) <= most and fmean(calls) <= profile.most_calls
    cells = [name, f"{fmean(accepted):.1%}", f"{fmean(calls):.0f}", str(max(calls))]
    print(f"| {' | '.join(cells)}{'' if met else ' (a target is missed)'} |", flush=True)
    return met


if __name__ == "__main__":
    seeded.main(__doc__, PROFILES, measure, ("edit", "accepted", "mean calls", "most calls"))
