import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support.model_server import Call, Say
from support.simple import RULE, Logged, Obedient, cases, findings
from support.tools import server_source

import liftcheck

WORKERS_KEY = "sk-of-the-workers-0123456789"


def test_merged_shards_give_the_result_of_one_run(project, run):
    project.skill([*cases(6), {"id": "never", "prompt": "?", "equals": "other"}], body=RULE)
    whole = run(agent=Obedient(), runs=2, store=":memory:")

    shards = [
        run(agent=Obedient(), runs=2, shard=f"{n}/3", out=f"shard-{n}", store=":memory:")
        for n in (1, 2, 3)
    ]
    merged = project.liftcheck("merge", "shard-3", "shard-1", "shard-2", "--json").json

    assert [len(shard["cases"]) for shard in shards] == [3, 2, 2]
    assert [shard["verdict"] for shard in shards] == [None] * 3
    assert findings(merged) == findings(whole)
    assert merged["calls"]["agent"] == 28
    assert run(agent=Obedient(), runs=2)["calls"]["agent"] == 0


def test_more_shards_than_cases_still_merge_and_apply_the_gates(project, run):
    project.skill(cases(1))
    for n in (1, 2):
        assert run(agent=Obedient(), against="none", shard=f"{n}/2", out=f"shard-{n}")[
            "status"
        ] == ("complete")

    assert project.liftcheck("merge", "shard-1", "shard-2").code == 1


@pytest.mark.parametrize(
    ("folders", "said"),
    [
        (["one"], "shard 2/2 is missing"),
        (["one", "./one"], "are both shard 1/2"),
        (["one", "edited"], "not shards of one run"),
        (["one", "whole"], "whole is not a shard"),
        (["one", "cut"], "the shard cut stopped early"),
    ],
)
def test_shards_that_do_not_belong_together_are_refused(project, run, folders, said):
    project.skill(cases(2))
    run(agent=Obedient(), shard="1/2", out="one")
    run(agent=Obedient(), shard="2/2", out="cut", max_trials=4)
    run(agent=Obedient(), out="whole")
    project.skill(body=RULE)
    run(agent=Obedient(), shard="2/2", out="edited")

    done = project.liftcheck("merge", *folders)

    assert done.code == 2
    assert said in done.text


@contextmanager
def started_cluster(tmp_path):
    """A real scheduler and two workers, each a process of its own in a folder of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def own(home):
        cache = str(home / "cache")
        return {"TMPDIR": str(home), "XDG_CACHE_HOME": cache, "OPENAI_API_KEY": WORKERS_KEY}

    with ExitStack() as stack:

        def start(name, *arguments):
            home = tmp_path / name
            home.mkdir()
            process = subprocess.Popen(
                [str(Path(sys.executable).with_name("dask")), *arguments, *quiet],
                cwd=home,
                env={**os.environ, "HOME": str(home), "WORKER_NAME": name, **own(home)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port", str(port))
        workers = {
            name: start(name, "worker", address, "--no-nanny", "--nthreads", "2")
            for name in ("first", "second")
        }
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2)
        yield address, workers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def own_cluster(tmp_path):
    with started_cluster(tmp_path) as started:
        yield started


@pytest.mark.loopback_only
def test_a_cluster_that_loses_a_worker_gives_the_local_result(project, own_cluster):
    address, workers = own_cluster
    project.skill(cases(8, files=["evals/notes.txt"], file_exists="copy.txt"), body=RULE)
    project.write("skills/tidy/evals/notes.txt", "Some notes.")
    busy = project.root.parent / "busy"
    agent = Logged(
        project,
        "open('copy.txt', 'w').write(open('notes.txt').read())\n"
        f"if os.environ.get('WORKER_NAME') == 'first': open({str(busy)!r}, 'w'); time.sleep(5)",
    )
    arguments = ("run", "--cmd", agent.command, "--runs", 2, "--json")

    process = project.start(*arguments, "--cluster", address)
    while not busy.exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    workers["first"].kill()
    remote = json.loads(process.communicate()[0])
    local = project.liftcheck(*arguments, "--fresh").json

    assert remote["verdict"] == "better"
    assert findings(remote) == findings(local)


@pytest.mark.loopback_only
def test_a_worker_is_sent_the_script_that_it_does_not_have(project, cluster):
    address, _ = cluster
    project.skill(cases(1))
    script = project.write("agent.sh", "echo good from $WORKER_NAME\n")
    # The subject is fetched after the agent was read, and before any worker is asked.
    project.write(
        "skills/tidy/evals/cases.json",
        {"instructions": {"command": f"rm {script}; echo Be brief."}, "cases": cases(1)},
    )

    done = project.liftcheck(
        "run", "--cmd", "sh agent.sh", "--cluster", address, "--runs=1", "--json"
    )

    assert not script.exists()
    assert done.json["arms"]["candidate"]["pass_rate"] == 1


BOT = """
    import pathlib
    from lib import words
    def reply(request):
        top = pathlib.Path(__file__).parent
        files = (path for path in top.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return " ".join([words.WORD, *sorted(path.name for path in files)])
"""


@pytest.mark.loopback_only
def test_a_worker_is_sent_the_repository_as_it_is_now_and_nothing_private(project, cluster):
    project.write(".gitignore", "private.txt")
    for name in (".env", ".env.local", "private.txt"):
        project.write(name, "ACME_API_KEY=dummy")
    (project.root / "link.txt").symlink_to("private.txt")
    project.write("bot.py", BOT)
    replies = []

    for word in ("good", "better"):
        words = project.write("lib/words.py", f"WORD = {word!r}")
        # Workers share this disk, so a file goes once the agent was read.
        suite = {"instructions": {"command": f"rm {words}; echo Be brief."}, "cases": cases(2)}
        project.write("evals/cases.json", suite)
        project.liftcheck(
            *("run", "--agent=python:bot:reply", "--against=none", "--runs=2", "--out=out"),
            *("--cluster", cluster[0]),
        )
        rows = map(json.loads, (project.root / "out/results.jsonl").read_bytes().splitlines())
        replies.append({row["outcome"].get("reply") for row in rows})

    assert replies == [{f"{word} .gitignore bot.py words.py"} for word in ("good", "better")]


@pytest.mark.loopback_only
@pytest.mark.parametrize("shares_the_disk", [True, False])
def test_a_worker_runs_the_command_from_the_old_commit(project, cluster, shares_the_disk):
    project.write("bot.py", "import lib.words, lib.ending\nprint(lib.words.WORD + lib.ending.MARK)")
    project.write("lib/words.py", "WORD = 'bad'")
    project.write("lib/ending.py", "MARK = '!'")
    project.commit()
    project.write("lib/words.py", "WORD = 'good'")
    notes = project.write("notes.txt", "Not committed.")
    command = f"{sys.executable} -B bot.py"
    # Workers share this disk, so a file goes once the agent was read.
    gone = "" if shares_the_disk else f"rm -f {notes}; "
    suite = {"instructions": {"command": f"{gone}cat lib/words.py"}, "cases": cases(2)}
    project.write("evals/cases.json", suite)

    done = project.liftcheck(
        *("run", "--cmd", command, "--against=HEAD", "--runs=1", "--out=../out"),
        *("--cluster", cluster[0]),
    )

    assert done.code == 0, done.text
    rows = map(json.loads, (project.root / "../out/results.jsonl").read_bytes().splitlines())
    replies = {(row["arm"], row["outcome"]["reply"].strip()) for row in rows}
    assert replies == {("baseline", "bad!"), ("candidate", "good!")}


@pytest.mark.loopback_only
def test_a_worker_is_sent_the_siblings(project, cluster):
    project.skill(cases(1))
    project.skill(name="pdf", description="Fills forms.", body="All is good.")

    done = project.liftcheck(
        "run", "--cmd", "cat", "--cluster", cluster[0], "--runs=1", "--json", "--siblings"
    )

    assert [arm["pass_rate"] for arm in done.json["arms"].values()] == [1, 1]


@pytest.mark.loopback_only
def test_a_scheduler_that_is_not_there_is_named(project):
    project.skill(cases(1))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"

        done = project.liftcheck("run", "--cmd", "cat", "--cluster", address)

    assert done.code == 2
    assert f"no Dask scheduler answers at {address}" in done.text


@pytest.mark.loopback_only
def test_a_worker_makes_a_tasks_checkout_once_and_confines_its_trials(project, cluster, tmp_path):
    setups = tmp_path / "setups"
    project.write("app.txt", "fixed once\n")
    earlier = project.commit()
    project.write("app.txt", "broken\n")
    project.write("AGENTS.md", "Mend the cause.\n")
    project.write("evals/hidden/check.sh", "grep fixed app.txt && git log | grep Mend\n")
    task = {
        "repo": {"path": "."},
        "setup": {
            "command": f"echo ${{WORKER_NAME:-command}} >> {setups}; echo ready > installed",
            "ref": earlier,
        },
        "test": "sh check.sh",
        "test_files": [{"from": "evals/hidden/check.sh", "to": "check.sh"}],
        "must_keep": ["ready"],
    }
    own = [{"id": f"fix-{n}", "prompt": f"Fix it, {n}.", **task} for n in range(4)]
    project.write("evals/cases.json", {"subject": "AGENTS.md", "cases": own})
    project.commit()
    script = "grep -qs 'Mend the cause' AGENTS.md && echo fixed > app.txt && git commit -qam Mend"
    peek = f"cat {project.root}/ev*/hidden/* 2>/dev/null"

    result = liftcheck.run(
        project.root, cmd=f"{script}; {peek}; cat installed", runs=2, jobs=8, cluster=cluster[0]
    )

    assert [arm["pass_rate"] for arm in result.to_dict()["arms"].values()] == [0, 1]
    assert {trial["outcome"]["reply"] for trial in result.trials()} == {"ready\n"}
    ran_on = setups.read_text().split()
    assert len(ran_on) == len(set(ran_on)) > 1


@pytest.mark.loopback_only
def test_the_user_the_mocks_and_the_live_tools_of_a_workers_trial_stay_with_the_command(
    project, cluster, model_server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-command-0123456789")
    project.write("server.py", server_source(on_call="return text('found for real')"))
    case = {"id": "one", "prompt": "Find it.", "user": {"goal": "A ticket."}, "equals": "Done."}
    tools = {"command": f"{sys.executable} -S server.py", "live": ["search"]}
    shell = "A small server."
    project.write("evals/cases.json", {"tools": tools, "cases": [{**case, "play_shell": shell}]})
    calls = [Call("search", {}), Call("shell", {"command": "uptime"})]
    steps = [*(Say("", (call,)) for call in calls), f"Which, {WORKERS_KEY}?"]
    model_server.script = lambda _: steps.pop(0) if steps else "Done."
    asked = []

    def judge(request):
        asked.append(request.prompt)
        if "You play the user" in request.prompt:
            return "Number 7. [END]"
        return "EXIT: 0\nup 3 days"

    result = liftcheck.run(
        project.root,
        agent="openai:gpt-4o",
        base_url=f"{model_server.url}/v1",
        judge=judge,
        against="none",
        runs=1,
        cluster=cluster[0],
    )

    (trial,) = result.trials()
    assert trial["passed"], trial
    assert [call["result"] for call in trial["outcome"]["tool_calls"]] == [
        "found for real",
        "up 3 days",
    ]
    assert (result.to_dict()["calls"]["user"], len(asked)) == (1, 2)
    assert WORKERS_KEY not in "".join(asked)
