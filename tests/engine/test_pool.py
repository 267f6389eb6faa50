"""All comparisons of a command share one pool of jobs, and two runs share nothing."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from support.model_server import Say, Tokens
from support.project import Project
from support.simple import RULE, Obedient, cases, codes, findings

import liftcheck


def suites(project, count, cases_each=3, **keys):
    for n in range(count):
        own = [
            case | {"prompt": f"{case['prompt']} of suite {n}"}
            for case in cases(cases_each, **keys)
        ]
        project.skill(own, body=RULE, name=f"skill-{n}")


class Dawdling(Obedient):
    """Takes a random time over each answer, and counts the trials in flight."""

    def __init__(self, seed=0):
        super().__init__()
        self.random = Random(seed)
        self.in_flight = self.most = 0

    async def __call__(self, request):
        self.in_flight += 1
        self.most = max(self.most, self.in_flight)
        await asyncio.sleep(self.random.uniform(0, 0.01))
        self.in_flight -= 1
        return await super().__call__(request)


def test_suites_and_models_fill_the_jobs_together_and_never_exceed_them(project, run):
    suites(project, 4)
    agent = Dawdling()

    results = run(agent=agent, model="small,large", runs=1, jobs=16)["results"]

    # One comparison has only six trials.
    assert agent.most == 16
    assert [(each["suite"], each["model"]) for each in results] == [
        (f"skill-{n}", model) for n in range(4) for model in ("small", "large")
    ]
    assert liftcheck.load_run().to_dict()["results"] == results


@pytest.mark.parametrize("limit", [None, 17, 58, 131])
def test_neither_results_nor_the_cut_of_a_limit_depend_on_timing(project, run, limit):
    suites(project, 5, judge=["It is kind."])

    async def judge(request):
        await asyncio.sleep(Random().uniform(0, 0.005))
        return "VERDICT: PASS"

    def outcome(jobs, seed):
        options = {"jobs": jobs, "max_trials": limit, "store": ":memory:"}
        results = run(agent=Dawdling(seed), judge=judge, **options)["results"]
        return [(findings(each), each["calls"], codes(each)) for each in results]

    first = outcome(1, 0)

    assert outcome(4, 1) == outcome(32, 2) == outcome(32, 3) == first
    assert sum(calls["agent"] + calls["judge"] for _, calls, _ in first) <= (limit or 10**6)


def test_max_cost_cuts_at_one_place_although_prices_differ(project, run, model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789")
    suites(project, 3, cases_each=6)

    def script(request):
        tokens = Random(request.text).randrange(3000, 5000)
        return Say("good", usage=Tokens(tokens, output=0), delay=Random().uniform(0, 0.02))

    model_server.script = script
    priced = {"agent": "openai", "model": "gpt-4o", "base_url": f"{model_server.url}/v1"}

    few, many = (
        run(**priced, runs=1, max_cost=0.25, jobs=jobs, store=":memory:")["results"]
        for jobs in (1, 16)
    )

    assert [findings(each) for each in few] == [findings(each) for each in many]
    assert 0.23 < sum(each["cost_usd"] for each in many) <= 0.25


@pytest.mark.parametrize("fresh", [False, True])
def test_an_arm_that_two_comparisons_share_is_paid_for_once_by_the_first(project, run, fresh):
    for name in ("one", "two"):
        project.skill(cases(3), body=f"{RULE} I am {name}.", name=name)
    agent = Dawdling()

    results = run(agent=agent, runs=2, jobs=32, fresh=fresh)["results"]

    assert sum(request.instructions is None for request in agent.requests) == 6
    assert [(each["calls"]["agent"], each["calls"]["reused"]) for each in results] == [
        (12, 0),
        (6, 6),
    ]


def test_a_dry_run_counts_a_shared_arm_once(project, run):
    for name, size in (("one", 3), ("two", 4)):
        project.skill(cases(size), body=f"{RULE} I am {name}.", name=name)

    forecasts = run(agent=Obedient(), runs=2, fail_on="worse", dry_run=True)["results"]
    results = run(agent=Obedient(), runs=2)["results"]

    assert [each["calls"]["agent"] for each in results] == [12, 10]
    assert [each["calls"] for each in forecasts] == [
        {"agent": {"least": n, "most": n}, "judge": {"least": 0, "most": 0}, "reused": reused}
        for n, reused in ((12, 0), (10, 6))
    ]


def test_one_model_that_fails_does_not_stop_the_other(project, run):
    project.skill(cases(20), body=RULE)

    class HalfBroken(Obedient):
        def answer(self, request):
            assert request.model == "sound"
            return super().answer(request)

    broken, sound = run(agent=HalfBroken(), model="broken,sound", runs=1)["results"]

    assert "stopped" in codes(broken)
    assert (sound["verdict"], sound["status"]) == ("better", "complete")


@pytest.mark.parametrize("quick", ["errors", "answers"])
def test_errors_that_merely_end_together_stop_no_run(project, run, quick):
    project.skill(cases(40), body=RULE)

    async def agent(request):
        fails = request.prompt[-1] in "137"
        await asyncio.sleep(0 if fails == (quick == "errors") else 0.02)
        assert not fails
        return Obedient().answer(request)

    one, many = (run(agent=agent, runs=2, jobs=jobs, store=":memory:") for jobs in (1, 32))

    assert (findings(many), many["calls"]) == (findings(one), one["calls"])
    assert (many["calls"]["agent"], "stopped" in codes(many)) == (160, False)


def test_scaffolds_that_merely_fail_together_stop_no_suite(project, run):
    project.write("skills/tidy/evals/good.sh", "sleep 0.2")
    project.write("skills/tidy/evals/bad.sh", "exit 1")
    kinds = ["evals/good.sh", "evals/bad.sh"] * 6
    project.skill([c | {"scaffold": kind} for c, kind in zip(cases(12), kinds, strict=True)])

    result = run(agent=Obedient(), runs=3, jobs=32)

    assert (result["calls"]["agent"], "stopped" in codes(result)) == (72, False)


def test_arun_calls_an_async_agent_on_the_callers_loop(project):
    skill = project.skill(cases(8), body=RULE)

    async def main():
        loops = set()

        async def agent(request):
            loops.add(asyncio.get_running_loop())
            return Obedient().answer(request)

        result = await liftcheck.arun(skill, agent=agent, store=":memory:")
        return result.verdict, loops == {asyncio.get_running_loop()}

    assert asyncio.run(main()) == ("better", True)


@pytest.fixture
def two_projects(tmp_path):
    skills = []
    for name in ("first", "second"):
        project = Project(tmp_path / name)
        project.write(".env", f"DRINK={name}\nONLY_{name.upper()}=yes\n")
        project.write("liftcheck.toml", f'pass-env = ["DRINK", "ONLY_{name.upper()}"]')
        skills.append(project.skill([{"id": "a", "prompt": "Go.", "equals": f"{name} 1"}]))
    return skills


ONE_TRIAL = {"against": "none", "runs": 1, "store": ":memory:"}


def test_two_runs_on_one_loop_each_give_a_command_their_own_dotenv(two_projects, tmp_path):
    meeting = tmp_path.parent / f"meeting-{os.getpid()}"
    meeting.mkdir()
    # Each waits until both have begun.
    command = (
        f"touch {meeting}/$DRINK; until [ $(ls {meeting} | wc -l) = 2 ]; do sleep 0.01; done; "
        "echo $DRINK $(env | grep -c ^ONLY_)"
    )

    async def main():
        runs = (
            liftcheck.arun(skill, cmd=command, timeout=60, **ONE_TRIAL) for skill in two_projects
        )
        return await asyncio.gather(*runs)

    assert [result.exit_code for result in asyncio.run(main())] == [0, 0]
    assert "DRINK" not in os.environ


def test_two_runs_in_threads_each_show_a_function_their_own_dotenv(two_projects):
    both_have_begun = threading.Barrier(2, timeout=60)

    def agent(request):
        both_have_begun.wait()
        seen = f"{request.env['DRINK']} {sum(name.startswith('ONLY_') for name in request.env)}"
        exported = os.getenv("DRINK")
        both_have_begun.wait()
        return "mixed up" if exported else seen

    with ThreadPoolExecutor(2) as threads:
        results = threads.map(lambda at: liftcheck.run(at, agent=agent, **ONE_TRIAL), two_projects)

    assert [result.exit_code for result in results] == [0, 0]
    assert "DRINK" not in os.environ


def test_the_children_of_a_function_get_the_dotenv_of_a_run_that_is_alone(two_projects):
    def agent(request):
        return subprocess.check_output("echo $DRINK 1", shell=True, text=True)

    assert liftcheck.run(two_projects[0], agent=agent, **ONE_TRIAL).exit_code == 0
