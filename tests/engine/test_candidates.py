from collections import Counter
from random import Random

import pytest
from support.simple import RULE, Logged, cases

import liftcheck

FRONT = "---\nname: tidy\ndescription: Tidies text.\n---\n"


class ByWording:
    """A text that ends in N passes the first N cases."""

    def __init__(self):
        self.calls = Counter()

    def __getstate__(self):
        """Its count of calls makes it no other agent."""

    async def __call__(self, request):
        text = (request.instructions or FRONT + "without 0").removeprefix(FRONT)
        self.calls[text] += 1
        return "good" if int(request.prompt.split()[1]) <= int(text.split()[1]) else "bad"


@pytest.fixture
def race(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.skill(cases(12), body="now 6")

    def run(*wordings, **options):
        files = [f"{each.split()[0]}.md" for each in wordings]
        for file, text in zip(files, wordings, strict=True):
            project.write(file, (FRONT + text).encode())
        return liftcheck.run(candidate=files, **{"agent": ByWording(), **options})

    return run


def order(result):
    return [(r["candidate"], r["rank"], r["dropped"]) for r in result.to_dict()["ranking"]]


def test_the_baseline_is_paid_for_once_and_only_a_shown_order_is_claimed(race):
    agent = ByWording()

    result = race("half 6", "one 12", "two 12", agent=agent)

    data = result.to_dict()
    assert order(result) == [("one.md", 1, False), ("two.md", 1, False), ("half.md", 3, True)]
    assert data["ranking"][2]["behind"] == ["one.md", "two.md"]
    assert [r["verdict"] for r in data["results"]] == ["better"] * 3
    assert agent.calls["without 0"] <= max(agent.calls["one 12"], agent.calls["two 12"])
    assert sum(r["calls"]["agent"] for r in data["results"]) == agent.calls.total()
    assert {r["lift"]["risk"] for r in data["results"]} == {0.05 / 4}
    again = race("half 6", "one 12", "two 12")
    assert order(again) == order(result)
    assert [r["calls"]["agent"] for r in again.to_dict()["results"]] == [0] * 3


@pytest.mark.parametrize("runs", ["auto", 8])
def test_a_clear_loser_is_dropped_early(race, runs):
    agent = ByWording()

    result = race("bad 0", "fine 7", "good 8", agent=agent, against="self", runs=runs)

    assert order(result)[2] == ("bad.md", 3, True)
    assert (result.to_dict()["results"][0]["verdict"], result.exit_code) == ("worse", 1)
    assert agent.calls["bad 0"] == 24 < agent.calls["good 8"]


@pytest.mark.parametrize("confirm", [False, True])
def test_only_a_dropped_candidate_needs_confirm_to_fail_the_gate_regression(race, confirm):
    def agent(request):
        case, wording = int(request.prompt.split()[1]), request.instructions.split()[-2]
        passing = {"now": [1, 2], "low": [2, 3], "high": [1, *range(3, 13)]}[wording]
        return "good" if case in passing else "bad"

    result = race("low 0", "high 0", agent=agent, against="self", confirm=confirm)

    low, high = result.to_dict()["results"]
    assert order(result) == [("high.md", 1, False), ("low.md", 2, True)]
    assert (high["regressions"], result.exit_code) == (["case-2"], 1)
    assert low["regressions" if confirm else "suspects"] == ["case-1"]


def test_equal_wordings_seldom_get_any_verdict_or_order(race):
    luck = Random(5)

    async def agent(request):
        return luck.choice(["good", "bad"])

    def claims():
        data = race("a 1", "b 1", "c 1", agent=agent, case="case-?", store=":memory:").to_dict()
        return any(r["rank"] > 1 or r["verdict"] in ("better", "worse") for r in data["ranking"])

    assert sum(claims() for _ in range(10)) <= 1


def test_one_judgement_of_a_repeated_reply_proves_no_order(project, race):
    project.write("skills/tidy/evals/cases.json", [{"id": "a", "prompt": "Hi", "judge": ["Good."]}])

    def judge(request):
        return "VERDICT: PASS" if "one 1" in request.prompt else "VERDICT: FAIL"

    result = race(
        "one 1", "two 2", agent=lambda r: r.instructions, judge=judge, against="none", runs=12
    )

    assert [r["score"] for r in result.to_dict()["ranking"]] == [1, 0]
    assert [rank for _, rank, _ in order(result)] == [1, 1]


def test_a_limit_leaves_it_incomplete_and_a_dry_run_counts_the_baseline_once(race):
    plans = race("one 12", "two 12", runs=2, fail_on="worse", dry_run=True).to_dict()["results"]
    agent = ByWording()

    stopped = race("one 12", "two 12", agent=agent, runs=2, max_trials=20)
    resumed = race("one 12", "two 12", agent=agent, runs=2)

    assert [plan["calls"]["agent"]["most"] for plan in plans] == [48, 24]
    assert (stopped.exit_code, resumed.exit_code, agent.calls.total()) == (3, 0, 72)
    plans = race("one 12", "two 12", agent=agent, runs=2, dry_run=True).to_dict()["results"]
    assert [plan["calls"]["agent"]["most"] for plan in plans] == [0, 0]


def test_each_model_is_ranked_apart_and_every_judge_call_is_counted(project, race):
    project.write("skills/tidy/evals/cases.json", cases(12, judge=["It is kind."]))
    judged = []

    async def judge(request):
        judged.append(request)
        return "VERDICT: PASS"

    data = race("none 0", "all 12", model="a,b", judge=judge, max_trials=999).to_dict()

    assert [(r["model"], r["candidate"], r["rank"]) for r in data["ranking"]] == [
        (model, *entry) for model in "ab" for entry in (("all.md", 1), ("none.md", 2))
    ]
    assert sum(r["calls"]["judge"] for r in data["results"]) == len(judged)


def test_a_stored_run_is_a_baseline_and_the_candidates_never_become_one(race):
    liftcheck.run(agent=ByWording(), against="none", runs=3)
    agent = ByWording()

    for _ in range(2):
        results = race("one 12", "two 11", agent=agent, baseline="latest").to_dict()["results"]

        assert [(r["verdict"], r["arms"]["baseline"]["score"]) for r in results] == [
            ("better", 0.5)
        ] * 2


def test_one_candidate_is_an_ordinary_run_and_bad_ones_cost_nothing(race):
    agent = ByWording()

    with pytest.raises(liftcheck.UsageError, match="nowhere"):
        liftcheck.run(agent=agent, candidate=["skills/tidy", "nowhere"])
    with pytest.raises(liftcheck.UsageError, match="--shard"):
        race("one 12", "two 12", agent=agent, shard="1/2")

    assert not agent.calls
    assert race("one 12").to_dict()["arms"]["candidate"]["label"] == "one.md"


def test_refs_and_folders_are_ranked_in_every_report_and_in_the_list_of_runs(project):
    project.skill(cases(10), body="Be brief.")
    project.commit()
    project.write("drafts/bold/SKILL.md", (FRONT + RULE).encode())
    typed = ("--cmd", Logged(project).command, "--candidate", "HEAD", "--candidate", "drafts/bold")

    done = project.liftcheck("run", "skills/tidy", *typed, "--no-sandbox", "--out", "out")

    headline = "drafts/bold is the best of the 2 candidates."
    assert headline in done.text and "2 tidy (HEAD) unclear" in done.text
    assert "2 HEAD unclear, dropped drafts/bold" in project.liftcheck("report", "--verbose").text
    for source in ({"run": project.root / "out"}, {"store": project.root / ".liftcheck"}):
        stored = liftcheck.load_run(**source)
        assert order(stored) == [("drafts/bold", 1, False), ("HEAD", 2, True)]
    assert all(headline in stored.report(format) for format in ("md", "html"))
    assert '"ranking"' in stored.report("json")
    listed = project.liftcheck("runs").text
    assert "tidy (drafts/bold, rank 1)" in listed and "tidy (HEAD, rank 2)" in listed
