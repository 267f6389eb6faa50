"""Suites with partial scores, and commands with many suites, as a user runs them."""

from collections import Counter

import pytest

import liftcheck

POINTS = [f"point{n}x" for n in range(10)]


class Scored:
    """`tenths(case, has_text, nth)` is how many of its ten statements a reply meets."""

    def __init__(self, project, cases, tenths, name="tidy"):
        self._tenths, self._asked = tenths, Counter()
        written = [{"id": f"c{n}", "prompt": str(n), "matches": POINTS} for n in range(cases)]
        project.write(f"{name}/SKILL.md", f"---\nname: {name}\ndescription: Tidies.\n---\n{name}\n")
        project.write(f"{name}/evals/cases.json", {"scoring": "share", "cases": written})
        self.path = project.root / name

    async def agent(self, request):
        slot = int(request.prompt), request.instructions is not None
        self._asked[slot] += 1
        return reply(self._tenths(*slot, self._asked[slot]))

    def run(self, **options):
        self._asked.clear()
        options = {"agent": self.agent, "store": ":memory:", "jobs": 1, **options}
        return liftcheck.run(self.path, **options).to_dict()


def reply(tenths):
    if tenths is None:
        raise RuntimeError("an outage")
    return " ".join(["done", *POINTS[:tenths]])


def steady(without, with_it):
    return lambda case, has_text, nth: with_it if has_text else without


def trials_by_arm(result):
    return tuple(result["arms"][arm]["scored"] for arm in ("baseline", "candidate"))


@pytest.mark.parametrize(
    ("scores", "verdict", "trials"), [((7, 10), "better", (8, 12)), ((10, 7), "worse", (12, 8))]
)
def test_the_arm_that_adds_more_evidence_gets_more_rounds(project, scores, verdict, trials):
    result = Scored(project, 4, steady(*scores)).run()

    assert (result["verdict"], trials_by_arm(result)) == (verdict, trials)
    assert result["calls"]["agent"] == sum(trials)


def test_a_plain_lean_is_stated_as_a_fact(project):
    def headline(tenths):
        return Scored(project, 4, tenths).run(runs=2)["headline"]

    assert headline(steady(6, 8)).startswith("Unclear: ")
    assert headline(steady(6, 8)).endswith("; it was ahead in 8 of 8 pairs.")
    assert headline(lambda case, has_text, nth: 8 - (has_text and case > 0)).endswith(
        "; it was behind in 6 of 8 pairs and ahead in none."
    )
    assert "pairs" not in headline(lambda case, has_text, nth: 5 + has_text * (-1) ** case)


def test_steady_ties_are_not_the_same_until_the_interval_says_so(project):
    suite = Scored(project, 4, steady(7, 7))

    result = suite.run()

    assert (result["verdict"], result["calls"]["agent"]) == ("unclear", 16)
    assert result["lift"]["low"] < -0.05 and result["lift"]["high"] > 0.05
    runs = int(result["advice"].rpartition(" ")[2].rstrip("."))
    assert f"{8 * runs - 16} more agent calls" in result["advice"]
    assert suite.run(runs=runs)["verdict"] == "same"


def test_an_error_that_could_hide_a_collapse_leaves_the_run_incomplete(project):
    def tenths(case, has_text, nth):
        return None if (case, has_text, nth) == (0, True, 1) else 5 + 5 * has_text

    result = Scored(project, 4, tenths).run(runs=2)

    assert (result["verdict"], result["status"]) == ("unclear", "incomplete")


@pytest.mark.parametrize(
    ("before", "after", "fresh"), [(10, 9, []), (9, 2, ["confirmed"]), (10, 5, ["confirmed"])]
)
def test_a_case_regresses_when_its_score_falls_by_much(project, before, after, fresh):
    def tenths(case, has_text, nth):
        return after if has_text and case == 0 else before

    result = Scored(project, 4, tenths).run(runs=1, confirm=True)

    assert [each["outcome"] for each in result["confirmations"]] == fresh
    assert result["regressions"] == ["c0"] * len(fresh)
    assert result["calls"]["agent"] == 8 + 8 * len(fresh)


def test_given_replies_and_merged_shards_reach_the_verdict_of_a_run(project, tmp_path):
    suite = Scored(project, 4, steady(5, 10))
    replies = [{f"c{n}": [reply(tenths)] * 2 for n in range(4)} for tenths in (10, 5)]
    shards = [tmp_path / "1", tmp_path / "2"]
    for shard in shards:
        suite.run(runs=2, shard=f"{shard.name}/2", out=shard)

    graded = liftcheck.grade(suite.path, *replies, store=":memory:").to_dict()
    merged = project.liftcheck("merge", *shards, "--json").json

    assert graded["verdict"] == merged["verdict"] == "better"
    assert graded["lift"] == merged["lift"] == suite.run(runs=2)["lift"]


def test_shards_give_their_suspects_fresh_pairs_so_that_merge_can_fail(project, tmp_path):
    suite = Scored(project, 4, lambda case, has_text, nth: 2 if has_text and case == 1 else 9)
    shards = [tmp_path / "1", tmp_path / "2"]
    for shard in shards:
        suite.run(runs=1, shard=f"{shard.name}/2", out=shard)

    merged = project.liftcheck("merge", *shards, "--json")

    assert (merged.json["regressions"], merged.json["status"]) == (["c1"], "complete")
    assert merged.code == 1


def test_the_advice_says_whether_runs_or_other_cases_would_help(project):
    one_gains = Scored(project, 4, lambda case, has_text, nth: 5 + 3 * (has_text and case == 0))
    assert "3 of 4 never told the two apart" in one_gains.run(runs=2)["advice"]

    all_gain = Scored(project, 4, steady(5, 10))
    assert "--runs 2 would settle it, for 8 more agent calls." in all_gain.run(runs=1)["advice"]


def test_the_advice_prices_the_further_calls(project):
    async def agent(request):
        return {"reply": reply(10 if request.instructions else 5), "usage": {"cost_usd": 0.01}}

    result = Scored(project, 4, None).run(runs=1, agent=agent)

    assert "for 8 more agent calls (about $0.0800)." in result["advice"]


@pytest.mark.parametrize("sharded", [False, True])
def test_only_the_claims_that_fail_a_build_share_the_commands_risk(project, tmp_path, sharded):
    texts = {"helps": [10] * 14, "hurts": [4] * 14, "breaks": [0] + [7] * 13, "idle": [7] * 14}
    texts |= {f"idle-{n}": texts["idle"] for n in range(4)}
    for name in texts:
        Scored(project, 14, None, name)

    async def agent(request):
        words = (request.instructions or "idle").split()
        return reply(next(texts[word] for word in words if word in texts)[int(request.prompt)])

    def run(path, **options):
        options |= {"agent": agent, "runs": 1, "store": ":memory:"}
        return liftcheck.run(path, **options).to_dict()

    if sharded:
        for n in (1, 2):
            run(project.root, shard=f"{n}/2", out=tmp_path / str(n))
        together = project.liftcheck("merge", tmp_path / "1", tmp_path / "2", "--json").json
    else:
        together = run(project.root)

    results = {each["suite"]: each for each in together["results"]}
    assert results["helps"]["verdict"] == "better"
    assert results["helps"]["lift"] == run(project.root / "helps")["lift"]
    assert (results["hurts"]["verdict"], results["hurts"]["lift"]["high"] >= 0) == ("unclear", True)
    assert "Alone it would be `worse`, but 8 comparisons" in results["hurts"]["advice"]
    assert run(project.root / "hurts")["verdict"] == "worse"
    fresh = [
        (each["outcome"], each["baseline_scored"]) for each in results["breaks"]["confirmations"]
    ]
    assert fresh == [("confirmed", 7 if sharded else 5)]
