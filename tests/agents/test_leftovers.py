import signal
import subprocess
import time

import psutil
import pytest

# One descendant for each way of getting loose, each noting its process id.
SCATTER = """
    import os, subprocess, sys, time
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ways = [{}, quiet, dict(start_new_session=True), dict(start_new_session=True, **quiet)]
    if sys.platform == "linux":
        time.sleep(0.2)
        ways.append(dict(start_new_session=True, env={}, cwd="/", **quiet))
    pids = [subprocess.Popen(["/bin/sleep", "60"], **way).pid for way in ways]
    with open(os.environ["PIDS"], "a") as file:
        print(os.getpid(), *pids, file=file)
    print("hello", flush=True)
    time.sleep(float(os.environ["LINGER"]))
"""
CASES = [{"id": "a", "prompt": "Hi", "must_keep": ["hello"], "files": {"a.txt": "a"}}]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


class Scatter:
    def __init__(self, project, temporary):
        self.pids = project.root.parent / "pids"
        self.pids.touch()
        self.env = {"TMPDIR": str(temporary), "PIDS": str(self.pids), "LINGER": "60"}
        command = project.command(SCATTER)
        self.run = ("run", project.skill(CASES), "--cmd", command, "--against=none", "--runs=1")

    def started(self):
        return [int(pid) for pid in self.pids.read_text(encoding="ascii").split()]

    def alive(self):
        running = {p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"}
        return running & set(self.started())

    def all_ended(self):
        return self.started() and wait_until(lambda: not self.alive())


@pytest.fixture
def scatter(project, temporary):
    return Scatter(project, temporary)


def test_a_command_that_leaves_children_is_scored_and_they_are_ended(project, scatter, temporary):
    done = project.liftcheck(*scatter.run, env=scatter.env | {"LINGER": "0"})

    assert done.code == 0, done.text
    assert scatter.all_ended()
    assert not list(temporary.iterdir())


def test_a_time_out_ends_every_descendant_and_no_bystander(project, scatter, temporary):
    run = project.start(*scatter.run, "--timeout", "4", env=scatter.env)
    assert wait_until(scatter.started)
    with subprocess.Popen(["sleep", "60"], cwd=next(temporary.iterdir())) as bystander:
        out, err = run.communicate()
        survived = bystander.poll() is None
        bystander.kill()

    assert run.returncode == 3
    assert "timed out" in out + err
    assert scatter.all_ended()
    assert survived
    assert not list(temporary.iterdir())


def test_ctrl_c_ends_every_descendant(project, scatter, temporary):
    run = project.start(*scatter.run, env=scatter.env)
    assert wait_until(scatter.started)

    run.send_signal(signal.SIGINT)
    run.communicate()

    assert run.returncode == 130
    assert scatter.all_ended()
    assert not list(temporary.iterdir())


def test_the_next_run_clears_up_after_a_killed_one_but_not_a_live_one(project, scatter, temporary):
    another = ("run", "--cmd", "echo hello", "--against", "none")
    run = project.start(*scatter.run, env=scatter.env)
    assert wait_until(scatter.started)

    project.liftcheck(*another, env=scatter.env)
    assert scatter.alive() == set(scatter.started())
    assert list(temporary.iterdir())

    run.kill()
    run.communicate()
    project.liftcheck(*another, env=scatter.env)

    assert scatter.all_ended()
    assert not list(temporary.iterdir())


def test_one_trials_end_spares_the_children_of_another(trials):
    command = "if grep -q brief; then setsid -w sh -c 'sleep 1; echo slow'; else sleep 0.3; fi"

    _, candidate = trials(cmd=command, against="without", jobs=2)

    assert candidate["reply"] == "slow\n"


@pytest.mark.parametrize(
    "mess",
    [
        "mkdir -p a/b && echo x > a/b/c && chmod 0 a/b/c a/b && chmod 500 a .",
        "mkdir -p $(yes d | head -n 1500 | tr '\\n' /)",
        'cd .. && rm -r "$OLDPWD" && ln -s "$KEPT" "$OLDPWD"',
        'ln -s "$KEPT" link && chmod 500 .',
    ],
    ids=["read-only", "deep", "swapped-for-a-link", "link"],
)
def test_a_messy_folder_is_removed_and_nothing_outside_it(project, temporary, mess):
    kept = project.write("../kept/file.txt", "mine")

    done = project.liftcheck(
        "run", project.skill(CASES), "--cmd", f"{mess}; echo hello", "--against=none", "--runs=1",
        env={"TMPDIR": str(temporary), "KEPT": str(kept.parent)},
    )  # fmt: skip

    assert done.code == 0, done.text
    assert not list(temporary.iterdir())
    assert kept.exists()
