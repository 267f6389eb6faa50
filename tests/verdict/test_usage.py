import asyncio
import os
from collections import Counter
from pathlib import Path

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
    assert (result["verdict"], result["calls"]["agent"], result["advice"]) == ("unclear", 24, None)
    assert result["headline"].startswith(
        "Cheaper: tidy scores 100% with it and without, and takes 0.40 times the tokens (0.40 to"
    )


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
    assert (", for 1.8 times the tokens" in result["headline"]) == (verdict == "dearer")


def test_auto_goes_at_most_two_rounds_past_the_score(project):
    path = write_suite(project, 5)

    by_score = run(path, lambda *_: None).to_dict()
    leaning = run(path, lambda case, *rest: times(0.5 if case else 1.1)(case, *rest)).to_dict()

    assert (by_score["calls"]["agent"], leaning["calls"]["agent"]) == (20, 40)
    assert leaning["usage"]["tokens"]["verdict"] == "unclear"


def edited(project, cases=6, name="tidy"):
    """A suite whose text was committed without the word that the agent looks for."""
    path = write_suite(project, cases, name)
    project.skill(name=name, body="OLD")
    project.commit()
    project.skill(name=name, body="NEW")
    return path


def test_the_gate_fails_an_edit_that_is_far_dearer_and_no_better(project):
    path = edited(project)

    def mends(case, new, nth):
        return times(12)(case, new, nth), "good" if new else "no"

    dear = run(path, times(12), against="HEAD")

    assert dear.exit_code == 1
    assert dear.to_dict()["headline"].startswith("Dearer: tidy scores 100% as HEAD")
    assert 'name="gate: dearer"' in dear.report("junit")
    assert "12 times the tokens" in dear.report("md")
    assert dear.report("html").count('<circle class="dot candidate"') == 6
    assert run(path, times(1.4), against="HEAD").exit_code == 0
    assert run(path, mends, against="HEAD").exit_code == 0
    assert run(path, times(12), against="HEAD", fail_on="worse,regression").exit_code == 0
    assert run(path, times(12)).exit_code == 0
    assert run(path, times(12), fail_on="dearer").exit_code == 1


def test_the_gate_shares_the_risk_of_the_command_and_auto_pays_for_that(project):
    paths = [edited(project, 4, name) for name in ("one", "two", "three")]
    for path in paths:
        project.skill(name=path.name, body="OLD")
    project.commit()
    project.skill(name="one", body="NEW")
    project.skill(name="two", body="OTHER")
    project.skill(name="three", body="OTHER")

    alone = run(paths[0], times(12), against="HEAD", runs=2)
    shared = run(project.root, times(12), against="HEAD", runs=2)
    further = run(project.root, times(12), against="HEAD")

    assert (alone.exit_code, shared.exit_code, further.exit_code) == (1, 0, 1)
    assert sorted(result["calls"]["agent"] for result in further.to_dict()["results"]) == [
        16,
        16,
        24,
    ]


SIZES = {"0": 5000, "1": 900, "2": 2000, "3": 300, "4": 1000}


async def slow_and_mostly_cheaper(request):
    is_new = request.instructions is not None
    await asyncio.sleep(0.12 * (request.prompt == "0"))
    tokens = SIZES[request.prompt] * (1 if not is_new else 1.1 if request.prompt == "0" else 0.5)
    return {"reply": "good", "usage": {"input_tokens": int(tokens), "output_tokens": 0}}


def test_neither_jobs_nor_looking_ahead_nor_the_store_changes_a_ratio(project):
    path = write_suite(project, 5)
    agent = slow_and_mostly_cheaper

    serial = liftcheck.run(path, agent=agent, jobs=1, store=":memory:").to_dict()
    wide, again = (liftcheck.run(path, agent=agent, jobs=16).to_dict() for _ in range(2))

    assert [result["calls"]["agent"] for result in (serial, wide, again)] == [40, 40, 0]
    assert serial["usage"]["tokens"] == wide["usage"]["tokens"]
    assert (wide["usage"], wide["headline"]) == (again["usage"], again["headline"])


def test_time_comes_only_from_pairs_that_were_made_together(project):
    path = write_suite(project, 5)
    liftcheck.run(path, agent=slow_and_mostly_cheaper, runs=1)
    project.skill(body="Another wording.")

    usage = liftcheck.run(path, agent=slow_and_mostly_cheaper, runs=1).to_dict()["usage"]

    assert (usage["tokens"]["ratio"], usage["time"]) == (0.5, None)


def test_candidates_with_equal_scores_are_ranked_by_tokens(project):
    path = write_suite(project)
    files = [str(project.write(f"{size}.md", f"Take {size}")) for size in (900, 300, 910)]

    async def agent(request):
        tokens = int(request.instructions.split()[-1]) if request.instructions else 900
        return {"reply": "good", "usage": {"input_tokens": tokens, "output_tokens": 0}}

    ranking = liftcheck.run(path, agent=agent, candidate=files[::-1]).to_dict()["ranking"]

    assert [(rank["tokens"], rank["rank"]) for rank in ranking] == [(300, 1), (900, 2), (910, 2)]


def spending_by_text(tokens_of):
    async def agent(request):
        text = request.instructions or ""
        reply = "no" if "Give up" in text and request.prompt == "9" else "good"
        return {"reply": reply, "usage": {"input_tokens": tokens_of(text), "output_tokens": 0}}

    return agent


def test_ablate_finds_what_saves_and_wastes_and_trims_only_the_waste(project):
    path = write_suite(project, 4)
    project.skill(
        body="## Map\n\nLook in src.\n\n## Ritual\n\nRead it all.\n\n## Past\n\nOld news."
    )

    def tokens(text):
        return 4000 * (1 if "src" in text else 3) * (3 if "Read" in text else 1) + len(text) // 8

    done = liftcheck.ablate(path, agent=spending_by_text(tokens), trim=True)
    result = done.to_dict()

    assert [part["finding"] for part in result["sections"]] == ["saves", "wastes", "unnoticed"]
    assert result["sections"][1]["token_ratio"] == pytest.approx(3, abs=0.01)
    assert result["trimmed"]["cut"] == ["ritual", "past"]
    assert "made trials take 0.33 times the tokens" in done.report()


def test_trim_offers_no_patch_that_makes_trials_dearer(project):
    path = write_suite(project, 4)
    project.skill(body="## Map\n\nLook in src.\n\n## Hint\n\nIt is in src.")
    agent = spending_by_text(lambda text: 4000 if "src" in text else 9000)

    result = liftcheck.ablate(path, agent=agent, trim=True).to_dict()

    assert result["trimmed"] is None
    assert "made trials dearer" in result["warnings"][-1]["message"]


@pytest.mark.parametrize(("edit", "accepted"), [("Look in src.", True), ("Give up: src.", False)])
def test_improve_accepts_a_cheaper_edit_that_loses_no_case(project, edit, accepted):
    written = [
        {
            "id": f"c{i}",
            "prompt": str(i),
            "must_keep": ["good"],
            "split": "test" if i > 3 else "train",
        }
        for i in range(10)
    ]
    path, prompts = project.skill(written), []
    text = (path / "SKILL.md").read_text()

    async def editor(request):
        prompts.append(request.prompt)
        return f"```\n{text}{edit}\n```"

    agent = spending_by_text(lambda text: 4000 if "src" in text else 9000)
    result = liftcheck.improve(path, agent=agent, editor=editor).to_dict()

    assert "<tokens>9,000</tokens>" in prompts[0]
    assert (result["tried"][0]["outcome"], result["accepted"]) == ("kept", accepted)
    assert result["headline"].startswith("Accepted: the edit is cheaper.") == accepted


async def as_wordy_as_today(request):
    tokens = int(Path(os.environ["TOKENS_FILE"]).read_text())
    tokens *= 5 if "Ponder" in (request.instructions or "") else 1
    return {"reply": "good", "usage": {"input_tokens": tokens, "output_tokens": 0}}


def test_an_agent_that_grew_dearer_since_the_stored_baseline_fails_no_gate(project, monkeypatch):
    path = edited(project)
    monkeypatch.setenv("TOKENS_FILE", str(project.write("../tokens", "1000")))
    liftcheck.run(path, agent=as_wordy_as_today, against="HEAD")
    project.write("../tokens", "5000")
    project.skill(body="Another wording.")

    result = liftcheck.run(path, agent=as_wordy_as_today, against="HEAD")

    assert (result.exit_code, result.to_dict()["usage"]["tokens"]["ratio"]) == (0, 1)
    assert "stale-trials" in [warning["code"] for warning in result.to_dict()["warnings"]]


def test_a_stored_baseline_of_a_dearer_agent_hides_no_dear_edit(project, monkeypatch):
    path = edited(project)
    monkeypatch.setenv("TOKENS_FILE", str(project.write("../tokens", "5000")))
    liftcheck.run(path, agent=as_wordy_as_today, against="HEAD")
    project.write("../tokens", "1000")
    project.skill(body="Ponder.")

    # The limit leaves room for the rounds and for the check of each score, but not of the tokens.
    unchecked = liftcheck.run(path, agent=as_wordy_as_today, against="HEAD", max_trials=12)
    result = liftcheck.run(path, agent=as_wordy_as_today, against="HEAD")

    assert unchecked.exit_code == 3
    assert "before its stored trials were checked" in unchecked.report("md")
    assert (result.exit_code, result.to_dict()["usage"]["tokens"]["ratio"]) == (1, 5)


@pytest.mark.parametrize(
    ("then", "now", "body", "code"), [(1000, 5000, "Reworded.", 0), (5000, 1000, "Ponder.", 1)]
)
def test_shards_check_the_tokens_of_a_stored_baseline(project, monkeypatch, then, now, body, code):
    options = {"path": edited(project), "agent": as_wordy_as_today, "against": "HEAD", "runs": 2}
    monkeypatch.setenv("TOKENS_FILE", str(project.write("../tokens", str(then))))
    liftcheck.run(**options)
    project.write("../tokens", str(now))
    project.skill(body=body)

    for index in (1, 2):
        liftcheck.run(**options, shard=f"{index}/2", out=project.root / f"shard-{index}")

    assert project.liftcheck("merge", "shard-1", "shard-2").code == code
