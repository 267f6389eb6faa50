import shutil
import subprocess
import tomllib

import pytest
from support.sandboxes import attempts

import liftcheck

_WORKS = shutil.which("bwrap") and not subprocess.call(
    ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "true"], stderr=subprocess.DEVNULL
)
needs_bubblewrap = pytest.mark.skipif(not _WORKS, reason="needs a working bubblewrap")


@pytest.fixture
def snooper(project, monkeypatch, tmp_path):
    home = project.write("../home/.ssh/id", "private").parents[1]
    monkeypatch.setenv("HOME", str(home))
    return attempts(
        own_folder="echo 1 > made.txt",
        suite=f"cat {project.root}/skills/tidy/evals/cases.json",
        skill=f"cat {project.root}/skills/tidy/SKILL.md",
        git=f"cat {project.root}/.git/HEAD",
        home=f"cat {home}/.ssh/id",
        write_repository=f"echo 1 > {project.root}/made.txt",
        write_home=f"echo 1 > {home}/made.txt",
        write_beside=f"echo 1 > {tmp_path}/made.txt",
    )


@needs_bubblewrap
def test_an_agent_in_the_repository_starts_but_reaches_only_its_folder(project, trial, snooper):
    project.write("tools/agent.sh", snooper)

    confined = trial(cmd="sh tools/agent.sh", sandbox=True)

    assert confined["reply"].split() == ["own_folder"]
    assert [file["path"] for file in confined["files"]["created"]] == ["made.txt"]
    assert len(trial(cmd="sh tools/agent.sh", no_sandbox=True)["reply"].split()) == 8


@needs_bubblewrap
def test_a_command_gets_the_settings_that_it_names_but_no_suite_or_secret(project, trial, snooper):
    project.write("settings.ini", "mine")
    secrets = f"skills/tidy/evals/cases.json {project.root}/.git/HEAD ~/.ssh/id"

    assert trial(cmd=f"cat settings.ini {secrets}; true", sandbox=True)["reply"] == "mine"


@needs_bubblewrap
def test_the_trials_home_has_my_tools_settings_and_none_of_their_secrets(
    project, trial, snooper, monkeypatch
):
    for name in ("XDG_CONFIG_HOME", "CARGO_HOME"):
        monkeypatch.delenv(name, raising=False)
    mise = """
        env.STRIPE_SK = "DECOY"
        [env]
        GH_PAT = "DECOY"
        SIGNING_KEY = '''
        DECOY
        '''
        [tools]
        node = "22"
        [tasks.deploy.env]
        DB_PASS = "DECOY"
    """
    cargo = """
        [registries]
        private = { index = "sparse+https://example.com/private/", token = "DECOY" }
        open = { index = "sparse+https://example.com/open/" }
    """
    project.write("../home/.config/mise/config.toml", mise)
    project.write("../home/.cargo/config.toml", cargo)

    reply = trial(cmd="cd; cat .config/mise/* .cargo/*", sandbox=True)["reply"]

    assert tomllib.loads(reply) == {
        "tools": {"node": "22"},
        "registries": {"open": {"index": "sparse+https://example.com/open/"}},
    }


@needs_bubblewrap
def test_a_scaffold_is_confined_too(project, trial, snooper):
    project.write("skills/tidy/evals/seed.sh", f"exec > seen.txt\n{snooper}", executable=True)

    outcome = trial({"scaffold": "evals/seed.sh"}, cmd="cat seen.txt", sandbox=True)

    assert outcome["reply"].split() == ["own_folder"]


@needs_bubblewrap
def test_a_script_check_can_read_its_suite_but_not_the_home_folder(project, snooper):
    script = f'test "$(sh -s <<"END" | xargs\n{snooper}END\n)" = "suite skill"'
    project.write("skills/tidy/evals/check.sh", script)
    skill = project.skill([{"id": "a", "prompt": "Hi", "script": "sh evals/check.sh"}])

    result = liftcheck.run(skill, cmd="cat", against="none", runs=1, sandbox=True)

    assert [trial["passed"] for trial in result.trials()] == [True], result.trials()


@needs_bubblewrap
def test_a_program_installed_under_the_home_folder_starts(project, trial, monkeypatch):
    tool = project.write("../home/.local/share/acme/agent", "#!/bin/sh\necho hi\n", executable=True)
    home = tool.parents[3]
    (home / ".local/bin").mkdir()
    (home / ".local/bin/acme").symlink_to("../share/acme/agent")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/.local/bin", prepend=":")

    outcome = trial(cmd="acme | cat", sandbox=True)

    assert outcome.get("reply") == "hi\n", outcome


@needs_bubblewrap
def test_a_named_python_function_is_confined(project):
    suite = project.root / "skills/tidy/evals/cases.json"
    project.write(
        "bot.py", f"import os\ndef reply(r): return r.prompt + str(os.path.exists('{suite}'))"
    )
    skill = project.skill([{"id": "a", "prompt": "Seen: ", "matches": "Seen: ?False"}])

    done = project.liftcheck(
        "run", skill, "--agent=python:bot:reply", "--against=none", "--sandbox"
    )

    assert done.code == 0, done.text


@needs_bubblewrap
def test_a_function_in_this_process_is_refused_rather_than_run_unconfined(trial):
    calls = []

    with pytest.raises(liftcheck.UsageError, match="sandbox"):
        trial(agent=lambda request: calls.append(request), sandbox=True)
    assert not calls
