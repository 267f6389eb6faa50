"""`liftcheck doctor` says what a run would do, and does none of it."""

import shutil

import pytest

pytestmark = pytest.mark.loopback_only


def by_name(finished):
    return {agent["name"]: agent for agent in finished.json["agents"]}


def test_every_agent_is_listed_with_who_pays_and_nothing_is_spent_renewed_or_shown(
    project, agent_env, logins, model_server, tmp_path
):
    files = [logins.log_in(agent, tmp_path / "home") for agent in ("claude", "codex")]
    before = [file.read_bytes() for file in files]
    project.write(".env", "ANTHROPIC_API_KEY=dummy-key-of-the-app\n")
    env = {n: v for n, v in agent_env("claude").items() if not n.startswith("ANTHROPIC")}

    as_json = project.liftcheck("doctor", "--json", env=env | logins.env)
    as_text = project.liftcheck("doctor", "--agent=claude", "--agent=gemini", env=env | logins.env)

    agents = by_name(as_json)
    assert {name: agent["payer"] for name, agent in agents.items() if name != "local"} == {
        "claude": "your Claude subscription",
        "codex": "your ChatGPT subscription",
        "gemini": None,
        "opencode": "the key in ANTHROPIC_API_KEY (from .env)",
        "anthropic": "the key in ANTHROPIC_API_KEY (from .env)",
        "openai": None,
    }
    assert [name for name, agent in agents.items() if agent["problems"]][:2] == ["gemini", "openai"]
    assert (agents["claude"]["model"][:7], agents["codex"]["model"][:4]) == ("claude-", "gpt-")
    assert all(a["version"] == a["tested_version"] for a in agents.values() if a["tested_version"])
    assert as_json.json["sandbox"]["name"] == (
        "bubblewrap" if shutil.which("bwrap") else "Landlock"
    )
    assert "ANTHROPIC_API_KEY in .env is not used" in as_text.text
    assert not any("price" in warning for warning in agents["claude"]["warnings"])
    assert "set GEMINI_API_KEY" in as_text.text
    assert "dummy" not in as_json.text + as_text.text
    assert (as_json.code, model_server.requests, logins.presented) == (0, [], [])
    assert [file.read_bytes() for file in files] == before
    assert not (project.root / ".liftcheck").exists()


def test_a_newer_program_gets_a_warning_and_its_model_a_price(project, agent_env):
    project.write("../package/package.json", {"name": "@google/gemini-cli", "version": "0.100.0"})
    program = project.write("../package/bin/gemini", "#!/bin/sh\nexit 1\n", executable=True)
    env = agent_env("gemini") | {"PATH": str(program.parent)}

    finished = project.liftcheck("doctor", "--agent", "gemini:gemini-2.5-flash", env=env)

    assert finished.code == 0
    assert "newer than 0.72.0" in finished.text
    assert "$0.3 in and $2.5 out" in finished.text
    assert "Sandbox: Landlock" in finished.text


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--agent", "codex"], "npm install -g @openai/codex"),
        (["--agent", "claude"], "settings.json cannot be read"),
        (["--agent", "openai"], "OPENAI_API_KEY"),
        (["--agent", "python:nowhere:answer"], "nowhere"),
        (["--agent", "cluade"], 'did you mean "claude"'),
        (["--cmd", "no-such-program --fast"], "no-such-program"),
    ],
)
def test_a_named_agent_that_is_not_ready_fails_with_the_remedy(project, tmp_path, flags, said):
    project.write("../home/.claude/settings.json", "{not json")
    env = {"HOME": str(tmp_path / "home"), "PATH": str(tmp_path / "empty")}

    finished = project.liftcheck("doctor", *flags, env=env)

    assert finished.code == 2
    assert said in finished.text
