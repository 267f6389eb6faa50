import json
import random
import resource
import signal
import sqlite3
import time
from contextlib import closing, suppress

import pytest
from support.model_server import Fail, Say
from support.simple import RULE, Logged, Obedient, cases, findings


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


def saved_trials(project):
    file = project.root / ".liftcheck/store.sqlite"
    with closing(sqlite3.connect(file)) as store:
        return store.execute("SELECT count(*) FROM outcomes").fetchone()[0]


def test_many_kills_lose_no_finished_trial_and_change_no_result(project):
    project.skill(cases(12), body=RULE)
    log = project.write("../calls.log", "")
    command = (
        f"printf . >> {log}; text=$(cat); sleep 0.02; "
        f"case $text in *{RULE.split()[0]}*'n '?) echo good;; *) echo bad;; esac"
    )
    jobs, trials = 2, 12 * 2 * 3
    arguments = ("run", "--cmd", command, "--runs", 3, "--json")
    # A gate would check again each pair that a kill has split between two runs.
    arguments += ("--fail-on", "never")
    moments = random.Random(1)
    saved = started = 0

    for _ in range(6):
        process = project.start(*arguments, "--jobs", jobs)
        wait_until(lambda before=started: log.stat().st_size > before, process)
        time.sleep(moments.uniform(0, 0.05))
        process.kill()
        process.communicate()
        newly_started = log.stat().st_size - started
        newly_saved = saved_trials(project) - saved
        # Only what was in flight may be missing.
        assert newly_started - jobs <= newly_saved
        saved, started = saved + newly_saved, started + newly_started
    resumed = project.liftcheck(*arguments).json

    assert (resumed["calls"]["reused"], resumed["calls"]["agent"]) == (saved, trials - saved)
    unbroken = project.liftcheck(*arguments, "--jobs", 16, "--store", "../other").json
    assert findings(resumed) == findings(unbroken)
    assert resumed["lift"]["estimate"] == pytest.approx(9 / 12)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_and_an_edit_runs_only_the_candidate_anew(project, ending):
    project.skill(cases(5), body=RULE)
    agent = Logged(project, "if calls == 7: time.sleep(600)")
    arguments = ("run", "--cmd", agent.command, "--runs", 1, "--jobs", 1, "--json")
    process = project.start(
        *arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: agent.calls == 7, process)

    process.send_signal(ending)
    _, said = process.communicate()
    elsewhere = {"TMPDIR": str(project.write("../tmp/x", "").parent)}
    resumed = project.liftcheck(*arguments, env=elsewhere).json
    project.skill(body="Be brief.")
    edited = project.liftcheck(*arguments, "--fail-on", "never").json

    assert process.returncode == 130
    assert "6 new trials kept" in said
    assert "Traceback" not in said
    assert (resumed["calls"]["agent"], resumed["arms"]["candidate"]["pass_rate"]) == (4, 1)
    assert (edited["calls"]["agent"], edited["arms"]["candidate"]["pass_rate"]) == (5, 0)


def test_an_interrupted_run_counts_a_shared_trial_once(project):
    for name in ("one", "two"):
        project.skill(cases(3), body=f"I am {name}.", name=name)
    agent = Logged(project, "if calls == 9: time.sleep(600)")
    process = project.start("run", "--cmd", agent.command, "--runs", 1, "--jobs", 1)
    wait_until(lambda: agent.calls == 9, process)

    process.terminate()

    assert "8 new trials kept" in process.communicate()[1]


def test_ctrl_c_breaks_into_an_agent_that_blocks_without_a_traceback(project):
    project.skill(cases(2))
    project.write(
        "stuck.py",
        """
        import pathlib, time

        async def agent(request):
            pathlib.Path("began").touch()
            time.sleep(600)
        """,
    )
    process = project.start("run", "--agent", "python:stuck:agent")
    wait_until((project.root / "began").exists, process)

    process.send_signal(signal.SIGINT)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    _, said = process.communicate()

    assert process.returncode == 130
    assert "Traceback" not in said


def test_two_runs_can_share_a_store(project):
    project.skill(cases(8), body=RULE)
    arguments = ("run", "--cmd", Logged(project).command, "--runs", 2, "--json")

    processes = [project.start(*arguments) for _ in range(2)]
    first, second = (json.loads(process.communicate()[0]) for process in processes)

    assert findings(first) == findings(second)
    assert first["verdict"] == "better"
    assert len(project.liftcheck("runs", "--json").json["results"]) == 2


def test_pruning_waits_for_nobody_and_disturbs_no_run(project):
    project.skill(cases(1))
    agent = Logged(project, "time.sleep(600)")
    process = project.start("run", "--cmd", agent.command)
    wait_until(lambda: agent.calls, process)

    done = project.liftcheck("runs", "--prune")
    process.terminate()
    process.communicate()

    assert done.code == 2
    assert "another liftcheck is using the store" in done.text


def test_a_full_disk_stops_the_run_and_keeps_what_was_saved(project):
    project.skill(cases(20), body=RULE)
    agent = Logged(project, "print('x' * 20_000)")
    arguments = ("run", "--cmd", agent.command, "--runs", 1, "--jobs", 1, "--json")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    full = project.liftcheck(*arguments, preexec_fn=little_room)
    paid = agent.calls
    resumed = project.liftcheck(*arguments).json

    assert full.code == 3
    assert "free some disk space" in full.text
    assert 1 < paid < 40
    assert (resumed["verdict"], resumed["calls"]["reused"]) == ("better", paid - 1)


def test_a_folder_that_cannot_be_written_is_refused_before_any_call(project):
    project.skill(cases(1))
    agent = Logged(project)

    # Permissions do not bind root, who cannot write here either.
    done = project.liftcheck("run", "--cmd", agent.command, "--store", "/dev/null/store")

    assert (done.code, agent.calls) == (2, 0)
    assert "make the folder writable" in done.text


def from_a_newer_version(file):
    with closing(sqlite3.connect(file)) as store:
        store.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda file: file.write_bytes(b"not a database" * 500), "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:5000]), "is damaged"),
        (from_a_newer_version, "newer version of liftcheck"),
    ],
)
def test_a_store_that_cannot_be_read_is_explained_and_left_alone(project, run, harm, said):
    project.skill(cases(1))
    run(agent=Obedient(), runs=1)
    file = project.root / ".liftcheck/store.sqlite"
    harm(file)
    content = file.read_bytes()
    agent = Logged(project)

    for arguments in (("run", "--cmd", agent.command), ("runs",), ("report",)):
        done = project.liftcheck(*arguments)
        assert (done.code, agent.calls) == (2, 0)
        assert said in done.text
    assert file.read_bytes() == content


def test_a_results_folder_that_was_cut_short_is_no_baseline(project, run):
    project.skill(cases(2))
    run(cmd="cat", runs=1, out="main")
    file = project.root / "main/results.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:3]))

    done = project.liftcheck("run", "--cmd", "cat", "--baseline", "main")

    assert done.code == 2
    assert "holds 3 of the run's 4 trials" in done.text


@pytest.fixture
def api(model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-dummy-0123456789")
    return {"agent": "anthropic", "model": "claude-haiku-4-5", "base_url": model_server.url}


def test_a_provider_that_fails_in_every_way_changes_no_result(project, run, api, model_server):
    project.skill(cases(10), body=RULE)
    faults = [Fail(429), Fail(500), Fail(529), Fail(half_body=True), Fail(drop=True)]

    def clean(request):
        return "good" if RULE in request.text else "bad"

    model_server.script = clean
    expected = run(**api, runs=1, jobs=8)
    # Each fault comes once, and one question meets two in a row.
    due = {f"Question {n}": [fault] for n, fault in enumerate(faults, 2)}
    due["Question 7"] = random.Random(2).sample(faults, 2)

    def faulty(request):
        with suppress(KeyError, IndexError):
            return due[request.text[-len("Question n") :]].pop()
        return clean(request)

    model_server.script = faulty
    result = run(**api, runs=1, jobs=8, fresh=True)

    assert result["calls"]["retries"] == 7
    assert findings(result) == findings(expected)


def test_retry_after_is_honoured_and_fewer_calls_are_made_at_once(project, run, api, model_server):
    project.skill(cases(4))
    arrivals = []

    def script(request):
        arrivals.append(time.monotonic())
        if len(arrivals) <= 8:
            while len(arrivals) < 8:
                time.sleep(0.005)
            return Fail(429, headers={"retry-after": "1"})
        return Say("good", delay=0.5)

    model_server.script = script
    result = run(**api, runs=1, jobs=8)

    assert result["arms"]["candidate"]["pass_rate"] == 1
    assert arrivals[8] - arrivals[7] >= 1
    # Four at once are left, so the fifth has to wait for one of them.
    assert arrivals[12] - arrivals[8] >= 0.5


def test_known_keys_reach_neither_the_store_nor_a_report(project):
    key = "sk-acme-5f2b8c1d9e7a4306"
    project.write(".env", f"ACME_API_KEY={key}\n")
    project.write("liftcheck.toml", 'pass-env = "ACME_API_KEY"')
    project.skill(cases(2, equals="good"))
    leaky = Logged(
        project,
        "key = os.environ['ACME_API_KEY']; open('notes.txt', 'w').write(key); print(key)\n"
        "if calls == 1: sys.exit(key)",
    )

    done = project.liftcheck("run", "--cmd", f"{leaky.command} {key}", "--runs", 1, "--out", "out")

    kept = [
        f for top in (".liftcheck", "out") for f in project.root.glob(f"{top}/**/*") if f.is_file()
    ]
    assert [file.name for file in kept if key.encode() in file.read_bytes()] == []
    assert key not in done.text + project.liftcheck("report").out
    assert "*" * len(key) in (project.root / "out/results.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "value"),
    [("SORT_KEY", "created_at"), ("DB_SECRET_NAME", "prod-db-1"), ("OPENAI_API_KEY", "not-needed")],
)
def test_a_setting_that_only_looks_like_a_key_changes_no_grade(project, run, name, value):
    project.write(".env", f"{name}={value}\n")
    project.skill(cases(1, must_keep=[value]))

    result = run(agent=lambda request: f"good {value}", against="none", runs=1)

    assert result["arms"]["candidate"]["pass_rate"] == 1
