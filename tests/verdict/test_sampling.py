from collections import Counter
from itertools import count
from random import Random

import pytest

import liftcheck

PASS, FAIL, ERROR = "good", "bad", None


def always(reply):
    return lambda sample: reply


def in_turn(*replies):
    return lambda sample: replies[sample % len(replies)]


SAME = always(PASS), always(PASS)
MENDED = always(FAIL), always(PASS)
BROKEN = always(PASS), always(FAIL)


class Suite:
    """Each case is what the baseline and the candidate reply to their nth call."""

    def __init__(self, project, cases):
        self.cases, self.asked = cases, []
        written = [
            {"id": f"c{i}", "prompt": str(i), "must_keep": [PASS]} for i in range(len(cases))
        ]
        self.path = project.skill(written)
        self._samples = {(i, arm): count() for i in range(len(cases)) for arm in (0, 1)}

    async def agent(self, request):
        slot = int(request.prompt), int(request.instructions is not None)
        self.asked.append(slot)
        reply = self.cases[slot[0]][slot[1]](next(self._samples[slot]))
        if reply is ERROR:
            raise RuntimeError("an outage")
        return reply

    def run(self, **options):
        options = {"agent": self.agent, "store": ":memory:", **options}
        return liftcheck.run(self.path, **options).to_dict()

    def grade(self, outputs, baseline):
        named = [
            {f"c{i}": each for i, each in enumerate(arm) if each} for arm in (outputs, baseline)
        ]
        return liftcheck.grade(self.path, *named, store=":memory:").to_dict()


@pytest.fixture
def suite(project):
    return lambda *cases: Suite(project, cases)


def test_a_clear_lift_costs_one_round(suite):
    result = suite(*[MENDED] * 8).run()
    assert (result["verdict"], result["calls"]["agent"]) == ("better", 16)


def test_four_wins_are_too_few_and_the_advice_is_enough(suite):
    four = suite(*[MENDED] * 4)
    result = four.run(runs=1)
    assert (result["verdict"], result["status"]) == ("unclear", "complete")
    assert "--runs 2 " in result["advice"]
    assert four.run(runs=2)["verdict"] == "better"


def test_a_small_suite_of_ties_is_given_up_after_two_rounds(suite):
    ties = suite(*[SAME] * 6)
    result = ties.run()
    assert (result["verdict"], result["calls"]["agent"]) == ("unclear", 24)
    assert "No pair differed" in result["advice"]
    advised = int(result["advice"].rpartition(" ")[2].rstrip("."))
    assert ties.run(runs=advised)["verdict"] == "same"


@pytest.mark.parametrize(("cases", "margin"), [(60, 0.05), (6, 0.2)])
def test_ties_go_on_where_they_can_show_that_the_arms_are_the_same(suite, cases, margin):
    result = suite(*[SAME] * cases).run(margin=margin)
    assert result["verdict"] == "same"
    assert -margin <= result["lift"]["low"] < 0 < result["lift"]["high"] <= margin


def test_the_interval_for_cases_like_these_does_not_shrink_with_more_runs(suite):
    result = suite(*[MENDED] * 3).run(runs=20)
    assert result["lift"]["low"] > 0.7
    assert result["lift_beyond_suite"]["low"] < 0


def test_quick_names_the_cases_that_it_left_out(suite):
    many = suite(*[MENDED] * 40)
    result = many.run(quick=True)
    assert (result["verdict"], result["status"]) == ("better", "complete")
    assert len(many.asked) == 14
    assert set(result["not_run"]) == {f"c{i}" for i in range(40)} - {f"c{i}" for i, _ in many.asked}


def test_a_limit_that_keeps_cases_out_leaves_no_claim_about_the_whole_suite(suite):
    result = suite(*[MENDED] * 40).run(max_trials=20)
    assert (result["verdict"], result["status"]) == ("unclear", "incomplete")
    assert len(result["not_run"]) == 30


def test_arms_take_turns_in_an_order_that_the_seed_decides(suite):
    orders = []
    for seed in (1, 1, 2):
        cases = suite(*[SAME] * 10)
        cases.run(runs=2, seed=seed, jobs=1)
        orders.append(cases.asked)
    firsts, seconds = orders[0][::2], orders[0][1::2]
    assert [(case, 1 - arm) for case, arm in firsts] == seconds
    assert {arm for _, arm in firsts} == {0, 1}
    assert sorted(case for case, _ in firsts[:10]) == list(range(10))
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("quick", [False, True])
def test_the_result_does_not_depend_on_jobs(suite, quick):
    def flaky(name, rate):
        return lambda sample: PASS if Random(f"{name} {sample}").random() < rate else FAIL

    cases = [(flaky(f"old{i}", 0.5), flaky(f"new{i}", 0.7)) for i in range(7)]
    one, many = (suite(*cases).run(jobs=jobs, quick=quick) for jobs in (1, 32))
    for key in ("verdict", "lift", "confirmations", "calls"):
        assert one[key] == many[key]


def test_a_verdict_that_survives_its_errors_stands(suite):
    result = suite(*[MENDED] * 7, (in_turn(ERROR, FAIL, FAIL), always(PASS))).run(runs=3)
    assert (result["verdict"], result["status"]) == ("better", "complete")


def test_errors_that_hide_my_failures_cannot_make_my_skill_look_good(suite):
    result = suite(*[(in_turn(FAIL, PASS), in_turn(PASS, ERROR))] * 8).run(runs=6)
    assert (result["verdict"], result["status"]) == ("unclear", "incomplete")
    assert result["lift"]["low"] < 0 < result["lift"]["estimate"]
    assert "24 trials have no score" in result["advice"]


def test_errors_cannot_pass_for_ties(suite):
    result = suite(*[(always(PASS), in_turn(*[PASS] * 4, ERROR))] * 10).run(runs=20)
    assert (result["verdict"], result["status"]) == ("unclear", "incomplete")


def test_an_error_that_could_change_nothing_leaves_the_run_complete(suite):
    result = suite(SAME, SAME, (in_turn(ERROR, PASS, PASS), always(PASS))).run(runs=3)
    assert (result["verdict"], result["status"]) == ("unclear", "complete")


def test_a_case_with_no_score_makes_even_a_clear_run_incomplete(suite):
    result = suite(*[MENDED] * 15, (always(FAIL), always(ERROR))).run()
    assert (result["verdict"], result["status"]) == ("better", "incomplete")


def test_an_arm_that_only_errors_ends_the_run(suite):
    outage = suite(*[(always(ERROR), always(PASS))] * 8)
    result = outage.run()
    assert (result["verdict"], result["lift"], result["status"]) == (None, None, "incomplete")
    assert len(outage.asked) <= 16


def test_a_flipped_case_is_only_a_suspect_until_fresh_pairs_confirm_it(suite):
    cases = [BROKEN, (always(PASS), lambda sample: PASS if sample else FAIL), SAME]
    result = suite(*cases).run(runs=1, fail_on="worse")
    assert (result["suspects"], result["regressions"]) == (["c0", "c1"], [])
    assert result["calls"]["agent"] == 6
    result = suite(*cases).run(runs=1)
    assert result["verdict"] == "unclear"
    assert result["headline"].startswith(
        "1 confirmed regression: c0. Over all cases, tidy scores 33% with it, 100% without, a lift"
    )
    assert (result["suspects"], result["regressions"]) == ([], ["c0"])
    assert [each["outcome"] for each in result["confirmations"]] == ["confirmed", "dropped"]


def test_errors_neither_confirm_a_suspect_nor_clear_it(suite):
    falls_over = always(PASS), lambda sample: ERROR if sample else FAIL
    result = suite(falls_over, SAME).run(runs=1, confirm=True)
    assert (result["suspects"], result["regressions"]) == (["c0"], [])
    assert result["status"] == "incomplete"


def test_one_unlucky_baseline_sample_does_not_hide_a_regression(suite):
    unlucky = (lambda sample: PASS if sample else FAIL), always(FAIL)
    assert suite(unlucky, MENDED, *[SAME] * 13).run()["regressions"] == ["c0"]


@pytest.mark.parametrize(("case", "listed"), [(MENDED, "fixes"), (BROKEN, "regressions")])
def test_one_changed_case_in_eight_is_confirmed_without_rerunning_the_rest(suite, case, listed):
    result = suite(case, *[SAME] * 7).run()
    assert (result["verdict"], result[listed]) == ("unclear", ["c0"])
    assert result["calls"]["agent"] == 3 * 16 + 8


def test_a_trade_off_is_no_lift_but_names_both_sides(suite):
    result = suite(*[MENDED] * 4, *[BROKEN] * 4).run()
    assert result["verdict"] == "unclear"
    assert result["fixes"] == ["c0", "c1", "c2", "c3"]
    assert result["regressions"] == ["c4", "c5", "c6", "c7"]


def test_every_stored_baseline_sample_counts_in_the_suspicion(suite, tmp_path):
    then_broken = [PASS, FAIL, FAIL, FAIL], [FAIL, PASS, PASS, FAIL]
    cases = suite(*[(always(FAIL), in_turn(*replies)) for replies in then_broken])
    earlier = cases.run(against="none", runs=3, store=tmp_path, jobs=1)
    (cases.path / "SKILL.md").write_text("---\nname: tidy\ndescription: New.\n---\nNew.\n", "utf-8")
    result = cases.run(baseline=earlier["id"], runs=1, store=tmp_path, fail_on="never")
    assert (result["suspects"], result["calls"]["agent"]) == (["c1"], 2)
    assert result["lift"]["estimate"] == pytest.approx(-0.5)


def test_one_arm_takes_two_samples_a_case(suite):
    cases = suite(SAME, BROKEN)
    assert cases.run(against="none")["verdict"] is None
    assert Counter(cases.asked) == {(0, 1): 2, (1, 1): 2}


def test_a_case_with_many_given_replies_does_not_outvote_the_others(suite):
    result = suite(*[SAME] * 4).grade(
        [[PASS] * 60, [FAIL], [FAIL], [FAIL]], [[FAIL] * 60, [PASS], [PASS], [PASS]]
    )
    assert result["verdict"] == "unclear"
    assert result["lift"]["low"] < result["lift"]["estimate"] == -0.5
    assert (result["suspects"], result["regressions"]) == (["c1", "c2", "c3"], [])


def test_a_case_with_one_given_reply_does_not_waste_the_others(suite):
    result = suite(*[SAME] * 5).grade([[PASS] * 10] * 4 + [[PASS]], [[FAIL] * 10] * 4 + [[FAIL]])
    assert (result["verdict"], result["status"]) == ("better", "complete")


def test_the_interval_of_several_judges_says_what_share_of_the_risk_it_has(project):
    async def agent(request):
        return request.instructions or "Nothing."

    async def lax(request):
        return "VERDICT: PASS"

    async def strict(request):
        return "VERDICT: FAIL"

    skill = project.skill([{"id": "a", "prompt": "Go.", "judge": "It is kind."}])
    texts = [str(project.write(f"{name}.md", name)) for name in ("one", "two")]

    run = liftcheck.run(skill, agent=agent, judge=[lax, strict], candidate=texts, runs=1)

    assert [result["lift"]["risk"] for result in run.to_dict()["results"]] == [0.05 / 3] * 2
