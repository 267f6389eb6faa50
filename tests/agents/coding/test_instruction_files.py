"""Where an instruction file goes when it has another name, or its place is taken."""

import re

import pytest

pytestmark = pytest.mark.loopback_only


def loaded(model_server):
    """The marked words of each case's request, by the case."""
    return {
        re.search(r"CASE-(\w+)", request.text)[1]: sorted(re.findall(r"MARK-(\w+)", request.text))
        for request in model_server.requests
    }


def suite(project, subject, **files_by_case):
    cases = [
        {"id": name, "prompt": f"CASE-{name}", "equals": "ok"} | ({"files": files} if files else {})
        for name, files in files_by_case.items()
    ]
    project.write("evals/cases.json", {"subject": subject, "cases": cases})


def test_claude_code_follows_the_imports_wherever_the_file_has_to_go(project, run, model_server):
    project.write("AGENTS.md", "MARK-main @docs/style.md @package.json")
    project.write("docs/style.md", "MARK-page")
    project.write("package.json", {"name": "MARK-ours"})
    theirs = {"package.json": '{"name": "MARK-theirs"}'}
    suite(project, "AGENTS.md", free=theirs, taken={"CLAUDE.md": "MARK-fixture"})

    ran = run("claude", "--against", "none")

    assert loaded(model_server) == {
        "free": ["main", "page", "theirs"],
        "taken": ["main", "ours", "page"],
    }
    assert "created" not in ran.transcript("free")["files"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
@pytest.mark.parametrize("subject", ["CLAUDE.md", ".claude/CLAUDE.md"])
def test_a_file_that_only_points_to_agents_md_gives_that_once(
    project, run, model_server, agent, subject
):
    project.write(subject, f"@{'../' * subject.count('/')}AGENTS.md\n")
    project.write("AGENTS.md", "MARK-main @style.md")
    project.write("style.md", "MARK-page")
    suite(project, subject, one={})

    ran = run(agent, "--against", "none")

    assert loaded(model_server) == {"one": ["main", "page"] if agent == "claude" else ["main"]}
    assert ("style.md" in ran.warnings.get("not-loaded", "")) == (agent == "codex")
