import pytest
from support.simple import RULE, Logged, Obedient, cases, codes, findings, warning

import liftcheck


class Judge(Obedient):
    def answer(self, request):
        return "It reads well.\nVERDICT: PASS"


def test_the_same_command_again_calls_nothing_and_says_so(project, run):
    project.skill(cases(3), body=RULE)
    first = run(agent=Obedient(), runs=2)

    again = run(agent=Obedient(), runs=2)

    assert (again["calls"]["agent"], again["calls"]["reused"]) == (0, 12)
    assert findings(again) == findings(first)
    assert "6 baseline and 6 candidate trials, the oldest" in warning(again, "reused")
    assert run(agent=Obedient(), runs=2, fresh=True)["calls"]["agent"] == 12
    assert project.git("status", "--porcelain", "--ignored", ".liftcheck") == "!! .liftcheck/"


def test_no_key_depends_on_the_order_of_a_set(project):
    # Forked commands share one hash seed, and a user's commands do not.
    fixtures = {f"{name}.txt": name for name in "abcd"}
    project.skill(cases(2, files=fixtures, judge=["It is kind.", "It is short."]), body=RULE)
    for name in "abcd":
        project.write(f"skills/tidy/references/{name}.md", name)
        project.skill(name=f"sibling-{name}")
    flags = ("--cmd", "cat", "--judge-cmd", "echo VERDICT: PASS", "--runs", 1, "--json")

    first, again = (
        project.liftcheck("run", "skills/tidy", *flags, env={"PYTHONHASHSEED": seed}).json["calls"]
        for seed in "12"
    )

    assert first["agent"] == again["reused"] == 4 and first["judge"]
    assert (again["agent"], again["judge"]) == (0, 0)


def test_editing_the_subject_reuses_the_arm_without_it(project, run):
    project.skill(cases(3), body="Be brief.")
    before = run(agent=Obedient(), runs=1)
    project.skill(body=RULE)
    agent = Obedient()

    after = run(agent=agent, runs=1)

    assert [RULE in request.instructions for request in agent.requests] == [True] * 3
    assert after["arms"]["candidate"]["pass_rate"] == 1
    assert liftcheck.load_run(before["id"]).to_dict() == before


def test_editing_a_check_or_a_statement_calls_no_agent(project, run):
    project.skill(cases(2, judge=["It is kind.", "It is short."]), body=RULE)
    run(agent=Obedient(), judge=Judge(), runs=1)
    project.skill(cases(2, must_have_any=[["bad"]], judge=["It is kind.", "It rhymes."]), body=RULE)

    result = run(agent=Obedient(), judge=Judge(), runs=1, fail_on="never")

    assert (result["calls"]["agent"], result["calls"]["judge"]) == (0, 4)
    assert result["lift"]["estimate"] == -1


def test_editing_the_agents_script_reuses_nothing(project, run):
    project.skill(cases(1), body=RULE)
    run(cmd=Logged(project).command, runs=1)

    assert run(cmd=Logged(project, "text = ''").command, runs=1)["calls"]["agent"] == 2


def test_errors_are_tried_again_and_nothing_else_is(project, run):
    project.skill(cases(3), body=RULE)
    # In the baseline, since a crash that only the candidate has is kept as the text's doing.
    hit = f"calls <= 6 and 'Question 1' in text and {RULE!r} not in text"
    agent = Logged(project, f"if {hit}: sys.exit('out of memory')")

    broken = run(cmd=agent.command, runs=1)
    mended = run(cmd=agent.command, runs=1)

    assert (broken["status"], mended["status"]) == ("incomplete", "complete")
    assert "errors" in codes(broken)
    assert (mended["calls"]["agent"], mended["calls"]["reused"]) == (1, 5)


def test_garbled_verdicts_are_unscored_and_the_next_run_asks_only_the_judge(project, run):
    project.skill(cases(10, judge=["It is kind."]), body=RULE)

    class Garbling(Judge):
        garbled = ()

        def answer(self, request):
            hit = any(f"Question {n}\n" in request.prompt for n in self.garbled)
            return "{}" if hit and "first arm" in request.prompt else super().answer(request)

    def agent(request):
        return "good, from the first arm" if request.instructions else "good"

    Garbling.garbled = (1, 2, 3)
    first = run(agent=agent, judge=Garbling(), runs=1)
    Garbling.garbled = ()
    second = run(agent=agent, judge=Garbling(), runs=1)

    assert (first["arms"]["candidate"]["errors"], first["arms"]["candidate"]["pass_rate"]) == (3, 1)
    assert (first["regressions"], first["suspects"]) == ([], [])
    assert (second["calls"]["agent"], second["calls"]["judge"]) == (0, 3)
    assert second["status"] == "complete"


def test_results_written_inside_the_skill_do_not_change_it(project, run):
    skill = project.skill(cases(2), body=RULE)
    places = {"store": skill / "kept", "out": skill / "published"}
    run(agent=Obedient(), runs=1, **places)

    assert run(agent=Obedient(), runs=1, **places)["calls"]["agent"] == 0


def test_pruning_keeps_the_newest_runs_whole(project, run):
    for body in ("One.", "Two.", RULE):
        project.skill(cases(2), body=body)
        newest = run(agent=Obedient(), runs=1)

    done = project.liftcheck("runs", "--prune", "--keep", 1, "--json")

    assert [result["id"] for result in done.json["results"]] == [newest["id"]]
    assert len(liftcheck.load_run().trials()) == 4
    assert run(agent=Obedient(), runs=1)["calls"]["agent"] == 0
    project.skill(body="One.")
    assert run(agent=Obedient(), runs=1, fail_on="never")["calls"]["agent"] == 2


@pytest.mark.parametrize("from_folder", [False, True])
def test_the_regression_gate_confirms_a_broken_case_with_fresh_pairs(project, run, from_folder):
    class Fragile(Obedient):
        def answer(self, request):
            broken = "Shout." in request.instructions and request.prompt == "Question 2"
            return "bad" if broken else "good"

    project.skill(cases(5), body=RULE)
    stored = run(agent=Fragile(), against="none", runs=3, out="main")
    project.skill(body=f"{RULE} Shout.")
    where = {"baseline": "main", "store": "other"} if from_folder else {"baseline": stored["id"]}

    suspected = liftcheck.run(agent=Fragile(), runs=1, fail_on="worse", **where)
    agent = Fragile()
    confirmed = liftcheck.run(agent=agent, runs=1, **where)

    assert (suspected.to_dict()["suspects"], suspected.exit_code) == (["case-2"], 0)
    assert suspected.to_dict()["calls"]["agent"] == 5
    assert (confirmed.to_dict()["regressions"], confirmed.exit_code) == (["case-2"], 1)
    assert {request.prompt for request in agent.requests} == {"Question 2"}
    assert {"Shout." in request.instructions for request in agent.requests} == {True, False}


def test_an_unchanged_text_is_not_compared_with_its_own_trials(project, run):
    project.skill(cases(3), body=RULE)
    run(agent=Obedient(), against="none", runs=1)

    assert run(agent=Obedient(), baseline="latest", runs=1)["calls"]["agent"] == 3


def test_a_baseline_folder_brings_its_judgements(project, run):
    project.skill(cases(2, judge=["It is kind."]), body=RULE)
    run(agent=Obedient(), judge=Judge(), against="none", runs=3, out="main")
    project.skill(body=f"{RULE} Please.")

    result = run(agent=Obedient(), judge=Judge(), baseline="main", runs=1, store="other")

    # The new replies are the baseline's over again, so its judgements serve them too.
    assert (result["calls"]["agent"], result["calls"]["judge"]) == (2, 0)


@pytest.mark.parametrize(
    ("other", "said"), [({"cmd": "tac"}, "another agent"), ({"model": "large"}, "another model")]
)
def test_a_baseline_from_another_agent_or_model_is_refused(project, run, other, said):
    project.skill(cases(1))
    run(cmd="cat", runs=1)

    with pytest.raises(liftcheck.UsageError, match=said):
        run(**{"cmd": "cat", **other}, baseline="latest")


def test_reusing_a_functions_trials_says_what_was_not_compared(project, run):
    project.skill(cases(1))

    said = [
        warning([run(**agent, runs=1) for _ in range(2)][1], "reused")
        for agent in ({"agent": Obedient()}, {"cmd": "cat"})
    ]

    assert ["closure" in each for each in said] == [True, False]
