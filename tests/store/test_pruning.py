"""`runs --prune` deletes old commands of every kind, and nothing that a kept one used."""

import shutil
import time
from pathlib import Path

import pytest
from support.drafters import BODY, draft, init
from support.simple import RULE, Logged, Obedient, cases

import liftcheck

SECTIONS = f"## First\nBe brief.\n## Second\n{RULE}"
EDIT = f"```markdown\nBe brief.\n{RULE}\n```"


@pytest.fixture(autouse=True)
def other_run(project, run):
    """Makes a run that shares no trial with any other command."""

    def make(text):
        run(project.skill(cases(1), body=text, name="other"), agent=Obedient(), against="none")

    return make


def prune(project, keep):
    done = project.liftcheck("runs", "--prune", "--keep", keep)
    assert done.code == 0, done.err
    return done.err


def ablate_calls(skill, **options):
    return liftcheck.ablate(skill, agent=Obedient(), **options).to_dict()["calls"]["agent"]


def test_ablate_keeps_its_trials_even_those_that_a_deleted_run_paid_for(project, run, other_run):
    skill = project.skill(cases(3), body=SECTIONS)
    run(skill, agent=Obedient(), runs=2)
    assert ablate_calls(skill) > 0
    other_run("One.")
    liftcheck.ablate(skill, agent=Obedient(), dry_run=True)

    assert "Deleted 1 run, " in prune(project, 1)
    assert ablate_calls(skill) == 0


def test_old_commands_that_list_no_run_are_deleted_in_their_turn(project):
    old, new = (project.skill(cases(2), body=f"{SECTIONS} {n}", name=n) for n in ("old", "new"))
    ablate_calls(old)
    ablate_calls(new)

    assert "Deleted 0 runs and 1 other command, " in prune(project, 1)
    assert ablate_calls(new) == 0 < ablate_calls(old)
    prune(project, 0)
    assert ablate_calls(new) > 0


def test_improve_keeps_its_edits_its_training_trials_and_its_try(project, other_run):
    halves = [case | {"split": "train" if n < 4 else "test"} for n, case in enumerate(cases(12))]
    skill = project.skill(halves)
    other_run("One.")
    options = {"agent": Obedient(), "editor_cmd": project.command(f"print({EDIT!r})")}
    assert liftcheck.improve(skill, **options).accepted
    other_run("Two.")

    assert "Deleted 1 run, " in prune(project, 2)
    again = liftcheck.improve(skill, **options).to_dict()
    assert (again["calls"], again["try_number"]) == ({"agent": 0, "judge": 0, "editor": 0}, 1)


def drafter(request):
    return draft(request.prompt) or "So excited!"


def test_init_keeps_its_drafts_and_its_pilot(project, other_run):
    skill = project.skill(body=BODY)
    assert init(skill, drafter, cases=3, pilot=True).calls.agent > 0
    shutil.rmtree(skill / "evals")
    other_run("One.")
    other_run("Two.")

    prune(project, 1)

    calls = init(skill, drafter, cases=3, pilot=True).calls
    assert (calls.drafter, calls.agent) == (0, 0)


def test_a_run_that_was_killed_resumes_after_later_runs_and_a_prune(project, other_run):
    skill = project.skill(cases(3), body=RULE)
    agent = Logged(project, before="time.sleep(60 if calls == 3 else 0)")
    flags = ("--cmd", agent.command, "--runs", 1, "--jobs", 1, "--against", "none")
    process = project.start("run", skill, *flags)
    while agent.calls < 3:
        time.sleep(0.02)
    process.kill()
    process.communicate()
    other_run("One.")
    other_run("Two.")

    prune(project, 1)

    assert project.liftcheck("run", skill, *flags, "--json").json["calls"]["reused"] == 2


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_store_is_whole_after_a_prune(project, other_run, release):
    released = Path(__file__).parents[1] / "released" / release / "store"
    shutil.copytree(released, project.root / ".liftcheck")
    before = liftcheck.load_run()
    trials = before.trials()
    other_run("One.")

    assert "Deleted 0 runs, " in prune(project, 2)
    assert liftcheck.load_run(before.id).trials() == trials
