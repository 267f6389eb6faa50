"""Exit code 1 is for a gate, and a gate that cannot fire says so."""

import asyncio
import resource
import subprocess
from pathlib import Path

import pytest
from support.project import LIFTCHECK
from support.simple import RULE, Logged, Obedient, cases, codes, warning

import liftcheck


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({"against": "none"}, "worse and regression cannot fail a run with no baseline"),
        ({"runs": 3}, ""),
        ({"runs": 1, "case": "case-1"}, "worse cannot fail a run"),
        ({}, ""),
    ],
)
def test_a_gate_that_cannot_fire_is_named(project, run, options, idle):
    project.skill(cases(8))
    project.write("liftcheck.toml", 'fail-on = ["worse", "regression"]')

    said = warning(run(agent=Obedient(), dry_run=True, **options), "idle-gate")

    assert idle in said
    assert bool(said) == bool(idle)


@pytest.mark.parametrize(("gate", "code"), [("never", 0), ("not-better", 1)])
def test_a_reader_that_has_gone_changes_no_exit_code(project, gate, code):
    project.skill(cases(2))
    process = project.start("run", "--cmd", "echo good", "--fail-on", gate)
    process.stdout.close()
    process.stderr.close()

    assert process.wait() == code


def test_a_full_disk_behind_stdout_is_no_failed_gate(project):
    project.skill(cases(2))

    with Path("/dev/full").open("w") as full:
        arguments = [LIFTCHECK, "run", "--cmd", "echo good", "--json"]
        done = subprocess.run(arguments, cwd=project.root, stdout=full, stderr=subprocess.PIPE)

    assert done.returncode == 3
    assert b"cannot write to stdout" in done.stderr
    assert b"Traceback" not in done.stderr


def test_a_store_with_no_room_for_the_first_trial_does_not_say_that_nothing_was_spent(project):
    project.skill(cases(2))
    agent = Logged(project, "print('x' * 400_000)")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = project.liftcheck("run", "--cmd", agent.command, "--jobs", 1, preexec_fn=little_room)

    assert (done.code, agent.calls) == (3, 1)


@pytest.mark.parametrize(
    ("file", "content", "differs"),
    [
        ("skills/tidy/evals/cases.json", cases(2, must_not=["x"], script="sh rate.sh"), "checks"),
        ("skills/tidy/rate.sh", "exit 1", "checks"),
        ("agent.sh", "echo bad", "agent"),
    ],
)
def test_shards_that_were_made_or_graded_differently_are_refused(
    project, run, file, content, differs
):
    project.skill(cases(2, script="sh rate.sh"), body=RULE)
    project.write("skills/tidy/rate.sh", "exit 0")
    project.write("agent.sh", "echo good")
    options = {"cmd": "sh agent.sh", "runs": 1, "subject": project.write("AGENTS.md", RULE)}
    run(**options, shard="1/2", out="one")
    project.write(file, content)
    run(**options, shard="2/2", out="two")

    done = project.liftcheck("merge", "one", "two")

    assert done.code == 2
    assert f"differ in their {differs}" in done.text


def test_shards_with_nothing_to_run_merge_to_a_pass_and_a_missing_one_is_still_missed(project, run):
    project.skill(cases(2))
    project.write(".gitignore", "shard-*")
    project.commit()
    for n in (1, 2):
        run(cmd="cat", changed="HEAD", against="HEAD", shard=f"{n}/2", out=f"shard-{n}")

    assert project.liftcheck("merge", "shard-1", "shard-2").code == 0
    assert "shard 2/2 is missing" in project.liftcheck("merge", "shard-1").text


@pytest.mark.parametrize(
    ("replies", "code"),
    [("good - -", 3), ("bad - -", 3), ("good good -", 0), ("bad bad -", 1), ("good bad -", 3)],
)
def test_errors_neither_pass_nor_fail_a_case_that_they_could_decide(project, replies, code):
    upcoming = iter(replies.split())

    async def agent(request):
        if (reply := next(upcoming)) == "-":
            raise RuntimeError("it went in circles")
        return reply

    skill = project.skill(cases(1))

    result = liftcheck.run(skill, agent=agent, against="none", runs=3, store=":memory:")

    assert result.exit_code == code


def test_merge_names_an_idle_gate_and_refuses_a_shard_that_did_not_finish(project, run):
    project.skill(cases(2))
    options = {"agent": Obedient(), "fail_on": "worse", "runs": 1, "shard": "1/1", "out": "one"}
    run(**options)
    as_run = project.liftcheck("merge", "one", "--json").json
    gated_anew = project.liftcheck("merge", "one", "--json", "--fail-on", "failing").json

    async def interrupted():
        async def agent(request):
            running.cancel()
            await asyncio.sleep(60)

        running = asyncio.create_task(liftcheck.arun(**options | {"agent": agent}))
        await asyncio.wait([running])

    asyncio.run(interrupted())
    stale = project.liftcheck("merge", "one")

    assert ["idle-gate" in codes(each) for each in (as_run, gated_anew)] == [True, False]
    assert (stale.code, "did not finish" in stale.text) == (2, True)
