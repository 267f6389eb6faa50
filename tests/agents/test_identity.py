"""What chooses a command or Python agent is in its identity, and nothing else is."""

import json
import shutil
import sys

import pytest

import liftcheck

CASES = [{"id": "a", "prompt": "Hi", "must_not": ["nonsense"]}]
PYTHON = f"{sys.executable} -SB"
FRAMEWORK = """
class Agent:
    def __init__(self, model): self.model = model
    def run(self, request): return self.model
def logged(function):
    def inner(request): return function(request)
    return inner
"""


@pytest.fixture
def calls(project, monkeypatch):
    """How many calls a run of one trial pays for."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    skill = project.skill(CASES)

    def run(**agent):
        loaded = set(sys.modules)
        result = liftcheck.run(skill, against="none", runs=1, **agent)
        assert "reply" in next(iter(result.trials()))["outcome"]
        # As if the next run were a new process.
        for name in sys.modules.keys() - loaded:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if str(file).startswith(str(project.root)):
                del sys.modules[name]
        return result.to_dict()["calls"]["agent"]

    return run


@pytest.mark.parametrize(
    "agent",
    [
        {"cmd": "echo $CHOICE"},
        {"cmd": "sh -c 'echo ${CHOICE:-none}'"},
        {"cmd": "sh agent.sh"},
        {"cmd": f"{PYTHON} bot.py"},
        {"agent": "python:bot:reply"},
    ],
    ids=["named", "nested", "in-a-script", "in-a-program", "in-a-function"],
)
def test_a_variable_that_the_agent_names_is_part_of_it_unless_it_is_a_key(
    project, calls, agent, monkeypatch
):
    project.write("agent.sh", "echo $CHOICE; : $ACME_API_KEY $PWD")
    project.write(
        "bot.py",
        "import os\nprint(os.getenv('CHOICE'), bool(os.getenv('ACME_API_KEY')))\n"
        "def reply(request): return request.env['CHOICE']",
    )
    paid = []

    for choice, key, other in [("weak", 1, 1), ("weak", 22, 2), ("strong", 22, 2)]:
        project.write(".env", f"ACME_API_KEY=sk-acme-{key}")
        monkeypatch.setenv("CHOICE", choice)
        monkeypatch.setenv("UNRELATED", str(other))
        paid.append(calls(**agent))

    assert paid == [1, 0, 1]


CODE = {
    "import": ({"cmd": f"{PYTHON} main.py"}, "lib/model.py"),
    "python -m": ({"cmd": f"PYTHONPATH=APP {PYTHON} -m lib"}, "lib/model.py"),
    "source": ({"cmd": "./main.sh"}, "settings"),
    "cd": ({"cmd": "sh -c 'cd APP/lib && cat model.py'"}, "lib/model.py"),
    "function's import": ({"agent": "python:main:reply"}, "lib/model.py"),
    "bound method": ({"agent": "python:bound:reply"}, "bound.py"),
    "decorated": ({"agent": "python:decorated:reply"}, "decorated.py"),
}


@pytest.mark.parametrize(("agent", "edited"), CODE.values(), ids=CODE)
def test_the_agents_own_code_is_part_of_it(project, calls, agent, edited):
    files = {
        "main.py": "def reply(request):\n    from lib import client\n    return 'ok'",
        "main.sh": f'#!/bin/sh\n. "$(dirname "$0")/settings"\n{PYTHON} "$(dirname "$0")/main.py"',
        "settings": "NAME=weak",
        ".gitignore": "__pycache__/",
        "lib/__init__.py": "",
        "lib/__main__.py": "from . import client",
        "lib/client.py": "from .model import NAME",
        "lib/model.py": "NAME = 'weak'",
        "framework.py": FRAMEWORK,
        "bound.py": "import framework\nreply = framework.Agent('weak').run",
        "decorated.py": "import framework\n@framework.logged\ndef reply(request): return 'weak'",
    }
    agent = {key: value.replace("APP", str(project.root)) for key, value in agent.items()}
    for path, text in files.items():
        project.write(path, text, executable=path.endswith(".sh"))
    first = calls(**agent)

    project.commit()
    unchanged = calls(**agent)
    project.write(edited, files[edited].replace("weak", "strong"))

    assert (first, unchanged, calls(**agent)) == (1, 0, 1)


def test_all_of_the_repository_counts_but_suites_subjects_and_results(project, calls):
    project.write("agent.sh", "echo hello")
    project.write(".gitignore", "build/")
    project.write("support/evals/cases.json", {"instructions": {"file": "bot.txt"}, "cases": CASES})
    project.write("support/bot.txt", "Be kind.")
    project.write("vendored/prompt.txt", "Be quick.")
    project.git("-C", "vendored", "init", "-q")
    project.write("data/words.csv", "a,b")
    agent = {"cmd": "sh agent.sh"}
    assert calls(**agent, out="first", store="kept") == 1
    paid = {}

    for path in (
        *("skills/other/SKILL.md", "skills/other/scripts/a.py", "skills/tidy/evals/checks.py"),
        *("support/bot.txt", "support/evals/notes.txt", "docs/AGENTS.md", "build/a.js", "a.log"),
        *("node_modules/a/index.js", "data/words.csv", "vendored/prompt.txt", "lib/naïve.rb"),
    ):
        project.write(path, "edited")
        paid[path] = calls(**agent, store="kept")
    (project.root / "data/words.csv").unlink()
    paid["deleted"] = calls(**agent, store="kept")
    project.write(".env", "CHOICE=strong")
    paid["setting"] = calls(**agent, store="kept")

    assert [path for path in paid if paid[path]] == [
        *("data/words.csv", "vendored/prompt.txt", "lib/naïve.rb", "deleted", "setting")
    ]


@pytest.mark.parametrize("has_git", [True, False])
def test_an_agent_inside_a_plugin_keeps_its_code_and_loses_only_the_text(project, calls, has_git):
    project.write(".claude-plugin/plugin.json", {"name": "acme"})
    project.write("evals/agent.sh", "echo hello")
    if not has_git:
        shutil.rmtree(project.root / ".git")
    paid = []

    for path in ("commands/a.md", "commands/b.md", "evals/a.txt", "evals/lib.sh", "src/app.toml"):
        project.write(path, "edited")
        paid.append(calls(cmd="sh evals/agent.sh"))

    assert paid == [1, 0, 0, 1, 1]


def test_a_command_that_names_nothing_of_the_repository_ignores_it(project, calls):
    command = project.command("print('hello')")
    first = calls(cmd=command)
    project.write("src/app.py", "edited")

    assert (first, calls(cmd=command)) == (1, 0)


def test_a_new_key_in_a_sourced_file_costs_nothing_and_is_not_stored(project, calls):
    paid = []

    for model, key in [("weak", "first"), ("weak", "the-second"), ("strong", "the-second")]:
        project.write("agent.env", f"export MODEL={model}\nexport ACME_TOKEN=sk-{key}\n")
        paid.append(calls(cmd=". ./agent.env; echo $MODEL", out="out"))

    assert paid == [1, 0, 1]
    assert "sk-the-second" not in json.dumps(
        json.loads((project.root / "out/run.json").read_bytes())
    )


class Bot:
    def __init__(self, model):
        self.settings = {"model": model}

    def __call__(self, request):
        return self.settings["model"]


def method(model):
    return Bot(model).__call__


def closure(model):
    return lambda request: model


def default(model):
    return lambda request, model=model: model


@pytest.mark.parametrize("make", [Bot, method, closure, default])
def test_the_values_that_a_function_holds_are_part_of_it(calls, make):
    assert [calls(agent=make(model)) for model in ("weak", "weak", "strong")] == [1, 0, 1]


def test_a_function_whose_values_cannot_be_told_is_not_reused(calls):
    def passed_on(chosen):
        return lambda request: chosen()

    assert [calls(agent=passed_on(chosen)) for chosen in (lambda: "bad", lambda: "good")] == [1, 1]
