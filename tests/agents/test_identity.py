"""What chooses a command or Python agent is in its identity, and nothing else is."""

import json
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
        result = liftcheck.run(skill, against="none", runs=1, **agent)
        assert "reply" in next(iter(result.trials()))["outcome"]
        # As if the next run were a new process.
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(project.root)):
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
def test_a_variable_that_the_agent_names_is_part_of_it_unless_it_is_a_key(project, calls, agent):
    project.write("agent.sh", "echo $CHOICE; : $ACME_API_KEY $PWD")
    project.write(
        "bot.py",
        "import os\nprint(os.getenv('CHOICE'), bool(os.getenv('ACME_API_KEY')))\n"
        "def reply(request): return request.env['CHOICE']",
    )
    paid = []

    for choice, key, other in [("weak", 1, 1), ("weak", 22, 2), ("strong", 22, 2)]:
        project.write(".env", f"CHOICE={choice}\nACME_API_KEY=sk-acme-{key}\nUNRELATED={other}")
        paid.append(calls(pass_env=["CHOICE", "ACME_API_KEY"], **agent))

    assert paid == [1, 0, 1]


CODE = {
    "import": ({"cmd": f"{PYTHON} main.py"}, "lib/model.py"),
    "python -m": ({"cmd": f"PYTHONPATH=APP {PYTHON} -m lib"}, "lib/model.py"),
    "source": ({"cmd": "./main.sh"}, "settings"),
    "python in a script": ({"cmd": "./main.sh"}, "lib/model.py"),
    "require": ({"cmd": ": main.js"}, "lib/model.js"),
    "function's import": ({"agent": "python:main:reply"}, "lib/model.py"),
    "bound method": ({"agent": "python:bound:reply"}, "bound.py"),
    "decorated": ({"agent": "python:decorated:reply"}, "decorated.py"),
}


@pytest.mark.parametrize(("agent", "edited"), CODE.values(), ids=CODE)
def test_the_agents_own_code_is_part_of_it(project, calls, agent, edited):
    files = {
        "main.py": "def reply(request):\n    from lib import client\n    return 'ok'",
        "main.sh": f'#!/bin/sh\n. "$(dirname "$0")/settings"\n{PYTHON} "$(dirname "$0")/main.py"',
        "main.js": "const model = require('./lib/model')",
        "settings": "NAME=weak",
        "lib/__init__.py": "",
        "lib/__main__.py": "from . import client",
        "lib/client.py": "from .model import NAME",
        "lib/model.py": "NAME = 'weak'",
        "lib/model.js": "exports.name = 'weak'",
        "framework.py": FRAMEWORK,
        "bound.py": "import framework\nreply = framework.Agent('weak').run",
        "decorated.py": "import framework\n@framework.logged\ndef reply(request): return 'weak'",
    }
    agent = {key: value.replace("APP", str(project.root)) for key, value in agent.items()}
    for path, text in files.items():
        project.write(path, text, executable=path.endswith(".sh"))
    first = calls(**agent)

    project.write("unused.py", "NAME = 'strong'")
    unchanged = calls(**agent)
    project.write(edited, files[edited].replace("weak", "strong"))

    assert (first, unchanged, calls(**agent)) == (1, 0, 1)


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
    def __init__(self, model, api_key):
        self.settings = {"model": model}
        self.api_key = api_key
        self.answered = 0

    def __call__(self, request):
        self._count()
        return self.settings["model"]

    def _count(self):
        self.answered += 1


def closure(model, api_key):
    seen = []

    def agent(request):
        seen.append((request.prompt, api_key))
        return model

    return agent


def default(model, api_key):
    return lambda request, model=model: model


def passed_on(model, api_key):
    chosen = {"weak": lambda: "bad", "strong": lambda: "good"}[model]
    return lambda request: chosen()


@pytest.mark.parametrize("make", [Bot, closure, default, passed_on])
def test_the_values_that_a_function_holds_are_part_of_it_but_not_its_counters(calls, make):
    weak = make("weak", "sk-first")
    agents = [weak, weak, make("weak", "sk-second"), make("strong", "sk-second")]

    assert [calls(agent=agent) for agent in agents] == [1, 0, 0, 1]
