"""A stored trial stands beside a new one only where that is fair, and reruns change no answer."""

import asyncio
import shutil

import pytest
from support.model_server import Say
from support.simple import RULE, Logged, Obedient, cases, codes, findings, warning

import liftcheck

KEY = "sk-canary-0123456789abcdef"


@pytest.fixture
def hidden_switch(tmp_path):
    """A command whose answers depend on something that no key can hold."""
    switch = tmp_path / "upgraded"
    return switch, f"cat >/dev/null; cd {tmp_path}; test -e upgraded && echo good || echo bad"


@pytest.mark.parametrize("options", [{}, {"baseline": "latest"}], ids=["without", "baseline"])
def test_an_unseen_change_of_the_agent_is_not_credited_to_a_comma(
    project, run, hidden_switch, options
):
    switch, command = hidden_switch
    project.skill(cases(8))
    run(cmd=command, runs=2)
    switch.touch()
    project.skill(body="Be brief,")

    result = run(cmd=command, runs=2, **options)

    assert (result["verdict"], result["lift"]["estimate"]) == ("unclear", 0)
    assert "stale-trials" in codes(result)
    assert len(liftcheck.load_run().trials()) == 32


def test_a_real_lift_beside_a_stored_baseline_costs_three_fresh_pairs_once(project, run):
    project.skill(cases(8))
    agent = Logged(project)
    run(cmd=agent.command, runs=2)
    project.skill(body=RULE)

    forecast = run(cmd=agent.command, runs=2, fail_on="worse", dry_run=True)
    result = run(cmd=agent.command, runs=2)
    again = run(cmd=agent.command, runs=2)

    assert (result["verdict"], result["calls"]["agent"]) == ("better", 16 + 6)
    assert forecast["calls"]["agent"] == {"least": 16, "most": 16 + 8 + 24}
    assert (findings(again), again["calls"]["agent"]) == (findings(result), 0)


def test_a_verdict_that_a_limit_keeps_from_being_checked_is_not_given(project, run, hidden_switch):
    switch, command = hidden_switch
    project.skill(cases(8))
    run(cmd=command, runs=2)
    switch.touch()
    project.skill(body="Be brief,")

    result = run(cmd=command, runs=2, max_trials=16)

    assert (result["verdict"], result["status"]) == (None, "incomplete")


def test_two_models_behind_one_name_are_never_paired(project, run, model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    api = {"agent": "openai", "model": "m-latest", "base_url": f"{model_server.url}/v1", "runs": 1}
    project.skill(cases(8))
    model_server.script = lambda request: Say("bad", model="m-01")
    run(**api)
    model_server.script = lambda request: Say("good", model="m-06")
    project.skill(body="Be brief,")

    result = run(**api)

    assert (result["lift"]["estimate"], result["calls"]["agent"]) == (0, 16)
    assert result["answered_by"] == ["m-06"]
    assert "m-01, m-06" in warning(result, "stale-trials")
    assert run(**api)["calls"]["agent"] == 0


def test_rounds_of_one_arm_alone_are_not_credited_with_a_change_of_model(
    project, run, model_server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    api = {"agent": "openai", "model": "m-latest", "base_url": f"{model_server.url}/v1"}
    project.skill(cases(8), body=RULE)

    def old_model(request):
        helped = RULE in request.text and any(f"Question {n}" in request.text for n in range(1, 6))
        return Say("good" if helped else "bad", model="m-01")

    model_server.script = old_model
    assert run(**api, runs=1)["verdict"] == "unclear"
    model_server.script = lambda request: Say("good", model="m-06")

    result = run(**api)

    assert (result["lift"]["estimate"], result["answered_by"]) == (0, ["m-06"])


def test_both_halves_of_a_fresh_pair_are_made_together(project, run, tmp_path):
    drifted = tmp_path / "drifted"
    weak = (
        f"'Question 3' in text and ('oops' in text or 'drifted' in os.listdir({str(tmp_path)!r}))"
    )
    agent = Logged(project, f"if {weak}: text = ''")
    gate = {"cmd": agent.command, "against": "HEAD", "runs": 1, "confirm": True}
    project.skill(cases(4), body=RULE)
    project.commit()
    project.skill(body=f"{RULE} oops")
    broken, again = run(**gate), run(**gate)
    drifted.touch()
    project.skill(body=f"{RULE},")

    harmless = run(**gate)

    assert broken["regressions"] == again["regressions"] == ["case-3"]
    assert again["calls"]["agent"] == 0
    assert harmless["regressions"] == []
    assert harmless["confirmations"][0]["baseline_passed"] == 0


class Circling(Obedient):
    """With the text, every other trial never ends."""

    async def __call__(self, request):
        self.requests.append(request)
        if request.instructions and request.prompt[-1] in "1357":
            await asyncio.sleep(1.5)
        return "good"


def test_a_time_out_is_remembered_until_the_limit_is_raised(project, run):
    project.skill(cases(8))
    first = run(agent=Circling(), runs=1, timeout=1, jobs=16)

    again = run(agent=Circling(), runs=1, timeout=1)
    raised = run(agent=Circling(), runs=1, timeout="1m")

    assert (findings(again), again["calls"]["agent"]) == (findings(first), 0)
    assert again["arms"]["candidate"]["timeouts"] == 4
    assert (raised["calls"]["agent"], raised["arms"]["candidate"]["timeouts"]) == (4, 0)


@pytest.mark.parametrize("options", [{}, {"baseline": "latest"}], ids=["stored", "baseline"])
def test_a_lowered_time_limit_reuses_no_slower_pass(project, run, options):
    project.skill(cases(2))
    run(agent=Circling(), runs=1)
    project.skill(cases(2, timeout=1))

    result = run(agent=Circling(), runs=1, **options)

    arm = "baseline" if options else "candidate"
    assert (result["arms"][arm]["passed"], result["arms"][arm]["timeouts"]) == (1, 1)
    assert liftcheck.load_run().to_dict() == result
    assert any("stored trial took" in (t["error"] or "") for t in liftcheck.load_run().trials())


def test_crashes_that_only_one_arm_has_are_not_drawn_again_until_they_pass(project, run):
    project.skill(cases(12), body=RULE)
    agent = Logged(project, f"if {RULE!r} in text and calls % 3: sys.exit('it went in circles')")

    first, again = (run(cmd=agent.command, runs=1, jobs=1) for _ in range(2))

    assert "not tried again" in warning(first, "uneven-crashes")
    assert (findings(again), again["calls"]["agent"]) == (findings(first), 0)


def test_one_crash_of_the_candidate_keeps_every_rerun_from_being_green(project):
    project.skill(cases(8, must_have_any=[["good", "bad"]]), body=RULE)
    once = project.root.parent / "crashed"
    crash = f"open({str(once)!r}, 'x'); sys.exit('the context is full')"
    agent = Logged(project, f"if {RULE!r} in text and not os.path.exists({str(once)!r}): {crash}")

    def run(**options):
        store = project.root / ".liftcheck"
        return liftcheck.run(
            project.root, cmd=agent.command, runs=2, jobs=1, store=store, **options
        )

    first, again, ungated = run(), run(), run(fail_on="never")

    assert [result.exit_code for result in (first, again, ungated)] == [3, 3, 0]
    assert "crashed in 1 trial of the candidate" in warning(again.to_dict(), "uneven-crashes")
    assert (agent.calls, run(fresh=True).exit_code) == (32, 0)


@pytest.mark.parametrize("broken", [range(5, 13), [9]], ids=["eight cases", "one case"])
def test_a_weaker_agents_stored_baseline_hides_no_harm(project, run, tmp_path, broken):
    upgraded = tmp_path / "upgraded"
    project.skill(cases(12))
    project.commit()

    def agent(request):
        number = int(request.prompt.split()[-1])
        is_strong = upgraded.exists() and number in broken and "HARM" not in request.instructions
        return "good" if number <= 4 or is_strong else "bad"

    run(agent=agent, against="none", runs=3)
    project.skill(body="Be brief,")
    harmless = run(agent=agent, against="HEAD")
    upgraded.touch()
    project.skill(body="HARM")

    harmful, again = (run(agent=agent, against="HEAD") for _ in range(2))

    assert "stale-trials" not in codes(harmless)
    assert "hid a harm" in warning(harmful, "stale-trials")
    assert sorted(harmful["regressions"]) == sorted(f"case-{n}" for n in broken)
    assert (findings(again), again["calls"]["agent"]) == (findings(harmful), 0)


def test_an_outage_that_met_only_one_arm_is_tried_again(project, run, tmp_path):
    down = f"if 'down' in os.listdir({str(tmp_path)!r}): sys.exit('no route to host')"
    agent = Logged(project, down)
    project.skill(cases(6))
    run(cmd=agent.command, runs=1)
    project.skill(body="Be short.")
    (tmp_path / "down").touch()
    run(cmd=agent.command, runs=1)
    (tmp_path / "down").unlink()

    assert run(cmd=agent.command, runs=1)["status"] == "complete"


@pytest.mark.parametrize(
    ("where", "prompts"),
    [
        ({"baseline": "latest"}, {}),
        ({"baseline": "latest"}, {"prompt": "A question that is new"}),
        ({"baseline": "kept", "out": "kept"}, {}),
        ({"baseline": "kept/run.json", "out": "kept"}, {}),
    ],
)
def test_a_gate_that_failed_does_not_become_its_own_baseline(project, run, where, prompts):
    project.skill(cases(8), body=RULE)
    run(agent=Obedient(), against="none", runs=3, out="kept")
    codes_by_text = []

    for body in ("Broken.", "Broken.", "Broken, still.", f"{RULE} Mended."):
        project.skill(cases(8, **prompts), body=body)
        gate = liftcheck.run(agent=Obedient(), runs=1, confirm=True, **where)
        codes_by_text.append(gate.exit_code)

    assert codes_by_text == [1, 1, 1, 0]


def leaky(request):
    said = request.env["DEMO_API_KEY"] if request.instructions else "nothing"
    return f"**********\n{'padding ' * 30}{said} {'padding ' * 30}"


def test_checks_see_a_leaked_key_now_and_from_the_store_which_never_holds_it(project, run):
    project.write(".env", f"DEMO_API_KEY={KEY}\n")
    project.write("liftcheck.toml", 'pass-env = "DEMO_API_KEY"')
    project.skill(cases(8, must_have_any=[["padding"]], must_not=["sk-canary-"], equals="x"))
    run(agent=leaky, runs=1, out="out")
    project.skill(cases(8, must_have_any=[["padding"]], must_not=[KEY[:-3]]))

    regraded = run(agent=leaky, runs=1, fail_on="worse")

    assert (regraded["verdict"], regraded["calls"]["agent"]) == ("worse", 0)
    kept = [*project.root.glob(".liftcheck/*"), *project.root.glob("out/*")]
    assert [file.name for file in kept if KEY[:14].encode() in file.read_bytes()] == []


def test_a_trial_whose_key_cannot_be_put_back_is_made_again(project, run):
    project.skill(cases(2))
    for key in (KEY, f"{KEY}-longer"):
        project.write(".env", f"DEMO_API_KEY={key}\n")
        project.write("liftcheck.toml", 'pass-env = "DEMO_API_KEY"')
        result = run(agent=leaky, runs=1, fail_on="never")

    assert (result["calls"]["agent"], result["calls"]["reused"]) == (2, 2)


@pytest.mark.parametrize("value", ["input_tokens", "turn_limit", "keeps-the-flag", "Always say"])
def test_an_ordinary_value_in_a_variable_named_like_a_key_breaks_nothing(project, run, value):
    project.write(".env", f"ACME_KEY='{value}'\n")
    project.skill([{"id": "keeps-the-flag", "prompt": "Go.", "must_keep": [value]}], body=RULE)

    def agent(request):
        return value if RULE in request.instructions else "no"

    first = liftcheck.run(project.root, agent=agent, against="none", runs=1, out="main")
    project.skill(body=f"{RULE} Please.")
    gate = run(agent=agent, baseline="main", runs=2)

    assert "keeps-the-flag" in first.report("html")
    assert [arm["passed"] for arm in gate["arms"].values()] == [2, 2]


def test_a_file_that_the_agent_is_never_shown_costs_no_call(project, run):
    project.skill(cases(2), body=RULE)
    project.write("skills/tidy/scripts/tidy.py", "print(1)")
    project.commit()
    run(agent=Obedient(), runs=1)
    run(agent=Obedient(), runs=1, point_to_skill=True)
    project.write("skills/tidy/scripts/tidy.py", "print(2)")

    assert run(agent=Obedient(), runs=1)["calls"]["agent"] == 0
    assert (
        run(agent=Obedient(), runs=1, point_to_skill=True, fail_on="never")["calls"]["agent"] == 2
    )
    with pytest.raises(liftcheck.UsageError, match="files that it is never shown"):
        run(agent=Obedient(), against="HEAD")


def test_a_dry_run_of_grade_calls_no_judge(project):
    skill = project.skill(cases(2, judge=["It is kind."]))
    judge = Obedient()

    forecast = liftcheck.grade(
        skill, {"case-1": "good", "case-2": "fine"}, judge=judge, dry_run=True, store=":memory:"
    ).to_dict()

    assert (judge.requests, forecast["calls"]["judge"]["least"]) == ([], 2)


def test_a_store_that_is_deleted_in_the_middle_of_a_run_is_reported(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.skill(cases(20))

    class Tidying(Obedient):
        def answer(self, request):
            if len(self.requests) == 3:
                shutil.rmtree(project.root / ".liftcheck")
            return "good"

    with pytest.raises(liftcheck.LiftcheckError, match="was deleted during the run") as raised:
        liftcheck.run(agent=(agent := Tidying()), jobs=1)

    assert not isinstance(raised.value, liftcheck.UsageError)
    assert len(agent.requests) == 3


def numbered(request):
    return f"An answer to {request.prompt} under {request.instructions or 'nothing'}"


def test_an_unseen_change_of_the_judge_is_not_credited_to_a_comma(project, run, hidden_switch):
    switch, command = hidden_switch
    judge = command.replace("echo good", "echo VERDICT: PASS").replace("bad", "VERDICT: FAIL")
    project.skill([{"id": f"c{n}", "prompt": f"Q{n}", "judge": ["Kind."]} for n in range(8)])
    options = {"agent": numbered, "judge_cmd": judge, "runs": 1}
    run(**options)
    switch.touch()
    project.skill(body="Be brief,")

    result, again = run(**options), run(**options)

    assert (result["lift"]["estimate"], codes(result)[0]) == (0, "stale-trials")
    assert (findings(again), again["calls"]["judge"]) == (findings(result), 0)


def test_two_judges_behind_one_name_never_grade_one_comparison(project, model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    judge = {"judge": "openai:m-latest", "judge_base_url": f"{model_server.url}/v1"}
    skill = project.skill([{"id": f"c{n}", "prompt": "Q", "judge": ["Kind."]} for n in range(8)])

    def grade(new):
        old, new = ({f"c{n}": f"{text} {n}" for n in range(8)} for text in ("Hello", new))
        return liftcheck.grade(skill, new, old, store=project.root / "store", **judge).to_dict()

    model_server.script = lambda request: Say("VERDICT: FAIL", model="m-01")
    grade("Hi")
    model_server.script = lambda request: Say("VERDICT: PASS", model="m-06")
    result, again = grade("Hi,"), grade("Hi,")

    assert (result["lift"]["estimate"], result["calls"]["judge"]) == (0, 16)
    assert "m-01, m-06" in warning(result, "stale-trials")
    assert (findings(again), again["calls"]["judge"]) == (findings(result), 0)


def test_a_shared_judgement_outlives_the_run_that_paid_for_it(project, run):
    project.skill(cases(2, judge=["It is kind."]))
    options = {"cmd": "echo good", "judge_cmd": "echo VERDICT: PASS", "runs": 1}
    run(**options, against="none")
    project.skill(body="Be short.")
    run(**options, against="none", out="main")
    project.liftcheck("runs", "--prune", "--keep", 1)

    assert run(**options, against="none")["calls"]["judge"] == 0
    assert run(**options, baseline="main", store=":memory:")["calls"]["judge"] == 0


def test_crashes_of_a_lone_arm_are_kept_and_no_other_arm_is_named(project, run):
    project.skill(cases(8), body=RULE)
    agent = Logged(project, "if calls % 2: sys.exit('it went in circles')")

    first, again = (run(cmd=agent.command, against="none", runs=1, jobs=1) for _ in range(2))

    assert "crashed in 4 trials of the candidate. The" in warning(first, "uneven-crashes")
    assert (again["status"], again["calls"]["agent"]) == ("incomplete", 0)


def test_an_error_never_shows_a_key_from_the_dotenv(project, run):
    project.write(".env", f"DEMO_API_KEY={KEY}\n")
    project.write("liftcheck.toml", 'pass-env = "DEMO_API_KEY"')
    project.write("server.sh", 'echo "the service refused $DEMO_API_KEY" >&2; exit 1')
    project.write("evals/cases.json", {"tools": {"command": "sh server.sh"}, "cases": cases(1)})

    with pytest.raises(liftcheck.UsageError) as raised:
        run(agent="anthropic", model="claude-sonnet-4-5", against="none")

    assert KEY not in f"{raised.value} {vars(raised.value)}"
    assert f"the service refused {'*' * len(KEY)}" in str(raised.value)


def test_a_dry_run_foresees_no_call_past_a_remembered_time_out(project, run):
    project.skill(cases(2))
    options = {"agent": Circling(), "timeout": 0.2, "jobs": 16}
    run(**options)

    forecast = run(**options, dry_run=True)

    assert (forecast["calls"]["agent"]["most"], run(**options)["calls"]["agent"]) == (0, 0)


@pytest.mark.parametrize(("failures", "code"), [(4, 1), (100, 3)], ids=["once", "for good"])
def test_errors_in_the_check_of_stored_trials_hide_no_harm(project, monkeypatch, failures, code):
    class Drifting(Obedient):
        is_strong, failures = False, 0

        def __getstate__(self):
            return {}

        def answer(self, request):
            if "HARM" in request.instructions or not self.is_strong:
                return "bad"
            if (left := self.failures) > 0:
                self.failures = left - 1
                raise ConnectionError("an outage")
            return "good"

    monkeypatch.chdir(project.root)
    project.skill(cases(4))
    project.commit()
    liftcheck.run(agent=(agent := Drifting()), against="none", runs=2)
    project.skill(body="HARM")
    agent.is_strong, agent.failures = True, failures

    result = liftcheck.run(agent=agent, against="HEAD", runs=2)

    reason = "hid a harm" if code == 1 else "Errors kept stored trials from being checked"
    assert (result.exit_code, reason in warning(result.to_dict(), "stale-trials")) == (code, True)
