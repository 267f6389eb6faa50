"""The guide for an AGENTS.md and the tutorial's second path work as they are written."""

import re
import shutil

import pytest
from manual.reader import follow, page, steps
from support.model_server import Call, Say, Tokens

RULE = "Each unit lives in a file of its own under units/, and exports its name."
UNITS = ("metre", "litre", "second", "kelvin", "ampere", "candela", "gram")
TEST = """
    const test = require("node:test");
    test("is known", () => require("node:assert").equal(require("../units/UNIT.js"), "UNIT"));
    """


def script(request):
    """Finds the right folder only with the rule, and reads more without it."""
    folder, usage = ("units", Tokens(600)) if RULE in request.text else (".", Tokens(1000))
    if request.tool_results or not request.tools:
        return Say("Done.", usage=usage)
    unit = re.search(r"Add support for the (\w+)", request.text)[1]
    command = f"echo 'module.exports = \"{unit}\";' > {folder}/{unit}.js"
    return Say(calls=[Call("Bash", {"command": command})], usage=usage)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_two_commands_lead_from_a_history_to_a_verdict_on_score_and_cost(
    project, model_server, agent_env, tmp_path
):
    project.write("package.json", {"scripts": {"test": "node --test"}})
    project.write("units/index.js", "// Known units.\n")
    project.commit("Start")
    for unit, message in [*((u, f"Add support for the {u}") for u in UNITS), ("mole", "More")]:
        project.write(f"units/{unit}.js", f'module.exports = "{unit}";\n')
        project.write(f"test/{unit}.test.js", TEST.replace("UNIT", unit))
        project.commit(message)
    project.write("AGENTS.md", f"{RULE}\n")
    project.commit("Tell agents where units live")
    model_server.script = script
    guide, env = page("guides/agents-md.md"), agent_env("claude")

    printed = follow(guide, tmp_path / "home", model_server, folder=project.root, env=env)

    assert " --allow-tools Bash" in printed[0]
    # The tutorial's commands and output are among those that have just been run and seen.
    (second_path,) = steps(page("tutorial.md").partition("## A second path")[2])
    lines = (second_path.commands + second_path.shown).splitlines()
    assert set(lines) <= set(guide.splitlines())
