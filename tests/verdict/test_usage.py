from collections import Counter

import pytest

import liftcheck


class Spender:
    """`spend(case, has_text, nth call)` gives a trial's tokens, or those and its reply."""

    def __init__(self, spend):
        self.spend, self.calls = spend, Counter()

    async def reply(self, request):
        slot = int(request.prompt), "NEW" in (request.instructions or "")
        self.calls[slot] += 1
        spent = self.spend(*slot, self.calls[slot])
        tokens, reply = spent if isinstance(spent, tuple) else (spent, "good")
        if tokens is None:
            return reply
        usage = {"input_tokens": int(tokens) - 10, "output_tokens": 10, "cost_usd": tokens / 1e7}
        return {"reply": reply, "usage": usage}


def write_suite(project, cases=6, name="tidy"):
    written = [{"id": f"c{i}", "prompt": str(i), "must_keep": ["good"]} for i in range(cases)]
    return project.skill(written, name=name, body="NEW")


def run(path, spend, **options):
    return liftcheck.run(path, agent=Spender(spend).reply, **{"store": ":memory:", **options})


def times(ratio):
    return lambda case, new, nth: 1000 * (case + 1) * (ratio if new else 1)


def test_a_saving_at_equal_scores_gets_a_verdict(project):
    result = run(write_suite(project), times(0.4)).to_dict()

    assert result["usage"]["tokens"] == {
        "verdict": "cheaper",
        "ratio": 0.4,
        "low": 0.4,
        "high": 0.4,
        "baseline_total": 42000,
        "candidate_total": 16800,
    }
    assert result["usage"]["cost"]["verdict"] == "cheaper"
    assert result["usage"]["turns"] is None
    assert result["usage"]["time"]["baseline_total"] > 0
    assert (result["verdict"], result["calls"]["agent"]) == ("unclear", 24)


@pytest.mark.parametrize(("cases", "verdict", "high"), [(6, "unclear", None), (7, "dearer", 3)])
def test_seven_clean_pairs_give_a_verdict(project, cases, verdict, high):
    tokens = run(write_suite(project, cases), times(3), runs=1).to_dict()["usage"]["tokens"]

    assert (tokens["verdict"], tokens["ratio"], tokens["high"]) == (verdict, 3, high)


def test_what_is_not_reported_is_unknown_and_counts_against_a_verdict(project):
    path = write_suite(project)

    silent = run(path, lambda case, new, nth: None if new else 1000).to_dict()
    patchy = run(path, lambda c, new, n: None if new and c < 2 else times(0.4)(c, new, n), runs=2)

    assert silent["usage"]["tokens"] is silent["usage"]["cost"] is None
    tokens = patchy.to_dict()["usage"]["tokens"]
    assert (tokens["verdict"], tokens["ratio"], tokens["baseline_total"]) == ("unclear", 0.4, 36000)


@pytest.mark.parametrize(
    "spend",
    [
        lambda case, new, nth: 10**6 if (case, new, nth) == (0, True, 1) else 500 if new else 1000,
        lambda case, new, nth: (100, "no" if case < 2 else "good") if new else 1000,
    ],
    ids=["a runaway trial", "giving up"],
)
def test_a_saving_that_is_none_is_not_cheaper(project, spend):
    result = run(write_suite(project), spend, runs=3).to_dict()

    assert result["usage"]["tokens"]["ratio"] <= 0.5
    assert "cheaper" not in {ratio["verdict"] for ratio in result["usage"].values() if ratio}
    assert "times the tokens" not in result["headline"]


@pytest.mark.parametrize(
    ("cases", "ratio", "calls", "verdict"),
    [(6, 1.8, 24, "dearer"), (6, 1.02, 12, "unclear"), (8, 1.8, 16, "dearer")],
)
def test_auto_goes_on_only_for_a_ratio_that_leans(project, cases, ratio, calls, verdict):
    def spend(case, new, nth):
        return times(ratio)(case, new, nth), "good" if new else "no"

    result = run(write_suite(project, cases), spend).to_dict()

    assert (result["verdict"], result["calls"]["agent"]) == ("better", calls)
    assert result["usage"]["tokens"]["verdict"] == verdict


def test_auto_goes_at_most_two_rounds_past_the_score(project):
    path = write_suite(project, 5)

    by_score = run(path, lambda *_: None).to_dict()
    leaning = run(path, lambda case, *rest: times(0.5 if case else 1.1)(case, *rest)).to_dict()

    assert (by_score["calls"]["agent"], leaning["calls"]["agent"]) == (20, 40)
    assert leaning["usage"]["tokens"]["verdict"] == "unclear"
