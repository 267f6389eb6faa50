"""Which text `--baseline latest` stands for, after a run that did not pass."""

import pytest
from support.simple import RULE, Obedient, cases, warning

import liftcheck


class Unreliable(Obedient):
    is_down = False

    def __getstate__(self):
        return {}

    def answer(self, request):
        if self.is_down:
            raise ConnectionError("an outage")
        return super().answer(request)


@pytest.fixture
def broken_edit(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.skill(cases(8), body=RULE)
    project.commit()
    project.skill(body="Broken.")
    return Unreliable()


@pytest.mark.parametrize("is_down", [False, True], ids=["a failed gate", "an outage"])
def test_a_run_against_head_that_did_not_pass_leaves_head_as_the_baseline(
    project, broken_edit, is_down
):
    agent, agent.is_down = broken_edit, is_down
    assert liftcheck.run(agent=agent, against="HEAD", runs=1).exit_code == (3 if is_down else 1)
    agent.is_down, outcomes = False, []

    for body in ("Broken.", "Broken, still.", f"{RULE} Mended.", f"{RULE} Mended."):
        project.skill(body=body)
        result = liftcheck.run(agent=agent, baseline="latest", runs=1, fail_on="worse")
        outcomes.append(result.exit_code)
        assert "so HEAD is the baseline" in warning(result.to_dict(), "other-baseline")

    assert outcomes == [1, 1, 0, 0]


def test_a_text_whose_trials_all_erred_is_not_compared_with_itself(project, broken_edit):
    agent = broken_edit

    def after_an_outage(against, body):
        agent.is_down = True
        liftcheck.run(agent=agent, against=against, runs=1, fresh=True)
        agent.is_down = False
        project.skill(body=body)
        return liftcheck.run(agent=agent, baseline="latest", runs=1).to_dict()

    with pytest.raises(liftcheck.UsageError, match="scored no trial, and its text is today's"):
        after_an_outage("none", "Broken.")
    assert after_an_outage("without", "Broken.")["arms"]["baseline"]["label"] == "without"
    edited = after_an_outage("without", RULE)
    assert (edited["arms"]["baseline"]["label"][:4], edited["verdict"]) == ("run ", "better")


def test_a_shard_accepts_no_text(project, broken_edit):
    liftcheck.run(agent=broken_edit, against="HEAD", runs=1, shard="1/2")
    project.skill(body="Broken, still.")

    assert liftcheck.run(agent=broken_edit, baseline="latest", runs=1).exit_code == 1


def test_a_moved_suite_keeps_its_baseline_and_another_with_the_same_ids_does_not(project, run):
    path = project.skill(cases(2), body=RULE)
    other = project.skill(cases(2, prompt="Another question"), name="other")
    run(path, agent=Obedient(), against="none", runs=1)

    with pytest.raises(liftcheck.UsageError, match="did not run skills/other"):
        run(other, agent=Obedient(), baseline="latest")
    moved = path.rename(path.parent.parent / "tidy")
    assert run(moved, agent=Obedient(), baseline="latest", runs=1)["calls"]["reused"] == 2


class PassesFirstCase(Obedient):
    """Passes the first case whatever the text."""

    def answer(self, request):
        is_easy = request.prompt == "Question 1"
        return "good" if is_easy else super().answer(request)


@pytest.mark.parametrize(
    "in_between",
    [
        lambda agent: liftcheck.run(agent=agent, case="case-1", runs=1),
        lambda agent: liftcheck.run(agent=agent, case="case-1", runs=1, baseline="latest"),
        lambda agent: liftcheck.run(agent=agent, runs=1),
        lambda agent: liftcheck.run(agent=agent, runs=1, against="self"),
        lambda agent: liftcheck.run(agent=agent, runs=1, against="self", candidate=["HEAD"]),
        lambda agent: liftcheck.audit(agent=agent, runs=1),
    ],
    ids=["one case", "one case against latest", "without", "self", "a proposal", "an audit"],
)
def test_a_failure_stands_through_runs_that_do_not_repeat_its_test(
    project, broken_edit, in_between
):
    def against_latest(body):
        project.skill(body=body)
        return liftcheck.run(agent=PassesFirstCase(), baseline="latest", runs=1)

    assert liftcheck.run(agent=PassesFirstCase(), against="HEAD", runs=1).exit_code == 1
    assert in_between(PassesFirstCase()).exit_code == 0

    assert against_latest("Broken, still.").exit_code == 1
    mended = against_latest(f"{RULE} Mended.")
    assert mended.exit_code == 0
    baseline = against_latest(f"{RULE} Again.").to_dict()["arms"]["baseline"]
    assert baseline["label"] == f"run {mended.to_dict()['id']}"


def test_a_run_with_no_baseline_accepts_a_text_that_failed(project, broken_edit):
    liftcheck.run(agent=broken_edit, against="HEAD", runs=1)
    project.skill(cases(7), body="Broken.")
    liftcheck.run(agent=broken_edit, against="none", runs=1)

    assert liftcheck.run(agent=broken_edit, baseline="latest", runs=1).exit_code == 0


def test_a_suite_whose_baseline_has_only_errors_is_not_passed_over(project, broken_edit):
    project.skill(cases(2, prompt="Another question"), name="other", body=RULE)

    def down_for_one_suite(request):
        if RULE not in request.instructions:
            raise ConnectionError("an outage")
        return "good"

    assert liftcheck.run(agent=down_for_one_suite, against="none", runs=1).exit_code == 3
    with pytest.raises(liftcheck.UsageError, match="scored no trial"):
        liftcheck.run(agent=down_for_one_suite, baseline="latest", runs=1)
