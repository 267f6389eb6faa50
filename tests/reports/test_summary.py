"""The summary that a run ends with: its figures, its findings and its next command."""

import json
import shlex
import signal
import time

import pytest
from support.simple import RULE, Logged, cases

import liftcheck

STATEMENTS = [f"It is {word}." for word in ("brief", "kind", "plain", "right", "whole", "witty")]
JUDGE = """
    text=$(cat) verdict=FAIL
    case $text in *WITH*) held="brief kind plain right" ;; *) held="brief witty" ;; esac
    for word in $held; do case $text in *"It is $word."*) verdict=PASS ;; esac; done
    printf 'Looked.\\nVERDICT: %s\\n' $verdict
"""


def test_a_usual_suite_fits_one_screen_and_says_what_moved(project):
    suite = [{"id": f"ask-{c}", "prompt": f"About {c}.", "judge": STATEMENTS} for c in "abcd"]
    project.skill({"scoring": "share", "cases": suite})
    agent = "sh -c 'grep -q brief && echo WITH || echo bare'"
    judge = shlex.join(["sh", str(project.write("../bin/judge.sh", JUDGE))])

    done = project.liftcheck(
        "run", "skills/tidy", "--cmd", agent, "--judge-cmd", judge, "--runs", 1, "--out", "out"
    )

    lines = done.out.splitlines()
    assert len(lines) <= 24
    assert "ask-a and 3 more: It is whole: Looked." in done.text
    whole = project.liftcheck("report", "--verbose").text
    assert "ask-a improved 33% 67% +33 0/1 → 0/1" in whole
    assert "It is witty. ask-a, ask-b, ask-c and 1 more 4/4 0/4 It is kind." in whole
    assert whole.count("It is whole") == 1
    assert "It is whole. 4 trials in 4 cases ask-a: Looked." in whole
    assert shlex.split(lines[-1])[2:5] == ["skills/tidy", "--cmd", agent]
    assert lines[-1] in (project.root / "out/summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("wanted", "options", "verb", "ending"),
    [
        (["good"] * 8, {"runs": 1, "tag": "a"}, "ablate", "--timeout 9"),
        (["good"] * 12 + ["never"], {"runs": 1}, "improve", "--timeout 9 --editor-cmd AGENT"),
        (["bad"] * 8, {"runs": 1, "fail_on": "worse"}, "ablate", "--timeout 9"),
        (["never"] * 4, {"runs": 1}, "init", "--timeout 9 --cases 12 --pilot"),
        (["d"] * 4, {"runs": 1}, "init", "--timeout 9 --cases 12 --pilot"),
        (["good"] * 2, {"runs": 1}, "run", "--timeout 9 --runs "),
        (["good"] * 4, {"max_trials": 2}, "run", "--timeout 9 --max-trials 2"),
    ],
)
def test_it_ends_on_the_command_that_fits(project, wanted, options, verb, ending):
    suite = [
        {"id": f"case-{n}", "prompt": f"Say {n}", "must_have_any": [[word]], "tags": ["a"]}
        for n, word in enumerate(wanted)
    ]
    project.skill(suite, body=RULE, name="my skill")
    agent = "sh -c 'grep -q Always && echo good || echo bad'"

    text = liftcheck.run("skills/my skill", cmd=agent, timeout=9, **options).report("md")

    command = text.splitlines()[-2].replace(shlex.quote(agent), "AGENT")
    assert command.startswith(f"liftcheck {verb} 'skills/my skill' --cmd AGENT")
    assert command.rstrip("0123456789").endswith(ending.rstrip("0123456789"))
    if verb in ("ablate", "improve", "run"):
        assert project.liftcheck(*shlex.split(text.splitlines()[-2])[1:], "--dry-run").code == 0


@pytest.mark.parametrize(
    ("setting", "editor"),
    [
        ("cmd = 'head -1'", "-cmd 'head -1'"),
        ("agent = 'python:mute:say'", " python:mute:say"),
        ("cmd = 'head -1'\neditor = 'claude:opus'", " claude:opus"),
    ],
)
def test_the_editor_is_that_of_the_settings_or_else_their_agent(project, setting, editor):
    project.skill(cases(7))
    project.write("mute.py", "def say(request): return 'Hm.'")
    project.write("liftcheck.toml", setting)

    text = liftcheck.run(against="none", runs=1).report("md")

    assert text.splitlines()[-2] == f"liftcheck improve . --editor{editor}"


def test_a_run_to_repeat_does_not_get_the_editor_of_the_settings(project):
    project.skill(cases(7))
    project.write("liftcheck.toml", "cmd = 'head -1'\neditor = 'claude:opus'")

    text = liftcheck.run(max_trials=1).report("md")

    assert text.splitlines()[-2] == "liftcheck run . --max-trials 1"


def last_line(run):
    return run.report("md").splitlines()[-2]


def test_among_several_suites_init_gets_the_skill_and_a_stopped_run_goes_on_whole(project):
    for name in ("one", "two"):
        project.skill(cases(2), name=name)

    drafting = last_line(liftcheck.run("skills", cmd="head -1", against="none", runs=1))
    stopped = last_line(liftcheck.run("skills", cmd="head -2", max_trials=2))

    assert drafting == "liftcheck init skills/one --cmd 'head -1' --cases 10 --pilot"
    assert stopped == "liftcheck run skills --cmd 'head -2' --max-trials 2"


def test_the_next_command_works_from_where_the_report_is_read(project, monkeypatch):
    skill = project.skill(cases(4), body=RULE)
    liftcheck.run("skills/tidy", cmd="cat", max_trials=2)
    monkeypatch.chdir(skill)

    assert last_line(liftcheck.load_run()) == (
        "(cd ../.. && liftcheck run skills/tidy --cmd cat --max-trials 2)"
    )


def test_a_run_to_repeat_gets_what_it_lacked_and_keeps_its_baseline(project):
    project.skill(cases(2), body=RULE)

    slow = liftcheck.run(cmd="sleep 60", against="none", runs=1, timeout=0.2)
    first = liftcheck.run(cmd="cat", against="none", runs=1)
    project.skill(body="Another text.")
    stopped = liftcheck.run(cmd="cat", baseline="latest", max_trials=1)

    assert last_line(slow).endswith("--timeout 0.4")
    assert last_line(stopped).endswith(f"--baseline {first.id}")


def test_no_next_command_is_one_that_cannot_work(project, monkeypatch):
    project.skill(cases(8))
    monkeypatch.setenv("ACME_API_KEY", key := "dummy-key-0123456789")
    one_arm = {"against": "none", "runs": 1}

    with_key = liftcheck.run(cmd=f"echo {key}", **one_arm)
    narrowed = liftcheck.run(cmd="cat", case="case-1", **one_arm)
    unstored = liftcheck.run(cmd="cat", case="case-1", store=":memory:", **one_arm)
    with_table = liftcheck.run(cmd="cat", prices={"acme": {"input": 1, "output": 2}}, **one_arm)

    assert last_line(with_key) == last_line(narrowed) == "liftcheck report --open"
    assert "Next" not in unstored.report("md") + with_table.report("md")


def test_a_case_that_the_agent_cannot_run_stands_below_those_that_fail(project):
    project.skill([{"id": "fires", "prompt": "Tidy this.", "triggers": True}, *cases(1)])

    text = liftcheck.run(cmd="head -1", runs=1).report("md")

    assert text.index("| failing") < text.index("| unscored")


def test_after_a_harmful_edit_the_next_command_looks_for_the_change(project):
    project.skill(cases(8, must_have_any=[["Always"]]), body=RULE)
    project.commit()
    options = {"cmd": "cat", "against": "HEAD", "runs": 1, "fail_on": "worse"}

    text = liftcheck.run(project.skill(), **options).report("md")

    assert text.splitlines()[-2].endswith("skills/tidy --cmd cat --against HEAD")
    assert project.liftcheck(*shlex.split(text.splitlines()[-2])[1:], "--dry-run").code == 0
    assert f"- {RULE}\n+ Be brief." in text


def test_with_errors_the_scores_differ_by_the_lift_and_a_case_pays_for_its_judge(project):
    replies = {
        ("a", False): ["bad", None, None],
        ("b", False): ["good", "good", "bad"],
        ("c", False): [None] * 3,
        ("a", True): ["good", "bad", None],
        ("b", True): ["bad", None, None],
        ("c", True): ["good"] * 3,
    }

    def agent(request):
        reply = replies[request.prompt, bool(request.instructions)].pop(0)
        return {"reply": reply.upper(), "usage": {"cost_usd": 1}}

    def judge(request):
        verdict = "PASS" if "GOOD" in request.prompt else "FAIL"
        return {"reply": f"VERDICT: {verdict}", "usage": {"cost_usd": 0.25}}

    skill = project.skill([{"id": c, "prompt": c, "judge": "It is fine."} for c in "abc"])
    run = liftcheck.run(skill, agent=agent, judge=judge, runs=3, jobs=1)

    result = run.to_dict()
    old, new = result["arms"].values()
    for figure in ("score", "pass_rate"):
        assert new[figure] - old[figure] == pytest.approx(result["lift"]["estimate"])
    assert "25% with it, 33% without, a lift of -8 points" in result["headline"]
    assert (new["gates"], new["passed"], new["scored"]) == ({"target": 0.25}, 4, 6)
    assert "Rates are means over the 2 cases graded in both arms." in run.report("md")
    assert "| c | passing | - | 100% | - | 3 errors → 3/3 |" in run.report("md")
    assert result["cases"][2]["candidate"]["cost_usd"] == 3.75


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interruption_nothing_passes_the_run_before_for_this_one(project, ending):
    project.skill(cases(1), body=RULE)
    agent = Logged(project, before="time.sleep(30 if calls == 3 else 0)")
    arguments = ("run", "--cmd", agent.command, "--runs", 1, "--out", "out", "--fresh")
    before = project.liftcheck(*arguments, "--json").json["id"]

    process = project.start(*arguments, "--jobs", 1)
    while agent.calls < 3:
        time.sleep(0.02)
    process.send_signal(ending)
    _, messages = process.communicate()

    assert ("the same command resumes from there" in messages) == (ending == signal.SIGINT)
    assert not (project.root / "out/result.json").exists()
    assert "has not finished" in (project.root / "out/summary.md").read_text(encoding="utf-8")
    for source in ((), ("out", "--format", "md")):
        shown = project.liftcheck("report", *source)
        assert all(f"still going. This is run {before}." in s for s in (shown.out, shown.err))
    assert "was stopped" not in liftcheck.load_run(before).report("md")
    project.liftcheck(*arguments)
    assert "was stopped" not in liftcheck.load_run().report("md")
    assert json.loads((project.root / "out/result.json").read_bytes())["id"] != before


def test_two_suites_of_one_name_are_told_apart_wherever_they_are_listed(project):
    for folder in "ab":
        project.skill({"name": "twin", "cases": cases(1)}, body=RULE, name=folder)

    for arguments in (("run", "--cmd", "cat", "--runs", 1), ("runs",), ("review", "--tally")):
        printed = project.liftcheck(*arguments).text
        assert all(f"twin (skills/{folder}/evals/cases.json)" in printed for folder in "ab")


def test_a_trial_with_no_price_does_not_hide_what_the_others_cost(project):
    project.skill(cases(3), body="## One\nBe brief.\n## Two\nBe kind.")
    project.write(
        "bot.py",
        """
        def reply(request):
            priced = {"reply": "good", "usage": {"cost_usd": 0.25}}
            return "good" if "3" in request.prompt else priced
        """,
    )

    done = project.liftcheck("run", "--agent", "python:bot:reply", "--runs", 1)

    assert "cost over $1.00." in done.text
    for format in ("md", "html", "junit"):
        assert "over $1.00" in liftcheck.load_run().report(format).replace("\\", "")
    ablated = project.liftcheck("ablate", "--agent", "python:bot:reply", "--fresh")
    assert "cost over $" in ablated.text, ablated.text
    project.skill(cases(3, input="Other."), name="other")
    both = liftcheck.run(agent="python:bot:reply", runs=1, fresh=True)
    assert "In all: 12 agent calls, cost over $2.00." in both.report("md").replace("\\", "")
