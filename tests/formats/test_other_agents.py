"""A plugin-eval folder, written for Claude Code, on the other coding agents."""

import pytest
from support.agent_dialects import MODELS, load_skill, next_step, use

pytestmark = pytest.mark.loopback_only


@pytest.mark.parametrize("agent", ["codex", "gemini", "opencode"])
def test_graders_on_the_skill_and_on_a_mock_pass(project, plugin, model_server, agent_env, agent):
    close = "mcp__plugin_acme_tracker__close"
    plugin.write(".mcp.json", {"mcpServers": {"tracker": {"command": "false"}}})
    plugin.write("evals/mocks/tracker/close.md", "Closed {{input.id}}.")
    plugin.case(
        "closes",
        fired="""type: tool_used\ntool: Skill\ninput_match: '"skill":"acme:tidy"'\nmax: 1""",
        ordered=f"type: tool_order\nbefore: Skill\nafter: {close}",
        answered="type: regex\ntarget: mock_calls\npattern: Closed 7",
    )
    steps = [load_skill("tidy", "acme"), use("close", id=7)]
    model_server.script = lambda request: next_step(request, steps, "Done.")

    done = project.liftcheck(
        *("run", "--agent", agent, "--model", MODELS[agent], "--against", "none"),
        *("--runs", 1, "--json"),
        env=agent_env(agent),
    )

    assert done.json["cases"][0]["candidate"]["score"] == 1, done.out
