import json
import re
import shlex

import pytest
from support.checking import codes, problems, run_once
from support.drafters import init
from support.model_server import Call, Say
from support.tools import server_source

GOOD = {"id": "good", "role": "fix", "prompt": "Write a greeting.", "must_not": ["hello"]}


def ids(path):
    return [case["id"] for case in run_once(path, cmd="cat").to_dict()["cases"]]


def fill_in(file, words):
    text = file.read_text(encoding="utf-8")
    file.write_text(re.sub(r"TODO\(init\)[^\]\n']*", words, text, count=2), encoding="utf-8")


def test_a_template_is_not_run_until_it_is_filled_in(project):
    skill = project.skill(body='Never write "leverage"; write "use".')
    calls = project.root.parent / "calls"
    editor = f"tee -a {calls} | grep VERDICT > /dev/null && echo 'VERDICT: PASS' || echo Done."
    project.write("liftcheck.toml", f"cmd = 'sh {project.write('../agent.sh', editor)}'")

    printed = project.liftcheck("init", "skills/tidy").out
    check, run = (shlex.split(line, comments=True)[1:] for line in printed.splitlines()[-2:])

    assert "unfilled" in project.liftcheck(*check).text
    refused = project.liftcheck(*run)
    assert refused.code == 2 and "TODO" in refused.err and not calls.exists()

    fill_in(skill / "evals/cases.yaml", "Tidy my note.")
    ran = project.liftcheck(*run, "--json", "--runs", "1")

    scored = [case["id"] for case in ran.json["cases"] if case["candidate"]["scored"]]
    assert scored == ["first-fix"] and "TODO" not in calls.read_text()
    assert "first-guard" in ran.err.splitlines()[0]
    assert "unfilled" in [warning["code"] for warning in ran.json["warnings"]]


@pytest.mark.parametrize(
    ("file", "content", "named", "in_suite"),
    [
        ("AGENTS.md", 'Never say "human partner".', ".", "subject: AGENTS.md"),
        ("prompt.txt", "Use tabs.", "prompt.txt", "file: prompt.txt"),
        (".claude-plugin/plugin.json", {"name": "app"}, ".", "role: control"),
        ("tools.json", {"tools": [{"name": "getUser", "inputSchema": {}}]}, ".", "[getUser]"),
        (".mcp.json", {"mcpServers": {"app": {"command": "false"}}}, ".", "max_calls"),
    ],
)
def test_each_kind_of_subject_gets_a_template_whose_only_fault_is_to_be_unfilled(
    project, file, content, named, in_suite
):
    project.write(file, content)

    assert init(project.root / named).exit_code == 0
    text = (project.root / "evals/cases.yaml").read_text(encoding="utf-8")
    assert in_suite in text and "human partner" not in text
    assert codes(project.root) == ["unfilled"] * text.count("- id:")


def test_a_server_is_asked_for_its_tools(project, model_server):
    project.write("server.py", server_source())
    project.write(".env", "OPENAI_API_KEY=dummy")
    model_server.script = lambda request: Say(
        calls=[] if request.tool_results else [Call(request.tool_names[0], {"id": 7})],
        text="Done.",
    )

    init(project.root / "server.py")
    fill_in(project.root / "evals/cases.yaml", "See to thread 7.")
    result = run_once(project.root, agent="openai", model="m", base_url=f"{model_server.url}/v1")

    assert [case["candidate"]["passed"] for case in result.to_dict()["cases"]][:2] == [1, 0]


@pytest.mark.parametrize("named", ["skills", "."])
def test_each_skill_of_a_folder_gets_a_suite_of_its_own(project, named):
    served = [project.skill(name=name) for name in ("tidy", "translate")]
    mine = project.skill([GOOD], name="mine")

    done = init(project.root / named)

    for skill in served:
        assert f"loads-{skill.name}" in (skill / "evals/cases.yaml").read_text(encoding="utf-8")
    assert done.exit_code == 0
    assert [file.name for file in (mine / "evals").iterdir()] == ["cases.json"]
    assert not (project.root / "evals").exists()


def test_init_never_overwrites_and_needs_a_subject(project):
    assert project.liftcheck("init").code == 2
    suite = project.skill([GOOD]) / "evals/cases.json"
    before = suite.read_bytes()

    again = project.liftcheck("init", "skills/tidy")
    twice = project.liftcheck("init", "skills/tidy", "--case", "good")

    assert (again.code, twice.code, suite.read_bytes()) == (2, 2, before)
    assert "--case" in again.err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "cases.yaml",
            "# mine\r\ncases:\r\n    - id: good\r\n      prompt: Go.\r\n      must_not: x",
        ),
        ("cases.yaml", "cases: [{id: good, prompt: Go., must_not: x}]\nscoring: all\n"),
        ("cases.json", json.dumps({"cases": [GOOD]})),
        ("cases/good.yaml", "prompt: Go.\nmust_not: x\n"),
    ],
)
def test_a_case_is_added_to_a_suite_of_any_layout(project, name, text):
    skill = project.skill()
    file = project.write(f"skills/tidy/evals/{name}", text.encode())
    head = project.commit()

    assert init(skill, case="007").exit_code == 0

    assert sorted(ids(skill)) == ["007", "good"]
    assert codes(skill) == ["unfilled"]
    assert file.read_bytes().startswith(text.rstrip("]}").encode())
    assert any(head[:12].encode() in each.read_bytes() for each in skill.rglob("*.*"))


def test_drafts_are_marked_and_those_that_fail_check_or_run_code_are_dropped(project):
    skill = project.skill(body="Greet in Welsh.")
    drafts = [
        {**GOOD, "script": "touch ran"},
        {"id": "contradicts", "prompt": "Go.", "must_keep": ["a"], "must_not": ["a"]},
        {"id": "unchecked", "prompt": "Go."},
    ]
    reply = f"Here you are:\n```json\n{json.dumps(drafts)}\n```"
    script = f"grep Welsh > /dev/null && cat {project.write('../reply', reply)}"
    agent = f"sh {project.write('../agent.sh', script)}"

    first = project.liftcheck("init", "skills/tidy", "--cmd", agent)
    init(skill, cmd=agent)

    text = (skill / "evals/cases.yaml").read_text(encoding="utf-8")
    assert "2 of 3 drafts" in first.out and "script" not in text and "agent.sh" not in text
    assert ids(skill) == ["good"]
    assert len(run_once(skill, cmd="cat", tag="model-written").trials()) == 1
    assert problems(skill) == []


def test_an_agent_that_fails_leaves_nothing_behind(project):
    skill = project.skill()

    done = project.liftcheck("init", "skills/tidy", "--cmd", "false")

    assert done.code == 2 and not (skill / "evals").exists()
