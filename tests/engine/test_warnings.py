from itertools import count

from support.simple import RULE, Obedient, cases, codes, warning


def scripted(replies):
    """By prompt: the reply without the subject, and the one with it."""
    return lambda request: replies[request.prompt][request.instructions is not None]


def test_what_the_standings_say_is_not_said_again_as_a_warning(project, run):
    project.skill(cases(3))
    turns = count()

    def agent(request):
        if request.prompt == "Question 3":
            return "good" if request.instructions and next(turns) else "bad"
        return "good" if request.prompt == "Question 1" else "bad"

    result = run(agent=agent, runs=3, jobs=1)

    assert [case["standing"] for case in result["cases"]][1:] == ["failing", "flaky"]
    assert codes(result) == ["no-controls", "no-source"]


def test_a_control_that_got_worse_is_called_out(project, run):
    fix, control = cases(2, source="acme/app#412")
    project.skill([{**fix, "role": "fix"}, {**control, "role": "control"}])

    agent = scripted({"Question 1": ("bad", "good"), "Question 2": ("good", "bad")})
    result = run(agent=agent, runs=1)

    assert warning(result, "control-worse").endswith(": case-2.")
    assert not {"no-controls", "no-source"} & set(codes(result))


def test_a_more_important_gate_that_fell_is_called_out(project, run):
    project.skill(cases(3, input="v2", must_keep=["v2"]))
    mended, careless = ("v2 bad", "v2 good"), ("v2 bad", "good")

    replies = {"Question 1": mended, "Question 2": mended, "Question 3": careless}

    def agent(request):
        return replies[request.prompt.splitlines()[0]][bool(request.instructions)]

    assert "fidelity checks fell from 100% to 67%" in warning(run(agent=agent, runs=1), "gate-fell")


def test_a_lift_that_comes_only_from_worked_examples_is_called_out(project, run):
    copied = "We should leverage the new cache in order to facilitate quicker builds."
    project.skill(
        [{**cases(1)[0], "id": "copied", "input": copied, "literals": False}, *cases(1)],
        body=f"For example, rewrite this: {copied}",
    )

    def agent(request):
        return "good" if request.instructions and copied in request.prompt else "bad"

    result = run(agent=agent, runs=2)

    assert [case["worked_example"] for case in result["cases"]] == [True, False]
    candidate = result["arms"]["candidate"]
    assert (candidate["pass_rate"], candidate["held_out_pass_rate"]) == (0.5, 0)
    assert "All of the lift comes from them" in warning(result, "worked-example")


def test_revising_against_the_same_cases_is_noticed(project, run):
    warned = []
    for revision in range(4):
        project.skill(cases(1), body=f"Try {revision}.")
        warned.append("revised-against-cases" in codes(run(agent=Obedient(), runs=1)))
    project.skill(cases(2))

    assert warned == [False, False, False, True]
    assert "revised-against-cases" not in codes(run(agent=Obedient(), runs=1))


def test_a_baseline_that_quotes_the_subject_is_called_out(project, run):
    line = f"{RULE} Never explain yourself, and never apologise for the length of a reply."
    project.skill(cases(1), body=line)

    assert "case-1" in warning(run(agent=lambda request: line, runs=1), "subject-in-baseline")
