import signal
import subprocess
import tempfile
import time

import psutil
import pytest

import liftcheck

# One descendant for each way of getting loose, each noting its process id.
SCATTER = """
    import os, resource, subprocess, sys, time
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ways = [{}, quiet, dict(start_new_session=True), dict(start_new_session=True, **quiet)]
    if sys.platform == "linux":
        # liftcheck sets this limit, by which it knows such a process, just after the start.
        while resource.getrlimit(resource.RLIMIT_RTTIME)[0] != int(os.environ["JOB_MARK"]):
            time.sleep(0.01)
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
        self.command, self.skill = project.command(SCATTER), project.skill(CASES)
        self.run = ("run", self.skill, "--cmd", self.command, "--against=none", "--runs=1")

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


def test_a_time_out_ends_every_descendant_and_no_bystander(scatter, temporary, monkeypatch, clock):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for name, value in scatter.env.items():
        monkeypatch.setenv(name, value)
    bystanders = []

    def add_bystander_once_started():
        if scatter.started():
            bystanders.append(subprocess.Popen(["sleep", "60"], cwd=next(temporary.iterdir())))
        return bystanders

    with clock.racing_once(add_bystander_once_started):
        result = liftcheck.run(
            scatter.skill, cmd=scatter.command, against="none", runs=1, timeout=30
        )
    with bystanders[0] as bystander:
        survived = bystander.poll() is None
        bystander.kill()

    assert result.exit_code == 3
    assert "timed out" in result.report("md")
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


def test_one_trials_end_spares_the_children_of_another(trials, temporary, monkeypatch):
    monkeypatch.setenv("NOTES", str(temporary))
    # The baseline ends once the candidate has a child, which outlasts the baseline's folder.
    wait = "do sleep 0.01; done"
    is_over = "[ -s $NOTES/folder ] && [ ! -d $(cat $NOTES/folder) ]"
    child = f"touch $NOTES/started; until {is_over}; {wait}; echo slow"
    baseline = f"until [ -e $NOTES/started ]; {wait}; pwd > $NOTES/folder"
    command = f"if grep -q brief; then setsid -w sh -c '{child}'; else {baseline}; fi"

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
