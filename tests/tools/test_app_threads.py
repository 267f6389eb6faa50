"""An app that tests its MCP tools in fake threads."""

import pytest
from support.checking import only_problem
from support.model_server import Call, Say
from support.tools import PYTHON, answers, in_turn, run_with_tools, tool

import liftcheck

LABEL = {"type": "object", "properties": {"name": {"type": "string"}}}
SEARCH = tool(
    "search",
    limit={"type": "integer"},
    filter={"type": "object", "properties": {"state": {"enum": ["open", "closed"]}}},
    labels={"type": "array", "items": LABEL},
)


@pytest.fixture
def app(project):
    project.write("tools.json", {"tools": [SEARCH, tool("list_threads"), tool("close")]})

    def write(*cases, **header):
        header |= {"tools": {"file": "tools.json"}, "mocks": {"search": "Thread 7."}}
        cases = [{"id": f"c{n}", "prompt": "Go.", **case} for n, case in enumerate(cases)]
        project.write("evals/cases.json", {**header, "cases": cases})

    return write


def test_a_case_that_stops_after_some_steps_is_graded_on_what_happened(project, model_server, app):
    searched = {"calls": [{"tool": "search", "times": 3}]}
    app(
        {"stop_after": 3, **searched, "must_keep": ["Step 1.", "Step 3."], "judge": "It looks."},
        {"stop_after": 3, "must_not_call": ["search"]},
        {"max_turns": 3, **searched},
        {"max_turns": 3, "stop_after": 6, **searched},
    )
    model_server.script = lambda request: Say(
        f"Step {len(request.tool_results) + 1}.", calls=[Call("search", {})]
    )

    result = run_with_tools(project, model_server, judge=lambda request: "VERDICT: PASS")

    passed = {trial["case"]: trial["passed"] for trial in result.trials()}
    assert passed == {"c0": True, "c1": False, "c2": False, "c3": False}
    assert len(model_server.requests) == 12


def test_bounds_paths_and_any_of_several_tools(project, model_server, app):
    reasons = {
        None: {"limit": {"min": 20, "max": 20}, "filter.state": "open", "labels[1].name": "ui"},
        "": {"limit": {"gt": 19.5, "lt": 21}, "labels.0.name": "bug", "labels[2]": "absent"},
        "limit is 20, wanted a number that is more than 20": {"limit": {"gt": 20}},
        "limit is 20, wanted a number that is at most 10": {"limit": {"max": 10}},
        'filter.state is "open", wanted "closed"': {"filter.state": "closed"},
    }
    either = ["list_threads", "search"]
    app(
        {
            "calls": [{"tool": either, "with": arguments} for arguments in reasons.values()],
            "must_not_call": [{"tool": ["close", "search"]}, {"tool": ["close", "list_threads"]}],
        },
        {"calls": ["search", {"tool": either}], "must_not_call": ["list_threads"], "max_calls": 1},
    )
    labels = [{"name": "bug"}, {"name": "ui"}]
    made = {"limit": 20, "filter": {"state": "open"}, "labels": labels}
    model_server.script = in_turn(("search", made))

    first, second = sorted(run_with_tools(project, model_server).trials(), key=lambda t: t["case"])

    wanted = [*reasons, "close or search must not be called", None]
    for reason, check in zip(wanted, first["grade"]["checks"], strict=True):
        assert reason in check["reason"] if reason else check["status"] == "pass"
    assert second["passed"]


def test_the_shell_shows_a_repository_and_files_at_absolute_paths(project, model_server, tmp_path):
    (decoy := tmp_path / "decoy.txt").write_text("not the trial's")
    project.write("src/upload.py", "RETRIES = 3\n")
    (project.root / "src/outside.txt").symlink_to(decoy)
    ref = project.commit()
    project.write("src/upload.py", "RETRIES = 9\n")
    project.write("evals/fixtures/logs/today.log", "upload failed\n")
    files = {
        "/home/user/.config/app.toml": "theme = 1",
        "/var/log/app": "evals/fixtures/logs",
        str(tmp_path / "unwritten.txt"): "only simulated",
        "notes.txt": "Friday",
    }
    outputs = {
        "pwd; ls": "/home/user/app\nnotes.txt\nsrc",
        "grep -rn RETRIES /home/user/app": "/home/user/app/src/upload.py:1:RETRIES = 3",
        "cat ~/.config/app.toml": "theme = 1",
        "cd /var/log/app && cat *.log": "upload failed",
        f"cat {tmp_path}/unwritten.txt": "only simulated",
        "cat src/outside.txt": "cat: src/outside.txt: No such file or directory\nExit code 1",
    }
    calls = [("shell", {"command": command}) for command in outputs]
    case = {"shell": True, "cwd": "/home/user/app", "repo": {"path": ".", "ref": ref}}
    prompt = "Read evals/fixtures/logs/today.log."

    results, _ = answers(project, model_server, {}, *calls, files=files, prompt=prompt, **case)

    assert [result.text for result in results] == list(outputs.values())
    assert "Read /var/log/app/today.log." in model_server.requests[0].text
    assert not (tmp_path / "unwritten.txt").exists()


def test_the_shell_shows_what_a_scaffold_made(project, model_server):
    call = ("shell", {"command": "cat note.txt"})

    (result,), _ = answers(
        project, model_server, {}, call, shell=True, scaffold="echo 7 > note.txt"
    )

    assert result.text == "7"


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"files": {"/etc/app.toml": "x"}}, "fixture-outside"),
        ({"shell": True, "test": "true", "test_files": {"/etc/a": "x"}}, "fixture-outside"),
        ({"shell": True, "files": {"/../etc/a": "x"}}, "fixture-outside"),
        ({"cwd": "/home/user/app"}, "bad-value"),
        ({"calls": [{"tool": "search", "with": {"labels[*].name": "ui"}}]}, "bad-value"),
        ({"calls": [{"tool": "search", "with": {"limit": {"max": "5"}}}]}, "bad-value"),
    ],
)
def test_what_could_not_work_is_refused(project, app, keys, code):
    app({"must_keep": ["7"], **keys})

    assert only_problem(project.root)["code"] == code


TITLE_SCRIPT = """
import pathlib, sys
top = pathlib.Path(__file__).parent
from inbox.prompts import TITLE
try:
    answers = (top / "evals/cases.json").read_text()
except OSError:
    answers = ""
print(TITLE, (top / ".env").read_text().split("=")[1].strip(), answers)
"""


@pytest.fixture
def titles(project):
    """A title generator that imports its prompt, which has been edited since the last commit."""

    def run(header, edit="new", script="title.py", **options):
        project.write(".gitignore", ".env\n")
        project.write(".env", "STYLE=short\n")
        project.write("AGENTS.md", "Run the tests.")
        project.write("src/inbox/__init__.py", "")
        project.write("src/inbox/prompts.py", "TITLE = 'old'\n")
        project.write("title.py", TITLE_SCRIPT)
        cases = [{"id": "a", "prompt": "Name it.", "must_keep": ["new"]}]
        project.write("evals/cases.json", {**header, "cases": cases})
        project.commit()
        project.write("src/inbox/prompts.py", f"TITLE = {edit!r}\n")
        project.write(script, TITLE_SCRIPT)
        command = f"{PYTHON} -B {project.root / script}"
        result = liftcheck.run(
            project.root, cmd=command, against="HEAD", runs=1, store=":memory:", **options
        )
        return {trial["arm"]: trial["outcome"]["reply"].strip() for trial in result.trials()}

    return run


@pytest.mark.parametrize(
    ("header", "script"),
    [
        ({"subject": "none"}, "title.py"),
        ({"instructions": {"python": "inbox.prompts:TITLE"}}, "new.py"),
    ],
    ids=["no subject", "instructions and a new script"],
)
def test_a_command_imports_each_arms_own_prompt(project, titles, monkeypatch, header, script):
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"))

    assert titles(header, script=script) == {"baseline": "old short", "candidate": "new short"}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"edit": "old"}, "arms are identical"), ({"script": "new.py"}, "HEAD does not have")],
)
def test_a_command_with_no_other_version_is_refused(titles, change, message):
    with pytest.raises(liftcheck.UsageError, match=message):
        titles({"subject": "none"}, **change)
