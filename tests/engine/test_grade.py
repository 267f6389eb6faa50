from support.simple import cases, codes

import liftcheck


def test_replies_made_elsewhere_get_the_same_verdict(project):
    project.skill(cases())
    project.write("new.json", {f"case-{n}": ["good", "good"] for n in range(1, 9)})
    project.write("old.json", {f"case-{n}": ["bad", "bad"] for n in range(1, 9)})

    done = project.liftcheck("grade", "skills/tidy", "--outputs=new.json", "--baseline=old.json")
    back = project.liftcheck("grade", "skills/tidy", "--outputs=old.json", "--baseline=new.json")

    assert (done.code, back.code) == (0, 1)
    assert done.out.startswith("Better: tidy now does better than old.json")


def test_a_missing_reply_is_an_error_and_not_a_failure(project):
    skill = project.skill(cases(2))

    result = liftcheck.grade(skill, {"case-1": "good", "case-3": "good"}, store=":memory:")

    candidate = result.to_dict()["arms"]["candidate"]
    assert (candidate["pass_rate"], candidate["scored"], candidate["errors"]) == (1, 1, 1)
    assert result.exit_code == 3
    assert "unknown-outputs" in codes(result.to_dict())


def test_a_flipped_case_stays_a_suspect_without_the_old_text(project):
    skill = project.skill(cases(2))
    old, new = {"case-1": "good", "case-2": "good"}, {"case-1": "good", "case-2": "bad"}

    result = liftcheck.grade(skill, new, old, store=":memory:")

    assert (result.to_dict()["suspects"], result.to_dict()["regressions"]) == (["case-2"], [])
    assert result.exit_code == 0


def test_a_null_among_the_replies_is_an_error_and_the_others_are_graded(project):
    skill = project.skill(cases(1))
    replies = {"case-1": ["good", None, "bad", None]}

    for outputs in (replies, project.write("new.json", replies)):
        (case,) = liftcheck.grade(skill, outputs, store=":memory:").to_dict()["cases"]

        assert [case["candidate"][key] for key in ("passed", "scored", "errors")] == [1, 2, 2]


def test_half_an_emoji_is_graded_and_a_flood_is_an_error(project):
    replies = {"case-1": "good \ud83d", "case-2": "good " * 1_000_000}

    trials = liftcheck.grade(project.skill(cases(2)), replies, store=":memory:").trials()

    assert {trial["case"]: (trial["passed"], trial["error"]) for trial in trials} == {
        "case-1": (True, None),
        "case-2": (None, "the reply is over the limit of 4 MiB"),
    }
