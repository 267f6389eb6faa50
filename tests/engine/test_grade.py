import json

import pytest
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
    assert "unknown-name" in codes(result.to_dict())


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


def test_three_gates_are_counted_over_all_cases_from_one_file_for_each_run(project):
    rewrite = {"input": "We utilize v2.", "must_not": ["utilize"]}
    suite = [
        {"id": "keeps", **rewrite, "must_keep": ["v2"]},
        {"id": "loses", **rewrite, "must_keep": ["v2"]},
        {"id": "short", **rewrite, "max_len_ratio": 1},
        {"id": "plain", **rewrite},
    ]
    skill = project.skill(suite)
    good = dict.fromkeys(("keeps", "loses", "short", "plain"), "We use v2.")
    project.write("new-1.json", good | {"loses": "We use it."})
    project.write("new-2.json", good | {"loses": "We use it.", "short": "We use v2, at length."})
    for name in ("old-1.json", "old-2.json"):
        project.write(name, dict.fromkeys(good, "We utilize v2."))
    new = ("--outputs=new-1.json", "--outputs=new-2.json")
    old = ("--baseline=old-1.json", "--baseline=old-2.json")

    project.liftcheck("grade", skill, *new, *old, "--out", "out")

    arms = json.loads((project.root / "out/result.json").read_text())["arms"]
    assert [arm["scored"] for arm in arms.values()] == [8, 8]
    assert arms["candidate"]["gates"] == {"fidelity": 0.75, "restraint": 0.875, "target": 1}
    assert arms["candidate"]["gate_counts"]["fidelity"] == {"passed": 3, "cases": 4}
    assert (
        "Fidelity checks 100% (4 of 4) 75% (3 of 4)"
        in project.liftcheck("report", "out", "--verbose").text
    )
    assert "(3.5 of 4)" in (project.root / "out/summary.md").read_text().replace("\\", "")
    assert "3.5 of 4" in project.liftcheck("report", "out", "--format=html").out
    with pytest.raises(liftcheck.UsageError, match="given twice"):
        liftcheck.grade(skill, [project.root / "new-1.json"] * 2, store=":memory:")
