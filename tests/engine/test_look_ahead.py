"""While a round waits for its slowest trial, those that are certain to follow are started."""

import asyncio
from collections import Counter
from random import Random

import pytest
from support.simple import RULE, cases, codes, findings

WORDS = ("good", "kind", "true")


class ByLuck:
    """The nth answer to a question in an arm depends on the seed alone. `delay` holds it back."""

    def __init__(self, seed, chances, delay=None):
        self.seed, self.chances, self.delay = seed, chances, delay
        self.asked = Counter()

    async def __call__(self, request):
        question = request.prompt, bool(request.instructions)
        self.asked[question] += 1
        luck = Random(f"{self.seed} {question} {self.asked[question]}")
        if self.delay:
            await self.delay()
        if luck.random() < 0.03:
            raise RuntimeError("no answer")
        return " ".join(word for word in WORDS if luck.random() < self.chances[question[1]]) or "no"


def test_the_next_round_starts_before_a_straggler_that_cannot_end_the_run(project, run):
    project.skill(cases(4), body=RULE)
    asked, third_round = Counter(), asyncio.Event()

    async def agent(request):
        question = request.prompt, bool(request.instructions)
        asked[question] += 1
        if asked[question] == 3:
            third_round.set()
        if asked[question] == 2 and question == ("Question 1", True):
            await third_round.wait()
        # Four ties keep two rounds from being enough, and four wins keep the run from giving up.
        return "good" if request.instructions or request.prompt[-1] in "34" else "bad"

    result = run(agent=agent, jobs=8, timeout=60)

    assert (result["verdict"], result["status"]) == ("better", "complete")
    assert result["calls"]["agent"] == 28


@pytest.mark.parametrize("scoring", ["all", "share"])
@pytest.mark.parametrize("chances", [(0.4, 0.85), (0.75, 0.75), (0.95, 0.6)])
def test_looking_ahead_changes_neither_a_result_nor_the_calls(project, run, scoring, chances):
    checks = {
        "all": {"must_have_any": [["good"]]},
        "share": {"matches": [{"pattern": word, "weight": n} for n, word in enumerate(WORDS, 1)]},
    }[scoring]
    for n in range(6):
        own = [{"id": f"c{c}", "prompt": f"Task {c} of {n}", **checks} for c in range(2 + n % 3)]
        project.skill({"scoring": scoring, "cases": own}, name=f"skill-{n}")
    timing = Random(0)

    async def now_and_then():
        await asyncio.sleep(0.15 if timing.random() < 0.15 else 0)

    def outcome(jobs, delay):
        agent = ByLuck(scoring, chances, delay)
        results = run(agent=agent, jobs=jobs, store=":memory:")["results"]
        return [(findings(each), each["calls"], codes(each)) for each in results], agent.asked

    assert outcome(64, now_and_then) == outcome(1, None)
