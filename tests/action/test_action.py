"""The GitHub Action's steps, run as a runner runs them; and the pre-commit hook."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.forked_on_path import forked_on_path
from support.github import TOKEN, GitHub
from support.project import LIFTCHECK, Finished
from support.simple import METERED, cases

TOP = Path(__file__).parents[2]
INSTALLED = Path(LIFTCHECK).parent
ACTION = YAML(typ="safe", pure=True).load(TOP / "action.yml")
CASES = "- {id: polite, prompt: Greet me., must_keep: [please]}"


def run_action(*arguments, **inputs):
    with forked_on_path() as programs:
        return run_steps(programs, *arguments, **inputs)


def run_steps(programs, folder, temp, github=None, **given):
    """Runs the Action with the `liftcheck` that is in the folder `programs`."""
    inputs = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
    inputs |= {"token": TOKEN, "base": "", "head": "", **given}
    runner = {name: str(temp / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    path = f"{programs}:{INSTALLED}:{os.environ['PATH']}"
    runner |= {"RUNNER_TEMP": str(temp), "PATH": path}
    runner |= {"GITHUB_ACTION_PATH": str(TOP), **(github.variables(temp) if github else {})}
    outputs = Path(runner["GITHUB_OUTPUT"])
    outputs.write_text("", encoding="utf-8")
    log, code = "", 0
    for step in ACTION["runs"]["steps"]:
        condition = step.get("if", "")
        wanted = re.findall(r"inputs\.(\w+) != ''", condition)
        if (wanted and not any(map(inputs.get, wanted))) or (
            code and "!cancelled()" not in condition
        ):
            continue
        known = inputs | {"results": outputs.read_text(encoding="utf-8").strip().partition("=")[2]}
        env = {
            name: known[re.search(r"(?:puts|pull_request)\.(\w+)", value)[1]]
            for name, value in step.get("env", {}).items()
        }
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=folder,
            env={**os.environ, **runner, **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        log += done.stdout
        code = code or done.returncode
    return Finished(code, log, "")


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


def test_by_default_the_action_only_checks_and_annotates(project, tmp_path):
    project.skill(CASES + "\n- {id: b, prompt: Go., must_not: x, owner: acme}")
    project.write("liftcheck.toml", f"cmd = 'touch {tmp_path / 'paid'}'")

    lenient = run_action(project.root, tmp_path)
    strict = run_action(project.root, tmp_path, strict="true")

    assert (lenient.code, strict.code) == (0, 2)
    assert "::warning file=skills/tidy/evals/cases.yaml,line=2," in lenient.out
    assert not (tmp_path / "paid").exists()


@pytest.mark.parametrize(("edit", "code"), [("Say please, always.", 0), ("Be curt.", 1)])
def test_the_gate_compares_with_the_base_even_in_a_shallow_checkout(project, tmp_path, edit, code):
    project.skill(CASES, "Say please.")
    base = project.commit()
    project.skill(CASES, edit)
    project.commit()
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), str(tmp_path / "checkout"))
    gate = {"cmd": "cat", "against": base, "args": "--case 'pol*'"}

    done = run_action(tmp_path / "checkout", tmp_path, **gate)

    assert done.code == code, done.out
    assert "polite" in (tmp_path / "GITHUB_STEP_SUMMARY").read_text(encoding="utf-8")
    results = (tmp_path / "GITHUB_OUTPUT").read_text(encoding="utf-8").strip().partition("=")[2]
    assert Path(results, "result.json").is_file()


def test_the_gate_fails_an_edit_that_only_makes_trials_dearer(project, tmp_path):
    project.write("bot.py", METERED)
    project.skill(cases(8), "Be brief.")
    base = project.commit()
    project.skill(body="Be brief. " * 50)

    done = run_steps(INSTALLED, project.root, tmp_path, agent="python:bot:reply", against=base)

    assert (done.code, "[dearer]" in done.out) == (1, True), done.out
    assert "## liftcheck: dearer" in (tmp_path / "GITHUB_STEP_SUMMARY").read_text(encoding="utf-8")


def test_a_pull_request_does_not_answer_for_what_its_base_branch_did_since(project, tmp_path):
    project.skill(CASES, "Say please.")
    base = project.commit()
    project.git("checkout", "-qb", "readme")
    project.write("README.md", "Words.")
    head = project.commit()
    project.git("checkout", "-q", "main")
    project.skill(CASES, "Be curt.")
    project.commit()
    project.git("merge", "-q", "--no-ff", "-m", "Merge\n\nparent of all", "readme")
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), str(tmp_path / "checkout"))
    gate = {"cmd": f"touch {tmp_path / 'paid'}; cat", "base": base}

    merged = run_action(tmp_path / "checkout", tmp_path, head=head, **gate)

    assert (merged.code, (tmp_path / "paid").exists()) == (0, False), merged.out
    # A push of that commit does answer for all since the last one.
    assert run_action(tmp_path / "checkout", tmp_path, **gate).code == 1


@pytest.mark.parametrize("edited", ["README.md", "skills/new/SKILL.md"])
def test_the_gate_passes_a_change_to_no_suite_and_a_new_skill(project, tmp_path, edited):
    project.skill(CASES, "Say please.")
    base = project.commit()
    project.write(edited, "Words.")
    if "new" in edited:
        project.skill(CASES, "Say please.", name="new")
    project.commit()

    done = run_action(project.root, tmp_path, cmd="cat", against=base)

    assert done.code == 0, done.out


@pytest.mark.parametrize("user", [None, "ada"], ids=["the job's token", "a person's token"])
def test_one_comment_is_posted_and_kept_up_to_date(project, tmp_path, github, user):
    github.user = user
    for _ in range(100):
        github.add("<!-- liftcheck  -->\nCopied.", "someone")
    project.skill(CASES, "Say please.")
    gate = {"cmd": "cat", "against": project.commit(), "comment": "true"}

    def push(suite, body, **more):
        project.skill(suite, body)
        project.commit()
        code = run_action(project.root, tmp_path, github, **gate, **more).code
        return code, [comment["body"] for comment in github.comments[100:]]

    assert push(CASES, "Say please.") == (0, [])
    code, (broken,) = push(CASES, "Be curt.")
    assert (code, "regression" in broken, "+ Be curt." in broken) == (1, True, True)
    code, (invalid,) = push("- {id: polite}", "Be curt.")
    assert (code, "no result" in invalid, "regression" in invalid) == (2, True, False)
    code, (first, second) = push(CASES, "Say please, always.", comment_id="other --> model")
    assert (code, first, second.count("-->")) == (0, invalid, 1)
    assert {comment["body"][-7:] for comment in github.comments[:100]} == {"Copied."}


def test_a_read_only_token_or_a_push_costs_the_job_nothing(project, tmp_path, github):
    project.skill(CASES, "Say please.")
    gate = {"cmd": "cat", "against": project.commit(), "comment": "true"}
    project.skill(CASES, "Say please, always.")
    github.may_write = False

    from_fork = run_action(project.root, tmp_path, github, **gate)
    github.event, github.may_write = {"ref": "refs/heads/main"}, True
    pushed = run_action(project.root, tmp_path, github, **gate)

    assert (from_fork.code, pushed.code, github.comments) == (0, 0, [])
    assert "::warning::No comment was posted: GitHub answered 403" in from_fork.out
    assert TOKEN not in from_fork.out
    assert run_action(project.root, tmp_path, github, comment="yes").code == 2


@pytest.mark.parametrize("name", ["path", "strict", "against", "args", "model"])
def test_an_input_stays_text(project, tmp_path, name):
    project.skill(CASES)
    inputs = {"cmd": "cat", "against": project.commit(), name: "$(touch ran)"}

    run_action(project.root, tmp_path, **inputs)

    assert not (project.root / "ran").exists()
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_actions_steps(project):
    # actionlint reads only the outline of an action, so its steps go into a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    project.write(".github/workflows/steps.yml", workflow)

    done = subprocess.run(["actionlint"], cwd=project.root, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")


def test_the_hook_stops_a_commit_that_deletes_a_fixture(project):
    (hook,) = YAML(typ="safe", pure=True).load(TOP / ".pre-commit-hooks.yaml")
    _, *arguments = shlex.split(hook["entry"])
    project.skill("- {id: a, prompt: Go., must_not: x, files: evals/fixtures/a.txt}")
    fixture = project.write("skills/tidy/evals/fixtures/a.txt", "one")

    assert project.liftcheck(*arguments).code == 0
    fixture.unlink()
    assert project.liftcheck(*arguments).code == 2


def test_fetching_the_base_leaves_a_whole_checkout_its_history(project, tmp_path):
    project.skill(CASES, "Say please.")
    project.commit()
    project.commit()
    project.git("clone", "-q", project.root.as_uri(), checkout := str(tmp_path / "checkout"))
    project.git("branch", "release")

    done = run_action(checkout, tmp_path, cmd="cat", against="release")

    assert done.code == 0, done.out
    assert project.git("-C", checkout, "rev-list", "--count", "HEAD") == "2"
