"""`pytest --liftcheck`, in a pytest of its own."""

import subprocess
import sys

import pytest
from support.project import Finished
from support.simple import METERED, RULE, Logged, cases

import liftcheck

OWN_TEST = """
    import sys

    def test_own():
        loaded = sorted(name for name in sys.modules if name.startswith("liftcheck"))
        print("LOADED", *loaded)
"""


@pytest.fixture
def agent(project):
    project.skill(cases(8), body=RULE, name="helps")
    hurts = project.skill(cases(8, must_have_any=[["bad"]]), body=RULE, name="hurts")
    (project.root / ".claude").mkdir()
    hurts.rename(project.root / ".claude/hurts")
    project.write("tests/test_own.py", OWN_TEST)
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    agent = Logged(project)
    # The gate `regression` would buy fresh pairs for each case that the skill hurts.
    settings = f"cmd = '''{agent.command}'''\nruns = 1\nfail-on = 'worse'\n"
    project.write("liftcheck.toml", settings)
    return agent


def run_pytest(project, *arguments):
    others = ("-pno:hypothesispytest", "-pno:anyio", "-pno:cacheprovider", "--assert=plain")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", *others, *arguments],
        cwd=project.root,
        capture_output=True,
        encoding="utf-8",
    )
    return Finished(done.returncode, done.stdout, done.stderr)


def test_without_the_flag_nothing_is_collected_spent_or_imported(project, agent):
    done = run_pytest(project, ".", "-s")

    assert "collected 1 item" in done.text
    assert "LOADED liftcheck liftcheck.pytest_plugin PASSED" in done.text
    assert (agent.calls, (project.root / ".liftcheck").exists()) == (0, False)


def test_each_suite_is_a_test_of_one_run_and_fails_with_its_summary(project, agent):
    done = run_pytest(project, "--liftcheck")

    assert "skills/helps/evals/cases.json::helps PASSED" in done.text
    assert ".claude/hurts/evals/cases.json::hurts FAILED" in done.text
    assert "Why they failed" in done.text
    assert "\nliftcheck ablate .claude/hurts/evals/cases.json\n" in done.out
    assert (done.code, "1 failed, 2 passed" in done.text) == (1, True)
    results = liftcheck.load_run(store=project.root / ".liftcheck").to_dict()["results"]
    assert sorted(result["verdict"] for result in results) == ["better", "worse"]


def test_the_suites_share_a_budget_and_one_that_is_not_selected_costs_nothing(project, agent):
    listed = run_pytest(project, "--liftcheck", "--collect-only", "-qq")
    assert (listed.out.count("cases.json::"), agent.calls) == (2, 0)

    limited = run_pytest(project, "--liftcheck", "--liftcheck-args=--max-trials 6 --store other")
    assert ("2 failed" in limited.text, agent.calls) == (True, 6)

    project.skill("- {id: a}", name="broken")
    by_word = run_pytest(project, "--liftcheck", "-k", "helps or broken")
    assert "skills/broken/evals/cases.yaml::invalid FAILED" in by_word.text
    assert ("1 failed, 1 passed" in by_word.text, agent.calls) == (True, 6 + 16)

    by_name = run_pytest(project, "--liftcheck", "skills/helps/evals/cases.json::helps")
    assert (by_name.code, agent.calls) == (0, 6 + 16)


def test_a_suite_fails_on_the_gates_that_the_flags_name(project):
    project.write("bot.py", METERED)
    project.skill(cases(8), "Be brief. " * 50)
    flags = "--agent python:bot:reply --runs 1 --fail-on dearer"

    done = run_pytest(project, "--liftcheck", f"--liftcheck-args={flags}")

    assert (done.code, "[dearer]" in done.text) == (1, True), done.text


@pytest.mark.parametrize(
    ("argument", "message"), [("-n2", "Add -n0"), ("--liftcheck-args=--rnus 2", "--runs")]
)
def test_what_cannot_work_is_refused_before_any_call(project, agent, argument, message):
    done = run_pytest(project, "--liftcheck", argument)

    assert (done.code, agent.calls) == (pytest.ExitCode.USAGE_ERROR, 0)
    assert message in done.text
