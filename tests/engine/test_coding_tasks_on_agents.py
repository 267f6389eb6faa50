"""The examples, and a plugin's own cases, on the real coding agents with a scripted model."""

import os
import shutil
from pathlib import Path

import pytest
from support.agent_dialects import MODELS, next_step, shell

EXAMPLES = Path(__file__).parents[2] / "examples"
PYTHON_FIX = "sed -i 's,len(items) // size + 1,max(1\\, -(-len(items) // size)),' pager.py"
NODE_FIX = "sed -i 's/sort()/sort((a, b) => a - b)/' src/prices.js"
RULE = "A list with no items still has one page"


def run(project, env, agent, *arguments):
    done = project.liftcheck(
        *("run", *arguments, "--agent", agent, "--model", MODELS[agent], "--runs", "1", "--json"),
        env=env,
    )
    assert done.code == 0, done.text
    assert "contaminated" not in done.out
    return done.json


def rates(result):
    return {arm: result["arms"][arm]["pass_rate"] for arm in result["arms"] if result["arms"][arm]}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_python_example_gives_its_instruction_file_as_the_projects(
    project, agent_env, model_server, agent
):
    shutil.copytree(EXAMPLES / "python-task", project.root / "examples/python-task")
    project.commit()
    model_server.script = lambda request: next_step(
        request, [shell(PYTHON_FIX)] if RULE in request.text else [], "Done."
    )

    result = run(
        project, agent_env(agent), agent, "--case", "empty-last-page", "--allow-tools", "Bash"
    )

    assert rates(result) == {"baseline": 0, "candidate": 1}
    told = next(request.text for request in model_server.requests if RULE in request.text)
    assert told.count(RULE) == 1
    heading = {
        "claude": "CLAUDE.md (project instructions",
        "codex": "AGENTS.md instructions for /",
    }[agent]
    assert heading in told[: told.index(RULE)][-400:]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_node_example_is_set_up_fixed_and_tested(project, agent_env, model_server, agent):
    shutil.copytree(EXAMPLES / "node-task", project.root, dirs_exist_ok=True)
    project.commit()
    model_server.script = lambda request: next_step(request, [shell(f"{NODE_FIX}; ls")], "Done.")

    result = run(
        *(project, agent_env(agent), agent, "--case", "sorts-as-text"),
        *("--against", "none", "--allow-tools", "Bash"),
    )

    assert rates(result) == {"candidate": 1}
    assert "never-fails" not in str(result["warnings"])
    listed = model_server.requests[-1].tool_results[-1].text
    assert "package.json" in listed
    assert "evals" not in listed
    assert "skills" not in listed


def test_claude_reads_the_subject_once_through_the_repositorys_own_import(
    project, agent_env, model_server
):
    shutil.copytree(EXAMPLES / "python-task", project.root, dirs_exist_ok=True)
    project.write("CLAUDE.md", "@AGENTS.md\nOWN-RULE\n")
    project.commit()
    model_server.script = lambda request: "Done."

    run(project, agent_env("claude"), "claude", "--case", "page-zero")

    counts = {(r.text.count(RULE), r.text.count("OWN-RULE")) for r in model_server.requests}
    assert counts == {(0, 1), (1, 1)}


SCAFFOLD = """
    #!/usr/bin/env bash
    set -euo pipefail
    source "$(git -C "$(dirname "$0")" rev-parse --show-toplevel)/test-support/repo.sh"
    make_repository
"""
HELPERS = """
    ROOT=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
    make_repository() {
      git init -q . && mkdir bin src
      %s "$ROOT/test-support/stubs/gh" bin/gh
    }
"""


@pytest.mark.parametrize(
    ("agent", "placing"), [("claude", "cp"), ("claude", "ln -s"), ("codex", "cp")]
)
def test_a_plugins_scaffold_finds_its_helpers_and_its_stub_is_the_gh_that_runs(
    project, agent_env, model_server, agent, placing
):
    home = "plugins/ship"
    project.write(f"{home}/.claude-plugin/plugin.json", {"name": "ship"})
    project.write(
        f"{home}/skills/pr/SKILL.md", "---\ndescription: Opens a pull request.\n---\nGo.\n"
    )
    project.write("test-support/repo.sh", HELPERS % placing)
    project.write("test-support/stubs/gh", '#!/bin/sh\necho "STUB $*"\n', executable=True)
    project.write(f"{home}/evals/opens/scaffold.sh", SCAFFOLD, executable=True)
    project.write(
        f"{home}/evals/opens/case.yaml",
        """
        schema_version: "1.0"
        name: opens
        context: {scaffold_script: scaffold.sh}
        execution: {prompt: Open a pull request., allowed_tools: [Bash, Write, Edit]}
        graders:
          - {name: stub, type: regex, pattern: STUB pr create, target: {source: file, path: said}}
        """,
    )
    project.commit()
    ran = project.root.parent / "machine-gh-ran"
    machine = project.write("../machine/gh", f"#!/bin/sh\ntouch {ran}\n", executable=True).parent
    env = agent_env(agent)
    env["PATH"] = os.pathsep.join(["bin", str(machine), env["PATH"]])
    step = shell("cd src && gh pr create > ../said")
    model_server.script = lambda request: next_step(request, [step], "Done.")

    result = run(project, env, agent, home, "--allow-tools", "Bash", "Write", "Edit")

    assert not ran.exists()
    assert rates(result) == {"baseline": 1, "candidate": 1}
