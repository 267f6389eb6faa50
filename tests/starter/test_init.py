import json
import shlex
import shutil
from pathlib import Path

import pytest
from support.checking import codes, problems, run_once

import liftcheck

TOP = Path(__file__).parents[2]
GOOD = {"id": "good", "role": "fix", "prompt": "Write a greeting.", "must_not": ["hello"]}


def ids(path):
    return [case["id"] for case in run_once(path, cmd="cat").to_dict()["cases"]]


def test_a_skill_without_evals_gets_to_a_report_by_the_commands_that_init_prints(project):
    project.skill(body='Never write "leverage"; write "use".')
    editor = project.command("""
        import sys
        told, _, draft = sys.stdin.read().rpartition("\\n\\n")
        print(draft.replace("leverage", "use") if "Never write" in told else draft)
    """)
    project.write("liftcheck.toml", f"cmd = '''{editor}'''")

    printed = project.liftcheck("init", "skills/tidy").out
    check, run = (shlex.split(line, comments=True)[1:] for line in printed.splitlines()[-2:])

    assert project.liftcheck(*check, "--strict").code == 0
    cases = {case["id"]: case for case in project.liftcheck(*run, "--json").json["cases"]}
    assert {"first-guard", "first-control", "trigger-1", "trigger-2"} < cases.keys()
    assert [cases["first-fix"][arm]["passed"] for arm in ("baseline", "candidate")] == [0, 1]
    assert "first-fix" in project.liftcheck("report", "--format", "md").out


@pytest.mark.parametrize(
    ("file", "content", "named", "in_suite"),
    [
        ("AGENTS.md", "Use tabs.", ".", "subject: AGENTS.md"),
        ("prompt.txt", "Use tabs.", "prompt.txt", "file: prompt.txt"),
        (".claude-plugin/plugin.json", {"name": "app"}, ".", "role: control"),
        ("tools.json", {"tools": [{"name": "getUser", "inputSchema": {}}]}, ".", "[getUser]"),
        (".mcp.json", {"mcpServers": {"app": {"command": "false"}}}, ".", "max_calls"),
    ],
)
def test_each_kind_of_subject_gets_a_suite_that_passes_check(
    project, file, content, named, in_suite
):
    project.write(file, content)

    assert project.liftcheck("init", named).code == 0
    assert in_suite in (project.root / "evals/cases.yaml").read_text(encoding="utf-8")
    assert problems(project.root) == []


def test_a_server_is_asked_for_its_tools(project, model_server):
    shutil.copy(TOP / "examples/thread-tools/server.py", project.root)
    project.write(".env", "OPENAI_API_KEY=dummy")
    model_server.script = lambda request: "150"

    project.liftcheck("init", "server.py")
    result = run_once(project.root, agent="openai", model="m", base_url=f"{model_server.url}/v1")

    assert [case["candidate"]["passed"] for case in result.to_dict()["cases"]] == [0, 1, 0]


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

    assert project.liftcheck("init", "skills/tidy", "--case", "007").code == 0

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
    agent = project.command(f"import sys; assert 'Welsh' in sys.stdin.read(); print({reply!r})")

    first = project.liftcheck("init", "skills/tidy", "--cmd", agent)
    project.liftcheck("init", "skills/tidy", "--cmd", agent)

    text = (skill / "evals/cases.yaml").read_text(encoding="utf-8")
    assert "2 of 3 drafts" in first.out and "script" not in text
    assert ids(skill)[:4] == ["good", "first-guard", "first-control", "good-draft"]
    assert len(run_once(skill, cmd="cat", tag="model-written").trials()) == 2
    assert problems(skill) == []


def test_an_agent_that_fails_leaves_nothing_behind(project):
    skill = project.skill()

    done = project.liftcheck("init", "skills/tidy", "--cmd", "false")

    assert done.code == 2 and not (skill / "evals").exists()


def test_our_own_skill_has_a_sound_suite_and_names_only_real_flags(project):
    skill = TOP / "skills/liftcheck"
    words = (skill / "SKILL.md").read_text(encoding="utf-8").replace("`", " ").split()
    flags = {word for word in words if word.startswith("--") and word.strip("-")}
    helps = (project.liftcheck(command, "--help").out for command in ("run", "report"))
    offered = " ".join(helps).split()

    assert liftcheck.check(skill, strict=True).to_dict()["problems"] == []
    assert flags and flags <= set(offered)
