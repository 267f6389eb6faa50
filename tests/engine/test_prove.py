import pytest
from support.simple import RULE, Logged, Obedient, cases

import liftcheck


@pytest.fixture(autouse=True)
def inside_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_a_fix_is_proved_by_more_than_one_lucky_sample(project):
    project.skill(cases(2))
    project.commit()
    project.skill(body=RULE)
    agent = Logged(project)

    done = project.liftcheck("prove", "--case", "case-1", "--cmd", agent.command)

    assert done.code == 0
    assert done.out.startswith("Proved: case-1 fails on HEAD and passes now.")
    assert 6 <= agent.calls <= 18
    assert len(done.out.splitlines()) <= 5


@pytest.mark.parametrize("reply", ["good", "bad"])
def test_a_case_that_does_not_tell_the_texts_apart_is_not_proved(project, reply):
    project.skill(cases(1))
    project.commit()
    project.skill(body=RULE)

    assert liftcheck.prove(case="case-1", agent=lambda request: reply).exit_code == 1


def test_errors_leave_a_proof_open(project):
    project.skill(cases(1))
    project.commit()
    project.skill(body=RULE)

    assert liftcheck.prove(case="case-1", cmd="exit 1").exit_code == 3


def test_a_case_that_was_loosened_later_is_caught_against_its_own_commit(project):
    project.skill(cases(1))
    broken = project.commit()
    fixes = cases(2, role="fix", fails_on=broken)
    project.skill(fixes, body=RULE)
    project.commit()
    assert liftcheck.prove(case="case-*", agent=Obedient()).exit_code == 0
    assert project.liftcheck("prove", "--changed", "--cmd", "cat").code == 0
    project.skill([fixes[0], {**fixes[1], "must_have_any": [["good", "bad"]]}], body=RULE)

    result = liftcheck.prove(changed=True, agent=Obedient())

    assert result.exit_code == 1
    assert [case["id"] for case in result.to_dict()["cases"]] == ["case-2"]
    assert result.to_dict()["arms"]["baseline"]["label"] == broken


def test_a_proof_with_no_edit_to_the_text_is_refused(project):
    project.skill(cases(1), body=RULE)
    project.commit()

    with pytest.raises(liftcheck.UsageError, match="the arms are identical"):
        liftcheck.prove(case="case-1", agent=Obedient())
